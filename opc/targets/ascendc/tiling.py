"""From a kernel of the loop IR to the schedules among which its tiling function chooses."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from xdsl.ir import SSAValue

from opc.dialect.attributes import read_location
from opc.dialect.function import FuncOp
from opc.dialect.loop import FoldOp, KernelOp, symbols_of
from opc.dialect.syntax import type_of
from opc.errors import Diagnostic, UnsupportedError
from opc.shapes import dims
from opc.targets.ascendc.dialect import CopyInOp, ScheduleOp
from opc.targets.ascendc.instructions import InstructionSelection
from opc.targets.ascendc.nest import MAX_COUNT, Refusal, TileNest
from opc.targets.ascendc.passes import PASSES
from opc.targets.ascendc.schedule import write_schedule

_SMALL_COUNT = 64
"""Reduced axes of up to this many elements are worth a schedule without their loops."""


@dataclass(frozen=True)
class Soc:
    """`model` is one chip of the family, as `msopgen` names it."""

    name: str
    model: str
    has_bf16: bool
    copies_whole_blocks: bool


SOCS = {
    "ascend910b": Soc("ascend910b", "Ascend910B1", has_bf16=True, copies_whole_blocks=False),
    "ascend310p": Soc("ascend310p", "Ascend310P3", has_bf16=False, copies_whole_blocks=True),
}


def _copies_in(schedule: ScheduleOp) -> int:
    return sum(isinstance(op, CopyInOp) for op in schedule.walk())


def _candidates(
    kernel: KernelOp, soc: Soc, symbols: Mapping[str, str], parameters: Mapping[SSAValue, str]
) -> Iterator[ScheduleOp]:
    def written(nest: TileNest, title: str) -> ScheduleOp:
        selection = InstructionSelection(nest, parameters, has_bf16=soc.has_bf16)
        return write_schedule(selection, title, whole_blocks=soc.copies_whole_blocks)

    streamed = written(TileNest(kernel, symbols, resident=False), "streamed")
    nest = TileNest(kernel, symbols, resident=True)
    least, most = dims.interval(nest.whole_count)
    if least <= MAX_COUNT and (nest.shifts or any(isinstance(op, FoldOp) for op in kernel.walk())):
        resident = written(nest, "resident")
        if most <= _SMALL_COUNT or _copies_in(resident) < _copies_in(streamed):
            yield resident
    yield streamed


def schedules(
    kernel: KernelOp, soc: Soc, symbols: Mapping[str, str], parameters: Mapping[SSAValue, str]
) -> list[ScheduleOp]:
    """The last one fits any sizes. `symbols` and `parameters` name fields of the tiling data."""
    try:
        found = list(_candidates(kernel, soc, symbols, parameters))
    except Refusal as refusal:
        raise UnsupportedError([_diagnostic(kernel, soc, refusal)]) from None
    for schedule in found:
        for step in PASSES:
            step.run(schedule)
    return found


def _diagnostic(kernel: KernelOp, soc: Soc, refusal: Refusal) -> Diagnostic:
    names = list(dict.fromkeys(source.split()[0] for source in kernel.sources))
    op = refusal.function if refusal.function in names else ", ".join(names) or "copy"
    message = f"the AI Core of {soc.name} cannot run this: {refusal.reason}"
    hint = "--fallback aicpu runs such kernels on the AI CPU"
    return Diagnostic("ai-core", message, read_location(kernel.location), op, hint)


def refusal(kernel: KernelOp, soc: str) -> Diagnostic | None:
    """Why the AI Core cannot run a kernel of a function, if it cannot."""
    sizes = (size for buffer in kernel.block.args for size in type_of(buffer).shape or ())
    names = {*symbols_of(kernel), *(v.name for size in sizes for v in dims.variables(size))}
    symbols = {name: f"s{number}" for number, name in enumerate(sorted(names))}
    try:
        schedules(kernel, SOCS[soc], symbols, parameter_fields(kernel))
    except UnsupportedError as error:
        return error.diagnostics[0]
    return None


def parameter_sources(kernel: KernelOp) -> dict[SSAValue, str]:
    """The kernel's buffers that are parameters of its function, with their names."""
    function = kernel.parent_op()
    assert isinstance(function, FuncOp)
    signature = function.signature
    names: dict[SSAValue, str] = {
        x: n for x, n in zip(function.block.args, signature.inputs) if n in signature.defaults
    }
    return {buffer: names[x] for buffer, x in zip(kernel.block.args, kernel.operands) if x in names}


def parameter_fields(kernel: KernelOp) -> dict[SSAValue, str]:
    return {buffer: f"a{number}" for number, buffer in enumerate(parameter_sources(kernel))}
