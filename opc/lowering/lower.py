"""Writing each fusion as a kernel. Every value lands in the outermost loop that it can."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from xdsl.ir import Block, Region, SSAValue
from xdsl.rewriter import Rewriter

from opc.dialect import loop as ir
from opc.dialect.attributes import TypeAttr, read_location, source_op
from opc.dialect.function import FuncOp, FusionOp
from opc.dialect.operation import GraphOp
from opc.dialect.primitives import COMBINERS
from opc.dialect.routine import Routine
from opc.dialect.syntax import PlainOp, type_of
from opc.lowering.axes import Nest
from opc.lowering.elements import Elements
from opc.lowering.nodes import After, Node
from opc.passes.base import FunctionPass
from opc.shapes import dims, logic
from opc.shapes.dims import Index, Size
from opc.shapes.dtypes import DType
from opc.shapes.types import TensorType

MAX_CUT_NODES = 8192
"""Loops are cut at borders only while a kernel stays below this many nodes in all."""


@dataclass
class _Scope:
    """The body of one loop. `names` maps the nodes' indices to those of the IR, which are named by depth."""

    block: Block
    parent: _Scope | None = None
    loop: Index | None = None
    names: dict[Index, Size] = field(default_factory=dict)
    depth: int = 0
    values: dict[Node, Any] = field(default_factory=dict)

    def enter(self, loop: Index) -> _Scope:
        names = self.names | {loop: Index(str(self.depth), loop.extent).dim}
        return _Scope(Block(), self, loop, names, self.depth + 1)

    def add(self, op: type[PlainOp], dtype: DType | None, *operands: SSAValue, **properties: Any) -> Any:
        made = op.make(operands, [TensorType(dtype, ())] if dtype else [], **properties)
        self.block.add_op(made)
        return made.results[0] if dtype else None

    def close(self, op: type[ir.LoopOp], dtype: DType | None, **properties: Any) -> Any:
        """Add the loop to its parent, after whatever was hoisted out of it."""
        assert self.parent is not None and self.loop is not None
        index, body = self.names[self.loop], Region(self.block)
        return self.parent.add(op, dtype, body=body, index=index, extent=self.loop.extent, **properties)


