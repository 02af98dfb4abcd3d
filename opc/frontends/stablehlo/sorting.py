"""`sort` and `top_k`. Equal elements always keep their order."""

from __future__ import annotations

from opc.dialect.ops.slicing import narrow
from opc.dialect.value import Value
from opc.frontends.stablehlo.bodies import Comparator
from opc.frontends.stablehlo.elementwise import total_order_key
from opc.frontends.stablehlo.table import rule
from opc.frontends.stablehlo.walker import HloNode
from opc.shapes import logic
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType


@rule("stablehlo.sort")
def sort(node: HloNode, first: Value, *others: Value) -> list[Value]:
    g, inputs, axis = node.g, node.same_shape(first, *others), node.attribute("dimension", int, -1)
    message = f"dimension {axis} is out of range for rank {first.rank}"
    node.require(-first.rank <= axis < first.rank, "axis", message)
    *major, (key, descending) = Comparator(node, [x.dtype for x in inputs]).keys(inputs)
    order = g.argsort(key, axis, descending)
    for key, descending in reversed(major):
        step = g.argsort(g.take_along_axis(key, order, axis, "clamp"), axis, descending)
        order = g.take_along_axis(order, step, axis, "clamp")
    return [g.take_along_axis(x, order, axis, "clamp") for x in inputs]


def _top(node: HloNode, x: Value, count: Size) -> list[Value]:
    g, axis = node.g, x.rank - 1
    fits = logic.all_of(logic.at_least(count, 0), logic.at_least(x.shape[-1], count)) if x.rank else 0
    node.require(fits, "size", f"it cannot take {count} elements from the last dim of {x}")
    key = total_order_key(g, x) if x.dtype.is_float else x
    indices = narrow(g, g.argsort(key, axis, True), axis, 0, logic.as_size(count))
    return [g.take_along_axis(x, indices, axis, "clamp"), g.cast(indices, DType.i32)]


@rule("chlo.top_k")
def top(node: HloNode, x: Value) -> list[Value]:
    return _top(node, x, node.attribute("k", int))


@rule("@stablehlo.dynamic_top_k")
def dynamic_top(node: HloNode, x: Value, count: Value) -> list[Value]:
    return _top(node, x, *node.elements(count, "k", 1))
