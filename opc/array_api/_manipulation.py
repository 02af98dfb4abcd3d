"""Rearranging and picking elements."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opc.array_api._arguments import (
    ArrayLike,
    Arrays,
    Operand,
    integer,
    named,
    positive_axes,
    positive_axis,
    reading_arguments,
    staged,
)
from opc.array_api._conversion import imported
from opc.dialect.builder import Builder
from opc.dialect.value import Value
from opc.errors import VerifyTypeError, VerifyValueError
from opc.shapes.dims import Dim
from opc.tracing.eager import EagerArray, call_op
from opc.tracing.graph import TracedArray

__all__ = [
    "broadcast_arrays", "broadcast_to", "concat", "expand", "expand_dims", "flip", "matrix_transpose",
    "moveaxis", "pad", "permute_dims", "repeat", "reshape", "roll", "squeeze", "stack", "take",
    "take_along_axis", "tile", "unstack",
]  # fmt: skip


@reading_arguments
def broadcast_arrays(*arrays: ArrayLike) -> list[Any]:
    types = (
        Builder(types_only=True).apply("broadcast_arrays", [Value(x.type) for x in arrays]) if arrays else []
    )
    if not all(value.type.is_known for value in types):
        return list(call_op("broadcast_arrays", arrays))
    return [x if x.shape == types[0].shape else broadcast_to(x, types[0].shape) for x in arrays]


@reading_arguments
def broadcast_to(x: ArrayLike, /, shape: Any) -> Any:
    return x._view("broadcast_to", shape)


@reading_arguments
def expand(x: ArrayLike, /, shape: Any, *, convention: str = "torch") -> Any:
    """`broadcast_to` with another framework's rules: by default, -1 keeps a dim."""
    return x._view("expand", shape, convention)


@staged
def concat(arrays: Arrays, /, *, axis: int | None = 0) -> Any:
    return call_op("concat", [flat(x) for x in arrays] if axis is None else arrays, axis)


@staged
def stack(arrays: Arrays, /, *, axis: int = 0) -> Any:
    return call_op("stack", arrays, axis)


@reading_arguments
def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Any, ...]:
    axis = positive_axis(axis, x.ndim)
    return tuple(x[(slice(None),) * axis + (position,)] for position in range(int(x.shape[axis])))


@reading_arguments
def expand_dims(x: ArrayLike, /, axis: Any = 0) -> Any:
    return x._view("unsqueeze", axis)


@reading_arguments
def squeeze(x: ArrayLike, /, axis: Any = None) -> Any:
    return x._view("squeeze", axis)


@reading_arguments
def flip(x: ArrayLike, /, *, axis: Any = None) -> Any:
    return x._view("reverse", axis)


@reading_arguments
def permute_dims(x: ArrayLike, /, axes: Sequence[int]) -> Any:
    return x._view("transpose", axes)


@reading_arguments
def matrix_transpose(x: ArrayLike, /) -> Any:
    return x.mT


@reading_arguments
def moveaxis(x: ArrayLike, source: Any, destination: Any, /) -> Any:
    moved, places = positive_axes(source, x.ndim), positive_axes(destination, x.ndim)
    if len(moved) != len(places):
        raise VerifyValueError(f"{len(moved)} axes cannot move to {len(places)} places", code="argument")
    order = [axis for axis in range(x.ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved)):
        order.insert(place, axis)
    return permute_dims(x, order)


@reading_arguments
def reshape(x: ArrayLike, /, shape: Any, *, copy: bool | None = None) -> Any:
    """The result shares the memory of `x` if its layout allows that and `copy` is not true."""
    if copy:
        return call_op("reshape", x, shape)
    result = x._view("reshape", shape)
    if copy is False and isinstance(result, EagerArray) and x.size and not np.may_share_memory(x, result):
        raise VerifyValueError(f"a copy is needed, since {x.type} is not dense in memory", code="copy")
    return result


def flat(x: Any) -> Any:
    return reshape(x, (x.size,))


def along(x: Any, axis: int | None) -> tuple[Any, int]:
    """The array and the axis to work on. As in NumPy, `None` stands for all elements in order."""
    return (flat(x), 0) if axis is None else (x, axis)


