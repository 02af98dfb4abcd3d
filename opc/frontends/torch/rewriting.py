"""Having PyTorch rewrite the ops that have no rule here."""

from __future__ import annotations

import copy
import operator
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import fx
from torch._decomp import get_decompositions
from torch._ops import OperatorBase
from torch.export import ExportedProgram

from opc.frontends.torch.effects import is_local_update, out_of_place
from opc.frontends.torch.nodes import op_name, schema_call
from opc.frontends.torch.table import TABLE

_ATEN = torch.ops.aten
_SAFE_SPLITS: dict[Any, Any] = {
    _ATEN.unsafe_chunk.default: _ATEN.chunk.default,
    _ATEN.unsafe_split.Tensor: _ATEN.split.Tensor,
    _ATEN.unsafe_split_with_sizes.default: _ATEN.split_with_sizes.default,
}


def without_rules(decompositions: Mapping[Any, Any]) -> dict[Any, Any]:
    """PyTorch's own definitions of the ops that have no rule here."""
    table = {**get_decompositions([_ATEN.grid_sampler_2d]), **decompositions}
    return {op: function for op, function in table.items() if TABLE.find(op_name(op)) is None}


def has_rule(node: fx.Node) -> bool:
    if node.target is operator.getitem:
        return has_rule(node.all_input_nodes[0])
    return TABLE.find(op_name(node.target)) is not None


def _needs_rewriting(node: fx.Node) -> bool:
    op = op_name(node.target)
    if not isinstance(node.target, OperatorBase) or TABLE.find(op):
        return False
    return not (is_local_update(node) and TABLE.find(out_of_place(op)))


def _nodes(root: fx.GraphModule) -> Iterator[fx.Node]:
    for module in root.modules():
        yield from module.graph.nodes if isinstance(module, fx.GraphModule) else ()


def _is_idle_dropout(node: fx.Node) -> bool:
    return node.target is _ATEN.dropout.default and not all(schema_call(node)[0][1:])


def _with_plain_views(program: ExportedProgram) -> ExportedProgram:
    """Some ops give a view although their schema does not say so, and PyTorch's rewriting would lose a
    write through one. This is a copy of the program in which they say so."""
    if not any(
        _is_idle_dropout(node) or node.target in _SAFE_SPLITS for node in _nodes(program.graph_module)
    ):
        return program
    root = copy.deepcopy(program.graph_module)
    for node in _nodes(root):
        if _is_idle_dropout(node):
            node.target, node.args, node.kwargs = _ATEN.alias.default, (node.all_input_nodes[0],), {}
        node.target = _SAFE_SPLITS.get(node.target, node.target)
    for module in root.modules():
        if isinstance(module, fx.GraphModule):
            module.recompile()
    return program._update(root, program.graph_signature)


def _decompositions(nodes: list[fx.Node]) -> dict[Any, Any]:
    default, einsum = torch.export.default_decompositions().materialize(), _ATEN.einsum.default
    table = without_rules(default)
    # An einsum of one operand may be a view of it, which shows only once it is decomposed.
    if any(node.target is einsum and len(schema_call(node)[0][1]) == 1 for node in nodes):
        table[einsum] = default[einsum]
    return table


def rewritten(program: ExportedProgram) -> tuple[ExportedProgram, str | None]:
    """The program without mutation and in known ops, as far as PyTorch gets it there, and why not."""
    nodes = list(_nodes(program.graph_module))
    if not any(map(_needs_rewriting, nodes)):
        return program, None
    try:
        with warnings.catch_warnings(action="ignore"):
            return _with_plain_views(program).run_decompositions(_decompositions(nodes)), None
    except Exception as error:  # Retracing runs arbitrary op implementations.
        reason = str(error).strip().partition("\n")[0]
        return program, f"{type(error).__name__}: {reason}"
