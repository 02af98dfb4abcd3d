"""Slices and gathers. A start that is data is clamped, so that the whole slice lies within the operand."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from opc.dialect.builder import Builder
from opc.dialect.ops.slicing import narrow
from opc.dialect.value import Value
from opc.frontends.stablehlo.shaping import arrange, other_axes, reshape, stretch, transpose
from opc.frontends.stablehlo.sizes import known_size
from opc.frontends.stablehlo.table import rule
from opc.frontends.stablehlo.walker import HloNode
from opc.shapes import dims, logic
from opc.shapes.dims import Shape, Size
from opc.shapes.dtypes import DType


def _clamped(g: Builder, start: Value, last: Size) -> Value:
    if start.dtype is DType.u64:
        start = g.minimum(start, dims.MAX_SIZE)
    return g.clip(g.coerce(start, DType.i64), 0, last)


def _known_starts(x: Value, starts: Mapping[int, Value], sizes: Shape) -> dict[int, Size]:
    """The clamped start on each axis where no data decides it."""
    found = {}
    for axis, start in starts.items():
        last = x.shape[axis] - sizes[axis]
        if (known := 0 if last == 0 else known_size(start)) is not None:
            found[axis] = dims.maximum(dims.minimum(known, last), 0)
    return found


def check_fits(node: HloNode, x: Value, sizes: Sequence[Size]) -> None:
    for axis, (size, count) in enumerate(zip(x.shape, sizes)):
        fits = logic.all_of(logic.at_least(count, 0), logic.at_least(size, count))
        node.require(fits, "bounds", f"a slice of size {count} does not fit in dim {axis} of size {size}")


def _take_slices(g: Builder, x: Value, starts: Mapping[int, Value], batch: Shape, sizes: Shape) -> Value:
    """One slice for each element of `starts`, which broadcast to `batch`. The shape is `batch + sizes`."""
    known = _known_starts(x, starts, sizes)
    picked = sorted(starts.keys() - known)
    viewed = other_axes(x.rank, picked)
    for axis in viewed:
        if sizes[axis] != x.shape[axis]:
            x = narrow(g, x, axis, known.get(axis, 0), sizes[axis])
    if not picked:
        return stretch(g, x, batch + sizes)
    # Where a slice is one element wide, the lookup's own clamp is the right one.
    wide = [axis for axis in picked if sizes[axis] != 1]
    grid = (*batch, *(sizes[axis] for axis in wide))
    indices = []
    for axis in picked:
        index = reshape(g, starts[axis], (*starts[axis].shape, *[1] * len(wide)))
        if axis in wide:
            index = _clamped(g, index, x.shape[axis] - sizes[axis]) + g.iota(
                grid, len(batch) + wide.index(axis)
            )
        indices.append(stretch(g, index, grid))
    slices = g.lookup(transpose(g, x, picked + viewed), indices, "clamp")
    return reshape(g, arrange(g, slices, [*range(-len(batch), 0), *wide, *viewed]), batch + sizes)


def _slice(
    node: HloNode, x: Value, starts: Sequence[Size], limits: Sequence[Size], steps: Sequence[Size]
) -> Value:
    g, counts = node.g, []
    for axis, (size, start, limit, step) in enumerate(zip(x.shape, starts, limits, steps)):
        node.require(logic.at_least(step, 1), "step", f"a stride must be positive, not {step}")
        inside = logic.all_of(
            logic.at_least(start, 0), logic.at_least(limit, start), logic.at_least(size, limit)
        )
        node.require(inside, "bounds", f"{start}:{limit} is not a range within dim {axis} of size {size}")
        counts.append(logic.as_size(dims.ceildiv(limit - start, step)))
    starts, steps = list(starts), list(steps)
    for axis, step in enumerate(steps):
        if not isinstance(step, int):
            x = g.gather(x, g.iota([counts[axis]]) * step + starts[axis], axis, mode="clamp")
            starts[axis], steps[axis] = 0, 1
    return g.strided(x, starts, counts, steps)


@rule("stablehlo.slice")
def static_slice(node: HloNode, x: Value) -> Value:
    return _slice(
        node, x, *(node.numbers(name, x.rank) for name in ("start_indices", "limit_indices", "strides"))
    )


@rule("stablehlo.real_dynamic_slice")
def real_dynamic_slice(node: HloNode, x: Value, starts: Value, limits: Value, steps: Value) -> Value:
    g, total = node.g, node.g.producer(limits)
    is_known = _follows_from_sizes(starts)
    if (g.depth or not is_known) and total and total.name == "add" and starts in total.tensors:
        # JAX's dynamic_slice of symbolic size: the limits are the starts plus the sizes.
        sizes = node.elements(total.tensors[total.tensors[0] is starts], "limit_indices", x.rank)
        if set(node.elements(steps, "strides", x.rank)) == {1}:
            check_fits(node, x, sizes)
            entries = _entries(g, starts)
            row = node.frame.rows.read(x, entries, sizes)
            return row or _take_slices(g, x, dict(enumerate(entries)), (), sizes)
    named = {"start_indices": starts, "limit_indices": limits, "strides": steps}
    return _slice(node, x, *(node.elements(value, name, x.rank) for name, value in named.items()))


def _follows_from_sizes(value: Value) -> bool:
    return value.type.values is not None and not any(map(logic.is_signed, value.type.values))


def _entries(g: Builder, vector: Value) -> list[Value]:
    return [g.reshape(narrow(g, vector, 0, position, 1), ()) for position in range(int(vector.size))]


def _check_starts(node: HloNode, x: Value, starts: Sequence[Value]) -> None:
    node.require(len(starts) == x.rank, "rank", f"it needs {x.rank} start indices, not {len(starts)}")
    for start in starts:
        is_index = start.rank == 0 and start.dtype.is_integer
        node.require(is_index, "dtype", f"a start index must be an integer of rank 0, not {start}")


@rule("stablehlo.dynamic_slice")
def dynamic_slice(node: HloNode, x: Value, *starts: Value) -> Value:
    _check_starts(node, x, starts)
    sizes = tuple(node.numbers("slice_sizes", x.rank))
    check_fits(node, x, sizes)
    return node.frame.rows.read(x, starts, sizes) or _take_slices(
        node.g, x, dict(enumerate(starts)), (), sizes
    )


@rule("stablehlo.dynamic_update_slice")
def dynamic_update_slice(node: HloNode, x: Value, update: Value, *starts: Value) -> Value:
    g = node.g
    node.same_dtype(x, update)
    node.require(update.rank == x.rank, "rank", f"the update {update} needs the rank of the operand {x}")
    _check_starts(node, x, starts)
    check_fits(node, x, update.shape)
    if len(known := _known_starts(x, dict(enumerate(starts)), update.shape)) == x.rank:
        stops = [known[axis] + count for axis, count in enumerate(update.shape)]
        result = g.update_slice(x, list(known.values()), stops, updates=update)
    else:
        result = g.dynamic_update_slice(x, update, starts)
    node.frame.rows.wrote(x, update, starts, result)
    return result


def window_starts(
    node: HloNode, x: Value, indices: Value, names: tuple[str, str, str]
) -> tuple[Shape, dict[int, Value]]:
    """The shape of the batch of windows of a gather or a scatter, and their starts along axes of `x`.

    `names` are those of the attributes for the indexed axes, and for the batching dims of `x` and `indices`.
    """
    g = node.g
    node.require(indices.dtype.is_integer, "dtype", f"indices must be integers, not {indices.dtype}")
    vector_axis = node.attribute("index_vector_dim", int, 0)
    message = f"index_vector_dim {vector_axis} is out of range for {indices}"
    node.require(0 <= vector_axis <= indices.rank, "axis", message)
    indices = reshape(g, indices, (*indices.shape, 1)) if vector_axis == indices.rank else indices
    batch_axes = other_axes(indices.rank, [vector_axis])
    batch = tuple(indices.shape[axis] for axis in batch_axes)

    indexed, paired = node.numbers(names[0]), node.numbers(names[1])
    node.check_axes(indexed + paired, x.rank, f"{names[0]} and {names[1]}")
    message = f"{names[0]} has {len(indexed)} entries, but an index has {indices.shape[vector_axis]}"
    node.require(logic.equal(len(indexed), indices.shape[vector_axis]), "size", message)
    starts = {
        axis: reshape(g, narrow(g, indices, vector_axis, position, 1) if len(indexed) > 1 else indices, batch)
        for position, axis in enumerate(indexed)
    }
    for axis, partner in zip(paired, node.axes(names[2], indices.rank, len(paired))):
        node.require(partner != vector_axis, "axis", "index_vector_dim cannot be a batching dim")
        message = f"the batching dims must agree, but are {x.shape[axis]} and {indices.shape[partner]}"
        node.require(logic.equal(x.shape[axis], indices.shape[partner]), "size", message)
        starts[axis] = g.iota(batch, batch_axes.index(partner))
    return batch, starts


def _gather(node: HloNode, x: Value, indices: Value, sizes: Shape) -> Value:
    g, names = node.g, ("start_index_map", "operand_batching_dims", "start_indices_batching_dims")
    check_fits(node, x, sizes)
    batch, starts = window_starts(node, x, indices, names)
    collapsed = node.numbers("collapsed_slice_dims") + node.numbers("operand_batching_dims")
    node.check_axes(collapsed, x.rank, "collapsed_slice_dims and operand_batching_dims")
    for axis in collapsed:
        message = f"the slice size of the collapsed dim {axis} must be 1, not {sizes[axis]}"
        node.require(logic.at_least(1, sizes[axis]), "size", message)
    kept = tuple(sizes[axis] for axis in other_axes(x.rank, collapsed))
    rank = len(batch) + len(kept)
    offset_axes = node.axes("offset_dims", rank, len(kept))
    node.require(offset_axes == sorted(offset_axes), "axis", f"offset_dims {offset_axes} must be sorted")
    if 0 in batch + kept:
        slices = g.full(batch + kept, False, x.dtype)
    else:
        sizes = tuple(1 if axis in collapsed else size for axis, size in enumerate(sizes))
        slices = reshape(g, _take_slices(g, x, starts, batch, sizes), batch + kept)
    return arrange(g, slices, other_axes(rank, offset_axes) + offset_axes)


@rule("stablehlo.gather")
def gather(node: HloNode, x: Value, indices: Value) -> Value:
    return _gather(node, x, indices, tuple(node.numbers("slice_sizes", x.rank)))


@rule("stablehlo.dynamic_gather")
def dynamic_gather(node: HloNode, x: Value, indices: Value, sizes: Value) -> Value:
    return _gather(node, x, indices, node.elements(sizes, "slice_sizes", x.rank))
