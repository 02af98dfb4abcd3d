// What a kernel is given: its tensors and attributes.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "cpu_types.h"

namespace aicpu {

class TensorShape {
 public:
  int32_t GetDims() const { return static_cast<int32_t>(dims_.size()); }
  int64_t GetDimSize(int32_t axis) const { return axis >= 0 && axis < GetDims() ? dims_[axis] : 0; }
  std::vector<int64_t> GetDimSizes() const { return dims_; }
  void SetDimSizes(const std::vector<int64_t>& dims) { dims_ = dims; }
  int64_t NumElements() const;
  Format GetFormat() const { return FORMAT_ND; }

 private:
  std::vector<int64_t> dims_;
};

class Tensor {
 public:
  Tensor();
  std::shared_ptr<TensorShape> GetTensorShape() const { return shape_; }
  DataType GetDataType() const { return type_; }
  void SetDataType(DataType type) { type_ = type; }
  void* GetData() const { return data_; }
  void SetData(void* data) { data_ = data; }
  uint64_t GetDataSize() const { return bytes_; }
  void SetDataSize(uint64_t bytes) { bytes_ = bytes; }
  int64_t NumElements() const { return shape_->NumElements(); }
  int64_t CalcDataSizeByShape() const;

 private:
  std::shared_ptr<TensorShape> shape_;
  DataType type_ = DT_UNDEFINED;
  void* data_ = nullptr;
  uint64_t bytes_ = 0;
};

// Reading it as another kind than it was set gives zero, as on the device.
class AttrValue {
 public:
  int64_t GetInt() const { return int_; }
  float GetFloat() const { return float_; }
  bool GetBool() const { return bool_; }
  std::vector<int64_t> GetListInt() const { return ints_; }
  std::vector<float> GetListFloat() const { return floats_; }
  void SetListInt(const std::vector<int64_t>& list) { ints_ = list; }
  void SetListFloat(const std::vector<float>& list) { floats_ = list; }
  void SetInt(int64_t value) { int_ = value; }
  void SetFloat(float value) { float_ = value; }
  void SetBool(bool value) { bool_ = value; }

 private:
  int64_t int_ = 0;
  float float_ = 0;
  bool bool_ = false;
  std::vector<int64_t> ints_;
  std::vector<float> floats_;
};

struct NodeDef;

// The node must outlive its context.
class CpuKernelContext {
 public:
  explicit CpuKernelContext(DeviceType) {}
  CpuKernelContext(const CpuKernelContext&) = delete;
  uint32_t Init(NodeDef* node);
  std::string GetOpType() const;
  uint32_t GetInputsSize() const;
  uint32_t GetOutputsSize() const;
  // Each gives null if there is none such.
  Tensor* Input(uint32_t index) const;
  Tensor* Output(uint32_t index) const;
  AttrValue* GetAttr(std::string name) const;

 private:
  NodeDef* node_ = nullptr;
};

}  // namespace aicpu
