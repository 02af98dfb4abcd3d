"""The order in which a graph's nodes can run."""

from __future__ import annotations

from collections.abc import Sequence

import onnx

from opc.frontends.onnx.nodes import reads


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
