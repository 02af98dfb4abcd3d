"""Building for `aicpu`: the whole model as one operator, which runs on the CPU implementation of the API."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from opc.api import pipeline
from opc.api.backends import Build, Options
from opc.api.folder import Stored
from opc.api.module import Module, graph_of
from opc.dialect.function import entry
from opc.errors import Diagnostic, Location, OpcWarning, UnsupportedError, VerifyError, call_failure
from opc.lowering.program import Program
from opc.passes.reference import run_reference
from opc.shapes.dtypes import Array, DType
from opc.shapes.signature import Number
from opc.shapes.types import TensorType
from opc.targets import Call
from opc.targets.aicpu import project
from opc.targets.aicpu.findings import findings
from opc.targets.aicpu.runner import Refusal, Runner, read_sources
from opc.targets.operators import EDITION, Conventions, Operator, describe, guard_text, variants
from opc.targets.operators.toolkit import built_in_warning, is_built_in

EDITION_FIELD = "operator_edition"


def scheduled(ir: ModuleOp, after: str) -> Program:
    pipeline.advance(ir, after, "scheduled", project.CPU)
    return Program(entry(ir))


def launch(
    runner: Runner, operator: Operator, arrays: Sequence[Array], attributes: Mapping[str, Number]
) -> list[Array]:
    """Run an operator. A refusal gains the actual values, and the place of the guard that it came from."""
    try:
        results = runner.run(operator.name, arrays, attributes)
    except Refusal as refusal:
        given = [f"{port.name}: {TensorType.of(array)}" for port, array in zip(operator.inputs, arrays)]
        given += [f"{name} = {value}" for name, value in attributes.items()]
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


def conventions(options: Options, stored: Stored | None) -> Conventions:
    """Those of a new project, or those that a stored one was written by."""
    edition = stored.manifest.get(EDITION_FIELD, 1) if stored else EDITION
    if stored and edition not in range(1, EDITION + 1):
        message = f"the folder's operators are of edition {edition!r}, and this opc reads up to {EDITION}"
        raise UnsupportedError(
            message, code="version", location=Location(str(stored.path)), hint="upgrade opc"
        )
    own = Conventions(options.op_type, options.target == "ascendc", edition)
    if own.op_type and not stored and is_built_in(name := own.operator_names("")[0], has_aclnn=own.has_aclnn):
        show([built_in_warning(name, None)])
    return own


def show(findings: Iterable[Diagnostic]) -> None:
    for finding in findings:
        warnings.warn(str(finding), OpcWarning, stacklevel=2)


def precision_notes(operator: Operator) -> Iterator[str]:
    for attribute in operator.attributes:
        if attribute.dtype is DType.f64 and attribute.source not in operator.bits:
            yield f"{attribute.source} is f64, and this folder rounds it to f32; compile the model again"


class _Operator(Build):
    def __init__(self, module: Module, options: Options, stored: Stored | None = None) -> None:
        own, self.is_stored = conventions(options, stored), stored is not None
        self.options, self.names = options, list(module._signature.inputs)
        self.variants = variants(graph_of(module), options.dtypes, own.edition)
        self.operator = describe(module.name, graph_of(module), self.variants, own)
        self.runner = Runner(read_sources(stored.path) if stored else project.sources([self.implementation]))

    @cached_property
    def implementation(self) -> project.Implementation:
        return project.Implementation(
            self.operator,
            [scheduled(variant.ir(), "canonical") for variant in self.variants],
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


def build(module: Module, ir: ModuleOp, options: Options) -> Build:
    return _Operator(module, options)


def reopen(stored: Stored) -> Build:
    """The folder's own files, edited or not."""
    show(findings(stored.path))
    return _Operator(stored.module, stored.options, stored)
