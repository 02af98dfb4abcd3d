// Where a tile's elements lie, in global memory and in the Unified Buffer. The tiling function and the
// kernel both work their plan out with this code, so they cannot disagree about it.
//
// A tile is packed: row-major over its axes, with no padding. Every tile is full, because the last one
// along an axis moves back until it ends on the last element. Only where a tensor is updated in place does
// it stop short instead.
#pragma once

#include <cstdint>

#ifndef OPC_FUNCTION
#define OPC_FUNCTION inline
#endif

namespace opc_tile {

using i64 = int64_t;
using u64 = uint64_t;

constexpr i64 block_bytes = 32;
constexpr i64 cache_line_bytes = 64;
constexpr i64 repeat_bytes = 256;
constexpr i64 scratch_bytes = 8192;
// The workspace starts with a block for each core to count in.
constexpr i64 flag_bytes = 2048;
// The count form of Gather makes one instruction, of at most 255 repeats.
constexpr i64 max_count = 254 * 64;

OPC_FUNCTION i64 size_floordiv(i64 a, i64 b) {
  if (b == 0 || b == -1) return i64(u64(a) * u64(b));
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}
OPC_FUNCTION i64 size_mod(i64 a, i64 b) { return a - b * size_floordiv(a, b); }
OPC_FUNCTION i64 size_min(i64 a, i64 b) { return a < b ? a : b; }
OPC_FUNCTION i64 size_max(i64 a, i64 b) { return a > b ? a : b; }
OPC_FUNCTION i64 size_broadcast(i64 a, i64 b) { return a == 1 ? b : a; }
OPC_FUNCTION i64 magnitude(i64 a) { return a < 0 ? -a : a; }
OPC_FUNCTION i64 ceil_div(i64 a, i64 b) { return (a + b - 1) / b; }
OPC_FUNCTION i64 round_up(i64 a, i64 b) { return ceil_div(a, b) * b; }

// A loop of `extent` steps, cut into `count` tiles of `size`.
struct Axis {
  i64 extent, size, count, last_origin;

  OPC_FUNCTION void cut(i64 steps, i64 tile_size, bool moves_back = true) {
    extent = size_max(steps, 0);
    size = tile_size;
    count = ceil_div(extent, size);
    last_origin = moves_back ? extent - size : extent;
  }
  OPC_FUNCTION i64 origin(i64 tile) const { return size_min(tile * size, last_origin); }
  // How many steps of the last tile the one before it has too.
  OPC_FUNCTION i64 overlap() const { return count * size - extent; }
};

struct Slot {
  i64 offset, bytes;
};

// The Unified Buffer that a plan takes. The arena starts with scratch that any one call may use.
struct Budget {
  i64 arena = scratch_bytes, queues = 0, longest = 0;
  i64 granule = 1;   // A core's share of the tiles is a multiple of this.
  i64 partials = 0;  // The floats that each core has in the workspace.

  // Whole repeats, because Compare runs past the count.
  OPC_FUNCTION i64 bytes_for(i64 count, i64 bits) {
    longest = size_max(longest, count);
    return round_up(ceil_div(count * bits, 8), bits == 1 ? block_bytes : repeat_bytes);
  }
  OPC_FUNCTION Slot slot(i64 count, i64 bits) {
    const Slot taken = {arena, bytes_for(count, bits)};
    arena += taken.bytes;
    return taken;
  }
  // For many tiles, so no one instruction runs over all of it.
  OPC_FUNCTION Slot long_slot(i64 count, i64 bits) {
    const Slot taken = {arena, round_up(size_min(count, INT32_MAX) * bits / 8, repeat_bytes)};
    arena += taken.bytes;
    return taken;
  }
  OPC_FUNCTION i64 queue(i64 buffers, i64 bytes) {
    queues += buffers * bytes;
    return bytes;
  }
};

// A splat repeats each element along a row, and a repeat each row.
enum class Method { copy, splat, repeat, gather };

// A position in a tile holds this digit `position / period` times. Each time it moves the source by
// `stride`, and leaves `consumed` less of the position to the digits below it.
struct Digit {
  int32_t period, consumed, stride;
};

// Fills `count` elements from a tensor in the Unified Buffer. It is described from the innermost axis out.
template <int Rank>
struct Arrangement {
  i64 count = 1, origin = 0, last_source = 0;
  i64 shift = 0;  // Added to every source position. A clipped copy sets it.
  int digit_count = 0;
  Digit digits[Rank + 2];
  Method method = Method::gather;
  Slot table = {0, 0};

  OPC_FUNCTION void add_axis(i64 size, i64 stride) {
    if (size == 1) return;
    if (!may_continue_ || stride != next_stride_) {
      digits[digit_count++] = {int32_t(count), int32_t(count), int32_t(stride)};
    }
    count *= size;
    next_stride_ = stride * size;
    may_continue_ = true;
  }

