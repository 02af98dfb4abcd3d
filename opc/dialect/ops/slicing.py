"""Taking and replacing regular parts of a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opc.dialect.arguments import Bounds, Integers, OptionalIntegers, Sizes, Tensor
from opc.dialect.builder import Builder
from opc.dialect.definition import Op
from opc.dialect.ops.broadcast import require_size
from opc.dialect.primitives import View
from opc.dialect.value import Value
from opc.shapes import dims, logic
from opc.shapes.compact import compact
from opc.shapes.dims import Shape, Size
from opc.shapes.dtypes import Array


class Strided(View):
    """Element `i` of the result is element `starts + i*steps` of `x`, which must exist."""

    x: Tensor
    starts: Sizes
    shape: Sizes
    steps: Integers

    def result_shape(self) -> Shape:
        lengths = {self.x.rank, len(self.starts), len(self.shape), len(self.steps)}
        self.require(len(lengths) == 1, "rank", f"starts, shape and steps each need {self.x.rank} entries")
        self.require(0 not in self.steps, "step", "a step cannot be 0")
        shape = tuple(require_size(self, size, "a size") for size in self.shape)
        for axis, (size, start, count, step) in enumerate(zip(self.x.shape, self.starts, shape, self.steps)):
            low, high = (start, start + (count - 1) * step)[:: 1 if step > 0 else -1]
            inside = logic.all_of(logic.at_least(low, 0), logic.less(high, size))
            message = f"elements {low} to {high} are not within dim {axis} of size {size}"
            self.require(logic.any_of(logic.equal(count, 0), inside), "bounds", message)
        return shape

    @property
    def is_identity(self) -> bool:
        return super().is_identity and set(self.starts) <= {0} and set(self.steps) <= {1}

    def source(self, index: Shape) -> Shape:
        return tuple(start + i * step for start, i, step in zip(self.starts, index, self.steps))

    def merge(self, g: Builder, producer: Any) -> Value:
        steps = [a * b for a, b in zip(self.steps, producer.steps)]
        return g.strided(producer.x, producer.source(self.starts), self.out_shape, steps)

    def gradient(self, g: Builder, wrt: int, z: Value, dz: Value) -> Value:
        return placed(g, dz, self.x.shape, self.starts, self.steps)

    def reference(self, *operands: Array) -> Array:
        rest = operands[0][tuple(slice(start, None, step) for start, step in zip(self.starts, self.steps))]
        return np.asarray(rest[tuple(map(slice, self.fixed_shape))])


def _range(size: Size, start: Size | None, stop: Size | None, step: int) -> tuple[Size, Size]:
    """The first element and the count of a Python slice."""
    if isinstance(size, dims.Dim) and not isinstance(size.atom, dims.Symbol):
        # As a symbol, it is known to be a size: not negative, and below any bound that means "to the end".
        symbol = dims.Symbol("size of the axis")
        if not any(isinstance(bound, dims.Dim) for bound in (start, stop)):
            first, count = (dims.substitute(s, {symbol: size}) for s in _range(symbol.dim, start, stop, step))
            return first, count
    # Exporters write "to the end" as the largest integer.
    if isinstance(stop, int) and (stop >= dims.MAX_SIZE if step > 0 else stop < -dims.MAX_SIZE):
        stop = None

    def position(bound: Size | None, default: Size) -> Size:
        if bound is None:
            return default
        is_huge = isinstance(bound, dims.Dim) and max(map(abs, dims.interval(bound))) >= 2**63
        if is_huge and not (dims.nonnegative(size - bound) and dims.nonnegative(size + bound)):
            # Sums with the largest integer would overflow.
            bound = dims.maximum(dims.minimum(bound, 2 * dims.MAX_SIZE), -2 * dims.MAX_SIZE)
        return logic.where(logic.less(bound, 0), bound + size, bound)

    # A least difference, rather than a difference of clamps, gives x[1:] and x[:-1] one normal form.
    if step > 0:
        first, end = position(start, 0), position(stop, size)
        span, first = dims.minimum(end - first, end, size - first, size), dims.maximum(first, 0)
    else:
        first, end = position(start, size - 1), position(stop, -1)
        span, first = (
            dims.minimum(first - end, first + 1, size - 1 - end, size),
            dims.minimum(first, size - 1),
        )
    return first, compact(dims.ceildiv(dims.maximum(span, 0), min(abs(step), dims.MAX_SIZE)))


class Slice(Op):
    """`x[start:stop:step]` on each of `axes` (by default the leading ones), with Python's rules."""

    x: Tensor
    starts: Bounds
    stops: Bounds
    steps: OptionalIntegers = None
    axes: OptionalIntegers = None

    def ranges(self) -> list[tuple[Size, Size, int]]:
        count = len(self.starts)
        axes = self.axes_in(range(count) if self.axes is None else self.axes, self.x.rank)
        steps = (1,) * count if self.steps is None else self.steps
        equally_many = count == len(self.stops) == len(steps) == len(axes)
        self.require(equally_many, "argument", "starts, stops, steps and axes must be equally long")
        self.require(0 not in steps, "step", "a step cannot be 0")
        ranges: list[tuple[Size, Size, int]] = [(0, size, 1) for size in self.x.shape]
        for axis, start, stop, step in zip(axes, self.starts, self.stops, steps):
            first, count_along = _range(self.x.shape[axis], start, stop, step)
            ranges[axis] = first, count_along, step if dims.interval(count_along)[1] > 1 else 1
        return ranges

    def result_shape(self) -> Shape:
        return tuple(logic.as_size(count) for _, count, _ in self.ranges())

    def strict(self, g: Builder) -> Value:
        ranges = self.ranges()
        return g.strided(self.x, [r[0] for r in ranges], self.out_shape, [r[2] for r in ranges])


