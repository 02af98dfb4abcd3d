"""Elementwise primitives: the scalar functions that every target implements."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from opc.dialect.arguments import ElementType, Tensor
from opc.dialect.builder import Builder
from opc.dialect.definition import Op
from opc.dialect.ops.broadcast import common_shape
from opc.dialect.primitives import Differentiable, Map, wrapped
from opc.dialect.value import Value, check_fits, common_dtype
from opc.shapes import dims, dtypes, logic
from opc.shapes.dims import Shape, Size
from opc.shapes.dtypes import Array, DType


@dataclass(frozen=True)
class Domain:
    """The types that an op computes in. `adapt` maps the operands' common type to one, or to `None`."""

    description: str
    adapt: Callable[[DType], DType | None]


ANY = Domain("any type", lambda dtype: dtype)
NUMBERS = Domain("numbers", lambda dtype: None if dtype.is_bool else dtype)
INTEGERS = Domain("integers", lambda dtype: dtype if dtype.is_integer else None)
COUNTS = Domain("numbers; bool becomes i8", lambda dtype: DType.i8 if dtype.is_bool else dtype)
SHIFTS = Domain("integers; bool becomes i8", lambda d: None if d.is_float else COUNTS.adapt(d))
BITS = Domain("integers or bool", lambda dtype: None if dtype.is_float else dtype)
TRUTHS = Domain("any type, as bool", lambda dtype: DType.bool)
FLOATS = Domain("floats; others promote", lambda d: d if d.is_float else dtypes.promote([d, DType.f16]))
QUOTIENTS = Domain("floats; others become f64", lambda dtype: dtype if dtype.is_inexact else DType.f64)


class Elementwise(Op, abstract=True):
    """Operands broadcast and promote as in NumPy. In strict form they have one shape and one type."""

    domain: ClassVar[Domain] = ANY
    is_predicate: ClassVar[bool] = False
    is_real: ClassVar[bool] = False
    """Whether complex operands give a float."""
    on_complex: ClassVar[Callable[..., Value] | None] = None
    """The op on strict complex operands, in terms of their parts. Without it, it takes none."""

    def operand_dtypes(self) -> list[DType]:
        common = common_dtype(*self.tensors)
        if (dtype := self.domain.adapt(common)) is None:
            self.fail("dtype", f"it takes {self.domain.description}, not {common}")
        if dtype.is_complex and not type(self).on_complex:
            self.fail("dtype", f"it takes real numbers, not {common}")
        if self.domain is FLOATS and not common.is_inexact:
            # The least float that holds each operand, which may be less than their common integer needs.
            dtype = dtypes.promote([DType.f16, *(x.dtype for x in self.tensors if x.literal is None)])
            dtype = dtype if common.itemsize < 8 else DType.f64
        return [dtype] * len(self.tensors)

    def result_dtype(self) -> DType:
        types = self.operand_dtypes()
        for value, dtype in zip(self.tensors, types):
            check_fits(value, dtype)
        return DType.bool if self.is_predicate else types[-1].real if self.is_real else types[-1]

    def result_shape(self) -> Shape:
        return common_shape(self, self.tensors)

    def strict(self, g: Builder) -> Any:
        pairs = list(zip(self.tensors, self.operand_dtypes()))
        if all(x.literal is None and x.dtype is dtype and x.shape == self.out_shape for x, dtype in pairs):
            on_complex = type(self).on_complex
            return on_complex(g, *self.tensors) if on_complex and pairs[0][1].is_complex else None
        return g.apply(self.name, *(g.coerce(x, dtype, self.out_shape) for x, dtype in pairs))


class UnaryElementwise(Elementwise, abstract=True):
    x: Tensor


class BinaryElementwise(Elementwise, abstract=True):
    x: Tensor
    y: Tensor


@dataclass(frozen=True)
class Point:
    """Where a gradient is taken: `z = f(x, y)`, and `dz` is the gradient of `z`. Unary ops have no `y`."""

    x: Value
    y: Value
    z: Value
    dz: Value


Gradient = Callable[[Builder, Point], Value]


