"""Compiling a model pass by pass, as its target does, without building it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePath

from xdsl.dialects.builtin import ModuleOp

from opc.api.module import Module, graph_of
from opc.dialect.attributes import location_attr
from opc.dialect.function import entry
from opc.drawing.nodes import nodes_of
from opc.errors import Diagnostic, Location, UnsupportedError, VerifyError
from opc.lowering.program import Program
from opc.passes.canonicalize import guards_of
from opc.passes.openness import Openness
from opc.shapes import dims
from opc.shapes.dtypes import Array
from opc.shapes.signature import Signature
from opc.targets import pipeline
from opc.targets.target import Model, Target
from opc.tools.explain.facts import Compilation


def _example_sizes(signature: Signature, inputs: Mapping[str, Array]) -> dict[str, int]:
    """Element types do not matter to the sizes, and an operator takes one element at any rank."""
    arrays = dict(inputs)
    for name, type in signature.inputs.items():
        array = arrays[name]
        if type.shape is not None and array.size == 1 and all(size == 1 for size in type.shape):
            arrays[name] = array.reshape((1,) * len(type.shape))
        elif type.rank not in (None, array.ndim):
            message = f"input {name!r} must be {type}, but its shape is {list(array.shape)}"
            raise VerifyError(message, code="input-shape")
    return signature.sizes_of(arrays)


def _check_example(found: Compilation, signature: Signature) -> None:
    """Byte counts mean nothing for sizes that the model refuses."""
    for guard in found.guards:
        if dims.substitute(guard.condition, found.sizes) == 0:
            message = (
                f"the example does not fit: {guard.message}{signature.explain(guard.condition, found.sizes)}"
            )
            hint = "sizes are given as formulas; choose others with --dim or --attr"
            found.problems.append(Diagnostic(guard.code, message, guard.location, guard.op, hint, "warning"))
            found.sizes = {}
            return


def compilation(
    module: Module, target: Target, inputs: Mapping[str, Array] | None, counts: bool
) -> Compilation:
    function = graph_of(module).clone()
    found = Compilation(nodes_of(function), _example_sizes(function.signature, inputs) if inputs else {})
    # With a name of its own, each node can be found again in the kernels.
    for node in found.nodes:
        if node.location and node.location.file:
            # The page may be passed on, so it does not tell where the user's files lie.
            node.location = replace(node.location, file=PurePath(node.location.file).name)
        for operation in node.operations:
            operation.location = location_attr(replace(node.location or Location(), name=node.name), node.op)
    model = Model(module.name, function)
    try:
        ir = _canonical(found, model, target)
        _check_example(found, function.signature)
        found.run(pipeline.passes(target, "canonical"), ir)
        program = Program(ir)
        found.take(program, target.reports(model, program, inputs if counts else None, found.problems))
    except UnsupportedError as error:
        found.problems += error.diagnostics
    return found


def _canonical(found: Compilation, model: Model, target: Target) -> ModuleOp:
    found.record("source", "The model as it was read, with every type inferred", ir := model.ir())
    if (own := target.canonical(model)) is not None:
        found.record("canonical", "The operator's first variant, in strict ops and guards", ir := own)
    else:
        found.run(pipeline.passes(target, until="canonical"), ir)
    found.guards = guards_of(entry(ir))
    problem = "its type is not known until the call, so each case is compiled then"
    if error := Openness(entry(ir)).error(problem, "to see one case, fix the inputs with --input or --bind"):
        raise error
    return ir
