"""Building for `aicpu`: the whole model as one operator, which runs on the CPU implementation of the API."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from xdsl.dialects.builtin import ModuleOp

from opc.api import pipeline
from opc.api.backends import Build, Options
from opc.api.folder import Stored
from opc.api.module import Module, graph_of
from opc.dialect.function import entry
from opc.errors import VerifyError
from opc.lowering.program import Program
from opc.passes.reference import run_reference
from opc.shapes.dtypes import Array, DType
from opc.shapes.signature import Number
from opc.shapes.types import TensorType
from opc.targets import Call
from opc.targets.aicpu import project
from opc.targets.aicpu.runner import Refusal, Runner, read_sources
from opc.targets.operators import Operator, describe, guard_text, variants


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
        is_index = refusal.part == "kernel" and "out of range" in refusal.reason
        raise VerifyError(
            f"{refusal.diagnostics[0].message} ({', '.join(given)})",
            code=guard.code if guard else "index" if is_index else "call",
            location=guard.location if guard else None,
            op=operator.name,
        ) from None
    if len(results) != len(operator.outputs):
        message = f"REG_OP has {len(results)} outputs, and the model {len(operator.outputs)}"
        raise VerifyError(message, code="call", op=operator.name)
    return results


def precision_notes(operator: Operator) -> Iterator[str]:
    for attribute in operator.attributes:
        if attribute.dtype is DType.f64:
            yield f"{attribute.source} is f64, and an attribute is f32: all but its default are rounded"


class _Operator(Build):
    def __init__(self, module: Module, options: Options, files: Mapping[str, bytes] | None = None) -> None:
        self.options, self.names = options, list(module._signature.inputs)
        self.variants = variants(graph_of(module), options.dtypes)
        self.operator = describe(module.name, graph_of(module), self.variants)
        self.runner = Runner(project.sources([self.implementation]) if files is None else files)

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

    def notes(self) -> Iterator[str]:
        return precision_notes(self.operator)


def build(module: Module, ir: ModuleOp, options: Options) -> Build:
    return _Operator(module, options)


def reopen(stored: Stored) -> Build:
    """The folder's own files, edited or not."""
    return _Operator(stored.module, stored.options, read_sources(stored.path))
