"""Changes of shape that add no op where nothing changes."""

from __future__ import annotations

from collections.abc import Sequence

from opc.dialect.builder import Builder
from opc.dialect.value import Value
from opc.shapes.dims import Size


def reshape(g: Builder, x: Value, shape: Sequence[Size]) -> Value:
    return x if x.shape == tuple(shape) else g.reshape(x, shape)


def transpose(g: Builder, x: Value, axes: Sequence[int]) -> Value:
    return x if list(axes) == list(range(x.rank)) else g.transpose(x, axes)


def stretch(g: Builder, x: Value, shape: Sequence[Size]) -> Value:
    return x if x.shape == tuple(shape) else g.broadcast_to(x, shape)


def arrange(g: Builder, x: Value, positions: Sequence[int]) -> Value:
    """`x` with each axis `k` moved to `positions[k]`, or as near as the order of the positions puts it."""
    return transpose(g, x, sorted(range(x.rank), key=positions.__getitem__))


def other_axes(rank: int, *taken: Sequence[int]) -> list[int]:
    return [axis for axis in range(rank) if not any(axis in axes for axes in taken)]
