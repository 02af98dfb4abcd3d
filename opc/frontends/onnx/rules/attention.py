"""ONNX's `Attention` and `RotaryEmbedding`, and what ONNX Runtime's attention ops share with them."""

from __future__ import annotations

import math
from typing import Any

from opc.dialect.builder import Builder
from opc.dialect.ops.attention import weights_of
from opc.dialect.ops.slicing import narrow
from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, idioms
from opc.frontends.onnx.protos import dtype_of
from opc.frontends.onnx.rules.table import cast, exact_rank, one_of, rule
from opc.shapes import dims, logic
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType


def split_heads(node: OpNode, x: Value, heads: Size | None) -> Value:
    """`[batch, length, hidden]` as `[batch, heads, length, depth]`, unless it is that already."""
    if x.rank == 4:
        return x
    exact_rank(node, x, 3)
    is_given = heads is not None and logic.less(heads, 1) != 1
    node.require(is_given, "attribute", "an input of rank 3 needs a positive number of heads")
    assert heads is not None
    node.require(logic.equal(x.shape[2] % heads, 0), "size", f"{x} cannot be split into {heads} heads")
    return node.g.transpose(node.g.reshape(x, (*x.shape[:2], heads, x.shape[2] // heads)), [0, 2, 1, 3])


def merged_heads(g: Builder, x: Value) -> Value:
    batch, heads, length, depth = x.shape
    return g.reshape(g.transpose(x, [0, 2, 1, 3]), (batch, length, heads * depth))


def per_sequence(g: Builder, x: Value) -> Value:
    """One number for each sequence of the batch, so that it broadcasts against scores."""
    return g.reshape(g.coerce(x, DType.i64), (x.size, 1, 1, 1))


def restricted(g: Builder, mask: Value | None, allowed: Value) -> Value:
    if mask is None:
        return allowed
    return g.logical_and(mask, allowed) if mask.dtype.is_bool else g.where(allowed, mask, -math.inf)


def rotated(
    node: OpNode, x: Value, cos: Value, sin: Value, positions: Value | None, interleaved: int
) -> Value:
    """`x` has its heads split. With `positions`, `cos` and `sin` have a row for each position."""
    g = node.g
    for table in (cos, sin):
        exact_rank(node, table, 2 if positions else 3, "a table of cosines or sines")
    if positions:
        exact_rank(node, positions, 2, "position_ids")
        cos, sin = (g.gather(table, idioms.from_front_only(g, positions)) for table in (cos, sin))
    return g.rotary_embedding(x, g.unsqueeze(cos, 1), g.unsqueeze(sin, 1), bool(interleaved))


def leading_pairs(node: OpNode, table: Value, width: Size) -> Value:
    node.require(table.rank > 0, "rank", "a table of cosines or sines needs at least one axis")
    return narrow(node.g, table, table.rank - 1, 0, width // 2)


@rule("RotaryEmbedding")
def _rotary_embedding(
    node: OpNode,
    x: Value,
    cos: Value,
    sin: Value,
    positions: Value | None = None,
    *,
    interleaved: int,
    rotary_embedding_dim: int,
    num_heads: int | None = None,
) -> Value:
    heads = split_heads(node, x, num_heads)
    cos, sin = (leading_pairs(node, table, rotary_embedding_dim or heads.shape[3]) for table in (cos, sin))
    y = rotated(node, heads, cos, sin, positions, interleaved)
    return y if x.rank == 4 else merged_heads(node.g, y)


@rule("Attention")
def _attention(
    node: OpNode,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    lengths: Value | None = None,
    *,
    is_causal: int,
    softcap: float,
    qk_matmul_output_mode: int,
    q_num_heads: int | None = None,
    kv_num_heads: int | None = None,
    scale: float | None = None,
    softmax_precision: int | None = None,
    left_window_size: int = -1,
    right_window_size: int = -1,
) -> list[Value]:
    g, mode = node.g, qk_matmul_output_mode
    one_of(node, "qk_matmul_output_mode", mode, 0, 1, 2, 3)
    node.require((past_key is None) == (past_value is None), "argument", "it needs both pasts, or neither")
    node.require(not (past_key and lengths), "argument", "nonpad_kv_seqlen cannot go with a past")
    q = split_heads(node, query, q_num_heads)
    key, value = (split_heads(node, x, kv_num_heads) for x in (key, value))
    offset: Any = None
    if past_key and past_value:
        key, value, offset = g.concat([past_key, key], 2), g.concat([past_value, value], 2), past_key.shape[2]
    if mask and mask.rank and (missing := dims.maximum(key.shape[2] - mask.shape[-1], 0)) != 0:
        mask = mask if mask.dtype.is_bool or mask.dtype.is_float else cast(node, mask, q.dtype.wide)
        mask = g.pad(mask, [0], [missing], False if mask.dtype.is_bool else -math.inf, axes=[-1])
    if lengths:
        offset = per_sequence(g, lengths) - q.shape[2]
        mask = restricted(g, mask, g.iota([key.shape[2]]) < per_sequence(g, lengths))
    if softmax_precision and dtype_of(softmax_precision) is DType.f64:
        q = cast(node, q, DType.f64)
    plain = {"scale": scale}
    capped = plain | {"softcap": softcap if softcap > 0 else None}
    right = 0 if is_causal else None if right_window_size < 0 else right_window_size
    left = None if left_window_size < 0 else left_window_size
    masked = capped | {"mask": mask, "left": left, "right": right, "offset": offset}
    y = cast(node, g.attention(q, key, value, **masked), query.dtype)
    results = [y if query.rank == 4 else merged_heads(g, y), key, value]
    if node.call.count > 3:
        scores = g.attention_scores(q, key, **(plain, capped, masked, masked)[mode])
        results.append(cast(node, weights_of(g, scores) if mode == 3 else scores, query.dtype))
    return results
