// Sums of four products of an unsigned and a signed byte, in each 32-bit lane of V.
#pragma once

#include "../memory.h"

namespace opc::dots {

#if defined(__AVX512BW__)
constexpr int widest_register = 64;
#elif defined(__AVX2__)
constexpr int widest_register = 32;
#else
constexpr int widest_register = 16;
#endif

#if defined(__ARM_FEATURE_DOTPROD) || (defined(__AVX512VNNI__) && defined(__AVX512VL__))
template <class V> constexpr bool has_instruction = sizeof(V) <= widest_register;
#else
template <class V> constexpr bool has_instruction = false;
#endif

// vpmaddubsw adds pairs of products in 16 bits. It saturates, so it serves only where their range is known.
#if defined(__AVX2__)
template <class V> constexpr bool has_pairs = sizeof(V) <= widest_register && !has_instruction<V>;
#else
template <class V> constexpr bool has_pairs = false;
#endif

// AArch64's instruction takes two signed bytes, so `exact` takes this from the unsigned one.
#if defined(__aarch64__)
template <class V> constexpr int offset = has_instruction<V> ? 128 : 0;
#else
template <class V> constexpr int offset = 0;
#endif

template <class V> OPC_INLINE V instruction(V sums, V a, V b) {
#if defined(__aarch64__)
  __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(a), "w"(b));
#else
  __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
#endif
  return sums;
}

// `sums` plus the two products of the 16-bit halves of each lane, of which each fits 16 bits.
template <class V> OPC_INLINE V add_halves(V sums, V a, V b) {
#if defined(__AVX__)
  if constexpr (sizeof(V) <= widest_register) {
    V products;
    __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sums), "=v"(products) : "v"(a), "v"(b));
    return sums;
  }
#elif defined(__x86_64__)
  if constexpr (sizeof(V) == 16) {
    __asm__("pmaddwd %1, %0" : "+x"(a) : "x"(b));
    return V(unsigned_like<V>(sums) + unsigned_like<V>(a));
  }
#endif
  using Halves = vec<u16, 2 * lanes<V>>;
  const auto products = unsigned_like<V>(Halves(a) * Halves(b));
  return V(unsigned_like<V>(sums) + unsigned_like<V>((V(products << 16) >> 16) + (V(products) >> 16)));
}

template <class V> OPC_INLINE V exact(V sums, V a, V b) {
  if constexpr (has_instruction<V>) {
    return instruction(sums, offset<V> ? a ^ i32(0x80808080) : a, b);
  } else {
    using Unsigned = vec<u16, 2 * lanes<V>>;
    using Signed = vec<i16, 2 * lanes<V>>;
    sums = add_halves(sums, V(Unsigned(a) & 0xff), V(Signed(Unsigned(b) << 8) >> 8));
    return add_halves(sums, V(Unsigned(a) >> 8), V(Signed(b) >> 8));
  }
}

// A short sum is one whose halves are known to fit 16 bits.
template <class V> OPC_INLINE V add_short(V sums, V a, V b) {
#if defined(__AVX2__)
  if constexpr (has_pairs<V>) {
    V pairs;
    __asm__("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0" : "+v"(sums), "=v"(pairs) : "v"(a), "v"(b));
    return sums;
  }
#endif
  if constexpr (has_instruction<V>) return instruction(sums, a, b);
  else return exact(sums, a, b);
}

// With no register for `b`.
template <class V> OPC_INLINE V add_short_from(V sums, V a, const i32* b) {
#if defined(__AVX2__)
  if constexpr (has_pairs<V>) {
    V pairs;
    const auto& words = *reinterpret_cast<const i32(*)[lanes<V>]>(b);
    __asm__("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0" : "+v"(sums), "=v"(pairs) : "v"(a), "m"(words));
    return sums;
  }
#endif
  return add_short(sums, a, load<V>(b));
}

template <class V> OPC_INLINE V short_sum(V a, V b) {
#if defined(__AVX2__)
  if constexpr (has_pairs<V>) {
    __asm__("vpmaddubsw %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
    return a;
  }
#endif
  return add_short(V{}, a, b);
}

template <class V> OPC_INLINE V widened(V sum) {
#if defined(__AVX2__)
  if constexpr (has_pairs<V>) __asm__("vpmaddwd %2, %1, %0" : "=v"(sum) : "v"(sum), "v"(splat<V>(0x10001)));
#endif
  return sum;
}

template <class V> OPC_INLINE V add_widened(V sums, V sum) { return add_halves(sums, sum, splat<V>(0x10001)); }

}  // namespace opc::dots
