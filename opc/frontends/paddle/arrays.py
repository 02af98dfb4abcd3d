"""Tensor arrays, which Python's lists become."""

from __future__ import annotations

from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, sequences
from opc.frontends.mapping.sequences import Listed, Packed, TensorList
from opc.frontends.paddle.table import IntArray, op, sizes
from opc.shapes.dtypes import DType


@op("create_array")
def create(node: OpNode, dtype: str = "float32") -> TensorList:
    return Listed()


@op("assign_array")
def copy(node: OpNode, array: TensorList) -> TensorList:
    return array


@op("array_length")
def length(node: OpNode, array: TensorList) -> Value:
    return node.g.full([1], array.count, DType.i64)


@op("array_write")
def write(node: OpNode, array: TensorList, x: Value, i: Value) -> TensorList:
    return sequences.written(node.g, array, x, i)


@op("array_read")
def read(node: OpNode, array: TensorList, i: Value) -> Value:
    return sequences.element(node.g, array, i)


@op("slice_array_dense")
def pick(node: OpNode, array: TensorList, starts: IntArray) -> Value:
    node.require(len(places := sizes(starts)) == 1, "argument", "it needs one position")
    return sequences.element(node.g, array, node.g.full((), places[0], DType.i64))


@op("slice_array")
def part(node: OpNode, array: TensorList, starts: IntArray, ends: IntArray) -> TensorList:
    first, end = sizes(starts), sizes(ends)
    node.require(len(first) == len(end) == 1, "argument", "it needs one start and one end")
    if isinstance(array, Listed) and isinstance(first[0], int) and isinstance(end[0], int):
        return Listed(array.items[first[0] : end[0]])
    own = sequences.packed(node.g, array)
    return Packed(own.data, node.g.slice(own.table, first, end), own.pattern)


@op("array_pop")
def pop(node: OpNode, array: TensorList, index: int = -1) -> tuple[TensorList, Value]:
    place = node.g.full((), index)
    return sequences.erased(node.g, array, place), sequences.element(node.g, array, place)


@op("array_to_tensor")
def join(node: OpNode, array: TensorList, axis: int = 0, use_stack: bool = False) -> list[Value]:
    g, joined = node.g, sequences.joined(node.g, array, axis, use_stack)
    if node.call.count < 2:
        return [joined]
    table = sequences.packed(g, array).table
    return [
        joined,
        g.cast(g.gather(table, g.full((), 1 + node.axis(axis, int(table.shape[1]) - 1)), 1), DType.i32),
    ]
