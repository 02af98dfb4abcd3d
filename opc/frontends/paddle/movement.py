"""Reshaping, splitting, joining and padding."""

from __future__ import annotations

from typing import Any

from opc.dialect.ops.slicing import with_size
from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, idioms
from opc.frontends.paddle.table import (
    IntArray,
    Scalar,
    Whole,
    channels_first,
    integer,
    op,
    require_choice,
    scalar,
    size,
    sizes,
)
from opc.shapes import dims
from opc.shapes.dtypes import DType

_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


@op("reshape expand")
def reshape(node: OpNode, x: Value, shape: IntArray) -> Any:
    # Only `paddle.expand` itself skips an empty target. The op refuses it.
    if node.call.op == "expand" and (shape.size == 0 if isinstance(shape, Value) else not shape):
        node.require(x.rank == 0, "rank", f"the target has 0 dims, but the input has {x.rank}")
    return node.g.apply(node.call.op, x, shape, convention="paddle")


@op("expand_as")
def expand_as(node: OpNode, x: Value, y: Value | None = None, target_shape: list[int] | None = None) -> Value:
    return node.g.expand(x, target_shape if y is None else y.shape, convention="paddle")


@op("tile")
def tile(node: OpNode, x: Value, repeat_times: IntArray) -> Value:
    return node.g.tile(x, repeat_times, convention="paddle")


@op("squeeze unsqueeze")
def squeeze(node: OpNode, x: Value, axis: IntArray) -> Any:
    return node.g.apply(node.call.op, x, axis, convention="paddle")


@op("broadcast_tensors")
def broadcast_tensors(node: OpNode, input: list[Value]) -> Any:
    return node.g.broadcast_arrays(input, convention="paddle")


@op("flatten")
def flatten(node: OpNode, x: Value, start_axis: int = 1, stop_axis: int = 1) -> Value:
    return idioms.flatten(node, x, start_axis, stop_axis)


@op("transpose")
def transpose(node: OpNode, x: Value, perm: list[int]) -> Value:
    return node.g.transpose(x, perm)


@op("flip")
def flip(node: OpNode, x: Value, axis: list[int]) -> Value:
    return node.g.reverse(x, axis)


@op("roll")
def roll(node: OpNode, x: Value, shifts: IntArray, axis: list[int]) -> Value:
    return idioms.roll(node, x, sizes(shifts), axis)


@op("tril triu")
def triangle(node: OpNode, x: Value, diagonal: int = 0) -> Value:
    return idioms.triangle(node, x, diagonal, node.call.op == "triu")


@op("concat")
def concat(node: OpNode, x: list[Value], axis: Whole = 0) -> Value:
    return node.g.concat(x, integer(node, axis), convention="paddle")


@op("stack")
def stack(node: OpNode, x: list[Value], axis: int = 0) -> Value:
    node.same_dtype(*x)
    return node.g.stack(x, axis)


@op("meshgrid")
def meshgrid(node: OpNode, inputs: list[Value]) -> list[Value]:
    g, shape = node.g, tuple(x.size for x in inputs)
    return [
        g.broadcast_to(g.reshape(x, with_size((1,) * len(shape), k, x.size)), shape)
        for k, x in enumerate(inputs)
    ]


@op("split")
def split(node: OpNode, x: Value, sections: IntArray, axis: Whole) -> list[Value]:
    along, parts = node.axis(integer(node, axis), x.rank), sizes(sections)
    node.require(parts.count(-1) < 2, "inferred-dim", "only one section can be -1")
    rest = x.shape[along] - dims.total(part for part in parts if part != -1)
    return idioms.split(node, x, along, [rest if part == -1 else part for part in parts])


@op("split_with_num")
def split_evenly(node: OpNode, x: Value, axis: Whole, num: int) -> list[Value]:
    along = node.axis(integer(node, axis), x.rank)
    node.require(num == node.call.count > 0, "argument", f"it has {node.call.count} results, not {num}")
    return idioms.split(node, x, along, [x.shape[along] // num] * num)


@op("unbind unstack")
def unstack(node: OpNode, x: Value, axis: int = 0, num: int = 0) -> list[Value]:
    return idioms.unstack(node, x, node.axis(axis, x.rank), node.call.count)


@op("repeat_interleave")
def repeat_interleave(node: OpNode, x: Value, repeats: Whole, axis: int = 0, output_size: int = -1) -> Value:
    return idioms.repeat_each(node.g, x, node.axis(axis, x.rank), size(node, repeats))


@op("pad")
def pad(node: OpNode, x: Value, pad_value: Scalar = 0.0, *, paddings: list[int]) -> Value:
    return node.g.pad(x, paddings[::2], paddings[1::2], scalar(node, pad_value, x.dtype))


@op("pad3d")
def pad3d(
    node: OpNode,
    x: Value,
    paddings: IntArray,
    mode: str = "constant",
    pad_value: float = 0.0,
    data_format: str = "NCDHW",
) -> Value:
    require_choice(node, "mode", mode, *_PAD_MODES)
    amounts, axes = sizes(paddings), (4, 3, 2) if data_format == "NCDHW" else (3, 2, 1)
    return node.g.pad(
        x, amounts[::2], amounts[1::2], scalar(node, pad_value, x.dtype), _PAD_MODES[mode], axes=axes
    )


@op("pixel_shuffle")
def pixel_shuffle(node: OpNode, x: Value, upscale_factor: int = 1, data_format: str = "NCHW") -> Value:
    node.require(x.rank == 4 and upscale_factor > 0, "argument", "it needs rank 4 and a positive factor")
    return channels_first(node, x, data_format, lambda v: idioms.pixel_shuffle(node.g, v, upscale_factor))


@op("pixel_unshuffle")
def pixel_unshuffle(node: OpNode, x: Value, downscale_factor: int = 1, data_format: str = "NCHW") -> Value:
    node.require(x.rank == 4 and downscale_factor > 0, "argument", "it needs rank 4 and a positive factor")
    return channels_first(node, x, data_format, lambda v: idioms.pixel_unshuffle(node.g, v, downscale_factor))


@op("channel_shuffle")
def channel_shuffle(node: OpNode, x: Value, groups: int, data_format: str = "NCHW") -> Value:
    g = node.g
    node.require(x.rank == 4 and groups > 0, "argument", "it needs rank 4 and at least one group")

    def shuffled(x: Value) -> Value:
        grouped = g.reshape(x, (x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]))
        return g.reshape(idioms.swap_axes(g, grouped, 1, 2), x.shape)

    return channels_first(node, x, data_format, shuffled)


@op("diagonal")
def diagonal(node: OpNode, x: Value, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    return idioms.diagonal(node, x, offset, axis1, axis2)


@op("diag")
def diag(node: OpNode, x: Value, offset: int = 0, padding_value: float = 0.0) -> Value:
    g = node.g
    node.require(x.rank <= 2, "rank", f"it needs a vector or a matrix, not {x}")
    if x.rank == 2:
        return diagonal(node, x, offset)
    columns = g.pad(g.reshape(x, [x.size]), [max(offset, 0)], [max(-offset, 0)])
    is_on = idioms.eye(g, columns.shape * 2, DType.bool, offset)
    return g.where(is_on, columns, scalar(node, padding_value, x.dtype))
