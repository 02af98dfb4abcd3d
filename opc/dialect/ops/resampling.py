"""Bringing the spatial axes to other sizes: adaptive pooling, interpolation and transposed convolution."""

from __future__ import annotations

from functools import reduce
from typing import Annotated, Any, cast

from opc.dialect.arguments import (
    Flag,
    Integer,
    OneSize,
    OptionalIntegers,
    OptionalSizes,
    OptionalTensor,
    Sizes,
    Tensor,
    choice,
)
from opc.dialect.builder import Builder, Composite
from opc.dialect.ops.slicing import narrow, with_size
from opc.dialect.ops.windowed import Sliding, biased, chosen_places, overlapped
from opc.dialect.value import Value, common_dtype, literal
from opc.shapes import dims, logic
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType

_SLOPE = literal(-0.75)


def _along(g: Builder, x: Value, axis: int, vector: Value) -> Value:
    """`vector` in a shape that broadcasts against `x` from `axis` on."""
    return g.reshape(vector, (*vector.shape, *[1] * (x.rank - axis - vector.rank)))


def _even_windows(g: Builder, size: Size, count: Size) -> tuple[Value, Value, Value]:
    """A row for each window: its start, its end, and positions from its start on that reach that."""
    starts, stops = (g.iota((count, 1)) * size) // count, ((g.iota((count, 1)) + 1) * size - 1) // count + 1
    return starts, stops, starts + g.iota((count, dims.ceildiv(size, count) + 1), 1)


class AdaptiveMaxPool(Composite):
    """The greatest element of each of `shape` even windows on the last axes. Where the sizes do not divide,
    the windows overlap."""

    x: Tensor
    shape: Sizes

    def _combine(self, g: Builder, x: Value, axis: int, count: Size, kind: str) -> tuple[Value, Value | Size]:
        """The windows along one axis, reduced, and their lengths."""
        size = x.shape[axis]
        self.require(
            logic.any_of(logic.unequal(size, 0), logic.equal(count, 0)), "empty", f"dim {axis} is empty"
        )
        if (width := dims.exact_quotient(size, count)) is not None:
            split = g.reshape(x, (*x.shape[:axis], count, width, *x.shape[axis + 1 :]))
            return g.reduce(split, kind, [axis + 1]), width
        starts, stops, positions = _even_windows(g, size, count)
        windows = g.gather(x, positions, axis, mode="clamp")
        inside = _along(g, windows, axis, positions < stops)
        combined = g.reduce(
            g.where(inside, windows, 0 if kind == "sum" else x.dtype.limits[0]), kind, [axis + 1]
        )
        return combined, _along(g, x, axis, g.cast(g.reshape(stops - starts, (count,)), x.dtype))

    def _axes(self) -> list[tuple[int, Size]]:
        count = len(self.shape)
        self.require(0 < count <= self.x.rank, "rank", f"the shape needs 1 to {self.x.rank} entries")
        for size in self.shape:
            self.require(
                logic.at_least(size, 0), "negative-size", f"a size cannot be negative, but is {size}"
            )
        return list(enumerate(self.shape, self.x.rank - count))

    def decompose(self, g: Builder) -> Value:
        x = self.x
        for axis, count in self._axes():
            x = self._combine(g, x, axis, count, "max")[0]
        return x


class AdaptiveArgmaxPool(AdaptiveMaxPool):
    """Where each result of `adaptive_max_pool` lies, as `argmax_pool` gives it."""

    def decompose(self, g: Builder) -> Value:
        x, space = self.x, self.x.shape[-len(self._axes()) :]
        area = dims.product(space)
        places = g.broadcast_to(g.reshape(g.iota([area]), space), x.shape)
        for axis, count in reversed(self._axes()):
            if count == 0:
                return g.full((*x.shape[: -len(space)], *self.shape), 0)
            _, stops, positions = _even_windows(g, x.shape[axis], count)
            # A short window repeats its last element, which moves no first greatest and no last NaN.
            x, places = (
                g.gather(each, g.minimum(positions, stops - 1), axis, "clamp") for each in (x, places)
            )
            x, places = g.reduce(x, "max", [axis + 1]), chosen_places(g, x, places, area, [axis + 1])
        return places


class AdaptiveAvgPool(AdaptiveMaxPool):
    """The mean of each window of `adaptive_max_pool`."""

    def decompose(self, g: Builder) -> Value:
        self.require(self.x.dtype.is_float, "dtype", f"it takes floats, not {self.x.dtype}")
        if all(count == 1 for _, count in self._axes()):
            return g.mean(self.x, [axis for axis, _ in self._axes()], keepdims=True)
        x = g.coerce(self.x, self.x.dtype.wide)
        for axis, count in self._axes():
            x = g.divide(*self._combine(g, x, axis, count, "sum"))
        return g.coerce(x, self.x.dtype)


