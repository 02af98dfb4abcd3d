"""Matrix products and normalisation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opc.dialect.builder import Builder
from opc.dialect.value import Value
from opc.frontends.mapping import OpNode
from opc.frontends.torch.table import Operand, aten, fitted
from opc.shapes import logic
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType


@aten("matmul mm bmm mv dot vdot")
def matmul(node: OpNode, x: Value, y: Value) -> Value:
    node.same_dtype(x, y)
    return node.g.matmul(node.g.conj(x) if node.call.op == "aten.vdot" else x, y)


@aten("_int_mm")
def integer_matmul(node: OpNode, x: Value, y: Value) -> Value:
    return node.g.matmul(node.g.coerce(x, DType.i32), node.g.coerce(y, DType.i32))


@aten("linear")
def linear(node: OpNode, x: Value, weight: Value, bias: Value | None) -> Value:
    g, columns = node.g, node.g.transpose(weight)
    if bias is None:
        return matmul(node, x, columns)
    return g.coerce(_unrounded_product(node, x, columns) + g.coerce(bias, x.dtype.wide), x.dtype)


def _unrounded_product(node: OpNode, x: Value, y: Value) -> Value:
    """A product in a half type is rounded only after it is scaled and added to."""
    node.same_dtype(x, y)
    return node.g.matmul(node.g.coerce(x, x.dtype.wide), node.g.coerce(y, x.dtype.wide))


@aten("addmm baddbmm addmv")
def add_product(node: OpNode, addend: Value, x: Value, y: Value, beta: Operand, alpha: Operand) -> Value:
    """As in BLAS, a term whose factor is 0 is not read, so its NaNs do not count."""
    g, product = node.g, _unrounded_product(node, x, y)

    def scaled(term: Value, factor: Operand) -> Value:
        if factor == 1:
            return term
        number = fitted(node, factor, product.dtype)
        if isinstance(factor, int | float | complex):
            return term * number if factor else g.full(term.shape, 0, term.dtype)
        return g.where(g.equal(number, 0), 0, term * number)

    total = product if x.shape[-1] == 0 else scaled(product, alpha)
    if beta != 0:
        total = g.add(total, g.broadcast_to(scaled(g.coerce(addend, total.dtype), beta), total.shape))
    return g.coerce(total, x.dtype)


@aten("einsum")
def einsum(node: OpNode, equation: str, xs: list[Value], path: Any, *, dtype: DType | None = None) -> Value:
    """`dtype` depends on the steps that PyTorch takes: a sum of i32 is i64, a matrix product is not."""
    return node.g.einsum([node.g.coerce(x, dtype or x.dtype) for x in xs], equation)


def _first_axis(node: OpNode, x: Value, shape: list[Size]) -> int:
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
    node: OpNode,
    x: Value,
    shape: list[Size],
    weight: Any,
    bias: Any,
    epsilon: float,
    *,
    dtype: DType | None = None,
) -> list[Value]:
    axis = _first_axis(node, x, shape)
    y = node.g.layer_norm(x, weight, bias, axis, epsilon)
    if node.call.count < 2:
        return [y]
    return [y, *_statistics(node.g, x, range(axis, x.rank), True, epsilon, dtype or (weight or x).dtype)]


@aten("rms_norm")
def rms_norm(node: OpNode, x: Value, shape: list[Size], weight: Any, epsilon: float | None) -> Value:
    epsilon = float(np.finfo(x.dtype.wide.dtype).eps) if epsilon is None else epsilon
    return node.g.rms_norm(x, weight, _first_axis(node, x, shape), epsilon)


@aten("group_norm")
def group_norm(node: OpNode, x: Value, groups: int, weight: Any, bias: Any, epsilon: float) -> Value:
    return node.g.group_norm(x, groups, weight, bias, epsilon)


@aten("native_group_norm")
def native_group_norm(
    node: OpNode,
    x: Value,
    weight: Any,
    bias: Any,
    batch: Size,
    channels: Size,
    area: Size,
    groups: int,
    epsilon: float,
    *,
    dtype: DType | None = None,
) -> list[Value]:
    y = group_norm(node, x, groups, weight, bias, epsilon)
    if node.call.count < 2:
        return [y]
    rows = node.g.reshape(x, (batch, groups, channels // groups * area))
    return [y, *_statistics(node.g, rows, [2], False, epsilon, dtype or (weight or x).dtype)]


@aten("batch_norm native_batch_norm _native_batch_norm_legit instance_norm")
def batch_norm(
    node: OpNode, x: Value, weight: Any, bias: Any, mean: Any, variance: Any, own_statistics: bool, *rest: Any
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
    node: OpNode, x: Value, weight: Any, bias: Any, mean: Value, variance: Value, *rest: Any
) -> Any:
    return batch_norm(node, x, weight, bias, mean, variance, False, *rest)


@aten("_native_batch_norm_legit.no_stats")
def stateless_batch_norm(node: OpNode, x: Value, weight: Any, bias: Any, *rest: Any) -> Any:
    return batch_norm(node, x, weight, bias, None, None, *rest)


@aten("_native_batch_norm_legit_functional")
def training_batch_norm(
    node: OpNode,
    x: Value,
    weight: Any,
    bias: Any,
    mean: Value,
    variance: Value,
    trains: bool,
    *rest: Any,
    dtypes: Sequence[DType] = (),
) -> list[Value]:
    """After the usual three results come the running statistics, whose variance is the unbiased one. `dtypes`
    are those that tracing gave the results."""
    g, momentum, three = node.g, rest[0], replace(node, call=replace(node.call, count=3))
    results = [*batch_norm(three, x, weight, bias, mean, variance, False, *rest), mean, variance]
    if trains:
        wide, axes = g.coerce(x, x.dtype.wide), [0, *range(2, x.rank)]
        pairs = (mean, g.mean(wide, axes)), (variance, g.var(wide, axes, correction=1))
        results = [
            *batch_norm(three, x, weight, bias, None, None, True, *rest),
            *(new * momentum + g.coerce(old, wide.dtype) * (1 - momentum) for old, new in pairs),
        ]
    return list(map(g.coerce, results, dtypes or [x.dtype, *[mean.dtype] * 4]))


@aten("_batch_norm_with_update_functional")
def updating_batch_norm(node: OpNode, *operands: Any, dtypes: Sequence[DType] = ()) -> list[Value]:
    """The fourth result is scratch memory for a GPU."""
    x, weight, bias, mean, variance, *rest = operands
    dtypes = [*dtypes[:3], *dtypes[4:]]
    results = training_batch_norm(node, x, weight, bias, mean, variance, True, *rest, dtypes=dtypes)
    return [*results[:3], node.g.full([0], 0, DType.u8), *results[3:]]
