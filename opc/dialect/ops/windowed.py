"""Sliding windows, and convolution and pooling as sums over them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from opc.dialect.arguments import (
    Flag,
    Integer,
    OptionalIntegers,
    OptionalSizes,
    OptionalTensor,
    Sizes,
    Tensor,
)
from opc.dialect.builder import Builder, Composite
from opc.dialect.definition import Op
from opc.dialect.ops.broadcast import require_size
from opc.dialect.ops.slicing import narrow, placed, with_size
from opc.dialect.primitives import View
from opc.dialect.value import Value
from opc.shapes import dims, logic
from opc.shapes.dims import Shape, Size
from opc.shapes.dtypes import Array, DType

_MAX_SHIFTED = 16
"""The widest window whose taps are added one by one, which fuses, rather than by a reduction."""


def _per_axis(op: Op, values: Sequence[int] | None, count: int, what: str) -> tuple[int, ...]:
    """Positive integers, one for each axis. One alone stands for all."""
    values = (1,) if values is None else tuple(values)
    op.require(len(values) in (1, count), "rank", f"{what} needs 1 or {count} entries")
    op.require(min(values, default=1) > 0, "step", f"{what} must be positive")
    return tuple(values) * (count if len(values) == 1 else 1)


def _span(size: Size, dilation: int) -> Size:
    return (size - 1) * dilation + 1


def overlapped(g: Builder, windows: Value, axis: int, size: Size, stride: int, dilation: int) -> Value:
    """The sum of the windows that `axis` counts and the last axis runs over, each in its place."""
    rank, width = windows.rank - 1, windows.shape[-1]
    shape = with_size(windows.shape[:-1], axis, size)
    if isinstance(width, int) and width <= _MAX_SHIFTED:
        starts, steps = (0,) * rank, [stride if k == axis else 1 for k in range(rank)]
        taps = (g.squeeze(narrow(g, windows, rank, k, 1), rank) for k in range(width))
        shifted = (
            placed(g, g.coerce(tap, tap.dtype.wide), shape, with_size(starts, axis, k * dilation), steps)
            for k, tap in enumerate(taps)
        )
        return reduce(g.add, shifted)
    others, count = [k for k in range(rank) if k != axis], windows.shape[axis]
    outer, last = tuple(shape[k] for k in others), rank - 1
    x = g.transpose(g.coerce(windows, windows.dtype.wide), [*others, rank, axis])
    if dilation == 1:
        # The taps of one stride lie side by side, so they make one row.
        rows, shift = dims.ceildiv(width, stride), stride
        x = g.reshape(g.pad(x, [0], [rows * stride - width], axes=[last]), (*outer, rows, stride, count))
        x = g.reshape(g.transpose(x, [*range(rank), rank + 1, rank]), (*outer, rows, count * stride))
    else:
        rows, shift = width, dilation
        x = g.pad(x, [0], [0], interior=[stride - 1], axes=[rank])
    # Rows that are padded to one length and read at a shorter one each start further on.
    length = size + stride
    x = g.pad(x, [0], [length + shift - x.shape[rank]], axes=[rank])
    x = narrow(g, g.reshape(x, (*outer, rows * (length + shift))), last, 0, rows * length)
    total = narrow(g, g.reduce(g.reshape(x, (*outer, rows, length)), "sum", [last]), last, 0, size)
    return g.transpose(total, [*range(axis), last, *range(axis, last)])


class Windows(View):
    """Every window of shape `window` on the last axes. Those axes count the windows, and new last axes
    run over one window."""

    x: Tensor
    window: Sizes
    strides: OptionalIntegers = None
    dilations: OptionalIntegers = None

    def _steps(self) -> list[tuple[int, int]]:
        count = len(self.window)
        return list(
            zip(
                _per_axis(self, self.strides, count, "strides"),
                _per_axis(self, self.dilations, count, "dilations"),
            )
        )

    def result_shape(self) -> Shape:
        first = self.x.rank - len(self.window)
        self.require(first >= 0, "rank", "the window has more axes than the input")
        counts = []
        for size, width, (stride, dilation) in zip(self.x.shape[first:], self.window, self._steps()):
            self.require(logic.at_least(width, 1), "window", f"a window size must be positive, not {width}")
            counts.append(dims.maximum((size - _span(width, dilation)) // stride + 1, 0))
        return (
            *self.x.shape[:first],
            *counts,
            *(require_size(self, w, "a window size") for w in self.window),
        )

    def source(self, index: Shape) -> Shape:
        first, rank = self.x.rank - len(self.window), self.x.rank
        moves = zip(index[first:rank], index[rank:], self._steps())
        return (*index[:first], *(i * stride + k * dilation for i, k, (stride, dilation) in moves))

    def gradient(self, g: Builder, wrt: int, z: Value, dz: Value) -> Value:
        """Adds up the windows where they overlap, one axis at a time."""
        moves = zip(range(self.x.rank - len(self.window), self.x.rank), self._steps())
        for axis, (stride, dilation) in reversed(list(moves)):
            dz = overlapped(g, dz, axis, self.x.shape[axis], stride, dilation)
        return dz

    def reference(self, *operands: Array) -> Array:
        x, steps = operands[0], self._steps()
        if 0 in self.out_shape:
            return np.empty(self.fixed_shape, x.dtype)
        spans = [int(_span(width, dilation)) for width, (_, dilation) in zip(self.window, steps)]
        view = np.lib.stride_tricks.sliding_window_view(x, (*[1] * (x.ndim - len(spans)), *spans))
        view = view.reshape(*view.shape[: x.ndim], *spans)
        strides = [1] * (x.ndim - len(steps)) + [step[k] for k in (0, 1) for step in steps]
        return np.asarray(view[tuple(slice(None, None, stride) for stride in strides)])


@dataclass(frozen=True)
class Sweep:
    """How a window moves along one axis of `size`, which is padded by `low` and `high`."""

    size: Size
    width: Size
    stride: int = 1
    dilation: int = 1
    low: Size = 0
    high: Size = 0
    ceil_mode: bool = False
    overhang: bool = False

    @property
    def span(self) -> Size:
        return _span(self.width, self.dilation)

    @property
    def slack(self) -> Size:
        return self.size + self.low + self.high - self.span

    @property
    def same_total(self) -> Size:
        """What the axis lacks for a window at every stride. It is negative if the strides skip its end."""
        return (dims.ceildiv(self.size, self.stride) - 1) * self.stride + self.span - self.size

    def padded_by(self, total: Size, more_first: bool = False) -> Sweep:
        """With `total` in two halves, the greater one last."""
        low = (total + more_first) // 2
        return replace(self, low=low, high=total - low)

    @property
    def shortage(self) -> int:
        """The most by which a window may overhang the padded axis, if that is not empty."""
        most = self.size - int(max(dims.interval(self.size)[0], 1)) - self.slack
        return max(most, 0) if self.overhang and isinstance(most, int) else 0

    @property
    def extra(self) -> Size:
        """The room that the last window needs beyond the padding."""
        if not self.ceil_mode:
            return min(self.shortage, self.stride - 1)
        # The extra window must start before the padding at the end.
        last = dims.minimum(dims.ceildiv(self.slack, self.stride), (self.size + self.low - 1) // self.stride)
        return dims.maximum(last * self.stride - self.slack, 0)


def slide(
    g: Builder, require: Callable[..., None], x: Value, sweeps: Sequence[Sweep], fill: Any, margin: Any = None
) -> Value:
    """The `windows` of `x` on its last axes, with `fill` around it, or `margin` in the padding."""
    axes = range(x.rank - len(sweeps), x.rank)
    for s in sweeps:
        message = f"a window that spans {s.span} does not fit in the padded size {s.slack + s.span}"
        least = -s.stride if s.shortage >= s.stride else 0
        require(logic.at_least(s.slack + s.extra, least), "window", message)
    lows, highs = [s.low for s in sweeps], [s.high for s in sweeps]
    if margin:
        x, lows, highs = g.pad(x, lows, highs, margin, axes=axes), [0] * len(axes), [0] * len(axes)
    x = g.pad(x, lows, [high + s.extra for high, s in zip(highs, sweeps)], fill, axes=axes)
    x = g.windows(x, *zip(*((s.width, s.stride, s.dilation) for s in sweeps)))
    for axis, s in zip(axes, sweeps):
        if s.extra != 0 and not s.ceil_mode and not isinstance(s.size, int):
            # The extra room is for an axis that is too short. In a longer one it makes no further window.
            has_one = logic.at_least(s.slack, 1 - s.stride) if s.shortage >= s.stride else 1
            x = narrow(g, x, axis, 0, dims.maximum(s.slack // s.stride + 1, has_one))
    return x


def counted(
    g: Builder, require: Callable[..., None], sweeps: Sequence[Sweep], with_padding: bool, dtype: DType
) -> Value:
    """How many elements each window holds."""
    ones = slide(g, require, g.full([s.size for s in sweeps], 1, dtype), sweeps, 0, int(with_padding))
    return g.reduce(ones, "sum", range(-len(sweeps), 0))


class Sliding(Composite, abstract=True):
    x: Tensor
    padding: Shape | None
    dilations: tuple[int, ...] | None
    overhang: bool

    def _sweeps(
        self, window: Sequence[Size], strides: Sequence[int] | None, ceil_mode: bool, space: Shape = ()
    ) -> list[Sweep]:
        count, amounts = len(window), self.padding or (0,)
        message = f"padding needs 1, {count} or {2 * count} entries"
        self.require(len(amounts) in (1, count, 2 * count), "rank", message)
        amounts = amounts * (2 * count // len(amounts))
        steps = (
            _per_axis(self, strides, count, "strides"),
            _per_axis(self, self.dilations, count, "dilations"),
        )
        axes = zip(space or self.x.shape[-count:], window, *steps, amounts[:count], amounts[count:])
        return [replace(Sweep(*axis), ceil_mode=ceil_mode, overhang=self.overhang) for axis in axes]


class Conv(Sliding):
    """Cross-correlates `[N, C, ...]` with `weight` of shape `[O, C/groups, ...]`. `padding` has one entry,
    one for each spatial axis, or all lows then all highs. With `overhang`, the division that counts the
    windows rounds toward 0: there is one even if it overhangs the padded axis by less than a stride, and none
    if by less than two."""

    aliases = ("convolution",)
    weight: Tensor
    bias: OptionalTensor = None
    strides: OptionalIntegers = None
    padding: OptionalSizes = None
    dilations: OptionalIntegers = None
    groups: Integer = 1
    overhang: Flag = False

    def decompose(self, g: Builder) -> Value:
        self.require(self.x.rank == self.weight.rank > 2, "rank", "both operands need one rank of at least 3")
        (batch, channels, *space), (outputs, depth, *window) = self.x.shape, self.weight.shape
        count, groups = len(space), self.groups
        divides = logic.equal(outputs % groups, 0) if groups > 0 else 0
        self.require(divides, "groups", f"{outputs} output channels cannot form {groups} groups")
        self.same_size([channels, depth * groups], "the number of input channels")
        x, weight, dtype = self.x, self.weight, self.x.dtype
        if self.bias is not None and weight.dtype is dtype:
            # Half types round once, after the bias.
            x, weight = g.coerce(x, dtype.wide), g.coerce(weight, dtype.wide)
        patches = slide(g, self.require, x, self._sweeps(window, self.strides, False), 0)
        places = patches.shape[2 : 2 + count]
        patches = g.reshape(patches, (batch, groups, depth, *patches.shape[2:]))
        patches = g.transpose(patches, [1, 2, *range(3 + count, 3 + 2 * count), 0, *range(3, 3 + count)])
        y = g.contract(g.reshape(weight, (groups, outputs // groups, depth, *window)), patches, 1, 1 + count)
        y = g.reshape(g.transpose(y, [2, 0, 1, *range(3, 3 + count)]), (batch, outputs, *places))
        return y if self.bias is None else g.coerce(biased(self, g, y, self.bias), dtype)


def biased(op: Op, g: Builder, y: Value, bias: Value) -> Value:
    op.require(bias.rank == 1, "rank", "the bias needs rank 1")
    op.same_size([y.shape[1], bias.shape[0]], "the number of output channels")
    return g.add(y, g.reshape(g.coerce(bias, y.dtype), (y.shape[1], *[1] * (y.rank - 2))))


class _Pool(Sliding, abstract=True):
    window: Sizes
    strides: OptionalIntegers = None
    padding: OptionalSizes = None
    dilations: OptionalIntegers = None
    ceil_mode: Flag = False

    @property
    def sweeps(self) -> list[Sweep]:
        self.require(0 < len(self.window) <= self.x.rank, "rank", f"the window needs 1 to {self.x.rank} axes")
        return self._sweeps(self.window, self.strides or tuple(map(int, self.window)), self.ceil_mode)

    def _pool(self, g: Builder, x: Value, kind: str, fill: float) -> Value:
        return g.reduce(slide(g, self.require, x, self.sweeps, fill), kind, range(-len(self.window), 0))


class MaxPool(_Pool):
    """The greatest element of each window on the last axes. `strides` default to the window. `padding` and
    `overhang` are as in `conv`."""

    overhang: Flag = False

    def decompose(self, g: Builder) -> Value:
        return self._pool(g, self.x, "max", self.x.dtype.limits[0])


class ArgmaxPool(MaxPool):
    """Where each result of `max_pool` lies, as a flat index into the pooled axes: the first greatest element
    of its window, or the last NaN."""

    def decompose(self, g: Builder) -> Value:
        values = slide(g, self.require, self.x, self.sweeps, self.x.dtype.limits[0])
        inner, space = range(-len(self.window), 0), self.x.shape[-len(self.window) :]
        area = dims.product(space)
        places = slide(g, self.require, g.reshape(g.iota([area]), space), self.sweeps, area)
        return chosen_places(g, values, places, area, inner)


def chosen_places(g: Builder, values: Value, places: Value, area: Size, axes: Sequence[int]) -> Value:
    """Along `axes`, the least place of a greatest value, or else the greatest place of a NaN. No place
    exceeds `area`."""
    is_greatest = g.equal(values, g.unsqueeze(g.reduce(values, "max", axes), axes))
    first = g.reduce(g.where(is_greatest, places, area), "min", axes)
    last_nan = g.reduce(g.where(g.isnan(values), places, -1), "max", axes)
    return g.where(last_nan < 0, first, last_nan)


class SumPool(MaxPool):
    """The sum of each window of `max_pool`, in the type of `x`."""

    def decompose(self, g: Builder) -> Value:
        return self._pool(g, self.x, "sum", 0)


class AvgPool(_Pool):
    """The mean of each window of `max_pool`. What lies beyond the padding never counts."""

    count_include_pad: Flag = False
    overhang: Flag = False

    def decompose(self, g: Builder) -> Value:
        self.require(self.x.dtype.is_float, "dtype", f"it takes floats, not {self.x.dtype}")
        total = self._pool(g, g.coerce(self.x, self.x.dtype.wide), "sum", 0)
        sweeps, counts_padding = self.sweeps, self.count_include_pad
        if all(s.extra == 0 and (counts_padding or s.low == s.high == 0) for s in sweeps):
            return g.coerce(total / dims.product(self.window), self.x.dtype)
        return g.coerce(total / counted(g, self.require, sweeps, counts_padding, total.dtype), self.x.dtype)
