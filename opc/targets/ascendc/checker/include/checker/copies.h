// Copies. The fields of the parameters are wider than the device's, so that a value which would be cut short
// there is reported here.
#pragma once

#include "tensors.h"

namespace AscendC {

struct DataCopyParams {
  uint32_t blockCount = 1, blockLen = 0;
  union {
    uint32_t srcStride = 0, srcGap;
  };
  union {
    uint32_t dstStride = 0, dstGap;
  };
  DataCopyParams() {}
  DataCopyParams(uint32_t count, uint32_t length, uint32_t src, uint32_t dst)
      : blockCount(count), blockLen(length), srcStride(src), dstStride(dst) {}
};

struct DataCopyExtParams {
  uint32_t blockCount = 1, blockLen = 0, srcStride = 0, dstStride = 0, rsv = 0;
  DataCopyExtParams() {}
  DataCopyExtParams(uint32_t count, uint32_t length, uint32_t src, uint32_t dst, uint32_t)
      : blockCount(count), blockLen(length), srcStride(src), dstStride(dst) {}
};

template <class T>
struct DataCopyPadExtParams {
  bool isPad = false;
  uint32_t leftPadding = 0, rightPadding = 0;
  T paddingValue = 0;
  DataCopyPadExtParams() {}
  DataCopyPadExtParams(bool pads, uint32_t left, uint32_t right, T value)
      : isPad(pads), leftPadding(left), rightPadding(right), paddingValue(value) {}
};

// Its value is the bits of an element.
struct DataCopyPadParams : DataCopyPadExtParams<uint64_t> {
  using DataCopyPadExtParams::DataCopyPadExtParams;
};

#define CHECKER_COPY(Dst, Src, ...)                                                                                            \
  template <class T>                                                                                                           \
  void DataCopy(const Dst<T>& dst, const Src<T>& src, int64_t count, CHECKER_SITE) {                                           \
    checker::copy(CHECKER_CALL, dst.view, src.view,                                                                            \
                  {checker::Bursts::COUNT, 1, count * int64_t(sizeof(T)), 0, 0}, ##__VA_ARGS__);                               \
  }                                                                                                                            \
  template <class T>                                                                                                           \
  void DataCopy(const Dst<T>& dst, const Src<T>& src, const DataCopyParams& p, CHECKER_SITE) {                                 \
    checker::copy(                                                                                                             \
        CHECKER_CALL, dst.view, src.view,                                                                                      \
        {checker::Bursts::BLOCKS, p.blockCount, p.blockLen * int64_t(ONE_BLK_SIZE), p.srcStride, p.dstStride}, ##__VA_ARGS__); \
  }
CHECKER_COPY(LocalTensor, GlobalTensor, nullptr)
CHECKER_COPY(GlobalTensor, LocalTensor)
CHECKER_COPY(LocalTensor, LocalTensor)

#define CHECKER_PADDED_COPY(Params, Pad, form)                                                             \
  template <class T>                                                                                       \
  void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const Params& p, const Pad& pad, \
                   CHECKER_SITE) {                                                                         \
    checker::Padding padding{pad.isPad, pad.leftPadding, pad.rightPadding, &pad.paddingValue};             \
    checker::copy(CHECKER_CALL, dst.view, src.view,                                                        \
                  {checker::Bursts::form, p.blockCount, p.blockLen, p.srcStride, p.dstStride}, &padding);  \
  }                                                                                                        \
  template <class T>                                                                                       \
  void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const Params& p, CHECKER_SITE) { \
    checker::copy(CHECKER_CALL, dst.view, src.view,                                                        \
                  {checker::Bursts::form, p.blockCount, p.blockLen, p.srcStride, p.dstStride});            \
  }
CHECKER_PADDED_COPY(DataCopyExtParams, DataCopyPadExtParams<T>, PADDED)
CHECKER_PADDED_COPY(DataCopyParams, DataCopyPadParams, PADDED_SHORT)

template <class T, TPosition = TPosition::MAX>
void SetPadValue(T value, CHECKER_SITE) {
  checker::set_pad_value(CHECKER_CALL, &value, sizeof(T));
}

template <class T>
void SetAtomicAdd(CHECKER_SITE) {
  checker::set_atomic(CHECKER_CALL, checker::Atomic::ADD, checker::type_of<T>);
}
template <class T>
void SetAtomicMax(CHECKER_SITE) {
  checker::set_atomic(CHECKER_CALL, checker::Atomic::MAX, checker::type_of<T>);
}
template <class T>
void SetAtomicMin(CHECKER_SITE) {
  checker::set_atomic(CHECKER_CALL, checker::Atomic::MIN, checker::type_of<T>);
}
inline void SetAtomicNone(CHECKER_SITE) {
  checker::set_atomic(CHECKER_CALL, checker::Atomic::NONE, checker::OTHER);
}
inline void DisableDmaAtomic(CHECKER_SITE) { SetAtomicNone(site); }

template <class T>
void InitGlobalMemory(const GlobalTensor<T>& dst, uint64_t count, T value, CHECKER_SITE) {
  checker::fill(CHECKER_CALL, dst.view, count, &value);
}
template <class T>
void Fill(const GlobalTensor<T>& dst, uint64_t count, T value, CHECKER_SITE) {
  checker::fill(CHECKER_CALL, dst.view, count, &value);
}

}  // namespace AscendC
