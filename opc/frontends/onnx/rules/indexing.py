"""Picking, cutting, padding and scattering."""

from __future__ import annotations

from opc.dialect.ops.slicing import narrow, with_size
from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, idioms
from opc.frontends.onnx.rules.table import (
    Integers,
    cast,
    direct,
    exact_rank,
    min_rank,
    one_of,
    rule,
    scalar,
    unless_empty,
)
from opc.shapes import dims, logic
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType
from opc.shapes.types import show_shape

_COMBINERS = {"none": "set", "add": "sum", "mul": "prod", "max": "max", "min": "min"}

direct("Gather", "gather")


def _along_axis(node: OpNode, x: Value, indices: Value, axis: int) -> list[Value]:
    """An index for each axis. Unlike in NumPy the other axes do not broadcast, and may be shorter."""
    exact_rank(node, indices, x.rank, "indices")
    axis = node.axis(axis, x.rank)
    for k, (count, size) in enumerate(zip(indices.shape, x.shape)):
        if k != axis:
            node.require(
                logic.at_least(size, count), "size", f"dim {k} of indices {indices} exceeds that of {x}"
            )
    return idioms.along_axis(node.g, indices, axis)


def _coordinates(node: OpNode, x: Value, indices: Value, batch_dims: int = 0) -> list[Value]:
    """The last axis of `indices`, taken apart."""
    min_rank(node, indices, 1)
    (depth,) = node.fixed(indices.shape[-1:])
    fits = 0 <= batch_dims < indices.rank and depth <= x.rank - batch_dims
    node.require(fits, "rank", f"indices {indices} do not fit {x} with {batch_dims} batch dims")
    g, shape = node.g, indices.shape[:-1]
    for axis in range(batch_dims):
        node.require(
            logic.equal(x.shape[axis], shape[axis]), "size", f"{x} and {indices} differ in dim {axis}"
        )
    columns = idioms.unstack(node, indices, len(shape), depth)
    return [*(g.iota(shape, axis) for axis in range(batch_dims)), *columns]


@rule("GatherElements")
def _gather_elements(node: OpNode, x: Value, indices: Value, *, axis: int) -> Value:
    return node.g.lookup(x, _along_axis(node, x, indices, axis))


