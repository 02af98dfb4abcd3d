"""Arithmetic, comparisons and activations, with PyTorch's promotion."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from opc.dialect.builder import Builder
from opc.dialect.ops.creation import number_as
from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, idioms
from opc.frontends.torch.table import (
    Operand,
    Scalar,
    as_value,
    aten,
    convert,
    fitted,
    floating,
    result_type,
)
from opc.shapes import logic
from opc.shapes.dims import Dim
from opc.shapes.dtypes import DType


def computed(g: Builder, formula: Callable[..., Value], operands: list[Operand], dtype: DType) -> Value:
    """A number that meets a half type is not rounded to it first."""
    is_mixed = any(as_value(x).dtype is not dtype for x in operands)
    inner = dtype.wide if is_mixed else dtype
    return g.coerce(formula(*(convert(g, x, inner) for x in operands)), dtype)


def _function(names: str, target: str, in_floats: bool = False) -> None:
    @aten(names)
    def rule(node: OpNode, *operands: Operand) -> Value:
        dtype = result_type(*operands)
        formula = getattr(node.g, target)
        return computed(node.g, formula, list(operands), floating(dtype) if in_floats else dtype)


def _in_common_type(names: str, target: str) -> None:
    """Here a number takes the type of the tensor first, even if it rounds or wraps around."""

    @aten(names)
    def rule(node: OpNode, *operands: Operand) -> Any:
        dtype = result_type(*operands)
        return node.g.apply(target, *(convert(node.g, x, dtype) for x in operands))


_TO_FLOATS = """acos acosh asin asinh atan atan2 atanh cos cosh erf erfc exp expm1 hypot log log10 log1p log2
    logaddexp reciprocal rsqrt sigmoid sin sinh sqrt tan tanh"""
_KEEPING_TYPE = "ceil floor maximum minimum mish relu round silu trunc"
_PREDICATES = "isfinite isinf isnan logical_and logical_not logical_or logical_xor signbit"

for _name in _TO_FLOATS.split():
    _function(_name, _name, in_floats=True)
for _name in _KEEPING_TYPE.split():
    _function(_name, _name)
_function("div.Tensor|Scalar true_divide.Tensor|Scalar", "divide", in_floats=True)
_function("copysign.Tensor|Scalar", "copysign", in_floats=True)
for _names, _target in {
    "neg": "negative",
    "max.other": "maximum",
    "min.other": "minimum",
    "mul.Tensor|Scalar": "multiply",
    "pow.Tensor_Tensor|Scalar": "pow",
    "bitwise_not": "bitwise_invert",
    "bitwise_and.Tensor|Scalar __and__.Tensor|Scalar": "bitwise_and",
    "bitwise_or.Tensor|Scalar __or__.Tensor|Scalar": "bitwise_or",
    "bitwise_xor.Tensor|Scalar __xor__.Tensor|Scalar": "bitwise_xor",
    "bitwise_left_shift.Tensor|Tensor_Scalar|Scalar_Tensor __lshift__.Tensor|Scalar": "bitwise_left_shift",
    "bitwise_right_shift.Tensor|Tensor_Scalar|Scalar_Tensor __rshift__.Tensor|Scalar": "bitwise_right_shift",
    "hardsigmoid": "hard_sigmoid",
    "hardswish": "hard_swish",
}.items():
    _function(_names, _target)
COMPARISONS = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}
for _name, _target in COMPARISONS.items():
    _in_common_type(f"{_name}.Tensor|Scalar", _target)
for _name in _PREDICATES.split():
    _in_common_type(_name, _name)


def _sum(node: OpNode, target: str, x: Operand, other: Operand, alpha: Operand) -> Value:
    def scaled(x: Value, other: Value, alpha: Value) -> Any:
        return node.g.apply(target, x, other * alpha)

    if alpha == 1:
        return computed(node.g, getattr(node.g, target), [x, other], result_type(x, other))
    fitted(node, alpha, result_type(x, other))
    return computed(node.g, scaled, [x, other, alpha], result_type(x, other))


@aten("add.Tensor|Scalar")
def add(node: OpNode, x: Operand, other: Operand, alpha: Operand) -> Value:
    return _sum(node, "add", x, other, alpha)


@aten("sub.Tensor|Scalar")
def subtract(node: OpNode, x: Operand, other: Operand, alpha: Operand) -> Value:
    return _sum(node, "subtract", x, other, alpha)


@aten("rsub.Tensor|Scalar")
def subtract_from(node: OpNode, x: Operand, other: Operand, alpha: Operand) -> Value:
    return _sum(node, "subtract", other, x, alpha)


def check_divisor(g: Builder, x: Operand, divisor: Operand, dtype: DType) -> None:
    """PyTorch raises an error where opc's own division gives 0. An empty tensor divides nothing."""
    if dtype.is_float or (isinstance(divisor, int) and number_as(divisor, dtype)):
        return
    is_valid = g.not_equal(convert(g, divisor, dtype), 0)
    g.check(
        is_valid | g.full((), logic.equal(as_value(x).size, 0), DType.bool), "an integer is divided by zero"
    )


