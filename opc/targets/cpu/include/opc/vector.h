// Vector types on the extensions that g++ and clang++ share.
//
// No standard C++ or intrinsics header is included anywhere: they cost g++ about a second a file.
#pragma once

#include <stdint.h>

#define OPC_INLINE static inline __attribute__((always_inline))
// For a lambda.
#define OPC_INLINED __attribute__((always_inline))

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

namespace detail {

template <int... Lane> struct LaneList {};
template <int Count, int... Lane> struct CountLanes : CountLanes<Count - 1, Count - 1, Lane...> {};
template <int... Lane> struct CountLanes<0, Lane...> : LaneList<Lane...> {};

template <class V, int... Lane> OPC_INLINE V repeat_value(element<V> value, LaneList<Lane...>) {
  return V{(void(Lane), value)...};
}

template <int First, class V, int... Lane> OPC_INLINE auto lanes_from(V a, V b, LaneList<Lane...>) {
  return __builtin_shufflevector(a, b, (First + Lane)...);
}

template <class V> OPC_INLINE auto low_half(V x) { return lanes_from<0>(x, x, CountLanes<lanes<V> / 2>{}); }
template <class V> OPC_INLINE auto high_half(V x) {
  return lanes_from<lanes<V> / 2>(x, x, CountLanes<lanes<V> / 2>{});
}
template <class V> OPC_INLINE auto join_halves(V low, V high) {
  return lanes_from<0>(low, high, CountLanes<lanes<V> * 2>{});
}

}  // namespace detail

template <class V> OPC_INLINE V splat(element<V> value) {
  if constexpr (is_vector<V>) return detail::repeat_value<V>(value, detail::CountLanes<lanes<V>>{});
  else return value;
}

namespace detail {

#if defined(__AVX512F__)
constexpr int widest_register = 64;
#elif defined(__AVX__)
constexpr int widest_register = 32;
#else
constexpr int widest_register = 16;
#endif

#if defined(__FMA__) || defined(__aarch64__)
constexpr bool has_fma = true;
#else
constexpr bool has_fma = false;
#endif

// Repeats a scalar or a short vector until it fills the narrowest register; `from_register` undoes it.
template <class V> OPC_INLINE auto to_register(V x) {
  if constexpr (!is_vector<V>) return splat<vec<V, 16 / sizeof(V)>>(x);
  else if constexpr (sizeof(V) < 16) return to_register(join_halves(x, x));
  else return x;
}

// A short vector of integers in the low bytes of a register.
template <class V> OPC_INLINE auto in_register(V x) {
  if constexpr (sizeof(V) >= 16) return x;
  else if constexpr (sizeof(V) == 8) return vec<u64, 2>{bit_cast<u64>(x), 0};
  else return vec<u32, 4>{bit_cast<u32>(x), 0, 0, 0};
}

template <class V, class Register> OPC_INLINE V from_register(Register x) {
  if constexpr (!is_vector<V>) return x[0];
  else if constexpr (sizeof(V) < sizeof(Register)) return lanes_from<0>(x, x, CountLanes<lanes<V>>{});
  else return x;
}

template <class V> OPC_INLINE V fma_instruction(V a, V b, V c) {
#if __has_builtin(__builtin_elementwise_fma)
  return __builtin_elementwise_fma(a, b, c);
#elif defined(__FMA__)
  constexpr bool single = same<element<V>, f32>;
  [[maybe_unused]] constexpr int current_rounding = 4;
  if constexpr (single && sizeof(V) == 16) return __builtin_ia32_vfmaddps(a, b, c);
  else if constexpr (sizeof(V) == 16) return __builtin_ia32_vfmaddpd(a, b, c);
  else if constexpr (single && sizeof(V) == 32) return __builtin_ia32_vfmaddps256(a, b, c);
  else if constexpr (sizeof(V) == 32) return __builtin_ia32_vfmaddpd256(a, b, c);
#if defined(__AVX512F__)
  else if constexpr (single) return __builtin_ia32_vfmaddps512_mask(a, b, c, -1, current_rounding);
  else return __builtin_ia32_vfmaddpd512_mask(a, b, c, -1, current_rounding);
#endif
#elif defined(__aarch64__) && defined(__clang__)
  if constexpr (same<element<V>, f32>) __asm__("fmla %0.4s, %1.4s, %2.4s" : "+w"(c) : "w"(a), "w"(b));
  else __asm__("fmla %0.2d, %1.2d, %2.2d" : "+w"(c) : "w"(a), "w"(b));
  return c;
#elif defined(__aarch64__)
  if constexpr (same<element<V>, f32>) return __builtin_aarch64_fmav4sf(a, b, c);
  else return __builtin_aarch64_fmav2df(a, b, c);
#else
  return a * b + c;
#endif
}

// Two f32 lanes, passed as an f64 because clang++ cannot bind so short a vector to an x86 register.
template <class V> OPC_INLINE V fma_of_pair(V a, V b, V c) {
  f64 sum = bit_cast<f64>(c);
#if defined(__aarch64__)
  __asm__("fmla %0.2s, %1.2s, %2.2s" : "+w"(sum) : "w"(a), "w"(b));
#else
  __asm__("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(bit_cast<f64>(a)), "x"(bit_cast<f64>(b)));
#endif
  return bit_cast<V>(sum);
}

}  // namespace detail

// a * b + c, rounded once where the machine can. Contraction is off, so nothing else fuses.
template <class V> OPC_INLINE V fma(V a, V b, V c) {
  using namespace detail;
  if constexpr (!has_fma || !is_float<V>) {
    return a * b + c;
  } else if constexpr (same<V, f32>) {
    return __builtin_fmaf(a, b, c);
  } else if constexpr (same<V, f64>) {
    return __builtin_fma(a, b, c);
  } else if constexpr (sizeof(V) > widest_register) {
    return join_halves(fma(low_half(a), low_half(b), low_half(c)),
                       fma(high_half(a), high_half(b), high_half(c)));
  } else if constexpr (same<V, vec<f32, 2>>) {
    return fma_of_pair(a, b, c);
  } else {
    return from_register<V>(fma_instruction(to_register(a), to_register(b), to_register(c)));
  }
}

}  // namespace opc
