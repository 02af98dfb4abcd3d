"""The tiles that loads read, of which neighbours share one, and which may stay for several passes."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from opc.lowering.nodes import ScalarNode
from opc.shapes.dtypes import DType
from opc.targets.ascendc.access import Access, analyse
from opc.targets.ascendc.lanes import F16, I32, LaneGraph, LaneNode
from opc.targets.ascendc.neighbours import Window, windows
from opc.targets.ascendc.nest import Scope, TileAxis, TileNest
from opc.targets.operators.generic import Element, Generic


def moved_as(element: Element) -> Element:
    """The type in which a tensor's bits travel. Eight bytes are two words."""
    if not isinstance(element, DType) or (element.itemsize < 8 and not element.is_unsigned):
        return DType.u8 if element is DType.bool else element
    return {1: element, 2: DType.i16}.get(element.itemsize, I32)


def can_be_kept(access: Access) -> bool:
    streamed = [axis for axis in access.axes if axis.kind == "streamed"]
    return [axis.depth for axis in streamed] == [1] and not access.is_clipped and not access.irregular


class Loads:
    def __init__(self, nest: TileNest, generic: Generic, graph: LaneGraph, kept: Collection[Access]) -> None:
        self.nest, self.generic, self.graph, self._kept = nest, generic, graph, kept
        self._windows: dict[object, dict[Access, Window]] = {}

    def access(self, node: ScalarNode, scope: Scope, by_data: Collection[TileAxis] = ()) -> Access:
        """That of a load or a store."""
        at, when = (self.nest.size(size, scope) for size in (*node.sizes, 1)[:2])
        element = self.generic.elements[node.detail]
        access = analyse(
            self.nest, node.detail, moved_as(element), at * (1 + (element.itemsize == 8)), when, by_data
        )
        return access.with_lanes(self.nest.lanes(2)) if element.itemsize == 8 else access

    def tile(self, load: ScalarNode, scope: Scope, positions: Mapping[str, LaneNode]) -> LaneNode:
        """Where the load reads nothing, it holds junk. For a type of one byte it is f16. `positions` has its
        indices that are data, by name."""
        if positions:
            tiles = [self.graph.spread(tile, tile.axes) for tile in positions.values()]
            access = self.access(load, scope, {axis for tile in tiles for axis in tile.axes})
            return self._tile("gather", tiles, access, (access, tuple(positions)))
        access, key = self.access(load, scope), (load.detail, frozenset(scope[index] for index in load.free))
        if key not in self._windows:
            others = [
                x for x in self.nest.loads if (x.detail, x.free, x.args) == (load.detail, load.free, ())
            ]
            is_plain = self.generic.elements[load.detail].itemsize < 8 and len(others) > 1
            count = self.nest.size(self.generic.buffers[load.detail].count)
            accesses = [self.access(other, scope) for other in others if is_plain]
            self._windows[key] = windows(self.nest, accesses, count)
        if window := self._windows[key].get(access):
            return self.graph.window(self._read(window.access), window.steps, access.axes)
        return self._read(access)

    def _read(self, access: Access) -> LaneNode:
        walked = frozenset(axis for axis in access.axes if axis.kind == "walked")
        rows = [self.graph.make("keep", access.dtype, (), access, frozenset(), walked)] * (
            access in self._kept
        )
        return self._tile("load", rows, access, access)

    def _tile(self, op: str, args: list[LaneNode], access: Access, detail: object) -> LaneNode:
        element, axes = F16 if access.dtype.itemsize == 1 else access.dtype, frozenset(access.axes)
        tile = self.graph.make(op, element, args, detail, axes, axes.union(*(arg.varying for arg in args)))
        tile.remark, tile.label = "", self.generic.buffers[access.buffer].name
        return tile
