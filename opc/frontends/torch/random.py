"""Random numbers. They come from opc's generator, so they have PyTorch's distributions but not its values."""

from __future__ import annotations

import math
from typing import Any

from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, sampling
from opc.frontends.torch.table import Operand, aten, convert, default_float
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType

_SELU_LIMIT = 1.7580993408473766
"""How far below 0 SELU can go."""


def _whole(dtype: Any) -> DType:
    """A schema gives its default of i64 as a number."""
    return dtype if isinstance(dtype, DType) else DType.i64


@aten("rand.|generator randn.|generator")
def standard(node: OpNode, shape: Any, *, dtype: DType | None, generator: Any = None) -> Value:
    draw = node.g.random_normal if "randn" in node.call.op else node.g.random_uniform
    return draw(shape, dtype or default_float())


@aten("rand_like.|generator randn_like.|generator")
def standard_like(node: OpNode, x: Value, *, dtype: DType | None, generator: Any = None) -> Value:
    return standard(node, x.shape, dtype=dtype or x.dtype)


@aten("randint.|low|generator|low_generator")
def integers(node: OpNode, *arguments: Any, dtype: DType | None, generator: Any = None) -> Value:
    low, high, shape = (0, *arguments)[-3:]
    return sampling.integers(node, shape, _whole(dtype), low, high)


@aten("randint_like.|low_dtype|generator|low_generator_dtype")
def integers_like(node: OpNode, x: Value, *bounds: Size, dtype: DType | None, generator: Any = None) -> Value:
    return integers(node, *bounds, x.shape, dtype=dtype or x.dtype)


@aten("randperm.|generator")
def permutation(node: OpNode, count: Size, *, dtype: DType | None, generator: Any = None) -> Value:
    return sampling.permutation(node.g, count, _whole(dtype))


@aten("uniform")
def uniform(node: OpNode, x: Value, low: Operand, high: Operand, *, generator: Any) -> Value:
    return sampling.uniform(node.g, x.shape, x.dtype, low, high)


@aten("normal_functional")
def normal_like(node: OpNode, x: Value, mean: Operand, deviation: Operand, *, generator: Any) -> Value:
    return sampling.normal(node.g, x.shape, x.dtype, mean, deviation)


@aten("log_normal")
def log_normal(node: OpNode, x: Value, mean: Operand, deviation: Operand, *, generator: Any) -> Value:
    return node.g.coerce(node.g.exp(sampling.normal(node.g, x.shape, x.dtype.wide, mean, deviation)), x.dtype)


@aten("normal.Tensor_Tensor|Tensor_float|float_Tensor|float_float")
def normal(
    node: OpNode, mean: Operand, deviation: Operand, shape: Any = None, *, generator: Any, dtype: Any = None
) -> Value:
    g = node.g
    if isinstance(deviation, Value):
        g.check(deviation >= 0, "a standard deviation cannot be negative")
    if shape is None:
        both = g.add(mean, deviation)
        shape, dtype = both.shape, both.dtype
    return sampling.normal(g, shape, dtype or default_float(), mean, deviation)


@aten("exponential")
def exponential(node: OpNode, x: Value, rate: Operand, *, generator: Any) -> Value:
    return sampling.exponential(node.g, x.shape, x.dtype, rate)


@aten("geometric")
def geometric(node: OpNode, x: Value, chance: float, *, generator: Any) -> Value:
    times = sampling.exponential(node.g, x.shape, DType.f64, -math.log1p(-chance))
    return convert(node.g, node.g.ceil(times), x.dtype)


@aten("cauchy")
def cauchy(node: OpNode, x: Value, median: Operand, scale: Operand, *, generator: Any) -> Value:
    angles = sampling.uniform(node.g, x.shape, DType.f64, -math.pi / 2, math.pi / 2)
    return node.g.coerce(node.g.tan(angles) * scale + median, x.dtype)


@aten("bernoulli.|p|Tensor")
def bernoulli(node: OpNode, x: Value, chance: Operand | None = None, *, generator: Any) -> Value:
    chance = x if chance is None else chance
    if isinstance(chance, Value):
        node.g.check((chance >= 0) & (chance <= 1), "a probability must be from 0 to 1")
    return node.g.coerce(sampling.bernoulli(node.g, x.shape, chance), x.dtype)


@aten("multinomial")
def multinomial(node: OpNode, weights: Value, count: Size, replaces: bool, *, generator: Any) -> Value:
    return sampling.categories(node, weights, count, replaces)


@aten("dropout feature_dropout alpha_dropout feature_alpha_dropout native_dropout")
def dropout(node: OpNode, x: Value, chance: Any, is_training: bool | None) -> list[Value]:
    g = node.g
    if is_training is False or not chance:
        return [x, g.full(x.shape, True)] if node.call.count > 1 else [x]
    shape = (*x.shape[:2], *[1] * (x.rank - 2)) if "feature" in node.call.op else x.shape
    keeps = ~sampling.bernoulli(g, shape, chance)
    if "alpha" not in node.call.op or chance == 1:
        return [sampling.dropped(g, x, keeps, chance), keeps]
    scale = ((_SELU_LIMIT**2 * chance + 1) * (1 - chance)) ** -0.5
    return [(g.where(keeps, x, -_SELU_LIMIT) + _SELU_LIMIT * chance) * scale]
