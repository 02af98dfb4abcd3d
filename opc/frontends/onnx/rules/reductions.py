"""Reductions and scans. Unlike NumPy's, they keep the element type, and take empty tensors."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from opc.dialect.builder import Builder
from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, idioms
from opc.frontends.onnx.rules.table import Integers, cast, direct, rule
from opc.shapes import dims
from opc.shapes.dtypes import DType

Reduction = Callable[[Builder, Value, Any, bool], Value]


def _real(g: Builder, x: Value) -> Value:
    wide = x.dtype.wide if x.dtype.is_float else DType.f64
    return x if wide is x.dtype else g.cast(x, wide)


def _extreme(kind: str) -> Reduction:
    def reduce(g: Builder, x: Value, axes: Any, keepdims: bool) -> Value:
        y = g.reduce(x, kind, axes)
        return g.unsqueeze(y, range(x.rank) if axes is None else axes) if keepdims else y

    return reduce


_REDUCTIONS: dict[str, Reduction] = {
    "ReduceSum": lambda g, x, *over: g.sum(x, *over),
    "ReduceProd": lambda g, x, *over: g.prod(x, *over),
    "ReduceMean": lambda g, x, *over: g.mean(x, *over),
    "ReduceMax": _extreme("max"),
    "ReduceMin": _extreme("min"),
    "ReduceL1": lambda g, x, *over: g.sum(abs(x), *over),
    "ReduceL2": lambda g, x, *over: g.sqrt(g.sum(g.square(_real(g, x)), *over)),
    "ReduceSumSquare": lambda g, x, *over: g.sum(g.square(_real(g, x) if x.dtype.is_float else x), *over),
    "ReduceLogSum": lambda g, x, *over: g.log(g.sum(_real(g, x), *over)),
    "ReduceLogSumExp": lambda g, x, *over: g.logsumexp(_real(g, x), *over),
}


@rule(*_REDUCTIONS, reads=("axes",))
def _reduce(
    node: OpNode, x: Value, axes: Integers | None = None, *, keepdims: int, noop_with_empty_axes: int = 0
) -> Value:
    if axes is None or node.fixed([axes.size if isinstance(axes, Value) else len(axes)]) == [0]:
        axes = [] if noop_with_empty_axes else None
    return cast(node, _REDUCTIONS[node.call.op](node.g, x, axes, bool(keepdims)), x.dtype)


@rule("ArgMax", "ArgMin")
def _arg_extreme(node: OpNode, x: Value, *, axis: int, keepdims: int, select_last_index: int = 0) -> Value:
    g, axis = node.g, node.axis(axis, x.rank)
    searched = g.reverse(x, [axis]) if select_last_index else x
    index: Value = g.apply(node.call.op.lower(), searched, axis, bool(keepdims))
    return g.subtract(x.shape[axis] - 1, index) if select_last_index else index


@rule("CumSum", "CumProd", reads=("axis",))
def _cumulative(node: OpNode, x: Value, axis: Value, *, exclusive: int, reverse: int) -> Value:
    return idioms.running(node.g, node.call.op.lower(), x, axis, bool(exclusive), bool(reverse))


def _over_rows(node: OpNode, x: Value, axis: int, function: Callable[[Value, int], Value]) -> Value:
    """Before opset 13, all the axes from `axis` on count as one."""
    axis = node.axis(axis, x.rank)
    if node.call.version >= 13 or axis == x.rank - 1:
        return function(x, axis)
    rows = node.g.reshape(x, (*x.shape[:axis], dims.product(x.shape[axis:])))
    return node.g.reshape(function(rows, axis), x.shape)


@rule("Softmax")
def _softmax(node: OpNode, x: Value, *, axis: int) -> Value:
    return _over_rows(node, x, axis, node.g.softmax)


@rule("LogSoftmax")
def _log_softmax(node: OpNode, x: Value, *, axis: int) -> Value:
    return _over_rows(node, x, axis, node.g.log_softmax)


@rule("Hardmax")
def _hardmax(node: OpNode, x: Value, *, axis: int) -> Value:
    def mark(rows: Value, axis: int) -> Value:
        # The element at the end gives an empty row a greatest one too, and wins no tie.
        g = node.g
        first = g.argmax(g.pad(rows, [0], [1], -math.inf, axes=[axis]), axis, keepdims=True)
        return g.cast(g.equal(g.iota(rows.shape, axis), first), x.dtype)

    return _over_rows(node, x, axis, mark)


direct("LogCumSumExp", "logcumsumexp")
