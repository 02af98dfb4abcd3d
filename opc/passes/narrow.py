"""The narrow types in terms of the byte that holds an element, bit for bit as `ml_dtypes` has them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opc.dialect.builder import Builder
from opc.dialect.value import Value
from opc.shapes.dtypes import DType, convert

_MANTISSA, _BIAS, _INFINITY = 23, 127, 0x7F800000
"""Of f32."""


def byte_of(number: Any, dtype: DType) -> int:
    return int(convert(np.array(number), dtype).view(np.uint8))


def decoded(g: Builder, byte: Value, dtype: DType) -> Value:
    """The numbers that the bytes stand for, in the wide type."""
    if dtype.is_float:
        table = convert(np.arange(256, dtype=np.uint8).view(dtype.dtype), dtype.wide)
        return g.lookup(g.constant(table), [g.cast(byte, DType.i32)], "clamp")
    spare = 8 - dtype.bits
    return g.bitwise_right_shift(g.cast(byte << spare, dtype.wide), spare)


def encoded(g: Builder, x: Value, dtype: DType) -> Value:
    """The bytes of `x` cast to `dtype`."""
    if dtype.is_float:
        x = g.coerce(x, DType.f32)
        return g.cast(_exponent(g, x) if dtype is DType.f8e8m0fnu else _rounded(g, x, dtype), DType.u8)
    if x.dtype.is_float:
        x = g.clip(g.cast(x, DType.i8), *dtype.limits)
    return g.bitwise_and(g.coerce(x, DType.u8), 2**dtype.bits - 1)


def _exponent(g: Builder, x: Value) -> Value:
    """The nearest power of two. Only positive numbers have one."""
    bits, half = g.bitcast(x, DType.i32), 1 << _MANTISSA - 1
    nearest = g.where(bits <= half, 0, (bits + half) >> _MANTISSA)
    return g.where((bits > 0) & (bits < _INFINITY), nearest, byte_of(math.nan, DType.f8e8m0fnu))


def _rounded(g: Builder, x: Value, dtype: DType) -> Value:
    """To nearest, ties to even. The formats differ in what zeros, NaNs and numbers out of range become."""
    import ml_dtypes

    info: Any = ml_dtypes.finfo(dtype.dtype)  # type: ignore[no-untyped-call]
    bits, dropped = g.bitcast(x, DType.i32), _MANTISSA - info.nmant

    def signed(number: float) -> Value:
        return g.where(bits < 0, g.full((), byte_of(-number, dtype), DType.i32), byte_of(number, dtype))

    size = g.minimum(bits & 0x7FFFFFFF, _INFINITY)
    nearest = (size + ((size >> dropped) & 1) + ((1 << dropped - 1) - 1)) >> dropped
    normal = nearest - (_BIAS - 1 + info.minexp << info.nmant)
    subnormal = g.cast(g.round(abs(x) * 2.0 ** (info.nmant - info.minexp)), DType.i32)
    size = g.where(abs(x) < 2.0**info.minexp, subnormal, normal)
    byte = g.where(g.equal(size, 0), signed(0.0), g.where(bits < 0, size | 1 << dtype.bits - 1, size))
    byte = g.where(size > byte_of(dtype.largest, dtype), signed(math.inf), byte)
    return g.where(g.isnan(x), signed(math.nan), byte)