class Resize(Composite):
    """Interpolates `axis` to `size` elements. `align` says what of the two grids coincides: their `edges`,
    their `first` elements, or both `corners`. `step` is the distance between samples, by default what the
    sizes give."""

    x: Tensor
    size: OneSize
    axis: Integer = -1
    mode: Annotated[str, choice("nearest", "linear", "cubic")] = "linear"
    align: Annotated[str, choice("edges", "first", "corners")] = "edges"
    step: OptionalTensor = None

    def _positions(self, g: Builder, source: Size, dtype: DType) -> Value:
        count = g.iota([self.size], dtype=dtype)
        if self.align == "corners":
            return g.multiply(count, g.full((), source - 1, dtype) / dims.maximum(self.size - 1, 1))
        step = g.full((), source, dtype) / self.size if self.step is None else g.coerce(self.step, dtype)
        return g.multiply(count if self.align == "first" else count + 0.5, step)

    def decompose(self, g: Builder) -> Value:
        axis = self.axis_in(self.axis, self.x.rank)
        # Single precision, as in the frameworks: it decides on which side of a boundary a sample falls.
        dtype = DType.f64 if self.x.dtype is DType.f64 and self.mode != "nearest" else DType.f32
        position = self._positions(g, self.x.shape[axis], dtype)
        if self.mode == "nearest":
            nearest = g.cast(position + 0.5 if self.align == "corners" else position, DType.i64)
            return g.gather(self.x, nearest, axis, mode="clamp")
        position = position - 0.5 if self.align == "edges" else position
        position = g.maximum(position, 0) if self.mode == "linear" else position
        return g.interpolate(self.x, position, axis, self.mode)


def _cubic(distance: Value, slope: Value, is_near: bool) -> Value:
    """Keys' kernel, up to the distance 1 or from there to 2."""
    t, a = distance, slope if slope.literal is None else cast(Any, slope.literal)
    weight: Value = (t * (a + 2) - (a + 3)) * t * t + 1 if is_near else (((t - 5) * t + 8) * t - 4) * a
    return weight


def tap_weights(mode: str, fraction: Value, slope: Value = _SLOPE) -> dict[int, Value]:
    """By the offset from the element below."""
    if mode == "linear":
        return {0: 1 - fraction, 1: fraction}
    distances = {-1: 1 + fraction, 0: fraction, 1: 1 - fraction, 2: 2 - fraction}
    return {offset: _cubic(distance, slope, offset in (0, 1)) for offset, distance in distances.items()}


class Interpolate(Composite):
    """Samples `axis` at the `positions`, a vector of floats. `slope` is that of the cubic kernel at distance
    1. The ends of the axis repeat beyond it; with `inside_only`, the other weights grow instead."""

    x: Tensor
    positions: Tensor
    axis: Integer = -1
    mode: Annotated[str, choice("linear", "cubic")] = "linear"
    slope: Tensor = _SLOPE
    inside_only: Flag = False

    def _checked_axis(self) -> int:
        self.require(self.x.dtype.is_float, "dtype", f"{self.mode} takes floats, not {self.x.dtype}")
        is_vector = self.positions.rank == 1 and self.positions.dtype.is_float
        self.require(is_vector, "argument", f"the positions must be a vector of floats, not {self.positions}")
        return self.axis_in(self.axis, self.x.rank)

    def decompose(self, g: Builder) -> Value:
        axis, positions = self._checked_axis(), self.positions
        x, below = g.coerce(self.x, self.x.dtype.wide), g.cast(g.floor(positions), DType.i64)
        fraction = g.coerce(positions - g.floor(positions), positions.dtype.wide)
        weights = tap_weights(self.mode, fraction, self.slope)
        if self.inside_only:
            size = x.shape[axis]
            weights = {k: g.where((below >= -k) & (below < size - k), w, 0) for k, w in weights.items()}
            total = reduce(g.add, weights.values())
            weights = {k: weight / total for k, weight in weights.items()}
        terms = (
            g.gather(x, below + offset, axis, mode="clamp") * _along(g, x, axis, g.coerce(weight, x.dtype))
            for offset, weight in weights.items()
        )
        return g.coerce(reduce(g.add, terms), self.x.dtype, with_size(x.shape, axis, positions.size))


class Antialias(Interpolate):
    """`interpolate` with a kernel that is `stretch` times as wide, which shrinking by that factor needs. The
    size `reach` is a bound on `stretch`."""

    stretch: Tensor = literal(1.0)
    reach: OneSize = 1

    def decompose(self, g: Builder) -> Value:
        axis, dtype = self._checked_axis(), self.positions.dtype.wide
        positions, radius = g.unsqueeze(g.coerce(self.positions, dtype), 1), 1 + (self.mode == "cubic")
        taps = g.floor(positions) + g.iota([2 * radius * self.reach], dtype=dtype) - (radius * self.reach - 1)
        distance = abs(taps - positions) / g.maximum(g.coerce(self.stretch, dtype), 1)
        weights = 1 - distance
        if self.mode == "cubic":
            weights = g.where(distance < 1, *(_cubic(distance, self.slope, near) for near in (True, False)))
        counts = distance < radius
        counts = counts & (taps >= 0) & (taps < self.x.shape[axis]) if self.inside_only else counts
        weights = g.where(counts, weights, 0)
        total = g.sum(weights, [1], keepdims=True)
        x = g.gather(g.coerce(self.x, self.x.dtype.wide), g.cast(taps, DType.i64), axis, mode="clamp")
        terms = x * _along(g, x, axis, g.coerce(weights / g.where(g.equal(total, 0), 1, total), x.dtype))
        return g.coerce(
            g.reduce(g.where(_along(g, x, axis, counts), terms, 0), "sum", [axis + 1]), self.x.dtype
        )


