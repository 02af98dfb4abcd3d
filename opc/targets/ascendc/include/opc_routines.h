// Scans, sorts and scatters of dense tensors in global memory. Each shares its tasks among the first `cores`
// blocks, and has all of `work` to itself. They need the copies and the sorting instructions of the 910b.
#pragma once

#include "opc_cores.h"

#if __CCE_AICORE__ != 200

namespace opc_tile {

// `work` has ten parts of so many words.
constexpr i64 part_words = 4096;

template <class T>
OPC_FUNCTION LocalTensor<T> part_of(const LocalTensor<int32_t>& work, i64 part) {
  return as<T>(work[part * part_words]);
}

// The counts 0, `step`, 2 * `step` and so on.
OPC_FUNCTION void count_by(const LocalTensor<int32_t>& dst, int32_t step, i64 count) {
  count_from(dst, 0, count);
  barrier();
  AscendC::Muls(dst, dst, step, int32_t(count));
  barrier();
}

// Running totals along the middle axis of (lines / inner, length, inner). A tile takes one instruction for
// each doubling of its steps, and its last step is carried into the next.
template <Combiner Kind, class T>
OPC_FUNCTION void scan(Arena& arena, const LocalTensor<int32_t>& work, GlobalTensor<T>& dst, const GlobalTensor<T>& src,
                       i64 lines, i64 length, i64 inner, T identity, i64 cores) {
  if (lines == 0 || length == 0 || AscendC::GetBlockIdx() >= cores) return;
  constexpr i64 block = block_bytes / sizeof(T);
  const i64 outer = lines / inner, wanted = round_up(ceil_div(inner, ceil_div(cores, outer)), block);
  const i64 most_columns = size_min(inner, size_min(size_max(wanted, 64), 512)), strips = ceil_div(inner, most_columns);
  const i64 pitch = inner == 1 ? 1 : round_up(most_columns, block);
  const i64 most_steps = inner * i64(sizeof(T)) > i64(UINT32_MAX) ? 1 : size_min(part_words / pitch, length);
  // Identities lie before each of the two tiles, for the steps that would come from before its start.
  const LocalTensor<T> bordered[2] = {part_of<T>(work, 0), part_of<T>(work, 2)};
  const auto shifted = part_of<T>(work, 4), carry = part_of<T>(work, 5);
  const auto offsets = part_of<uint32_t>(work, 6);
  AscendC::Duplicate(bordered[0], identity, int32_t(part_words));
  AscendC::Duplicate(bordered[1], identity, int32_t(part_words));
  count_by(as<int32_t>(offsets), int32_t(sizeof(T)), most_steps * pitch);
  for (i64 task = AscendC::GetBlockIdx(); task < outer * strips; task += cores) {
    const i64 column = task % strips * most_columns, columns = size_min(most_columns, inner - column);
    for (i64 first = 0; first < length; first += most_steps) {
      const i64 steps = size_min(most_steps, length - first), count = steps * pitch;
      const i64 at = (task / strips * length + first) * inner + column;
      const Bursts tile = inner == 1 ? Bursts{at, steps, 1, 0, 0} : Bursts{at, columns, steps, inner, pitch};
      int side = 0;
      synchronize<HardEvent::V_MTE2>();
      read_bursts(arena, bordered[0][part_words], src, tile);
      synchronize<HardEvent::MTE2_V>();
      if (first > 0) combine<Kind>(bordered[0][part_words], carry, bordered[0][part_words], int32_t(columns));
      for (i64 distance = pitch; distance < count; distance *= 2, side = 1 - side) {
        const i64 from = part_words - distance;
        barrier();
        if (from % block != 0) {
          AscendC::Gather(shifted, bordered[side], offsets, uint32_t(from * sizeof(T)), uint32_t(count));
          barrier();
        }
        combine<Kind>(bordered[1 - side][part_words], from % block != 0 ? shifted : bordered[side][from],
                      bordered[side][part_words], int32_t(count));
      }
      barrier();
      AscendC::Gather(carry, bordered[side], offsets, uint32_t((part_words + count - pitch) * sizeof(T)), uint32_t(columns));
      synchronize<HardEvent::V_MTE3>();
      write_bursts(dst, bordered[side][part_words], tile);
      synchronize<HardEvent::MTE3_MTE2>();
    }
  }
}

// Orders rows of up to `part_words` i32 keys in the Unified Buffer. The instructions sort floats, downwards,
// and keep the order of equal ones. So two passes, over the negated halves of the keys, are exact.
class RunSorter {
 public:
  static constexpr i64 group = 32;
  const LocalTensor<int32_t> keys, order;

