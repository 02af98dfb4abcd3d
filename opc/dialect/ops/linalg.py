"""Factorisations and solves. Each is a `scan` over the columns, whose step updates a stack of matrices."""

from __future__ import annotations

from collections.abc import Sequence

from opc.dialect.arguments import Flag, Tensor
from opc.dialect.builder import Builder
from opc.dialect.definition import Op, if_known
from opc.dialect.ops.broadcast import broadcast_shapes
from opc.dialect.ops.reshape import move_axis
from opc.dialect.primitives import Differentiable
from opc.dialect.value import Value, common_dtype
from opc.shapes import dims
from opc.shapes.dims import Shape
from opc.shapes.dtypes import DType
from opc.shapes.types import TensorType


def transposed(g: Builder, x: Value) -> Value:
    return move_axis(g, x, x.rank - 1, x.rank - 2)


def adjoint(g: Builder, x: Value) -> Value:
    return transposed(g, g.conj(x) if x.dtype.is_complex else x)


def main_diagonal(g: Builder, x: Value) -> Value:
    index = g.iota([dims.minimum(*x.shape[-2:])])
    front = g.transpose(x, [-2, -1, *range(x.rank - 2)])
    return move_axis(g, g.lookup(front, [index, index], "clamp"), 0, x.rank - 2)


def _above(g: Builder, x: Value) -> Value:
    """How far each element lies above the diagonal."""
    return g.subtract(g.iota(x.shape[-2:], 1), g.iota(x.shape[-2:], 0))


def _line(g: Builder, x: Value, index: Value, axis: int) -> Value:
    """One row or column, as a matrix."""
    return g.unsqueeze(g.gather(x, index, axis, "clamp"), axis)


class _OnMatrices(Op, abstract=True):
    a: Tensor

    def result_dtype(self) -> DType:
        dtype = common_dtype(*self.tensors)
        self.require(dtype.is_inexact, "dtype", f"it takes floats or complex numbers, not {dtype}")
        return dtype

    def result_shape(self) -> Shape:
        self.require(self.a.rank >= 2, "rank", f"it takes matrices, not {self.a}")
        size = self.same_size(self.a.shape[-2:], "the number of rows and of columns")
        return (*self.a.shape[:-2], size, size)


class _Solving(_OnMatrices, Differentiable, abstract=True):
    b: Tensor

    def result_shape(self) -> Shape:
        *batch, size, _ = super().result_shape()
        self.require(self.b.rank >= 2, "rank", f"the right side must be a matrix, not {self.b}")
        size = self.same_size([size, self.b.shape[-2]], "the number of equations")
        return (*broadcast_shapes(self, [tuple(batch), self.b.shape[:-2]]), size, self.b.shape[-1])

    def _sides(self, g: Builder) -> tuple[Value, Value]:
        dtype, size = self.out_dtype.wide, self.out_shape[-2]
        return g.coerce(self.a, dtype, (*self.a.shape[:-2], size, size)), g.coerce(
            self.b, dtype, self.out_shape
        )


class TriangularSolve(_Solving):
    """The `x` with `a @ x == b`. Only the `lower` or else the upper triangle of `a` is read, and with
    `unit_diagonal` not its diagonal. Leading axes broadcast."""

    lower: Flag = True
    unit_diagonal: Flag = False

    def decompose(self, g: Builder) -> Value:
        a, b = self._sides(g)
        rows = g.iota([b.shape[-2], 1])

        def step(rest: Value, k: Value) -> Sequence[Value]:
            column, row = _line(g, a, k, -1), _line(g, rest, k, -2)
            row = row if self.unit_diagonal else row / _line(g, column, k, -2)
            is_open = rows > k if self.lower else rows < k
            return [g.where(is_open, rest - column * row, g.where(g.equal(rows, k), row, rest))]

        (x,) = g.apply("scan", [b], step, [g.iota([b.shape[-2]])], reverse=not self.lower)
        return g.coerce(x, self.out_dtype)

    def gradient(self, g: Builder, wrt: int, z: Value, dz: Value) -> Value:
        db = g.triangular_solve(transposed(g, self.a), dz, not self.lower, self.unit_diagonal)
        depth = -_above(g, self.a) if self.lower else _above(g, self.a)
        return db if wrt else g.where(depth >= int(self.unit_diagonal), -db @ transposed(g, z), 0)


class Solve(_Solving):
    """The `x` with `a @ x == b`, by `lu`. Leading axes broadcast."""

    def decompose(self, g: Builder) -> Value:
        a, b = self._sides(g)
        factors, _, order = g.apply("lu", a)
        return g.coerce(solved(g, factors, order, b), self.out_dtype)

    def gradient(self, g: Builder, wrt: int, z: Value, dz: Value) -> Value:
        db = g.solve(transposed(g, self.a), dz)
        return db if wrt else g.matmul(-db, transposed(g, z))


