// The part of ACL that a caller uses, with no device. Memory is the host's, and starts as junk. A launch goes to
// standard output, and its results come from standard input; `simulation.py` is at the other end.
//
// A launch is 64-bit words: its name as bytes, and the number of its arguments. Each of those is a kind, a name,
// a type, dims, an address and bytes. Dims and bytes follow their counts. The answer is a number of writes, each
// an address and bytes.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

using aclrtStream = void*;
enum aclDataType : int { ACL_FLOAT = 0, ACL_INT64 = 9, ACL_DOUBLE = 11, ACL_BOOL = 12 };
enum { ACL_MEM_MALLOC_HUGE_FIRST, ACL_FORMAT_ND, ACL_MEMCPY_HOST_TO_DEVICE, ACL_MEMCPY_DEVICE_TO_HOST };
enum { ACL_ENGINE_SYS, ACL_COMPILE_SYS };

namespace simulated {

struct Argument {
  enum Kind { absent, tensor, value } kind;
  int type;
  std::vector<int64_t> dims;
  const char* address;
  std::string bytes, name;
};

struct Launch {
  std::string name;
  std::vector<Argument> arguments;
};

inline std::vector<std::pair<const char*, size_t>> allocations;

inline void require_on_device(const void* pointer, size_t bytes) {
  for (auto [start, size] : allocations) {
    if (start <= pointer && bytes <= size && static_cast<const char*>(pointer) <= start + (size - bytes)) return;
  }
  fputs("error: the caller uses device memory that it has not allocated\n", stderr);
  exit(1);
}

inline void put(int64_t word) { fwrite(&word, sizeof word, 1, stdout); }
inline void put(const void* data, size_t bytes) {
  put(int64_t(bytes));
  if (bytes) fwrite(data, 1, bytes, stdout);
}
inline void get(void* data, size_t bytes) {
  if (bytes && fread(data, 1, bytes, stdin) != bytes) exit(1);
}

inline int run(const Launch& launch) {
  static const int sizes[] = {4, 2, 1, 4, 1, 0, 2, 2, 4, 8, 8, 8, 1};
  put(launch.name.data(), launch.name.size()), put(int64_t(launch.arguments.size()));
  for (const Argument& x : launch.arguments) {
    size_t bytes = x.type == 27 ? 2 : sizes[x.type];
    for (int64_t size : x.dims) bytes *= size;
    if (x.kind == Argument::tensor) require_on_device(x.address, bytes);
    put(x.kind), put(x.name.data(), x.name.size()), put(x.type), put(x.dims.data(), 8 * x.dims.size()), put(int64_t(x.address));
    x.kind == Argument::tensor ? put(x.address, bytes) : put(x.bytes.data(), x.bytes.size());
  }
  fflush(stdout);
  int64_t writes, place[2];
  for (get(&writes, sizeof writes); writes > 0; --writes) get(place, sizeof place), get(reinterpret_cast<void*>(place[0]), place[1]);
  return 0;
}

template <class T>
Argument values(aclDataType type, const T* data, size_t count, std::vector<int64_t> dims, const char* name = "") {
  return {Argument::value, type, dims, nullptr, {reinterpret_cast<const char*>(data), count * sizeof(T)}, name};
}

inline void add(Launch& launch, const Argument* x) { launch.arguments.push_back(x ? *x : Argument{}); }
inline void add(Launch& launch, bool x) { launch.arguments.push_back(values(ACL_BOOL, &x, 1, {})); }
inline void add(Launch& launch, int64_t x) { launch.arguments.push_back(values(ACL_INT64, &x, 1, {})); }
inline void add(Launch& launch, double x) { launch.arguments.push_back(values(ACL_DOUBLE, &x, 1, {})); }
inline void add(Launch&, uint64_t* workspace_size) { *workspace_size = 0; }
inline void add(Launch& launch, Launch** executor) { *executor = new Launch(launch); }

}  // namespace simulated

using aclTensor = simulated::Argument;
using aclIntArray = simulated::Argument;
using aclFloatArray = simulated::Argument;
using aclTensorDesc = simulated::Argument;
using aclOpExecutor = simulated::Launch;
using aclopAttr = simulated::Launch;
using aclDataBuffer = char;

#define SIMULATED_OPERATOR(Name)                                             \
  inline const auto aclnn##Name##GetWorkspaceSize = [](auto... arguments) {  \
    simulated::Launch launch = {#Name};                                      \
    return (simulated::add(launch, arguments), ...), 0;                      \
  };                                                                         \
  inline int aclnn##Name(void*, uint64_t, aclOpExecutor* launch, aclrtStream) { return simulated::run(*launch), delete launch, 0; }

