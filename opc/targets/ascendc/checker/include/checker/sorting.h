// Sorting records of a score and an index, and gathering whole blocks.
#pragma once

#include "sorting_abi.h"
#include "tensors.h"

namespace checker {

// A register of the core. Another block can run between a merge and its reading only if the kernel waits there.
inline uint16_t last_merge[4];

}  // namespace checker

namespace AscendC {

constexpr int32_t MRG_SORT_ELEMENT_LEN = 4;

struct MrgSort4Info {
  uint32_t elementLengths[MRG_SORT_ELEMENT_LEN] = {};
  bool ifExhaustedSuspension = false;
  uint32_t validBit = 0, repeatTimes = 1;
  MrgSort4Info() {}
  MrgSort4Info(const uint16_t lengths[], bool stops, uint32_t valid, uint32_t repeats)
      : elementLengths{lengths[0], lengths[1], lengths[2], lengths[3]},
        ifExhaustedSuspension(stops),
        validBit(valid),
        repeatTimes(repeats) {}
};

template <class T>
struct MrgSortSrcList {
  LocalTensor<T> src1, src2, src3, src4;
  MrgSortSrcList() {}
  MrgSortSrcList(const LocalTensor<T>& a, const LocalTensor<T>& b, const LocalTensor<T>& c, const LocalTensor<T>& d)
      : src1(a), src2(b), src3(c), src4(d) {}
};

struct GatherRepeatParams {
  uint32_t dstBlkStride = 1, dstRepStride = 8;
};

template <class T>
void Sort32(const LocalTensor<T>& dst, const LocalTensor<T>& scores, const LocalTensor<uint32_t>& indices,
            int64_t repeats, CHECKER_SITE) {
  checker::sort_groups(CHECKER_CALL, dst.view, scores.view, indices.view, repeats, nullptr);
}

// Where the scores need no conversion, as on ascend910b, `dst` just becomes `src`.
template <class T>
void Concat(LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>&, int64_t) {
  dst = src;
}

template <class T, bool isFullSort>
void Sort(const LocalTensor<T>& dst, const LocalTensor<T>& scores, const LocalTensor<uint32_t>& indices,
          const LocalTensor<T>& tmp, int64_t repeats, CHECKER_SITE) {
  checker::sort_groups(CHECKER_CALL, dst.view, scores.view, indices.view, repeats, isFullSort ? &tmp.view : nullptr);
}

template <class T>
void Extract(const LocalTensor<T>& scores, const LocalTensor<uint32_t>& indices, const LocalTensor<T>& src,
             int64_t repeats, CHECKER_SITE) {
  checker::split_records(CHECKER_CALL, scores.view, indices.view, src.view, repeats);
}

template <class T>
void MrgSort(const LocalTensor<T>& dst, const MrgSortSrcList<T>& src, const MrgSort4Info& p, CHECKER_SITE) {
  const checker::Merge merge = {{&src.src1.view, &src.src2.view, &src.src3.view, &src.src4.view},
                                p.elementLengths, p.ifExhaustedSuspension, p.validBit, p.repeatTimes};
  checker::merge_lists(CHECKER_CALL, dst.view, merge, checker::last_merge);
}

inline void GetMrgSortResult(uint16_t& a, uint16_t& b, uint16_t& c, uint16_t& d) {
  a = checker::last_merge[0], b = checker::last_merge[1], c = checker::last_merge[2], d = checker::last_merge[3];
}

template <class T>
void Gatherb(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& offsets,
             int64_t repeats, const GatherRepeatParams& p, CHECKER_SITE) {
  checker::gather_blocks(CHECKER_CALL, {&dst.view, p.dstBlkStride, p.dstRepStride}, src.view, offsets.view, repeats);
}

}  // namespace AscendC