class ChainRule(Differentiable, abstract=True):
    """`gradients` has a function for each operand, or `None` for zero. Half types compute in f32."""

    gradients: ClassVar[tuple[Gradient | None, ...]]

    def gradient(self, g: Builder, wrt: int, z: Value, dz: Value) -> Value | None:
        values = self.tensors[0], self.tensors[-1], z, dz
        rule = self.gradients[wrt]
        return rule(g, Point(*(g.coerce(value, value.dtype.wide) for value in values))) if rule else None


def unchanged(g: Builder, p: Point) -> Value:
    return p.dz


class ScalarFunction(Elementwise, ChainRule, Map, abstract=True):
    """`compute` is the function on arrays of the wide type; `on_sizes` is the same on tracked integers."""

    compute: ClassVar[Callable[..., Array]]
    on_sizes: ClassVar[Callable[..., Size | None] | None] = None
    on_bools: ClassVar[Callable[..., Value] | None] = None
    neutral: ClassVar[float | None] = None
    """The second operand that leaves the first as it is, signed zeros and all."""

    def strict(self, g: Builder) -> Any:
        converted, on_bools = super().strict(g), type(self).on_bools
        if converted is None and on_bools and self.tensors[0].dtype.is_bool:
            return on_bools(*self.tensors)
        return converted

    def simplify(self, g: Builder) -> Value | None:
        if self.neutral is None:
            return None
        x, y = self.tensors
        neutral = float(self.neutral) if self.out_dtype.is_float else int(self.neutral)
        if repr(g.splat_of(y)) == repr(neutral):
            return x
        return y if self.name in ("add", "multiply") and repr(g.splat_of(x)) == repr(neutral) else None

    def reference(self, *operands: Array) -> Array:
        wide = (dtypes.convert(x, value.dtype.wide) for x, value in zip(operands, self.tensors))
        return dtypes.convert(np.asarray(type(self).compute(*wide)), self.out_dtype)

    def track_element(self, index: Shape) -> Size | None:
        elements, on_sizes = [read.tracked() for read in self.reads(index, ())], type(self).on_sizes
        if on_sizes is None or None in elements or (self.domain is BITS and not self.out_dtype.is_bool):
            return None
        result = on_sizes(*elements)
        return None if result is None else wrapped(result, self.out_dtype)


class UnaryFunction(ScalarFunction, UnaryElementwise, abstract=True):
    pass


class BinaryFunction(ScalarFunction, BinaryElementwise, abstract=True):
    pass


def define(arity: type[Op], name: str, compute: Any, domain: Domain, doc: str, **members: Any) -> None:
    """Define a scalar function. All of them are one family of the reference, wherever they are defined."""
    members |= {"name": name, "compute": compute, "domain": domain, "__doc__": doc, "__module__": __name__}
    type(name.title().replace("_", ""), (arity,), members)


