"""The tile dialect: what one core of an Ascend operator does, down to its queues and barriers.

An op writes to its first operand. Counts and addresses are dim expressions, over the fields of the tiling
data and these: `$i2` is the origin of the current tile along axis 2 and `t2` its size, and a layout's name
is the number of elements that it stages. `chunks2` is the number of tiles along the axis.

Some ops leave their target standing for their source, where a copy would change nothing. See `Aliasing`.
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
    FlagAttr,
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
    """One way to run a phase. Its block's arguments are the `tensors` in global memory, of the C++ types
    `elements`.

    The tiling function gives each axis a tile size; the `kinds` are those of `nest.Kind`.
    It takes this schedule only if the sizes meet its `limits`. If it `stops_short`, the last tile along an
    axis does not move back, and its copies leave out what lies beyond the end.
    """

    name = "tile.schedule"
    traits = traits_def(IsolatedFromAbove())
    title = Property(TextAttr)
    extents = Property(SizesAttr)
    kinds = Property(TextsAttr)
    limits = Property(SizesAttr, ())
    axes = Property(TextsAttr, ())
    tensors = Property(TextsAttr, ())
    elements = Property(TextsAttr, ())
    stops_short = Property(FlagAttr, False)


class _Declaration(_Step):
    symbol = Property(TextAttr)


class LayoutOp(_Declaration):
    """One of the `kind`s of `opc_layout.h`. The plan works it out from `arguments` once sizes are known."""

    name = "tile.layout"
    kind = Property(TextAttr)
    arguments = Property(ArgumentAttr)


class QueueOp(_Declaration):
    """Its `buffers` at `position` have room for any of `demands`: pairs of a count and its bits."""

    name = "tile.queue"
    position = Property(TextAttr)
    demands = Property(ArgumentAttr)
    buffers = Property(CountAttr, 2)


class SlotOp(_Declaration):
    """Room for `count` elements of `bits`, which buffers take in turn. If it `is_long`, for many tiles."""

    name = "tile.slot"
    count = Property(SizeAttr)
    bits = Property(SizeAttr)
    is_long = Property(FlagAttr, False)


class Local(_Step):
    """It gives a tensor in the Unified Buffer. With a type parameter as `element`, the element type
    is a stand-in. `label` is what the source calls it."""

    tensor = result_def(TypeAttr)
    element = Property(TextAttr, "")
    label = Property(TextAttr, "")


class BufferOp(Local):
    """It holds junk until it is written, and lives to its last use. `room` has the count of its slot, if that
    is not its own."""

    name = "tile.buffer"
    slot = Property(TextAttr, "")
    room = Property(SizesAttr, ())
    is_long = Property(FlagAttr, False)
    traits = traits_def(MemoryAllocEffect())

    def check(self) -> None:
        if self.slot:
            self.require_declared(SlotOp, self.slot)


class WindowOp(Local):
    """The part of a long buffer that is for the current tile of an axis."""

    name = "tile.window"
    source = operand_def(TypeAttr)
    axis = Property(CountAttr)


class StageOp(_Step):
    """The ops from here to the next stage, or to a loop that has stages, are a method named `title`."""

    name = "tile.stage"
    title = Property(TextAttr)


class RemarkOp(_Step):
    """Says which op of the model the next ops compute."""

    name = "tile.remark"
    text = Property(TextAttr)


class WalkOp(BlockOp):
    """Runs for each of this core's tiles, from the last. `first` and `moved2` say what has changed."""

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


class PositionOp(_Step):
    """Makes the element `at` of a tile the value of `index`, for the addresses after it."""

    name = "tile.position"
    positions = operand_def(TypeAttr)
    index = Property(TextAttr)
    at = Property(SizeAttr)


class IfOp(BlockOp):
    name = "tile.if"
    condition = Property(SizeAttr)


class QueueStep(_Step):
    queue = Property(TextAttr)

    def check(self) -> None:
        self.require_declared(QueueOp, self.queue)


class AllocOp(QueueStep, Local):
    name = "tile.alloc"


class EnqueueOp(QueueStep):
    name = "tile.enqueue"
    tensor = operand_def(TypeAttr)


class DequeueOp(QueueStep, Local):
    """Waits for the pipe that filled the tensor."""

    name = "tile.dequeue"


class FreeOp(QueueStep):
    name = "tile.free"
    tensor = operand_def(TypeAttr)
    traits = traits_def(MemoryFreeEffect())


class Copy(_Step):
    """`at` is the address of the tile's first element. With `highs`, it moves only so many steps."""

    target = operand_def(TypeAttr)
    source = operand_def(TypeAttr)
    layout = Property(TextAttr)
    at = Property(SizeAttr)
    highs = Property(SizesAttr, ())

    def check(self) -> None:
        self.require_declared(LayoutOp, self.layout)


class CopyInOp(Copy):
    """With `lows`, it leaves out the first steps too."""

    name = "tile.copy_in"
    lows = Property(SizesAttr, ())


