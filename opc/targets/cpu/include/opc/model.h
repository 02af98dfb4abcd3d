// What a loaded model holds, and what its host program needs.
#pragma once

#include <stdlib.h>
#include <time.h>

#include "threads.h"

namespace opc {

// What a program gives a model. With the last five, the models of a process can stop, and share memory and a seed.
struct Host {
  opc_weight_finder find;
  void* context;
  opc_executor executor;
  int (*poll)();
  char** workspace;
  // Memory for a result of setup, which the host owns. If it holds that result already, `is_filled` is set.
  char* (*keep)(const char* key, i64 bytes, bool* is_filled);
  u64* random;  // The seed, and how many keys were drawn from it.
  void (*drop)(const char* name);  // The model will not read that weight again.
};

// The functions of an OpenMP runtime that the process has loaded.
struct OpenMp {
  void (*parallel)(void (*body)(void*), void* argument, unsigned threads, unsigned flags);
  int (*max_threads)();
  int (*thread_number)();
};

OPC_SUPPORT_NAMESPACE {

constexpr const char* wrong_weights = OPC_FAILURE(BAD_WEIGHTS, "the weights are missing, or belong to another model");

// A weight's name is `w` and the start of a digest of its preamble and its bytes.
struct Weight {
  const char *name, *preamble;
  i64 bytes;
};

struct WeightFile {
  char* bytes = nullptr;
  const char *data = nullptr, *end = nullptr;
};

[[maybe_unused]] const char* read_weights(WeightFile& file, const char* path, const Weight* weights, int count);
[[maybe_unused]] const void* find_weight(void* file, const char* name, i64 length);
[[maybe_unused]] void run_in_pool(i64 count, opc_task task, const void* context);
[[maybe_unused]] opc_executor openmp_executor(const OpenMp& functions);

inline i64 now() {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * i64(1000000000) + time.tv_nsec;
}

// 64 bytes ahead of the memory hold its size, and keep it aligned for any vector.
inline char* allocate(i64 bytes) {
  void* block;
  if (bytes < 0 || bytes > 8 * max_size || posix_memalign(&block, 64, bytes + 64) != 0) return nullptr;
  *static_cast<i64*>(block) = bytes;
  return static_cast<char*>(block) + 64;
}

inline i64 capacity(const char* memory) { return memory ? *reinterpret_cast<const i64*>(memory - 64) : -1; }
inline void release(char* memory) { free(memory ? memory - 64 : nullptr); }

inline bool keep(const Host& host, char*& buffer, const char* key, i64 bytes, bool& are_filled) {
  bool is_filled = false;
  buffer = host.keep ? host.keep(key, bytes, &is_filled) : allocate(bytes);
  are_filled &= is_filled;
  return buffer;
}

// Borrows the model's workspace for one call. A concurrent call finds none there, and allocates its own.
struct Workspace {
  char*& home;
  char* memory;

  Workspace(char*& shared, i64 bytes) : home(shared), memory(__atomic_exchange_n(&shared, nullptr, __ATOMIC_ACQ_REL)) {
    if (capacity(memory) < bytes) release(memory), memory = allocate(bytes);
  }
  Workspace(const Workspace&) = delete;
  ~Workspace() { release(__atomic_exchange_n(&home, memory, __ATOMIC_ACQ_REL)); }
};

// A buffer whose size or owner changes during a call.
struct Heap {
  char* data = nullptr;

  Heap() = default;
  Heap(const Heap&) = delete;
  ~Heap() { release(data); }

  bool reserve(i64 bytes) { return capacity(data) >= bytes || replace(0, bytes); }
  // Doubling makes the copies of many appends add up to no more than two.
  bool grow(i64 kept, i64 bytes) {
    return capacity(data) >= bytes || replace(kept, checked_multiply(bytes, 2)) || replace(kept, bytes);
  }
  void swap(Heap& other) {
    char* const own = data;
    data = other.data, other.data = own;
  }
  void* take() { return __atomic_exchange_n(&data, nullptr, __ATOMIC_RELAXED); }

 private:
  __attribute__((noinline)) bool replace(i64 kept, i64 bytes) {
    char* const larger = allocate(bytes);
    if (!larger) return false;
    if (kept) __builtin_memcpy(larger, data, kept);
    release(data);
    return data = larger, true;
  }
};

// Before each step of a loop. The caller is asked whether to go on about twenty times a second.
OPC_INLINE bool goes_on(Call& call) {
  if (call.poll && ++call.steps % 256 == 0 && now() >= call.next_poll) {
    call.next_poll = now() + 50000000;
    if (call.poll()) call.fail(interrupted);
  }
  return !call.has_failed();
}

// The next key from a seed. `key` in opc/random.py gives the same.
inline i64 draw(u64 seed, u64* count) {
  const auto mixed = [](u64 bits) {
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9, bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
  };
  return i64(mixed(mixed(seed) + __atomic_add_fetch(count, 1, __ATOMIC_RELAXED) * 0x9E3779B97F4A7C15) >> 1);
}

template <int Rank> void set_shape(opc_tensor& tensor, const i64 (&shape)[Rank]) {
  for (int axis = 0; axis < Rank; ++axis) tensor.shape[axis] = shape[axis];
}

template <int Rank> bool has_shape(const opc_tensor& tensor, const i64 (&shape)[Rank]) {
  return __builtin_memcmp(tensor.shape, shape, sizeof shape) == 0;
}

inline bool is_valid(const opc_tensor& tensor, i64 rank) {
  if (tensor.rank != rank || (rank > 0 && !tensor.shape)) return false;
  for (int axis = 0; axis < rank; ++axis) {
    if (tensor.shape[axis] < 0 || tensor.shape[axis] > max_size) return false;
  }
  return true;
}

inline bool has_data(const opc_tensor& tensor) {
  for (int axis = 0; axis < tensor.rank; ++axis) {
    if (tensor.shape[axis] == 0) return true;
  }
  return tensor.data != nullptr;
}

}
}  // namespace opc
