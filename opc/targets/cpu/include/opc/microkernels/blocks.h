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
#if defined(__x86_64__)
#define OPC_IN_ORDER() __asm__ volatile("" ::: "memory")
#else
#define OPC_IN_ORDER() void()
#endif

namespace opc {

template <class T> constexpr int block_width = 256 / sizeof(T);

// Walks through the next panel while this one is used, so that memory works all the time.
struct Prefetcher {
  uintptr_t next, step;

  Prefetcher(const void* base, i64 bytes_on, i64 step) : next(reinterpret_cast<uintptr_t>(base) + bytes_on), step(step) {}
  __attribute__((always_inline)) void advance(int steps = 1) {
    __builtin_prefetch(reinterpret_cast<const void*>(next), 0, 2);
    next += steps * step;
  }
};

// Where the rows of a tile start. Those beyond `count` repeat the last, and their results are not used.
template <class T, int Rows> OPC_INLINE void find_rows(const T* (&row)[Rows], const T* left, const i64* offsets, i64 count) {
  if (__builtin_expect(count >= Rows, true)) {
    OPC_UNROLLED for (int r = 0; r < Rows; ++r) row[r] = left + offsets[r];
  } else {
    OPC_UNROLLED for (int r = 0; r < Rows; ++r) row[r] = left + offsets[size_min(r, count - 1)];
  }
}

}  // namespace opc
