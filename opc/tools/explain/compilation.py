"""Compiling a model pass by pass, as its target does, without building it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePath

from xdsl.dialects.builtin import ModuleOp

from opc.api import pipeline
from opc.api.backends import Options
from opc.api.module import Module, graph_of
from opc.dialect.attributes import location_attr
from opc.dialect.context import new_module
from opc.dialect.function import entry
from opc.drawing.nodes import nodes_of
from opc.errors import Diagnostic, Location, UnsupportedError, VerifyError
from opc.frontends import Imported
from opc.lowering.program import Program
from opc.passes.canonicalize import guards_of
from opc.passes.openness import Openness
from opc.runtime import toolchain
from opc.shapes import dims
from opc.shapes.dims import Size
from opc.shapes.dtypes import Array
from opc.shapes.signature import Signature
from opc.targets.cpp.library import Library
from opc.tools.explain.facts import Compilation, Kernel, listing, sizes_of


def _example_sizes(signature: Signature, inputs: Mapping[str, Array]) -> dict[str, Size]:
    """Element types do not matter to the sizes, and an operator takes one element at any rank."""
    arrays = dict(inputs)
    for name, type in signature.inputs.items():
        array = arrays[name]
        if type.shape is not None and array.size == 1 and all(size == 1 for size in type.shape):
            arrays[name] = array.reshape((1,) * len(type.shape))
        elif type.rank not in (None, array.ndim):
            message = f"input {name!r} must be {type}, but its shape is {list(array.shape)}"
            raise VerifyError(message, code="input-shape")
    sizes = sizes_of(signature, arrays)
    signature.check_shapes({name: array.shape for name, array in arrays.items()}, sizes)
    return sizes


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
    module: Module, options: Options, inputs: Mapping[str, Array] | None, counts: bool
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
    named = Module(Imported(function, {}), module.name)
    try:
        ir = _canonical(found, named, options)
        _check_example(found, function.signature)
        if options.target == "ascendc":
            from opc.tools.explain import ascend

            ascend.lower(found, named, ir, options, inputs if counts else None)
        else:
            _lower(found, ir, options)
    except UnsupportedError as error:
        found.problems += error.diagnostics
    return found


def _canonical(found: Compilation, module: Module, options: Options) -> ModuleOp:
    ir = new_module([graph_of(module).clone()])
    found.record("source", "The model as it was read, with every type inferred", ir)
    if options.target in ("aicpu", "ascendc"):
        from opc.targets.operators import variants

        ir = variants(graph_of(module), options.dtypes)[0].ir()
        found.record("canonical", "The operator's first variant, in strict ops and guards", ir)
    else:
        found.run(pipeline.passes_until("canonical", "source"), ir)
    found.guards = guards_of(entry(ir))
    problem = "its type is not known until the call, so each case is compiled then"
    if error := Openness(entry(ir)).error(problem, "to see one case, fix the inputs with --input or --bind"):
        raise error
    return ir


def _lower(found: Compilation, ir: ModuleOp, options: Options) -> None:
    if options.target == "interp":
        found.run(pipeline.passes_until("loops", "canonical"), ir)
        found.take(Program(entry(ir)))
        for kernel in found.kernels:
            kernel.listings["Loop IR"] = listing(kernel.op)
        return

    from opc.targets.aicpu import project

    cpu = (
        project.CPU
        if options.target == "aicpu"
        else toolchain.cpu_named(options.cpu) or toolchain.CPUS["x86-64"]
    )
    found.run(pipeline.passes_until("scheduled", "canonical", cpu), ir)
    found.take(program := Program(entry(ir)))
    library = Library(program, "model", cpu)
    bodies = {name: text for text, name in library.functions.items()}
    first: dict[str, Kernel] = {}
    for kernel in found.kernels:
        name = library.kernel_names[kernel.op]
        if first.setdefault(name, kernel) is kernel:
            kernel.listings["C++"] = f"void {name}{bodies[name]}"
        else:
            kernel.twin = first[name]
