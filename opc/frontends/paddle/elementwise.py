"""Arithmetic, comparisons and activations."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, idioms, sampling
from opc.frontends.paddle.table import (
    Scalar,
    constant,
    converted,
    element_type,
    number,
    op,
    require_choice,
    scalar,
)
from opc.shapes import dtypes
from opc.shapes.dtypes import DType


def _alike(names: str) -> dict[str, str]:
    return {name: name for name in names.split()}


_OF_FLOATS = "acos acosh asin asinh atan atanh cos cosh erf exp expm1 log log10 log1p log2 reciprocal rsqrt"
_OF_FLOATS += " sigmoid sin sinh sqrt tan tanh"
_UNARY = {
    **_alike("abs ceil floor isfinite isinf isnan logical_not sign silu softsign square trunc"),
    "bitwise_not": "bitwise_invert",
    "hardswish": "hard_swish",
    "swish": "silu",
}
_BINARY = {
    **_alike("add subtract multiply floor_divide"),
    **_alike("equal not_equal less_equal greater_equal"),
    **_alike("logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor"),
    "less_than": "less",
    "greater_than": "greater",
    "elementwise_pow": "pow",
}


def _floating(node: OpNode, x: Value) -> Value:
    return x if x.dtype.is_inexact else node.g.cast(x, DType.f32)


def _widened(node: OpNode, x: Value, formula: Callable[[Value], Value]) -> Value:
    """Half types compute in f32, so that the attributes are not rounded to them."""
    return node.g.coerce(formula(node.g.coerce(x, x.dtype.wide)), x.dtype)


def _promoted(node: OpNode, *xs: Value) -> list[Value]:
    common = dtypes.promote([x.dtype for x in xs], floats_win=True)
    return [node.g.coerce(x, common) for x in xs]


@op(" ".join(_UNARY))
def unary(node: OpNode, x: Value) -> Any:
    return node.g.apply(_UNARY[node.call.op], x)


@op(_OF_FLOATS)
def function(node: OpNode, x: Value) -> Any:
    return node.g.apply(node.call.op, _floating(node, x))


@op(" ".join(_BINARY))
def binary(node: OpNode, x: Value, y: Value) -> Any:
    return node.g.apply(_BINARY[node.call.op], *_promoted(node, x, y))


@op("relu")
def relu(node: OpNode, x: Value) -> Value:
    """NaN gives 0."""
    return node.g.where(x > 0, x, 0)


@op("maximum minimum")
def extreme(node: OpNode, x: Value, y: Value) -> Any:
    """Of 0 and -0, it takes the second."""
    g, (x, y) = node.g, _promoted(node, x, y)
    if not x.dtype.is_float:
        return g.apply(node.call.op, x, y)
    return g.where((x > y if node.call.op == "maximum" else x < y) | g.isnan(x), x, y)


@op("remainder")
def remainder(node: OpNode, x: Value, y: Value) -> Value:
    """A zero has the sign of `x`."""
    g, (x, y) = node.g, _promoted(node, x, y)
    rest = g.remainder(x, y)
    return g.where(g.equal(rest, 0), g.fmod(x, y), rest) if x.dtype.is_float else rest


@op("copysign")
def copysign(node: OpNode, x: Value, y: Value) -> Value:
    g, (x, y) = node.g, _promoted(node, x, y)
    return g.copysign(x, y) if x.dtype.is_float else g.where(y < 0, -abs(x), abs(x))


@op("divide")
def divide(node: OpNode, x: Value, y: Value) -> Value:
    return node.g.divide(*(_floating(node, each) for each in _promoted(node, x, y)))


@op("atan2")
def atan2(node: OpNode, x: Value, y: Value) -> Value:
    return node.g.atan2(*(each if each.dtype.is_float else node.g.cast(each, DType.f64) for each in (x, y)))


@op("bitwise_left_shift bitwise_right_shift")
def shift(node: OpNode, x: Value, y: Value, is_arithmetic: bool = True) -> Any:
    if not is_arithmetic and not x.dtype.is_unsigned and "right" in node.call.op:
        unsigned = element_type(f"u{x.dtype.value}")
        return node.g.cast(node.g.cast(x, unsigned) >> node.g.cast(y, unsigned), x.dtype)
    return node.g.apply(node.call.op, x, y)


@op("fmax fmin")
def extreme_number(node: OpNode, x: Value, y: Value) -> Value:
    return idioms.extreme_number(node.g, x, y, node.call.op == "fmax")


@op("heaviside")
def heaviside(node: OpNode, x: Value, y: Value) -> Value:
    return node.g.where(node.g.equal(x, 0), y, node.g.cast(x > 0, x.dtype))


@op("isclose")
def is_close(
    node: OpNode, x: Value, y: Value, rtol: Scalar = 1e-5, atol: Scalar = 1e-8, equal_nan: bool = False
) -> Value:
    g = node.g
    bound = scalar(node, atol, y.dtype) + scalar(node, rtol, y.dtype) * abs(y)
    close = g.equal(x, y) | (abs(x - y) <= bound)
    return g.logical_or(close, g.isnan(x) & g.isnan(y) & equal_nan)


@op("maxout")
def maxout(node: OpNode, x: Value, groups: int, axis: int = 1) -> Value:
    along = node.axis(axis, x.rank)
    node.require(groups > 0, "argument", "it needs at least one group")
    shape = (*x.shape[:along], x.shape[along] // groups, groups, *x.shape[along + 1 :])
    return node.g.max(node.g.reshape(x, shape), [along + 1])


@op("add_n")
def add_all(node: OpNode, inputs: list[Value]) -> Value:
    node.require(bool(inputs), "argument", "it needs at least one operand")
    return reduce(node.g.add, inputs)


@op("pow")
def power(node: OpNode, x: Value, y: Scalar = 1.0) -> Value:
    exponent = number(node, y)
    if x.dtype.is_integer and isinstance(exponent, float) and not exponent.is_integer():
        return node.g.cast(node.g.pow(x, exponent), x.dtype)
    return _widened(node, x, lambda wide: node.g.pow(wide, scalar(node, y, wide.dtype)))


@op("scale")
def scale(
    node: OpNode, x: Value, scale: Scalar = 1.0, bias: Scalar = 0.0, bias_after_scale: bool = True
) -> Value:
    """On integers the factor and the bias are truncated first."""

    def formula(wide: Value) -> Any:
        factor, shift = scalar(node, scale, wide.dtype), scalar(node, bias, wide.dtype)
        return wide * factor + shift if bias_after_scale else (wide + shift) * factor

    return _widened(node, x, formula)


@op("increment")
def increment(node: OpNode, x: Value, value: float = 1.0) -> Value:
    return scale(node, x, 1, value)


@op("clip")
def clip(node: OpNode, x: Value, min: Scalar, max: Scalar) -> Value:
    g, low, high = node.g, scalar(node, min, x.dtype), scalar(node, max, x.dtype)
    least, greatest = g.splat_of(low), g.splat_of(high)
    is_crossed = least is not None and greatest is not None and least > greatest
    node.require(not is_crossed, "argument", f"min is {least}, and exceeds the max of {greatest}")
    # The comparisons keep a -0 that is at a bound.
    return g.where(x < low, low, g.where(x > high, high, x)) if x.dtype.is_float else g.clip(x, low, high)


@op("round")
def round_(node: OpNode, x: Value, decimals: int = 0) -> Value:
    g = node.g
    node.require(abs(decimals) < 300, "argument", f"it cannot round to {decimals} decimals")
    return idioms.round_to(g, x, decimals) if decimals and x.dtype.is_float else g.round(x)


@op("lerp")
def lerp(node: OpNode, x: Value, y: Value, weight: Value) -> Value:
    return node.g.add(x, node.g.coerce(weight, x.dtype) * (y - x))


@op("where")
def where(node: OpNode, condition: Value, x: Value, y: Value) -> Value:
    return node.g.where(condition, *_promoted(node, x, y))


@op("masked_fill")
def masked_fill(node: OpNode, x: Value, mask: Value, value: Value) -> Value:
    return node.g.where(mask, node.g.coerce(value, x.dtype), x)


@op("cast")
def cast(node: OpNode, x: Value, dtype: str) -> Value:
    return converted(node.g, x, element_type(dtype))


@op("logit")
def logit(node: OpNode, x: Value, eps: float = 1e-6) -> Value:
    def formula(wide: Value) -> Value:
        limited = node.g.maximum(node.g.minimum(wide, 1 - eps), eps) if eps else wide
        return node.g.log(limited / (1 - limited))

    return _widened(node, x, formula)


@op("gelu")
def gelu(node: OpNode, x: Value, approximate: bool = False) -> Value:
    return node.g.gelu(x, approximate)


@op("relu6 hardtanh")
def hardtanh(node: OpNode, x: Value, t_min: float = 0.0, t_max: float = 6.0) -> Value:
    return clip(node, x, min(t_min, t_max), t_max)


@op("leaky_relu")
def leaky_relu(node: OpNode, x: Value, negative_slope: float = 0.02) -> Value:
    return node.g.leaky_relu(x, negative_slope)


@op("prelu")
def prelu(node: OpNode, x: Value, alpha: Value, data_format: str = "NCHW", mode: str = "all") -> Value:
    require_choice(node, "mode", mode, "all", "channel", "element")
    trailing = 0 if data_format.endswith("C") else x.rank - 2
    shape = {"all": (), "channel": (alpha.size, *[1] * trailing), "element": x.shape[1:]}[mode]
    return node.g.leaky_relu(x, node.g.reshape(alpha, shape))


@op("elu selu")
def elu(node: OpNode, x: Value, alpha: float = 1.0, scale: float = 1.0) -> Value:
    return node.g.elu(x, alpha, scale)


@op("celu")
def celu(node: OpNode, x: Value, alpha: float = 1.0) -> Value:
    node.require(alpha != 0, "argument", "alpha cannot be 0")
    return node.g.elu(x, alpha, 1.0, 1 / alpha)


@op("hardsigmoid")
def hardsigmoid(node: OpNode, x: Value, slope: float = 0.2, offset: float = 0.5) -> Value:
    return node.g.hard_sigmoid(x, slope, offset)


@op("hardshrink softshrink")
def shrink(node: OpNode, x: Value, threshold: float = 0.5) -> Value:
    g = node.g
    if node.call.op == "hardshrink":
        return g.where(abs(x) < threshold, g.copysign(0, x), x)
    return g.where(abs(x) <= threshold, 0, x - g.copysign(threshold, x))


@op("tanh_shrink")
def tanh_shrink(node: OpNode, x: Value) -> Value:
    return _widened(node, x, lambda wide: wide - node.g.tanh(wide))


@op("thresholded_relu")
def thresholded_relu(node: OpNode, x: Value, threshold: float = 1.0, value: float = 0.0) -> Value:
    return node.g.where(x <= threshold, constant(node.g, (), value, x.dtype), x)


@op("stanh")
def stanh(node: OpNode, x: Value, scale_a: float = 0.67, scale_b: float = 1.7159) -> Value:
    return _widened(node, x, lambda wide: node.g.tanh(wide * scale_a) * scale_b)


@op("logsigmoid")
def logsigmoid(node: OpNode, x: Value) -> Value:
    return -node.g.softplus(-x)


@op("softplus")
def softplus(node: OpNode, x: Value, beta: float = 1.0, threshold: float = 20.0) -> Value:
    return idioms.softplus(node.g, x, beta, threshold)


@op("mish")
def mish(node: OpNode, x: Value, **threshold: object) -> Value:
    """Above the attribute `lambda`, softplus is taken for the identity. From 20 on, that changes nothing."""
    limit = threshold.get("lambda", threshold.get("threshold", 20.0))
    if not isinstance(limit, int | float) or limit < 20:
        node.refuse(f"a threshold of {limit!r:.80} is not supported")
    return node.g.mish(x)


@op("swiglu")
def swiglu(node: OpNode, x: Value, y: Value | None = None) -> Value:
    if y is None:
        axis = node.axis(-1, x.rank)
        x, y = idioms.split(node, x, axis, [x.shape[axis] // 2] * 2)
    return node.g.multiply(node.g.silu(x), y)


@op("dropout")
def dropout(
    node: OpNode,
    x: Value,
    seed_tensor: Value | None = None,
    p: Scalar = 0.5,
    is_test: bool = False,
    mode: str = "downgrade_in_infer",
    seed: int = 0,
    fix_seed: bool = False,
) -> Value:
    if not is_test and (chance := number(node, p)) != 0:
        keeps = ~sampling.bernoulli(node.g, x.shape, chance, seed if fix_seed else None)
        return sampling.dropped(node.g, x, keeps, chance if mode == "upscale_in_train" else 0)
    if mode == "upscale_in_train":
        return x
    return _widened(node, x, lambda wide: wide * (1 - scalar(node, p, wide.dtype)))
