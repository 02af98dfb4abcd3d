"""Running a table's rules over a model, and finding all that is wrong with it in one pass."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from opc.dialect.attributes import location_attr
from opc.dialect.builder import Builder
from opc.dialect.value import Unknown, Value
from opc.errors import Diagnostic, Location, OpcError, UnsupportedError, VerifyError, combined
from opc.frontends import Imported, Rejected
from opc.frontends.mapping.deferred import defer
from opc.frontends.mapping.node import Call, OpNode
from opc.frontends.mapping.table import Rule, Table
from opc.shapes import dims, logic
from opc.shapes.dims import Size
from opc.shapes.dtypes import Array
from opc.shapes.signature import Signature
from opc.shapes.types import UNKNOWN, TensorType

_MAX_LISTED = 3
_LARGE = 1 << 16
_LONG_MESSAGE = 400
Difference = tuple[object, object]
"""What was declared, and what was inferred: two element types, two sizes, or a step in rank."""


class Importer:
    """Declare the inputs, feed it the nodes in order, and `finish`.

    No method raises for a bad model. The results of a failed node are unknown, and rules pass that on
    silently, so one fault gives one error.
    """

    def __init__(
        self, table: Table, file: str | None = None, name: str | None = None, g: Builder | None = None
    ) -> None:
        self.table, self.file, self.name = table, file, name
        self.g = g or Builder()
        self.values: dict[str, Value] = {}
        self.errors: list[OpcError] = []
        self.warnings: list[Diagnostic] = []
        self._unsupported: dict[str, tuple[int, list[Location]]] = {}
        self._unbuilt: dict[str, Location] = {}
        self._inputs = Signature({}, {})
        self._misdeclared: dict[Value, frozenset[Difference]] = {}
        self._doubted: set[Difference] = set()

    def place(self, node: str | None = None) -> Location:
        return Location(self.file, name=node)

    @contextmanager
    def reporting(self, location: Location | None, op: str | None = None) -> Iterator[None]:
        """Build at a location, and note an error rather than raise it."""
        try:
            with self.g.at(location_attr(location, op)):
                yield
        except Unknown:
            if self.g.block is not None:
                message = "it needs a rank, a type or an axis that is not known until the call"
                self.fail(UnsupportedError(message, code="unknown-type", location=location, op=op))
        except OpcError as error:
            self.fail(type(error)(replace(d, op=op or d.op) for d in error.diagnostics))

    def fail(self, error: OpcError) -> None:
        # A region may be built more than once.
        if not self.g.depth or all(error.diagnostics != other.diagnostics for other in self.errors):
            self.errors.append(error)
        self.g.block = None

    def warn(
        self, code: str, message: str, location: Location, op: str | None = None, hint: str | None = None
    ) -> None:
        if (warning := Diagnostic(code, message, location, op, hint, "warning")) not in self.warnings:
            self.warnings.append(warning)

    def unknown(self, type: TensorType | None = None) -> Value:
        return Value(type or UNKNOWN, builder=self.g)

    def define(self, name: str | None, value: Any) -> Any:
        """Give a tensor the name under which reports list it."""
        if name and isinstance(value, Value):
            self.values[name] = value
            self.g.label(value, name)
        return value

    def input(self, name: str, type: TensorType) -> Value:
        value = self.unknown()
        with self.reporting(self.place()):
            value = self.g.input(name, type)
        self.define(name, value)
        return value

    def constant(self, name: str | None, array: Array) -> Value:
        value = self.unknown()
        with self.reporting(self.place(name)):
            value = self.g.constant(array)
        self.define(name, value)
        return value

    def node(
        self,
        call: Call,
        location: Location,
        outputs: Sequence[str | None] = (),
        declared: Sequence[TensorType | None] = (),
    ) -> tuple[Any, ...]:
        """The results of a call, at least `call.count`, under the names in `outputs`.

        The types that the source has `declared` are compared with the inferred ones. For a node that fails
        they stand in for them.
        """
        rule = self.table.find(call.op, call.version)
        if rule is None:
            results = self.unsupported(call, location, declared)
        else:
            results = self.stand_ins(call, declared)
            with self.reporting(location, call.op):
                results = self.apply(rule, call, location)
        for name, value in zip(outputs, results):
            self.define(name, value)
        for position, (type, value) in enumerate(zip(declared, results)):
            name = outputs[position] if position < len(outputs) else None
            self.compare(name, type, value, location, call.op)
        return results

    def apply(self, rule: Rule, call: Call, location: Location) -> tuple[Any, ...]:
        """Run a rule, now or at the call. It raises, so use it within `reporting`."""
        results = self._run(rule, call, location)
        if self._misdeclared:
            operands = _values_in(call.args, call.kwargs)
            inherited = frozenset[Difference]().union(*(self._misdeclared.get(x, ()) for x in operands))
            self._misdeclared.update(dict.fromkeys(_values_in(results), inherited))
        return results

    def _run(self, rule: Rule, call: Call, location: Location) -> tuple[Any, ...]:
        if rule.only_types:
            self._unbuilt.setdefault(call.op, location)
            self.g.block = None
        if self.g.block is None:
            return rule.apply(OpNode(self.g, call))
        if rule.is_direct or all(value.type.is_known for value in _values_in(call.args, call.kwargs)):
            with suppress(Unknown):
                return rule.apply(OpNode(self.g, call))
        return defer(self.g, self.table, rule, call)

    def unsupported(
        self, call: Call, location: Location, declared: Sequence[TensorType | None] = ()
    ) -> tuple[Value, ...]:
        """Note an op that has no rule. All its nodes make one error."""
        position, places = self._unsupported.setdefault(call.op, (len(self.errors), []))
        if not self.g.depth or location not in places:
            places.append(location)
        message = f"{call.op} is not supported{_elsewhere(places[1:])}"
        error = UnsupportedError(
            message, code="unknown-op", location=places[0], op=call.op, hint=self._remedy(call)
        )
        self.errors[position : position + 1] = [error]
        self.g.block = None
        return self.stand_ins(call, declared)

    def stand_ins(self, call: Call, declared: Sequence[TensorType | None]) -> tuple[Value, ...]:
        """The results of a node that fails: its declared types, so that later nodes are still checked."""
        return tuple(self.unknown(type) for type in [*declared, *[None] * (call.count - len(declared))])

    def _remedy(self, call: Call) -> str:
        if rules := self.table.rules.get(call.op):
            return f"opc reads it from version {rules[-1].since} on, and this is version {call.version}"
        known = self.table.rules if self.table.may_misspell else ()
        close = difflib.get_close_matches(call.op, known, n=1, cutoff=0.88)
        remedy = "opc.register_op gives it a rule, or just a shape"
        return f"did you mean {close[0]!r}? If not, {remedy}" if close else remedy

    def compare(
        self, name: str | None, declared: TensorType | None, value: Any, location: Location, op: str | None
    ) -> None:
        """A declared type that cannot be the inferred one is an error; one that need not be is a warning.

        A declared dim that the inputs do not define names whatever size is there. A difference is not
        reported again on the values that follow from it.
        """
        if declared is None or not isinstance(value, Value) or declared == value.type:
            return
        differences = self._differences(declared, value.type)
        what = f'"{name}"' if name else "the result"
        message = f"{what} is declared as {declared}, but it is {value.type}"
        hint = "correct the declared type, or leave it for inference to fill in"
        if wrong := {difference for difference, condition in differences.items() if condition == 0}:
            reported = self._misdeclared.get(value, frozenset())
            self._misdeclared[value] = reported | wrong
            if not wrong <= reported:
                self.errors.append(
                    VerifyError(message, code="declared-type", location=location, op=op, hint=hint)
                )
        elif not differences.keys() <= self._doubted:
            self._doubted |= differences.keys()
            message += f"; they agree only if {logic.all_of(*differences.values())}"
            if len(message) > _LONG_MESSAGE:
                message = f"{what} is declared as {declared}, which it is for some inputs only"
            self.warn("declared-type", message, location, op, hint)

    def overlook(self, declared: TensorType | None, value: Value) -> None:
        """For a type that the source's own inference gets wrong, here and in the values that follow."""
        if declared is not None:
            self._misdeclared[value] = frozenset(self._differences(declared, value.type))

    def _differences(self, declared: TensorType, inferred: TensorType) -> dict[Difference, logic.Condition]:
        """Each with the condition under which it is none."""
        found: dict[Difference, logic.Condition] = {}
        if len({declared.dtype, inferred.dtype} - {None}) > 1:
            found[declared.dtype, inferred.dtype] = 0
        if declared.shape is None or inferred.shape is None:
            return found
        if step := len(declared.shape) - len(inferred.shape):
            return found | {("rank", step): 0}
        for a, b in zip(declared.shape, inferred.shape):
            condition = logic.equal(a, b) if self.is_bound(a) and self.is_bound(b) else 1
            # Exporters write `h // 2` for a pool, which keeps a window even if `h` is 1.
            large = {variable: variable.dim + _LARGE for variable in dims.variables(condition)}
            if dims.substitute(condition, large) != 1 and condition not in self.g.guards:
                found[a, b] = condition
        return found

    def is_bound(self, size: Size) -> bool:
        """Whether the inputs determine `size`."""
        if len(self._inputs.inputs) != len(self.g.inputs):
            self._inputs = Signature({name: value.type for name, value in self.g.inputs.items()}, {})
        return all(variable.name in self._inputs.definitions for variable in dims.variables(size))

    def finish(
        self, outputs: Mapping[str, Value], symbol: str = "main", files: Sequence[Path] = ()
    ) -> Imported | Rejected:
        with self.reporting(self.place()):
            if not self.errors:
                Signature({name: value.type for name, value in self.g.inputs.items()}, {}).check_determined()
        types = {name: value.type for name, value in self.values.items()}
        guards = [guard for guard in self.g.guards.values() if self.is_bound(guard.condition)]
        unbuilt = [
            Diagnostic("shape-only", "it has a shape rule alone, so the model cannot be compiled", place, op)
            for op, place in self._unbuilt.items()
        ]
        if self.errors or unbuilt:
            found = combined(self.errors).diagnostics
            notes = [replace(diagnostic, severity="note") for diagnostic in unbuilt]
            error = combined([*self.errors, UnsupportedError(unbuilt)])
            return Rejected(error, [*found, *self.warnings, *notes], types, guards)
        values = {
            name: value.ssa for name, value in self.values.items() if value.ssa and self.g.is_visible(value)
        }
        function = self.g.finish(symbol, outputs)
        return Imported(function, types, self.name, values, self.warnings, guards, files=files)


def _elsewhere(places: Sequence[Location]) -> str:
    if not places:
        return ""
    names = [f'"{place.name}"' for place in places[:_MAX_LISTED] if place.name]
    if names and len(places) > _MAX_LISTED:
        names.append("...")
    listed = f" ({', '.join(names)})" if names else ""
    return f", here and in {len(places)} more {'nodes' if len(places) > 1 else 'node'}{listed}"


def _values_in(*arguments: Any) -> Iterator[Value]:
    for argument in arguments:
        if isinstance(argument, Value):
            yield argument
        elif isinstance(argument, list | tuple | dict):
            yield from _values_in(*(argument.values() if isinstance(argument, dict) else argument))