inline int aclnnInit(const char*) { return 0; }
inline int aclnnFinalize() { return 0; }
inline int aclrtSetDevice(int) { return 0; }
inline int aclrtResetDevice(int) { return 0; }
inline int aclrtCreateStream(aclrtStream*) { return 0; }
inline int aclrtDestroyStream(aclrtStream) { return 0; }
inline int aclrtSynchronizeStream(aclrtStream) { return 0; }

inline int aclrtMalloc(void** memory, size_t bytes, int) {
  if (!(*memory = malloc(bytes))) return 1;
  simulated::allocations.emplace_back(static_cast<char*>(memset(*memory, 0xdb, bytes)), bytes);
  return 0;
}

inline int aclrtFree(void* memory) {
  for (auto& allocation : simulated::allocations) {
    if (allocation.first == memory) allocation = {};
  }
  return free(memory), 0;
}

inline int aclrtMemcpy(void* to, size_t, const void* from, size_t bytes, int kind) {
  simulated::require_on_device(kind == ACL_MEMCPY_HOST_TO_DEVICE ? to : from, bytes);
  if (bytes) memcpy(to, from, bytes);
  return 0;
}

inline aclTensor* aclCreateTensor(const int64_t* dims, uint64_t rank, aclDataType type, const int64_t*, int64_t, int,
                                  const int64_t*, uint64_t, void* data) {
  return new aclTensor{aclTensor::tensor, type, {dims, dims + rank}, static_cast<char*>(data)};
}
inline aclIntArray* aclCreateIntArray(const int64_t* data, uint64_t count) {
  return new aclIntArray(simulated::values(ACL_INT64, data, count, {int64_t(count)}));
}
inline aclFloatArray* aclCreateFloatArray(const float* data, uint64_t count) {
  return new aclFloatArray(simulated::values(ACL_FLOAT, data, count, {int64_t(count)}));
}
inline int aclDestroyTensor(const aclTensor* tensor) { return delete tensor, 0; }
inline constexpr auto aclDestroyIntArray = aclDestroyTensor, aclDestroyFloatArray = aclDestroyTensor,
                      aclDestroyTensorDesc = aclDestroyTensor;

inline aclTensorDesc* aclCreateTensorDesc(aclDataType type, int rank, const int64_t* dims, int format) {
  return aclCreateTensor(dims, rank, type, nullptr, 0, format, dims, rank, nullptr);
}
inline aclDataBuffer* aclCreateDataBuffer(void* data, size_t) { return static_cast<char*>(data); }
inline int aclDestroyDataBuffer(const aclDataBuffer*) { return 0; }
inline aclopAttr* aclopCreateAttr() { return new aclopAttr; }
inline void aclopDestroyAttr(const aclopAttr* attributes) { delete attributes; }

#define SIMULATED_ATTRIBUTE(Kind, type, parameters, ...) \
  inline int aclopSetAttr##Kind parameters { return attributes->arguments.push_back(simulated::values(type, __VA_ARGS__, name)), 0; }
SIMULATED_ATTRIBUTE(Bool, ACL_BOOL, (aclopAttr* attributes, const char* name, uint8_t x), &x, 1, {})
SIMULATED_ATTRIBUTE(Int, ACL_INT64, (aclopAttr* attributes, const char* name, int64_t x), &x, 1, {})
SIMULATED_ATTRIBUTE(Float, ACL_FLOAT, (aclopAttr* attributes, const char* name, float x), &x, 1, {})
SIMULATED_ATTRIBUTE(ListInt, ACL_INT64, (aclopAttr* attributes, const char* name, int count, const int64_t* x), x, count, {count})
SIMULATED_ATTRIBUTE(ListFloat, ACL_FLOAT, (aclopAttr* attributes, const char* name, int count, const float* x), x, count, {count})

// The arguments go in the order of an aclnn function's.
inline int aclopCompileAndExecute(const char* type, int input_count, const aclTensorDesc* const* inputs,
                                  const aclDataBuffer* const* input_data, int output_count, const aclTensorDesc* const* outputs,
                                  aclDataBuffer* const* output_data, const aclopAttr* attributes, int, int, const char*, aclrtStream) {
  simulated::Launch launch = {type};
  for (int k = 0; k < input_count; ++k) launch.arguments.emplace_back(*inputs[k]).address = input_data[k];
  for (const simulated::Argument& attribute : attributes->arguments) launch.arguments.push_back(attribute);
  for (int k = 0; k < output_count; ++k) launch.arguments.emplace_back(*outputs[k]).address = output_data[k];
  return simulated::run(launch);
}
