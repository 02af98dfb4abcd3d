"""Convolution, pooling and interpolation."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from opc.dialect.value import Unknown, Value
from opc.frontends.mapping import Node, idioms
from opc.frontends.torch import sizes
from opc.frontends.torch.table import aten
from opc.shapes import dims, logic
from opc.shapes.dims import Dim, Size
from opc.shapes.dtypes import DType

_SMALL_IMAGE = 128
"""Up to this height plus width, PyTorch has another kernel for the nearest neighbour."""


def _for_ranks(pattern: str, ranks: str = "123") -> str:
    return " ".join(pattern.replace("#", rank) for rank in ranks)


def _rank(node: Node) -> int:
    """The number of spatial axes, as in `max_pool2d`."""
    return int(re.findall(r"(\d)d", node.call.op)[0])


def _each(values: int | Sequence[int], count: int) -> list[int]:
    values = [values] if isinstance(values, int) else list(values)
    return values * count if len(values) == 1 else values


@aten("convolution _convolution")
def convolution(
    node: Node,
    x: Value,
    weight: Value,
    bias: Value | None,
    strides: Any,
    padding: Any,
    dilations: Any,
    is_transposed: bool,
    output_padding: Any,
    groups: int,
    *tuning: bool,
) -> Value:
    g, count = node.g, weight.rank - 2
    node.same_dtype(x, weight)
    batch = x if x.rank == weight.rank else g.unsqueeze(x, 0)
    strides, padding, dilations = (_each(values, count) for values in (strides, padding, dilations))
    if is_transposed:
        highs = [cut - added for cut, added in zip(padding, _each(output_padding, count))]
        y = g.conv_transpose(batch, weight, bias, strides, padding + highs, dilations, groups)
    else:
        y = g.conv(batch, weight, bias, strides, padding, dilations, groups)
    return y if batch is x else g.squeeze(y, [0])


@aten(_for_ranks("conv#d.|padding"))
def conv(
    node: Node, x: Value, weight: Value, bias: Any, strides: Any, padding: Any, dilations: Any, groups: int
) -> Value:
    if padding == "same":
        reach = [(width - 1) * step for width, step in zip(weight.shape[2:], _each(dilations, _rank(node)))]
        padding = [total // 2 for total in reach] + [total - total // 2 for total in reach]
    return convolution(
        node, x, weight, bias, strides, 0 if padding == "valid" else padding, dilations, False, 0, groups
    )


@aten("conv_transpose1d conv_transpose2d.input conv_transpose3d.input")
def conv_transpose(
    node: Node,
    x: Value,
    weight: Value,
    bias: Any,
    strides: Any,
    padding: Any,
    added: Any,
    groups: int,
    dilations: Any,
) -> Value:
    return convolution(node, x, weight, bias, strides, padding, dilations, True, added, groups)


@aten(_for_ranks("max_pool#d max_pool#d_with_indices"))
def max_pool(
    node: Node, x: Value, window: Any, strides: Any, padding: Any, dilations: Any, ceil_mode: bool
) -> list[Value]:
    g, count = node.g, _rank(node)
    window, strides, padding, dilations = (
        _each(v, count) for v in (window, strides or window, padding, dilations)
    )
    greatest = g.max_pool(x, window, strides, padding, dilations, ceil_mode)
    if node.call.count < 2:
        return [greatest]

    space, axes = x.shape[-count:], range(-count, 0)
    spans = zip(greatest.shape[-count:], strides, window, dilations, space, padding)
    highs = [
        (n - 1) * stride + (width - 1) * step + 1 - size - low for n, stride, width, step, size, low in spans
    ]

    def windows(of: Value, filling: Any) -> Value:
        return g.windows(g.pad(of, padding, highs, filling, axes=axes), window, strides, dilations)

    area = dims.product(space)
    places, values = windows(g.reshape(g.iota([area]), space), area), windows(x, x.dtype.limits[0])
    first = g.min(g.where(g.equal(values, g.unsqueeze(greatest, axes)), places, area), axes)
    last_nan = g.max(g.where(g.isnan(values), places, -1), axes)
    return [greatest, g.reshape(g.where(last_nan < 0, first, last_nan), greatest.shape)]


@aten(_for_ranks("avg_pool#d"))
def avg_pool(
    node: Node,
    x: Value,
    window: Any,
    strides: Any,
    padding: Any,
    ceil_mode: bool,
    counts_padding: bool,
    divisor: Any = None,
) -> Value:
    g, count = node.g, _rank(node)
    window, strides, padding = (_each(values, count) for values in (window, strides or window, padding))
    mean = g.avg_pool(x, window, strides, padding, None, ceil_mode, counts_padding)
    if divisor is None:
        return mean
    spans = zip(mean.shape[-count:], strides, window, x.shape[-count:], padding)
    highs = [(n - 1) * stride + width - size - low for n, stride, width, size, low in spans]
    windows = g.windows(g.pad(x, padding, highs, axes=range(-count, 0)), window, strides)
    return g.reshape(g.sum(windows, range(-count, 0)) / divisor, mean.shape)


@aten(_for_ranks("adaptive_avg_pool#d") + " " + _for_ranks("_adaptive_avg_pool#d", "23"))
def adaptive_avg_pool(node: Node, x: Value, shape: Any) -> Value:
    return node.g.adaptive_avg_pool(x, _each(shape, _rank(node)))


@aten(_for_ranks("adaptive_max_pool#d"))
def adaptive_max_pool(node: Node, x: Value, shape: Any) -> Value:
    if node.call.count > 1:
        node.refuse("opc gives the greatest elements, but not their indices")
    return node.g.adaptive_max_pool(x, _each(shape, _rank(node)))


def _scaled(node: Node, size: Size, factor: float) -> Size:
    if not isinstance(size, Dim):
        return int(size * factor)
    if not sizes.is_exact(factor):
        # The product rounds in floating point, so each size is compiled apart.
        raise Unknown
    above, below = float(factor).as_integer_ratio()
    return size * above // below


def _resized(
    node: Node, x: Value, shape: Any, corners: bool, factors: Sequence[float | None] | None
) -> Value:
    op, count = node.call.op, _rank(node)
    mode = "nearest" if "nearest" in op else "cubic" if "cubic" in op else "linear"
    align = "corners" if corners else "first" if mode == "nearest" and "exact" not in op else "edges"
    y = x if mode == "nearest" else node.g.coerce(x, x.dtype.wide)
    axes, factors = range(x.rank - count, x.rank), factors or [None] * count
    shape = shape or [_scaled(node, x.shape[axis], factor or 1) for axis, factor in zip(axes, factors)]
    is_small = "nearest2d" in op and logic.at_least(_SMALL_IMAGE, dims.total(shape)) == 1
    for axis, size, factor in zip(axes, shape, factors):
        is_same, is_double = size == x.shape[axis], size == 2 * x.shape[axis]
        # For these sizes PyTorch's kernels take a short way, and do not look at the factor.
        if (mode == "linear" and is_same) or (is_small and (is_same or is_double)):
            factor = None
        if not is_same or factor not in (None, 1):
            y = node.g.resize(y, size, axis, mode, align, 1 / factor if factor else None)
    return node.g.coerce(y, x.dtype)


_NEAREST = _for_ranks("upsample_nearest#d _upsample_nearest_exact#d")
_SMOOTH = "upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d"


@aten(" ".join(f"{name}.|vec" for name in _NEAREST.split()))
def upsample_nearest(node: Node, x: Value, shape: Any, *factors: Any) -> Value:
    return _resized(node, x, shape, False, factors[0] if node.call.op.endswith("vec") else factors)


@aten(" ".join(f"{name}.|vec" for name in _SMOOTH.split()))
def upsample(node: Node, x: Value, shape: Any, corners: bool, *factors: Any) -> Value:
    if x.dtype is DType.u8:
        node.refuse("PyTorch interpolates u8 in fixed point", "convert the image to a float type first")
    return _resized(node, x, shape, corners, factors[0] if node.call.op.endswith("vec") else factors)


@aten("pixel_shuffle")
def pixel_shuffle(node: Node, x: Value, factor: int) -> Value:
    return idioms.pixel_shuffle(node.g, x, factor)
