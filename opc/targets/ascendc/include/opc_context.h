// Between the framework's contexts and an operator's shape rule.
#pragma once

#include <cstdio>

#include "opc/shape_rule.h"
#include "opc_search.h"
#include "register/op_def_registry.h"
#include "tiling/platform/platform_ascendc.h"

namespace opc_tile {

inline ge::graphStatus refuse(const char* op, const char* reason) {
  std::fprintf(stderr, "%s: %s\n", op, reason);
  return ge::GRAPH_FAILED;
}

inline opc::Dims dims_of(const gert::Shape& shape) {
  opc::Dims dims;
  for (size_t axis = 0; axis < shape.GetDimNum(); ++axis) dims.push_back(shape.GetDim(axis));
  return dims;
}

// Each of these reads `count` inputs, and says whether all were there.
inline bool read_inputs(const gert::TilingContext& context, opc::Operand* inputs, size_t count) {
  for (size_t k = 0; k < count; ++k) {
    if (!context.GetInputShape(k) || !context.GetInputDesc(k)) return false;
    inputs[k].dims = dims_of(context.GetInputShape(k)->GetStorageShape());
    inputs[k].type = context.GetInputDesc(k)->GetDataType();
    if (opc::element_count(inputs[k].dims) < 0) return false;
  }
  return true;
}

inline bool read_inputs(const gert::InferShapeContext& context, opc::Operand* inputs, size_t count) {
  for (size_t k = 0; k < count; ++k) {
    if (!context.GetInputShape(k)) return false;
    inputs[k].dims = dims_of(*context.GetInputShape(k));
  }
  return true;
}

inline void read_inputs(const gert::InferDataTypeContext& context, opc::Operand* inputs, size_t count) {
  for (size_t k = 0; k < count; ++k) inputs[k].type = context.GetInputDataType(k);
}

// An attribute that is not given keeps its default.
template <class T>
void read_attribute(const gert::RuntimeAttrs* attributes, size_t position, T& value) {
  if (const T* given = attributes ? attributes->GetAttrPointer<T>(position) : nullptr) value = *given;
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

inline Machine machine_of(const gert::TilingContext& context) {
  // The vendor's calls keep the last 8 KiB for themselves.
  constexpr i64 reserved_bytes = 8192;
  const platform_ascendc::PlatformAscendC platform(context.GetPlatformInfo());
  uint64_t bytes = 0;
  platform.GetCoreMemSize(platform_ascendc::CoreMemType::UB, bytes);
  return {size_max(platform.GetCoreNumAiv(), 1), i64(bytes) - reserved_bytes};
}

template <class Tiling>
ge::graphStatus commit(const char* op, gert::TilingContext& context, const Machine& machine,
                       const Choice<Tiling>& choice) {
  if (choice.key < 0) return refuse(op, "no tile of these shapes fits the Unified Buffer");
  Tiling* data = context.GetTilingData<Tiling>();
  size_t* workspace = context.GetWorkspaceSizes(1);
  if (!data || !workspace) return refuse(op, "the context has no room for the tiling data");
  *data = choice.tiling;
  workspace[0] = 0;
  context.SetTilingKey(uint64_t(choice.key));
  context.SetBlockDim(uint32_t(size_max(size_min(choice.tiles, machine.cores), 1)));
  return ge::GRAPH_SUCCESS;
}

}  // namespace opc_tile
