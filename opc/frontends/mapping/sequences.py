"""Lists of tensors and optional values, which the IR lacks, in terms of tensors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from opc.dialect.builder import Builder
from opc.dialect.ops.counting import owners
from opc.dialect.ops.slicing import narrow, with_size
from opc.dialect.value import Value
from opc.errors import UnsupportedError, VerifyError
from opc.shapes import dims
from opc.shapes.dims import Shape, Size
from opc.shapes.dtypes import DType


@dataclass(frozen=True)
class Pattern:
    """What some tensors have in common. A size on which they differ is `None`."""

    dtype: DType
    shape: tuple[Size | None, ...]


def common(*patterns: Pattern | None) -> Pattern | None:
    """`None` is the pattern of no tensors."""
    if not (known := [pattern for pattern in patterns if pattern]):
        return None
    if len({(pattern.dtype, len(pattern.shape)) for pattern in known}) > 1:
        message = "the tensors of a sequence that changes at run time need one element type and one rank"
        raise UnsupportedError(message, code="dtype")
    columns = zip(*(pattern.shape for pattern in known))
    return Pattern(known[0].dtype, tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in columns))


@dataclass(frozen=True)
class Listed:
    """A sequence whose tensors the import knows one by one."""

    items: tuple[Value, ...] = ()

    @property
    def pattern(self) -> Pattern | None:
        return common(*(Pattern(x.dtype, x.shape) for x in self.items))

    @property
    def count(self) -> Size:
        return len(self.items)


@dataclass(frozen=True)
class Packed:
    """A sequence that only the call knows. `table` has a row for each tensor, with its start in the vector
    `data` and its shape. Elements are only ever added to `data`, which a loop does in place."""

    data: Value
    table: Value
    pattern: Pattern

    @property
    def count(self) -> Size:
        return self.table.shape[0]


TensorList: TypeAlias = Listed | Packed


@dataclass(frozen=True)
class Maybe:
    """An optional value. `content` is `None` where the import knows that there is none."""

    is_present: Value
    content: Value | TensorList | None


def _row(g: Builder, start: Size, shape: Shape) -> Value:
    return g.concat([g.full([1, 1], size, DType.i64) for size in (start, *shape)], 1)


def packed(g: Builder, sequence: TensorList, pattern: Pattern | None = None) -> Packed:
    if (pattern := common(sequence.pattern, pattern)) is None:
        hint = "in a loop, put a first tensor in it beforehand"
        raise UnsupportedError("the sequence holds no tensor yet, so its type is not known", hint=hint)
    if isinstance(sequence, Packed):
        return replace(sequence, pattern=pattern)
    parts, rows = [g.full([0], 0, pattern.dtype)], [g.full([0, 1 + len(pattern.shape)], 0)]
    start: Size = 0
    for x in sequence.items:
        parts.append(g.reshape(x, [x.size]))
        rows.append(_row(g, start, x.shape))
        start += x.size
    return Packed(g.concat(parts), g.concat(rows), pattern)


def cut(g: Builder, x: Value, axis: int, lengths: Value, length: Size | None = None) -> Packed:
    """The parts of `x` along `axis` that have these `lengths`, all of which are `length` if that is given."""
    outer, size, inner = dims.product(x.shape[:axis]), x.shape[axis], dims.product(x.shape[axis + 1 :])
    starts, data = g.cumsum(lengths) - lengths, g.reshape(x, [x.size])
    if outer != 1 and x.size != 0:
        data = g.scatter(
            data, data, [_places(g, starts * (outer * inner), lengths, outer, size, inner)], mode="drop"
        )
    sizes = [lengths if k == axis else g.full(lengths.shape, own) for k, own in enumerate(x.shape)]
    pattern = Pattern(x.dtype, (*x.shape[:axis], length, *x.shape[axis + 1 :]))
    return Packed(data, g.stack([starts * (outer * inner), *sizes], 1), pattern)


def _places(g: Builder, starts: Value, lengths: Value, outer: Size, total: Size, inner: Size) -> Value:
    """Where each element lies in the data, for tensors that are joined along the middle of three axes."""
    owner = owners(g, lengths, total)
    start, length, before = (
        g.gather(x, g.unsqueeze(owner, 1), mode="clamp")
        for x in (starts, lengths, g.cumsum(lengths) - lengths)
    )
    along = g.iota([outer, 1, 1]) * length + g.iota([total, 1]) - before
    return g.reshape(start + along * inner + g.iota([inner]), [outer * total * inner])


def _constant(position: Value) -> int | None:
    values = position.type.values
    return values[0] if values and isinstance(values[0], int) else None


def _index(g: Builder, position: Value, count: Size, is_gap: bool = False) -> Value:
    """`position`, checked and counted from the front. There is one more gap than there are tensors."""
    index = g.reshape(g.coerce(position, DType.i64), ())
    g.check((index >= -count) & (index < count + is_gap), "a position in a sequence is out of range")
    return g.where(index < 0, index + count, index)


def _fixed_index(sequence: Listed, position: Value, is_gap: bool = False) -> int | None:
    """One that is out of range is left to the call, which may never reach it."""
    index, count = _constant(position), len(sequence.items)
    return None if index is None or not -count <= index < count + is_gap else index + count * (index < 0)


def _column(g: Builder, table: Value, number: int) -> Value:
    return g.squeeze(narrow(g, table, table.rank - 1, number, 1), -1)


def _elements(g: Builder, sequence: Packed, places: Value, shape: Shape) -> Value:
    if 0 in (*shape, *sequence.data.shape):
        return g.full(shape, 0, sequence.data.dtype)
    return g.reshape(g.gather(sequence.data, places, mode="clamp"), shape)


def element(g: Builder, sequence: TensorList, position: Value) -> Value:
    if isinstance(sequence, Listed) and (index := _fixed_index(sequence, position)) is not None:
        return sequence.items[index]
    sequence = packed(g, sequence)
    spare = g.pad(sequence.table, [0], [1], axes=[0])
    row = g.gather(spare, _index(g, position, sequence.count), mode="clamp")
    shape = tuple(
        g.read(_column(g, row, 1 + axis), "item0", dims.MAX_SIZE) if size is None else size
        for axis, size in enumerate(sequence.pattern.shape)
    )
    return _elements(g, sequence, _column(g, row, 0) + g.iota([dims.product(shape)]), shape)


def _added(g: Builder, sequence: TensorList, x: Value) -> tuple[Packed, Value]:
    """The sequence with the elements of `x` in its data, and the row that its table would have for them."""
    own = packed(g, sequence, Pattern(x.dtype, x.shape))
    return replace(own, data=g.concat([own.data, g.reshape(x, [x.size])])), _row(g, own.data.size, x.shape)


def inserted(g: Builder, sequence: TensorList, x: Value, position: Value | None = None) -> TensorList:
    if isinstance(sequence, Listed):
        index = len(sequence.items) if position is None else _fixed_index(sequence, position, is_gap=True)
        if index is not None:
            return Listed((*sequence.items[:index], x, *sequence.items[index:]))
    own, row = _added(g, sequence, x)
    table = g.concat([own.table, row])
    if position is not None:
        gap, place = _index(g, position, own.count, is_gap=True), g.iota([own.count + 1])
        source = g.where(place < gap, place, g.where(place > gap, place - 1, own.count))
        table = g.gather(table, source, mode="clamp")
    return replace(own, table=table)


def written(g: Builder, sequence: TensorList, x: Value, position: Value) -> TensorList:
    """With `x` at `position`. The sequence grows as far as that needs."""
    index = _constant(position)
    if isinstance(sequence, Listed) and index is not None and 0 <= index <= len(sequence.items):
        return Listed((*sequence.items[:index], x, *sequence.items[index + 1 :]))
    own, row = _added(g, sequence, x)
    place = g.reshape(g.coerce(position, DType.i64), ())
    g.check(place >= 0, "a position in a sequence cannot be negative")
    missing = g.read(g.maximum(place + 1 - own.count, 0), "grown0", dims.MAX_SIZE)
    table = g.concat([own.table, g.full([missing, row.shape[1]], 0)])
    return replace(own, table=g.scatter(table, row, [g.reshape(place, [1])], mode="drop"))


def erased(g: Builder, sequence: TensorList, position: Value) -> TensorList:
    if isinstance(sequence, Listed) and (index := _fixed_index(sequence, position)) is not None:
        return Listed(sequence.items[:index] + sequence.items[index + 1 :])
    own = packed(g, sequence)
    gap, place = _index(g, position, own.count), g.iota([dims.maximum(own.count - 1, 0)])
    return replace(own, table=g.gather(own.table, g.where(place < gap, place, place + 1), mode="clamp"))


def _shared_sizes(g: Builder, sequence: Packed, axes: Sequence[int]) -> list[Size]:
    def shared(axis: int) -> Size:
        sizes = _column(g, sequence.table, 1 + axis)
        size = g.maximum(g.reduce(sizes, "max"), 0)
        g.check(g.equal(sizes, size), f"the tensors that are joined differ in dim {axis}")
        return g.read(size, "joined0", dims.MAX_SIZE)

    return [shared(axis) if (size := sequence.pattern.shape[axis]) is None else size for axis in axes]


def joined(g: Builder, sequence: TensorList, axis: int, stacks: bool) -> Value:
    if isinstance(sequence, Listed) and sequence.items:
        return g.stack(sequence.items, axis) if stacks else g.concat(sequence.items, axis)
    own = packed(g, sequence)
    rank, starts = len(own.pattern.shape), _column(g, own.table, 0)
    if not -rank - stacks <= axis < rank + stacks:
        raise VerifyError(f"axis {axis} is out of range for rank {rank + stacks}", code="axis")
    axis %= rank + stacks
    if stacks or own.pattern.shape[axis] is not None:
        shape = tuple(_shared_sizes(g, own, range(rank)))
        rows = _elements(g, own, g.unsqueeze(starts, 1) + g.iota([dims.product(shape)]), (own.count, *shape))
        stack = g.transpose(rows, [*range(1, axis + 1), 0, *range(axis + 1, rank + 1)])
        return stack if stacks else g.reshape(stack, with_size(shape, axis, own.count * shape[axis]))
    before, after = _shared_sizes(g, own, range(axis)), _shared_sizes(g, own, range(axis + 1, rank))
    lengths = _column(g, own.table, 1 + axis)
    total = g.read(g.sum(lengths), "joined0", dims.MAX_SIZE)
    places = _places(g, starts, lengths, dims.product(before), total, dims.product(after))
    return _elements(g, own, places, (*before, total, *after))
