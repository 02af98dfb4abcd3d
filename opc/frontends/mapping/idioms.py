"""Short formulas that more than one source has an op for. Axes count from the front."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from opc.dialect.builder import Builder
from opc.dialect.ops.linalg import adjoint, transposed
from opc.dialect.ops.reshape import move_axis as move_axis
from opc.dialect.ops.slicing import narrow, with_size
from opc.dialect.ops.windowed import Sweep
from opc.dialect.value import Unknown, Value
from opc.frontends.mapping.node import OpNode
from opc.shapes import dims, logic
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType
from opc.shapes.types import show_shape


def swap_axes(g: Builder, x: Value, first: int, second: int) -> Value:
    order = list(range(x.rank))
    order[first], order[second] = order[second], order[first]
    return g.transpose(x, order)


def flatten(node: OpNode, x: Value, first: int = 0, last: int = -1) -> Value:
    """Merges the axes from `first` to `last`. Rank 0 gives one element."""
    first, last = node.axis(first, x.rank or 1), node.axis(last, x.rank or 1)
    node.require(first <= last, "axis", f"the first axis, {first}, comes after the last, {last}")
    merged = dims.product(x.shape[first : last + 1])
    return node.g.reshape(x, (*x.shape[:first], merged, *x.shape[last + 1 :]))


def split(node: OpNode, x: Value, axis: int, sizes: Sequence[Size]) -> list[Value]:
    message = f"the parts {list(sizes)} must add up to the {x.shape[axis]} elements of dim {axis}"
    node.require(logic.equal(dims.total(sizes), x.shape[axis]), "size", message)
    parts, start = [], dims.total(())
    for size in sizes:
        parts.append(narrow(node.g, x, axis, start, size))
        start += size
    return parts


def unstack(node: OpNode, x: Value, axis: int, count: int) -> list[Value]:
    return [node.g.squeeze(part, [axis]) for part in split(node, x, axis, [1] * count)]


def triangle(node: OpNode, x: Value, diagonal: Any, is_upper: bool) -> Value:
    node.require(x.rank >= 2, "rank", f"it needs a matrix, not {x}")
    g = node.g
    above = g.iota(x.shape[-2:], 1) - g.iota(x.shape[-2:], 0)
    return g.where(above >= diagonal if is_upper else above <= diagonal, x, g.full((), 0, x.dtype))


def eye(g: Builder, shape: Sequence[Size], dtype: DType, offset: int = 0) -> Value:
    return g.cast(g.equal(g.iota(shape, 1) - g.iota(shape, 0), offset), dtype)


def diagonal_indices(
    node: OpNode, x: Value, offset: int, first: int, second: int
) -> tuple[list[int], list[Value]]:
    """The order of axes that puts the two in front, and the indices along them."""
    pair = [node.axis(first, x.rank), node.axis(second, x.rank)]
    node.require(pair[0] != pair[1], "axis", "the two axes must differ")
    starts = max(-offset, 0), max(offset, 0)
    length = dims.maximum(dims.minimum(*(x.shape[axis] - start for axis, start in zip(pair, starts))), 0)
    order = pair + [axis for axis in range(x.rank) if axis not in pair]
    return order, [node.g.iota([length]) + start for start in starts]


def diagonal(node: OpNode, x: Value, offset: int, first: int, second: int) -> Value:
    order, indices = diagonal_indices(node, x, offset, first, second)
    return move_axis(node.g, node.g.lookup(node.g.transpose(x, order), indices, "clamp"), 0, x.rank - 2)


def roll(node: OpNode, x: Value, shifts: Sequence[Size], axes: Sequence[int]) -> Value:
    """With no axes, it rolls the flat tensor."""
    g = node.g
    node.require(len(shifts) == (len(axes) or 1), "argument", "it needs one shift for each axis")
    if not axes:
        return g.reshape(roll(node, g.reshape(x, [x.size]), shifts, [0]), x.shape)
    for shift, named in zip(shifts, axes):
        axis = node.axis(named, x.rank)
        x = g.gather(x, (g.iota([x.shape[axis]]) - shift) % x.shape[axis], axis, mode="clamp")
    return x


def repeat_each(g: Builder, x: Value, axis: int, count: Size) -> Value:
    copies = g.broadcast_to(g.unsqueeze(x, axis + 1), (*x.shape[: axis + 1], count, *x.shape[axis + 1 :]))
    return g.reshape(copies, with_size(x.shape, axis, x.shape[axis] * count))


def along(node: OpNode, x: Value, axis: int) -> tuple[Value, int]:
    """A tensor of rank 0 has one element along axis 0."""
    return x if x.rank else node.g.reshape(x, [1]), node.axis(axis, x.rank or 1)


def running(g: Builder, name: str, x: Value, axis: Any, exclusive: bool, reverse: bool) -> Value:
    """`cumsum` or `cumprod`, in the type of `x`. An exclusive one leaves out each element's own term."""
    if exclusive:
        low, high = ([-1], [1]) if reverse else ([1], [-1])
        x = g.pad(x, low, high, int(name == "cumprod"), axes=axis)
    result: Value = g.apply(name, x, axis, reverse, x.dtype)
    return result


