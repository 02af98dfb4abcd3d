// The basic vector instructions, each in its count form and its mask and repeat form. The runtime finds an
// instruction's types and arithmetic by its name.
#pragma once

#include "tensors.h"

namespace checker {

// The mask of a repeat form: a number of leading lanes, or one bit for each lane.
struct Mask {
  int64_t count = 0;
  const uint64_t* bits = nullptr;
  template <class T, class = decltype(T() % 2)>
  Mask(T count) : count(count) {}
  Mask(const uint64_t* bits) : bits(bits) {}
  Lanes over(int64_t repeats, bool is_set = true) const {
    return {!is_set ? Lanes::REGISTER : bits ? Lanes::BITS : Lanes::PREFIX, count, repeats, bits};
  }
};

inline Lanes first(int64_t count) { return {Lanes::COUNT, count, 1, nullptr}; }
inline Operand scalar(const void* value) { return {nullptr, 0, 0, value}; }

}  // namespace checker

namespace AscendC {

enum class RoundMode : uint8_t {
  CAST_NONE,
  CAST_RINT,
  CAST_FLOOR,
  CAST_CEIL,
  CAST_ROUND,
  CAST_TRUNC,
  CAST_ODD
};
enum class CMPMODE : uint8_t { LT, GT, EQ, LE, GE, NE };
enum class SELMODE : uint8_t { VSEL_CMPMASK_SPR, VSEL_TENSOR_SCALAR_MODE, VSEL_TENSOR_TENSOR_MODE };
enum class MaskMode : uint8_t { NORMAL, COUNTER };

struct UnaryRepeatParams {
  uint32_t dstBlkStride = 1, srcBlkStride = 1, dstRepStride = 8, srcRepStride = 8;
  UnaryRepeatParams() {}
  UnaryRepeatParams(uint32_t dstBlock, uint32_t srcBlock, uint32_t dstRepeat, uint32_t srcRepeat)
      : dstBlkStride(dstBlock), srcBlkStride(srcBlock), dstRepStride(dstRepeat), srcRepStride(srcRepeat) {}
};

struct BinaryRepeatParams {
  uint32_t dstBlkStride = 1, src0BlkStride = 1, src1BlkStride = 1;
  uint32_t dstRepStride = 8, src0RepStride = 8, src1RepStride = 8;
  BinaryRepeatParams() {}
  BinaryRepeatParams(uint32_t dstBlock, uint32_t aBlock, uint32_t bBlock, uint32_t dstRepeat,
                     uint32_t aRepeat, uint32_t bRepeat)
      : dstBlkStride(dstBlock),
        src0BlkStride(aBlock),
        src1BlkStride(bBlock),
        dstRepStride(dstRepeat),
        src0RepStride(aRepeat),
        src1RepStride(bRepeat) {}
};

struct CopyRepeatParams {
  uint32_t dstStride = 1, srcStride = 1, dstRepeatSize = 8, srcRepeatSize = 8;
};

inline void SetMaskCount() { checker::set_mask_counts(true); }
inline void SetMaskNorm() { checker::set_mask_counts(false); }
inline void ResetMask(CHECKER_SITE) { checker::set_mask(CHECKER_CALL, ~0ull, ~0ull); }
template <class T, MaskMode = MaskMode::NORMAL>
void SetVectorMask(uint64_t high, uint64_t low, CHECKER_SITE) {
  checker::set_mask(CHECKER_CALL, high, low);
}
template <class T, MaskMode mode = MaskMode::NORMAL>
void SetVectorMask(int64_t count, CHECKER_SITE) {
  mode == MaskMode::COUNTER ? checker::set_mask(CHECKER_CALL, 0, count)
                            : checker::set_mask_length(CHECKER_CALL, count);
}
inline void SetDeqScale(half scale) { checker::set_dequant_scale(scale); }

#define CHECKER_REPEATS checker::Mask mask, int64_t repeats
#define CHECKER_LANES mask.over(repeats, isSetMask)
#define CHECKER_STRIDED(tensor, role) {&tensor.view, p.role##BlkStride, p.role##RepStride}

#define CHECKER_UNARY(Name)                                                                                 \
  template <class T>                                                                                        \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t count, CHECKER_SITE) {            \
    checker::elementwise(CHECKER_CALL, checker::first(count), {&dst.view}, {&src.view}, {});                \
  }                                                                                                         \
  template <class T, bool isSetMask = true>                                                                 \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, CHECKER_REPEATS,                          \
            const UnaryRepeatParams& p, CHECKER_SITE) {                                                     \
    checker::elementwise(CHECKER_CALL, CHECKER_LANES, CHECKER_STRIDED(dst, dst), CHECKER_STRIDED(src, src), \
                         {});                                                                               \
  }
