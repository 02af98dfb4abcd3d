"""The functions whose results have a size that depends on data."""

from typing import Any, NamedTuple

from opc.array_api._arguments import ArrayLike, staged
from opc.errors import VerifyValueError
from opc.tracing.eager import call_op

__all__ = ["nonzero", "unique_all", "unique_counts", "unique_inverse", "unique_values"]


class UniqueAllResult(NamedTuple):
    values: Any
    indices: Any
    inverse_indices: Any
    counts: Any


class UniqueCountsResult(NamedTuple):
    values: Any
    counts: Any


class UniqueInverseResult(NamedTuple):
    values: Any
    inverse_indices: Any


@staged
def nonzero(x: ArrayLike, /) -> Any:
    if x.ndim == 0:
        raise VerifyValueError("it needs at least one axis", code="rank")
    rows = call_op("nonzero", x)
    return tuple(rows[:, axis] for axis in range(x.ndim))


@staged
def unique_all(x: ArrayLike, /) -> Any:
    """The values ascend, and no NaN equals another."""
    values, indices, inverse, counts = call_op("unique", x)
    return UniqueAllResult(values, indices, call_op("reshape", inverse, x.shape), counts)


@staged
def unique_counts(x: ArrayLike, /) -> Any:
    values, _, _, counts = unique_all(x)
    return UniqueCountsResult(values, counts)


@staged
def unique_inverse(x: ArrayLike, /) -> Any:
    values, _, inverse, _ = unique_all(x)
    return UniqueInverseResult(values, inverse)


@staged
def unique_values(x: ArrayLike, /) -> Any:
    return unique_all(x).values
