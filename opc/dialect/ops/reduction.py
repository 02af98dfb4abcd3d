"""Reductions, scans, and the normalisations built on them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, ClassVar

import numpy as np

from opc.dialect.arguments import (
    Flag,
    Integer,
    OptionalElementType,
    OptionalInteger,
    OptionalIntegers,
    Tensor,
    choice,
)
from opc.dialect.builder import Builder, Composite
from opc.dialect.definition import Op
from opc.dialect.ops.activations import FloatFunction
from opc.dialect.ops.creation import number_as
from opc.dialect.primitives import COMBINERS, Read, Reduction, Scan
from opc.dialect.value import Value, literal
from opc.shapes import dims, dtypes, logic
from opc.shapes.dims import Shape, Size
from opc.shapes.dtypes import Array, DType

CombinerName = Annotated[str, choice(*COMBINERS)]
_FOR_BOOL = {"sum": "any", "max": "any", "prod": "all", "min": "all"}


class _Combining(Op, abstract=True):
    x: Tensor
    kind: CombinerName

    @property
    def combiner(self) -> str:
        return _FOR_BOOL.get(self.kind, self.kind) if self.x.dtype.is_bool else self.kind

    def result_dtype(self) -> DType:
        self.require(self.kind in _FOR_BOOL or self.x.dtype.is_bool, "dtype", f"{self.kind} takes bool")
        is_defined = self.kind in ("sum", "prod") or not self.x.dtype.is_complex
        self.require(is_defined, "dtype", "complex numbers have no order")
        return self.x.dtype

    def _widened(self, array: Array) -> Array:
        return (
            array.astype(np.float64)
            if self.x.dtype.is_float and self.kind == "sum"
            else dtypes.convert(array, self.x.dtype.wide)
        )


class Reduce(_Combining, Reduction):
    """Combines the elements along `axes`, which go away. The type stays, and no elements give the
    identity. Floats may be combined in any order."""

    cost = 1
    axes: OptionalIntegers = None

    @property
    def reduced(self) -> list[int]:
        return sorted(self.axes_in(self.axes, self.x.rank))

    def result_shape(self) -> Shape:
        reduced = self.reduced
        return tuple(size for axis, size in enumerate(self.x.shape) if axis not in reduced)

    def simplify(self, g: Builder) -> Value | None:
        return g.reshape(self.x, self.out_shape) if set(self.inner_extents()) <= {1} else None

    def inner_extents(self) -> Shape:
        return tuple(self.x.shape[axis] for axis in self.reduced)

    def reads(self, index: Shape, inner: Shape) -> Sequence[Read]:
        merged = list(index)
        for axis, position in zip(self.reduced, inner):
            merged.insert(axis, position)
        return [Read(self.x, tuple(merged))]

    def gradient(self, g: Builder, wrt: int, z: Value, dz: Value) -> Value:
        kept = _kept(self.x.shape, self.reduced)
        if self.kind == "sum":
            return g.broadcast_to(g.reshape(dz, kept), self.x.shape)
        x, dz = widened(g, self.x), g.reshape(widened(g, dz), kept)
        if self.kind == "prod":
            return g.multiply(dz, _product_of_others(g, x, self.reduced))
        is_chosen = g.equal(self.x, g.reshape(z, kept))
        return g.where(is_chosen, dz / reduce_keeping(g, g.cast(is_chosen, x.dtype), "sum", self.reduced), 0)

    def reference(self, *operands: Array) -> Array:
        x, combiner = self._widened(operands[0]), COMBINERS[self.combiner]
        initial = number_as(combiner.identity(self.out_dtype), self.out_dtype.wide)
        result = combiner.numpy.reduce(x, tuple(self.reduced), x.dtype, initial=initial)
        return dtypes.convert(np.asarray(result), self.out_dtype)


class Accumulate(_Combining, Scan):
    """Each element combines those up to it along `axis`, in order. The type stays."""

    cost = 1
    axis: Integer = 0

    @property
    def scanned_axis(self) -> int:
        return self.axis_in(self.axis, self.x.rank)

    def result_shape(self) -> Shape:
        self.axis_in(self.axis, self.x.rank)
        return self.x.shape

    def simplify(self, g: Builder) -> Value | None:
        return self.x if self.x.shape[self.axis] == 1 else None

    def gradient(self, g: Builder, wrt: int, z: Value, dz: Value) -> Value:
        if self.kind == "sum":
            return g.cumsum(dz, self.axis, reverse=True)
        if self.kind == "prod":
            return _running_product_gradient(g, widened(g, self.x), widened(g, dz), self.axis)
        places = [g.iota(z.shape, axis) for axis in range(z.rank)]
        chosen = g.where(g.equal(self.x, z) | g.isnan(self.x), places[self.axis], 0)
        places[self.axis] = g.accumulate(chosen, "max", self.axis)
        return g.scatter(g.full(z.shape, 0, dz.dtype), dz, places, "sum", "clamp")

    def reference(self, *operands: Array) -> Array:
        x = self._widened(operands[0])
        return dtypes.convert(
            COMBINERS[self.combiner].numpy.accumulate(x, self.axis, x.dtype), self.out_dtype
        )


def widened(g: Builder, x: Value) -> Value:
    return g.coerce(x, x.dtype.wide)


def _product_of_others(g: Builder, x: Value, axes: Sequence[int]) -> Value:
    """For each element, the product of those before it times that of those after it: no division by 0."""
    order = [*axes, *(axis for axis in range(x.rank) if axis not in axes)]
    front = g.transpose(x, order)
    lines = g.reshape(front, (dims.product(front.shape[: len(axes)]), *front.shape[len(axes) :]))
    before = g.cumprod(g.pad(lines, [1], [-1], 1, axes=[0]))
    after = g.cumprod(g.pad(lines, [-1], [1], 1, axes=[0]), reverse=True)
    return g.transpose(g.reshape(before * after, front.shape), [order.index(k) for k in range(x.rank)])


def _running_product_gradient(g: Builder, x: Value, dz: Value, axis: int, zeros: int = 2) -> Value:
    """Dividing by `x` fails at 0, so the first zeros are factored out: one for each order of derivative."""
    is_zero = g.equal(x, 0)
    if not zeros:
        return g.divide(g.cumsum(dz * g.cumprod(x, axis), axis, reverse=True), g.where(is_zero, 1, x))
    is_first = is_zero & g.equal(g.cumsum(is_zero, axis), 1)
    rest, factor = g.where(is_first, 1, x), g.cumprod(g.where(is_first, x, 1), axis)
    at_first = g.cumsum(dz * g.cumprod(rest, axis), axis, reverse=True)
    return g.where(is_first, at_first, _running_product_gradient(g, rest, dz * factor, axis, zeros - 1))


def _accumulator(dtype: DType) -> DType:
    """NumPy's type for a sum or a product."""
    return dtype if dtype.is_inexact else DType.u64 if dtype.is_unsigned else DType.i64


