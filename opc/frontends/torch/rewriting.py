"""Having PyTorch rewrite the ops that have no rule here."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx
from torch._ops import OperatorBase
from torch.export import ExportedProgram, _patches
from torch.export._remove_effect_tokens_pass import _remove_effect_tokens

from opc.frontends.torch import foreach
from opc.frontends.torch.control import CONTROL
from opc.frontends.torch.effects import is_idle_dropout, is_local_update, out_of_place
from opc.frontends.torch.isolation import all_nodes, isolated, shape_environment
from opc.frontends.torch.nodes import op_name, schema_call
from opc.frontends.torch.storage import stride_the_bases, strides_a_view
from opc.frontends.torch.table import TABLE

_ATEN = torch.ops.aten
_SAFE_SPLITS: dict[Any, Any] = {
    _ATEN.unsafe_chunk.default: _ATEN.chunk.default,
    _ATEN.unsafe_split.Tensor: _ATEN.split.Tensor,
    _ATEN.unsafe_split_with_sizes.default: _ATEN.split_with_sizes.default,
}
_DOMAINS = {
    **dict.fromkeys(("aten.index_add", "aten.index_copy"), (2, 0, None)),
    **dict.fromkeys(("aten.max_unpool2d", "aten.max_unpool3d"), (1, 0, None)),
    "aten.binary_cross_entropy": (0, 0, 1),
}
"""What an op's kernel checks and its decomposition does not: an operand's position, and its bounds."""


@dataclass(frozen=True)
class Rewritten:
    """`assumptions` are conditions on sizes that the rewriting added. `failure` says why there was none."""

    program: ExportedProgram
    assumptions: tuple[str, ...] = ()
    failure: str | None = None


def without_rules(table: Mapping[Any, Any]) -> dict[Any, Any]:
    """PyTorch's own definitions of the ops that have no rule here. That of a random op would draw other
    numbers than the op does."""
    table = {**table, **foreach.decompositions()}
    kept = (op for op in table if not (TABLE.find(op_name(op)) or is_random(op)))
    return {op: _checking(op, table[op]) if op_name(op) in _DOMAINS else table[op] for op in kept}


def _checking(op: Any, decomposition: Callable[..., Any]) -> Callable[..., Any]:
    position, least, most = _DOMAINS[op_name(op)]

    def decompose(*args: Any, **kwargs: Any) -> Any:
        x = args[position]
        is_valid = x >= least if most is None else (x >= least) & (x <= most)
        _ATEN._assert_async.msg(is_valid.all(), f"{op_name(op)} has an operand that is out of range")
        return decomposition(*args, **kwargs)

    return decompose


def is_random(op: Any) -> bool:
    is_composite = op.has_kernel_for_dispatch_key(torch.DispatchKey.CompositeImplicitAutograd)
    return torch.Tag.nondeterministic_seeded in op.tags and not is_composite


def _needs_rewriting(node: fx.Node) -> bool:
    op = op_name(node.target)
    if not isinstance(node.target, OperatorBase) or TABLE.find(op) or op in CONTROL:
        return False
    return not (is_local_update(node) and TABLE.find(out_of_place(op)))


def _declare_views(root: fx.GraphModule) -> None:
    """Some ops give a view although their schema does not say so, and PyTorch's rewriting would lose a
    write through one."""
    for node in all_nodes(root):
        if is_idle_dropout(node):
            node.target, node.args, node.kwargs = _ATEN.alias.default, (node.all_input_nodes[0],), {}
        node.target = _SAFE_SPLITS.get(node.target, node.target)
    for module in root.modules():
        if isinstance(module, fx.GraphModule):
            module.recompile()


def _decompositions(nodes: list[fx.Node]) -> dict[Any, Any]:
    default, einsum = torch.export.default_decompositions().materialize(), _ATEN.einsum.default
    # These may give a view of an operand, which shows only once they are decomposed.
    viewing = [_ATEN.type_as.default, _ATEN.broadcast_tensors.default]
    if any(node.target is einsum and len(schema_call(node)[0][1]) == 1 for node in nodes):
        viewing.append(einsum)
    return without_rules(default) | {op: default[op] for op in viewing if op in default}


def _lengths_kept(nodes: list[fx.Node]) -> ExitStack:
    stack, targets = ExitStack(), {node.target for node in nodes}
    if _ATEN.lstm.input in targets:
        stack.enter_context(_patches.register_lstm_while_loop_decomposition())
    if _ATEN.gru.input in targets:
        stack.enter_context(_patches.register_gru_while_loop_decomposition())
    return stack


def rewritten(program: ExportedProgram) -> Rewritten:
    """The program without mutation and in known ops, as far as PyTorch gets it there."""
    nodes = list(all_nodes(program.graph_module))
    if not any(_needs_rewriting(node) or strides_a_view(node) for node in nodes):
        return Rewritten(program)
    try:
        # Tracing a recurrent layer step by step would fix its length.
        with warnings.catch_warnings(action="ignore"), _lengths_kept(nodes):
            own = isolated(program)
            _declare_views(own.graph_module)
            if any(map(strides_a_view, own.graph.nodes)):
                stride_the_bases(own.graph_module)
            environment = shape_environment(own)
            known = len(environment.guards) if environment else 0
            result = own.run_decompositions(_decompositions(nodes))
            if result.graph_signature.input_tokens:
                # Tokens only order the ops that have effects, such as the check that a matrix is regular.
                result = _remove_effect_tokens(result)
    except Exception as error:  # Retracing runs arbitrary op implementations.
        reason = str(error).strip().partition("\n")[0]
        return Rewritten(program, failure=f"{type(error).__name__}: {reason}")
    added = environment.guards[known:] if environment else ()
    return Rewritten(result, tuple(str(environment.replace(guard.expr)) for guard in added))
