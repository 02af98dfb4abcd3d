"""Bringing the spatial axes to other sizes: adaptive pooling, interpolation and transposed convolution."""

from __future__ import annotations

from typing import Annotated

from opc.dialect.arguments import Integer, OneSize, OptionalIntegers, OptionalTensor, Sizes, Tensor, choice
from opc.dialect.builder import Builder, Composite
from opc.dialect.ops.slicing import with_size
from opc.dialect.value import Value
from opc.shapes import dims, logic
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType

_CUBIC_SLOPE = -0.75


def _along(g: Builder, x: Value, axis: int, vector: Value) -> Value:
    """`vector` in a shape that broadcasts against `x` from `axis` on."""
    return g.reshape(vector, (*vector.shape, *[1] * (x.rank - axis - vector.rank)))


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
        grid = (count, dims.ceildiv(size, count) + 1)
        starts, stops = (
            (g.iota((count, 1)) * size) // count,
            ((g.iota((count, 1)) + 1) * size - 1) // count + 1,
        )
        positions = starts + g.iota(grid, 1)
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
        self.require(self.x.dtype.is_float, "dtype", f"{self.mode} takes floats, not {self.x.dtype}")
        position = position - 0.5 if self.align == "edges" else position
        position = g.maximum(position, 0) if self.mode == "linear" else position
        below, x = g.cast(g.floor(position), DType.i64), g.coerce(self.x, dtype)
        first, *rest = (
            g.gather(x, below + offset, axis, mode="clamp") * _along(g, x, axis, weight)
            for offset, weight in self._taps(position - g.floor(position)).items()
        )
        return g.coerce(sum(rest, first), self.x.dtype, with_size(x.shape, axis, first.shape[axis]))

    def _taps(self, fraction: Value) -> dict[int, Value]:
        def near(t: Value) -> Value:
            return ((_CUBIC_SLOPE + 2) * t - (_CUBIC_SLOPE + 3)) * t * t + 1  # type: ignore[no-any-return]

        def far(t: Value) -> Value:
            return _CUBIC_SLOPE * (((t - 5) * t + 8) * t - 4)  # type: ignore[no-any-return]

        if self.mode == "linear":
            return {0: 1 - fraction, 1: fraction}
        return {-1: far(1 + fraction), 0: near(fraction), 1: near(1 - fraction), 2: far(2 - fraction)}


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

        reach = [(width - 1) * dilation for width, dilation in zip(window, dilations)]
        cut = self.padding or (0,) * count
        low, high = ([a - b for a, b in zip(reach, side)] for side in (cut[:count], cut[-count:]))
        spread = g.pad(self.x, low, high, interior=[stride - 1 for stride in strides], axes=space)
        weight = g.reshape(g.reverse(self.weight, space), (groups, channels // groups, outputs, *window))
        weight = g.transpose(weight, [0, 2, 1, *range(3, 3 + count)])
        weight = g.reshape(weight, (groups * outputs, channels // groups, *window))
        y = g.conv(spread, weight, self.bias, dilations=dilations, groups=groups)

        # With no empty axis, the sizes take their usual form.
        for axis in space:
            self.require(logic.at_least(self.x.shape[axis], 1), "empty", f"dim {axis} is empty")
        spans = zip(self.x.shape[2:], strides, low, high, reach)
        shape = (*y.shape[:2], *((size - 1) * step + 1 + a + b - span for size, step, a, b, span in spans))
        return y if shape == y.shape else g.strided(y, [0] * y.rank, shape, [1] * y.rank)
