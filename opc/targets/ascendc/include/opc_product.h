// A matrix product for the Cube: where its matrices lie, and how it is cut into tiles. The tiling function and
// the kernel both work that out with this code.
#pragma once

#include "opc_layout.h"

namespace opc_tile {

constexpr i64 fractal_side = 16;
// Of two buffers each. The platform keeps the end of L1, and a bias takes a little.
constexpr i64 l0_buffer_bytes = 32 << 10, l1_buffer_bytes = 248 << 10;
constexpr i64 sums_bytes = 128 << 10;
// The bias table holds no more columns.
constexpr i64 max_lines = 256;

// Nested loops, outermost first, that count as one. Each moves an address by its stride.
struct Loops {
  static constexpr int most = 6;
  int rank;
  i64 extents[most], strides[most];

  OPC_FUNCTION i64 count() const {
    i64 steps = 1;
    for (int a = 0; a < rank; ++a) steps *= size_max(extents[a], 0);
    return steps;
  }
  OPC_FUNCTION i64 offset(i64 step) const {
    i64 total = 0;
    for (int a = rank - 1; a >= 0; --a) total += step % extents[a] * strides[a], step /= extents[a];
    return total;
  }
  // The steps from this one on that are evenly spaced, and their spacing.
  OPC_FUNCTION i64 run(i64 step) const { return rank ? extents[rank - 1] - step % extents[rank - 1] : 1; }
  OPC_FUNCTION i64 stride() const { return rank ? strides[rank - 1] : 1; }
};

// What is consecutive in a factor: the depth, its lines, or in a packed weight 32 bytes of depth and then lines.
enum class Storage { along_depth, along_lines, packed };

// Its `lines` are the rows of the left factor, or the columns of the right one. The sum runs over the `taps`, as of
// a convolution's filter, and for each over a depth whose elements are `step` apart.
struct Factor {
  i64 start;
  Loops batch, taps, lines;
  i64 step;
};

// Rows that are `pitch` apart.
struct Result {
  i64 start;
  Loops batch;
  i64 pitch;
};

struct Product {
  Factor left, right;
  Result result, bias;
  i64 depth, itemsize;
  i64 cores;          // Cube cores.
  i64 rows, columns;  // Of a tile of the result.
  i64 slab, slice;    // The depth of what L1 holds at once, and of what L0A and L0B do.

  OPC_FUNCTION void cut(const int32_t* sizes, i64 cube_cores) {
    cores = cube_cores, rows = sizes[0], columns = sizes[1], slab = sizes[2];
    slice = size_min(slab, longest_slice());
  }
  OPC_FUNCTION i64 longest_slice() const {
    return size_min(l0_buffer_bytes / (size_max(size_max(rows, columns), 1) * itemsize), 256) / 32 * 32;
  }
  OPC_FUNCTION i64 tiles_down() const { return ceil_div(left.lines.count(), rows); }
  OPC_FUNCTION i64 tiles_across() const { return ceil_div(right.lines.count(), columns); }
  OPC_FUNCTION i64 tiles() const { return left.batch.count() * tiles_down() * tiles_across(); }
};

// The left factor is the queries, the right one the keys, and the bias a mask. A tile has `key_block` columns.
struct AttentionProduct : Product {
  static constexpr i64 key_block = 128, max_rows = 128;
  // A block passes scores, weights and mixed values through the workspace, two of each.
  static constexpr i64 slot_bytes = 4 * max_rows * key_block, exchange_bytes = 6 * slot_bytes;
  Factor values;
  float scale;
  bool gives_zeros;  // For a query that sees no key, where a softmax gives NaN.

  OPC_FUNCTION i64 bands() const { return left.batch.count() * tiles_down(); }
};

}  // namespace opc_tile
