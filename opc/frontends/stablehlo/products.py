"""Dot products and convolutions."""

from __future__ import annotations

import re
from collections.abc import Sequence

from opc.dialect.value import Value
from opc.frontends.stablehlo.movement import padded
from opc.frontends.stablehlo.shaping import arrange, other_axes, reshape, transpose
from opc.frontends.stablehlo.table import rule
from opc.frontends.stablehlo.walker import HloNode
from opc.shapes import dims, dtypes, logic
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType


def _widened(node: HloNode, x: Value, y: Value) -> tuple[Value, Value]:
    """The operands in the type of the sums: the result's, unless that would round them."""
    result = node.result.dtype
    floats = [dtype for dtype in (x.dtype, y.dtype) if dtype.is_inexact]
    dtype = dtypes.promote([result, *floats], floats_win=True)
    return node.g.coerce(x, dtype), node.g.coerce(y, dtype)


def _contract(
    node: HloNode, x: Value, y: Value, batch: Sequence[list[int]], inner: Sequence[list[int]]
) -> Value:
    """`batch` and `inner` hold the axes of `x`, then those of `y`."""
    g, (x, y) = node.g, _widened(node, x, y)
    for operand, side, name in ((x, 0, "lhs"), (y, 1, "rhs")):
        node.check_axes(
            batch[side] + inner[side], operand.rank, f"the batching and contracting dims of {name}"
        )
    shape = list(y.shape)
    for (left, right), what in ((batch, "batching"), (inner, "contracting")):
        node.require(
            len(left) == len(right), "rank", f"the {what} dims {left} and {right} must be equally many"
        )
        for i, j in zip(left, right):
            message = f"{what} dim {i} of lhs {x} is {x.shape[i]}, but dim {j} of rhs {y} is {y.shape[j]}"
            node.require(logic.equal(x.shape[i], y.shape[j]), "size", message)
            shape[j] = x.shape[i]
    y = node.conform(y, tuple(shape), "the sizes of lhs and rhs")
    x = transpose(g, x, batch[0] + other_axes(x.rank, batch[0], inner[0]) + inner[0])
    y = transpose(g, y, batch[1] + inner[1] + other_axes(y.rank, batch[1], inner[1]))
    return g.coerce(g.contract(x, y, batch=len(batch[0]), inner=len(inner[0])), node.result.dtype)


@rule("stablehlo.dot")
def dot(node: HloNode, x: Value, y: Value) -> Value:
    node.require({x.rank, y.rank} <= {1, 2}, "rank", f"it takes vectors and matrices, not {x} and {y}")
    return _contract(node, x, y, ([], []), ([x.rank - 1], [0]))


def _rounded_for_algorithm(node: HloNode, x: Value, y: Value) -> tuple[Value, Value]:
    """An algorithm names the types that the operands are rounded to."""
    if not (text := node.attribute("algorithm", str, "")):
        return x, y
    fields = dict(re.findall(r"(\w+)\s*=\s*(\w+)", text))
    names = [fields.get(key, "") for key in ("lhs_precision_type", "rhs_precision_type", "accumulation_type")]
    counts = {
        fields.get(key) for key in ("lhs_component_count", "rhs_component_count", "num_primitive_operations")
    }
    if counts != {"1"} or not set(names) <= {"f16", "bf16", "f32", "f64"}:
        hint = "leave the algorithm out, or choose one that multiplies once in f16, bf16, f32 or f64"
        node.refuse(f"the algorithm {' '.join(text.split())} is not supported", hint)
    g, (left, right, total) = node.g, map(dtypes.as_dtype, names)
    return g.coerce(g.coerce(x, left), total), g.coerce(g.coerce(y, right), total)


@rule("stablehlo.dot_general")
def dot_general(node: HloNode, x: Value, y: Value) -> Value:
    batch, inner = (
        [node.numbers(f"{side}_{kind}_dimensions") for side in ("lhs", "rhs")]
        for kind in ("batching", "contracting")
    )
    return _contract(node, *_rounded_for_algorithm(node, x, y), batch, inner)


def _layouts(node: HloNode, rank: int) -> list[list[int]]:
    """The axes of the input, the kernel and the result, each in the order that `opc.conv` has them."""
    text = node.attribute("dimension_numbers", str)
    layouts = [re.findall(r"\w+", part) for part in re.findall(r"\[([^\]]*)\]", text)]
    orders = [[*letters, *map(str, range(rank - 2))] for letters in ("bf", "oi", "bf")]
    is_valid = list(map(sorted, layouts)) == list(map(sorted, orders))
    node.require(is_valid, "axis", f"{text} does not name each axis of operands of rank {rank} once")
    return [[layout.index(label) for label in order] for layout, order in zip(layouts, orders)]


