// opc's CPU implementation of the AI CPU operator API. It is not the vendor's code, and covers only a part.
#pragma once

#include <stdint.h>

namespace aicpu {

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
  DT_BFLOAT16 = 27,
  DT_UNDEFINED = 28,
};

enum Format { FORMAT_NCHW = 0, FORMAT_NHWC = 1, FORMAT_ND = 2 };
enum DeviceType { HOST, DEVICE };

// The bytes of one element, or -1.
int GetSizeByDataType(DataType type);

}  // namespace aicpu
