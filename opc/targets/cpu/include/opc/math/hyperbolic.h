// Hyperbolic functions and their inverses. tanh serves f32 and f64, the others f32.
#pragma once

#include "logarithm.h"

namespace opc::detail {

// With |x| = n ln 2 / 2 + h, the addition formula applies to tanh(n ln 2 / 2) = (2^n - 1) / (2^n + 1).
template <class V> OPC_INLINE V tanh(V x) {
  V size = at_most(abs(x), 20);
  Nearest<V> n = nearest_multiple(size, element<V>(2 * log2_e), exponent_bias<V>);
  // One word of ln 2 is enough: tanh flattens faster than the error grows with n.
  V h = mul_add(n.value, element<V>(-ln_2 / 2), size), z = h * h;
  // (tanh(h) / h - 1) / z on z = h^2 in [0, 0.03].
  V tail;
  if constexpr (is_single<V>) {
    tail = polynomial(z, -0.33331275f, 0.1311071f);
  } else {
    tail = polynomial(z, -0.3333333333333249, 0.13333333332784564, -0.05396825278277795,
                      0.021869370738931814, -0.0088573087793431, 0.003444830263206953);
  }
  V tanh_h = fma(h * z, tail, h);
  V scale = from_exponent<V>(n.low_bits), below = scale - 1, above = scale + 1;
  return times_sign(fma(tanh_h, above, below) / fma(tanh_h, below, above), x);
}

// e^x / 2 for x >= 0, which is finite a little longer than e^x.
template <class V> OPC_INLINE V half_exp(V x) {
  x = at_most(x, 90);
  Nearest<V> n = nearest_exponent(x);
  return times_power_of_two(mul_add(expm1_reduced(minus_ln_2_times(x, n.value)), 0.5f, 0.5f), n);
}

template <class V> OPC_INLINE V cosh(V x) {
  V rising = half_exp(abs(x));
  return rising + 0.25f / rising;
}

template <class V> OPC_INLINE V sinh(V x) {
  V size = abs(x), rising = half_exp(size), z = x * x;
  // (sinh(x) / x - 1) / z on z = x^2 in [0, 4], where the two exponentials would cancel.
  V tail = polynomial(z, 0.16666667f, 0.008333316f, 0.0001984319f, 2.74647e-06f, 2.7073103e-08f);
  return size < 2 ? fma(x, z * tail, x) : times_sign(rising - 0.25f / rising, x);
}

// Past this, asinh x and acosh x round to log 2x; their squares would soon overflow.
constexpr f32 hyperbolic_asymptote = 0x1p30f;

template <class V> OPC_OUTLINED V asinh(V x) {
  V size = abs(x), square = x * x;
  auto is_large = size > hyperbolic_asymptote;
  V logarithm = log1p(is_large ? size : size + square / (sqrt(square + 1) + 1));
  return times_sign(is_large ? logarithm + f32(ln_2) : logarithm, x);
}

template <class V> OPC_OUTLINED V acosh(V x) {
  V excess = x - 1;
  auto is_large = x > hyperbolic_asymptote;
  V logarithm = log1p(is_large ? x : excess + sqrt(fma(excess, excess, excess + excess)));
  return x < 1 ? splat<V>(not_a_number) : (is_large ? logarithm + f32(ln_2) : logarithm);
}

template <class V> OPC_OUTLINED V atanh(V x) {
  V size = abs(x), twice = size + size;
  // 2x / (1 - x), with an exact leading term while x is small.
  V quotient = (size < 0.5f ? twice * size : twice) / (1 - size);
  return times_sign(log1p(size < 0.5f ? twice + quotient : quotient) * 0.5f, x);
}

}  // namespace opc::detail
