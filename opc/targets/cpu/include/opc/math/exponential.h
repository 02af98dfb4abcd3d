// exp and expm1, from x = n ln 2 + r with |r| <= ln 2 / 2.
#pragma once

#include "arithmetic.h"

namespace opc::detail {

constexpr f64 ln_2 = 0.6931471805599453;
constexpr f64 log2_e = 1.4426950408889634;
// The high part is short enough that its product with any exponent is exact, even without FMA.
template <class V> constexpr element<V> ln_2_high = is_single<V> ? 0x1.62e4p-1 : 0x1.62e42fefa4p-1;
template <class V> constexpr element<V> ln_2_low = is_single<V> ? 0x1.7f7d1cp-20 : -0x1.8432a1b0e2634p-43;
// Beyond these, exp is infinite or zero.
template <class V> constexpr element<V> exp_overflow = is_single<V> ? 89 : 710;
template <class V> constexpr element<V> exp_underflow = is_single<V> ? -104 : -746;

// The n of x = n ln 2 + r, biased for `times_power_of_two`.
template <class V> OPC_INLINE Nearest<V> nearest_exponent(V x) {
  return nearest_multiple(x, element<V>(log2_e), 2 * exponent_bias<V>);
}

template <class V> OPC_INLINE V minus_ln_2_times(V x, V n) {
  return mul_add(n, -ln_2_low<V>, mul_add(n, -ln_2_high<V>, x));
}

template <class V> OPC_INLINE V times_power_of_two(V x, Nearest<V> n) {
#if defined(OPC_AVX512_MATH)
  return scale_instruction(x, n.value);
#else
  // 2^n itself may be out of range, but its two halves are not.
  auto half = n.low_bits >> 1;
  return x * from_exponent<V>(half) * from_exponent<V>(n.low_bits - half);
#endif
}

// (e^r - 1 - r) / r^2 on |r| <= 0.3467.
template <class V> OPC_INLINE V exp_curvature(V r) {
  if constexpr (is_single<V>) {
    return polynomial(r, 0.49999997f, 0.16666543f, 0.0416672f, 0.008366537f, 0.0013882502f);
  } else {
    return polynomial(r, 0.5, 0.16666666666666677, 0.04166666666666651, 0.008333333333321669,
                      0.001388888888896223, 0.0001984126988603037, 2.480158717288179e-05,
                      2.75572443014769e-06, 2.7557402288478696e-07, 2.5109006762936468e-08,
                      2.0875459647818104e-09);
  }
}

template <class V> OPC_INLINE V expm1_reduced(V r) { return fma(r * r, exp_curvature(r), r); }

template <class V> OPC_INLINE V exp_reduced(V r) {
  if constexpr (is_single<V>) {
    // e^r on |r| <= 0.3467.
    return polynomial(r, 1.0f, 0.9999997f, 0.49999148f, 0.16667637f, 0.041898094f, 0.008290289f);
  } else {
    return expm1_reduced(r) + 1;
  }
}

template <class V> OPC_INLINE V exp(V x) {
#if defined(OPC_AVX512_MATH)
  // Scaling saturates by itself, so it is enough to keep the polynomial positive and finite.
  Nearest<V> n = nearest_exponent(x);
  V r = limit_magnitude(minus_ln_2_times(x, n.value), 1);
  return times_power_of_two(exp_reduced(r), n);
#else
  // A product that underflows is slow, and masked scores make that common. So those lanes multiply zeros.
  const auto kept = ~(unsigned_like<V>)(x < exp_underflow<V>);
  x = (V)(to_bits(at_most(x, exp_overflow<V>)) & kept);
  Nearest<V> n = nearest_exponent(x);
  n.low_bits &= kept;
  return times_power_of_two(exp_reduced(minus_ln_2_times(x, n.value)), n);
#endif
}

template <class V> OPC_INLINE V expm1(V x) {
  V bounded = at_least(at_most(x, exp_overflow<V>), -40);
  // Half of the result is computed, because 2^n overflows a little before e^x does.
  Nearest<V> n = nearest_multiple(bounded, element<V>(log2_e), exponent_bias<V> - 1);
  V half_scale = from_exponent<V>(n.low_bits);
  V half = fma(expm1_reduced(minus_ln_2_times(bounded, n.value)), half_scale, half_scale - 0.5f);
  return abs(x) < 0x1p-60f ? x : half + half;
}

}  // namespace opc::detail
