"""Elementwise ops. StableHLO neither broadcasts nor promotes, so operands must match exactly."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from opc.dialect.builder import Builder
from opc.dialect.ops.complex_numbers import parts
from opc.dialect.value import Value
from opc.frontends.mapping import idioms
from opc.frontends.stablehlo.sizes import known_size
from opc.frontends.stablehlo.table import rule
from opc.frontends.stablehlo.walker import HloNode
from opc.frontends.stablehlo.zeros import extreme
from opc.shapes.dtypes import DType, as_dtype

Formula = TypeVar("Formula", bound=Callable[..., Value])

FLOATS = ("floats", frozenset(dtype for dtype in DType if dtype.is_float))
INTEGERS = ("integers", frozenset(dtype for dtype in DType if dtype.is_integer))
INEXACT = ("floats or complex numbers", frozenset(dtype for dtype in DType if dtype.is_inexact))
REALS = ("real numbers", FLOATS[1] | INTEGERS[1])
NUMBERS = ("numbers", INEXACT[1] | INTEGERS[1])
SIGNED = ("numbers with a sign", frozenset(dtype for dtype in NUMBERS[1] if not dtype.is_unsigned))
BITS = ("integers or bool", INTEGERS[1] | {DType.bool})
ANY = ("any type", frozenset(DType))
Domain = tuple[str, frozenset[DType]]


def integer_type(bits: int, *, signed: bool) -> DType:
    return as_dtype(f"{'i' if signed else 'u'}{bits}")


def elementwise(name: str, domain: Domain, arity: int = 1) -> Callable[[Formula], Formula]:
    """Register a function of a builder and of operands that have one type and one shape."""

    def register(formula: Formula) -> Formula:
        def translate(node: HloNode, *operands: Value) -> Value:
            node.require(
                len(operands) == arity, "argument", f"it takes {arity} operands, not {len(operands)}"
            )
            node.same_dtype(*operands)
            dtype = operands[0].dtype
            node.require(dtype in domain[1], "dtype", f"it takes {domain[0]}, not {dtype}")
            return node.frame.sizes.evaluate(name, operands) or formula(node.g, *node.same_shape(*operands))

        rule(name)(translate)
        return formula

    return register


def _same_as(dialect: str, domain: Domain, arity: int, *shared: str, **renamed: str) -> None:
    """Register ops that opc has under the same name, or under another."""

    def formula(op: str) -> Callable[..., Value]:
        return lambda g, *operands: g.apply(op, *operands)

    for name, op in ({name: name for name in shared} | renamed).items():
        elementwise(f"{dialect}.{name.rstrip('_')}", domain, arity)(formula(op))


_same_as("stablehlo", ANY, 2, "add", "multiply")
_same_as("stablehlo", NUMBERS, 2, "subtract", power="pow")
_same_as("stablehlo", NUMBERS, 1, negate="negative")
_same_as("stablehlo", SIGNED, 1, "abs")
_same_as("stablehlo", BITS, 2, and_="bitwise_and", or_="bitwise_or", xor="bitwise_xor")
_same_as("stablehlo", BITS, 1, not_="bitwise_invert")
_same_as("stablehlo", INTEGERS, 2, shift_left="bitwise_left_shift")
_same_as("stablehlo", FLOATS, 2, "complex")
_same_as("stablehlo", FLOATS, 1, "ceil", "floor", is_finite="isfinite", round_nearest_even="round")
_same_as("stablehlo", INEXACT, 1, "log", "rsqrt", "sqrt", "tan", "tanh")
_same_as("stablehlo", INEXACT, 1, "imag", sine="sin", cosine="cos", logistic="sigmoid")
_same_as("stablehlo", INEXACT, 1, exponential="exp", exponential_minus_one="expm1", log_plus_one="log1p")
_same_as("chlo", INEXACT, 1, "acos", "acosh", "asin", "asinh", "atan", "atanh", "conj", "cosh", "sinh", "tan")
_same_as("chlo", FLOATS, 1, "erf", "erfc", is_inf="isinf")
_same_as("chlo", FLOATS, 1, "digamma", "lgamma", erf_inv="erfinv", bessel_i1e="i1e")
_same_as("chlo", FLOATS, 2, "polygamma", "zeta")
_same_as("chlo", NUMBERS, 1, "square")


def _ordered(g: Builder, comparison: str, x: Value, y: Value) -> Value:
    """Complex numbers compare by their real parts, and then by their imaginary ones."""
    (a, b), (c, d) = parts(g, x), parts(g, y)
    return g.where(g.equal(a, c), g.apply(comparison, b, d), g.apply(comparison, a, c))


def _extreme(node: HloNode, op: str, x: Value, y: Value) -> Value:
    if x.dtype.is_complex:
        return node.g.where(_ordered(node.g, "greater" if op == "maximum" else "less", x, y), x, y)
    result: Value = extreme(node.g, op, x, y) if node.shows_zero_signs else node.g.apply(op, x, y)
    return result


@rule("stablehlo.maximum", "stablehlo.minimum")
def maximum_or_minimum(node: HloNode, x: Value, y: Value) -> Value:
    node.same_dtype(x, y)
    op = node.call.op.removeprefix("stablehlo.")
    return node.frame.sizes.evaluate(node.call.op, (x, y)) or _extreme(node, op, *node.same_shape(x, y))


@elementwise("stablehlo.real", INEXACT)
def real_part(g: Builder, x: Value) -> Value:
    return g.coerce(x, x.dtype.real)


@elementwise("stablehlo.cbrt", INEXACT)
def cube_root(g: Builder, x: Value) -> Value:
    return g.power(x, 1 / 3) if x.dtype.is_complex else g.cbrt(x)


@elementwise("stablehlo.atan2", INEXACT, 2)
def arc_tangent(g: Builder, y: Value, x: Value) -> Value:
    return g.log((x + y * 1j) / g.sqrt(x * x + y * y)) * -1j if x.dtype.is_complex else g.atan2(y, x)


def _unless_zero(g: Builder, divisor: Value, result: Value, otherwise: Value | int) -> Value:
    return result if g.splat_of(divisor) else g.where(g.equal(divisor, 0), otherwise, result)


@elementwise("stablehlo.divide", NUMBERS, 2)
def divide(g: Builder, x: Value, y: Value) -> Value:
    """In XLA an integer divided by 0 has all bits set."""
    if x.dtype.is_inexact:
        return g.divide(x, y)
    return _unless_zero(g, y, g.quotient(x, y), x.dtype.limits[1] if x.dtype.is_unsigned else -1)


@elementwise("stablehlo.remainder", REALS, 2)
def remainder(g: Builder, x: Value, y: Value) -> Value:
    """In XLA a division by 0 leaves the whole integer over."""
    return g.fmod(x, y) if x.dtype.is_float else _unless_zero(g, y, g.fmod(x, y), x)


@elementwise("stablehlo.sign", SIGNED)
def sign(g: Builder, x: Value) -> Value:
    """Unlike NumPy's, it keeps -0.0."""
    if x.dtype.is_complex:
        return g.sign(x)
    return g.where(abs(x) > 0, g.copysign(1, x), x) if x.dtype.is_float else g.clip(x, -1, 1)


