"""The axes along which a phase is tiled, and which of them a tile must hold whole."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from opc.dialect import loop as ir
from opc.passes.indices import indices_in
from opc.shapes import dims
from opc.shapes.dims import Index, Size
from opc.targets.ascendc.phases import Phase
from opc.targets.operators.addresses import by_stride, stride_of, typical
from opc.targets.operators.computation import Refusal, of_kind

Kind = Literal["walked", "streamed", "whole"]
"""The cores share the tiles of a `walked` axis. Each loops over all those of a `streamed` one."""
Scope = Mapping[Index, "TileAxis"]
"""The axis that each index of a node runs along."""

MAX_COUNT = 254 * 64
"""The most elements in a tile, as in `opc_layout.h`."""
MAX_AXES = 62
SHORT = 16


@dataclass(frozen=True)
class TileAxis:
    """`number` is its place in the plan. Within a tile, axes lie in the order of `position`. A streamed axis
    loops within one of each lesser `depth`."""

    number: int
    extent: Size
    kind: Kind
    position: tuple[int, int]
    depth: int = 0
    name: str = ""

    @property
    def index(self) -> Index:
        """In an address, the origin of the current tile."""
        return Index(f"i{self.number}", self.extent)

    @property
    def size(self) -> Size:
        return dims.symbol(f"t{self.number}")


def is_data(index: Index) -> bool:
    """Whether the elements of a tensor give the index, and no loop."""
    return index.name.startswith("$k")


def _insert(order: list[Index], sequence: list[Index], wanted: Iterable[Index]) -> None:
    """Adds each wanted index ahead of those that follow it in the sequence."""
    for place, index in enumerate(sequence):
        if index in wanted and index not in order:
            later = [order.index(other) for other in sequence[place + 1 :] if other in order]
            order.insert(min(later, default=len(order)), index)


class TileNest:
    """A `resident` nest keeps whole all that is not walked, so that several passes share their loads.

    `symbols` gives the name that each of the model's sizes has in the tiling data.
    """

    def __init__(self, phase: Phase, symbols: Mapping[str, str], *, resident: bool) -> None:
        self.phase, self.resident, self._symbols = phase, resident, symbols
        self.loads, self._folds = of_kind(ir.LoadOp, phase.stores), of_kind(ir.FoldOp, phase.stores)
        self.order = list(phase.order) or self._order()
        self.axes: list[TileAxis] = []
        self._inner: dict[object, TileAxis] = {}
        walked = sorted(
            (index for index in self.order if index in phase.walked), key=self._reuse, reverse=True
        )
        self.walked = {index: self._add(index.extent, "walked", self.order.index(index)) for index in walked}

    def _order(self) -> list[Index]:
        """The results' own order. A reduced index lies as in memory, but outside if its rows are short."""
        order: list[Index] = []
        for store in sorted(self.phase.stores, key=lambda store: -len(store.free)):
            _insert(order, by_stride(store.sizes[0]), store.free)
        for fold in self._folds:
            (index,) = fold.binds
            addresses = [load.sizes[0] for load in of_kind(ir.LoadOp, fold.args) if index in load.free]
            widest = max(addresses, key=lambda at: (len(by_stride(at)), stride_of(at, index) == 1), default=0)
            is_row = any(stride_of(at, index) in (1, -1) for at in addresses)
            if index not in order and is_row:
                order.insert(len(order) if typical(index.extent) >= SHORT else 0, index)
            _insert(order, by_stride(widest) if index in by_stride(widest) else [index, *order], [index])
        return order

    def _reuse(self, index: Index) -> tuple[int, int]:
        """What must be redone when the index moves. The walk moves the costliest one least often."""
        return sum(index in fold.free for fold in self._folds), sum(index in x.free for x in self.loads)

    def _add(self, extent: Size, kind: Kind, place: int, depth: int = 0) -> TileAxis:
        if len(self.axes) == MAX_AXES:
            raise Refusal(f"the kernel has more than {MAX_AXES} different loops")
        number, names = len(self.axes), sorted(variable.name for variable in dims.variables(extent))
        name = "_".join(names) if names and all(map(str.isidentifier, names)) else f"axis{number}"
        self.axes.append(TileAxis(number, self.size(extent), kind, (place, number), depth, name))
        return self.axes[-1]

    def inner(self, index: Index, depth: int) -> TileAxis:
        """The axis of an index that each core loops over. Passes at one depth share it."""
        kind: Kind = "whole" if self.resident else "streamed"
        depth *= not self.resident
        if (index, depth) not in self._inner:
            self._inner[index, depth] = self._add(index.extent, kind, self.order.index(index), depth)
        return self._inner[index, depth]

    def tasks(self, count: Size) -> TileAxis:
        """An axis for the tasks of a routine, which shares them among the cores itself."""
        return self._add(count, "walked", 0)

    def lanes(self, count: int) -> TileAxis:
        """An axis for neighbours in memory, innermost in every tile."""
        if count not in self._inner:
            self._inner[count] = self._add(count, "whole", len(self.order))
        return self._inner[count]

    def scope_of(self, indices: frozenset[Index]) -> Scope:
        """That of a store with these indices."""
        inner = [index for index in self.order if index in indices and index not in self.walked]
        return self.walked | {index: self.inner(index, depth) for depth, index in enumerate(inner, 1)}

    def axes_of(self, *sizes: Size) -> tuple[TileAxis, ...]:
        variables = frozenset().union(*map(dims.variables, sizes))
        return in_order(axis for axis in self.axes if axis.index in variables)

    def size(self, size: Size, scope: Scope | None = None) -> Size:
        """An expression in terms of the axes and the tiling data."""
        values: dict[object, Size] = {
            v: dims.Symbol(self._symbols[v.name], v.signed).dim
            for v in dims.variables(size)
            if isinstance(v, dims.Symbol)
        }
        values |= {k: Index(k.name, self.size(k.extent)).dim for k in indices_in([size]) if is_data(k)}
        values |= {index: axis.index.dim for index, axis in (scope or {}).items()}
        return dims.substitute(size, values)


def in_order(axes: Iterable[TileAxis]) -> tuple[TileAxis, ...]:
    return tuple(sorted(axes, key=lambda axis: axis.position))
