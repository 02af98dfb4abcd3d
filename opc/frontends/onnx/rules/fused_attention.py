"""ONNX Runtime's attention ops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opc.dialect.builder import Builder
from opc.dialect.ops.slicing import narrow
from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, idioms
from opc.frontends.onnx.rules.attention import (
    leading_pairs,
    merged_heads,
    per_sequence,
    restricted,
    rotated,
    split_heads,
)
from opc.frontends.onnx.rules.table import cast, exact_rank, rule, scalar, widened
from opc.shapes import dims, logic
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType


def _refuse_any(node: OpNode, **given: object) -> None:
    for name in (name for name, value in given.items() if value):
        node.refuse(f"{name} is not supported")


@rule("com.microsoft.RotaryEmbedding")
def _rotary_embedding(
    node: OpNode,
    x: Value,
    positions: Value,
    cos: Value,
    sin: Value,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
    is_packed_batching: int = 0,
) -> Value:
    """`scale` is for tables that the op would compute itself."""
    g = node.g
    exact_rank(node, cos, 2, "cos_cache")
    heads = (
        x
        if x.rank == 4
        else split_heads(node, x, num_heads or dims.product(x.shape[2:]) // (2 * cos.shape[1]))
    )
    if positions.rank < 2:
        positions = scalar(node, positions) + g.iota([1, heads.shape[2]], 1)
    if rotary_embedding_dim:
        cos, sin = (leading_pairs(node, table, rotary_embedding_dim) for table in (cos, sin))
    y = rotated(node, heads, cos, sin, positions, interleaved)
    return y if x.rank == 4 else merged_heads(g, y)


def _placed(g: Builder, past: Value, new: Value, starts: Value, length: Size) -> Value:
    """A cache of `length` in which each sequence has its past, then its new entries, then zeros."""
    turn = g.iota([length, 1]) - starts
    kept = g.pad(past, [0], [length - past.shape[2]], axes=[2])
    return g.where(turn < 0, kept, g.where(turn < new.shape[2], g.take_along_axis(new, turn, 2, "clamp"), 0))


@rule("com.microsoft.GroupQueryAttention")
def _grouped_attention(
    node: OpNode,
    query: Value,
    key: Value | None,
    value: Value | None,
    past_key: Value | None,
    past_value: Value | None,
    last_indices: Value,
    total_length: Value,
    cos: Value | None = None,
    sin: Value | None = None,
    positions: Value | None = None,
    bias: Value | None = None,
    sink: Value | None = None,
    *others: Value | None,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    smooth_softmax: int = 0,
    causal: int = 1,
    qk_output: int = 0,
) -> list[Value]:
    g = node.g
    _refuse_any(node, qk_output=qk_output, **{"an input after head_sink": any(others)})
    is_grouped = kv_num_heads > 0 and num_heads % kv_num_heads == 0
    node.require(is_grouped, "attribute", f"{num_heads} heads cannot share {kv_num_heads}")
    if key and value:
        q, key, value = (
            split_heads(node, *pair) for pair in zip((query, key, value), (num_heads, *[kv_num_heads] * 2))
        )
    else:
        counts = [num_heads, kv_num_heads, kv_num_heads]
        q, key, value = idioms.split(node, split_heads(node, query, sum(counts)), 1, counts)
    (batch, _, count, _), cached = q.shape, past_key.shape[2] if past_key and past_key.rank == 4 else 0
    total = g.reshape(g.coerce(total_length, DType.i64), ())
    ends = per_sequence(g, last_indices) + 1
    g.check((ends > 0) & (ends <= total), "seqlens_k must be below total_sequence_length, and not negative")
    # A prompt starts at 0, and may be padded at its end.
    starts = g.where(g.equal(total, count), 0, ends - count)
    grows = not isinstance(cached, int) and (batch == 1 or not isinstance(batch, int))
    if grows:
        message = "a cache of dynamic size must hold just the past tokens, and equally many for each sequence"
        g.check(g.equal(starts, cached) & g.equal(total, cached + count), message)
    else:
        g.check((starts >= 0) & (starts <= cached), "seqlens_k counts tokens that are not in the past")
    if do_rotary:
        node.require(bool(cos and sin), "argument", "do_rotary needs cos_cache and sin_cache")
        assert cos and sin
        steps = g.iota([1, count], 1) + (cached if grows else g.squeeze(starts, [2, 3]))
        positions = positions or g.where(steps < g.squeeze(ends, [2, 3]), steps, 1)
        q, key = (rotated(node, x, cos, sin, positions, rotary_interleaved) for x in (q, key))
    if past_key and past_value and grows:
        key, value = g.concat([past_key, key], 2), g.concat([past_value, value], 2)
    elif past_key and past_value:
        length = dims.maximum(g.read(total, "total0"), cached)
        key, value = _placed(g, past_key, key, starts, length), _placed(g, past_value, value, starts, length)
    if bias:
        exact_rank(node, bias, 4, "attention_bias")
        bias = g.pad(bias, [0], [key.shape[2] - bias.shape[3]], axes=[3])
    y = g.attention(
        q,
        key,
        value=value,
        mask=restricted(g, bias, g.iota([key.shape[2]]) < ends),
        scale=scale or None,
        softcap=softcap if softcap > 0 else None,
        left=local_window_size - 1 if local_window_size > 0 else None,
        right=0 if causal else None,
        offset=cached if grows else starts,
        sink=g.reshape(sink, (num_heads, 1, 1)) if sink else 0.0 if smooth_softmax == 1 else None,
    )
    return [merged_heads(g, y), key, value]


def _allowed(node: OpNode, mask: Value, batch: Size, length: Size) -> Value:
    """From the keys' counts, from their ends and then their starts, or from a flag for each key."""
    g, place = node.g, node.g.iota([length])
    if mask.rank in (2, 3):
        return g.unsqueeze(mask > 0, [1, 2] if mask.rank == 2 else [1])
    exact_rank(node, mask, 1, "the mask")
    allowed: Value = place < per_sequence(g, narrow(g, mask, 0, 0, batch))
    if mask.size == 2 * batch:
        return g.logical_and(allowed, place >= per_sequence(g, narrow(g, mask, 0, batch, batch)))
    node.require(logic.equal(mask.size, batch), "size", f"the mask {mask} needs one entry for each sequence")
    return allowed


