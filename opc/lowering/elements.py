"""What one element of each value in a fusion is, as scalar nodes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from xdsl.ir import SSAValue

from opc.dialect.attributes import read_location, source_op
from opc.dialect.definition import Op
from opc.dialect.function import FusionOp, returned
from opc.dialect.loop import (
    BindOp,
    CheckOp,
    ComputeOp,
    FoldOp,
    LoadOp,
    RunningOp,
    ScalarOp,
    StoreOp,
    dtype_of,
)
from opc.dialect.operation import GraphOp, value_of
from opc.dialect.ops.joining import Border
from opc.dialect.ops.reshape import Transpose
from opc.dialect.primitives import Assertion, Generator, Indirection, Map, Primitive, Read, Reduction, Scan
from opc.dialect.value import Literal
from opc.lowering.axes import Nest
from opc.lowering.nodes import After, Nodes, Origin, ScalarNode
from opc.passes.indices import indices_in, is_relabelling, loops_of
from opc.shapes import dims, logic
from opc.shapes.dims import Dim, Index, Shape, Size
from opc.shapes.dtypes import DType
from opc.shapes.types import flat_index

_KEEPS_BITS = ("where", "cast", "bitcast")
Splits = Mapping[Index, tuple[Index, ...]]
"""For some loops, the nested ones that take their place."""


class Elements:
    """`buffers` numbers the values that the fusion reads from memory; its results come after them."""

    def __init__(self, fusion: FusionOp, buffers: Mapping[SSAValue, int], nodes: Nodes | None = None) -> None:
        self.fusion, self.buffers, self.nodes = fusion, buffers, nodes or Nodes()
        self.scanned: Index | None = None
        self._ops: dict[SSAValue, Op] = {
            op.results[0]: op.resolved() for op in fusion.block.ops if isinstance(op, GraphOp)
        }
        self._elements: dict[tuple[SSAValue, Shape, Size], ScalarNode] = {}
        self._read_at: dict[SSAValue, Shape] = {}
        self._binds: dict[Index, ScalarNode] = {}

    def label(self) -> None:
        """Gives the nodes made so far their origins. An op that computes nothing leaves its operand's."""
        for (value, _, _), node in self._elements.items():
            if value not in self.buffers and isinstance(value.owner, GraphOp):
                pending, name = [node], value.name_hint
                while pending:
                    if (own := pending.pop()).origin is None and own.kind in (ComputeOp, FoldOp):
                        own.origin, name = Origin(value.owner.location, name), None
                        pending += own.args

    def stores(self, splits: Splits | None = None) -> tuple[tuple[Index, ...], list[ScalarNode]]:
        """The kernel's loop indices, and the stores of one step. They leave out the `borders`."""
        results = returned(self.fusion.block)
        first, order = self._untransposed(results[0])
        op, root = self._ops[first], first
        assert isinstance(op, Primitive)
        if isinstance(op, Border) or (is_relabelling(op) and first is results[0]):
            root = op.tensors[0].ssa or root
        shape = value_of(root).shape
        index = self.nodes.pool.over(shape)
        parts = {loop: (splits or {}).get(loop, (loop,)) for loop in loops_of(_permuted(index, order))}
        whole = {
            loop: flat_index(tuple(p.dim for p in own), tuple(p.extent for p in own))
            for loop, own in parts.items()
        }
        index = tuple(dims.substitute(i, whole) for i in index)
        if isinstance(op, Border):
            at = self._address(first, tuple(i + low for i, low in zip(index, op.low)), order)
        else:
            at = self._address(root, index, order)
        stores = [self._store(0, self.element(root, index, 1), at)]
        for number, result in enumerate(results[1:], 1):
            value, own_order = (result, None) if result in self._read_at else self._untransposed(result)
            # A result that none of the others reads has the first one's shape.
            own = self._read_at.get(value, index)
            stores.append(
                self._store(number, self.element(value, own, 1), self._address(value, own, own_order))
            )
        return tuple(part for own in parts.values() for part in own), stores

    def borders(self) -> list[Nest]:
        """Where the result is a `border`, the nests that write its value around the rest."""
        value, order = self._untransposed(returned(self.fusion.block)[0])
        if not isinstance(op := self._ops[value], Border):
            return []
        fill, nests = self._read(Read(op.value, ()), 1), []
        starts, counts = list[Size]([0] * op.x.rank), list(op.out_shape)
        for axis in order or range(op.x.rank):
            low, size = op.low[axis], op.x.shape[axis]
            for side in ((0, low), (low + size, op.high[axis])):
                starts[axis], counts[axis] = side
                if 0 not in counts:
                    index = self.nodes.pool.over(tuple(counts))
                    at = self._address(value, tuple(i + start for i, start in zip(index, starts)), order)
                    nests.append(
                        Nest(self.nodes, loops_of(_permuted(index, order)), (self._store(0, fill, at),))
                    )
            starts[axis], counts[axis] = low, size
        return [nest.simplified() for nest in nests]

    def _untransposed(self, value: SSAValue) -> tuple[SSAValue, Sequence[int] | None]:
        """What a result transposes, if the fusion computes that, and the order of its axes in memory."""
        op = self._ops[value]
        return (op.x.ssa, op.order) if isinstance(op, Transpose) and op.x.ssa in self._ops else (value, None)

    def _address(self, value: SSAValue, index: Shape, order: Sequence[int] | None) -> Size:
        return flat_index(_permuted(index, order), _permuted(value_of(value).shape, order))

    def _store(self, number: int, element: ScalarNode, at: Size) -> ScalarNode:
        return self.nodes.make(StoreOp, None, [element], (at,), len(self.buffers) + number)

    def loads_of(self, value: SSAValue) -> dict[ScalarNode, Shape]:
        """The nodes made so far that read a buffer, each with its index."""
        return {node: index for (read, index, _), node in self._elements.items() if read is value}

    def element(self, value: SSAValue, index: Shape, condition: Size) -> ScalarNode:
        """The element at `index`. Where `condition` is false it is junk, and no memory is read for it."""
        key = value, index, condition
        if key not in self._elements:
            self._read_at[value] = index
            if value in self.buffers:
                sizes = flat_index(index, value_of(value).shape), condition
                self._elements[key] = self._addressed(LoadOp, dtype_of(value), sizes, self.buffers[value])
            else:
                self._elements[key] = self._computed(value, index, condition)
        return self._elements[key]

    def _computed(self, value: SSAValue, index: Shape, condition: Size) -> ScalarNode:
        op, dtype = self._ops[value], dtype_of(value)
        assert isinstance(op, Primitive)
        if isinstance(op, Generator):
            return self._scalar(op.element(index), dtype)
        if isinstance(op, Indirection):
            return self._looked_up(value, op, index, condition)
        inner = self.nodes.pool.over(op.inner_extents(), indices_in((*index, condition)))
        reads = [read for read in op.reads(index, inner) if logic.all_of(condition, read.condition) != 0]
        args = [self._read(read, condition) for read in reads]
        if isinstance(op, Assertion):
            return self.nodes.make(
                After, dtype, [*args, self._check(value, args[0], op.failure, "assertion")]
            )
        if isinstance(op, Map) and op.name in _KEEPS_BITS:
            return self._compute(op.name, dtype, *args)
        if not isinstance(op, Map | Reduction | Scan):
            chosen = args.pop() if args else self._scalar(0, dtype)
            for read, arg in reversed(list(zip(reads, args))):
                chosen = self._compute("where", dtype, self._scalar(read.condition, DType.bool), arg, chosen)
            return chosen
        args = [
            self._cast(x, dtype.wide if isinstance(op, Reduction) else x.dtype and x.dtype.wide) for x in args
        ]
        if isinstance(op, Reduction):
            node = self.nodes.make(FoldOp, dtype.wide, args, (), op.combiner, loops_of(inner))
        elif isinstance(op, Scan):
            (self.scanned,) = loops_of((index[op.scanned_axis],))
            total = op.accumulator
            at = flat_index(index, op.out_shape)
            node = self.nodes.make(RunningOp, total, [self._cast(args[0], total)], (at,), op.combiner)
        else:
            node = self._compute(op.name, dtype.wide, *args)
        return self._cast(node, dtype)

    def _read(self, read: Read, condition: Size) -> ScalarNode:
        assert read.value.ssa is not None
        return self.element(read.value.ssa, read.index, logic.all_of(condition, read.condition))

    def _looked_up(self, value: SSAValue, op: Indirection, index: Shape, condition: Size) -> ScalarNode:
        inner: list[Size] = []
        checks = []
        for read, extent in zip(op.reads(index, ())[1:], op.inner_extents()):
            position = self._read(read, condition)
            if (
                position.kind is ScalarOp
                and position.sizes
                and _is_within(position.sizes[0], extent, position.dtype)
            ):
                inner.append(position.sizes[0])
                continue
            if position.dtype is DType.u64:
                position = self._compute(
                    "minimum", DType.u64, position, self._scalar(dims.MAX_SIZE, DType.u64)
                )
            position = self._cast(position, DType.i64)
            if not op.clamps:
                position, check = self._checked(value, position, extent, condition)
                checks.append(check)
            variable = self.nodes.pool.unique(extent)
            self._binds[variable] = self.nodes.make(BindOp, None, [position], binds=(variable,))
            inner.append(variable.dim)
        found = self._read(op.reads(index, tuple(inner))[0], condition)
        return self.nodes.make(After, found.dtype, [found, *checks]) if checks else found

    def _checked(
        self, value: SSAValue, position: ScalarNode, extent: Size, condition: Size
    ) -> tuple[ScalarNode, ScalarNode]:
        size, zero = self._scalar(extent, DType.i64), self._scalar(0, DType.i64)
        from_end = self._compute("add", DType.i64, position, size)
        position = self._compute(
            "where", DType.i64, self._compute("less", DType.bool, position, zero), from_end, position
        )
        inside = self._compute(
            "less", DType.bool, self._cast(position, DType.u64), self._cast(size, DType.u64)
        )
        inside = self._compute(
            "where", DType.bool, self._scalar(condition, DType.bool), inside, self._scalar(True, DType.bool)
        )
        return position, self._check(
            value, inside, f"an index is out of range for a dim of size {extent}", "index"
        )

    def _check(self, value: SSAValue, holds: ScalarNode, failure: str, code: str) -> ScalarNode:
        assert isinstance(value.owner, GraphOp)
        location = value.owner.location
        parts = (read_location(location), source_op(location), failure)
        return self.nodes.make(
            CheckOp, None, [holds], detail=(": ".join(str(part) for part in parts if part), code)
        )

    def _addressed(
        self, kind: type, dtype: DType, sizes: Sequence[Size], detail: object = None
    ) -> ScalarNode:
        binds = [bind for index, bind in self._binds.items() if index in indices_in(sizes)]
        return self.nodes.make(kind, dtype, binds, tuple(sizes), detail)

    def _scalar(self, number: Literal, dtype: DType) -> ScalarNode:
        if isinstance(number, Dim):
            return self._addressed(ScalarOp, dtype, [logic.truth(number) if dtype.is_bool else number])
        return self.nodes.make(ScalarOp, dtype, detail=number)

    def _compute(self, function: str, dtype: DType, *args: ScalarNode) -> ScalarNode:
        return self.nodes.make(ComputeOp, dtype, args, detail=function)

    def _cast(self, node: ScalarNode, dtype: DType | None) -> ScalarNode:
        if dtype is None or node.dtype is dtype:
            return node
        if node.kind is ScalarOp and not node.sizes and node.dtype and node.dtype.wide is dtype:
            return self._scalar(node.detail, dtype)
        return self._compute("cast", dtype, node)


def _permuted(entries: Shape, order: Sequence[int] | None) -> Shape:
    return entries if order is None else tuple(entries[axis] for axis in order)


def _is_within(position: Size, extent: Size, dtype: DType | None) -> bool:
    fits = dtype is not None and dims.interval(position)[1] <= dtype.limits[1]
    return fits and dims.nonnegative(position) and dims.nonnegative(extent - 1 - position)
