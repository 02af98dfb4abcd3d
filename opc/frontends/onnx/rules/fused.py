"""ONNX Runtime's fused layers. Their domain has no schemas here, so each rule states its own defaults."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, idioms
from opc.frontends.onnx.rules.table import cast, exact_rank, min_rank, one_of, rule, widened
from opc.frontends.onnx.rules.windows import conv
from opc.shapes.dtypes import DType

_ACTIVATIONS = {
    "Relu": ("relu", 0),
    "Tanh": ("tanh", 0),
    "Sigmoid": ("sigmoid", 0),
    "LeakyRelu": ("leaky_relu", 1),
    "Clip": ("clip", 2),
    "HardSigmoid": ("hard_sigmoid", 2),
    "HardSwish": ("hard_swish", 0),
}
"""Each with its op, and the number of its parameters."""


@rule("com.microsoft.Gelu", "com.microsoft.BiasGelu", "com.microsoft.FastGelu")
def _gelu(node: OpNode, x: Value, bias: Value | None = None) -> Value:
    total = widened(node, x) + widened(node, bias) if bias else x
    return cast(node, node.g.gelu(total, approximate="Fast" in node.call.op), x.dtype)


@rule("com.microsoft.QuickGelu")
def _quick_gelu(node: OpNode, x: Value, *, alpha: float = 1.702) -> Value:
    return node.g.silu(x, alpha)


@rule("SimplifiedLayerNormalization", "com.microsoft.SimplifiedLayerNormalization")
def _rms_norm(
    node: OpNode, x: Value, scale: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> list[Value]:
    g, wide = node.g, widened(node, x)
    results = [cast(node, g.rms_norm(wide, scale, axis, epsilon), scale.dtype)]
    if node.call.count > 1:
        axes = range(node.axis(axis, x.rank), x.rank)
        results.append(g.rsqrt(g.mean(wide * wide, axes, keepdims=True) + epsilon))
    return results


def _skip_norm(
    node: OpNode, x: Value, skip: Value, scale: Value, shift: Value | None, bias: Value | None, epsilon: float
) -> list[Value]:
    g, is_centred = node.g, "Simplified" not in node.call.op
    min_rank(node, x, 1)
    total = widened(node, x) + g.coerce(skip, x.dtype.wide, x.shape)
    total = total + widened(node, bias) if bias else total
    y = (
        g.layer_norm(total, scale, shift, -1, epsilon)
        if is_centred
        else g.rms_norm(total, scale, -1, epsilon)
    )
    if node.call.count == 1:
        return [cast(node, y, x.dtype)]
    mean = g.mean(total, [-1], keepdims=True) if is_centred else g.full((*x.shape[:-1], 1), 0, total.dtype)
    spread = g.rsqrt(g.mean(g.square(total - mean), [-1], keepdims=True) + epsilon)
    return [cast(node, y, x.dtype), mean, spread, cast(node, total, x.dtype)]


@rule("com.microsoft.SkipLayerNormalization")
def _skip_layer_norm(
    node: OpNode,
    x: Value,
    skip: Value,
    scale: Value,
    shift: Value | None = None,
    bias: Value | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Value]:
    return _skip_norm(node, x, skip, scale, shift, bias, epsilon)


@rule("com.microsoft.SkipSimplifiedLayerNormalization")
def _skip_rms_norm(
    node: OpNode, x: Value, skip: Value, scale: Value, bias: Value | None = None, *, epsilon: float = 1e-12
) -> list[Value]:
    return _skip_norm(node, x, skip, scale, None, bias, epsilon)


@rule("com.microsoft.EmbedLayerNormalization")
def _embed(
    node: OpNode,
    ids: Value,
    segment_ids: Value | None,
    words: Value,
    places: Value,
    segments: Value | None,
    scale: Value,
    shift: Value,
    mask: Value | None = None,
    positions: Value | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> list[Value]:
    g = node.g
    exact_rank(node, ids, 2, "input_ids")

    def rows(table: Value, indices: Value) -> Value:
        return widened(node, g.gather(table, idioms.from_front_only(g, indices)))

    total = rows(words, ids) + rows(places, positions or g.iota([ids.shape[1]]))
    total = total + rows(segments, segment_ids) if segments and segment_ids else total
    lengths = g.sum(g.equal(mask, 1), [1], dtype=DType.i32) if mask else g.full(ids.shape[:1], 0, DType.i32)
    y = g.layer_norm(total, scale, shift, -1, epsilon)
    return [cast(node, y, words.dtype), lengths, cast(node, total, words.dtype)]


@rule("com.microsoft.FusedMatMul", "com.microsoft.TransposeMatMul")
def _matmul(
    node: OpNode,
    a: Value,
    b: Value,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Value:
    g = node.g

    def arranged(x: Value, transposes: int, rows_lead: int) -> Value:
        x = idioms.move_axis(g, x, 0, x.rank - 2) if rows_lead and x.rank > 2 else x
        return widened(node, idioms.swap_axes(g, x, -1, -2) if transposes and x.rank > 1 else x)

    y = arranged(a, transA, transBatchA) @ arranged(b, transB, transBatchB)
    return cast(node, y if alpha == 1 else y * alpha, a.dtype)


@rule("com.microsoft.FusedConv")
def _conv(
    node: OpNode,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    addend: Value | None = None,
    *,
    activation: str | None = None,
    activation_params: Sequence[float] = (),
    group: int = 1,
    auto_pad: str = "NOTSET",
    kernel_shape: list[int] | None = None,
    pads: list[int] | None = None,
    strides: list[int] | None = None,
    dilations: list[int] | None = None,
) -> Value:
    sliding: dict[str, Any] = {"auto_pad": auto_pad, "pads": pads, "strides": strides, "dilations": dilations}
    y = conv(node, x, weight, bias, group=group, kernel_shape=kernel_shape, **sliding)
    y = y + addend if addend else y
    if activation is None:
        return y
    one_of(node, "activation", activation, *_ACTIVATIONS)
    op, count = _ACTIVATIONS[activation]
    node.require(
        len(activation_params) >= count, "attribute", f"{activation} needs {count} activation_params"
    )
    activated: Value = node.g.apply(op, y, *activation_params[:count])
    return activated
