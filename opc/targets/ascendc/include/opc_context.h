// Between the framework's contexts and an operator's shape rule.
#pragma once

#include "opc/shape_rule.h"
#include "opc_search.h"
#include "register/op_def_registry.h"
#include "tiling/platform/platform_ascendc.h"
#include "utils/log/asc_cpu_log.h"

namespace opc_tile {

inline ge::graphStatus refuse(const char* op, const char* reason) {
  ASC_CPU_LOG_ERROR("%s: %s", op, reason);
  return ge::GRAPH_FAILED;
}

inline opc::Dims dims_of(const gert::Shape& shape) {
  opc::Dims dims;
  for (size_t axis = 0; axis < shape.GetDimNum(); ++axis) dims.push_back(shape.GetDim(axis));
  return dims;
}

// How an input is declared. The shape rule reads the elements of one that is `valued`.
enum class Input { required, optional, valued };

// Each of these reads the inputs, and says whether all were there.
inline bool read_inputs(const gert::TilingContext& context, opc::Operand* inputs, const std::vector<Input>& kinds) {
  // These calls take a place in the prototype. The plain ones count only the inputs that are there.
  for (size_t k = 0; k < kinds.size(); ++k) {
    const bool is_optional = kinds[k] == Input::optional;
    const auto* shape = is_optional ? context.GetOptionalInputShape(k) : context.GetRequiredInputShape(k);
    const auto* desc = is_optional ? context.GetOptionalInputDesc(k) : context.GetRequiredInputDesc(k);
    if (!shape || !desc) {
      if (!is_optional) return false;
      inputs[k] = opc::absent();
      continue;
    }
    inputs[k] = {dims_of(shape->GetStorageShape()), desc->GetDataType()};
    const i64 count = opc::element_count(inputs[k].dims);
    if (kinds[k] == Input::valued && context.GetRequiredInputTensor(k)) inputs[k].data = context.GetRequiredInputTensor(k)->GetAddr();
    if (count < 0 || (kinds[k] == Input::valued && count > 0 && !inputs[k].data)) return false;
  }
  return true;
}

inline bool read_inputs(const gert::InferShapeContext& context, opc::Operand* inputs, const std::vector<Input>& kinds) {
  for (size_t k = 0; k < kinds.size(); ++k) {
    const gert::Shape* shape = kinds[k] == Input::optional ? context.GetOptionalInputShape(k) : context.GetRequiredInputShape(k);
    if (!shape && kinds[k] != Input::optional) return false;
    inputs[k] = shape ? opc::Operand{dims_of(*shape)} : opc::absent();
    if (const gert::Tensor* tensor = kinds[k] == Input::valued ? context.GetRequiredInputTensor(k) : nullptr) {
      inputs[k].type = tensor->GetDataType();
      inputs[k].data = tensor->GetAddr();
    }
  }
  return true;
}

inline void read_inputs(const gert::InferDataTypeContext& context, opc::Operand* inputs, const std::vector<Input>& kinds) {
  for (size_t k = 0; k < kinds.size(); ++k) {
    const bool is_optional = kinds[k] == Input::optional;
    inputs[k].type = is_optional ? context.GetOptionalInputDataType(k) : context.GetRequiredInputDataType(k);
    inputs[k].is_absent = is_optional && inputs[k].type == ge::DT_UNDEFINED;
  }
}

// An attribute that is not given keeps its default.
template <class T>
void read_attribute(const gert::RuntimeAttrs* attributes, size_t position, T& value) {
  if (const T* given = attributes ? attributes->GetAttrPointer<T>(position) : nullptr) value = *given;
}

template <class T>
void read_attribute(const gert::RuntimeAttrs* attributes, size_t position, std::vector<T>& list) {
  const auto* given = attributes ? attributes->GetAttrPointer<gert::TypedContinuousVector<T>>(position) : nullptr;
  if (given) list.assign(given->GetData(), given->GetData() + given->GetSize());
}

// What the tensors hold, each of which must be read or written once.
inline double bytes_in(const opc::Operand* tensors, size_t count) {
  double bytes = 0;
  for (size_t k = 0; k < count; ++k) {
    if (!tensors[k].is_absent) bytes += double(opc::element_count(tensors[k].dims)) * opc::size_of_type(tensors[k].type);
  }
  return bytes;
}

inline bool write_shapes(gert::InferShapeContext& context, const opc::Operand* outputs, size_t count) {
  for (size_t k = 0; k < count; ++k) {
    gert::Shape* shape = context.GetOutputShape(k);
    if (!shape) return false;
    shape->SetDimNum(outputs[k].dims.size());
    for (size_t axis = 0; axis < outputs[k].dims.size(); ++axis) shape->SetDim(axis, outputs[k].dims[axis]);
  }
  return true;
}

// Whether the caller allocated the outputs that the rule gives. aclnn leaves that to the operator.
inline bool has_outputs(const gert::TilingContext& context, const opc::Operand* outputs, size_t count) {
  for (size_t k = 0; k < count; ++k) {
    if (!context.GetOutputShape(k) || !context.GetOutputDesc(k)) return false;
    const opc::Operand given = {dims_of(context.GetOutputShape(k)->GetStorageShape())};
    const bool are_scalars = opc::has_one_element(given) && opc::has_one_element(outputs[k]);
    if (given.dims != outputs[k].dims && !are_scalars) return false;
    if (context.GetOutputDesc(k)->GetDataType() != outputs[k].type) return false;
  }
  return true;
}

// `cores` is the number to use, if it is set by hand.
inline Machine machine_of(const gert::TilingContext& context, i64 cores = 0) {
  // The vendor's calls keep the last 8 KiB for themselves.
  constexpr i64 reserved_bytes = 8192;
  const platform_ascendc::PlatformAscendC platform(context.GetPlatformInfo());
  uint64_t bytes = 0;
  platform.GetCoreMemSize(platform_ascendc::CoreMemType::UB, bytes);
  const i64 most = size_min(size_max(platform.GetCoreNumAiv(), 1), flag_bytes / block_bytes);
  return {cores > 0 ? size_min(cores, most) : most, i64(bytes) - reserved_bytes, cores > 0};
}

inline bool is_soc(const gert::TilingContext& context, platform_ascendc::SocVersion version) {
  return platform_ascendc::PlatformAscendC(context.GetPlatformInfo()).GetSocVersion() == version;
}

// In a kernel that `synchronizes`, all cores must start together.
template <class Choice>
ge::graphStatus commit(const char* op, gert::TilingContext& context, const Choice& choice, bool synchronizes) {
  if (choice.key < 0) return refuse(op, "no tile of these shapes fits the Unified Buffer");
  auto* data = context.GetTilingData<decltype(choice.tiling)>();
  size_t* workspace = context.GetWorkspaceSizes(1);
  if (!data || !workspace) return refuse(op, "the context has no room for the tiling data");
  *data = choice.tiling;
  const platform_ascendc::PlatformAscendC platform(context.GetPlatformInfo());
  workspace[0] = synchronizes ? platform.GetLibApiWorkSpaceSize() + size_t(choice.workspace) : 0;
  if (synchronizes) context.SetScheduleMode(1);
  context.SetTilingKey(uint64_t(choice.key));
  context.SetBlockDim(uint32_t(choice.outcome.cores));
  return ge::GRAPH_SUCCESS;
}

}  // namespace opc_tile
