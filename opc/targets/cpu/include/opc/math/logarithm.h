// Logarithms, from x = 2^exponent * (1 + offset) with offset in [-0.25, 0.5).
#pragma once

#include "exponential.h"

namespace opc::detail {

// Where log x is infinite or NaN, so is the sum of these two, and only the exponent is ever infinite.
template <class V> struct Decomposed {
  V exponent, offset;
};

template <class V> OPC_INLINE Decomposed<V> decompose_normal(V x) {
  auto bits = to_bits(x), lowest = to_bits(splat<V>(0.75f));
  if constexpr (is_single<V>) {
    auto exponent = (signed_like<V>)(bits - lowest) >> 23;
    return {convert<V>(exponent), (V)(bits - ((unsigned_like<V>)exponent << 23)) - 1};
  } else {
    // Before AVX-512, x86 can neither convert 64-bit integers nor shift them with their sign.
    auto one = to_bits(splat<V>(1)), biased = (bits + (one - lowest)) >> 52;
    V exponent = (V)(biased | to_bits(splat<V>(0x1p52))) - (0x1p52 + 1023);
    return {exponent, (V)(bits + one - (biased << 52)) - 1};
  }
}

template <class V> OPC_INLINE Decomposed<V> decompose(V x) {
#if defined(OPC_AVX512_MATH)
  V mantissa = mantissa_instruction(x);
  return {exponent_instruction(x) - exponent_instruction(mantissa), mantissa - 1};
#else
  auto is_normal = (x >= smallest_normal<V>) & (x < infinity);
  if (__builtin_expect(!any_lane(~is_normal), 1)) return decompose_normal(x);
  Decomposed<V> parts = decompose_normal(x < smallest_normal<V> ? x * 0x1p60f : x);
  V exponent = x < smallest_normal<V> ? parts.exponent - 60 : parts.exponent;
  exponent = x < infinity ? exponent : x;
  exponent = x == 0 ? splat<V>(-infinity) : exponent;
  return {x < 0 ? splat<V>(not_a_number) : exponent, parts.offset};
#endif
}

// (log(1 + f) - f) / f^2 on [-0.25, 0.5], for f32.
template <class V> OPC_INLINE V log_curvature(V f) {
  return polynomial(f, -0.5000006f, 0.3333355f, -0.24993442f, 0.19977085f, -0.16822824f, 0.14983849f,
                    -0.120671555f, 0.05413084f);
}

template <class V> OPC_INLINE V log(V x) {
  auto [exponent, f] = decompose(x);
  if constexpr (is_single<V>) {
    return mul_add(exponent, f32(ln_2), fma(f * f, log_curvature(f), f));
  } else {
    // log(1 + f) = 2 atanh s, and 2 s = f - s f keeps the rounding of s out of the leading term.
    V s = f / (f + 2), z = s * s;
    // (2 atanh(s) / s - 2) / z on z = s^2 in [0, 0.04].
    V tail = polynomial(z, 0.6666666666667271, 0.399999999961599, 0.28571429395621534, 0.22222138473920267,
                        0.18186357216791743, 0.15250165375277594, 0.1536837309546872);
    return mul_add(exponent, ln_2, fma(s, fma(z, tail, -f), f));
  }
}

// The remaining functions are for f32.

template <class V> OPC_INLINE V log1p(V x) {
  V sum = x + 1;
  V correction = (x - (sum - 1)) / sum;
  V result = log(sum) + (correction == correction ? correction : V{});
  return x == 0 ? x : result;
}

template <class V> OPC_INLINE V log2(V x) {
  auto [exponent, f] = decompose(x);
  return exponent + mul_add(f, f32(log2_e), f * f * log_curvature(f) * f32(log2_e));
}

template <class V> OPC_INLINE V log10(V x) {
  // Splitting log10(2) makes the result exact at powers of ten.
  constexpr f32 log10_2_high = 0x1.344p-2f, log10_2_low = 0x1.3509f8p-18f, log10_e = 0.4342945f;
  auto [exponent, f] = decompose(x);
  V small_terms = mul_add(exponent, log10_2_low, f * f * log_curvature(f) * log10_e);
  return mul_add(exponent, log10_2_high, mul_add(f, log10_e, small_terms));
}

}  // namespace opc::detail
