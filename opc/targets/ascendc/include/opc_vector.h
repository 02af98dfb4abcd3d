// Whole-tile operations that take more than one Ascend C call, or a reinterpretation of their operands.
// The caller orders them among each other; each orders its own instructions.
#pragma once

#include "kernel_operator.h"

#define OPC_FUNCTION __aicore__ inline
#include "opc_layout.h"

namespace opc_tile {

using AscendC::LocalTensor;
using Mask = LocalTensor<uint8_t>;

constexpr i64 max_repeats = 248;  // A multiple of 8 below 256, so that a batch of rows ends on a block.
constexpr i64 max_repeat_stride = 255;

OPC_FUNCTION void barrier() { AscendC::PipeBarrier<PIPE_V>(); }

template <AscendC::HardEvent Event>
OPC_FUNCTION void synchronize() {
  const event_t id = static_cast<event_t>(GetTPipePtr()->FetchEventID(Event));
  AscendC::SetFlag<Event>(id);
  AscendC::WaitFlag<Event>(id);
}

// CreateVecIndex writes its first block from the scalar pipe, and does not wait for the vector pipe.
template <class T>
OPC_FUNCTION void count_from(const LocalTensor<T>& dst, T first, i64 count) {
  synchronize<AscendC::HardEvent::V_S>();
  AscendC::CreateVecIndex(dst, first, uint32_t(count));
}

// The part of the Unified Buffer that is not queued.
class Arena {
 public:
  OPC_FUNCTION Arena(AscendC::TPipe& pipe, const Budget& budget) { pipe.InitBuffer(buffer_, uint32_t(budget.arena)); }

  template <class T>
  OPC_FUNCTION LocalTensor<T> tensor(const Slot& slot) {
    // A plan leaves out the work tensors that its sizes do not need.
    if (slot.bytes == 0) return scratch<T>();
    return buffer_.GetWithOffset<T>(uint32_t(slot.bytes / sizeof(T)), uint32_t(slot.offset));
  }

  template <class T>
  OPC_FUNCTION LocalTensor<T> scratch(i64 offset = 0) {
    return buffer_.GetWithOffset<T>(uint32_t((scratch_bytes - offset) / sizeof(T)), uint32_t(offset));
  }

