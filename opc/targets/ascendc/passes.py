"""Passes over schedules: sharing the Unified Buffer, and ordering the vector pipe."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from opc.dialect.loop import dtype_of
from opc.dialect.plain import BlockOp
from opc.dialect.syntax import type_of
from opc.shapes import dims
from opc.shapes.dims import Size
from opc.targets.ascendc import dialect as tile
from opc.targets.ascendc.floats import LIBRARY_CALLS

_SCRATCH, _MOST_BITS = "scratch", 32
_WRITTEN: dict[type, int] = {tile.ReduceOp: 3, tile.BroadcastOp: 2, tile.CollectOp: 2}
"""How many of its operands an op writes, if not one."""
_NOT_IN_PLACE = {"Cast", "Compare", *LIBRARY_CALLS}


@dataclass(frozen=True)
class SchedulePass(ModulePass):
    def run(self, schedule: tile.ScheduleOp) -> None:
        raise NotImplementedError

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for schedule in [inner for inner in op.walk() if isinstance(inner, tile.ScheduleOp)]:
            self.run(schedule)


def bits_of(buffer: SSAValue) -> Size:
    if isinstance(buffer.owner, tile.Local) and buffer.owner.element:
        return 8 * dims.symbol(f"{buffer.owner.element}_bytes")
    return 1 if dtype_of(buffer).is_bool else 8 * dtype_of(buffer).itemsize


def _memories(schedule: tile.ScheduleOp) -> Callable[[SSAValue], set[SSAValue]]:
    """For each tensor, itself and those whose memory it may be."""
    sources: dict[SSAValue, list[SSAValue]] = {}
    for op in schedule.walk():
        if isinstance(op, tile.Aliasing | tile.WindowOp):
            sources.setdefault((*op.results, *op.operands)[0], []).append(op.source)

    @cache
    def memories(tensor: SSAValue) -> set[SSAValue]:
        return {tensor}.union(*map(memories, sources.get(tensor, ())))

    return memories


class _Slots:
    def __init__(self, schedule: tile.ScheduleOp) -> None:
        self.made: list[tile.SlotOp] = []
        self._free: list[tile.SlotOp] = []
        self._memories = _memories(schedule)

    def assign(self, block: Block) -> None:
        # A use within a loop keeps a buffer that is declared outside alive for all of that loop.
        uses = ((x, op) for op in block.ops for inner in op.walk() for x in inner.operands)
        last_user = {memory: op for x, op in uses for memory in self._memories(x)}
        taken: dict[SSAValue, tile.SlotOp] = {}
        for op in block.ops:
            if isinstance(op, tile.BufferOp):
                buffer, writer = op.results[0], _writer(op)
                ending = (x for x in _overwritable(writer, buffer) if x in taken and last_user[x] is writer)
                reused = next((x for x in ending if taken[x].count == _room(op)), None)
                slot = taken[buffer] = taken.pop(reused) if reused else self._take(op)
                op.slot = slot.symbol
            elif isinstance(op, BlockOp):
                self.assign(op.block)
            self._free += [taken.pop(x) for x in list(taken) if last_user.get(x) is op]

    def _take(self, buffer: tile.BufferOp) -> tile.SlotOp:
        count, bits = _room(buffer), bits_of(buffer.results[0])
        fitting = [slot for slot in self._free if slot.count == count and (slot.bits == 1) == (bits == 1)]
        if not fitting:
            symbol = f"slot{len(self.made)}"
            self.made.append(tile.SlotOp.make(symbol=symbol, count=count, bits=bits, is_long=buffer.is_long))
            return self.made[-1]
        slot = min(fitting, key=lambda slot: (slot.bits != bits, slot.bits != _MOST_BITS))
        self._free.remove(slot)
        is_fixed = isinstance(slot.bits, int) and isinstance(bits, int)
        slot.bits = dims.maximum(slot.bits, bits) if is_fixed or slot.bits == bits else _MOST_BITS
        return slot


def _room(buffer: tile.BufferOp) -> Size:
    return dims.product(buffer.room or type_of(buffer.results[0]).shape or ())


def _writer(buffer: Operation) -> Operation | None:
    op = buffer.next_op
    while isinstance(op, tile.BufferOp | tile.ThroughOp):
        op = op.next_op
    return op


def _overwritable(op: Operation | None, result: SSAValue) -> list[SSAValue]:
    """The operands whose memory an instruction may write its result to."""
    if isinstance(op, tile.BroadcastOp | tile.WithScalarOp):
        operands = [op.full]
    elif isinstance(op, tile.VectorOp) and op.instruction not in _NOT_IN_PLACE:
        operands = list(op.operands[1:])
    else:
        return []
    return [x for x in operands if op.operands[0] is result and bits_of(x) == bits_of(result)]


@dataclass(frozen=True)
class AssignSlots(SchedulePass):
    """Gives each buffer a slot that is free again after its last use."""

    name = "tile-assign-slots"

    def run(self, schedule: tile.ScheduleOp) -> None:
        for slot in [op for op in schedule.block.ops if isinstance(op, tile.SlotOp)]:
            schedule.block.erase_op(slot)
        slots = _Slots(schedule)
        slots.assign(schedule.block)
        first = schedule.block.first_op
        assert first is not None
        schedule.block.insert_ops_before(slots.made, first)


def _places(tensors: Iterable[SSAValue], memories: Callable[[SSAValue], set[SSAValue]]) -> set[object]:
    owners = (memory.owner for tensor in tensors for memory in memories(tensor))
    return {
        op.slot if isinstance(op, tile.BufferOp) else op.queue
        for op in owners
        if isinstance(op, tile.BufferOp | tile.QueueStep)
    }


def _effects(
    op: tile.OnVectorPipe, memories: Callable[[SSAValue], set[SSAValue]]
) -> tuple[set[object], set[object]]:
    """What an op reads, and what it writes."""
    count = _WRITTEN.get(type(op), 1)
    is_single = isinstance(op, tile.ConvertOp) or (
        isinstance(op, tile.VectorOp) and op.instruction not in LIBRARY_CALLS
    )
    written = _places(op.operands[:count], memories) | (set() if is_single else {_SCRATCH})
    return _places(op.operands[count:], memories), written


def _insert_barriers(block: Block, memories: Callable[[SSAValue], set[SSAValue]]) -> None:
    read: set[object] = set()
    written: set[object] = set()
    # What ran before a block, or in a nested one, depends on the path taken.
    is_known = False
    for op in list(block.ops):
        if isinstance(op, BlockOp) and any(isinstance(inner, tile.OnVectorPipe) for inner in op.walk()):
            _insert_barriers(op.block, memories)
            is_known = False
        elif isinstance(op, tile.BarrierOp):
            read, written, is_known = set(), set(), True
        elif isinstance(op, tile.OnVectorPipe):
            reads, writes = _effects(op, memories)
            if not is_known or written & (reads | writes) or read & writes:
                block.insert_op_before(tile.BarrierOp.make(), op)
                read, written, is_known = set(), set(), True
            read |= reads
            written |= writes


@dataclass(frozen=True)
class InsertBarriers(SchedulePass):
    """Puts a barrier between vector instructions that touch the same slot. Queues order the other pipes."""

    name = "tile-insert-barriers"

    def run(self, schedule: tile.ScheduleOp) -> None:
        _insert_barriers(schedule.block, _memories(schedule))


PASSES = (AssignSlots(), InsertBarriers())
