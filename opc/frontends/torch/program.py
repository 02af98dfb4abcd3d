"""An `ExportedProgram`, or a graph of `torch.compile`, from its inputs to its outputs."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, cast

import numpy as np
import torch
from torch import fx
from torch._prims_common import is_contiguous_or_false
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind, OutputSpec

from opc.dialect.builder import Builder
from opc.dialect.value import Value
from opc.errors import UnsupportedError
from opc.frontends import Imported, Rejected
from opc.frontends.mapping.names import distinct
from opc.frontends.torch.graph import Walker
from opc.frontends.torch.guards import guard_branches, guard_ranges, name_symbols
from opc.frontends.torch.nodes import memory_order
from opc.frontends.torch.rewriting import rewritten
from opc.runtime.arrays import as_array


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
    outputs = program.graph_signature.output_specs
    changed = {spec.target for spec in outputs if spec.kind is not OutputKind.USER_INPUT_MUTATION} - {None}
    weights = {}
    for spec, node in pairs:
        name, tensor = spec.target or node.name, stored.get(spec.target or "")
        if spec.target in changed:
            weights[node] = walker.input(distinct([*walker.g.inputs, name])[-1], tensor)
        elif node not in given and node.users:
            weights[node] = walker.constant(name, tensor)
    return [given.get(node, weights.get(node)) for _, node in pairs], given


def _output_names(program: ExportedProgram) -> list[str]:
    """A result in a dict or a named tuple is named by the way to it, and any other by its node."""
    specs = [spec for spec in program.graph_signature.output_specs if spec.kind is OutputKind.USER_OUTPUT]
    paths = _paths(program.call_spec.out_spec) if program.call_spec.out_spec else []
    keyed = {k: "_".join(map(str, path)) for k, path in enumerate(paths) if str in map(type, path)}
    return [keyed.get(k) or spec.arg.name or f"out{k}" for k, spec in enumerate(specs)]


def _paths(tree: Any) -> list[tuple[str | int, ...]]:
    """The keys and positions that lead to each leaf. They are read from the tree's description, since a class
    of the user's may refuse to hold anything but tensors."""
    if tree.is_leaf():
        return [()]
    keys = getattr(tree.context, "_fields", tree.context)
    if isinstance(keys, list) and keys and isinstance(keys[0], list):
        keys = keys[0]  # A dataclass lists the fields that it has, then those that are None.
    elif tree.type is defaultdict:
        keys = keys[1]
    has_keys = isinstance(keys, list | tuple) and len(keys) == tree.num_children
    names: list[str | int] = [*map(str, keys)] if has_keys else [*range(tree.num_children)]
    return [(name, *path) for name, child in zip(names, tree.children()) for path in _paths(child)]


def _written(program: ExportedProgram, spec: OutputSpec, arguments: list[Any]) -> Value:
    """The input that an output is the new value of."""
    is_given = spec.kind is OutputKind.USER_INPUT_MUTATION
    for source, value in zip(program.graph_signature.input_specs, arguments):
        if spec.target and (source.arg.name if is_given else source.target) == spec.target:
            return cast(Value, value)
    raise UnsupportedError(f"the program has an output of the kind {spec.kind.name}", code="mutation")


def _mark_write(g: Builder, program: ExportedProgram, spec: OutputSpec, old: Value, output: str) -> None:
    if spec.kind is OutputKind.USER_INPUT_MUTATION:
        g.write_back(old, output)
        return
    name = spec.target or ""
    first = as_array({**program.constants, **program.state_dict}[name].detach().cpu(), name)
    octets = first.reshape(-1, 1).view(np.uint8)
    is_uniform = first.size > 0 and (octets == octets[0]).all()
    g.keep(old, output, first.reshape(-1)[:1].reshape(()) if is_uniform else first)


