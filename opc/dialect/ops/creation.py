"""Tensors made from numbers and sizes, and guards on sizes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opc.dialect.arguments import (
    Convention,
    Data,
    Integer,
    OneSize,
    OptionalElementType,
    OptionalIntegers,
    OptionalTensor,
    Sizes,
    Tensor,
    Text,
)
from opc.dialect.builder import Builder
from opc.dialect.definition import Op
from opc.dialect.ops.broadcast import require_size
from opc.dialect.primitives import Generator, Primitive
from opc.dialect.sizes import with_sizes_read
from opc.dialect.value import Literal, Value, check_fits, common_dtype, literal
from opc.errors import VerifyError
from opc.shapes import dims, dtypes, logic
from opc.shapes.dims import Dim, Shape, Size
from opc.shapes.dtypes import Array, DType, as_dtype
from opc.shapes.signature import Number
from opc.shapes.types import TensorType
from opc.weights import MAX_INLINE, Weight

_COMPLEX = (DType.c64, DType.c128)


def require_scalar(op: Op, value: Value, what: str) -> None:
    if value.type.shape is not None:
        op.require(logic.equal(value.size, 1), "scalar", f"{what} must have one element, but is {value}")


def as_scalar(g: Builder, value: Value) -> Value:
    return g.reshape(value, ()) if value.rank else value


def number_as(number: Number, dtype: DType) -> Array:
    """A Python number as a rank-0 array, converted as `cast` would."""
    if dtype.is_integer and not isinstance(number, float | complex):
        low, high = dtype.limits
        return np.array((number - low) % (high - low + 1) + low, dtype.dtype)
    return dtypes.convert(np.array(number if isinstance(number, complex) else float(number)), dtype)


class Constant(Primitive):
    """A tensor of given numbers: a nested list, a flat list with a `shape`, or the name of a weight."""

    value: Data
    dtype: OptionalElementType = None
    shape: OptionalIntegers = None

    @classmethod
    def prepare(cls, arguments: dict[str, Any]) -> None:
        data, dtype, shape = (arguments.get(name) for name in ("value", "dtype", "shape"))
        if data is None:
            return
        try:
            weight = Weight.named(data) if isinstance(data, str) else data
            if not isinstance(weight, Weight):
                weight = Weight(_numbers(data, dtype and as_dtype(dtype), shape))
        except (ValueError, TypeError, OverflowError) as error:
            raise VerifyError(f"the numbers do not make a tensor: {error}", code="constant") from None
        arguments.update(
            value=weight, dtype=weight.dtype, shape=weight.array.shape if weight.array.ndim != 1 else None
        )

    def infer(self) -> Sequence[TensorType]:
        return [TensorType.of(self.value.array)]

    def splat(self) -> Number | None:
        array = self.value.array.reshape(-1)
        if not array.size or not self.value.is_inline or array.tobytes() != array[:1].tobytes() * array.size:
            return None
        number: Number = array[:1].astype(self.value.dtype.wide.dtype).item()
        return number

    def simplify(self, g: Builder) -> Value | None:
        number = self.splat()
        return None if number is None or number != number else g.full(self.out_shape, number, self.out_dtype)

    def reference(self, *operands: Array) -> Array:
        return self.value.array

    def track(self) -> Shape:
        return tuple(map(int, self.value.array.reshape(-1)))


def _numbers(data: Any, dtype: DType | None, shape: Any) -> Array:
    array = np.asarray(data)
    if dtype and dtype.is_integer and not isinstance(data, np.ndarray | np.generic):
        exact = np.array(data, dtype.dtype)
        if array.dtype.kind == "f" and not np.array_equal(exact, array):
            raise ValueError(f"{dtype} holds whole numbers only")
        array = exact
    array = dtypes.convert(array, dtype) if dtype else array
    return array if shape is None else array.reshape(shape)


class Full(Generator):
    """Every element is `value`: a number, a size or a one-element tensor. Floats default to f32."""

    shape: Sizes
    value: Tensor
    dtype: OptionalElementType = None

    def result_dtype(self) -> DType:
        single = {float: DType.f32, complex: DType.c64}.get(type(self.value.literal))
        dtype = self.dtype or single or self.value.dtype
        check_fits(self.value, dtype)
        return dtype

    def result_shape(self) -> Shape:
        require_scalar(self, self.value, "value")
        return tuple(require_size(self, size, "a size") for size in self.shape)

    def strict(self, g: Builder) -> Value | None:
        if self.value.literal is None:
            return g.coerce(as_scalar(g, self.value), self.out_dtype, self.out_shape)
        return None

    def splat(self) -> Number | None:
        if self.value.literal is None or isinstance(self.value.literal, Dim):
            return None
        number: Number = (
            number_as(self.value.literal, self.out_dtype).astype(self.out_dtype.wide.dtype).item()
        )
        return number

    def element(self, index: Shape) -> Literal:
        assert self.value.literal is not None
        return self.value.literal if (number := self.splat()) is None else number

    def reference(self, *operands: Array) -> Array:
        number = self.splat()
        assert number is not None
        return np.broadcast_to(number_as(number, self.out_dtype), self.fixed_shape)


class Iota(Generator):
    """Each element is its own index along `axis`. The default type is i64."""

    shape: Sizes
    axis: Integer = 0
    dtype: OptionalElementType = None

    def result_dtype(self) -> DType:
        return self.dtype or DType.i64

    def result_shape(self) -> Shape:
        self.axis_in(self.axis, len(self.shape))
        return tuple(require_size(self, size, "a size") for size in self.shape)

    def element(self, index: Shape) -> Literal:
        return index[self.axis]

    def reference(self, *operands: Array) -> Array:
        counts = np.indices(self.fixed_shape, np.int64, sparse=True)[self.axis]
        return np.broadcast_to(dtypes.convert(counts, self.out_dtype), self.fixed_shape)


class ShapeOf(Op):
    """The sizes of `x`, as a tensor."""

    reads_elements = False
    x: Tensor

    def result_dtype(self) -> DType:
        return DType.i64

    def result_shape(self) -> Shape:
        return (self.x.rank,)

    def strict(self, g: Builder) -> Value:
        return g.concat([g.full([1], size, DType.i64) for size in self.x.shape] or [g.iota([0])])


class SizeGuard(Op):
    """Refuses a call unless `condition`, on sizes, holds."""

    name = "guard"
    has_effect = True
    condition: Tensor
    message: Text = "a condition on the sizes must hold"
    code: Text = "guard"

    def result_count(self) -> int:
        return 0

    def infer(self) -> Sequence[TensorType]:
        require_scalar(self, self.condition, "the condition")
        if self.condition.type.values:
            self.require(logic.truth(self.condition.type.values[0]), self.code, self.message)
        return []

    @property
    def is_known(self) -> bool:
        return super().is_known and self.condition.type.values is not None

    def strict(self, g: Builder) -> tuple[()] | None:
        return None if isinstance(self.condition.literal, Dim) else ()


def _known(value: Value) -> Literal | None:
    if value.literal is not None:
        return value.literal
    splat = value.builder.splat_of(value) if value.builder else None
    return value.type.values[0] if value.type.values else splat


def _wrapped_scalar(g: Builder, value: Value, dtype: DType) -> Value:
    if isinstance(value.literal, int):
        return g.constant(number_as(value.literal, dtype))
    return g.coerce(as_scalar(g, value), dtype)


class Arange(Op):
    """`start, start + step, ...` up to but not including `stop`. With one bound, it counts from 0. The
    default type is i64, or f32 for floats."""

    start: Tensor
    stop: OptionalTensor = None
    step: Tensor = literal(1)
    dtype: OptionalElementType = None

    @property
    def bounds(self) -> tuple[Value, Value, Value]:
        return (
            (literal(0), self.start, self.step) if self.stop is None else (self.start, self.stop, self.step)
        )

    def result_dtype(self) -> DType:
        common = common_dtype(*self.bounds)
        self.require(not (self.dtype or common).is_bool, "dtype", "it cannot count in bool")
        self.require(not common.is_complex, "dtype", "it takes real bounds")
        from_tensor = any(x.literal is None and x.dtype.is_float for x in self.bounds)
        dtype = self.dtype or (DType.f32 if common.is_float and not from_tensor else common)
        check_fits(self.bounds[0], dtype if dtype.is_integer else common)
        return dtype

    def result_shape(self) -> Shape:
        for value, what in zip(self.bounds, ("start", "stop", "step")):
            require_scalar(self, value, what)
        start, stop, step = map(_known, self.bounds)
        self.require(step != 0, "step", "the step cannot be 0")
        if start is None or stop is None or step is None:
            return (dims.fresh(),)
        if isinstance(start, float) or isinstance(stop, float) or isinstance(step, float):
            if isinstance(start, Dim) or isinstance(stop, Dim) or isinstance(step, Dim):
                return (dims.fresh(),)
            self.require(math.isfinite((stop - start) / step), "step", "the number of elements is not finite")
            return (max(math.ceil((stop - start) / step), 0),)
        self.require(logic.unequal(step, 0), "step", "the step cannot be 0")
        return (dims.maximum(-dims.floordiv(start - stop, step), 0),)

    def sized(self, g: Builder) -> Sequence[Value] | None:
        if not all(x.type.is_known for x in self.operands) or self.results[0].dtype is None:
            return None
        if not any(x.dtype.is_float for x in self.bounds):
            return with_sizes_read(g, self, ("start", "stop", "step"))
        start, stop, step = (g.coerce(as_scalar(g, x), DType.f64) for x in self.bounds)
        count = g.maximum(g.ceil((stop - start) / step), 0)
        g.check(g.not_equal(step, 0), "the step cannot be 0")
        g.check(g.isfinite(count) | g.equal(step, 0), "the number of elements is not finite")
        return [self._counted(g, g.read(g.cast(count, DType.i64), self.name, dims.MAX_SIZE))]

    def _counted(self, g: Builder, count: Size) -> Value:
        wide = DType.f64 if any(x.dtype.is_float for x in self.bounds) else DType.i64
        start, step = (_wrapped_scalar(g, self.bounds[k], wide) for k in (0, 2))
        return g.coerce(start + g.iota([count], dtype=wide) * step, self.out_dtype)

    def decompose(self, g: Builder) -> Value:
        return self._counted(g, self.out_shape[0])


def _from_nearer_end(g: Builder, start: Value, end: Value, step: Value, position: Value) -> Value:
    """PyTorch's points: stepped from the nearer end and rounded once. Truncation shows their last bit."""
    count = position.shape[0]
    is_early = position < count // 2
    distance = g.where(is_early, position, position - (count - 1))
    # The products with both parts of the step are exact, so only the last sum rounds, as in an FMA.
    head = g.cast(g.cast(step, DType.f32), DType.f64)
    return g.add(g.where(is_early, start, end) + distance * head, distance * (step - head))


