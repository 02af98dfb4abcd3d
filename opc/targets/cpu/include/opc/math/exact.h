// Functions whose results are exact: rounding to an integer, and nextafter.
#pragma once

#include "arithmetic.h"

namespace opc::detail {

template <Rounding Mode, class V> OPC_INLINE V round_to_integer(V x) {
#if defined(OPC_HAS_ROUND_INSTRUCTION)
  return round_instruction<Mode>(x);
#else
  V size = abs(x), one = splat<V>(1);
  V shift = size < integer_threshold<V> ? splat<V>(integer_threshold<V>) : V{};
  V whole = (size + shift) - shift;
  if constexpr (Mode == Rounding::toward_zero) whole -= whole > size ? one : V{};
  whole = times_sign(whole, x);
  // Subtracting zero keeps the sign of a zero, but -1 + 1 loses it.
  if constexpr (Mode == Rounding::down) return whole - (whole > x ? one : V{});
  else if constexpr (Mode == Rounding::up) return copysign(whole + (whole < x ? one : V{}), x);
  else return whole;
#endif
}

template <class V> OPC_INLINE V round(V x) { return round_to_integer<Rounding::nearest_even>(x); }
template <class V> OPC_INLINE V floor(V x) { return round_to_integer<Rounding::down>(x); }
template <class V> OPC_INLINE V ceil(V x) { return round_to_integer<Rounding::up>(x); }
template <class V> OPC_INLINE V trunc(V x) { return round_to_integer<Rounding::toward_zero>(x); }

template <class V> OPC_INLINE V nextafter(V from, V toward) {
  auto bits = to_bits(from);
  V next = times_sign(toward, from) > abs(from) ? (V)(bits + 1) : (V)(bits - 1);
  next = from == 0 ? (V)(sign_bit(toward) + 1) : next;
  next = from == toward ? toward : next;
  next = from == from ? next : from;
  return toward == toward ? next : toward;
}

}  // namespace opc::detail
