// The products of bytes.h on Intel's matrix unit, whose registers hold 16 rows of 64 bytes.
#pragma once

#include "blocks.h"

#if defined(__AVX512VNNI__) && defined(__linux__) && !defined(OPC_WITHOUT_AMX)
#define OPC_AMX 1

namespace opc {
OPC_SUPPORT_NAMESPACE {
namespace amx {

// One instruction takes so many rows, steps and columns.
constexpr int side = 16;
using Row = vec<u8, 64>;

// Linux lets a process use the unit once it has asked, and refuses on a processor that has none.
inline bool is_granted() {
  constexpr long arch_prctl = 158, request_permission = 0x1023, tile_data = 18, not_asked = 1;
  static long known = not_asked;
  long status = __atomic_load_n(&known, __ATOMIC_ACQUIRE);
  if (status == not_asked) {
    __asm__ volatile("syscall" : "=a"(status) : "0"(arch_prctl), "D"(request_permission), "S"(tile_data) : "rcx", "r11", "memory");
    __atomic_store_n(&known, status, __ATOMIC_RELEASE);
  }
  return status == 0;
}

// Registers 0 to 3 hold sums, 4 and 5 the left operand, and 6 and 7 the weights.
inline void configure(u8 rows) {
  const struct alignas(64) {
    u8 palette[16];
    u16 bytes[16];
    u8 rows[16];
  } shapes = {{1}, {64, 64, 64, 64, 64, 64, 64, 64}, {rows, rows, rows, rows, rows, rows, side, side}};
  __asm__ volatile("ldtilecfg %0" : : "m"(shapes));
}

template <int To> OPC_INLINE void load_tile(const void* from, i64 stride) {
  __asm__ volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(To) : "memory");
}

template <int Vectors, int Left, int Sums = 0> OPC_INLINE void add_products(const i32* weights) {
  load_tile<6 + Sums % 2>(weights + Sums * side, Vectors * sizeof(Row));
  __asm__ volatile("tdpbusd %%tmm%c0, %%tmm%c1, %%tmm%c2" : : "i"(6 + Sums % 2), "i"(Left), "i"(Sums));
  if constexpr (Sums + 1 < Vectors) add_products<Vectors, Left, Sums + 1>(weights);
}

template <int Vectors> OPC_INLINE void clear_sums() {
  if constexpr (Vectors > 1) clear_sums<Vectors - 1>();
  __asm__ volatile("tilezero %%tmm%c0" : : "i"(Vectors - 1));
}

template <int Vectors> OPC_INLINE void store_sums(i32* result) {
  if constexpr (Vectors > 1) store_sums<Vectors - 1>(result);
  const i64 stride = block_width<i32> * sizeof *result;
  __asm__ volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(result + (Vectors - 1) * side), "r"(stride), "i"(Vectors - 1) : "memory");
}

// Sixteen steps of some rows of the left operand.
struct Part {
  const void* data;
  i64 stride;
};

struct Left {
  const u8* data;
  const i64 *rows, *offsets;
  i64 count, steps;
  bool is_even = true;

  Left(const u8* data, const i64* rows, const i64* offsets, i64 count, i64 steps)
      : data(data), rows(rows), offsets(offsets), count(count), steps(steps) {
    for (i64 r = 2; r < count; ++r) is_even &= rows[r] - rows[r - 1] == rows[1] - rows[0];
  }

  // It is read in place if one stride describes it. The last is moved back, with zeros for the steps that it repeats.
  __attribute__((always_inline)) Part part(i64 first, Row* copy) const {
    const i64 start = size_min(first, steps - side);
    const vec<i64, 8> adjacent = offsets[start] + vec<i64, 8>{0, 4, 8, 12, 16, 20, 24, 28};
    const auto jumps = (load<vec<i64, 8>>(offsets + start) - adjacent) | (load<vec<i64, 8>>(offsets + start + 8) - adjacent - 32);
    if (start == first && all_lanes(jumps == 0)) {
      const u8* const from = data + offsets[first];
      if (is_even) return {from + rows[0], rows[1] - rows[0]};
      for (i64 r = 0; r < count; ++r) copy[r] = load<Row>(from + rows[r]);
      return {copy, sizeof(Row)};
    }
    // Each run of adjacent steps is one masked load.
    u64 masks[side];
    uintptr_t origins[side];
    int runs = 0;
    for (i64 step = first; step < start + side; ++step) {
      const uintptr_t origin = uintptr_t(data) + offsets[step] - 4 * (step - start);
      if (!runs || origin != origins[runs - 1]) origins[runs] = origin, masks[runs++] = 0;
      masks[runs - 1] |= u64(0xf) << 4 * (step - start);
    }
    for (i64 r = 0; r < count; ++r) {
      Row row{};
      for (int run = 0; run < runs; ++run) {
        __asm__ volatile("vmovdqu8 (%1), %0%{%2%}" : "+v"(row) : "r"(origins[run] + rows[r]), "Yk"(masks[run]) : "memory");
      }
      copy[r] = row;
    }
    return {copy, sizeof(Row)};
  }
};

// One panel's `weights` for all rows, in tiles of one height, of which the last is moved back. It needs at least two
// rows and sixteen steps.
template <int Vectors>
void panel(i32* result, const u8* data, const i32* weights, const i64* rows, const i64* offsets, i64 count, i64 steps,
           Prefetcher ahead) {
  const i64 tiles = (count + side - 1) / side, height = (count + tiles - 1) / tiles, lines = (side * Vectors + tiles - 1) / tiles;
  Row copies[2][side];
  configure(height);
  for (i64 tile = 0; tile < tiles; ++tile) {
    const i64 row = size_min(tile * height, count - height);
    const Left left(data, rows + row, offsets, height, steps);
    Part next = left.part(0, copies[0]);
    clear_sums<Vectors>();
    for (i64 step = 0; step < steps; step += side) {
      const i32* const own = weights + size_min(step, steps - side) * Vectors * side;
      if (step / side % 2) load_tile<5>(next.data, next.stride), add_products<Vectors, 5>(own);
      else load_tile<4>(next.data, next.stride), add_products<Vectors, 4>(own);
      // A copy is made ahead, since the unit waits for what is still on its way to the cache.
      if (step + side < steps) next = left.part(step + side, copies[(step / side + 1) % 2]);
      for (i64 line = 0; line < lines; ++line) ahead.advance();
    }
    store_sums<Vectors>(result + row * block_width<i32>);
  }
  // Another library on this thread could take these shapes for its own.
  __asm__ volatile("tilerelease");
}

}  // namespace amx
}
}  // namespace opc
#endif
