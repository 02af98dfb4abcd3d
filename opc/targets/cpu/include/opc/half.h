// Conversions to and from f16 and bf16, which are held as u16 bits.
//
// They take scalars, and vectors whose float form fits one register. Narrowing rounds to nearest even.
#pragma once

#include "vector.h"

namespace opc {

namespace detail {

// The conversion instructions work on no fewer.
template <class V> OPC_INLINE auto at_least_four_lanes(V x) {
  if constexpr (!is_vector<V>) return splat<vec<V, 4>>(x);
  else if constexpr (lanes<V> < 4) return at_least_four_lanes(join_halves(x, x));
  else return x;
}

// g++ would do this half by half on x86, and lane by lane on AArch64.
template <class U> OPC_INLINE like<u32, U> widen_u16(U halves) {
#if defined(__AVX2__) && !defined(__clang__)
  if constexpr (lanes<U> >= 4 && sizeof(U) * 2 <= widest_register) {
    like<u32, U> words;
    __asm__("vpmovzxwd %1, %0" : "=v"(words) : "vm"(halves));
    return words;
  }
#elif defined(__aarch64__) && !defined(__clang__)
  if constexpr (lanes<U> == 4) {
    like<u32, U> words;
    __asm__("uxtl %0.4s, %1.4h" : "=w"(words) : "w"(halves));
    return words;
  }
#endif
  return convert<like<u32, U>>(halves);
}

template <class U> OPC_INLINE like<f32, U> widen_f16(U halves) {
  using V = like<f32, U>;
#if defined(__F16C__)
  V floats;
  __asm__("vcvtph2ps %1, %0" : "=v"(floats) : "v"(to_register(halves)));
  return floats;
#elif defined(__aarch64__)
  V floats;
  __asm__("fcvtl %0.4s, %1.4h" : "=w"(floats) : "w"(halves));
  return floats;
#else
  using Words = like<i32, U>;
  constexpr i32 rebias = (127 - 15) << 23;
  auto words = widen_u16(halves);
  Words size = (Words)(words & 0x7fff);
  Words normal = (size << 13) + (size >= 0x7c00 ? splat<Words>(2 * rebias) : splat<Words>(rebias));
  Words subnormal = (Words)(convert<V>(size) * 0x1p-24f);
  return (V)((size < 0x0400 ? subnormal : normal) | (Words)((words & 0x8000) << 16));
#endif
}

template <class V> OPC_INLINE like<u16, V> narrow_to_f16(V floats) {
  using U = like<u16, V>;
#if defined(__F16C__)
  decltype(to_register(U{})) halves;
  __asm__("vcvtps2ph $0, %1, %0" : "=v"(halves) : "v"(floats));
  return from_register<U>(halves);
#elif defined(__aarch64__)
  U halves;
  __asm__("fcvtn %0.4h, %1.4s" : "=w"(halves) : "w"(floats));
  return halves;
#else
  using Words = like<u32, V>;
  constexpr u32 rebias = (127 - 15) << 23;
  Words bits = (Words)floats & 0x7fffffff;
  V size = (V)bits;
  Words normal = (bits - rebias + 0x0fff + ((bits >> 13) & 1)) >> 13;
  // Floats near 0.5 are as far apart as f16 subnormals, so this addition does the rounding.
  Words subnormal = (Words)(size + 0.5f) - bit_cast<u32>(0.5f);
  Words not_finite = size == size ? splat<Words>(0x7c00) : splat<Words>(0x7e00);
  Words result = size < 0x1p-14f ? subnormal : (size < 0x1p16f ? normal : not_finite);
  return convert<U>(result | (((Words)floats >> 16) & 0x8000));
#endif
}

}  // namespace detail

template <class U> OPC_INLINE like<f32, U> f16_to_f32(U halves) {
  return detail::from_register<like<f32, U>>(detail::widen_f16(detail::at_least_four_lanes(halves)));
}

template <class V> OPC_INLINE like<u16, V> f32_to_f16(V floats) {
  return detail::from_register<like<u16, V>>(detail::narrow_to_f16(detail::at_least_four_lanes(floats)));
}

// Rounding to odd first, with the dropped bits folded into f32's last bit, makes two roundings act as one.
template <class V> OPC_INLINE like<u16, V> f64_to_f16(V doubles) {
  constexpr u64 dropped = (u64(1) << 29) - 1;
  auto bits = bit_cast<like<u64, V>>(doubles);
  auto odd = (bits | ((bits & dropped) + dropped)) & ~dropped;
  return f32_to_f16(convert<like<f32, V>>(bit_cast<V>(odd)));
}

template <class U> OPC_INLINE like<f32, U> bf16_to_f32(U halves) {
  return bit_cast<like<f32, U>>(detail::widen_u16(halves) << 16);
}

// AVX-512's own bf16 conversion is no use here: it flushes subnormals to zero.
template <class V> OPC_INLINE like<u16, V> f32_to_bf16(V floats) {
  auto bits = bit_cast<like<u32, V>>(floats);
  auto rounded = bits + 0x7fff + ((bits >> 16) & 1);
  auto quiet_nan = bits | 0x00400000;
  return convert<like<u16, V>>((floats == floats ? rounded : quiet_nan) >> 16);
}

}  // namespace opc
