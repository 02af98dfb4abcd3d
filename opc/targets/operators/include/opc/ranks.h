// Shapes of any rank up to 8, and merging their axes into the few loops that a kernel has.
// Sets of axes are masks, with the last axis in the lowest bit.
#pragma once

#include "shape_rule.h"

namespace opc {

constexpr size_t max_rank = 8;

inline bool has_usable_rank(const Operand& x) { return x.dims.size() <= max_rank && has_rank(x, x.dims.size()); }

inline const char* leave_unranked(Operand* outputs, size_t count) {
  for (size_t k = 0; k < count; ++k) outputs[k].dims = {-2};
  return nullptr;
}

// An optional input that is left out is one number.
inline Dims given_dims(const Operand& x) { return x.is_absent ? Dims() : x.dims; }

inline Dims padded(Dims dims, size_t rank) {
  if (dims.size() < rank) dims.insert(dims.begin(), rank - dims.size(), 1);
  return dims;
}

inline bool broadcast(Dims& result, const Dims& operand) {
  result = padded(result, operand.size());
  const Dims other = padded(operand, result.size());
  for (size_t axis = 0; axis < other.size(); ++axis) {
    if (other[axis] == 1 || (other[axis] < 0 && result[axis] != 1)) continue;
    if (result[axis] != 1 && result[axis] >= 0 && result[axis] != other[axis]) return false;
    result[axis] = other[axis];
  }
  return true;
}

template <class T> Dims elements(const Operand& x) {
  Dims list;
  for (i64 k = 0; k < x.dims[0]; ++k) list.push_back(element_at<T>(x, size_t(k)));
  return list;
}

inline bool are_known(const Dims& list) {
  for (i64 entry : list) {
    if (!known(entry)) return false;
  }
  return true;
}

// Aligns the dims with the list at their ends, and applies an op's rule to each pair. Other dims stay.
template <class Rule> const char* resolve(const Dims& x, const Dims& list, Rule rule, Dims& result) {
  result = padded(x, list.size());
  for (size_t k = 0; k < list.size(); ++k) {
    const size_t axis = result.size() - list.size() + k;
    const i64 size = result[axis];
    result[axis] = -1;
    if (size < 0 || !known(list[k])) continue;
    if (const char* problem = rule(axis + x.size() < result.size(), size, list[k], result[axis])) return problem;
  }
  return nullptr;
}

inline Dims axes_from(size_t first, size_t rank) {
  Dims axes;
  for (size_t axis = first; axis < rank; ++axis) axes.push_back(i64(axis));
  return axes;
}

inline bool is_marked(u64 axes, size_t axis, size_t rank) { return axes >> (rank - 1 - axis) & 1; }

inline bool mark_axes(const Dims& list, size_t rank, u64& axes) {
  for (i64 axis : list) {
    if (axis < -i64(rank) || axis >= i64(rank)) return false;
    const u64 bit = u64(1) << (axis < 0 ? -axis - 1 : i64(rank) - 1 - axis);
    if (axes & bit) return false;
    axes |= bit;
  }
  return true;
}

inline bool reduces_nothing(const Dims& x, u64 axes) {
  for (size_t axis = 0; axis < x.size(); ++axis) {
    if (is_marked(axes, axis, x.size()) && x[axis] == 0) return true;
  }
  return false;
}

inline Dims without_axes(const Dims& x, u64 axes, bool keeps_ones) {
  Dims result;
  for (size_t axis = 0; axis < x.size(); ++axis) {
    if (!is_marked(axes, axis, x.size())) result.push_back(x[axis]);
    else if (keeps_ones) result.push_back(1);
  }
  return result;
}

// The shape that a call's loops run over: that of all inputs and broadcasts together.
class Space {
 public:
  void widen(const Dims& dims) { broadcast(dims_, dims); }

  void reduce(const Dims& operand, u64 axes) {
    are_alike_ &= reductions_.empty() || axes == reduced_;
    reduced_ = axes;
    reductions_.push_back(operand);
  }

  // Each axis becomes two: the copy, and the place within it.
  void tile(const Dims& operand, const Dims& result) {
    copies_ = padded(operand, result.size());
    for (size_t axis = 0; axis < result.size(); ++axis) {
      copies_[axis] = copies_[axis] > 0 ? result[axis] / copies_[axis] : 1;
    }
    is_open_ = element_count(result) < 0;
  }

