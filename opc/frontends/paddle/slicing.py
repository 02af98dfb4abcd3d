"""Reading and writing slices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from opc.dialect.ops.slicing import narrow
from opc.dialect.value import Value
from opc.frontends.mapping import OpNode
from opc.frontends.paddle.table import IntArray, op, sizes
from opc.shapes import dims, logic
from opc.shapes.dims import Size

_NO_BOUND: dict[Size, Size] = {2**31 - 1: dims.MAX_SIZE, -(2**31): -dims.MAX_SIZE - 1}
"""How Paddle writes a missing bound, and one that is beyond a symbolic dim too."""
Bounds = tuple[list[Size], list[Size]]


def _bounds(
    node: OpNode, x: Value, starts: IntArray, ends: IntArray, axes: list[int], picked: Sequence[int]
) -> Bounds:
    """On the `picked` axes the slice is one element, which an index gave. That must exist."""
    first, last = ([_NO_BOUND.get(entry, entry) for entry in sizes(side)] for side in (starts, ends))
    node.require(
        len(first) == len(last) == len(axes), "argument", "starts, ends and axes must be equally long"
    )
    for k, (axis, index) in enumerate(zip(axes, first)):
        if axis in picked:
            length = x.shape[node.axis(axis, x.rank)]
            inside = logic.all_of(logic.at_least(index, -length), logic.less(index, length))
            node.require(inside, "index", f"index {index} is out of range for dim {axis} of size {length}")
            first[k] = logic.where(logic.less(index, 0), index + length, index)
            last[k] = first[k] + 1
    return first, last


def _sliced(
    node: OpNode, x: Value, bounds: Bounds, steps: IntArray | None, axes: list[int], picked: Sequence[int]
) -> Value:
    """A picked axis is narrowed first, which shows that its size is 1 whatever the index."""
    first, last = map(list, bounds)
    for k, axis in enumerate(axes):
        if axis in picked:
            x = narrow(node.g, x, node.axis(axis, x.rank), first[k], 1)
            first[k], last[k] = 0, 1
    return node.g.slice(x, first, last, steps, axes)


@op("slice strided_slice")
def slice_(
    node: OpNode,
    x: Value,
    starts: IntArray,
    ends: IntArray,
    strides: IntArray | None = None,
    *,
    axes: list[int],
    infer_flags: list[int] | None = None,
    decrease_axis: list[int] | None = None,
    ends_at_first: list[int] | None = None,
) -> Value:
    """For the entries `ends_at_first`, an end before the first element is that element, as in Paddle 2."""
    picked = decrease_axis or []
    if ends_at_first:
        least = {k: -x.shape[node.axis(axes[k], x.rank)] for k in ends_at_first}
        ends = cast(Any, [dims.maximum(end, least.get(k, end)) for k, end in enumerate(sizes(ends))])
    if picked == axes and (index := _data_index(node, starts)):
        return node.g.gather(x, index, axes[0])
    y = _sliced(node, x, _bounds(node, x, starts, ends, axes, picked), strides, axes, picked)
    return node.g.squeeze(y, picked) if picked else y


def _data_index(node: OpNode, starts: IntArray) -> Value | None:
    """One index that is computed from data, as in `x[x.argmax()]`."""
    index = starts[0] if isinstance(starts, list) and len(starts) == 1 else starts
    is_data = isinstance(index, Value) and index.type.values is None and index.size == 1
    return node.g.reshape(index, ()) if is_data else None


@op("set_value_with_tensor")
def set_value_with_tensor(
    node: OpNode,
    x: Value,
    values: Value,
    starts: IntArray,
    ends: IntArray,
    steps: IntArray,
    axes: list[int],
    decrease_axes: list[int],
    none_axes: list[int],
) -> Value:
    g, bounds = node.g, _bounds(node, x, starts, ends, axes, decrease_axes)
    target = _sliced(node, x, bounds, steps, axes, decrease_axes)
    seen = g.unsqueeze(g.squeeze(target, decrease_axes), none_axes).shape
    while values.rank > len(seen) and values.shape[0] == 1:
        values = g.squeeze(values, [0])
    part = g.reshape(g.broadcast_to(values, seen), target.shape)
    return g.update_slice(x, *bounds, steps=steps, axes=axes, updates=part)


@op("set_value")
def set_value(
    node: OpNode,
    x: Value,
    starts: IntArray,
    ends: IntArray,
    steps: IntArray,
    axes: list[int],
    decrease_axes: list[int],
    none_axes: list[int],
    shape: list[int],
    values: list[float],
) -> Value:
    given = node.g.constant(np.array(values, np.float64), x.dtype, shape)
    return set_value_with_tensor(node, x, given, starts, ends, steps, axes, decrease_axes, none_axes)


@op("crop")
def crop(node: OpNode, x: Value, shape: IntArray, offsets: IntArray) -> Value:
    starts, wanted = sizes(offsets) or (0,) * x.rank, sizes(shape)
    node.require(len(starts) == len(wanted) == x.rank, "rank", f"shape and offsets need {x.rank} entries")
    counts = [whole - start if count == -1 else count for whole, start, count in zip(x.shape, starts, wanted)]
    return node.g.strided(x, starts, counts, [1] * x.rank)