CHECKER_UNARY(Exp)
CHECKER_UNARY(Ln)
CHECKER_UNARY(Abs)
CHECKER_UNARY(Sqrt)
CHECKER_UNARY(Rsqrt)
CHECKER_UNARY(Reciprocal)
CHECKER_UNARY(Relu)
CHECKER_UNARY(Not)

// `Source` is the sources' type: T, or U where the destination may be wider.
#define CHECKER_BINARY_OF(Name, Source, ...)                                                               \
  template <__VA_ARGS__>                                                                                   \
  void Name(const LocalTensor<T>& dst, const LocalTensor<Source>& a, const LocalTensor<Source>& b,         \
            int64_t count, CHECKER_SITE) {                                                                 \
    checker::elementwise(CHECKER_CALL, checker::first(count), {&dst.view}, {&a.view}, {&b.view});          \
  }                                                                                                        \
  template <__VA_ARGS__, bool isSetMask = true>                                                            \
  void Name(const LocalTensor<T>& dst, const LocalTensor<Source>& a, const LocalTensor<Source>& b,         \
            CHECKER_REPEATS, const BinaryRepeatParams& p, CHECKER_SITE) {                                  \
    checker::elementwise(CHECKER_CALL, CHECKER_LANES, CHECKER_STRIDED(dst, dst), CHECKER_STRIDED(a, src0), \
                         CHECKER_STRIDED(b, src1));                                                        \
  }
#define CHECKER_BINARY(Name) CHECKER_BINARY_OF(Name, T, class T)
CHECKER_BINARY(Add)
CHECKER_BINARY(Sub)
CHECKER_BINARY(Mul)
CHECKER_BINARY(Div)
CHECKER_BINARY(Max)
CHECKER_BINARY(Min)
CHECKER_BINARY(And)
CHECKER_BINARY(Or)
CHECKER_BINARY(AddRelu)
CHECKER_BINARY(SubRelu)
CHECKER_BINARY(FusedMulAdd)
CHECKER_BINARY(FusedMulAddRelu)
CHECKER_BINARY(MulAddRelu)
CHECKER_BINARY_OF(MulAddDst, U, class T, class U)

#define CHECKER_WITH_SCALAR_OF(Name, Source, ...)                                                            \
  template <__VA_ARGS__, bool isSetMask = true>                                                              \
  void Name(const LocalTensor<T>& dst, const LocalTensor<Source>& src, const Source& value, int64_t count,   \
            CHECKER_SITE) {                                                                                  \
    checker::elementwise(CHECKER_CALL, isSetMask ? checker::first(count) : checker::Mask(0).over(1, false),  \
                         {&dst.view}, {&src.view}, checker::scalar(&value));                                 \
  }                                                                                                          \
  template <__VA_ARGS__, bool isSetMask = true>                                                              \
  void Name(const LocalTensor<T>& dst, const LocalTensor<Source>& src, const Source& value, CHECKER_REPEATS, \
            const UnaryRepeatParams& p, CHECKER_SITE) {                                                      \
    checker::elementwise(CHECKER_CALL, CHECKER_LANES, CHECKER_STRIDED(dst, dst), CHECKER_STRIDED(src, src),  \
                         checker::scalar(&value));                                                           \
  }
#define CHECKER_WITH_SCALAR(Name) CHECKER_WITH_SCALAR_OF(Name, T, class T)
CHECKER_WITH_SCALAR(Adds)
CHECKER_WITH_SCALAR(Muls)
CHECKER_WITH_SCALAR(Maxs)
CHECKER_WITH_SCALAR(Mins)
CHECKER_WITH_SCALAR(LeakyRelu)
CHECKER_WITH_SCALAR(ShiftLeft)
CHECKER_WITH_SCALAR(ShiftRight)
CHECKER_WITH_SCALAR_OF(Axpy, U, class T, class U)

template <class T>
void Duplicate(const LocalTensor<T>& dst, const T& value, int64_t count, CHECKER_SITE) {
  checker::elementwise(CHECKER_CALL, checker::first(count), {&dst.view}, checker::scalar(&value), {});
}
template <class T, bool isSetMask = true>
void Duplicate(const LocalTensor<T>& dst, const T& value, CHECKER_REPEATS, int64_t blockStride,
               int64_t repeatStride, CHECKER_SITE) {
  checker::elementwise(CHECKER_CALL, CHECKER_LANES, {&dst.view, blockStride, repeatStride},
                       checker::scalar(&value), {});
}

template <class T, bool isSetMask = true>
void Copy(const LocalTensor<T>& dst, const LocalTensor<T>& src, CHECKER_REPEATS, const CopyRepeatParams& p,
          CHECKER_SITE) {
  checker::elementwise(CHECKER_CALL, CHECKER_LANES, {&dst.view, p.dstStride, p.dstRepeatSize},
                       {&src.view, p.srcStride, p.srcRepeatSize}, {});
}

