// Cores run one at a time. Each has a stack of its own, and runs until it returns or must wait for another.
// So a producer gets as far ahead as its flags allow, which shows a flag that is missing.
#include "launch.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <list>
#include <map>

namespace checker {
namespace {

constexpr size_t STACK_BYTES = 4 << 20, GUARD_BYTES = 1 << 20;

// What a core borrows while it lives.
struct Seat {
  LocalMemory memory;
  uint8_t* stack;
};

struct Task {
  int64_t block;
  Seat* seat;
  Core core;
  ucontext_t context;
  // These are set while it waits.
  Call waits_at;
  std::function<bool()> is_ready;
  std::function<void()> explain;
};

Task* running = nullptr;
ucontext_t scheduler;
std::vector<Seat*> free_seats;
std::map<int64_t, Crew> declared_crews;
std::optional<Call> key_test;
bool is_key_handled = false;

Seat* take_seat(bool is_cube) {
  if (free_seats.empty()) {
    auto* memory = (uint8_t*)mmap(nullptr, GUARD_BYTES + STACK_BYTES + sizeof(Seat), PROT_READ | PROT_WRITE,
                                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) fault("memory", "there is not enough memory for a core");
    mprotect(memory, GUARD_BYTES, PROT_NONE);
    free_seats.push_back(reinterpret_cast<Seat*>(memory + GUARD_BYTES + STACK_BYTES));
    free_seats.back()->stack = memory + GUARD_BYTES;
  }
  Seat* seat = free_seats.back();
  free_seats.pop_back();
  const int64_t begin = EXTENTS[is_cube ? L1 : UB].begin;
  (seat->memory.memory + begin).spoil(ALL_BITS, is_cube ? LOCAL_BYTES - begin : soc.ub_bytes);
  return seat;
}

void run_kernel() {
  launch->entry();
  check_block_end();
}

void start(Task& task, int64_t number) {
  const Crew crew = launch->crew;
  const bool is_cube = task.core.counts.is_cube = launch->is_cube(number);
  const int64_t block = number / launch->crew_size(), place = number % launch->crew_size();
  task.block = is_cube ? block : block * crew.vectors + place - crew.cubes;
  task.seat = take_seat(is_cube);
  task.core.number = number;
  task.core.ub = &task.seat->memory;
  task.core.counts.bytes_read.resize(regions.size());
  task.core.counts.bytes_written.resize(regions.size());
  getcontext(&task.context);
  task.context.uc_stack.ss_sp = task.seat->stack;
  task.context.uc_stack.ss_size = STACK_BYTES;
  task.context.uc_link = &scheduler;
  makecontext(&task.context, run_kernel, 0);
}

void attend(Task& task) {
  running = &task, core = &task.core, current_block = task.block;
  current_unit = task.core.counts.is_cube ? AIC : AIV;
}

// Whether it has returned.
bool resume(Task& task) {
  attend(task);
  task.is_ready = nullptr;
  swapcontext(&scheduler, &task.context);
  core = nullptr;
  return !task.is_ready;
}

void report_counts(const std::vector<Counts>& cores) {
  std::vector<int64_t> moved(regions.size());
  for (bool is_cube : {false, true})
    for (const Counts& own : cores) {
      if (own.is_cube != is_cube) continue;
      for (size_t i = 0; i < moved.size(); ++i) moved[i] += own.bytes_read[i] + own.bytes_written[i];
      const std::vector<int64_t> cube = {own.multiply_adds, own.issued_multiply_adds, own.cube_cycles,
                                         own.l0a_bytes, own.l0b_bytes};
      report("{\"kind\":\"core\",\"read\":" + json_numbers(own.bytes_read) + ",\"written\":" +
             json_numbers(own.bytes_written) + ",\"buffers\":" + json_numbers(own.buffers) + ",\"counts\":" +
             json_numbers({own.vector_instructions, own.copies, own.scalar_accesses, own.ub_bytes}) +
             ",\"cube\":" + (is_cube ? json_numbers(cube) : "null") + "}");
    }
  int64_t footprint = 0;
  for (const Region& region : regions) footprint += std::min(region.bytes, moved[region.index]);
  report(text("{\"kind\":\"launch\",\"footprint\":%ld}", footprint));
}

void check_tiling_key() {
  if (is_key_handled || (!key_test && launch->tiling_key == 0)) return;
  current_call = key_test.value_or(Call{nullptr, Site()}), current_block = -1;
  fault("tiling-key",
        text("the tiling function chose the key %lu, and no TILING_KEY_IS tests for it", launch->tiling_key),
        "each key needs its own `if` or `else if`; a bare `else` does not count");
}

}  // namespace

bool declare_crew(int64_t key, Crew crew) { return declared_crews[key] = crew, true; }

Crew declared_crew(int64_t tiling_key) {
  for (int64_t key : {tiling_key, int64_t(-1)})
    if (declared_crews.count(key)) return declared_crews[key];
  return {0, 1};
}

void run_blocks(const Launch& given) {
  launch = &given, block_count = given.blocks, block_crew = given.crew;
  if (given.crew.cubes && !soc.is_910b)
    fault("unsupported", "the checker has the Cube unit of ascend910b only");
  std::vector<Counts> counts(given.core_count());
  std::list<Task> live;
  for (int64_t number = 0; number < given.core_count(); ++number) {
    start(live.emplace_back(), number);
    for (auto task = live.begin(); task != live.end();) {
      if (task->is_ready && !task->is_ready()) {
        ++task;
        continue;
      }
      if (resume(*task)) {
        progress = progress + 1;
        counts[task->core.number] = task->core.counts;
        free_seats.push_back(task->seat);
        live.erase(task);
        if (key_test) check_tiling_key();
      }
      task = live.begin();
    }
  }
  if (!live.empty()) {
    attend(live.front());
    current_call = live.front().waits_at;
    live.front().explain();
  }
  current_block = -1, current_unit = AIV;
  retire_cross_flags();
  check_tiling_key();
  report_counts(counts);
  current_call = {nullptr, Site()};
  ++epoch;
}

void suspend(Call call, std::function<bool()> is_ready, std::function<void()> explain) {
  if (is_ready()) return;
  running->waits_at = call, running->is_ready = is_ready, running->explain = explain;
  swapcontext(&running->context, &scheduler);
  current_call = call;
}

int64_t block_count = 0;
Crew block_crew = {0, 1};

void accept_tiling_key() { is_key_handled = true; }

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
