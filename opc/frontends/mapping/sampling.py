"""The distributions that more than one source draws from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opc.dialect.builder import Builder
from opc.dialect.ops.slicing import narrow
from opc.dialect.value import Value
from opc.frontends.mapping.node import OpNode
from opc.shapes import logic
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType

Seed = int | None


def uniform(g: Builder, shape: Any, dtype: DType, low: Any = 0, high: Any = 1, seed: Seed = None) -> Value:
    if low == 0 and high == 1:
        return g.random_uniform(shape, dtype, seed)
    x = g.coerce(g.random_uniform(shape, dtype.wide, seed) * (high - low) + low, dtype)
    # Rounding may reach the upper end, which is left out.
    return g.where(x < high, x, g.full((), low, dtype))


def normal(
    g: Builder, shape: Any, dtype: DType, mean: Any = 0, deviation: Any = 1, seed: Seed = None
) -> Value:
    return g.coerce(g.random_normal(shape, dtype.wide, seed) * deviation + mean, dtype)


def exponential(g: Builder, shape: Any, dtype: DType, rate: Any = 1, seed: Seed = None) -> Value:
    """It is never 0, since samplers divide by it."""
    return g.coerce(-g.log(g.maximum(g.random_uniform(shape, dtype.wide, seed), 2.0**-54)) / rate, dtype)


def integers(node: OpNode, shape: Any, dtype: DType, low: Size, high: Size, seed: Seed = None) -> Value:
    g = node.g
    node.require(logic.less(low, high), "argument", f"there is no integer from {low} to below {high}")
    first, end = (g.cast(g.full((), bound, DType.i64), DType.u64) for bound in (low, high))
    return g.coerce(g.cast(g.random_bits(shape, seed) % (end - first) + first, DType.i64), dtype)


def permutation(g: Builder, count: Size, dtype: DType) -> Value:
    return g.coerce(g.argsort(g.random_bits([count])), dtype)


def bernoulli(g: Builder, shape: Sequence[Size], chance: Any, seed: Seed = None) -> Value:
    dtype = chance.dtype.wide if isinstance(chance, Value) and chance.dtype.is_float else DType.f32
    return g.less(g.random_uniform(shape, dtype, seed), chance)


def dropped(g: Builder, x: Value, keeps: Value, ratio: Any) -> Value:
    """`x` where it is kept, scaled so that its mean stays."""
    wide, share = g.coerce(x, x.dtype.wide), 1 - g.full((), ratio, x.dtype.wide)
    return g.coerce(wide * g.where(keeps & (share > 0), 1 / share, 0), x.dtype)


def categories(node: OpNode, weights: Value, count: Size, replaces: bool, seed: Seed = None) -> Value:
    """`count` indices along the last axis, each as likely as its weight."""
    g = node.g
    node.require(weights.rank in (1, 2), "rank", f"the weights need rank 1 or 2, but are {weights}")
    weights, (*batch, size) = g.coerce(weights, DType.f64), weights.shape
    is_valid = g.all((weights >= 0) & g.isfinite(weights)) & g.all(g.any(weights > 0, [-1]))
    g.check(is_valid, "weights must be finite and not negative, and each row needs one above 0")
    if not replaces:
        node.require(
            logic.at_least(size, count), "size", f"it cannot draw {count} of {size} without replacement"
        )
        # Each index arrives after a time whose rate is its weight.
        times = exponential(g, weights.shape, DType.f64, abs(weights), seed)
        return narrow(g, g.argsort(times), weights.rank - 1, 0, count)
    ends = g.unsqueeze(g.cumsum(weights, -1), -2)
    points = g.random_uniform((*batch, count, 1), DType.f64, seed) * g.max(ends, [-1], keepdims=True)
    return g.sum(ends <= points, [-1])
