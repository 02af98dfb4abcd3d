"""Matrix products, attention and normalisation."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opc.dialect.builder import Builder
from opc.dialect.value import Value
from opc.frontends.mapping import Node, idioms
from opc.frontends.torch.table import Operand, aten, convert
from opc.shapes import logic
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType


@aten("matmul mm bmm mv dot vdot")
def matmul(node: Node, x: Value, y: Value) -> Value:
    node.same_dtype(x, y)
    return node.g.matmul(x, y)


@aten("linear")
def linear(node: Node, x: Value, weight: Value, bias: Value | None) -> Value:
    product = matmul(node, x, node.g.transpose(weight))
    return product if bias is None else node.g.add(product, node.g.coerce(bias, product.dtype))


@aten("addmm baddbmm addmv")
def add_product(node: Node, addend: Value, x: Value, y: Value, beta: Operand, alpha: Operand) -> Value:
    g, product = node.g, matmul(node, x, y)
    product = product if alpha == 1 else product * convert(g, alpha, product.dtype)
    if beta == 0:
        return product
    addend = addend if beta == 1 else addend * convert(g, beta, addend.dtype)
    return g.add(product, g.coerce(addend, product.dtype, product.shape))


@aten("einsum")
def einsum(node: Node, equation: str, xs: list[Value], path: Any) -> Value:
    return node.g.einsum(xs, equation)


def _scores(node: Node, query: Value, key: Value, mask: Value | None, is_causal: bool, scale: Any) -> Value:
    g = node.g
    depth = query.shape[-1]
    if scale is None:
        scale = max(depth, 1) ** -0.5 if isinstance(depth, int) else g.rsqrt(g.full((), depth, query.dtype))
    scores = g.matmul(query, idioms.swap_axes(g, key, -1, -2)) * convert(g, scale, query.dtype)
    if is_causal:
        grid = scores.shape[-2:]
        scores = g.where(g.iota(grid, 1) <= g.iota(grid, 0), scores, -math.inf)
    if mask is None:
        return scores  # type: ignore[no-any-return]
    return (
        g.where(mask, scores, -math.inf)
        if mask.dtype.is_bool
        else g.add(scores, g.coerce(mask, scores.dtype))
    )


def _shared_heads(g: Builder, x: Value, heads: Size) -> Value:
    return x if x.shape[-3] in (1, heads) else idioms.repeat_each(g, x, x.rank - 3, heads // x.shape[-3])


@aten("scaled_dot_product_attention")
def attention(
    node: Node,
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
    mixed = g.matmul(g.softmax(_scores(node, query, key, mask, is_causal, scale)), value)
    if mask is not None:
        # A query that may attend to nothing gives zeros, where softmax gives NaN. Only the mask is read again.
        allowed = mask if mask.dtype.is_bool else g.not_equal(mask, -math.inf)
        if is_causal:
            grid = query.shape[-2], key.shape[-2]
            allowed = allowed & (g.iota(grid, 1) <= g.iota(grid, 0))
        mixed = g.where(g.any(allowed, [-1], True), mixed, 0)
    return g.coerce(mixed, dtype)


@aten("_scaled_dot_product_flash_attention_for_cpu")
def fused_attention(
    node: Node,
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


def _first_axis(node: Node, x: Value, shape: list[Size]) -> int:
    node.require(0 < len(shape) <= x.rank, "rank", f"{x} cannot end in the normalised shape {shape}")
    agree = logic.all_of(*map(logic.equal, x.shape[-len(shape) :], shape))
    node.require(agree, "size", f"{x} must end in the normalised shape {shape}")
    return x.rank - len(shape)


def _statistics(g: Builder, x: Value, axes: Any, keepdims: bool, epsilon: float, dtype: DType) -> list[Value]:
    """The mean and the reciprocal deviation, which the backward pass reads."""
    wide = g.coerce(x, x.dtype.wide)
    pair = g.mean(wide, axes, keepdims), g.rsqrt(g.var(wide, axes, keepdims) + epsilon)
    return [g.coerce(each, dtype) for each in pair]


@aten("layer_norm native_layer_norm")
def layer_norm(
    node: Node, x: Value, shape: list[Size], weight: Any, bias: Any, epsilon: float
) -> list[Value]:
    axis = _first_axis(node, x, shape)
    y = node.g.layer_norm(x, weight, bias, axis, epsilon)
    if node.call.count < 2:
        return [y]
    return [y, *_statistics(node.g, x, range(axis, x.rank), True, epsilon, (weight or x).dtype)]


@aten("rms_norm")
def rms_norm(node: Node, x: Value, shape: list[Size], weight: Any, epsilon: float | None) -> Value:
    epsilon = float(np.finfo(x.dtype.wide.dtype).eps) if epsilon is None else epsilon
    return node.g.rms_norm(x, weight, _first_axis(node, x, shape), epsilon)


@aten("group_norm")
def group_norm(node: Node, x: Value, groups: int, weight: Any, bias: Any, epsilon: float) -> Value:
    return node.g.group_norm(x, groups, weight, bias, epsilon)


@aten("native_group_norm")
def native_group_norm(
    node: Node,
    x: Value,
    weight: Any,
    bias: Any,
    batch: Size,
    channels: Size,
    area: Size,
    groups: int,
    epsilon: float,
) -> list[Value]:
    y = group_norm(node, x, groups, weight, bias, epsilon)
    if node.call.count < 2:
        return [y]
    rows = node.g.reshape(x, (batch, groups, channels // groups * area))
    return [y, *_statistics(node.g, rows, [2], False, epsilon, (weight or x).dtype)]


@aten("batch_norm native_batch_norm _native_batch_norm_legit instance_norm")
def batch_norm(
    node: Node, x: Value, weight: Any, bias: Any, mean: Any, variance: Any, own_statistics: bool, *rest: Any
) -> list[Value]:
    g, epsilon = node.g, rest[-1]
    if own_statistics and mean is not None:
        node.refuse("while training, it updates its running statistics", "call model.eval() first")
    if own_statistics and node.call.op == "aten.instance_norm":
        return [g.instance_norm(x, weight, bias, epsilon)]
    dtype, axes = (weight or mean or x).dtype, [0, *range(2, x.rank)]
    if own_statistics:
        wide = g.coerce(x, x.dtype.wide)
        mean, variance = g.mean(wide, axes), g.var(wide, axes)
    y = g.batch_norm(x, mean, variance, weight, bias, epsilon)
    if node.call.count < 2:
        return [y]
    return [
        y,
        *(_statistics(g, x, axes, False, epsilon, dtype) if own_statistics else [g.full([0], 0, dtype)] * 2),
    ]


@aten("_native_batch_norm_legit_no_training")
def frozen_batch_norm(
    node: Node, x: Value, weight: Any, bias: Any, mean: Value, variance: Value, *rest: Any
) -> Any:
    return batch_norm(node, x, weight, bias, mean, variance, False, *rest)


@aten("_native_batch_norm_legit.no_stats")
def stateless_batch_norm(node: Node, x: Value, weight: Any, bias: Any, *rest: Any) -> Any:
    return batch_norm(node, x, weight, bias, None, None, *rest)
