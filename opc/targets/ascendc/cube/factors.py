"""Seeing a fold as a matrix product, and its factors as matrices that the Cube can read."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

from opc.dialect import loop as ir
from opc.lowering.nodes import Nodes, ScalarNode
from opc.passes.indices import indices_in
from opc.shapes import dims
from opc.shapes.dims import Index, Size
from opc.shapes.dtypes import DType
from opc.targets.ascendc.cube.costs import expected, lanes_of
from opc.targets.operators.addresses import start_of, stride_of, typical
from opc.targets.operators.computation import of_kind

Storage = Literal["along_depth", "along_lines", "packed"]
Loops = tuple[Index, ...]
MAX_LOOPS = 6
"""Of one kind, as in `opc_product.h`."""
_FLOATS = frozenset({DType.f16, DType.bf16, DType.f32})
_LONG_RUN = 128
"""Consecutive lines from which a transposed factor is read in place, one matrix for each run."""


@dataclass(frozen=True)
class StridedView:
    """Elements of a buffer, at an address that each loop moves evenly."""

    buffer: int
    start: Size
    strides: Mapping[Index, Size]

    @classmethod
    def of(cls, buffer: int, at: Size) -> StridedView | None:
        strides = {loop: stride_of(at, loop) for loop in indices_in([at])}
        known = {loop: stride for loop, stride in strides.items() if stride is not None}
        return cls(buffer, start_of(at), known) if len(known) == len(strides) else None

    def along(self, loops: Iterable[Index]) -> tuple[Size, ...]:
        return tuple(self.strides.get(loop, 0) for loop in loops)

    def ordered(self, loops: Iterable[Index]) -> Loops:
        """Outermost first."""
        return tuple(sorted(loops, key=lambda loop: (-abs(expected(self.strides.get(loop, 0))), loop.key)))

    def stride_over(self, loops: Sequence[Index]) -> Size | None:
        """That of the loops as one, if they are evenly spaced."""
        strides = self.along(loops)
        are_even = all(a == b * loop.extent for a, b, loop in zip(strides, strides[1:], loops[1:]))
        return None if not are_even else strides[-1] if loops else 1

    def is_fixed_along(self, loops: Iterable[Index]) -> bool:
        return self.strides.keys().isdisjoint(loops)

    def has_rows(self, rows: Sequence[Index], columns: Sequence[Index]) -> bool:
        """Whether the columns are consecutive, and the rows evenly spaced and in order."""
        pitch = self.stride_over(rows)
        return self.stride_over(columns) == 1 and pitch is not None and dims.nonnegative(pitch)


def computes(node: ScalarNode, function: str) -> bool:
    return node.kind is ir.ComputeOp and node.detail == function


def unrounded(node: ScalarNode, narrow: DType | None = None) -> ScalarNode:
    """Without the casts between floats at its top. With `narrow`, only those between that and f32."""
    types = {narrow, DType.f32} & _FLOATS if narrow else _FLOATS
    while computes(node, "cast") and {node.dtype, node.args[0].dtype} <= types:
        node = node.args[0]
    return node


def steps_of(loops: Iterable[Index]) -> Size:
    return dims.product(loop.extent for loop in loops)


def strided_load(node: ScalarNode) -> StridedView | None:
    is_plain = node.kind is ir.LoadOp and not node.args and node.sizes[1] == 1
    return StridedView.of(node.detail, node.sizes[0]) if is_plain else None


@dataclass(frozen=True)
class Contraction:
    """The sum of `left * right` over the `depth` loops."""

    left: ScalarNode
    right: ScalarNode
    depth: Loops

    @classmethod
    def of(cls, fold: ScalarNode) -> Contraction | None:
        depth: Loops = ()
        while fold.kind is ir.FoldOp and fold.detail == "sum":
            depth += fold.binds
            if len(fold.args) == 2:
                return cls(fold.args[0], fold.args[1], depth)
            (fold,) = fold.args
        return None

    @property
    def factors(self) -> tuple[ScalarNode, ScalarNode]:
        return self.left, self.right

    @property
    def is_plain(self) -> bool:
        """Whether both factors run along all of the depth, and reduce nothing themselves."""
        run_along = all(factor.free.issuperset(self.depth) for factor in self.factors)
        return run_along and len(self.depth) <= MAX_LOOPS and not of_kind(ir.FoldOp, self.factors)

    def swapped(self) -> Contraction:
        return Contraction(self.right, self.left, self.depth)

    def mapped(self, change: Callable[[ScalarNode], ScalarNode]) -> Contraction:
        return Contraction(change(self.left), change(self.right), self.depth)

    def lines(self, factor: ScalarNode) -> frozenset[Index]:
        return factor.free - (self.left.free & self.right.free) - set(self.depth)

    @property
    def inner(self) -> Index:
        """The loop that runs along fractals: the longest. The others are taps."""
        return max(reversed(self.depth), key=lambda loop: expected(loop.extent))

    def rejoined(self, nodes: Nodes, lanes: int) -> Contraction:
        """With the depth of a packed weight as one loop, where the lowering made blocks and lanes."""
        loads = list(filter(None, map(strided_load, self.factors)))
        for outer, inner in pairwise(self.depth):
            if inner.extent == lanes and any(x.stride_over([outer, inner]) is None for x in loads):
                whole = nodes.pool.unique(outer.extent * lanes)
                left, right = nodes.substitute(
                    self.factors, {outer: whole.dim // lanes, inner: whole.dim % lanes}
                )
                joined = Contraction(
                    left, right, tuple(whole if k == inner else k for k in self.depth if k != outer)
                )
                if any(map(joined.packed, joined.factors)):
                    return joined
        return self

    def packed(self, factor: ScalarNode) -> StridedView | None:
        """If the factor lies in fractals, its strides. That of the depth is an average over a block."""
        if factor.kind is not ir.LoadOp or factor.args or factor.sizes[1] != 1 or strided_load(factor):
            return None
        assert factor.dtype is not None
        inner, lanes = self.inner, lanes_of(factor.dtype)
        block, lane = Index("block", dims.ceildiv(inner.extent, lanes)), Index("lane", lanes)
        found = StridedView.of(
            factor.detail, dims.substitute(factor.sizes[0], {inner: block.dim * lanes + lane.dim})
        )
        if (
            not found
            or found.along([lane]) != (1,)
            or found.stride_over(found.ordered(self.lines(factor))) != lanes
        ):
            return None
        step = dims.exact_quotient(found.along([block])[0], lanes)
        if step is None or not dims.nonnegative(step - steps_of(self.lines(factor))):
            return None
        return replace(found, strides={**found.strides, inner: step})

    def matrix(self, factor: ScalarNode) -> Matrix | None:
        """If the Cube can read the factor where it is."""
        found = (packed := self.packed(factor)) or strided_load(factor)
        if not found:
            return None
        lines = found.ordered(self.lines(factor))
        if packed or found.along([self.inner]) == (1,):
            return Matrix(found, "packed" if packed else "along_depth", lines)
        run = next(lines[k:] for k in range(len(lines) + 1) if found.stride_over(lines[k:]) == 1)
        is_long = run == lines or typical(steps_of(run)) >= _LONG_RUN
        return Matrix(found, "along_lines", run) if is_long else None


@dataclass(frozen=True)
class Matrix:
    """A factor. Its own loops that are not among its `lines` count as the batch."""

    elements: StridedView
    storage: Storage
    lines: Loops
