"""Reductions, scans and sorting."""

from __future__ import annotations

from typing import Any

from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, idioms
from opc.frontends.paddle.table import IntArray, Whole, axes_of, element_type, integer, op, size
from opc.shapes.dtypes import DType


@op("sum")
def total(node: OpNode, x: Value, axis: IntArray, dtype: str | None = None, keepdim: bool = False) -> Value:
    widened = DType.i64 if x.dtype in (DType.bool, DType.i32) else x.dtype
    return node.g.sum(x, axes_of(node, x, axis), keepdim, element_type(dtype, widened))


@op("all any amax amin logsumexp max mean min prod")
def statistic(
    node: OpNode, x: Value, axis: IntArray, keepdim: bool = False, reduce_all: bool = False
) -> Value:
    name = {"amax": "max", "amin": "min"}.get(node.call.op, node.call.op)
    result = node.g.apply(name, x, axes_of(node, x, axis, reduce_all), keepdim)
    return node.g.coerce(result, DType.bool if name in ("all", "any") else x.dtype)


@op("argmax argmin")
def position(
    node: OpNode, x: Value, axis: Whole, keepdims: bool = False, flatten: bool = False, dtype: str = "int64"
) -> Value:
    along = None if flatten or not x.rank else integer(node, axis)
    if x.dtype.is_float:
        # The search passes over NaN.
        x = node.g.where(node.g.isnan(x), x.dtype.limits[node.call.op == "argmin"], x)
    return node.g.coerce(node.g.apply(node.call.op, x, along, keepdims), element_type(dtype))


@op("p_norm")
def p_norm(
    node: OpNode,
    x: Value,
    porder: float = 2,
    axis: int = -1,
    epsilon: float = 0,
    keepdim: bool = False,
    asvector: bool = False,
) -> Value:
    return idioms.vector_norm(node.g, x, porder, axes_of(node, x, [axis], asvector), keepdim)


@op("frobenius_norm")
def frobenius_norm(
    node: OpNode, x: Value, axis: IntArray, keep_dim: bool = False, reduce_all: bool = False
) -> Value:
    return idioms.vector_norm(node.g, x, 2, axes_of(node, x, axis, reduce_all), keep_dim)


@op("cumsum")
def cumsum(
    node: OpNode,
    x: Value,
    axis: Whole = -1,
    flatten: bool = False,
    exclusive: bool = False,
    reverse: bool = False,
) -> Value:
    g, whole = node.g, idioms.flatten(node, x) if flatten else x
    rows, along = idioms.along(node, whole, 0 if flatten else integer(node, axis))
    return g.reshape(idioms.running(g, node.call.op, rows, along, exclusive, reverse), whole.shape)


@op("cumprod")
def cumprod(node: OpNode, x: Value, dim: int, exclusive: bool = False, reverse: bool = False) -> Value:
    return cumsum(node, x, dim, False, exclusive, reverse)


@op("softmax log_softmax")
def softmax(node: OpNode, x: Value, axis: int = -1) -> Any:
    result = node.g.apply(node.call.op, *idioms.along(node, x, axis))
    return result if x.rank else node.g.reshape(result, ())


@op("topk")
def top(
    node: OpNode, x: Value, k: Whole = 1, axis: int = -1, largest: bool = True, sorted: bool = True
) -> list[Value]:
    rows, along = idioms.along(node, x, axis)
    return [
        y if x.rank else node.g.reshape(y, ()) for y in idioms.top(node, rows, size(node, k), along, largest)
    ]


@op("argsort")
def sort(
    node: OpNode, x: Value, axis: int = -1, descending: bool = False, stable: bool = False
) -> list[Value]:
    rows, along = idioms.along(node, x, axis)
    return [node.g.reshape(y, x.shape) for y in idioms.top(node, rows, rows.shape[along], along, descending)]