  // Makes the axes so far a row of whole blocks. With `repeats_end`, its last block is the row's last elements.
  OPC_FUNCTION void pad_row(i64 block, bool repeats_end) {
    const i64 padding = round_up(count, block) - count;
    if (padding == 0) return;
    if (repeats_end && count > block) digits[digit_count++] = {int32_t(count / block * block), int32_t(padding), 0};
    count += padding;
    is_padded_ = true;
    may_continue_ = false;
  }

  OPC_FUNCTION void finish(Budget& budget, i64 source_count, i64 itemsize, bool may_shift) {
    last_source = source_count - 1;
    const bool is_plain = origin == 0 && !may_shift;
    const bool repeats_inner = digit_count > 0 && digits[0].stride == 0;
    const bool has_rows = digit_count == 2 && digits[1].stride == 1 && digits[1].period * itemsize % block_bytes == 0;
    if (is_plain && (digit_count == 0 || (digit_count == 1 && digits[0].stride == 1 && digits[0].period == 1))) {
      method = Method::copy;
    } else if (is_plain && repeats_inner && (digit_count == 1 || has_rows)) {
      method = Method::splat;
    } else if (is_plain && repeats_rows(itemsize)) {
      method = Method::repeat;
    } else {
      table = budget.slot(count, 32);
    }
  }

  // For a splat or a repeat: the length of a row.
  OPC_FUNCTION i64 width() const { return digit_count >= 2 ? digits[1].period : count; }
  // For a repeat: the elements that one row of the source fills.
  OPC_FUNCTION i64 group() const { return digit_count == 3 ? digits[2].period : count; }
  // The elements of a result that may stand for its source, and of an operand that may be read in place.
  OPC_FUNCTION i64 work() const { return method == Method::copy ? 0 : count; }
  OPC_FUNCTION i64 gathered() const { return method == Method::gather ? count : 0; }

 private:
  OPC_FUNCTION bool repeats_rows(i64 itemsize) const {
    if (digit_count < 2 || digit_count > 3 || digits[0].stride != 1 || digits[1].stride != 0) return false;
    const bool is_plain = digits[1].consumed == digits[1].period && width() * itemsize % block_bytes == 0;
    return is_plain && !is_padded_ && (digit_count == 2 || digits[2].stride == width());
  }

  bool is_padded_ = false;
  // An axis with this stride shares the digit of the one before.
  i64 next_stride_ = 0;
  bool may_continue_ = false;
};

// Another view of a packed tile: broadcast where a stride is 0, and moved along by `origin`.
template <int Rank>
struct View {
  Arrangement<Rank> arrangement;

  OPC_FUNCTION void plan(Budget& budget, const i64 (&sizes)[Rank], const i64 (&strides)[Rank], i64 origin,
                         i64 source_count, i64 itemsize) {
    for (int a = Rank - 1; a >= 0; --a) arrangement.add_axis(sizes[a], strides[a]);
    arrangement.origin = origin;
    arrangement.finish(budget, source_count, itemsize, false);
  }
};

// A tile of global memory, as rows of `span` adjacent elements. Staged, each row starts on a block.
template <int Rank>
struct Rows {
  i64 sizes[Rank], strides[Rank];
  i64 steps[Rank];  // In the staged tensor. Memory order is kept, so a step has the sign of its stride.
  bool is_in_row[Rank];
  int burst_axis = -1;  // One instruction moves all rows along this axis.
  i64 span = 1, pitch = 0, count = 0, itemsize = 0;
  Arrangement<Rank> arrangement;

 protected:
  OPC_FUNCTION void describe(const i64 (&tile_sizes)[Rank], const i64 (&memory_strides)[Rank], i64 bytes) {
    itemsize = bytes;
    for (int a = 0; a < Rank; ++a) {
      sizes[a] = tile_sizes[a];
      strides[a] = memory_strides[a];
      steps[a] = 0;
      is_in_row[a] = sizes[a] == 1;
    }
  }

  // Takes the axis of the least stride into the row, if that skips at most `gap` elements. Returns it, or -1.
  OPC_FUNCTION int extend_row(i64 gap, u64 excluded) {
    int best = -1;
    for (int a = 0; a < Rank; ++a) {
      const bool is_free = !is_in_row[a] && !(excluded >> a & 1);
      if (is_free && (best < 0 || magnitude(strides[a]) < magnitude(strides[best]))) best = a;
    }
    if (best < 0 || magnitude(strides[best]) - span > gap) return -1;
    is_in_row[best] = true;
    steps[best] = strides[best];
    span += (sizes[best] - 1) * magnitude(strides[best]);
    return best;
  }

  OPC_FUNCTION void stack_rows(i64 slack, u64 excluded) {
    count = pitch = round_up(span, block_bytes / itemsize) + slack;
    for (int a = Rank - 1; a >= 0; --a) {
      if (is_in_row[a]) continue;
      if (count == pitch && !(excluded >> a & 1)) burst_axis = a;
      steps[a] = strides[a] < 0 ? -count : count;
      count *= sizes[a];
    }
  }
};

template <int Rank>
struct Read : Rows<Rank> {
  i64 origin = 0;  // Where the tile's first element is staged.

