// A node of a graph, as its verifier and its infer function see it.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include <memory>
#include <utility>
#include <vector>

namespace ge {

using graphStatus = uint32_t;
constexpr graphStatus GRAPH_SUCCESS = 0, GRAPH_FAILED = 0xFFFFFFFF;
constexpr int64_t UNKNOWN_DIM = -1, UNKNOWN_DIM_NUM = -2;

enum DataType {
  DT_FLOAT = 0,
  DT_FLOAT16 = 1,
  DT_INT8 = 2,
  DT_INT32 = 3,
  DT_UINT8 = 4,
  DT_INT16 = 6,
  DT_UINT16 = 7,
  DT_UINT32 = 8,
  DT_INT64 = 9,
  DT_UINT64 = 10,
  DT_DOUBLE = 11,
  DT_BOOL = 12,
  DT_BF16 = 27,
  DT_UNDEFINED = 28,
};

enum Format { FORMAT_NCHW = 0, FORMAT_NHWC = 1, FORMAT_ND = 2 };

// The text must outlive it.
class AscendString {
 public:
  AscendString(const char* text = "") : text_(text) {}
  const char* GetString() const { return text_; }

 private:
  const char* text_;
};

class Shape {
 public:
  Shape() = default;
  explicit Shape(const std::vector<int64_t>& dims) : dims_(dims) {}
  std::vector<int64_t> GetDims() const { return dims_; }
  size_t GetDimNum() const { return dims_.size(); }
  int64_t GetDim(size_t axis) const { return axis < dims_.size() ? dims_[axis] : 0; }

 private:
  std::vector<int64_t> dims_;
};

class TensorDesc {
 public:
  using Ranges = std::vector<std::pair<int64_t, int64_t>>;

  TensorDesc() = default;
  explicit TensorDesc(Shape shape, Format = FORMAT_ND, DataType type = DT_FLOAT) : shape_(shape), type_(type) {}
  Shape GetShape() const { return shape_; }
  void SetShape(const Shape& shape) { shape_ = shape; }
  Shape GetOriginShape() const { return origin_; }
  void SetOriginShape(const Shape& shape) { origin_ = shape; }
  DataType GetDataType() const { return type_; }
  void SetDataType(DataType type) { type_ = type; }
  graphStatus GetShapeRange(Ranges& ranges) const { return ranges = ranges_, GRAPH_SUCCESS; }
  graphStatus SetShapeRange(const Ranges& ranges) { return ranges_ = ranges, GRAPH_SUCCESS; }

 private:
  Shape shape_, origin_;
  DataType type_ = DT_UNDEFINED;
  Ranges ranges_;
};

// The data of a constant input. It does not own them.
class Tensor {
 public:
  Tensor(const void* data = nullptr, size_t bytes = 0) : data_(static_cast<const uint8_t*>(data)), bytes_(bytes) {}
  const uint8_t* GetData() const { return data_; }
  size_t GetSize() const { return bytes_; }

 private:
  const uint8_t* data_;
  size_t bytes_;
};

struct Node;

// Copies refer to the same node.
class Operator {
 public:
  // A node of a registered type, with its attributes at their defaults.
  explicit Operator(const char* type);

  size_t GetInputsSize() const;
  size_t GetOutputsSize() const;
  TensorDesc GetInputDesc(uint32_t index) const;
  TensorDesc GetOutputDesc(uint32_t index) const;
  TensorDesc GetInputDescByName(const char* name) const;
  TensorDesc GetOutputDescByName(const char* name) const;
  graphStatus UpdateInputDesc(const char* name, const TensorDesc& desc);
  graphStatus UpdateOutputDesc(const char* name, const TensorDesc& desc);
  // It succeeds only for an input that is constant, and is named in the attribute "_op_infer_depends".
  graphStatus GetInputConstData(const char* name, Tensor& data) const;

  // Reading fails if the attribute is missing, or of another kind.
  graphStatus GetAttr(const char* name, int64_t& value) const;
  graphStatus GetAttr(const char* name, float& value) const;
  graphStatus GetAttr(const char* name, bool& value) const;
  graphStatus GetAttr(const char* name, std::vector<int64_t>& value) const;
  graphStatus GetAttr(const char* name, std::vector<float>& value) const;
  Operator& SetAttr(const char* name, const std::vector<int64_t>& value);
  Operator& SetAttr(const char* name, const std::vector<float>& value);
  Operator& SetAttr(const char* name, int64_t value);
  Operator& SetAttr(const char* name, int32_t value) { return SetAttr(name, int64_t{value}); }
  Operator& SetAttr(const char* name, float value);
  Operator& SetAttr(const char* name, bool value);
  Operator& SetAttr(const char* name, const std::vector<AscendString>& value);

  // The common verifier holds the inputs to the prototype's types, and asks for its required attributes.
  graphStatus VerifyAllAttr(bool disable_common_verifier = false);
  graphStatus InferShapeAndType();

 private:
  friend Node& NodeOf(Operator& op);
  std::shared_ptr<Node> node_;
};

}  // namespace ge
