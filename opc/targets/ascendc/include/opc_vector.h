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
  OPC_FUNCTION void init(AscendC::TPipe& pipe, const Budget& budget) { pipe.InitBuffer(buffer_, uint32_t(budget.arena)); }

  // For a value of the current tile.
  template <class T>
  OPC_FUNCTION LocalTensor<T> tensor(const Slot& slot) { return part<T>(slot, true); }

  // For one that later tiles read too.
  template <class T>
  OPC_FUNCTION LocalTensor<T> lasting(const Slot& slot) { return part<T>(slot, false); }

  template <class T>
  OPC_FUNCTION LocalTensor<T> scratch(i64 offset = 0) {
    return buffer_.GetWithOffset<T>(uint32_t((scratch_bytes - offset) / sizeof(T)), uint32_t(offset));
  }

 private:
  template <class T>
  OPC_FUNCTION LocalTensor<T> part(const Slot& slot, [[maybe_unused]] bool is_for_one_tile) {
    // A plan leaves out the work tensors that its sizes do not need.
    if (slot.bytes == 0) return scratch<T>();
    LocalTensor<T> found = buffer_.GetWithOffset<T>(uint32_t(slot.bytes / sizeof(T)), uint32_t(slot.offset));
#ifdef OPC_CHECKER
    checker::declare_slot(found.view, is_for_one_tile);
#endif
    return found;
  }

  AscendC::TBuf<AscendC::TPosition::VECCALC> buffer_;
};

template <class U, class T>
OPC_FUNCTION LocalTensor<U> as(const LocalTensor<T>& tensor) {
  return tensor.template ReinterpretCast<U>();
}

// The tile for one chunk in a long buffer. Each starts on a whole repeat.
template <class T>
OPC_FUNCTION LocalTensor<T> window(const LocalTensor<T>& rows, i64 chunk, i64 count) {
  return rows[chunk * round_up(count, repeat_bytes / 2)];
}

// Between float and a narrower float type. From float to float, `dst` just becomes `src`.
template <class T, class U>
OPC_FUNCTION void convert(LocalTensor<T>& dst, const LocalTensor<U>& src, i64 count) {
  if constexpr (AscendC::IsSameType<T, U>::value) {
    dst = src;
  } else {
    constexpr bool is_bfloat = sizeof(T) == 2 && !AscendC::IsSameType<T, half>::value;
    AscendC::Cast(dst, src, is_bfloat ? AscendC::RoundMode::CAST_RINT : AscendC::RoundMode::CAST_NONE, uint32_t(count));
  }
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
  barrier();
  constexpr i64 chunk = scratch_bytes / 2 / sizeof(float);
  const auto positions = arena.scratch<float>(), times = arena.scratch<float>(scratch_bytes / 2);
  for (i64 start = 0; start < arrangement.count; start += chunk) {
    const int32_t count = int32_t(size_min(chunk, arrangement.count - start));
    const auto offsets = arena.lasting<float>(arrangement.table)[start];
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

template <class Layout>
OPC_FUNCTION void prepare(Arena& arena, const Layout& layout, i64 itemsize) {
  prepare(arena, layout.arrangement, itemsize);
}

OPC_FUNCTION void prepare(Arena& arena, const Reduction& reduction, i64 itemsize) {
  prepare(arena, reduction.rows, itemsize);
  prepare(arena, reduction.slabs, itemsize);
}

}  // namespace opc_tile
