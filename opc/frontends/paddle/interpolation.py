"""Bringing the spatial axes to other sizes."""

from __future__ import annotations

from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, idioms
from opc.frontends.paddle.table import Numbers, channels_first, op, require_entries, sizes
from opc.shapes import logic
from opc.shapes.dtypes import DType


@op("nearest_interp linear_interp bilinear_interp trilinear_interp bicubic_interp")
def interpolate(
    node: OpNode,
    x: Value,
    out_size: Value | None,
    size_tensor: list[Value] | None,
    scale_tensor: Numbers | None,
    scale: list[float],
    data_format: str = "NCHW",
    out_d: int = -1,
    out_h: int = -1,
    out_w: int = -1,
    interp_method: str = "bilinear",
    align_corners: bool = True,
    align_mode: int = 1,
) -> Value:
    g, count = node.g, x.rank - 2
    node.require(0 < count <= 3, "rank", f"it needs rank 3 to 5, not {x}")
    if scale_tensor is not None:
        scale = node.array(scale_tensor).reshape(-1).tolist()
        scale = scale * count if len(scale) == 1 else scale
    mode = "nearest" if "nearest" in node.call.op else "cubic" if "cubic" in node.call.op else "linear"
    is_centred = mode == "cubic" or (mode == "linear" and align_mode == 0)
    align = "corners" if align_corners else "edges" if is_centred else "first"
    factors = [] if size_tensor else scale[-count:]
    node.require(
        all(0 < factor < 2**24 for factor in factors), "argument", f"the factors {scale} must be positive"
    )

    real = DType.f64 if x.dtype is DType.f64 else DType.f32

    def resized(x: Value) -> Value:
        given = size_tensor or out_size
        scaled = [idioms.scaled(node.g, size, factor) for size, factor in zip(x.shape[2:], factors)]
        shape = (scaled or (out_d, out_h, out_w)[-count:]) if given is None else sizes(given)
        require_entries(node, count, size=shape)
        if tuple(shape) == x.shape[2:]:
            return x
        if mode != "nearest" and not x.dtype.is_float:
            node.refuse(f"{mode} interpolation of {x.dtype} is not supported")
        y = x if mode == "nearest" else g.coerce(x, x.dtype.wide)
        is_same = logic.all_of(*map(logic.equal, shape, x.shape[2:]))
        for k, size in enumerate(shape):
            step: Value | float | None = 1 / factors[k] if len(factors) == count else None
            # What keeps its sizes is copied. With two axes, a single sample is taken at the start.
            for condition, special in (
                (logic.equal(size, 1) * (count == 2), 0.0),
                (is_same * bool(step), 1.0),
            ):
                if condition != 0:
                    usual = g.full((), x.shape[2 + k], real) / size if step is None else step
                    step = g.where(g.full((), condition, DType.bool), g.full((), special, real), usual)
            y = g.resize(y, size, 2 + k, mode, align, step)
        return g.coerce(y, x.dtype)

    return channels_first(node, x, data_format, resized)
