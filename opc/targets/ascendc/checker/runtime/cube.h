// What the Cube's calls share. A fractal is 16 rows of one block each; one of L0C is 16 by 16 sums.
#pragma once

#include "checker/cube_abi.h"
#include "global.h"

namespace checker {

constexpr int64_t SIDE = 16, FRACTAL = SIDE * BLOCK, SUMS_ROW = SIDE * 4, SUMS_FRACTAL = SIDE * SUMS_ROW;
constexpr Types HALVES = types({F16, BF16}), SINGLES = types({F32, I32, U32});

// Memory with its junk, for a call to work in.
struct Staging {
  std::vector<uint8_t> values;
  std::vector<Junk> junk;
  Bytes reserve(int64_t bytes) {
    if (int64_t(values.size()) < bytes) values.resize(bytes), junk.resize(bytes);
    return {values.data(), junk.data()};
  }
};

// Orders the current instruction, on these bytes of L0C, by their locks. `flag` is its unitFlag.
void pass_unit_flags(const Tensor& sums, int64_t offset, int64_t bytes, int64_t flag);

}  // namespace checker
