// Between PyTorch's tensors and an operator's shape rule.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <torch/library.h>

#include <optional>

#include "shape_rule.h"

namespace opc {

// Each of PyTorch's types with Ascend's code for it.
inline const std::vector<std::pair<at::ScalarType, i32>>& type_codes() {
  static const std::vector<std::pair<at::ScalarType, i32>> codes = {
      {at::kFloat, 0}, {at::kHalf, 1}, {at::kChar, 2},    {at::kInt, 3},   {at::kByte, 4},      {at::kShort, 6}, {at::kUInt16, 7},
      {at::kUInt32, 8}, {at::kLong, 9}, {at::kUInt64, 10}, {at::kDouble, 11}, {at::kBool, 12}, {at::kBFloat16, 27}};
  return codes;
}

inline at::TensorOptions options_of(const Operand& output, c10::Device device) {
  for (const auto& [type, code] : type_codes()) {
    if (code == output.type) return at::TensorOptions(type).device(device);
  }
  TORCH_CHECK(false, "PyTorch has no type for the code ", output.type);
}

// A symbolic size is unknown to the rule if the caller `keeps_symbols`. Otherwise it is fixed to its present value.
inline Operand operand(const at::Tensor& tensor, bool keeps_symbols) {
  Operand found = {{}, -1};
  for (const c10::SymInt& size : tensor.sym_sizes()) {
    found.dims.push_back(keeps_symbols ? size.maybe_as_int().value_or(-1) : size.guard_int(__FILE__, __LINE__));
  }
  for (const auto& [type, code] : type_codes()) {
    if (type == tensor.scalar_type()) found.type = code;
  }
  return found;
}

inline Operand operand(const std::optional<at::Tensor>& tensor, bool keeps_symbols) {
  return tensor && tensor->defined() ? operand(*tensor, keeps_symbols) : absent();
}

inline Operand operand(at::IntArrayRef list, bool) { return {{i64(list.size())}, 9, list.data()}; }

inline int64_t bits_of(double number) {
  int64_t bits;
  memcpy(&bits, &number, sizeof(bits));
  return bits;
}

}  // namespace opc
