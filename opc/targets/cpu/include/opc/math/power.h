// pow and cbrt.
//
// pow works in about twice the precision of its result. Its error before the last rounding is under half
// an ulp, so a result that is representable comes out exactly.
#pragma once

#include "exact.h"
#include "logarithm.h"

namespace opc::detail {

// (2^exponent * (1 + f))^y in f64 lanes, to the accuracy that an f32 result needs.
template <class Wide> OPC_INLINE Wide pow_widened(Wide exponent, Wide f, Wide y) {
  Wide s = f / (f + 2);
  // 2 atanh(s) / (s ln 2) on s^2 in [0, 0.04].
  Wide slope = polynomial(s * s, 2.8853900817774245, 0.961796694824679, 0.5770777559077421,
                          0.41222614020302817, 0.3192863047516285, 0.29081544673058757);
  Wide power = at_least(at_most(y * fma(s, slope, exponent), 200), -200);
  Nearest<Wide> n = nearest_multiple(power, 1, exponent_bias<Wide>);
  // 2^r on |r| <= 0.5.
  Wide fraction = polynomial(power - n.value, 1.0, 0.6931471807044514, 0.24022651066520195,
                             0.05550410366260046, 0.009618038138399716, 0.0013333934855294083,
                             0.00015466754251108636, 1.519619798155605e-05);
  return fraction * from_exponent<Wide>(n.low_bits);
}

// log(1 + f) = 2 atanh s with s = f / (2 + f), to about 68 bits.
template <class V> OPC_INLINE Extended<V> log1p_extended(V f) {
  Extended<V> divisor = exact_sum(splat<V>(2), f);
  V quotient = f / divisor.high;
  Extended<V> back = exact_product(quotient, divisor.high);
  V remainder = fma(-quotient, divisor.low, (f - back.high) - back.low);
  Extended<V> s = {quotient, remainder / divisor.high}, z = extended_product(s, s);

  // (2 atanh(s) / s - 2 - 2 z / 3 - 2 z^2 / 5) / z^3 on z = s^2 in [0, 0.04].
  V tail = polynomial(z.high, 0.2857142857142793, 0.22222222222501178, 0.181818181326509,
                      0.1538462002745192, 0.1333307383898063, 0.117735547483674, 0.10346032411930568,
                      0.11518412742219057);
  Extended<V> two_fifths = {splat<V>(0x1.999999999999ap-2), splat<V>(-0x1.999999999999ap-56)};
  Extended<V> two_thirds = {splat<V>(0x1.5555555555555p-1), splat<V>(0x1.5555555555555p-55)};
  Extended<V> series = extended_sum(two_fifths, {z.high * tail, z.low * tail});
  series = extended_sum(two_thirds, extended_product(z, series));
  series = extended_sum({splat<V>(2), V{}}, extended_product(z, series));
  return extended_product(s, series);
}

template <class V> OPC_INLINE V exp_extended(Extended<V> x) {
  // Out of range, the low part may be huge or NaN.
  V high = at_least(at_most(x.high, exp_overflow<V>), exp_underflow<V>);
  V low = high == x.high ? x.low : V{};
  Nearest<V> n = nearest_exponent(high);
  // The sum may lose its error term when the first part is the smaller, but both are then negligible.
  Extended<V> r = exact_sum(mul_add(n.value, -ln_2_high<V>, high), mul_add(n.value, -ln_2_low<V>, low));
  Extended<V> linear = exact_sum(splat<V>(1), r.high);
  V small_terms = fma(r.high * r.high, exp_curvature(r.high), fma(r.low, linear.high, linear.low));
  return times_power_of_two(linear.high + small_terms, n);
}

// x^y for x >= 0; NaN where y log x is zero times infinity.
template <class V> OPC_INLINE V pow_of_magnitude(V x, V y) {
  auto [exponent, f] = decompose(x);
  if constexpr (is_single<V>) {
    Widened<V> exponents = widen_to_f64(exponent), offsets = widen_to_f64(f), powers = widen_to_f64(y);
    return narrow_to_f32(pow_widened(exponents.low, offsets.low, powers.low),
                         pow_widened(exponents.high, offsets.high, powers.high));
  } else {
    Extended<V> whole = {exponent * ln_2_high<V>, exponent * ln_2_low<V>};
    Extended<V> sum = extended_sum(whole, log1p_extended(f));
    Extended<V> logarithm = exact_sum(sum.high, sum.low);
    logarithm.high = abs(exponent) == infinity ? exponent : logarithm.high;
    return exp_extended(extended_product(logarithm, {y, V{}}));
  }
}

template <class V> OPC_OUTLINED V pow(V x, V y) {
  V size = abs(x), one = splat<V>(1);
  V result = pow_of_magnitude(size, y);
  result = size == 1 ? (y == y ? one : y) : result;

  V half = y * 0.5f;
  V with_sign = trunc(half) == half ? result : times_sign(result, x);
  V negative_base = size == infinity ? result : splat<V>(not_a_number);
  result = trunc(y) == y ? with_sign : (x < 0 ? negative_base : result);
  return y == 0 ? one : (x == 1 ? one : result);
}

// For f32. One Newton step removes the error of the estimate, and leaves the roots of cubes exact.
template <class V> OPC_OUTLINED V cbrt(V x) {
  V size = abs(x);
  V estimate = exp(log(size) * (1.0f / 3));
  V root = mul_add(size / (estimate * estimate) - estimate, 1.0f / 3, estimate);
  // Zeros, infinities and NaN all make the step NaN.
  return root == root ? times_sign(root, x) : x;
}

}  // namespace opc::detail
