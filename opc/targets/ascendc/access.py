"""How a load or a store walks global memory: by strides where it can, and step by step where it cannot."""

from __future__ import annotations

from dataclasses import dataclass

from opc.shapes import dims, logic
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType
from opc.targets.ascendc.nest import TileAxis, TileNest, stride_of


@dataclass(frozen=True)
class Access:
    """The elements `at` of a kernel's buffer. Each tuple has an entry for each of `axes`.

    An axis without a stride is irregular: each of its steps gets an address and a test of `condition`.
    The others are read from their `low` up to their `high`, where they have such a bound.
    """

    buffer: int
    dtype: DType
    at: Size
    axes: tuple[TileAxis, ...]
    strides: tuple[Size | None, ...]
    lows: tuple[Size | None, ...]
    highs: tuple[Size | None, ...]
    condition: Size

    @property
    def irregular(self) -> tuple[TileAxis, ...]:
        return tuple(axis for axis, stride in zip(self.axes, self.strides) if stride is None)

    @property
    def is_clipped(self) -> bool:
        return any(bound is not None for bound in (*self.lows, *self.highs))


def _bound(condition: Size, axis: TileAxis) -> tuple[Size | None, Size | None] | None:
    """The range of an axis in which a condition holds, if it is one."""
    sides = dims.applied(condition, logic.AT_LEAST)
    parts = dims.linear(sides[0] - sides[1], axis.index) if sides else None
    if not parts or not isinstance(slope := parts[0], int):
        return None
    return (dims.ceildiv(-parts[1], slope), None) if slope > 0 else (None, parts[1] // -slope + 1)


def analyse(nest: TileNest, buffer: int, dtype: DType, at: Size, when: Size = 1) -> Access:
    axes = nest.axes_of(at, when)
    strides = {axis: stride_of(at, axis.index) for axis in axes}
    conditions = dims.applied(when, logic.ALL) or (when,)
    for condition in conditions:
        varying = nest.axes_of(condition)
        if len(varying) > 1 or (varying and not _bound(condition, varying[0])):
            strides |= dict.fromkeys(varying)
    lows: dict[TileAxis, Size] = {}
    highs: dict[TileAxis, Size] = {}
    tested = []
    for condition in conditions:
        regular = [axis for axis in nest.axes_of(condition) if strides[axis] is not None]
        if not regular:
            tested.append(condition)
            continue
        (axis,) = regular
        low, high = _bound(condition, axis) or (None, None)
        if low is not None:
            lows[axis] = dims.maximum(low, lows.get(axis, low))
        if high is not None:
            highs[axis] = dims.minimum(high, highs.get(axis, high))
    bounds = tuple(map(lows.get, axes)), tuple(map(highs.get, axes))
    return Access(buffer, dtype, at, axes, tuple(strides.values()), *bounds, logic.all_of(*tested))
