"""Elementwise composites: short formulas over the primitives."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import Any, TypeVar

from opc.dialect.arguments import Flag, OptionalTensor, Tensor
from opc.dialect.builder import Builder
from opc.dialect.ops.elementwise import (
    ANY,
    BITS,
    COUNTS,
    FLOATS,
    NUMBERS,
    QUOTIENTS,
    TRUTHS,
    BinaryElementwise,
    ChainRule,
    Domain,
    Elementwise,
    Gradient,
    Point,
    UnaryElementwise,
    unchanged,
)
from opc.dialect.value import Value, check_fits, common_dtype, literal
from opc.shapes import dims
from opc.shapes.dims import Dim
from opc.shapes.dtypes import DType, as_dtype

Formula = TypeVar("Formula", bound=Callable[..., Value])


def formula(
    domain: Domain, *gradients: Gradient | None, is_predicate: bool = False
) -> Callable[[Formula], Formula]:
    """Define an op by a function of strict operands. Half types compute in f32 and round once.

    `gradients` are for a formula whose cases would differentiate badly, as `ChainRule` takes them.
    """

    def define(function: Formula) -> Formula:
        def decompose(op: Elementwise, g: Builder) -> Value:
            return g.coerce(function(g, *(g.coerce(x, x.dtype.wide) for x in op.tensors)), op.out_dtype)

        name = function.__name__.strip("_")
        members = {"name": name, "domain": domain, "is_predicate": is_predicate, "decompose": decompose}
        arity = UnaryElementwise if len(inspect.signature(function).parameters) == 2 else BinaryElementwise
        type(
            name.title().replace("_", ""),
            (arity, ChainRule) if gradients else (arity,),
            members
            | {"gradients": gradients, "__doc__": function.__doc__, "__module__": function.__module__},
        )
        return function

    return define


@formula(BITS)
def bitwise_invert(g: Builder, x: Value) -> Value:
    """`~x`."""
    return g.bitwise_xor(x, x.dtype.limits[1] if x.dtype.limits[0] == 0 else -1)


@formula(TRUTHS)
def logical_not(g: Builder, x: Value) -> Value:
    """Whether `x` is zero."""
    return ~x


@formula(TRUTHS)
def logical_and(g: Builder, x: Value, y: Value) -> Value:
    """Whether both are nonzero."""
    return g.bitwise_and(x, y)


@formula(TRUTHS)
def logical_or(g: Builder, x: Value, y: Value) -> Value:
    """Whether either is nonzero."""
    return g.bitwise_or(x, y)


@formula(TRUTHS)
def logical_xor(g: Builder, x: Value, y: Value) -> Value:
    """Whether just one is nonzero."""
    return g.bitwise_xor(x, y)


@formula(ANY, is_predicate=True)
def isnan(g: Builder, x: Value) -> Value:
    """Whether `x` is NaN."""
    return g.not_equal(x, x)


@formula(FLOATS, is_predicate=True)
def isinf(g: Builder, x: Value) -> Value:
    """Whether `x` is an infinity."""
    return g.equal(abs(x), math.inf)


@formula(FLOATS, is_predicate=True)
def isfinite(g: Builder, x: Value) -> Value:
    """Whether `x` is neither an infinity nor NaN."""
    return g.less(abs(x), math.inf)


@formula(FLOATS, is_predicate=True)
def signbit(g: Builder, x: Value) -> Value:
    """Whether the sign bit is set, as it is for -0.0."""
    return g.less(g.copysign(1, x), 0)


@formula(NUMBERS, None)
def sign(g: Builder, x: Value) -> Value:
    """-1, 0 or 1; NaN for NaN."""
    return g.where(g.isnan(x), x, g.cast(x > 0, x.dtype) - g.cast(x < 0, x.dtype))


@formula(NUMBERS)
def positive(g: Builder, x: Value) -> Value:
    """`+x`."""
    return x


@formula(COUNTS)
def square(g: Builder, x: Value) -> Value:
    """`x * x`."""
    return g.multiply(x, x)


@formula(QUOTIENTS)
def reciprocal(g: Builder, x: Value) -> Value:
    """`1 / x`."""
    return g.divide(1, x)


@formula(FLOATS, lambda g, p: p.dz * (-0.5 * p.z / p.x))
def rsqrt(g: Builder, x: Value) -> Value:
    """`1 / sqrt(x)`."""
    return g.divide(1, g.sqrt(x))


@formula(COUNTS)
def pow_(g: Builder, x: Value, y: Value) -> Value:
    """`x ** y`. An integer to a negative power is rounded toward zero."""
    exponent = g.splat_of(y)
    if exponent in (1, 2, 3):
        return x if exponent == 1 else x * x if exponent == 2 else x * x * x
    return g.divide(1, x) if exponent == -1 and x.dtype.is_float else g.power(x, y)


def _rounded_the_wrong_way(g: Builder, rest: Value, y: Value) -> Value:
    return g.bitwise_and(g.not_equal(rest, 0), g.not_equal(rest < 0, y < 0))


@formula(COUNTS, unchanged, lambda g, p: -p.dz * g.floor_divide(p.x, p.y))
def remainder(g: Builder, x: Value, y: Value) -> Value:
    """`x % y`, with the sign of `y`. For integers, 0 if `y` is 0."""
    rest = g.fmod(x, y)
    result = g.where(_rounded_the_wrong_way(g, rest, y), rest + y, rest)
    return g.copysign(result, y) if x.dtype.is_float else result


@formula(COUNTS, None, None)
def floor_divide(g: Builder, x: Value, y: Value) -> Value:
    """`x // y`. For integers, 0 if `y` is 0."""
    rest = g.fmod(x, y)
    correction = g.cast(_rounded_the_wrong_way(g, rest, y), x.dtype)
    if x.dtype.is_integer:
        return g.subtract(g.quotient(x, y), correction)
    whole = (x - rest) / y - correction
    below = g.floor(whole)
    nearest = g.where(whole - below > 0.5, below + 1, below)
    return g.where(g.equal(y, 0), x / y, g.where(g.equal(whole, 0), g.copysign(0, x / y), nearest))


@formula(COUNTS, None, None)
def floored_quotient(g: Builder, x: Value, y: Value) -> Value:
    """The Array API's `x // y`: `floor_divide`, but `x / y` if either is infinite."""
    whole = g.floor_divide(x, y)
    return g.where(g.isinf(x) | g.isinf(y), x / y, whole) if x.dtype.is_float else whole


