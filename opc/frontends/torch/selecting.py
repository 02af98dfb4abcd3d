"""Ops whose result has a size that depends on data."""

from __future__ import annotations

from typing import Any

from opc.dialect.ops.slicing import narrow
from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, idioms
from opc.frontends.torch.table import TABLE, aten
from opc.shapes import dims
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType


@aten("nonzero argwhere")
def nonzero(node: OpNode, x: Value) -> Value:
    return node.g.nonzero(x)


@aten("nonzero_numpy where")
def nonzero_columns(node: OpNode, x: Value) -> list[Value]:
    return idioms.true_indices(node, x if x.rank else node.g.reshape(x, [1]))


@aten("nonzero_static")
def nonzero_static(node: OpNode, x: Value, *, size: Size, fill_value: int) -> Value:
    rows = node.g.nonzero(x)
    return narrow(node.g, node.g.pad(rows, [0], [size], fill_value, axes=[0]), 0, 0, size)


@aten("masked_select")
def masked_select(node: OpNode, x: Value, mask: Value) -> Value:
    return idioms.masked_select(node.g, x, mask)


def _unique(node: OpNode, x: Value, dim: int | None, inverts: bool, counts: bool) -> list[Value]:
    """A result that is not asked for is empty, unless there is a `dim`."""
    g = node.g
    values, _, inverse, numbers = g.apply("unique", x, dim, consecutive="consecutive" in node.call.op)
    if dim is not None:
        return [values, inverse, numbers]
    nothing = g.full([0], 0)
    return [values, g.reshape(inverse, x.shape) if inverts else nothing, numbers if counts else nothing]


@aten("_unique _unique2")
def unique(node: OpNode, x: Value, is_sorted: bool, inverts: bool, counts: bool = False) -> list[Value]:
    return _unique(node, x, None, inverts, counts)


@aten("unique_dim unique_dim_consecutive")
def unique_slices(node: OpNode, x: Value, dim: int, *flags: bool) -> list[Value]:
    return _unique(node, x, dim, True, True)


@aten("unique_consecutive")
def unique_neighbours(node: OpNode, x: Value, inverts: bool, counts: bool, dim: int | None) -> list[Value]:
    return _unique(node, x, dim, inverts, counts)


@aten("repeat_interleave.self_Tensor")
def repeat(node: OpNode, x: Value, counts: Value, dim: int | None, *, output_size: Size | None) -> Value:
    return node.g.repeat(x, counts, dim, output_size)


@aten("repeat_interleave.Tensor")
def repeat_indices(node: OpNode, counts: Value, *, output_size: Size | None) -> Value:
    return node.g.repeat(node.g.iota([counts.size], 0, counts.dtype), counts, 0, output_size)


@aten("bincount")
def bincount(node: OpNode, x: Value, weights: Value | None, length: Size) -> Value:
    weights = weights and node.g.coerce(weights, DType.f32 if weights.dtype is DType.f32 else DType.f64)
    return node.g.bincount(x, weights, dims.maximum(length, 0))


@TABLE.rule("torchvision.nms")
def suppress(node: OpNode, boxes: Value, scores: Value, threshold: Any) -> Value:
    g = node.g
    rows = g.non_max_suppression(g.unsqueeze(boxes, 0), g.unsqueeze(scores, [0, 1]), threshold)
    return g.squeeze(narrow(g, rows, 1, 2, 1), 1)
