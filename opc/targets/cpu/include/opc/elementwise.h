// The elementwise primitives other than the elementary functions. None can trap.
//
// A bool is `bool` as a scalar, and in a vector a signed integer that is 0 or -1.
#pragma once

#include "half.h"
#include "vector.h"

namespace opc {

// Changes the width of integers by halving or doubling: g++ converts lane by lane in any larger step.
template <class T, class V> OPC_INLINE like<T, V> resize(V x) {
  constexpr int from = sizeof(element<V>), to = sizeof(T);
#if defined(__AVX2__) && !defined(__clang__)
  // Nor does it use the instructions that widen a part of a register.
  if constexpr (is_vector<V> && to == 4 && from < 4 && sizeof(like<T, V>) >= 16) {
    like<T, V> wide;
    const auto whole = detail::in_register(x);
    if constexpr (from == 1 && is_signed<V>) __asm__("vpmovsxbd %1, %0" : "=v"(wide) : "v"(whole));
    else if constexpr (from == 1) __asm__("vpmovzxbd %1, %0" : "=v"(wide) : "v"(whole));
    else if constexpr (is_signed<V>) __asm__("vpmovsxwd %1, %0" : "=v"(wide) : "v"(whole));
    else __asm__("vpmovzxwd %1, %0" : "=v"(wide) : "v"(whole));
    return wide;
  } else if constexpr (lanes<V> == 16 && from == 4 && to == 1 && detail::widest_register == 64) {
    like<T, V> bytes;
    __asm__("vpmovdb %1, %0" : "=v"(bytes) : "v"(x));
    return bytes;
  } else if constexpr (lanes<V> == 8 && from == 4 && to == 1) {
    using Bytes = vec<u8, 32>;
    const auto words = vec<u32, 8>(__builtin_shuffle(Bytes(x), Bytes{0, 4, 8, 12, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
                                                                     16, 20, 24, 28, 16, 16, 16, 16, 16, 16, 16, 16, 16, 16, 16, 16}));
    const auto joined = __builtin_shufflevector(detail::low_half(words), detail::high_half(words), 0, 4, 1, 5);
    return bit_cast<like<T, V>>(vec<u64, 2>(joined)[0]);
  }
#endif
  if constexpr (!is_vector<V> || (to <= 2 * from && from <= 2 * to)) {
    return convert<like<T, V>>(x);
  } else {
    using Step = Integers<(to > from ? 2 * from : from / 2)>;
    if constexpr (is_signed<V>) return resize<T>(convert<like<typename Step::with_sign, V>>(x));
    else return resize<T>(convert<like<typename Step::without_sign, V>>(x));
  }
}

template <class M, class Comparison> OPC_INLINE M as_mask(Comparison holds) {
  if constexpr (is_vector<M>) return resize<element<M>>(holds);
  else return holds;
}

template <class M> OPC_INLINE M splat_mask(bool holds) { return splat<M>(holds ? -1 : 0); }

template <class M, class V> OPC_INLINE M bytes_to_mask(V bytes) { return resize<element<M>>(bytes) != M{}; }

template <class M, class V> OPC_INLINE V where(M mask, V a, V b) {
  if constexpr (is_vector<M>) return resize<element<signed_like<V>>>(mask) ? a : b;
  else return mask ? a : b;
}

template <class M, class V> OPC_INLINE M equal(V a, V b) { return as_mask<M>(a == b); }
template <class M, class V> OPC_INLINE M not_equal(V a, V b) { return as_mask<M>(a != b); }
template <class M, class V> OPC_INLINE M less(V a, V b) { return as_mask<M>(a < b); }
template <class M, class V> OPC_INLINE M less_equal(V a, V b) { return as_mask<M>(a <= b); }

// Integers compute without a sign, where overflow wraps around. A short scalar would become an int.
template <class V> OPC_INLINE auto wrapping(V x) {
  if constexpr (is_float<V>) return x;
  else if constexpr (!is_vector<V> && sizeof(V) < 4) return u32(x);
  else return unsigned_like<V>(x);
}

template <class V> OPC_INLINE V add(V a, V b) { return V(wrapping(a) + wrapping(b)); }
template <class V> OPC_INLINE V subtract(V a, V b) { return V(wrapping(a) - wrapping(b)); }
template <class V> OPC_INLINE V multiply(V a, V b) { return V(wrapping(a) * wrapping(b)); }
template <class V> OPC_INLINE V negative(V a) { return V(-wrapping(a)); }
template <class V> OPC_INLINE V divide(V a, V b) { return a / b; }
template <class V> OPC_INLINE V bitwise_and(V a, V b) { return V(a & b); }
template <class V> OPC_INLINE V bitwise_or(V a, V b) { return V(a | b); }
template <class V> OPC_INLINE V bitwise_xor(V a, V b) { return V(a ^ b); }

// Knuth's two-sum: `lost` gathers exactly what rounding takes from `total`.
template <class V> OPC_INLINE void add_keeping_lost(V& total, V& lost, V term) {
  const V sum = total + term, taken = sum - total;
  lost += (total - (sum - taken)) + (term - taken);
  total = sum;
}

// What was lost is NaN once the total is not finite.
template <class V> OPC_INLINE V with_lost(V total, V lost) { return total + (lost == lost ? lost : V{}); }

template <class V> OPC_INLINE V multiply_add(V a, V b, V sum) {
  if constexpr (is_float<V>) return fma(a, b, sum);
  else return add(multiply(a, b), sum);
}

// The greater or the lesser, and `b` where either is NaN.
template <bool Largest, class V> OPC_INLINE V bounded(V a, V b) {
#if defined(__AVX__)
  if constexpr (is_vector<V> && same<element<V>, f32> && sizeof(V) >= 16) {
    V result;
    if constexpr (Largest) __asm__("vmaxps %2, %1, %0" : "=v"(result) : "v"(a), "v"(b));
    else __asm__("vminps %2, %1, %0" : "=v"(result) : "v"(a), "v"(b));
    return result;
  }
#endif
  return Largest ? (a > b ? a : b) : (a < b ? a : b);
}

template <bool Largest, class V> OPC_INLINE V extreme(V a, V b) {
  const V chosen = bounded<Largest>(b, a);
#if defined(__AVX__)
  // All bits set are a NaN too.
  if constexpr (is_vector<V> && same<element<V>, f32> && sizeof(V) >= 16) return V(signed_like<V>(chosen) | (b != b));
#endif
  if constexpr (is_float<V>) return b != b ? b : chosen;
  else return chosen;
}

template <class V> OPC_INLINE V maximum(V a, V b) { return extreme<true>(a, b); }
template <class V> OPC_INLINE V minimum(V a, V b) { return extreme<false>(a, b); }

template <class V> OPC_INLINE V integer_abs(V a) {
  if constexpr (is_signed<V>) return a < V{} ? negative(a) : a;
  else return a;
}

// Dividing by 0 traps, and so can dividing by -1. Both are replaced by 1.
template <class V> OPC_INLINE V safe_divisor(V b) {
  V one = splat<V>(1);
  if constexpr (is_signed<V>) b = b == splat<V>(-1) ? one : b;
  return b == V{} ? one : b;
}

template <class V> OPC_INLINE V quotient(V a, V b) {
  V result = V(a / safe_divisor(b));
  if constexpr (is_signed<V>) result = b == splat<V>(-1) ? negative(a) : result;
  return b == V{} ? V{} : result;
}

template <class V> OPC_INLINE V integer_fmod(V a, V b) { return V(a % safe_divisor(b)); }

template <class V> OPC_INLINE V integer_power(V base, V exponent) {
  using U = unsigned_like<V>;
  V one = splat<V>(1), result = one, factor = base;
  U bits = U(exponent);
  for (unsigned bit = 0; bit < 8 * sizeof(element<V>); ++bit, bits = U(bits >> 1)) {
    result = (bits & 1) != U{} ? multiply(result, factor) : result;
    factor = multiply(factor, factor);
  }
  if constexpr (is_signed<V>) return exponent < V{} ? (integer_abs(base) == one ? result : V{}) : result;
  else return result;
}

template <class V> constexpr int last_bit = 8 * sizeof(element<V>) - 1;

template <class V> OPC_INLINE V bitwise_left_shift(V a, V b) {
  using U = unsigned_like<V>;
  return U(b) > splat<U>(last_bit<V>) ? V{} : V(wrapping(a) << (wrapping(b) & last_bit<V>));
}

template <class V> OPC_INLINE V bitwise_right_shift(V a, V b) {
  using U = unsigned_like<V>;
  V beyond = is_signed<V> ? V(a >> last_bit<V>) : V{};
  return U(b) > splat<U>(last_bit<V>) ? beyond : V(a >> (b & last_bit<V>));
}

// A float saturates in an integer type, and NaN becomes 0.
template <class T, class V> OPC_INLINE like<T, V> saturate(V x) {
  using R = like<T, V>;
  constexpr int bits = 8 * sizeof(T) - is_signed<T>;
  constexpr element<V> beyond = 2 * element<V>(u64(1) << (bits - 1)), lowest = is_signed<T> ? -beyond : 0;
  if constexpr (sizeof(T) < 4) {
    const V low = splat<V>(lowest), high = splat<V>(beyond - 1);
    if constexpr (is_signed<T>) x = x == x ? x : V{};
    return resize<T>(convert<like<i32, V>>(bounded<false>(bounded<true>(x, low), high)));
  } else {
    const V inside = x < splat<V>(beyond) ? (x > splat<V>(lowest) ? x : splat<V>(lowest)) : V{};
    return where(x >= splat<V>(beyond), splat<R>(T(~u64(0) >> (64 - bits))), convert<R>(inside));
  }
}

template <class T, class V> OPC_INLINE like<T, V> cast(V x) {
  if constexpr (is_float<V> && !is_float<T>) return saturate<T>(x);
  else if constexpr (!is_float<T>) return resize<T>(x);
  else if constexpr (sizeof(element<V>) < 4) return convert<like<T, V>>(resize<i32>(x));
  else return convert<like<T, V>>(x);
}

// round(x / divisor), from `low` to `high`. The product with the reciprocal, corrected once by its remainder, is the
// correctly rounded quotient (Brisebarre, Muller and Raina, 2004).
template <class V> OPC_INLINE like<i32, V> rounded_quotient(V x, f32 divisor, int low, int high) {
  constexpr f32 shift = 0x1.8p23f;
  const V reciprocal = splat<V>(1 / divisor);
  x = bounded<false>(bounded<true>(x, splat<V>(low * divisor)), splat<V>(high * divisor));
  const V near = x * reciprocal;
  const V exact = detail::has_fma ? fma(fma(near, splat<V>(-divisor), x), reciprocal, near) : x / divisor;
  // The sum rounds to a whole number, which its last bits hold.
  return bit_cast<like<i32, V>>(exact + shift) - bit_cast<i32>(shift);
}

template <class T, class M> OPC_INLINE like<T, M> from_mask(M mask) {
  return where(mask, splat<like<T, M>>(1), like<T, M>{});
}

// The vector whose lanes are `function(0)`, `function(1)`, ... up to `count`, then zeros.
template <class V, class Function> OPC_INLINE V tabulate(int count, Function function) {
  V result{};
  for (int lane = 0; lane < count; ++lane) result[lane] = element<V>(function(lane));
  return result;
}

template <class V, int... Lane> OPC_INLINE V lane_numbers(detail::LaneList<Lane...>) { return V{Lane...}; }

template <class V> OPC_INLINE V ramp(i64 first, i64 step) {
  V numbers = lane_numbers<V>(detail::CountLanes<lanes<V>>{});
  return add(splat<V>(element<V>(first)), multiply(numbers, splat<V>(element<V>(step))));
}

// `a` in the first `count` lanes, and `b` in the rest.
template <class V> OPC_INLINE V first_lanes(int count, V a, V b) {
  using I = signed_like<V>;
  return ramp<I>(0, 1) < splat<I>(element<I>(count)) ? a : b;
}

template <class V, class Combine> OPC_INLINE element<V> combine_lanes(V x, Combine combine) {
  if constexpr (lanes<V> == 2) return combine(element<V>(x[0]), element<V>(x[1]));
  else return combine_lanes(combine(detail::low_half(x), detail::high_half(x)), combine);
}

template <class M> OPC_INLINE bool all_lanes(M mask) {
  return combine_lanes(mask, [](auto a, auto b) { return bitwise_and(a, b); });
}

}  // namespace opc
