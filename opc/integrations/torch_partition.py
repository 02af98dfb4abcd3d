"""Dividing a graph of `torch.compile` between opc and PyTorch."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import Any

import torch
from torch import fx
from torch._ops import OpOverload
from torch._prims_common import is_contiguous_or_false
from torch.fx.experimental.symbolic_shapes import free_symbols
from torch.utils import _pytree as pytree

from opc.frontends.torch.control import CONTROL
from opc.frontends.torch.nodes import memory_order, op_name
from opc.frontends.torch.rewriting import is_random
from opc.frontends.torch.table import DTYPES, TABLE

_UNDECLARED_VIEWS = ("_unsafe_view", "unsafe_split", "unsafe_split_with_sizes")


def source_of(node: fx.Node) -> fx.Node:
    """The op that a node calls, or of whose results it picks one."""
    return node.all_input_nodes[0] if node.target is operator.getitem else node


def _is_view(node: fx.Node) -> bool:
    op = source_of(node).target
    return isinstance(op, OpOverload) and (op.is_view or op._opname in _UNDECLARED_VIEWS)


def _tensors(nodes: Iterable[fx.Node]) -> list[torch.Tensor]:
    examples = pytree.tree_leaves([node.meta.get("val") for node in nodes])
    return [example for example in examples if isinstance(example, torch.Tensor)]


def _graphs(node: fx.Node) -> dict[fx.Node, fx.GraphModule]:
    """The branches or the body of a node."""
    root, stored = node.graph.owning_module, (x for x in node.all_input_nodes if x.op == "get_attr")
    held = {x: operator.attrgetter(str(x.target))(root) for x in stored}
    return {x: graph for x, graph in held.items() if isinstance(graph, fx.GraphModule)}


def obstacle(node: fx.Node) -> str | None:
    """Why opc cannot take a node, as far as that shows before its rule runs."""
    node = source_of(node)
    op = op_name(node.target)
    if op in CONTROL:
        inner = (
            each
            for graph in _graphs(node).values()
            for each in graph.graph.nodes
            if each.op == "call_function"
        )
        if reason := next(filter(None, map(obstacle, inner)), None):
            return reason
    elif op.startswith("higher_order.") or not (TABLE.find(op) or op.startswith("python.")):
        return f"{op} is not supported"
    # Attention counts as random, for a dropout that its CPU kernel does not have.
    if isinstance(node.target, OpOverload) and is_random(node.target) and "attention" not in op:
        return f"{op} draws from PyTorch's generator"
    for tensor in _tensors([node, *node.all_input_nodes]):
        if tensor.device.type != "cpu" or tensor.layout != torch.strided or tensor.is_nested:
            return "opc takes only dense tensors on the CPU"
        if tensor.dtype not in DTYPES:
            return f"{tensor.dtype} is not an element type of opc"
    if "as_strided" in op and not _has_own_memory(node.all_input_nodes[0]):
        return f"{op} may read the memory around its operand"
    return None


def _has_own_memory(node: fx.Node) -> bool:
    """Whether the result is new and has no gaps, as each result of opc is."""
    is_new = node.op == "call_function" and not _is_view(node)
    return is_new and all(map(_can_be_allocated, _tensors([node])))


def computes_tensors(part: fx.GraphModule) -> bool:
    """Views and sizes alone are not worth a build."""
    return any(_tensors([node]) and _has_own_memory(node) for node in part.graph.nodes)


def _can_be_allocated(tensor: torch.Tensor) -> bool:
    """Sizes that depend on data have no hint of an order, and are taken to lie in rows."""
    return memory_order(tensor) is not None or is_contiguous_or_false(tensor)


def _separate_views(graph: fx.Graph, ours: set[fx.Node]) -> None:
    """PyTorch makes each view that it reads or returns, so that the view shares the memory of its base,
    and each tensor with gaps."""
    for node in reversed(list(graph.nodes)):
        outside = {user for user in node.users if user not in ours}
        if node not in ours or not outside or _has_own_memory(node):
            continue
        with graph.inserting_after(node):
            twin = graph.node_copy(node)
        node.replace_all_uses_with(twin, outside.__contains__)
        if not node.users:
            ours.remove(node)
            graph.erase_node(node)


def _stages(graph: fx.Graph, ours: Collection[fx.Node]) -> dict[int, list[fx.Node]]:
    """Odd stages are opc's. A node is in the first that it can be in, but ops with an effect, such as
    drawing random numbers, keep their order."""
    stage: dict[fx.Node, int] = {}
    stages, latest_effect = defaultdict(list), 0
    for node in list(graph.nodes)[:-1]:
        first = max((stage[operand] for operand in node.all_input_nodes), default=0)
        has_effect = node.op == "call_function" and node.is_impure()
        first = max(first, latest_effect) if has_effect else first
        stage[node] = first + (first % 2 != (node in ours))
        latest_effect = stage[node] if has_effect else latest_effect
        stages[stage[node]].append(node)
    return dict(sorted(stages.items()))


def _part(root: fx.GraphModule, nodes: list[fx.Node]) -> tuple[fx.GraphModule, list[fx.Node], list[fx.Node]]:
    """The nodes as a graph of their own, with the nodes that are its inputs and its outputs."""
    graph, inside = fx.Graph(), set(nodes)
    read = {operand: None for node in nodes for operand in node.all_input_nodes if operand not in inside}
    # A tensor's shape may be a formula of sizes that only the whole graph is given.
    wanted = free_symbols(_tensors(read))
    for node in root.graph.find_nodes(op="placeholder"):
        if isinstance(size := node.meta.get("val"), torch.SymInt) and size.node.expr in wanted:
            read[node] = None
    graphs = [each for node in nodes for each in _graphs(node)]
    read = {node: None for node in read if node not in graphs}
    copies = {}
    for node in read:
        copies[node] = graph.placeholder(node.name)
        copies[node].meta = node.meta
    for node in dict.fromkeys([*graphs, *nodes]):
        copies[node] = graph.node_copy(node, copies.__getitem__)
    results = [node for node in nodes if not inside.issuperset(node.users)]
    graph.output([copies[node] for node in results])
    return fx.GraphModule(root, graph), list(read), results


def divided(
    module: fx.GraphModule, ours: Collection[fx.Node], build: Callable[[fx.GraphModule], Any]
) -> fx.GraphModule:
    """The graph with its nodes among `ours` gathered in parts, each replaced by what `build` makes of it."""
    graph, ours = fx.Graph(), set(ours)
    _separate_views(module.graph, ours)
    copies: dict[fx.Node, fx.Node] = {}
    for number, nodes in _stages(module.graph, ours).items():
        if number % 2 == 0:
            for node in nodes:
                copies[node] = graph.node_copy(node, copies.__getitem__)
            continue
        part, inputs, results = _part(module, nodes)
        module.add_module(f"opc_{number}", build(part))
        call = graph.call_module(f"opc_{number}", tuple(copies[node] for node in inputs))
        copies |= {node: graph.call_function(operator.getitem, (call, k)) for k, node in enumerate(results)}
    graph.node_copy(module.graph.output_node(), copies.__getitem__)
    return fx.GraphModule(module, graph)
