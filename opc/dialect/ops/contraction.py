"""Sums of products."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from opc.dialect.arguments import Flag, Integer, OptionalElementType, Tensor
from opc.dialect.builder import Builder
from opc.dialect.definition import Op
from opc.dialect.ops.broadcast import broadcast_shapes
from opc.dialect.primitives import Read, Reduction
from opc.dialect.value import Value, common_dtype
from opc.shapes import dims, dtypes
from opc.shapes.dims import Shape
from opc.shapes.dtypes import Array, DType


class Contract(Reduction):
    """`[B, M, K]` times `[B, K, N]` gives `[B, M, N]`, where B is `batch` axes, K is `inner` axes, and M
    and N are the rest. Integers are multiplied and summed in `dtype`, if that is given. With `may_round`, a
    target may round `x` to 8 bits, in chunks that share a scale, where `y` is a weight of 4 bits."""

    cost = 1
    x: Tensor
    y: Tensor
    batch: Integer = 0
    inner: Integer = 1
    dtype: OptionalElementType = None
    may_round: Flag = False

    @property
    def combiner(self) -> str:
        return "any" if self.x.dtype.is_bool else "sum"

    def result_dtype(self) -> DType:
        if self.dtype is not None:
            are_integers = all(
                t.is_integer and not t.is_narrow for t in (self.x.dtype, self.y.dtype, self.dtype)
            )
            self.require(
                are_integers, "dtype", "with a dtype, all three types must be integers of whole bytes"
            )
            return self.dtype
        self.require(self.x.dtype is self.y.dtype, "dtype", "the operands need one element type")
        return self.x.dtype

    def result_shape(self) -> Shape:
        x, y, batch, inner = self.x.shape, self.y.shape, self.batch, self.inner
        enough = min(batch, inner) >= 0 and batch + inner <= min(len(x), len(y))
        self.require(enough, "rank", f"both operands need {batch} batch and {inner} inner axes")
        for pair in zip(x[len(x) - inner :], y[batch:]):
            self.same_size(pair, "the inner size")
        shared = (self.same_size(pair, "the batch size") for pair in zip(x[:batch], y))
        return (*shared, *x[batch : len(x) - inner], *y[batch + inner :])

    @property
    def is_depthwise(self) -> bool:
        """Whether one operand is only a vector for each of several entries of the batch."""
        own = self.x.shape[self.batch : self.x.rank - self.inner], self.y.shape[self.batch + self.inner :]
        return dims.product(self.x.shape[: self.batch]) != 1 and 1 in map(dims.product, own)

    def inner_extents(self) -> Shape:
        return self.x.shape[self.x.rank - self.inner :]

    def reads(self, index: Shape, inner: Shape) -> Sequence[Read]:
        split = self.x.rank - self.inner
        return [
            Read(self.x, index[:split] + inner),
            Read(self.y, index[: self.batch] + inner + index[split:]),
        ]

    def gradient(self, g: Builder, wrt: int, z: Value, dz: Value) -> Value:
        def swapped(factor: Value, split: int) -> Value:
            return g.transpose(
                factor, [*range(self.batch), *range(split, factor.rank), *range(self.batch, split)]
            )

        rows, depth = self.x.rank - self.inner, self.batch + self.inner
        if wrt == 0:
            return g.contract(dz, swapped(self.y, depth), self.batch, self.y.rank - depth)
        return g.contract(swapped(self.x, rows), dz, self.batch, rows - self.batch)

    def reference(self, *operands: Array) -> Array:
        x, y = (
            a.astype(np.float64) if self.out_dtype.is_float else a.astype(self.out_dtype.wide.dtype)
            for a in operands
        )
        split, batch = x.ndim - self.inner, self.batch
        rows, depth = math.prod(x.shape[batch:split]), math.prod(x.shape[split:])
        columns = math.prod(y.shape[batch + self.inner :])
        result = x.reshape(*x.shape[:batch], rows, depth) @ y.reshape(*x.shape[:batch], depth, columns)
        return dtypes.convert(result.reshape(self.fixed_shape), self.out_dtype)


class Matmul(Op):
    """NumPy's `x @ y`: leading axes broadcast, and an operand of rank 1 is a row or a column."""

    x: Tensor
    y: Tensor

    def result_dtype(self) -> DType:
        return common_dtype(self.x, self.y)

    def result_shape(self) -> Shape:
        x, y = self.x.shape, self.y.shape
        self.require(bool(x and y), "rank", "the operands need at least one axis")
        self.same_size([x[-1], y[-min(len(y), 2)]], "the inner size")
        return broadcast_shapes(self, [x[:-2], y[:-2]]) + x[-2:-1] + y[1:][-1:]

    def decompose(self, g: Builder) -> Value:
        x, y = g.coerce(self.x, self.out_dtype), g.coerce(self.y, self.out_dtype)
        if y.rank <= 2:
            return g.contract(x, y)
        batch = broadcast_shapes(self, [x.shape[:-2], y.shape[:-2]])
        x, y = g.broadcast_to(x, batch + x.shape[-2:]), g.broadcast_to(y, batch + y.shape[-2:])
        return g.contract(x, y, batch=len(batch))
