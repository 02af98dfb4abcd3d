"""Writing nests of nodes as a kernel. Every value lands in the outermost loop that it can."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from xdsl.ir import Block, Region, SSAValue

from opc.dialect import loop as ir
from opc.dialect.attributes import TypeAttr
from opc.dialect.plain import PlainOp
from opc.dialect.primitives import COMBINERS
from opc.dialect.syntax import type_of
from opc.lowering.axes import Nest
from opc.lowering.nodes import After, Nodes, ScalarNode
from opc.shapes import dims, logic
from opc.shapes.dims import Index, Size
from opc.shapes.dtypes import DType
from opc.shapes.types import TensorType

MAX_CUT_NODES = 8192
"""Loops are cut at borders only while a kernel stays below this many nodes in all."""


@dataclass
class Scope:
    """The body of one loop. `names` maps the nodes' indices to those of the IR, which are named by depth."""

    block: Block
    parent: Scope | None = None
    loop: Index | None = None
    names: dict[Index, Size] = field(default_factory=dict)
    depth: int = 0
    values: dict[ScalarNode, Any] = field(default_factory=dict)

    def enter(self, loop: Index) -> Scope:
        names = self.names | {loop: Index(str(self.depth), loop.extent).dim}
        return Scope(Block(), self, loop, names, self.depth + 1)

    def size(self, size: Size) -> Size:
        return dims.substitute(size, self.names)

    def add(self, op: type[PlainOp], dtype: DType | None, *operands: SSAValue, **properties: Any) -> Any:
        made = op.make(operands, [TensorType(dtype, ())] if dtype else [], **properties)
        self.block.add_op(made)
        return made.results[0] if dtype else None

    def close(
        self, op: type[ir.LoopOp], dtype: DType | None, limit: Size | None = None, **properties: Any
    ) -> Any:
        """Add the loop to its parent, after whatever was hoisted out of it."""
        assert self.parent is not None and self.loop is not None
        extent = self.parent.size(self.loop.extent if limit is None else limit)
        index, body = self.names[self.loop], Region(self.block)
        return self.parent.add(op, dtype, body=body, index=index, extent=extent, **properties)


@dataclass(frozen=True)
class Blocks:
    """A range cut into blocks: `position` is `outer`'s block, plus `inner` within it."""

    outer: tuple[Index, ...]
    inner: Index
    position: Size
    count: Size

    @property
    def start(self) -> Size:
        return self.position - self.inner.dim


