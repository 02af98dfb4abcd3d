"""Constants, and the ops that rearrange whole tensors."""

from __future__ import annotations

import cmath
from collections.abc import Sequence

from opc.dialect.builder import Builder
from opc.dialect.ops.slicing import with_size
from opc.dialect.value import Value
from opc.frontends.stablehlo.literals import Dense
from opc.frontends.stablehlo.shaping import arrange, reshape, stretch, transpose
from opc.frontends.stablehlo.table import rule
from opc.frontends.stablehlo.walker import HloNode
from opc.shapes import logic
from opc.shapes.dims import Shape, Size
from opc.shapes.dtypes import DType, convert


@rule("stablehlo.constant")
def constant(node: HloNode) -> Value:
    g, literal = node.g, node.attribute("value", Dense)
    elements, shape, dtype = literal.elements, literal.shape, literal.dtype
    if 0 in shape:
        return g.full(shape, False, dtype)
    if elements.size > 1:
        return g.constant(elements.reshape(shape))
    number = convert(elements, dtype.wide).item()
    # As a number, a NaN would lose its sign and payload.
    return (
        stretch(g, g.constant(elements.reshape(())), shape)
        if cmath.isnan(number)
        else g.full(shape, number, dtype)
    )


def _output_shape(node: HloNode, shape: Value) -> Shape:
    sizes = node.elements(shape, "the output shape")
    for size in sizes:
        node.require(logic.at_least(size, 0), "negative-size", f"a size cannot be negative, but is {size}")
    return tuple(map(logic.as_size, sizes))


def _iota(node: HloNode, shape: Shape) -> Value:
    return node.g.iota(shape, node.dimension("iota_dimension", len(shape)), node.result.dtype)


@rule("stablehlo.iota")
def iota(node: HloNode) -> Value:
    return _iota(node, node.result_shape)


@rule("stablehlo.dynamic_iota")
def dynamic_iota(node: HloNode, shape: Value) -> Value:
    return _iota(node, _output_shape(node, shape))


@rule("stablehlo.get_dimension_size")
def get_dimension_size(node: HloNode, x: Value) -> Value:
    return node.g.full((), x.shape[node.dimension("dimension", x.rank)], DType.i32)


def _broadcast(node: HloNode, x: Value, shape: Shape) -> Value:
    g, axes = node.g, node.axes("broadcast_dimensions", len(shape), x.rank)
    for source, (size, axis) in enumerate(zip(x.shape, axes)):
        message = f"dim {source} of the operand is {size}, so it must be 1 or the result's {shape[axis]}"
        node.require(logic.stretches(size, shape[axis]), "broadcast", message)
    if (number := g.splat_of(x)) is not None and not cmath.isnan(number):
        return g.full(shape, number, x.dtype)
    sizes = dict(zip(axes, x.shape))
    aligned = [sizes.get(axis, 1) for axis in range(min(axes, default=len(shape)), len(shape))]
    return stretch(g, reshape(g, arrange(g, x, axes), aligned), shape)


@rule("stablehlo.broadcast_in_dim")
def broadcast_in_dim(node: HloNode, x: Value) -> Value:
    return _broadcast(node, x, node.result_shape)


@rule("stablehlo.dynamic_broadcast_in_dim")
def dynamic_broadcast_in_dim(node: HloNode, x: Value, shape: Value) -> Value:
    return _broadcast(node, x, _output_shape(node, shape))


@rule("stablehlo.broadcast")
def broadcast(node: HloNode, x: Value) -> Value:
    return stretch(node.g, x, (*node.numbers("broadcast_sizes"), *x.shape))


@rule("stablehlo.reshape")
def static_reshape(node: HloNode, x: Value) -> Value:
    return reshape(node.g, x, node.result_shape)


@rule("stablehlo.dynamic_reshape")
def dynamic_reshape(node: HloNode, x: Value, shape: Value) -> Value:
    return reshape(node.g, x, _output_shape(node, shape))


@rule("stablehlo.transpose")
def permute(node: HloNode, x: Value) -> Value:
    return transpose(node.g, x, node.axes("permutation", x.rank, x.rank))


@rule("stablehlo.reverse")
def reverse(node: HloNode, x: Value) -> Value:
    return node.g.reverse(x, node.axes("dimensions", x.rank))


@rule("stablehlo.concatenate")
def concatenate(node: HloNode, first: Value, *others: Value) -> Value:
    node.same_dtype(first, *others)
    axis = node.dimension("dimension", first.rank)
    node.require(all(x.rank == first.rank for x in others), "rank", "the operands need one rank")
    what = f"the shapes of the operands, but for dim {axis},"
    parts = [node.conform(x, with_size(first.shape, axis, x.shape[axis]), what) for x in others]
    return node.g.concat([first, *parts], axis) if parts else first


def padded(
    g: Builder,
    x: Value,
    value: Value | int,
    low: Sequence[Size],
    high: Sequence[Size],
    interior: Sequence[int],
) -> Value:
    if all(amount == 0 for amount in (*low, *high, *interior)):
        return x
    return g.pad(x, low, high, value, interior=interior if any(interior) else None)


def _pad(
    node: HloNode, x: Value, value: Value, low: Sequence[Size], high: Sequence[Size], interior: Sequence[Size]
) -> Value:
    node.same_dtype(x, value)
    node.require(value.rank == 0, "rank", f"the padding value must have rank 0, but is {value}")
    return padded(node.g, x, value, low, high, node.constants(interior, "interior padding"))


@rule("stablehlo.pad")
def pad(node: HloNode, x: Value, value: Value) -> Value:
    names = ("edge_padding_low", "edge_padding_high", "interior_padding")
    return _pad(node, x, value, *(node.numbers(name, x.rank) for name in names))


@rule("stablehlo.dynamic_pad")
def dynamic_pad(node: HloNode, x: Value, value: Value, low: Value, high: Value, interior: Value) -> Value:
    return _pad(
        node, x, value, *(node.elements(amounts, "the padding", x.rank) for amounts in (low, high, interior))
    )
