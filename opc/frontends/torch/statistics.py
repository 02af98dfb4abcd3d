"""Order statistics, searching, histograms, and reductions over bags and segments."""

from __future__ import annotations

import math
from typing import Any

from opc.dialect.ops.slicing import narrow, with_size
from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, idioms
from opc.frontends.torch.table import Operand, aten, convert, result_type
from opc.shapes import dims, logic
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType


@aten("cummax cummin")
def running_extreme(node: OpNode, x: Value, dim: int) -> list[Value]:
    g, kind, (rows, axis) = node.g, node.call.op[-3:], idioms.along(node, x, dim)
    return [g.reshape(g.apply(op, rows, kind, axis), x.shape) for op in ("accumulate", "arg_accumulate")]


@aten("logcumsumexp _logcumsumexp")
def running_logsumexp(node: OpNode, x: Value, dim: int) -> Value:
    return node.g.reshape(node.g.logcumsumexp(*idioms.along(node, x, dim)), x.shape)


def _picked(node: OpNode, x: Value, dim: int, keepdim: bool, index: Value) -> list[Value]:
    """The elements at `index`, which has one entry along `dim`, and that index."""
    g, (rows, axis) = node.g, idioms.along(node, x, dim)
    results = g.take_along_axis(rows, index, axis, "clamp"), index
    return [y if keepdim and x.rank else g.squeeze(y, [axis]) for y in results]


@aten("median.dim nanmedian.dim")
def median_along(node: OpNode, x: Value, dim: int, keepdim: bool) -> list[Value]:
    rows, axis = idioms.along(node, x, dim)
    return _picked(
        node, x, dim, keepdim, node.g.unsqueeze(node.g.argmedian(rows, axis, "nan" in node.call.op), axis)
    )


@aten("median nanmedian")
def median(node: OpNode, x: Value) -> Value:
    if x.size == 0:
        return node.g.full(
            (), math.nan if x.dtype.is_float else x.dtype.limits[0] * (x.dtype.bits > 16), x.dtype
        )
    return median_along(node, node.g.reshape(x, [x.size]), 0, False)[0]


@aten("kthvalue")
def kth_least(node: OpNode, x: Value, k: Size, dim: int, keepdim: bool) -> list[Value]:
    rows, axis = idioms.along(node, x, dim)
    return _picked(node, x, dim, keepdim, narrow(node.g, node.g.argsort(rows, axis), axis, k - 1, 1))


@aten("mode")
def most_frequent(node: OpNode, x: Value, dim: int, keepdim: bool) -> list[Value]:
    """Of equally frequent elements it is the least, and of its places the last."""
    g, (rows, axis) = node.g, idioms.along(node, x, dim)
    order, place = g.argsort(rows, axis), g.iota(rows.shape, axis)
    ascending = g.take_along_axis(rows, order, axis, "clamp")
    is_new = g.not_equal(ascending, g.gather(ascending, g.iota([rows.shape[axis]]) - 1, axis, "clamp"))
    end = g.argmax(place - g.accumulate(g.where(is_new, place, 0), "max", axis), axis, True)
    return _picked(node, x, dim, keepdim, g.take_along_axis(order, end, axis, "clamp"))


@aten("searchsorted.Tensor|Scalar")
def search(
    node: OpNode,
    x: Value,
    values: Operand,
    *,
    out_int32: bool,
    right: bool,
    side: str | None = None,
    sorter: Any = None,
) -> Value:
    """Unlike in NumPy, a NaN goes after all elements."""
    g, dtype = node.g, result_type(x, values)
    x, values = (
        convert(g, x if sorter is None else g.take_along_axis(x, sorter), dtype),
        convert(g, values, dtype),
    )
    places = g.where(
        g.isnan(values), x.shape[-1], g.searchsorted(x, values, side or ("right" if right else "left"))
    )
    return g.coerce(places, DType.i32 if out_int32 else DType.i64)


@aten("bucketize.Tensor|Scalar")
def bucketize(node: OpNode, values: Operand, boundaries: Value, *, out_int32: bool, right: bool) -> Value:
    return search(node, boundaries, values, out_int32=out_int32, right=right)


