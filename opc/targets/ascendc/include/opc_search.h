// Choosing tile sizes on the host: those that fit the Unified Buffer and let the busiest core finish first.
// All cores share the memory, so a plan that moves little more than the least bytes wins over a quicker one.
// Costs are rough cycle counts. They only rank plans, and have not been calibrated on a device.
#pragma once

#include <vector>

#include "../op_kernel/opc_layout.h"

namespace opc_tile {

constexpr double infeasible = 1e300;
// Any plan that can run is better than one with rows too short to write.
constexpr double shortfall_cost = 1e200;
constexpr double launch_cost = 4;  // Of each core that takes part.
constexpr double phase_cost = 2000;
constexpr double task_cost = 1000;  // Of a routine.
// The bytes that a plan should stay within, over the least. For that it may be so much slower.
constexpr double traffic_budget = 1.1, slowdown = 8, slack_cycles = 1e5;
// A core adds the sums of at most so many tiles one after another, which bounds their rounding error.
constexpr i64 max_summed_tiles = 2048;

inline double vector_cost(i64 count) { return 16 + double(count) / 64; }

template <int Rank>
double cost(const Arrangement<Rank>& arrangement) {
  if (arrangement.method == Method::copy) return 0;
  return vector_cost(arrangement.count) * (arrangement.method == Method::gather ? 4 : 1);
}

template <int Rank>
double table_cost(const Arrangement<Rank>& arrangement) {
  return arrangement.table.bytes ? vector_cost(arrangement.count) * 6 * (arrangement.digit_count + 1) : 0;
}

template <int Rank>
double cost(const View<Rank>& view) {
  return vector_cost(view.arrangement.count) + (view.arrangement.gathered() ? cost(view.arrangement) : 0);
}

template <class Layout>
double table_cost(const Layout& layout) {
  return table_cost(layout.arrangement);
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

// What the busiest core spends on a plan, and the bytes that all move. The first `walked` axes are shared.
// Each method is for work that is done `times` over whenever one of the axes in the mask `varying` moves.
class Estimate {
 public:
  i64 tiles = 1, cores;
  double cycles, bytes = 0;

  Estimate(const Axis* axes, int count, int walked, i64 most_cores, i64 granule) : axes_(axes), count_(count), walked_(walked) {
    for (int a = 0; a < walked; ++a) tiles *= axes[a].count;
    const i64 granules = ceil_div(size_max(tiles, 1), granule), each = ceil_div(granules, most_cores);
    cores = size_min(granules, most_cores);
    share_ = size_min(each * granule, size_max(tiles, 1));
    cycles = launch_cost * double(cores);
  }

  void add(u64 varying, double cost, int times) { cycles += runs(varying, 1, share_) * cost * times; }

  template <int Rank>
  void read(u64 varying, const Read<Rank>& rows, int times) {
    add(varying, cost(rows), times);
    bytes += runs(varying, cores, size_max(tiles, 1)) * double(rows.count / rows.pitch * rows.span * rows.itemsize) * times;
  }

  template <int Rank>
  void write(u64 varying, const Write<Rank>& rows, int times) {
    add(varying, cost(rows) + (rows.is_single ? 300 : 0), times);
    double copies = times;
    for (int a = 0; a < count_; ++a) copies *= varying >> a & 1 ? double(axes_[a].count) : 1;
    bytes += copies * double(rows.count / rows.pitch * rows.span * rows.itemsize);
    if (copies > 0) cycles += shortfall_cost * double(rows.shortfall);
  }

  void collect(u64 varying, const Partials& partials, int times) {
    const double chunks = runs(varying, 1, 1) * times, others = double(cores - 1);
    cycles += (chunks / double(cores) + 1) * others * (200 + double(partials.pitch) / 2);
    bytes += chunks * others * double(8 * partials.pitch);
    if (share_ > max_summed_tiles) cycles += shortfall_cost * double(share_) / max_summed_tiles;
  }

 private:
  // How often so many cores do the work, with so many tiles among them.
  double runs(u64 varying, i64 starts, i64 steps) const {
    double runs = double(starts), faster = 1;
    for (int a = walked_ - 1; a >= 0; --a) {
      if ((varying >> a & 1) && axes_[a].count > 1) {
        runs += double(steps - starts) / faster;
        break;
      }
      faster *= double(size_max(axes_[a].count, 1));
    }
    for (int a = walked_; a < count_; ++a) runs *= varying >> a & 1 ? double(axes_[a].count) : 1;
    return runs;
  }

  const Axis* axes_;
  int count_, walked_;
  i64 share_;
};

struct Machine {
  i64 cores, buffer_bytes;
  bool has_fixed_cores = false;
};

// Of one phase, or of all those of a tiling key. `partials` are the bytes that sums take in the workspace.
struct Outcome {
  double cycles = infeasible, bytes = 0;
  i64 cores = 0, partials = 0;
};

// A descent from the smallest tile. Each step resizes one axis, or doubles one and halves another.
// A byte that is moved counts as `weight` cycles. An axis with a `fixed` size keeps it.
template <class Plan, class Tiling>
class Search {
 public:
  using Estimator = void (*)(const Plan&, Estimate&);

  Search(const Machine& machine, Estimator estimator, double weight, const std::vector<i64>& fixed)
      : machine_(machine), estimator_(estimator), weight_(weight), fixed_(fixed) {
    fixed_.resize(Plan::axis_count);
  }

  // Writes the phase's part of the tiling data.
  Outcome run(Tiling& tiling) {
    for (int a = 0; a < Plan::axis_count; ++a) size_of(tiling, a) = 1;
    const Plan smallest(tiling);
    for (int a = 0; a < Plan::axis_count; ++a) {
      const i64 extent = extents_[a] = smallest.axes[a].extent;
      if (is_whole(a) && (extent < 1 || extent > max_count || (fixed_[a] > 0 && fixed_[a] < extent))) return {};
      if (is_set(a)) size_of(tiling, a) = int32_t(is_whole(a) ? extent : size_min(fixed_[a], size_max(extent, 1)));
    }
    // Rows that are kept take the least room in long chunks.
    Tiling chunked = tiling;
    for (int a = Plan::walked_count; a < Plan::axis_count; ++a) chunked = resized(chunked, a, 256, 128);
    if (!attempt(tiling)) attempt(chunked);
    // Rows that are too short to write may need several axes to grow at once.
    for (int a = Plan::walked_count - 1; a >= 0 && outcome_.cycles >= shortfall_cost; --a) {
      attempt(tiling = resized(tiling, a, block_bytes, block_bytes));
    }
    while (cost_ < infeasible && (grow() || adjust())) {
    }
    if (cost_ < infeasible) tiling = best_;
    return outcome_;
  }

 private:
  static bool is_whole(int axis) { return Plan::whole_axes >> axis & 1; }
  bool is_set(int axis) const { return is_whole(axis) || fixed_[axis] > 0; }
  bool is_free(int axis) const { return !is_set(axis) && extents_[axis] > 1; }
  static int32_t& size_of(Tiling& tiling, int axis) { return tiling.sizes[Plan::first_size + axis]; }

  // The least size of `granule`s that needs no more tiles than `size` does.
  Tiling resized(Tiling tiling, int axis, i64 size, i64 granule = 1) const {
    const i64 extent = size_max(extents_[axis], 1);
    const i64 even = ceil_div(extent, ceil_div(extent, size_max(size, 1)));
    if (!is_set(axis)) size_of(tiling, axis) = int32_t(size_min(size_min(round_up(even, granule), extent), max_count));
    return tiling;
  }

  bool grow() {
    Tiling from = best_;
    bool improved = false;
    for (int a = 0; a < Plan::axis_count; ++a) improved |= is_free(a) && attempt(resized(from, a, 2 * size_of(from, a) + 1));
    return improved;
  }

  bool adjust() {
    Tiling from = best_;
    bool improved = false;
    for (int a = 0; a < Plan::axis_count; ++a) {
      const i64 size = size_of(from, a);
      if (!is_free(a)) continue;
      // The counts that come nearest to filling every core equally, for a few numbers of tiles on each.
      const i64 others = size_max(tiles_ / ceil_div(extents_[a], size), 1), cores = outcome_.cores;
      const i64 share = ceil_div(tiles_, cores);
      for (i64 granule = 1; granule <= 128; granule *= granule == 1 ? 8 : granule == 32 ? 4 : 2) {
        for (i64 quarters = 2; quarters <= 8; ++quarters) {
          improved |= attempt(resized(from, a, size * quarters / 4, granule));
        }
        for (i64 each = size_max(share - 2, 1); a < Plan::walked_count && each <= share + 2; ++each) {
          const i64 count = size_max(each * cores / others, 1);
          improved |= attempt(resized(from, a, ceil_div(extents_[a], count), granule));
        }
      }
      for (int b = 0; b < Plan::axis_count; ++b) {
        if (b == a || !is_free(b)) continue;
        improved |= attempt(resized(resized(from, a, 2 * size), b, size_of(from, b) / 2));
        improved |= attempt(resized(resized(from, a, extents_[a]), b, size_of(from, b) * size / extents_[a]));
      }
    }
    return improved;
  }

  bool attempt(Tiling tiling) {
    // Far beyond any tile that fits, and far below where a plan's arithmetic could overflow.
    double volume = 1;
    for (int a = 0; a < Plan::axis_count; ++a) volume *= size_of(tiling, a);
    if (volume > 1e15) return false;
    const Plan plan(tiling);
    if (plan.budget.longest > max_count || plan.budget.arena + plan.budget.queues > machine_.buffer_bytes) return false;
    const double before = cost_;
    for (i64 cores = machine_.cores; cores > 0;) {
      Estimate estimate(plan.axes, Plan::axis_count, Plan::walked_count, cores, plan.budget.granule);
      estimator_(plan, estimate);
      if (const double cost = estimate.cycles + weight_ * estimate.bytes; cost < cost_) {
        best_ = tiling, cost_ = cost, tiles_ = estimate.tiles;
        best_.cores[Plan::phase] = int32_t(estimate.cores);
        outcome_ = {estimate.cycles, estimate.bytes, estimate.cores, 4 * estimate.cores * plan.budget.partials};
      }
      // Each core reads what all need, so fewer of them move fewer bytes.
      cores = weight_ > 0 && !machine_.has_fixed_cores ? estimate.cores * 5 / 6 : 0;
    }
    return cost_ < before;
  }

  Machine machine_;
  Estimator estimator_;
  double weight_, cost_ = infeasible;
  std::vector<i64> fixed_;
  Tiling best_;
  Outcome outcome_;
  i64 tiles_ = 0, extents_[Plan::axis_count + 1];
};

// The choice among an operator's tiling keys.
template <class Tiling>
class Chooser {
 public:
  struct Phase {
    Outcome (*search)(const Machine&, double, const std::vector<i64>&, Tiling&);
    std::vector<i64> fixed;
  };
  struct Choice {
    Tiling tiling;
    Outcome outcome;
    int key = -1;
    i64 workspace = 0;
  };

  template <class Plan, void (*estimator)(const Plan&, Estimate&)>
  static Phase phase(const std::vector<i64>& fixed = {}) {
    const auto search = [](const Machine& machine, double weight, const std::vector<i64>& sizes, Tiling& tiling) {
      return Search<Plan, Tiling>(machine, estimator, weight, sizes).run(tiling);
    };
    return {search, fixed};
  }

  // `between` has the bytes of each tensor that passes between its phases.
  void offer(int key, const std::vector<Phase>& phases, const std::vector<i64>& between = {}) {
    offers_.push_back({key, phases, between});
  }

  Choice choose(const Machine& machine, const Tiling& tiling, double least_bytes) const {
    const Choice quickest = best(machine, tiling, 0, infeasible);
    const double budget = traffic_budget * least_bytes, cycles = quickest.outcome.cycles;
    if (quickest.key < 0 || quickest.outcome.bytes <= budget || least_bytes <= 0) return quickest;
    for (double weight = 0.5; weight < 5000; weight *= 3) {
      const Choice thrifty = best(machine, tiling, weight * cycles / least_bytes, budget);
      if (thrifty.outcome.cycles > slowdown * cycles + slack_cycles) break;
      if (thrifty.outcome.bytes <= budget) return thrifty;
    }
    return quickest;
  }

 private:
  struct Offer {
    int key;
    std::vector<Phase> phases;
    std::vector<i64> between;
  };

  // The quickest within the budget, or else the one that costs least with its bytes.
  Choice best(const Machine& machine, const Tiling& tiling, double weight, double budget) const {
    Choice found = {tiling, {}};
    for (const Offer& offer : offers_) {
      const Choice own = searched(machine, tiling, weight, offer);
      const Outcome &a = own.outcome, &b = found.outcome;
      const bool fits = a.bytes <= budget, other_fits = found.key >= 0 && b.bytes <= budget;
      const double difference = a.cycles - b.cycles + (fits ? 0 : weight * (a.bytes - b.bytes));
      if (a.cycles < shortfall_cost && (fits != other_fits ? fits : difference < 0)) found = own;
    }
    return found;
  }

  static Choice searched(const Machine& machine, const Tiling& tiling, double weight, const Offer& offer) {
    Choice choice = {tiling, {0, 0, 1, 0}, offer.key};
    Outcome& total = choice.outcome;
    for (const Phase& phase : offer.phases) {
      const Outcome own = phase.search(machine, weight, phase.fixed, choice.tiling);
      total.cycles += own.cycles + (&phase == &offer.phases[0] ? 0 : phase_cost), total.bytes += own.bytes;
      total.cores = size_max(total.cores, own.cores), total.partials = size_max(total.partials, own.partials);
    }
    i64 end = flag_bytes;
    for (size_t k = 0; k < offer.between.size(); ++k) {
      choice.tiling.offsets[k] = end;
      end += round_up(offer.between[k], 512);
    }
    choice.tiling.partials_at = end;
    choice.workspace = end + total.partials;
    return choice;
  }

  std::vector<Offer> offers_;
};

}  // namespace opc_tile
