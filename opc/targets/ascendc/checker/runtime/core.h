// One core: its Unified Buffer with the shadow of each byte, its buffers, queues and registers.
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

class UnifiedBuffer {
 public:
  Storage<LARGEST_UB> memory;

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
  Accesses blocks_[LARGEST_UB / BLOCK], bytes_[LARGEST_UB];
  bool is_split_[LARGEST_UB / BLOCK];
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
};

struct Core {
  UnifiedBuffer* ub = nullptr;
  Order order;
  Counts counts;

  void* pipe = nullptr;
  Site pipe_site;
  int64_t ub_top = 0, stack_bytes = 0;
  std::vector<Buffer> buffers;
  std::vector<Queue> queues;
  std::vector<std::pair<int64_t, int64_t>> tile_slots;

  uint64_t mask[2] = {~0ull, ~0ull};
  bool mask_counts = false;
  Atomic atomic = Atomic::NONE;
  Type atomic_type = OTHER;
  std::optional<uint64_t> pad_value;
  std::optional<float> dequant_scale;
};

inline Core* core = nullptr;

// Starts an instruction, and counts it.
void issue(Call, Pipe);
// Checks that the tensor's buffer is in the kernel's hands, and that it starts on `alignment` bytes.
Tensor use(const Local&, const char* role, int64_t alignment = BLOCK);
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
