// Reducing tiles.
#pragma once

#include "opc_arrange.h"

namespace opc_tile {

enum class Combiner { sum, prod, max, min, set };

template <Combiner Kind, class T, class... Extent>
OPC_FUNCTION void combine(const LocalTensor<T>& dst, const LocalTensor<T>& a, const LocalTensor<T>& b, Extent... extent) {
  if constexpr (Kind == Combiner::sum) AscendC::Add(dst, a, b, extent...);
  if constexpr (Kind == Combiner::prod) AscendC::Mul(dst, a, b, extent...);
  if constexpr (Kind == Combiner::max) AscendC::Max(dst, a, b, extent...);
  if constexpr (Kind == Combiner::min) AscendC::Min(dst, a, b, extent...);
}

// For each row, combines `count` elements from `first` on with as many from `second` on.
template <Binary Kind, class T>
OPC_FUNCTION void fold_rows(const LocalTensor<T>& dst, const LocalTensor<T>& src, i64 rows, i64 pitch, i64 first, i64 second,
                            i64 count) {
  constexpr i64 repeat = repeat_bytes / sizeof(T);
  const i64 stride = pitch * i64(sizeof(T)) / block_bytes;
  if (stride > max_repeat_stride || rows <= ceil_div(count, repeat)) {
    for (i64 at = 0; at < rows * pitch; at += pitch) binary<Kind>(dst[at + first], src[at + first], src[at + second], int32_t(count));
    return;
  }
  const AscendC::BinaryRepeatParams down(1, 1, 1, uint8_t(stride), uint8_t(stride), uint8_t(stride));
  for (i64 row = 0; row < rows; row += max_repeats) {
    for (i64 column = 0; column < count; column += repeat) {
      const i64 at = row * pitch + column;
      binary<Kind>(dst[at + first], src[at + first], src[at + second], u64(size_min(repeat, count - column)),
                   uint8_t(size_min(max_repeats, rows - row)), down);
    }
  }
}

// Combines what lies behind the first `kept` elements of each row into those. `src` is left as it is, unless it is `dst`.
template <Combiner Kind, class T>
OPC_FUNCTION void halve(const LocalTensor<T>& dst, const LocalTensor<T>& src, i64 rows, i64 pitch, i64 length, i64 kept) {
  constexpr Binary kind = Kind == Combiner::sum ? Binary::Add : Kind == Combiner::prod ? Binary::Mul
                          : Kind == Combiner::max ? Binary::Max : Binary::Min;
  const i64 moved = length - kept, unpaired = moved / Reduction::block * Reduction::block;
  if (moved < kept && dst.GetPhyAddr() != src.GetPhyAddr()) {
    fold_rows<Binary::Or>(as<uint16_t>(dst), as<uint16_t>(src), rows, 2 * pitch, 2 * unpaired, 2 * unpaired, 2 * (kept - unpaired));
    barrier();
  }
  fold_rows<kind>(dst, src, rows, pitch, 0, kept, moved);
  barrier();
}

// `rows` and `slabs` are work tensors.
template <Combiner Kind, class T>
OPC_FUNCTION void reduce(Arena& arena, const LocalTensor<T>& dst, const LocalTensor<T>& rows,
                         const LocalTensor<T>& slabs, const LocalTensor<T>& src, const Reduction& plan) {
  LocalTensor<T> terms = src;
  if (plan.halves_rows) {
    terms = rows;
    densify(arena, terms, src, plan.rows);
    barrier();
    for (i64 length = plan.length; length > plan.steps_left; length = Reduction::half_of(length), terms = rows) {
      halve<Kind>(rows, terms, plan.outer, plan.pitch, length, Reduction::half_of(length));
    }
  }
  if constexpr (Kind == Combiner::sum && AscendC::IsSameType<T, float>::value) {
    for (i64 row = 0; plan.sums_rows && row < plan.outer; row += max_repeats) {
      AscendC::WholeReduceSum(dst[row], terms[row * plan.pitch], int32_t(plan.steps_left),
                              int32_t(size_min(max_repeats, plan.outer - row)), 1, 1,
                              int32_t(plan.pitch / Reduction::block));
    }
  }
  if (plan.sums_rows) return;
  LocalTensor<T> steps = slabs;
  densify(arena, steps, terms, plan.slabs);
  barrier();
  i64 count = plan.steps_left;
  for (; count > 2; count = ceil_div(count, 2), steps = slabs) {
    halve<Kind>(slabs, steps, 1, count * plan.slab, count * plan.slab, ceil_div(count, 2) * plan.slab);
  }
  if (count == 2) {
    combine<Kind>(dst, steps, steps[plan.slab], int32_t(plan.outer * plan.inner));
  } else {
    bit_copy(dst, steps, plan.outer * plan.inner);
  }
}

// Stops the launch unless all estimates are below 2^31. That of an i64 is so only if 32 bits hold the value,
// and that of an index or an assertion only if it is valid.
OPC_FUNCTION void require(Arena& arena, const LocalTensor<float>& estimates, i64 count, __gm__ const char* failure) {
  const auto largest = arena.scratch<float>();
  AscendC::ReduceMax(largest, estimates, arena.scratch<float>(repeat_bytes), int32_t(count), false);
  synchronize<AscendC::HardEvent::V_S>();
  if (!(largest.GetValue(0) < 2147483648.0f)) {
    AscendC::printf("%s\n", failure);
    AscendC::Trap();
  }
  synchronize<AscendC::HardEvent::S_V>();
}

// Sets the first `overlap` steps of a reduction's axis to `identity`, so that no term counts twice.
template <class T>
OPC_FUNCTION void drop_overlap(Arena& arena, const LocalTensor<T>& terms, const Reduction& plan, i64 overlap,
                               T identity) {
  constexpr i64 quarter = scratch_bytes / 4, chunk = quarter / sizeof(float);
  const auto positions = arena.scratch<float>(), times = arena.scratch<float>(quarter);
  const auto neutral = arena.scratch<T>(2 * quarter);
  const auto is_new = arena.scratch<uint8_t>(3 * quarter);
  const i64 period = plan.length * plan.inner, total = plan.outer * period;
  AscendC::Duplicate(neutral, identity, int32_t(chunk));
  for (i64 start = 0; start < total; start += chunk) {
    const int32_t count = int32_t(size_min(chunk, total - start));
    count_from(positions, float(int32_t(start)), count);
    barrier();
    quotient(times, positions, period, count);
    add_multiple(positions, times, -period, count);
    compare(is_new, positions, float(int32_t(overlap * plan.inner)), AscendC::CMPMODE::GE, count);
    barrier();
    select(terms[start], is_new, terms[start], neutral, count);
  }
}

}  // namespace opc_tile
