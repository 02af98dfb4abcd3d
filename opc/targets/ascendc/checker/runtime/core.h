// One core: its memories with the shadow of each byte, its buffers, queues and registers.
#pragma once

#include <deque>
#include <utility>
#include <vector>

#include "junk.h"
#include "order.h"
#include "soc.h"

namespace checker {

// An operand that has passed the checks of `use`, with its name for messages.
struct Tensor : Local {
  const char* role;
  int size() const { return size_of(type); }
};

class LocalMemory {
 public:
  Storage<LOCAL_BYTES> memory;

  // Offsets count from the tensor's start. Both check the bounds and the order of the access.
  Bytes read(const Tensor&, int64_t offset, int64_t bytes);
  Bytes write(const Tensor&, int64_t offset, int64_t bytes);
  bool was_written_by(Stamp, int64_t address) const;

 private:
  struct Accesses {
    Stamp write, reads[PIPES];
  };
  template <class Visit>
  void track(int64_t address, int64_t bytes, bool is_write, Visit);

  // A block has one record until an access covers only a part of it, and from then on one for each byte.
  Accesses blocks_[LOCAL_BYTES / BLOCK], bytes_[LOCAL_BYTES];
  bool is_split_[LOCAL_BYTES / BLOCK];
};

struct Buffer {
  enum State { SCRATCH, FREE, HELD, QUEUED, GONE } state;
  int64_t begin, end;
  int32_t queue;
  Call last_change;
  uint32_t lease = 0;
  // The flag that EnQue or FreeTensor set, and the pipe that waits for it.
  Clock signal{};
  Pipe waiter = SCALAR;
};

struct Queue {
  Pipe producer, consumer;
  int depth;
  int32_t first, count, next = 0;
  bool holds_events = true;
  std::deque<int32_t> waiting{};
};

struct Counts {
  std::vector<int64_t> bytes_read, bytes_written;
  // For each buffer: its first byte, its end, and its queue or -1.
  std::vector<int64_t> buffers;
  int64_t vector_instructions = 0, copies = 0, scalar_accesses = 0, ub_bytes = 0;
  bool is_cube = false;
  // Mmad's, as its sizes ask for and as whole fractals take, and the cycles of the latter at the peak rate.
  int64_t multiply_adds = 0, issued_multiply_adds = 0, cube_cycles = 0;
  int64_t l0a_bytes = 0, l0b_bytes = 0;
};

// For each core of the launch, by its number, the instructions that are known to be over.
using Knowledge = std::vector<Clock>;

// The lock on a fractal of L0C that `unitFlag` asks for, and the instruction that last had it.
struct UnitFlag {
  bool is_full = false;
  Stamp last = 0;
};

struct Core {
  int64_t number = 0;
  LocalMemory* ub = nullptr;
  Order order;
  Knowledge others;
  Counts counts;

  void* pipe = nullptr;
  Site pipe_site;
  // The bytes of each memory that are allocated.
  int64_t tops[MEMORIES] = {}, stack_bytes = 0;
  std::vector<Buffer> buffers;
  std::vector<Queue> queues;
  std::vector<std::pair<int64_t, int64_t>> tile_slots;

  uint64_t mask[2] = {~0ull, ~0ull};
  bool mask_counts = false;
  Atomic atomic = Atomic::NONE;
  Type atomic_type = OTHER;
  std::optional<uint64_t> pad_value;
  std::optional<float> dequant_scale;
  UnitFlag unit_flags[128];
  bool rounds_to_hf32 = false;
};

inline Core* core = nullptr;

constexpr int32_t AIC = 1, AIV = 2;
inline bool on_cube() { return current_unit == AIC; }
Memory memory_of(const Local&);

// Starts an instruction, and counts it.
void issue(Call, Pipe);
// Checks that the tensor's buffer is in the kernel's hands and in `memory`, and that it starts on `alignment`
// bytes.
Tensor use(const Local&, const char* role, int64_t alignment = BLOCK, Memory memory = UB);
void require_inside(const Tensor&, int64_t offset, int64_t bytes);
void require_apart(const Tensor& a, int64_t a_bytes, const Tensor& b, int64_t b_bytes);
void require_type(Type, Types on_910b, Types on_310p);
void require_range(const char* what, int64_t value, int64_t least, int64_t most);
// ascend310p has no infinity or NaN among its results: it gives the largest number, and 0.
void saturate(Type, Bytes results, int64_t count);
// Whether there is nothing to do. Only ascend910b documents that as harmless.
bool is_nothing(const char* what, int64_t amount);
// For the instructions that work in the last 8 KiB.
void require_api_scratch();
// The call's scratch, from `tmp` or else from unallocated memory. The call leaves junk in it.
Tensor claim_scratch(const Local* tmp, Scratch need);
void spoil_scratch(const Tensor&, int64_t bytes);
// What must hold when a block returns.
void check_block_end();

}  // namespace checker
