"""A parsed module: its functions, its entry, and the ops in it that opc does not handle."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import Block, Operation

from opc.dialect.attributes import read_location, tensor_type
from opc.dialect.definition import definitions
from opc.dialect.function import MAX_OPS, require_few_ops
from opc.dialect.operation import GraphOp
from opc.errors import Location, OpcError, UnsupportedError, VerifyError, suggestion
from opc.frontends.stablehlo.attributes import attributes_of
from opc.frontends.stablehlo.parser import ModuleParser
from opc.frontends.stablehlo.syntax import RETURNS
from opc.frontends.stablehlo.table import RULES, rule_name
from opc.frontends.stablehlo.zeros import unseen_zeros

_DEFINITION = re.compile(r'//.*|(%[\w$.:-]+\s*=\s*"?[A-Za-z])')


@dataclass(frozen=True)
class HloFunction:
    op: Operation
    name: str
    type: FunctionType
    is_public: bool
    constants: dict[int, str]
    """The `jax.global_constant` of each argument that has one: a dim's name, or `_platform_index`."""
    argument_paths: dict[int, str]
    result_paths: dict[int, str]

    @property
    def block(self) -> Block:
        if len(blocks := self.op.regions[0].blocks) != 1:
            problem = "has branches between blocks" if blocks else "is declared without a body"
            raise UnsupportedError(f"@{self.name} {problem}", code="function").at(
                read_location(self.op.location)
            )
        return self.op.regions[0].block


def _callees(op: Operation) -> list[str]:
    attributes = attributes_of(op)
    names = [attributes.get("callee"), attributes.get("called_computations")]
    if rule_name(op, attributes) == "stablehlo.composite":
        names.append(attributes.get("decomposition"))
    return [str(name) for entry in names if entry for name in (entry if isinstance(entry, list) else [entry])]


def _function(op: Operation) -> HloFunction:
    attributes = attributes_of(op)
    name, type, arguments = (attributes.get(key) for key in ("sym_name", "function_type", "arg_attrs"))
    if not isinstance(name, str) or not isinstance(type, FunctionType) or len(op.regions) != 1:
        message = "a function needs a sym_name, a function_type and one region"
        raise VerifyError(message, code="function", location=read_location(op.location))
    return HloFunction(
        op,
        name,
        type,
        attributes.get("sym_visibility", "public") == "public",
        _noted(arguments, "jax.global_constant"),
        _noted(arguments, "jax.arg_info"),
        _noted(attributes.get("res_attrs"), "jax.result_info"),
    )


def _noted(entries: object, key: str) -> dict[int, str]:
    """An attribute of the arguments or the results that have it, by their position."""
    listed = enumerate(entries if isinstance(entries, list) else ())
    return {
        position: str(entry[key]) for position, entry in listed if isinstance(entry, dict) and key in entry
    }


def _require_short(text: str, file_name: str) -> None:
    """Parsing takes minutes where counting takes a second."""
    if text.count("=") > MAX_OPS and sum(bool(match[1]) for match in _DEFINITION.finditer(text)) > MAX_OPS:
        message = f"the text has more than {MAX_OPS:,} ops"
        raise UnsupportedError(message, code="limit", location=Location(file_name))


class HloModule:
    def __init__(self, text: str, file_name: str) -> None:
        _require_short(text, file_name)
        parser = ModuleParser(text, file_name)
        self.module: ModuleOp = parser.read()
        self.names, self._start = parser.names, parser.locate(0)
        name = attributes_of(self.module).get("sym_name")
        self.name = name if isinstance(name, str) else None
        self.functions: dict[str, HloFunction] = {}
        for function in (_function(op) for op in self.module.walk() if op.name == "func.func"):
            if self.functions.setdefault(function.name, function) is not function:
                message = f"there are two functions named @{function.name}"
                raise VerifyError(message, code="function", location=read_location(function.op.location))
        self.entry = self.functions[self._entry_name()]
        ops = {name: list(function.op.walk()) for name, function in self.functions.items()}
        calls = {name: (len(own), [c for op in own for c in _callees(op)]) for name, own in ops.items()}
        require_few_ops(self.entry.name, calls)
        self.unseen_zeros = unseen_zeros(self.module)

    def _entry_name(self) -> str:
        if "main" in self.functions:
            return "main"
        public = [name for name, function in self.functions.items() if function.is_public]
        called = {name for op in self.module.walk() for name in _callees(op)}
        roots = public if len(public) == 1 else [n for n in public or self.functions if n not in called]
        if len(roots) != 1:
            problem = (
                f"any of {', '.join(roots)} could be the entry" if roots else "there is no entry function"
            )
            raise VerifyError(
                problem, code="function", location=self._start, hint="name the entry function @main"
            )
        return roots[0]

    def function(self, name: str) -> HloFunction:
        if name not in self.functions:
            hint = suggestion(name, self.functions)
            raise VerifyError(f"there is no function @{name}", code="function", hint=hint)
        return self.functions[name]

    def _reachable(self) -> Iterator[Operation]:
        pending, seen = [self.entry], {self.entry.name}
        for function in pending:
            for op in function.op.walk():
                yield op
                for name in _callees(op):
                    if name in self.functions and name not in seen:
                        seen.add(name)
                        pending.append(self.functions[name])

    def refused(self) -> dict[Operation, OpcError]:
        """The ops that the entry can reach, and that have no rule or have types that opc lacks."""
        errors = ((op, _refusal(op)) for op in self._reachable() if op.name not in RETURNS)
        return {op: error.at(read_location(op.location), op.name) for op, error in errors if error}


def _refusal(op: Operation) -> OpcError | None:
    name = rule_name(op, attributes_of(op))
    if name not in RULES and name != "func.func" and not isinstance(op, GraphOp):
        if name.startswith("@"):
            return UnsupportedError(f"the custom call {name} is not supported", code="unknown-op")
        hint = suggestion(name.removeprefix("opc."), definitions()) if name.startswith("opc.") else None
        return UnsupportedError(f"{name} is not supported", code="unknown-op", hint=hint)
    try:
        for value in op.results:
            tensor_type(value.type)
    except OpcError as error:
        return error
    return None
