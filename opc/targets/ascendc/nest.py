"""The axes along which a kernel is tiled, and which of them a tile must hold whole."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from xdsl.ir import Operation

from opc.dialect import loop as ir
from opc.shapes import dims
from opc.shapes.dims import Index, Size

Kind = Literal["walked", "streamed", "whole"]
"""The cores share the tiles of a `walked` axis. A fold loops over those of a `streamed` one."""

MAX_COUNT = 254 * 64
"""The most elements in a tile, as in `opc_layout.h`."""
MAX_AXES = 62
SHORT = 16
_MAX_SHIFTED = 1024
_TYPICAL_SIZE = 64


class Refusal(Exception):
    """The AI Core cannot do something. `function` is the loop IR's name for it, if it has one."""

    def __init__(self, reason: str, function: str | None = None) -> None:
        self.reason, self.function = reason, function


@dataclass(frozen=True)
class TileAxis:
    """`number` is its place in the plan. Within a tile, axes lie in the order of `position`."""

    number: int
    extent: Size
    kind: Kind
    position: int
    depth: int = 0

    @property
    def index(self) -> Index:
        """In an address, the origin of the current tile."""
        return Index(f"i{self.number}", self.extent)

    @property
    def size(self) -> Size:
        return dims.symbol(f"t{self.number}")


@dataclass(frozen=True)
class Shift:
    """A load that is `source`, taken `steps` further along a loop."""

    source: ir.LoadOp
    loop: dims.Variable
    steps: int


def typical(size: Size) -> int:
    """A value for choices that are made before the sizes are known, and affect speed alone."""
    return int(dims.substitute(size, dict.fromkeys(dims.variables(size), _TYPICAL_SIZE)))


def stride_of(at: Size, index: dims.Variable) -> Size | None:
    """By how much `at` grows with each step of a loop, if that depends on no loop."""
    parts = dims.linear(at, index)
    is_fixed = parts and not any(isinstance(v, Index) for v in dims.variables(parts[0]))
    return parts[0] if parts and is_fixed else None


def enclosing(op: Operation) -> Iterator[ir.LoopOp]:
    while isinstance(parent := op.parent_op(), ir.LoopOp):
        yield parent
        op = parent


def _shift(load: ir.LoadOp) -> Shift | None:
    """A concat of slices of a tensor can be cut from a tile of that tensor which is loaded anyway."""
    loop = load.parent_op()
    if not isinstance(loop, ir.ForOp) or dims.variables(load.when) != {loop.variable}:
        return None
    if not isinstance(loop.extent, int) or loop.extent > _MAX_SHIFTED:
        return None
    for other in loop.block.ops:
        if isinstance(other, ir.LoadOp) and other.when == 1 and other.operands[0] is load.operands[0]:
            stride = stride_of(other.at, loop.variable)
            steps = dims.exact_quotient(load.at - other.at, stride) if stride is not None else None
            if isinstance(steps, int) and all(
                0 <= step + steps < loop.extent or dims.substitute(load.when, {loop.variable: step}) == 0
                for step in range(loop.extent)
            ):
                return Shift(other, loop.variable, steps)
    return None