class _KernelWriter:
    def __init__(self, elements: Elements, block: Block) -> None:
        self.elements, self.nodes, self.block = elements, elements.nodes, block
        self.budget = MAX_CUT_NODES
        self.bound_count = 0

    def write(self) -> None:
        loops, stores = self.elements.stores()
        scanned = self.elements.scanned
        nest = Nest(self.nodes, loops, tuple(stores)).simplified(scanned).ordered(scanned)
        self._parallel(nest, _Scope(self.block))

    def _cut(self, nest: Nest) -> tuple[Nest, Nest] | None:
        if not nest.loops or self.budget <= 0 or nest.loops[0] == self.elements.scanned:
            return None
        if pieces := nest.cut():
            self.budget -= nest.size()
        return pieces

    def _parallel(self, nest: Nest, scope: _Scope) -> None:
        for store in nest.body:
            if store.free.isdisjoint(nest.loops):
                self._value(store, scope)
        nest = Nest(self.nodes, nest.loops, tuple(s for s in nest.body if not s.free.isdisjoint(nest.loops)))
        if not nest.body or any(loop.extent == 0 for loop in nest.loops):
            return
        if pieces := self._cut(nest):
            for piece in pieces:
                self._parallel(piece, scope)
            return
        inner = scope.enter(nest.loops[0])
        self._parallel(Nest(self.nodes, nest.loops[1:], nest.body), inner)
        inner.close(ir.ForOp, None)

    def _fold(self, fold: Node, scope: _Scope) -> Any:
        def over(nest: Nest) -> Node:
            return self.nodes.make(ir.FoldOp, fold.dtype, nest.body, (), fold.detail, nest.loops)

        def compute(function: str, *args: Node) -> Any:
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

    def _value(self, node: Node, scope: _Scope) -> Any:
        while scope.parent is not None and scope.loop not in node.free:
            scope = scope.parent
        if node not in scope.values:
            scope.values[node] = self._fold(node, scope) if node.kind is ir.FoldOp else self._op(node, scope)
        return scope.values[node]

    def _op(self, node: Node, scope: _Scope) -> Any:
        """The node's SSA value; for a bind, the index that it defines."""
        if node.kind is ir.ScalarOp and node.sizes and (expanded := self._expanded(node)):
            return self._value(expanded, scope)
        args = [self._value(arg, scope) for arg in node.args]
        names = scope.names | {a.binds[0]: name for a, name in zip(node.args, args) if a.kind is ir.BindOp}
        sizes = [dims.substitute(size, names) for size in node.sizes]
        match node.kind:
            case ir.LoadOp:
                return scope.add(
                    ir.LoadOp, node.dtype, self.block.args[node.detail], at=sizes[0], when=sizes[1]
                )
            case ir.StoreOp:
                return scope.add(ir.StoreOp, None, self.block.args[node.detail], *args, at=sizes[0])
            case ir.ScalarOp:
                return scope.add(ir.ScalarOp, node.dtype, value=sizes[0] if sizes else node.detail)
            case ir.ComputeOp:
                return scope.add(ir.ComputeOp, node.dtype, *args, function=node.detail)
            case ir.RunningOp:
                return scope.add(ir.RunningOp, node.dtype, *args, combiner=node.detail)
            case ir.CheckOp:
                return scope.add(ir.CheckOp, None, *args, message=node.detail)
            case ir.BindOp:
                self.bound_count += 1
                index = Index(f"k{self.bound_count}", node.binds[0].extent)
                scope.add(ir.BindOp, None, *args, index=index.dim, extent=index.extent)
                return index.dim
        assert node.kind is After
        return args[0]

    def _expanded(self, node: Node) -> Node | None:
        """Dim expressions are i32 or i64 in the IR. Conditions become comparisons, which vectorise."""
        (size,) = node.sizes

        def scalar(value: Size, dtype: DType) -> Node:
            return self.nodes.make(ir.ScalarOp, dtype, node.args, (value,))

        def compute(function: str, *args: Node) -> Node:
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


def _sources(fusion: FusionOp) -> tuple[str, ...]:
    """The ops of the user's model that the fusion computes."""
    names: dict[str, None] = {}
    for op in fusion.block.ops:
        if (name := source_op(op.location)) and op.name != "opc.full":
            location = read_location(op.location)
            names[f"{name} {location.name}" if location and location.name else name] = None
    return tuple(names)


def lower_fusion(fusion: FusionOp) -> ir.KernelOp:
    inner = {result for op in fusion.block.ops for result in op.results}
    operands = list(dict.fromkeys(x for op in fusion.block.ops for x in op.operands if x not in inner))
    block = Block(arg_types=[TypeAttr(type_of(value)) for value in (*operands, *fusion.results)])
    numbers = {value: number for number, value in enumerate(operands)}
    root = fusion.block.first_op
    if isinstance(root, GraphOp) and isinstance(op := root.resolved(), Routine):
        buffers = [*(block.args[numbers[x]] for x in root.operands), block.args[-1]]
        block.add_op(
            ir.RoutineOp.make(buffers, function=op.name, extents=op.extents(), combiner=op.combiner_name)
        )
    else:
        _KernelWriter(Elements(fusion, numbers), block).write()
    kernel = ir.KernelOp.make(operands, map(type_of, fusion.results), Region(block), sources=_sources(fusion))
    kernel.location, kernel.reason = fusion.location, fusion.reason
    for number, buffer in enumerate(block.args):
        buffer.name_hint = f"in{number}" if number < len(operands) else f"out{number - len(operands)}"
    return kernel


@dataclass(frozen=True)
class Lower(FunctionPass):
    """Rewrites each fusion as a kernel of the loop IR."""

    name = "opc-lower"

    def run(self, function: FuncOp) -> None:
        for op in list(function.block.ops):
            if isinstance(op, FusionOp):
                Rewriter.replace_op(op, lower_fusion(op))
