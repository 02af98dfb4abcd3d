"""The 13 element types, and how they promote."""

from __future__ import annotations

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

    def __init__(self, numpy_name: str) -> None:
        self.is_bool = numpy_name == "bool"
        self.is_float = "float" in numpy_name
        self.is_integer = "int" in numpy_name
        self.is_unsigned = numpy_name.startswith("u")
        self.itemsize = int("".join(filter(str.isdigit, numpy_name)) or 8) // 8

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
        if self is DType.bf16:
            import ml_dtypes  # noqa: F401  (teaches NumPy the name)
        return np.dtype(str(self.value))

    @property
    def wide(self) -> DType:
        """The type in which this one computes and accumulates."""
        return DType.f32 if self.is_float and self.itemsize == 2 else self

    @cached_property
    def limits(self) -> tuple[Any, Any]:
        """The least and the greatest value."""
        if self.is_integer:
            return int(np.iinfo(self.dtype).min), int(np.iinfo(self.dtype).max)
        return (-np.inf, np.inf) if self.is_float else (False, True)


_SPELLINGS = {spelling: dtype for dtype in DType for spelling in (dtype.name, dtype.value)}
_SPELLINGS |= {f"ui{8 * dtype.itemsize}": dtype for dtype in DType if dtype.is_unsigned}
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
    if isinstance(spec, np.dtype) or (isinstance(spec, type) and issubclass(spec, np.generic | int | float)):
        return _SPELLINGS.get(np.dtype(spec).name)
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
    if DType.bf16 in (a, b):
        other = b if a is DType.bf16 else a
        return DType.bf16 if other.itemsize == 1 else _promote_pair(other, DType.f32)
    return as_dtype(np.promote_types(a.dtype, b.dtype))


def promote(dtypes: Iterable[DType], *, floats_win: bool = False) -> DType:
    """NumPy's common type. With `floats_win`, PyTorch's: an integer never widens a float."""
    dtypes = list(dtypes)
    if all(dtype is dtypes[0] for dtype in dtypes):
        return dtypes[0]
    floats = [dtype for dtype in dtypes if dtype.is_float]
    # Floats go first because promotion is not associative: i8, u8 and f16 give f16.
    return reduce(_promote_pair, floats if floats and floats_win else floats + dtypes)


def convert(array: Array, dtype: DType) -> Array:
    """NumPy's `astype`, made total: a float saturates in an integer type, and NaN becomes 0."""
    source = as_dtype(array.dtype)
    if source is dtype:
        return array
    with np.errstate(all="ignore"):
        array = array.astype(source.wide.dtype, copy=False)
        if not (source.is_float and dtype.is_integer):
            return (array.astype(np.float32) if dtype is DType.bf16 else array).astype(dtype.dtype)
        low, high = dtype.limits
        too_high = array >= float(high + 1)
        inside = np.where(too_high | np.isnan(array), 0, np.maximum(array, low)).astype(dtype.dtype)
        return np.where(too_high, np.array(high, dtype.dtype), inside)
