// Running every core of a kernel.
#pragma once

#include <functional>

#include "global.h"

namespace checker {

struct Launch {
  std::function<void()> entry;
  int64_t blocks;
  Crew crew;
  uint64_t tiling_key;

  // Cores are numbered block by block, each one's Cube core first.
  int64_t crew_size() const { return crew.cubes + crew.vectors; }
  int64_t core_count() const { return blocks * crew_size(); }
  bool is_cube(int64_t number) const { return number % crew_size() < crew.cubes; }
};

inline const Launch* launch = nullptr;

// What the kernel's KERNEL_TASK_TYPE lines say. Without any, a block is one vector core.
Crew declared_crew(int64_t tiling_key);
// Reports the counts of each core.
void run_blocks(const Launch&);

// Lets the other cores run until `is_ready`. `explain` is called, and faults, if that never comes.
void suspend(Call, std::function<bool()> is_ready, std::function<void()> explain);
// Forgets the cross-core flags at the end of a launch, and warns of those that are left set.
void retire_cross_flags();

}  // namespace checker
