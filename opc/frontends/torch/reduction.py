"""Reductions, scans and sorting."""

from __future__ import annotations

from typing import Any

from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, idioms
from opc.frontends.torch.table import aten, axes_of, convert, floating
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType

Axes = int | list[int] | None


def _name(node: OpNode) -> str:
    return node.call.op.split(".")[1].lstrip("_")


def _terms(node: OpNode, x: Value, dtype: DType | None) -> Value:
    """`x` in the type in which it is summed or multiplied."""
    return convert(node.g, x, dtype or (x.dtype if x.dtype.is_inexact else DType.i64))


@aten("sum.|dim_IntList prod.|dim_int")
def total(node: OpNode, x: Value, dim: Axes = None, keepdim: bool = False, *, dtype: DType | None) -> Any:
    x = _terms(node, x, dtype)
    return node.g.apply(_name(node), x, axes_of(node, x, dim), keepdim, x.dtype)


@aten("mean.|dim")
def mean(node: OpNode, x: Value, dim: Axes = None, keepdim: bool = False, *, dtype: DType | None) -> Value:
    g, dtype = node.g, dtype or x.dtype
    return g.coerce(
        g.mean(x if x.dtype is dtype else g.cast(x, dtype.wide), axes_of(node, x, dim), keepdim), dtype
    )


@aten("amax amin max min")
def extreme(node: OpNode, x: Value, dim: Axes = None, keepdim: bool = False) -> Any:
    return node.g.apply(_name(node).removeprefix("a"), x, axes_of(node, x, dim), keepdim)


@aten("all.|dim|dims any.|dim|dims")
def truth(node: OpNode, x: Value, dim: Axes = None, keepdim: bool = False) -> Value:
    result = node.g.apply(_name(node), x, [] if dim == [] else axes_of(node, x, dim), keepdim)
    return node.g.coerce(result, DType.u8 if x.dtype is DType.u8 else DType.bool)


@aten("argmax argmin")
def position(node: OpNode, x: Value, dim: int | None, keepdim: bool) -> Any:
    return node.g.apply(_name(node), x, dim if x.rank else None, keepdim)


@aten("max.dim min.dim")
def extreme_and_position(node: OpNode, x: Value, dim: int, keepdim: bool) -> list[Value]:
    values = extreme(node, x, dim, keepdim)
    if node.call.count < 2:
        return [values]
    return [values, node.g.apply(f"arg{_name(node)}", x, dim if x.rank else None, keepdim)]


@aten("var.correction std.correction var_mean.correction std_mean.correction")
def spread(node: OpNode, x: Value, dim: Axes, correction: float | None, keepdim: bool) -> list[Value]:
    axes = axes_of(node, x, dim)
    result = node.g.apply(_name(node)[:3], x, axes, keepdim, 1 if correction is None else correction)
    return [result, node.g.mean(x, axes, keepdim)] if node.call.count > 1 else [result]


@aten("var.dim std.dim")
def spread_along(node: OpNode, x: Value, dim: Axes, unbiased: bool, keepdim: bool) -> list[Value]:
    return spread(node, x, dim, int(unbiased), keepdim)


@aten("logsumexp")
def logsumexp(node: OpNode, x: Value, dim: Axes, keepdim: bool) -> Value:
    return node.g.logsumexp(node.g.coerce(x, floating(x.dtype)), axes_of(node, x, dim), keepdim)


@aten("linalg_vector_norm")
def vector_norm(node: OpNode, x: Value, order: float, dim: Axes, keepdim: bool, dtype: DType | None) -> Value:
    x, axes = node.g.coerce(x, dtype or x.dtype), axes_of(node, x, dim)
    order = order if isinstance(order, float) else node.fixed([order])[0]
    return idioms.vector_norm(node.g, x, order, axes, keepdim)


@aten("cumsum cumprod")
def running(node: OpNode, x: Value, dim: int, dtype: DType | None) -> Value:
    x = _terms(node, x, dtype)
    result = node.g.apply(_name(node), *idioms.along(node, x, dim), dtype=x.dtype)
    return result if x.rank else node.g.reshape(result, ())


@aten("softmax.int log_softmax.int _safe_softmax")
def softmax(node: OpNode, x: Value, dim: int, dtype: DType | None) -> Value:
    g = node.g
    scores, axis = idioms.along(node, g.coerce(x, dtype or x.dtype), dim)
    result = g.apply(_name(node).removeprefix("safe_"), scores, axis)
    if _name(node) == "safe_softmax":
        result = g.where(g.all(g.equal(scores, float("-inf")), [axis], True), 0, result)
    return result if x.rank else g.reshape(result, ())


@aten("_softmax _log_softmax")
def softmax_kernel(node: OpNode, x: Value, dim: int, half_to_float: bool) -> Value:
    return softmax(node, x, dim, DType.f32 if half_to_float else None)


@aten("topk")
def top(node: OpNode, x: Value, count: Size, dim: int, largest: bool, is_sorted: bool = True) -> list[Value]:
    rows, axis = idioms.along(node, x, dim)
    count = 1 if count == x.rank == 0 else count
    return [y if x.rank else node.g.reshape(y, ()) for y in idioms.top(node, rows, count, axis, largest)]


@aten("sort.|stable")
def sort(node: OpNode, x: Value, dim: int, descending: bool, stable: bool | None = None) -> list[Value]:
    return top(node, x, x.shape[node.axis(dim, x.rank)] if x.rank else 1, dim, descending)
