"""Lowering for the CPU: nests are reshaped so that their innermost loop suits vectors and caches."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

from opc.dialect import loop as ir
from opc.dialect.cpu import MultiplyAddOp
from opc.dialect.primitives import COMBINERS, positions
from opc.lowering.axes import Nest
from opc.lowering.lower import Lower
from opc.lowering.nodes import Nodes, ScalarNode, depending_on
from opc.lowering.writer import KernelWriter
from opc.shapes import dims
from opc.shapes.dims import Index, Size
from opc.shapes.dtypes import DType
from opc.targets.cpu.schedule import SHORT_STRIDE, estimate

NARROW = 8
"""A loop of fewer steps is written out, so that a longer one around it becomes the vector."""
MAX_WINDOW = 9
MAX_COPIES = 16
MAX_UNROLLED_NODES = 600
TRANSPOSED_TILE = 16, 1024
"""Steps along the axis that is contiguous where it is read, and where it is written."""


def _stride(at: Size, loop: Index) -> Size | None:
    parts = dims.linear(at, loop)
    return parts and parts[0]


def _accesses(nest: Nest, *kinds: type) -> Iterator[Size]:
    return (node.sizes[0] for node in depending_on(nest.body, nest.loops) if node.kind in kinds)


def _written_out(nodes: Nodes, fold: ScalarNode) -> ScalarNode:
    extents = tuple(index.extent for index in fold.binds)
    steps, inner = dims.product(extents), list(depending_on(fold.args, fold.binds))
    is_short = (
        all(isinstance(extent, int) and extent < NARROW for extent in extents) and 0 < steps <= MAX_WINDOW
    )
    if (
        not is_short
        or steps * len(inner) > MAX_UNROLLED_NODES
        or any(node.kind is ir.FoldOp for node in inner)
    ):
        return fold

    def combine(function: str, terms: Sequence[ScalarNode]) -> ScalarNode:
        return reduce(lambda a, b: nodes.make(ir.ComputeOp, fold.dtype, (a, b), detail=function), terms)

    factors = [nodes.substitute(fold.args, dict(zip(fold.binds, k))) for k in positions(extents)]
    # A sum starts from +0, which shows where all terms are -0.
    start = [nodes.make(ir.ScalarOp, fold.dtype, detail=0)] * (fold.detail == "sum")
    if start and len(fold.args) == 2 and fold.dtype in (DType.f32, DType.f64):
        return reduce(
            lambda total, pair: nodes.make(MultiplyAddOp, fold.dtype, (*pair, total)), factors, start[0]
        )
    product = "bitwise_and" if fold.dtype is DType.bool else "multiply"
    return combine(COMBINERS[fold.detail].op, start + [combine(product, own) for own in factors])


def _without_short_folds(nest: Nest) -> Nest:
    body = nest.nodes.rewrite(nest.body, lambda n: _written_out(nest.nodes, n) if n.kind is ir.FoldOp else n)
    return Nest(nest.nodes, nest.loops, body)


def _without_narrow_loops(nest: Nest, copies: int = 1) -> Nest:
    """Writes out a narrow loop that steps through adjacent elements, or adjacent groups of `copies`."""
    for loop in reversed(nest.loops):
        others = tuple(other for other in nest.loops if other != loop)
        is_narrow = (
            isinstance(loop.extent, int) and 0 < loop.extent < NARROW and loop.extent * copies <= MAX_COPIES
        )
        if not is_narrow or loop.extent * nest.size() > MAX_UNROLLED_NODES:
            continue
        addresses = (at for at in _accesses(nest, ir.LoadOp, ir.StoreOp) if _stride(at, loop) == copies)
        steps = (_stride(at, other) for at in addresses for other in others)
        if (
            copies * loop.extent in steps
            and estimate(dims.product(other.extent for other in others)) >= NARROW
        ):
            body = (
                store
                for k in range(int(loop.extent))
                for store in nest.nodes.substitute(nest.body, {loop: k})
            )
            unrolled = Nest(nest.nodes, others, tuple(dict.fromkeys(body))).simplified()
            return _without_narrow_loops(unrolled, copies * int(loop.extent))
    return nest


def _with_grouped_stores(nest: Nest) -> Nest:
    """Stores to adjacent elements become one, which vectors do with shuffles."""
    groups: dict[tuple[int, Size], dict[int, ScalarNode]] = defaultdict(dict)
    for store in nest.body:
        offset = dict(dims.terms(store.sizes[0])).get((), 0)
        groups[store.detail, store.sizes[0] - offset][offset] = store
    body: list[ScalarNode] = []
    for (buffer, base), stores in groups.items():
        count = len(stores)
        if sorted(stores) == list(range(count)) and nest.loops and _stride(base, nest.loops[-1]) == count:
            values = [stores[offset].args[0] for offset in range(count)]
            body.append(nest.nodes.make(ir.StoreOp, None, values, (base,), buffer))
        else:
            body += stores.values()
    return Nest(nest.nodes, nest.loops, tuple(body))


def _with_tiled_transpose(nest: Nest, writer: KernelWriter) -> Nest:
    """Where a load runs across the innermost loop, that one and the load's own become the loops of a tile."""
    is_plain = all(node.kind is not ir.FoldOp for node in depending_on(nest.body, nest.loops))
    if len(nest.loops) < 2 or not is_plain or any(not store.free >= set(nest.loops) for store in nest.body):
        return nest
    *outer, inner = nest.loops
    for at in _accesses(nest, ir.LoadOp):
        stride, along = _stride(at, inner), next((loop for loop in outer if _stride(at, loop) == 1), None)
        if (
            along
            and stride is not None
            and abs(estimate(stride)) > SHORT_STRIDE
            and estimate(along.extent) >= 4
        ):
            first, second = (
                writer.blocks(loop.extent, size, stretch=True)
                for loop, size in zip((along, inner), TRANSPOSED_TILE)
            )
            outer.remove(along)
            body = nest.nodes.substitute(nest.body, {along: first.position, inner: second.position})
            return Nest(nest.nodes, (*outer, *first.outer, *second.outer, first.inner, second.inner), body)
    return nest


@dataclass(frozen=True)
class LowerForCpu(Lower):
    """Lowers as `opc-lower` does, but writes out narrow loops and tiles transposes."""

    name = "opc-lower-for-cpu"

    def arrange(self, nest: Nest, writer: KernelWriter) -> Nest:
        if writer.scanned:
            return nest
        nest = _with_grouped_stores(_without_narrow_loops(_without_short_folds(nest)))
        return _with_tiled_transpose(nest, writer)
