"""Reading nodes and graphs: what they are called, and what they hold."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

import onnx
from onnx import AttributeProto

Stored = onnx.TensorProto | onnx.SparseTensorProto
FunctionKey = tuple[str, str, str]
"""A domain, a name and an overload."""


def domain_of(owner: onnx.NodeProto | onnx.FunctionProto | onnx.OperatorSetIdProto) -> str:
    return "" if owner.domain == "ai.onnx" else owner.domain


def op_name(node: onnx.NodeProto) -> str:
    """The op's name as the text syntax writes it."""
    return f"{node.domain}.{node.op_type}" if domain_of(node) else node.op_type


def callee(node: onnx.NodeProto) -> FunctionKey:
    return domain_of(node), node.op_type, node.overload


def functions_of(model: onnx.ModelProto) -> dict[FunctionKey, onnx.FunctionProto]:
    return {(domain_of(function), function.name, function.overload): function for function in model.functions}


def opsets_of(owner: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    """Of several imports of one domain, the highest counts."""
    return dict(sorted((domain_of(entry), entry.version) for entry in owner.opset_import))


def trimmed(names: Sequence[str]) -> list[str]:
    """Without the optional ones that are left out at the end."""
    kept = list(names)
    while kept and not kept[-1]:
        kept.pop()
    return kept


def initializers(graph: onnx.GraphProto) -> dict[str, Stored]:
    sparse = {tensor.values.name: tensor for tensor in graph.sparse_initializer}
    return {**{tensor.name: tensor for tensor in graph.initializer}, **sparse}


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        yield from (attribute.g,) if attribute.type == attribute.GRAPH else attribute.graphs


def with_nested(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """Each node, and then those of its subgraphs."""
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from with_nested(graph.node)


def reads(node: onnx.NodeProto) -> Iterator[str]:
    """The node's inputs, and the values that its subgraphs take from outside."""
    yield from node.input
    for graph in subgraphs(node):
        yield from captures(graph)


def captures(graph: onnx.GraphProto) -> Iterator[str]:
    own = {*initializers(graph), *(each.name for each in graph.input)}
    own.update(name for inner in graph.node for name in inner.output)
    yield from (name for inner in graph.node for name in reads(inner) if name not in own)
    yield from (output.name for output in graph.output if output.name not in own)


def producers_first(nodes: Sequence[onnx.NodeProto]) -> list[int]:
    """The positions of the nodes in an order that can run. With a cycle, they keep their own."""
    producer = {name: k for k in reversed(range(len(nodes))) for name in nodes[k].output if name}
    needs = {k: {producer[name] for name in reads(node) if name in producer} for k, node in enumerate(nodes)}
    with suppress(CycleError):
        if any(max(needed, default=k) > k for k, needed in needs.items()):
            return list(TopologicalSorter(needs).static_order())
    return list(needs)


def attributes_of(node: onnx.NodeProto, outer: Mapping[str, AttributeProto]) -> dict[str, AttributeProto]:
    """The node's attributes, with those that refer to its function's filled in from `outer`."""
    attributes = {}
    for attribute in node.attribute:
        if not attribute.ref_attr_name:
            attributes[attribute.name] = attribute
        elif attribute.ref_attr_name in outer:
            copy = attributes[attribute.name] = AttributeProto()
            copy.CopyFrom(outer[attribute.ref_attr_name])
            copy.name = attribute.name
    return attributes