  // `merge` writes the tensor's stride for each slot, and its number of elements.
  void add_input(const Dims& dims, i64* strides, i64& count) {
    widen(dims);
    tensors_.push_back({dims, strides, &count, Role::input});
  }
  void add_output(bool has_reduced_axes, i64* strides, i64& count) {
    tensors_.push_back({{}, strides, &count, has_reduced_axes ? Role::whole : Role::reduced});
  }

  // `slots` has a letter for each loop: `r` for one that is reduced, and `k` for one that is kept.
  const char* merge(const char* slots, i64* extents) {
    if (is_open_ || element_count(dims_) < 0) return nullptr;
    for (const Dims& operand : reductions_) {
      are_alike_ &= without_axes(padded(operand, dims_.size()), ~reduced_, false) == without_axes(dims_, ~reduced_, false);
    }
    if (!are_alike_) return "all reductions need the same axes, and no operand of one may be broadcast along them";
    const Dims dims = interleaved(dims_, true);
    if (element_count(without_zeros(dims)) > max_size) return "the loops would have more than 2^56 steps";
    std::vector<Dims> strides;
    for (Tensor& tensor : tensors_) {
      const Dims own = tensor.role == Role::input ? interleaved(tensor.dims, false)
                       : tensor.role == Role::whole ? dims : without_axes(dims, reduced_, true);
      strides.push_back(strides_of(padded(own, dims.size())));
      *tensor.count = element_count(own);
    }
    return place(dims, strides, slots, extents) ? nullptr : "the shapes need more loops than the kernel has";
  }

 private:
  enum class Role { input, whole, reduced };
  struct Tensor {
    Dims dims;
    i64 *strides, *count;
    Role role;
  };

  static Dims without_zeros(Dims dims) {
    for (i64& size : dims) size = size_max(size, 1);
    return dims;
  }

  static Dims strides_of(const Dims& dims) {
    Dims strides(dims.size());
    i64 stride = 1;
    for (size_t axis = dims.size(); axis-- > 0; stride *= dims[axis]) strides[axis] = dims[axis] == 1 ? 0 : stride;
    return strides;
  }

  Dims interleaved(const Dims& dims, bool has_copies) const {
    if (copies_.empty()) return dims;
    const Dims own = padded(dims, copies_.size());
    Dims result;
    for (size_t axis = 0; axis < own.size(); ++axis) result.insert(result.end(), {has_copies ? copies_[axis] : 1, own[axis]});
    return result;
  }

  // From the last axis on. An axis joins the one before it if every tensor steps through both as one.
  bool place(const Dims& dims, const std::vector<Dims>& strides, const char* slots, i64* extents) const {
    const size_t count = strlen(slots);
    for (size_t slot = 0; slot < count; ++slot) {
      extents[slot] = 1;
      for (const Tensor& tensor : tensors_) tensor.strides[slot] = 0;
    }
    size_t last = count;
    for (size_t axis = dims.size(); axis-- > 0;) {
      if (dims[axis] == 1) continue;
      const char kind = is_marked(reduced_, axis, dims.size()) ? 'r' : 'k';
      bool joins = last < count && slots[last] == kind;
      for (size_t k = 0; joins && k < tensors_.size(); ++k) joins = strides[k][axis] == tensors_[k].strides[last] * extents[last];
      if (joins) {
        extents[last] *= dims[axis];
        continue;
      }
      // A kept slot behind the reduced ones is only for an axis that lies behind those.
      const bool lies_behind = last == count && reduced_ != 0;
      for (last = count; last-- > 0;) {
        const bool is_behind = kind == 'k' && last > 0 && slots[last - 1] == 'r';
        if (slots[last] == kind && extents[last] == 1 && (lies_behind || !is_behind || reduced_ == 0)) break;
      }
      if (last >= count) return false;
      extents[last] = dims[axis];
      for (size_t k = 0; k < tensors_.size(); ++k) tensors_[k].strides[last] = strides[k][axis];
    }
    return true;
  }

  Dims dims_, copies_;
  u64 reduced_ = 0;
  bool are_alike_ = true, is_open_ = false;
  std::vector<Dims> reductions_;
  std::vector<Tensor> tensors_;
};

}  // namespace opc