def _along(g: Builder, p: Point, side: Value) -> Value:
    return g.multiply(p.dz, side / g.where(g.equal(p.z, 0), 1, p.z))


@formula(FLOATS, lambda g, p: _along(g, p, p.x), lambda g, p: _along(g, p, p.y))
def hypot(g: Builder, x: Value, y: Value) -> Value:
    """`sqrt(x*x + y*y)`, without overflow on the way."""
    large, small = g.maximum(abs(x), abs(y)), g.minimum(abs(x), abs(y))
    length = g.where(g.equal(large, 0), 0, large * g.sqrt(1 + g.square(small / large)))
    return g.where(g.isinf(x) | g.isinf(y), math.inf, length)


def _share(g: Builder, p: Point, own: Value, other: Value) -> Value:
    return g.multiply(p.dz, g.sigmoid(g.where(g.isinf(own) & g.equal(own, other), 0, own - other)))


@formula(FLOATS, lambda g, p: _share(g, p, p.x, p.y), lambda g, p: _share(g, p, p.y, p.x))
def logaddexp(g: Builder, x: Value, y: Value) -> Value:
    """`log(exp(x) + exp(y))`, without overflow on the way."""
    return g.where(g.equal(x, y), x + math.log(2), g.maximum(x, y) + g.log1p(g.exp(-abs(x - y))))


@formula(FLOATS, lambda g, p: p.dz * (p.z * (1 - p.z)))
def sigmoid(g: Builder, x: Value) -> Value:
    """`1 / (1 + exp(-x))`."""
    decay = g.exp(-abs(x))
    return g.divide(g.where(x < 0, decay, 1), 1 + decay)


@formula(NUMBERS, lambda g, p: g.where(p.z > 0, p.dz, 0))
def relu(g: Builder, x: Value) -> Value:
    """`maximum(x, 0)`."""
    return g.maximum(x, 0)


@formula(ANY, None)
def stop_gradient(g: Builder, x: Value) -> Value:
    """`x`, which gradients take for a constant."""
    return x


class Nextafter(BinaryElementwise, ChainRule):
    """The number of the type of `x` that is next to it in the direction of `y`."""

    domain = FLOATS
    gradients = (unchanged, None)

    def decompose(self, g: Builder) -> Value:
        self.require(not self.out_dtype.is_narrow, "dtype", f"it takes no {self.out_dtype}")
        x, y, integer = self.x, self.y, as_dtype(f"i{self.out_dtype.bits}")
        # Neighbouring numbers of one sign have neighbouring bits.
        bits = g.bitcast(x, integer)
        moved = g.where(g.equal(y > x, x > 0), bits + 1, bits - 1)
        least = g.where(y < 0, g.full((), integer.limits[0] + 1, integer), 1)
        neighbour = g.bitcast(g.where(g.equal(x, 0), least, moved), self.out_dtype)
        return g.where(g.isnan(x) | g.isnan(y), math.nan, g.where(g.equal(x, y), y, neighbour))


class Gelu(UnaryElementwise):
    """`x` times the normal distribution function of `x`; with `approximate`, its tanh form."""

    domain = FLOATS
    approximate: Flag = False

    def strict(self, g: Builder) -> None:
        return None

    def decompose(self, g: Builder) -> Value:
        x = g.coerce(self.x, self.out_dtype.wide)
        if self.approximate:
            twice = 1 + g.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))
        else:
            twice = g.erfc(x * -math.sqrt(0.5))
        return g.coerce(0.5 * x * twice, self.out_dtype)


class Clip(Elementwise):
    """`x` limited to `[min, max]`. Either bound may be left out."""

    x: Tensor
    min: OptionalTensor = None
    max: OptionalTensor = None

    def _bounds(self, dtype: DType) -> list[tuple[str, Value]]:
        """Each bound with the op that applies it. One beyond an integer type's range limits nothing."""
        bounds = []
        for name, bound in (("maximum", self.min), ("minimum", self.max)):
            if bound is not None and dtype.is_integer and isinstance(bound.literal, int | Dim):
                low, high = dtype.limits
                number = bound.literal
                bound = literal(
                    dims.maximum(number, low) if name == "maximum" else dims.minimum(number, high)
                )
            bounds += [] if bound is None else [(name, bound)]
        return bounds

    def result_dtype(self) -> DType:
        dtype = common_dtype(*self.tensors)
        self.require(not dtype.is_complex, "dtype", "complex numbers have no order")
        for value in (self.x, *(bound for _, bound in self._bounds(dtype))):
            check_fits(value, dtype)
        return dtype

    def strict(self, g: Builder) -> Any:
        return None

    def decompose(self, g: Builder) -> Value:
        x = g.coerce(self.x, self.out_dtype)
        for name, bound in self._bounds(self.out_dtype):
            x = g.apply(name, x, g.coerce(bound, self.out_dtype))
        return x
