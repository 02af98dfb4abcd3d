"""The backward ops that PyTorch does not decompose. Most are opc's gradient of the forward op's rule."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opc.dialect.ops.slicing import narrow
from opc.dialect.value import Unknown, Value
from opc.frontends.mapping import Call, OpNode, idioms
from opc.frontends.torch.table import TABLE, aten
from opc.frontends.torch.windowed import convolution, for_each_axis, for_ranks, spatial_rank
from opc.passes.gradient import pull_back
from opc.shapes.dims import Size


def _pulled_back(
    node: OpNode, op: str, dz: Value, inputs: Sequence[Value], *rest: Any, **named: Any
) -> list[Value]:
    """The gradients of the leading operands of `op`. The forward op that this builds is dead."""
    g = node.g
    if g.block is None:
        raise Unknown
    # One tensor may be several operands, each with a gradient of its own.
    inputs = [g.cast(x, x.dtype) for x in inputs]
    z = TABLE.rules[op][0].apply(OpNode(g, Call(op, [*inputs, *rest], named)))[0]
    return pull_back(g, [(z, g.reshape(dz, z.shape))], inputs)


def _forward_op(node: OpNode) -> str:
    return node.call.op.replace("_backward", "")


@aten(for_ranks("avg_pool#d_backward", "23") + " " + for_ranks("replication_pad#d_backward"))
def of_operand(node: OpNode, dz: Value, x: Value, *rest: Any) -> list[Value]:
    return _pulled_back(node, _forward_op(node), dz, [x], *rest)


@aten(for_ranks("_adaptive_avg_pool#d_backward", "23"))
def of_adaptive_pool(node: OpNode, dz: Value, x: Value) -> list[Value]:
    return of_operand(node, dz, x, list(dz.shape[-spatial_rank(node) :]))


@aten(for_ranks("upsample_nearest#d_backward _upsample_nearest_exact#d_backward"))
@aten("upsample_linear1d_backward upsample_bilinear2d_backward upsample_trilinear3d_backward")
@aten("upsample_bicubic2d_backward _upsample_bilinear2d_aa_backward _upsample_bicubic2d_aa_backward")
def of_upsampling(node: OpNode, dz: Value, shape: list[Size], source: list[Size], *rest: Any) -> list[Value]:
    return of_operand(node, dz, node.g.full(source, 0, dz.dtype), shape, *rest)


@aten(for_ranks("grid_sampler_#d_backward", "23"))
def of_grid_sampling(node: OpNode, dz: Value, x: Value, grid: Value, *rest: Any) -> list[Value]:
    return _pulled_back(node, _forward_op(node), dz, [x, grid], *rest[:-1])


@aten("_scaled_dot_product_flash_attention_for_cpu_backward")
def of_attention(
    node: OpNode,
    dz: Value,
    query: Value,
    key: Value,
    value: Value,
    z: Value,
    totals: Value,
    *rest: Any,
    **named: Any,
) -> list[Value]:
    return _pulled_back(node, _forward_op(node), dz, [query, key, value], *rest, **named)


@aten(for_ranks("max_pool#d_with_indices_backward adaptive_max_pool#d_backward", "23"))
def of_max_pool(node: OpNode, dz: Value, x: Value, *rest: Any) -> Value:
    return idioms.placed_in_planes(node.g, dz, rest[-1], x.shape, spatial_rank(node), "sum")


def _filter_gradient(
    node: OpNode, x: Value, dz: Value, weight: Value, groups: int, **moves: list[int]
) -> Value:
    """A convolution that sums over the batch, with `dz` as its filter, and strides and dilations swapped."""
    g, (batch, _, *space), depth = node.g, x.shape, weight.shape[1]
    x = idioms.swap_axes(g, g.reshape(x, (batch, groups, depth, *space)), 0, 2)
    x = g.reshape(x, (depth, groups * batch, *space))
    dw = g.conv(
        x, idioms.swap_axes(g, dz, 0, 1), None, moves["dilations"], moves["padding"], moves["strides"], groups
    )
    for axis in range(2, dw.rank):
        dw = narrow(g, dw, axis, 0, weight.shape[axis])
    return idioms.swap_axes(g, dw, 0, 1)


def _input_gradient(
    node: OpNode, x: Value, dz: Value, weight: Value, groups: int, **moves: list[int]
) -> Value:
    g, (outputs, depth, *window), strides, padding = node.g, weight.shape, moves["strides"], moves["padding"]
    reaches = [(width - 1) * dilation for width, dilation in zip(window, moves["dilations"])]
    if set(strides) == {1}:
        # With the filters turned round it is a convolution again, which needs no buffer of patches.
        turned = idioms.swap_axes(g, g.reshape(weight, (groups, outputs // groups, depth, *window)), 1, 2)
        turned = g.reverse(g.reshape(turned, (groups * depth, outputs // groups, *window)), range(2, x.rank))
        margins = [reach - low for reach, low in zip(reaches, padding)]
        return g.conv(dz, turned, None, strides, margins, moves["dilations"], groups)
    axes = zip(dz.shape[2:], strides, reaches, padding, x.shape[2:])
    highs = [(count - 1) * stride + reach + 1 - low - size for count, stride, reach, low, size in axes]
    return g.conv_transpose(dz, weight, None, strides, [*padding, *highs], moves["dilations"], groups)


@aten("convolution_backward")
def of_convolution(
    node: OpNode,
    dz: Value,
    x: Value,
    weight: Value,
    bias_shape: Any,
    strides: list[int],
    padding: list[int],
    dilations: list[int],
    is_transposed: bool,
    output_padding: list[int],
    groups: int,
    wanted: list[bool],
) -> list[Value]:
    strides, padding, dilations = (for_each_axis(each, x.rank - 2) for each in (strides, padding, dilations))
    moves = {"strides": strides, "padding": padding, "dilations": dilations}
    db = node.g.sum(dz, [0, *range(2, dz.rank)])
    if not is_transposed:
        return [
            *(part(node, x, dz, weight, groups, **moves) for part in (_input_gradient, _filter_gradient)),
            db,
        ]
    dx = convolution(node, dz, weight, None, strides, padding, dilations, False, 0, groups)
    dx = node.g.strided(dx, [0] * x.rank, x.shape, [1] * x.rank)
    return [dx, _filter_gradient(node, dz, x, weight, groups, **moves), db]
