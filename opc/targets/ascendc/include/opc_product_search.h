// Choosing the tiles of a product on the host. Costs are cycles at the vendor's published rates. They only rank
// plans, and have not been calibrated on a device.
#pragma once

#include <algorithm>

#include "../op_kernel/opc_product.h"
#include "opc_search.h"

namespace opc_tile {

// The busiest core takes as long as the slowest of its Cube, its loads into L0, and its share of L2.
inline Outcome outcome_of(const Product& product) {
  constexpr double l0a_rate = 256, l0b_rate = 128, l2_rate = 2700, core_rate = 256, tile_cost = 200;
  const double size = double(product.itemsize), cube_rate = product.itemsize == 4 ? 1024 : 8192 / size;
  const double rows = double(product.rows), columns = double(product.columns);
  const double depth = double(product.left.taps.count() * round_up(product.depth, block_bytes / product.itemsize));
  const i64 tiles = product.tiles(), cores = size_max(size_min(tiles, product.cores), 1);
  const double bytes = (rows + columns) * depth * size;
  const double each = std::max({rows * columns * depth / cube_rate, (rows / l0a_rate + columns / l0b_rate) * depth * size,
                                bytes / std::min(core_rate, l2_rate / double(cores))});
  // A block has two vector cores, which are what an outcome counts.
  return {double(ceil_div(tiles, cores)) * (each + tile_cost), double(tiles) * bytes, 2 * cores, 0};
}

// `fixed` has the rows, the columns and the depth of a tile, where they are set by hand.
template <class Plan, class Tiling>
Outcome search_product(const Machine& machine, double, const std::vector<i64>& fixed, Tiling& tiling) {
  Plan plan(tiling);
  // Bytes are transposed in squares of 32.
  const i64 granule = plan.itemsize == 1 ? 32 : fractal_side;
  const i64 extents[] = {plan.left.lines.count(), plan.right.lines.count(), plan.depth};
  i64 least[3], most[3];
  for (size_t a = 0; a < 3; ++a) {
    const bool is_fixed = a < fixed.size() && fixed[a] > 0;
    most[a] = round_up(size_max(is_fixed ? size_min(fixed[a], extents[a]) : extents[a], 1), a < 2 ? granule : 32);
    least[a] = is_fixed ? most[a] : granule;
  }
  Outcome best;
  plan.cores = ceil_div(machine.cores, 2);
  for (plan.rows = least[0]; plan.rows <= size_min(most[0], max_lines); plan.rows += granule) {
    for (plan.columns = least[1]; plan.columns <= size_min(most[1], max_lines); plan.columns += granule) {
      const i64 slice = plan.longest_slice(), room = l1_buffer_bytes / ((plan.rows + plan.columns) * plan.itemsize);
      const i64 slab = size_min(most[2], size_min(room / slice, 4) * slice);
      const Outcome own = outcome_of(plan);
      const bool is_better = own.cycles < best.cycles || (own.cycles == best.cycles && own.bytes < best.bytes);
      if (4 * plan.rows * plan.columns > sums_bytes || !is_better) continue;
      best = own;
      int32_t* sizes = tiling.sizes + Plan::first_size;
      sizes[0] = int32_t(plan.rows), sizes[1] = int32_t(plan.columns), sizes[2] = int32_t(slab);
      tiling.cores[Plan::phase] = int32_t(own.cores / 2);
    }
  }
  return best;
}

// A band of queries stays with one block, and reads all keys and values.
template <class Plan, class Tiling>
Outcome search_attention(const Machine& machine, double, const std::vector<i64>& fixed, Tiling& tiling) {
  constexpr i64 granule = 32, band_cost = 64;
  Plan plan(tiling);
  const i64 most = fixed.empty() || fixed[0] <= 0 ? 0 : size_min(round_up(fixed[0], granule), Plan::max_rows);
  const double elements = double(plan.right.lines.count() * (plan.depth + plan.values.lines.count()));
  Outcome best;
  for (plan.rows = most ? most : granule; plan.rows <= (most ? most : Plan::max_rows); plan.rows += granule) {
    const i64 bands = plan.bands(), blocks = size_max(size_min(bands, ceil_div(machine.cores, 2)), 1);
    const double cycles = double(ceil_div(bands, blocks) * (plan.rows + band_cost)) * (1 + elements / 1024);
    if (cycles >= best.cycles) continue;
    best = {cycles, double(bands * plan.itemsize) * elements, 2 * blocks, blocks * Plan::exchange_bytes};
    int32_t* sizes = tiling.sizes + Plan::first_size;
    sizes[0] = int32_t(plan.rows), sizes[1] = sizes[2] = int32_t(Plan::key_block);
    tiling.cores[Plan::phase] = int32_t(blocks);
  }
  return best;
}

// A choice counts vector cores, and a launch with Cube cores counts blocks.
template <class Choice>
Choice in_blocks(Choice choice) {
  choice.outcome.cores = ceil_div(choice.outcome.cores, 2);
  return choice;
}

}  // namespace opc_tile
