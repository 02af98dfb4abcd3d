// erf and erfc, for f32.
#pragma once

#include "exponential.h"

namespace opc::detail {

// erf rounds to 1 from a little below this.
constexpr f32 erf_saturation = 4;

#if defined(OPC_AVX512_MATH)
template <class V> OPC_INLINE V erf(V x) {
  constexpr f32 step = 17.0f / 64;
  // Column k approximates erf(k * step + d) on |d| <= step / 2; row j has the coefficients of d^j.
  constexpr vec<f32, 16> rows[6] = {
      {0.0f, 0.29282323f, 0.54752845f, 0.740237f, 0.8670583f, 0.93965334f, 0.9757977f, 0.9914503f, 0.997346f,
       0.9992774f, 0.9998277f, 0.99996406f, 0.99999344f, 0.999999f, 0.9999999f, 1.0f},
      {1.1283792f, 1.0515084f, 0.850914f, 0.5979624f, 0.3649029f, 0.1933731f, 0.088987716f, 0.035561442f,
       0.0123408185f, 0.0037189808f, 0.0009732388f, 0.00022117219f, 4.364731e-05f, 7.479983e-06f,
       1.1131672e-06f, 1.438591e-07f},
      {3.0149678e-07f, -0.2792997f, -0.45203957f, -0.47649762f, -0.38771117f, -0.25682753f, -0.14182694f,
       -0.06612289f, -0.026223933f, -0.008890149f, -0.0025847969f, -0.0006460648f, -0.00013906388f,
       -2.581153e-05f, -4.1354033e-06f, -5.7236963e-07f},
      {-0.37614307f, -0.3010678f, -0.12355539f, 0.053810228f, 0.1529894f, 0.16293901f, 0.1210281f,
       0.07011191f, 0.03303809f, 0.012929805f, 0.00425323f, 0.001184914f, 0.00028101224f, 5.6940415e-05f,
       9.884291e-06f, 1.4729653e-06f},
      {0.0003084564f, 0.13198088f, 0.18221849f, 0.13684267f, 0.048238415f, -0.022004506f, -0.048751514f,
       -0.04301589f, -0.026408205f, -0.012573299f, -0.004842914f, -0.0015417984f, -0.0004108558f,
       -9.2391376e-05f, -1.7631713e-05f, -2.8671132e-06f},
      {0.110865936f, 0.07705773f, -0.0009827365f, -0.059122574f, -0.06587883f, -0.03690783f, -0.0051861354f,
       0.0108709885f, 0.012429578f, 0.008072864f, 0.0038346392f, 0.0014330326f, 0.0004353212f, 0.00010944042f,
       2.302453e-05f, 4.0840723e-06f},
  };
  V size = at_most(abs(x), erf_saturation);
  Nearest<V> k = nearest_multiple(size, 1 / step);
  V d = mul_add(k.value, -step, size);
  V sum = fma(permute_table(rows[5], k.low_bits), d, permute_table(rows[4], k.low_bits));
  sum = fma(sum, d, permute_table(rows[3], k.low_bits));
  sum = fma(sum, d, permute_table(rows[2], k.low_bits));
  sum = fma(sum, d, permute_table(rows[1], k.low_bits));
  sum = fma(sum, d, permute_table(rows[0], k.low_bits));
  return times_sign(sum, x);
}
#else
// erf a = -expm1(log erfc a), one formula that is accurate at both ends.
template <class V> OPC_INLINE V erf(V x) {
  V a = at_most(abs(x), erf_saturation);
  // -log(erfc a) / a - 1 on [0, 4].
  V tail = polynomial(a, 0.12837921f, 0.63661623f, 0.1028173f, -0.01933267f, 0.00022454945f, 0.0012355096f,
                      -0.00037419415f, 3.9612045e-05f);
  V decay = fma(tail, a, a);
  Nearest<V> n = nearest_multiple(decay, f32(-log2_e), exponent_bias<V>);
  V scale = from_exponent<V>(n.low_bits);
  V r = mul_add(n.value, f32(-ln_2), -decay);
  return times_sign(fma(-scale, expm1_reduced(r), 1 - scale), x);
}
#endif

// erfc a = e^(-a^2) (1 + excess) / (1 + 2a), where the excess is small and smooth in q = a / (a + 2).
template <class V> OPC_INLINE V erfc(V x) {
  V a = at_most(abs(x), 10.1f), q = a / (a + 2);
  // excess / q, as a function of q - 0.5, for a in [0, 10.1].
  V excess = q * polynomial(q - 0.5f, 0.5539568f, -1.4789692f, 1.6296873f, -0.6345204f, -0.46551755f,
                            0.41607276f, 0.27342817f, -0.21972232f, -0.20063694f, 0.02376806f);
  // Rounding the square would cost as many as 64 ulp.
  Extended<V> power = exact_product(-a, a);
  Nearest<V> n = nearest_exponent(power.high);
  V r = mul_add(n.value, -ln_2_high<V>, power.high) + mul_add(n.value, -ln_2_low<V>, power.low);
  V growth = expm1_reduced(r);
  V numerator = (fma(growth, excess, excess) + growth) + 1;
  V upper_tail = times_power_of_two(numerator / mul_add(a, 2.0f, 1.0f), n);
  return x < 0 ? 2 - upper_tail : upper_tail;
}

}  // namespace opc::detail
