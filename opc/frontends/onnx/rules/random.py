"""Random numbers."""

from __future__ import annotations

import numpy as np

from opc.dialect.ops.control import decided
from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, sampling
from opc.frontends.onnx.protos import dtype_of
from opc.frontends.onnx.rules.table import cast, exact_rank, rule, scalar
from opc.shapes.dtypes import DType


def _seed(seed: float | None) -> int | None:
    return None if seed is None else int(np.float32(seed).view(np.uint32))


@rule("RandomUniform", "RandomUniformLike")
def _uniform(
    node: OpNode,
    like: Value | None = None,
    *,
    low: float,
    high: float,
    shape: list[int] | None = None,
    dtype: int = 1,
    seed: float | None = None,
) -> Value:
    type = like.dtype if like and "dtype" not in node.call.kwargs else dtype_of(dtype)
    return sampling.uniform(node.g, like.shape if like else shape, type, low, high, _seed(seed))


@rule("RandomNormal", "RandomNormalLike")
def _normal(
    node: OpNode,
    like: Value | None = None,
    *,
    mean: float,
    scale: float,
    shape: list[int] | None = None,
    dtype: int = 1,
    seed: float | None = None,
) -> Value:
    type = like.dtype if like and "dtype" not in node.call.kwargs else dtype_of(dtype)
    return sampling.normal(node.g, like.shape if like else shape, type, mean, scale, _seed(seed))


@rule("Bernoulli")
def _bernoulli(node: OpNode, x: Value, *, dtype: int | None = None, seed: float | None = None) -> Value:
    return cast(
        node, sampling.bernoulli(node.g, x.shape, x, _seed(seed)), dtype_of(dtype) if dtype else x.dtype
    )


@rule("Multinomial")
def _multinomial(node: OpNode, x: Value, *, dtype: int, sample_size: int, seed: float | None = None) -> Value:
    exact_rank(node, x, 2)
    weights = node.g.softmax(cast(node, x, DType.f64))
    return cast(node, sampling.categories(node, weights, sample_size, True, _seed(seed)), dtype_of(dtype))


@rule("Dropout")
def _dropout(
    node: OpNode,
    x: Value,
    ratio: Value | float | None = None,
    training_mode: Value | None = None,
    *,
    seed: int | None = None,
) -> list[Value]:
    g = node.g
    if training_mode is None or decided(g, training_mode) is False:
        if node.call.count < 2:
            return [x]
        return [x, g.full(x.shape, True, DType.bool if node.call.version >= 10 else x.dtype)]
    chance = cast(node, scalar(node, ratio), x.dtype.wide) if isinstance(ratio, Value) else g.full((), 0.5)
    chance = g.where(scalar(node, training_mode), chance, 0)
    keeps = ~sampling.bernoulli(g, x.shape, chance, seed)
    return [sampling.dropped(g, x, keeps, chance), keeps]
