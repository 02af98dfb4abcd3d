"""Building for `aicpu`: the whole model as one operator, which runs on the CPU implementation of the API."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.passes import ModulePass

from opc.caching import cached_property
from opc.errors import UnsupportedError, VerifyError, call_failure
from opc.lowering.lower import Lower
from opc.lowering.memory import PlanMemory
from opc.lowering.outline import OutlineKernels
from opc.passes.fuse import Fuse
from opc.passes.reference import run_reference
from opc.runtime.folder import Folder
from opc.shapes.dtypes import Array
from opc.shapes.signature import ABSENT
from opc.shapes.types import TensorType
from opc.targets import pipeline
from opc.targets.aicpu import project
from opc.targets.aicpu.findings import findings
from opc.targets.aicpu.loops import LoopFunction, loop_functions
from opc.targets.aicpu.runner import AiCpuRunner, RefusedCall, read_sources
from opc.targets.ascend import AscendTarget
from opc.targets.operators import (
    EDITION,
    Conventions,
    Operator,
    Variant,
    describe,
    guard_text,
    is_straight,
    outline_all,
    variants,
)
from opc.targets.operators.computation import Refusal
from opc.targets.operators.control import check_control_flow
from opc.targets.operators.editions import EDITION_FIELD, conventions, precision_notes, show
from opc.targets.operators.frameworks import backward_model, vendor_name
from opc.targets.operators.prototype import fills
from opc.targets.target import Build, Call, Model, Target

_MAX_KERNELS = 8


@dataclass(frozen=True)
class _PlainLoops(Target):
    """The passes that lead to kernels of one nest each, with the model's names in them."""

    name = "aicpu"

    def fusion(self) -> ModulePass:
        return Fuse(precomputes=False)

    def lowering(self) -> Sequence[ModulePass]:
        return Lower(cuts=False, labels=True), OutlineKernels(), PlanMemory()


def launch(
    runner: AiCpuRunner, operator: Operator, arrays: Sequence[Array], attributes: Mapping[str, Any]
) -> list[Array]:
    """Run an operator. A refusal gains the actual values, and the place of the guard that it came from."""
    try:
        results = runner.run(operator.name, arrays, attributes)
    except RefusedCall as refusal:
        given = [
            f"{port.name}: {TensorType.of(array)}"
            for port, array in zip(operator.inputs, arrays)
            if array is not ABSENT
        ]
        given += [f"{name} = {value}" for name, value in attributes.items()]
        # The vendor's interface has one status for every refusal, so only the log names the guard.
        guard = next((guard for guard in operator.guards if guard_text(guard) in refusal.reason), None)
        code = call_failure(refusal.reason).diagnostics[0].code if refusal.part == "kernel" else "call"
        raise VerifyError(
            f"{refusal.diagnostics[0].message} ({', '.join(given)})",
            code=guard.code if guard else code,
            location=guard.location if guard else None,
            op=operator.name,
        ) from None
    if len(results) != len(operator.outputs):
        message = f"REG_OP has {len(results)} outputs, and the model {len(operator.outputs)}"
        raise VerifyError(message, code="call", op=operator.name)
    return results


def _plain_loops(
    model: Model, forms: Sequence[Variant], operator: Operator, own: Conventions
) -> tuple[Operator, list[LoopFunction]]:
    programs = [pipeline.lower(_PlainLoops(), variant.ir()) for variant in forms]
    if any(program.weights for program in programs) or any(len(p.launches) > _MAX_KERNELS for p in programs):
        raise Refusal("it has constants of several elements, or many kernels")
    if not all(map(is_straight, programs)):
        raise Refusal("it has control flow, or a size that depends on data")
    functions = [outline_all(program, model.function.symbol).function for program in programs]
    choices = [variant.choices for variant in forms]
    whole = Operator(model.name, functions, model.function.signature, choices, own, operator.ranks)
    return whole, loop_functions(whole, functions)


class CpuOperator(Build):
    """The operator of a `stored` folder is the files that it holds now."""

    target: AscendTarget

    def __init__(self, target: AscendTarget, model: Model, stored: Folder | None = None) -> None:
        show(findings(stored.path) if stored else ())
        self.target, self.model, self.is_stored = target, model, stored is not None
        self.names = list(model.function.signature.inputs)
        self.conventions = conventions(
            target.op_type, False, stored, fills(model.function.signature, target.optional)
        )
        self.variants = variants(model.function, target.dtypes, self.conventions.edition)
        self.operator = describe(model.name, model.function, self.variants, self.conventions)
        self.vendor = vendor_name(self.operator, target.vendor)
        self.runner = AiCpuRunner(
            read_sources(stored.path) if stored else project.sources(self.implementations)
        )

    @cached_property
    def implementations(self) -> list[project.CpuImplementation]:
        """The operator, and then its backward one."""
        if not self.target.backward:
            return [self._implementation()]
        target, model = (
            self.target.for_backward(self.operator.name),
            backward_model(self.model, self.target.backward),
        )
        return [self._implementation(), *CpuOperator(target, model).implementations]

    def _implementation(self) -> project.CpuImplementation:
        """Plain loops if those will do. Products, sorts and long models get the loops of the target `cpp`."""

        def expected(form: int, inputs: Mapping[str, Array], sizes: Mapping[str, int]) -> Sequence[Array]:
            return run_reference(self.variants[form].whole, inputs)

        try:
            operator, loops = _plain_loops(self.model, self.variants, self.operator, self.conventions)
            return project.CpuImplementation(operator, (), expected, loops)
        except Refusal as refusal:
            if self.operator.ranks or self.conventions.fills:
                what = "of any rank" if self.operator.ranks else "with optional inputs"
                message = f"an operator {what} must be plain loops, which this cannot be: {refusal.reason}"
                raise UnsupportedError(message, code="target", op=self.operator.name) from None
        programs = [pipeline.lower(self.target, variant.ir()) for variant in self.variants]
        check_control_flow(programs, on_core=False)
        return project.CpuImplementation(self.operator, programs, expected)

    def select(self, inputs: Mapping[str, Array]) -> Call:
        """It is for the operator's own verifier to check the inputs."""

        def call(arrays: Sequence[Array]) -> list[Array]:
            operator, named = self.operator, dict(zip(self.names, arrays))
            tensors = [named[port.source] for port in operator.inputs]
            return launch(self.runner, operator, tensors, operator.attribute_values(named))

        return call

    def files(self) -> Mapping[str, bytes]:
        backward = self.implementations[-1].operator if self.target.backward else None
        return {**self.runner.files, **project.surroundings(self.implementations, self.vendor, backward)}

    def manifest(self) -> Mapping[str, Any]:
        return {EDITION_FIELD: EDITION}

    def notes(self) -> Iterator[str]:
        yield from precision_notes(self.operator) if self.is_stored else self.implementations[0].tests[1]
