// The host's shapes, tensors and attributes, and the contexts of tiling and inference.
//
// Standard containers cost more to compile than a whole operator, so these classes take any container and
// hold their own. A file that needs the standard headers is built again with them, and with
// CHECKER_STANDARD_HEADERS.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <initializer_list>

namespace checker {

template <class T>
class List {
 public:
  List() {}
  List(std::initializer_list<T> items) {
    for (const T& item : items) push_back(item);
  }
  List(const List& items) {
    for (const T& item : items) push_back(item);
  }
  template <class Container, class = decltype(Container().size())>
  List(const Container& items) {
    for (const auto& item : items) push_back(item);
  }
  List& operator=(const List& items) {
    if (this != &items) size_ = 0;
    for (size_t i = size_; i < items.size_; ++i) push_back(items[i]);
    return *this;
  }
  ~List() { delete[] items_; }
  void push_back(const T& item) {
    T* grown = new T[size_ + 1];
    for (size_t i = 0; i < size_; ++i) grown[i] = items_[i];
    grown[size_++] = item;
    delete[] items_;
    items_ = grown;
  }
  size_t size() const { return size_; }
  T* begin() const { return items_; }
  T* end() const { return items_ + size_; }
  T& operator[](size_t i) const { return items_[i]; }
  T* at(size_t i) const { return i < size_ ? items_ + i : nullptr; }

 private:
  T* items_ = nullptr;
  size_t size_ = 0;
};

}  // namespace checker

namespace fe {
class PlatFormInfos;
}

namespace ge {

using graphStatus = uint32_t;
constexpr graphStatus GRAPH_SUCCESS = 0, GRAPH_FAILED = 0xFFFFFFFF, GRAPH_PARAM_INVALID = 50331649;
constexpr graphStatus SUCCESS = 0, FAILED = 0xFFFFFFFF;
constexpr int64_t UNKNOWN_DIM = -1, UNKNOWN_DIM_NUM = -2;

enum DataType {
  DT_FLOAT,
  DT_FLOAT16,
  DT_INT8,
  DT_INT32,
  DT_UINT8,
  DT_INT16 = 6,
  DT_UINT16,
  DT_UINT32,
  DT_INT64,
  DT_UINT64,
  DT_DOUBLE,
  DT_BOOL,
  DT_STRING,
  DT_COMPLEX64 = 16,
  DT_COMPLEX128,
  DT_BF16 = 27,
  DT_UNDEFINED,
  DT_INT4
};
enum Format { FORMAT_NCHW, FORMAT_NHWC, FORMAT_ND, FORMAT_NC1HWC0, FORMAT_FRACTAL_Z, FORMAT_FRACTAL_NZ = 29 };

int GetSizeByDataType(DataType);
inline int64_t GetSizeInBytes(int64_t count, DataType type) { return count * GetSizeByDataType(type); }

struct TypeUtils {
  static bool GetDataTypeLength(DataType type, uint32_t& bytes) {
    return int(bytes = GetSizeByDataType(type)) > 0;
  }
};

class Shape {
 public:
  Shape() {}
  explicit Shape(const checker::List<int64_t>& dims) : dims_(dims) {}
  size_t GetDimNum() const { return dims_.size(); }
  int64_t GetDim(size_t i) const { return i < dims_.size() ? dims_[i] : 0; }
  int64_t GetShapeSize() const {
    int64_t size = dims_.size() > 0;
    for (int64_t dim : dims_) size *= dim;
    return size;
  }
#ifdef CHECKER_STANDARD_HEADERS
  std::vector<int64_t> GetDims() const { return {dims_.begin(), dims_.end()}; }
#endif

 private:
  checker::List<int64_t> dims_;
};

}  // namespace ge

namespace gert {

class Shape {
 public:
  static constexpr size_t kMaxDimNum = 25;
  static constexpr int64_t kInvalidDimValue = INT64_MIN;
  Shape() {}
  Shape(std::initializer_list<int64_t> dims) {
    for (int64_t dim : dims) AppendDim(dim);
  }
  size_t GetDimNum() const { return rank_; }
  void SetDimNum(size_t rank) { rank_ = rank; }
  int64_t GetDim(size_t i) const { return i < kMaxDimNum ? dims_[i] : kInvalidDimValue; }
  void SetDim(size_t i, int64_t size) {
    if (i >= kMaxDimNum) return;
    dims_[i] = size;
    if (i >= rank_) rank_ = i + 1;
  }
  Shape& AppendDim(int64_t size) { return SetDim(rank_, size), *this; }
  bool IsScalar() const { return rank_ == 0; }
  void SetScalar() { rank_ = 0; }
  int64_t GetShapeSize() const;
  const int64_t& operator[](size_t i) const { return dims_[i]; }
  int64_t& operator[](size_t i) { return dims_[i]; }
  bool operator==(const Shape& other) const {
    return rank_ == other.rank_ && !memcmp(dims_, other.dims_, 8 * rank_);
  }
  bool operator!=(const Shape& other) const { return !(*this == other); }

