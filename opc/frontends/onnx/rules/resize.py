"""Resize, as interpolation along one axis after another."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction

from opc.dialect.value import Value, literal
from opc.frontends.mapping import OpNode, idioms
from opc.frontends.onnx.rules.table import cast, one_of, rule, unless_empty
from opc.shapes import logic
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType

_TRANSFORMS = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
    "align_corners",
    "asymmetric",
    "tf_crop_and_resize",
)
_MAX_DENOMINATOR = 256
"""A scale that is such a fraction gives a size that is exact, and so can stay symbolic."""


@dataclass(frozen=True)
class _Axis:
    """`scale` is `None` where it is just the ratio of the sizes."""

    number: int
    old: Size
    new: Size
    scale: float | None


def _is_exact(scale: float) -> bool:
    return Fraction(scale).denominator <= _MAX_DENOMINATOR


def _scaled(node: OpNode, size: Size, scale: float) -> Size:
    node.require(0 < scale < math.inf, "argument", f"a scale must be positive, not {scale}")
    return idioms.scaled(node.g, size, scale, DType.f32, _MAX_DENOMINATOR)


def _targets(
    node: OpNode,
    x: Value,
    scales: Value | list[float] | None,
    sizes: Value | None,
    axes: list[int],
    policy: str,
) -> list[_Axis]:
    scales, sizes = unless_empty(scales), unless_empty(sizes)
    node.require((scales is None) != (sizes is None), "argument", "it needs exactly one of scales and sizes")
    one_of(node, "keep_aspect_ratio_policy", policy, "stretch", "not_larger", "not_smaller")
    old = [x.shape[axis] for axis in axes]
    if scales is not None:
        factors = node.array(scales).reshape(-1).tolist() if isinstance(scales, Value) else scales
        new = [_scaled(node, size, factor) for size, factor in zip(old, factors)]
    else:
        new = list(node.sizes(sizes or ()))
        factors = [None] * len(new)
    node.require(
        len(factors) == len(axes), "rank", f"it needs {len(axes)} scales or sizes, not {len(factors)}"
    )
    if sizes is not None and policy != "stretch":
        ratios = [a / b for a, b in zip(node.fixed(new), node.fixed(old)) if b]
        factor = min(ratios, default=1) if policy == "not_larger" else max(ratios, default=1)
        new, factors = [int(factor * size + 0.5) for size in node.fixed(old)], [factor] * len(old)
    return list(map(_Axis, axes, old, new, factors))


def _cropped(node: OpNode, axis: _Axis, roi: Value, position: int) -> Value:
    """The coordinates that span a part of the axis. `roi` has all starts, then all ends, as fractions."""
    g, ends = node.g, node.g.reshape(cast(node, roi, DType.f64), (2, -1))
    start, end = (g.reshape(g.strided(ends, (k, position), (1, 1), (1, 1)), ()) for k in (0, 1))
    span, count = (end - start) * (axis.old - 1), g.iota([axis.new], dtype=DType.f64)
    return g.add(
        g.where(g.greater(axis.new, 1), count * span / (axis.new - 1), span / 2), start * (axis.old - 1)
    )


def _coordinates(node: OpNode, axis: _Axis, transform: str, is_nearest: bool) -> Value:
    """Where in the input each element of the result lies."""
    g = node.g
    old, new = (g.coerce(literal(size), DType.f64) for size in (axis.old, axis.new))
    position = g.iota([axis.new], dtype=DType.f64)

    def unscaled(place: Value) -> Value:
        if axis.scale is None:
            return g.divide(place * old, new)
        quotient = g.divide(place, axis.scale)
        if is_nearest and not _is_exact(axis.scale):
            # An f32 is not quite 1.7. Only at its own precision does 17 over it give element 10.
            return g.cast(g.cast(quotient, DType.f32), DType.f64)
        return quotient

    if transform == "align_corners":
        return g.where(new > 1, position * (old - 1) / (new - 1), 0)
    if transform in ("asymmetric", "tf_half_pixel_for_nn"):
        return unscaled(position if transform == "asymmetric" else position + 0.5)
    centre = unscaled(position + 0.5) - 0.5
    if transform == "half_pixel_symmetric":
        return g.add(centre, (old - unscaled(new)) / 2)
    return g.where(new > 1, centre, 0) if transform == "pytorch_half_pixel" else centre


def _nearest(node: OpNode, place: Value, axis: _Axis, mode: str | None) -> Value:
    """Before opset 11 there is no `mode`, and a shrinking axis rounds up."""
    mode = mode or ("ceil" if axis.scale and axis.scale < 1 else "floor")
    one_of(node, "nearest_mode", mode, "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    if mode in ("round_prefer_floor", "ceil"):
        return node.g.ceil(place if mode == "ceil" else place - 0.5)
    return node.g.floor(place if mode == "floor" else place + 0.5)


@rule("Resize", since=11, reads=("scales", "sizes"))
def _resize(
    node: OpNode,
    x: Value,
    roi: Value | None = None,
    scales: Value | list[float] | None = None,
    sizes: Value | None = None,
    *,
    mode: str,
    coordinate_transformation_mode: str,
    nearest_mode: str | None,
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    antialias: int = 0,
    axes: list[int] | None = None,
    keep_aspect_ratio_policy: str = "stretch",
) -> Value:
    g, transform = node.g, coordinate_transformation_mode
    one_of(node, "mode", mode, "nearest", "linear", "cubic")
    one_of(node, "coordinate_transformation_mode", transform, *_TRANSFORMS)
    named = [node.axis(axis, x.rank) for axis in axes or range(x.rank)]
    node.require(len(set(named)) == len(named), "axis", f"axes {axes} name an axis twice")
    y = x if mode == "nearest" else cast(node, x, x.dtype.wide if x.dtype.is_float else DType.f64)
    roi, outside = unless_empty(roi) if transform == "tf_crop_and_resize" else None, []
    if transform == "tf_crop_and_resize":
        fits = logic.equal(roi.size, 2 * len(named)) if roi else 0
        node.require(fits, "size", f"roi needs {2 * len(named)} elements")
    for position, axis in enumerate(_targets(node, x, scales, sizes, named, keep_aspect_ratio_policy)):
        if roi:
            place = _cropped(node, axis, roi, position)
            is_beyond = (place < 0) | (place > axis.old - 1)
            outside.append(g.unsqueeze(is_beyond, range(1, x.rank - axis.number)))
        elif axis.old != axis.new or axis.scale not in (None, 1):
            place = _coordinates(node, axis, transform, mode == "nearest")
        else:
            continue
        if mode == "nearest":
            nearest = g.cast(_nearest(node, place, axis, nearest_mode), DType.i64)
            y = g.gather(y, nearest, axis.number, "clamp")
        elif antialias:
            stretch = idioms.shrinking(g, axis.old, axis.new, axis.scale, DType.f64)
            y = g.antialias(y, place, axis.number, mode, cubic_coeff_a, bool(exclude_outside), *stretch)
        else:
            y = g.interpolate(y, place, axis.number, mode, cubic_coeff_a, bool(exclude_outside))
    for is_beyond in outside:
        y = g.where(is_beyond, g.full((), extrapolation_value, y.dtype), y)
    return cast(node, g.round(y) if y.dtype.is_float and not x.dtype.is_float else y, x.dtype)


@rule("Resize", "Upsample", reads=("scales",))
def _upsample(node: OpNode, x: Value, scales: Value | list[float], *, mode: str) -> Value:
    return _resize(
        node, x, None, scales, mode=mode, coordinate_transformation_mode="asymmetric", nearest_mode=None
    )