  OPC_FUNCTION RunSorter(const LocalTensor<int32_t>& work, i64 most)
      : keys(part_of<int32_t>(work, 0)), order(part_of<int32_t>(work, 1)), work_(work) {
    count_by(part_of<int32_t>(work, counts), 1, most);
    count_by(part_of<int32_t>(work, picks), 8, most);
  }

  // Leaves in `order` the places of the keys in the tile. Each row is padded to `pitch` with the largest key.
  OPC_FUNCTION void sort(const GlobalTensor<int32_t>& src, i64 at, i64 rows, i64 length, i64 pitch) {
    const int32_t count = int32_t(rows * pitch);
    const auto high = part_of<int32_t>(work_, high_halves), spare = part_of<int32_t>(work_, records);
    const auto digits = part_of<float>(work_, scores);
    const AscendC::DataCopyPadExtParams<int32_t> padding(true, 0, uint8_t(round_up(length, 8) - length), INT32_MAX);
    barrier();
    AscendC::Duplicate(keys, INT32_MAX, count);
    synchronize<HardEvent::V_MTE2>();
    AscendC::DataCopyPad(keys, src[at], copy_params<int32_t>({at, length, rows, length, pitch}, true), padding);
    synchronize<HardEvent::MTE2_V>();
    AscendC::ShiftRight(high, keys, 16, count);
    barrier();
    AscendC::ShiftLeft(spare, high, 16, count);
    barrier();
    AscendC::Sub(spare, spare, keys, count);
    AscendC::Muls(high, high, -1, count);
    barrier();
    AscendC::Cast(digits, spare, AscendC::RoundMode::CAST_NONE, count);
    by_score(part_of<uint32_t>(work_, counts), rows, pitch);
    AscendC::Cast(digits, in_order(high, count), AscendC::RoundMode::CAST_NONE, count);
    by_score(as<uint32_t>(order), rows, pitch);
  }

  // It lasts until the next sort.
  OPC_FUNCTION LocalTensor<int32_t> in_order(const LocalTensor<int32_t>& values, int32_t count) const {
    const auto offsets = part_of<int32_t>(work_, records), result = part_of<int32_t>(work_, records + 1);
    AscendC::Muls(offsets, order, 4, count);
    barrier();
    AscendC::Gather(result, values, as<uint32_t>(offsets), 0, count);
    barrier();
    return result;
  }

 private:
  // The parts of `work`. A record is a score and a place, and there are two tiles of them.
  static constexpr i64 high_halves = 2, scores = 3, counts = 4, picks = 5, records = 6;

  OPC_FUNCTION void by_score(const LocalTensor<uint32_t>& places, i64 rows, i64 pitch) {
    const LocalTensor<float> tiles[2] = {part_of<float>(work_, records), part_of<float>(work_, records + 2)};
    int side = 0;
    barrier();
    AscendC::Sort32(tiles[0], part_of<float>(work_, scores), places, int32_t(rows * pitch / group));
    barrier();
    for (i64 run = group; run < pitch; run *= 4, side = 1 - side) {
      for (i64 row = 0; row < rows * pitch; row += pitch) {
        for (i64 first = 0; first < pitch; first += 4 * run) {
          merge(tiles[1 - side][2 * (row + first)], tiles[side][2 * (row + first)], size_min(4 * run, pitch - first), run);
        }
      }
      barrier();
    }
    AscendC::Gather(order, as<int32_t>(tiles[side]), part_of<uint32_t>(work_, picks), 4, uint32_t(rows * pitch));
    barrier();
  }

