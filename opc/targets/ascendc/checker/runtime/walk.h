// The way of a vector instruction through its operands. Each step packs the active lanes of the sources,
// computes on the packed values, and unpacks the result.
#pragma once

#include "core.h"

namespace checker {

// Packed lanes: those of one repeat, or all of a count form's.
using Packed = Storage<4 * LARGEST_UB>;
inline Packed packed_a, packed_b, packed_result;
inline double values_a[LARGEST_UB], values_b[LARGEST_UB], values_result[LARGEST_UB];

struct Strided : Tensor {
  int64_t block_stride, repeat_stride;
};

class Walk {
 public:
  // `widest` is the size of the widest element, which sets the lanes of a repeat.
  Walk(const Lanes&, int widest, int64_t most_repeats = 255);
  // Takes a count form repeat by repeat, as the device does.
  void by_repeats();
  // Copy's counter mode: the count is that of each repeat, and `repeats` holds.
  void count_each(int64_t repeats);
  Strided operand(const Operand&, const char* role, int64_t widest_stride = 255) const;

  // Moves to the next step, if there is one.
  bool next();
  int64_t step() const { return step_; }
  int64_t steps() const { return steps_; }
  int64_t lanes_per_repeat() const { return width_; }
  int64_t active() const { return active_; }
  bool is_count_form() const { return is_count_form_; }

  // Calls `visit(packed position, lane)` for each active lane.
  template <class Visit>
  void for_each_lane(Visit visit) const {
    int64_t position = 0;
    for (auto [first, count] : runs_)
      for (int64_t lane = first; lane < first + count; ++lane) visit(position++, lane);
  }

  // With `may_chain`, a repeat may read what an earlier one wrote.
  void pack(const Strided&, Bytes into, bool may_chain = false) const;
  // A tensor's lanes, or a scalar in each lane.
  void pack(const Operand&, Type, const char* role, Bytes into, bool may_chain = false) const;
  void unpack(Bytes from, const Strided&) const;
  // Within a step, a source is the destination or lies apart from it.
  void require_same_or_apart(const Strided& dst, const Operand& src) const;

 private:
  template <class Visit>
  void for_each_piece(const Strided&, Visit) const;
  void activate(int64_t lanes) { runs_.assign(1, {0, active_ = lanes}); }

  std::vector<std::pair<int64_t, int64_t>> runs_;
  int64_t width_, steps_ = 0, step_ = -1, active_ = 0;
  // In the count form and the counter mode, the number of elements in all.
  int64_t total_ = 0;
  bool is_count_form_, is_one_step_;
};

// Each result is junk if any byte of its source is. With `keeps`, junk that the result has stays too.
void spread_junk(Bytes result, int result_size, Bytes source, int source_size, int64_t count, bool keeps);

}  // namespace checker
