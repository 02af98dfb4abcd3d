// The functions of dim expressions.
#pragma once

#include "vector.h"

namespace opc {

constexpr i64 max_size = i64(1) << 56;

OPC_INLINE i64 size_floordiv(i64 a, i64 b) {
  if (b == 0 || b == -1) return i64(u64(a) * u64(b));
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

OPC_INLINE i64 size_mod(i64 a, i64 b) { return i64(u64(a) - u64(b) * u64(size_floordiv(a, b))); }
OPC_INLINE i64 size_min(i64 a, i64 b) { return a < b ? a : b; }
OPC_INLINE i64 size_max(i64 a, i64 b) { return a > b ? a : b; }
OPC_INLINE i64 size_broadcast(i64 a, i64 b) { return a == 1 ? b : a; }

// Sizes from a caller are not yet trusted: these stop at the ends of the range instead of overflowing.
OPC_INLINE i64 checked_add(i64 a, i64 b) {
  i64 sum;
  return __builtin_add_overflow(a, b, &sum) ? (a < 0 ? INT64_MIN : INT64_MAX) : sum;
}

OPC_INLINE i64 checked_multiply(i64 a, i64 b) {
  i64 product;
  return __builtin_mul_overflow(a, b, &product) ? ((a < 0) != (b < 0) ? INT64_MIN : INT64_MAX) : product;
}

template <int Rank> OPC_INLINE bool is_too_large(const i64 (&shape)[Rank]) {
  i64 count = 1;
  for (i64 size : shape) count = checked_multiply(count, size < 0 ? INT64_MAX : size_max(size, 1));
  return count > max_size;
}

}  // namespace opc
