// Trigonometric functions and their inverses, for f32.
#pragma once

#include "arithmetic.h"

namespace opc::detail {

constexpr f32 inverse_pi = 0.31830987f;
constexpr f32 half_pi = 0x1.921fb6p0f;
constexpr f32 half_pi_error = -0x1.777a5cp-25f;
// Up to here `minus_pi_times` is accurate, and the reduced argument stays where the polynomials hold.
constexpr f32 largest_reducible = 0x1p16f;

template <class Wide> OPC_INLINE Wide minus_pi_times_widened(Wide x, Wide n) {
  return (x - n * 0x1.921fb544p1) - n * 0x1.0b4611a626331p-33;
}

// x - n pi, where 2n is an integer. Every part of pi is positive, so that -0 stays -0.
template <class V> OPC_INLINE V minus_pi_times(V x, V n) {
  if constexpr (has_fma) {
    return mul_add(n, -0x1.846988p-47f, mul_add(n, -0x1.4442dp-23f, mul_add(n, -0x1.921fb4p1f, x)));
  } else {
    Widened<V> xs = widen_to_f64(x), ns = widen_to_f64(n);
    return narrow_to_f32(minus_pi_times_widened(xs.low, ns.low), minus_pi_times_widened(xs.high, ns.high));
  }
}

template <class V> OPC_OUTLINED __attribute__((cold)) V redo_huge_lanes(V x, V result, f64 (*exact)(f64)) {
  for (int lane = 0; lane < lanes<V>; ++lane) {
    if (__builtin_fabsf(x[lane]) > largest_reducible) result[lane] = f32(exact(x[lane]));
  }
  return result;
}

// Lanes too large to reduce go through libm. The others keep their result, whatever their neighbours.
template <class V> OPC_INLINE V with_huge_lanes(V x, V result, f64 (*exact)(f64)) {
  if (__builtin_expect(any_above(abs(x), largest_reducible), 0)) return redo_huge_lanes(x, result, exact);
  return result;
}

// sin(r + n pi), for n in the low bits.
template <class V> OPC_INLINE V sin_reduced(V r, unsigned_like<V> half_turns) {
  // A negative offset keeps the sign of r = -0. Its size and the coefficients' last digits are chosen so
  // that the result is 1 at pi / 2 and never above 1, with or without FMA.
  V z = mul_add(r, r, -0x1p-23f);
  // (sin(r) / r - 1) / z on z = r^2, |r| <= 1.58.
  V tail = polynomial(z, -0.1666666f, 0.008333065f, -0.00019809305f, 2.6042674e-06f);
  return (V)(to_bits(fma(z * r, tail, r)) ^ (half_turns << 31));
}

template <class V> OPC_INLINE V sin(V x) {
  Nearest<V> n = nearest_multiple(x, inverse_pi);
  V result = sin_reduced(minus_pi_times(x, n.value), n.low_bits);
  return with_huge_lanes(x, result, [](f64 lane) { return __builtin_sin(lane); });
}

// cos x = sin(|x| + pi / 2).
template <class V> OPC_INLINE V cos(V x) {
  V size = abs(x);
  Nearest<V> n = nearest_multiple(mul_add(size, inverse_pi, 0.5f), 1);
  V result = sin_reduced(minus_pi_times(size, n.value - 0.5f), n.low_bits);
  return with_huge_lanes(x, result, [](f64 lane) { return __builtin_cos(lane); });
}

template <class V> OPC_OUTLINED V tan(V x) {
  Nearest<V> quarter_turns = nearest_multiple(x, 2 * inverse_pi);
  V r = minus_pi_times(x, quarter_turns.value * 0.5f), z = r * r;
  // (tan(r) / r - 1) / z on z = r^2, |r| <= 0.795.
  V tail = polynomial(z, 0.33333352f, 0.13332562f, 0.05407253f, 0.021212876f, 0.011023849f, -0.00015747898f,
                      0.004501712f);
  V tangent = fma(z * tail, r, r);
  V result = (quarter_turns.low_bits & 1) == 0 ? tangent : -1 / tangent;
  return with_huge_lanes(x, result, [](f64 lane) { return __builtin_tan(lane); });
}

// asin |x| up to 0.5; beyond it, half of acos |x|, which is asin sqrt((1 - |x|) / 2).
template <class V> OPC_INLINE V asin_folded(V size) {
  V z = size > 0.5f ? mul_add(size, -0.5f, 0.5f) : size * size;
  V s = size > 0.5f ? sqrt(z) : size;
  // (asin(s) / s - 1) / z on z = s^2 in [0, 0.25].
  return fma(z * polynomial(z, 0.16666752f, 0.074953094f, 0.04546915f, 0.02418478f, 0.0421583f), s, s);
}

template <class V> OPC_INLINE V complement(V angle) { return half_pi - (angle - half_pi_error); }
template <class V> OPC_INLINE V supplement(V angle) { return 2 * half_pi - (angle - 2 * half_pi_error); }

template <class V> OPC_INLINE V asin(V x) {
  V size = abs(x), angle = asin_folded(size);
  return times_sign(size > 0.5f ? complement(angle + angle) : angle, x);
}

template <class V> OPC_INLINE V acos(V x) {
  V size = abs(x), angle = asin_folded(size), twice = angle + angle;
  return size > 0.5f ? (x < 0 ? supplement(twice) : twice) : complement(times_sign(angle, x));
}

// The angle of a point in the first quadrant.
template <class V> OPC_INLINE V atan_of_ratio(V rise, V run) {
  auto is_steep = rise > run;
  V t = (is_steep ? run : rise) / (is_steep ? rise : run), z = t * t;
  // (atan(t) / t - 1) / z on z = t^2 in [0, 1].
  V tail = polynomial(z, -0.33333153f, 0.19993767f, -0.14211008f, 0.10665881f, -0.07552263f, 0.04321855f,
                      -0.01637729f, 0.0029246784f);
  V angle = fma(z * tail, t, t);
  return is_steep ? complement(angle) : angle;
}

template <class V> OPC_INLINE V atan(V x) { return times_sign(atan_of_ratio(abs(x), splat<V>(1)), x); }

template <class V> OPC_OUTLINED V atan2(V y, V x) {
  V rise = abs(y), run = abs(x);
  // Two zeros or two infinities have no ratio.
  V diagonal = rise == 0 ? V{} : splat<V>(half_pi / 2);
  V angle = rise == run ? diagonal : atan_of_ratio(rise, run);
  return times_sign((signed_like<V>)x < 0 ? supplement(angle) : angle, y);
}

}  // namespace opc::detail
