// Blocks run one after another. Each has a stack of its own, so that it can wait at SyncAll for the others.
#include "launch.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <memory>

namespace checker {
namespace {

constexpr size_t STACK_BYTES = 4 << 20, GUARD_BYTES = 1 << 20;

// What a block borrows while it lives.
struct Seat {
  UnifiedBuffer ub;
  uint8_t* stack;
};

struct Block {
  int64_t index;
  Seat* seat;
  Core core;
  ucontext_t context;
  std::optional<Call> waits_at;
};

const Launch* launch = nullptr;
Block* running = nullptr;
ucontext_t scheduler;
std::vector<Seat*> free_seats;
std::optional<Call> key_test;
bool is_key_handled = false;

Seat* take_seat() {
  if (free_seats.empty()) {
    auto* memory = (uint8_t*)mmap(nullptr, GUARD_BYTES + STACK_BYTES + sizeof(Seat), PROT_READ | PROT_WRITE,
                                  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) fault("memory", "there is not enough memory for a core");
    mprotect(memory, GUARD_BYTES, PROT_NONE);
    free_seats.push_back(reinterpret_cast<Seat*>(memory + GUARD_BYTES + STACK_BYTES));
    free_seats.back()->stack = memory + GUARD_BYTES;
  }
  Seat* seat = free_seats.back();
  free_seats.pop_back();
  (seat->ub.memory + 0).spoil(ALL_BITS, soc.ub_bytes);
  return seat;
}

void run_kernel() {
  launch->entry(const_cast<uint8_t**>(launch->arguments.data()));
  check_block_end();
}

std::unique_ptr<Block> start(int64_t index) {
  auto block = std::make_unique<Block>();
  block->index = index;
  block->seat = take_seat();
  block->core.ub = &block->seat->ub;
  block->core.counts.bytes_read.resize(regions.size());
  block->core.counts.bytes_written.resize(regions.size());
  getcontext(&block->context);
  block->context.uc_stack.ss_sp = block->seat->stack;
  block->context.uc_stack.ss_size = STACK_BYTES;
  block->context.uc_link = &scheduler;
  makecontext(&block->context, run_kernel, 0);
  return block;
}

// Runs the block until it returns or reaches SyncAll.
void resume(Block& block) {
  running = &block, core = &block.core, current_block = block.index;
  block.waits_at.reset();
  swapcontext(&scheduler, &block.context);
  core = nullptr;
}

void check_tiling_key() {
  if (is_key_handled || (!key_test && launch->tiling_key == 0)) return;
  current_call = key_test.value_or(Call{nullptr, Site()}), current_block = -1;
  fault("tiling-key",
        text("the tiling function chose the key %lu, and no TILING_KEY_IS tests for it", launch->tiling_key),
        "each key needs its own `if` or `else if`; a bare `else` does not count");
}

}  // namespace

std::vector<Counts> run_blocks(const Launch& given) {
  launch = &given, block_count = given.blocks;
  std::vector<Counts> counts(given.blocks);
  std::vector<std::unique_ptr<Block>> waiting;
  auto advance = [&](std::unique_ptr<Block> block) {
    resume(*block);
    if (block->waits_at) return waiting.push_back(std::move(block));
    progress = progress + 1;
    counts[block->index] = block->core.counts;
    free_seats.push_back(block->seat);
    if (key_test) check_tiling_key();
  };
  for (int64_t index = 0; index < given.blocks; ++index) advance(start(index));
  while (!waiting.empty()) {
    if (int64_t(waiting.size()) < given.blocks) {
      current_call = *waiting[0]->waits_at, current_block = waiting[0]->index;
      fault("hang",
            text("only %zu of the %ld blocks arrive, so they wait for ever", waiting.size(), given.blocks));
    }
    ++epoch;
    for (auto& block : std::exchange(waiting, {})) advance(std::move(block));
  }
  check_tiling_key();
  check_outputs();
  return counts;
}

int64_t block_count = 0;

void accept_tiling_key() { is_key_handled = true; }

void sync_all(Call call, bool by_hardware) {
  current_call = call;
  if (by_hardware && !soc.is_910b)
    fault("unsupported", text("%s has only the form with workspaces", soc.name));
  if (launch->blocks > soc.cores)
    fault("hang",
          text("%ld blocks cannot meet, since %s runs %ld at a time", launch->blocks, soc.name, soc.cores));
  running->waits_at = call;
  swapcontext(&running->context, &scheduler);
  core->order.drain_all();
}

bool tiling_key_is(Site site, uint64_t key) {
  if (!key_test) key_test = Call{"TILING_KEY_IS", site};
  is_key_handled = is_key_handled || key == launch->tiling_key;
  return key == launch->tiling_key;
}

void read_tiling(Site site, void* to, const uint8_t* from, size_t bytes) {
  current_call = {"GET_TILING_DATA", site};
  const Region& tiling = regions.back();
  if (from < tiling.values || from > tiling.values + tiling.bytes)
    fault("tiling", "the pointer is not the kernel's last parameter");
  if (from + bytes > tiling.values + tiling.bytes)
    fault("tiling", text("the kernel reads %zu bytes of tiling data, and the tiling function gave %ld",
                         from - tiling.values + bytes, tiling.bytes));
  memcpy(to, from, bytes);
}

uint8_t* system_workspace() {
  static std::vector<uint8_t> memory(ASCEND910B.system_workspace);
  return memory.data();
}

}  // namespace checker
