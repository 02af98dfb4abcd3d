"""Random numbers. An element is a hash of a fresh key and its position, so threads do not matter."""

from __future__ import annotations

import math
from collections.abc import Sequence

from opc.dialect.arguments import ElementType, OptionalInteger, Sizes
from opc.dialect.builder import Builder, Composite
from opc.dialect.ops.broadcast import require_size
from opc.dialect.value import Value
from opc.shapes import dims
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType

_GOLDEN = 0x9E3779B97F4A7C15
_MIXERS = (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)
_PRECISION = {DType.f16: 11, DType.bf16: 8, DType.f32: 24, DType.f64: 53}


class RandomBits(Composite):
    """Uniform u64 numbers: the SplitMix64 sequence from a key that `draw` gives for this `seed`."""

    shape: Sizes
    seed: OptionalInteger = None

    def decompose(self, g: Builder) -> Value:
        shape = [require_size(self, size, "a size") for size in self.shape]
        return _bits_from(g, g.full((), g.random_key(self.seed), DType.i64), shape)


def _bits_from(g: Builder, key: Value, shape: Sequence[Size]) -> Value:
    bits = g.cast(key, DType.u64) + (g.iota([dims.product(shape)], dtype=DType.u64) + 1) * _GOLDEN
    for shift, factor in _MIXERS:
        bits = (bits ^ (bits >> shift)) * factor
    return g.reshape(bits ^ (bits >> 31), shape)


def uniform_from(g: Builder, key: Value, shape: Sequence[Size]) -> Value:
    """f32 numbers in `[0, 1)`, for a caller that keeps the generator itself."""
    return _fraction(g, _bits_from(g, key, shape), 64, _PRECISION[DType.f32])


class RandomUniform(Composite):
    """Floats that are uniform in `[0, 1)`."""

    shape: Sizes
    dtype: ElementType = DType.f32
    seed: OptionalInteger = None

    def _bits(self, g: Builder) -> Value:
        self.require(self.dtype in _PRECISION, "dtype", f"it gives floats, not {self.dtype}")
        return g.random_bits(self.shape, self.seed)

    def decompose(self, g: Builder) -> Value:
        bits = self._bits(g)
        return g.coerce(_fraction(g, bits, 64, _PRECISION[self.dtype]), self.dtype)


def _fraction(g: Builder, bits: Value, end: int, count: int) -> Value:
    """The `count` bits below bit `end`, as a number in `[0, 1)`."""
    whole, real = (DType.i32, DType.f32) if count <= 24 else (DType.i64, DType.f64)
    return g.multiply(g.cast(g.cast((bits >> (end - count)) & (2**count - 1), whole), real), 2.0**-count)


class RandomNormal(RandomUniform):
    """Floats of mean 0 and variance 1."""

    def decompose(self, g: Builder) -> Value:
        bits = self._bits(g)
        if self.dtype is DType.f64:
            first, second = _fraction(g, bits, 64, 53), _fraction(g, self._bits(g), 64, 53)
        else:
            first, second = _fraction(g, bits, 64, 24), _fraction(g, bits, 32, 24)
        # Box and Muller's transform.
        return g.coerce(g.sqrt(g.log(1 - first) * -2) * g.cos(second * math.tau), self.dtype)
