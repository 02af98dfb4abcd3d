"""Sorting and searching. A sort is always stable, and NaN is greater than every number."""

from typing import Any

from opc.array_api._arguments import ArrayLike, Operand, staged
from opc.array_api._manipulation import along
from opc.tracing.eager import call_op

__all__ = ["argsort", "searchsorted", "sort"]


@staged
def argsort(x: ArrayLike, /, *, axis: int | None = -1, descending: bool = False, stable: bool = True) -> Any:
    return call_op("argsort", *along(x, axis), descending)


@staged
def sort(x: ArrayLike, /, *, axis: int | None = -1, descending: bool = False, stable: bool = True) -> Any:
    return call_op("sort", *along(x, axis), descending)


@staged
def searchsorted(x1: ArrayLike, x2: Operand, /, *, side: str = "left", sorter: Operand = None) -> Any:
    return call_op("searchsorted", x1 if sorter is None else call_op("gather", x1, sorter), x2, side)