def top(node: OpNode, x: Value, count: Size, axis: int, largest: bool) -> tuple[Value, Value]:
    """The `count` largest or least elements along `axis`, in order, and their indices."""
    g = node.g
    message = f"it cannot take {count} of the {x.shape[axis]} elements of dim {axis}"
    node.require(logic.at_least(x.shape[axis], count), "size", message)
    indices = narrow(g, g.argsort(x, axis, largest), axis, 0, count)
    return g.take_along_axis(x, indices, axis, mode="clamp"), indices


def true_indices(node: OpNode, mask: Value) -> list[Value]:
    """For each axis, the indices of the elements that are not zero."""
    return unstack(node, node.g.nonzero(mask), 1, mask.rank)


def without_masks(node: OpNode, x: Value, indices: Sequence[Value | None]) -> list[Value | None]:
    """NumPy's rule: a mask stands for one index on each of the axes that it covers."""
    plain: list[Value | None] = []
    for index in indices:
        if index is None or index.dtype not in (DType.bool, DType.u8):
            plain.append(index)
            continue
        sizes = x.shape[len(plain) : len(plain) + index.rank]
        fits = logic.all_of(int(len(sizes) == index.rank > 0), *map(logic.equal, sizes, index.shape))
        node.require(fits, "size", f"the mask {index} does not fit {x} at axis {len(plain)}")
        plain += true_indices(node, index)
    return plain


def masked_select(g: Builder, x: Value, mask: Value) -> Value:
    if x.shape != mask.shape:
        x, mask = g.apply("broadcast_arrays", x, mask)
    return g.compress(x, mask if mask.rank == 1 else g.reshape(mask, [mask.size]))


def along_axis(g: Builder, indices: Value, axis: int) -> list[Value]:
    """Indices for `lookup` and `scatter` that keep each element's own place on the other axes."""
    return [indices if k == axis else g.iota(indices.shape, k) for k in range(indices.rank)]


def vector_norm(g: Builder, x: Value, order: float, axes: Sequence[int], keepdims: bool) -> Value:
    wide = abs(g.coerce(x, x.dtype.wide))
    if math.isinf(order):
        norm = g.apply("max" if order > 0 else "min", wide, axes, keepdims)
    elif order in (0, 1):
        norm = g.sum(wide if order else g.cast(g.not_equal(wide, 0), wide.dtype), axes, keepdims)
    else:
        total = g.sum(wide**order, axes, keepdims)
        norm = g.sqrt(total) if order == 2 else total ** (1 / order)
    return g.coerce(norm, x.dtype.real)


def softplus(g: Builder, x: Value, beta: float, threshold: float) -> Value:
    """Above the threshold it is `x` itself."""
    scaled = g.coerce(x, x.dtype.wide) * beta
    return g.where(scaled > threshold, x, g.coerce(g.softplus(scaled) / beta, x.dtype))


def sliding(sweeps: Sequence[Sweep]) -> dict[str, Any]:
    """The arguments that convolutions and pools share."""
    strides, dilations, lows, highs = zip(*((s.stride, s.dilation, s.low, s.high) for s in sweeps))
    return {"strides": strides, "padding": lows + highs, "dilations": dilations}


def pixel_shuffle(g: Builder, x: Value, factor: int, depth_last: bool = False) -> Value:
    """Spreads channels over blocks of pixels. With `depth_last`, the place in a block is the major index."""
    *batch, channels, height, width = x.shape
    depth, k = dims.floordiv(channels, factor * factor), len(batch)
    parts = (factor, factor, depth) if depth_last else (depth, factor, factor)
    order = (2, 3, 0, 4, 1) if depth_last else (0, 3, 1, 4, 2)
    blocks = g.transpose(g.reshape(x, (*batch, *parts, height, width)), [*range(k), *(k + a for a in order)])
    return g.reshape(blocks, (*batch, depth, height * factor, width * factor))


def pixel_unshuffle(g: Builder, x: Value, factor: int, depth_last: bool = False) -> Value:
    batch, depth, height, width = *x.shape[:2], x.shape[2] // factor, x.shape[3] // factor
    blocks = g.reshape(x, (batch, depth, height, factor, width, factor))
    blocks = g.transpose(blocks, (0, 3, 5, 1, 2, 4) if depth_last else (0, 1, 3, 5, 2, 4))
    return g.reshape(blocks, (batch, depth * factor * factor, height, width))


def scaled(g: Builder, size: Size, factor: float, real: DType = DType.f64, finest: int = 256) -> Size:
    """`size * factor`, rounded down. It stays symbolic if the factor is a fraction of at most `finest`.
    Otherwise the product rounds in the type `real`, so each size is compiled apart, unless it is data."""
    above, below = float(factor).as_integer_ratio()
    if below <= finest:
        return size * above // below
    if isinstance(size, int):
        return int(real.dtype.type(size) * real.dtype.type(factor))
    if not any(variable.name in g.symbols for variable in dims.variables(size)):
        raise Unknown
    product = g.cast(g.full((), size, DType.i64), real) * g.full((), factor, real)
    return g.read(g.cast(product, DType.i64), "scaled0", dims.MAX_SIZE)