class _Spaced(Op, abstract=True):
    """Evenly spaced points, computed in f64 and rounded once."""

    start: Tensor
    end: Tensor
    steps: OneSize = 100
    dtype: DType | None
    convention: str

    def result_dtype(self) -> DType:
        self.require(self.dtype is not DType.bool, "dtype", "it cannot count in bool")
        self.require(
            not any(x.type.dtype in _COMPLEX for x in self.tensors), "dtype", "it takes real numbers"
        )
        if self.dtype:
            return self.dtype
        floats = [x.dtype for x in (self.start, self.end) if x.literal is None and x.dtype.is_float]
        if self.convention == "numpy":
            return dtypes.promote(floats or [DType.f64])
        return dtypes.promote([*floats, DType.f32])

    def result_shape(self) -> Shape:
        for field in ("start", "end"):
            require_scalar(self, getattr(self, field), field)
        return (require_size(self, self.steps, "steps"),)

    def _wide(self, g: Builder, value: Value, whole: bool) -> Value:
        wide = g.coerce(as_scalar(g, value), DType.f64)
        return g.trunc(wide) if whole else wide

    @property
    def truncates_ends(self) -> bool:
        return self.out_dtype.is_integer and self.convention != "numpy"

    def _points(self, g: Builder, exact_single: bool = False) -> Value:
        start, end = (self._wide(g, x, self.truncates_ends) for x in (self.start, self.end))
        count, position = self.out_shape[0], g.iota(self.out_shape, dtype=DType.f64)
        # Halving is exact, and keeps the span finite when both ends are.
        shrink = g.where(g.isinf(end - start), 0.5, 1.0)
        step = (end * shrink - start * shrink) / dims.maximum(count - 1, 1)
        points = (start * shrink + position * step) * (1 / shrink)
        if self.truncates_ends:
            points = _from_nearer_end(g, start, end, step, position)
        if exact_single:
            start = g.where(g.equal(count, 1), self._wide(g, self.start, False), start)
        return g.where(g.equal(position, 0), start, g.where(g.equal(position, count - 1), end, points))


