"""Broadcasting, in the four conventions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from opc.dialect.arguments import Convention, Sizes, Tensor, Tensors
from opc.dialect.builder import Builder
from opc.dialect.definition import RUN_TIME_MARK, Op, if_known
from opc.dialect.primitives import View
from opc.dialect.value import Value
from opc.shapes import dims, logic
from opc.shapes.dims import Shape, Size
from opc.shapes.dtypes import Array
from opc.shapes.types import TensorType, show_shape


def padded(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def is_marker(entry: Size, marker: int) -> logic.Condition:
    """Whether an entry of a target shape is `marker`. One computed from sizes is taken for a size."""
    return logic.equal(entry, marker) if isinstance(entry, int) or logic.is_signed(entry) else 0


def require_size(op: Op, entry: Size, what: str, hint: str | None = None) -> Size:
    if isinstance(entry, int) and entry >= 0:
        return entry
    op.require(logic.at_least(entry, 0), "negative-size", f"{what} cannot be negative, but is {entry}", hint)
    return logic.as_size(entry)


def require_paddle_rank(op: Op, convention: str, rank: int, limit: int) -> None:
    message = f"Paddle takes ranks up to {limit} here, not {rank}"
    op.require(convention != "paddle" or rank <= limit, "rank-limit", message)


def broadcast_shapes(op: Op, shapes: Sequence[Shape]) -> Shape:
    result = shapes[0]
    for shape in shapes[1:]:
        if shape == result or not shape:
            continue
        rank = max(len(shape), len(result))
        pairs = list(zip(padded(result, rank), padded(shape, rank)))
        for axis, (a, b) in enumerate(pairs):
            if a != b and 1 not in (a, b):
                message = f"{show_shape(result)} and {show_shape(shape)} do not broadcast: "
                message += f"at axis {axis - rank}, {a} and {b} must be equal, or one of them 1"
                op.require(logic.broadcastable(a, b), "broadcast", message)
        result = tuple(logic.broadcast(a, b) for a, b in pairs)
    return result


def common_shape(op: Op, values: Sequence[Value]) -> Shape:
    return broadcast_shapes(op, [value.shape for value in values])


def sum_to(g: Builder, x: Value, shape: Shape) -> Value:
    """`x`, summed over the axes that broadcasting from `shape` adds or stretches."""
    split: list[Size] = []
    summed = []
    for size, stretched in zip(padded(shape, x.rank), x.shape):
        # Where only the call tells whether a dim was stretched, one of the two factors is 1.
        copies = 1 if size == stretched else logic.where(logic.equal(size, 1), stretched, 1)
        if copies != 1:
            summed.append(len(split))
            split.append(copies)
        split += [size] * (size != 1 or copies == 1)
    if summed:
        x = g.reduce(x if tuple(split) == x.shape else g.reshape(x, split), "sum", summed)
    return x if x.shape == shape else g.reshape(x, shape)


class _Stretch(Op, abstract=True):
    x: Tensor
    shape: Sizes
    convention: Convention

    def result_shape(self) -> Shape:
        target, keeps = self.shape, self.convention in ("torch", "paddle")
        require_paddle_rank(self, self.convention, len(target), 8)
        if self.x.type.shape is None and self.convention != "onnx" and target:
            return tuple(dims.fresh() if keeps and is_marker(t, -1) != 0 else self._size(t) for t in target)
        shape = self.x.shape
        if self.convention == "onnx":
            return broadcast_shapes(self, [shape, tuple(map(self._size, target))])
        if self.convention == "paddle" and not target:
            return shape
        added = len(target) - len(shape)
        self.require(added >= 0, "rank", f"the target has {len(target)} dims, but the input has {len(shape)}")
        result = [self._size(entry, is_new=True) for entry in target[:added]]
        for axis, (size, entry) in enumerate(zip(shape, target[added:])):
            wanted = self._size(logic.where(is_marker(entry, -1), size, entry) if keeps else entry)
            message = f"dim {axis} of the input is {size}, so it must be 1 or the target's {entry}"
            self.require(logic.stretches(size, wanted), "broadcast", message)
            result.append(size if isinstance(size, int) and size != 1 else wanted)
        return tuple(result)

    def _size(self, entry: Size, is_new: bool = False) -> Size:
        hint = None
        if entry == -1 and self.convention in ("numpy", "onnx"):
            spelling = "ONNX writes 1" if self.convention == "onnx" else "NumPy needs the size itself"
            hint = f"-1 is PyTorch's and Paddle's way to keep a dim; {spelling}"
        elif entry == -1 and is_new:
            hint = "-1 keeps a dim of the input, and this dim is new"
        elif entry == RUN_TIME_MARK and self.convention == "paddle":
            hint = "-2 marks a size given at run time, so it needs an operand in that position"
        return require_size(self, entry, "a target size", hint)


class BroadcastTo(_Stretch, View):
    """Stretches dims of size 1, and adds leading dims, to reach `shape`. It is `expand` with NumPy's
    convention as the default."""

    convention: Convention = "numpy"

    def strict(self, g: Builder) -> Value | None:
        if self.convention == "numpy" and self.shape == self.out_shape and self.x.literal is None:
            return None
        return g.broadcast_to(g.coerce(self.x, self.out_dtype), self.out_shape)

    def source(self, index: Shape) -> Shape:
        added = len(index) - self.x.rank
        aligned = zip(index[added:], self.x.shape, self.out_shape[added:])
        return tuple(i if size == target else logic.stretched(i, size) for i, size, target in aligned)

    def merge(self, g: Builder, producer: Any) -> Value:
        return g.broadcast_to(producer.x, self.out_shape)

    def gradient(self, g: Builder, wrt: int, z: Value, dz: Value) -> Value:
        return sum_to(g, dz, self.x.shape)

    def reference(self, *operands: Array) -> Array:
        return np.broadcast_to(operands[0], self.fixed_shape)


class Expand(_Stretch):
    """Broadcasts to `shape`. In PyTorch and Paddle -1 keeps a dim; in ONNX the target broadcasts too."""

    convention: Convention = "torch"

    def strict(self, g: Builder) -> Value:
        return g.broadcast_to(self.x, self.out_shape)


class BroadcastArrays(Op):
    """Broadcasts the operands against each other. Each keeps its element type."""

    aliases = ("broadcast_tensors",)
    returns_tuple = True
    xs: Tensors
    convention: Convention = "numpy"

    def result_count(self) -> int:
        return len(self.xs)

    def infer(self) -> Sequence[TensorType]:
        self.require(bool(self.xs), "argument", "it needs at least one operand")
        shape = if_known(partial(common_shape, self, self.xs))
        require_paddle_rank(self, self.convention, len(shape or ()), 6)
        mixed = len({x.type.dtype for x in self.xs} - {None}) > 1
        self.require(self.convention != "paddle" or not mixed, "dtype", "Paddle needs one element type")
        return [TensorType(x.type.dtype, shape) for x in self.xs]

    def strict(self, g: Builder) -> list[Value]:
        return [g.broadcast_to(x, self.out_shape) for x in self.xs]


class Tile(Op):
    """Repeats the whole tensor along each axis. Except in ONNX, the shorter of shape and `repeats` gets
    leading ones."""

    x: Tensor
    repeats: Sizes
    convention: Convention = "numpy"

    def _factors(self) -> list[tuple[Size, Size]]:
        rank = max(self.x.rank, len(self.repeats))
        factors = []
        for count, size in zip(padded(self.repeats, rank), padded(self.x.shape, rank)):
            ignored = size == 0 and self.convention in ("numpy", "torch")
            factors.append((1 if ignored else require_size(self, count, "a repeat count"), size))
        return factors

    def result_shape(self) -> Shape:
        message = f"ONNX needs one repeat count for each of the {self.x.rank} dims"
        self.require(self.convention != "onnx" or len(self.repeats) == self.x.rank, "rank", message)
        require_paddle_rank(self, self.convention, max(self.x.rank, len(self.repeats)), 7)
        return tuple(count * size for count, size in self._factors())

    def strict(self, g: Builder) -> Value:
        factors = self._factors()
        x = g.reshape(self.x, [size for _, size in factors])
        for axis, (count, size) in enumerate(factors):
            if count != 1:
                before, after = x.shape[:axis], x.shape[axis + 1 :]
                copies = g.broadcast_to(g.unsqueeze(x, axis), (*before, count, size, *after))
                x = g.reshape(copies, (*before, count * size, *after))
        return x
