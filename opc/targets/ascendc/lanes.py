"""A kernel as a graph of whole-tile instructions, before it has an order or any memory.

Nodes have the types that the vector unit computes in. One of type bool is a mask of bits. One of a
type parameter is only moved, chosen and converted.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from opc.dialect.ops.creation import number_as
from opc.shapes.dims import Dim, Size
from opc.shapes.dtypes import DType
from opc.targets.ascendc.nest import TileAxis
from opc.targets.operators.generic import Element, TypeParameter

Operand: TypeAlias = "LaneNode | int | float"
Axes = frozenset[TileAxis]

MASK, F16, BF16, F32, I32 = DType.bool, DType.f16, DType.bf16, DType.f32, DType.i32
_SWAPPED = {"LT": "GT", "LE": "GE", "GT": "LT", "GE": "LE", "EQ": "EQ"}
_WITH_SCALAR = {"Add": "Adds", "Mul": "Muls", "Max": "Maxs", "Min": "Mins"}
_FOLDED: dict[str, Callable[[Any, Any], Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Max": np.maximum,
    "Min": np.minimum,
}


@dataclass(eq=False)
class LaneNode:
    """`op` is an Ascend C instruction, or one of `scalar`, `iota`, `load`, `gather`, `keep`, `view` and
    `fold`.

    The tile has `axes`, and changes when one of `varying` moves. `serial` counts in order of creation.
    `remark` tells of the model's op that it is part of, and `label` is the model's name for it.
    """

    graph: LaneGraph
    op: str
    element: Element
    args: tuple[LaneNode, ...]
    detail: Any
    axes: Axes
    varying: Axes
    serial: int
    remark: str = ""
    label: str = ""

    @property
    def dtype(self) -> DType:
        assert isinstance(self.element, DType)
        return self.element

    @property
    def is_scalar(self) -> bool:
        return self.op == "scalar"

    @property
    def is_literal(self) -> bool:
        return self.is_scalar and not isinstance(self.detail, Dim)

    def like(self, other: Operand) -> LaneNode:
        return other if isinstance(other, LaneNode) else self.graph.scalar(other, self.dtype)

    def _binary(self, op: str, other: Operand) -> LaneNode:
        a, b, graph = self, self.like(other), self.graph
        if a.is_literal and b.is_literal:
            with np.errstate(all="ignore"):
                return a.like(_FOLDED[op](*(number_as(x.detail, a.dtype) for x in (a, b))).item())
        if op == "Sub" and b.is_literal:
            return a + b.like(-b.detail)
        if op in _WITH_SCALAR and (a.is_scalar or b.is_scalar):
            tile, scalar = (b, a) if a.is_literal or not b.is_scalar else (a, b)
            if a.dtype is I32 and scalar.detail == {"Add": 0, "Mul": 1}.get(op):
                return tile
            return graph.instruction(_WITH_SCALAR[op], a.dtype, tile, scalar=scalar)
        return graph.instruction(op, a.dtype, a, b)

    def __add__(self, other: Operand) -> LaneNode:
        return self._binary("Add", other)

    def __sub__(self, other: Operand) -> LaneNode:
        return self._binary("Sub", other)

    def __mul__(self, other: Operand) -> LaneNode:
        return self._binary("Mul", other)

    def __truediv__(self, other: Operand) -> LaneNode:
        return self._binary("Div", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: Operand) -> LaneNode:
        return self.like(other) - self

    def __rtruediv__(self, other: Operand) -> LaneNode:
        return self.like(other) / self

    def __neg__(self) -> LaneNode:
        return self * -1

    def __abs__(self) -> LaneNode:
        return self.max(-self) if self.dtype is I32 or self.is_literal else self.call("Abs")

    def max(self, other: Operand) -> LaneNode:
        return self._binary("Max", other)

    def min(self, other: Operand) -> LaneNode:
        return self._binary("Min", other)

    def call(self, op: str, *others: LaneNode) -> LaneNode:
        return self.graph.instruction(op, self.dtype, self, *others)

    def compare(self, mode: str, other: Operand) -> LaneNode:
        a, b = self, self.like(other)
        if mode == "NE":
            # The instruction of that name is false for NaN.
            return ~a.equals(b)
        if a.is_scalar and not b.is_scalar:
            return b.compare(_SWAPPED[mode], a)
        if a.dtype is I32:
            # Only floats compare. Rounding keeps an integer on its side of 0, and of any small number.
            if b.is_literal and abs(b.detail) < 2**24:
                return a.to(F32).compare(mode, float(b.detail))
            differing = {"LT": a.min(b), "GE": a.min(b), "GT": a.max(b), "LE": a.max(b)}.get(mode, a) - b
            return differing.to(F32).compare("NE" if mode in ("LT", "GT") else "EQ", 0)
        if b.is_scalar:
            return self.graph.instruction("Compare", MASK, a, scalar=b, detail=mode)
        return self.graph.instruction("Compare", MASK, a, b, detail=mode)

    def __lt__(self, other: Operand) -> LaneNode:
        return self.compare("LT", other)

    def __le__(self, other: Operand) -> LaneNode:
        return self.compare("LE", other)

    def __gt__(self, other: Operand) -> LaneNode:
        return self.compare("GT", other)

    def __ge__(self, other: Operand) -> LaneNode:
        return self.compare("GE", other)

    def equals(self, other: Operand) -> LaneNode:
        return self.compare("EQ", other)

    def _bitwise(self, op: str, other: LaneNode | int) -> LaneNode:
        """A number stands for its 32 bits."""
        other = other if isinstance(other, LaneNode) else self.graph.scalar(other, I32)
        if self.dtype is MASK and (self.is_literal or other.is_literal):
            known, rest = (self, other) if self.is_literal else (other, self)
            return rest if bool(known.detail) == (op == "And") else known
        if self.is_literal and other.is_literal:
            a, b = (number_as(x.detail, x.dtype).view(np.int32) for x in (self, other))
            return self.like(np.asarray(a & b if op == "And" else a | b).view(self.dtype.dtype).item())
        return self.graph.instruction(op, self.dtype, self, other)

    def __and__(self, other: LaneNode | int) -> LaneNode:
        return self._bitwise("And", other)

    def __or__(self, other: LaneNode | int) -> LaneNode:
        return self._bitwise("Or", other)

    def __invert__(self) -> LaneNode:
        if self.is_literal and self.dtype is MASK:
            return self.like(not self.detail)
        return self.args[0] if self.op == "Not" else self.call("Not")

    def __xor__(self, other: LaneNode) -> LaneNode:
        return (self | other) & ~(self & other)

    def select(self, x: Operand, y: Operand, dtype: DType = F32) -> LaneNode:
        """`x` where this mask is set. Numbers take the other operand's type, or else `dtype`."""
        element = next((side.element for side in (x, y) if isinstance(side, LaneNode)), dtype)
        x, y = (side if isinstance(side, LaneNode) else self.graph.scalar(side, element) for side in (x, y))
        if self.is_literal:
            return x if self.detail else y
        if self.op == "Not":
            return self.args[0].select(y, x)
        if element is MASK:
            return (self & x) | (~self & y)
        if x.op == "Select" and x.args[0] is self.graph.spread(self, x.axes):
            x = x.args[1]
        if y.is_scalar and element in (F16, F32):
            return self.graph.instruction("Select", element, self, x, scalar=y)
        if x.is_scalar and element in (F16, F32):
            return self.graph.instruction(
                "Select", element, self.graph.spread(self, self.axes | y.axes).call("Not"), y, scalar=x
            )
        return self.graph.instruction("Select", element, self, x, y)

    def cast(self, dtype: DType, rounding: str = "NONE") -> LaneNode:
        return self.graph.instruction("Cast", dtype, self, detail=rounding)

    def rounded(self, element: Element) -> LaneNode:
        """An f32 tile in a narrower float type."""
        if exact := self.graph.converted.get((self, element)):
            return exact
        if isinstance(element, TypeParameter):
            return self.graph.instruction("Convert", element, self)
        return (
            self.to(element) if self.is_literal else self.cast(element, "RINT" if element is BF16 else "NONE")
        )

    def to(self, dtype: Element) -> LaneNode:
        """The same numbers as another type, which must hold them or be f32. A mask is set where not 0."""
        if dtype == self.element:
            return self
        if self.is_literal or (self.is_scalar and self.element is I32 and dtype is F32):
            return self.graph.scalar(self.detail, dtype)
        if (self, dtype) not in self.graph.converted:
            result = self.graph.converted[self, dtype] = self._converted(dtype)
            if dtype is not MASK and self.element is not I32 and result.serial > self.serial:
                self.graph.converted[result, self.element] = self
        return self.graph.converted[self, dtype]

    def _converted(self, dtype: Element) -> LaneNode:
        if isinstance(dtype, TypeParameter):
            return self.to(F32).rounded(dtype)
        if isinstance(self.element, TypeParameter):
            return self.graph.instruction("Convert", F32, self).to(dtype)
        if self.dtype is MASK and dtype is not BF16:
            return self.select(1, 0, dtype)
        if dtype is MASK and self.dtype is not BF16:
            return self.compare("NE", 0)
        if F32 not in (self.dtype, dtype) and (self.dtype, dtype) != (F16, I32):
            return self.to(F32).to(dtype)
        return self.cast(dtype, "RINT" if dtype in (I32, BF16) else "NONE")


