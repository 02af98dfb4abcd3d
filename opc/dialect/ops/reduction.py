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
    OptionalTensor,
    Tensor,
    choice,
)
from opc.dialect.builder import Builder, Composite
from opc.dialect.definition import Op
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

    def reference(self, *operands: Array) -> Array:
        x = dtypes.convert(operands[0], self.x.dtype.wide)
        return dtypes.convert(
            COMBINERS[self.combiner].numpy.accumulate(x, self.axis, x.dtype), self.out_dtype
        )


def _accumulator(dtype: DType) -> DType:
    """NumPy's type for a sum or a product."""
    return dtype if dtype.is_float else DType.u64 if dtype.is_unsigned else DType.i64


def _real(dtype: DType) -> DType:
    return dtype if dtype.is_float else DType.f64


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

    def compute(self, g: Builder) -> Value:
        x = g.coerce(self.x, self.out_dtype.wide)
        deviation = x - g.mean(x, self.reduced, keepdims=True)
        divisor = g.maximum(g.coerce(literal(self.count), x.dtype) - g.coerce(self.correction, x.dtype), 0)
        return g.divide(g.reduce(deviation * deviation, "sum", self.reduced), divisor)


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


class _Normalisation(Composite, abstract=True):
    x: Tensor

    def compute(self, g: Builder, x: Value) -> Value:
        raise NotImplementedError

    def decompose(self, g: Builder) -> Value:
        self.require(self.x.dtype.is_float, "dtype", f"it takes floats, not {self.x.dtype}")
        return g.coerce(self.compute(g, g.coerce(self.x, self.x.dtype.wide)), self.x.dtype)


class Softmax(_Normalisation):
    """`exp(x) / sum(exp(x))` along `axis`, without overflow."""

    axis: Integer = -1

    def compute(self, g: Builder, x: Value) -> Value:
        axes = self.axes_in([self.axis], x.rank)
        weights = g.exp(x - reduce_keeping(g, x, "max", axes))
        return g.divide(weights, reduce_keeping(g, weights, "sum", axes))


class LogSoftmax(Softmax):
    """The logarithm of `softmax`, without underflow."""

    def compute(self, g: Builder, x: Value) -> Value:
        axes = self.axes_in([self.axis], x.rank)
        shifted = x - reduce_keeping(g, x, "max", axes)
        return g.subtract(shifted, g.log(reduce_keeping(g, g.exp(shifted), "sum", axes)))


class LayerNorm(_Normalisation):
    """Brings the axes from `axis` on to mean 0 and variance 1, then scales and shifts."""

    weight: OptionalTensor = None
    bias: OptionalTensor = None
    axis: Integer = -1
    epsilon: Tensor = literal(1e-5)

    def compute(self, g: Builder, x: Value) -> Value:
        axes = range(self.axis_in(self.axis, x.rank), x.rank)
        deviation = x - g.mean(x, axes, keepdims=True)
        variance = g.mean(deviation * deviation, axes, keepdims=True)
        y = g.multiply(deviation, g.rsqrt(variance + g.coerce(self.epsilon, x.dtype)))
        y = y if self.weight is None else y * g.coerce(self.weight, x.dtype, x.shape)
        return y if self.bias is None else y + g.coerce(self.bias, x.dtype, x.shape)
