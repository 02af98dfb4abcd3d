"""Reading images at positions that are data: grid sampling, ROI align and deformable convolution."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Annotated

from opc.dialect.arguments import (
    Flag,
    Integer,
    Integers,
    OptionalIntegers,
    OptionalSizes,
    OptionalTensor,
    Tensor,
    choice,
)
from opc.dialect.builder import Builder, Composite
from opc.dialect.ops.resampling import tap_weights
from opc.dialect.ops.reshape import move_axis
from opc.dialect.ops.slicing import narrow
from opc.dialect.ops.windowed import Sliding, biased
from opc.dialect.value import Value, literal
from opc.shapes import dims, logic
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType


@dataclass(frozen=True)
class _Tap:
    """An element along one axis. It counts only where it `is_inside`."""

    index: Value
    weight: Value
    is_inside: Value


def _taps(
    g: Builder,
    position: Value,
    size: Size,
    mode: str = "linear",
    moved: Callable[[Value], Value] = lambda x: x,
) -> list[_Tap]:
    """The elements around each position. `moved` says which to read for one that lies outside."""
    below = g.round(position) if mode == "nearest" else g.floor(position)
    weights = {0: g.full((), 1, position.dtype)} if mode == "nearest" else tap_weights(mode, position - below)
    places = {offset: moved(below + offset) for offset in weights}
    return [_Tap(g.cast(at, DType.i64), weights[k], (at >= 0) & (at < size)) for k, at in places.items()]


def _terms(g: Builder, x: Value, item: Value, axes: Sequence[Sequence[_Tap]]) -> list[Value]:
    """The weighted elements of `x[item]` for each choice of one tap on each axis. The channels come last."""
    pixels, terms = move_axis(g, x, 1, x.rank - 1), []
    for taps in itertools.product(*axes):
        elements = g.lookup(pixels, [item, *(tap.index for tap in taps)], "clamp")
        weight = g.unsqueeze(reduce(operator.mul, (tap.weight for tap in taps)), -1)
        is_inside = g.unsqueeze(reduce(operator.and_, (tap.is_inside for tap in taps)), -1)
        terms.append(g.where(is_inside, elements * weight, 0))
    return terms


def _entry(g: Builder, x: Value, axis: int, index: int) -> Value:
    return g.squeeze(narrow(g, x, axis, index, 1), [axis])


class GridSample(Composite):
    """Samples `[N, C, ...]` at the points of `grid`, which is `[N, ..., D]`. A point has a coordinate from -1
    to 1 for each spatial axis, the last axis first. Those ends are the outer edges of the outer elements, or
    with `align_corners` their centres. `padding` says what lies beyond."""

    x: Tensor
    grid: Tensor
    mode: Annotated[str, choice("nearest", "linear", "cubic")] = "linear"
    padding: Annotated[str, choice("zeros", "border", "reflection")] = "zeros"
    align_corners: Flag = False

    def _moved(self, g: Builder, position: Value, size: Size) -> Value:
        if self.padding == "zeros":
            return position
        if self.padding == "reflection":
            low, span = (0.0, dims.maximum(size - 1, 1)) if self.align_corners else (-0.5, size)
            lap = g.fmod(abs(position - low), 2 * span)
            position = g.minimum(lap, g.subtract(2 * span, lap)) + low
        # At an end the position is held, and so has no gradient.
        return g.where(position > 0, g.where(position < size - 1, position, size - 1), 0)

    def _taps(self, g: Builder, coordinate: Value, size: Size) -> list[_Tap]:
        position = (
            (coordinate + 1) / 2 * (size - 1) if self.align_corners else ((coordinate + 1) * size - 1) / 2
        )
        if self.mode == "cubic":
            return _taps(g, position, size, self.mode, lambda place: self._moved(g, place, size))
        return _taps(g, self._moved(g, position, size), size, self.mode)

    def decompose(self, g: Builder) -> Value:
        x, grid = self.x, self.grid
        self.require(x.rank > 2 and grid.rank > 1, "rank", "it needs images, and a list of points for each")
        self.require(grid.dtype.is_float, "dtype", f"the grid must hold floats, not {grid.dtype}")
        self.same_size([grid.shape[-1], x.rank - 2], "the number of coordinates and of spatial axes")
        batch = self.same_size([x.shape[0], grid.shape[0]], "the batch size")
        grid, last = g.coerce(grid, grid.dtype.wide), grid.rank - 1
        axes = [self._taps(g, _entry(g, grid, last, k), size) for k, size in enumerate(x.shape[:1:-1])]
        item = g.iota((batch, *[1] * (last - 1)))
        y = reduce(g.add, _terms(g, g.coerce(x, x.dtype.wide), item, axes[::-1]))
        return g.coerce(move_axis(g, y, last, 1), x.dtype)


class RoiAlign(Composite):
    """Pools each of `boxes`, rows of `x1, y1, x2, y2`, to `shape`, from the image of `[N, C, H, W]` that
    `items` names. The boxes are multiplied by `scale`. A bin takes `samples` points along each axis, or for 0
    one for each pixel. If not `aligned`, pixels have their centres at whole numbers, and a box spans at least
    one. The mode `max` is ONNX's: the greatest weighted term of any sample."""

    x: Tensor
    boxes: Tensor
    items: Tensor
    shape: Integers
    scale: Tensor = literal(1.0)
    samples: Integer = 0
    aligned: Flag = True
    mode: Annotated[str, choice("mean", "max")] = "mean"

    def _axis(self, g: Builder, boxes: Value, axis: int) -> tuple[list[_Tap], Value, Value]:
        """The taps, which samples a box takes, and how many. Their axes are the box, its two axes of bins,
        and a bin's two of samples."""
        size, bins = self.x.shape[2 + axis], self.shape[axis]
        start, end = (g.unsqueeze(_entry(g, boxes, 1, k - axis), [1, 2, 3, 4]) for k in (1, 3))
        step = (end - start if self.aligned else g.maximum(end - start, 1)) / bins
        count, most = g.full((), self.samples, step.dtype), dims.total([self.samples])
        if self.samples <= 0:
            count = g.where(g.isfinite(step), g.maximum(g.ceil(step), 0), 0)
            most = g.read(g.cast(g.maximum(g.reduce(count, "max"), 1), DType.i64), "samples0", dims.MAX_SIZE)
        bin, sample = (g.iota((n, *[1] * (k - axis)), dtype=step.dtype) for n, k in ((bins, 3), (most, 1)))
        position = start + bin * step + (sample + 0.5) * step / count
        is_near = (position >= -1) & (position <= size) & (sample < count)
        taps = _taps(g, g.clip(position, 0, size - 1), size)
        return [_Tap(tap.index, tap.weight, is_near) for tap in taps], sample < count, count

    def decompose(self, g: Builder) -> Value:
        x, boxes, items = self.x, self.boxes, self.items
        ranks = x.rank, boxes.rank, items.rank, len(self.shape)
        self.require(
            ranks == (4, 2, 1, 2), "rank", "it needs images, a matrix of boxes, a vector and two sizes"
        )
        self.require(x.dtype.is_float, "dtype", f"it takes floats, not {x.dtype}")
        self.require(min(self.shape) > 0, "negative-size", "the shape must be positive")
        self.same_size([boxes.shape[1], 4], "the length of a box")
        self.same_size([boxes.shape[0], items.shape[0]], "the number of boxes")
        g.check((items >= 0) & (items < x.shape[0]), "each box must name an image of the batch")
        dtype = x.dtype.wide
        boxes = g.coerce(boxes, dtype) * g.coerce(self.scale, dtype) - self.aligned / 2
        taps, taken, counts = zip(*(self._axis(g, boxes, axis) for axis in (0, 1)))
        terms = _terms(g, g.coerce(x, dtype), g.unsqueeze(items, [1, 2, 3, 4]), taps)
        count = g.reshape(counts[0] * counts[1], (*counts[0].shape[:1], 1, 1, 1))
        if self.mode == "mean":
            y = g.reduce(reduce(g.add, terms), "sum", [3, 4]) / g.maximum(count, 1)
        else:
            greatest = g.where(
                g.unsqueeze(taken[0] & taken[1], -1), reduce(g.maximum, terms), dtype.limits[0]
            )
            y = g.where(count > 0, g.reduce(greatest, "max", [3, 4]), 0)
        return g.coerce(move_axis(g, y, 3, 1), x.dtype)


