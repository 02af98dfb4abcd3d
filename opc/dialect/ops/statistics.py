"""Order statistics, histograms, and running extremes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Annotated

from opc.dialect.arguments import Flag, Integer, OptionalTensor, Tensor, choice
from opc.dialect.builder import Builder, Composite
from opc.dialect.definition import Op
from opc.dialect.ops.reshape import move_axis
from opc.dialect.ops.slicing import narrow
from opc.dialect.value import Value
from opc.shapes import logic
from opc.shapes.dims import Shape
from opc.shapes.dtypes import DType


class ArgAccumulate(Composite):
    """Where along `axis` each result of `accumulate` comes from: the last such element, or the last NaN."""

    x: Tensor
    kind: Annotated[str, choice("max", "min")]
    axis: Integer = 0

    def decompose(self, g: Builder) -> Value:
        is_chosen = g.equal(self.x, g.accumulate(self.x, self.kind, self.axis)) | g.isnan(self.x)
        return g.accumulate(g.where(is_chosen, g.iota(self.x.shape, self.axis), 0), "max", self.axis)


class Logcumsumexp(Op):
    """`log(cumsum(exp(x)))` along `axis`, without overflow or underflow."""

    x: Tensor
    axis: Integer = 0

    def result_dtype(self) -> DType:
        self.require(self.x.dtype.is_float, "dtype", f"it takes floats, not {self.x.dtype}")
        return self.x.dtype

    def result_shape(self) -> Shape:
        self.axis_in(self.axis, self.x.rank)
        return self.x.shape

    def decompose(self, g: Builder) -> Value:
        def step(total: Value, row: Value) -> Sequence[Value]:
            return [g.logaddexp(total, row)] * 2

        axis = self.axis % self.x.rank
        rows = move_axis(g, g.coerce(self.x, DType.f64), axis, 0)
        _, totals = g.apply("scan", [g.full(rows.shape[1:], -math.inf, DType.f64)], step, [rows])
        return g.coerce(move_axis(g, totals, 0, axis), self.out_dtype)


class Argmedian(Composite):
    """The index of the median along `axis`; of two middle elements, the lower. A NaN is the median of its
    line, unless `skip_nan` and the line has numbers too."""

    x: Tensor
    axis: Integer = -1
    skip_nan: Flag = False

    def decompose(self, g: Builder) -> Value:
        size = self.x.shape[self.axis_in(self.axis, self.x.rank)]
        self.require(logic.unequal(size, 0), "empty", "there is no median of no elements")
        numbers = g.sum(~g.isnan(self.x), [self.axis], keepdims=True)
        if self.skip_nan:
            rank = (g.where(numbers > 0, numbers, size) - 1) >> 1
        else:
            rank = g.where(numbers < size, numbers, (size - 1) // 2)
        return g.squeeze(
            g.take_along_axis(g.argsort(self.x, self.axis), rank, self.axis, "clamp"), [self.axis]
        )


class Histogram(Composite):
    """How many elements of `x` lie between each two of the ascending `edges`, or the sum of their `weights`.
    A bin includes its lower edge, and the last its upper one too."""

    x: Tensor
    edges: Tensor
    weights: OptionalTensor = None

    def decompose(self, g: Builder) -> Value:
        self.require(self.edges.rank == 1, "rank", f"the edges must be a vector, not {self.edges}")
        self.require(logic.at_least(self.edges.shape[0], 1), "empty", "it needs at least one edge")
        bins = logic.as_size(self.edges.shape[0] - 1)
        is_at_end = g.equal(self.x, g.reshape(narrow(g, self.edges, 0, bins, 1), ()))
        bin = g.where(is_at_end, bins, g.searchsorted(self.edges, self.x, "right")) - 1
        weights = g.full((), 1) if self.weights is None else self.weights
        return g.scatter(g.full([bins], 0, weights.dtype), weights, [bin], "sum", "drop")
