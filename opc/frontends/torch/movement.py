"""Views, joins and padding."""

from __future__ import annotations

from typing import Any

from opc.dialect.ops.slicing import narrow, with_size
from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, idioms
from opc.frontends.torch.table import TABLE, Operand, aten, axes_of, fitted, result_type
from opc.shapes import dims, logic
from opc.shapes.dims import Dim, Size

for _op, _target in {
    **dict.fromkeys(("view", "reshape", "_unsafe_view", "view_copy"), "reshape"),
    **dict.fromkeys(("expand", "expand_copy", "broadcast_to"), "expand"),
    **dict.fromkeys(("unsqueeze", "unsqueeze_copy"), "unsqueeze"),
    **dict.fromkeys(("repeat", "tile"), "tile"),
    **dict.fromkeys(("cat", "concat", "concatenate"), "concat"),
    "broadcast_tensors": "broadcast_arrays",
}.items():
    TABLE.direct(f"aten.{_op}", _target, convention="torch")
TABLE.direct("aten.permute", "transpose")
TABLE.direct("aten.permute_copy", "transpose")

_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


@aten("squeeze.dim|dims squeeze_copy.dim|dims")
def squeeze(node: OpNode, x: Value, dim: int | list[int]) -> Value:
    """Tracing takes a symbolic dim not to be 1, and the rest of the graph relies on the rank that follows."""
    axes = axes_of(node, x, dim) if dim != [] else []
    for axis in axes:
        if isinstance(size := x.shape[axis], Dim):
            node.require(logic.unequal(size, 1), "squeeze", f"it was traced for a dim {axis} that is not 1")
    return node.g.squeeze(x, [axis for axis in axes if x.shape[axis] == 1])


@aten("squeeze squeeze_copy")
def squeeze_all(node: OpNode, x: Value) -> Value:
    return squeeze(node, x, list(range(x.rank)))


@aten("view_as reshape_as")
def reshape_as(node: OpNode, x: Value, other: Value) -> Value:
    return node.g.reshape(x, other.shape)


@aten("expand_as")
def expand_as(node: OpNode, x: Value, other: Value) -> Value:
    return node.g.broadcast_to(x, other.shape)


aten("flatten.using_ints")(idioms.flatten)
aten("roll")(idioms.roll)
aten("diagonal diagonal_copy")(idioms.diagonal)


@aten("unflatten.int")
def unflatten(node: OpNode, x: Value, dim: int, sizes: list[Size]) -> Value:
    axis = node.axis(dim, x.rank)
    known = dims.product(size for size in sizes if size != -1)
    parts = (dims.floordiv(x.shape[axis], known) if size == -1 else size for size in sizes)
    return node.g.reshape(x, (*x.shape[:axis], *parts, *x.shape[axis + 1 :]))


@aten("transpose.int transpose_copy.int swapaxes swapdims t t_copy")
def transpose(node: OpNode, x: Value, first: int = 0, second: int = -1) -> Value:
    return idioms.swap_axes(node.g, x, node.axis(first, x.rank), node.axis(second, x.rank)) if x.rank else x


@aten("flip")
def flip(node: OpNode, x: Value, axes: list[int]) -> Value:
    return node.g.reverse(x, axes if x.rank else [])


@aten("stack")
def stack(node: OpNode, xs: list[Value], dim: int) -> Value:
    return node.g.stack([node.g.coerce(x, result_type(*xs)) for x in xs], dim)


@aten("slice.Tensor slice_copy.Tensor")
def slice_(node: OpNode, x: Value, dim: int, start: Any, end: Any, step: Any) -> Value:
    return node.g.slice(x, [start], [end], [step], [dim])


def _from_front(index: Size, size: Size) -> Size:
    return logic.where(logic.less(index, 0), index + size, index)


@aten("narrow narrow_copy")
def narrow_(node: OpNode, x: Value, dim: int, start: Size, length: Size) -> Value:
    axis = node.axis(dim, x.rank)
    return narrow(node.g, x, axis, _from_front(start, x.shape[axis]), length)


@aten("select.int select_copy.int")
def select(node: OpNode, x: Value, dim: int, index: Size | Value) -> Value:
    if isinstance(index, Value):
        return node.g.gather(x, index, dim)
    return node.g.squeeze(narrow_(node, x, dim, index, 1), [dim])


def _count(node: OpNode, parts: Size) -> int:
    """A number of results that depends on sizes is the one that tracing found."""
    if isinstance(parts, int):
        return parts
    message = f"it was traced with {node.call.count} results, and has {parts}"
    node.require(logic.equal(parts, node.call.count), "size", message)
    return node.call.count


@aten("split_with_sizes split_with_sizes_copy unsafe_split_with_sizes split.sizes")
def split_with_sizes(node: OpNode, x: Value, sizes: list[Size], dim: int) -> list[Value]:
    return idioms.split(node, x, node.axis(dim, x.rank), sizes)


@aten("split.Tensor split_copy.Tensor unsafe_split.Tensor")
def split(node: OpNode, x: Value, width: Size, dim: int) -> list[Value]:
    size = x.shape[node.axis(dim, x.rank)]
    whole = _count(node, dims.maximum(dims.ceildiv(size, width), 1)) - 1
    return split_with_sizes(node, x, [*[width] * whole, size - whole * width], dim)


