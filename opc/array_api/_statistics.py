"""Reductions, running totals, differences and sums of products."""

from collections.abc import Sequence
from typing import Any

from opc.array_api._arguments import ArrayLike, Integer, Operand, named, positive_axes, positive_axis, staged
from opc.array_api._dtypes import astype, result_type
from opc.array_api._manipulation import broadcast_to, concat, moveaxis
from opc.dialect.definition import definition
from opc.errors import VerifyValueError
from opc.tracing.eager import call_op

__all__ = [
    "all", "any", "argmax", "argmin", "count_nonzero", "cumulative_prod", "cumulative_sum", "diff", "max",
    "mean", "min", "prod", "std", "sum", "tensordot", "var", "vecdot",
]  # fmt: skip


def _for_op(name: str, function: Any) -> Any:
    return staged(named(name, definition(name).__doc__)(function))


def _reduction(name: str) -> Any:
    def function(x: ArrayLike, /, axis: Any = None, *, keepdims: bool = False) -> Any:
        return call_op(name, x, axis, keepdims)

    return _for_op(name, function)


def _total(name: str) -> Any:
    def function(x: ArrayLike, /, axis: Any = None, *, dtype: Any = None, keepdims: bool = False) -> Any:
        return call_op(name, x, axis, keepdims, dtype)

    return _for_op(name, function)


def _spread(name: str) -> Any:
    def function(x: ArrayLike, /, axis: Any = None, *, correction: Any = 0.0, keepdims: bool = False) -> Any:
        return call_op(name, x, axis, keepdims, correction)

    return _for_op(name, function)


all, any, argmax, argmin = map(_reduction, ("all", "any", "argmax", "argmin"))
max, mean, min = map(_reduction, ("max", "mean", "min"))
prod, sum = _total("prod"), _total("sum")
std, var = _spread("std"), _spread("var")


@staged
def count_nonzero(x: ArrayLike, /, *, axis: Any = None, keepdims: bool = False) -> Any:
    return sum(astype(x, bool), axis, keepdims=keepdims)


def _running(op: str, x: Any, axis: int | None, dtype: Any, initial: int | None) -> Any:
    if axis is None and x.ndim != 1:
        raise VerifyValueError(f"an array of rank {x.ndim} needs an axis", code="axis", op=op)
    result = call_op(op, x, axis, dtype=dtype)
    return result if initial is None else call_op("pad", result, [1], [0], initial, axes=[axis or 0])


@staged
def cumulative_sum(
    x: ArrayLike, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Any:
    return _running("cumsum", x, axis, dtype, 0 if include_initial else None)


@staged
def cumulative_prod(
    x: ArrayLike, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Any:
    return _running("cumprod", x, axis, dtype, 1 if include_initial else None)


@staged
def diff(
    x: ArrayLike, /, *, axis: int = -1, n: Integer = 1, prepend: Operand = None, append: Operand = None
) -> Any:
    axis = positive_axis(axis, x.ndim)
    if n < 0:
        raise VerifyValueError(f"the order cannot be negative, but is {n}", code="argument")

    def border(part: Any) -> Any:
        if getattr(part, "ndim", 0):
            return part
        shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        return broadcast_to(call_op("full", (), part, result_type(x, part)), shape)

    x = concat([border(part) for part in (prepend, x, append) if part is not None], axis=axis)
    for _ in range(n):
        later, earlier = (call_op("slice", x, [a], [b], axes=[axis]) for a, b in ((1, None), (None, -1)))
        x = later != earlier if x.dtype.is_bool else later - earlier
    return x


@staged
def tensordot(x1: ArrayLike, x2: ArrayLike, /, *, axes: Any = 2) -> Any:
    first: Any
    second: Any
    if isinstance(axes, int) and axes >= 0:
        first, second = range(-axes, 0), range(axes)
    elif isinstance(axes, Sequence) and len(axes) == 2:
        first, second = axes
    else:
        raise VerifyValueError(f"axes must be a count or two lists of axes, not {axes}", code="argument")
    count, dtype = len(positive_axes(first, x1.ndim)), result_type(x1, x2)
    x1, x2 = moveaxis(x1, first, range(-count, 0)), moveaxis(x2, second, range(count))
    return call_op("contract", astype(x1, dtype), astype(x2, dtype), inner=count)


@staged
def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Any:
    rows, columns = moveaxis(call_op("conj", x1), axis, -1)[..., None, :], moveaxis(x2, axis, -1)[..., None]
    return (rows @ columns)[..., 0, 0]