@rule("GatherND")
def _gather_nd(node: OpNode, x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    coordinates = _coordinates(node, x, indices, batch_dims)
    node.require(len(coordinates) > batch_dims, "rank", f"the last dim of indices {indices} cannot be 0")
    return node.g.lookup(x, coordinates)


def _scatter(node: OpNode, x: Value, indices: list[Value], updates: Value, reduction: str) -> Value:
    one_of(node, "reduction", reduction, *_COMBINERS, "mean")
    shape = indices[-1].shape + x.shape[len(indices) :]
    fits = logic.all_of(int(updates.rank == len(shape)), *map(logic.equal, updates.shape, shape))
    node.require(fits, "size", f"updates need the shape {show_shape(shape)}, but are {updates}")
    g = node.g
    if reduction != "mean":
        return g.scatter(x, updates, indices, _COMBINERS[reduction])
    wide = DType.f64 if x.dtype.is_float else DType.u64 if x.dtype.is_unsigned else DType.i64
    total = g.scatter(cast(node, x, wide), cast(node, updates, wide), indices, "sum")
    count = g.scatter(g.full(x.shape, 1, wide), 1, indices, "sum")
    return cast(node, total / count if wide.is_float else total // count, x.dtype)


@rule("Scatter", "ScatterElements")
def _scatter_elements(
    node: OpNode, x: Value, indices: Value, updates: Value, *, axis: int, reduction: str = "none"
) -> Value:
    return _scatter(node, x, _along_axis(node, x, indices, axis), updates, reduction)


@rule("ScatterND")
def _scatter_nd(node: OpNode, x: Value, indices: Value, updates: Value, *, reduction: str = "none") -> Value:
    if coordinates := _coordinates(node, x, indices):
        return _scatter(node, x, coordinates, updates, reduction)
    # An index with no entries names the whole tensor.
    g = node.g
    return g.squeeze(
        _scatter(node, g.unsqueeze(x, 0), [g.full(indices.shape[:-1], 0)], updates, reduction), 0
    )


@rule("TensorScatter")
def _tensor_scatter(
    node: OpNode,
    cache: Value,
    updates: Value,
    starts: Value | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Value:
    one_of(node, "mode", mode, "linear", "circular")
    exact_rank(node, updates, cache.rank, "update")
    g, axis = node.g, node.axis(axis, cache.rank)
    node.require(axis > 0, "axis", "the axis cannot be that of the batch")
    fits = logic.all_of(*map(logic.equal, with_size(updates.shape, axis, cache.shape[axis]), cache.shape))
    fits = logic.all_of(fits, logic.at_least(cache.shape[axis], updates.shape[axis]))
    node.require(fits, "size", f"the update {updates} does not fit the cache {cache}")
    *outer, places = (g.iota(updates.shape[: axis + 1], k) for k in range(axis + 1))
    if starts is not None:
        places += g.reshape(starts, (cache.shape[0], *[1] * axis))
    places = places % cache.shape[axis] if mode == "circular" else idioms.from_front_only(g, places)
    return g.scatter(cache, updates, [*outer, places])


@rule("Slice", reads=("starts", "ends", "axes", "steps"))
def _slice(
    node: OpNode,
    x: Value,
    starts: Integers,
    ends: Integers,
    axes: Integers | None = None,
    steps: Value | None = None,
) -> Value:
    if steps is None or min(node.integers(steps), default=1) >= 0:
        return node.g.slice(x, starts, ends, steps, axes)
    # Going backwards, a start before the first element is the first element. In Python it selects nothing.
    firsts = list(node.sizes(starts))
    named = range(len(firsts)) if axes is None else node.integers(axes)
    for k, (first, axis, step) in enumerate(zip(firsts, named, node.integers(steps))):
        if step < 0 and not dims.nonnegative(first + 1):
            firsts[k] = dims.maximum(first, -x.shape[node.axis(axis, x.rank)])
    return node.g.slice(x, firsts, ends, steps, axes)


@rule("Split", reads=("split",))
def _split(
    node: OpNode, x: Value, split: Integers | None = None, *, axis: int, num_outputs: int | None = None
) -> list[Value]:
    axis, count = node.axis(axis, x.rank), node.call.count
    size = x.shape[axis]
    node.require(
        num_outputs in (None, count), "attribute", f"num_outputs is {num_outputs}, but it has {count} outputs"
    )
    if node.call.version >= 18:
        node.require(
            (split is None) != (num_outputs is None),
            "argument",
            "it needs exactly one of split and num_outputs",
        )
    lengths: list[Size]
    if split is not None:
        lengths = list(node.sizes(split))
        node.require(
            len(lengths) == count, "argument", f"split has {len(lengths)} entries for {count} outputs"
        )
    elif num_outputs:
        chunk = dims.ceildiv(size, count)
        lengths = [*[chunk] * (count - 1), size - chunk * (count - 1)]
    else:
        lengths = [size // count] * count
    fits = logic.all_of(logic.equal(dims.total(lengths), size), *(logic.at_least(n, 0) for n in lengths))
    node.require(fits, "size", f"dim {axis} of {x} cannot be split into {show_shape(tuple(lengths))}")
    return idioms.split(node, x, axis, lengths)


@rule("Pad", reads=("pads", "axes"))
def _pad(
    node: OpNode,
    x: Value,
    pads: Integers,
    value: Value | float | None = None,
    axes: Value | None = None,
    *,
    mode: str,
) -> Value:
    one_of(node, "mode", mode, "constant", "reflect", "edge", "wrap")
    amounts = node.sizes(pads)
    named = range(x.rank) if axes is None else node.integers(axes)
    count = len(named)
    node.require(len(amounts) == 2 * count, "rank", f"pads needs {2 * count} entries, not {len(amounts)}")
    g, fill = node.g, False if unless_empty(value) is None else value
    if mode != "constant" and not all(map(dims.nonnegative, amounts)):
        # What is cut off is not repeated.
        cuts = [min(amount, 0) for amount in node.fixed(amounts)]
        x = g.pad(x, cuts[:count], cuts[count:], False, axes=named) if any(cuts) else x
        amounts = tuple(amount - cut for amount, cut in zip(amounts, cuts))
    return g.pad(x, amounts[:count], amounts[count:], fill, mode, axes=named)


@rule("TopK", reads=("k",))
def _top_k(
    node: OpNode, x: Value, k: Value | int, *, axis: int, largest: int = 1, sorted: int = 1
) -> tuple[Value, Value]:
    counts = node.sizes([k] if isinstance(k, int) else k)
    node.require(len(counts) == 1, "argument", f"K needs one element, but is {k}")
    node.require(logic.at_least(counts[0], 0), "size", f"K cannot be negative, but is {counts[0]}")
    return idioms.top(node, x, counts[0], node.axis(axis, x.rank), bool(largest))


@rule("OneHot", reads=("depth",))
def _one_hot(node: OpNode, indices: Value, depth: Value, values: Value, *, axis: int) -> Value:
    g, axis = node.g, node.axis(axis, indices.rank + 1)
    node.require(logic.equal(depth.size, 1), "scalar", f"depth needs one element, but is {depth}")
    node.require(
        logic.equal(values.size, 2) if values.rank == 1 else 0,
        "size",
        f"values needs two elements, but is {values}",
    )
    count = node.sizes(depth)[0] if depth.dtype.is_integer else int(node.array(depth).item())
    wanted = g.unsqueeze(cast(node, indices, DType.i64), axis)
    position = g.iota(with_size(wanted.shape, axis, count), axis)
    off, on = (scalar(node, narrow(g, values, 0, k, 1)) for k in (0, 1))
    return g.where(g.equal(position, g.where(wanted < 0, wanted + count, wanted)), on, off)


@rule("ReverseSequence")
def _reverse_sequence(node: OpNode, x: Value, lengths: Value, *, batch_axis: int, time_axis: int) -> Value:
    min_rank(node, x, 2)
    exact_rank(node, lengths, 1, "sequence_lens")
    one_of(node, "batch_axis and time_axis", (batch_axis, time_axis), (0, 1), (1, 0))
    g, steps = node.g, x.shape[time_axis]
    g.check((lengths >= 0) & (lengths <= steps), "each length must lie within the time axis")
    time, lengths = (
        g.iota(x.shape[:2], time_axis),
        g.unsqueeze(g.broadcast_to(lengths, [x.shape[batch_axis]]), time_axis),
    )
    sources = g.where(time < lengths, lengths - 1 - time, time)
    return g.lookup(x, idioms.along_axis(g, sources, time_axis), "clamp")
