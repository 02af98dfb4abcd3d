"""Ops whose result has a size that depends on data."""

from __future__ import annotations

from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, idioms
from opc.frontends.paddle.table import UNSET, Whole, element_type, op, size
from opc.shapes import dims
from opc.shapes.dtypes import DType


@op("nonzero")
def nonzero(node: OpNode, condition: Value) -> Value:
    return node.g.nonzero(condition)


@op("masked_select")
def masked_select(node: OpNode, x: Value, mask: Value) -> Value:
    return idioms.masked_select(node.g, x, mask)


@op("unique")
def unique(
    node: OpNode,
    x: Value,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: list[int] | None = None,
    dtype: str = "int64",
    is_sorted: bool = True,
) -> list[Value]:
    g, is_consecutive = node.g, "consecutive" in node.call.op
    values, *others = g.apply("unique", x, axis[0] if axis else None, is_sorted, is_consecutive)
    wanted = return_index, return_inverse or not is_sorted, return_counts
    return [
        values,
        *(g.coerce(y, element_type(dtype)) if is_wanted else UNSET for y, is_wanted in zip(others, wanted)),
    ]


@op("unique_consecutive")
def unique_neighbours(
    node: OpNode,
    x: Value,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: list[int] | None = None,
    dtype: str = "int64",
) -> list[Value]:
    values, _, inverse, counts = unique(node, x, False, return_inverse, return_counts, axis, dtype)
    return [values, inverse, counts]


@op("repeat_interleave_with_tensor_index")
def repeat(node: OpNode, x: Value, repeats: Value, axis: int = 0, output_size: int = -1) -> Value:
    return node.g.repeat(x, repeats, axis, output_size if output_size > 0 else None)


@op("bincount")
def bincount(node: OpNode, x: Value, weights: Value | None = None, minlength: Whole = 0) -> Value:
    weights = weights and node.g.coerce(weights, DType.f32 if weights.dtype is DType.f32 else DType.f64)
    return node.g.bincount(x, weights, size(node, minlength))


@op("sequence_mask")
def sequence_mask(node: OpNode, x: Value, max_len: Whole = -1, out_dtype: str = "int64") -> Value:
    g, length = node.g, size(node, max_len)
    if isinstance(length, int) and length < 0:
        length = g.read(g.maximum(g.reduce(g.coerce(x, DType.i64), "max"), 0), "longest0", dims.MAX_SIZE)
    return g.cast(g.iota([length]) < g.unsqueeze(x, -1), element_type(out_dtype))
