"""Writing single ops of a schedule: buffers, layouts, copies and instructions. `schedule` orders them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

from xdsl.ir import Block, Region, SSAValue

from opc.dialect.attributes import TypeAttr
from opc.dialect.plain import BlockOp, PlainOp
from opc.dialect.syntax import type_of
from opc.shapes import dims
from opc.shapes.dims import Shape, Size
from opc.shapes.dtypes import DType
from opc.shapes.types import TensorType, flat_index
from opc.targets.ascendc import dialect as tile
from opc.targets.ascendc.access import Access
from opc.targets.ascendc.lanes import F32
from opc.targets.ascendc.loads import moved_as
from opc.targets.ascendc.nest import TileAxis, TileNest, in_order
from opc.targets.operators.generic import Element, Generic

MAX_QUEUES = 8
"""At one position, where there may be eight buffers. Up to half as many queues have two each."""
_CHUNK_ALIGNMENT = 128
"""The tiles in a long buffer start on whole repeats, as in `opc_vector.h`."""


def sizes_of(axes: Iterable[TileAxis]) -> Shape:
    return tuple(axis.size for axis in in_order(axes))


def bytes_of(element: Element) -> Size:
    return element.itemsize if isinstance(element, DType) else dims.symbol(f"{element.name}_bytes")


def _at_least_halves(element: Element) -> Size:
    """Bytes are arranged as halves."""
    return 2 if element.itemsize == 1 else bytes_of(element)


def _typed(element: Element, shape: Shape) -> dict[str, Any]:
    if isinstance(element, DType):
        return {"result": TensorType(element, shape)}
    return {"result": TensorType(F32, shape), "element": element.name}


class Emitter:
    """It adds ops to `block`. `whole_blocks` holds on a SoC that copies only multiples of 32 bytes."""

    def __init__(self, nest: TileNest, generic: Generic, whole_blocks: Size) -> None:
        self.nest, self.generic, self.whole_blocks = nest, generic, whole_blocks
        self.elements = list(map(moved_as, generic.elements))
        counts = [
            nest.size(b.count) * (1 + (e.itemsize == 8)) for b, e in zip(generic.buffers, generic.elements)
        ]
        self.top = Block(
            arg_types=[TypeAttr(_typed(e, (n,))["result"]) for e, n in zip(self.elements, counts)]
        )
        self.block = Block()
        self.sources: dict[SSAValue, SSAValue] = {}
        self._layouts: dict[tuple[str, tuple[Any, ...], Access | None], tuple[str, Size]] = {}
        self._queues: dict[tuple[str, Access], tuple[str, Size]] = {}
        self._stage = self._open_stage = self._remark = ""

    def finish(self, **properties: Any) -> tile.ScheduleOp:
        body, self.block = self.block, self.top
        self.stage("")
        for (kind, arguments, _), (symbol, _) in self._layouts.items():
            self.add(tile.LayoutOp, symbol=symbol, kind=kind, arguments=arguments)
        for (position, access), (symbol, count) in self._queues.items():
            buffers = 2 if self._queue_count(position) <= MAX_QUEUES // 2 else 1
            demands = ((count, 8 * bytes_of(access.dtype)),)
            self.add(tile.QueueOp, symbol=symbol, position=position, demands=demands, buffers=buffers)
        for (kind, *_), (symbol, itemsize) in self._layouts.items():
            if kind != "Partials":
                self.add(tile.PrepareOp, layout=symbol, itemsize=itemsize)
        self.top.add_ops(body.detach_op(op) for op in list(body.ops))
        return tile.ScheduleOp.make(
            body=Region(self.top),
            extents=tuple(axis.extent for axis in self.nest.axes),
            kinds=tuple(axis.kind for axis in self.nest.axes),
            axes=tuple(axis.name for axis in self.nest.axes),
            tensors=tuple(buffer.name for buffer in self.generic.buffers),
            elements=tuple("" if isinstance(e, DType) else e.name for e in self.elements),
            stops_short=self.nest.phase.stops_short,
            **properties,
        )

    def stage(self, title: str) -> None:
        """It starts with its first op, if it gets any."""
        self._stage = title

    def remark(self, text: str) -> None:
        if text and (text != self._remark or self._stage != self._open_stage):
            self.add(tile.RemarkOp, text=text)
            self._remark = text

    def add(
        self, op: type[PlainOp], *operands: SSAValue, result: TensorType | None = None, **more: Any
    ) -> Any:
        if self._stage and self._stage != self._open_stage:
            self.block.add_op(tile.StageOp.make(title=self._stage))
            self._open_stage, self._remark = self._stage, ""
        made = op.make(operands, [result] if result else [], **more)
        self.block.add_op(made)
        if isinstance(made, tile.Aliasing) and not isinstance(made, tile.ThroughOp):
            self.sources[operands[0]] = operands[1]
        return made.results[0] if result else None

    @contextmanager
    def within(self, op: type[BlockOp], *, has_stages: bool = False, **properties: Any) -> Iterator[None]:
        outer, inner = self.block, Block()
        if has_stages:
            self._stage = self._open_stage = ""
        self.add(op, body=Region(inner), **properties)
        self.block = inner
        yield
        self.block = outer
        if has_stages:
            self._stage = self._open_stage = ""

    def only_if(self, condition: Size, *, has_stages: bool = False) -> AbstractContextManager[None]:
        return (
            nullcontext()
            if condition == 1
            else self.within(tile.IfOp, has_stages=has_stages, condition=condition)
        )

    def buffer(self, element: Element, shape: Shape, label: str = "", **more: Any) -> SSAValue:
        buffer: SSAValue = self.add(tile.BufferOp, **_typed(element, shape), label=label, **more)
        return buffer

    def long_buffer(self, element: Element, count: Size, axis: TileAxis, label: str) -> SSAValue:
        """With room for a tile of `count` elements at each step along the axis."""
        padded = dims.ceildiv(count, _CHUNK_ALIGNMENT) * _CHUNK_ALIGNMENT
        return self.buffer(element, (dims.symbol(f"chunks{axis.number}") * padded,), label, is_long=True)

    def window(self, rows: SSAValue, element: Element, shape: Shape, axis: TileAxis, label: str) -> SSAValue:
        window: SSAValue = self.add(
            tile.WindowOp, rows, **_typed(element, shape), axis=axis.number, label=label
        )
        return window

    def outliving(self, buffer: SSAValue) -> SSAValue:
        """One that was written under a condition outlives it and the step of the walk, as do its sources."""
        own: SSAValue | None = buffer
        while own is not None:
            declaration, own = own.owner, self.sources.get(own)
            if isinstance(declaration, tile.BufferOp) and isinstance(declaration.parent_op(), tile.IfOp):
                assert declaration.parent is not None
                if not declaration.parent.is_ancestor(self.block):
                    self.top.add_op(declaration.parent.detach_op(declaration))
        return buffer

    def layout(self, kind: str, itemsize: Size, *arguments: Any, owner: Access | None = None) -> str:
        """Equal layouts are one, unless they have different owners."""
        symbol = f"{kind.lower()}{sum(known == kind for known, *_ in self._layouts)}"
        return self._layouts.setdefault((kind, arguments, owner), (symbol, itemsize))[0]

    def vector(self, instruction: str, *operands: SSAValue, **properties: Any) -> None:
        count = dims.product(type_of(operands[0]).shape or ())
        self.add(tile.VectorOp, *operands, instruction=instruction, count=count, **properties)

    def packed(self, element: Element, shape: Shape, source: SSAValue, layout: str, label: str) -> SSAValue:
        result = self.buffer(element, shape, label, room=(dims.symbol(f"{layout}_work"),))
        self.add(tile.DensifyOp, result, source, layout=layout)
        return result

    def _rows(self, kind: str, access: Access, *more: Size) -> str:
        strides = tuple(0 if stride is None else stride for stride in access.strides)
        arguments = access.sizes or (1,), strides or (0,), bytes_of(access.dtype), *more
        # A clipped copy leaves a note in its layout of where it has put the tile.
        owner = access if access.is_clipped else None
        return self.layout(kind, _at_least_halves(access.dtype), *arguments, owner=owner)

    def read_layout(self, access: Access) -> str:
        irregular = sum(1 << access.axes.index(axis) for axis in access.irregular)
        return self._rows(
            "Read", access, irregular, int(access.is_clipped), *[1] * self.nest.phase.stops_short
        )

    def write_layout(self, access: Access) -> str:
        (count,) = type_of(self.top.args[access.buffer]).shape or ()
        walked = [axis for axis in self.nest.axes if axis.kind == "walked"]
        in_walk_order = flat_index(tuple(a.index.dim for a in walked), tuple(a.extent for a in walked))
        # Only where each result takes a row's work can it be worth a scalar store.
        may_go_singly = access.at == in_walk_order and len(walked) < len(self.nest.axes)
        return self._rows("Write", access, count, self.whole_blocks, int(may_go_singly))

    def _queue_count(self, position: str) -> int:
        return sum(own == position for own, _ in self._queues)

    def queue(self, position: str, access: Access, layout: str) -> str | None:
        """The queue of an access, unless all are taken."""
        if (position, access) not in self._queues:
            if self._queue_count(position) == MAX_QUEUES:
                return None
            stem = f"{self.generic.buffers[access.buffer].name}_queue"
            others = sum(other.buffer == access.buffer for _, other in self._queues)
            self._queues[position, access] = f"{stem}{others + 1 if others else ''}", dims.symbol(layout)
        return self._queues[position, access][0]

    def from_queue(self, op: type[tile.QueueStep], queue: str, access: Access, layout: str) -> SSAValue:
        typed, label = _typed(access.dtype, (dims.symbol(layout),)), queue.replace("_queue", "_local")
        staged: SSAValue = self.add(op, **typed, queue=queue, label=label)
        return staged

    def _at_origin(self, size: Size) -> Size:
        return dims.substitute(size, {axis.index: 0 for axis in self.nest.axes if axis.kind == "whole"})

    def _before_end(self, access: Access) -> dict[str, Any]:
        """The steps that a copy takes, where the last tile may reach beyond the end."""
        highs = tuple(axis.extent - self._at_origin(axis.index.dim) for axis in access.axes)
        return {"highs": highs} if self.nest.phase.stops_short else {}

    def copy_in(
        self,
        staged: SSAValue,
        access: Access,
        positions: Mapping[str, tuple[SSAValue, Sequence[TileAxis]]] = {},
    ) -> None:
        """`positions` has, for each index that is data, a tile and its axes."""
        points = {a.index: dims.Index(f"p{a.number}", a.extent).dim for a in access.irregular}
        lows, highs = [], []
        for axis, size, low, high in zip(access.axes, access.sizes, access.lows, access.highs):
            if axis.index in points:
                low, high = points[axis.index], points[axis.index] + 1
            lows.append(0 if low is None else self._at_origin(low - axis.index.dim))
            highs.append(size if high is None else self._at_origin(high - axis.index.dim))
        box: dict[str, Any] = (
            {"lows": tuple(lows), "highs": tuple(highs)}
            if points or access.is_clipped
            else self._before_end(access)
        )
        with ExitStack() as scopes:
            for axis in access.irregular:
                scopes.enter_context(self.within(tile.StepsOp, axis=axis.number, index=points[axis.index]))
            for name, (tensor, axes) in positions.items():
                steps = tuple(points[axis.index] - self._at_origin(axis.index.dim) for axis in axes)
                self.add(tile.PositionOp, tensor, index=name, at=flat_index(steps, sizes_of(axes)))
            scopes.enter_context(self.only_if(dims.substitute(access.condition, points)))
            at, source = self._at_origin(dims.substitute(access.at, points)), self.top.args[access.buffer]
            self.add(tile.CopyInOp, staged, source, layout=self.read_layout(access), at=at, **box)

    def copy_out(self, staged: SSAValue, access: Access, condition: Size) -> None:
        with self.only_if(condition):
            target, at = self.top.args[access.buffer], self._at_origin(access.at)
            self.add(
                tile.CopyOutOp,
                target,
                staged,
                layout=self.write_layout(access),
                at=at,
                **self._before_end(access),
            )

    @contextmanager
    def unqueued(self, pipe: str) -> Iterator[None]:
        """For accesses on that pipe to buffers of the vector pipe."""
        self.add(tile.WaitOp, event=f"V_{pipe}")
        yield
        self.add(tile.WaitOp, event=f"{pipe}_V")
