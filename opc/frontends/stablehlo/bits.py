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
    return _reinterpret(g, x, integer_type(x.dtype.itemsize, signed=False))


@elementwise("stablehlo.shift_right_logical", INTEGERS, 2)
def shift_right_logical(g: Builder, x: Value, count: Value) -> Value:
    return _reinterpret(g, _unsigned(g, x) >> _unsigned(g, count), x.dtype)


@elementwise("stablehlo.shift_right_arithmetic", INTEGERS, 2)
def shift_right_arithmetic(g: Builder, x: Value, count: Value) -> Value:
    signed = integer_type(x.dtype.itemsize, signed=True)
    return _reinterpret(g, _reinterpret(g, x, signed) >> _reinterpret(g, count, signed), x.dtype)


@elementwise("stablehlo.popcnt", INTEGERS)
def count_ones(g: Builder, x: Value) -> Value:
    """Sums neighbouring bits, pairs and nibbles; a product then gathers the bytes' counts in the top one."""
    bits = _unsigned(g, x)
    ones = bits.dtype.limits[1]
    bits = bits - ((bits >> 1) & ones // 3)
    bits = (bits & ones // 5) + ((bits >> 2) & ones // 5)
    bits = (bits + (bits >> 4)) & ones // 17
    return _reinterpret(g, (bits * (ones // 255)) >> 8 * (x.dtype.itemsize - 1), x.dtype)


@elementwise("stablehlo.count_leading_zeros", INTEGERS)
def count_leading_zeros(g: Builder, x: Value) -> Value:
    bits = _unsigned(g, x)
    for step in range((4 * x.dtype.itemsize).bit_length()):
        bits = bits | (bits >> (1 << step))
    return _reinterpret(g, count_ones(g, ~bits), x.dtype)


@elementwise("chlo.mulhi", INTEGERS, 2)
def multiply_high(g: Builder, x: Value, y: Value) -> Value:
    """The upper half of the exact product."""
    if (size := x.dtype.itemsize) < 8:
        wide = integer_type(2 * size, signed=not x.dtype.is_unsigned)
        return g.cast((g.cast(x, wide) * g.cast(y, wide)) >> 8 * size, x.dtype)
    a, b, low = _unsigned(g, x), _unsigned(g, y), 2**32 - 1
    first = (a >> 32) * (b & low) + (((a & low) * (b & low)) >> 32)
    second = (a & low) * (b >> 32) + (first & low)
    high = _reinterpret(g, (a >> 32) * (b >> 32) + (first >> 32) + (second >> 32), x.dtype)
    return high if x.dtype.is_unsigned else g.subtract(high, g.where(x < 0, y, 0) + g.where(y < 0, x, 0))


@elementwise("chlo.next_after", FLOATS, 2)
def next_after(g: Builder, x: Value, toward: Value) -> Value:
    bits, goal = _unsigned(g, x), _unsigned(g, toward)
    sign_bit = 1 << 8 * x.dtype.itemsize - 1
    stepped = g.where(g.equal(x < toward, x > 0), bits + 1, bits - 1)
    stepped = g.where(g.equal(x, 0), (goal & sign_bit) | 1, stepped)
    result = g.where(g.equal(x, toward), toward, g.bitcast(stepped, x.dtype))
    return g.where(g.isnan(x) | g.isnan(toward), math.nan, result)


@rule("stablehlo.bitcast_convert")
def bitcast_convert(node: HloNode, x: Value) -> Value:
    """Between widths, a last axis runs over the parts of the wider element, the lowest first."""
    g, dtype = node.g, node.result.dtype
    if x.dtype is not dtype and DType.bool in (x.dtype, dtype):
        node.refuse("a bitcast to or from bool is not supported")
    if x.dtype.itemsize == dtype.itemsize:
        return _reinterpret(g, x, dtype)
    narrow, wide = sorted((x.dtype.itemsize, dtype.itemsize))
    shifts = g.iota([wide // narrow], 0, integer_type(wide, signed=False)) * (8 * narrow)
    if dtype.itemsize == narrow:
        parts = g.unsqueeze(_unsigned(g, x), [-1]) >> shifts
        return _reinterpret(g, g.cast(parts, integer_type(narrow, signed=False)), dtype)
    fits = logic.equal(x.shape[-1], wide // narrow) if x.rank else 0
    node.require(fits, "size", f"the last dim of {x} must be {wide // narrow} to make one {dtype}")
    return _reinterpret(g, g.reduce(g.coerce(_unsigned(g, x), shifts.dtype) << shifts, "sum", [-1]), dtype)


@rule("stablehlo.reduce_precision")
def reduce_precision(node: HloNode, x: Value) -> Value:
    """Rounds to nearest, ties to even. Beyond the smaller exponent range lie infinity and 0."""
    g, exponent, mantissa = node.g, node.attribute("exponent_bits", int), node.attribute("mantissa_bits", int)
    node.require(x.dtype.is_float, "dtype", f"it takes floats, not {x.dtype}")
    node.require(exponent > 0 and mantissa >= 0, "argument", f"e{exponent}m{mantissa} is not a float format")
    width, own_mantissa = 8 * x.dtype.itemsize, _MANTISSA_BITS[x.dtype]
    own_exponent, bits = width - 1 - own_mantissa, _unsigned(g, x)
    if (dropped := own_mantissa - mantissa) > 0:
        bits = (bits + ((bits >> dropped) & 1) + ((1 << dropped - 1) - 1)) & ((1 << width) - (1 << dropped))
    if exponent < own_exponent:
        own_bias, bias, all_set = 2 ** (own_exponent - 1) - 1, 2 ** (exponent - 1) - 1, 2**own_exponent - 1
        zero, biased = bits & (1 << width - 1), (bits >> own_mantissa) & all_set
        bits = g.where(biased > own_bias + bias, zero | (all_set << own_mantissa), bits)
        bits = g.where(biased <= own_bias - bias, zero, bits)
    return g.where(g.isnan(x), x, g.bitcast(bits, x.dtype))
