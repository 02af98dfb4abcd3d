"""From the source's own spelling to one function of strict ops with explicit guards."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from opc.dialect.attributes import read_location, source_op
from opc.dialect.builder import Builder, Results, form_of, strict_form
from opc.dialect.definition import Op
from opc.dialect.function import CallOp, FuncOp, entry, functions, ops_in
from opc.dialect.host import HostGuardOp
from opc.dialect.operation import GraphOp
from opc.dialect.ops.creation import SizeGuard
from opc.dialect.replay import Replay
from opc.dialect.value import Value
from opc.passes.base import FunctionPass
from opc.shapes import dims, logic
from opc.shapes.dims import Size
from opc.shapes.signature import Signature


@dataclass(frozen=True)
class Inline(FunctionPass):
    """Replaces calls by the callee's ops, and keeps only the entry function."""

    name = "opc-inline"

    def run(self, function: FuncOp) -> FuncOp | None:
        has_calls = any(isinstance(op, CallOp) for op in ops_in(function.block))
        return Replay(Builder(), checked=True).function(function) if has_calls else None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        main = entry(op)
        inlined = self.run(main)
        for function in functions(op).values():
            if inlined or function is not main:
                op.body.block.erase_op(function)
        if inlined:
            op.body.block.add_op(inlined)


@dataclass(frozen=True)
class InferShapes(FunctionPass):
    """Fills in result types, and checks those that are declared."""

    name = "opc-infer-shapes"

    def run(self, function: FuncOp) -> FuncOp:
        return Replay(Builder(), checked=True, inline=False).function(function)


def _is_tracked(value: Value) -> bool:
    return value.type.values is not None and not any(map(dims.is_unknown, value.type.values))


class _Canonicalizer(Builder):
    SCOPED = (*Builder.SCOPED, "explicit", "known")

    def __init__(self) -> None:
        super().__init__()
        self.rewriting = False
        self.explicit: set[logic.Condition] = set()
        self.known: dict[Hashable, Results] = {}

    def emit(self, op: Op) -> Results:
        """Arithmetic on shapes that was done before is not done again."""
        if self.rewriting or op.has_regions or (op.reads_elements and not all(map(_is_tracked, op.operands))):
            return super().emit(op)
        if not (results := self.known.get(form := form_of(op))):
            results = super().emit(op)
            self.known[form] = results if all(map(_is_tracked, results)) else ()
        return results

    def rewrite(self, op: Op) -> Value | Sequence[Value] | None:
        if self.rewriting:
            return strict_form(self, op)
        # The strict form's own guards follow from these, though that cannot always be proved.
        self.rewriting = True
        try:
            for guard in op.guards:
                if guard.condition not in self.explicit:
                    self.explicit.add(guard.condition)
                    self.guard(guard.condition, guard.message, guard.code)
            return () if isinstance(op, SizeGuard) else strict_form(self, op)
        finally:
            self.rewriting = False


@dataclass(frozen=True)
class CanonicalizeDims(FunctionPass):
    """Rewrites -1, -2 and 0, run-time sizes, implicit broadcasts and promotions as strict ops and guards."""

    name = "opc-canonicalize-dims"

    def run(self, function: FuncOp) -> FuncOp:
        return Replay(_Canonicalizer()).function(function)


def guard_of(op: Operation) -> list[logic.Guard]:
    """The condition on sizes that an op states explicitly, if it does."""
    if isinstance(op, HostGuardOp):
        return [op.guard]
    if not isinstance(op, GraphOp) or op.definition is not SizeGuard:
        return []
    guard = op.bound()
    guard.check()
    return [replace(g, location=read_location(op.location), op=source_op(op.location)) for g in guard.guards]


def guards_of(function: FuncOp) -> list[logic.Guard]:
    """Those that a call's inputs decide. The others stand in a region, or need a size that is data."""
    guards = [guard for op in function.block.ops for guard in guard_of(op)]
    return on_inputs(guards, function.signature)


def on_inputs(guards: Iterable[logic.Guard], signature: Signature) -> list[logic.Guard]:
    known = signature.definitions
    return [guard for guard in guards if all(v.name in known for v in dims.variables(guard.condition))]


class _Unifier(Replay):
    """Guards keep the original symbols, since they are what makes the rest true."""

    def __init__(self, equal: dict[str, Size]) -> None:
        super().__init__(Builder())
        self.equal = equal

    def enter(self, function: FuncOp, arguments: Sequence[Value]) -> None:
        super().enter(function, arguments)
        for ssa, value in zip(function.block.args, arguments):
            if (type := value.type.substitute(self.equal)) != value.type:
                self.values[ssa] = self.g.reshape(value, type.shape)

    def translation(self, op: GraphOp) -> Callable[[Size], Size] | None:
        own = super().translation(op)
        if op.definition is SizeGuard:
            return own
        return lambda size: dims.substitute(own(size) if own else size, self.equal)


@dataclass(frozen=True)
class UnifyDims(FunctionPass):
    """Where a guard makes a symbol equal to another size, uses that size throughout."""

    name = "opc-unify-dims"

    def run(self, function: FuncOp) -> FuncOp | None:
        definitions = function.signature.definitions
        ranks = {
            name: k for k, (name, (source, _)) in enumerate(definitions.items()) if not source.is_element
        }
        equal: dict[str, Size] = {}
        in_use: set[str] = set()
        for guard in guards_of(function):
            sides = dims.applied(dims.substitute(guard.condition, equal), logic.EQUAL)
            difference = sides[0] - sides[1] if sides else 0
            names = {variable.name for variable in dims.variables(difference)}
            for name in sorted(names & ranks.keys(), key=ranks.__getitem__, reverse=True):
                slope, rest = dims.linear(difference, dims.Symbol(name)) or (0, 0)
                if slope in (1, -1) and dims.nonnegative(size := -slope * rest):
                    if name in in_use:
                        equal = {n: dims.substitute(s, {name: size}) for n, s in equal.items()}
                    equal[name] = size
                    in_use |= names
                    break
        return _Unifier(equal).function(function) if equal else None
