"""Putting complex numbers together, and taking them apart.

Gradients follow JAX: that of a complex `x` is `df/dx.real - 1j * df/dx.imag`, so the rules of products
hold as they are.
"""

from __future__ import annotations

import numpy as np

from opc.dialect.arguments import Tensor
from opc.dialect.builder import Builder, Composite
from opc.dialect.ops.elementwise import BinaryElementwise, Domain
from opc.dialect.ops.slicing import narrow
from opc.dialect.primitives import Map
from opc.dialect.value import Value
from opc.shapes.dtypes import Array, DType

_PARTS = Domain("real numbers; all but f64 and wide integers become f32", lambda d: d.complex.real)


class Complex(BinaryElementwise, Map):
    """`x + 1j * y`, with both parts as they are."""

    domain = _PARTS

    def result_dtype(self) -> DType:
        self.require(not any(x.dtype.is_complex for x in self.tensors), "dtype", "the parts must be real")
        return super().result_dtype().complex

    def gradient(self, g: Builder, wrt: int, z: Value, dz: Value) -> Value:
        return -g.imag(dz) if wrt else g.real(dz)

    def reference(self, *operands: Array) -> Array:
        return np.stack(operands, -1).view(self.out_dtype.dtype)[..., 0]


class Imag(Map):
    """The imaginary part, which is 0 for a real type."""

    x: Tensor

    def result_dtype(self) -> DType:
        return self.x.dtype.real

    def strict(self, g: Builder) -> Value | None:
        if not self.x.dtype.is_complex:
            return g.full(self.out_shape, 0, self.out_dtype)
        return None if self.x.literal is None else g.imag(g.coerce(self.x, self.x.dtype))

    def gradient(self, g: Builder, wrt: int, z: Value, dz: Value) -> Value:
        return g.complex(0, -dz)

    def reference(self, *operands: Array) -> Array:
        return operands[0].imag


class Real(Composite):
    """The real part."""

    x: Tensor

    def decompose(self, g: Builder) -> Value:
        return g.coerce(self.x, self.x.dtype.real)


class Conj(Real):
    """The complex conjugate."""

    def decompose(self, g: Builder) -> Value:
        return g.complex(g.real(self.x), -g.imag(self.x)) if self.x.dtype.is_complex else g.real(self.x)


class Angle(Real):
    """The argument of a complex number, from `-pi` to `pi`."""

    def decompose(self, g: Builder) -> Value:
        return g.atan2(g.imag(self.x), g.real(self.x))


class AsReal(Real):
    """A last axis of 2 with the real and the imaginary part."""

    def decompose(self, g: Builder) -> Value:
        return g.stack(parts(g, self.x), -1)


class AsComplex(Real):
    """The inverse of `as_real`."""

    def decompose(self, g: Builder) -> Value:
        self.require(self.x.rank > 0, "rank", "it needs a last axis of 2")
        self.same_size([self.x.shape[-1], 2], "the number of parts")
        return g.complex(
            *(g.reshape(narrow(g, self.x, self.x.rank - 1, k, 1), self.x.shape[:-1]) for k in (0, 1))
        )


def parts(g: Builder, z: Value) -> tuple[Value, Value]:
    return g.coerce(z, z.dtype.real), g.imag(z)
