"""Convolution, pooling and interpolation."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from opc.dialect.value import Unknown, Value
from opc.frontends.mapping import Node
from opc.frontends.paddle.table import IntArray, channels_first, integers, op, require_choice, sizes
from opc.shapes import dims
from opc.shapes.dims import Shape, Size


def _require_entries(node: Node, count: int, **lists: Sequence[Size]) -> None:
    for name, entries in lists.items():
        is_valid = len(entries) == count and all(entry > 0 for entry in entries if isinstance(entry, int))
        node.require(is_valid, "argument", f"{name} needs {count} positive entries, not {list(entries)}")


def _padding(
    node: Node, space: Shape, window: Sequence[Size], strides: list[int], paddings: list[int], algorithm: str
) -> tuple[list[Size], list[Size]]:
    """The amounts before and after each spatial axis."""
    count = len(space)
    require_choice(node, "padding_algorithm", algorithm, "EXPLICIT", "SAME", "VALID")
    _require_entries(node, count, window=window, strides=strides)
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
            _require_entries(node, len(space), kernel_size=shape)
            return g.adaptive_max_pool(x, shape) if pooling_type == "max" else g.adaptive_avg_pool(x, shape)
        window = integers(kernel_size)
        low, given = _padding(node, space, window, strides, paddings, padding_algorithm)
        # Unlike PyTorch, Paddle keeps a last window that starts in the padding.
        spans = zip(space, low, given, window, strides)
        high = [b + (width - size - a - b) % step * ceil_mode for size, a, b, width, step in spans]
        return (
            _max_pool(node, x, window, strides, low, high)
            if pooling_type == "max"
            else _mean(x, window, low, high)
        )

    def _mean(x: Value, window: list[int], low: list[Size], high: list[Size]) -> Value:
        if _are_fixed(low + high) and (exclusive or low == high):
            return g.avg_pool(x, window, strides, low + high, count_include_pad=not exclusive)
        axes, wide = range(-len(window), 0), g.coerce(x, x.dtype.wide)
        counted = g.full(x.shape[2:], 1, wide.dtype)
        # The padding that counts is as wide at the end as at the start.
        counted = (
            g.pad(counted, low, high)
            if exclusive
            else g.pad(g.pad(counted, low, low, 1), [0] * len(low), [b - a for a, b in zip(low, high)])
        )
        total, count = (
            g.sum(g.windows(v, window, strides), axes) for v in (g.pad(wide, low, high, axes=axes), counted)
        )
        return g.coerce(total / count, x.dtype)

    return channels_first(node, x, data_format, pooled)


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


def _scaled(size: Size, factor: float) -> Size:
    if isinstance(size, int):
        return int(np.float32(size) * np.float32(factor))
    above, below = float(factor).as_integer_ratio()
    if below > 1 << 8:
        # The product rounds in floating point, so each size is compiled apart.
        raise Unknown
    return size * above // below


@op("nearest_interp linear_interp bilinear_interp trilinear_interp bicubic_interp")
def interpolate(
    node: Node,
    x: Value,
    out_size: Value | None,
    size_tensor: list[Value] | None,
    scale_tensor: Value | None,
    scale: list[float],
    data_format: str = "NCHW",
    out_d: int = -1,
    out_h: int = -1,
    out_w: int = -1,
    interp_method: str = "bilinear",
    align_corners: bool = True,
    align_mode: int = 1,
) -> Value:
    g, count = node.g, x.rank - 2
    node.require(0 < count <= 3, "rank", f"it needs rank 3 to 5, not {x}")
    if scale_tensor is not None:
        node.refuse(
            "the factor is a tensor, so the shape depends on data", "give the size, or a fixed factor"
        )
    mode = "nearest" if "nearest" in node.call.op else "cubic" if "cubic" in node.call.op else "linear"
    is_centred = mode == "cubic" or (mode == "linear" and align_mode == 0)
    align = "corners" if align_corners else "edges" if is_centred else "first"
    factors = [] if size_tensor else scale[-count:]
    node.require(
        all(0 < factor < 2**24 for factor in factors), "argument", f"the factors {scale} must be positive"
    )

    def resized(x: Value) -> Value:
        given = size_tensor or out_size
        scaled = list(map(_scaled, x.shape[2:], factors)) or [out_d, out_h, out_w][-count:]
        shape = scaled if given is None else sizes(given)
        _require_entries(node, count, size=shape)
        if tuple(shape) == x.shape[2:]:
            return x
        y = x if mode == "nearest" else g.coerce(x, x.dtype.wide)
        for k, size in enumerate(shape):
            # A single sample is taken at the start.
            step = 0.0 if size == 1 else 1 / factors[k] if len(factors) == count else None
            y = g.resize(y, size, 2 + k, mode, align, step)
        return g.coerce(y, x.dtype)

    return channels_first(node, x, data_format, resized)
