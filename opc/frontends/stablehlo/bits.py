"""Elementwise ops that work on the bits of their operands."""

from __future__ import annotations

import math

from opc.dialect.builder import Builder
from opc.dialect.value import Value
from opc.frontends.stablehlo.elementwise import FLOATS, INTEGERS, elementwise, integer_type
from opc.frontends.stablehlo.table import rule
from opc.frontends.stablehlo.walker import HloNode
from opc.shapes import logic
from opc.shapes.dtypes import DType

_MANTISSA_BITS = {DType.f16: 10, DType.bf16: 7, DType.f32: 23, DType.f64: 52}


def _reinterpret(g: Builder, x: Value, dtype: DType) -> Value:
    return g.bitcast(x, dtype) if x.dtype is not dtype else x


def _unsigned(g: Builder, x: Value) -> Value:
    return _reinterpret(g, x, integer_type(x.dtype.bits, signed=False))


@elementwise("stablehlo.shift_right_logical", INTEGERS, 2)
def shift_right_logical(g: Builder, x: Value, count: Value) -> Value:
    return _reinterpret(g, _unsigned(g, x) >> _unsigned(g, count), x.dtype)


@elementwise("stablehlo.shift_right_arithmetic", INTEGERS, 2)
def shift_right_arithmetic(g: Builder, x: Value, count: Value) -> Value:
    signed = integer_type(x.dtype.bits, signed=True)
    return _reinterpret(g, _reinterpret(g, x, signed) >> _reinterpret(g, count, signed), x.dtype)


@elementwise("stablehlo.popcnt", INTEGERS)
def count_ones(g: Builder, x: Value) -> Value:
    """Sums neighbouring bits, pairs and nibbles; a product then gathers the bytes' counts in the top one."""
    bits = _unsigned(g, x)
    bits = g.coerce(bits, bits.dtype.wide)
    ones = bits.dtype.limits[1]
    bits = bits - ((bits >> 1) & ones // 3)
    bits = (bits & ones // 5) + ((bits >> 2) & ones // 5)
    bits = (bits + (bits >> 4)) & ones // 17
    return g.coerce((bits * (ones // 255)) >> bits.dtype.bits - 8, x.dtype)


@elementwise("stablehlo.count_leading_zeros", INTEGERS)
def count_leading_zeros(g: Builder, x: Value) -> Value:
    bits = _unsigned(g, x)
    for step in range((x.dtype.bits // 2).bit_length()):
        bits = bits | (bits >> (1 << step))
    return _reinterpret(g, count_ones(g, ~bits), x.dtype)


@elementwise("chlo.mulhi", INTEGERS, 2)
def multiply_high(g: Builder, x: Value, y: Value) -> Value:
    """The upper half of the exact product."""
    if (size := x.dtype.bits) < 64:
        wide = integer_type(2 * size, signed=not x.dtype.is_unsigned)
        return g.cast((g.cast(x, wide) * g.cast(y, wide)) >> size, x.dtype)
    a, b, low = _unsigned(g, x), _unsigned(g, y), 2**32 - 1
    first = (a >> 32) * (b & low) + (((a & low) * (b & low)) >> 32)
    second = (a & low) * (b >> 32) + (first & low)
    high = _reinterpret(g, (a >> 32) * (b >> 32) + (first >> 32) + (second >> 32), x.dtype)
    return high if x.dtype.is_unsigned else g.subtract(high, g.where(x < 0, y, 0) + g.where(y < 0, x, 0))


@elementwise("chlo.next_after", FLOATS, 2)
def next_after(g: Builder, x: Value, toward: Value) -> Value:
    bits, goal = _unsigned(g, x), _unsigned(g, toward)
    sign_bit = 1 << x.dtype.bits - 1
    stepped = g.where(g.equal(x < toward, x > 0), bits + 1, bits - 1)
    stepped = g.where(g.equal(x, 0), (goal & sign_bit) | 1, stepped)
    result = g.where(g.equal(x, toward), toward, g.bitcast(stepped, x.dtype))
    return g.where(g.isnan(x) | g.isnan(toward), math.nan, result)


def _width(dtype: DType) -> int:
    return 1 if dtype.is_bool else dtype.bits


def _regrouped(node: HloNode, x: Value, dtype: DType) -> Value:
    g, (narrow, wide) = node.g, sorted((_width(x.dtype), _width(dtype)))
    if narrow == wide:
        return _reinterpret(g, x, dtype)
    node.require(wide % narrow == 0 and wide != 6, "dtype", f"{x.dtype} and {dtype} do not divide each other")
    shifts = g.iota([wide // narrow], 0, integer_type(wide, signed=False)) * narrow
    if _width(dtype) == narrow:
        parts = g.unsqueeze(_unsigned(g, x), [-1]) >> shifts
        if dtype.is_bool:
            return g.cast(parts & 1, dtype)
        return _reinterpret(g, g.cast(parts, integer_type(narrow, signed=False)), dtype)
    fits = logic.equal(x.shape[-1], wide // narrow) if x.rank else 0
    node.require(fits, "size", f"the last dim of {x} must be {wide // narrow} to make one {dtype}")
    parts = g.coerce(x if x.dtype.is_bool else _unsigned(g, x), shifts.dtype)
    return _reinterpret(g, g.reduce(parts << shifts, "sum", [-1]), dtype)


@rule("stablehlo.bitcast_convert")
def bitcast_convert(node: HloNode, x: Value) -> Value:
    """Between widths, a last axis runs over the parts of the wider element, the lowest first."""
    g, dtype = node.g, node.result.dtype
    node.require(x.dtype.is_complex == dtype.is_complex, "dtype", "both types must be complex, or neither")
    if not dtype.is_complex or x.dtype is dtype:
        return _regrouped(node, x, dtype)
    # Two c64 are the real and the imaginary part of one c128.
    return g.as_complex(_regrouped(node, g.as_real(x), dtype.real))


@rule("stablehlo.reduce_precision")
def reduce_precision(node: HloNode, x: Value) -> Value:
    """Rounds to nearest, ties to even. Beyond the smaller exponent range lie infinity and 0."""
    g, exponent, mantissa = node.g, node.attribute("exponent_bits", int), node.attribute("mantissa_bits", int)
    node.require(x.dtype.is_float, "dtype", f"it takes floats, not {x.dtype}")
    if x.dtype.is_narrow:
        return g.cast(reduce_precision(node, g.cast(x, x.dtype.wide)), x.dtype)
    node.require(exponent > 0 and mantissa >= 0, "argument", f"e{exponent}m{mantissa} is not a float format")
    width, own_mantissa = x.dtype.bits, _MANTISSA_BITS[x.dtype]
    own_exponent, bits = width - 1 - own_mantissa, _unsigned(g, x)
    if (dropped := own_mantissa - mantissa) > 0:
        bits = (bits + ((bits >> dropped) & 1) + ((1 << dropped - 1) - 1)) & ((1 << width) - (1 << dropped))
    if exponent < own_exponent:
        own_bias, bias, all_set = 2 ** (own_exponent - 1) - 1, 2 ** (exponent - 1) - 1, 2**own_exponent - 1
        zero, biased = bits & (1 << width - 1), (bits >> own_mantissa) & all_set
        bits = g.where(biased > own_bias + bias, zero | (all_set << own_mantissa), bits)
        bits = g.where(biased <= own_bias - bias, zero, bits)
    return g.where(g.isnan(x), x if mantissa else math.inf, g.bitcast(bits, x.dtype))
