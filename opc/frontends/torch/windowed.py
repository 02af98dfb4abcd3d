"""Convolution, pooling and interpolation."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from opc.dialect.builder import Builder
from opc.dialect.ops.windowed import Sweep, counted
from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, idioms
from opc.frontends.torch.table import TABLE, aten
from opc.shapes import dims, logic
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType

_SMALL_IMAGE = 128
"""Up to this height plus width, PyTorch has another kernel for the nearest neighbour."""


def for_ranks(pattern: str, ranks: str = "123") -> str:
    return " ".join(pattern.replace("#", rank) for rank in ranks)


def spatial_rank(node: OpNode) -> int:
    """The number of spatial axes, as in `max_pool2d`."""
    return int(re.findall(r"(\d)d", node.call.op)[0])


def for_each_axis(values: int | Sequence[int], count: int) -> list[int]:
    values = [values] if isinstance(values, int) else list(values)
    return values * count if len(values) == 1 else values


@aten("convolution _convolution")
def convolution(
    node: OpNode,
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
    strides, padding, dilations = (for_each_axis(values, count) for values in (strides, padding, dilations))
    if is_transposed:
        highs = [cut - added for cut, added in zip(padding, for_each_axis(output_padding, count))]
        y = g.conv_transpose(batch, weight, bias, strides, padding + highs, dilations, groups)
    else:
        y = g.conv(batch, weight, bias, strides, padding, dilations, groups)
    return y if batch is x else g.squeeze(y, [0])


@aten(for_ranks("conv#d.|padding"))
def conv(
    node: OpNode, x: Value, weight: Value, bias: Any, strides: Any, padding: Any, dilations: Any, groups: int
) -> Value:
    if padding == "same":
        reach = [
            (width - 1) * step
            for width, step in zip(weight.shape[2:], for_each_axis(dilations, spatial_rank(node)))
        ]
        padding = [total // 2 for total in reach] + [total - total // 2 for total in reach]
    return convolution(
        node, x, weight, bias, strides, 0 if padding == "valid" else padding, dilations, False, 0, groups
    )


@aten("conv_transpose1d conv_transpose2d.input conv_transpose3d.input")
def conv_transpose(
    node: OpNode,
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


@aten(for_ranks("max_pool#d max_pool#d_with_indices"))
def max_pool(
    node: OpNode, x: Value, window: Any, strides: Any, padding: Any, dilations: Any, ceil_mode: bool
) -> list[Value]:
    arguments = [
        for_each_axis(values, spatial_rank(node))
        for values in (window, strides or window, padding, dilations)
    ]
    pools = node.g.max_pool, node.g.argmax_pool
    return [pool(x, *arguments, ceil_mode) for pool in pools[: max(node.call.count, 1)]]


@aten(for_ranks("avg_pool#d"))
def avg_pool(
    node: OpNode,
    x: Value,
    window: Any,
    strides: Any,
    padding: Any,
    ceil_mode: bool,
    counts_padding: bool,
    divisor: Any = None,
) -> Value:
    g, count = node.g, spatial_rank(node)
    window, strides, padding = (
        for_each_axis(values, count) for values in (window, strides or window, padding)
    )
    if divisor is None and x.dtype.is_float:
        return g.avg_pool(x, window, strides, padding, None, ceil_mode, counts_padding)
    node.require(int(divisor != 0), "argument", "the divisor cannot be 0")
    total = g.sum_pool(g.coerce(x, x.dtype.wide), window, strides, padding, None, ceil_mode)
    if divisor is None:
        axes = zip(x.shape[-count:], window, strides, padding)
        sweeps = [Sweep(size, width, step, 1, pad, pad, ceil_mode) for size, width, step, pad in axes]
        divisor = counted(g, node.require, sweeps, counts_padding, x.dtype)
    return g.coerce(total / divisor, x.dtype) if x.dtype.is_float else g.quotient(total, divisor)


@aten(for_ranks("adaptive_avg_pool#d") + " " + for_ranks("_adaptive_avg_pool#d", "23"))
def adaptive_avg_pool(node: OpNode, x: Value, shape: Any) -> Value:
    return node.g.adaptive_avg_pool(x, for_each_axis(shape, spatial_rank(node)))


@aten(for_ranks("adaptive_max_pool#d"))
def adaptive_max_pool(node: OpNode, x: Value, shape: Any) -> list[Value]:
    pools = node.g.adaptive_max_pool, node.g.adaptive_argmax_pool
    return [pool(x, for_each_axis(shape, spatial_rank(node))) for pool in pools[: max(node.call.count, 1)]]


def _axes(node: OpNode, x: Value, shape: Any, factors: Any) -> list[tuple[int, Size, float | None]]:
    """Each spatial axis with its new size, and the factor if PyTorch samples by that."""
    count = spatial_rank(node)
    factors = (factors[0] if node.call.op.endswith("vec") else factors) or [None] * count
    axes = range(x.rank - count, x.rank)
    shape = shape or [
        idioms.scaled(node.g, x.shape[axis], factor or 1, finest=1 << 16)
        for axis, factor in zip(axes, factors)
    ]
    return list(zip(axes, shape, factors))


def _step(g: Builder, source: Size, size: Size, factor: float | None, by_sizes: Size, dtype: DType) -> Value:
    """The distance between samples. Where `by_sizes` holds, a kernel does not look at the factor."""
    ratio = g.divide(g.full((), source, dtype), size)
    if not factor or by_sizes == 1:
        return ratio
    given = g.full((), 1 / factor, dtype)
    return given if by_sizes == 0 else g.where(g.full((), by_sizes, DType.bool), ratio, given)


_NEAREST = for_ranks("upsample_nearest#d _upsample_nearest_exact#d")
_SMOOTH = "upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d"


@aten(" ".join(f"{name}.|vec" for name in _NEAREST.split()))
def upsample_nearest(node: OpNode, x: Value, shape: Any, *factors: Any, channels_last: bool = False) -> Value:
    """PyTorch has a general kernel, and one for small images and for channels that lie last in memory. That
    one finds its samples in f32 for every type, and has short ways for the same and for twice the size."""
    g, axes, is_exact = node.g, _axes(node, x, shape, factors), "exact" in node.call.op
    is_special = logic.any_of(
        logic.at_least(x.shape[1], 4) if channels_last and len(axes) > 1 else 0,
        logic.at_least(_SMALL_IMAGE, dims.total(size for _, size, _ in axes)) if len(axes) == 2 else 0,
    )
    for axis, size, factor in axes:
        source = x.shape[axis]
        if size == source and factor in (None, 1):
            continue
        is_short = logic.all_of(is_special, logic.any_of(*(logic.equal(size, k * source) for k in (1, 2))))
        by_sizes = 0 if is_exact or factor in (1, 2) else is_short
        step = _step(g, source, size, factor, by_sizes, DType.f32)
        if x.dtype is not DType.f64:
            x = g.resize(x, size, axis, "nearest", "edges" if is_exact else "first", step)
            continue
        wide = _step(g, source, size, factor, by_sizes, DType.f64)
        step = g.where(g.full((), is_special, DType.bool), g.cast(step, DType.f64), wide)
        position = g.cast((g.iota([size], dtype=DType.f64) + is_exact / 2) * step, DType.f32)
        x = g.gather(x, g.cast(position, DType.i64), axis, mode="clamp")
    return x


@aten(" ".join(f"{name}.|vec" for name in _SMOOTH.split()))
def upsample(node: OpNode, x: Value, shape: Any, corners: bool, *factors: Any) -> Value:
    if x.dtype is DType.u8:
        node.refuse("PyTorch interpolates u8 in fixed point", "convert the image to a float type first")
    g, mode = node.g, "cubic" if "cubic" in node.call.op else "linear"
    y = g.coerce(x, x.dtype.wide)
    for axis, size, factor in _axes(node, x, shape, factors):
        is_copy = logic.equal(size, x.shape[axis]) if mode == "linear" or factor in (None, 1) else 0
        if is_copy != 1:
            step = _step(g, x.shape[axis], size, factor, is_copy, y.dtype) if factor else None
            y = g.resize(y, size, axis, mode, "corners" if corners else "edges", step)
    return g.coerce(y, x.dtype)


@aten("_upsample_bilinear2d_aa.|vec _upsample_bicubic2d_aa.|vec")
def upsample_antialiased(node: OpNode, x: Value, shape: Any, corners: bool, *factors: Any) -> Value:
    """As in Pillow, the cubic kernel has the slope -0.5, and what lies beyond the image does not count."""
    if x.dtype is DType.u8:
        node.refuse("PyTorch interpolates u8 in fixed point", "convert the image to a float type first")
    g, mode = node.g, "cubic" if "cubic" in node.call.op else "linear"
    y = g.coerce(x, x.dtype.wide)
    for axis, size, factor in reversed(_axes(node, x, shape, factors)):
        if size != (source := x.shape[axis]):
            spans = (source - 1, size - 1, None) if corners else (source, size, factor)
            step, reach = idioms.shrinking(g, *spans, y.dtype)
            step = g.where(g.isfinite(step), step, 0)
            positions = (g.iota([size], dtype=y.dtype) + 0.5) * step - 0.5
            resized = g.antialias(y, positions, axis, mode, -0.5, True, step, reach)
            y = (
                resized
                if logic.equal(size, source) == 0 or not (corners or factor)
                else _unless_same(g, y, resized, axis)
            )
    return g.coerce(y, x.dtype)


def _unless_same(g: Builder, x: Value, resized: Value, axis: int) -> Value:
    """PyTorch leaves an axis alone if it keeps its size."""
    size = resized.shape[axis]
    is_same = g.full((), logic.equal(size, x.shape[axis]), DType.bool)
    return g.where(is_same, g.gather(x, g.iota([size]), axis, "clamp"), resized)


@aten("grid_sampler grid_sampler_2d grid_sampler_3d")
def grid_sample(node: OpNode, x: Value, grid: Value, mode: int, padding: int, corners: bool) -> Value:
    modes, paddings = ("linear", "nearest", "cubic"), ("zeros", "border", "reflection")
    return node.g.grid_sample(x, grid, modes[mode], paddings[padding], corners)


@TABLE.rule("torchvision.roi_align")
def roi_align(
    node: OpNode, x: Value, rois: Value, scale: float, height: int, width: int, samples: int, aligned: bool
) -> Value:
    items, boxes = idioms.split(node, rois, 1, [1, 4])
    items = node.g.cast(node.g.squeeze(items, [1]), DType.i64)
    return node.g.roi_align(x, boxes, items, (height, width), scale, samples, aligned)


@TABLE.rule("torchvision.deform_conv2d")
def deform_conv(
    node: OpNode, x: Value, weight: Value, offsets: Value, mask: Value, bias: Value, *rest: Any
) -> Value:
    """After strides, padding and dilations come the two numbers of groups, and whether the mask counts."""
    return node.g.deform_conv(
        x, weight, offsets, mask if rest[8] else None, bias, rest[:2], rest[2:4], rest[4:6], *rest[6:8]
    )


@aten("pixel_shuffle")
def pixel_shuffle(node: OpNode, x: Value, factor: int) -> Value:
    return idioms.pixel_shuffle(node.g, x, factor)