@aten("chunk unsafe_chunk")
def chunk(node: OpNode, x: Value, count: int, dim: int) -> list[Value]:
    size = x.shape[node.axis(dim, x.rank)]
    return [x] * count if size == 0 else split(node, x, dims.ceildiv(size, count), dim)


@aten("unbind.int unbind_copy.int")
def unbind(node: OpNode, x: Value, dim: int) -> list[Value]:
    axis = node.axis(dim, x.rank)
    return idioms.unstack(node, x, axis, _count(node, x.shape[axis]))


@aten("slice_scatter")
def slice_scatter(
    node: OpNode, x: Value, part: Value, dim: int, start: Size | None, end: Any, step: int
) -> Value:
    return node.g.update_slice(x, [start], [end], [step], [dim], part)


@aten("select_scatter")
def select_scatter(node: OpNode, x: Value, part: Value, dim: int, index: Size) -> Value:
    g, axis = node.g, node.axis(dim, x.rank)
    size = x.shape[axis]
    inside = logic.all_of(logic.at_least(index, -size), logic.less(index, size))
    node.require(inside, "index", f"index {index} is out of range for size {size}")
    is_there = g.equal(g.iota(x.shape, axis), _from_front(index, size))
    return g.where(is_there, g.unsqueeze(g.coerce(part, x.dtype), axis), x)


@aten("tril triu")
def triangle(node: OpNode, x: Value, diagonal: Size) -> Value:
    return idioms.triangle(node, x, diagonal, node.call.op == "aten.triu")


@aten("diagonal_scatter")
def diagonal_scatter(node: OpNode, x: Value, part: Value, offset: int, first: int, second: int) -> Value:
    g, (order, indices) = node.g, idioms.diagonal_indices(node, x, offset, first, second)
    written = g.scatter(g.transpose(x, order), idioms.move_axis(g, part, part.rank - 1, 0), indices)
    return g.transpose(written, [order.index(axis) for axis in range(x.rank)])


@aten("unfold unfold_copy")
def unfold(node: OpNode, x: Value, dim: int, width: int, step: int) -> Value:
    g, axis = node.g, node.axis(dim, x.rank or 1)
    if not x.rank:
        return g.broadcast_to(x, [width])
    if width == 0:
        return g.full((*with_size(x.shape, axis, x.shape[axis] // step + 1), 0), 0, x.dtype)
    windows = g.windows(idioms.move_axis(g, x, axis, x.rank - 1), [width], [step])
    return idioms.move_axis(g, windows, x.rank - 1, axis)


@aten("repeat_interleave.self_int")
def repeat_interleave(node: OpNode, x: Value, count: Size, dim: int | None, output_size: Any) -> Value:
    x = idioms.flatten(node, x) if dim is None else x
    return idioms.repeat_each(node.g, x, node.axis(dim or 0, x.rank), count)


@aten("pad")
def pad(node: OpNode, x: Value, amounts: list[Size], mode: str, value: Operand | None) -> Value:
    """The amounts come in pairs, from the last axis backwards."""
    axes = range(x.rank - 1, x.rank - 1 - len(amounts) // 2, -1)
    if mode == "reflect":
        for axis, pair in zip(axes, zip(amounts[::2], amounts[1::2])):
            message = f"reflecting {list(pair)} elements needs a larger dim {axis} than {x.shape[axis]}"
            node.require(logic.less(dims.maximum(*pair), x.shape[axis]), "size", message)
    for axis, pair in zip(axes, zip(amounts[::2], amounts[1::2])) if mode == "constant" else ():
        cut = dims.total(dims.maximum(-amount, 0) for amount in pair)
        node.require(
            logic.at_least(x.shape[axis], cut), "size", f"dim {axis} has no {cut} elements to cut off"
        )
    if mode == "circular" and not all(map(dims.nonnegative, amounts)):
        # What is cut off does not wrap around.
        x = pad(node, x, [dims.minimum(amount, 0) for amount in amounts], "constant", None)
        amounts = [dims.maximum(amount, 0) for amount in amounts]
    filling = fitted(node, 0 if value is None else value, x.dtype)
    return node.g.pad(x, amounts[::2], amounts[1::2], filling, _PAD_MODES[mode], axes=axes)


@aten("constant_pad_nd")
def constant_pad(node: OpNode, x: Value, amounts: list[Size], value: Operand) -> Value:
    return pad(node, x, amounts, "constant", value)


@aten(" ".join(f"{kind}_pad{rank}d" for kind in ("reflection", "replication") for rank in (1, 2, 3)))
def border_pad(node: OpNode, x: Value, amounts: list[Size]) -> Value:
    return pad(node, x, amounts, "reflect" if "reflection" in node.call.op else "replicate", None)


@aten("diff")
def difference(
    node: OpNode, x: Value, times: int, dim: int, before: Value | None, after: Value | None
) -> Value:
    g, axis = node.g, node.axis(dim, x.rank)
    if times and (before or after):
        x = g.concat([part for part in (before, x, after) if part is not None], axis, "torch")
    for _ in range(times):
        later, earlier = g.slice(x, [1], [None], axes=[axis]), g.slice(x, [None], [-1], axes=[axis])
        x = later ^ earlier if x.dtype.is_bool else later - earlier
    return x
