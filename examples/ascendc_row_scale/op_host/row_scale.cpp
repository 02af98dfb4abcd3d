#include <cstdio>

#include "../op_kernel/row_scale_tiling.h"
#include "register/op_def_registry.h"
#include "tiling/platform/platform_ascendc.h"

namespace optiling {

static ge::graphStatus Tile(gert::TilingContext* context) {
  const gert::Shape& shape = context->GetInputShape(0)->GetStorageShape();
  if (shape.GetDimNum() != 2) {
    fprintf(stderr, "x must have two axes\n");
    return ge::GRAPH_FAILED;
  }
  uint32_t cores = platform_ascendc::PlatformAscendC(context->GetPlatformInfo()).GetCoreNumAiv();
  RowScaleTiling* tiling = context->GetTilingData<RowScaleTiling>();
  tiling->rows = shape.GetDim(0);
  tiling->columns = shape.GetDim(1);
  tiling->rowsPerCore = tiling->rows > cores ? (tiling->rows + cores - 1) / cores : 1;
  tiling->epsilon = *context->GetAttrs()->GetFloat(0);
  context->SetBlockDim(tiling->rows ? (tiling->rows + tiling->rowsPerCore - 1) / tiling->rowsPerCore : 1);
  context->GetWorkspaceSizes(1)[0] = 0;
  return ge::GRAPH_SUCCESS;
}

}  // namespace optiling

namespace ops {

static ge::graphStatus InferShape(gert::InferShapeContext* context) {
  *context->GetOutputShape(0) = *context->GetInputShape(0);
  return ge::GRAPH_SUCCESS;
}

static ge::graphStatus InferDataType(gert::InferDataTypeContext* context) {
  return context->SetOutputDataType(0, context->GetInputDataType(0));
}

class RowScale : public OpDef {
 public:
  explicit RowScale(const char* name) : OpDef(name) {
    Input("x").ParamType(REQUIRED).DataType({ge::DT_FLOAT}).Format({ge::FORMAT_ND}).AutoContiguous();
    Output("y").ParamType(REQUIRED).DataType({ge::DT_FLOAT}).Format({ge::FORMAT_ND});
    Attr("epsilon").AttrType(OPTIONAL).Float(1e-6f);
    SetInferShape(InferShape).SetInferDataType(InferDataType);
    AICore().SetTiling(optiling::Tile).AddConfig("ascend910b").AddConfig("ascend310p");
  }
};

OP_ADD(RowScale);

}  // namespace ops
