"""Fourier transforms, factorisations and solves. For the CPU, JAX writes the last two as calls of LAPACK."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from opc.dialect.ops.linalg import main_diagonal
from opc.dialect.value import Value
from opc.frontends.mapping import idioms
from opc.frontends.stablehlo.table import rule
from opc.frontends.stablehlo.walker import HloNode
from opc.shapes import logic
from opc.shapes.dtypes import DType

_TRANSPOSES = {"N": "NO_TRANSPOSE", "T": "TRANSPOSE", "C": "ADJOINT"}


@rule("stablehlo.fft")
def fourier_transform(node: HloNode, x: Value) -> Value:
    g, kind, lengths = node.g, node.attribute("fft_type", str), node.numbers("fft_length")
    node.require(kind in ("FFT", "IFFT", "RFFT", "IRFFT"), "argument", f"{kind} is no kind of transform")
    node.require(0 < len(lengths) <= x.rank, "rank", f"fft_length needs 1 to {x.rank} entries")
    node.require(x.dtype.is_complex != (kind == "RFFT"), "dtype", f"{kind} does not take {x.dtype}")
    if 0 in lengths:
        return g.full(node.result_shape, 0, node.result.dtype)
    taken = [*lengths[:-1], lengths[-1] // 2 + 1] if kind == "IRFFT" else lengths
    fits = logic.all_of(*map(logic.equal, x.shape[-len(lengths) :], taken))
    node.require(fits, "size", f"{x} must end in {taken}")
    x = g.rfft(x, -1, lengths[-1]) if kind == "RFFT" else x
    for axis in range(-len(lengths), -kind.count("R")):
        x = g.fft(x, axis, lengths[axis], inverse=kind.startswith("I"))
    return g.irfft(x, -1, lengths[-1]) if kind == "IRFFT" else x


def _lapack(name: str) -> Callable[[Any], Any]:
    return rule(*(f"@lapack_{letter}{name}_ffi" for letter in "sdcz"))


def _letter(node: HloNode, name: str) -> str:
    code = node.attribute("mhlo.backend_config", dict).get(name)
    node.require(isinstance(code, int) and 0 < code < 128, "argument", f"the option {name} must be a letter")
    return chr(code or 0)


def _flag(node: HloNode, name: str) -> bool:
    return node.attributes.get(name, False) not in (False, "false")


def _solved(node: HloNode, a: Value, b: Value, is_left: bool, lower: bool, unit: bool, how: str) -> Value:
    node.same_dtype(a, b)
    node.require(
        how in _TRANSPOSES.values(), "argument", f"{how} is not one of {', '.join(_TRANSPOSES.values())}"
    )
    return idioms.triangular_solve(node, a, b, lower, unit, is_left, how != "NO_TRANSPOSE", how == "ADJOINT")


@rule("stablehlo.triangular_solve")
def triangular_solve(node: HloNode, a: Value, b: Value) -> Value:
    is_left, lower, unit = (_flag(node, name) for name in ("left_side", "lower", "unit_diagonal"))
    return _solved(node, a, b, is_left, lower, unit, node.attribute("transpose_a", str))


@_lapack("trsm")
def lapack_triangular_solve(node: HloNode, a: Value, b: Value) -> Value:
    side, triangle, diagonal, how = (_letter(node, name) for name in ("side", "uplo", "diag", "trans_x"))
    return _solved(node, a, b, side == "L", triangle == "L", diagonal == "U", _TRANSPOSES.get(how, how))


@rule("stablehlo.cholesky")
def cholesky(node: HloNode, a: Value) -> Value:
    return idioms.cholesky(node, a, _flag(node, "lower"))


@_lapack("potrf")
def lapack_cholesky(node: HloNode, a: Value) -> list[Value]:
    """The other triangle stays as it was."""
    g, lower = node.g, _letter(node, "uplo") == "L"
    factor = idioms.cholesky(node, a, lower)
    is_own = idioms.triangle(node, g.full(a.shape[-2:], True), 0, not lower)
    return [g.where(is_own, factor, a), idioms.first_failure(g, ~(g.real(main_diagonal(g, factor)) > 0))]


@_lapack("getrf")
def lapack_lu(node: HloNode, a: Value) -> list[Value]:
    g = node.g
    factors, pivots, _ = g.apply("lu", a)
    return [
        factors,
        g.cast(pivots + 1, DType.i32),
        idioms.first_failure(g, g.equal(main_diagonal(g, factors), 0)),
    ]
