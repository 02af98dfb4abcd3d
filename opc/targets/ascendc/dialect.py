"""The tile dialect: what one core of an Ascend operator does, down to its queues and barriers.

An op writes to its first operand. Counts and addresses are dim expressions, over the fields of the tiling
data and these: `$i2` is the origin of the current tile along axis 2 and `t2` its size, and a layout's name
is the number of elements that it stages.
"""

from __future__ import annotations

from typing import Any

from xdsl.ir import Block, Dialect, OpTraits
from xdsl.traits import IsolatedFromAbove, NoTerminator

from opc.dialect.syntax import PlainOp, Property
from opc.shapes.dims import Dim, Shape, Size


class Scope(PlainOp):
    traits = OpTraits(lambda: (NoTerminator(),))
    has_body = True
    operand_count = result_count = 0

    @property
    def block(self) -> Block:
        return self.regions[0].block


class ScheduleOp(Scope):
    """One way to run a kernel. Its block's arguments are the tensors in global memory.

    The tiling function gives each axis a tile size; the `kinds` are those of `nest.Kind`. It takes this
    schedule only if the sizes meet its `limits`.
    """

    name = "tile.schedule"
    traits = OpTraits(lambda: (NoTerminator(), IsolatedFromAbove()))
    title = Property[str]()
    extents = Property[Shape]()
    kinds = Property[tuple[str, ...]]()
    limits = Property[Shape](())


class _Declaration(PlainOp):
    operand_count = result_count = 0
    symbol = Property[str]()


class LayoutOp(_Declaration):
    """One of the `kind`s of `opc_layout.h`. The plan works it out from `arguments` once sizes are known."""

    name = "tile.layout"
    kind = Property[str]()
    arguments = Property[tuple[Any, ...]]()


class QueueOp(_Declaration):
    """Two buffers at `position`, each with room for any of `demands`: pairs of a count and its bits."""

    name = "tile.queue"
    position = Property[str]()
    demands = Property[tuple[tuple[Size, int], ...]]()


class SlotOp(_Declaration):
    """Room for `count` elements of `bits`, which buffers take in turn."""

    name = "tile.slot"
    count = Property[Size]()
    bits = Property[int]()


class BufferOp(PlainOp):
    """A tensor in the Unified Buffer. It holds junk until it is written, and lives to its last use."""

    name = "tile.buffer"
    operand_count, result_count = 0, 1
    slot = Property[str]("")


class WalkOp(Scope):
    """Runs for each of this core's tiles. Within it `first` and `moved2` say what changed since the last."""

    name = "tile.walk"


class ChunksOp(Scope):
    """Runs for each tile of a streamed axis, from the last to the first."""

    name = "tile.chunks"
    axis = Property[int]()


class StepsOp(Scope):
    """Runs for each `index` within the current tile of an axis."""

    name = "tile.steps"
    axis = Property[int]()
    index = Property[Dim]()


class IfOp(Scope):
    name = "tile.if"
    condition = Property[Size]()


class QueueStep(PlainOp):
    queue = Property[str]()


class AllocOp(QueueStep):
    name = "tile.alloc"
    operand_count, result_count = 0, 1


class EnqueueOp(QueueStep):
    name = "tile.enqueue"
    operand_count, result_count = 1, 0


class DequeueOp(QueueStep):
    """Waits for the pipe that filled the tensor."""

    name = "tile.dequeue"
    operand_count, result_count = 0, 1


class FreeOp(QueueStep):
    name = "tile.free"
    operand_count, result_count = 1, 0


class Copy(PlainOp):
    """`at` is the address of the tile's first element."""

    operand_count, result_count = 2, 0
    layout = Property[str]()
    at = Property[Size]()


class CopyInOp(Copy):
    """With `lows` and `highs`, only that box of the tile is read."""

    name = "tile.copy_in"
    lows = Property[Shape](())
    highs = Property[Shape](())


class CopyOutOp(Copy):
    name = "tile.copy_out"


class Computation(PlainOp):
    """It runs on the vector pipe, which does not order dependent instructions."""

    result_count = 0


class VectorOp(Computation):
    """One call on `count` elements. `scalar` is a last operand, and `mode` a comparison or a rounding."""

    name = "tile.vector"
    instruction = Property[str]()
    count = Property[Size]()
    scalar = Property[Any](None)
    mode = Property[str | None](None)


class LaidOut(Computation):
    """It takes as many instructions as its layout needs, and may use the scratch."""

    layout = Property[str]()


class PrepareOp(LaidOut):
    """Writes the layout's table of offsets, if it has one."""

    name = "tile.prepare"
    operand_count = 0
    itemsize = Property[int]()


class ArrangeOp(LaidOut):
    name = "tile.arrange"
    operand_count = 2


class ReduceOp(LaidOut):
    """Its operands are the result, two work tensors and the terms."""

    name = "tile.reduce"
    operand_count = 4
    combiner = Property[str]()


class DropOverlapOp(LaidOut):
    """Sets the terms that the next chunk of `axis` has too to `identity`."""

    name = "tile.drop_overlap"
    operand_count = 1
    axis = Property[int]()
    identity = Property[Any]()


class BarrierOp(PlainOp):
    """Waits for the vector instructions before it."""

    name = "tile.barrier"
    operand_count = result_count = 0


TILE = Dialect(
    "tile",
    [
        *(ScheduleOp, LayoutOp, QueueOp, SlotOp, BufferOp, WalkOp, ChunksOp, StepsOp, IfOp),
        *(AllocOp, EnqueueOp, DequeueOp, FreeOp, CopyInOp, CopyOutOp),
        *(VectorOp, PrepareOp, ArrangeOp, ReduceOp, DropOverlapOp, BarrierOp),
    ],
)
