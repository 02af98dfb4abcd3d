"""Building for `aicpu`: the whole model as one operator, which runs on the CPU implementation of the API."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from opc.caching import cached_property
from opc.errors import VerifyError, call_failure
from opc.passes.reference import run_reference
from opc.runtime.folder import Folder
from opc.shapes.dtypes import Array
from opc.shapes.signature import Number
from opc.shapes.types import TensorType
from opc.targets import pipeline
from opc.targets.aicpu import project
from opc.targets.aicpu.findings import findings
from opc.targets.aicpu.runner import AiCpuRunner, RefusedCall, read_sources
from opc.targets.ascend import AscendTarget
from opc.targets.operators import EDITION, Operator, describe, guard_text, variants
from opc.targets.operators.editions import EDITION_FIELD, conventions, precision_notes, show
from opc.targets.target import Build, Call, Model


def launch(
    runner: AiCpuRunner, operator: Operator, arrays: Sequence[Array], attributes: Mapping[str, Number]
) -> list[Array]:
    """Run an operator. A refusal gains the actual values, and the place of the guard that it came from."""
    try:
        results = runner.run(operator.name, arrays, attributes)
    except RefusedCall as refusal:
        given = [f"{port.name}: {TensorType.of(array)}" for port, array in zip(operator.inputs, arrays)]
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


class CpuOperator(Build):
    """The operator of a `stored` folder is the files that it holds now."""

    def __init__(self, target: AscendTarget, model: Model, stored: Folder | None = None) -> None:
        show(findings(stored.path) if stored else ())
        own, self.is_stored = conventions(target.op_type, False, stored), stored is not None
        self.target, self.names = target, list(model.function.signature.inputs)
        self.variants = variants(model.function, target.dtypes, own.edition)
        self.operator = describe(model.name, model.function, self.variants, own)
        self.runner = AiCpuRunner(
            read_sources(stored.path) if stored else project.sources([self.implementation])
        )

    @cached_property
    def implementation(self) -> project.CpuImplementation:
        return project.CpuImplementation(
            self.operator,
            [pipeline.lower(self.target, variant.ir()) for variant in self.variants],
            lambda form, inputs, sizes: run_reference(self.variants[form].function, inputs),
        )

    def select(self, inputs: Mapping[str, Array]) -> Call:
        """It is for the operator's own verifier to check the inputs."""

        def call(arrays: Sequence[Array]) -> list[Array]:
            operator, named = self.operator, dict(zip(self.names, arrays))
            tensors = [named[port.source] for port in operator.inputs]
            return launch(self.runner, operator, tensors, operator.attribute_values(named))

        return call

    def files(self) -> Mapping[str, bytes]:
        return {**self.runner.files, **project.surroundings([self.implementation])}

    def manifest(self) -> Mapping[str, Any]:
        return {EDITION_FIELD: EDITION}

    def notes(self) -> Iterator[str]:
        yield from precision_notes(self.operator) if self.is_stored else self.implementation.tests[1]
