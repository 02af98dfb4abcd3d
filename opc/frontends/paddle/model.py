"""From a saved program to an opc function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opc.dialect.value import Value
from opc.errors import ParseError, UnsupportedError, suggestion
from opc.frontends import Imported, Rejected
from opc.frontends.mapping import Call, Importer, OpNode
from opc.frontends.paddle.control import ControlFlow
from opc.frontends.paddle.memory import VIEWS, SharedMemory
from opc.frontends.paddle.parameters import SUFFIX, read_parameters, sibling
from opc.frontends.paddle.pdmodel import read_program
from opc.frontends.paddle.program import Operation, Result, parse, with_nested
from opc.frontends.paddle.table import TABLE
from opc.frontends.paddle.upgrade import upgraded
from opc.frontends.source import Source
from opc.shapes.types import TensorType

_ANNOTATIONS = {
    "chunk_id", "is_distributed", "is_parameter", "name", "need_clip", "op_callstack", "op_device", "op_role",
    "origin_id", "persistable", "place", "stop_gradient", "struct_name", "sym_shape_str", "trainable",
}  # fmt: skip
"""Attributes that any op may have, and that change no value."""
_MISDECLARED = ("unique", "unique_consecutive")
"""Paddle declares some of their integer results as f32."""


def _tensor(result: Result) -> TensorType | None:
    return result.type if isinstance(result.type, TensorType) else None


def _used(operations: list[Operation]) -> set[int]:
    """The values that some op reads. Taking a vector apart counts only if a part is read."""
    used: set[int] = set()
    for operation in reversed(list(with_nested(operations))):
        if operation.name != "builtin.split" or any(result.id in used for result in operation.results):
            used.update(operation.operands)
    return used


class _Translation:
    def __init__(self, source: Source, operations: list[Operation]) -> None:
        self.source, self.operations = source, operations
        self.importer = Importer(TABLE, source.name)
        self.used = _used(operations)
        self.values = SharedMemory(self.importer.g)
        self.weights: dict[str, Value] = {}
        self.outputs: list[tuple[int, str, Value]] = []

    def run(self) -> Imported | Rejected:
        self._load_parameters()
        self._run(self.operations)
        outputs = {name: value for _, name, value in sorted(self.outputs, key=lambda output: output[0])}
        if len(outputs) < max(len(self.outputs), 1) and not self.importer.errors:
            self.importer.fail(self.source.error("the program needs outputs, each with a name of its own"))
        path = self.source.path
        files = [path, sibling(path, SUFFIX)] if path and self.weights else [path] if path else []
        return self.importer.finish(outputs, files=files)

    def _run(self, operations: Sequence[Operation]) -> None:
        for position, operation in enumerate(operations):
            scope = operation.attributes.get("struct_name")
            number = operation.results[0].id if operation.results else f"at_{position}"
            name = f"{scope if isinstance(scope, str) else ''}{operation.name.rstrip('_')}_{number}"
            results: list[Any] = []
            with self.importer.reporting(self.importer.place(name), operation.name):
                results = self._translate(operation, name)
            for k, result in enumerate(operation.results):
                self.values[result.id] = results[k] if k < len(results) else self._unknown(result)

    def _unknown(self, result: Result) -> Any:
        if isinstance(result.type, list):
            return [self.importer.unknown() for _ in result.type]
        return self.importer.unknown()

    def _load_parameters(self) -> None:
        declared: dict[str, TensorType] = {}
        for operation in with_nested(self.operations):
            match operation:
                case Operation(
                    "builtin.parameter",
                    _,
                    [Result(_, TensorType() as type)],
                    {"parameter_name": str(name), "persistable": True},
                ):
                    declared[name] = type
        with self.importer.reporting(None):
            for name, array in read_parameters(self.source, declared) if declared else ():
                self.weights[name] = self.importer.constant(name, array)
        # Without its weights, the rest of a model can still be checked.
        for name in declared.keys() - self.weights.keys():
            self.weights[name] = self.importer.unknown(declared[name])

    def _translate(self, operation: Operation, name: str) -> list[Any]:
        operands = [self.values[id] for id in operation.operands]
        match operation.name, operands, operation.attributes, operation.results:
            case "builtin.parameter", [], {"parameter_name": str(own)}, [Result(id, TensorType() as stored)]:
                self.values.own(id, f"the parameter {own!r}")
                # One that is not saved, such as the state of an RNN's dropout, starts without content.
                return [self.weights.get(own) or self.importer.g.full(stored.shape, False, stored.dtype)]
            case "data" | "feed", [], {"name": str(own)}, [result]:
                if (type := _tensor(result)) is None or type.dtype is None:
                    raise UnsupportedError(f"the input {own!r} has a type that opc lacks", code="dtype")
                self.values.own(result.id, f"the input {own!r}")
                return [self.importer.input(own, type)]
            case "fetch", [Value() as value], {"name": str(own), "col": int(column)}, _:
                self.outputs.append((column, own, self.importer.define(own, value)))
                return [value]
            case "if" | "while", *_:
                flow = ControlFlow(
                    OpNode(self.importer.g, Call(operation.name)), self.values, self._run, self.used
                )
                results = flow.branch(operation) if operation.name == "if" else flow.loop(operation)
                return [self.importer.define(f"{name}#{k}", result) for k, result in enumerate(results)]
            case "builtin.shadow_output", [Value()], _, []:
                return []
            case "builtin.combine", _, _, [result] if all(isinstance(operand, Value) for operand in operands):
                self.values.combine(result.id, operation.operands)
                return [operands]
            case "builtin.split", [list(parts)], _, results if len(parts) == len(results):
                return [self.importer.define(f"{name}#{k}", part) for k, part in enumerate(parts)]
            case "builtin.slice", [list(parts)], {"index": int(index)}, [_] if 0 <= index < len(parts):
                return [self.importer.define(name, parts[index])]
            case "builtin.parameter" | "data" | "feed" | "fetch" | "builtin.combine" | "builtin.split", *_:
                raise ParseError("its operands, attributes or results are damaged")
        return self._call(operation, operands, name)

    def _call(self, operation: Operation, operands: list[Any], name: str) -> list[Any]:
        # Results at the end that nothing reads, such as a dropout's mask, serve only training.
        results = list(operation.results)
        while len(results) > 1 and results[-1].id not in self.used:
            results.pop()
        is_vector = len(results) == 1 and isinstance(results[0].type, list)
        declared = (
            results[0].type if results and isinstance(results[0].type, list) else list(map(_tensor, results))
        )
        names = [name] if len(declared) == 1 else [f"{name}#{k}" for k in range(len(declared))]
        attributes = {key: value for key, value in operation.attributes.items() if key not in _ANNOTATIONS}
        if operation.keywords:
            operands, attributes = [], attributes | dict(zip(operation.keywords, operands))

        op = operation.name
        is_in_place = op.endswith("_") and not TABLE.find(op) and TABLE.find(op[:-1])
        call = Call(op[:-1] if is_in_place else op, operands, attributes, count=len(declared))
        if (rule := TABLE.find(call.op)) and (unknown := [key for key in attributes if not rule.takes(key)]):
            hint = suggestion(unknown[0], rule.parameters)
            raise UnsupportedError(f"the attribute {unknown[0]} is not supported", hint=hint)
        trusted = () if op in _MISDECLARED else declared
        values = list(self.importer.node(call, self.importer.place(name), names, trusted))[: call.count]
        for type, value in zip(declared, values) if op in _MISDECLARED else ():
            self.importer.overlook(type, value)
        if is_vector:
            return [values]
        if values and (is_in_place or op in (*VIEWS, "full_", "array_pop")):
            self.values.share(op, operation.operands, results[0].id, values[0])
        # An op that failed has a single unknown for each result, even for a vector.
        return [
            self._unknown(result) if isinstance(result.type, list) and isinstance(value, Value) else value
            for result, value in zip(results, values)
        ]


def read(source: Source) -> Imported | Rejected:
    if source.path and source.path.suffix.lower() == SUFFIX:
        programs = [sibling(source.path, suffix) for suffix in (".json", ".pdmodel")]
        if (path := next((path for path in programs if path.exists()), None)) is None:
            raise source.error(
                f"the file holds parameters alone, and there is no {programs[0].name} beside it"
            )
        source = Source.at(path)
    is_old = source.path and source.path.suffix.lower() == ".pdmodel"
    return _Translation(
        source, upgraded(*read_program(source), source.error) if is_old else parse(source)
    ).run()