class Col2im(Sliding):
    """Adds up windows in images of the spatial `shape`: PyTorch's `fold`. `x` is `[N, C * window, L]`, for
    the `L` places that the window takes in a `conv` with these arguments."""

    shape: Sizes
    window: Sizes
    strides: OptionalIntegers = None
    padding: OptionalSizes = None
    dilations: OptionalIntegers = None
    overhang = False

    def decompose(self, g: Builder) -> Value:
        count, area = len(self.window), dims.product(self.window)
        is_valid = self.x.rank == 3 and 0 < count == len(self.shape)
        self.require(is_valid, "rank", "it needs rank 3, and a window with the rank of the shape")
        sweeps = self._sweeps(self.window, self.strides, False, self.shape)
        for s in sweeps:
            fits = logic.all_of(logic.at_least(s.width, 1), logic.at_least(s.slack, 0))
            self.require(fits, "window", f"a window of {s.width} does not fit in the size {s.size}")
        places = [logic.as_size(s.slack // s.stride + 1) for s in sweeps]
        y = g.reshape(self.x, (self.x.shape[0], self.x.shape[1] // area, *self.window, *places))
        y = g.transpose(y, [0, 1, *range(2 + count, y.rank), *range(2, 2 + count)])
        for axis, s in reversed(list(enumerate(sweeps, 2))):
            y = narrow(g, overlapped(g, y, axis, s.slack + s.span, s.stride, s.dilation), axis, s.low, s.size)
        return g.coerce(y, self.x.dtype)


class ConvTranspose(Composite):
    """The transpose of `conv`, with `weight` of shape `[C, O/groups, ...]`. `padding` removes elements from
    the result: one entry for each spatial axis, or all lows then all highs. A negative one adds them."""

    x: Tensor
    weight: Tensor
    bias: OptionalTensor = None
    strides: OptionalIntegers = None
    padding: Sizes = ()
    dilations: OptionalIntegers = None
    groups: Integer = 1

    def decompose(self, g: Builder) -> Value:
        self.require(self.x.rank == self.weight.rank > 2, "rank", "both operands need one rank of at least 3")
        (channels, outputs, *window), groups = self.weight.shape, self.groups
        count, space = len(window), range(2, self.x.rank)
        strides, dilations = self.strides or (1,) * count, self.dilations or (1,) * count
        fits = len(strides) == len(dilations) == count and len(self.padding) in (0, count, 2 * count)
        self.require(fits, "rank", f"strides, padding and dilations need entries for {count} axes")
        self.require(min(*strides, *dilations) > 0, "step", "strides and dilations must be positive")
        self.same_size([self.x.shape[1], channels], "the number of input channels")
        divides = logic.equal(channels % groups, 0) if groups > 0 else 0
        self.require(divides, "groups", f"{channels} input channels cannot form {groups} groups")

        # Each element adds its own copy of the weights to the result. A convolution over a spread input
        # would multiply the zeros between the elements too, and an infinite weight would make those NaN.
        dtype, batch, depth = common_dtype(self.x, self.weight), self.x.shape[0], channels // groups
        x = g.reshape(g.coerce(self.x, dtype.wide), (batch, groups, depth, *self.x.shape[2:]))
        weight = g.reshape(g.coerce(self.weight, dtype.wide), (groups, depth, outputs, *window))
        weight = g.transpose(weight, [0, *range(2, 3 + count), 1])
        y = g.contract(g.broadcast_to(weight, (batch, *weight.shape)), x, batch=2, inner=1)
        y = g.reshape(y, (batch, groups * outputs, *y.shape[3:]))
        y = g.transpose(y, [0, 1, *range(2 + count, y.rank), *space])
        cut, shape = self.padding or (0,) * count, y.shape[:2]
        steps = zip(space, self.x.shape[2:], window, strides, dilations, cut[:count], cut[-count:])
        for axis, size, width, stride, dilation, low, high in reversed(list(steps)):
            self.require(logic.at_least(size, 1), "empty", f"dim {axis} is empty")
            whole = (size - 1) * stride + (width - 1) * dilation + 1
            self.require(logic.less(low + high, whole), "window", f"the padding leaves nothing of dim {axis}")
            y = overlapped(g, y, axis, whole, stride, dilation)
            shape = (*shape[:2], whole - low - high, *shape[2:])
        y = g.pad(y, [-low for low in cut[:count]], [-high for high in cut[-count:]], axes=space)
        y = y if y.shape == shape else g.strided(y, [0] * y.rank, shape, [1] * y.rank)
        return (
            g.coerce(y, dtype) if self.bias is None else g.coerce(biased(self, g, y, self.bias), self.x.dtype)
        )
