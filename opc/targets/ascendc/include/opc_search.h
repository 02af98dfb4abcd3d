// Choosing tile sizes on the host: those that fit the Unified Buffer and let the busiest core finish first.
// Costs are rough cycle counts. They only rank plans, and have not been calibrated on a device.
#pragma once

#include "../op_kernel/opc_layout.h"

namespace opc_tile {

constexpr double infeasible = 1e300;
// Any plan that can run is better than one with rows too short to write.
constexpr double shortfall_cost = 1e200;
constexpr double launch_cost = 4;  // Of each core that takes part.

inline double vector_cost(i64 count) { return 16 + double(count) / 64; }

template <int Rank>
double cost(const Arrangement<Rank>& arrangement) {
  return vector_cost(arrangement.count) * (arrangement.method == Method::gather ? 4 : 1);
}

template <int Rank>
double table_cost(const Arrangement<Rank>& arrangement) {
  return arrangement.table.bytes ? vector_cost(arrangement.count) * 6 * (arrangement.digit_count + 1) : 0;
}

inline double table_cost(const Reduction& plan) { return table_cost(plan.rows) + table_cost(plan.slabs); }

inline double cost(const Reduction& plan) {
  const double rows = plan.halves_rows ? cost(plan.rows) + vector_cost(plan.rows_count) : 0;
  return 100 + rows + (plan.sums_rows ? 0 : cost(plan.slabs) + vector_cost(plan.slabs_count));
}

template <int Rank>
double cost(const Rows<Rank>& rows) {
  const double count = double(rows.count / rows.pitch);
  const double instructions = count / double(rows.burst_axis < 0 ? 1 : rows.sizes[rows.burst_axis]);
  return 64 * instructions + count * double(rows.pitch * rows.itemsize + block_bytes) / 8;
}

// What the busiest core spends on a plan. The first `walked` axes are shared among the cores.
class Estimate {
 public:
  Estimate(const Axis* axes, int count, int walked, i64 cores) : axes_(axes), count_(count), walked_(walked) {
    for (int a = 0; a < walked; ++a) tiles_ *= axes[a].count;
    share_ = ceil_div(size_max(tiles_, 1), cores);
    total_ = launch_cost * double(size_min(tiles_, cores));
  }

  // Work that is repeated whenever one of the axes in the mask `varying` moves.
  void add(u64 varying, double cycles) {
    double runs = 1, faster = 1;
    for (int a = walked_ - 1; a >= 0; --a) {
      if ((varying >> a & 1) && axes_[a].count > 1) {
        runs += double(share_ - 1) / faster;
        break;
      }
      faster *= double(size_max(axes_[a].count, 1));
    }
    for (int a = walked_; a < count_; ++a) runs *= varying >> a & 1 ? double(axes_[a].count) : 1;
    total_ += runs * cycles;
  }

  void require_none(i64 shortfall) { total_ += tiles_ > 0 ? shortfall_cost * double(shortfall) : 0; }
  double total() const { return total_; }
  i64 tiles() const { return tiles_; }

 private:
  const Axis* axes_;
  int count_, walked_;
  i64 tiles_ = 1, share_;
  double total_ = 0;
};

struct Machine {
  i64 cores, buffer_bytes;
};

// The best plan of the schedules tried so far.
template <class Tiling>
struct Choice {
  Tiling tiling;
  double cost = shortfall_cost;
  i64 tiles = 0;
  int key = -1;
};

// A descent from the smallest tile. Each step resizes one axis, or doubles one and halves another.
template <class Plan, class Tiling>
class Search {
 public:
  using Estimator = void (*)(const Plan&, Estimate&);

  Search(const Machine& machine, Estimator estimator, const Tiling& tiling)
      : machine_(machine), estimator_(estimator), best_(tiling) {}

  void run(int key, Choice<Tiling>& choice) {
    for (auto& size : best_.sizes) size = 1;
    const Plan smallest(best_);
    for (int a = 0; a < Plan::axis_count; ++a) {
      extents_[a] = smallest.axes[a].extent;
      if (!is_whole(a)) continue;
      if (extents_[a] < 1 || extents_[a] > max_count) return;
      best_.sizes[a] = int32_t(extents_[a]);
    }
    attempt(best_);
    while (cost_ < infeasible && (grow() || adjust())) {
    }
    if (cost_ < choice.cost) choice = {best_, cost_, tiles_, key};
  }

 private:
  static bool is_whole(int axis) { return Plan::whole_axes >> axis & 1; }

  // The least size of `granule`s that needs no more tiles than `size` does.
  Tiling resized(Tiling tiling, int axis, i64 size, i64 granule = 1) const {
    const i64 extent = size_max(extents_[axis], 1);
    const i64 even = ceil_div(extent, ceil_div(extent, size_max(size, 1)));
    if (!is_whole(axis)) tiling.sizes[axis] = int32_t(size_min(size_min(round_up(even, granule), extent), max_count));
    return tiling;
  }

  bool grow() {
    const Tiling from = best_;
    bool improved = false;
    for (int a = 0; a < Plan::axis_count; ++a) improved |= attempt(resized(from, a, 2 * from.sizes[a] + 1));
    return improved;
  }

  bool adjust() {
    const Tiling from = best_;
    bool improved = false;
    for (int a = 0; a < Plan::axis_count; ++a) {
      const i64 size = from.sizes[a];
      if (is_whole(a) || extents_[a] <= 1) continue;
      // The counts that come nearest to filling every core equally, for a few numbers of tiles on each.
      const i64 others = size_max(tiles_ / ceil_div(extents_[a], size), 1), share = ceil_div(tiles_, machine_.cores);
      for (i64 granule = 1; granule <= block_bytes; granule *= granule == 1 ? 8 : 2) {
        for (i64 quarters = 2; quarters <= 8; ++quarters) {
          improved |= attempt(resized(from, a, size * quarters / 4, granule));
        }
        for (i64 each = size_max(share - 2, 1); a < Plan::walked_count && each <= share + 2; ++each) {
          const i64 count = size_max(each * machine_.cores / others, 1);
          improved |= attempt(resized(from, a, ceil_div(extents_[a], count), granule));
        }
      }
      for (int b = 0; b < Plan::axis_count; ++b) {
        if (b == a) continue;
        improved |= attempt(resized(resized(from, a, 2 * size), b, from.sizes[b] / 2));
        improved |= attempt(resized(resized(from, a, extents_[a]), b, from.sizes[b] * size / extents_[a]));
      }
    }
    return improved;
  }

  bool attempt(const Tiling& tiling) {
    // Far beyond any tile that fits, and far below where a plan's arithmetic could overflow.
    double volume = 1;
    for (int a = 0; a < Plan::axis_count; ++a) volume *= tiling.sizes[a];
    if (volume > 1e15) return false;
    const Plan plan(tiling);
    if (plan.budget.longest > max_count || plan.budget.arena + plan.budget.queues > machine_.buffer_bytes) return false;
    Estimate estimate(plan.axes, Plan::axis_count, Plan::walked_count, machine_.cores);
    estimator_(plan, estimate);
    if (estimate.total() >= cost_) return false;
    best_ = tiling, cost_ = estimate.total(), tiles_ = estimate.tiles();
    return true;
  }

  Machine machine_;
  Estimator estimator_;
  Tiling best_;
  double cost_ = infeasible;
  i64 tiles_ = 0, extents_[Plan::axis_count + 1];
};

}  // namespace opc_tile
