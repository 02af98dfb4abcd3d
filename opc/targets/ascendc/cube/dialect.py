"""The ops of schedules that use the Cube. `include/opc_product.h` explains their words."""

from __future__ import annotations

from typing import ClassVar

from xdsl.ir import Dialect
from xdsl.irdl import traits_def, var_operand_def
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect

from opc.dialect.attributes import (
    ArgumentAttr,
    FlagAttr,
    NumberAttr,
    SizesAttr,
    TextAttr,
    TextsAttr,
    TypeAttr,
)
from opc.dialect.plain import PlainOp, Property
from opc.targets.ascendc.dialect import ScheduleOp

STORAGES = ("along_depth", "along_lines", "packed")


class CubeStep(PlainOp):
    """All that a schedule does. Its `tensors` are the result, the factors, and perhaps a bias.

    `batch` and `taps` are the extents of nested loops, and `lines` has those of each factor. The schedule
    has the depth. Each of `places` is for one tensor: its start, its strides for the batch, for a factor
    those for the taps and its lines, and last its step along the depth or from row to row.
    """

    FACTORS: ClassVar[int]
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())
    tensors = var_operand_def(TypeAttr)
    batch = Property(SizesAttr, ())
    taps = Property(SizesAttr, ())
    lines = Property(ArgumentAttr)
    storages = Property(TextsAttr)
    places = Property(ArgumentAttr)
    remark = Property(TextAttr, "")

    def check(self) -> None:
        count = self.FACTORS
        has_tensors = len(self.operands) == len(self.places) in (count + 1, count + 2)
        self.require(has_tensors, f"it takes {count + 1} or {count + 2} tensors, each with a place")
        are_known = len(self.storages) == len(self.lines) == count and set(self.storages) <= set(STORAGES)
        self.require(are_known, f"each factor has lines, and one of the storages {', '.join(STORAGES)}")


class MultiplyOp(CubeStep):
    """A product, on the Cube cores alone."""

    name = "cube.multiply"
    FACTORS: ClassVar[int] = 2


class AttendOp(CubeStep):
    """An attention, on both kinds of core. It has queries, keys and values, and its bias is a mask."""

    name = "cube.attend"
    FACTORS: ClassVar[int] = 3
    scale = Property(NumberAttr)
    gives_zeros = Property(FlagAttr, False)


def cube_step(schedule: ScheduleOp) -> CubeStep | None:
    return op if isinstance(op := schedule.block.first_op, CubeStep) else None


CUBE = Dialect("cube", [MultiplyOp, AttendOp])
