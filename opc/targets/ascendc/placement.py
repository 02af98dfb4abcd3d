"""`ascendc` with a fallback: each kernel that the AI Core cannot run becomes an AI CPU operator."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from opc.caching import cached_property
from opc.errors import BuildError, Location, UnsupportedError
from opc.runtime.folder import Folder
from opc.shapes.dtypes import Array
from opc.targets import pipeline
from opc.targets.aicpu import build as aicpu
from opc.targets.aicpu import project
from opc.targets.aicpu.findings import findings
from opc.targets.aicpu.runner import AiCpuRunner, read_sources
from opc.targets.aicpu.target import AiCpu
from opc.targets.ascendc import build as ascendc
from opc.targets.ascendc import testcases
from opc.targets.ascendc.simulation import SimulatedCaller
from opc.targets.ascendc.steps import Step, Steps
from opc.targets.operators import Operator
from opc.targets.operators.editions import show
from opc.targets.operators.frameworks import vendor_name
from opc.targets.target import Build, Call
from opc.weights import Weight

AICPU_FOLDER = "aicpu"


def _implementation(step: Step) -> project.CpuImplementation:
    """A single kernel has no graph, so its tests expect what its loops give when NumPy interprets them."""

    def interpreted(form: int, inputs: Mapping[str, Array], sizes: Mapping[str, int]) -> list[Array]:
        return step.interpret(form, inputs)

    programs = [pipeline.lower(AiCpu(), outlined.ir(), "fused") for outlined in step.outlined]
    return project.CpuImplementation(step.operator, programs, interpreted)


def _stored_refusals(stored: Folder) -> dict[str, str]:
    """The AI Core may have learnt since to run what a folder has on the AI CPU."""
    try:
        placed = [operator for form in stored.manifest["placement"] for operator in form["operators"]]
        return {each["operator"]: str(each["reason"]) for each in placed if each["unit"] == "aicpu"}
    except (KeyError, TypeError):
        message = "the manifest does not say where the operators run"
        raise BuildError(message, code="file", location=Location(str(stored.path))) from None


class MixedProject(Build):
    """The operators of a stored folder are the files that it holds now."""

    def __init__(self, steps: Steps, soc: str, vendor: str | None) -> None:
        self.target, self.steps, self.soc, self.stored = steps.target, steps, soc, steps.stored
        self.vendor = vendor_name(steps.operator, vendor)
        if steps.split and steps.target.backward and not self.stored:
            raise UnsupportedError(
                f"autograd needs one operator, and there are several: {steps.split}", code="gradient"
            )
        show(findings(self.stored.path / AICPU_FOLDER) if self.stored else ())
        self.refusals = (
            _stored_refusals(self.stored)
            if self.stored
            else {
                step.operator.name: refusal.message for step in steps.steps if (refusal := step.refusal(soc))
            }
        )

    def _on(self, cpu: bool) -> list[Step]:
        return [step for step in self.steps.steps if (step.operator.name in self.refusals) == cpu]

    @cached_property
    def _implementations(self) -> list[project.CpuImplementation]:
        return [_implementation(step) for step in self._on(cpu=True)]

    @cached_property
    def _cpu(self) -> AiCpuRunner:
        return AiCpuRunner(
            read_sources(self.stored.path / AICPU_FOLDER)
            if self.stored
            else project.sources(self._implementations)
        )

    @cached_property
    def _core_files(self) -> Mapping[str, bytes]:
        if self.stored:
            return ascendc.stored_files(self.stored)
        return ascendc.core_files(self.steps, self._on(cpu=False), self.soc, self.vendor)

    @cached_property
    def _runner(self) -> SimulatedCaller | Steps:
        return SimulatedCaller(self.steps, self._core_files) if self.steps.needs_caller else self.steps

    @cached_property
    def _core(self) -> ascendc.Launcher:
        return ascendc.Launcher(self._core_files, self.soc, stored=self.stored)

    def _launch(
        self, operator: Operator, arrays: Sequence[Array], attributes: Mapping[str, Any]
    ) -> Sequence[Array]:
        if operator.name in self.refusals:
            return aicpu.launch(self._cpu, operator, arrays, attributes)
        return self._core(operator, arrays, attributes)

    def select(self, inputs: Mapping[str, Array]) -> Call:
        return self._runner.select(inputs, self._launch)

    def code_paths(self, inputs: Mapping[str, Array]) -> Mapping[str, bool]:
        return self._core.tiling_keys(self.steps, inputs, dict.fromkeys(self.refusals, self._launch))

    def files(self) -> Mapping[str, bytes]:
        own = (
            {**self._cpu.files, **project.surroundings(self._implementations, f"{self.vendor}_aicpu")}
            if self.refusals
            else {}
        )
        tests = {} if self.refusals else testcases.files(self.steps)
        return {**self._core_files, **tests, **{f"{AICPU_FOLDER}/{name}": data for name, data in own.items()}}

    def weights(self) -> Iterator[Weight]:
        return (weight for program in self.steps.programs for weight in program.weights.values())

    def manifest(self) -> Mapping[str, Any]:
        forms = enumerate(self.steps.operator.forms)
        return {
            **ascendc.manifest_of(self.steps),
            "placement": [
                {"types": str(form), "choices": form.choices, **self._wiring(k)} for k, form in forms
            ],
        }

    def _wiring(self, form: int) -> dict[str, Any]:
        """What it takes to join the operators into a graph on a device: where each tensor comes from."""
        program, operators = self.steps.programs[form], []
        origins = {x: {"input": name} for name, x in zip(program.signature.inputs, program.inputs)}
        origins |= {x: {"weight": weight.name} for x, weight in program.weights.items()}
        whole = [(step.operator, step.outlined[form]) for step in self.steps.steps if not step.launches]
        for operator, outlined in whole or map(self.steps.of_launch.__getitem__, program.launches):
            refusal = self.refusals.get(operator.name)
            operators.append(
                {
                    "operator": operator.name,
                    **({"unit": "aicpu", "reason": refusal} if refusal else {"unit": "aicore"}),
                    "inputs": {p.name: origins[outlined.values[p.source]] for p in operator.inputs},
                    "attributes": {attribute.name: attribute.source for attribute in operator.attributes},
                    **({"bits": {a.name: a.source for a in operator.bits.values()}} if operator.bits else {}),
                }
            )
            for x, port in zip(outlined.results, operator.outputs):
                origins[x] = {"operator": operator.name, "output": port.name}
        outputs = {name: origins[x] for name, x in zip(program.signature.outputs, program.outputs)}
        return {"operators": operators, "outputs": outputs}

    def notes(self) -> Iterator[str]:
        for step in self.steps.steps:
            refusal = self.refusals.get(step.operator.name)
            place = f"AI CPU, because {refusal}" if refusal else "AI Core"
            sources = " ".join(", ".join(s for k in step.outlined[0].kernels for s in k.sources).split())
            yield f"{step.operator.name} ({sources or 'copy'}): {place}"
        yield from ascendc.notes_on(self.steps)
        for implementation in () if self.stored else self._implementations:
            yield from implementation.tests[1]
