"""The element types, and how they promote."""

from __future__ import annotations

import re
from collections.abc import Iterable
from enum import Enum
from functools import cache, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opc.caching import cached_property
from opc.errors import VerifyError, suggestion

Array = NDArray[Any]


class DType(Enum):
    """An element type. It equals its spellings (`"f32"`, `"float32"`) and the matching NumPy type.

    It is not a string: NumPy reads `"i8"` and `"f16"` as widths in bytes.

    No target computes in the encoded types. A pass turns a complex number into two floats, and an element of
    a narrow type into the byte that holds it.
    """

    bool = "bool"
    i8 = "int8"
    i16 = "int16"
    i32 = "int32"
    i64 = "int64"
    u8 = "uint8"
    u16 = "uint16"
    u32 = "uint32"
    u64 = "uint64"
    f16 = "float16"
    bf16 = "bfloat16"
    f32 = "float32"
    f64 = "float64"
    c64 = "complex64"
    c128 = "complex128"
    i2 = "int2"
    i4 = "int4"
    u2 = "uint2"
    u4 = "uint4"
    f4e2m1fn = "float4_e2m1fn"
    f6e2m3fn = "float6_e2m3fn"
    f6e3m2fn = "float6_e3m2fn"
    f8e3m4 = "float8_e3m4"
    f8e4m3 = "float8_e4m3"
    f8e4m3b11fnuz = "float8_e4m3b11fnuz"
    f8e4m3fn = "float8_e4m3fn"
    f8e4m3fnuz = "float8_e4m3fnuz"
    f8e5m2 = "float8_e5m2"
    f8e5m2fnuz = "float8_e5m2fnuz"
    f8e8m0fnu = "float8_e8m0fnu"

    def __init__(self, numpy_name: str) -> None:
        self.is_bool = numpy_name == "bool"
        self.is_float = "float" in numpy_name
        self.is_integer = "int" in numpy_name
        self.is_unsigned = numpy_name.startswith("u")
        self.is_complex = numpy_name.startswith("complex")
        self.is_inexact = self.is_float or self.is_complex
        self.kind = self.is_integer + 2 * self.is_float + 3 * self.is_complex
        self.bits = 8 if self.is_bool else int(re.findall(r"\d+", numpy_name)[0])
        self.itemsize = max(self.bits // 8, 1)
        self.is_narrow = self.bits < 8 or (self.is_float and self.bits == 8)
        self.is_encoded = self.is_narrow or self.is_complex

    def __str__(self) -> str:
        return self._name_

    __repr__ = __str__

    def __hash__(self) -> int:
        return hash(self._name_)

    def __eq__(self, other: object) -> Any:
        return self is other or (not isinstance(other, DType) and _lookup(other) is self)

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type. Under this name, NumPy accepts a `DType` wherever it takes a dtype."""
        if self is DType.bf16 or self.is_narrow:
            import ml_dtypes  # noqa: F401  (teaches NumPy the name)
        return np.dtype(str(self.value))

    @property
    def wide(self) -> DType:
        """The type in which this one computes and accumulates."""
        if self.is_float:
            return DType.f32 if self.bits < 32 else self
        return self if self.bits >= 8 else DType.u8 if self.is_unsigned else DType.i8

    @property
    def real(self) -> DType:
        """The type of a complex number's parts. Any other type is its own."""
        return DType.f32 if self is DType.c64 else DType.f64 if self is DType.c128 else self

    @property
    def complex(self) -> DType:
        """The least complex type that holds this one."""
        return promote([self, DType.c64])

    @cached_property
    def largest(self) -> Any:
        """The greatest finite value."""
        if not self.is_float:
            return self.limits[1]
        import ml_dtypes

        return float(ml_dtypes.finfo(self.dtype).max)  # type: ignore[no-untyped-call]

    @cached_property
    def limits(self) -> tuple[Any, Any]:
        """The least and the greatest value."""
        if self.is_integer:
            low = 0 if self.is_unsigned else -(2 ** (self.bits - 1))
            return low, low + 2**self.bits - 1
        if self.is_narrow and "fn" in self.name:
            return 2.0**-127 if self is DType.f8e8m0fnu else -self.largest, self.largest
        return (-np.inf, np.inf) if self.is_float else (False, True)


_SPELLINGS = {spelling: dtype for dtype in DType for spelling in (dtype.name, dtype.value)}
_SPELLINGS |= {f"ui{dtype.bits}": dtype for dtype in DType if dtype.is_unsigned}
_SPELLINGS |= {f"f{dtype.name[1:].upper()}": dtype for dtype in DType if dtype.is_float}
_SPELLINGS |= {"complex<f32>": DType.c64, "complex<f64>": DType.c128}
_SPELLINGS |= {"i1": DType.bool, "half": DType.f16, "double": DType.f64}


TYPE_CODES = {
    DType.f32: 0,
    DType.f16: 1,
    DType.i8: 2,
    DType.i32: 3,
    DType.u8: 4,
    DType.i16: 6,
    DType.u16: 7,
    DType.u32: 8,
    DType.i64: 9,
    DType.u64: 10,
    DType.f64: 11,
    DType.bool: 12,
    DType.bf16: 27,
}
"""How an integer parameter names an element type. The numbers are Ascend's."""


def from_code(code: int) -> DType:
    for dtype, known in TYPE_CODES.items():
        if code == known:
            return dtype
    codes = ", ".join(f"{known} is {dtype}" for dtype, known in TYPE_CODES.items())
    raise VerifyError(f"{code} is not the code of an element type", code="dtype", hint=codes)


def _lookup(spec: object) -> DType | None:
    if isinstance(spec, str):
        return _SPELLINGS.get(spec)
    is_type = isinstance(spec, type) and issubclass(spec, np.generic | int | float | complex)
    if is_type or isinstance(spec, np.dtype):
        return _SPELLINGS.get(np.dtype(spec).name)  # type: ignore[call-overload]
    return None


def as_dtype(spec: object) -> DType:
    """The element type that a name, a NumPy type or a Python type stands for."""
    dtype = spec if isinstance(spec, DType) else _lookup(spec)
    if dtype is None:
        hint = suggestion(str(spec), (dtype.name for dtype in DType))
        raise VerifyError(f"{str(spec)!r} is not an element type of opc", code="dtype", hint=hint)
    return dtype


@cache
def _promote_pair(a: DType, b: DType) -> DType:
    if a is b:
        return a
    if a.is_narrow or b.is_narrow:
        if a.is_bool or b.is_bool:
            return b if a.is_bool else a
        return _promote_pair(*(dtype.wide if dtype.is_narrow else dtype for dtype in (a, b)))
    if DType.bf16 in (a, b):
        other = b if a is DType.bf16 else a
        return DType.bf16 if other.itemsize == 1 else _promote_pair(other, DType.f32)
    return as_dtype(np.promote_types(a.dtype, b.dtype))


def promote(dtypes: Iterable[DType], *, floats_win: bool = False) -> DType:
    """NumPy's common type. With `floats_win`, PyTorch's: an integer never widens a float."""
    dtypes = list(dtypes)
    if all(dtype is dtypes[0] for dtype in dtypes):
        return dtypes[0]
    floats = [dtype for dtype in dtypes if dtype.is_inexact]
    # Floats go first because promotion is not associative: i8, u8 and f16 give f16.
    return reduce(_promote_pair, floats if floats and floats_win else floats + dtypes)


def convert(array: Array, dtype: DType) -> Array:
    """NumPy's `astype`, made total: a float saturates in an integer type, and NaN becomes 0. A complex
    number gives its real part."""
    source = as_dtype(array.dtype)
    if source is dtype:
        return array
    with np.errstate(all="ignore"):
        if source.is_complex and not (dtype.is_complex or dtype.is_bool):
            return convert(np.asarray(array.real), dtype)
        array = array.astype(source.wide.dtype, copy=False)
        if not (source.is_float and dtype.is_integer):
            is_by_f32 = dtype is DType.bf16 or (dtype.is_narrow and dtype.is_float)
            return (array.astype(np.float32) if is_by_f32 else array).astype(dtype.dtype)
        low, high = dtype.limits
        too_high = array >= float(high + 1)
        inside = np.where(too_high | np.isnan(array), 0, np.maximum(array, low)).astype(dtype.dtype)
        return np.where(too_high, np.array(high, dtype.dtype), inside)


def stored(array: Array) -> Array:
    """An array of an encoded type as kernels see it: its bytes, or a last axis of two floats."""
    dtype = as_dtype(array.dtype)
    if dtype.is_complex:
        return array[..., None].view(dtype.real.dtype)
    return array.view(np.uint8) if dtype.is_narrow else array


def restored(array: Array, dtype: DType) -> Array:
    """The inverse of `stored`."""
    return array.view(dtype.dtype)[..., 0] if dtype.is_complex else array.view(dtype.dtype)
