"""Making arrays. As in NumPy, floats default to float64 and integers to int64."""

from copy import copy as copied
from typing import Any

import numpy as np

from opc.api.array import Array, check_device
from opc.api.eager import EagerArray, call_op, graph_for
from opc.api.graph import TracedArray
from opc.array_api._arguments import ArrayLike, Operand, imported, reading_arguments, staged
from opc.array_api._dtypes import astype, dtype_of
from opc.errors import VerifyBufferError, VerifyValueError
from opc.shapes.dims import Dim
from opc.shapes.dtypes import DType

__all__ = [
    "arange", "asarray", "empty", "empty_like", "eye", "from_dlpack", "full", "full_like", "linspace",
    "logspace", "meshgrid", "ones", "ones_like", "tril", "triu", "zeros", "zeros_like",
]  # fmt: skip


class _NoDLPackError(VerifyBufferError, AttributeError):
    pass


def _is_symbolic(obj: Any) -> bool:
    if isinstance(obj, list | tuple):
        return not set(map(type, obj)) <= {bool, int, float} and any(map(_is_symbolic, obj))
    return isinstance(obj, TracedArray | Dim)


def _shares(array: EagerArray, obj: Any) -> bool:
    if isinstance(obj, int | float | list | tuple | range | np.generic):
        return False
    return bool(obj.dtype.isnative) if isinstance(obj, np.ndarray) else not array._data.flags.owndata


def asarray(obj: Any, /, *, dtype: Any = None, device: str | None = None, copy: bool | None = None) -> Any:
    check_device(device)
    dtype = None if dtype is None else dtype_of(dtype)
    x: Any
    if isinstance(obj, Array):
        x, is_shared = obj, True
    elif isinstance(obj, Dim):
        x, is_shared = full((), obj, dtype=dtype), False
    elif _is_symbolic(obj):
        x, is_shared = call_op("stack", [asarray(entry, dtype=dtype) for entry in obj]), False
    else:
        x = imported(obj, dtype)
        is_shared = _shares(x, obj)
    converts = dtype is not None and dtype is not x.dtype
    if copy is False and (converts or not is_shared):
        message = f"a copy is needed to make {dtype or x.dtype} elements of a {type(obj).__name__}"
        raise VerifyValueError(message, code="copy", op="asarray")
    if isinstance(x, EagerArray) and (graph := graph_for(())):
        return graph.constant(x, dtype)
    return astype(x, dtype) if converts else copied(x) if copy and is_shared else x


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Any:
    if not isinstance(x, Array):
        if not hasattr(x, "__dlpack__"):
            raise _NoDLPackError(f"a {type(x).__name__} has no __dlpack__", code="dlpack", op="from_dlpack")
        if x.__dlpack_device__()[0] != 1:
            raise VerifyBufferError("the array is not in the CPU's memory", code="dlpack", op="from_dlpack")
    return asarray(x, device=device, copy=copy)


def _or_float(dtype: Any) -> Any:
    return DType.f64 if dtype is None else dtype


@staged
def full(shape: Any, fill_value: Operand, *, dtype: Any = None, device: str | None = None) -> Any:
    check_device(device)
    return call_op("full", shape, fill_value, _or_float(dtype) if isinstance(fill_value, float) else dtype)


def zeros(shape: Any, *, dtype: Any = None, device: str | None = None) -> Any:
    return full(shape, 0, dtype=_or_float(dtype), device=device)


def ones(shape: Any, *, dtype: Any = None, device: str | None = None) -> Any:
    return full(shape, 1, dtype=_or_float(dtype), device=device)


def empty(shape: Any, *, dtype: Any = None, device: str | None = None) -> Any:
    """An array of unspecified elements."""
    return zeros(shape, dtype=dtype, device=device)


@reading_arguments
def full_like(x: ArrayLike, /, fill_value: Operand, *, dtype: Any = None, device: str | None = None) -> Any:
    dtype = x.dtype if dtype is None else dtype
    if isinstance(x, TracedArray):
        check_device(device)
        return x._graph.full(x.shape, fill_value, dtype)
    return full(x.shape, fill_value, dtype=dtype, device=device)


def zeros_like(x: Any, /, *, dtype: Any = None, device: str | None = None) -> Any:
    return full_like(x, 0, dtype=dtype, device=device)


def ones_like(x: Any, /, *, dtype: Any = None, device: str | None = None) -> Any:
    return full_like(x, 1, dtype=dtype, device=device)


def empty_like(x: Any, /, *, dtype: Any = None, device: str | None = None) -> Any:
    return zeros_like(x, dtype=dtype, device=device)


@staged
def arange(
    start: Any, /, stop: Any = None, step: Any = 1, *, dtype: Any = None, device: str | None = None
) -> Any:
    check_device(device)
    has_float = any(isinstance(bound, float) for bound in (start, stop, step))
    return call_op("arange", start, stop, step, _or_float(dtype) if has_float else dtype)


def _spaced(op: str, start: Any, stop: Any, num: Any, endpoint: bool, **arguments: Any) -> Any:
    if isinstance(num, int) and num < 0:
        raise VerifyValueError(f"the number of points cannot be negative, but is {num}", code="negative-size")
    points = call_op(op, start, stop, num if endpoint else num + 1, convention="numpy", **arguments)
    return points if endpoint else points[:-1]


@staged
def linspace(
    start: Operand,
    stop: Operand,
    /,
    num: Any,
    *,
    dtype: Any = None,
    device: str | None = None,
    endpoint: bool = True,
) -> Any:
    check_device(device)
    return _spaced("linspace", start, stop, num, endpoint, dtype=dtype)


@staged
def logspace(
    start: Operand,
    stop: Operand,
    /,
    num: Any = 100,
    *,
    base: Operand = 10.0,
    dtype: Any = None,
    device: str | None = None,
    endpoint: bool = True,
) -> Any:
    """`base` to the power of each point of `linspace`, computed in float64 and rounded once."""
    check_device(device)
    return _spaced("logspace", start, stop, num, endpoint, base=base, dtype=dtype)


def _diagonals(shape: Any) -> Any:
    return call_op("iota", shape, -1) - call_op("iota", shape, -2)


@staged
def eye(
    n_rows: Any, n_cols: Any = None, /, *, k: int = 0, dtype: Any = None, device: str | None = None
) -> Any:
    on_diagonal = _diagonals((n_rows, n_rows if n_cols is None else n_cols)) == k
    return astype(on_diagonal, _or_float(dtype), device=device)


@staged
def tril(x: ArrayLike, /, *, k: int = 0) -> Any:
    return call_op("where", _diagonals(x.shape[-2:]) <= k, x, False)


@staged
def triu(x: ArrayLike, /, *, k: int = 0) -> Any:
    return call_op("where", _diagonals(x.shape[-2:]) >= k, x, False)


@staged
def meshgrid(*arrays: ArrayLike, indexing: str = "xy") -> list[Any]:
    if indexing not in ("xy", "ij"):
        raise VerifyValueError(f"indexing must be 'xy' or 'ij', not {indexing!r}", code="argument")
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    shape = [arrays[axis].size for axis in axes]
    lines = (x.reshape([x.size if k == axis else 1 for k in sorted(axes)]) for x, axis in zip(arrays, axes))
    return [call_op("broadcast_to", line, shape) for line in lines]