class KernelWriter:
    """Nodes name buffers by number: those of `operands`, of `results`, and those that `scratch` gives out.

    A loop in `limits` stops there, before its index's extent.
    """

    def __init__(
        self, nodes: Nodes, operands: Mapping[int, SSAValue], results: Mapping[int, TensorType]
    ) -> None:
        self.nodes, self.operands, self.results = nodes, operands, results
        self.scanned: Index | None = None
        self.top = Scope(Block(arg_types=map(TypeAttr, results.values())))
        self.limits: dict[Index, Size] = {}
        self.budget = MAX_CUT_NODES
        self.bound_count = 0
        self._buffers: dict[int, SSAValue] = dict(zip(results, self.top.block.args))

    def buffer(self, number: int) -> SSAValue:
        if number not in self._buffers:
            position = sum(other < number for other in self._buffers if other in self.operands)
            type = TypeAttr(type_of(self.operands[number]))
            self._buffers[number] = self.top.block.insert_arg(type, position)
        return self._buffers[number]

    def scratch(self, scope: Scope, dtype: DType, count: Size) -> int:
        op = ir.ScratchOp.make((), [TensorType(dtype, (count,))])
        scope.block.add_op(op)
        number = -len(self._buffers) - 1
        self._buffers[number] = op.results[0]
        return number

    def blocks(self, extent: Size, size: int, stretch: bool = False) -> Blocks:
        """With `stretch`, the rest of a fixed extent joins the last whole block, so that none is short."""
        if isinstance(extent, int) and extent <= (2 * size - 1 if stretch else size):
            inner = self.nodes.pool.unique(extent)
            return Blocks((), inner, inner.dim, extent)
        if stretch and isinstance(extent, int) and extent % size:
            outer, inner = (
                self.nodes.pool.unique(extent // size),
                self.nodes.pool.unique(size + extent % size),
            )
            count = self.limits[inner] = size + extent % size * ((outer.dim + 1) // outer.extent)
            return Blocks((outer,), inner, outer.dim * size + inner.dim, count)
        outer, inner = self.nodes.pool.unique(dims.ceildiv(extent, size)), self.nodes.pool.unique(size)
        count = size if extent % size == 0 else dims.minimum(extent - outer.dim * size, size)
        if count != size:
            self.limits[inner] = count
        return Blocks((outer,), inner, outer.dim * size + inner.dim, count)

    @contextmanager
    def loops(self, loops: Sequence[Index], scope: Scope) -> Iterator[Scope]:
        """The body of new parallel loops."""
        if not loops:
            yield scope
            return
        inner = scope.enter(loops[0])
        with self.loops(loops[1:], inner) as body:
            yield body
        inner.close(ir.ForOp, None, self.limits.get(loops[0]))

    def finish(self, sources: tuple[str, ...], reason: str) -> ir.KernelOp:
        """The kernel. It takes only the operands that it reads."""
        operands = [self.operands[number] for number in sorted(self._buffers) if number in self.operands]
        for number, buffer in enumerate(self.top.block.args):
            buffer.name_hint = f"in{number}" if number < len(operands) else f"out{number - len(operands)}"
        body = Region(self.top.block)
        return ir.KernelOp.make(operands, self.results.values(), body, sources=sources, reason=reason)

    def _cut(self, nest: Nest) -> tuple[Nest, Nest] | None:
        if not nest.loops or self.budget <= 0 or nest.loops[0] in (self.scanned, *self.limits):
            return None
        if pieces := nest.cut():
            self.budget -= nest.size()
        return pieces

    def parallel(self, nest: Nest, scope: Scope) -> None:
        for store in nest.body:
            if store.free.isdisjoint(nest.loops):
                self._value(store, scope)
        nest = Nest(self.nodes, nest.loops, tuple(s for s in nest.body if not s.free.isdisjoint(nest.loops)))
        if not nest.body or any(loop.extent == 0 for loop in nest.loops):
            return
        if pieces := self._cut(nest):
            for piece in pieces:
                self.parallel(piece, scope)
            return
        with self.loops(nest.loops[:1], scope) as inner:
            self.parallel(Nest(self.nodes, nest.loops[1:], nest.body), inner)

    def _fold(self, fold: ScalarNode, scope: Scope) -> Any:
        def over(nest: Nest) -> ScalarNode:
            return self.nodes.make(ir.FoldOp, fold.dtype, nest.body, (), fold.detail, nest.loops)

        def compute(function: str, *args: ScalarNode) -> Any:
            return self._value(self.nodes.make(ir.ComputeOp, fold.dtype, args, detail=function), scope)

        if not fold.binds:
            product = "bitwise_and" if fold.dtype is DType.bool else "multiply"
            return compute(product, *fold.args) if fold.args[1:] else self._value(fold.args[0], scope)
        nest = Nest(self.nodes, fold.binds, fold.args).simplified()
        if pieces := self._cut(nest):
            return compute(COMBINERS[fold.detail].op, *map(over, pieces))
        inner = scope.enter(nest.loops[0])
        terms = [over(Nest(self.nodes, nest.loops[1:], nest.body))] if nest.loops[1:] else nest.body
        inner.add(ir.YieldOp, None, *[self._value(term, inner) for term in terms])
        return inner.close(ir.FoldOp, fold.dtype, combiner=fold.detail)

    def _value(self, node: ScalarNode, scope: Scope) -> Any:
        while scope.parent is not None and scope.loop not in node.free:
            scope = scope.parent
        if node not in scope.values:
            made = self._fold(node, scope) if node.kind is ir.FoldOp else self._op(node, scope)
            if node.origin:
                made.owner.location, made.name_hint = node.origin.location, node.origin.name
            scope.values[node] = made
        return scope.values[node]

    def _op(self, node: ScalarNode, scope: Scope) -> Any:
        """The node's SSA value; for a bind, the index that it defines."""
        if node.kind is ir.ScalarOp and node.sizes and (expanded := self._expanded(node)):
            return self._value(expanded, scope)
        args = [self._value(arg, scope) for arg in node.args]
        names = scope.names | {a.binds[0]: name for a, name in zip(node.args, args) if a.kind is ir.BindOp}
        sizes = [dims.substitute(size, names) for size in node.sizes]
        match node.kind:
            case ir.LoadOp:
                return scope.add(ir.LoadOp, node.dtype, self.buffer(node.detail), at=sizes[0], when=sizes[1])
            case ir.StoreOp:
                return scope.add(ir.StoreOp, None, self.buffer(node.detail), *args, at=sizes[0])
            case ir.ScalarOp:
                return scope.add(ir.ScalarOp, node.dtype, value=sizes[0] if sizes else node.detail)
            case ir.ComputeOp:
                return scope.add(ir.ComputeOp, node.dtype, *args, function=node.detail)
            case ir.RunningOp:
                return scope.add(ir.RunningOp, node.dtype, *args, combiner=node.detail)
            case ir.CheckOp:
                return scope.add(ir.CheckOp, None, *args, message=node.detail[0], code=node.detail[1])
            case ir.BindOp:
                self.bound_count += 1
                index = Index(f"k{self.bound_count}", node.binds[0].extent)
                scope.add(ir.BindOp, None, *args, index=index.dim, extent=index.extent)
                return index.dim
        return args[0] if node.kind is After else scope.add(node.kind, node.dtype, *args)

    def _expanded(self, node: ScalarNode) -> ScalarNode | None:
        """Dim expressions are i32 or i64 in the IR. Conditions become comparisons, which vectorise."""
        (size,) = node.sizes

        def scalar(value: Size, dtype: DType) -> ScalarNode:
            return self.nodes.make(ir.ScalarOp, dtype, node.args, (value,))

        def compute(function: str, *args: ScalarNode) -> ScalarNode:
            return self.nodes.make(ir.ComputeOp, node.dtype, args, detail=function)

        if node.dtype is DType.bool and (parts := dims.applied(size, logic.ALL)):
            return compute(
                "bitwise_and", scalar(parts[0], DType.bool), scalar(logic.all_of(*parts[1:]), DType.bool)
            )
        if node.dtype is DType.bool and (sides := dims.applied(size, logic.AT_LEAST)):
            dtype = _index_dtype(*sides)
            return compute("less_equal", scalar(sides[1], dtype), scalar(sides[0], dtype))
        dtype = _index_dtype(size)
        return None if node.dtype in (dtype, DType.i64) else compute("cast", scalar(size, dtype))


def _index_dtype(*sizes: Size) -> DType:
    return DType.i32 if all(abs(end) < 2**30 for size in sizes for end in dims.interval(size)) else DType.i64
