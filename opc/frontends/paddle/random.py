"""Random numbers. A seed of 0 is none."""

from __future__ import annotations

import math

from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, sampling
from opc.frontends.paddle.table import IntArray, Scalar, Whole, element_type, number, op, size, sizes
from opc.shapes.dtypes import DType


@op("uniform")
def uniform(
    node: OpNode, shape: IntArray, min: Scalar = 0.0, max: Scalar = 1.0, dtype: str = "float32", seed: int = 0
) -> Value:
    low, high = number(node, min), number(node, max)
    return sampling.uniform(node.g, sizes(shape), element_type(dtype), low, high, seed or None)


@op("gaussian")
def normal(
    node: OpNode, shape: IntArray, mean: float = 0.0, std: float = 1.0, seed: int = 0, dtype: str = "float32"
) -> Value:
    return sampling.normal(node.g, sizes(shape), element_type(dtype), mean, std, seed or None)


@op("truncated_gaussian_random")
def truncated_normal(
    node: OpNode,
    shape: list[int],
    mean: float = 0.0,
    std: float = 1.0,
    seed: int = 0,
    a: float = -2.0,
    b: float = 2.0,
    dtype: str = "float32",
) -> Value:
    g, scale = node.g, std * math.sqrt(2)
    node.require(std > 0, "argument", f"std must be positive, not {std}")
    low, high = (math.erf((end - mean) / scale) for end in (a, b))
    x = g.erfinv(sampling.uniform(g, shape, DType.f64, low, high, seed or None)) * scale + mean
    return g.coerce(g.clip(x, a, b), element_type(dtype))


@op("randint")
def integers(node: OpNode, shape: IntArray, low: int, high: int, dtype: str = "int64") -> Value:
    return sampling.integers(node, sizes(shape), element_type(dtype), low, high)


@op("randperm")
def permutation(node: OpNode, n: int, dtype: str = "int64") -> Value:
    return sampling.permutation(node.g, n, element_type(dtype))


@op("bernoulli")
def bernoulli(node: OpNode, x: Value) -> Value:
    node.g.check((x >= 0) & (x <= 1), "a probability must be from 0 to 1")
    return node.g.coerce(sampling.bernoulli(node.g, x.shape, x), x.dtype)


@op("multinomial")
def multinomial(node: OpNode, x: Value, num_samples: Whole = 1, replacement: bool = False) -> Value:
    return sampling.categories(node, x, size(node, num_samples), replacement)


@op("exponential")
def exponential(node: OpNode, x: Value, lam: float = 1.0) -> Value:
    return sampling.exponential(node.g, x.shape, x.dtype, lam)
