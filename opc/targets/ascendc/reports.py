"""The kernels of `ascendc`: their use of the Unified Buffer, and what the checker counts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from opc.dialect.ops.creation import number_as
from opc.errors import Diagnostic, OpcError
from opc.shapes.dtypes import Array
from opc.shapes.signature import Number
from opc.targets.ascendc import build as ascendc
from opc.targets.ascendc import checker
from opc.targets.ascendc.dialect import QueueOp, ScheduleOp, SlotOp
from opc.targets.ascendc.steps import Step, Steps
from opc.targets.operators import Operator
from opc.targets.target import KernelReport


@dataclass
class OnCore:
    """`schedules` are in the order of their tiling keys. `launch` is the checker's run on the example."""

    operator: str
    schedules: list[ScheduleOp]
    launch: checker.Launch | None = None

    @property
    def key(self) -> int:
        """The schedule that ran, or else the one that fits any sizes."""
        return self.launch.tiling_key if self.launch else len(self.schedules) - 1

    @property
    def queues(self) -> list[QueueOp]:
        return [op for op in self.schedules[self.key].walk() if isinstance(op, QueueOp)]

    @property
    def slots(self) -> list[SlotOp]:
        return [op for op in self.schedules[self.key].walk() if isinstance(op, SlotOp)]

    @property
    def fullest(self) -> checker.CoreCounts | None:
        return max(self.launch.cores if self.launch else (), key=lambda core: core.ub_bytes, default=None)


def kernel_reports(
    steps: Steps, soc: str, has_fallback: bool, inputs: Mapping[str, Array] | None, problems: list[Diagnostic]
) -> list[KernelReport]:
    """For the operator's first variant."""
    reports: list[KernelReport] = []
    on_core: dict[Step, OnCore] = {}
    for step in (step for step in steps.steps if 0 in step.forms):
        if refusal := ascendc.step_refusal(step, soc):
            place = "It runs on the AI CPU, because" if has_fallback else "It needs --fallback aicpu:"
            reports.append(KernelReport({"Loop IR": step.outlined[0].kernel}, f"{place} {refusal.message}"))
            continue
        (implementation,) = ascendc.implementations([step], soc)
        on_core[step] = OnCore(step.operator.name, [schedule for _, schedule in implementation.schedules])
        source = implementation.files()[f"op_kernel/{step.operator.snake}.cpp"].decode()
        reports.append(
            KernelReport({"Ascend C": source, "Tile IR": implementation.ir()}, None, on_core[step])
        )
    if inputs is not None and on_core:
        try:
            _count(steps, on_core, soc, inputs)
        except OpcError as error:
            problems += error.diagnostics
    return reports


def _count(steps: Steps, on_core: Mapping[Step, OnCore], soc: str, inputs: Mapping[str, Array]) -> None:
    log: list[checker.Launch] = []
    checked = ascendc.launcher(ascendc.core_files(steps, list(on_core), soc), soc, log)
    by_name = {step.operator.name: step for step in steps.steps}

    def launch(
        operator: Operator, arrays: Sequence[Array], attributes: Mapping[str, Number]
    ) -> Sequence[Array]:
        if (step := by_name[operator.name]) not in on_core:
            return _interpreted(step, arrays, attributes)
        results = checked(operator, arrays, attributes)
        on_core[step].launch = log.pop()
        return results

    steps.select(inputs, launch)([inputs[name] for name in steps.signature.inputs])


def _interpreted(step: Step, arrays: Sequence[Array], attributes: Mapping[str, Number]) -> Sequence[Array]:
    """A kernel that is not on the AI Core has no counts, but later kernels need its results."""
    operator = step.operator
    given = {port.source: array for port, array in zip(operator.inputs, arrays)}
    for attribute in operator.attributes:
        given[attribute.source] = number_as(
            attributes.get(attribute.name, attribute.default), attribute.dtype
        )
    return step.interpret(0, given)
