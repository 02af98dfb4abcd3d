"""Sequences and optional values."""

from __future__ import annotations

from typing import Any

from opc.dialect.ops.control import decided
from opc.dialect.value import Unknown, Value
from opc.errors import VerifyError
from opc.frontends.mapping import OpNode, idioms, sequences
from opc.frontends.mapping.regions import Item
from opc.frontends.mapping.sequences import Listed, Maybe, Packed, Pattern, TensorList
from opc.frontends.onnx.rules.table import rule
from opc.shapes import dims, logic
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType

_MAX_LISTED = 256
"""More parts than these are kept in one tensor."""


def takes_containers(op: str) -> bool:
    return op.startswith(("Sequence", "Optional")) or op in ("ConcatFromSequence", "Identity", "Loop")


def as_sequence(item: Item) -> TensorList:
    if isinstance(item, Listed | Packed):
        return item
    if isinstance(item, Value) and item.type.dtype is None:
        raise Unknown
    raise VerifyError(
        f"it needs a sequence, not {item if isinstance(item, Value) else 'an optional'}", code="dtype"
    )


def as_tensor(item: Item) -> Value:
    if not isinstance(item, Value):
        raise VerifyError("it needs a tensor, not a sequence or an optional", code="dtype")
    return item


@rule("SequenceEmpty", is_direct=True)
def _empty(node: OpNode, *, dtype: int = 1) -> Listed:
    return Listed()


@rule("SequenceConstruct", is_direct=True)
def _construct(node: OpNode, *xs: Item) -> Listed:
    return Listed(tuple(map(as_tensor, xs)))


@rule("SequenceLength", is_direct=True)
def _length(node: OpNode, sequence: Item) -> Value:
    return node.g.full((), as_sequence(sequence).count, DType.i64)


@rule("SequenceAt", is_direct=True)
def _at(node: OpNode, sequence: Item, position: Item) -> Value:
    return sequences.element(node.g, as_sequence(sequence), as_tensor(position))


@rule("SequenceInsert", is_direct=True)
def _insert(node: OpNode, sequence: Item, x: Item, position: Item | None = None) -> TensorList:
    return sequences.inserted(
        node.g, as_sequence(sequence), as_tensor(x), as_tensor(position) if position else None
    )


@rule("SequenceErase", is_direct=True)
def _erase(node: OpNode, sequence: Item, position: Item | None = None) -> TensorList:
    return sequences.erased(node.g, as_sequence(sequence), as_tensor(position or node.g.full((), -1)))


@rule("ConcatFromSequence", is_direct=True)
def _join(node: OpNode, sequence: Item, *, axis: int, new_axis: int) -> Value:
    return sequences.joined(node.g, as_sequence(sequence), axis, bool(new_axis))


@rule("SplitToSequence", is_direct=True)
def _split(node: OpNode, x: Value, split: Value | None = None, *, axis: int, keepdims: int) -> TensorList:
    g = node.g
    if g.block and not all(each.type.is_known for each in (x, split) if each):
        node.refuse("it needs the types of its operands", "give the types of the model's inputs")
    axis = node.axis(axis, x.rank)
    size, drops_axis = x.shape[axis], split is None and not keepdims
    lengths: list[Size]
    if split is not None and split.rank:
        if not isinstance(split.size, int) or (split.size > 8 and split.type.values is None):
            sizes = g.coerce(split, DType.i64)
            g.check(g.all(sizes >= 0) & g.equal(g.sum(sizes), size), f"the parts must add up to {size}")
            return sequences.cut(g, x, axis, sizes)
        lengths = list(node.sizes(split))
    else:
        chunk = node.sizes(split)[0] if split else 1
        node.require(logic.at_least(chunk, 1), "size", f"a part cannot have {chunk} elements")
        count = dims.ceildiv(size, chunk)
        if not isinstance(count, int) or count > _MAX_LISTED:
            sizes = g.minimum(size - g.iota([count]) * chunk, chunk)
            parts = sequences.cut(g, x, axis, sizes, chunk if size % chunk == 0 else None)
            if not drops_axis:
                return parts
            kept = [k for k in range(x.rank) if k != axis]
            table = g.gather(parts.table, g.constant([0, *(1 + k for k in kept)], DType.i64), 1, "clamp")
            return Packed(parts.data, table, Pattern(x.dtype, tuple(x.shape[k] for k in kept)))
        lengths = [dims.minimum(size - k * chunk, chunk) for k in range(count)]
    items = idioms.split(node, x, axis, lengths)
    return Listed(tuple(g.squeeze(item, [axis]) if drops_axis else item for item in items))


@rule("Optional", is_direct=True)
def _optional(node: OpNode, content: Value | TensorList | None = None, *, type: Any = None) -> Maybe:
    return Maybe(node.g.full((), content is not None), content)


@rule("OptionalHasElement", is_direct=True)
def _has_element(node: OpNode, optional: Item | None = None) -> Value:
    return optional.is_present if isinstance(optional, Maybe) else node.g.full((), optional is not None)


@rule("OptionalGetElement", is_direct=True)
def _get_element(node: OpNode, optional: Item) -> Item:
    if not isinstance(optional, Maybe):
        return optional
    if optional.content is None:
        raise VerifyError("the optional is empty", code="argument")
    if not decided(node.g, optional.is_present):
        node.g.check(optional.is_present, "the optional is empty")
    return optional.content
