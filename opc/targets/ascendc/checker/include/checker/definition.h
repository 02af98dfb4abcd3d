// OpDef, and the registration of an operator and its host functions.
#pragma once

#include "graph.h"

namespace checker {

struct HostFunctions {
  uint32_t (*tiling)(gert::TilingContext*) = nullptr;
  uint32_t (*infer_shape)(gert::InferShapeContext*) = nullptr;
  uint32_t (*infer_type)(gert::InferDataTypeContext*) = nullptr;

  HostFunctions& Tiling(decltype(tiling) function, size_t = 0) { return tiling = function, *this; }
  HostFunctions& InferShape(decltype(infer_shape) function) { return infer_shape = function, *this; }
  HostFunctions& InferDataType(decltype(infer_type) function) { return infer_type = function, *this; }
  template <class CompileInfo>
  HostFunctions& TilingParse(uint32_t (*)(gert::TilingParseContext*)) {
    return *this;
  }
};

HostFunctions& host_functions(const char* op);
const char* kept(const char* text);

}  // namespace checker

namespace ops {

enum Option { IGNORE, OPTIONAL, REQUIRED, DYNAMIC };
enum class FollowType { ALL, DTYPE, FORMAT, SHAPE };
enum class DependScope { ALL, TILING };

struct OpParamDef {
  const char *name, *follows = nullptr;
  FollowType followed = FollowType::ALL;
  Option option = REQUIRED;
  checker::List<ge::DataType> types;
  size_t formats = 0;
  bool is_type_list = false, is_value_dependent = false, is_zeroed = false, takes_strides = false;

  OpParamDef& ParamType(Option given) { return option = given, *this; }
  OpParamDef& DataType(const checker::List<ge::DataType>& given) { return types = given, *this; }
  OpParamDef& DataTypeList(const checker::List<ge::DataType>& given) {
    return is_type_list = true, DataType(given);
  }
  OpParamDef& Format(const checker::List<ge::Format>& given) { return formats = given.size(), *this; }
  OpParamDef& FormatList(const checker::List<ge::Format>&) { return *this; }
  OpParamDef& UnknownShapeFormat(const checker::List<ge::Format>&) { return *this; }
  OpParamDef& ValueDepend(Option given, DependScope = DependScope::ALL) {
    return takes_strides |= is_value_dependent = given != IGNORE, *this;  // aclnn takes it as a list.
  }
  OpParamDef& Follow(const char* input, FollowType what = FollowType::ALL) {
    return follows = checker::kept(input), followed = what, *this;
  }
  OpParamDef& InitValue(uint64_t value) { return is_zeroed = value == 0, *this; }
  OpParamDef& AutoContiguous() { return takes_strides = true, *this; }
  OpParamDef& IgnoreContiguous() { return takes_strides = true, *this; }
  OpParamDef& Scalar() { return *this; }
};

struct OpAttrDef {
  const char *name, *kind = "int", *text = nullptr;
  bool has_default = false, is_required = false;
  checker::List<int64_t> integers;
  checker::List<float> reals;

  OpAttrDef& AttrType(Option given) { return is_required = given == REQUIRED, *this; }
  OpAttrDef& Int() { return kind = "int", *this; }
  OpAttrDef& Bool() { return kind = "bool", *this; }
  OpAttrDef& Float() { return kind = "float", *this; }
  OpAttrDef& String() { return kind = "string", *this; }
  OpAttrDef& ListInt() { return kind = "list_int", *this; }
  OpAttrDef& ListBool() { return kind = "list_bool", *this; }
  OpAttrDef& ListFloat() { return kind = "list_float", *this; }
  OpAttrDef& Int(int64_t value) { return ListInt({value}).Int(); }
  OpAttrDef& Bool(bool value) { return Int(value).Bool(); }
  OpAttrDef& Float(float value) { return ListFloat({value}).Float(); }
  OpAttrDef& String(const char* value) { return has_default = true, text = checker::kept(value), String(); }
  OpAttrDef& ListInt(const checker::List<int64_t>& values) {
    return has_default = true, integers = values, ListInt();
  }
  OpAttrDef& ListBool(const checker::List<int64_t>& values) { return ListInt(values).ListBool(); }
  OpAttrDef& ListFloat(const checker::List<float>& values) {
    return has_default = true, reals = values, ListFloat();
  }
};

struct OpAICoreConfig {
  const char *soc = nullptr, *file = nullptr, *entry = nullptr;
  // These replace the operator's tensors of the same names on this SoC.
  checker::List<OpParamDef*> tensors;

  OpAICoreConfig(const char* = nullptr) {}
  OpParamDef& Input(const char* name);
  OpParamDef& Output(const char* name) { return Input(name); }
  OpAICoreConfig& DynamicCompileStaticFlag(bool) { return *this; }
  OpAICoreConfig& DynamicFormatFlag(bool) { return *this; }
  OpAICoreConfig& DynamicRankSupportFlag(bool) { return *this; }
  OpAICoreConfig& DynamicShapeSupportFlag(bool) { return *this; }
  OpAICoreConfig& NeedCheckSupportFlag(bool) { return *this; }
  OpAICoreConfig& PrecisionReduceFlag(bool) { return *this; }
  OpAICoreConfig& ExtendCfgInfo(const char* key, const char* value) {
    if (!strcmp(key, "opFile.value")) file = checker::kept(value);
    if (!strcmp(key, "opInterface.value")) entry = checker::kept(value);
    return *this;
  }
};

struct OpAICoreDef {
  checker::HostFunctions* functions;
  checker::List<OpAICoreConfig> configs;
  bool launches_empty = false;

  OpAICoreDef& SetTiling(decltype(functions->tiling) function) { return functions->Tiling(function), *this; }
  OpAICoreDef& AddConfig(const char* soc, OpAICoreConfig config = {}) {
    return config.soc = checker::kept(soc), configs.push_back(config), *this;
  }
  OpAICoreDef& LaunchWithZeroEleOutputTensors(bool launches) { return launches_empty = launches, *this; }
};

class OpDef {
 public:
  struct Parts {
    const char* type;
    checker::List<OpParamDef*> inputs, outputs;
    checker::List<OpAttrDef*> attributes;
    OpAICoreDef core;
  } parts;

  explicit OpDef(const char* type);
  OpParamDef& Input(const char* name);
  OpParamDef& Output(const char* name);
  OpAttrDef& Attr(const char* name);
  OpAICoreDef& AICore() { return parts.core; }
  OpDef& SetInferShape(decltype(checker::HostFunctions::infer_shape) function) {
    return parts.core.functions->InferShape(function), *this;
  }
  OpDef& SetInferDataType(decltype(checker::HostFunctions::infer_type) function) {
    return parts.core.functions->InferDataType(function), *this;
  }
};

}  // namespace ops

namespace checker {
bool add_operator(ops::OpDef*, const char* file, int line);
}

#define OP_ADD(Op, ...) \
  static const bool checker_added_##Op = ::checker::add_operator(new Op(#Op), __FILE__, __LINE__)
#define IMPL_OP(Op) static ::checker::HostFunctions& checker_functions_##Op = ::checker::host_functions(#Op)
#define IMPL_OP_OPTILING(Op) \
  static ::checker::HostFunctions& checker_tiling_##Op = ::checker::host_functions(#Op)
#define IMPL_OP_INFERSHAPE(Op) \
  static ::checker::HostFunctions& checker_infer_##Op = ::checker::host_functions(#Op)
