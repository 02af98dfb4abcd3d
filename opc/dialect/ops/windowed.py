"""Sliding windows, and convolution and pooling as sums over them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np

from opc.dialect.arguments import Flag, Integer, OptionalIntegers, OptionalTensor, Sizes, Tensor
from opc.dialect.builder import Builder, Composite
from opc.dialect.definition import Op
from opc.dialect.ops.broadcast import require_size
from opc.dialect.ops.slicing import narrow, placed, with_size
from opc.dialect.primitives import View
from opc.dialect.value import Value
from opc.shapes import dims, logic
from opc.shapes.dims import Shape, Size
from opc.shapes.dtypes import Array

_MAX_SHIFTED = 16
"""The widest window whose gradient is a sum of shifted copies, which fuses, rather than a scatter."""


def _per_axis(op: Op, values: Sequence[int] | None, count: int, what: str) -> tuple[int, ...]:
    """Positive integers, one for each axis. One alone stands for all."""
    values = (1,) if values is None else tuple(values)
    op.require(len(values) in (1, count), "rank", f"{what} needs 1 or {count} entries")
    op.require(min(values, default=1) > 0, "step", f"{what} must be positive")
    return tuple(values) * (count if len(values) == 1 else 1)


def _span(size: Size, dilation: int) -> Size:
    return (size - 1) * dilation + 1


def _overlapped(g: Builder, windows: Value, axis: int, size: Size, stride: int, dilation: int) -> Value:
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
    others, grid = [k for k in range(rank) if k != axis], (windows.shape[axis], width)
    zeros = g.full([size, *(shape[k] for k in others)], 0, windows.dtype)
    positions = g.iota(grid, 0) * stride + g.iota(grid, 1) * dilation
    total = g.scatter(zeros, g.transpose(windows, [axis, rank, *others]), [positions], "sum", "clamp")
    return g.transpose(total, [*range(1, axis + 1), 0, *range(axis + 1, rank)])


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
            dz = _overlapped(g, dz, axis, self.x.shape[axis], stride, dilation)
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


class _Sliding(Composite, abstract=True):
    """`x` is `[batch, channels, ...]`. `padding` has one entry, one for each axis, or all lows then all
    highs."""

    x: Tensor
    padding: tuple[int, ...] | None
    dilations: tuple[int, ...] | None

    def _padding(self, count: int) -> tuple[Shape, Shape]:
        amounts = self.padding or (0,)
        self.require(
            len(amounts) in (1, count, 2 * count), "rank", f"padding needs 1, {count} or {2 * count} entries"
        )
        amounts = amounts * (2 * count // len(amounts))
        return amounts[:count], amounts[count:]

    def _slide(
        self,
        g: Builder,
        x: Value,
        window: Shape,
        strides: Sequence[int] | None,
        pads: tuple[Shape, Shape],
        fill: float,
    ) -> Value:
        first = x.rank - len(window)
        x = g.pad(x, *pads, fill, axes=range(first, x.rank))
        for size, width, dilation in zip(
            x.shape[first:], window, _per_axis(self, self.dilations, len(window), "dilations")
        ):
            message = f"a window that spans {_span(width, dilation)} does not fit in the padded size {size}"
            self.require(logic.at_least(size, _span(width, dilation)), "window", message)
        return g.windows(x, window, strides, self.dilations)


class Conv(_Sliding):
    """Cross-correlates `[N, C, ...]` with `weight` of shape `[O, C/groups, ...]`. `padding` has one entry,
    one for each spatial axis, or all lows then all highs."""

    aliases = ("convolution",)
    weight: Tensor
    bias: OptionalTensor = None
    strides: OptionalIntegers = None
    padding: OptionalIntegers = None
    dilations: OptionalIntegers = None
    groups: Integer = 1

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
        patches = self._slide(g, x, tuple(window), self.strides, self._padding(count), 0)
        places = patches.shape[2 : 2 + count]
        patches = g.reshape(patches, (batch, groups, depth, *patches.shape[2:]))
        patches = g.transpose(patches, [0, 1, 2, *range(3 + count, 3 + 2 * count), *range(3, 3 + count)])
        filters = (groups, outputs // groups, depth, *window)
        weight = g.broadcast_to(g.reshape(weight, filters), (batch, *filters))
        y = g.reshape(g.contract(weight, patches, batch=2, inner=1 + count), (batch, outputs, *places))
        if self.bias is None:
            return y
        self.require(self.bias.rank == 1, "rank", "the bias needs rank 1")
        self.same_size([outputs, self.bias.shape[0]], "the number of output channels")
        return g.coerce(y + g.reshape(g.coerce(self.bias, y.dtype), (outputs, *[1] * count)), dtype)


class _Pool(_Sliding, abstract=True):
    window: Sizes
    strides: OptionalIntegers = None
    padding: OptionalIntegers = None
    dilations: OptionalIntegers = None
    ceil_mode: Flag = False

    def _pool(self, g: Builder, x: Value, kind: str, fill: float, padded: bool = False) -> Value:
        """With `padded`, `x` has the padding already."""
        count = len(self.window)
        self.require(0 < count <= self.x.rank, "rank", f"the window needs 1 to {self.x.rank} axes")
        strides = _per_axis(self, self.strides or tuple(map(int, self.window)), count, "strides")
        lows, highs = self._padding(count)
        extras: list[Size] = [0] * count
        steps = zip(
            self.x.shape[-count:], self.window, strides, _per_axis(self, self.dilations, count, "dilations")
        )
        for axis, (size, width, stride, dilation) in enumerate(steps if self.ceil_mode else ()):
            slack = size + lows[axis] + highs[axis] - _span(width, dilation)
            # The extra window must start before the padding at the end.
            last = dims.minimum(dims.ceildiv(slack, stride), (size + lows[axis] - 1) // stride)
            extras[axis] = dims.maximum(last * stride - slack, 0)
        pads = (
            ((0,) * count, tuple(extras)) if padded else (lows, tuple(a + b for a, b in zip(highs, extras)))
        )
        return g.reduce(self._slide(g, x, self.window, strides, pads, fill), kind, range(-count, 0))


class MaxPool(_Pool):
    """The greatest element of each window on the last axes. `strides` default to the window."""

    def decompose(self, g: Builder) -> Value:
        return self._pool(g, self.x, "max", self.x.dtype.limits[0])


class AvgPool(_Pool):
    """The mean of each window on the last axes. `strides` default to the window."""

    count_include_pad: Flag = False

    def decompose(self, g: Builder) -> Value:
        self.require(self.x.dtype.is_float, "dtype", f"it takes floats, not {self.x.dtype}")
        total = self._pool(g, g.coerce(self.x, self.x.dtype.wide), "sum", 0)
        if not self.ceil_mode and (self.count_include_pad or not any(self.padding or ())):
            return g.coerce(total / dims.product(self.window), self.x.dtype)
        ones = g.full(self.x.shape[-len(self.window) :], 1, total.dtype)
        if self.count_include_pad:
            ones = g.pad(ones, *self._padding(len(self.window)), 1)
        return g.coerce(total / self._pool(g, ones, "sum", 0, padded=self.count_include_pad), self.x.dtype)
