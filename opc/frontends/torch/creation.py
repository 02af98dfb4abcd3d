"""New tensors and conversions."""

from __future__ import annotations

from typing import Any

import numpy as np

from opc.dialect.value import Value
from opc.frontends.mapping import OpNode
from opc.frontends.torch.table import TABLE, Operand, aten, convert, default_float, fitted, result_type
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType


def _filling(node: OpNode) -> int:
    """An `empty` tensor may hold anything, so it holds zeros."""
    return int("ones" in node.call.op)


@aten("full")
def full(node: OpNode, shape: list[Size], value: Operand, dtype: DType | None) -> Value:
    dtype = dtype or result_type(value)
    # For a single float PyTorch takes a short way, on which a number may overflow.
    is_lenient = dtype.is_float and all(size == 1 for size in shape)
    return node.g.full(shape, convert(node.g, value, dtype) if is_lenient else fitted(node, value, dtype))


@aten("zeros ones empty.memory_format empty_strided empty_permuted")
def blank(node: OpNode, shape: list[Size], *layout: Any, dtype: DType | None) -> Value:
    return node.g.full(shape, _filling(node), dtype or default_float())


@aten("new_full")
def new_full(node: OpNode, x: Value, shape: list[Size], value: Operand, dtype: DType | None) -> Value:
    return full(node, shape, value, dtype or x.dtype)


@aten("new_zeros new_ones new_empty new_empty_strided")
def new_blank(node: OpNode, x: Value, shape: list[Size], *layout: Any, dtype: DType | None) -> Value:
    return node.g.full(shape, _filling(node), dtype or x.dtype)


@aten("full_like fill.Scalar|Tensor")
def full_like(node: OpNode, x: Value, value: Operand, dtype: DType | None = None) -> Value:
    return full(node, list(x.shape), value, dtype or x.dtype)


@aten("zeros_like ones_like empty_like zero")
def blank_like(node: OpNode, x: Value, dtype: DType | None = None) -> Value:
    return node.g.full(x.shape, _filling(node), dtype or x.dtype)


@aten("scalar_tensor")
def scalar_tensor(node: OpNode, value: Operand, dtype: DType | None) -> Value:
    return full(node, [], value, dtype or default_float())


@aten("arange.|start|start_step")
def arange(node: OpNode, *bounds: Operand, dtype: DType | None) -> Value:
    whole = [int(bound) if isinstance(bound, float) and bound.is_integer() else bound for bound in bounds]
    g, dtype = node.g, dtype or result_type(*bounds)
    if dtype.is_inexact or not any(isinstance(bound, float) for bound in whole):
        return g.arange(*whole, dtype=dtype)
    # An integer range truncates its bounds, but only in i64 does that change its length.
    cut = [int(bound) if isinstance(bound, float) else bound for bound in whole]
    start, _, step, *_ = [*cut, 1] if len(cut) > 1 else [0, *cut, 1]
    return g.cast(g.iota(g.arange(*cut if dtype is DType.i64 else whole).shape) * step + start, dtype)


@aten("linspace.|Tensor_Scalar|Scalar_Tensor|Tensor_Tensor")
@aten("logspace.|Tensor_Scalar|Scalar_Tensor|Tensor_Tensor")
def spaced(node: OpNode, *arguments: Operand, dtype: DType | None) -> Any:
    op = node.call.op.split(".")[1]
    for end in arguments[:2] if op == "linspace" and arguments[2] != 0 else ():
        fitted(node, end, dtype or default_float())
    return node.g.apply(op, *arguments, dtype=dtype or default_float(), convention="torch")


@aten("eye.|m")
def eye(node: OpNode, rows: Size, columns: Size | None = None, *, dtype: DType | None) -> Value:
    g, shape = node.g, (rows, rows if columns is None else columns)
    return g.cast(g.equal(g.iota(shape, 0), g.iota(shape, 1)), dtype or default_float())


@TABLE.rule("prims.convert_element_type")
@aten("_to_copy to.dtype|dtype_layout|device")
def to(node: OpNode, x: Operand, dtype: DType | None) -> Operand:
    return x if dtype is None else convert(node.g, x, dtype)


@aten("type_as to.other")
def type_as(node: OpNode, x: Value, other: Value) -> Value:
    return convert(node.g, x, other.dtype)


@aten("view.dtype")
def view_as_type(node: OpNode, x: Value, dtype: DType) -> Value:
    if dtype.itemsize != x.dtype.itemsize:
        node.refuse(f"{x.dtype} and {dtype} differ in width")
    if dtype.is_bool and not x.dtype.is_bool:
        node.g.check(node.g.cast(x, DType.u8) <= 1, "a byte that is viewed as bool must be 0 or 1")
    return (
        node.g.coerce(x, dtype)
        if dtype in (x.dtype, DType.bool) or x.dtype.is_bool
        else node.g.bitcast(x, dtype)
    )


@aten("copy")
def copy(node: OpNode, x: Value, source: Operand) -> Value:
    return node.g.broadcast_to(convert(node.g, source, x.dtype), x.shape)


@aten("alias clone contiguous detach detach_ lift_fresh lift_fresh_copy positive resolve_conj resolve_neg")
def identity(node: OpNode, x: Value) -> Value:
    return x


@aten("tril_indices triu_indices")
def triangle_indices(node: OpNode, rows: Size, columns: Size, offset: Size, dtype: DType | None) -> Value:
    if not (isinstance(rows, int) and isinstance(columns, int) and isinstance(offset, int)):
        node.refuse("the size of the matrix is dynamic", "export it with a fixed size")
    indices = np.tril_indices if node.call.op == "aten.tril_indices" else np.triu_indices
    return node.g.constant(np.array(indices(rows, offset, columns), (dtype or DType.i64).dtype))
