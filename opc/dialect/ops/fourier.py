"""Fourier transforms of any length in O(n log n), as a few layers of small matrix products."""

from __future__ import annotations

import math
from typing import Annotated

import numpy as np

from opc.dialect.arguments import Flag, Integer, OptionalSize, Tensor, choice
from opc.dialect.builder import Builder
from opc.dialect.definition import Op
from opc.dialect.ops.reshape import move_axis
from opc.dialect.ops.slicing import narrow, with_size
from opc.dialect.value import Value
from opc.shapes import dims, logic
from opc.shapes.dims import Shape, Size
from opc.shapes.dtypes import Array, DType

_MAX_RADIX = 64
"""Up to this length, one product with the whole matrix is quicker than two layers."""


def _roots(powers: Array, order: int, sign: int) -> Array:
    """Powers of the root of unity. Whole quarter turns are taken apart, and so are exact."""
    quarters, rest = np.divmod(4 * (powers % order), order)
    roots: Array = np.array([1, 1j, -1, -1j])[quarters] * np.exp(0.5j * np.pi * rest / order)
    return roots if sign > 0 else roots.conj()


def _radix(length: int) -> int | None:
    """The divisor that comes nearest to giving layers of one size."""
    ideal = math.log(length) / math.ceil(math.log(length, _MAX_RADIX // 2))
    divisors = (radix for radix in range(2, _MAX_RADIX + 1) if length % radix == 0)
    return min(divisors, key=lambda radix: abs(math.log(radix) - ideal), default=None)


def _transformed(g: Builder, x: Value, sign: int) -> Value:
    """The unscaled transform along the last axis, by Cooley and Tukey's splitting."""
    outer, length, last = x.shape[:-1], int(x.shape[-1]), x.rank

    def roots(rows: int, columns: int) -> Value:
        return g.constant(_roots(np.outer(range(rows), range(columns)), length, sign), x.dtype)

    def swapped(x: Value) -> Value:
        return move_axis(g, x, last, last - 1)

    if length <= _MAX_RADIX:
        return x if length == 1 else g.contract(x, roots(length, length))
    if (radix := _radix(length)) is None:
        return _by_convolution(g, x, sign)
    rest = length // radix
    columns = _transformed(g, swapped(g.reshape(x, (*outer, radix, rest))), sign)
    return g.reshape(swapped(_transformed(g, swapped(columns * roots(rest, radix)), sign)), x.shape)


def _by_convolution(g: Builder, x: Value, sign: int) -> Value:
    """Bluestein's method for lengths of large factors only: a convolution with a chirp, at a power of 2."""
    length = int(x.shape[-1])
    padded, chirp = 1 << (2 * length - 2).bit_length(), _roots(np.arange(length) ** 2, 2 * length, sign)
    kernel = np.concatenate([chirp, np.zeros(padded - 2 * length + 1), chirp[:0:-1]]).conj()
    spectrum = _transformed(g, _fitted(g, x * g.constant(chirp, x.dtype), padded), -1)
    convolved = _transformed(g, spectrum * g.constant(np.fft.fft(kernel) / padded, x.dtype), 1)
    return g.multiply(_fitted(g, convolved, length), g.constant(chirp, x.dtype))


def _fitted(g: Builder, x: Value, length: Size) -> Value:
    """`x` cut or padded with zeros along its last axis."""
    return g.pad(x, [0], [length - x.shape[-1]], axes=[-1])


class _Fourier(Op, abstract=True):
    x: Tensor
    axis: Integer = -1
    length: OptionalSize = None
    norm: Annotated[str, choice("backward", "ortho", "forward")] = "backward"

    @property
    def points(self) -> Size:
        return self.x.shape[self.axis] if self.length is None else self.length

    def result_length(self, points: int) -> int:
        return points

    def result_dtype(self) -> DType:
        return self.x.dtype.complex

    def result_shape(self) -> Shape:
        axis, points = self.axis_in(self.axis, self.x.rank), self.points
        self.require(logic.at_least(points, 1), "empty", f"it needs at least one point, not {points}")
        # The layers depend on the factors of the length.
        return with_size(
            self.x.shape, axis, self.result_length(points) if isinstance(points, int) else dims.fresh()
        )

    def _scaled(self, g: Builder, x: Value, is_inverse: bool) -> Value:
        power = 0.5 if self.norm == "ortho" else int((self.norm == "backward") == is_inverse)
        factor = int(self.points) ** -power
        return g.complex(g.real(x) * factor, g.imag(x) * factor) if power else x

    def along_last(self, g: Builder, x: Value) -> Value:
        raise NotImplementedError

    def decompose(self, g: Builder) -> Value:
        axis, last = self.axis % self.x.rank, self.x.rank - 1
        x = move_axis(g, g.coerce(self.x, self.x.dtype.complex), axis, last)
        return move_axis(g, self.along_last(g, x), last, axis)


class Fft(_Fourier):
    """NumPy's `fft`, or `ifft`, along `axis`, which is first cut or padded to `length`. Where that is a
    symbol, the model is compiled for each value."""

    inverse: Flag = False

    def along_last(self, g: Builder, x: Value) -> Value:
        y = _transformed(g, _fitted(g, x, self.points), 1 if self.inverse else -1)
        return self._scaled(g, y, self.inverse)


class Rfft(_Fourier):
    """`fft` of real numbers, without the negative frequencies."""

    def result_dtype(self) -> DType:
        self.require(not self.x.dtype.is_complex, "dtype", f"it takes real numbers, not {self.x.dtype}")
        return super().result_dtype()

    def result_length(self, points: int) -> int:
        return points // 2 + 1

    def along_last(self, g: Builder, x: Value) -> Value:
        return _fitted(g, g.fft(x, -1, self.points, self.norm), self.out_shape[self.axis])


class Irfft(_Fourier):
    """The inverse of `rfft`. It gives `length` real numbers, by default an even count."""

    @property
    def points(self) -> Size:
        return 2 * (self.x.shape[self.axis] - 1) if self.length is None else self.length

    def result_dtype(self) -> DType:
        return super().result_dtype().real

    def along_last(self, g: Builder, x: Value) -> Value:
        half = _fitted(g, x, self.points // 2 + 1)
        mirrored = g.reverse(narrow(g, half, x.rank - 1, 1, (self.points - 1) // 2), [-1])
        return g.real(g.fft(g.concat([half, g.conj(mirrored)], -1), -1, None, self.norm, True))