def _warn_of_fixed_dims(walker: Walker, exported: ExportedProgram, inputs: dict[fx.Node, Any]) -> None:
    pairs = zip(exported.graph_signature.input_specs, exported.graph.find_nodes(op="placeholder"))
    examples = (node.meta.get("val") for spec, node in pairs if spec.kind is InputKind.USER_INPUT)
    for example, (node, value) in zip(examples, inputs.items()):
        shape = value.type.shape or () if isinstance(value, Value) else ()
        for axis, (traced, size) in enumerate(zip(getattr(example, "shape", ()), shape)):
            if isinstance(size, int) and isinstance(traced, torch.SymInt) and traced.node.expr.free_symbols:
                message = (
                    f"dim {axis} of {node.name!r} is dynamic, but PyTorch's rewriting fixed it at {size}"
                )
                walker.importer.warn("fixed-dim", message, walker.importer.place())


def convert(exported: ExportedProgram, file: str | None = None) -> Imported | Rejected:
    rewriting = rewritten(exported)
    program, walker = rewriting.program, Walker(file)
    importer = walker.importer
    if rewriting.failure:
        message = f"PyTorch could not rewrite the program in simpler ops: {rewriting.failure}"
        importer.warn("decomposition", message, importer.place())
    arguments, inputs = _declare(walker, program)
    _warn_of_fixed_dims(walker, exported, inputs)
    with importer.reporting(importer.place()):
        guard_ranges(walker, exported.range_constraints)
        guard_branches(walker, exported, inputs, rewriting.assumptions)

    specs, returned = program.graph_signature.output_specs, walker.run(program.graph_module, arguments)
    results = [result for spec, result in zip(specs, returned) if spec.kind is OutputKind.USER_OUTPUT]
    outputs = walker.outputs(_output_names(exported), results)
    for spec, result in zip(specs, returned):
        if spec.kind not in (OutputKind.USER_OUTPUT, OutputKind.TOKEN):
            name = distinct([*outputs, f"new_{spec.target}"])[-1]
            with importer.reporting(importer.place(spec.target)):
                old = _written(program, spec, arguments)
                _mark_write(walker.g, program, spec, old, name)
                outputs[name] = walker.g.coerce(result, old.dtype, old.shape)
    return importer.finish(outputs)


def dense_order(example: Any) -> list[int] | None:
    """The permutation that makes a tensor row-major, if it needs one and there is one."""
    if not isinstance(example, torch.Tensor) or is_contiguous_or_false(example):
        return None
    return memory_order(example, offset_matters=False)


def inverse(order: list[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def convert_graph(module: fx.GraphModule) -> Imported | Rejected:
    """A graph from `torch.compile`: it has no mutation, its weights are inputs, and Dynamo guards it. Its
    inputs and results are permuted by their `dense_order`, so that a call copies none to rearrange it."""
    walker = Walker()
    examples = {node.name: node.meta["val"] for node in module.graph.find_nodes(op="placeholder")}
    # Dynamo also passes each size as an integer. The tensor is to define it, so that its type fixes it.
    tensors: list[Any] = [each for each in examples.values() if isinstance(each, torch.Tensor)]
    sizes = {str(size) for tensor in tensors for size in tensor.shape}
    defining = {name: e for name, e in examples.items() if isinstance(e, torch.Tensor) or str(e) not in sizes}
    name_symbols(walker, defining)

    def declared(name: str, example: Any) -> Any:
        if not (order := dense_order(example)):
            return walker.input(name, example)
        return walker.g.transpose(walker.input(name, example.permute(order)), inverse(order))

    results = walker.run(module, [declared(name, example) for name, example in examples.items()])
    for k, node in enumerate(module.graph.output_node().all_input_nodes):
        if order := dense_order(node.meta["val"]):
            with walker.importer.reporting(walker.importer.place(node.name)):
                results[k] = walker.g.transpose(results[k], order)
    return walker.importer.finish(walker.outputs([f"out{k}" for k in range(len(results))], results))
