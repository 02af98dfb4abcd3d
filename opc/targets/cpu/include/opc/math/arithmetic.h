// Building blocks of the approximations: bit access, polynomials and exact sums and products.
#pragma once

#include "instructions.h"

// For large functions that are rarely the bottleneck, where inlining would only cost compile time.
#define OPC_OUTLINED static __attribute__((noinline))

namespace opc::detail {

constexpr f32 infinity = __builtin_inff();
constexpr f32 not_a_number = __builtin_nanf("");

template <class V> constexpr int fraction_bits = is_single<V> ? 23 : 52;
template <class V> constexpr int exponent_bias = is_single<V> ? 127 : 1023;
template <class V> constexpr element<V> smallest_normal = is_single<V> ? 0x1p-126 : 0x1p-1022;
// From here up, every float is an integer.
template <class V> constexpr element<V> integer_threshold = is_single<V> ? 0x1p23 : 0x1p52;

template <class V> OPC_INLINE unsigned_like<V> to_bits(V x) { return (unsigned_like<V>)x; }
template <class V> OPC_INLINE unsigned_like<V> sign_bit(V x) { return to_bits(x) & to_bits(-V{}); }
template <class V> OPC_INLINE V abs(V x) { return (V)(to_bits(x) & ~to_bits(-V{})); }
template <class V> OPC_INLINE V copysign(V a, V b) { return (V)(to_bits(abs(a)) | sign_bit(b)); }

// y, negated where x has its sign bit set: extends a function of |x| to an odd one.
template <class V> OPC_INLINE V times_sign(V y, V x) { return (V)(to_bits(y) ^ sign_bit(x)); }

// `fma` with constant operands.
template <class V> OPC_INLINE V mul_add(V a, element<V> b, V c) { return fma(a, splat<V>(b), c); }
template <class V> OPC_INLINE V mul_add(V a, V b, element<V> c) { return fma(a, b, splat<V>(c)); }
template <class V> OPC_INLINE V mul_add(V a, element<V> b, element<V> c) {
  return fma(a, splat<V>(b), splat<V>(c));
}

// Horner's rule, constant term first. All coefficients in this folder are Remez fits that minimise the
// error of the function they serve, which is relative unless a comment says otherwise.
template <class V, class... Rest> OPC_INLINE V polynomial(V x, element<V> first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) return splat<V>(first);
  else return fma(polynomial(x, rest...), x, splat<V>(first));
}

// An integer, both as a float and (plus a bias) in the low bits of a word.
template <class V> struct Nearest {
  V value;
  unsigned_like<V> low_bits;
};

// The integer nearest to x * factor: adding a large constant rounds the fraction away.
template <class V> OPC_INLINE Nearest<V> nearest_multiple(V x, element<V> factor, int bias = 0) {
  element<V> shift = integer_threshold<V> * 1.5f + bias;
  V shifted = mul_add(x, factor, shift);
  return {shifted - shift, to_bits(shifted)};
}

// The power of two whose biased exponent is in the low bits.
template <class V> OPC_INLINE V from_exponent(unsigned_like<V> biased) {
  return (V)(biased << fraction_bits<V>);
}

// The unevaluated sum high + low, which has twice the precision of V.
template <class V> struct Extended {
  V high, low;
};

// Needs |large| >= |small|, or large == 0.
template <class V> OPC_INLINE Extended<V> exact_sum(V large, V small) {
  V sum = large + small;
  return {sum, (large - sum) + small};
}

// Veltkamp's split into parts whose products are exact.
template <class V> OPC_INLINE Extended<V> split_significand(V x) {
  V scaled = x * element<V>(is_single<V> ? 0x1p12 + 1 : 0x1p27 + 1);
  V high = scaled - (scaled - x);
  return {high, x - high};
}

template <class V> OPC_INLINE Extended<V> exact_product(V a, V b) {
  V product = a * b;
  if constexpr (has_fma) {
    return {product, fma(a, b, -product)};
  } else {
    Extended<V> x = split_significand(a), y = split_significand(b);
    return {product, (x.high * y.high - product + x.high * y.low + x.low * y.high) + x.low * y.low};
  }
}

template <class V> OPC_INLINE Extended<V> extended_product(Extended<V> a, Extended<V> b) {
  Extended<V> product = exact_product(a.high, b.high);
  return {product.high, fma(a.high, b.low, fma(a.low, b.high, product.low))};
}

// Needs |large| >= |small|, or large == 0.
template <class V> OPC_INLINE Extended<V> extended_sum(Extended<V> large, Extended<V> small) {
  Extended<V> sum = exact_sum(large.high, small.high);
  return {sum.high, sum.low + (large.low + small.low)};
}

// An f32 register as two f64 registers: g++ scalarises comparisons on anything wider than one.
template <class V> struct Widened {
  vec<f64, lanes<V> / 2> low, high;
};

template <class V> OPC_INLINE Widened<V> widen_to_f64(V x) {
  like<f64, V> wide = convert<like<f64, V>>(x);
  return {low_half(wide), high_half(wide)};
}

template <class Wide> OPC_INLINE auto narrow_to_f32(Wide low, Wide high) {
  return convert<vec<f32, lanes<Wide> * 2>>(join_halves(low, high));
}

}  // namespace opc::detail
