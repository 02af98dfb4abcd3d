// Instructions that rearrange elements within the Unified Buffer.
#pragma once

#include "pad_tiling.h"
#include "sorting.h"
#include "vector.h"

using AscendC::tiling::PadTiling;
using AscendC::tiling::UnPadTiling;

namespace AscendC {

struct BrcbRepeatParams {
  uint32_t dstBlkStride = 1, dstRepStride = 8;
};

struct GatherMaskParams {
  uint32_t src0BlockStride = 1, repeatTimes = 0, src0RepeatStride = 8, src1RepeatStride = 8;
};

enum class TransposeType : uint8_t { TRANSPOSE_ND2ND_B16, TRANSPOSE_NCHW2NHWC, TRANSPOSE_NHWC2NCHW };

struct TransposeParamsExt {
  uint32_t nSize = 0, cSize = 0, hSize = 0, wSize = 0;
  TransposeType transposeType = TransposeType::TRANSPOSE_ND2ND_B16;
  TransposeParamsExt() {}
  TransposeParamsExt(uint32_t n, uint32_t c, uint32_t h, uint32_t w, TransposeType type)
      : nSize(n), cSize(c), hSize(h), wSize(w), transposeType(type) {}
};

struct TransDataTo5HDParams {
  bool dstHighHalf = false, srcHighHalf = false;
  uint32_t repeatTimes = 1, dstRepStride = 0, srcRepStride = 0;
  TransDataTo5HDParams() {}
  TransDataTo5HDParams(bool dstHigh, bool srcHigh, uint32_t repeats, uint32_t dstStride, uint32_t srcStride)
      : dstHighHalf(dstHigh),
        srcHighHalf(srcHigh),
        repeatTimes(repeats),
        dstRepStride(dstStride),
        srcRepStride(srcStride) {}
};

template <class T>
void Brcb(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t repeats, const BrcbRepeatParams& p,
          CHECKER_SITE) {
  checker::spread_blocks(CHECKER_CALL, CHECKER_STRIDED(dst, dst), src.view, repeats);
}

template <class T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& offsets,
            uint32_t base, int64_t count, CHECKER_SITE) {
  checker::gather(CHECKER_CALL, checker::first(count), {&dst.view}, src.view, offsets.view, base);
}
template <class T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& offsets,
            uint32_t base, CHECKER_REPEATS, int64_t stride, CHECKER_SITE) {
  checker::gather(CHECKER_CALL, mask.over(repeats), {&dst.view, 1, stride}, src.view, offsets.view, base);
}

template <class T, class U>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<U>& pattern,
                bool counts, uint32_t mask, const GatherMaskParams& p, uint64_t& kept, CHECKER_SITE) {
  kept = checker::gather_mask(CHECKER_CALL, dst.view, {&src.view, p.src0BlockStride, p.src0RepeatStride},
                              {&pattern.view, 1, p.src1RepeatStride}, 0, counts, mask, p.repeatTimes);
}
template <class T>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src, int pattern, bool counts, uint32_t mask,
                const GatherMaskParams& p, uint64_t& kept, CHECKER_SITE) {
  kept = checker::gather_mask(CHECKER_CALL, dst.view, {&src.view, p.src0BlockStride, p.src0RepeatStride}, {},
                              pattern, counts, mask, p.repeatTimes);
}

template <class T>
void Transpose(const LocalTensor<T>& dst, const LocalTensor<T>& src, CHECKER_SITE) {
  checker::transpose_tile(CHECKER_CALL, dst.view, src.view);
}
template <class T>
void Transpose(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint8_t>& tmp,
               const TransposeParamsExt& p, CHECKER_SITE) {
  if (p.transposeType == TransposeType::TRANSPOSE_ND2ND_B16) return Transpose(dst, src, site);
  checker::transpose_channels(CHECKER_CALL, dst.view, src.view, tmp.view, p.nSize, p.cSize,
                              int64_t(p.hSize) * p.wSize,
                              p.transposeType == TransposeType::TRANSPOSE_NCHW2NHWC);
}

#define CHECKER_TRANSPOSE_BLOCKS(List, view_of)                                                            \
  template <class T>                                                                                       \
  void TransDataTo5HD(const List dsts[], const List srcs[], const TransDataTo5HDParams& p, CHECKER_SITE) { \
    checker::Local dst[NCHW_CONV_ADDR_LIST_SIZE], src[NCHW_CONV_ADDR_LIST_SIZE];                           \
    auto view = [&, call = CHECKER_CALL](const List& entry) { return view_of; };                           \
    for (int i = 0; i < NCHW_CONV_ADDR_LIST_SIZE; ++i) dst[i] = view(dsts[i]), src[i] = view(srcs[i]);     \
    checker::transpose_blocks(CHECKER_CALL, dst, src, p.dstHighHalf, p.srcHighHalf, p.repeatTimes,         \
                              p.dstRepStride, p.srcRepStride);                                             \
  }
CHECKER_TRANSPOSE_BLOCKS(LocalTensor<T>, entry.view)
CHECKER_TRANSPOSE_BLOCKS(uint64_t, checker::tensor_at(call, entry, checker::type_of<T>))

struct PadParams {
  uint16_t leftPad = 0, rightPad = 0;
  int32_t padValue = 0;
};

struct UnPadParams {
  uint16_t leftPad = 0, rightPad = 0;
};

#define CHECKER_PADDING(scratch, ...)                                                                   \
  template <class T>                                                                                    \
  void Pad(const LocalTensor<T>& dst, const LocalTensor<T>& src, const PadParams& p, ##__VA_ARGS__,     \
           const PadTiling& shape, CHECKER_SITE) {                                                      \
    T value = static_cast<T>(p.padValue);                                                               \
    checker::pad_rows(CHECKER_CALL, dst.view, src.view, scratch, shape.srcHeight, shape.srcWidth,       \
                      shape.srcOriWidth, p.leftPad, p.rightPad, &value);                                \
  }                                                                                                     \
  template <class T>                                                                                    \
  void UnPad(const LocalTensor<T>& dst, const LocalTensor<T>& src, const UnPadParams& p, ##__VA_ARGS__, \
             const UnPadTiling& shape, CHECKER_SITE) {                                                  \
    checker::unpad_rows(CHECKER_CALL, dst.view, src.view, scratch, shape.srcHeight, shape.srcWidth,     \
                        p.rightPad);                                                                    \
  }
CHECKER_PADDING(nullptr)
CHECKER_PADDING(&tmp.view, const LocalTensor<uint8_t>& tmp)

#define CHECKER_BROADCAST(Name)                                                                      \
  template <class T, int32_t rank, int32_t axis, bool isReuseSource = false>                         \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const uint32_t dstShape[],         \
            const uint32_t srcShape[], LocalTensor<uint8_t>& tmp, CHECKER_SITE) {                    \
    checker::broadcast(CHECKER_CALL, dst.view, src.view, dstShape, srcShape, rank, axis, &tmp.view); \
  }                                                                                                  \
  template <class T, int32_t rank, int32_t axis, bool isReuseSource = false>                         \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const uint32_t dstShape[],         \
            const uint32_t srcShape[], CHECKER_SITE) {                                               \
    checker::broadcast(CHECKER_CALL, dst.view, src.view, dstShape, srcShape, rank, axis, nullptr);   \
  }
CHECKER_BROADCAST(BroadCast)
CHECKER_BROADCAST(Broadcast)

}  // namespace AscendC
