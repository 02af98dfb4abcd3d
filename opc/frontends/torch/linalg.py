"""Factorisations, solves, distances, and the rarer products. Pivots count from 1, as in LAPACK."""

from __future__ import annotations

import math
from string import ascii_letters

from opc.dialect.builder import Builder
from opc.dialect.ops.linalg import adjoint, main_diagonal, signed_diagonal, solved, transposed
from opc.dialect.ops.slicing import narrow
from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, idioms
from opc.frontends.torch.layers import add_product
from opc.frontends.torch.table import TABLE, Operand, aten, result_type
from opc.shapes import dims, logic
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType


@aten("_linalg_check_errors")
def check_errors(node: OpNode, info: Value, name: str, *, is_matrix: bool) -> tuple[()]:
    problem = "is not positive definite" if "cholesky" in name else "is singular"
    node.g.check(node.g.equal(info, 0), f"a matrix of {name} {problem}")
    return ()


def _info(node: OpNode, fails: Value, checks: bool) -> Value:
    info = idioms.first_failure(node.g, fails)
    if checks:
        check_errors(node, info, node.call.op, is_matrix=True)
    return info


@aten("linalg_cholesky_ex")
def cholesky_and_info(node: OpNode, a: Value, *, upper: bool, check_errors: bool) -> list[Value]:
    factor = idioms.cholesky(node, a, not upper)
    return [factor, _info(node, ~(node.g.real(main_diagonal(node.g, factor)) > 0), check_errors)]


@aten("cholesky")
def cholesky(node: OpNode, a: Value, upper: bool) -> Value:
    return cholesky_and_info(node, a, upper=upper, check_errors=True)[0]


@aten("cholesky_solve")
def cholesky_solve(node: OpNode, b: Value, factor: Value, upper: bool) -> Value:
    g = node.g
    lower = adjoint(g, factor) if upper else factor
    return g.triangular_solve(adjoint(g, lower), g.triangular_solve(lower, b), lower=False)


@aten("cholesky_inverse")
def cholesky_inverse(node: OpNode, factor: Value, upper: bool) -> Value:
    _info(node, node.g.equal(main_diagonal(node.g, factor), 0), True)
    return cholesky_solve(node, idioms.eye(node.g, factor.shape[-2:], factor.dtype), factor, upper)


@aten("linalg_solve_triangular")
def solve_triangular(
    node: OpNode, a: Value, b: Value, *, upper: bool, left: bool, unitriangular: bool
) -> Value:
    return idioms.triangular_solve(node, a, b, not upper, unitriangular, left)


@aten("triangular_solve")
def triangular_solve(
    node: OpNode, b: Value, a: Value, upper: bool, transpose: bool, unit: bool
) -> list[Value]:
    x = idioms.triangular_solve(node, a, b, not upper, unit, True, transpose)
    return [x, node.g.broadcast_to(a, x.shape[:-2] + a.shape[-2:])]


def _factorised(node: OpNode, a: Value, checks: bool = False) -> tuple[Value, Value, Value, Value]:
    """The factors, the pivots, LAPACK's `info`, and the order of the rows."""
    g = node.g
    factors, pivots, order = g.apply("lu", a)
    return (
        factors,
        g.cast(pivots + 1, DType.i32),
        _info(node, g.equal(main_diagonal(g, factors), 0), checks),
        order,
    )


@aten("linalg_lu_factor_ex")
def lu_factor(node: OpNode, a: Value, *, pivot: bool, check_errors: bool) -> list[Value]:
    node.require(pivot, "argument", "on the CPU, LU always pivots")
    return list(_factorised(node, a, check_errors)[:3])


def _order(g: Builder, pivots: Value, rows: Size) -> Value:
    """The order of the rows after the swaps."""
    index = g.iota([rows])

    def step(order: Value, k: Value, pivot: Value) -> list[Value]:
        swap = g.where(g.equal(index, k), pivot, g.where(g.equal(index, pivot), k, index))
        return [g.take_along_axis(order, swap, -1, "clamp")]

    g.check((pivots >= 1) & (pivots <= rows), "a pivot must name a row")
    swaps = g.unsqueeze(idioms.move_axis(g, g.cast(pivots, DType.i64) - 1, pivots.rank - 1, 0), -1)
    first = g.broadcast_to(index, (*pivots.shape[:-1], rows))
    order: Value = g.apply("scan", [first], step, [g.iota(pivots.shape[-1:]), swaps])[0]
    return order


def _unpacked(node: OpNode, factors: Value, order: Value) -> list[Value]:
    g, (rows, columns), last = node.g, factors.shape[-2:], factors.rank - 1
    count = dims.minimum(rows, columns)
    lower = idioms.triangle(node, narrow(g, factors, last, 0, count), -1, False)
    return [
        g.cast(g.equal(g.unsqueeze(order, -2), g.iota([rows, 1])), factors.dtype),
        lower + idioms.eye(g, (rows, count), factors.dtype),
        idioms.triangle(node, narrow(g, factors, last - 1, 0, count), 0, True),
    ]


@aten("linalg_lu")
def lu(node: OpNode, a: Value, *, pivot: bool) -> list[Value]:
    node.require(pivot, "argument", "on the CPU, LU always pivots")
    factors, *_, order = _factorised(node, a)
    return _unpacked(node, factors, order)


@aten("lu_unpack")
def lu_unpack(
    node: OpNode, factors: Value, pivots: Value, gives_data: bool, gives_pivots: bool
) -> list[Value]:
    results = _unpacked(node, factors, _order(node.g, pivots, factors.shape[-2]))
    wanted = gives_pivots, gives_data, gives_data
    return [x if is_wanted else node.g.full([0], 0, x.dtype) for x, is_wanted in zip(results, wanted)]


