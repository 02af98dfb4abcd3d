// What the microkernels of products share.
//
// Each computes a block: `result[r * block_width + c]`, for `count` rows and `columns` columns. The result has
// room for whole tiles. The right operand is in panels of `Vectors` vectors of `Lanes` columns.
#pragma once

#include "../shuffles.h"
#include "../sizes.h"
#include "../support.h"

#define OPC_UNROLLED _Pragma("GCC unroll 16")
// Keeps the loads after it from moving up, where they would take the registers that hold the sums.
#define OPC_IN_ORDER() __asm__ volatile("" ::: "memory")

namespace opc {

template <class T> constexpr int block_width = 256 / sizeof(T);

// Walks through the next panel while this one is used, so that memory works all the time.
struct Prefetcher {
  uintptr_t next, step;

  Prefetcher(const void* base, i64 bytes_on, i64 step) : next(reinterpret_cast<uintptr_t>(base) + bytes_on), step(step) {}
  __attribute__((always_inline)) void advance() {
    __builtin_prefetch(reinterpret_cast<const void*>(next), 0, 2);
    next += step;
  }
};

}  // namespace opc
