// Moving tiles between global memory and the Unified Buffer.
#pragma once

#include "opc_reduce.h"

namespace opc_tile {

using AscendC::GlobalTensor;
using AscendC::HardEvent;

constexpr i64 max_bursts = 4095;

template <class T>
OPC_FUNCTION GlobalTensor<T> global(GM_ADDR address, i64 count) {
  GlobalTensor<T> tensor;
  tensor.SetGlobalBuffer(reinterpret_cast<__gm__ T*>(address), u64(count));
  return tensor;
}

// `count` runs of `length` elements: `stride` apart from `at` in global memory, and `pitch` apart when staged.
struct Bursts {
  i64 at, length, count, stride, pitch;
};

#if __CCE_AICORE__ == 200  // The 310p copies whole blocks only.

// Reads less than a block at the very end of a tensor, without touching what lies behind it.
template <class T>
OPC_FUNCTION void read_end(Arena& arena, const LocalTensor<T>& dst, const GlobalTensor<T>& src, i64 at, i64 length) {
  constexpr i64 block = block_bytes / sizeof(T);
  const i64 last_block = i64(src.GetSize()) - block;
  if (last_block < 0) {
    synchronize<HardEvent::V_S>();
    for (i64 k = 0; k < length; ++k) dst.SetValue(uint32_t(k), src.GetValue(at + k));
    synchronize<HardEvent::S_V>();
    return;
  }
  // Gather takes no bytes, so they travel as halves.
  const auto halves = arena.scratch<half>(repeat_bytes), moved = arena.scratch<half>(2 * repeat_bytes);
  const auto offsets = arena.scratch<int32_t>(3 * repeat_bytes);
  const int32_t bytes = int32_t(length * sizeof(T));
  synchronize<HardEvent::V_MTE2>();
  AscendC::DataCopy(arena.scratch<T>(), src[last_block], uint32_t(block));
  synchronize<HardEvent::MTE2_V>();
  AscendC::Cast(halves, arena.scratch<uint8_t>(), AscendC::RoundMode::CAST_NONE, uint32_t(block_bytes));
  count_from(offsets, int32_t((at - last_block) * sizeof(T)), bytes);
  barrier();
  AscendC::Muls(offsets, offsets, int32_t(sizeof(half)), bytes);
  barrier();
  AscendC::Gather(moved, halves, as<uint32_t>(offsets), 0, bytes);
  barrier();
  AscendC::Cast(as<uint8_t>(dst), moved, AscendC::RoundMode::CAST_NONE, bytes);
  barrier();
}

OPC_FUNCTION bool fits_params(i64 stride, i64 block) { return stride % block == 0 && stride / block <= 65535; }

template <class T>
OPC_FUNCTION void read_bursts(Arena& arena, const LocalTensor<T>& dst, const GlobalTensor<T>& src, const Bursts& b) {
  constexpr i64 block = block_bytes / sizeof(T);
  const i64 padded = round_up(b.length, block), room = i64(src.GetSize()) - padded - b.at;
  i64 row = 0;
  if (b.count > 1 && room >= 0 && fits_params(b.stride, block)) {
    row = size_min(b.count, room / b.stride + 1);
    const AscendC::DataCopyParams params(uint16_t(row), uint16_t(padded / block),
                                         uint16_t((b.stride - padded) / block), uint16_t((b.pitch - padded) / block));
    AscendC::DataCopy(dst, src[b.at], params);
  }
  for (; row < b.count; ++row) {
    const i64 at = b.at + row * b.stride, whole = row * b.stride <= room ? padded : padded - block;
    if (whole > 0) AscendC::DataCopy(dst[row * b.pitch], src[at], uint32_t(whole));
    if (whole < padded) read_end(arena, dst[row * b.pitch + whole], src, at + whole, b.length - whole);
  }
}

template <class T>
OPC_FUNCTION void write_blocks(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const Bursts& b) {
  constexpr i64 block = block_bytes / sizeof(T);
  if (b.count > 1 && fits_params(b.stride, block)) {
    const AscendC::DataCopyParams params(uint16_t(b.count), uint16_t(b.length / block),
                                         uint16_t((b.pitch - b.length) / block),
                                         uint16_t((b.stride - b.length) / block));
    AscendC::DataCopy(dst[b.at], src, params);
    return;
  }
  for (i64 row = 0; row < b.count; ++row) {
    AscendC::DataCopy(dst[b.at + row * b.stride], src[row * b.pitch], uint32_t(b.length));
  }
}

template <class T>
OPC_FUNCTION void write_bursts(GlobalTensor<T>& dst, const LocalTensor<T>& src, const Bursts& b) {
  constexpr i64 block = block_bytes / sizeof(T);
  const i64 whole = b.length / block * block;
  if (whole == 0) {
    // The plan lets a row be this short only if no other core writes to its cache line.
    synchronize<HardEvent::V_S>();
    for (i64 k = 0; k < b.length; ++k) dst.SetValue(b.at + k, src.GetValue(uint32_t(k)));
    AscendC::DataCacheCleanAndInvalid<T, AscendC::CacheLine::ENTIRE_DATA_CACHE>(dst);
    synchronize<HardEvent::S_V>();
    return;
  }
  write_blocks(dst, src, {b.at, whole, b.count, b.stride, b.pitch});
  if (whole == b.length) return;
  AscendC::PipeBarrier<PIPE_MTE3>();
  write_blocks(dst, src[whole], {b.at + b.length - block, block, b.count, b.stride, b.pitch});
}

#else

template <class T>
OPC_FUNCTION AscendC::DataCopyExtParams copy_params(const Bursts& b, bool is_read) {
  const i64 bytes = b.length * i64(sizeof(T)), has_gaps = b.count > 1;
  const uint32_t global_gap = uint32_t(has_gaps * (b.stride * i64(sizeof(T)) - bytes));
  const uint32_t local_gap = uint32_t(has_gaps * (b.pitch * i64(sizeof(T)) - bytes) / block_bytes);
  return {uint16_t(b.count), uint32_t(bytes), is_read ? global_gap : local_gap, is_read ? local_gap : global_gap, 0};
}

template <class T>
OPC_FUNCTION void read_bursts(Arena&, const LocalTensor<T>& dst, const GlobalTensor<T>& src, const Bursts& b) {
  AscendC::DataCopyPad(dst, src[b.at], copy_params<T>(b, true), AscendC::DataCopyPadExtParams<T>());
}

template <class T>
OPC_FUNCTION void write_bursts(GlobalTensor<T>& dst, const LocalTensor<T>& src, const Bursts& b) {
  AscendC::DataCopyPad(dst[b.at], src, copy_params<T>(b, false));
}

#endif

// The bursts that make up a box of a tile, from its lowest address up.
template <int Rank>
class BurstList {
 public:
  Bursts bursts;
  i64 staged = 0;  // How far these bursts are staged from the first ones.

