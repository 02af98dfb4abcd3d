"""Choosing a nest's loops so that its addresses are simple: merging, splitting, ordering, cutting."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from opc.dialect.definition import definition
from opc.dialect.loop import ComputeOp, FoldOp, StoreOp
from opc.dialect.primitives import EXPENSIVE, Primitive
from opc.lowering.nodes import Nodes, ScalarNode, depending_on
from opc.passes.indices import indices_in, loops_of
from opc.shapes import dims, logic
from opc.shapes.dims import Index, Shape, Size


@dataclass(frozen=True)
class Nest:
    """`body` runs for every value of `loops`, outermost first."""

    nodes: Nodes
    loops: tuple[Index, ...]
    body: tuple[ScalarNode, ...]

    def _new_index(self, shape: Shape) -> Shape:
        return self.nodes.pool.over(shape, set(self.loops).union(*(node.free for node in self.body)))

    def _sizes(self, *loops: Index) -> Iterator[Size]:
        for node in depending_on(self.body, loops):
            yield from node.sizes

    def _own_applications(self, loop: Index) -> Iterator[dims.Apply]:
        """The functions whose arguments vary with this loop alone."""
        for size in self._sizes(loop):
            yield from (a for a in dims.applications(size) if indices_in(a.args) == {loop})

    def _replacing(self, position: int, count: int, new: Shape, values: dict[Index, Size]) -> Nest:
        loops = (*self.loops[:position], *loops_of(new), *self.loops[position + count :])
        return Nest(self.nodes, loops, self.nodes.substitute(self.body, values))

    def simplified(self, fixed: Index | None = None) -> Nest:
        """Splitting removes `//` and `%`. Merging comes before it, which exposes them, and after."""
        nest = self._merged(fixed)
        split = nest._split(fixed)
        return nest if split is nest else split._merged(fixed)

    def _merged(self, fixed: Index | None) -> Nest:
        nest = self
        for position in reversed(range(len(self.loops) - 1)):
            outer, inner = nest.loops[position : position + 2]
            if fixed not in (outer, inner) and nest._are_contiguous(outer, inner):
                new = nest._new_index((outer.extent * inner.extent,))
                nest = nest._replacing(position, 2, new, {outer: 0, inner: new[0]})
        return nest

    def _are_contiguous(self, outer: Index, inner: Index) -> bool:
        """Whether the two are only ever used as `outer*extent + inner`."""
        pair = {outer, inner}
        if any(not pair <= node.free for node in depending_on(self.body, pair)):
            return False
        both = self.nodes.pool.unique(outer.extent * inner.extent)
        flat = outer.dim * inner.extent + inner.dim
        merged = ((size, dims.substitute(size, {outer: 0, inner: both.dim})) for size in self._sizes(*pair))
        return all(dims.substitute(new, {both: flat}) == old for old, new in merged)

    def _split(self, fixed: Index | None) -> Nest:
        for position, loop in enumerate(self.loops):
            for application in self._own_applications(loop) if loop != fixed else ():
                if application.function not in (dims.FLOORDIV, dims.MOD) or application.args[0] != loop.dim:
                    continue
                divisor = application.args[1]
                count = None if indices_in([divisor]) else dims.exact_quotient(loop.extent, divisor)
                if count is not None and count != 1 and dims.nonnegative(divisor):
                    new = self._new_index((count, divisor))
                    return self._replacing(position, 1, new, {loop: new[0] * divisor + new[1]})._split(fixed)
        return self

    def ordered(self, innermost: Index | None) -> Nest:
        """Loops go outside where that lets a reduction or a costly value be computed less often."""
        everything = frozenset(self.loops)
        wanted = [] if innermost is None else [everything - {innermost}]
        found = [n for n in self._parallel_nodes() if n.kind is not ComputeOp or _is_costly(n)]
        for node in sorted(found, key=lambda node: (node.kind is not StoreOp, node.kind is not FoldOp)):
            if all(node.free <= other or other <= node.free for other in wanted):
                wanted.append(node.free)
        sets = set(wanted)
        loops = sorted(self.loops, key=lambda loop: sum(loop not in outer for outer in sets))
        return Nest(self.nodes, tuple(loops), self.body)

    def _parallel_nodes(self) -> Iterator[ScalarNode]:
        """The stores, folds and computations that need no loops but the nest's own."""
        pending, seen = [(node, frozenset(self.loops)) for node in self.body], set()
        while pending:
            node, visible = item = pending.pop()
            if item not in seen:
                seen.add(item)
                pending += ((arg, visible - set(node.binds)) for arg in node.args)
                if node.free <= visible and node.kind in (StoreOp, FoldOp, ComputeOp):
                    yield node

    def cut(self) -> tuple[Nest, Nest] | None:
        """The outermost loop in two parts, at a border of a concat, so that neither part has to choose."""
        loop, borders = self.loops[0], {}
        for application in dict.fromkeys(self._own_applications(loop)):
            parts = application.function is logic.AT_LEAST and dims.linear(
                application.args[0] - application.args[1], loop
            )
            if parts and isinstance(slope := parts[0], int):
                border = dims.ceildiv(-parts[1], slope) if slope > 0 else parts[1] // -slope + 1
                borders[border] = application.dim
        candidates = sorted(borders, key=lambda border: (dims.interval(border), str(border)))
        for candidate in candidates[len(candidates) // 2 :] + candidates[: len(candidates) // 2]:
            border = dims.minimum(dims.maximum(candidate, 0), loop.extent)
            pieces = [
                (start, self._new_index((count,)))
                for start, count in ((0, border), (border, loop.extent - border))
            ]
            if all(
                isinstance(dims.substitute(borders[candidate], {loop: start + new[0]}), int)
                for start, new in pieces
            ):
                first, second = (self._replacing(0, 1, new, {loop: start + new[0]}) for start, new in pieces)
                return first, second
        return None

    def size(self) -> int:
        return sum(1 for _ in depending_on(self.body, self.loops))


def _is_costly(node: ScalarNode) -> bool:
    op = definition(node.detail)
    return issubclass(op, Primitive) and op.cost >= EXPENSIVE
