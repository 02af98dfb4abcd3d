"""Reading and writing at indices that are data."""

from __future__ import annotations

from typing import Any

from opc.dialect.builder import Builder
from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, idioms
from opc.frontends.torch.table import Operand, aten, fitted
from opc.shapes import dims, logic
from opc.shapes.dtypes import DType

_COMBINERS = {
    "sum": "sum",
    "add": "sum",
    "mean": "sum",
    "prod": "prod",
    "multiply": "prod",
    "amax": "max",
    "amin": "min",
}


@aten("embedding")
def embedding(node: OpNode, weight: Value, indices: Value, padding_index: int) -> Value:
    return node.g.gather(weight, idioms.from_front_only(node.g, indices))


def _at_least_vector(g: Builder, x: Value) -> Value:
    return x if x.rank else g.reshape(x, [1])


@aten("index_select")
def index_select(node: OpNode, x: Value, dim: int, indices: Value) -> Value:
    g, flat = node.g, node.g.reshape(indices, [indices.size])
    picked = g.gather(_at_least_vector(g, x), idioms.from_front_only(g, flat), dim)
    return picked if x.rank else g.reshape(picked, ())


def _places(node: OpNode, x: Value, dim: int, indices: Value) -> list[Value]:
    indices = _at_least_vector(node.g, indices)
    node.require(x.rank == indices.rank, "rank", f"the indices {indices} need the rank of {x}")
    return idioms.along_axis(node.g, idioms.from_front_only(node.g, indices), node.axis(dim, x.rank))


@aten("gather")
def gather(node: OpNode, x: Value, dim: int, indices: Value) -> Value:
    g, x = node.g, _at_least_vector(node.g, x)
    if 0 in indices.shape:
        return g.full(indices.shape, 0, x.dtype)
    return g.reshape(g.lookup(x, _places(node, x, dim, indices)), indices.shape)


@aten("scatter.src|value|reduce|value_reduce scatter_reduce.two")
def scatter(
    node: OpNode,
    x: Value,
    dim: int,
    indices: Value,
    source: Operand,
    reduce: str = "",
    include_self: bool = True,
) -> Value:
    if 0 in indices.shape:
        return x
    g, base = node.g, _at_least_vector(node.g, x)
    places, updates = _places(node, base, dim, indices), fitted(node, source, x.dtype)
    if updates.rank:
        updates = g.strided(updates, [0] * base.rank, places[0].shape, [1] * base.rank)
    return g.reshape(_combined(g, base, updates, places, reduce, include_self), x.shape)


def _combined(
    g: Builder, x: Value, updates: Value, places: list[Value], reduce: str, include_self: bool
) -> Value:
    combiner = _COMBINERS.get(reduce, "set")
    if not include_self:
        identity = {"sum": 0, "prod": 1, "max": x.dtype.limits[0], "min": x.dtype.limits[1]}[combiner]
        x = g.scatter(x, g.full((), identity, x.dtype), places)
    x = g.scatter(x, updates, places, combiner)
    if reduce != "mean":
        return x
    counts = g.maximum(g.scatter(g.full(x.shape, int(include_self), x.dtype), 1, places, "sum"), 1)
    return g.divide(x, counts) if x.dtype.is_inexact else g.floor_divide(x, counts)


@aten("index_reduce")
def index_reduce(
    node: OpNode, x: Value, dim: int, indices: Value, source: Value, reduce: str, *, include_self: bool
) -> Value:
    g, (base, axis) = node.g, idioms.along(node, x, dim)
    base, updates = (idioms.move_axis(g, each, axis, 0) for each in (base, _at_least_vector(g, source)))
    rows = idioms.from_front_only(g, g.reshape(indices, [indices.size]))
    return g.reshape(
        idioms.move_axis(g, _combined(g, base, updates, [rows], reduce, include_self), 0, axis), x.shape
    )


@aten("take")
def take(node: OpNode, x: Value, indices: Value) -> Value:
    return node.g.gather(node.g.reshape(x, [x.size]), indices)


