// The device's keywords, scalar types and scalar helpers.
#pragma once

#include "abi.h"
#include "float16.h"

#define __aicore__
#define __global__
#define __vector__
#define __cube__
#define __mix__(cubes, vectors)
#define __gm__
#define __ubuf__
#define __cbuf__
#define __ca__
#define __cb__
#define __cc__
#define __inout_pipe__(...)
#define __in_pipe__(...)
#define __out_pipe__(...)
#define GM_ADDR uint8_t*
// The toolkit builds a kernel once for each unit. Here one build serves both.
#define ASCEND_IS_AIV (::checker::current_unit == ::AscendC::AIV)
#define ASCEND_IS_AIC (::checker::current_unit == ::AscendC::AIC)
#define likely(x) (x)
#define unlikely(x) (x)

// The last parameter of every call of the API, and the call as the runtime sees it.
#define CHECKER_SITE ::checker::Site site = ::checker::here()
#define CHECKER_CALL (::checker::Call{__func__, site})

namespace checker {

template <Type kind>
struct Float16 {
  uint16_t bits;
  Float16() = default;
  template <class T, class = decltype(static_cast<double>(T()))>
  constexpr Float16(T value) : bits(Format16 < kind == F16 ? 10 : 7 > ::from(static_cast<double>(value))) {}
  constexpr operator float() const { return Format16 < kind == F16 ? 10 : 7 > ::to(bits); }
  constexpr Float16 operator-() const { return -float(*this); }
  Float16& operator+=(float other) { return *this = float(*this) + other; }
  Float16& operator-=(float other) { return *this = float(*this) - other; }
  Float16& operator*=(float other) { return *this = float(*this) * other; }
  Float16& operator/=(float other) { return *this = float(*this) / other; }
};

template <Type kind> Float16<kind> operator+(Float16<kind> a, Float16<kind> b) { return a += b; }
template <Type kind> Float16<kind> operator-(Float16<kind> a, Float16<kind> b) { return a -= b; }
template <Type kind> Float16<kind> operator*(Float16<kind> a, Float16<kind> b) { return a *= b; }
template <Type kind> Float16<kind> operator/(Float16<kind> a, Float16<kind> b) { return a /= b; }

template <class T> inline constexpr Type type_of = OTHER;
template <> inline constexpr Type type_of<bool> = BOOL;
template <> inline constexpr Type type_of<int8_t> = I8;
template <> inline constexpr Type type_of<uint8_t> = U8;
template <> inline constexpr Type type_of<int16_t> = I16;
template <> inline constexpr Type type_of<uint16_t> = U16;
template <> inline constexpr Type type_of<int32_t> = I32;
template <> inline constexpr Type type_of<uint32_t> = U32;
template <> inline constexpr Type type_of<int64_t> = I64;
template <> inline constexpr Type type_of<uint64_t> = U64;
template <> inline constexpr Type type_of<float> = F32;
template <> inline constexpr Type type_of<double> = F64;
template <Type kind> inline constexpr Type type_of<Float16<kind>> = kind;

template <class T> T printable(T value) { return value; }
template <Type kind> double printable(Float16<kind> value) { return float(value); }

}  // namespace checker

using half = checker::Float16<checker::F16>;
using bfloat16_t = checker::Float16<checker::BF16>;
using float16_t = half;
using float32_t = float;

// The device's built-ins. As the loosest of templates, they yield to a kernel's own and to the standard
// library's.
inline namespace checker_builtins {
template <class = void> float sqrt(float value) { return __builtin_sqrtf(value); }
template <class A, class B> constexpr decltype(A() + B()) min(const A& a, const B& b) {
  return b < a ? b : a;
}
template <class A, class B> constexpr decltype(A() + B()) max(const A& a, const B& b) {
  return a < b ? b : a;
}
}  // namespace checker_builtins

// The built-in variables.
inline const int64_t &block_idx = checker::current_block, &block_num = checker::block_count;

