"""Making arrays. As in NumPy, floats default to float64 and integers to int64."""

from typing import Any

from opc.array_api._arguments import ArrayLike, Integer, Operand, reading_arguments, staged
from opc.array_api._dtypes import astype, result_type
from opc.errors import VerifyIndexError, VerifyValueError
from opc.shapes.dtypes import DType
from opc.tracing.array import check_device
from opc.tracing.eager import call_op
from opc.tracing.graph import TracedArray

__all__ = [
    "arange", "empty", "empty_like", "eye", "full", "full_like", "linspace", "logspace", "meshgrid", "ones",
    "ones_like", "tril", "triu", "zeros", "zeros_like",
]  # fmt: skip

_COMPLEX = (DType.c64, DType.c128)


def _or_float(dtype: Any) -> Any:
    return DType.f64 if dtype is None else dtype


@staged
def full(shape: Any, fill_value: Operand, *, dtype: Any = None, device: str | None = None) -> Any:
    check_device(device)
    is_default = dtype is None and isinstance(fill_value, float | complex)
    return call_op("full", shape, fill_value, type(fill_value) if is_default else dtype)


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
    num: Integer,
    *,
    dtype: Any = None,
    device: str | None = None,
    endpoint: bool = True,
) -> Any:
    check_device(device)
    if not any(isinstance(end, complex) or getattr(end, "dtype", None) in _COMPLEX for end in (start, stop)):
        return _spaced("linspace", start, stop, num, endpoint, dtype=dtype)
    ends = ((call_op(part, start), call_op(part, stop)) for part in ("real", "imag"))
    parts = (_spaced("linspace", *pair, num, endpoint, dtype=DType.f64) for pair in ends)
    return astype(call_op("complex", *parts), result_type(start, stop) if dtype is None else dtype)


@staged
def logspace(
    start: Operand,
    stop: Operand,
    /,
    num: Integer = 100,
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
    """For each element of a matrix, the number of its diagonal."""
    if len(shape) < 2:
        raise VerifyIndexError(f"it takes a matrix, not an array of rank {len(shape)}", code="rank")
    return call_op("iota", shape, -1) - call_op("iota", shape, -2)


@staged
def eye(
    n_rows: Any, n_cols: Any = None, /, *, k: Integer = 0, dtype: Any = None, device: str | None = None
) -> Any:
    on_diagonal = _diagonals((n_rows, n_rows if n_cols is None else n_cols)) == k
    return astype(on_diagonal, _or_float(dtype), device=device)


@staged
def tril(x: ArrayLike, /, *, k: Integer = 0) -> Any:
    return call_op("where", _diagonals(x.shape[-2:]) <= k, x, False)


@staged
def triu(x: ArrayLike, /, *, k: Integer = 0) -> Any:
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