@aten("fmod.Tensor|Scalar remainder.Tensor|Scalar|Scalar_Tensor")
def remainder(node: OpNode, x: Operand, other: Operand) -> Value:
    g, dtype = node.g, result_type(x, other)
    check_divisor(g, x, other, dtype)
    x, other = convert(g, x, dtype), convert(g, other, dtype)
    if "fmod" in node.call.op:
        return g.fmod(x, other)
    if not dtype.is_float:
        return g.remainder(x, other)
    # Unlike NumPy's, a zero keeps the sign of `x`.
    rest = g.fmod(x, other)
    return g.where(g.not_equal(rest, 0) & g.not_equal(rest < 0, other < 0), rest + other, rest)


@aten("div.Tensor_mode|Scalar_mode floor_divide.|Scalar")
def divide(node: OpNode, x: Operand, other: Operand, rounding_mode: str | None = "floor") -> Value:
    g, dtype = node.g, result_type(x, other)
    if rounding_mode is None:
        return computed(g, g.divide, [x, other], floating(dtype))
    check_divisor(g, x, other, dtype)
    if rounding_mode == "trunc" and dtype.is_float:
        return g.trunc(computed(g, g.divide, [x, other], dtype))
    return computed(g, g.quotient if rounding_mode == "trunc" else g.floor_divide, [x, other], dtype)


@aten("pow.Tensor_Scalar")
def power(node: OpNode, x: Value, exponent: Operand) -> Value:
    g, dtype = node.g, result_type(x, exponent)
    if dtype.is_integer and isinstance(exponent, int | Dim):
        node.require(logic.at_least(exponent, 0), "exponent", "an integer has no negative integer power")
    elif dtype.is_integer:
        g.check(g.greater_equal(exponent, 0), "an integer has no negative integer power")
    fitted(node, exponent, dtype)
    if exponent in (0.5, -0.5):
        return computed(g, g.sqrt if exponent == 0.5 else g.rsqrt, [x], dtype)
    # A literal exponent lets a square or a cube become multiplications.
    return computed(g, lambda base: g.pow(base, convert(g, exponent, base.dtype)), [x], dtype)


@aten("abs")
def magnitude(node: OpNode, x: Value) -> Value:
    return abs(x)


@aten("square")
def square(node: OpNode, x: Value) -> Value:
    return node.g.square(convert(node.g, x, result_type(x, 2)))


@aten("exp2")
def power_of_two(node: OpNode, x: Value) -> Value:
    return computed(node.g, node.g.power, [2, x], floating(x.dtype))


@aten("sign sgn")
def sign(node: OpNode, x: Value) -> Value:
    g = node.g
    if x.dtype.is_complex:
        return g.sign(x)
    return x if x.dtype.is_bool else g.subtract(g.cast(x > 0, x.dtype), g.cast(x < 0, x.dtype))


@aten("fmax fmin")
def extreme_number(node: OpNode, x: Value, other: Value) -> Value:
    g, dtype = node.g, result_type(x, other)
    return idioms.extreme_number(g, convert(g, x, dtype), convert(g, other, dtype), "max" in node.call.op)


@aten("round.decimals")
def round_to(node: OpNode, x: Value, decimals: int) -> Value:
    return idioms.round_to(node.g, x, decimals)


@aten("clamp.|Tensor clip.|Tensor clamp_min.|Tensor hardtanh")
def clamp(node: OpNode, x: Value, low: Operand | None, high: Operand | None = None) -> Value:
    dtype = x.dtype if node.call.op == "aten.hardtanh" else result_type(x, low, high)
    g, y = node.g, convert(node.g, x, dtype)
    bounds = [None if bound is None else fitted(node, bound, dtype) for bound in (low, high)]
    if not dtype.is_float or 0 not in [bound for bound in (low, high) if isinstance(bound, int | float)]:
        return g.clip(y, *bounds)
    # An element that equals a bound stays, which shows in the sign of a zero.
    for is_beyond, bound in zip((g.less, g.greater), bounds):
        y = y if bound is None else g.where(is_beyond(y, bound) | g.isnan(bound), bound, y)
    return y


@aten("clamp_max.|Tensor")
def clamp_above(node: OpNode, x: Value, high: Operand) -> Value:
    return clamp(node, x, None, high)


@aten("relu6")
def relu6(node: OpNode, x: Value) -> Value:
    return clamp(node, x, 0, 6)


@aten("where.self|Scalar|ScalarSelf|ScalarOther")
def where(node: OpNode, condition: Operand, x: Operand, other: Operand) -> Value:
    g, dtype = node.g, result_type(x, other)
    sides = (convert(g, side, dtype) if dtype.is_float else fitted(node, side, dtype) for side in (x, other))
    return g.where(condition, *sides)


@aten("masked_fill.Scalar|Tensor")
def masked_fill(node: OpNode, x: Value, mask: Value, value: Operand) -> Value:
    number = Scalar(value) if isinstance(value, Value) else value
    return node.g.where(mask, fitted(node, number, x.dtype), x)


@aten("gelu")
def gelu(node: OpNode, x: Value, approximate: str) -> Value:
    return node.g.gelu(x, approximate == "tanh")


@aten("elu leaky_relu")
def activation(node: OpNode, x: Value, *numbers: Operand) -> Any:
    return node.g.apply(node.call.op.removeprefix("aten."), x, *numbers)


@aten("softplus")
def softplus(node: OpNode, x: Value, beta: float, threshold: float) -> Value:
    return idioms.softplus(node.g, x, beta, threshold)