def solved(g: Builder, factors: Value, order: Value, b: Value) -> Value:
    """`solve`, from the results of `lu`."""
    rows = g.reshape(order, (*[1] * (b.rank - factors.rank), *order.shape, 1))
    b = g.take_along_axis(g.reshape(b, (*[1] * (rows.rank - b.rank), *b.shape)), rows, -2, "clamp")
    return g.triangular_solve(factors, g.triangular_solve(factors, b, unit_diagonal=True), lower=False)


class Cholesky(_OnMatrices):
    """The lower triangular `l` whose product with its conjugate transpose is `a`, of which only the lower
    triangle is read. Where `a` is not positive definite, the diagonal is not positive from some column on."""

    def decompose(self, g: Builder) -> Value:
        a = g.coerce(self.a, self.out_dtype.wide, self.out_shape)
        rows = g.iota([a.shape[-1], 1])

        def step(rest: Value, k: Value) -> Sequence[Value]:
            column = _line(g, rest, k, -1)
            root = g.sqrt(g.real(_line(g, column, k, -2)))
            column = g.where(rows > k, column / root, g.where(g.equal(rows, k), root, 0))
            return rest - column * adjoint(g, column), g.squeeze(column, [-1])

        _, columns = g.apply("scan", [a], step, [g.iota([a.shape[-1]])])
        return g.coerce(move_axis(g, columns, 0, a.rank - 1), self.out_dtype)


class Lu(_OnMatrices):
    """Gaussian elimination with partial pivoting. It gives the two factors in one matrix, without the ones of
    the lower; the row that each step swapped in; and the order of the rows of `a` that the product has."""

    returns_tuple = True

    def result_count(self) -> int:
        return 3

    def infer(self) -> Sequence[TensorType]:
        dtype, shape = if_known(self.result_dtype), self.a.type.shape
        if shape is None:
            return [TensorType(each, None) for each in (dtype, DType.i64, DType.i64)]
        self.require(len(shape) >= 2, "rank", f"it takes matrices, not {self.a}")
        lengths = dims.minimum(*shape[-2:]), shape[-2]
        return [TensorType(dtype, shape), *(TensorType(DType.i64, (*shape[:-2], n)) for n in lengths)]

    def decompose(self, g: Builder) -> Sequence[Value]:
        a = g.coerce(self.a, self.out_dtype.wide)
        *batch, height, width = a.shape
        rows, columns, count = g.iota([height, 1]), g.iota([width]), dims.minimum(height, width)
        order = g.broadcast_to(rows, (*batch, height, 1))
        if count == 0:
            return self.a, g.full((*batch, 0), 0), g.squeeze(order, [-1])

        def step(rest: Value, order: Value, k: Value) -> Sequence[Value]:
            column = _line(g, rest, k, -1)
            pivot = g.argmax(g.where(rows < k, -1, abs(g.real(column)) + abs(g.imag(column))), -2, True)
            swap = g.where(g.equal(rows, k), pivot, g.where(g.equal(rows, pivot), k, rows))
            rest, order = (g.take_along_axis(x, swap, -2, "clamp") for x in (rest, order))
            row = _line(g, rest, k, -2)
            corner = _line(g, row, k, -1)
            factors = _line(g, rest, k, -1) / g.where(g.equal(corner, 0), 1, corner)
            below = g.where(columns > k, rest - factors * row, g.where(g.equal(columns, k), factors, rest))
            return g.where(rows > k, below, rest), order, g.reshape(pivot, batch)

        factors, order, pivots = g.apply("scan", [a, order], step, [g.iota([count])])
        return g.coerce(factors, self.out_dtype), move_axis(g, pivots, 0, len(batch)), g.squeeze(order, [-1])


def signed_diagonal(g: Builder, factors: Value, pivots: Value) -> Value:
    """From the results of `lu`, numbers whose product is the determinant."""
    diagonal = main_diagonal(g, factors)
    return g.where(g.equal(pivots, g.iota(pivots.shape[-1:])), diagonal, -diagonal)


class Det(_OnMatrices):
    """The determinant of each matrix."""

    def result_shape(self) -> Shape:
        return super().result_shape()[:-2]

    def decompose(self, g: Builder) -> Value:
        factors, pivots, _ = g.apply("lu", g.coerce(self.a, self.out_dtype.wide))
        return g.coerce(g.prod(signed_diagonal(g, factors, pivots), [-1]), self.out_dtype)