def _convolve(node: HloNode, x: Value, kernel: Value, padding: Sequence[Size]) -> Value:
    g, count = node.g, x.rank - 2
    strides, spreads, dilations = (
        node.numbers(name, count, 1) for name in ("window_strides", "lhs_dilation", "rhs_dilation")
    )
    groups, batch_groups = (node.attribute(f"{kind}_group_count", int, 1) for kind in ("feature", "batch"))
    is_positive = min(*strides, *spreads, *dilations, groups, batch_groups) > 0
    node.require(is_positive, "step", "strides, dilations and group counts must be positive")
    node.require(1 in (groups, batch_groups), "groups", "it cannot have both feature groups and batch groups")
    layouts = _layouts(node, x.rank)
    x, kernel = (transpose(g, value, layout) for value, layout in zip(_widened(node, x, kernel), layouts))
    message = (
        f"the input has {x.shape[1]} features, but the kernel takes {groups} groups of {kernel.shape[1]}"
    )
    node.require(logic.equal(x.shape[1], groups * kernel.shape[1]), "size", message)
    if batch_groups > 1:
        batch, features, *space = x.shape
        node.require(
            logic.equal(batch % batch_groups, 0),
            "groups",
            f"a batch of {batch} cannot form {batch_groups} groups",
        )
        x = g.reshape(x, (batch_groups, batch // batch_groups, features, *space))
        x = g.reshape(
            g.transpose(x, [1, 0, *range(2, x.rank)]),
            (batch // batch_groups, batch_groups * features, *space),
        )
    if flipped := [2 + axis for axis, flag in enumerate(node.numbers("window_reversal", count, 0)) if flag]:
        kernel = g.reverse(kernel, flipped)

    lows, highs, places = padding[::2], padding[1::2], []
    for axis, (size, width) in enumerate(zip(x.shape[2:], kernel.shape[2:])):
        extent = size + dims.maximum(size - 1, 0) * (spreads[axis] - 1) + lows[axis] + highs[axis]
        span = width + dims.maximum(width - 1, 0) * (dilations[axis] - 1)
        places.append(dims.maximum((extent - span) // strides[axis] + 1, 0))
    if 0 in (*places, *kernel.shape[2:]):
        y = g.full((x.shape[0], kernel.shape[0], *places), False, x.dtype)
    elif count == 0:
        y = g.conv(g.unsqueeze(x, [2]), g.unsqueeze(kernel, [2]), groups=groups * batch_groups)
        y = reshape(g, y, y.shape[:2])
    else:
        x = padded(g, x, 0, [0, 0, *lows], [0, 0, *highs], [0, 0, *(spread - 1 for spread in spreads)])
        y = g.conv(x, kernel, strides=strides, dilations=dilations, groups=groups * batch_groups)
    return arrange(g, g.coerce(y, node.result.dtype), layouts[2])


def _spatial_count(node: HloNode, x: Value, kernel: Value) -> int:
    message = f"the operands need one rank of at least 2, but are {x} and {kernel}"
    node.require(x.rank == kernel.rank >= 2, "rank", message)
    return x.rank - 2


@rule("stablehlo.convolution")
def convolution(node: HloNode, x: Value, kernel: Value) -> Value:
    return _convolve(node, x, kernel, node.numbers("padding", 2 * _spatial_count(node, x, kernel), 0))


@rule("stablehlo.dynamic_conv")
def dynamic_conv(node: HloNode, x: Value, kernel: Value, padding: Value) -> Value:
    return _convolve(
        node, x, kernel, node.elements(padding, "the padding", 2 * _spatial_count(node, x, kernel))
    )


@rule("chlo.ragged_dot")
def ragged_dot(node: HloNode, x: Value, y: Value, sizes: Value) -> Value:
    """Runs of the rows of `x`, each times its own matrix of `y`."""
    g, (x, y) = node.g, _widened(node, x, y)
    batch, inner = (
        [node.numbers(f"{side}_{kind}_dimensions") for side in ("lhs", "rhs")]
        for kind in ("batching", "contracting")
    )
    rows, groups = node.numbers("lhs_ragged_dimensions", 1), node.numbers("rhs_group_dimensions")
    if not groups or len(batch[0] + inner[0]) + 1 != x.rank:
        node.refuse("the ragged dim must be the only dim of lhs that is neither batched nor contracted")
    node.check_axes(batch[0] + rows + inner[0], x.rank, "the dims of lhs")
    node.check_axes(batch[1] + groups + inner[1], y.rank, "the dims of rhs")
    x, front = transpose(g, x, batch[0] + rows + inner[0]), batch[1] + groups + inner[1]
    y = transpose(g, y, front + other_axes(y.rank, front))
    *outer, height = x.shape[: len(batch[0]) + 1]
    count, depth, columns = (
        dims.product(outer),
        dims.product(x.shape[len(outer) + 1 :]),
        y.shape[len(front) :],
    )
    # The items of the batch follow each other, each with a last group for the rows that its sizes leave over.
    ends = g.minimum(
        g.cumsum(g.broadcast_to(sizes, (*outer, y.shape[len(outer)])), -1, dtype=DType.i64), height
    )
    ends = g.reshape(ends, (count, ends.shape[-1]))
    y = g.reshape(y, (*ends.shape, depth, dims.product(columns)))
    if count != 1:
        ends, y = (
            g.pad(ends, [0], [1], height, axes=[1]) + g.iota([count, 1]) * height,
            g.pad(y, [0], [1], axes=[1]),
        )
    operands = g.reshape(x, (count * height, depth)), g.reshape(y, (ends.size, *y.shape[2:]))
    z = g.grouped_matmul(*operands, g.reshape(ends, [ends.size]))
    return g.coerce(g.reshape(z, (*outer, height, *columns)), node.result.dtype)
