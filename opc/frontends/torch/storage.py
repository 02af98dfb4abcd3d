"""`as_strided`, which addresses the storage of a tensor, whatever view it is called on."""

from __future__ import annotations

from typing import Any

import torch
from torch import fx
from torch._dispatch.python import enable_python_dispatcher

from opc.dialect.value import Value
from opc.frontends.mapping import OpNode
from opc.frontends.torch.table import aten
from opc.shapes import dims, logic
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType

_ATEN = torch.ops.aten


def strides_a_view(node: fx.Node) -> bool:
    if node.target not in (_ATEN.as_strided.default, _ATEN.as_strided_copy.default):
        return False
    schema = getattr(node.all_input_nodes[0].target, "_schema", None)
    is_result = schema is not None and not any(result.alias_info for result in schema.returns)
    return not is_result and node.all_input_nodes[0].op != "placeholder"


def stride_the_bases(module: fx.GraphModule) -> None:
    """Give each `as_strided` the tensor that owns the storage. Once writes are rewritten as copies, a view no
    longer leads to it. The graph runs on its fake inputs, since a file does not say which tensors share."""
    graph, run = module.graph, fx.Interpreter(module, garbage_collect_values=False)
    examples = [node.meta.get("val") for node in graph.find_nodes(op="placeholder")]
    with (
        torch._guards.detect_fake_mode(examples) or torch.no_grad(),
        torch.no_grad(),
        enable_python_dispatcher(),
    ):
        run.run(*examples, enable_io_processing=False)
    owners: dict[Any, fx.Node] = {}
    for node, value in run.env.items():
        if isinstance(value, torch.Tensor):
            owners.setdefault((value.untyped_storage()._cdata, value.dtype), node)
    for node in filter(strides_a_view, list(graph.nodes)):
        view, shape, strides, offset = (*node.args, None)[:4]
        if offset is None:
            with graph.inserting_before(node):
                offset = graph.call_function(_ATEN.sym_storage_offset.default, (view,))
        value = run.env[node.all_input_nodes[0]]
        node.args = owners[value.untyped_storage()._cdata, value.dtype], shape, strides, offset
    module.recompile()


def _positions(
    node: OpNode, x: Value, shape: list[Size], strides: list[Size], offset: Size | None, layout: Any
) -> Value:
    """`layout` has the order of the axes of `x` in memory, and where in the storage it starts."""
    g = node.g
    if layout is None:
        node.refuse("it reads the memory around a view", "call it on a contiguous copy")
    first = 0 if offset is None else offset - layout[1]
    last = first + dims.total((size - 1) * stride for size, stride in zip(shape, strides))
    is_inside = logic.all_of(logic.at_least(first, 0), logic.less(last, x.size))
    message = f"it reaches the memory around {x}"
    node.require(logic.any_of(is_inside, logic.equal(dims.product(shape), 0)), "size", message)
    positions = g.full(shape, first, DType.i64)
    for axis, stride in enumerate(strides):
        positions += g.iota(shape, axis) * stride
    return positions


@aten("as_strided as_strided_copy")
def as_strided(
    node: OpNode, x: Value, shape: list[Size], strides: list[Size], offset: Size | None, *, layout: Any = None
) -> Value:
    positions = _positions(node, x, shape, strides, offset, layout)
    return node.g.gather(node.g.reshape(node.g.transpose(x, layout[0]), [x.size]), positions)


@aten("as_strided_scatter")
def as_strided_scatter(
    node: OpNode,
    x: Value,
    values: Value,
    shape: list[Size],
    strides: list[Size],
    offset: Size | None,
    *,
    layout: Any = None,
) -> Value:
    g, positions = node.g, _positions(node, x, shape, strides, offset, layout)
    stored = g.transpose(x, order := layout[0])
    written = g.scatter(g.reshape(stored, [x.size]), g.coerce(values, x.dtype), [positions])
    return g.transpose(g.reshape(written, stored.shape), [order.index(axis) for axis in range(x.rank)])
