"""Ordering a graph of tile instructions as a schedule.

A tile is computed when one of the axes that it varies with moves, and is kept until then. Each loop's body
copies in, computes, and copies out. Loops over one axis that do not depend on each other are one pass.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from opc.dialect.ops.creation import number_as
from opc.dialect.primitives import COMBINERS
from opc.shapes import dims, logic
from opc.shapes.dims import Shape, Size
from opc.targets.ascendc import dialect as tile
from opc.targets.ascendc.access import Access
from opc.targets.ascendc.emitter import Emitter, bytes_of, sizes_of
from opc.targets.ascendc.instructions import InstructionSelection
from opc.targets.ascendc.lanes import F16, F32, I32, Axes, LaneNode
from opc.targets.ascendc.nest import TileAxis, in_order

_SHORT_SUM = 256
"""Up to this many terms are added with no care for the rounding that builds up."""
_COMBINING = {"sum": "Add", "prod": "Mul", "max": "Max", "min": "Min"}
_BROADCASTING = {"Add", "Sub", "Mul", "Div", "Max", "Min", "And", "Or"}


@dataclass(frozen=True)
class _Task:
    """What to do with each tile of a node: store it, add it to a `fold`, or else check it."""

    tile: LaneNode
    access: Access | None = None
    fold: LaneNode | None = None
    failure: str = ""


def _streamed(axes: Iterable[TileAxis]) -> Axes:
    return frozenset(axis for axis in axes if axis.kind == "streamed")


def _chunked(axes: Iterable[TileAxis]) -> TileAxis:
    (axis,) = _streamed(axes)
    return axis


def _fold_kind(node: LaneNode) -> str | None:
    return node.detail[1].kind if node.op == "fold" else None


def _behind(
    roots: Iterable[LaneNode], known: Collection[LaneNode] = (), *, whole: bool = False
) -> list[LaneNode]:
    """The tiles that are not known, in a valid order. A sum across the cores is a leaf, unless `whole`."""
    pending, seen = list(roots), set()
    while pending:
        node = pending.pop()
        if node not in seen and node not in known and not node.is_scalar:
            seen.add(node)
            pending += node.args if whole or _fold_kind(node) != "walked" else ()
    return sorted(seen, key=lambda node: node.serial)


def _shape(node: LaneNode) -> Shape:
    return node.detail.sizes if node.op == "load" else sizes_of(node.axes)


def _small_operand(node: LaneNode) -> int | None:
    """The operand that an instruction can read without its being spread to a tile."""
    if node.op not in _BROADCASTING or node.element not in (F32, I32):
        return None
    is_spread = [arg.op in ("view", "Duplicate") and arg.detail is None for arg in node.args]
    return next((place for place in (1, 0) if is_spread[place] and node.args[0] is not node.args[1]), None)


class Scheduler:
    """`reads` counts the copies of each access that are written."""

    def __init__(self, selection: InstructionSelection, whole_blocks: Size) -> None:
        self.selection, self.out = selection, Emitter(selection.nest, selection.generic, whole_blocks)
        self.walked = frozenset(selection.nest.walked.values())
        self.reads: Counter[Access] = Counter()
        self._tasks = [_Task(store.tile, store.access) for store in selection.stores]
        self._tasks += (_Task(check, failure=failure) for check, failure in selection.checks.items())
        self._every = _behind((task.tile for task in self._tasks), whole=True)
        uses = [(arg, place == _small_operand(n)) for n in self._every for place, arg in enumerate(n.args)]
        needed = {arg for arg, is_small in uses if not is_small} | {task.tile for task in self._tasks}
        self._unspread = {arg for arg, _ in uses} - needed
        self._tiles: dict[LaneNode, SSAValue] = {}
        self._totals: dict[LaneNode, list[SSAValue]] = {}
        self._through: dict[LaneNode, tuple[SSAValue, str]] = {}
        self._is_finishing = False

    def write(self, title: str, *, ends_in_sync: bool) -> tile.ScheduleOp:
        out, sums = self.out, [node for node in self._every if _fold_kind(node) == "walked"]
        last = [task for task in self._tasks if not set(sums).isdisjoint(_behind([task.tile]))]
        for fold in sums:
            self._start_sum(fold)
        with out.within(tile.WalkOp, has_stages=True):
            self._walk([t for t in self._tasks if t not in last] + [_Task(f.args[0], fold=f) for f in sums])
        if sums:
            self._finish_sums(sums, last)
        if ends_in_sync:
            out.add(tile.SyncOp)
        return out.finish(title=title, limits=tuple(self.selection.indices.limits))

    def _walk(self, tasks: Sequence[_Task]) -> None:
        groups: dict[Axes, list[LaneNode]] = {}
        for node in _behind(task.tile for task in tasks):
            if not _streamed(node.varying) and not self.walked <= node.varying:
                groups.setdefault(node.varying & self.walked, []).append(node)
        for axes in sorted(groups, key=len):
            moved = (dims.symbol(f"moved{axis.number}") for axis in axes)
            with self.out.only_if(logic.any_of(*moved) if axes else dims.symbol("first"), has_stages=True):
                self._body([], frozenset(), held=groups[axes])
        self._body(tasks, frozenset())

    def _body(self, tasks: Sequence[_Task], opened: Axes, held: Sequence[LaneNode] = ()) -> None:
        """That of the loops over the `opened` axes. `held` are tiles for later steps of the walk."""
        out, levels = self.out, dict[LaneNode, int]()
        nodes: list[LaneNode] = []
        passes: dict[tuple[int, TileAxis], list[_Task]] = {}
        for node in _behind([*held, *(task.tile for task in tasks)], self._tiles):
            levels[node] = max((levels.get(arg, 0) for arg in node.args), default=0)
            if _streamed(node.varying) <= opened:
                nodes.append(node)
                if _fold_kind(node) == "streamed":
                    levels[node] += 1
                    passes.setdefault((levels[node], node.detail[1]), []).append(
                        _Task(node.args[0], fold=node)
                    )
        own = [task for task in tasks if _streamed(task.tile.axes) <= opened]
        for task in (task for task in tasks if task not in own):
            axis = min(_streamed(task.tile.axes) - opened, key=lambda axis: axis.depth)
            passes.setdefault((levels.get(task.tile, 0) + 1, axis), []).append(task)

        out.stage("Prepare" if held else "CopyIn")
        inputs = self._copy_in(nodes, may_queue=not held)
        out.stage("Prepare" if held else "Compute")
        staged = {node: self._dequeue(node.detail, queue) for node, queue in inputs.items()}
        outputs = self._allocate([task for task in own if task.access], nodes)
        for level in range(max((level for level, _ in passes), default=0) + 1):
            for (_, axis), group in ((key, group) for key, group in passes.items() if key[0] == level):
                self._pass(axis, group, opened)
            out.stage("Prepare" if held else "Compute")
            for node in (
                n for n in nodes if levels[n] == level and n not in self._unspread and n.op != "keep"
            ):
                out.remark(node.remark)
                self._tiles[node] = (
                    self._load(node, staged.get(node)) if node.op == "load" else self._node(node)
                )
        self._conclude(own, outputs, {staged[node]: queue for node, queue in inputs.items()})

    def _pass(self, axis: TileAxis, tasks: Sequence[_Task], opened: Axes) -> None:
        self.out.stage("Compute")
        for fold in (task.fold for task in tasks if task.fold and task.fold.detail[1] == axis):
            self._start_fold(fold)
        known, owns = dict(self._tiles), dims.symbol(f"owns{axis.number}") if self._is_finishing else 1
        chunks = self.out.within(tile.ChunksOp, has_stages=True, axis=axis.number)
        with chunks, self.out.only_if(owns, has_stages=True):
            self._body(tasks, opened | {axis})
        self._tiles = known

    def _tile(self, node: LaneNode) -> SSAValue:
        return self.out.outliving(self._tiles[node])

    def _copy_in(self, nodes: Sequence[LaneNode], *, may_queue: bool) -> dict[LaneNode, str]:
        """The loads that have queues."""
        out, queues = self.out, {}
        if kept := [node for node in nodes if node.op == "keep"]:
            with out.unqueued("MTE2"):
                for node in kept:
                    self._tiles[node] = self._keep(node.detail)
        for node in (node for node in nodes if node.op == "load" and not node.args and may_queue):
            layout = out.read_layout(node.detail)
            if queue := out.queue("VECIN", node.detail, layout):
                queues[node] = queue
                staged = out.from_queue(tile.AllocOp, queue, node.detail, layout)
                out.copy_in(staged, node.detail)
                out.add(tile.EnqueueOp, staged, queue=queue)
        return queues

    def _dequeue(self, access: Access, queue: str) -> SSAValue:
        return self.out.from_queue(tile.DequeueOp, queue, access, self.out.read_layout(access))

    def _name(self, access: Access) -> str:
        return self.selection.generic.buffers[access.buffer].name

    def _keep(self, access: Access) -> SSAValue:
        out, axis = self.out, _chunked(access.axes)
        count = dims.symbol(out.read_layout(access))
        rows = out.long_buffer(access.dtype, count, axis, f"{self._name(access)}_row")
        with out.within(tile.ChunksOp, axis=axis.number):
            out.copy_in(out.window(rows, access.dtype, (count,), axis, f"{self._name(access)}_local"), access)
        return rows

    def _load(self, node: LaneNode, staged: SSAValue | None) -> SSAValue:
        out, access = self.out, node.detail
        count, label = (dims.symbol(out.read_layout(access)),), f"{self._name(access)}_local"
        if node.args:
            staged = out.window(self._tile(node.args[0]), access.dtype, count, _chunked(access.axes), label)
        elif staged is None:
            staged = out.buffer(access.dtype, count, f"{self._name(access)}_staged")
            with out.unqueued("MTE2"):
                out.copy_in(staged, access)
        return self._unstaged(node, access, staged)

    def _gather(self, node: LaneNode) -> SSAValue:
        """The scalar unit reads each position, and a copy fetches what lies there."""
        out, (access, names) = self.out, node.detail
        positions = {name: (self._tile(arg), in_order(arg.axes)) for name, arg in zip(names, node.args)}
        staged = out.buffer(
            access.dtype, (dims.symbol(out.read_layout(access)),), f"{self._name(access)}_staged"
        )
        with out.unqueued("S"), out.unqueued("MTE2"):
            out.copy_in(staged, access, positions)
        return self._unstaged(node, access, staged)

    def _unstaged(self, node: LaneNode, access: Access, staged: SSAValue) -> SSAValue:
        out, layout = self.out, self.out.read_layout(access)
        self.reads[access] += 1
        if access.dtype.itemsize == 1:
            staged, bytes = out.buffer(F16, (dims.symbol(layout),)), staged
            out.vector("Cast", staged, bytes, mode="NONE")
        return out.packed(node.element, _shape(node), staged, layout, node.label)

    def _allocate(
        self, stores: Sequence[_Task], nodes: Collection[LaneNode]
    ) -> dict[_Task, tuple[SSAValue, str]]:
        """The staged tensor and the queue of each store with one. A mere copy goes out from where it is."""
        out, found = self.out, {}
        for task in stores:
            assert task.access is not None
            layout, node = out.write_layout(task.access), task.tile
            is_copy = (
                node.args[0] if node.op == "view" else node
            ).op == "load" and task.access.dtype.itemsize > 1
            if not is_copy and (queue := out.queue("VECOUT", task.access, layout)):
                found[task] = out.from_queue(tile.AllocOp, queue, task.access, layout), queue
                for source in (
                    (node, *node.args[: node.op == "Convert"]) if task.access.dtype.itemsize > 1 else ()
                ):
                    if source in nodes:
                        self._through.setdefault(source, (found[task][0], layout))
        return found

    def _conclude(
        self, tasks: Sequence[_Task], outputs: dict[_Task, tuple[SSAValue, str]], inputs: dict[SSAValue, str]
    ) -> None:
        out, unqueued = self.out, []
        for task in tasks:
            if task.fold:
                self._accumulate(task.fold)
            elif not task.access:
                out.add(
                    tile.RequireOp,
                    self._tile(task.tile),
                    count=dims.product(_shape(task.tile)),
                    message=task.failure,
                )
            elif task in outputs:
                self._staged(task.access, self._tile(task.tile), outputs[task][0])
                out.add(tile.EnqueueOp, outputs[task][0], queue=outputs[task][1])
            else:
                unqueued.append((self._staged(task.access, self._tile(task.tile), None), task.access))
        if unqueued:
            out.stage("CopyOut")
            with out.unqueued("MTE3"):
                for staged, access in unqueued:
                    out.copy_out(staged, access, self._is_first_copy(access))
        for staged, queue in inputs.items():
            out.add(tile.FreeOp, staged, queue=queue)
        out.stage("CopyOut")
        for task, (_, queue) in outputs.items():
            assert task.access is not None
            staged = out.from_queue(tile.DequeueOp, queue, task.access, out.write_layout(task.access))
            out.copy_out(staged, task.access, self._is_first_copy(task.access))
            out.add(tile.FreeOp, staged, queue=queue)

    def _is_first_copy(self, access: Access) -> Size:
        """A result that is the same for several tiles is written for one."""
        others = () if self._is_finishing else self.walked - set(access.axes)
        return logic.all_of(*(logic.equal(axis.index.dim, 0) for axis in others))

    def _staged(self, access: Access, source: SSAValue, staged: SSAValue | None) -> SSAValue:
        out, label = self.out, f"{self._name(access)}_rows"
        layout = out.write_layout(access)
        count = (dims.symbol(layout),)
        if access.dtype.itemsize == 1:
            halves, staged = (
                out.packed(F16, count, source, layout, label),
                staged or out.buffer(access.dtype, count),
            )
            out.vector("Cast", staged, halves, mode="NONE")
        elif staged:
            out.add(tile.ArrangeOp, staged, source, layout=layout)
        return staged or out.packed(access.dtype, count, source, layout, label)

    def _result(self, node: LaneNode) -> SSAValue:
        label = node.label
        if not label and node.op in ("Convert", "Cast") and node.args[0].label:
            label = f"{node.args[0].label}_{'f32' if node.element is F32 else 'rounded'}"
        result = self.out.buffer(node.element, _shape(node), label)
        if through := self._through.pop(node, None):
            self.out.add(tile.ThroughOp, result, through[0], layout=through[1])
        return result

    def _node(self, node: LaneNode) -> SSAValue:
        out, place = self.out, _small_operand(node)
        if node.op == "fold":
            return self._fold(node)
        if node.op == "gather":
            return self._gather(node)
        if node.op == "view":
            self._through.pop(node, None)
            return out.packed(
                node.element, _shape(node), self._tile(node.args[0]), self._view(node), node.label
            )
        if place is not None and node.args[place] in self._unspread:
            return self._broadcast(node, place)
        operands = [self._tile(arg) for arg in node.args if not arg.is_scalar]
        result = self._result(node)
        if node.op == "Convert":
            out.add(tile.ConvertOp, result, *operands, count=dims.product(_shape(node)))
        elif node.op == "iota":
            # CreateVecIndex rounds its first value to f32, so the tile's position is added as an integer.
            out.vector("CreateVecIndex", result, scalar=0)
            if node.detail.kind != "whole":
                out.vector("Adds", result, result, scalar=node.detail.index.dim)
        else:
            scalar = next((arg.detail for arg in node.args if arg.is_scalar), None)
            out.vector(node.op, result, *operands, scalar=scalar, mode=node.detail)
        return result

    def _view(self, node: LaneNode) -> str:
        (source,), itemsize = node.args, bytes_of(node.element)
        shape = _shape(source)
        strides = {axis: dims.product(shape[k + 1 :]) for k, axis in enumerate(in_order(source.axes))}
        origin = dims.total(step * stride for step, stride in zip(node.detail or (), strides.values()))
        steps = tuple(strides.get(axis, 0) for axis in in_order(node.axes))
        arguments = _shape(node) or (1,), steps or (0,), origin, dims.product(shape), itemsize
        return self.out.layout("View", itemsize, *arguments)

    def _broadcast(self, node: LaneNode, place: int) -> SSAValue:
        out, spread, full = self.out, node.args[place], self._tile(node.args[1 - place])
        (small,), result = spread.args, self._result(node)
        if small.is_scalar:
            given = {
                "count": dims.product(_shape(node)),
                "scalar": small.detail,
                "is_integer": small.element is I32,
            }
            out.add(tile.WithScalarOp, result, full, instruction=node.op, is_first=not place, **given)
        else:
            layout = self._view(spread)
            operands = (
                out.buffer(small.element, (dims.symbol(f"{layout}_gathered"),)),
                full,
                self._tile(small),
            )
            out.add(
                tile.BroadcastOp, result, *operands, layout=layout, instruction=node.op, is_first=not place
            )
        return result

    def _reduction(self, fold: LaneNode) -> str:
        combiner, axis = fold.detail
        outer, inner = (
            dims.product(a.size for a in fold.axes if (a.position < axis.position) == is_outer)
            for is_outer in (True, False)
        )
        return self.out.layout(
            "Reduction", 4, outer, axis.size, inner, int(combiner == "sum" and fold.dtype is F32)
        )

    def _reduced(self, fold: LaneNode, terms: SSAValue) -> SSAValue:
        out, layout = self.out, self._reduction(fold)
        work = [out.buffer(fold.dtype, (dims.symbol(f"{layout}_{part}"),)) for part in ("rows", "slabs")]
        result = self._result(fold)
        out.add(tile.ReduceOp, result, *work, terms, layout=layout, combiner=fold.detail[0])
        return result

    def _fold(self, fold: LaneNode) -> SSAValue:
        if _fold_kind(fold) == "whole":
            return self._reduced(fold, self._tile(fold.args[0]))
        total, *carried = self._total(fold)
        for part in carried:
            self.out.vector("Add", total, total, part)
        result = self._reduced(fold, total)
        if _fold_kind(fold) == "walked":
            self.out.add(tile.CollectOp, result, self.out.buffer(F32, _shape(fold)), **self._partials(fold))
        return result

    def _identity(self, fold: LaneNode) -> float:
        identity: float = number_as(COMBINERS[fold.detail[0]].identity(fold.dtype), fold.dtype).item()
        return identity

    def _start_fold(self, fold: LaneNode) -> None:
        """The tiles are combined lane by lane, so the lanes are reduced only once."""
        combiner, axis = fold.detail
        is_long = combiner == "sum" and fold.dtype is F32 and not dims.nonnegative(_SHORT_SUM - axis.extent)
        self.out.remark(fold.remark)
        labels = (f"{combiner}_lanes", "sum_carried")[: 1 + is_long]
        self._totals[fold] = [self.out.buffer(fold.dtype, _shape(fold.args[0]), label) for label in labels]
        for total in self._totals[fold]:
            self.out.vector("Duplicate", total, scalar=self._identity(fold))

    def _total(self, fold: LaneNode) -> list[SSAValue]:
        if _fold_kind(fold) == "walked" and (axes := _streamed(fold.axes)):
            return [
                self.out.window(self._totals[fold][0], F32, _shape(fold.args[0]), _chunked(axes), "sum_lanes")
            ]
        return self._totals[fold]

    def _accumulate(self, fold: LaneNode) -> None:
        out, (combiner, axis) = self.out, fold.detail
        out.remark(fold.remark)
        total, *carried = self._total(fold)
        out.vector(_COMBINING[combiner], total, total, self._tile(fold.args[0]))
        if combiner in ("sum", "prod"):
            with out.only_if(dims.symbol(f"overlaps{axis.number}")):
                layout = self._reduction(fold)
                out.add(
                    tile.DropOverlapOp, total, layout=layout, axis=axis.number, identity=self._identity(fold)
                )
        for part in carried:
            with out.only_if(dims.symbol(f"carries{axis.number}")):
                self._carry(total, part, _shape(fold.args[0]))

    def _carry(self, total: SSAValue, carried: SSAValue, shape: Shape) -> None:
        """Moves `total` into `carried`, and leaves in it what that addition lost, as Kahan's sum does."""
        out, largest = self.out, float(np.finfo(np.float32).max)
        both = out.buffer(F32, shape)
        out.vector("Add", both, carried, total)
        # An infinity stays in `total`, since it could not be subtracted.
        out.vector("Mins", both, both, scalar=largest)
        out.vector("Maxs", both, both, scalar=-largest)
        out.vector("Sub", carried, carried, both)
        out.vector("Add", total, total, carried)
        out.vector("Copy", carried, both)

    def _chunks(self, fold: LaneNode) -> AbstractContextManager[None]:
        axes = list(_streamed(fold.axes))
        return self.out.within(tile.ChunksOp, axis=axes[0].number) if axes else nullcontext()

    def _start_sum(self, fold: LaneNode) -> None:
        """Each core sums its own tiles, lane by lane."""
        out, shape, axes = self.out, _shape(fold.args[0]), _streamed(fold.axes)
        out.stage("ClearSums")
        out.remark(fold.remark)
        self._totals[fold] = [
            out.long_buffer(F32, dims.product(shape), _chunked(axes), "sums")
            if axes
            else out.buffer(F32, shape, "sums")
        ]
        with self._chunks(fold):
            out.vector("Duplicate", self._total(fold)[0], scalar=self._identity(fold))

    def _partials(self, fold: LaneNode) -> dict[str, Any]:
        numbers = [axis.number for axis in _streamed(fold.axes)]
        chunks = dims.product(dims.symbol(f"chunks{number}") for number in numbers)
        layout = self.out.layout(
            "Partials", 4, dims.product(_shape(fold)), chunks, list(self._totals).index(fold)
        )
        return {"layout": layout, "chunk": dims.total(dims.symbol(f"chunk{number}") for number in numbers)}

    def _finish_sums(self, sums: Sequence[LaneNode], stores: Sequence[_Task]) -> None:
        """Each tile of a result has one core as its owner, which adds the others' sums to its own."""
        out, self._tiles, self._is_finishing = self.out, {}, True
        out.stage("PublishSums")
        for fold in sums:
            with self._chunks(fold):
                out.add(tile.PublishOp, self._reduced(fold, self._total(fold)[0]), **self._partials(fold))
        out.add(tile.SyncOp)
        for is_streamed in (True, False):
            own = [task for task in stores if bool(_streamed(task.tile.axes)) == is_streamed]
            with out.only_if(1 if is_streamed or not own else dims.symbol("owns"), has_stages=True):
                self._body(own, frozenset())
        out.stage("")
