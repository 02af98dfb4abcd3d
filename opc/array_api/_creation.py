"""Making arrays, and their element types. As in NumPy, floats default to float64."""

from typing import Any

import numpy as np

from opc.api.array import Array
from opc.api.graph import call_op
from opc.dialect.value import Value, common_dtype, literal
from opc.shapes.dims import Dim
from opc.shapes.dtypes import DType, as_dtype
from opc.shapes.types import TensorType

__all__ = [
    "arange", "asarray", "astype", "eye", "finfo", "full", "full_like", "iinfo", "linspace", "logspace",
    "ones",
    "ones_like", "result_type", "tril", "triu", "zeros", "zeros_like",
]  # fmt: skip


def asarray(obj: Any, /, *, dtype: Any = None, copy: bool | None = None) -> Any:
    if isinstance(obj, Array):
        return obj if dtype is None else astype(obj, dtype)
    if isinstance(obj, list | tuple) and any(isinstance(entry, Array | Dim) for entry in obj):
        return call_op("stack", [asarray(entry, dtype=dtype) for entry in obj])
    return full((), obj, dtype=dtype) if isinstance(obj, Dim) else call_op("constant", obj, dtype)


def astype(x: Any, dtype: Any, /, *, copy: bool = True) -> Any:
    return call_op("cast", x, dtype)


def full(shape: Any, fill_value: Any, *, dtype: Any = None) -> Any:
    return call_op("full", shape, fill_value, dtype or (DType.f64 if isinstance(fill_value, float) else None))


def zeros(shape: Any, *, dtype: Any = None) -> Any:
    return full(shape, 0, dtype=dtype or DType.f64)


def ones(shape: Any, *, dtype: Any = None) -> Any:
    return full(shape, 1, dtype=dtype or DType.f64)


def full_like(x: Any, /, fill_value: Any, *, dtype: Any = None) -> Any:
    return full(x.shape, fill_value, dtype=dtype or x.dtype)


def zeros_like(x: Any, /, *, dtype: Any = None) -> Any:
    return full_like(x, 0, dtype=dtype)


def ones_like(x: Any, /, *, dtype: Any = None) -> Any:
    return full_like(x, 1, dtype=dtype)


def arange(start: Any, /, stop: Any = None, step: Any = 1, *, dtype: Any = None) -> Any:
    has_float = any(isinstance(bound, float) for bound in (start, stop, step))
    return call_op("arange", start, stop, step, dtype or (DType.f64 if has_float else None))


def _spaced(op: str, start: Any, stop: Any, num: Any, endpoint: bool, **arguments: Any) -> Any:
    points = call_op(op, start, stop, num if endpoint else num + 1, convention="numpy", **arguments)
    return points if endpoint else points[:-1]


def linspace(start: Any, stop: Any, /, num: Any, *, dtype: Any = None, endpoint: bool = True) -> Any:
    return _spaced("linspace", start, stop, num, endpoint, dtype=dtype)


def logspace(
    start: Any, stop: Any, /, num: Any = 100, *, base: Any = 10.0, dtype: Any = None, endpoint: bool = True
) -> Any:
    """`base` to the power of each point of `linspace`, computed in float64 and rounded once."""
    return _spaced("logspace", start, stop, num, endpoint, base=base, dtype=dtype)


def _diagonals(shape: Any) -> Any:
    return call_op("iota", shape, -1) - call_op("iota", shape, -2)


def eye(n_rows: Any, n_cols: Any = None, /, *, k: int = 0, dtype: Any = None) -> Any:
    return astype(_diagonals((n_rows, n_rows if n_cols is None else n_cols)) == k, dtype or DType.f64)


def tril(x: Any, /, *, k: int = 0) -> Any:
    return call_op("where", _diagonals(x.shape[-2:]) <= k, x, False)


def triu(x: Any, /, *, k: int = 0) -> Any:
    return call_op("where", _diagonals(x.shape[-2:]) >= k, x, False)


def _dtype_of(spec: Any) -> DType:
    return as_dtype(spec.dtype if isinstance(spec, Array | np.ndarray | np.generic) else spec)


def result_type(*arrays_and_dtypes: Any) -> DType:
    values = (
        literal(x) if type(x) in (bool, int, float) else Value(TensorType(_dtype_of(x), ()))
        for x in arrays_and_dtypes
    )
    return common_dtype(*values)


def finfo(type: Any, /) -> Any:
    import ml_dtypes

    return ml_dtypes.finfo(_dtype_of(type).dtype)  # type: ignore[no-untyped-call]


def iinfo(type: Any, /) -> Any:
    return np.iinfo(_dtype_of(type).dtype)
