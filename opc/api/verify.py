"""Asking about types without compiling: `infer` for one op, `verify` for a model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from opc.api import formats
from opc.api.files import write_file
from opc.api.module import Module, module_of
from opc.dialect.builder import Builder
from opc.dialect.definition import definition, definitions
from opc.dialect.loop import KernelOp
from opc.dialect.replay import Replay
from opc.dialect.value import Value
from opc.errors import Diagnostic, OpcError, UnsupportedError
from opc.frontends import Imported, Rejected
from opc.frontends.source import Source
from opc.passes.canonicalize import guards_of
from opc.shapes import dims, logic
from opc.shapes.logic import Condition, Guard
from opc.shapes.types import TensorType


def _as_value(argument: Any, is_operand: bool = False) -> Any:
    if type(argument) is int:
        return argument
    if isinstance(argument, str):
        return Value(TensorType.parse(argument)) if is_operand or argument.endswith(("]", ">")) else argument
    if isinstance(argument, (list, tuple)):
        return list(map(_as_value, argument))
    return Value(argument) if isinstance(argument, TensorType) else argument


def _constant(array: Any) -> Value:
    return Builder(types_only=True).constant(np.asarray(array))


def infer(op: str, /, *operands: Any, **arguments: Any) -> tuple[TensorType, ...]:
    """The result types of an op. Operands are types, as text or `TensorType`; arrays are constants."""
    args = [_as_value(operand, is_operand=True) for operand in operands]
    kwargs = {name: _as_value(a) for name, a in arguments.items()}
    if op not in definitions():
        from opc.frontends.paddle import legacy

        if (found := legacy.infer(op, args, kwargs)) is not None:
            return found
    bound = definition(op).bind(args, kwargs, _constant)
    bound.check()
    return bound.results


@dataclass(frozen=True)
class Report:
    """`guards` are the conditions on the inputs' sizes that each call will check."""

    diagnostics: list[Diagnostic] = field(default_factory=list)
    guards: list[Guard] = field(default_factory=list)
    types: dict[str, TensorType] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        return not any(diagnostic.severity == "error" for diagnostic in self.diagnostics)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics)) or "ok"


def verify(model: Any) -> Report:
    """Check a `Module`, or whatever `load` takes. A bad model gives diagnostics and does not raise."""
    return report_on(model, lambda module: module)


def report_on(model: Any, narrow: Callable[[Module], Module]) -> Report:
    """The report on what `narrow` makes of the model, if that is valid as it is."""
    try:
        found = model._imported if isinstance(model, Module) else formats.read(model)
        if isinstance(found, Rejected):
            return Report(list(found.diagnostics), _essential(found.guards), found.types)
        found = narrow(model if isinstance(model, Module) else module_of(found))._imported
        return Report(list(found.warnings), _essential(_guards(found)), dict(found.types))
    except OpcError as error:
        return Report(list(error.diagnostics))


def write_annotated(source: Source | Module, report: Report, path: Path) -> None:
    """Write an ONNX model again, with the types of its report."""
    if not isinstance(source, Source) or formats.format_of(source) != "onnx":
        raise UnsupportedError("only an ONNX model can be annotated", hint="--shapes lists the types")
    from opc.frontends.onnx.annotate import annotated

    write_file(path, annotated(source, report.types, path))


def _essential(guards: Sequence[Guard]) -> list[Guard]:
    """Without those that an earlier or a stricter one plainly implies."""

    def choices(guard: Guard) -> frozenset[Condition]:
        found = []
        for part in dims.applied(guard.condition, logic.ANY) or [guard.condition]:
            size, other = dims.applied(part, logic.UNEQUAL) or (-1, -1)
            found.append(logic.at_least(size, 1) if other == 0 and dims.nonnegative(size) else part)
        return frozenset(found)

    distinct: dict[frozenset[Condition], Guard] = {}
    for guard in guards:
        distinct.setdefault(choices(guard), guard)
    by_choice = defaultdict(list)
    for own in distinct:
        by_choice[min(own, key=str)].append(own)
    return [g for own, g in distinct.items() if not any(other < own for c in own for other in by_choice[c])]


def _guards(imported: Imported) -> list[Guard]:
    if imported.guards is not None:
        return list(imported.guards)
    if any(isinstance(op, KernelOp) for op in imported.function.block.ops):
        return guards_of(imported.function)
    g = Builder()
    Replay(g).function(imported.function)
    return list(g.guards.values())