  // The kernel works out an address for each step of the axes in the mask `irregular`. `is_clipped` says
  // that a copy may leave part of the tile out. One that `is_exact` reads nothing between its rows.
  OPC_FUNCTION void plan(Budget& budget, const i64 (&sizes)[Rank], const i64 (&strides)[Rank], i64 itemsize,
                         u64 irregular, bool is_clipped, bool is_exact = false) {
    const i64 block = block_bytes / itemsize;
    this->describe(sizes, strides, itemsize);
    while (this->extend_row(is_exact ? 0 : block - 1, irregular) >= 0) {
    }
    this->stack_rows(is_clipped ? block : 0, irregular);
    for (int a = Rank - 1; a >= 0; --a) {
      this->arrangement.add_axis(sizes[a], this->steps[a]);
      origin -= size_min(this->steps[a], 0) * (sizes[a] - 1);
    }
    this->arrangement.origin = origin;
    // Bytes are arranged as halves.
    this->arrangement.finish(budget, this->count - (is_clipped ? block : 0), size_max(itemsize, 2), is_clipped);
  }
};

template <int Rank>
struct Write : Rows<Rank> {
  // By how many elements a row is too short to be written.
  i64 shortfall = 0;
  bool is_single = false;

  // Where copies move `whole_blocks` only, a row's last block overlaps the one before it. A result that
  // `follows_walk` may go element by element instead, since each core can have whole cache lines of it.
  OPC_FUNCTION void plan(Budget& budget, const i64 (&sizes)[Rank], const i64 (&strides)[Rank], i64 itemsize,
                         i64 tensor_count, bool whole_blocks, bool follows_walk) {
    const i64 block = block_bytes / itemsize;
    i64 packed[Rank], total = 1;
    for (int a = Rank - 1; a >= 0; --a) {
      packed[a] = total;
      total *= sizes[a];
    }
    this->describe(sizes, strides, itemsize);
    for (int a = this->extend_row(0, 0); a >= 0; a = this->extend_row(0, 0)) {
      this->arrangement.add_axis(sizes[a], packed[a]);
    }
    this->stack_rows(0, 0);
    if (whole_blocks || this->span < total) this->arrangement.pad_row(block, whole_blocks);
    for (int a = Rank - 1; a >= 0; --a) {
      if (!this->is_in_row[a]) this->arrangement.add_axis(sizes[a], packed[a]);
    }
    this->arrangement.finish(budget, total, size_max(itemsize, 2), false);
    if (whole_blocks) shortfall = size_max(size_min(block, tensor_count) - this->span, 0);
    is_single = shortfall > 0 && total == 1 && follows_walk;
    if (is_single) shortfall = 0, budget.granule = size_max(budget.granule, cache_line_bytes / itemsize);
  }
};

// Where each core leaves its sums for the others: `chunks` tiles of `count` floats.
struct Partials {
  i64 count, chunks, pitch, offset;

  OPC_FUNCTION void plan(Budget& budget, i64 tile_count, i64 tiles) {
    count = tile_count, chunks = tiles, pitch = round_up(count, block_bytes / 4), offset = budget.partials;
    budget.partials += pitch * chunks;
  }
};

// Combines the middle axis of a packed (outer, length, inner) tile of 32-bit elements, as a tree.
//
// Long rows are first halved. What is left is turned so that each step of the axis is a slab of
// whole blocks, and those are halved. The order depends on `length` alone, never on the tile's position.
struct Reduction {
  static constexpr i64 block = 8, repeat = 64;
  i64 outer, length, inner;
  i64 pitch = 0, steps_left = 0, slab = 0, rows_count = 0, slabs_count = 0;
  bool halves_rows, sums_rows;
  Arrangement<2> rows;
  Arrangement<3> slabs;

  OPC_FUNCTION void plan(Budget& budget, i64 outer_size, i64 axis_size, i64 inner_size, bool is_float_sum) {
    outer = outer_size, length = axis_size, inner = inner_size;
    halves_rows = inner == 1 && length > block;
    sums_rows = halves_rows && is_float_sum;
    pitch = length * inner;
    steps_left = length;
    if (halves_rows) {
      rows.add_axis(length, 1);
      rows.pad_row(block, false);
      pitch = rows.count;
      rows.add_axis(outer, length);
      rows.finish(budget, outer * length, 4, false);
      rows_count = rows.count;
      while (steps_left > (sums_rows ? repeat : block)) steps_left = half_of(steps_left);
    }
    if (sums_rows) return;
    slabs.add_axis(inner, 1);
    slabs.add_axis(outer, pitch);
    slabs.pad_row(block, false);
    slab = slabs.count;
    slabs.add_axis(steps_left, inner);
    slabs.finish(budget, outer * pitch, 4, false);
    slabs_count = slabs.count;
  }

  static OPC_FUNCTION i64 half_of(i64 steps) { return round_up(ceil_div(steps, 2), block); }
};

}  // namespace opc_tile