 private:
  size_t rank_ = 0;
  int64_t dims_[kMaxDimNum] = {};
};

struct StorageShape {
  Shape shape;
  const Shape& GetOriginShape() const { return shape; }
  const Shape& GetStorageShape() const { return shape; }
  const Shape& GetShape() const { return shape; }
};

struct StorageFormat {
  ge::Format GetOriginFormat() const { return ge::FORMAT_ND; }
  ge::Format GetStorageFormat() const { return ge::FORMAT_ND; }
};

// `data` is set only for an input that is declared with ValueDepend: the others are on the device.
struct Tensor : StorageFormat {
  StorageShape storage;
  ge::DataType type = ge::DT_UNDEFINED;
  const void* data = nullptr;
  bool is_absent = false;
  ge::DataType GetDataType() const { return type; }
  const StorageFormat& GetFormat() const { return *this; }
  const StorageShape& GetShape() const { return storage; }
  const Shape& GetOriginShape() const { return storage.shape; }
  const Shape& GetStorageShape() const { return storage.shape; }
  int64_t GetShapeSize() const { return storage.shape.GetShapeSize(); }
  size_t GetSize() const { return GetShapeSize() * ge::GetSizeByDataType(type); }
  const void* GetAddr() const { return data; }
  template <class T> const T* GetData() const { return static_cast<const T*>(data); }
};
using CompileTimeTensorDesc = Tensor;

struct ContinuousVector {
  size_t size;
  const void* data;
  size_t GetSize() const { return size; }
  const void* GetData() const { return data; }
};

template <class T>
struct TypedContinuousVector : ContinuousVector {
  const T* GetData() const { return static_cast<const T*>(data); }
};

struct RuntimeAttrs {
  size_t count = 0;
  const void* const* values = nullptr;
  size_t GetAttrNum() const { return count; }
  template <class T> const T* GetAttrPointer(size_t i) const {
    return i < count ? static_cast<const T*>(values[i]) : nullptr;
  }
  const int64_t* GetInt(size_t i) const { return GetAttrPointer<int64_t>(i); }
  const float* GetFloat(size_t i) const { return GetAttrPointer<float>(i); }
  const bool* GetBool(size_t i) const { return GetAttrPointer<bool>(i); }
  const char* GetStr(size_t i) const { return GetAttrPointer<char>(i); }
  const TypedContinuousVector<int64_t>* GetListInt(size_t i) const {
    return GetAttrPointer<TypedContinuousVector<int64_t>>(i);
  }
  const TypedContinuousVector<float>* GetListFloat(size_t i) const {
    return GetAttrPointer<TypedContinuousVector<float>>(i);
  }
};

struct TilingData {
  size_t capacity = 0, size = 0;
  uint8_t* data = nullptr;
  size_t GetCapacity() const { return capacity; }
  size_t GetDataSize() const { return size; }
  void SetDataSize(size_t bytes) { size = bytes; }
  void* GetData() const { return data; }
  template <class T>
  ge::graphStatus Append(const T& value) {
    if (size + sizeof(T) > capacity) return ge::GRAPH_FAILED;
    memcpy(data + size, &value, sizeof(T));
    return size += sizeof(T), ge::GRAPH_SUCCESS;
  }
};

struct Node {
  const char* type = "";
  size_t input_count = 0, output_count = 0;
  Tensor *inputs = nullptr, *outputs = nullptr;
  RuntimeAttrs attributes;
};

class ExtendedKernelContext {
 public:
  Node node;
  const char* GetNodeName() const { return node.type; }
  const char* GetNodeType() const { return node.type; }
  size_t GetComputeNodeInputNum() const { return node.input_count; }
  size_t GetComputeNodeOutputNum() const { return node.output_count; }
  const RuntimeAttrs* GetAttrs() const { return &node.attributes; }
  const Tensor* GetInputDesc(size_t i) const {
    return i < node.input_count && !node.inputs[i].is_absent ? node.inputs + i : nullptr;
  }
  const Tensor* GetOutputDesc(size_t i) const { return i < node.output_count ? node.outputs + i : nullptr; }
  const Tensor* GetOptionalInputDesc(size_t i) const { return GetInputDesc(i); }
  const Tensor* GetRequiredInputDesc(size_t i) const { return GetInputDesc(i); }
  const Tensor* GetInputTensor(size_t i) const { return GetInputDesc(i); }
  const Tensor* GetOptionalInputTensor(size_t i) const { return GetInputDesc(i); }
  const Tensor* GetRequiredInputTensor(size_t i) const { return GetInputDesc(i); }
};

class InferShapeContext : public ExtendedKernelContext {
 public:
  const Shape* GetInputShape(size_t i) const {
    return GetInputDesc(i) ? &node.inputs[i].storage.shape : nullptr;
  }
  const Shape* GetOptionalInputShape(size_t i) const { return GetInputShape(i); }
  const Shape* GetRequiredInputShape(size_t i) const { return GetInputShape(i); }
  Shape* GetOutputShape(size_t i) { return GetOutputDesc(i) ? &node.outputs[i].storage.shape : nullptr; }
};

class InferDataTypeContext : public ExtendedKernelContext {
 public:
  ge::DataType GetInputDataType(size_t i) const {
    return GetInputDesc(i) ? node.inputs[i].type : ge::DT_UNDEFINED;
  }
  ge::DataType GetOptionalInputDataType(size_t i) const { return GetInputDataType(i); }
  ge::DataType GetRequiredInputDataType(size_t i) const { return GetInputDataType(i); }
  ge::DataType GetOutputDataType(size_t i) const {
    return GetOutputDesc(i) ? node.outputs[i].type : ge::DT_UNDEFINED;
  }
  ge::graphStatus SetOutputDataType(size_t i, ge::DataType type) {
    return GetOutputDesc(i) ? (node.outputs[i].type = type, ge::GRAPH_SUCCESS) : ge::GRAPH_FAILED;
  }
};

class TilingContext : public ExtendedKernelContext {
 public:
  struct Plan {
    TilingData data;
    uint64_t key = 0;
    uint32_t blocks = 0;
    size_t workspaces[16] = {};
    // Where the number of blocks was set.
    const char* file = nullptr;
    int line = 0;
  } plan;