elementwise("stablehlo.round_nearest_afz", FLOATS)(idioms.round_half_away)


_COMPARISONS = {
    "EQ": "equal",
    "NE": "not_equal",
    "LT": "less",
    "LE": "less_equal",
    "GT": "greater",
    "GE": "greater_equal",
}


def total_order_key(g: Builder, x: Value) -> Value:
    """Integers in the order of the floats, with -0 below 0, and each NaN at the end that its sign says."""
    x = g.cast(x, x.dtype.wide) if x.dtype.is_narrow else x
    bits = g.bitcast(x, integer_type(x.dtype.bits, signed=True))
    return g.where(bits < 0, bits ^ bits.dtype.limits[1], bits)


@rule("stablehlo.compare")
def compare(node: HloNode, x: Value, y: Value) -> Value:
    node.same_dtype(x, y)
    g, dtype, direction = node.g, x.dtype, node.attribute("comparison_direction", str)
    node.require(
        direction in _COMPARISONS, "argument", f"{direction} is not one of {', '.join(_COMPARISONS)}"
    )
    kind = node.attribute("compare_type", str, "NOTYPE")
    kinds = ("FLOAT", "TOTALORDER") if dtype.is_inexact else ("SIGNED" if dtype in SIGNED[1] else "UNSIGNED",)
    node.require(
        kind in (*kinds, "NOTYPE"), "dtype", f"{dtype} compares as {' or '.join(kinds)}, not as {kind}"
    )
    x, y = node.same_shape(x, y)
    if dtype.is_complex and direction not in ("EQ", "NE"):
        return _ordered(g, _COMPARISONS[direction], x, y)
    if kind == "TOTALORDER" and dtype.is_float:
        x, y = total_order_key(g, x), total_order_key(g, y)
    result: Value = g.apply(_COMPARISONS[direction], x, y)
    if None not in (known_size(x), known_size(y)) and (condition := known_size(result)) is not None:
        truth = node.frame.sizes.decide(condition)
        return g.full(result.shape, bool(truth)) if isinstance(truth, int) else result
    return result


def _scalar_or_like(node: HloNode, value: Value, x: Value, what: str) -> Value:
    return value if value.rank == 0 else node.conform(value, x.shape, f"the shapes of the operand and {what}")


@rule("stablehlo.select")
def select(node: HloNode, condition: Value, x: Value, y: Value) -> Value:
    node.require(condition.dtype.is_bool, "dtype", f"the predicate must be bool, not {condition.dtype}")
    node.same_dtype(x, y)
    x, y = node.same_shape(x, y)
    condition = _scalar_or_like(node, condition, x, "the predicate")
    return node.frame.sizes.evaluate(node.call.op, (condition, x, y)) or node.g.where(condition, x, y)


@rule("stablehlo.clamp")
def clamp(node: HloNode, low: Value, x: Value, high: Value) -> Value:
    node.same_dtype(low, x, high)
    low, high = _scalar_or_like(node, low, x, "min"), _scalar_or_like(node, high, x, "max")
    return _extreme(node, "minimum", _extreme(node, "maximum", x, low), high)


@rule("stablehlo.convert")
def convert(node: HloNode, x: Value) -> Value:
    dtype = node.result.dtype
    return node.g.coerce(x if dtype.is_complex else node.g.coerce(x, x.dtype.real), dtype)
