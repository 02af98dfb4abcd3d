"""The operators of `ascendc`: their tiles, their use of the Unified Buffer, and what the checker counts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opc.dialect.ops.creation import number_as
from opc.errors import Diagnostic, OpcError
from opc.shapes.dtypes import Array
from opc.targets.ascendc import build as ascendc
from opc.targets.ascendc import checker
from opc.targets.ascendc.dialect import QueueOp, ScheduleOp, SlotOp
from opc.targets.ascendc.plans import axis_names
from opc.targets.ascendc.project import CoreImplementation
from opc.targets.ascendc.steps import Step, Steps
from opc.targets.operators import Operator
from opc.targets.target import KernelReport


@dataclass(frozen=True)
class PhaseTiles:
    """`axes` has the name, the kind and the tile size of each."""

    cores: int
    axes: list[tuple[str, str, int]]


@dataclass
class OnCore:
    """`launch` is the checker's run on the example, whose tensors hold `least_bytes`."""

    implementation: CoreImplementation
    launch: checker.Launch | None = None
    least_bytes: int = 0

    @property
    def operator(self) -> str:
        return self.implementation.operator.name

    @property
    def key(self) -> int:
        """The one that ran, or else the one that fits any sizes of the first form."""
        keys = self.implementation.keys
        return (
            self.launch.tiling_key if self.launch else max(k for k, key in enumerate(keys) if 0 in key.forms)
        )

    @property
    def schedules(self) -> list[ScheduleOp]:
        return self.implementation.keys[self.key].schedules

    @property
    def queues(self) -> list[QueueOp]:
        """Those of the last phase, which the checker's picture of the Unified Buffer shows."""
        return [op for op in self.schedules[-1].walk() if isinstance(op, QueueOp)]

    @property
    def slots(self) -> list[SlotOp]:
        return [op for op in self.schedules[-1].walk() if isinstance(op, SlotOp)]

    @property
    def fullest(self) -> checker.CoreCounts | None:
        return max(self.launch.cores if self.launch else (), key=lambda core: core.ub_bytes, default=None)

    @property
    def phases(self) -> Iterator[PhaseTiles]:
        """The tiling data ends in the cores and the sizes, and then in padding to 8 bytes."""
        assert self.launch is not None
        phases, axes = self.implementation.phase_count, self.implementation.axis_count
        count = phases * (1 + axes)
        numbers = np.frombuffer(self.launch.tiling_data, np.int32)[-(count + count % 2) :].tolist()
        for place, schedule in enumerate(self.schedules):
            sizes = numbers[phases + place * axes :]
            yield PhaseTiles(numbers[place], list(zip(axis_names(schedule), schedule.kinds, sizes)))


def kernel_reports(
    steps: Steps, soc: str, has_fallback: bool, inputs: Mapping[str, Array] | None, problems: list[Diagnostic]
) -> list[KernelReport]:
    """For the operator's first variant. An operator's code and counts go with its first kernel."""
    reports: list[KernelReport] = []
    on_core: dict[Step, OnCore] = {}
    by_name = {step.operator.name: step for step in steps.steps}
    launched = (by_name[steps.of_launch[launch][0].name] for launch in steps.programs[0].launches)
    for step in launched if steps.split else steps.steps:
        kernels = step.outlined[0].kernels
        if step in on_core:
            reports.append(KernelReport({f"Loop IR, which {step.operator.name} above runs too": kernels[0]}))
            continue
        if refusal := step.refusal(soc):
            place = "It runs on the AI CPU, because" if has_fallback else "It needs --fallback aicpu:"
            reports.append(KernelReport({"Loop IR": kernels[0]}, f"{place} {refusal.message}"))
            continue
        (implementation,) = ascendc.implementations([step], soc, checks_tiles=False)
        on_core[step] = OnCore(implementation)
        source = implementation.files()[f"op_kernel/{step.operator.snake}.cpp"].decode()
        reports.append(
            KernelReport({"Ascend C": source, "Tile IR": implementation.ir()}, None, on_core[step])
        )
        reports += [
            KernelReport({f"Loop IR, merged into {step.operator.name} above": k}) for k in kernels[1:]
        ]
    if inputs is not None and on_core:
        try:
            _count(steps, on_core, soc, inputs)
        except OpcError as error:
            problems += error.diagnostics
    return reports


def _count(steps: Steps, on_core: Mapping[Step, OnCore], soc: str, inputs: Mapping[str, Array]) -> None:
    log: list[checker.Launch] = []
    checked = ascendc.Launcher(ascendc.core_files(steps, list(on_core), soc), soc, log)
    by_name = {step.operator.name: step for step in steps.steps}

    def launch(operator: Operator, arrays: Sequence[Array], attributes: Mapping[str, Any]) -> Sequence[Array]:
        if (step := by_name[operator.name]) not in on_core:
            return _interpreted(step, arrays, attributes)
        results = checked(operator, arrays, attributes)
        on_core[step].launch, on_core[step].least_bytes = (
            log.pop(),
            sum(x.nbytes for x in (*arrays, *results)),
        )
        return results

    steps.select(inputs, launch)([inputs[name] for name in steps.signature.inputs])


def _interpreted(step: Step, arrays: Sequence[Array], attributes: Mapping[str, Any]) -> Sequence[Array]:
    """A kernel that is not on the AI Core has no counts, but later kernels need its results."""
    operator = step.operator
    given = {port.source: array for port, array in zip(operator.inputs, arrays)}
    for attribute in operator.attributes:
        value = attributes.get(attribute.name, attribute.default)
        is_list = attribute.length is not None
        given[attribute.source] = (
            np.array(value, attribute.dtype.dtype) if is_list else number_as(value, attribute.dtype)
        )
    return step.interpret(0, given)
