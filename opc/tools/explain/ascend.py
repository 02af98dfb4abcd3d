"""The kernels of `ascendc`: their use of the Unified Buffer, and what the checker counts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from opc.api import pipeline
from opc.api.backends import SOCS, Options, ascendc
from opc.api.backends.steps import Step, Steps
from opc.api.module import Module
from opc.dialect.function import entry
from opc.dialect.ops.creation import number_as
from opc.errors import OpcError
from opc.lowering.program import Program
from opc.shapes.dtypes import Array
from opc.shapes.signature import Number
from opc.targets.ascendc import checker
from opc.targets.ascendc.dialect import QueueOp, ScheduleOp, SlotOp
from opc.targets.interp import Interpreter
from opc.targets.operators import Operator
from opc.tools.explain.facts import Compilation, listing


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


def lower(
    found: Compilation, module: Module, ir: ModuleOp, options: Options, inputs: Mapping[str, Array] | None
) -> None:
    """The page follows the operator's first variant."""
    found.run([*pipeline.passes_until("primitive", "canonical"), *ascendc.LOWERING], ir)
    soc, steps = options.soc or SOCS[0], Steps(module, options.dtypes, ascendc.lower)
    found.take(steps.programs[0])
    kernels = {kernel.op: kernel for kernel in found.kernels}
    on_core: dict[Step, OnCore] = {}
    for step in (step for step in steps.steps if 0 in step.forms):
        kernel = kernels[step.kernels[0]]
        if refusal := next(filter(None, (ascendc.refusal(each, soc) for each in step.kernels)), None):
            place = "It runs on the AI CPU, because" if options.fallback else "It needs --fallback aicpu:"
            kernel.refusal, kernel.listings["Loop IR"] = f"{place} {refusal.message}", listing(kernel.op)
            continue
        (implementation,) = ascendc.implementations([step], soc)
        kernel.on_core = on_core[step] = OnCore(step.operator.name, [s for _, s in implementation.schedules])
        source = implementation.files()[f"op_kernel/{step.operator.snake}.cpp"]
        kernel.listings |= {"Ascend C": source.decode(), "Tile IR": listing(implementation.ir())}
    if inputs is not None and on_core:
        try:
            _count(steps, on_core, soc, inputs)
        except OpcError as error:
            found.problems += error.diagnostics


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
    program, operator = Program(entry(step.outlined[0].ir())), step.operator
    signature = program.signature
    given = {port.source: array for port, array in zip(operator.inputs, arrays)}
    for attribute in operator.attributes:
        given[attribute.source] = number_as(
            attributes.get(attribute.name, attribute.default), attribute.dtype
        )
    elements = {
        n: tuple(given[n].reshape(-1).tolist()) for n in signature.inputs if signature.element_symbols(n)
    }
    sizes = signature.bind({name: given[name].shape for name in signature.inputs}, elements)
    call = Interpreter(program).prepare({name: int(size) for name, size in sizes.items()})
    return call([given[name] for name in signature.inputs])
