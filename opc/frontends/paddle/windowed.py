"""Convolution and pooling."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from opc.dialect.ops.slicing import narrow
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
from opc.shapes import dims, logic
from opc.shapes.dims import Shape, Size
from opc.shapes.dtypes import DType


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


@dataclass(frozen=True)
class _Axis:
    """Paddle counts windows by a division that rounds toward 0. So there is one even if it overhangs the
    padded axis, by less than a step."""

    size: Size
    width: Size
    step: int
    low: Size
    high: Size

    @property
    def slack(self) -> Size:
        return self.size + self.low + self.high - self.width

    @property
    def count(self) -> Size:
        return dims.maximum(self.slack // self.step + 1, 1)

    @property
    def overhang(self) -> int:
        """The most by which that window may overhang an axis that is not empty."""
        shortage = -self.slack if isinstance(self.size, int) else self.size - 1 - self.slack
        return min(max(shortage, 0), self.step - 1) if isinstance(shortage, int) else 0

    @property
    def reach(self) -> Size:
        """The padding at the end that the windows need."""
        if isinstance(self.slack, int) and self.slack >= 0:
            return dims.maximum(self.high - self.slack % self.step, dims.minimum(self.high, self.low))
        return self.high + self.overhang


def _fixed_overhangs(
    space: Shape,
    window: Sequence[Size],
    strides: list[int],
    dilations: list[int],
    low: list[Size],
    high: list[Size],
) -> list[Size]:
    """`high`, with room for a window that overhangs. On a dynamic dim a guard refuses that instead."""
    spans = [(width - 1) * gap + 1 for width, gap in zip(window, dilations)]
    axes = map(_Axis, space, spans, strides, low, high)
    return [axis.high + axis.overhang * isinstance(axis.size, int) for axis in axes]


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
        if spacing:
            require_entries(node, len(low), dilations=spacing)
            high = _fixed_overhangs(x.shape[2:], filter.shape[2:], strides, spacing, low, high)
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
            if pooling_type == "avg":
                return g.adaptive_avg_pool(x, shape)
            return _at_least_finite(node, g.adaptive_max_pool(x, shape))
        window = integers(kernel_size)
        low, given = _padding(node, space, window, strides, paddings, padding_algorithm)
        # Unlike PyTorch, Paddle keeps a last window that starts in the padding.
        high = [amount + (step - 1) * ceil_mode for amount, step in zip(given, strides)]
        axes = list(map(_Axis, space, window, strides, low, high))
        y = _max_pool(node, x, axes) if pooling_type == "max" else _average_pool(node, x, axes, exclusive)
        return _at_least_finite(node, y) if pooling_type == "max" else y

    return channels_first(node, x, data_format, pooled)


def _at_least_finite(node: Node, y: Value) -> Value:
    """Paddle's search starts at the least finite f32, which is what a window without elements gives."""
    return node.g.maximum(y, float(np.finfo(np.float32).min)) if y.dtype in (DType.f32, DType.f64) else y


def _slide(node: Node, x: Value, axes: list[_Axis], fill: float, pool: Callable[..., Value]) -> Value:
    """`pool` takes the operand, the window, the strides and fixed padding."""
    g, window, strides = node.g, [axis.width for axis in axes], [axis.step for axis in axes]
    low, high = [axis.low for axis in axes], [axis.reach for axis in axes]
    if _are_fixed(low + high):
        y = pool(x, window, strides, low + high)
    else:
        y = pool(g.pad(x, low, high, fill, axes=range(2, x.rank)), window, strides, None)
    for number, axis in enumerate(axes, 2):
        if axis.overhang and not isinstance(axis.size, int):
            y = narrow(g, y, number, 0, axis.count)
    return y


def _max_pool(node: Node, x: Value, axes: list[_Axis]) -> Value:
    return _slide(node, x, axes, x.dtype.limits[0], node.g.max_pool)


def _average_pool(node: Node, x: Value, axes: list[_Axis], exclusive: bool) -> Value:
    g, wide = node.g, node.g.coerce(x, x.dtype.wide)
    y = _slide(node, wide, axes, 0, partial(g.avg_pool, count_include_pad=True))
    for number, axis in enumerate(axes, 2):
        if axis.reach == axis.low and (axis.low == 0 or not exclusive):
            continue
        # The padding that counts is as wide at the end as at the start. Past that, a length is negative.
        start = g.iota((y.shape[number], *[1] * (y.rank - number - 1))) * axis.step - axis.low
        end = g.minimum(start + axis.width, axis.size if exclusive else axis.size + axis.low)
        y = y * (axis.width / g.cast(end - (g.maximum(start, 0) if exclusive else start), y.dtype))
    return g.coerce(y, x.dtype)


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
    require_entries(node, 2, strides=strides, dilations=dilations)
    node.require(len(paddings) == 4, "argument", "paddings needs 4 entries")
    low: list[Size] = [*paddings[:2]]
    high = _fixed_overhangs(x.shape[2:], kernel_sizes, strides, dilations, low, [*paddings[2:]])
    padded = g.pad(x, low, high, axes=[2, 3])
    for size, taps, gap in zip(padded.shape[2:], kernel_sizes, dilations):
        message = f"a window of {taps} does not fit in the padded size {size}"
        node.require(logic.at_least(size, (taps - 1) * gap + 1), "window", message)
    windows = g.windows(padded, kernel_sizes, strides, dilations)
    batch, channels, rows, columns, height, width = windows.shape
    return g.reshape(
        g.transpose(windows, [0, 1, 4, 5, 2, 3]), (batch, channels * height * width, rows * columns)
    )
