"""The Array API standard, revision 2024.12, plus `logspace`, `erf`, `softmax` and more.

Under `opc.jit`, `opc.trace` and `opc.grad` a function adds ops to the model. Elsewhere it is compiled and
run at once.
"""

import math

from opc.array_api import fft as fft
from opc.array_api._conversion import *  # noqa: F403
from opc.array_api._creation import *  # noqa: F403
from opc.array_api._dtypes import *  # noqa: F403
from opc.array_api._elementwise import *  # noqa: F403
from opc.array_api._manipulation import *  # noqa: F403
from opc.array_api._sets import *  # noqa: F403
from opc.array_api._sorting import *  # noqa: F403
from opc.array_api._statistics import *  # noqa: F403
from opc.errors import UnsupportedError as _UnsupportedError
from opc.shapes.dtypes import DType as _DType
from opc.version import __version__ as __version__

__array_api_version__ = "2024.12"

bool = _DType.bool
int8, int16, int32, int64 = _DType.i8, _DType.i16, _DType.i32, _DType.i64
uint8, uint16, uint32, uint64 = _DType.u8, _DType.u16, _DType.u32, _DType.u64
float16, bfloat16, float32, float64 = _DType.f16, _DType.bf16, _DType.f32, _DType.f64
complex64, complex128 = _DType.c64, _DType.c128

e, inf, nan, pi = math.e, math.inf, math.nan, math.pi
newaxis = None
del math

_LEFT_OUT = {
    "that extension of the standard": "linalg",
}


class _LeftOutError(_UnsupportedError, AttributeError):
    pass


def __getattr__(name: str) -> object:
    for what, names in _LEFT_OUT.items():
        if name in names.split():
            raise _LeftOutError(f"opc.array_api has no {name!r}: it leaves out {what}")
    raise AttributeError(f"module 'opc.array_api' has no attribute {name!r}")
