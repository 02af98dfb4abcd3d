"""Which inputs a graph of `torch.compile` may update in place, as an optimiser's step does."""

from __future__ import annotations

from typing import Any

import torch
from torch import fx
from torch._guards import TracingContext

_FILLS = torch.ops.aten.copy.default, torch.ops.aten.new_full.default, torch.ops.prims.fma.default


def updated_inputs(graph: fx.Graph) -> dict[str, str]:
    """For a graph without a backward pass: from an input's name to that of its new value, which PyTorch would
    copy into it. If a call fails, PyTorch runs it again, so only a graph that cannot fail halfway has any."""
    metadata, inputs = TracingContext.get().fw_metadata, graph.find_nodes(op="placeholder")
    if not metadata or not all(_cannot_fail(node) for node in graph.nodes if node.op == "call_function"):
        return {}
    results: Any = graph.output_node().args[0]
    return {
        inputs[position].name: result.name
        for position, result in zip(metadata.mutated_inp_runtime_indices, results)
        if not metadata.input_info[position].mutates_metadata and _layout(inputs[position]) == _layout(result)
    }


def _cannot_fail(node: fx.Node) -> bool:
    """Integers may divide by zero."""
    is_elementwise = node.target in _FILLS or torch.Tag.pointwise in getattr(node.target, "tags", ())
    dtype = getattr(node.meta.get("val"), "dtype", torch.int64)
    return is_elementwise and (dtype.is_floating_point or dtype == torch.bool)


def _layout(node: fx.Node) -> str:
    """As text, since a comparison of symbolic sizes would add a guard."""
    example = node.meta["val"]
    return str((example.dtype, example.shape, example.stride()))
