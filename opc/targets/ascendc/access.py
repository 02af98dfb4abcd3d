"""How a load or a store walks global memory: by strides where it can, and step by step where it cannot."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

from opc.passes.indices import indices_in
from opc.shapes import dims, logic
from opc.shapes.dims import Size
from opc.targets.ascendc.nest import SHORT, TileAxis, TileNest, in_order
from opc.targets.operators.addresses import stride_of
from opc.targets.operators.generic import Element


@dataclass(frozen=True)
class Access:
    """The elements `at` of a buffer. Each tuple has an entry for each of `axes`.

    An axis without a stride is irregular: each of its steps gets an address and a test of `condition`.
    The others are read from their `low` up to their `high`, where they have such a bound. A tile reaches
    further along an axis by its halo.
    """

    buffer: int
    dtype: Element
    at: Size
    axes: tuple[TileAxis, ...]
    strides: tuple[Size | None, ...]
    lows: tuple[Size | None, ...]
    highs: tuple[Size | None, ...]
    condition: Size
    halos: tuple[int, ...]

    @property
    def sizes(self) -> tuple[Size, ...]:
        return tuple(axis.size + halo for axis, halo in zip(self.axes, self.halos))

    def with_lanes(self, lanes: TileAxis) -> Access:
        """With the elements that follow each of its own."""
        return replace(
            self,
            at=self.at + lanes.index.dim,
            axes=(*self.axes, lanes),
            strides=(*self.strides, 1),
            lows=(*self.lows, None),
            highs=(*self.highs, None),
            halos=(*self.halos, 0),
        )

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


def _is_idle(nest: TileNest, condition: Size, at: Size) -> bool:
    """Whether the address is one that is read anyway, at another step of a short axis."""
    axes = nest.axes_of(condition)
    if len(axes) != 1 or axes[0] in nest.axes_of(at) or not isinstance(extent := axes[0].extent, int):
        return False
    return extent <= SHORT and any(dims.substitute(condition, {axes[0].index: k}) == 1 for k in range(extent))


def analyse(
    nest: TileNest, buffer: int, dtype: Element, at: Size, when: Size = 1, by_data: Collection[TileAxis] = ()
) -> Access:
    """The indices that are data change along the axes `by_data`."""
    conditions = [c for c in dims.applied(when, logic.ALL) or (when,) if not _is_idle(nest, c, at)]
    axes = in_order({*nest.axes_of(at, *conditions), *by_data})
    strides = {axis: None if axis in by_data else stride_of(at, axis.index) for axis in axes}
    for condition in conditions:
        varying = nest.axes_of(condition)
        if len(indices_in([condition])) > 1 or (varying and not _bound(condition, varying[0])):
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
    return Access(
        buffer, dtype, at, axes, tuple(strides.values()), *bounds, logic.all_of(*tested), (0,) * len(axes)
    )
