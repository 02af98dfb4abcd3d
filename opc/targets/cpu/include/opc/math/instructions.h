// The operations that vector extensions cannot spell, one instruction each where the machine has it.
//
// Here and in the rest of this folder, V fills a whole register of 16, 32 or 64 bytes.
#pragma once

#include "../vector.h"

#if !defined(__x86_64__) && !defined(__aarch64__)
#error "opc's floating-point functions need x86-64 or AArch64"
#endif

#if defined(__AVX512DQ__) && defined(__AVX512VL__)
#define OPC_AVX512_MATH 1
#endif

// Assembly names an instruction the same way for every width and both compilers; builtins do not.
// OPC_FLOAT_ASM adds the suffix for V's element type.
#if defined(__aarch64__)
#define OPC_FLOAT_ASM_1(name, result, x)                                            \
  if constexpr (is_single<V>) __asm__(name " %0.4s, %1.4s" : "=w"(result) : "w"(x)); \
  else __asm__(name " %0.2d, %1.2d" : "=w"(result) : "w"(x))
#define OPC_FLOAT_ASM_2(name, result, a, b)                                                        \
  if constexpr (is_single<V>) __asm__(name " %0.4s, %1.4s, %2.4s" : "=w"(result) : "w"(a), "w"(b)); \
  else __asm__(name " %0.2d, %1.2d, %2.2d" : "=w"(result) : "w"(a), "w"(b))
#else
#if defined(__AVX__)
#define OPC_VEX "v"
#else
#define OPC_VEX ""
#endif
#define OPC_FLOAT_ASM(name, ...)                                    \
  if constexpr (is_single<V>) __asm__(OPC_VEX name "ps " __VA_ARGS__); \
  else __asm__(OPC_VEX name "pd " __VA_ARGS__)
#define OPC_FLOAT_ASM_1(name, result, x) OPC_FLOAT_ASM(name, "%1, %0" : "=v"(result) : "v"(x))
#if defined(__AVX__)
#define OPC_FLOAT_ASM_2(name, result, a, b) OPC_FLOAT_ASM(name, "%2, %1, %0" : "=v"(result) : "v"(a), "v"(b))
#else
#define OPC_FLOAT_ASM_2(name, result, a, b) OPC_FLOAT_ASM(name, "%2, %0" : "=v"(result) : "0"(a), "v"(b))
#endif
#endif