@aten("put")
def put(node: OpNode, x: Value, indices: Value, source: Value, accumulate: bool) -> Value:
    flat, places, updates = (node.g.reshape(each, [each.size]) for each in (x, indices, source))
    return node.g.reshape(node.g.scatter(flat, updates, [places], "sum" if accumulate else "set"), x.shape)


@aten("scatter_add")
def scatter_add(node: OpNode, x: Value, dim: int, indices: Value, source: Value) -> Value:
    return scatter(node, x, dim, indices, source, "sum")


def _indexed_first(node: OpNode, x: Value, indices: list[Value | None]) -> tuple[list[int], list[Value], int]:
    """The order of axes that puts the indexed ones in front, their indices, and the axis at which NumPy's
    rule puts the shape of the indices."""
    plain = idioms.without_masks(node, x, indices)
    given = {axis: index for axis, index in enumerate(plain) if index is not None}
    are_adjacent = max(given) - min(given) + 1 == len(given)
    order = [*given, *(axis for axis in range(x.rank) if axis not in given)]
    return order, list(given.values()), min(given) if are_adjacent else 0


def _placed(count: int, position: int, rank: int) -> list[int]:
    """The order that moves the first `count` axes to `position`."""
    return [*range(count, count + position), *range(count), *range(count + position, rank)]


def _transposed(g: Builder, x: Value, order: list[int], back: bool = False) -> Value:
    if order == sorted(order):
        return x
    return g.transpose(x, [order.index(axis) for axis in range(x.rank)] if back else order)


@aten("index.Tensor _unsafe_index.Tensor")
def index(node: OpNode, x: Value, indices: list[Value | None]) -> Value:
    g, (order, given, position) = node.g, _indexed_first(node, x, indices)
    picked = g.lookup(_transposed(g, x, order), given)
    return _transposed(g, picked, _placed(max(each.rank for each in given), position, picked.rank))


@aten("index_put _unsafe_index_put")
def index_put(node: OpNode, x: Value, indices: list[Any], updates: Value, accumulate: bool) -> Value:
    g, updates = node.g, node.g.coerce(updates, x.dtype)
    *skipped, last = indices
    if last is not None and last.dtype.is_bool and not any(skipped):
        spare = x.rank - len(skipped) - last.rank
        if updates.rank <= spare or updates.size == 1:
            updates = g.reshape(updates, ()) if updates.size == 1 else updates
            mask = g.broadcast_to(g.reshape(last, (*last.shape, *[1] * spare)), x.shape)
            return g.where(mask, x + updates if accumulate else updates, x)
    order, given, position = _indexed_first(node, x, indices)
    count = max(each.rank for each in given)
    rank = count + x.rank - len(given)
    updates = g.reshape(updates, ((1,) * rank + updates.shape)[updates.rank :])
    updates = _transposed(g, updates, _placed(count, position, rank), back=True)
    written = g.scatter(_transposed(g, x, order), updates, given, "sum" if accumulate else "set")
    return _transposed(g, written, order, back=True)


@aten("masked_scatter")
def masked_scatter(node: OpNode, x: Value, mask: Value, source: Value) -> Value:
    g = node.g
    x, mask = g.apply("broadcast_arrays", x, mask)
    if source.size == 0:
        g.check(~mask, "the source has fewer elements than the mask selects")
        return g.coerce(x, source.dtype)
    ranks = g.reshape(g.cumsum(g.reshape(mask, [mask.size])), mask.shape)
    return g.where(mask, g.gather(g.reshape(source, [source.size]), g.where(mask, ranks - 1, 0)), x)


@aten("one_hot")
def one_hot(node: OpNode, indices: Value, classes: dims.Size) -> Value:
    g = node.g
    if logic.less(classes, 0) == 1:
        classes = g.read(g.max(g.coerce(indices, DType.i64)) + 1, "classes0", dims.MAX_SIZE)
    return idioms.one_hot(g, indices, classes, DType.i64)
