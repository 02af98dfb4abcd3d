// Registering an operator's prototype, verifier and infer function.
#pragma once

#include "graph/operator.h"

namespace ge {

using OpInt = int64_t;
using OpFloat = float;
using OpBool = bool;
using OpListInt = std::vector<int64_t>;
using OpListFloat = std::vector<float>;

struct TensorType {
  TensorType(std::initializer_list<DataType> allowed) : types(allowed) {}
  std::vector<DataType> types;
};

// Adds to the prototype of one type.
class Declaration {
 public:
  explicit Declaration(const char* type);
  Declaration& AddInput(const char* name, const TensorType& types, bool is_optional = false);
  Declaration& AddOutput(const char* name, const TensorType& types);
  Declaration& AddAttribute(const char* name, OpInt value);
  Declaration& AddAttribute(const char* name, OpFloat value);
  Declaration& AddAttribute(const char* name, OpBool value);
  Declaration& AddAttribute(const char* name, OpListInt value);
  Declaration& AddAttribute(const char* name, OpListFloat value);
  Declaration& Require(const char* name);
  Declaration& SetVerifier(graphStatus (*function)(Operator&));
  Declaration& SetInfer(graphStatus (*function)(Operator&));
  bool End() { return true; }

 private:
  Node* prototype_;
};

}  // namespace ge

#define REG_OP(type)                                      \
  namespace op {                                          \
  struct type : Operator {                                \
    explicit type(const char* = "") : Operator(#type) {}  \
    explicit type(const Operator& op) : Operator(op) {}   \
  };                                                      \
  }                                                       \
  inline const bool has_prototype_##type = Declaration(#type)
#define INPUT(name, ...) AddInput(#name, __VA_ARGS__)
#define OPTIONAL_INPUT(name, ...) AddInput(#name, __VA_ARGS__, true)
#define OUTPUT(name, ...) AddOutput(#name, __VA_ARGS__)
#define ATTR(name, kind, ...) AddAttribute(#name, Op##kind(__VA_ARGS__))
#define REQUIRED_ATTR(name, kind) Require(#name)
#define OP_END_FACTORY_REG(type) End();

#define IMPLEMT_VERIFIER(type, function) static graphStatus function(op::type op)
#define IMPLEMT_COMMON_INFERFUNC(function) static graphStatus function(Operator& op)
#define VERIFY_FUNC_REG(type, function)                     \
  [[maybe_unused]] static const bool has_verifier_##type = \
      Declaration(#type).SetVerifier([](Operator& node) { return function(op::type(node)); }).End()
#define COMMON_INFER_FUNC_REG(type, function) \
  [[maybe_unused]] static const bool has_infer_##type = Declaration(#type).SetInfer(function).End()