class UpdateSlice(Slice):
    """`x` after `x[start:stop:step] = updates`, with the arguments of `slice`. `updates` broadcasts."""

    updates: Tensor

    def result_shape(self) -> Shape:
        part = super().result_shape()
        self.require(self.updates.rank <= len(part), "rank", "the updates have more axes than the slice")
        for size, target in zip(self.updates.shape[::-1], part[::-1]):
            message = f"updates of size {size} do not broadcast to {target}"
            self.require(logic.stretches(size, target), "broadcast", message)
        return self.x.shape

    def strict(self, g: Builder) -> Any:
        return None

    @property
    def part_shape(self) -> Shape:
        return super().result_shape()

    def decompose(self, g: Builder) -> Value:
        part, ranges = self.part_shape, self.ranges()
        place = self.x.shape, [r[0] for r in ranges], [r[2] for r in ranges]
        updates = placed(g, g.coerce(self.updates, self.out_dtype, part), *place)
        return g.where(placed(g, g.full(part, True), *place), updates, self.x)


class Reverse(Op):
    """Reverses the order of the elements along `axes`, by default all."""

    aliases = ("flip",)
    x: Tensor
    axes: OptionalIntegers = None

    def result_shape(self) -> Shape:
        self.axes_in(self.axes, self.x.rank)
        return self.x.shape

    def strict(self, g: Builder) -> Value:
        axes = self.axes_in(self.axes, self.x.rank)
        return g.slice(self.x, [None] * len(axes), [None] * len(axes), [-1] * len(axes), axes)


def narrow(g: Builder, x: Value, axis: int, start: Size, count: Size) -> Value:
    """`count` elements from `start` along one axis."""
    starts = [start if k == axis else 0 for k in range(x.rank)]
    return g.strided(x, starts, with_size(x.shape, axis, count), [1] * x.rank)


def placed(g: Builder, part: Value, shape: Shape, starts: Sequence[Size], steps: Sequence[int]) -> Value:
    """The inverse of `strided`: a tensor of `shape` with `part` in its place, and zeros elsewhere."""
    lows, highs = [], []
    for size, count, start, step in zip(shape, part.shape, starts, steps):
        reach = dims.maximum(count - 1, 0)
        lows.append(start + reach * min(step, 0))
        highs.append(size - lows[-1] - count - reach * (abs(step) - 1))
    ascending = g.reverse(part, [axis for axis, step in enumerate(steps) if step < 0])
    return g.reshape(g.pad(ascending, lows, highs, interior=[abs(step) - 1 for step in steps]), shape)


def with_size(shape: Shape, axis: int, size: Size) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])