  // Up to four runs, which have `count` records in all.
  static OPC_FUNCTION void merge(const LocalTensor<float>& dst, const LocalTensor<float>& src, i64 count, i64 run) {
    const i64 runs = ceil_div(count, run);
    if (runs == 1) return bit_copy(dst, src, 2 * count);
    AscendC::MrgSort4Info info;
    for (i64 k = 0; k < 4; ++k) info.elementLengths[k] = uint16_t(size_max(size_min(count - k * run, run), 0));
    info.ifExhaustedSuspension = false;
    info.validBit = uint16_t((1 << runs) - 1);
    info.repeatTimes = 1;
    const AscendC::MrgSortSrcList<float> lists(src, src[2 * run], src[runs > 2 ? 4 * run : 0], src[runs > 3 ? 6 * run : 0]);
    AscendC::MrgSort(dst, lists, info);
  }

  const LocalTensor<int32_t> work_;
};

// The scalar unit's view of a range of global memory, which it reads or writes in order.
class Stream {
 public:
  OPC_FUNCTION Stream(const LocalTensor<int32_t>& window, const GlobalTensor<int32_t>& memory, i64 at, i64 count)
      : window_(window), memory_(memory), at_(at), end_(at + count) {}

  OPC_FUNCTION int32_t read(Arena& arena) {
    if (used_ == 0) {
      synchronize<HardEvent::S_MTE2>();
      read_bursts(arena, window_, memory_, {at_, size_min(part_words, end_ - at_), 1, 0, 0});
      synchronize<HardEvent::MTE2_S>();
    }
    const int32_t value = window_.GetValue(uint32_t(used_));
    if (++used_ == part_words) at_ += part_words, used_ = 0;
    return value;
  }

  OPC_FUNCTION void write(int32_t value) {
    window_.SetValue(uint32_t(used_), value);
    if (++used_ < size_min(part_words, end_ - at_)) return;
    synchronize<HardEvent::S_MTE3>();
    write_bursts(memory_, window_, {at_, used_, 1, 0, 0});
    synchronize<HardEvent::MTE3_S>();
    at_ += used_, used_ = 0;
  }

