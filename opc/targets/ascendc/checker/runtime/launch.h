// Running every block of a kernel.
#pragma once

#include "global.h"

namespace checker {

struct Launch {
  void (*entry)(uint8_t** arguments);
  std::vector<uint8_t*> arguments;
  int64_t blocks;
  uint64_t tiling_key;
};

// The counts of each block.
std::vector<Counts> run_blocks(const Launch&);

}  // namespace checker