def _solved(g: Builder, factors: Value, order: Value, b: Value, is_left: bool, is_adjoint: bool) -> Value:
    if not is_left:
        return adjoint(g, _solved(g, factors, order, adjoint(g, b), True, not is_adjoint))
    if not is_adjoint:
        return solved(g, factors, order, b)
    flipped = adjoint(g, factors)
    x = g.triangular_solve(flipped, g.triangular_solve(flipped, b), lower=False, unit_diagonal=True)
    rows = g.reshape(g.argsort(order), (*[1] * (x.rank - factors.rank), *order.shape, 1))
    return g.take_along_axis(x, rows, -2, "clamp")


@aten("linalg_lu_solve")
def lu_solve(node: OpNode, factors: Value, pivots: Value, b: Value, *, left: bool, adjoint: bool) -> Value:
    return _solved(node.g, factors, _order(node.g, pivots, factors.shape[-2]), b, left, adjoint)


@aten("_linalg_solve_ex")
def solve(node: OpNode, a: Value, b: Value, *, left: bool, check_errors: bool) -> list[Value]:
    g, (factors, pivots, info, order) = node.g, _factorised(node, a, check_errors)
    is_vector = b.rank == 1 or b.shape == a.shape[:-1]
    x = _solved(g, factors, order, g.unsqueeze(b, -1) if is_vector else b, left, False)
    return [g.squeeze(x, [-1]) if is_vector else x, factors, pivots, info]


@aten("linalg_inv_ex")
def inverse(node: OpNode, a: Value, *, check_errors: bool) -> list[Value]:
    factors, _, info, order = _factorised(node, a, check_errors)
    return [solved(node.g, factors, order, idioms.eye(node.g, a.shape[-2:], a.dtype)), info]


@aten("_linalg_det _linalg_slogdet")
def determinant(node: OpNode, a: Value) -> list[Value]:
    g, (factors, pivots, *_) = node.g, _factorised(node, a)
    diagonal = signed_diagonal(g, factors, pivots - 1)
    if node.call.op == "aten._linalg_det":
        return [g.prod(diagonal, [-1]), factors, pivots]
    return [g.prod(g.sign(diagonal), [-1]), g.sum(g.log(abs(diagonal)), [-1]), factors, pivots]


def _norm(g: Builder, x: Value, order: float, axes: list[int]) -> Value:
    if math.isinf(order) and order > 0:
        return g.maximum(g.reduce(abs(x), "max", axes), 0)
    return idioms.vector_norm(g, x, order, axes, False)


@aten("dist")
def distance(node: OpNode, x: Value, y: Value, order: float) -> Value:
    difference = node.g.subtract(*(node.g.coerce(each, result_type(x, y)) for each in (x, y)))
    return _norm(node.g, difference, order, list(range(difference.rank)))


@aten("_cdist_forward")
def distances(node: OpNode, x: Value, y: Value, order: float, method: int | None) -> Value:
    return _norm(node.g, node.g.unsqueeze(x, -2) - node.g.unsqueeze(y, -3), order, [-1])


@aten("_pdist_forward")
def distances_within(node: OpNode, x: Value, order: float) -> Value:
    """The pairs are those above the diagonal, row by row."""
    g, rows = node.g, x.shape[0]
    first = g.iota([rows])
    starts, pair = (
        first * rows - ((first * (first + 1)) >> 1),
        g.iota([logic.as_size(rows * (rows - 1) // 2)]),
    )
    row = g.searchsorted(starts, pair, "right") - 1
    column = pair - g.gather(starts, row, mode="clamp") + row + 1
    return _norm(g, g.gather(x, row, mode="clamp") - g.gather(x, column, mode="clamp"), order, [-1])


@aten("addbmm")
def add_products(node: OpNode, addend: Value, x: Value, y: Value, beta: Operand, alpha: Operand) -> Value:
    g, depth = node.g, x.shape[0] * x.shape[2]
    rows = g.reshape(g.transpose(x, [1, 0, 2]), (x.shape[1], depth))
    return add_product(node, addend, rows, g.reshape(y, (depth, y.shape[2])), beta, alpha)


@aten("_trilinear")
def trilinear(node: OpNode, *arguments: Value | list[int] | int) -> Value:
    """Each operand lacks some axes of the product, which is summed over others."""
    g, xs = node.g, [x for x in arguments if isinstance(x, Value)]
    *lacking, summed = (axes for axes in arguments if isinstance(axes, list))
    rank = xs[0].rank + len(lacking[0])

    def without(axes: list[int]) -> str:
        return "".join(ascii_letters[k] for k in range(rank) if k not in axes and k - rank not in axes)

    equation = f"{','.join(map(without, lacking))}->{without(summed)}"
    return g.coerce(g.einsum([g.coerce(x, x.dtype.wide) for x in xs], equation), xs[0].dtype)


@TABLE.rule("transformers.grouped_mm_fallback")
@aten("_grouped_mm")
def grouped_product(
    node: OpNode,
    x: Value,
    weights: Value,
    ends: Value | None,
    bias: Value | None = None,
    dtype: DType | None = None,
) -> Value:
    g = node.g
    if bias is not None or (ends is not None and (x.rank, weights.rank) == (2, 2)):
        node.refuse("opc takes no bias, and no groups along the inner axis")
    if ends is None:
        y = g.matmul(x, weights)
    elif x.rank == 2:
        y = g.grouped_matmul(x, weights, ends)
    else:
        y = transposed(g, g.grouped_matmul(transposed(g, weights), transposed(g, x), ends))
    return g.coerce(y, dtype or x.dtype)
