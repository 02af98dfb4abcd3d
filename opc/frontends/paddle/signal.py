"""Complex numbers, Fourier transforms, special functions, and factorisations."""

from __future__ import annotations

from typing import Any

from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, idioms
from opc.frontends.paddle.table import element_type, op, require_choice


@op("angle as_complex as_real conj det digamma erfinv i0e i1e imag lgamma real")
def function(node: OpNode, x: Value) -> Any:
    return node.g.apply(node.call.op, x)


@op("complex")
def from_parts(node: OpNode, real: Value, imag: Value) -> Value:
    return node.g.complex(real, imag)


@op("cholesky")
def cholesky(node: OpNode, x: Value, upper: bool = False) -> Value:
    return idioms.cholesky(node, x, not upper)


@op("triangular_solve")
def triangular_solve(
    node: OpNode, x: Value, y: Value, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> Value:
    return idioms.triangular_solve(node, x, y, not upper, unitriangular, True, transpose)


@op("inverse")
def inverse(node: OpNode, x: Value) -> Value:
    node.require(x.rank >= 2, "rank", f"it takes matrices, not {x}")
    return node.g.solve(x, idioms.eye(node.g, x.shape[-2:], x.dtype))


@op("cummax cummin")
def running_extreme(node: OpNode, x: Value, axis: int = -1, dtype: str = "int64") -> list[Value]:
    g, kind = node.g, node.call.op[-3:]
    return [g.accumulate(x, kind, axis), g.coerce(g.arg_accumulate(x, kind, axis), element_type(dtype))]


@op("fft_c2c")
def transform(node: OpNode, x: Value, axes: list[int], normalization: str, forward: bool) -> Value:
    for axis in axes:
        x = node.g.fft(x, axis, None, normalization, not forward)
    return x


def _as_if(normalization: str, is_opposite: bool) -> str:
    """The mode that scales a transform as this one scales that of the opposite direction."""
    return (
        {"forward": "backward", "backward": "forward"}.get(normalization, normalization)
        if is_opposite
        else normalization
    )


@op("fft_r2c")
def transform_reals(
    node: OpNode, x: Value, axes: list[int], normalization: str, forward: bool, onesided: bool
) -> Value:
    node.require(bool(axes), "axis", "it needs an axis")
    if onesided:
        x = node.g.rfft(x, axes[-1], None, _as_if(normalization, not forward))
        x, axes = x if forward else node.g.conj(x), axes[:-1]
    return transform(node, x, axes, normalization, forward)


@op("fft_c2r")
def transform_to_reals(
    node: OpNode, x: Value, axes: list[int], normalization: str, forward: bool, last_dim_size: int = 0
) -> Value:
    node.require(bool(axes), "axis", "it needs an axis")
    x = transform(node, x, axes[:-1], normalization, forward)
    return node.g.irfft(
        node.g.conj(x) if forward else x, axes[-1], last_dim_size or None, _as_if(normalization, forward)
    )


@op("frame")
def frame(node: OpNode, x: Value, frame_length: int, hop_length: int, axis: int = -1) -> Value:
    require_choice(node, "axis", str(axis), "0", "-1")
    frames = node.g.windows(
        idioms.move_axis(node.g, x, node.axis(axis, x.rank), x.rank - 1), [frame_length], [hop_length]
    )
    return node.g.transpose(frames, [*range(x.rank - 1), -1, -2] if axis else [-2, -1, *range(x.rank - 1)])