template <class T>
void CreateVecIndex(const LocalTensor<T>& dst, const T& start, int64_t count, CHECKER_SITE) {
  checker::count_from(CHECKER_CALL, checker::first(count), {&dst.view}, &start, nullptr);
}
template <class T>
void CreateVecIndex(const LocalTensor<T>& dst, const T& start, CHECKER_REPEATS, int64_t blockStride,
                    int64_t repeatStride, CHECKER_SITE) {
  checker::count_from(CHECKER_CALL, mask.over(repeats), {&dst.view, blockStride, repeatStride}, &start,
                      nullptr);
}

template <class T, class U>
void Cast(const LocalTensor<T>& dst, const LocalTensor<U>& src, RoundMode mode, int64_t count, CHECKER_SITE) {
  checker::cast(CHECKER_CALL, checker::first(count), {&dst.view}, {&src.view}, int(mode));
}
template <class T, class U, bool isSetMask = true>
void Cast(const LocalTensor<T>& dst, const LocalTensor<U>& src, RoundMode mode, CHECKER_REPEATS,
          const UnaryRepeatParams& p, CHECKER_SITE) {
  checker::cast(CHECKER_CALL, CHECKER_LANES, CHECKER_STRIDED(dst, dst), CHECKER_STRIDED(src, src), int(mode));
}

template <class T, class U>
void Compare(const LocalTensor<U>& dst, const LocalTensor<T>& a, const LocalTensor<T>& b, CMPMODE mode,
             int64_t count, CHECKER_SITE) {
  checker::compare(CHECKER_CALL, checker::first(count), dst.view, {&a.view}, {&b.view}, int(mode));
}
template <class T, class U, bool isSetMask = true>
void Compare(const LocalTensor<U>& dst, const LocalTensor<T>& a, const LocalTensor<T>& b, CMPMODE mode,
             CHECKER_REPEATS, const BinaryRepeatParams& p, CHECKER_SITE) {
  checker::compare(CHECKER_CALL, CHECKER_LANES, dst.view, CHECKER_STRIDED(a, src0), CHECKER_STRIDED(b, src1),
                   int(mode));
}

#define CHECKER_COMPARE_SCALAR(Name)                                                                      \
  template <class T, class U>                                                                             \
  void Name(const LocalTensor<U>& dst, const LocalTensor<T>& a, T b, CMPMODE mode, int64_t count,         \
            CHECKER_SITE) {                                                                               \
    checker::compare(CHECKER_CALL, checker::first(count), dst.view, {&a.view}, checker::scalar(&b),       \
                     int(mode));                                                                          \
  }                                                                                                       \
  template <class T, class U, bool isSetMask = true>                                                      \
  void Name(const LocalTensor<U>& dst, const LocalTensor<T>& a, T b, CMPMODE mode, CHECKER_REPEATS,       \
            const UnaryRepeatParams& p, CHECKER_SITE) {                                                   \
    checker::compare(CHECKER_CALL, CHECKER_LANES, dst.view, CHECKER_STRIDED(a, src), checker::scalar(&b), \
                     int(mode));                                                                          \
  }
CHECKER_COMPARE_SCALAR(CompareScalar)
CHECKER_COMPARE_SCALAR(Compares)

template <class T, class U>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& a,
            const LocalTensor<T>& b, SELMODE mode, int64_t count, CHECKER_SITE) {
  checker::select(CHECKER_CALL, checker::first(count), {&dst.view}, bits.view, {&a.view}, {&b.view},
                  int(mode));
}
template <class T, class U>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& a, T b, SELMODE mode,
            int64_t count, CHECKER_SITE) {
  checker::select(CHECKER_CALL, checker::first(count), {&dst.view}, bits.view, {&a.view}, checker::scalar(&b),
                  int(mode));
}
template <class T, class U, bool isSetMask = true>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& a,
            const LocalTensor<T>& b, SELMODE mode, CHECKER_REPEATS, const BinaryRepeatParams& p,
            CHECKER_SITE) {
  checker::select(CHECKER_CALL, CHECKER_LANES, CHECKER_STRIDED(dst, dst), bits.view, CHECKER_STRIDED(a, src0),
                  CHECKER_STRIDED(b, src1), int(mode));
}
template <class T, class U, bool isSetMask = true>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& a, T b, SELMODE mode,
            CHECKER_REPEATS, const BinaryRepeatParams& p, CHECKER_SITE) {
  checker::select(CHECKER_CALL, CHECKER_LANES, CHECKER_STRIDED(dst, dst), bits.view, CHECKER_STRIDED(a, src0),
                  checker::scalar(&b), int(mode));
}

}  // namespace AscendC
