"""Arithmetic, logic, activations and casts."""

from __future__ import annotations

import math
from functools import reduce

from opc.dialect.value import Value
from opc.frontends.mapping import OpNode
from opc.frontends.mapping.folding import evaluated, truncated
from opc.frontends.onnx.protos import dtype_of
from opc.frontends.onnx.rules.patterns import spelled_out_log_softmax
from opc.frontends.onnx.rules.table import cast, direct, one_of, rule, scalar, widened
from opc.shapes.dtypes import DType, convert, promote

_SAME_NAME = """Abs Acos Acosh Add Asin Asinh Atan Atanh Ceil Cos Cosh Equal Exp Expm1 Floor Greater IsNaN
Less Log Log1p Mish Mul Neg Reciprocal Relu Round Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan
Tanh Where"""
_RENAMED = {
    "And": "logical_and",
    "BitwiseAnd": "bitwise_and",
    "BitwiseNot": "bitwise_invert",
    "BitwiseOr": "bitwise_or",
    "BitwiseXor": "bitwise_xor",
    "GreaterOrEqual": "greater_equal",
    "HardSwish": "hard_swish",
    "LessOrEqual": "less_equal",
    "Not": "logical_not",
    "Or": "logical_or",
    "Xor": "logical_xor",
}
for _op, _target in ({op: op.lower() for op in _SAME_NAME.split()} | _RENAMED).items():
    direct(_op, _target)
direct("Elu", "elu")
direct("PRelu", "prelu", since=7)
direct("HardSigmoid", "hard_sigmoid", alpha=0.2)


@rule("Max", "Min", is_direct=True)
def _extreme(node: OpNode, *xs: Value) -> Value:
    return reduce(node.g.maximum if node.call.op == "Max" else node.g.minimum, xs)


@rule("Sum", "Mean", is_direct=True)
def _sum(node: OpNode, *xs: Value) -> Value:
    total = reduce(node.g.add, (widened(node, x) for x in xs))
    total = node.g.divide(total, len(xs)) if node.call.op == "Mean" else total
    return cast(node, total, dtype) if (dtype := xs[0].type.dtype) else total


@rule("Sub", is_direct=True)
def _sub(node: OpNode, x: Value, y: Value) -> Value:
    return spelled_out_log_softmax(node.g, x, y) or node.g.subtract(x, y)


@rule("Div")
def _div(node: OpNode, x: Value, y: Value) -> Value:
    return node.g.divide(x, y) if x.dtype.is_float else node.g.quotient(x, y)


@rule("Mod", is_direct=True)
def _mod(node: OpNode, x: Value, y: Value, *, fmod: int) -> Value:
    one_of(node, "fmod", fmod, 0, 1)
    return node.g.fmod(x, y) if fmod else node.g.remainder(x, y)


def _fits_in(x: Value, dtype: DType) -> bool:
    """Whether the float type `dtype` holds every element of `x` exactly."""
    if promote([dtype, x.dtype]) is dtype:
        return True
    array = evaluated(x)
    return array is not None and convert(array, dtype).tolist() == array.tolist()


@rule("Pow")
def _pow(node: OpNode, x: Value, y: Value) -> Value:
    g = node.g
    if y.dtype is x.dtype:
        return g.pow(x, y)
    if x.dtype.is_float:
        dtype = x.dtype.wide if _fits_in(y, x.dtype.wide) else DType.f64
    else:
        dtype = DType.f64 if y.dtype.is_float else DType.i64
    base = cast(node, x, dtype)
    power = g.pow(base, cast(node, y, dtype))
    if dtype is DType.f64 and y.dtype in (DType.i64, DType.u64):
        # Beyond 2**53 an odd exponent has become even.
        power = g.where(g.equal(y & 1, 1), g.copysign(power, base), power)
    return cast(node, power, x.dtype)


@rule("Erf")
def _erf(node: OpNode, x: Value) -> Value:
    return cast(node, node.g.erf(x), x.dtype)


@rule("BitShift", is_direct=True)
def _bit_shift(node: OpNode, x: Value, y: Value, *, direction: str) -> Value:
    one_of(node, "direction", direction, "LEFT", "RIGHT")
    return node.g.bitwise_left_shift(x, y) if direction == "LEFT" else node.g.bitwise_right_shift(x, y)


@rule("Clip")
def _clip(
    node: OpNode, x: Value, min: Value | float | None = None, max: Value | float | None = None
) -> Value:
    """A bound that is left out is the least or the greatest finite number."""
    if x.dtype.is_float:
        greatest = x.dtype.largest
        min, max = -greatest if min is None else min, greatest if max is None else max
    return node.g.clip(x, *(scalar(node, b) if isinstance(b, Value) else b for b in (min, max)))