namespace AscendC {

constexpr int32_t ONE_BLK_SIZE = 32, ONE_REPEAT_BYTE_SIZE = 256, DEFAULT_BLK_NUM = 8, MAX_REPEAT_TIMES = 255;
constexpr int32_t DEFAULT_BLK_STRIDE = 1, DEFAULT_REPEAT_STRIDE = 8, NCHW_CONV_ADDR_LIST_SIZE = 16;
constexpr uint64_t MASK_PLACEHOLDER = 0;
constexpr int32_t AIC = 1, AIV = 2;
#ifdef CHECKER_HAS_CUBE
inline const int32_t& g_coreType = checker::current_unit;
#else
constexpr int32_t g_coreType = AIV;
#endif

template <class A, class B> struct IsSameType {
  static constexpr bool value = false;
};
template <class A> struct IsSameType<A, A> {
  static constexpr bool value = true;
};
template <bool, class A, class B> struct Conditional {
  using type = A;
};
template <class A, class B> struct Conditional<false, A, B> {
  using type = B;
};

namespace Std {
template <class A, class B> using is_same = IsSameType<A, B>;
template <class A, class B> inline constexpr bool is_same_v = IsSameType<A, B>::value;
template <bool test, class A, class B> using conditional = Conditional<test, A, B>;
template <bool test, class A, class B> using conditional_t = typename Conditional<test, A, B>::type;
template <class T> constexpr T min(T a, T b) { return b < a ? b : a; }
template <class T> constexpr T max(T a, T b) { return a < b ? b : a; }
}  // namespace Std

constexpr uint32_t DivCeil(uint32_t a, uint32_t b) { return (a + b - 1) / b; }
constexpr uint32_t Ceil(uint32_t a, uint32_t b) { return DivCeil(a, b); }
constexpr uint32_t AlignUp(uint32_t a, uint32_t b) { return DivCeil(a, b) * b; }
constexpr int32_t CeilDivision(int32_t a, int32_t b) { return b ? (a + b - 1) / b : 0; }
constexpr int16_t GetDataBlockSizeInBytes() { return ONE_BLK_SIZE; }
inline float ToFloat(const bfloat16_t& value) { return value; }
inline bfloat16_t ToBfloat16(const float& value) { return value; }

inline int64_t GetBlockIdx() { return block_idx; }
inline int64_t GetBlockNum() { return block_num; }
inline int64_t GetTaskRation() { return ASCEND_IS_AIV ? checker::block_crew.vectors : 1; }
inline int64_t GetSubBlockNum() { return GetTaskRation(); }
inline int64_t GetSubBlockIdx() { return block_idx % GetTaskRation(); }
inline void InitSocState() {}

inline uint8_t* GetUserWorkspace(uint8_t* workspace) { return workspace; }
inline uint8_t* GetSysWorkSpacePtr() { return checker::system_workspace(); }
inline void SetSysWorkspace(uint8_t*) {}
inline void SetSysWorkSpace(uint8_t*) {}

template <class... Values>
void printf(const char* format, Values... values) {
  checker::print(format, checker::printable(values)...);
}
template <class... Values>
void PRINTF(const char* format, Values... values) {
  checker::print(format, checker::printable(values)...);
}
inline void Trap(CHECKER_SITE) { checker::stop(CHECKER_CALL, "assert", "the kernel stopped itself"); }

}  // namespace AscendC

#define CHECKER_ASSERT(test, text) \
  ((test) ? void() : ::checker::stop({"assert", ::checker::here()}, "assert", "%s does not hold", text))
#define ascendc_assert(test, ...) CHECKER_ASSERT(test, #test)
#define ASCENDC_ASSERT(test, ...) CHECKER_ASSERT(test, #test)
#define ASSERT(test) CHECKER_ASSERT(test, #test)
#ifndef assert
#define assert(test, ...) CHECKER_ASSERT(test, #test)
#endif
