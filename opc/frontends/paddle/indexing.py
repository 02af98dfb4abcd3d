"""Reading and writing at indices that are data."""

from __future__ import annotations

from opc.dialect.ops.slicing import narrow
from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, idioms
from opc.frontends.paddle.table import Whole, integer, op, require_choice, size
from opc.shapes.dtypes import DType

_COMBINERS = {"assign": "set", "add": "sum", "mul": "prod", "multiply": "prod", "amax": "max", "amin": "min"}


@op("embedding")
def embedding(node: OpNode, x: Value, weight: Value, padding_idx: int = -1, sparse: bool = False) -> Value:
    g = node.g
    rows = g.gather(weight, idioms.from_front_only(g, x))
    return rows if padding_idx == -1 else g.where(g.unsqueeze(g.equal(x, padding_idx), -1), 0, rows)


@op("one_hot")
def one_hot(node: OpNode, x: Value, num_classes: Whole) -> Value:
    return idioms.one_hot(node.g, x, size(node, num_classes), DType.f32)


@op("gather index_select")
def gather(node: OpNode, x: Value, index: Value, axis: Whole = 0) -> Value:
    is_column = index.rank == 2 and index.shape[1] == 1
    return node.g.gather(x, node.g.squeeze(index, [1]) if is_column else index, integer(node, axis))


def _columns(node: OpNode, index: Value) -> list[Value]:
    axis = node.axis(-1, index.rank)
    count = index.shape[axis]
    if not isinstance(count, int) or count > 9:
        node.refuse(f"the last dim of the indices must be fixed and at most 9, not {count}")
    return idioms.unstack(node, index, axis, count)


@op("gather_nd")
def gather_nd(node: OpNode, x: Value, index: Value) -> Value:
    columns = _columns(node, index)
    return node.g.lookup(x, columns) if columns else node.g.broadcast_to(x, index.shape[:-1] + x.shape)


@op("scatter_nd_add")
def scatter_nd_add(node: OpNode, x: Value, index: Value, updates: Value) -> Value:
    g = node.g
    if columns := _columns(node, index):
        return g.scatter(x, updates, columns, "sum")
    # An index with no entries names the whole tensor.
    return g.squeeze(g.scatter(g.unsqueeze(x, 0), updates, [g.full(index.shape[:-1], 0)], "sum"), 0)


@op("scatter")
def scatter(node: OpNode, x: Value, index: Value, updates: Value, overwrite: bool = True) -> Value:
    g, rows = node.g, [node.g.reshape(index, [index.size])]
    if updates.rank == x.rank > 0:
        # There may be more updates than indices.
        updates = narrow(g, updates, 0, 0, index.size)
    if overwrite:
        return g.scatter(x, updates, rows)
    return g.scatter(g.scatter(x, 0, rows), updates, rows, "sum")


@op("take_along_axis index_sample")
def take_along_axis(node: OpNode, arr: Value, indices: Value, axis: int = 1) -> Value:
    node.require(arr.rank == indices.rank, "rank", "the operands need one rank")
    return node.g.lookup(arr, idioms.along_axis(node.g, indices, node.axis(axis, arr.rank)))


@op("put_along_axis")
def put_along_axis(
    node: OpNode,
    arr: Value,
    indices: Value,
    values: Value,
    axis: int,
    reduce: str = "assign",
    include_self: bool = True,
) -> Value:
    g = node.g
    if reduce == "mean" or (reduce != "assign" and not include_self):
        node.refuse("opc does not take a mean, or leave out the elements that are there")
    require_choice(node, "reduce", reduce, *_COMBINERS)
    node.require(arr.rank == indices.rank == values.rank, "rank", "the operands need one rank")
    updates = g.strided(values, [0] * arr.rank, indices.shape, [1] * arr.rank)
    return g.scatter(
        arr, updates, idioms.along_axis(g, indices, node.axis(axis, arr.rank)), _COMBINERS[reduce]
    )


@op("index_put")
def index_put(node: OpNode, x: Value, indices: list[Value], value: Value, accumulate: bool = False) -> Value:
    g = node.g
    if not any(index.dtype.is_bool for index in indices):
        return g.scatter(x, value, indices, "sum" if accumulate else "set")
    trailing = x.rank - indices[0].rank
    if len(indices) > 1 or (value.rank > trailing and value.size != 1):
        node.refuse("through a mask, opc writes only the same values to each place")
    mask = g.broadcast_to(g.reshape(indices[0], indices[0].shape + (1,) * trailing), x.shape)
    written = g.broadcast_to(g.reshape(value, ()) if value.size == 1 else value, x.shape)
    return g.where(mask, x + written if accumulate else written, x)