class LaneGraph:
    """Makes each distinct node once. New ones get the current `remark`."""

    def __init__(self) -> None:
        self._made: dict[object, LaneNode] = {}
        self.converted: dict[tuple[LaneNode, Element], LaneNode] = {}
        self.remark = ""

    def make(
        self, op: str, dtype: Element, args: Iterable[LaneNode], detail: Any, axes: Axes, varying: Axes
    ) -> LaneNode:
        args = tuple(args)
        key = op, dtype, args, repr(detail) if op == "scalar" else detail, axes
        if key not in self._made:
            self._made[key] = LaneNode(
                self, op, dtype, args, detail, axes, varying, len(self._made), self.remark
            )
        return self._made[key]

    def scalar(self, value: float | Size, dtype: Element) -> LaneNode:
        """A number, or an expression that is the same for all tiles."""
        if not isinstance(value, Dim):
            exact = dtype if isinstance(dtype, DType) else F32
            value = number_as(value, exact).astype(exact.wide.dtype).item()
        return self.make("scalar", dtype, (), value, frozenset(), frozenset())

    def source(self, op: str, dtype: Element, detail: Any, axes: Iterable[TileAxis]) -> LaneNode:
        return self.make(op, dtype, (), detail, frozenset(axes), frozenset(axes))

    def instruction(
        self,
        op: str,
        dtype: Element,
        *tiles: LaneNode,
        scalar: LaneNode | None = None,
        detail: str | None = None,
    ) -> LaneNode:
        axes = frozenset[TileAxis]().union(*(tile.axes for tile in tiles))
        args = [self.spread(tile, axes) for tile in tiles] + ([scalar] if scalar else [])
        return self.make(
            op, dtype, args, detail, axes, frozenset[TileAxis]().union(*(x.varying for x in args))
        )

    def spread(self, node: LaneNode, axes: Axes) -> LaneNode:
        """The node as a tile with all these axes."""
        if node.axes == axes and not node.is_scalar:
            return node
        if node.element is MASK:
            return self.spread(node.to(F16), axes) > 0
        if node.is_scalar and (node.element is BF16 or isinstance(node.element, TypeParameter)):
            return self.spread(node.to(F32), axes).rounded(node.element)
        if node.is_scalar:
            # Filling a tile again is cheaper than keeping it.
            return self.make("Duplicate", node.dtype, [node], None, axes, axes)
        return self.make("view", node.element, [node], None, axes, node.varying)

    def window(self, load: LaneNode, steps: tuple[int, ...], axes: Iterable[TileAxis]) -> LaneNode:
        """The part of a loaded tile along `axes`, from so many steps along each of its own."""
        return self.make("view", load.element, [load], steps, frozenset(axes), load.varying)

    def fold(self, term: LaneNode, combiner: str, axis: TileAxis) -> LaneNode:
        term = self.spread(term, term.axes | {axis})
        return self.make(
            "fold", term.dtype, [term], (combiner, axis), term.axes - {axis}, term.varying - {axis}
        )