class CopyOutOp(Copy):
    name = "tile.copy_out"


class OnVectorPipe(_Step):
    """It runs on the vector pipe, which does not order dependent instructions."""


class VectorOp(OnVectorPipe):
    """One call on `count` elements. `scalar` is a last operand, and `mode` a comparison or a rounding."""

    name = "tile.vector"
    tensors = var_operand_def(TypeAttr)
    instruction = Property(TextAttr)
    count = Property(SizeAttr)
    scalar = Property(ArgumentAttr, None)
    mode = Property(ArgumentAttr, None)


class LaidOut(OnVectorPipe):
    """It takes as many instructions as its layout needs, and may use the scratch."""

    layout = Property(TextAttr)

    def check(self) -> None:
        self.require_declared(LayoutOp, self.layout)


class PrepareOp(LaidOut):
    """Writes the layout's table of offsets, if it has one."""

    name = "tile.prepare"
    itemsize = Property(SizeAttr)


class Aliasing(_Step):
    """From here on, its first operand may be the memory of its second."""

    target = operand_def(TypeAttr)
    source = operand_def(TypeAttr)


class DensifyOp(LaidOut, Aliasing):
    """Arranges the source, unless it lies as the target should."""

    name = "tile.densify"


class ConvertOp(OnVectorPipe, Aliasing):
    """Between f32 and a type parameter, unless that is f32."""

    name = "tile.convert"
    count = Property(SizeAttr)


class ThroughOp(Aliasing):
    """Lets a result be computed in the tensor that stages it, if it has that type and layout."""

    name = "tile.through"
    layout = Property(TextAttr)


class ArrangeOp(LaidOut):
    """Fills the target, unless it is the source."""

    name = "tile.arrange"
    target = operand_def(TypeAttr)
    source = operand_def(TypeAttr)


class BroadcastOp(LaidOut):
    """An instruction of which one operand is `small`, and is read as the layout views it. It is the second,
    unless it `is_first`."""

    name = "tile.broadcast"
    target = operand_def(TypeAttr)
    work = operand_def(TypeAttr)
    full = operand_def(TypeAttr)
    small = operand_def(TypeAttr)
    instruction = Property(TextAttr)
    is_first = Property(FlagAttr, False)


class WithScalarOp(OnVectorPipe):
    """Likewise with a number, for an instruction that takes none. It uses the scratch."""

    name = "tile.with_scalar"
    target = operand_def(TypeAttr)
    full = operand_def(TypeAttr)
    instruction = Property(TextAttr)
    count = Property(SizeAttr)
    scalar = Property(ArgumentAttr)
    is_integer = Property(FlagAttr, False)
    is_first = Property(FlagAttr, False)


class RequireOp(OnVectorPipe):
    """Stops the kernel with `message` unless all `count` estimates are below 2^31. It uses the scratch."""

    name = "tile.require"
    message = Property(TextAttr)
    estimates = operand_def(TypeAttr)
    count = Property(SizeAttr)


class PublishOp(LaidOut):
    """Writes this core's sums to the workspace, unless it owns their `chunk`."""

    name = "tile.publish"
    sums = operand_def(TypeAttr)
    chunk = Property(SizeAttr)


class CollectOp(LaidOut):
    """Adds what the other cores have published."""

    name = "tile.collect"
    sums = operand_def(TypeAttr)
    work = operand_def(TypeAttr)
    chunk = Property(SizeAttr)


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


class RoutineCallOp(_Step):
    """Calls a function of `opc_routines.h` on a buffer to work in, on its results and on its operands. The
    one axis of its schedule only tells how many cores are of use."""

    name = "tile.routine"
    tensors = var_operand_def(TypeAttr)
    function = Property(TextAttr)
    combiner = Property(TextAttr, "")
    extents = Property(SizesAttr)
    identity = Property(ArgumentAttr, None)


class BarrierOp(_Step):
    """Waits for the vector instructions before it."""

    name = "tile.barrier"


class WaitOp(_Step):
    """One pipe waits for another, where no queue has it do so."""

    name = "tile.wait"
    event = Property(TextAttr)


class SyncOp(_Step):
    """Waits for all cores. The first of a launch sets up their flags."""

    name = "tile.sync"
    is_first = Property(FlagAttr, False)


TILE = Dialect(
    "tile",
    [
        *(ScheduleOp, LayoutOp, QueueOp, SlotOp, BufferOp, WalkOp, ChunksOp, StepsOp, IfOp),
        *(AllocOp, EnqueueOp, DequeueOp, FreeOp, CopyInOp, CopyOutOp),
        *(VectorOp, PrepareOp, ArrangeOp, ReduceOp, DropOverlapOp, BarrierOp),
        *(WindowOp, StageOp, RemarkOp, DensifyOp, ConvertOp, ThroughOp, BroadcastOp, WithScalarOp),
        *(PositionOp, RoutineCallOp, RequireOp, PublishOp, CollectOp, WaitOp, SyncOp),
    ],
)
