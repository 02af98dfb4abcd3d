"""Passes over schedules: sharing the Unified Buffer, and ordering the vector pipe."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from opc.dialect.loop import dtype_of
from opc.dialect.plain import BlockOp
from opc.dialect.syntax import type_of
from opc.shapes import dims
from opc.targets.ascendc import dialect as tile
from opc.targets.ascendc.floats import LIBRARY_CALLS

_SCRATCH = "scratch"
_NOT_IN_PLACE = {"Cast", "Compare", *LIBRARY_CALLS}


@dataclass(frozen=True)
class SchedulePass(ModulePass):
    def run(self, schedule: tile.ScheduleOp) -> None:
        raise NotImplementedError

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for schedule in [inner for inner in op.walk() if isinstance(inner, tile.ScheduleOp)]:
            self.run(schedule)


def _bits(buffer: SSAValue) -> int:
    return 1 if dtype_of(buffer).is_bool else 8 * dtype_of(buffer).itemsize


class _Slots:
    def __init__(self) -> None:
        self.made: list[tile.SlotOp] = []
        self._free: list[tile.SlotOp] = []

    def assign(self, block: Block) -> None:
        # A use within a loop keeps a buffer that is declared outside alive for all of that loop.
        last_user = {x: op for op in block.ops for inner in op.walk() for x in inner.operands}
        taken: dict[SSAValue, tile.SlotOp] = {}
        for op in block.ops:
            if isinstance(op, tile.BufferOp):
                buffer, writer = op.results[0], op.next_op
                ending = (x for x in _overwritable(writer, buffer) if x in taken and last_user[x] is writer)
                reused = next(ending, None)
                slot = taken[buffer] = taken.pop(reused) if reused else self._take(buffer)
                op.slot = slot.symbol
            elif isinstance(op, BlockOp):
                self.assign(op.block)
            self._free += [taken.pop(x) for x in list(taken) if last_user.get(x) is op]

    def _take(self, buffer: SSAValue) -> tile.SlotOp:
        count, bits = dims.product(type_of(buffer).shape or ()), _bits(buffer)
        fitting = [slot for slot in self._free if slot.count == count and (slot.bits == 1) == (bits == 1)]
        if not fitting:
            self.made.append(tile.SlotOp.make(symbol=f"slot{len(self.made)}", count=count, bits=bits))
            return self.made[-1]
        slot = min(fitting, key=lambda slot: (slot.bits < bits, slot.bits))
        self._free.remove(slot)
        slot.bits = max(slot.bits, bits)
        return slot


def _overwritable(op: Operation | None, result: SSAValue) -> list[SSAValue]:
    """The operands whose memory an instruction may write its result to."""
    if not isinstance(op, tile.VectorOp) or op.operands[0] is not result or op.instruction in _NOT_IN_PLACE:
        return []
    return [x for x in op.operands[1:] if _bits(x) == _bits(result)]


@dataclass(frozen=True)
class AssignSlots(SchedulePass):
    """Gives each buffer a slot that is free again after its last use."""

    name = "tile-assign-slots"

    def run(self, schedule: tile.ScheduleOp) -> None:
        for slot in [op for op in schedule.block.ops if isinstance(op, tile.SlotOp)]:
            schedule.block.erase_op(slot)
        slots = _Slots()
        slots.assign(schedule.block)
        first = schedule.block.first_op
        assert first is not None
        schedule.block.insert_ops_before(slots.made, first)


def _place(tensor: SSAValue) -> object:
    owner = tensor.owner
    assert isinstance(owner, tile.BufferOp | tile.QueueStep)
    return owner.slot if isinstance(owner, tile.BufferOp) else owner.queue


def _effects(op: tile.Computation) -> tuple[set[object], set[object]]:
    """What an op reads, and what it writes."""
    places, written = [_place(x) for x in op.operands], 3 if isinstance(op, tile.ReduceOp) else 1
    is_single = isinstance(op, tile.VectorOp) and op.instruction not in LIBRARY_CALLS
    return set(places[written:]), set(places[:written]) | (set() if is_single else {_SCRATCH})


def _insert_barriers(block: Block) -> None:
    read: set[object] = set()
    written: set[object] = set()
    # What ran before a block, or in a nested one, depends on the path taken.
    is_known = False
    for op in list(block.ops):
        if isinstance(op, BlockOp) and any(isinstance(inner, tile.Computation) for inner in op.walk()):
            _insert_barriers(op.block)
            is_known = False
        elif isinstance(op, tile.BarrierOp):
            read, written, is_known = set(), set(), True
        elif isinstance(op, tile.Computation):
            reads, writes = _effects(op)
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
        _insert_barriers(schedule.block)


PASSES = (AssignSlots(), InsertBarriers())