class DeformConv(Sliding):
    """`conv`, in which each tap of each window is moved by `offsets` and scaled by `mask`. Their channels run
    over `offset_groups` runs of the input's channels, then over the taps, and in `offsets` over the axes."""

    weight: Tensor
    offsets: Tensor
    mask: OptionalTensor = None
    bias: OptionalTensor = None
    strides: OptionalIntegers = None
    padding: OptionalSizes = None
    dilations: OptionalIntegers = None
    groups: Integer = 1
    offset_groups: Integer = 1
    overhang = False

    def decompose(self, g: Builder) -> Value:
        is_valid = self.x.rank == self.weight.rank == self.offsets.rank > 2
        self.require(is_valid, "rank", "the operands need one rank of at least 3")
        self.require(self.x.dtype.is_float, "dtype", f"it takes floats, not {self.x.dtype}")
        (batch, channels, *space), (outputs, depth, *window) = self.x.shape, self.weight.shape
        count, groups, runs, dtype = len(space), self.groups, self.offset_groups, self.x.dtype.wide
        for size, parts in (outputs, groups), (channels, runs):
            divides = logic.equal(size % parts, 0) if parts > 0 else 0
            self.require(divides, "groups", f"{size} channels cannot form {parts} groups")
        self.same_size([channels, depth * groups], "the number of input channels")
        sweeps = self._sweeps(window, self.strides, False)
        places, taps = [logic.as_size(s.slack // s.stride + 1) for s in sweeps], dims.product(window)
        grid = (batch * runs, *window, *places)
        for name, given, each in ("offsets", self.offsets, count), ("mask", self.mask, 1):
            wanted = (batch, runs * taps * each, *places)
            fits = (
                logic.all_of(int(given.rank == len(wanted)), *map(logic.equal, given.shape, wanted))
                if given
                else 1
            )
            self.require(fits, "size", f"the {name} must have the shape {list(wanted)}")

        offsets, axes = g.reshape(g.coerce(self.offsets, dtype), (batch * runs, *window, count, *places)), []
        for k, s in enumerate(sweeps):
            usual = g.iota(grid, 1 + count + k) * s.stride + g.iota(grid, 1 + k) * s.dilation - s.low
            axes.append(_taps(g, g.cast(usual, dtype) + _entry(g, offsets, 1 + count, k), s.size))
        x = g.reshape(g.coerce(self.x, dtype), (batch * runs, channels // runs, *space))
        patches = reduce(g.add, _terms(g, x, g.iota(grid), axes))
        if self.mask is not None:
            patches = patches * g.reshape(g.coerce(self.mask, dtype), (*grid, 1))
        patches = g.reshape(move_axis(g, patches, len(grid), 1), (batch, groups, depth * taps, *places))
        filters = (groups, outputs // groups, depth * taps)
        weight = g.broadcast_to(g.reshape(g.coerce(self.weight, dtype), filters), (batch, *filters))
        y = g.reshape(g.contract(weight, patches, batch=2), (batch, outputs, *places))
        return g.coerce(y if self.bias is None else biased(self, g, y, self.bias), self.x.dtype)
