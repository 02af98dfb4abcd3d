"""Array API functions for code that `opc.jit` or `opc.trace` runs, plus `logspace`, `erf` and more."""

import math

from opc.array_api._creation import *  # noqa: F403
from opc.array_api._direct import *  # noqa: F403
from opc.array_api._manipulation import *  # noqa: F403
from opc.array_api._statistics import *  # noqa: F403
from opc.shapes.dtypes import DType as _DType

bool = _DType.bool
int8, int16, int32, int64 = _DType.i8, _DType.i16, _DType.i32, _DType.i64
uint8, uint16, uint32, uint64 = _DType.u8, _DType.u16, _DType.u32, _DType.u64
float16, bfloat16, float32, float64 = _DType.f16, _DType.bf16, _DType.f32, _DType.f64

e, inf, nan, pi = math.e, math.inf, math.nan, math.pi
newaxis = None
del math
