"""Element types: their promotion, their limits, and what the namespace says of itself."""

from dataclasses import dataclass
from typing import Any

from opc.array_api._arguments import ArrayLike, reading_arguments
from opc.array_api._conversion import dtype_of
from opc.dialect.value import Value, common_dtype, literal
from opc.errors import VerifyTypeError, VerifyValueError, suggestion
from opc.shapes.dtypes import DType
from opc.shapes.types import MAX_RANK, TensorType
from opc.tracing.array import DEVICE, OpenDType, check_device
from opc.tracing.eager import call_op

__all__ = ["__array_namespace_info__", "astype", "can_cast", "finfo", "iinfo", "isdtype", "result_type"]

_KINDS = {
    "bool": {DType.bool},
    "signed integer": {dtype for dtype in DType if dtype.is_integer and not dtype.is_unsigned},
    "unsigned integer": {dtype for dtype in DType if dtype.is_unsigned},
    "integral": {dtype for dtype in DType if dtype.is_integer},
    "real floating": {dtype for dtype in DType if dtype.is_float},
    "complex floating": {dtype for dtype in DType if dtype.is_complex},
    "numeric": set(DType) - {DType.bool},
}


@reading_arguments
def astype(x: ArrayLike, dtype: Any, /, *, copy: bool = True, device: str | None = None) -> Any:
    check_device(device)
    if isinstance(dtype, OpenDType):
        return call_op("cast_like", x, dtype.array)
    dtype = dtype_of(dtype)
    return x if x.dtype is dtype and not copy else call_op("cast", x, dtype)


def result_type(*arrays_and_dtypes: Any) -> DType:
    if not arrays_and_dtypes:
        raise VerifyValueError("it needs at least one array or element type", op="result_type")
    values = (
        literal(x) if type(x) in (bool, int, float, complex) else Value(TensorType(dtype_of(x), ()))
        for x in arrays_and_dtypes
    )
    return common_dtype(*values)


def can_cast(from_: Any, to: Any, /) -> bool:
    return result_type(dtype_of(from_), dtype_of(to)) is dtype_of(to)


def isdtype(dtype: Any, kind: Any) -> bool:
    if isinstance(kind, tuple):
        return any(isdtype(dtype, entry) for entry in kind)
    if isinstance(kind, str) and kind not in _KINDS:
        raise VerifyValueError(f"there is no kind {kind!r}", op="isdtype", hint=suggestion(kind, _KINDS))
    return dtype_of(dtype) in (_KINDS[kind] if isinstance(kind, str) else {dtype_of(kind)})


@dataclass(frozen=True)
class FloatLimits:
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType

    @property
    def tiny(self) -> float:
        return self.smallest_normal


@dataclass(frozen=True)
class IntegerLimits:
    bits: int
    min: int
    max: int
    dtype: DType


def finfo(type: Any, /) -> FloatLimits:
    import ml_dtypes

    if not (dtype := dtype_of(type).real).is_float:
        raise VerifyTypeError(f"it takes a floating type, not {dtype}", code="dtype", op="finfo")
    info: Any = ml_dtypes.finfo(dtype.dtype)  # type: ignore[no-untyped-call]
    eps, greatest, smallest = map(float, (info.eps, info.max, info.smallest_normal))
    return FloatLimits(dtype.bits, eps, greatest, float(info.min), smallest, dtype)


def iinfo(type: Any, /) -> IntegerLimits:
    if not (dtype := dtype_of(type)).is_integer:
        raise VerifyTypeError(f"it takes an integer type, not {dtype}", code="dtype", op="iinfo")
    return IntegerLimits(dtype.bits, *dtype.limits, dtype)


class __array_namespace_info__:
    """What this namespace supports."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MAX_RANK}

    def default_device(self) -> str:
        return DEVICE

    def devices(self) -> list[str]:
        return [DEVICE]

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        check_device(device)
        return {
            "real floating": DType.f64,
            "complex floating": DType.c128,
            "integral": DType.i64,
            "indexing": DType.i64,
        }

    def dtypes(self, *, device: str | None = None, kind: Any = None) -> dict[str, DType]:
        """The standard's types, which leave out float16, bfloat16 and the narrow ones."""
        check_device(device)
        standard = (dtype for dtype in DType if dtype.wide is dtype)
        return {str(dtype.value): dtype for dtype in standard if kind is None or isdtype(dtype, kind)}
