"""`scatter`. As in XLA, a window that does not lie wholly within the operand is left out."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

from opc.dialect.builder import Builder
from opc.dialect.ops.slicing import narrow
from opc.dialect.value import Value
from opc.frontends.stablehlo.bodies import Body, Comparator
from opc.frontends.stablehlo.indexing import check_fits, window_starts
from opc.frontends.stablehlo.movement import padded
from opc.frontends.stablehlo.shaping import arrange, other_axes, reshape, transpose
from opc.frontends.stablehlo.table import rule
from opc.frontends.stablehlo.walker import HloNode
from opc.frontends.stablehlo.zeros import ordered
from opc.shapes.dims import Shape
from opc.shapes.dtypes import DType

_MAX_UNROLLED = 32
_INDEX_ATTRIBUTES = ("scatter_dims_to_operand_dims", "input_batching_dims", "scatter_indices_batching_dims")
_COMBINERS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}
_BOOL_COMBINERS = _COMBINERS | {"bitwise_or": "max", "bitwise_and": "min"}


def _as_windows(node: HloNode, x: Value, updates: Value, batch: Shape) -> Value:
    """The updates with the axes of the batch first, and then one for each axis of `x`."""
    inserted = node.numbers("inserted_window_dims") + node.numbers("input_batching_dims")
    node.check_axes(inserted, x.rank, "inserted_window_dims and input_batching_dims")
    kept = other_axes(x.rank, inserted)
    window_axes = node.axes("update_window_dims", updates.rank, len(kept))
    widths = {axis: updates.shape[own] for axis, own in zip(kept, window_axes)}
    check_fits(node, x, [widths.get(axis, 0) for axis in range(x.rank)])
    updates = transpose(node.g, updates, other_axes(updates.rank, window_axes) + window_axes)
    updates = node.conform(updates, (*batch, *widths.values()), "the shapes of the indices and the updates")
    return reshape(node.g, updates, (*batch, *(widths.get(axis, 1) for axis in range(x.rank))))


def _places(g: Builder, sizes: Shape, starts: Mapping[int, Value], grid: Shape) -> list[Value]:
    """An index into each of `sizes` for each element of `grid`: the batch, then the widths of a window."""
    first, places = len(grid) - len(sizes), []
    for axis, size in enumerate(sizes):
        place = g.iota(grid, first + axis)
        if axis in starts:
            start = reshape(g, g.coerce(starts[axis], DType.i64), (*grid[:first], *[1] * len(sizes)))
            place = g.where((start >= 0) & (start <= size - grid[first + axis]), start + place, -1)
        places.append(place)
    return places or [g.full(grid, 0)]


def _written(body: Body, x: Value, updates: Value, places: list[Value]) -> Value:
    node, g, (old,), (new,) = body.node, body.node.g, body.left, body.right
    combiners = _BOOL_COMBINERS if x.dtype.is_bool else _COMBINERS
    ops = body.plain_ops()
    if body.gives(0, new):
        combiner = "set"
    elif ops and ops[0] in combiners:
        combiner = combiners[ops[0]]
    elif not x.dtype.is_bool and body.gives(0, old - new):
        combiner, updates = "sum", -updates
    elif node.attribute("unique_indices", int, 0):
        combiner, (updates,) = "set", body.apply([g.lookup(x, places, "clamp")], [updates])
    else:
        node.refuse("unless indices are unique, the body must be one of set, +, -, *, max and min")

    def combine(x: Value, updates: Value) -> Value:
        return g.scatter(x, updates, places, combiner, "drop")

    return ordered(g, ops[0], combine, x, updates) if ops and node.shows_zero_signs else combine(x, updates)


@rule("stablehlo.scatter")
def scatter(node: HloNode, x: Value, indices: Value, updates: Value, *others: Value) -> Value:
    if others:
        node.refuse("a scatter into several operands at once is not supported")
    node.same_dtype(x, updates)
    g, body = node.g, Body(node, [x.dtype])
    batch, starts = window_starts(node, x, indices, _INDEX_ATTRIBUTES)
    x, updates = (g.coerce(value, body.dtypes[0]) for value in (x, _as_windows(node, x, updates, batch)))
    if 0 in x.shape + updates.shape:
        return x
    # The axes that every window covers need no index, and go last.
    whole = [a for a in range(x.rank) if a not in starts and updates.shape[len(batch) + a] == x.shape[a]]
    picked = other_axes(x.rank, whole)
    order = picked + whole
    x = transpose(g, x, order)
    updates = transpose(g, updates, [*range(len(batch)), *(len(batch) + axis for axis in order)])
    starts = {picked.index(axis): start for axis, start in starts.items()}
    places = _places(g, x.shape[: len(picked)], starts, updates.shape[: len(batch) + len(picked)])
    written = _written(body, x if picked else g.unsqueeze(x, 0), updates, places)
    return arrange(g, reshape(g, written, x.shape), order)


@rule("stablehlo.select_and_scatter")
def select_and_scatter(node: HloNode, x: Value, source: Value, init: Value) -> Value:
    """The gradient of pooling. Each window keeps its earlier element while the first region holds."""
    node.same_dtype(x, source, init)
    node.require(len(node.regions) == 2, "argument", "it needs two regions")
    g, keeps = node.g, Comparator(replace(node, regions=node.regions[:1]), [x.dtype])
    window, strides = node.numbers("window_dimensions", x.rank), node.numbers("window_strides", x.rank, 1)
    padding, area = node.numbers("padding", 2 * x.rank, 0), math.prod(window)

    def taps(value: Value, fill: int) -> Value:
        windows = g.windows(padded(g, value, fill, padding[::2], padding[1::2], ()), window, strides)
        windows = node.conform(
            windows, (*source.shape, *window), "the shapes of the source and of the windows"
        )
        return g.reshape(
            transpose(g, windows, [*range(x.rank, 2 * x.rank), *range(x.rank)]), (area, *source.shape)
        )

    def step(best: Value, place: Value, element: Value, at: Value) -> list[Value]:
        is_taken = (at >= 0) & ((place < 0) | ~keeps.apply([best], [element])[0])
        return [g.where(is_taken, element, best), g.where(is_taken, at, place)]

    rows = [taps(x, False), taps(g.reshape(g.iota([x.size]), x.shape), -1)]
    chosen = [g.full(source.shape, False, x.dtype), g.full(source.shape, -1)]
    if area > _MAX_UNROLLED:
        chosen = g.apply("scan", chosen, step, rows)
    for k in range(area if area <= _MAX_UNROLLED else 0):
        chosen = step(*chosen, *(g.squeeze(narrow(g, each, 0, k, 1), [0]) for each in rows))
    body = Body(replace(node, regions=node.regions[1:]), [x.dtype])
    start, source = g.coerce(init, body.dtypes[0], (x.size,)), g.coerce(source, body.dtypes[0])
    return g.reshape(_written(body, start, source, [chosen[1]]), x.shape)
