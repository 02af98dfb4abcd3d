// The two machines, and the scratch that their high-level calls need.
#pragma once

#include "numbers.h"

namespace checker {

constexpr int64_t BLOCK = 32, REPEAT = 256, API_SCRATCH = 8 << 10, LARGEST_UB = 256 << 10;

// A core's memories lie one after another in one range of addresses.
struct Extent {
  const char* name;
  int64_t begin, end;
};
constexpr Extent EXTENTS[MEMORIES] = {
    {"the Unified Buffer", 0, LARGEST_UB}, {"L1", LARGEST_UB, 768 << 10},
    {"L0A", 768 << 10, 832 << 10},         {"L0B", 832 << 10, 896 << 10},
    {"L0C", 896 << 10, 1024 << 10},        {"the bias table", 1024 << 10, 1025 << 10}};
constexpr int64_t LOCAL_BYTES = EXTENTS[MEMORIES - 1].end;

struct Soc {
  const char* name;
  bool is_910b;
  int64_t ub_bytes, cores, system_workspace, stack_bytes;
  Types saturating;
  // The system keeps the last bytes of ascend910b for messages.
  int64_t usable_ub_bytes() const { return ub_bytes - (is_910b ? 256 : 0); }
};

constexpr Soc ASCEND910B{"ascend910b", true, 192 << 10, 48, 16 << 20, 32 << 10, 0};
constexpr Soc ASCEND310P{"ascend310p", false, 256 << 10, 8, 2 << 20, 16000, types({F16})};
inline Soc soc = ASCEND910B;

// In bytes: less than `least` fails, and more than `most` goes unused.
struct Scratch {
  int64_t least, most;
};

Scratch scratch_of_function(const char* name, int64_t count, int size, bool reuses_source);
Scratch scratch_of_power(int64_t count, int size, bool is_integer, bool has_scalar);
Scratch scratch_of_padding(int64_t rows, int64_t columns, int size, bool adds);
Scratch scratch_of_broadcast(int64_t src_count, int64_t rows, int64_t columns, int axis, int size);

}  // namespace checker
