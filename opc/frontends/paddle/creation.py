"""New tensors, and sizes."""

from __future__ import annotations

import numpy as np

from opc.dialect.ops.creation import number_as
from opc.dialect.ops.slicing import with_size
from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, idioms
from opc.frontends.mapping.folding import settled
from opc.frontends.paddle.table import (
    IntArray,
    Scalar,
    Whole,
    constant,
    converted,
    element_type,
    number,
    op,
    scalar,
    size,
)
from opc.shapes.dtypes import DType


@op("full empty")
def full(node: OpNode, shape: IntArray, value: Scalar = 0.0, dtype: str = "float32") -> Value:
    found, type = number(node, value), element_type(dtype)
    if isinstance(found, Value):
        return node.g.broadcast_to(converted(node.g, found, type), shape)
    return constant(node.g, shape, found, type)


@op("full_")
def refill(
    node: OpNode, output: Value, shape: IntArray, value: Scalar = 0.0, dtype: str = "float32"
) -> Value:
    return full(node, shape, value, dtype)


@op("full_with_tensor")
def full_with_tensor(node: OpNode, value: Value, shape: IntArray, dtype: str = "float32") -> Value:
    return full(node, shape, value, dtype)


@op("full_like empty_like")
def full_like(node: OpNode, x: Value, value: Scalar = 0.0, dtype: str | None = None) -> Value:
    return node.g.full(x.shape, scalar(node, value, element_type(dtype, x.dtype)))


@op("full_batch_size_like")
def full_batch_size_like(
    node: OpNode,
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
def full_int_array(node: OpNode, value: list[int], dtype: str = "int64") -> Value:
    return node.g.constant(value, element_type(dtype))


@op("assign_value")
def assign_value(
    node: OpNode, output: Value | None = None, *, shape: list[int], dtype: str, values: list[float]
) -> Value:
    """Integers too are stored as floats."""
    return node.g.constant(np.array(values, np.float64), element_type(dtype), shape)


@op("assign share_data memcpy memcpy_d2h memcpy_h2d")
def identity(node: OpNode, x: Value, dst_place_type: int = 0) -> Value:
    return x


@op("assign_out")
def assign_out(node: OpNode, x: Value, output: Value) -> Value:
    return x


@op("assert")
def assertion(node: OpNode, cond: Value, data: list[Value] | None = None, summarize: int = -1) -> list[Value]:
    node.g.check(cond, "the condition of Paddle's assert must hold")
    return []


@op("arange")
def arange(node: OpNode, start: Scalar, end: Scalar, step: Scalar, dtype: str) -> Value:
    """Paddle converts the bounds to the result's type, and then counts the elements in that type."""
    g, type = node.g, element_type(dtype)
    bounds = [_whole(node, bound, type) for bound in (start, end, step)]
    if all(bound is not None for bound in bounds):
        return g.arange(*bounds, type)
    node.require(number(node, step) != 0, "step", "the step cannot be 0")
    first, last, stride = (scalar(node, bound, type.wide) for bound in (start, end, step))
    count = settled(g, g.cast(g.ceil((last - first) / stride), DType.i64))
    return g.coerce(first + g.arange(0, count, 1, type.wide) * stride, type)


def _whole(node: OpNode, bound: Scalar, dtype: DType) -> Value | int | None:
    """The bound as an integer, if it is one in `dtype`. That keeps the length a size."""
    made = node.g.producer(bound) if isinstance(bound, Value) else None
    if made and made.name == "cast" and made.tensors[0].dtype.is_integer and made.out_dtype.is_float:
        return made.tensors[0]
    found = number(node, bound)
    if isinstance(found, Value):
        return None if found.dtype.is_float and dtype.is_float else node.g.coerce(found, DType.i64)
    if not dtype.is_float:
        node.require(abs(found) < 2**63, "argument", f"{found} cannot be a bound in {dtype}")
        return int(found)
    found = number_as(found, dtype.wide).item()
    return int(found) if abs(found) < 2**53 and found == int(found) else None


@op("linspace")
def linspace(node: OpNode, start: Scalar, stop: Scalar, count: Whole, dtype: str = "float32") -> Value:
    ends = number(node, start), number(node, stop)
    return node.g.linspace(*ends, size(node, count), element_type(dtype), "paddle")


@op("logspace")
def logspace(
    node: OpNode, start: Scalar, stop: Scalar, num: Whole, base: Scalar, dtype: str = "float32"
) -> Value:
    ends = number(node, start), number(node, stop)
    return node.g.logspace(*ends, size(node, num), number(node, base), element_type(dtype), "paddle")


@op("eye")
def eye(node: OpNode, num_rows: Whole, num_columns: Whole = -1, dtype: str = "float32") -> Value:
    rows, columns = size(node, num_rows), size(node, num_columns)
    return idioms.eye(node.g, (rows, rows if columns == -1 else columns), element_type(dtype))


@op("shape shape64")
def shape(node: OpNode, x: Value) -> Value:
    return node.g.coerce(node.g.shape_of(x), DType.i32 if node.call.op == "shape" else DType.i64)


@op("numel")
def element_count(node: OpNode, x: Value) -> Value:
    return node.g.full((), x.size, DType.i64)