namespace opc::detail {

template <class V> constexpr bool is_single = same<element<V>, f32>;

template <class V> OPC_INLINE V sqrt(V x) {
  V root;
#if defined(__aarch64__)
  OPC_FLOAT_ASM_1("fsqrt", root, x);
#else
  OPC_FLOAT_ASM_1("sqrt", root, x);
#endif
  return root;
}

// Both keep a NaN in x: x86 returns its second operand when either is NaN.
template <class V> OPC_INLINE V at_most(V x, element<V> limit) {
  V bounded;
#if defined(__aarch64__)
  OPC_FLOAT_ASM_2("fmin", bounded, splat<V>(limit), x);
#else
  OPC_FLOAT_ASM_2("min", bounded, splat<V>(limit), x);
#endif
  return bounded;
}

template <class V> OPC_INLINE V at_least(V x, element<V> limit) {
  V bounded;
#if defined(__aarch64__)
  OPC_FLOAT_ASM_2("fmax", bounded, splat<V>(limit), x);
#else
  OPC_FLOAT_ASM_2("max", bounded, splat<V>(limit), x);
#endif
  return bounded;
}

// Whether a comparison held in any lane.
template <class Mask> OPC_INLINE bool any_lane(Mask mask) {
#if defined(__aarch64__)
  u32 largest;
  __asm__("umaxv %s0, %1.4s" : "=w"(largest) : "w"(mask));
  return largest != 0;
#else
  if constexpr (sizeof(Mask) == 64) {
    return any_lane(low_half(mask) | high_half(mask));
  } else {
    u32 signs;
    __asm__(OPC_VEX "movmskps %1, %0" : "=r"(signs) : "x"(mask));
    return signs != 0;
  }
#endif
}

template <class V> OPC_INLINE bool any_above(V x, element<V> limit) {
#if defined(OPC_AVX512_MATH)
  u16 mask;
  OPC_FLOAT_ASM("cmplt", "%2, %1, %0" : "=k"(mask) : "v"(splat<V>(limit)), "v"(x));
  return mask != 0;
#else
  return any_lane(x > limit);
#endif
}

// In the order of x86's immediate operand.
enum class Rounding { nearest_even, down, up, toward_zero };

#if defined(__aarch64__) || defined(__SSE4_1__)
#define OPC_HAS_ROUND_INSTRUCTION 1
template <Rounding Mode, class V> OPC_INLINE V round_instruction(V x) {
  V whole;
#if defined(__aarch64__)
  if constexpr (Mode == Rounding::nearest_even) {
    OPC_FLOAT_ASM_1("frintn", whole, x);
  } else if constexpr (Mode == Rounding::down) {
    OPC_FLOAT_ASM_1("frintm", whole, x);
  } else if constexpr (Mode == Rounding::up) {
    OPC_FLOAT_ASM_1("frintp", whole, x);
  } else {
    OPC_FLOAT_ASM_1("frintz", whole, x);
  }
#else
  if constexpr (sizeof(V) == 64) {
    OPC_FLOAT_ASM("rndscale", "%2, %1, %0" : "=v"(whole) : "v"(x), "n"(int(Mode)));
  } else {
    OPC_FLOAT_ASM("round", "%2, %1, %0" : "=x"(whole) : "x"(x), "n"(int(Mode)));
  }
#endif
  return whole;
}
#endif

#if defined(OPC_AVX512_MATH)
// x * 2^floor(n), with overflow and gradual underflow.
template <class V> OPC_INLINE V scale_instruction(V x, V n) {
  V scaled;
  OPC_FLOAT_ASM_2("scalef", scaled, x, n);
  return scaled;
}

// x clamped to [-limit, limit]; a quiet NaN becomes one of the two ends.
template <class V> OPC_INLINE V limit_magnitude(V x, element<V> limit) {
  V bounded;
  OPC_FLOAT_ASM("range", "$2, %2, %1, %0" : "=v"(bounded) : "v"(x), "v"(splat<V>(limit)));
  return bounded;
}

// floor(log2 |x|), subnormals included.
template <class V> OPC_INLINE V exponent_instruction(V x) {
  V exponent;
  OPC_FLOAT_ASM_1("getexp", exponent, x);
  return exponent;
}

// x scaled by a power of two into [0.75, 1.5): 1 for zeros and infinity, NaN below zero.
template <class V> OPC_INLINE V mantissa_instruction(V x) {
  V mantissa;
  OPC_FLOAT_ASM("getmant", "$15, %1, %0" : "=v"(mantissa) : "v"(x));
  return mantissa;
}

// table[index % 16] in each lane.
template <class Index> OPC_INLINE like<f32, Index> permute_table(vec<f32, 16> table, Index index) {
  if constexpr (sizeof(Index) == 16) {
    return low_half(permute_table(table, join_halves(index, index)));
  } else {
    like<f32, Index> entries;
    if constexpr (sizeof(Index) == 64) {
      __asm__("vpermps %2, %1, %0" : "=v"(entries) : "v"(index), "v"(table));
    } else {
      entries = low_half(table);
      __asm__("vpermt2ps %2, %1, %0" : "+v"(entries) : "v"(index), "v"(high_half(table)));
    }
    return entries;
  }
}
#endif

}  // namespace opc::detail

#undef OPC_FLOAT_ASM
#undef OPC_FLOAT_ASM_1
#undef OPC_FLOAT_ASM_2
#undef OPC_VEX
