"""Sorting and searching. A sort is stable, and NaN counts as the largest number."""

from __future__ import annotations

from typing import Annotated

import numpy as np

from opc.dialect.arguments import Flag, Integer, Tensor, choice
from opc.dialect.builder import Builder, Composite
from opc.dialect.routine import Routine
from opc.dialect.value import Value
from opc.shapes import dims
from opc.shapes.dims import Shape
from opc.shapes.dtypes import Array, DType


class Order(Routine):
    """The indices that put each row, along the last axis, in ascending order."""

    x: Tensor

    def result_dtype(self) -> DType:
        is_complex = self.x.type.dtype and self.x.dtype.is_complex
        self.require(not is_complex, "dtype", "complex numbers have no order")
        return DType.i64

    def result_shape(self) -> Shape:
        self.require(self.x.rank > 0, "rank", "it needs at least one axis")
        return self.x.shape

    def strict(self, g: Builder) -> Value | None:
        key = DType.u8 if self.x.dtype.is_bool else self.x.dtype.wide
        return None if key is self.x.dtype else g.order(g.cast(self.x, key))

    def extents(self) -> Shape:
        return dims.product(self.x.shape[:-1]), self.x.shape[-1]

    def reference(self, *operands: Array) -> Array:
        return np.argsort(operands[0], -1, kind="stable").astype(np.int64)


class Argsort(Composite):
    """The indices that sort `x` along `axis`. Equal elements keep their order, and NaN is the largest."""

    x: Tensor
    axis: Integer = -1
    descending: Flag = False

    def decompose(self, g: Builder) -> Value:
        axis, last = self.axis_in(self.axis, self.x.rank), self.x.rank - 1
        swap = [{axis: last, last: axis}.get(k, k) for k in range(self.x.rank)]
        rows = g.transpose(self.x, swap)
        if not self.descending:
            return g.transpose(g.order(rows), swap)
        # Reversing before and after keeps equal elements in their order.
        backwards = g.reverse(g.order(g.reverse(rows, [last])), [last])
        return g.transpose(g.subtract(rows.shape[last] - 1, backwards), swap)


class Sort(Argsort):
    """`x`, sorted along `axis`. NaN is the largest."""

    def decompose(self, g: Builder) -> Value:
        return g.take_along_axis(self.x, super().decompose(g), self.axis, "clamp")


class Searchsorted(Composite):
    """For each of `values`, where it would go in the ascending vector `x`: before equal elements, or for the
    `side` right after them. NaN is the largest. Of several rows of `x`, each has its own row of `values`."""

    x: Tensor
    values: Tensor
    side: Annotated[str, choice("left", "right")] = "left"

    def decompose(self, g: Builder) -> Value:
        is_valid = self.x.rank == 1 or self.x.rank == self.values.rank > 1
        self.require(is_valid, "rank", f"it searches a vector, or a row for each row of values, not {self.x}")
        for sizes in zip(self.x.shape[:-1], self.values.shape):
            self.same_size(sizes, "the number of rows")
        rows = [g.iota(self.values.shape, axis) for axis in range(self.x.rank - 1)]
        # One more element gives the steps that overshoot something to read, even in an empty vector.
        size, x = self.x.shape[-1], g.pad(self.x, [0], [1], axes=[-1])
        count = g.full(self.values.shape, 0, DType.i64)
        for bit in reversed(range(int(min(dims.interval(size)[1], dims.MAX_SIZE)).bit_length())):
            # A longer step would overshoot no more surely, and might not fit the AI Core's 32 bits.
            further = count + dims.minimum(2**bit, size + 1)
            passed = self._is_before(g, g.lookup(x, [*rows, further - 1], "clamp"))
            count = g.where(passed & (further <= size), further, count)
        return count

    def _is_before(self, g: Builder, element: Value) -> Value:
        if self.side == "right":
            return g.logical_or(element <= self.values, g.isnan(self.values))
        return g.logical_or(element < self.values, g.isnan(self.values) & ~g.isnan(element))
