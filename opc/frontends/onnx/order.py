"""The order in which a graph's nodes can run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import onnx


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        yield from (attribute.g,) if attribute.type == attribute.GRAPH else attribute.graphs


def reads(node: onnx.NodeProto) -> Iterator[str]:
    """The node's inputs, and the values that its subgraphs take from outside."""
    yield from node.input
    for graph in subgraphs(node):
        own = {each.name for each in (*graph.input, *graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        yield from (name for inner in graph.node for name in reads(inner) if name not in own)
        yield from (output.name for output in graph.output if output.name not in own)


def producers_first(nodes: Sequence[onnx.NodeProto]) -> list[int]:
    """The positions of the nodes, in their own order as far as that allows. A cycle is cut somewhere."""
    producer: dict[str, int] = {}
    for position, node in enumerate(nodes):
        for name in filter(None, node.output):
            producer.setdefault(name, position)
    order: list[int] = []
    seen: set[int] = set()
    for root in range(len(nodes)):
        stack = [] if root in seen else [(root, reads(nodes[root]))]
        seen.add(root)
        while stack:
            position, names = stack[-1]
            needed = next((producer[n] for n in names if n in producer and producer[n] not in seen), None)
            if needed is None:
                order.append(position)
                stack.pop()
            else:
                seen.add(needed)
                stack.append((needed, reads(nodes[needed])))
    return order
