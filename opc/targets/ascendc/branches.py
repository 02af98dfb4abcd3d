"""Running both sides of a branch, since an operator on the AI Core cannot skip one."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Operation

from opc.dialect.builder import Results
from opc.dialect.definition import Op
from opc.dialect.function import FuncOp, ops_in, returned
from opc.dialect.operation import GraphOp
from opc.dialect.ops.assertions import Check
from opc.dialect.ops.control import Cond, WhileLoop
from opc.dialect.ops.indexing import Lookup
from opc.dialect.ops.symbols import SizeDefinition
from opc.dialect.replay import Replay
from opc.dialect.syntax import type_of
from opc.dialect.value import Value
from opc.passes.base import FunctionPass
from opc.passes.simplify import DecomposingSimplifier


def _can_select(op: Operation) -> bool:
    """Whether it is a `cond` whose sides give equal shapes, and hold no loop, draw or size from data."""
    if not isinstance(op, GraphOp) or op.definition is not Cond:
        return False
    first, second = ([type_of(x).shape for x in returned(region.block)] for region in op.regions)
    inner = [x for region in op.regions for x in region.block.ops if isinstance(x, GraphOp)]
    return first == second and all(
        _can_select(x) if x.definition is Cond else not issubclass(x.definition, WhileLoop | SizeDefinition)
        for x in inner
    )


class _Harmless(DecomposingSimplifier):
    """Unless the scalar `taken` is true, the indices and the assertions that it is given cannot fail."""

    taken: Value | None = None

    def emit(self, op: Op) -> Results:
        taken, self.taken = self.taken, None
        try:
            given = op.arguments
            if taken is not None and isinstance(op, Lookup) and given["mode"] == "error":
                op = Lookup({**given, "indices": tuple(self.where(taken, x, 0) for x in given["indices"])})
            elif taken is not None and isinstance(op, Check):
                op = Check({**given, "condition": self.where(taken, given["condition"], True)})
            return super().emit(op)
        finally:
            self.taken = taken


class _BothSides(Replay):
    g: _Harmless

    def emit(self, op: Operation) -> Results:
        if not _can_select(op):
            return super().emit(op)
        g, outer, sides = self.g, self.g.taken, []
        predicate = g.reshape(self.values[op.operands[0]], ())
        for region, taken in zip(op.regions, (predicate, g.logical_not(predicate))):
            g.taken = taken if outer is None else g.logical_and(outer, taken)
            sides.append(self.region(region.block)())
        g.taken = outer
        return tuple(g.where(predicate, x, y) for x, y in zip(*sides))


@dataclass(frozen=True)
class SelectBranches(FunctionPass):
    """Rewrites a `cond` as both its sides and a `where`. A call's sizes must then suit both."""

    name = "opc-select-branches"

    def run(self, function: FuncOp) -> FuncOp | None:
        has_any = any(map(_can_select, ops_in(function.block)))
        return _BothSides(_Harmless()).function(function) if has_any else None