def _quotient(x: Array, y: Array) -> Array:
    return np.asarray((x - np.fmod(x, y)) // y)


def _pow(x: Array, y: Array) -> Array:
    if x.dtype.kind == "f":
        # NumPy turns a repeated exponent of 0.5 into sqrt, which differs from pow at -0.0 and -inf.
        if np.any(half := y == 0.5):
            x = np.where(half & ((x == 0) | np.isinf(x)), np.abs(x), x)
        return np.asarray(np.power(x, y))
    return np.where((y < 0) & (np.abs(x) != 1), 0, np.power(x, np.where(y < 0, y & 1, y))).astype(x.dtype)


def _of_sizes(function: Callable[[Size, Size], Size]) -> Callable[[Size, Size], Size | None]:
    """Truncating division is flooring division of the magnitude. A divisor of 0 gives 0."""

    def on_sizes(x: Size, y: Size) -> Size | None:
        if not dims.nonnegative(y):
            return None
        result = logic.where(logic.at_least(x, 0), function(x, y), -function(-x, y))
        return logic.where(logic.equal(y, 0), 0, result)

    return on_sizes


def _negated(g: Builder, p: Point) -> Value:
    return -p.dz


def _chosen(g: Builder, p: Point, own: Value, other: Value) -> Value:
    """The operand that was chosen gets the gradient. Equal ones share it."""
    return g.where(g.equal(own, p.z), g.where(g.equal(other, p.z), p.dz * 0.5, p.dz), 0)


def _base_gradient(g: Builder, p: Point) -> Value:
    # The derivative of x ** 0 is 0 even at 0, where x ** -1 is infinite.
    exponent = g.where(g.equal(p.y, 0) & g.equal(p.x, 0), 1, p.y - 1)
    return g.multiply(p.dz, p.y * g.power(p.x, exponent))


def _over_squared_length(g: Builder, p: Point, side: Value) -> Value:
    length = g.hypot(p.x, p.y)
    return g.divide(p.dz * (side / length), length)


_CHOICE: tuple[Gradient, ...] = (lambda g, p: _chosen(g, p, p.x, p.y), lambda g, p: _chosen(g, p, p.y, p.x))

define(
    BinaryFunction,
    "add",
    np.add,
    ANY,
    "`x + y`. Integers wrap around.",
    on_sizes=operator.add,
    on_bools=operator.or_,
    neutral=-0.0,
    gradients=(unchanged, unchanged),
)
define(
    BinaryFunction,
    "subtract",
    np.subtract,
    NUMBERS,
    "`x - y`.",
    aliases=("sub",),
    on_sizes=operator.sub,
    neutral=0,
    gradients=(unchanged, _negated),
)
define(
    BinaryFunction,
    "multiply",
    np.multiply,
    ANY,
    "`x * y`.",
    aliases=("mul",),
    on_sizes=operator.mul,
    on_bools=operator.and_,
    neutral=1,
    gradients=(lambda g, p: p.dz * p.y, lambda g, p: p.dz * p.x),
)
define(
    BinaryFunction,
    "divide",
    np.divide,
    QUOTIENTS,
    "`x / y`, in floating point.",
    aliases=("div",),
    cost=4,
    neutral=1,
    gradients=(lambda g, p: p.dz / p.y, lambda g, p: -(p.dz / p.y * p.x) / p.y),
)
define(
    BinaryFunction,
    "quotient",
    _quotient,
    INTEGERS,
    "`x / y` rounded toward zero; 0 if `y` is 0.",
    cost=16,
    on_sizes=_of_sizes(dims.floordiv),
)
define(
    BinaryFunction,
    "fmod",
    np.fmod,
    COUNTS,
    "The remainder with the sign of `x`; for integers, 0 if `y` is 0.",
    cost=16,
    on_sizes=_of_sizes(dims.mod),
    gradients=(unchanged, lambda g, p: -p.dz * g.round((p.x - p.z) / p.y)),
)
define(
    BinaryFunction,
    "maximum",
    np.maximum,
    ANY,
    "The greater value; NaN if either is.",
    on_sizes=dims.maximum,
    gradients=_CHOICE,
    on_bools=operator.or_,
)
define(
    BinaryFunction,
    "minimum",
    np.minimum,
    ANY,
    "The lesser value; NaN if either is.",
    on_sizes=dims.minimum,
    gradients=_CHOICE,
    on_bools=operator.and_,
)
define(
    BinaryFunction,
    "power",
    _pow,
    COUNTS,
    "`pow`, with no special treatment of any exponent.",
    cost=48,
    gradients=(_base_gradient, lambda g, p: p.dz * (g.log(g.where(g.equal(p.x, 0), 1, p.x)) * p.z)),
)
define(
    BinaryFunction,
    "atan2",
    np.arctan2,
    FLOATS,
    "The angle of the point `(y, x)`: `atan(x / y)` in the right quadrant.",
    cost=32,
    gradients=(lambda g, p: _over_squared_length(g, p, p.y), lambda g, p: _over_squared_length(g, p, -p.x)),
)
define(
    BinaryFunction,
    "copysign",
    np.copysign,
    FLOATS,
    "`x` with the sign of `y`.",
    gradients=(lambda g, p: g.where(g.signbit(p.x) ^ g.signbit(p.y), -p.dz, p.dz), None),
)
define(BinaryFunction, "bitwise_and", np.bitwise_and, BITS, "`x & y`.", on_sizes=logic.all_of)
define(BinaryFunction, "bitwise_or", np.bitwise_or, BITS, "`x | y`.", on_sizes=logic.any_of)
define(
    BinaryFunction,
    "bitwise_xor",
    np.bitwise_xor,
    BITS,
    "`x ^ y`.",
    on_sizes=lambda x, y: logic.where(y, logic.negation(x), x),
)
define(BinaryFunction, "bitwise_left_shift", np.left_shift, SHIFTS, "`x << y`; 0 if `y` is out of range.")
define(
    BinaryFunction,
    "bitwise_right_shift",
    np.right_shift,
    SHIFTS,
    "`x >> y`; the sign alone if `y` is out of range.",
)

define(
    UnaryFunction,
    "negative",
    np.negative,
    NUMBERS,
    "`-x`.",
    aliases=("neg",),
    on_sizes=operator.neg,
    gradients=(_negated,),
)
define(
    UnaryFunction,
    "abs",
    np.abs,
    ANY,
    "The magnitude.",
    is_real=True,
    on_sizes=lambda x: dims.maximum(x, -x),
    on_bools=lambda x: x,
    gradients=(lambda g, p: g.where(p.x >= 0, p.dz, -p.dz),),
)


class Rounding(UnaryFunction, abstract=True):
    gradients = (None,)

    def strict(self, g: Builder) -> Any:
        return super().strict(g) if self.out_dtype.is_inexact else g.coerce(self.x, self.out_dtype)


define(Rounding, "floor", np.floor, ANY, "Rounds down.")
define(Rounding, "ceil", np.ceil, ANY, "Rounds up.")
define(Rounding, "trunc", np.trunc, ANY, "Rounds toward zero.")
define(Rounding, "round", np.rint, ANY, "Rounds to the nearest integer, ties to even.")


class Where(ScalarFunction):
    """`x` where `condition` holds, otherwise `y`."""

    aliases = ("select",)
    condition: Tensor
    x: Tensor
    y: Tensor

    compute = np.where
    on_sizes = logic.where

    def operand_dtypes(self) -> list[DType]:
        return [DType.bool, *[common_dtype(self.x, self.y)] * 2]

    def simplify(self, g: Builder) -> Value | None:
        decided = g.splat_of(self.condition)
        return self.x if decided is True or self.x is self.y else self.y if decided is False else None

    def gradient(self, g: Builder, wrt: int, z: Value, dz: Value) -> Value:
        return g.where(self.condition, dz, 0) if wrt == 1 else g.where(self.condition, 0, dz)


class Cast(Map):
    """Converts to `dtype`. Integers wrap around. A float saturates in an integer type, and NaN gives 0.
    A complex number gives its real part."""

    aliases = ("astype",)
    x: Tensor
    dtype: ElementType

    def result_dtype(self) -> DType:
        return self.dtype

    def strict(self, g: Builder) -> Value | None:
        return None if self.x.literal is None else g.cast(g.coerce(self.x, self.x.dtype), self.dtype)

    def simplify(self, g: Builder) -> Value | None:
        if self.x.dtype is self.dtype:
            return self.x
        # A widening cast that loses nothing, and the cast back, cancel.
        inner = g.producer(self.x)
        if (
            isinstance(inner, Cast)
            and inner.x.dtype is self.dtype
            and self.x.dtype.itemsize > self.dtype.itemsize
        ):
            return inner.x if dtypes.promote([self.dtype, self.x.dtype]) is self.x.dtype else None
        return None

    def gradient(self, g: Builder, wrt: int, z: Value, dz: Value) -> Value:
        return dz

    def reference(self, *operands: Array) -> Array:
        return dtypes.convert(operands[0], self.dtype)

    def track_element(self, index: Shape) -> Size | None:
        element = self.reads(index, ())[0].tracked()
        return None if element is None else wrapped(element, self.dtype)


class Bitcast(Map):
    """The same bits as another type of the same width."""

    x: Tensor
    dtype: ElementType

    def result_dtype(self) -> DType:
        are_real = not any(dtype.is_bool or dtype.is_complex for dtype in (self.x.dtype, self.dtype))
        fits = self.x.dtype.bits == self.dtype.bits and are_real
        self.require(fits, "dtype", "both types must be real numbers of one width")
        return self.dtype

    def gradient(self, g: Builder, wrt: int, z: Value, dz: Value) -> Value | None:
        return dz if self.x.dtype is self.dtype else None

    def reference(self, *operands: Array) -> Array:
        return operands[0].view(self.dtype.dtype)