def extreme_number(g: Builder, x: Value, y: Value, is_max: bool) -> Value:
    """C's `fmax` or `fmin`, which pass over a NaN."""
    return g.where(g.isnan(x), y, g.where(g.isnan(y), x, g.maximum(x, y) if is_max else g.minimum(x, y)))


def round_to(g: Builder, x: Value, decimals: int) -> Value:
    wide, factor = g.coerce(x, x.dtype.wide), 10.0 ** abs(decimals)
    rounded = g.round(wide * factor) / factor if decimals >= 0 else g.round(wide / factor) * factor
    return g.coerce(rounded, x.dtype)


def round_half_away(g: Builder, x: Value) -> Value:
    """Adding 0.5 first would round the float just below 0.5 up."""
    whole = g.trunc(x)
    return g.where(abs(x - whole) >= 0.5, whole + g.copysign(1, x), whole)


def from_front_only(g: Builder, indices: Value) -> Value:
    """For ops in which a negative index does not count from the end: it becomes one that fails."""
    wide = g.coerce(indices, DType.i64) if indices.dtype.is_integer else indices
    return g.where(wide < 0, wide - dims.MAX_SIZE, wide)


def one_hot(g: Builder, indices: Value, classes: Size, dtype: DType) -> Value:
    checked = g.gather(g.iota([classes]), from_front_only(g, indices))
    return g.cast(g.equal(g.unsqueeze(checked, -1), g.iota([classes])), dtype)


def shrinking(g: Builder, old: Size, new: Size, factor: float | None, dtype: DType) -> tuple[Value, Size]:
    """The `stretch` and the `reach` of `antialias`, for resizing by `factor` or else by the sizes."""
    if factor:
        return g.full((), 1 / factor, dtype), math.ceil(1 / factor)
    return g.divide(g.full((), old, dtype), new), dims.maximum(dims.ceildiv(old, dims.maximum(new, 1)), 1)


def placed_in_planes(
    g: Builder, x: Value, places: Value, shape: Sequence[Size], count: int, combiner: str
) -> Value:
    """Zeros of `shape`, with each element of `x` at its flat place in the last `count` axes: unpooling."""
    planes = dims.product(shape[:-count])
    rows = (planes, dims.product(x.shape[x.rank - count :]))
    indices = [g.iota(rows), from_front_only(g, g.reshape(places, rows))]
    zeros = g.full((planes, dims.product(shape[-count:])), 0, x.dtype)
    return g.reshape(g.scatter(zeros, g.reshape(x, rows), indices, combiner), shape)


def triangular_solve(
    node: OpNode,
    a: Value,
    b: Value,
    lower: bool,
    unit_diagonal: bool,
    is_left: bool = True,
    transposes: bool = False,
    conjugates: bool = False,
) -> Value:
    """BLAS's `trsm`: `a` may be transposed and conjugated first, and may stand right of the unknown."""
    node.require(min(a.rank, b.rank) >= 2, "rank", f"it takes matrices, not {a} and {b}")
    g = node.g
    a = g.conj(a) if conjugates else a
    if transposes == is_left:
        a, lower = transposed(g, a), not lower
    x = g.triangular_solve(a, b if is_left else transposed(g, b), lower, unit_diagonal)
    return x if is_left else transposed(g, x)


def cholesky(node: OpNode, a: Value, lower: bool) -> Value:
    node.require(a.rank >= 2, "rank", f"it takes matrices, not {a}")
    return node.g.cholesky(a) if lower else adjoint(node.g, node.g.cholesky(adjoint(node.g, a)))


def first_failure(g: Builder, fails: Value) -> Value:
    """LAPACK's `info`: the first column that fails, counted from 1, or else 0."""
    count = fails.shape[-1]
    first = g.reduce(g.where(fails, g.iota([count]), count), "min", [-1])
    return g.cast(g.where(first < count, first + 1, 0), DType.i32)


def affine_grid(node: OpNode, theta: Value, sizes: Sequence[Size], align_corners: bool) -> Value:
    """The grid for `grid_sample` that moves images of the shape `sizes` by the matrices `theta`."""
    g = node.g
    node.require(len(sizes) in (4, 5), "rank", f"size needs 4 or 5 entries, not {len(sizes)}")
    space, dtype = sizes[2:], theta.dtype.wide
    wanted = (sizes[0], len(space), len(space) + 1)
    fits = logic.all_of(int(theta.rank == 3), *map(logic.equal, theta.shape, wanted))
    node.require(fits, "size", f"theta needs the shape {show_shape(wanted)}, but is {theta}")
    point = [g.full(space, 1, dtype)]
    for axis, count in enumerate(space):
        doubled = g.iota(space, axis, dtype) * 2
        point.insert(
            0, (doubled / dims.maximum(count - 1, 1) if align_corners else (doubled + 1) / count) - 1
        )
    grid = g.einsum([g.stack(point, -1), g.coerce(theta, dtype)], "...j,nij->n...i")
    return g.coerce(grid, theta.dtype)
