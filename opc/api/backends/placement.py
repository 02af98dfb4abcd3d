"""`ascendc` with a fallback: each kernel that the AI Core cannot run becomes an AI CPU operator."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from opc.api.backends import SOCS, Build, Options, aicpu, ascendc
from opc.api.backends.steps import Launch, Step, Steps
from opc.api.folder import Stored
from opc.api.module import Module
from opc.dialect.function import entry
from opc.errors import Diagnostic
from opc.lowering.program import Program
from opc.shapes.dtypes import Array
from opc.shapes.signature import Number
from opc.targets import Call
from opc.targets.aicpu import project
from opc.targets.aicpu.runner import Runner, read_sources
from opc.targets.interp import Interpreter
from opc.targets.operators import Operator

AICPU_FOLDER = "aicpu"


def _implementation(step: Step) -> project.Implementation:
    """A single kernel has no graph, so its tests expect what its loops give when NumPy interprets them."""

    def interpreted(form: int, inputs: Mapping[str, Array], sizes: Mapping[str, int]) -> list[Array]:
        program = Program(entry(step.outlined[form].ir()))
        return Interpreter(program).prepare(sizes)([inputs[name] for name in program.signature.inputs])

    programs = [aicpu.scheduled(outlined.ir(), "loops") for outlined in step.outlined]
    return project.Implementation(step.operator, programs, interpreted)


class _Placed(Build):
    """With a `folder`, the operators are the files that it holds now."""

    def __init__(self, module: Module, options: Options, folder: Path | None = None) -> None:
        self.options, self.soc, self.folder = options, options.soc or SOCS[0], folder
        self.steps = Steps(module, options.dtypes, ascendc.lower)
        self.refusals: dict[str, Diagnostic] = {}
        for step in self.steps.steps:
            if refusal := next(filter(None, (ascendc.refusal(k, self.soc) for k in step.kernels)), None):
                self.refusals[step.operator.name] = refusal

    def _on(self, cpu: bool) -> list[Step]:
        return [step for step in self.steps.steps if (step.operator.name in self.refusals) == cpu]

    @cached_property
    def _implementations(self) -> list[project.Implementation]:
        return [_implementation(step) for step in self._on(cpu=True)]

    @cached_property
    def _cpu(self) -> Runner:
        return Runner(
            read_sources(self.folder / AICPU_FOLDER)
            if self.folder
            else project.sources(self._implementations)
        )

    @cached_property
    def _core_files(self) -> Mapping[str, bytes]:
        if self.folder:
            return read_sources(self.folder, ("op_host", "op_kernel"))
        return ascendc.core_files(self.steps, self._on(cpu=False), self.soc) if self._on(cpu=False) else {}

    @cached_property
    def _core(self) -> Launch:
        return ascendc.launcher(self._core_files, self.soc)

    def _launch(
        self, operator: Operator, arrays: Sequence[Array], attributes: Mapping[str, Number]
    ) -> Sequence[Array]:
        if operator.name in self.refusals:
            return aicpu.launch(self._cpu, operator, arrays, attributes)
        return self._core(operator, arrays, attributes)

    def select(self, inputs: Mapping[str, Array]) -> Call:
        return self.steps.select(inputs, self._launch)

    def files(self) -> Mapping[str, bytes]:
        own = {**self._cpu.files, **project.surroundings(self._implementations)} if self.refusals else {}
        return {**self._core_files, **{f"{AICPU_FOLDER}/{name}": data for name, data in own.items()}}

    def manifest(self) -> Mapping[str, Any]:
        def entry(operator: Operator) -> dict[str, str]:
            refusal = self.refusals.get(operator.name)
            unit = {"unit": "aicpu", "reason": refusal.message} if refusal else {"unit": "aicore"}
            return {"operator": operator.name, **unit}

        return {"placement": [entry(step.operator) for step in self.steps.steps]}

    def notes(self) -> Iterator[str]:
        for step in self.steps.steps:
            refusal = self.refusals.get(step.operator.name)
            place = f"AI CPU, because {refusal.message}" if refusal else "AI Core"
            sources = " ".join(", ".join(step.kernels[0].sources).split())
            yield f"{step.operator.name} ({sources or 'copy'}): {place}"
        yield from aicpu.precision_notes(self.steps.operator)


def build(module: Module, ir: ModuleOp, options: Options) -> Build:
    return _Placed(module, options)


def reopen(stored: Stored) -> Build:
    return _Placed(stored.module, stored.options, stored.path)