class Linspace(_Spaced):
    """`steps` evenly spaced points from `start` to `end`, both exact. For an integer type NumPy rounds
    down; the others truncate the ends, then the points."""

    dtype: OptionalElementType = None
    convention: Convention = "torch"

    def decompose(self, g: Builder) -> Value:
        points = self._points(g)
        floors = self.out_dtype.is_integer and self.convention == "numpy"
        return g.coerce(g.floor(points) if floors else points, self.out_dtype)


class Logspace(_Spaced):
    """`base` to the power of each point of `linspace`. Paddle refuses 0 steps, and truncates the base for
    an integer type."""

    base: Tensor = literal(10.0)
    dtype: OptionalElementType = None
    convention: Convention = "torch"

    def result_shape(self) -> Shape:
        require_scalar(self, self.base, "base")
        if self.convention == "paddle":
            self.require(logic.unequal(self.steps, 0), "steps", "Paddle needs at least one step")
        return super().result_shape()

    def decompose(self, g: Builder) -> Value:
        base = self._wide(g, self.base, self.truncates_ends and self.convention == "paddle")
        exponents = self._points(g, exact_single=self.truncates_ends and self.convention == "torch")
        return g.coerce(g.power(base, exponents), self.out_dtype)


def constant_of(value: Value) -> Array | None:
    """The elements of `value`, if it is a small constant."""
    source = value.builder.producer(value) if value.builder else None
    if isinstance(source, Constant | Generator) and source.is_fixed and not source.operands:
        return source.reference() if value.size <= MAX_INLINE else None
    return None
