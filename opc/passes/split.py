"""Rewriting a reduction as partial results and a reduction of those, so that threads can share it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from opc.dialect.builder import Builder
from opc.dialect.definition import Op
from opc.dialect.function import FuncOp, ops_in
from opc.dialect.operation import GraphOp
from opc.dialect.ops.reduction import Reduce
from opc.dialect.ops.slicing import narrow
from opc.dialect.primitives import COMBINERS
from opc.dialect.replay import Replay
from opc.dialect.value import Value
from opc.passes.base import FunctionPass
from opc.passes.fuse import LONG
from opc.passes.simplify import Simplifier
from opc.shapes import dims

BLOCK = 1 << 13
"""Elements for each partial result. It is fixed, so that results do not depend on the thread count."""


@dataclass(frozen=True)
class ReductionPass(FunctionPass):
    """Rewrites each reduction that it `applies` to. Half types round only once, after the last part."""

    def applies(self, op: Reduce) -> bool:
        raise NotImplementedError

    def parts(self, g: Builder, op: Reduce, x: Value) -> Sequence[Value]:
        """Results of one shape that combine to that of `op`. `x` is its operand, in the wide type."""
        raise NotImplementedError

    def run(self, function: FuncOp) -> FuncOp | None:
        ops = (op for op in ops_in(function.block) if isinstance(op, GraphOp) and op.definition is Reduce)
        splitter = _Splitter(self)
        is_needed = any(splitter.splits(op.resolved()) for op in ops)
        return Replay(splitter).function(function) if is_needed else None


class _Splitter(Simplifier):
    def __init__(self, rule: ReductionPass) -> None:
        super().__init__()
        self.rule, self.is_within_parts = rule, False

    def splits(self, op: Op) -> bool:
        return not self.is_within_parts and isinstance(op, Reduce) and op.is_known and self.rule.applies(op)

    def rewrite(self, op: Op) -> Value | Sequence[Value] | None:
        if not self.splits(op):
            return super().rewrite(op)
        assert isinstance(op, Reduce)
        self.is_within_parts = True
        result, *others = self.rule.parts(self, op, self.cast(op.x, op.out_dtype.wide))
        self.is_within_parts = False
        for other in others:
            result = self.apply(COMBINERS[op.combiner].op, result, other)
        return self.reshape(self.cast(result, op.out_dtype), op.out_shape)


@dataclass(frozen=True)
class SplitReductions(ReductionPass):
    """Rewrites a long reduction to one value as partial results, and a reduction of those."""

    name = "opc-split-reductions"

    def applies(self, op: Reduce) -> bool:
        gives_one = bool(op.reduced) and set(op.out_shape) <= {1}
        return gives_one and dims.interval(op.x.size)[1] >= 2 * LONG

    def parts(self, g: Builder, op: Reduce, x: Value) -> Sequence[Value]:
        x, kind = g.reshape(x, [size for size in x.shape if size != 1]), op.combiner
        if x.rank > 1:
            return [g.reduce(g.reduce(x, kind, range(1, x.rank)), kind)]
        count = x.size // BLOCK
        blocks = g.reshape(narrow(g, x, 0, 0, count * BLOCK), (count, BLOCK))
        whole = g.reduce(g.reduce(blocks, kind, [1]), kind)
        return whole, g.reduce(narrow(g, x, 0, count * BLOCK, x.size - count * BLOCK), kind)
