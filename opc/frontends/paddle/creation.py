"""New tensors, and sizes."""

from __future__ import annotations

from typing import Any

import numpy as np

from opc.dialect.ops.slicing import with_size
from opc.dialect.value import Value
from opc.frontends.mapping import Node
from opc.frontends.paddle.table import (
    IntArray,
    Scalar,
    Whole,
    constant,
    element_type,
    number,
    op,
    scalar,
    size,
)
from opc.shapes.dtypes import DType


@op("full empty")
def full(node: Node, shape: IntArray, value: Scalar = 0.0, dtype: str = "float32") -> Value:
    found, type = number(node, value), element_type(dtype)
    if isinstance(found, Value):
        return node.g.broadcast_to(node.g.coerce(found, type), shape)
    return constant(node.g, shape, found, type)


@op("full_with_tensor")
def full_with_tensor(node: Node, value: Value, shape: IntArray, dtype: str = "float32") -> Value:
    return full(node, shape, value, dtype)


@op("full_like empty_like")
def full_like(node: Node, x: Value, value: Scalar = 0.0, dtype: str | None = None) -> Value:
    return node.g.full(x.shape, scalar(node, value, element_type(dtype, x.dtype)))


@op("full_batch_size_like")
def full_batch_size_like(
    node: Node,
    x: Value,
    shape: list[int],
    dtype: str,
    value: float,
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
) -> Value:
    batch = x.shape[node.axis(input_dim_idx, x.rank)]
    target = with_size(tuple(shape), node.axis(output_dim_idx, len(shape)), batch)
    return constant(node.g, target, value, element_type(dtype))


@op("full_int_array")
def full_int_array(node: Node, value: list[int], dtype: str = "int64") -> Value:
    return node.g.constant(value, element_type(dtype))


@op("assign_value")
def assign_value(
    node: Node, output: Value | None = None, *, shape: list[int], dtype: str, values: list[float]
) -> Value:
    """Integers too are stored as floats."""
    return node.g.constant(np.array(values, np.float64), element_type(dtype), shape)


@op("assign share_data memcpy memcpy_d2h memcpy_h2d")
def identity(node: Node, x: Value, dst_place_type: int = 0) -> Value:
    return x


@op("arange")
def arange(node: Node, start: Scalar, end: Scalar, step: Scalar, dtype: str) -> Value:
    return node.g.arange(*(_whole(node, bound) for bound in (start, end, step)), element_type(dtype))


def _whole(node: Node, bound: Scalar) -> Any:
    """Paddle converts a bound to floating point, and so hides that the length is a size."""
    made = node.g.producer(bound) if isinstance(bound, Value) else None
    if made and made.name == "cast" and made.tensors[0].dtype.is_integer and made.out_dtype.is_float:
        return made.tensors[0]
    found = number(node, bound)
    return int(found) if isinstance(found, float) and found.is_integer() and abs(found) < 2**53 else found


@op("linspace")
def linspace(node: Node, start: Scalar, stop: Scalar, count: Whole, dtype: str = "float32") -> Value:
    ends = number(node, start), number(node, stop)
    return node.g.linspace(*ends, size(node, count), element_type(dtype), "paddle")


@op("logspace")
def logspace(
    node: Node, start: Scalar, stop: Scalar, num: Whole, base: Scalar, dtype: str = "float32"
) -> Value:
    ends = number(node, start), number(node, stop)
    return node.g.logspace(*ends, size(node, num), number(node, base), element_type(dtype), "paddle")


@op("eye")
def eye(node: Node, num_rows: Whole, num_columns: Whole = -1, dtype: str = "float32") -> Value:
    g, rows, columns = node.g, size(node, num_rows), size(node, num_columns)
    shape = rows, rows if columns == -1 else columns
    return g.cast(g.equal(g.iota(shape, 0), g.iota(shape, 1)), element_type(dtype))


@op("shape shape64")
def shape(node: Node, x: Value) -> Value:
    return node.g.coerce(node.g.shape_of(x), DType.i32 if node.call.op == "shape" else DType.i64)


@op("numel")
def element_count(node: Node, x: Value) -> Value:
    return node.g.full((), x.size, DType.i64)