def _attend(
    node: OpNode, q: Value, key: Value, value: Value, mask: Value | None, bias: Value | None, **options: Any
) -> Value:
    g = node.g
    if mask:
        penalty = g.full((), options["filter_value"], q.dtype.wide)
        penalties = g.where(_allowed(node, mask, q.shape[0], key.shape[2]), 0, penalty)
        bias = penalties + widened(node, bias) if bias else penalties
    right, scale = 0 if options["is_causal"] else None, options["scale"] or None
    y = g.attention(q, key, value, mask=bias, scale=scale, right=right, offset=options["past"])
    return merged_heads(g, y)


@rule("com.microsoft.MultiHeadAttention")
def _multi_head_attention(
    node: OpNode,
    query: Value,
    key: Value | None = None,
    value: Value | None = None,
    bias: Value | None = None,
    mask: Value | None = None,
    attention_bias: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    past_sequence_length: Value | None = None,
    cache_indirection: Value | None = None,
    *,
    num_heads: int,
    scale: float = 0.0,
    mask_filter_value: float = -10000.0,
    unidirectional: int = 0,
) -> list[Value]:
    g = node.g
    _refuse_any(node, past_sequence_length=past_sequence_length, cache_indirection=cache_indirection)
    parts = [x for x in (query, key, value) if x]
    if len(parts) < 3:
        exact_rank(node, packed := parts.pop(), 5, "a packed input")
        shape = (*packed.shape[:2], packed.shape[2] * packed.shape[4])
        parts += [g.reshape(x, shape) for x in idioms.unstack(node, packed, 3, 3 - len(parts))]
    heads = [split_heads(node, x, num_heads) for x in parts]
    if bias:
        # Keys and values that come in heads have their bias already.
        shares = idioms.split(node, bias, node.axis(0, bias.rank), [x.shape[1] * x.shape[3] for x in heads])
        heads = [
            own if x.rank == 4 else split_heads(node, x + share, num_heads)
            for x, own, share in zip(parts, heads, shares)
        ]
    q, key, value = heads
    fresh = key.shape[2]
    if past_key and past_value:
        key, value = g.concat([past_key, key], 2), g.concat([past_value, value], 2)
    options = {"scale": scale, "filter_value": mask_filter_value, "past": key.shape[2] - fresh}
    return [
        _attend(node, q, key, value, mask, attention_bias, is_causal=unidirectional, **options),
        key,
        value,
    ]


@rule("com.microsoft.Attention")
def _attention(
    node: OpNode,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    past: Value | None = None,
    attention_bias: Value | None = None,
    past_sequence_length: Value | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: Sequence[int] = (),
    scale: float = 0.0,
    mask_filter_value: float = -10000.0,
    unidirectional: int = 0,
    do_rotary: int = 0,
    rotary_embedding_dim: int = 0,
    past_present_share_buffer: int = 0,
) -> list[Value]:
    g = node.g
    _refuse_any(node, do_rotary=do_rotary, past_present_share_buffer=past_present_share_buffer)
    exact_rank(node, x, 3)
    exact_rank(node, weight, 2, "weights")
    node.require(len(qkv_hidden_sizes) in (0, 3), "attribute", "qkv_hidden_sizes needs three entries")
    projected = widened(node, x) @ widened(node, weight)
    projected = cast(node, projected + widened(node, bias) if bias else projected, x.dtype)
    parts = idioms.split(node, projected, 2, qkv_hidden_sizes or [weight.shape[1] // 3] * 3)
    q, key, value = (split_heads(node, part, num_heads) for part in parts)
    present = g.stack([key, value]) if past or node.call.count > 1 else None
    if past:
        present = g.concat([past, present], 3)
        key, value = idioms.unstack(node, present, 0, 2)
    options = {"scale": scale, "filter_value": mask_filter_value, "past": key.shape[2] - q.shape[2]}
    y = _attend(node, q, key, value, mask, attention_bias, is_causal=unidirectional, **options)
    return [y, present] if present else [y]
