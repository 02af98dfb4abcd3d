// Reductions: of a whole tensor, of each repeat, of each block or pair, and along an axis.
#pragma once

#include "vector.h"

namespace AscendC {

enum class ReduceOrder : uint8_t { ORDER_VALUE_INDEX, ORDER_INDEX_VALUE, ORDER_ONLY_VALUE, ORDER_ONLY_INDEX };
using ReduceType = checker::Reduction;

namespace Pattern::Reduce {
struct AR {
  static constexpr int axis = 1;
};
struct RA {
  static constexpr int axis = 0;
};
}  // namespace Pattern::Reduce

template <class T, bool isSetMask = true>
void ReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& tmp, int64_t count,
               CHECKER_SITE) {
  checker::reduce_all(CHECKER_CALL, ReduceType::SUM, checker::first(count), dst.view, {&src.view}, tmp.view,
                      false);
}
template <class T>
void ReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& tmp,
               CHECKER_REPEATS, int64_t stride, CHECKER_SITE) {
  checker::reduce_all(CHECKER_CALL, ReduceType::SUM, mask.over(repeats), dst.view, {&src.view, 1, stride},
                      tmp.view, false);
}

#define CHECKER_EXTREME(Name, kind)                                                                         \
  template <class T>                                                                                        \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& tmp, int64_t count, \
            bool withIndex = false, CHECKER_SITE) {                                                         \
    checker::reduce_all(CHECKER_CALL, kind, checker::first(count), dst.view, {&src.view}, tmp.view,         \
                        withIndex);                                                                         \
  }                                                                                                         \
  template <class T>                                                                                        \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& tmp,                \
            CHECKER_REPEATS, int64_t stride, bool withIndex = false, CHECKER_SITE) {                        \
    checker::reduce_all(CHECKER_CALL, kind, mask.over(repeats), dst.view, {&src.view, 1, stride}, tmp.view, \
                        withIndex);                                                                         \
  }
CHECKER_EXTREME(ReduceMax, ReduceType::MAX)
CHECKER_EXTREME(ReduceMin, ReduceType::MIN)

#define CHECKER_STRIDES int64_t dstRepStride, int64_t srcBlkStride, int64_t srcRepStride
#define CHECKER_REDUCED \
  CHECKER_LANES, dst.view, dstRepStride, { &src.view, srcBlkStride, srcRepStride }

#define CHECKER_WHOLE(Name, kind, ...)                                                              \
  template <__VA_ARGS__, bool isSetMask = true>                                                     \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, CHECKER_REPEATS, CHECKER_STRIDES, \
            ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX, CHECKER_SITE) {                     \
    checker::reduce_repeats(CHECKER_CALL, kind, CHECKER_REDUCED, int(order));                       \
  }
CHECKER_WHOLE(WholeReduceSum, ReduceType::SUM, class T)
CHECKER_WHOLE(WholeReduceMax, ReduceType::MAX, class T)
CHECKER_WHOLE(WholeReduceMin, ReduceType::MIN, class T)
CHECKER_WHOLE(ReduceRepeat, kind, ReduceType kind, class T, class U = T)

// The older names take the repeats before the mask.
#define CHECKER_GROUPS(Name, kind, pairs)                                                              \
  template <class T, bool isSetMask = true>                                                            \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t repeats, checker::Mask mask, \
            CHECKER_STRIDES, CHECKER_SITE) {                                                           \
    checker::reduce_groups(CHECKER_CALL, kind, CHECKER_REDUCED, pairs);                                \
  }
CHECKER_GROUPS(BlockReduceSum, ReduceType::SUM, false)
CHECKER_GROUPS(BlockReduceMax, ReduceType::MAX, false)
CHECKER_GROUPS(BlockReduceMin, ReduceType::MIN, false)
CHECKER_GROUPS(PairReduceSum, ReduceType::SUM, true)

#define CHECKER_GROUPS_BY_KIND(Name, pairs)                                                         \
  template <ReduceType kind, class T, class U = T, bool isSetMask = true>                           \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, CHECKER_REPEATS, CHECKER_STRIDES, \
            CHECKER_SITE) {                                                                         \
    checker::reduce_groups(CHECKER_CALL, kind, CHECKER_REDUCED, pairs);                             \
  }
CHECKER_GROUPS_BY_KIND(ReduceDataBlock, false)
CHECKER_GROUPS_BY_KIND(ReducePairElem, true)

#define CHECKER_AXIS(Name, kind)                                                                            \
  template <class T, class Pattern, bool isReuseSource = false>                                             \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint8_t>& tmp,          \
            const uint32_t shape[], bool isPadded, CHECKER_SITE) {                                          \
    checker::reduce_axis(CHECKER_CALL, kind, dst.view, src.view, &tmp.view, shape, Pattern::axis, isPadded, \
                         isReuseSource);                                                                    \
  }                                                                                                         \
  template <class T, class Pattern, bool isReuseSource = false>                                             \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const uint32_t shape[], bool isPadded,    \
            CHECKER_SITE) {                                                                                 \
    checker::reduce_axis(CHECKER_CALL, kind, dst.view, src.view, nullptr, shape, Pattern::axis, isPadded,   \
                         isReuseSource);                                                                    \
  }
CHECKER_AXIS(ReduceSum, ReduceType::SUM)
CHECKER_AXIS(ReduceMax, ReduceType::MAX)
CHECKER_AXIS(ReduceMin, ReduceType::MIN)

}  // namespace AscendC
