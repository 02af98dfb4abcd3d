// The high-level math calls. Without `tmp`, a call takes its scratch from the unallocated Unified Buffer.
#pragma once

#include "functions.h"
#include "vector.h"

namespace AscendC {

// The four forms of a call: with and without scratch, with and without a count.
#define CHECKER_FORMS(Name, a, b, size, ...)                                                         \
  template <class T, bool isReuseSource = false>                                                     \
  void Name(const LocalTensor<T>& dst, __VA_ARGS__, const LocalTensor<uint8_t>& tmp, int64_t count,  \
            CHECKER_SITE) {                                                                          \
    checker::math(CHECKER_CALL, dst.view, a, b, &tmp.view, count, isReuseSource);                    \
  }                                                                                                  \
  template <class T, bool isReuseSource = false>                                                     \
  void Name(const LocalTensor<T>& dst, __VA_ARGS__, const LocalTensor<uint8_t>& tmp, CHECKER_SITE) { \
    checker::math(CHECKER_CALL, dst.view, a, b, &tmp.view, size.GetSize(), isReuseSource);           \
  }                                                                                                  \
  template <class T, bool isReuseSource = false>                                                     \
  void Name(const LocalTensor<T>& dst, __VA_ARGS__, int64_t count, CHECKER_SITE) {                   \
    checker::math(CHECKER_CALL, dst.view, a, b, nullptr, count, isReuseSource);                      \
  }                                                                                                  \
  template <class T, bool isReuseSource = false>                                                     \
  void Name(const LocalTensor<T>& dst, __VA_ARGS__, CHECKER_SITE) {                                  \
    checker::math(CHECKER_CALL, dst.view, a, b, nullptr, size.GetSize(), isReuseSource);             \
  }

#define CHECKER_FUNCTION(Name, ...) CHECKER_FORMS(Name, {&x.view}, {}, x, const LocalTensor<T>& x)
CHECKER_FUNCTIONS(CHECKER_FUNCTION)

CHECKER_FORMS(Power, {&x.view}, {&y.view}, x, const LocalTensor<T>& x, const LocalTensor<T>& y)
CHECKER_FORMS(Power, {&x.view}, checker::scalar(&y), x, const LocalTensor<T>& x, const T& y)
CHECKER_FORMS(Power, checker::scalar(&x), {&y.view}, y, const T& x, const LocalTensor<T>& y)
CHECKER_FORMS(Fmod, {&x.view}, {&y.view}, x, const LocalTensor<T>& x, const LocalTensor<T>& y)

template <class T>
void ArithProgression(const LocalTensor<T>& dst, T start, T step, int64_t count, CHECKER_SITE) {
  checker::count_from(CHECKER_CALL, checker::first(count), {&dst.view}, &start, &step);
}
template <class T>
void Arange(const LocalTensor<T>& dst, T start, T step, int64_t count, CHECKER_SITE) {
  checker::count_from(CHECKER_CALL, checker::first(count), {&dst.view}, &start, &step);
}

}  // namespace AscendC
