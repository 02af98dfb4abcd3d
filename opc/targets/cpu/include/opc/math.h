// Floating-point functions of f32 and f64 scalars, and of vectors up to one register wide.
//
// Results are within 4 ulp, with C99's NaN, infinities and signed zeros. pow is within 1 ulp, and exact
// when its result is representable. Scalars and short vectors run in a whole register, so a value gives
// the same bits at every width (but for a NaN's sign and payload). Different machines may differ.
#pragma once

#include "math/error_function.h"
#include "math/exact.h"
#include "math/exponential.h"
#include "math/hyperbolic.h"
#include "math/logarithm.h"
#include "math/power.h"
#include "math/trigonometric.h"

namespace opc {

namespace detail {

template <class V> constexpr bool fits_float_register = is_float<V> && sizeof(V) <= widest_register;

template <class Function, class V, class... Rest>
OPC_INLINE V call_per_lane(Function function, V first, Rest... rest) {
  if constexpr (is_vector<V>) {
    V result = {};
    for (int lane = 0; lane < lanes<V>; ++lane) result[lane] = function(first[lane], rest[lane]...);
    return result;
  } else {
    return function(first, rest...);
  }
}

}  // namespace detail

#define OPC_IN_REGISTER(name, ...)                                                                   \
  static_assert(detail::fits_float_register<V>, #name " takes f32 or f64, at most one register wide"); \
  return detail::from_register<V>(detail::name(__VA_ARGS__))

#define OPC_UNARY(name) \
  template <class V> OPC_INLINE V name(V x) { OPC_IN_REGISTER(name, detail::to_register(x)); }

#define OPC_BINARY(name)                                                   \
  template <class V> OPC_INLINE V name(V a, V b) {                         \
    OPC_IN_REGISTER(name, detail::to_register(a), detail::to_register(b)); \
  }

#define OPC_UNARY_WITH_LIBM_F64(name)                                                 \
  template <class V> OPC_INLINE V name(V x) {                                         \
    if constexpr (same<element<V>, f64>) {                                            \
      return detail::call_per_lane([](f64 lane) { return __builtin_##name(lane); }, x); \
    } else {                                                                          \
      OPC_IN_REGISTER(name, detail::to_register(x));                                  \
    }                                                                                 \
  }

OPC_UNARY(abs)
OPC_UNARY(sqrt)
OPC_UNARY(floor)
OPC_UNARY(ceil)
OPC_UNARY(trunc)
OPC_UNARY(round)  // Ties go to even.
OPC_UNARY(exp)
OPC_UNARY(expm1)
OPC_UNARY(log)
OPC_UNARY(tanh)

OPC_BINARY(copysign)
OPC_BINARY(nextafter)
OPC_BINARY(pow)

OPC_UNARY_WITH_LIBM_F64(log1p)
OPC_UNARY_WITH_LIBM_F64(log2)
OPC_UNARY_WITH_LIBM_F64(log10)
OPC_UNARY_WITH_LIBM_F64(cbrt)
OPC_UNARY_WITH_LIBM_F64(sin)
OPC_UNARY_WITH_LIBM_F64(cos)
OPC_UNARY_WITH_LIBM_F64(tan)
OPC_UNARY_WITH_LIBM_F64(asin)
OPC_UNARY_WITH_LIBM_F64(acos)
OPC_UNARY_WITH_LIBM_F64(atan)
OPC_UNARY_WITH_LIBM_F64(sinh)
OPC_UNARY_WITH_LIBM_F64(cosh)
OPC_UNARY_WITH_LIBM_F64(asinh)
OPC_UNARY_WITH_LIBM_F64(acosh)
OPC_UNARY_WITH_LIBM_F64(atanh)
OPC_UNARY_WITH_LIBM_F64(erf)
OPC_UNARY_WITH_LIBM_F64(erfc)

template <class V> OPC_INLINE V atan2(V a, V b) {
  if constexpr (same<element<V>, f64>) {
    return detail::call_per_lane([](f64 y, f64 x) { return __builtin_atan2(y, x); }, a, b);
  } else {
    OPC_IN_REGISTER(atan2, detail::to_register(a), detail::to_register(b));
  }
}

template <class V> OPC_INLINE V fmod(V a, V b) {
  static_assert(is_float<V>, "fmod takes f32 or f64");
  if constexpr (same<element<V>, f64>) {
    return detail::call_per_lane([](f64 x, f64 y) { return __builtin_fmod(x, y); }, a, b);
  } else {
    return detail::call_per_lane([](f32 x, f32 y) { return __builtin_fmodf(x, y); }, a, b);
  }
}

#undef OPC_IN_REGISTER
#undef OPC_UNARY
#undef OPC_BINARY
#undef OPC_UNARY_WITH_LIBM_F64

}  // namespace opc
