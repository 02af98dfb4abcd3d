// The Ascend C kernel API, as opc's CPU checker implements it. See docs/ascend-checker.md.
#pragma once

#include "checker/copies.h"
#include "checker/cube.h"
#include "checker/math.h"
#include "checker/movement.h"
#include "checker/pipes.h"
#include "checker/reductions.h"

// Code under this may call `declare_slot` and `next_tile`.
#define OPC_CHECKER 1

// With the older tiling macros, the build declares CheckerTilingData from the host's definition.
#define REGISTER_TILING_DEFAULT(Struct) using CheckerTilingData = Struct
#define REGISTER_TILING_FOR_TILINGKEY(condition, Struct)
#define GET_TILING_DATA_WITH_STRUCT(Struct, name, tiling) \
  Struct name;                                            \
  ::checker::read_tiling(::checker::here(), &name, (const uint8_t*)(tiling), sizeof(name))
#define GET_TILING_DATA(name, tiling) GET_TILING_DATA_WITH_STRUCT(CheckerTilingData, name, tiling)
#define GET_TILING_DATA_MEMBER(Struct, member, name, tiling)                                            \
  decltype(Struct::member) name;                                                                        \
  ::checker::read_tiling(::checker::here(), &name, (const uint8_t*)(tiling) + offsetof(Struct, member), \
                         sizeof(name))
#define TILING_KEY_IS(key) (::checker::tiling_key_is(::checker::here(), key))

// Macros, since kernels test ORIG_DTYPE_* with the preprocessor.
#define DT_FLOAT 0
#define DT_FLOAT16 1
#define DT_INT8 2
#define DT_INT32 3
#define DT_UINT8 4
#define DT_INT16 6
#define DT_UINT16 7
#define DT_UINT32 8
#define DT_INT64 9
#define DT_UINT64 10
#define DT_DOUBLE 11
#define DT_BOOL 12
#define DT_BF16 27
#define FORMAT_NCHW 0
#define FORMAT_NHWC 1
#define FORMAT_ND 2
