// What a tiling function uses: the platform, the scratch queries, and the older macros for tiling data.
#pragma once

#include "functions.h"
#include "graph.h"
#include "pad_tiling.h"

namespace platform_ascendc {

enum class CoreMemType { L0_A, L0_B, L0_C, L1, L2, UB, HBM };
enum class SocVersion { ASCEND910, ASCEND910B, ASCEND310P, ASCEND310B, ASCEND910_93, ASCEND950 };

class PlatformAscendC {
 public:
  explicit PlatformAscendC(fe::PlatFormInfos*) {}
  SocVersion GetSocVersion() const;
  uint32_t GetCoreNumAiv() const;
  uint32_t GetCoreNumAic() const;
  uint32_t GetCoreNum() const { return GetCoreNumAiv(); }
  void GetCoreMemSize(CoreMemType, uint64_t& bytes) const;
  uint32_t GetLibApiWorkSpaceSize() const;
};

struct PlatformAscendCManager {
  static PlatformAscendC* GetInstance(const char* = nullptr) {
    static PlatformAscendC platform(nullptr);
    return &platform;
  }
};

}  // namespace platform_ascendc

namespace checker {
void function_scratch(const char* name, int64_t count, uint32_t type_bytes, bool reuses, uint32_t& most,
                      uint32_t& least);
}

namespace AscendC {

using TensorShape = ge::Shape;

#define CHECKER_SCRATCH_QUERY(Name, ...)                                                                 \
  inline void Get##Name##MaxMinTmpSize(const ge::Shape& shape, uint32_t typeSize, bool isReuseSource,    \
                                       uint32_t& most, uint32_t& least) {                                \
    checker::function_scratch(#Name, shape.GetShapeSize(), typeSize, isReuseSource, most, least);        \
  }                                                                                                      \
  inline void Get##Name##MaxMinTmpSize(const platform_ascendc::PlatformAscendC&, const ge::Shape& shape, \
                                       uint32_t typeSize, bool isReuseSource, uint32_t& most,            \
                                       uint32_t& least) {                                                \
    Get##Name##MaxMinTmpSize(shape, typeSize, isReuseSource, most, least);                               \
  }
CHECKER_FUNCTIONS(CHECKER_SCRATCH_QUERY)
CHECKER_SCRATCH_QUERY(Fmod)

inline void GetGeluMaxMinTmpSize(const ge::Shape& shape, uint32_t typeSize, uint32_t& most, uint32_t& least) {
  GetGeluMaxMinTmpSize(shape, typeSize, false, most, least);
}
void GetPowerMaxMinTmpSize(const ge::Shape& base, const ge::Shape& exponent, bool isInteger,
                           uint32_t typeSize, bool isReuseSource, uint32_t& most, uint32_t& least);
void GetPadMaxMinTmpSize(const ge::Shape&, uint32_t typeSize, uint32_t& most, uint32_t& least);
void GetUnPadMaxMinTmpSize(const platform_ascendc::PlatformAscendC&, const ge::Shape&, uint32_t typeSize,
                           uint32_t& most, uint32_t& least);
void GetBroadCastMaxMinTmpSize(const platform_ascendc::PlatformAscendC&, const ge::Shape& src,
                               const ge::Shape& dst, uint32_t typeSize, bool isReuseSource, uint32_t& most,
                               uint32_t& least);

}  // namespace AscendC

namespace optiling {

// The base of a class that BEGIN_TILING_DATA_DEF opens. Its fields declare themselves as they are
// constructed.
class TilingDef {
 public:
  struct Field {
    const char *type, *name;
    size_t offset, bytes, count;  // `count` is 0 for a scalar; `bytes` is 0 for a nested struct.
  };
  const char* struct_name;
  checker::List<Field> fields;

  explicit TilingDef(const char* name) : struct_name(name) {}
  size_t GetDataSize() const;
  void SaveToBuffer(void* buffer, size_t capacity) const;

 protected:
  bool Declare(const char* type, const char* name, const void* member, size_t bytes, size_t count) {
    return fields.push_back({type, name, size_t((const char*)member - (const char*)this), bytes, count}),
           true;
  }
};

}  // namespace optiling

namespace checker {
bool add_tiling(const char* op, const optiling::TilingDef*);
}

#define BEGIN_TILING_DATA_DEF(Name)           \
  class Name : public ::optiling::TilingDef { \
   public:                                    \
    Name() : TilingDef(#Name) {}
#define TILING_DATA_FIELD_DEF(Type, name)          \
  void set_##name(Type value) { name##_ = value; } \
  Type get_##name() const { return name##_; }      \
  Type name##_ = {};                               \
  bool name##_declared = Declare(#Type, #name, &name##_, sizeof(Type), 0);
#define TILING_DATA_FIELD_DEF_ARR(Type, count, name)                                 \
  void set_##name(const Type* values) { memmove(name##_, values, sizeof(name##_)); } \
  Type* get_##name() { return name##_; }                                             \
  Type name##_[count] = {};                                                          \
  bool name##_declared = Declare(#Type, #name, name##_, sizeof(Type), count);
#define TILING_DATA_FIELD_DEF_STRUCT(Type, name) \
  Type name;                                     \
  bool name##_declared = Declare(#Type, #name, &name, 0, 0);
#define END_TILING_DATA_DEF \
  }                         \
  ;
#define REGISTER_TILING_DATA_CLASS(Op, Name) \
  static const bool checker_tiling_data_##Op = ::checker::add_tiling(#Op, new Name);

namespace optiling {

BEGIN_TILING_DATA_DEF(PadTiling)
TILING_DATA_FIELD_DEF(uint32_t, srcHeight)
TILING_DATA_FIELD_DEF(uint32_t, srcWidth)
TILING_DATA_FIELD_DEF(uint32_t, srcOriWidth)
END_TILING_DATA_DEF

BEGIN_TILING_DATA_DEF(UnPadTiling)
TILING_DATA_FIELD_DEF(uint32_t, srcHeight)
TILING_DATA_FIELD_DEF(uint32_t, srcWidth)
END_TILING_DATA_DEF

}  // namespace optiling

namespace AscendC {

inline void PadTilingFunc(const ge::Shape& shape, const ge::Shape& valid, uint32_t, uint32_t,
                          tiling::PadTiling& data) {
  data = {uint32_t(shape.GetDim(0)), uint32_t(shape.GetDim(1)), uint32_t(valid.GetDim(1))};
}
inline void PadTilingFunc(const ge::Shape& shape, const ge::Shape& valid, uint32_t, uint32_t,
                          optiling::PadTiling& data) {
  data.set_srcHeight(shape.GetDim(0)), data.set_srcWidth(shape.GetDim(1)),
      data.set_srcOriWidth(valid.GetDim(1));
}
inline void UnPadTilingFunc(const ge::Shape& shape, uint32_t, uint32_t, tiling::UnPadTiling& data) {
  data = {uint32_t(shape.GetDim(0)), uint32_t(shape.GetDim(1))};
}
inline void UnPadTilingFunc(const ge::Shape& shape, uint32_t, uint32_t, optiling::UnPadTiling& data) {
  data.set_srcHeight(shape.GetDim(0)), data.set_srcWidth(shape.GetDim(1));
}

}  // namespace AscendC