@rule("IsInf", is_direct=True)
def _is_inf(node: OpNode, x: Value, *, detect_negative: int, detect_positive: int) -> Value:
    g = node.g
    if bool(detect_negative) != bool(detect_positive):
        return g.equal(x, math.inf if detect_positive else -math.inf)
    return g.isinf(x) if detect_positive else g.less(x, x)


@rule("LeakyRelu", is_direct=True)
def _leaky_relu(node: OpNode, x: Value, *, alpha: float) -> Value:
    return node.g.leaky_relu(x, alpha)


@rule("PRelu")
def _prelu_for_each_channel(node: OpNode, x: Value, slope: Value) -> Value:
    """Before opset 7 a vector of slopes goes along axis 1."""
    if slope.rank == 1 and x.rank > 2:
        slope = node.g.unsqueeze(slope, range(1, x.rank - 1))
    return node.g.prelu(x, slope)


@rule("Selu", is_direct=True)
def _selu(node: OpNode, x: Value, *, alpha: float, gamma: float) -> Value:
    return node.g.elu(x, alpha, gamma)


@rule("Celu", is_direct=True)
def _celu(node: OpNode, x: Value, *, alpha: float) -> Value:
    node.require(alpha != 0, "attribute", "alpha cannot be 0")
    return node.g.elu(x, alpha, input_scale=1 / alpha)


@rule("Swish", is_direct=True)
def _swish(node: OpNode, x: Value, *, alpha: float) -> Value:
    return node.g.silu(x, alpha)


@rule("Gelu", is_direct=True)
def _gelu(node: OpNode, x: Value, *, approximate: str) -> Value:
    one_of(node, "approximate", approximate, "none", "tanh")
    return node.g.gelu(x, approximate == "tanh")


@rule("ThresholdedRelu", is_direct=True)
def _thresholded_relu(node: OpNode, x: Value, *, alpha: float) -> Value:
    return node.g.where(widened(node, x) > alpha, x, 0)


@rule("Shrink")
def _shrink(node: OpNode, x: Value, *, bias: float, lambd: float) -> Value:
    g, wide = node.g, widened(node, x)
    return cast(node, g.where(wide < -lambd, wide + bias, g.where(wide > lambd, wide - bias, 0)), x.dtype)


def _power_of_two(node: OpNode, x: Value, saturate: int, round_mode: str) -> Value:
    """The magnitude, as an `f8e8m0fnu`. Its byte is the exponent plus 127."""
    one_of(node, "round_mode", round_mode, "up", "down", "nearest")
    # In f64 the least powers are normal numbers too, so that a carry into the exponent rounds them.
    g, size = node.g, abs(cast(node, x, DType.f64))
    carry = {"up": 2**52 - 1, "nearest": 2**51, "down": 0}[round_mode]
    byte = g.clip(((g.bitcast(size, DType.i64) + carry) >> 52) - (1023 - 127), 0, 254 if saturate else 255)
    return g.bitcast(g.cast(g.where(g.isfinite(size), byte, 255), DType.u8), DType.f8e8m0fnu)


def converted(node: OpNode, x: Value, dtype: DType, saturate: int = 1, round_mode: str = "up") -> Value:
    """ONNX's `Cast`. `saturate` matters only to the 8-bit floats, and `round_mode` only to one of them."""
    if not dtype.is_narrow or x.type.dtype is dtype:
        return cast(node, x, dtype)
    if dtype is DType.f8e8m0fnu:
        return _power_of_two(node, x, saturate, round_mode)
    if dtype.is_integer:
        # Out of range the result is not defined. ONNX's reference wraps around.
        return cast(node, cast(node, x, DType.i32), dtype)
    x = cast(node, x, DType.f32)
    return cast(node, node.g.clip(x, -dtype.largest, dtype.largest) if saturate else x, dtype)


@rule("Cast", is_direct=True)
def _cast(node: OpNode, x: Value, *, to: int, saturate: int = 1, round_mode: str = "up") -> Value:
    dtype = dtype_of(to)
    sizes = truncated(node.g, x) if dtype in (DType.i32, DType.i64) else None
    return converted(node, sizes or x, dtype, saturate, round_mode)


@rule("CastLike", is_direct=True)
def _cast_like(node: OpNode, x: Value, like: Value, *, saturate: int = 1, round_mode: str = "up") -> Value:
    return converted(node, x, like.dtype, saturate, round_mode)


@rule("BitCast")
def _bit_cast(node: OpNode, x: Value, *, to: int) -> Value:
    source, target = (DType.u8 if dtype.is_bool else dtype for dtype in (x.dtype, dtype_of(to)))
    return cast(node, node.g.bitcast(cast(node, x, source), target), dtype_of(to))


@rule("Identity", is_direct=True)
def _identity(node: OpNode, x: Value) -> Value:
    return x
