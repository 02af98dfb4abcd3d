"""The tile dialect: what one core of an Ascend operator does, down to its queues and barriers.

An op writes to its first operand. Counts and addresses are dim expressions, over the fields of the tiling
data and these: `$i2` is the origin of the current tile along axis 2 and `t2` its size, and a layout's name
is the number of elements that it stages.
"""

from __future__ import annotations

from xdsl.ir import Dialect
from xdsl.irdl import operand_def, result_def, traits_def, var_operand_def
from xdsl.traits import (
    IsolatedFromAbove,
    MemoryAllocEffect,
    MemoryFreeEffect,
    MemoryReadEffect,
    MemoryWriteEffect,
)

from opc.dialect.attributes import (
    ArgumentAttr,
    CountAttr,
    IndexAttr,
    SizeAttr,
    SizesAttr,
    TextAttr,
    TextsAttr,
    TypeAttr,
)
from opc.dialect.plain import BlockOp, PlainOp, Property


class _Step(PlainOp):
    """It reads and writes a core's memory, queues or pipes."""

    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())

    def require_declared(self, kind: type[_Declaration], symbol: str) -> None:
        schedule = self.parent_op()
        while schedule is not None and not isinstance(schedule, ScheduleOp):
            schedule = schedule.parent_op()
        declared = (op.symbol for op in (schedule.block.ops if schedule else ()) if isinstance(op, kind))
        self.require(symbol in declared, f"no {kind.name} of its schedule is named {symbol}")


class ScheduleOp(BlockOp):
    """One way to run a kernel. Its block's arguments are the tensors in global memory.

    The tiling function gives each axis a tile size; the `kinds` are those of `nest.Kind`. It takes this
    schedule only if the sizes meet its `limits`.
    """

    name = "tile.schedule"
    traits = traits_def(IsolatedFromAbove())
    title = Property(TextAttr)
    extents = Property(SizesAttr)
    kinds = Property(TextsAttr)
    limits = Property(SizesAttr, ())


class _Declaration(_Step):
    symbol = Property(TextAttr)


class LayoutOp(_Declaration):
    """One of the `kind`s of `opc_layout.h`. The plan works it out from `arguments` once sizes are known."""

    name = "tile.layout"
    kind = Property(TextAttr)
    arguments = Property(ArgumentAttr)


class QueueOp(_Declaration):
    """Two buffers at `position`, each with room for any of `demands`: pairs of a count and its bits."""

    name = "tile.queue"
    position = Property(TextAttr)
    demands = Property(ArgumentAttr)


class SlotOp(_Declaration):
    """Room for `count` elements of `bits`, which buffers take in turn."""

    name = "tile.slot"
    count = Property(SizeAttr)
    bits = Property(CountAttr)


class BufferOp(_Step):
    """A tensor in the Unified Buffer. It holds junk until it is written, and lives to its last use."""

    name = "tile.buffer"
    tensor = result_def(TypeAttr)
    slot = Property(TextAttr, "")
    traits = traits_def(MemoryAllocEffect())

    def check(self) -> None:
        if self.slot:
            self.require_declared(SlotOp, self.slot)


class WalkOp(BlockOp):
    """Runs for each of this core's tiles. Within it `first` and `moved2` say what changed since the last."""

    name = "tile.walk"


class ChunksOp(BlockOp):
    """Runs for each tile of a streamed axis, from the last to the first."""

    name = "tile.chunks"
    axis = Property(CountAttr)


class StepsOp(BlockOp):
    """Runs for each `index` within the current tile of an axis."""

    name = "tile.steps"
    axis = Property(CountAttr)
    index = Property(IndexAttr)


class IfOp(BlockOp):
    name = "tile.if"
    condition = Property(SizeAttr)


class QueueStep(_Step):
    queue = Property(TextAttr)

    def check(self) -> None:
        self.require_declared(QueueOp, self.queue)


class AllocOp(QueueStep):
    name = "tile.alloc"
    tensor = result_def(TypeAttr)


class EnqueueOp(QueueStep):
    name = "tile.enqueue"
    tensor = operand_def(TypeAttr)


class DequeueOp(QueueStep):
    """Waits for the pipe that filled the tensor."""

    name = "tile.dequeue"
    tensor = result_def(TypeAttr)


class FreeOp(QueueStep):
    name = "tile.free"
    tensor = operand_def(TypeAttr)
    traits = traits_def(MemoryFreeEffect())


class Copy(_Step):
    """`at` is the address of the tile's first element."""

    target = operand_def(TypeAttr)
    source = operand_def(TypeAttr)
    layout = Property(TextAttr)
    at = Property(SizeAttr)

    def check(self) -> None:
        self.require_declared(LayoutOp, self.layout)


class CopyInOp(Copy):
    """With `lows` and `highs`, only that box of the tile is read."""

    name = "tile.copy_in"
    lows = Property(SizesAttr, ())
    highs = Property(SizesAttr, ())


class CopyOutOp(Copy):
    name = "tile.copy_out"


class Computation(_Step):
    """It runs on the vector pipe, which does not order dependent instructions."""


class VectorOp(Computation):
    """One call on `count` elements. `scalar` is a last operand, and `mode` a comparison or a rounding."""

    name = "tile.vector"
    tensors = var_operand_def(TypeAttr)
    instruction = Property(TextAttr)
    count = Property(SizeAttr)
    scalar = Property(ArgumentAttr, None)
    mode = Property(ArgumentAttr, None)


class LaidOut(Computation):
    """It takes as many instructions as its layout needs, and may use the scratch."""

    layout = Property(TextAttr)

    def check(self) -> None:
        self.require_declared(LayoutOp, self.layout)


class PrepareOp(LaidOut):
    """Writes the layout's table of offsets, if it has one."""

    name = "tile.prepare"
    itemsize = Property(CountAttr)


class ArrangeOp(LaidOut):
    name = "tile.arrange"
    target = operand_def(TypeAttr)
    source = operand_def(TypeAttr)


class ReduceOp(LaidOut):
    name = "tile.reduce"
    target = operand_def(TypeAttr)
    first_work = operand_def(TypeAttr)
    second_work = operand_def(TypeAttr)
    terms = operand_def(TypeAttr)
    combiner = Property(TextAttr)


class DropOverlapOp(LaidOut):
    """Sets the terms that the next chunk of `axis` has too to `identity`."""

    name = "tile.drop_overlap"
    terms = operand_def(TypeAttr)
    axis = Property(CountAttr)
    identity = Property(ArgumentAttr)


class BarrierOp(_Step):
    """Waits for the vector instructions before it."""

    name = "tile.barrier"


TILE = Dialect(
    "tile",
    [
        *(ScheduleOp, LayoutOp, QueueOp, SlotOp, BufferOp, WalkOp, ChunksOp, StepsOp, IfOp),
        *(AllocOp, EnqueueOp, DequeueOp, FreeOp, CopyInOp, CopyOutOp),
        *(VectorOp, PrepareOp, ArrangeOp, ReduceOp, DropOverlapOp, BarrierOp),
    ],
)
