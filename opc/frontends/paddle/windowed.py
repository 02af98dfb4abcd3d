"""Convolution and pooling."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from opc.dialect.builder import Builder
from opc.dialect.ops.windowed import Sweep, slide
from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, idioms
from opc.frontends.paddle.table import (
    IntArray,
    channels_first,
    integers,
    op,
    require_choice,
    require_entries,
    sizes,
)
from opc.shapes import dims, logic
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType


def _sweeps(
    node: OpNode,
    x: Value,
    window: Sequence[Size],
    strides: list[int],
    paddings: list[int],
    algorithm: str,
    dilations: Sequence[int] = (),
) -> list[Sweep]:
    """With SAME, Paddle drops the dilations."""
    count = x.rank - 2
    dilations = dilations if dilations and algorithm != "SAME" else [1] * count
    require_choice(node, "padding_algorithm", algorithm, "EXPLICIT", "SAME", "VALID")
    require_entries(node, count, window=window, strides=strides, dilations=dilations)
    node.require(count > 0 and min(strides) > 0, "step", "strides must be positive")
    sweeps = list(map(Sweep, x.shape[2:], window, strides, dilations))
    if algorithm != "EXPLICIT":
        return [s.padded_by(dims.maximum(s.same_total, 0)) for s in sweeps] if algorithm == "SAME" else sweeps
    message = f"paddings needs {count} or {2 * count} entries"
    node.require(len(paddings) in (count, 2 * count), "argument", message)
    lows, highs = (paddings, paddings) if len(paddings) == count else (paddings[::2], paddings[1::2])
    return [replace(s, low=low, high=high) for s, low, high in zip(sweeps, lows, highs)]


@op("conv2d conv3d depthwise_conv2d")
def conv(
    node: OpNode,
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
        sweeps = _sweeps(node, x, filter.shape[2:], strides, paddings, padding_algorithm, dilations)
        return node.g.conv(x, filter, groups=groups, overhang=True, **idioms.sliding(sweeps))

    node.same_dtype(input, filter)
    return channels_first(node, input, data_format, convolve)


@op("conv2d_transpose conv3d_transpose depthwise_conv2d_transpose")
def conv_transpose(
    node: OpNode,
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
        sweeps = _sweeps(node, x, filter.shape[2:], strides, paddings, padding_algorithm, dilations)
        highs = [s.high - added for s, added in zip(sweeps, output_padding or [0] * len(sweeps))]
        if wanted := sizes(output_size):
            highs = [(s.size - 1) * s.stride + s.span - s.low - size for s, size in zip(sweeps, wanted)]
        sweeps = [replace(s, high=high) for s, high in zip(sweeps, highs)]
        return node.g.conv_transpose(x, filter, groups=groups, **idioms.sliding(sweeps))

    return channels_first(node, x, data_format, convolve)


@op("pool2d pool3d max_pool2d_with_index max_pool3d_with_index")
def pool(
    node: OpNode,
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
) -> list[Value]:
    g = node.g
    require_choice(node, "pooling_type", pooling_type, "max", "avg")

    def pooled(x: Value, gives_places: bool = False) -> Value:
        space = x.shape[2:]
        if global_pooling or adaptive:
            shape = [1] * len(space) if global_pooling else sizes(kernel_size)
            require_entries(node, len(space), kernel_size=shape)
            if gives_places:
                return g.adaptive_argmax_pool(x, shape)
            if pooling_type == "avg":
                return g.adaptive_avg_pool(x, shape)
            return _at_least_finite(node, g.adaptive_max_pool(x, shape))
        window = integers(kernel_size)
        sweeps = _sweeps(node, x, window, strides, paddings, padding_algorithm)
        # Unlike PyTorch, Paddle keeps a last window that starts in the padding.
        sweeps = [replace(s, high=s.high + (s.stride - 1) * ceil_mode) for s in sweeps]
        arguments = {"window": window, "overhang": True, **idioms.sliding(sweeps)}
        if gives_places:
            return g.argmax_pool(x, **arguments)
        if pooling_type == "max":
            return _at_least_finite(node, g.max_pool(x, **arguments))
        if all(s.low == s.high and s.low in range(width) for s, width in zip(sweeps, window)):
            return g.avg_pool(x, count_include_pad=not exclusive, **arguments)
        total = g.sum_pool(g.coerce(x, x.dtype.wide), **arguments)
        return g.coerce(_averaged(g, total, sweeps, exclusive), x.dtype)

    y = channels_first(node, x, data_format, pooled)
    return [y, g.cast(pooled(x, gives_places=True), DType.i32)] if node.call.count > 1 else [y]


def _at_least_finite(node: OpNode, y: Value) -> Value:
    """Paddle's search starts at the least finite f32, which is what a window without elements gives."""
    return node.g.maximum(y, float(np.finfo(np.float32).min)) if y.dtype in (DType.f32, DType.f64) else y


def _averaged(g: Builder, y: Value, sweeps: list[Sweep], exclusive: bool) -> Value:
    """The padding that counts is as wide at the end as at the start. Past that, a length is negative."""
    for axis, s in enumerate(sweeps, 2):
        start = g.iota((y.shape[axis], *[1] * (y.rank - axis - 1))) * s.stride - s.low
        end = g.minimum(start + s.width, s.size if exclusive else s.size + s.low)
        y = y / g.cast(end - (g.maximum(start, 0) if exclusive else start), y.dtype)
    return y


@op("unfold")
def unfold(
    node: OpNode,
    x: Value,
    kernel_sizes: list[int],
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
) -> Value:
    g = node.g
    node.require(x.rank == 4 and len(kernel_sizes) == 2, "rank", "it needs rank 4 and a window of two axes")
    node.require(len(paddings) == 4, "argument", "paddings needs 4 entries")
    sweeps = _sweeps(node, x, kernel_sizes, strides, paddings[::2] + paddings[1::2], "EXPLICIT", dilations)
    windows = slide(g, node.require, x, [replace(s, overhang=True) for s in sweeps], 0)
    for count in windows.shape[2:4]:
        node.require(logic.at_least(count, 1), "window", f"a window of {kernel_sizes} does not fit in {x}")
    batch, channels, rows, columns, height, width = windows.shape
    return g.reshape(
        g.transpose(windows, [0, 1, 4, 5, 2, 3]), (batch, channels * height * width, rows * columns)
    )
