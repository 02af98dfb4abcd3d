// LocalTensor and GlobalTensor.
#pragma once

#include "scalars.h"

#ifndef K_MAX_SHAPE_DIM
#define K_MAX_SHAPE_DIM 8
#endif

namespace checker {

// What a LocalTensor takes of a core's stack while it is in scope: its address, and two shapes.
struct StackShare {
  static constexpr int64_t BYTES = 32 + 8 * K_MAX_SHAPE_DIM;
  StackShare() { take_stack(BYTES); }
  StackShare(const StackShare&) : StackShare() {}
  StackShare& operator=(const StackShare&) = default;
  ~StackShare() { take_stack(-BYTES); }
};

// An operator cannot have a default argument, so its index carries the place of the call.
struct Index {
  int64_t value;
  Site site;
  template <class T>
  Index(T value, Site site = here()) : value(static_cast<int64_t>(value)), site(site) {}
};

// What `tensor(i)` gives: it reads or writes when it is used.
template <class T, class View>
struct Element {
  View view;
  Index index;
  operator T() const {
    T value;
    get_value({"operator()", index.site}, view, index.value, &value, sizeof(T));
    return value;
  }
  void operator=(T value) const {
    set_value({"operator()", index.site}, view, index.value, &value, sizeof(T));
  }
  void operator=(const Element& other) const { *this = T(other); }
};

}  // namespace checker

namespace AscendC {

enum class TPosition : uint8_t {
  GM,
  VECIN,
  VECOUT,
  VECCALC,
  LCM = VECCALC,
  A1,
  B1,
  C1,
  A2,
  B2,
  CO1,
  C2,
  MAX
};
using QuePosition = TPosition;
enum class Hardware : uint8_t { UB, L1, L0A, L0B, L0C, BIAS, GM };
enum class CacheMode : uint8_t { CACHE_MODE_DISABLE, CACHE_MODE_NORMAL };
enum class CacheLine : uint8_t { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum class DcciDst : uint8_t { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };

constexpr checker::Memory memory_of(TPosition position) {
  if (position < TPosition::A1) return checker::UB;
  return position < TPosition::A2 ? checker::L1
                                  : checker::Memory(checker::L0A + int(position) - int(TPosition::A2));
}

template <class T>
class LocalTensor {
 public:
  using PrimType = T;
  checker::Local view;

  LocalTensor() {}
  explicit LocalTensor(const checker::Local& view) : view(view) {}
  LocalTensor(TPosition position, uint32_t address, uint32_t count, CHECKER_SITE)
      : view(checker::place_tensor({"LocalTensor", site}, memory_of(position), checker::type_of<T>, address,
                                   count * sizeof(T))) {}

  T GetValue(int64_t index, CHECKER_SITE) const {
    T value;
    checker::get_value(CHECKER_CALL, view, index, &value, sizeof(T));
    return value;
  }
  template <class Value>
  void SetValue(int64_t index, Value given, CHECKER_SITE) const {
    T value = static_cast<T>(given);
    checker::set_value(CHECKER_CALL, view, index, &value, sizeof(T));
  }
  checker::Element<T, checker::Local> operator()(checker::Index index) const { return {view, index}; }
  LocalTensor operator[](int64_t offset) const {
    LocalTensor rest(view);
    rest.view.begin += offset * int64_t(sizeof(T));
    rest.view.is_slot = false;
    return rest;
  }
  template <class U>
  LocalTensor<U> ReinterpretCast() const {
    LocalTensor<U> other(view);
    other.view.type = checker::type_of<U>;
    return other;
  }
  uint32_t GetSize() const { return size_ >= 0 ? size_ : (view.end - view.begin) / sizeof(T); }
  uint32_t GetLength() const { return GetSize() * sizeof(T); }
  void SetSize(uint32_t count) { size_ = count; }
  T* GetPhyAddr(uint32_t offset = 0) const {
    return reinterpret_cast<T*>(checker::address_of(view)) + offset;
  }
  void SetUserTag(int32_t tag) { tag_ = tag; }
  int32_t GetUserTag() const { return tag_; }

 private:
  int64_t size_ = -1;
  int32_t tag_ = 0;
  checker::StackShare stack_;
};

template <class T>
class GlobalTensor {
 public:
  using PrimType = T;
  checker::Global view;

  void SetGlobalBuffer(T* buffer) {
    view = {(uint8_t*)buffer, (uint8_t*)buffer, nullptr, checker::type_of<T>};
  }
  void SetGlobalBuffer(T* buffer, uint64_t count) {
    SetGlobalBuffer(buffer);
    view.end = view.begin + count * sizeof(T);
  }
  T GetValue(int64_t index, CHECKER_SITE) const {
    T value;
    checker::get_value(CHECKER_CALL, view, index, &value, sizeof(T));
    return value;
  }
  void SetValue(int64_t index, T value, CHECKER_SITE) const {
    checker::set_value(CHECKER_CALL, view, index, &value, sizeof(T));
  }
  checker::Element<T, checker::Global> operator()(checker::Index index) const { return {view, index}; }
  GlobalTensor operator[](int64_t offset) const {
    GlobalTensor rest = *this;
    rest.view.begin += offset * int64_t(sizeof(T));
    return rest;
  }
  template <class U>
  GlobalTensor<U> ReinterpretCast() const {
    return {{view.origin, view.begin, view.end, checker::type_of<U>}};
  }
  uint64_t GetSize(CHECKER_SITE) const {
    if (!view.end) checker::stop(CHECKER_CALL, "uninitialised", "SetGlobalBuffer was given no length");
    return (view.end - view.begin) / sizeof(T);
  }
  T* GetPhyAddr(uint64_t offset = 0) const { return reinterpret_cast<T*>(view.begin) + offset; }
  template <auto... options>
  void SetL2CacheHint(CacheMode) {}
};

template <Hardware hardware = Hardware::UB>
class LocalMemAllocator {
 public:
  uint32_t GetCurAddr() const { return top_; }
  template <class T>
  LocalTensor<T> Alloc(uint32_t count, CHECKER_SITE) {
    LocalTensor<T> tensor(checker::place_tensor(CHECKER_CALL, checker::Memory(hardware), checker::type_of<T>,
                                                top_, count * sizeof(T)));
    top_ += AlignUp(count * sizeof(T), ONE_BLK_SIZE);
    return tensor;
  }
  template <class T, uint32_t count>
  LocalTensor<T> Alloc(CHECKER_SITE) {
    return Alloc<T>(count, site);
  }
  template <TPosition, class T>
  LocalTensor<T> Alloc(uint32_t count, CHECKER_SITE) {
    return Alloc<T>(count, site);
  }
  template <TPosition, class T, uint32_t count>
  LocalTensor<T> Alloc(CHECKER_SITE) {
    return Alloc<T>(count, site);
  }

 private:
  uint32_t top_ = 0;
};

// Scalar stores reach memory at once here. The runtime checks what the cache could lose: a shared line.
template <class T, CacheLine, DcciDst = DcciDst::CACHELINE_OUT>
void DataCacheCleanAndInvalid(const GlobalTensor<T>&) {}

template <class Tensor>
void DumpTensor(const Tensor& tensor, uint32_t tag, uint32_t count, CHECKER_SITE) {
  checker::dump(CHECKER_CALL, tensor.view, tag, count);
}

}  // namespace AscendC
