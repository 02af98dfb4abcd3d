"""Writing a graph of tile instructions as a schedule: loops, copies, queues and layouts.

A tile is computed when one of the axes that it varies with moves, and is kept until then.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import numpy as np
from xdsl.ir import Block, Region, SSAValue

from opc.dialect.attributes import TypeAttr
from opc.dialect.ops.creation import number_as
from opc.dialect.plain import BlockOp, PlainOp
from opc.dialect.primitives import COMBINERS
from opc.dialect.syntax import type_of
from opc.shapes import dims, logic
from opc.shapes.dims import Shape, Size
from opc.shapes.dtypes import DType
from opc.shapes.types import TensorType
from opc.targets.ascendc import dialect as tile
from opc.targets.ascendc.access import Access
from opc.targets.ascendc.instructions import InstructionSelection, Store
from opc.targets.ascendc.lanes import F16, F32, Axes, LaneNode
from opc.targets.ascendc.nest import TileAxis, in_order

MAX_QUEUES = 4
"""At one position. There may be eight buffers, and each queue has two."""
_SHORT_SUM = 256
"""Up to this many terms are added with no care for the rounding that builds up."""
_COMBINING = {"sum": "Add", "prod": "Mul", "max": "Max", "min": "Min"}


def _sizes(axes: Iterable[TileAxis]) -> Shape:
    return tuple(axis.size for axis in in_order(axes))


def _packed_strides(axes: Axes) -> dict[TileAxis, Size]:
    return {axis: dims.product(a.size for a in axes if a.position > axis.position) for axis in axes}


def _loop_of(node: LaneNode) -> TileAxis | None:
    """The innermost fold in which the node must be computed."""
    return max((a for a in node.varying if a.kind == "streamed"), key=lambda a: a.depth, default=None)


def needed(roots: Iterable[LaneNode], loop: TileAxis | None = None) -> list[LaneNode]:
    """The tiles behind `roots` that belong directly in the fold over `loop`, or in none. In a valid order."""
    pending, seen = list(roots), set()
    while pending:
        node = pending.pop()
        own = _loop_of(node)
        if node not in seen and (loop is None or (own and own.depth >= loop.depth)):
            seen.add(node)
            pending += node.args
    return sorted((n for n in seen if _loop_of(n) == loop and not n.is_scalar), key=lambda n: n.serial)


def _stored_type(dtype: DType) -> DType:
    return DType.u8 if dtype.is_bool else dtype


class _Writer:
    def __init__(self, selection: InstructionSelection, whole_blocks: bool) -> None:
        self.selection, self.nest, self.whole_blocks = selection, selection.nest, whole_blocks
        self.top = Block(arg_types=self._global_types())
        self.block = self.top
        self.walk = Block()
        self.tiles: dict[LaneNode, SSAValue] = {}
        self.layouts: dict[tuple[str, tuple[Any, ...]], tuple[str, int]] = {}
        self.queues: dict[tuple[str, str], dict[tuple[Size, int], None]] = {}
        self.turns = {
            "VECIN": itertools.cycle(range(MAX_QUEUES)),
            "VECOUT": itertools.cycle(range(MAX_QUEUES)),
        }

    def _global_types(self) -> list[TypeAttr]:
        """Flat, and with an i64 as two words."""
        written = {store.access.buffer: store.access.dtype for store in self.selection.stores}
        types = []
        for number, buffer in enumerate(self.nest.kernel.block.args):
            declared = type_of(buffer)
            assert declared.dtype is not None and declared.shape is not None
            dtype = _stored_type(written.get(number, declared.dtype))
            count = self.nest.size(dims.product(declared.shape)) * (declared.dtype.itemsize // dtype.itemsize)
            types.append(TypeAttr(TensorType(dtype, (count,))))
        return types

    def write(self, title: str) -> tile.ScheduleOp:
        walked = frozenset(axis for axis in self.nest.axes if axis.kind == "walked")
        groups: dict[Axes, list[LaneNode]] = {}
        for node in needed(store.tile for store in self.selection.stores):
            groups.setdefault(node.varying & walked, []).append(node)
        self.block = self.walk
        for axes in sorted(groups, key=len):
            moved = (dims.symbol(f"moved{axis.number}") for axis in axes)
            with self._if(1 if axes == walked else logic.any_of(*moved) if axes else dims.symbol("first")):
                self._compute(groups[axes])
        for store in self.selection.stores:
            others = walked - set(store.access.axes)
            with self._if(logic.all_of(*(logic.equal(axis.index.dim, 0) for axis in others))):
                self._store(store)
        self.block = self.top
        for (kind, arguments), (symbol, _) in self.layouts.items():
            self._add(tile.LayoutOp, symbol=symbol, kind=kind, arguments=arguments)
        for (symbol, position), demands in self.queues.items():
            self._add(tile.QueueOp, symbol=symbol, position=position, demands=tuple(demands))
        for symbol, itemsize in self.layouts.values():
            self._add(tile.PrepareOp, layout=symbol, itemsize=itemsize)
        self._add(tile.WalkOp, body=Region(self.walk))
        return tile.ScheduleOp.make(
            body=Region(self.top),
            title=title,
            extents=tuple(axis.extent for axis in self.nest.axes),
            kinds=tuple(axis.kind for axis in self.nest.axes),
            limits=tuple(self.selection.indices.limits),
        )

    def _at_origin(self, size: Size) -> Size:
        return dims.substitute(size, {axis.index: 0 for axis in self.nest.axes if axis.kind == "whole"})

    def _add(
        self, op: type[PlainOp], *operands: SSAValue, result: TensorType | None = None, **more: Any
    ) -> Any:
        made = op.make(operands, [result] if result else [], **more)
        self.block.add_op(made)
        return made.results[0] if result else None

    @contextmanager
    def _scope(self, op: type[BlockOp], **properties: Any) -> Iterator[None]:
        outer, inner = self.block, Block()
        self._add(op, body=Region(inner), **properties)
        self.block = inner
        yield
        self.block = outer

    def _if(self, condition: Size) -> AbstractContextManager[None]:
        return nullcontext() if condition == 1 else self._scope(tile.IfOp, condition=condition)

    def _buffer(self, dtype: DType, shape: Shape) -> SSAValue:
        buffer: SSAValue = self._add(tile.BufferOp, result=TensorType(dtype, shape))
        return buffer

    def _tile(self, node: LaneNode) -> SSAValue:
        """One that was computed under a condition outlives it, and the step of the walk too."""
        buffer = self.tiles[node]
        declaration = buffer.owner
        assert isinstance(declaration, tile.BufferOp) and declaration.parent is not None
        if isinstance(declaration.parent_op(), tile.IfOp) and not declaration.parent.is_ancestor(self.block):
            declaration.parent.detach_op(declaration)
            self.top.add_op(declaration)
        return buffer

    def _layout(self, kind: str, itemsize: int, *arguments: Any) -> str:
        symbol = f"{kind.lower()}{sum(known == kind for known, _ in self.layouts)}"
        return self.layouts.setdefault((kind, arguments), (symbol, max(itemsize, 2)))[0]

    def _queue(self, position: str, staged: TensorType) -> str:
        assert staged.dtype is not None and staged.shape is not None
        symbol = f"{position.removeprefix('VEC').lower()}{next(self.turns[position])}"
        self.queues.setdefault((symbol, position), {})[staged.shape[0], 8 * staged.dtype.itemsize] = None
        return symbol

    def _vector(self, instruction: str, *operands: SSAValue, **properties: Any) -> None:
        count = dims.product(type_of(operands[0]).shape or ())
        self._add(tile.VectorOp, *operands, instruction=instruction, count=count, **properties)

    def _compute(self, nodes: Iterable[LaneNode]) -> None:
        for node in nodes:
            special = {"load": self._load, "fold": self._fold, "view": self._view}.get(node.op)
            self.tiles[node] = (special or self._instruction)(node)

    def _instruction(self, node: LaneNode) -> SSAValue:
        operands = [self._tile(arg) for arg in node.args if not arg.is_scalar]
        result = self._buffer(node.dtype, _sizes(node.axes))
        if node.op == "iota":
            # CreateVecIndex rounds its first value to f32, so the tile's position is added as an integer.
            self._vector("CreateVecIndex", result, scalar=0)
            if node.detail.kind != "whole":
                self._vector("Adds", result, result, scalar=node.detail.index.dim)
        else:
            scalar = next((arg.detail for arg in node.args if arg.is_scalar), None)
            self._vector(node.op, result, *operands, scalar=scalar, mode=node.detail)
        return result

    def _view(self, node: LaneNode) -> SSAValue:
        (source,) = node.args
        strides, itemsize = _packed_strides(source.axes), node.dtype.itemsize
        origin = strides[node.detail[0]] * node.detail[1] if node.detail else 0
        steps = tuple(strides.get(axis, 0) for axis in in_order(node.axes))
        count = dims.product(_sizes(source.axes))
        layout = self._layout("View", itemsize, _sizes(node.axes), steps, origin, count, itemsize)
        result = self._buffer(node.dtype, _sizes(node.axes))
        self._add(tile.ArrangeOp, result, self._tile(source), layout=layout)
        return result

    def _rows(self, kind: str, access: Access, *more: Size) -> tuple[str, TensorType]:
        """The layout of a copy, and the type of what it stages."""
        strides = tuple(0 if stride is None else stride for stride in access.strides)
        itemsize = access.dtype.itemsize
        layout = self._layout(kind, itemsize, _sizes(access.axes) or (1,), strides or (0,), itemsize, *more)
        return layout, TensorType(_stored_type(access.dtype), (dims.symbol(layout),))

    def _load(self, node: LaneNode) -> SSAValue:
        access: Access = node.detail
        irregular = sum(1 << access.axes.index(axis) for axis in access.irregular)
        layout, type = self._rows("Read", access, irregular, int(access.is_clipped))
        queue = self._queue("VECIN", type)
        staged = self._add(tile.AllocOp, result=type, queue=queue)
        self._copy_in(staged, access, layout)
        self._add(tile.EnqueueOp, staged, queue=queue)
        source = staged = self._add(tile.DequeueOp, result=type, queue=queue)
        if access.dtype.itemsize == 1:
            source = self._buffer(F16, type.shape or ())
            self._vector("Cast", source, staged, mode="NONE")
        result = self._buffer(node.dtype, _sizes(node.axes))
        self._add(tile.ArrangeOp, result, source, layout=layout)
        self._add(tile.FreeOp, staged, queue=queue)
        return result

    def _copy_in(self, staged: SSAValue, access: Access, layout: str) -> None:
        points = {a.index: dims.Index(f"p{a.number}", a.extent).dim for a in access.irregular}
        lows, highs = [], []
        for axis, low, high in zip(access.axes, access.lows, access.highs):
            if axis.index in points:
                low, high = points[axis.index], points[axis.index] + 1
            lows.append(0 if low is None else self._at_origin(low - axis.index.dim))
            highs.append(axis.size if high is None else self._at_origin(high - axis.index.dim))
        box: dict[str, Any] = (
            {"lows": tuple(lows), "highs": tuple(highs)} if points or access.is_clipped else {}
        )
        with ExitStack() as scopes:
            for axis in access.irregular:
                scopes.enter_context(self._scope(tile.StepsOp, axis=axis.number, index=points[axis.index]))
            scopes.enter_context(self._if(dims.substitute(access.condition, points)))
            at = self._at_origin(dims.substitute(access.at, points))
            self._add(tile.CopyInOp, staged, self.top.args[access.buffer], layout=layout, at=at, **box)

    def _store(self, store: Store) -> None:
        access, target = store.access, self.top.args[store.access.buffer]
        (count,) = type_of(target).shape or ()
        layout, type = self._rows("Write", access, count, int(self.whole_blocks))
        queue, source = self._queue("VECOUT", type), self._tile(store.tile)
        staged = self._add(tile.AllocOp, result=type, queue=queue)
        arranged = self._buffer(F16, type.shape or ()) if access.dtype.itemsize == 1 else staged
        self._add(tile.ArrangeOp, arranged, source, layout=layout)
        if arranged is not staged:
            self._vector("Cast", staged, arranged, mode="NONE")
        self._add(tile.EnqueueOp, staged, queue=queue)
        staged = self._add(tile.DequeueOp, result=type, queue=queue)
        self._add(tile.CopyOutOp, target, staged, layout=layout, at=self._at_origin(access.at))
        self._add(tile.FreeOp, staged, queue=queue)

    def _fold(self, node: LaneNode) -> SSAValue:
        (term,), (combiner, axis) = node.args, node.detail
        outer = dims.product(a.size for a in node.axes if a.position < axis.position)
        inner = _packed_strides(term.axes)[axis]
        layout = self._layout(
            "Reduction", 4, outer, axis.size, inner, int(combiner == "sum" and term.dtype is F32)
        )
        terms = (
            self._accumulated(term, combiner, axis, layout) if axis.kind == "streamed" else self._tile(term)
        )
        work = [self._buffer(term.dtype, (dims.symbol(f"{layout}_{part}"),)) for part in ("rows", "slabs")]
        result = self._buffer(term.dtype, _sizes(node.axes))
        self._add(tile.ReduceOp, result, *work, terms, layout=layout, combiner=combiner)
        return result

    def _accumulated(self, term: LaneNode, combiner: str, axis: TileAxis, layout: str) -> SSAValue:
        """The chunks are combined lane by lane, so the lanes are reduced only once."""
        identity = number_as(COMBINERS[combiner].identity(term.dtype), term.dtype).item()
        total = self._buffer(term.dtype, _sizes(term.axes))
        self._vector("Duplicate", total, scalar=identity)
        is_long = not dims.nonnegative(_SHORT_SUM - axis.extent)
        carried = None
        if combiner == "sum" and term.dtype is F32 and is_long:
            carried = self._buffer(F32, _sizes(term.axes))
            self._vector("Duplicate", carried, scalar=identity)
        with self._scope(tile.ChunksOp, axis=axis.number):
            self._compute(needed([term], axis))
            self._vector(_COMBINING[combiner], total, total, self._tile(term))
            if combiner in ("sum", "prod"):
                with self._if(dims.symbol(f"overlaps{axis.number}")):
                    self._add(tile.DropOverlapOp, total, layout=layout, axis=axis.number, identity=identity)
            if carried:
                with self._if(dims.symbol(f"carries{axis.number}")):
                    self._carry(total, carried, _sizes(term.axes))
        if carried:
            self._vector("Add", total, total, carried)
        return total

    def _carry(self, total: SSAValue, carried: SSAValue, shape: Shape) -> None:
        """Moves `total` into `carried`, and leaves in it what that addition lost, as Kahan's sum does."""
        both, largest = self._buffer(F32, shape), float(np.finfo(np.float32).max)
        self._vector("Add", both, carried, total)
        # An infinity stays in `total`, since it could not be subtracted.
        self._vector("Mins", both, both, scalar=largest)
        self._vector("Maxs", both, both, scalar=-largest)
        self._vector("Sub", carried, carried, both)
        self._vector("Add", total, total, carried)
        self._vector("Copy", carried, both)


def write_schedule(selection: InstructionSelection, title: str, *, whole_blocks: bool) -> tile.ScheduleOp:
    """`whole_blocks` is for a SoC that copies only multiples of 32 bytes."""
    return _Writer(selection, whole_blocks).write(title)