  const StorageShape* GetInputShape(size_t i) const {
    return GetInputDesc(i) ? &node.inputs[i].storage : nullptr;
  }
  const StorageShape* GetOptionalInputShape(size_t i) const { return GetInputShape(i); }
  const StorageShape* GetRequiredInputShape(size_t i) const { return GetInputShape(i); }
  const StorageShape* GetOutputShape(size_t i) const {
    return GetOutputDesc(i) ? &node.outputs[i].storage : nullptr;
  }
  fe::PlatFormInfos* GetPlatformInfo() const { return (fe::PlatFormInfos*)this; }
  TilingData* GetRawTilingData() { return &plan.data; }
  template <class T>
  T* GetTilingData() {
    return sizeof(T) > plan.data.capacity ? nullptr : (plan.data.size = sizeof(T), (T*)plan.data.data);
  }
  size_t* GetWorkspaceSizes(size_t count) { return count <= 16 ? plan.workspaces : nullptr; }
  uint64_t GetTilingKey() const { return plan.key; }
  ge::graphStatus SetTilingKey(uint64_t key) { return plan.key = key, ge::GRAPH_SUCCESS; }
  uint32_t GetBlockDim() const { return plan.blocks; }
  ge::graphStatus SetBlockDim(uint32_t blocks, const char* file = __builtin_FILE(),
                              int line = __builtin_LINE()) {
    return plan.blocks = blocks, plan.file = file, plan.line = line, ge::GRAPH_SUCCESS;
  }
  ge::graphStatus SetSimdNumBlocks(uint32_t blocks, const char* file = __builtin_FILE(),
                                   int line = __builtin_LINE()) {
    return SetBlockDim(blocks, file, line);
  }
  ge::graphStatus SetScheduleMode(uint32_t) { return ge::GRAPH_SUCCESS; }
};

class TilingParseContext : public ExtendedKernelContext {};

}  // namespace gert
