"""Convolution and pooling."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from opc.dialect.ops.windowed import Sweep
from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, idioms
from opc.frontends.onnx.rules.table import cast, exact_rank, min_rank, one_of, rule
from opc.shapes import dims, logic
from opc.shapes.dims import Shape, Size
from opc.shapes.types import show_shape


def _per_axis(node: OpNode, name: str, given: list[int] | None, count: int, least: int) -> list[int]:
    entries = given or [least] * count
    node.require(len(entries) == count, "attribute", f"{name} needs {count} entries, not {len(entries)}")
    node.require(min(entries) >= least, "attribute", f"{name} {entries} must all be at least {least}")
    return entries


def sweeps_of(
    node: OpNode,
    x: Value,
    shape: Sequence[Size],
    auto_pad: str = "NOTSET",
    pads: list[int] | None = None,
    strides: list[int] | None = None,
    dilations: list[int] | None = None,
) -> list[Sweep]:
    """The attributes that these ops share, for each spatial axis."""
    min_rank(node, x, 3)
    count = x.rank - 2
    node.require(
        len(shape) == count, "rank", f"the kernel {show_shape((*shape,))} needs {count} dims for {x}"
    )
    one_of(node, "auto_pad", auto_pad or "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    strides, dilations = (
        _per_axis(node, *pair, count, 1) for pair in (("strides", strides), ("dilations", dilations))
    )
    pads = _per_axis(node, "pads", pads if auto_pad in ("", "NOTSET") else None, 2 * count, 0)
    sweeps = list(map(Sweep, x.shape[2:], shape, strides, dilations, pads[:count], pads[count:]))
    if not auto_pad.startswith("SAME"):
        return sweeps
    return [s.padded_by(dims.maximum(s.same_total, 0), auto_pad == "SAME_LOWER") for s in sweeps]


def _pooling(
    node: OpNode,
    x: Value,
    kernel_shape: list[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    **sliding: Any,
) -> dict[str, Any]:
    """The arguments of opc's pools. With `auto_pad`, the size of the result is the same in both modes."""
    sweeps, is_same = sweeps_of(node, x, kernel_shape, auto_pad, **sliding), auto_pad.startswith("SAME")
    for axis, s in enumerate(sweeps):
        if is_same and s.stride > kernel_shape[axis] + 1:
            # Where strides skip elements, the padding is negative. Its half rounds toward 0.
            skipped = dims.maximum(-s.same_total - int(auto_pad == "SAME_LOWER"), 0) // 2
            sweeps[axis] = replace(s, low=s.low - skipped)
    flags = {"ceil_mode": auto_pad in ("", "NOTSET") and ceil_mode != 0, "overhang": not is_same}
    return {"window": kernel_shape, **idioms.sliding(sweeps), **flags}


def kernel_of(node: OpNode, x: Value, weight: Value, kernel_shape: list[int] | None) -> Shape:
    exact_rank(node, weight, x.rank, "the weight")
    shape = weight.shape[2:]
    if kernel_shape:
        fits = logic.all_of(int(len(kernel_shape) == len(shape)), *map(logic.equal, kernel_shape, shape))
        node.require(fits, "attribute", f"kernel_shape {kernel_shape} is not that of the weight {weight}")
    return shape


@rule("Conv")
def conv(
    node: OpNode,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    group: int,
    kernel_shape: list[int] | None = None,
    **sliding: Any,
) -> Value:
    sweeps = sweeps_of(node, x, kernel_of(node, x, weight, kernel_shape), **sliding)
    return node.g.conv(x, weight, bias, groups=group, **idioms.sliding(sweeps))


@rule("ConvTranspose")
def _conv_transpose(
    node: OpNode,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    group: int,
    auto_pad: str,
    kernel_shape: list[int] | None = None,
    output_padding: list[int] | None = None,
    output_shape: list[int] | None = None,
    **sliding: Any,
) -> Value:
    sweeps = sweeps_of(node, x, kernel_of(node, x, weight, kernel_shape), auto_pad, **sliding)
    count = len(sweeps)
    extra = _per_axis(node, "output_padding", output_padding, count, 0)
    wanted = output_shape and _per_axis(node, "output_shape", output_shape[-count:], count, 0)
    for axis, (s, more) in enumerate(zip(sweeps, extra)):
        if wanted or auto_pad.startswith("SAME"):
            total = s.stride * (s.size - 1) + more + s.span - (wanted[axis] if wanted else s.size * s.stride)
            # A result that `output_shape` makes larger grows at its end.
            low = s.padded_by(dims.maximum(total, 0) if wanted else total, auto_pad != "SAME_UPPER").low
            s = replace(s, low=low, high=total - low)
        sweeps[axis] = replace(s, high=s.high - more)
    return node.g.conv_transpose(x, weight, bias, groups=group, **idioms.sliding(sweeps))


@rule("MaxPool")
def _max_pool(node: OpNode, x: Value, *, storage_order: int = 0, **attributes: Any) -> list[Value]:
    g, arguments = node.g, _pooling(node, x, **attributes)
    y = g.max_pool(x, **arguments)
    if node.call.count == 1:
        return [y]
    places, space = g.argmax_pool(x, **arguments), x.shape[2:]
    area = dims.product(space)
    if storage_order:
        renumbered = g.reshape(g.transpose(g.reshape(g.iota([area]), space[::-1])), [area])
        places = g.gather(renumbered, places, mode="clamp")
    planes = g.reshape(g.iota([x.shape[0] * x.shape[1]]), (*x.shape[:2], *[1] * len(space)))
    return [y, g.add(planes * area, places)]


@rule("AveragePool")
def average_pool(node: OpNode, x: Value, *, count_include_pad: int, **attributes: Any) -> Value:
    return node.g.avg_pool(x, count_include_pad=bool(count_include_pad), **_pooling(node, x, **attributes))


def _powers(node: OpNode, x: Value, p: int) -> Value:
    node.require(p > 0, "attribute", f"p must be positive, not {p}")
    return node.g.pow(abs(cast(node, x, x.dtype.wide)), p)


@rule("LpPool")
def _lp_pool(node: OpNode, x: Value, *, p: int, **attributes: Any) -> Value:
    g, arguments = node.g, _pooling(node, x, **attributes)
    total = g.sum_pool(_powers(node, x, p), **arguments)
    return cast(node, g.pow(total, 1 / p), x.dtype)


@rule("GlobalAveragePool", "GlobalMaxPool")
def _global_pool(node: OpNode, x: Value) -> Value:
    min_rank(node, x, 2)
    pool = node.g.max if node.call.op == "GlobalMaxPool" else node.g.mean
    return pool(x, range(2, x.rank), keepdims=True)


@rule("GlobalLpPool")
def _global_lp_pool(node: OpNode, x: Value, *, p: int) -> Value:
    min_rank(node, x, 2)
    total = node.g.sum(_powers(node, x, p), range(2, x.rank), keepdims=True)
    return cast(node, node.g.pow(total, 1 / p), x.dtype)
