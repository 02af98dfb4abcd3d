"""The memory plan, as rows of buffers over the kernels' order."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from opc.dialect.host import HostAllocOp
from opc.dialect.syntax import type_of
from opc.lowering.hoist import byte_count
from opc.lowering.program import Program
from opc.shapes import dims
from opc.shapes.dims import Size
from opc.shapes.types import TensorType


@dataclass(frozen=True)
class Buffer:
    """Kernel `first` writes it, and `last` is the last to read it. `bytes` is for the example."""

    type: TensorType
    bytes: Size
    first: int
    last: int


@dataclass
class Row:
    """A slot of the workspace, or a buffer that has memory of its own."""

    size: Size
    bytes: Size
    buffers: list[Buffer] = field(default_factory=list)


@dataclass(frozen=True)
class MemoryPlan:
    rows: list[Row]
    shares_slots: bool
    totals: dict[str, Size]
    unshared: Size
    """What the intermediates would take if none shared its memory."""


def memory_plan(program: Program, sizes: Mapping[str, Size]) -> MemoryPlan:
    def example(size: Size) -> Size:
        return dims.substitute(size, sizes)

    rows = [Row(size, example(size)) for size in program.slot_sizes]
    last = {value: number for number, launch in enumerate(program.launches) for value in launch.inputs}
    kept = [value for launch in program.launches if launch.is_setup for value in launch.outputs]
    for number, launch in enumerate(program.launches):
        for value in launch.outputs:
            if isinstance(value.owner, HostAllocOp) and not launch.is_setup and value not in program.outputs:
                size = byte_count(value)
                slot = -1 if value.owner.on_heap else int(value.owner.slot)
                rows += [Row(size, example(size))] * (slot == -1)
                buffer = Buffer(type_of(value), example(size), number, last.get(value, number))
                rows[slot].buffers.append(buffer)
    totals = {
        "Inputs": example(dims.total(map(byte_count, program.inputs))),
        "Outputs": example(dims.total(map(byte_count, program.outputs))),
        "Weights": sum(weight.nbytes for weight in set(program.weights.values())),
        "Computed once, at load": example(dims.total(map(byte_count, kept))),
        "Intermediates": dims.total(row.bytes for row in rows),
    }
    unshared = dims.total(buffer.bytes for row in rows for buffer in row.buffers)
    return MemoryPlan(rows, bool(program.slot_sizes), totals, unshared)
