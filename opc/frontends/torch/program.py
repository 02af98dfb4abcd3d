"""An `ExportedProgram`, or a graph of `torch.compile`, from its inputs to its outputs."""

from __future__ import annotations

from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind

from opc.errors import UnsupportedError
from opc.frontends import Imported, Rejected
from opc.frontends.torch.graph import Walker
from opc.frontends.torch.guards import guard_branches, guard_ranges, name_symbols
from opc.frontends.torch.rewriting import rewritten


def _declare(walker: Walker, program: ExportedProgram) -> tuple[list[Any], dict[fx.Node, Any]]:
    """The value of each placeholder, and those of them that the user gives."""
    pairs = list(zip(program.graph_signature.input_specs, program.graph.find_nodes(op="placeholder")))
    name_symbols(
        walker, {n.name: n.meta.get("val") for spec, n in pairs if spec.kind is InputKind.USER_INPUT}
    )
    given = {
        node: spec.arg.value
        if isinstance(spec.arg, ConstantArgument)
        else walker.input(node.name, node.meta.get("val"))
        for spec, node in pairs
        if spec.kind is InputKind.USER_INPUT
    }
    stored = {**program.constants, **program.state_dict}
    weights = {
        node: walker.constant(spec.target or node.name, stored.get(spec.target or ""))
        for spec, node in pairs
        if node not in given and node.users
    }
    return [given.get(node, weights.get(node)) for _, node in pairs], given


def convert(exported: ExportedProgram, file: str | None = None) -> Imported | Rejected:
    program, failure = rewritten(exported)
    walker = Walker(file)
    importer = walker.importer
    if failure:
        message = f"PyTorch could not rewrite the program in simpler ops: {failure}"
        importer.warn("decomposition", message, importer.place())
    arguments, inputs = _declare(walker, program)
    with importer.reporting(importer.place()):
        guard_ranges(walker, exported.range_constraints)
        guard_branches(walker, exported, inputs)

    results, returned = [], walker.run(program.graph_module, arguments)
    for spec, result in zip(program.graph_signature.output_specs, returned):
        if spec.kind is OutputKind.USER_OUTPUT:
            results.append(result)
        elif spec.kind is OutputKind.USER_INPUT_MUTATION:
            message = f"PyTorch overwrites the input {spec.target!r}, and opc leaves it as it is"
            importer.warn("mutation", message, importer.place())
        else:
            hint = "call model.eval() before the export, or pass the state in and return it"
            message = f"the program changes {spec.target!r}, and a compiled model keeps no state"
            importer.fail(UnsupportedError(message, code="mutation", location=importer.place(), hint=hint))
    specs = [spec for spec in exported.graph_signature.output_specs if spec.kind is OutputKind.USER_OUTPUT]
    return importer.finish(
        walker.outputs([spec.arg.name or f"out{k}" for k, spec in enumerate(specs)], results)
    )


def convert_graph(module: fx.GraphModule) -> Imported | Rejected:
    """A graph from `torch.compile`: it has no mutation, its weights are inputs, and Dynamo guards it."""
    walker = Walker()
    examples = {node.name: node.meta["val"] for node in module.graph.find_nodes(op="placeholder")}
    # Dynamo also passes each size as an integer. The tensor is to define it, so that its type fixes it.
    tensors: list[Any] = [each for each in examples.values() if isinstance(each, torch.Tensor)]
    sizes = {str(size) for tensor in tensors for size in tensor.shape}
    defining = {name: e for name, e in examples.items() if isinstance(e, torch.Tensor) or str(e) not in sizes}
    name_symbols(walker, defining)
    results = walker.run(module, [walker.input(name, example) for name, example in examples.items()])
    return walker.importer.finish(walker.outputs([f"out{k}" for k in range(len(results))], results))
