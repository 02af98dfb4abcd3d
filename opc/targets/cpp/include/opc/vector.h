// Vector types on the extensions that g++ and clang++ share.
//
// No standard C++ or intrinsics header is included anywhere: they cost g++ about a second a file.
#pragma once

#include <stdint.h>

#define OPC_INLINE static inline __attribute__((always_inline))

namespace opc {

using i8 = int8_t;
using i16 = int16_t;
using i32 = int32_t;
using i64 = int64_t;
using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using f32 = float;
using f64 = double;

template <class T, int N> struct VectorOf { typedef T type __attribute__((vector_size(sizeof(T) * N))); };
template <class T, int N> using vec = typename VectorOf<T, N>::type;

template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;

template <class T> struct Plain { using type = T; };
template <class T> struct Plain<T&> : Plain<T> {};
template <class T> struct Plain<T&&> : Plain<T> {};
template <class T> struct Plain<const T> : Plain<T> {};

// A scalar counts as one lane, so most operations are written once for both.
template <class V, class = void> struct Lanes {
  using element = V;
  template <class T> using with = T;
};
template <class V> struct Lanes<V, decltype(void(V{}[0]))> {
  using element = typename Plain<decltype(V{}[0])>::type;
  template <class T> using with = vec<T, sizeof(V) / sizeof(element)>;
};

template <class V> using element = typename Lanes<V>::element;
template <class V> constexpr int lanes = sizeof(V) / sizeof(element<V>);
template <class V> constexpr bool is_vector = !same<V, element<V>>;
template <class V> constexpr bool is_float = same<element<V>, f32> || same<element<V>, f64>;
template <class V> constexpr bool is_signed = element<V>(-1) < element<V>(0);
// As many lanes as V, each of type T.
template <class T, class V> using like = typename Lanes<V>::template with<T>;

template <int Bytes> struct Integers;
template <> struct Integers<1> { using with_sign = i8; using without_sign = u8; };
template <> struct Integers<2> { using with_sign = i16; using without_sign = u16; };
template <> struct Integers<4> { using with_sign = i32; using without_sign = u32; };
template <> struct Integers<8> { using with_sign = i64; using without_sign = u64; };
template <class V> using signed_like = like<typename Integers<sizeof(element<V>)>::with_sign, V>;
template <class V> using unsigned_like = like<typename Integers<sizeof(element<V>)>::without_sign, V>;

template <class To, class From> OPC_INLINE To bit_cast(From from) { return __builtin_bit_cast(To, from); }

// C's conversion, lane by lane.
template <class To, class From> OPC_INLINE To convert(From from) {
  if constexpr (is_vector<From>) return __builtin_convertvector(from, To);
  else return static_cast<To>(from);
}

// Subtracting zero keeps -0.0, which adding it would lose.
template <class V> OPC_INLINE V splat(element<V> value) { return value - V{}; }

// a * b + c, rounded once where the machine can. Contraction is off, so nothing else fuses.
template <class V> OPC_INLINE V fma(V a, V b, V c) {
#if defined(__FMA__) || defined(__aarch64__)
  if constexpr (!is_float<V>) {
    return a * b + c;
  } else if constexpr (!is_vector<V>) {
    if constexpr (sizeof(V) == 4) return __builtin_fmaf(a, b, c);
    else return __builtin_fma(a, b, c);
  } else {
    V sum;
    for (int lane = 0; lane < lanes<V>; ++lane) sum[lane] = fma(a[lane], b[lane], c[lane]);
    return sum;
  }
#else
  return a * b + c;
#endif
}

}  // namespace opc
