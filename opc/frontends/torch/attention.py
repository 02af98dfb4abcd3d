"""Attention, and the fused ops that PyTorch's transformer layers call when no gradient is needed."""

from __future__ import annotations

import math
from typing import Any

from opc.dialect.builder import Builder
from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, idioms
from opc.frontends.torch.layers import linear
from opc.frontends.torch.table import aten, convert
from opc.shapes.dims import Size

_PADDING_MASK = 1


def _scores(node: OpNode, query: Value, key: Value, mask: Value | None, is_causal: bool, scale: Any) -> Value:
    g = node.g
    depth = query.shape[-1]
    if scale is None:
        scale = max(depth, 1) ** -0.5 if isinstance(depth, int) else g.rsqrt(g.full((), depth, query.dtype))
    scores: Value = g.matmul(query, idioms.swap_axes(g, key, -1, -2)) * convert(g, scale, query.dtype)
    if is_causal:
        grid = scores.shape[-2:]
        scores = g.where(g.iota(grid, 1) <= g.iota(grid, 0), scores, -math.inf)
    if mask is None:
        return scores
    if mask.dtype.is_bool:
        return g.where(mask, scores, -math.inf)
    return g.add(scores, g.coerce(mask, scores.dtype))


def _shared_heads(g: Builder, x: Value, heads: Size) -> Value:
    return x if x.shape[-3] in (1, heads) else idioms.repeat_each(g, x, x.rank - 3, heads // x.shape[-3])


@aten("scaled_dot_product_attention")
def attention(
    node: OpNode,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    dropout: float,
    is_causal: bool,
    scale: Any,
    enable_gqa: bool,
) -> Value:
    if dropout:
        node.refuse("dropout is random while training", "call model.eval() first")
    node.same_dtype(query, key, value)
    g, dtype = node.g, query.dtype
    query, key, value = (g.coerce(x, dtype.wide) for x in (query, key, value))
    if enable_gqa:
        key, value = (_shared_heads(g, x, query.shape[-3]) for x in (key, value))
    scores = _scores(node, query, key, mask, is_causal, scale)
    # A query that may attend to nothing gives zeros, where softmax gives NaN.
    is_blind = g.unsqueeze(g.equal(g.reduce(scores, "max", [-1]), -math.inf), -1)
    return g.coerce(g.matmul(g.where(is_blind, 0, g.softmax(scores)), value), dtype)


@aten("_scaled_dot_product_flash_attention_for_cpu")
def fused_attention(
    node: OpNode,
    query: Value,
    key: Value,
    value: Value,
    dropout: float,
    is_causal: bool,
    attn_mask: Any,
    scale: Any,
) -> list[Value]:
    g = node.g
    results = [attention(node, query, key, value, attn_mask, dropout, is_causal, scale, enable_gqa=True)]
    if node.call.count > 1:
        query, key = (g.coerce(x, x.dtype.wide) for x in (query, _shared_heads(g, key, query.shape[-3])))
        total = g.logsumexp(_scores(node, query, key, attn_mask, is_causal, scale), [-1])
        results.append(g.where(g.equal(total, -math.inf), 0, total))
    return results


@aten("_native_multi_head_attention")
def multi_head_attention(
    node: OpNode,
    query: Value,
    key: Value,
    value: Value,
    width: int,
    heads: int,
    in_weight: Value,
    in_bias: Value,
    out_weight: Value,
    out_bias: Value,
    mask: Value | None,
    needs_weights: bool,
    averages_weights: bool,
    mask_type: int | None,
) -> list[Value]:
    """Here a mask marks the positions to leave out."""
    g = node.g
    thirds = (idioms.split(node, each, 0, [width] * 3) for each in (in_weight, in_bias))
    projected = (linear(node, x, weight, bias) for x, weight, bias in zip((query, key, value), *thirds))
    q, k, v = (
        g.transpose(g.reshape(x, (*x.shape[:2], heads, width // heads)), [0, 2, 1, 3]) for x in projected
    )
    if mask is not None:
        mask = g.logical_not(g.unsqueeze(mask, [1, 2]) if mask_type == _PADDING_MASK else mask)
    weights = g.softmax(_scores(node, q, k, mask, False, None))
    mixed = g.reshape(g.transpose(g.matmul(weights, v), [0, 2, 1, 3]), query.shape)
    return [linear(node, mixed, out_weight, out_bias), g.mean(weights, [1]) if averages_weights else weights]


@aten("_transformer_encoder_layer_fwd")
def encoder_layer(node: OpNode, x: Value, *arguments: Any) -> Value:
    g = node.g
    attending: tuple[int, int, Value, Value, Value, Value] = arguments[:6]
    uses_gelu, norms_first, epsilon = arguments[6:9]
    first_norm, second_norm, up, down, (mask, mask_type) = zip(arguments[9::2], arguments[10::2])

    def attend(x: Value) -> Value:
        return multi_head_attention(node, x, x, x, *attending, mask, False, False, mask_type)[0]

    def feed_forward(x: Value) -> Value:
        return linear(node, g.apply("gelu" if uses_gelu else "relu", linear(node, x, *up)), *down)

    for block, norm in (attend, first_norm), (feed_forward, second_norm):
        if norms_first:
            x = g.add(x, block(g.layer_norm(x, *norm, -1, epsilon)))
        else:
            x = g.layer_norm(x + block(x), *norm, -1, epsilon)
    return x
