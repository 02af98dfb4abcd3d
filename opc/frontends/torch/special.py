"""Special functions, complex numbers and Fourier transforms."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from opc.dialect.builder import Builder
from opc.dialect.value import Value
from opc.frontends.mapping import OpNode
from opc.frontends.torch.elementwise import computed
from opc.frontends.torch.table import TABLE, Operand, aten, convert, floating, result_type
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType


def _in_f64(names: str, formula: Callable[..., Value]) -> None:
    @aten(names)
    def rule(node: OpNode, *operands: Operand) -> Value:
        g, dtype = node.g, floating(result_type(*operands))
        return g.coerce(
            formula(g, *(g.coerce(convert(g, x, dtype.wide), DType.f64) for x in operands)), dtype
        )


def _log_normal_distribution(g: Builder, x: Value) -> Value:
    t = x * math.sqrt(0.5)
    return g.where(x < -1, g.log(g.erfcx(-t) / 2) - t * t, g.log1p(-g.erfc(t) / 2))


_FORMULAS: dict[str, Callable[..., Value]] = {
    "lgamma": lambda g, x: g.lgamma(x),
    "digamma": lambda g, x: g.where(g.equal(x, 0), g.copysign(math.inf, -x), g.digamma(x)),
    "igamma": lambda g, a, x: g.igamma(a, x),
    "igammac": lambda g, a, x: g.igammac(a, x),
    "special_zeta.|other_scalar|self_scalar": lambda g, s, q: g.where(
        (s > 1) & (q <= 0) & g.equal(q, g.floor(q)), math.inf, g.zeta(s, q)
    ),
    "erfinv": lambda g, x: g.erfinv(x),
    "special_erfcx": lambda g, x: g.erfcx(x),
    "special_ndtri": lambda g, x: g.ndtri(x),
    "special_log_ndtr": _log_normal_distribution,
    "special_i0e": lambda g, x: g.i0e(x),
    "special_i1e": lambda g, x: g.i1e(x),
    "i0 special_modified_bessel_i0": lambda g, x: g.i0e(x) * g.exp(abs(x)),
    "special_i1 special_modified_bessel_i1": lambda g, x: g.i1e(x) * g.exp(abs(x)),
}
for _names, _formula in _FORMULAS.items():
    _in_f64(_names, _formula)


@aten("polygamma")
def polygamma(node: OpNode, order: int, x: Value) -> Value:
    """Beyond the first order, PyTorch's poles are infinite, with the sign of the function to their right."""
    g, wide = node.g, node.g.coerce(x, DType.f64)
    if order == 0:
        y = g.where(g.equal(wide, 0), g.copysign(math.inf, -wide), g.digamma(wide))
    elif order == 1:
        is_left = wide < 0.5
        y = g.zeta(2, g.where(is_left, 1 - wide, wide))
        y = g.where(is_left, g.square(math.pi / g.sin(math.pi * (wide - g.round(wide)))) - y, y)
    else:
        is_pole = (wide <= 0) & g.equal(wide, g.floor(wide))
        y = g.where(is_pole, math.inf if order % 2 else -math.inf, g.polygamma(order, wide))
    return g.coerce(y, floating(x.dtype))


@aten("nextafter")
def next_after(node: OpNode, x: Value, toward: Value) -> Value:
    return node.g.nextafter(*(convert(node.g, each, result_type(x, toward)) for each in (x, toward)))


@aten("ldexp.Tensor")
def times_power_of_two(node: OpNode, x: Value, exponent: Value) -> Value:
    g, dtype = node.g, floating(result_type(x, exponent))
    wide = DType.c128 if dtype.is_complex else DType.f64
    return g.coerce(g.coerce(x, wide) * g.power(2, g.coerce(exponent, wide)), dtype)


@aten("frexp.Tensor")
def fraction_and_exponent(node: OpNode, x: Value) -> list[Value]:
    g, wide = node.g, node.g.coerce(x, DType.f64)
    is_tiny, is_plain = abs(wide) < 2.0**-1000, g.isfinite(x) & g.not_equal(x, 0)
    bits = g.bitcast(g.where(is_tiny, wide * 2.0**100, wide), DType.i64)
    exponent = ((bits >> 52) & 0x7FF) - g.where(is_tiny, 1122, 1022)
    fraction = g.bitcast((bits & ~(0x7FF << 52)) | (1022 << 52), DType.f64)
    return [
        g.where(is_plain, g.coerce(fraction, x.dtype), x),
        g.cast(g.where(is_plain, exponent, 0), DType.i32),
    ]


@TABLE.rule("prims.fma")
def multiply_add(node: OpNode, x: Operand, y: Operand, addend: Operand) -> Value:
    return computed(node.g, lambda a, b, c: a * b + c, [x, y, addend], result_type(x, y, addend))


for _names, _target in {
    "_conj conj conj_physical _conj_physical": "conj",
    "real": "real",
    "imag": "imag",
    "complex": "complex",
    "view_as_real view_as_real_copy": "as_real",
    "view_as_complex view_as_complex_copy": "as_complex",
    "_neg_view": "negative",
}.items():
    aten(_names)(lambda node, *xs, target=_target: node.g.apply(target, *xs))


@aten("polar")
def polar(node: OpNode, size: Value, angle: Value) -> Value:
    return node.g.complex(size * node.g.cos(angle), size * node.g.sin(angle))


@aten("angle")
def angle(node: OpNode, x: Value) -> Value:
    g = node.g
    if x.dtype.is_complex:
        return g.angle(x)
    x = g.coerce(x, floating(x.dtype))
    return g.where(g.isnan(x), x, g.where(x < 0, g.full((), math.pi, x.dtype), 0))


def _norm(scaling: int, is_inverse: bool) -> str:
    """PyTorch's kernels divide by 1, by the root of the length, or by the length."""
    return ("forward", "ortho", "backward")[scaling if is_inverse else 2 - scaling]


@aten("_fft_c2c")
def transform(node: OpNode, x: Value, axes: list[Any], scaling: int, is_forward: bool) -> Value:
    for axis in node.fixed(axes):
        x = node.g.fft(x, axis, None, _norm(scaling, not is_forward), not is_forward)
    return x


@aten("_fft_r2c")
def transform_reals(node: OpNode, x: Value, axes: list[int], scaling: int, is_onesided: bool) -> Value:
    if is_onesided:
        x, axes = node.g.rfft(x, axes[-1], None, _norm(scaling, False)), axes[:-1]
    return transform(node, x, axes, scaling, True)


@aten("_fft_c2r")
def transform_to_reals(node: OpNode, x: Value, axes: list[int], scaling: int, length: Size) -> Value:
    return node.g.irfft(transform(node, x, axes[:-1], scaling, False), axes[-1], length, _norm(scaling, True))