def _real(dtype: DType) -> DType:
    return dtype if dtype.is_inexact else DType.f64


def _kept(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


def reduce_keeping(g: Builder, x: Value, kind: str, axes: Sequence[int]) -> Value:
    return g.reshape(g.reduce(x, kind, axes), _kept(x.shape, axes))


class _OverAxes(Op, abstract=True):
    """`compute` may give its result in any shape with the right elements, and in a wider type."""

    needs_elements: ClassVar[bool] = False
    x: Tensor
    keepdims: bool

    @property
    def reduced(self) -> tuple[int, ...]:
        raise NotImplementedError

    @property
    def count(self) -> Size:
        return dims.product(self.x.shape[axis] for axis in self.reduced)

    def result_shape(self) -> Shape:
        reduced = self.reduced
        if self.needs_elements:
            is_complex = self.x.type.dtype and self.x.dtype.is_complex
            self.require(not is_complex, "dtype", "complex numbers have no order")
            self.require(logic.unequal(self.count, 0), "empty", f"there is no {self.name} of no elements")
        kept = _kept(self.x.shape, reduced)
        return kept if self.keepdims else tuple(size for axis, size in enumerate(kept) if axis not in reduced)

    def compute(self, g: Builder) -> Value:
        return g.reduce(g.coerce(self.x, self.out_dtype), self.name, self.reduced)

    def decompose(self, g: Builder) -> Value:
        return g.reshape(g.coerce(self.compute(g), self.out_dtype), self.out_shape)


class _Statistic(_OverAxes, abstract=True):
    axes: OptionalIntegers = None
    keepdims: Flag = False

    @property
    def reduced(self) -> tuple[int, ...]:
        return self.axes_in(self.axes, self.x.rank)


class _Total(_Statistic, abstract=True):
    dtype: OptionalElementType = None

    def result_dtype(self) -> DType:
        return self.dtype or _accumulator(self.x.dtype)


class Sum(_Total):
    """The sum over `axes`, by default all. Integers add up in 64 bits unless `dtype` says otherwise."""


class Prod(_Total):
    """The product over `axes`, typed like `sum`."""


class Max(_Statistic):
    """The greatest element over `axes`; NaN if there is one."""

    needs_elements = True


class Min(_Statistic):
    """The least element over `axes`; NaN if there is one."""

    needs_elements = True


class All(_Statistic):
    """Whether every element over `axes` is nonzero."""

    def result_dtype(self) -> DType:
        return DType.bool


class Any(All):
    """Whether some element over `axes` is nonzero."""


class Mean(_Statistic):
    """The mean over `axes`; NaN of no elements."""

    def result_dtype(self) -> DType:
        return _real(self.x.dtype)

    def compute(self, g: Builder) -> Value:
        return g.divide(g.reduce(g.coerce(self.x, self.out_dtype.wide), "sum", self.reduced), self.count)


class Var(Mean):
    """The variance over `axes`, in two passes. The divisor is the count less `correction`."""

    correction: Tensor = literal(0)

    def result_dtype(self) -> DType:
        return super().result_dtype().real

    def compute(self, g: Builder) -> Value:
        x = g.coerce(self.x, super().result_dtype().wide)
        x = x - g.mean(x, self.reduced, keepdims=True)
        x = abs(x) if x.dtype.is_complex else x
        divisor = g.maximum(g.coerce(literal(self.count), x.dtype) - g.coerce(self.correction, x.dtype), 0)
        return g.divide(g.reduce(x * x, "sum", self.reduced), divisor)


class Std(Var):
    """The square root of `var`."""

    def compute(self, g: Builder) -> Value:
        return g.sqrt(super().compute(g))


class Argmax(_OverAxes):
    """The index of the first greatest element, or first NaN, along `axis`; by default in the flat tensor."""

    needs_elements = True
    axis: OptionalInteger = None
    keepdims: Flag = False

    @property
    def reduced(self) -> tuple[int, ...]:
        return self.axes_in(None if self.axis is None else [self.axis], self.x.rank)

    def result_dtype(self) -> DType:
        return DType.i64

    def compute(self, g: Builder) -> Value:
        x, axis = (g.reshape(self.x, [self.x.size]), 0) if self.axis is None else (self.x, self.reduced[0])
        best = reduce_keeping(g, x, self.name.removeprefix("arg"), [axis])
        narrow = dims.interval(self.count)[1] < 2**31
        position = g.iota(x.shape, axis, DType.i32 if narrow else DType.i64)
        return g.reduce(g.where(g.equal(x, best) | g.isnan(x), position, self.count), "min", [axis])


class Argmin(Argmax):
    """The index of the first least element, or first NaN, along `axis`; by default in the flat tensor."""


class Cumsum(Composite):
    """Running sums along `axis`, typed like `sum`; from the far end if `reverse`."""

    aliases = ("cumulative_sum",)
    x: Tensor
    axis: Integer = 0
    reverse: Flag = False
    dtype: OptionalElementType = None

    def decompose(self, g: Builder) -> Value:
        x = g.coerce(self.x, self.dtype or _accumulator(self.x.dtype))
        flipped = [self.axis] if self.reverse else []
        running = g.accumulate(g.reverse(x, flipped), self.name.removeprefix("cum"), self.axis)
        return g.reverse(running, flipped)


class Cumprod(Cumsum):
    """Running products along `axis`, typed like `sum`; from the far end if `reverse`."""

    aliases = ("cumulative_prod",)


class Logsumexp(FloatFunction):
    """`log(sum(exp(x)))` over `axes`, by default all, without overflow."""

    axes: OptionalIntegers = None
    keepdims: Flag = False

    def compute(self, g: Builder, x: Value) -> Value:
        axes = self.axes_in(self.axes, x.rank)
        greatest = reduce_keeping(g, x, "max", axes)
        shift = g.stop_gradient(g.where(g.isfinite(greatest), greatest, 0))
        y = g.add(g.log(reduce_keeping(g, g.exp(x - shift), "sum", axes)), shift)
        return y if self.keepdims else g.squeeze(y, axes)
