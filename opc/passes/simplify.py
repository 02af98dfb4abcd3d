"""Local rewrites of strict ops, and the removal of repeated and unused ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.ir import Block, Operation

from opc.dialect.builder import Builder, strict_form
from opc.dialect.definition import Op
from opc.dialect.function import FuncOp, blocks_in, ops_in
from opc.dialect.operation import GraphOp
from opc.dialect.ops.creation import Constant, Full, number_as
from opc.dialect.ops.lasting import Marker
from opc.dialect.primitives import COMBINERS, Generator, Map, Reduction, View
from opc.dialect.replay import Replay
from opc.dialect.value import Value
from opc.passes.base import FunctionPass
from opc.passes.data_sizes import symbols_defined_by
from opc.passes.in_place import in_place_form
from opc.shapes import dims
from opc.shapes.dtypes import Array
from opc.shapes.types import MAX_TRACKED
from opc.weights import MAX_INLINE


class Simplifier(Builder):
    """Drops work on empty tensors, folds constants, and lets each op simplify itself."""

    def rewrite(self, op: Op) -> Value | Sequence[Value] | None:
        if (strict := strict_form(self, op)) is not None or len(op.results) != 1 or op.has_regions:
            return strict
        return self._without_elements(op) or op.simplify(self) or self._splat(op) or self._fold(op)

    def _without_elements(self, op: Op) -> Value | None:
        if 0 in op.out_shape and not isinstance(op, Full):
            return self.full(op.out_shape, 0, op.out_dtype)
        if isinstance(op, Reduction) and 0 in op.inner_extents():
            return self.full(op.out_shape, COMBINERS[op.combiner].identity(op.out_dtype), op.out_dtype)
        return None

    def _splat(self, op: Op) -> Value | None:
        """One number stays one number, whatever its shape."""
        source = self.producer(op.tensors[0]) if isinstance(op, View) else None
        if isinstance(source, Full):
            return self.full(op.out_shape, source.value, op.out_dtype)
        if not isinstance(op, Map):
            return None
        scalars = [number_as(n, x.dtype) for x in op.tensors if (n := self.splat_of(x)) is not None]
        if len(scalars) < len(op.tensors):
            return None
        number = evaluate(op, scalars).astype(op.out_dtype.wide.dtype).item()
        return self.full(op.out_shape, number, op.out_dtype)

    def _fold(self, op: Op) -> Value | None:
        """Bounded: operands are small, and the result is no larger than the data that they store."""
        if not op.is_primitive or not op.operands or not _has_at_most(op.out_shape, MAX_INLINE):
            return None
        sources = [self.producer(value) for value in op.operands]
        known = [s for s in sources if isinstance(s, Constant | Generator) and s.is_fixed]
        if (
            len(known) < len(sources)
            or not op.is_fixed
            or not all(_has_at_most(s.out_shape, MAX_INLINE) for s in known)
        ):
            return None
        stored = sum(s.value.array.size for s in known if isinstance(s, Constant))
        if not _has_at_most(op.out_shape, max(stored, MAX_TRACKED)):
            return None
        return self.constant(evaluate(op, [source.reference() for source in known]))


def _has_at_most(shape: dims.Shape, limit: int) -> bool:
    count = dims.product(shape)
    return isinstance(count, int) and count <= limit


def evaluate(op: Op, operands: Sequence[Array]) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(op.reference(*operands))


class DecomposingSimplifier(Simplifier):
    def rewrite(self, op: Op) -> Value | Sequence[Value] | None:
        if isinstance(op, Marker):
            self.reusable.add(op.x)
        simpler = super().rewrite(op)
        simpler = in_place_form(self, op) if simpler is None else simpler
        return op.decompose(self) if simpler is None and not (op.is_primitive or op.has_effect) else simpler


class SizeFolder(DecomposingSimplifier):
    """Folds the small ops on constants alone, and leaves the rest with their rules and guards."""

    def rewrite(self, op: Op) -> Value | Sequence[Value] | None:
        sources = map(self.producer, op.operands)
        is_small = all(
            type.shape is not None and _has_at_most(type.shape, MAX_TRACKED) for type in op.results
        )
        is_constant = all(isinstance(source, Constant | Generator) and source.is_fixed for source in sources)
        return (
            super().rewrite(op) if is_small and is_constant and op.is_fixed and not op.has_regions else None
        )


@dataclass(frozen=True)
class Simplify(FunctionPass):
    """Folds constants, removes work on empty tensors, and merges chains of shape ops."""

    name = "opc-simplify"

    def run(self, function: FuncOp) -> FuncOp:
        return Replay(Simplifier()).function(function)


@dataclass(frozen=True)
class Decompose(FunctionPass):
    """Rewrites composites as primitives, simplifying as it goes."""

    name = "opc-decompose"

    def run(self, function: FuncOp) -> FuncOp:
        return Replay(DecomposingSimplifier()).function(function)


@dataclass(frozen=True)
class EliminateCommon(FunctionPass):
    """Keeps the first of ops that have the same operands and arguments."""

    name = "opc-cse"

    def run(self, function: FuncOp) -> None:
        for block in blocks_in(function.block):
            first: dict[Any, Operation] = {}
            for op in list(block.ops):
                if isinstance(op, GraphOp) and not op.regions:
                    twin = first.setdefault((op.name, *op.operands, frozenset(op.properties.items())), op)
                    if twin is not op:
                        for result, kept in zip(op.results, twin.results):
                            result.replace_all_uses_with(kept)
                        block.erase_op(op)


@dataclass(frozen=True)
class EliminateDead(FunctionPass):
    """Removes ops whose results nothing uses. Guards and assertions stay."""

    name = "opc-dce"

    def run(self, function: FuncOp) -> None:
        _remove_dead(function.block)


def _remove_dead(block: Block) -> None:
    for op in reversed(list(block.ops)):
        if all(result.first_use is None for result in op.results) and not _has_effect(op):
            block.erase_op(op)
        elif isinstance(op, GraphOp):
            for region in op.regions:
                _remove_dead(region.block)


def _has_effect(op: Operation) -> bool:
    """A branch or a loop has one if an op in it has, or if it names sizes, which later ops may use."""
    if not isinstance(op, GraphOp):
        return not op.results
    if not op.regions:
        return op.definition.has_effect
    inner = (inner for region in op.regions for inner in ops_in(region.block))
    can_fail = any(isinstance(found, GraphOp) and found.definition.has_effect for found in inner)
    return can_fail or bool(symbols_defined_by(op))
