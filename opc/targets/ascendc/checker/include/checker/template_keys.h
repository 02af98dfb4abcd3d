// Tiling keys that stand for the template arguments of a kernel. The host declares them, and the build
// decodes a key.
#pragma once

#ifdef __CCE_AICORE__

#define ASCENDC_TPL_ARGS_DECL(...)
#define ASCENDC_TPL_SEL(...)

#else

#include "graph.h"

namespace checker {

// The values of a UINT start with their mode, and are encoded by position. The others are encoded as they
// are.
struct KeyField {
  const char *name, *kind;
  int bits;
  List<uint64_t> values;
};
using KeyFields = List<KeyField>;

const KeyFields& declare_key(const char* op, const KeyFields&);
bool select_keys(const KeyFields& declared, const List<KeyFields>& selections);
uint64_t encode_key(const KeyFields& declared, const List<uint64_t>& arguments);

}  // namespace checker

#define CHECKER_KEY_FIELD(name, kind, bits, ...) \
  ::checker::KeyField {                          \
    name, kind, bits, { __VA_ARGS__ }            \
  }
#define ASCENDC_TPL_UINT_DECL(name, bits, ...) CHECKER_KEY_FIELD(#name, "uint", bits, __VA_ARGS__)
#define ASCENDC_TPL_BOOL_DECL(name, ...) CHECKER_KEY_FIELD(#name, "value", 1, __VA_ARGS__)
#define ASCENDC_TPL_DTYPE_DECL(name, ...) CHECKER_KEY_FIELD(#name, "value", 8, __VA_ARGS__)
#define ASCENDC_TPL_DATATYPE_DECL(name, ...) CHECKER_KEY_FIELD(#name, "type", 8, __VA_ARGS__)
#define ASCENDC_TPL_FORMAT_DECL ASCENDC_TPL_DTYPE_DECL
#define ASCENDC_TPL_UINT_SEL(name, ...) ASCENDC_TPL_UINT_DECL(name, 0, __VA_ARGS__)
#define ASCENDC_TPL_BOOL_SEL ASCENDC_TPL_BOOL_DECL
#define ASCENDC_TPL_DTYPE_SEL ASCENDC_TPL_DTYPE_DECL
#define ASCENDC_TPL_DATATYPE_SEL ASCENDC_TPL_DATATYPE_DECL
#define ASCENDC_TPL_FORMAT_SEL ASCENDC_TPL_DTYPE_DECL
#define ASCENDC_TPL_KERNEL_TYPE_SEL(...) CHECKER_KEY_FIELD("", "value", 0, 0)
#define ASCENDC_TPL_TILING_STRUCT_SEL(...) CHECKER_KEY_FIELD("", "value", 0, 0)
#define ASCENDC_TPL_ARGS_DECL(Op, ...) \
  static const auto& checker_key = ::checker::declare_key(#Op, {__VA_ARGS__})
#define ASCENDC_TPL_ARGS_SEL(...) \
  ::checker::KeyFields { __VA_ARGS__ }
#define ASCENDC_TPL_SEL(...) \
  static const bool checker_selected = ::checker::select_keys(checker_key, {__VA_ARGS__})
#define GET_TPL_TILING_KEY(...) ::checker::encode_key(checker_key, {__VA_ARGS__})
#define ASCENDC_TPL_SEL_PARAM(context, ...) context->SetTilingKey(GET_TPL_TILING_KEY(__VA_ARGS__))
#define ASCENDC_TPL_INPUT(index) ::ge::DT_UNDEFINED
#define ASCENDC_TPL_OUTPUT(index) ::ge::DT_UNDEFINED

#endif

enum { ASCENDC_TPL_UI_RANGE, ASCENDC_TPL_UI_LIST, ASCENDC_TPL_UI_MIX };
enum { ASCENDC_TPL_1_BW = 1, ASCENDC_TPL_2_BW = 2, ASCENDC_TPL_4_BW = 4, ASCENDC_TPL_8_BW = 8 };
enum {
  C_DT_FLOAT,
  C_DT_FLOAT16,
  C_DT_INT8,
  C_DT_INT32,
  C_DT_UINT8,
  C_DT_INT16 = 6,
  C_DT_UINT16,
  C_DT_UINT32,
  C_DT_INT64,
  C_DT_UINT64,
  C_DT_DOUBLE,
  C_DT_BOOL,
  C_DT_BF16 = 27,
  C_FORMAT_ND = 2
};
