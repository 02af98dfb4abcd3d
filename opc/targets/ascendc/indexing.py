"""Indices that are data, in the 32 bits of the vector unit."""

from __future__ import annotations

from opc.dialect import loop as ir
from opc.lowering.nodes import Nodes, ScalarNode
from opc.shapes import dims
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType
from opc.targets.ascendc.phases import Roots


class Saturated:
    """The kind of a node that is its integer argument as an i64, cut to the magnitude that is its size."""


class Widened:
    """The kind of a node that is its i32 argument as an i64, which is checked as if it were read as one."""


def saturated(nodes: Nodes, x: ScalarNode, limit: Size) -> ScalarNode:
    """An i32 with a fixed offset may need 33 bits, so it is cut before the offset is added."""
    if x.dtype is DType.i64 and _is_call(x, "add") and _is_call(x.args[0], "cast"):
        term, offset = x.args
        if offset.kind is ir.ScalarOp and not offset.sizes and abs(offset.detail) < 2**30:
            x = compute(nodes, "add", DType.i64, saturated(nodes, term, limit + abs(offset.detail)), offset)
    return nodes.make(Saturated, DType.i64, [x], (limit,))


def compute(nodes: Nodes, function: str, dtype: DType, *args: ScalarNode) -> ScalarNode:
    return nodes.make(ir.ComputeOp, dtype, args, (), function)


def cast(nodes: Nodes, x: ScalarNode, dtype: DType) -> ScalarNode:
    return x if x.dtype is dtype else compute(nodes, "cast", dtype, x)


def number(nodes: Nodes, value: float, dtype: DType) -> ScalarNode:
    return nodes.make(ir.ScalarOp, dtype, detail=value)


def _is_call(node: ScalarNode, function: str) -> bool:
    return node.kind is ir.ComputeOp and node.detail == function


def _moved_if_negative(nodes: Nodes, node: ScalarNode, function: str) -> tuple[ScalarNode, Size] | None:
    """The `x` and the `size` of `where(x < 0, function(x, size), x)`."""
    if not _is_call(node, "where") or not _is_call(moved := node.args[1], function):
        return None
    x, size = moved.args
    is_negative = compute(nodes, "less", DType.bool, x, number(nodes, 0, DType.i64))
    if size.kind is not ir.ScalarOp or node.args != (is_negative, moved, x):
        return None
    return x, size.sizes[0] if size.sizes else size.detail


def _index(nodes: Nodes, index: ScalarNode, limit: Size) -> ScalarNode:
    """A front end that allows no negative index moves it out of every range."""
    x, distance = _moved_if_negative(nodes, index, "subtract") or (index, 0)
    if distance != dims.MAX_SIZE:
        return saturated(nodes, index, limit)
    lowest = nodes.make(ir.ScalarOp, DType.i64, (), (-limit,))
    near = saturated(nodes, x, limit)
    is_negative = compute(nodes, "less", DType.bool, near, number(nodes, 0, DType.i64))
    return compute(nodes, "where", DType.i64, is_negative, lowest, near)


def _position(nodes: Nodes, position: ScalarNode, extent: Size) -> ScalarNode:
    """Within the extent it is the same, and otherwise it lies on the same side of that."""
    index, distance = _moved_if_negative(nodes, position, "add") or (position, None)
    if distance != extent:
        return _index(nodes, position, extent + 1)
    return nodes.replace([position], {index: _index(nodes, index, extent + 1)})[0]


def _inside(nodes: Nodes, test: ScalarNode) -> ScalarNode:
    """The lowering tests both ends of a range by one comparison of u64."""
    if _is_call(test, "where"):
        return compute(nodes, "where", DType.bool, test.args[0], _inside(nodes, test.args[1]), test.args[2])
    if not _is_call(test, "less"):
        return test
    index, size = (side.args[0] for side in test.args)
    position = _position(nodes, index, size.sizes[0] if size.sizes else size.detail)
    ends = ("less_equal", number(nodes, 0, DType.i64), position), ("less", position, size)
    return compute(nodes, "bitwise_and", DType.bool, *(compute(nodes, f, DType.bool, *x) for f, *x in ends))


def with_narrow_indices(nodes: Nodes, stores: Roots) -> Roots:
    """However large an index is, it is found out of range, or is clamped to the right end."""

    def change(node: ScalarNode) -> ScalarNode:
        if node.kind is ir.BindOp:
            position = _position(nodes, node.args[0], node.binds[0].extent)
            return nodes.make(ir.BindOp, None, [position], binds=node.binds)
        if node.kind is ir.CheckOp and node.detail[1] == "index":
            return nodes.make(ir.CheckOp, None, [_inside(nodes, node.args[0])], detail=node.detail)
        return node

    return nodes.rewrite(stores, change)