  OPC_FUNCTION BurstList(const Rows<Rank>& rows, i64 at, const i64 (&sizes)[Rank]) : rows_(rows), at_(at) {
    bursts = {at, 1, 1, 0, rows.pitch};
    for (int a = 0; a < Rank; ++a) {
      if (rows.is_in_row[a]) bursts.length += (sizes[a] - 1) * magnitude(rows.strides[a]);
      sizes_[a] = rows.is_in_row[a] ? 1 : sizes[a];
      done_[a] = 0;
    }
    if (rows.burst_axis >= 0) bursts.stride = magnitude(rows.strides[rows.burst_axis]);
    batch_ = bursts.stride * rows.itemsize <= i64(UINT32_MAX) ? max_bursts : 1;
    locate();
  }

  OPC_FUNCTION bool advance() {
    for (int a = Rank - 1; a >= 0; --a) {
      done_[a] += a == rows_.burst_axis ? batch_ : 1;
      if (done_[a] < sizes_[a]) {
        locate();
        return true;
      }
      done_[a] = 0;
    }
    return false;
  }

 private:
  OPC_FUNCTION void locate() {
    bursts.at = at_;
    staged = 0;
    for (int a = 0; a < Rank; ++a) {
      bursts.at += done_[a] * magnitude(rows_.strides[a]);
      staged += done_[a] * magnitude(rows_.steps[a]);
      if (a == rows_.burst_axis) bursts.count = size_min(batch_, sizes_[a] - done_[a]);
    }
  }

  const Rows<Rank>& rows_;
  i64 at_, batch_, sizes_[Rank], done_[Rank];
};

// Stages the steps from `lows` up to `highs` of the tile whose first element is `at`.
template <class T, int Rank>
OPC_FUNCTION void copy_in(Arena& arena, const LocalTensor<T>& dst, const GlobalTensor<T>& src, Read<Rank>& read,
                          i64 at, const i64 (&lows)[Rank], const i64 (&highs)[Rank]) {
  // A load is moved out of a loop even if that loop has no steps, and its tensor no elements.
  if (src.GetSize() == 0) return;
  i64 staged = read.origin, sizes[Rank];
  for (int a = 0; a < Rank; ++a) {
    const i64 low = size_max(lows[a], 0), high = size_min(highs[a], read.sizes[a]);
    if (low >= high) return;
    const i64 lowest = read.strides[a] < 0 ? high - 1 : low;
    at += lowest * read.strides[a];
    staged += lowest * read.steps[a];
    sizes[a] = high - low;
  }
  const i64 aligned = round_up(staged, block_bytes / sizeof(T));
  read.arrangement.shift = aligned - staged;
  BurstList<Rank> list(read, at, sizes);
  do {
    read_bursts(arena, dst[aligned + list.staged], src, list.bursts);
  } while (list.advance());
}

template <class T, int Rank>
OPC_FUNCTION void copy_in(Arena& arena, const LocalTensor<T>& dst, const GlobalTensor<T>& src, Read<Rank>& read,
                          i64 at) {
  const i64 lows[Rank] = {};
  copy_in(arena, dst, src, read, at, lows, read.sizes);
}

// Writes the steps up to `highs`.
template <class T, int Rank>
OPC_FUNCTION void copy_out(GlobalTensor<T>& dst, const LocalTensor<T>& src, const Write<Rank>& write, i64 at,
                           const i64 (&highs)[Rank]) {
  i64 sizes[Rank];
  for (int a = 0; a < Rank; ++a) sizes[a] = size_min(highs[a], write.sizes[a]);
  // A tile that moved back writes again what the one before it wrote.
  AscendC::PipeBarrier<PIPE_MTE3>();
  BurstList<Rank> list(write, at, sizes);
  do {
    write_bursts(dst, src[list.staged], list.bursts);
  } while (list.advance());
}

template <class T, int Rank>
OPC_FUNCTION void copy_out(GlobalTensor<T>& dst, const LocalTensor<T>& src, const Write<Rank>& write, i64 at) {
  copy_out(dst, src, write, at, write.sizes);
}

}  // namespace opc_tile