 private:
  AscendC::TBuf<AscendC::TPosition::VECCALC> buffer_;
};

template <class U, class T>
OPC_FUNCTION LocalTensor<U> as(const LocalTensor<T>& tensor) {
  return tensor.template ReinterpretCast<U>();
}

// The bitwise instructions take 16-bit words. A uint8_t tensor is a mask, with one bit for each element.
template <class T>
OPC_FUNCTION int32_t words(i64 count) {
  return int32_t(sizeof(T) == 1 ? ceil_div(count, 16) : count * i64(sizeof(T) / 2));
}

template <class T, class A, class B>
OPC_FUNCTION void bit_and(const LocalTensor<T>& dst, const LocalTensor<A>& a, const LocalTensor<B>& b, i64 count) {
  AscendC::And(as<uint16_t>(dst), as<uint16_t>(a), as<uint16_t>(b), words<T>(count));
}

template <class T, class A, class B>
OPC_FUNCTION void bit_or(const LocalTensor<T>& dst, const LocalTensor<A>& a, const LocalTensor<B>& b, i64 count) {
  AscendC::Or(as<uint16_t>(dst), as<uint16_t>(a), as<uint16_t>(b), words<T>(count));
}

template <class T>
OPC_FUNCTION void bit_not(const LocalTensor<T>& dst, const LocalTensor<T>& src, i64 count) {
  AscendC::Not(as<uint16_t>(dst), as<uint16_t>(src), words<T>(count));
}

template <class T, class A>
OPC_FUNCTION void bit_copy(const LocalTensor<T>& dst, const LocalTensor<A>& src, i64 count) {
  bit_or(dst, src, src, count);
}

template <class T>
OPC_FUNCTION void compare(const Mask& dst, const LocalTensor<T>& a, const LocalTensor<T>& b, AscendC::CMPMODE mode,
                          i64 count) {
  AscendC::Compare(dst, a, b, mode, uint32_t(round_up(count, repeat_bytes / sizeof(T))));
}

template <class T>
OPC_FUNCTION void compare(const Mask& dst, const LocalTensor<T>& a, T b, AscendC::CMPMODE mode, i64 count) {
  AscendC::CompareScalar(dst, a, b, mode, uint32_t(round_up(count, repeat_bytes / sizeof(T))));
}

// Select takes floats only, and moves their bits.
template <class T>
OPC_FUNCTION void select(const LocalTensor<T>& dst, const Mask& mask, const LocalTensor<T>& a,
                         const LocalTensor<T>& b, i64 count) {
  constexpr auto mode = AscendC::SELMODE::VSEL_TENSOR_TENSOR_MODE;
  if constexpr (sizeof(T) == 2) {
    AscendC::Select(as<half>(dst), mask, as<half>(a), as<half>(b), mode, uint32_t(count));
  } else {
    AscendC::Select(as<float>(dst), mask, as<float>(a), as<float>(b), mode, uint32_t(count));
  }
}

template <class T>
OPC_FUNCTION void select(const LocalTensor<T>& dst, const Mask& mask, const LocalTensor<T>& a, T b, i64 count) {
  AscendC::Select(dst, mask, a, b, AscendC::SELMODE::VSEL_TENSOR_SCALAR_MODE, uint32_t(count));
}

// `dst = positions / period`, rounded down. Positions are whole and below 2^16, so half a step is a margin
// far above the error of the product.
OPC_FUNCTION void quotient(const LocalTensor<float>& dst, const LocalTensor<float>& positions, i64 period,
                           int32_t count) {
  AscendC::Adds(dst, positions, 0.5f, count);
  barrier();
  AscendC::Muls(dst, dst, 1.0f / float(int32_t(period)), count);
  barrier();
  AscendC::Cast(as<int32_t>(dst), dst, AscendC::RoundMode::CAST_FLOOR, count);
  barrier();
  AscendC::Cast(dst, as<int32_t>(dst), AscendC::RoundMode::CAST_NONE, count);
  barrier();
}

OPC_FUNCTION void add_multiple(const LocalTensor<float>& dst, const LocalTensor<float>& src, i64 factor,
                               int32_t count) {
  if (factor == 0) return;
  AscendC::Axpy(dst, src, float(int32_t(factor)), count);
  barrier();
}

// Writes the byte offsets of a gather, once for all tiles. Padding points at any element of the source.
template <int Rank>
OPC_FUNCTION void prepare(Arena& arena, const Arrangement<Rank>& arrangement, i64 itemsize) {
  if (arrangement.table.bytes == 0) return;
  constexpr i64 chunk = scratch_bytes / 2 / sizeof(float);
  const auto positions = arena.scratch<float>(), times = arena.scratch<float>(scratch_bytes / 2);
  for (i64 start = 0; start < arrangement.count; start += chunk) {
    const int32_t count = int32_t(size_min(chunk, arrangement.count - start));
    const auto offsets = arena.tensor<float>(arrangement.table)[start];
    count_from(positions, float(int32_t(start)), count);
    AscendC::Duplicate(offsets, float(int32_t(arrangement.origin)), count);
    barrier();
    for (int d = arrangement.digit_count - 1; d >= 0; --d) {
      const Digit& digit = arrangement.digits[d];
      if (digit.period == 1) {
        add_multiple(offsets, positions, digit.stride, count);
        break;
      }
      quotient(times, positions, digit.period, count);
      add_multiple(offsets, times, digit.stride, count);
      add_multiple(positions, times, -digit.consumed, count);
    }
    AscendC::Maxs(offsets, offsets, 0.0f, count);
    barrier();
    AscendC::Mins(offsets, offsets, float(int32_t(arrangement.last_source)), count);
    barrier();
    AscendC::Muls(offsets, offsets, float(int32_t(itemsize)), count);
    barrier();
    AscendC::Cast(as<int32_t>(offsets), offsets, AscendC::RoundMode::CAST_RINT, count);
    barrier();
  }
}

OPC_FUNCTION void prepare(Arena& arena, const Reduction& reduction, i64 itemsize) {
  prepare(arena, reduction.rows, itemsize);
  prepare(arena, reduction.slabs, itemsize);
}

// Repeats each of `rows` elements `width` times: to a block first, and that block along the row.
template <class T>
OPC_FUNCTION void splat(Arena& arena, const LocalTensor<T>& dst, const LocalTensor<T>& src, i64 rows, i64 width) {
  constexpr i64 batch = 240, block = block_bytes / 2, repeat = repeat_bytes / 2;
  const i64 row_words = width * i64(sizeof(T) / 2), row_blocks = ceil_div(row_words, block);
  const auto blocks = arena.scratch<uint16_t>();
  for (i64 first = 0; first < rows; first += batch) {
    const i64 count = size_min(batch, rows - first);
    const auto to = as<uint16_t>(dst)[first * row_words];
    if (first > 0) barrier();
    AscendC::Brcb(as<T>(blocks), src[first], uint8_t(ceil_div(count, 8)), {1, 8});
    barrier();
    if (row_blocks <= max_repeat_stride && ceil_div(row_words, repeat) <= count) {
      const AscendC::BinaryRepeatParams down_rows(1, 0, 0, uint8_t(row_blocks), 1, 1);
      for (i64 at = 0; at < row_words; at += repeat) {
        AscendC::Or(to[at], blocks, blocks, u64(size_min(repeat, row_words - at)), uint8_t(count), down_rows);
      }
      continue;
    }
    const AscendC::BinaryRepeatParams along_row(1, 0, 0, 8, 0, 0);
    const i64 whole = row_words / repeat, rest = row_words % repeat;
    for (i64 row = 0; row < count; ++row) {
      const auto from = blocks[row * block];
      if (whole > 0) AscendC::Or(to[row * row_words], from, from, u64(repeat), uint8_t(whole), along_row);
      if (rest > 0) AscendC::Or(to[row * row_words + whole * repeat], from, from, u64(rest), 1, along_row);
    }
  }
}

template <class T, int Rank>
OPC_FUNCTION void arrange(Arena& arena, const LocalTensor<T>& dst, const LocalTensor<T>& src,
                          const Arrangement<Rank>& arrangement) {
  if (arrangement.method == Method::copy) {
    bit_copy(dst, src, arrangement.count);
  } else if (arrangement.method == Method::splat) {
    splat(arena, dst, src, arrangement.count / arrangement.width(), arrangement.width());
  } else {
    const auto offsets = arena.tensor<uint32_t>(arrangement.table);
    AscendC::Gather(dst, src, offsets, uint32_t(arrangement.shift * sizeof(T)), uint32_t(arrangement.count));
  }
}

enum class Combiner { sum, prod, max, min };

// `extent` is a count, or a mask with its repeats and strides.
template <Combiner Kind, class T, class... Extent>
OPC_FUNCTION void combine(const LocalTensor<T>& dst, const LocalTensor<T>& src, Extent... extent) {
  if constexpr (Kind == Combiner::sum) AscendC::Add(dst, dst, src, extent...);
  if constexpr (Kind == Combiner::prod) AscendC::Mul(dst, dst, src, extent...);
  if constexpr (Kind == Combiner::max) AscendC::Max(dst, dst, src, extent...);
  if constexpr (Kind == Combiner::min) AscendC::Min(dst, dst, src, extent...);
}

template <Combiner Kind, class T>
OPC_FUNCTION void halve_rows(const LocalTensor<T>& rows, const Reduction& plan) {
  const i64 stride = plan.pitch / Reduction::block;
  for (i64 length = plan.length; length > plan.steps_left; length = Reduction::half_of(length)) {
    const i64 kept = Reduction::half_of(length), moved = length - kept;
    if (stride > max_repeat_stride || plan.outer <= ceil_div(moved, Reduction::repeat)) {
      for (i64 row = 0; row < plan.outer; ++row) {
        combine<Kind>(rows[row * plan.pitch], rows[row * plan.pitch + kept], int32_t(moved));
      }
    } else {
      const AscendC::BinaryRepeatParams down_rows(1, 1, 1, uint8_t(stride), uint8_t(stride), uint8_t(stride));
      for (i64 row = 0; row < plan.outer; row += max_repeats) {
        for (i64 column = 0; column < moved; column += Reduction::repeat) {
          const i64 at = row * plan.pitch + column;
          combine<Kind>(rows[at], rows[at + kept], u64(size_min(Reduction::repeat, moved - column)),
                        uint8_t(size_min(max_repeats, plan.outer - row)), down_rows);
        }
      }
    }
    barrier();
  }
}

// `rows` and `slabs` are work tensors.
template <Combiner Kind, class T>
OPC_FUNCTION void reduce(Arena& arena, const LocalTensor<T>& dst, const LocalTensor<T>& rows,
                         const LocalTensor<T>& slabs, const LocalTensor<T>& src, const Reduction& plan) {
  if (plan.halves_rows) {
    arrange(arena, rows, src, plan.rows);
    barrier();
    halve_rows<Kind>(rows, plan);
  }
  if constexpr (Kind == Combiner::sum && AscendC::IsSameType<T, float>::value) {
    for (i64 row = 0; plan.sums_rows && row < plan.outer; row += max_repeats) {
      AscendC::WholeReduceSum(dst[row], rows[row * plan.pitch], int32_t(plan.steps_left),
                              int32_t(size_min(max_repeats, plan.outer - row)), 1, 1,
                              int32_t(plan.pitch / Reduction::block));
    }
  }
  if (plan.sums_rows) return;
  arrange(arena, slabs, plan.halves_rows ? rows : src, plan.slabs);
  barrier();
  for (i64 steps = plan.steps_left; steps > 1; steps = ceil_div(steps, 2)) {
    combine<Kind>(slabs, slabs[ceil_div(steps, 2) * plan.slab], int32_t(steps / 2 * plan.slab));
    barrier();
  }
  bit_copy(dst, slabs, plan.outer * plan.inner);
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
