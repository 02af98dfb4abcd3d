// What the shape rule of an operator works on, whichever framework calls it.
#pragma once

#include <string.h>

#include <vector>

#include "sizes.h"

namespace opc {

// When a graph is compiled, a dim may be -1, and a shape of unknown rank is {-2}.
using Dims = std::vector<i64>;

// `type` is Ascend's code. `data` is read only where elements give sizes; while it is null they are unknown.
struct Operand {
  Dims dims;
  i32 type = 0;
  const void* data = nullptr;
  bool is_absent = false;
};

// An optional input that a call leaves out.
inline Operand absent() { return {{-2}, 0, nullptr, true}; }

// The bytes of an element, by Ascend's code of its type.
inline int size_of_type(i32 type) {
  switch (type) {
    case 2: case 4: case 12: return 1;
    case 1: case 6: case 7: case 27: return 2;
    case 9: case 10: case 11: return 8;
    default: return 4;
  }
}

// An f64 attribute from its two parts. A caller that knows only of `rounded` leaves `bits` out of step.
inline double whole_attribute(float rounded, i64 bits) {
  double whole;
  memcpy(&whole, &bits, sizeof(whole));
  return whole != 0 && static_cast<float>(whole) == rounded ? whole : rounded;
}

// Sets `tail` to what `rounded` lacks of the attribute. False if two floats cannot hold it.
inline bool split_attribute(float rounded, i64 bits, float& tail) {
  const double whole = whole_attribute(rounded, bits);
  const bool is_exact = whole == rounded || whole != whole;
  tail = is_exact ? 0 : static_cast<float>(whole - rounded);
  return is_exact || __builtin_isnormal(rounded);
}

// A symbol without a value. It is not -1, which a parameter may well be.
constexpr i64 unknown = INT64_MIN;

inline bool known() { return true; }
template <class... Rest> bool known(i64 first, Rest... rest) { return first != unknown && known(rest...); }

inline bool is_unranked(const Operand& x) { return x.dims.size() == 1 && x.dims[0] == -2; }

inline bool has_rank(const Operand& x, size_t rank) {
  if (is_unranked(x)) return true;
  for (i64 size : x.dims) {
    if (size < -1 || size > max_size) return false;
  }
  return x.dims.size() == rank;
}

inline bool has_one_element(const Operand& x) {
  if (is_unranked(x)) return true;
  for (i64 size : x.dims) {
    if (size != 1 && size != -1) return false;
  }
  return true;
}

// Whether a shape, in which there may be unknown parts, can turn out to be `actual`.
inline bool may_be(const Dims& declared, const Dims& actual) {
  bool agrees = declared.size() == actual.size();
  for (size_t axis = 0; agrees && axis < actual.size(); ++axis) agrees = declared[axis] == -1 || declared[axis] == actual[axis];
  return agrees || declared == Dims{-2};
}

inline i64 dim(const Operand& x, size_t axis) { return is_unranked(x) || x.dims[axis] < 0 ? unknown : x.dims[axis]; }

template <class T> i64 element_at(const Operand& x, size_t position) {
  if (!x.data) return unknown;
  T value;
  memcpy(&value, static_cast<const char*>(x.data) + position * sizeof value, sizeof value);
  return size_max(value, unknown + 1);
}

// The number of elements, or -1 if a dim is unknown. It stops at INT64_MAX.
inline i64 element_count(const Dims& dims) {
  i64 count = 1;
  for (i64 size : dims) count = count < 0 || size < 0 ? -1 : checked_multiply(count, size);
  return count;
}

}  // namespace opc