@staged
def tile(x: ArrayLike, repetitions: Any, /) -> Any:
    return call_op("tile", x, repetitions)


def repeat(x: Any, repeats: Any, /, *, axis: int | None = None) -> Any:
    if isinstance(repeats, TracedArray) and repeats.size != 1:
        return _repeat_each(x, repeats, None, axis)
    if isinstance(repeats, TracedArray | Dim):
        return _repeat_all(x, repeats, axis)
    counts = np.asarray(imported(repeats))
    if counts.ndim > 1 or (counts.size and counts.dtype.kind not in "iu"):
        raise VerifyTypeError("the counts must be integers of rank 0 or 1", code="argument", op="repeat")
    if (least := counts.min(initial=0)) < 0:
        raise VerifyValueError(
            f"a count cannot be negative, but is {least}", code="negative-size", op="repeat"
        )
    if counts.size == 1:
        return _repeat_all(x, counts.item(), axis)
    return _repeat_each(x, counts.astype(np.int64), sum(counts.tolist()), axis)


@staged
@named("repeat")
def _repeat_all(x: ArrayLike, count: Any, axis: int | None) -> Any:
    x, axis = along(x, axis)
    axis = positive_axis(axis, x.ndim)
    before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    copies = broadcast_to(expand_dims(x, axis + 1), (*before, size, count, *after))
    return reshape(copies, (*before, size * copies.shape[axis + 1], *after))


@staged
@named("repeat")
def _repeat_each(x: ArrayLike, counts: ArrayLike, total: int | None, axis: int | None) -> Any:
    x, axis = along(x, axis)
    return call_op("repeat", x, counts, positive_axis(axis, x.ndim), total)


@staged
def roll(x: ArrayLike, /, shift: Any, *, axis: Any = None) -> Any:
    if axis is None:
        return reshape(roll(flat(x), shift, axis=0), x.shape)
    shifts, axes = _integers(shift), _integers(axis)
    if len(shifts) == 1:
        shifts *= len(axes)
    elif len(axes) == 1:
        axes *= len(shifts)
    if len(shifts) != len(axes):
        raise VerifyValueError(f"there are {len(shifts)} shifts for {len(axes)} axes", code="argument")
    for amount, each in zip(shifts, axes):
        x = _rolled(x, amount, positive_axis(each, x.ndim))
    return x


def _integers(given: Any) -> list[Any]:
    """One integer or several, as a list."""
    if isinstance(given, TracedArray):
        return list(unstack(flat(given))) if given.ndim else [given]
    return [integer(entry) for entry in (given if isinstance(given, list | tuple) else [given])]


def _rolled(x: Any, amount: Any, axis: int) -> Any:
    if (size := x.shape[axis]) == 0:
        return x
    if isinstance(amount, TracedArray):
        return call_op("gather", x, (call_op("iota", [size]) - amount) % size, axis)
    cut = -amount % size
    parts = [call_op("slice", x, [start], [stop], axes=[axis]) for start, stop in ((cut, None), (None, cut))]
    # The parts' sizes add up to `size`, which symbolic dims cannot always show.
    return reshape(concat(parts, axis=axis), x.shape)


@staged
def pad(x: ArrayLike, /, pad_width: Any, mode: str = "constant", *, constant_values: Operand = 0) -> Any:
    """NumPy's `pad`, in the modes constant, edge, reflect, symmetric and wrap.

    There is one constant for all sides, and a negative width removes elements.
    """
    try:
        low, high = np.broadcast_to(np.array(pad_width, object), (x.ndim, 2)).T.tolist()
    except ValueError:
        raise VerifyValueError(f"{pad_width} is not a pair of widths for each of {x.ndim} axes") from None
    return call_op("pad", x, low, high, constant_values, mode)


@staged
def take(x: ArrayLike, indices: ArrayLike, /, *, axis: int | None = None) -> Any:
    x, axis = along(x, axis)
    return call_op("gather", x, indices, axis)


@staged
def take_along_axis(x: ArrayLike, indices: ArrayLike, /, *, axis: int | None = -1) -> Any:
    x, axis = along(x, axis)
    return call_op("take_along_axis", x, indices, axis)
