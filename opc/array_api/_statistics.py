"""Reductions, running totals and sums of products."""

from typing import Any

from opc.api.graph import call_op
from opc.array_api._creation import astype, result_type
from opc.array_api._manipulation import moveaxis, positive_axes
from opc.errors import VerifyError

__all__ = [
    "all", "any", "argmax", "argmin", "cumulative_prod", "cumulative_sum", "max", "mean", "min", "prod",
    "std",
    "sum", "tensordot", "var", "vecdot",
]  # fmt: skip


def _reduction(name: str) -> Any:
    def function(x: Any, /, axis: Any = None, *, keepdims: bool = False, **options: Any) -> Any:
        return call_op(name, x, axis, keepdims, **options)

    function.__name__ = function.__qualname__ = name
    return function


all, any, argmax, argmin, max, mean = map(_reduction, ("all", "any", "argmax", "argmin", "max", "mean"))
min, prod, std, sum, var = map(_reduction, ("min", "prod", "std", "sum", "var"))


def _running(op: str, x: Any, axis: int | None, dtype: Any, initial: int | None) -> Any:
    if axis is None and x.ndim != 1:
        raise VerifyError(f"an array of rank {x.ndim} needs an axis", code="axis", op=op)
    result = call_op(op, x, axis, dtype=dtype)
    return result if initial is None else call_op("pad", result, [1], [0], initial, axes=[axis or 0])


def cumulative_sum(
    x: Any, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Any:
    return _running("cumsum", x, axis, dtype, 0 if include_initial else None)


def cumulative_prod(
    x: Any, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Any:
    return _running("cumprod", x, axis, dtype, 1 if include_initial else None)


def tensordot(x1: Any, x2: Any, /, *, axes: Any = 2) -> Any:
    first, second = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    count, dtype = len(positive_axes(first, x1.ndim)), result_type(x1, x2)
    x1, x2 = moveaxis(x1, first, range(-count, 0)), moveaxis(x2, second, range(count))
    return call_op("contract", astype(x1, dtype), astype(x2, dtype), inner=count)


def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    rows, columns = moveaxis(x1, axis, -1)[..., None, :], moveaxis(x2, axis, -1)[..., None]
    return (rows @ columns)[..., 0, 0]
