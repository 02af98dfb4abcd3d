"""Attention, and the fused ops that PyTorch's transformer layers call when no gradient is needed."""

from __future__ import annotations

import math
from typing import Any

from opc.dialect.builder import Builder
from opc.dialect.ops.attention import weights_of
from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, idioms, sampling
from opc.frontends.torch.layers import linear
from opc.frontends.torch.table import aten
from opc.shapes.dims import Size

_PADDING_MASK = 1


def _options(mask: Value | None, is_causal: bool, scale: Any) -> dict[str, Any]:
    return {"mask": mask, "right": 0 if is_causal else None, "scale": scale}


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
    node.same_dtype(query, key, value)
    g, options = node.g, _options(mask, is_causal, scale)
    if enable_gqa:
        heads = query.shape[-3], key.shape[-3], value.shape[-3]
        # The op lets fixed numbers of heads share their keys and values.
        if dropout or heads[1] != heads[2] or not all(isinstance(count, int) for count in heads):
            key, value = (_shared_heads(g, x, heads[0]) for x in (key, value))
    if not dropout:
        return g.attention(query, key, value, **options)
    weights = weights_of(g, g.attention_scores(query, key, **options))
    weights = sampling.dropped(g, weights, ~sampling.bernoulli(g, weights.shape, dropout), dropout)
    return g.coerce(g.matmul(weights, g.coerce(value, weights.dtype)), query.dtype)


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
        key = _shared_heads(g, key, query.shape[-3])
        total = g.logsumexp(g.attention_scores(query, key, **_options(attn_mask, is_causal, scale)), [-1])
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
    weights = g.coerce(g.softmax(g.attention_scores(q, k, mask)), q.dtype)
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
