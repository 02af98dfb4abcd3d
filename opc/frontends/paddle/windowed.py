"""Convolution and pooling."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from opc.dialect.value import Value
from opc.frontends.mapping import Node
from opc.frontends.paddle.table import (
    IntArray,
    channels_first,
    integers,
    op,
    require_choice,
    require_entries,
    sizes,
)
from opc.shapes import dims
from opc.shapes.dims import Shape, Size


def _padding(
    node: Node, space: Shape, window: Sequence[Size], strides: list[int], paddings: list[int], algorithm: str
) -> tuple[list[Size], list[Size]]:
    """The amounts before and after each spatial axis."""
    count = len(space)
    require_choice(node, "padding_algorithm", algorithm, "EXPLICIT", "SAME", "VALID")
    require_entries(node, count, window=window, strides=strides)
    if algorithm == "SAME":
        spans = zip(space, window, strides)
        totals = [
            dims.maximum((dims.ceildiv(size, step) - 1) * step + width - size, 0)
            for size, width, step in spans
        ]
        return [total // 2 for total in totals], [total - total // 2 for total in totals]
    if algorithm == "VALID":
        return [0] * count, [0] * count
    node.require(
        len(paddings) in (count, 2 * count), "argument", f"paddings needs {count} or {2 * count} entries"
    )
    return ([*paddings], [*paddings]) if len(paddings) == count else ([*paddings[::2]], [*paddings[1::2]])


def _are_fixed(amounts: Sequence[Size]) -> bool:
    return all(isinstance(amount, int) for amount in amounts)


@op("conv2d conv3d depthwise_conv2d")
def conv(
    node: Node,
    input: Value,
    filter: Value,
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
    padding_algorithm: str = "EXPLICIT",
    groups: int = 1,
    data_format: str = "NCHW",
) -> Value:
    def convolve(x: Value) -> Value:
        low, high = _padding(node, x.shape[2:], filter.shape[2:], strides, paddings, padding_algorithm)
        # With SAME, Paddle drops the dilations.
        spacing = None if padding_algorithm == "SAME" else dilations
        if _are_fixed(low + high):
            return node.g.conv(x, filter, None, strides, low + high, spacing, groups)
        return node.g.conv(
            node.g.pad(x, low, high, axes=range(2, x.rank)), filter, None, strides, None, spacing, groups
        )

    node.same_dtype(input, filter)
    return channels_first(node, input, data_format, convolve)


@op("conv2d_transpose conv3d_transpose depthwise_conv2d_transpose")
def conv_transpose(
    node: Node,
    x: Value,
    filter: Value,
    output_size: IntArray,
    strides: list[int],
    paddings: list[int],
    output_padding: list[int],
    dilations: list[int],
    padding_algorithm: str = "EXPLICIT",
    groups: int = 1,
    data_format: str = "NCHW",
) -> Value:
    def convolve(x: Value) -> Value:
        space, window = x.shape[2:], filter.shape[2:]
        low, high = _padding(node, space, window, strides, paddings, padding_algorithm)
        spacing = [1] * len(space) if padding_algorithm == "SAME" else dilations
        high = [cut - added for cut, added in zip(high, output_padding or [0] * len(high))]
        if wanted := sizes(output_size):
            spans = zip(space, strides, window, spacing, low, wanted)
            high = [
                (n - 1) * step + (width - 1) * gap + 1 - cut - size
                for n, step, width, gap, cut, size in spans
            ]
        return node.g.conv_transpose(x, filter, None, strides, low + high, spacing, groups)

    return channels_first(node, x, data_format, convolve)


@op("pool2d pool3d max_pool2d_with_index max_pool3d_with_index")
def pool(
    node: Node,
    x: Value,
    kernel_size: IntArray,
    strides: list[int],
    paddings: list[int],
    ceil_mode: bool = False,
    exclusive: bool = True,
    data_format: str = "NCHW",
    pooling_type: str = "max",
    global_pooling: bool = False,
    adaptive: bool = False,
    padding_algorithm: str = "EXPLICIT",
) -> Value:
    g = node.g
    require_choice(node, "pooling_type", pooling_type, "max", "avg")
    if node.call.count > 1:
        node.refuse("opc gives the greatest elements, but not their indices")

    def pooled(x: Value) -> Value:
        space = x.shape[2:]
        if global_pooling or adaptive:
            shape = [1] * len(space) if global_pooling else sizes(kernel_size)
            require_entries(node, len(space), kernel_size=shape)
            return g.adaptive_max_pool(x, shape) if pooling_type == "max" else g.adaptive_avg_pool(x, shape)
        window = integers(kernel_size)
        low, given = _padding(node, space, window, strides, paddings, padding_algorithm)
        # Unlike PyTorch, Paddle keeps a last window that starts in the padding.
        spans = zip(space, low, given, window, strides)
        high = [b + (width - size - a - b) % step * ceil_mode for size, a, b, width, step in spans]
        if pooling_type == "max":
            return _max_pool(node, x, window, strides, low, high)
        return _average_pool(node, x, window, strides, low, high, exclusive)

    return channels_first(node, x, data_format, pooled)


def _average_pool(
    node: Node,
    x: Value,
    window: list[int],
    strides: list[int],
    low: list[Size],
    high: list[Size],
    exclusive: bool,
) -> Value:
    g = node.g
    if _are_fixed(low + high) and (exclusive or low == high):
        return g.avg_pool(x, window, strides, low + high, count_include_pad=not exclusive)
    axes, wide = range(-len(window), 0), g.coerce(x, x.dtype.wide)

    def summed(padded: Value) -> Value:
        return g.sum(g.windows(padded, window, strides), axes)

    counted = g.full(x.shape[2:], 1, wide.dtype)
    if exclusive:
        counted = g.pad(counted, low, high)
    else:
        # The padding that counts is as wide at the end as at the start.
        counted = g.pad(g.pad(counted, low, low, 1), [0] * len(low), [b - a for a, b in zip(low, high)])
    return g.coerce(summed(g.pad(wide, low, high, axes=axes)) / summed(counted), x.dtype)


def _max_pool(
    node: Node, x: Value, window: list[int], strides: list[int], low: list[Size], high: list[Size]
) -> Value:
    g = node.g
    if _are_fixed(low + high):
        y = g.max_pool(x, window, strides, low + high)
    else:
        y = g.max_pool(g.pad(x, low, high, x.dtype.limits[0], axes=range(2, x.rank)), window, strides)
    # Paddle's search starts at the least finite number, which is what a window without elements gives.
    may_be_empty = not all(
        dims.nonnegative(width - 1 - amount) for width, amount in zip(window * 2, low + high)
    )
    return g.maximum(y, float(np.finfo(np.float32).min)) if may_be_empty and x.dtype.is_float else y


@op("unfold")
def unfold(
    node: Node,
    x: Value,
    kernel_sizes: list[int],
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
) -> Value:
    g = node.g
    node.require(x.rank == 4 and len(kernel_sizes) == 2, "rank", "it needs rank 4 and a window of two axes")
    windows = g.windows(g.pad(x, paddings[:2], paddings[2:], axes=[2, 3]), kernel_sizes, strides, dilations)
    batch, channels, rows, columns, height, width = windows.shape
    return g.reshape(
        g.transpose(windows, [0, 1, 4, 5, 2, 3]), (batch, channels * height * width, rows * columns)
    )