def _range(node: OpNode, x: Value, given: list[Operand] | None, margin: float) -> tuple[Value, Value]:
    """The outer edges in f64: by default the extremes. Equal ones move apart by `margin`."""
    g = node.g
    if given:
        low, high = (convert(g, end, DType.f64) for end in given)
    else:
        is_empty = g.full((), logic.equal(x.size, 0), DType.bool)
        low, high = (
            g.where(is_empty, k, g.cast(g.reduce(x, kind), DType.f64))
            for k, kind in enumerate(("min", "max"))
        )
    g.check(g.isfinite(low) & g.isfinite(high) & (low <= high), "the range of a histogram must be finite")
    spread = g.where(g.equal(low, high), margin, 0.0)
    return low - spread, high + spread


@aten("histc")
def count_in_bins(node: OpNode, x: Value, bins: int, low: Operand, high: Operand) -> Value:
    """The bin is computed in the type of `x`, which decides where an element near an edge goes."""
    g, dtype = node.g, x.dtype if x.dtype.is_float else DType.f64
    first, last = (g.coerce(end, dtype) for end in _range(node, x, None if low == high else [low, high], 1.0))
    bin = g.minimum(g.cast((g.coerce(x, dtype) - first) * bins / (last - first), DType.i64), bins - 1)
    counts = g.scatter(g.full([bins], 0), 1, [g.where((x >= first) & (x <= last), bin, -1)], "sum", "drop")
    return g.cast(counts, x.dtype)


@aten("histogram.bins_tensor|bin_ct")
def histogram(
    node: OpNode, x: Value, bins: Value | int, *, weight: Value | None, density: bool, range: Any = None
) -> list[Value]:
    g = node.g
    edges = bins if isinstance(bins, Value) else g.linspace(*_range(node, x, range, 0.5), bins + 1, x.dtype)
    counts = g.coerce(g.histogram(x, edges, weight), x.dtype)
    widths = g.slice(edges, [1], [None]) - g.slice(edges, [None], [-1])
    return [counts / g.sum(counts) / widths if density else counts, edges]


@aten("_embedding_bag _embedding_bag_forward_only")
def embedding_bag(
    node: OpNode,
    table: Value,
    indices: Value,
    offsets: Value,
    mode: int,
    weights: Value | None,
    has_last_offset: bool,
    skipped: int,
) -> Value:
    if node.call.count > 1:
        node.refuse("opc gives the bags, but not what PyTorch keeps for their gradient")
    g, indices = node.g, idioms.from_front_only(node.g, indices)
    bags = g.embedding_bag(
        table, indices, offsets, ("sum", "mean", "max")[mode], weights, skipped if skipped >= 0 else None
    )
    return g.slice(bags, [0], [-1]) if has_last_offset else bags


@aten("segment_reduce")
def segment_reduce(
    node: OpNode,
    x: Value,
    reduce: str,
    *,
    lengths: Value | None,
    indices: None,
    offsets: Value | None,
    axis: int,
    unsafe: bool,
    initial: Operand | None,
) -> Value:
    """An empty segment gives `initial`, which the others start from too."""
    g, axis = node.g, node.axis(axis, x.rank)
    edges = g.pad(g.cumsum(lengths, -1), [1], [0], axes=[-1]) if offsets is None else offsets
    places = [g.iota(x.shape[: axis + 1], k) for k in range(axis + 1)]
    places[axis] = g.searchsorted(edges, places[axis], "right") - 1
    combiner = {"mean": "sum", "amax": "max", "amin": "min"}.get(reduce, reduce)
    identity = {"sum": 0, "prod": 1, "max": -math.inf, "min": math.inf}[combiner]
    shape = with_size(x.shape, axis, dims.maximum(edges.shape[-1] - 1, 0))
    y = g.scatter(
        g.full(shape, convert(g, identity if initial is None else initial, x.dtype)),
        x,
        places,
        combiner,
        "drop",
    )
    if reduce != "mean":
        return y
    counts = g.scatter(g.full(shape, 0, x.dtype), 1, places, "sum", "drop")
    return g.divide(y, counts if initial is None else g.maximum(counts, 1))
