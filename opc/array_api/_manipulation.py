"""Rearranging and picking elements."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opc.api.graph import call_op
from opc.errors import VerifyError

__all__ = [
    "broadcast_arrays", "broadcast_to", "concat", "expand", "expand_dims", "flip", "matrix_transpose",
    "moveaxis",
    "pad", "permute_dims", "repeat", "reshape", "roll", "squeeze", "stack", "take", "tile", "unstack",
]  # fmt: skip


def positive_axes(axes: Any, rank: int) -> list[int]:
    given = list(axes) if isinstance(axes, Sequence) else [axes]
    found = [axis % rank for axis in given if -rank <= axis < rank]
    if len(set(found)) < len(given):
        raise VerifyError(f"{given} are not distinct axes of rank {rank}", code="axis")
    return found


def broadcast_arrays(*arrays: Any) -> list[Any]:
    return list(call_op("broadcast_arrays", arrays)) if arrays else []


def broadcast_to(x: Any, /, shape: Any) -> Any:
    return call_op("broadcast_to", x, shape)


def expand(x: Any, /, shape: Any, *, convention: str = "torch") -> Any:
    """`broadcast_to` with another framework's rules: by default, -1 keeps a dim."""
    return call_op("expand", x, shape, convention)


def concat(arrays: Sequence[Any], /, *, axis: int | None = 0) -> Any:
    return call_op("concat", [_flat(x) for x in arrays] if axis is None else arrays, axis)


def stack(arrays: Sequence[Any], /, *, axis: int = 0) -> Any:
    return call_op("stack", arrays, axis)


def unstack(x: Any, /, *, axis: int = 0) -> tuple[Any, ...]:
    return tuple(moveaxis(x, axis, 0))


def expand_dims(x: Any, /, axis: Any = 0) -> Any:
    return call_op("unsqueeze", x, axis)


def squeeze(x: Any, /, axis: Any = None) -> Any:
    return call_op("squeeze", x, axis)


def flip(x: Any, /, *, axis: Any = None) -> Any:
    return call_op("reverse", x, axis)


def permute_dims(x: Any, /, axes: Sequence[int]) -> Any:
    return call_op("transpose", x, axes)


def matrix_transpose(x: Any, /) -> Any:
    return moveaxis(x, -1, -2)


def moveaxis(x: Any, source: Any, destination: Any, /) -> Any:
    moved = positive_axes(source, x.ndim)
    order = [axis for axis in range(x.ndim) if axis not in moved]
    for place, axis in sorted(zip(positive_axes(destination, x.ndim), moved)):
        order.insert(place, axis)
    return permute_dims(x, order)


def reshape(x: Any, /, shape: Any, *, copy: bool | None = None) -> Any:
    return call_op("reshape", x, shape)


def _flat(x: Any) -> Any:
    return reshape(x, (x.size,))


def tile(x: Any, repetitions: Any, /) -> Any:
    return call_op("tile", x, repetitions)


def repeat(x: Any, repeats: Any, /, *, axis: int | None = None) -> Any:
    """Each element `repeats` times, which is one size for all."""
    x = _flat(x) if axis is None else x
    (axis,) = positive_axes(axis or 0, x.ndim)
    before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    copies = broadcast_to(expand_dims(x, axis + 1), (*before, size, repeats, *after))
    return reshape(copies, (*before, size * copies.shape[axis + 1], *after))


def roll(x: Any, /, shift: Any, *, axis: Any = None) -> Any:
    if axis is None:
        return reshape(roll(_flat(x), shift, axis=0), x.shape)
    for amount, along in np.broadcast(shift, axis):
        size = x.shape[positive_axes(int(along), x.ndim)[0]]
        cut = -int(amount) % size if size != 0 else 0
        parts = (
            call_op("slice", x, [start], [stop], axes=[along]) for start, stop in ((cut, None), (None, cut))
        )
        x = reshape(concat(list(parts), axis=along), x.shape)
    return x


def pad(x: Any, /, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Any:
    """NumPy's `pad`, in the modes constant, edge, reflect and wrap."""
    low, high = np.broadcast_to(np.array(pad_width, object), (x.ndim, 2)).T.tolist()
    return call_op("pad", x, low, high, constant_values, mode)


def take(x: Any, indices: Any, /, *, axis: int | None = None) -> Any:
    return call_op("gather", _flat(x) if axis is None else x, indices, axis)