 private:
  const LocalTensor<int32_t> window_;
  GlobalTensor<int32_t> memory_;
  i64 at_, end_, used_ = 0;
};

// Merges a row's runs two by two. `spare` has, from `at` on, its keys and their places, and room for both again.
OPC_FUNCTION void merge_runs(Arena& arena, const LocalTensor<int32_t>& work, const GlobalTensor<int32_t>& dst, i64 dst_at,
                             const GlobalTensor<int32_t>& spare, i64 at, i64 length) {
  for (i64 run = part_words, side = 0; run < length; run *= 2, side = 1 - side) {
    const i64 from = at + 2 * side * length, to = at + 2 * (1 - side) * length;
    const bool is_last = 2 * run >= length;
    AscendC::PipeBarrier<PIPE_ALL>();
    Stream merged_keys(part_of<int32_t>(work, 0), spare, to, length);
    Stream merged(part_of<int32_t>(work, 1), is_last ? dst : spare, is_last ? dst_at : to + length, length);
    for (i64 first = 0; first < length; first += 2 * run) {
      i64 left[2] = {size_min(run, length - first), size_max(size_min(run, length - first - run), 0)};
      Stream keys[2] = {Stream(part_of<int32_t>(work, 2), spare, from + first, left[0]),
                        Stream(part_of<int32_t>(work, 3), spare, from + first + run, left[1])};
      Stream places[2] = {Stream(part_of<int32_t>(work, 4), spare, from + length + first, left[0]),
                          Stream(part_of<int32_t>(work, 5), spare, from + length + first + run, left[1])};
      int32_t heads[2] = {keys[0].read(arena), left[1] > 0 ? keys[1].read(arena) : 0};
      while (left[0] + left[1] > 0) {
        const int next = left[0] == 0 || (left[1] > 0 && heads[1] < heads[0]);
        if (!is_last) merged_keys.write(heads[next]);
        merged.write(places[next].read(arena));
        if (--left[next] > 0) heads[next] = keys[next].read(arena);
      }
    }
  }
  AscendC::PipeBarrier<PIPE_ALL>();
}

// For each row, the places of its keys in ascending order. Equal keys keep theirs.
OPC_FUNCTION void sort_rows(Arena& arena, const LocalTensor<int32_t>& work, GlobalTensor<int32_t>& dst,
                            GlobalTensor<int32_t>& spare, const GlobalTensor<int32_t>& keys, i64 rows, i64 length, i64 cores) {
  if (rows == 0 || length == 0 || AscendC::GetBlockIdx() >= cores) return;
  const bool is_long = length > part_words;
  const i64 most_pitch = size_min(round_up(length, RunSorter::group), part_words);
  const i64 batch = size_min(part_words / most_pitch, ceil_div(rows, cores));
  for (i64 row = AscendC::GetBlockIdx() * batch; row < rows; row += cores * batch) {
    RunSorter sorter(work, batch * most_pitch);
    for (i64 first = 0; first < length; first += part_words) {
      const i64 count = size_min(batch, rows - row), own = size_min(part_words, length - first);
      const i64 pitch = round_up(own, RunSorter::group), at = 4 * row * length + first;
      sorter.sort(keys, row * length + first, count, own, pitch);
      const auto sorted = is_long ? sorter.in_order(sorter.keys, int32_t(own)) : sorter.keys;
      for (i64 start = is_long ? 0 : pitch; start < count * pitch; start += pitch) {
        AscendC::Adds(sorter.order[start], sorter.order[start], int32_t(first - start), int32_t(own));
      }
      synchronize<HardEvent::V_MTE3>();
      if (is_long) {
        write_bursts(spare, sorted, {at, own, 1, 0, 0});
        write_bursts(spare, sorter.order, {at + length, own, 1, 0, 0});
      } else {
        write_bursts(dst, sorter.order, {row * length, length, count, length, pitch});
      }
      synchronize<HardEvent::MTE3_V>();
    }
    if (is_long) merge_runs(arena, work, dst, row * length, spare, 4 * row * length, length);
  }
}

// Sets row `positions[k]` of `dst` to row k of `updates`, or combines them, for each k in turn. A position out of
// range is skipped. Each element of `dst` has one core, so the result does not depend on their timing.
template <Combiner Kind, class T>
OPC_FUNCTION void scatter_rows(Arena& arena, const LocalTensor<int32_t>& work, GlobalTensor<T>& dst,
                               const GlobalTensor<int32_t>& positions, const GlobalTensor<T>& updates, i64 rows, i64 width,
                               i64 count, i64 cores) {
  if (rows == 0 || width == 0 || AscendC::GetBlockIdx() >= cores) return;
  // Each group of rows reads all positions, which only long rows or many updates repay.
  const i64 strips = ceil_div(width, part_words), repaid = size_max(width * i64(sizeof(T)) / 128, count / 1024);
  const i64 group = ceil_div(rows, size_max(size_min(cores / strips, repaid), 1));
  const auto update = part_of<T>(work, 1), old = part_of<T>(work, 2);
  for (i64 task = AscendC::GetBlockIdx(); task < ceil_div(rows, group) * strips; task += cores) {
    const i64 column = task % strips * part_words, columns = size_min(part_words, width - column);
    const i64 first = task / strips * group, end = size_min(first + group, rows);
    Stream places(part_of<int32_t>(work, 0), positions, 0, count);
    for (i64 k = 0; k < count; ++k) {
      const i64 row = places.read(arena);
      if (row < first || row >= end) continue;
      const Bursts place = {row * width + column, columns, 1, 0, 0};
      read_bursts(arena, update, updates, {k * width + column, columns, 1, 0, 0});
      if constexpr (Kind == Combiner::set) {
        synchronize<HardEvent::MTE2_MTE3>();
      } else {
        read_bursts(arena, old, dst, place);
        synchronize<HardEvent::MTE2_V>();
        combine<Kind>(update, old, update, int32_t(columns));
        synchronize<HardEvent::V_MTE3>();
      }
      write_bursts(dst, update, place);
      synchronize<HardEvent::MTE3_MTE2>();
    }
  }
}

}  // namespace opc_tile

#endif