class TileNest:
    """A `resident` nest keeps each reduced axis whole, so that several passes over it share their loads.

    `symbols` gives the name that each of the model's sizes has in the tiling data.
    """

    def __init__(self, kernel: ir.KernelOp, symbols: Mapping[str, str], *, resident: bool) -> None:
        self.kernel, self.resident, self._symbols = kernel, resident, symbols
        ops = list(kernel.block.walk())
        self._loads = [op for op in ops if isinstance(op, ir.LoadOp)]
        self._stores = [op for op in ops if isinstance(op, ir.StoreOp)]
        self._folds = [op for op in ops if isinstance(op, ir.FoldOp)]
        self.shifts = {op: shift for op in self._loads if resident and (shift := _shift(op))}
        loops = [op for op in ops if isinstance(op, ir.ForOp)]
        if len({op.parent for op in loops}) < len(loops):
            raise Refusal("the kernel must be one nest of loops")
        self.axes: list[TileAxis] = []
        self._axes: dict[ir.LoopOp, TileAxis] = {}
        self._choose_axes(loops)

    def _key(self, loop: ir.LoopOp) -> tuple[dims.Variable, bool]:
        """Loops with one key are never nested, so they share an axis."""
        return loop.variable, isinstance(loop, ir.FoldOp) and not self.resident

    def _choose_axes(self, parallel: list[ir.ForOp]) -> None:
        whole = {fold.variable for fold in self._folds if self.resident}
        whole |= {shift.loop for shift in self.shifts.values()}
        loops: dict[object, ir.LoopOp] = {}
        for loop in (*parallel, *self._folds):
            loops.setdefault(self._key(loop), loop)
        if len(loops) > MAX_AXES:
            raise Refusal(f"the kernel has more than {MAX_AXES} different loops")

        def kind(loop: ir.LoopOp) -> Kind:
            return "whole" if loop.variable in whole else "walked" if loop in parallel else "streamed"

        laid_out = sorted(loops.values(), key=self._place)
        walked = sorted((loop for loop in laid_out if kind(loop) == "walked"), key=self._reuse, reverse=True)
        made: dict[object, TileAxis] = {}
        for loop in (*walked, *(loop for loop in laid_out if loop not in walked)):
            depth = len(list(enclosing(loop)))
            axis = TileAxis(len(made), self.size(loop.extent), kind(loop), laid_out.index(loop), depth)
            made[self._key(loop)] = axis
        self.axes = list(made.values())
        self._axes = {loop: made[self._key(loop)] for loop in (*parallel, *self._folds)}

    def _place(self, loop: ir.LoopOp) -> tuple[int, int]:
        """The result's own order. A reduced axis goes outside, unless long rows of memory run along it."""
        if isinstance(loop, ir.ForOp):
            strides = (stride_of(store.at, loop.variable) for store in reversed(self._stores))
            return 1, -next((typical(stride) for stride in strides if stride is not None and stride != 0), 0)
        loads = (op for op in loop.walk() if isinstance(op, ir.LoadOp))
        is_row = any(stride_of(load.at, loop.variable) in (1, -1) for load in loads)
        return 2 if is_row and typical(loop.extent) >= SHORT else 0, len(list(enclosing(loop)))

    def _reuse(self, loop: ir.LoopOp) -> tuple[int, int]:
        """What must be redone when the loop moves. The walk moves the costliest loop least often."""
        dependence = ir.Dependence(self.kernel)
        folds = sum(loop.variable.name in dependence.values[fold.results[0]] for fold in self._folds)
        return folds, sum(loop.variable in dims.variables(load.at) for load in self._loads)

    def axis(self, loop: ir.LoopOp) -> TileAxis:
        return self._axes[loop]

    def add_whole_axis(self, extent: int) -> TileAxis:
        """One more, innermost in every tile."""
        self.axes.append(TileAxis(len(self.axes), extent, "whole", len(self.axes)))
        return self.axes[-1]

    def axes_of(self, *sizes: Size) -> tuple[TileAxis, ...]:
        variables = frozenset().union(*map(dims.variables, sizes))
        return in_order(axis for axis in self.axes if axis.index in variables)

    def size(self, size: Size, at: Operation | None = None) -> Size:
        """An expression of the op `at`, in terms of the axes and the tiling data."""
        values: dict[object, Size] = {
            v: dims.Symbol(self._symbols[v.name], v.signed).dim
            for v in dims.variables(size)
            if isinstance(v, dims.Symbol)
        }
        values |= {loop.variable.name: self.axis(loop).index.dim for loop in (enclosing(at) if at else ())}
        return dims.substitute(size, values)

    @property
    def whole_count(self) -> Size:
        """Roughly the elements of the smallest tile."""
        nests = ([loop, *enclosing(loop)] for loop in self._axes)
        counts = (dims.product(a.extent for a in map(self.axis, n) if a.kind == "whole") for n in nests)
        return dims.maximum(1, *counts)


def in_order(axes: Iterable[TileAxis]) -> tuple[TileAxis, ...]:
    return tuple(sorted(axes, key=lambda axis: axis.position))
