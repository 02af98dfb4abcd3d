"""Asking about types without compiling: `infer` for one op, `verify` for a model."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from opc.api.module import Module, module_of
from opc.dialect.builder import Builder
from opc.dialect.definition import definition, definitions
from opc.dialect.value import Value
from opc.errors import Diagnostic, OpcError, UnsupportedError
from opc.frontends import Rejected, formats
from opc.frontends.source import Source
from opc.passes.data_sizes import bounds_of
from opc.passes.lasting import updates_of
from opc.runtime.files import write_file
from opc.shapes.dims import Size
from opc.shapes.findings import Findings
from opc.shapes.logic import Guard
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
    """`guards` are the conditions on the inputs' sizes that each call will check. `bounds` has, for each size
    that depends on data, the most that it can be."""

    diagnostics: list[Diagnostic] = field(default_factory=list)
    guards: list[Guard] = field(default_factory=list)
    types: dict[str, TensorType] = field(default_factory=dict)
    strict: bool = False
    bounds: dict[str, Size] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        """Whether there is no error, and for a `strict` report no warning."""
        failing = ("error", "warning") if self.strict else ("error",)
        return not any(diagnostic.severity in failing for diagnostic in self.diagnostics)

    @property
    def verdict(self) -> str:
        """`valid`, `invalid`, or `unsupported`: valid as far as opc can see, with something that it lacks."""
        errors = [diagnostic for diagnostic in self.diagnostics if diagnostic.severity == "error"]
        if not errors:
            return "valid"
        # Nothing is known of a file that cannot be read.
        return "unsupported" if all(d.unsupported and d.code != "file" for d in errors) else "invalid"

    @property
    def summary(self) -> str:
        if self.verdict == "unsupported":
            return "unsupported: valid as far as opc can see, with ops or features that it lacks"
        if self.verdict == "invalid":
            return "invalid"
        count = sum(diagnostic.severity == "warning" for diagnostic in self.diagnostics)
        warnings = f"{count} warning{'s' * (count > 1)}"
        return (
            f"failed: {warnings}, which strict does not allow"
            if not self.ok
            else "ok" + f", with {warnings}" * bool(count)
        )

    def __str__(self) -> str:
        return "\n".join([*map(str, self.diagnostics), self.summary])


def verify(model: Any, *, strict: bool = False) -> Report:
    """Check a `Module`, or whatever `load` takes. A bad model gives diagnostics and does not raise. With
    `strict`, a warning fails the report too."""
    return replace(report_on(model, lambda module: module), strict=strict)


def report_on(model: Any, narrow: Callable[[Module], Module]) -> Report:
    """The report on what `narrow` makes of the model, if that is valid as it is."""
    try:
        found = model._imported if isinstance(model, Module) else formats.read(model)
        if isinstance(found, Rejected):
            return _report(Findings(found.diagnostics, found.guards, found.types), found.types)
        module = narrow(model if isinstance(model, Module) else module_of(found))
        updates_of(module._function)
        return replace(_report(module._findings, module._types), bounds=bounds_of(module._function))
    except OpcError as error:
        return Report(list(error.diagnostics))


def _report(findings: Findings, types: Mapping[str, TensorType]) -> Report:
    named = {name: findings.with_axis_names(type) for name, type in types.items()}
    return Report(list(findings.diagnostics), findings.essential_guards(), named)


def write_annotated(source: Source | Module, report: Report, path: Path) -> None:
    """Write an ONNX model again, with the types of its report."""
    if not isinstance(source, Source) or formats.format_of(source) != "onnx":
        raise UnsupportedError("only an ONNX model can be annotated", hint="--shapes lists the types")
    from opc.frontends.onnx.annotate import annotated

    write_file(path, annotated(source, report.types, path))
