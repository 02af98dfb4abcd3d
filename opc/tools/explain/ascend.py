"""The kernels of `ascendc`: their use of the Unified Buffer, and what the checker counts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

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
from opc.targets.interp import Interpreter
from opc.targets.operators import Operator
from opc.tools.explain.facts import Compilation, listing, sizes_of
from opc.tools.explain.on_core import OnCore


def lower(
    found: Compilation, module: Module, ir: ModuleOp, options: Options, inputs: Mapping[str, Array] | None
) -> None:
    """The page follows the operator's first variant."""
    found.run([*pipeline.passes_until("primitive", "canonical"), *ascendc.LOWERING], ir)
    soc, steps = options.soc or SOCS[0], ascendc.steps_of(module, options)
    found.take(steps.programs[0])
    kernels = {kernel.op: kernel for kernel in found.kernels}
    on_core: dict[Step, OnCore] = {}
    for step in (step for step in steps.steps if 0 in step.forms):
        kernel = kernels[step.kernels[0]]
        if refusal := ascendc.step_refusal(step, soc):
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
    sizes = sizes_of(signature, {name: given[name] for name in signature.inputs})
    call = Interpreter(program).prepare({name: int(size) for name, size in sizes.items()})
    return call([given[name] for name in signature.inputs])
