"""Giving a function the names and attributes that the user has chosen for its operator."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.ir import Operation

from opc.dialect.builder import Builder, Results
from opc.dialect.function import FuncOp
from opc.dialect.operation import GraphOp
from opc.dialect.ops.creation import Full
from opc.dialect.ops.elementwise import Elementwise
from opc.dialect.replay import Replay
from opc.dialect.syntax import type_of
from opc.dialect.value import Value
from opc.errors import UnsupportedError, suggestion
from opc.shapes.dtypes import DType
from opc.shapes.signature import Number, Signature
from opc.shapes.types import TensorType


def _refusal(message: str, hint: str | None = None) -> UnsupportedError:
    return UnsupportedError(message, code="prototype", hint=hint)


def settings(option: str, words: Sequence[str]) -> dict[str, Any]:
    """The values in the words `NAME=VALUE` of an option. A list is written `[1;2]`."""
    found = {}
    for word in words:
        name, _, text = word.partition("=")
        try:
            found[name] = json.loads(text.replace(";", ",").lower().replace("inf", "Infinity"))
        except ValueError:
            raise _refusal(f"{word!r} in {option} is not of the form NAME=NUMBER") from None
    return found


def fills(signature: Signature, optional: Sequence[str]) -> dict[str, Number]:
    """The number that each optional input stands for when a call leaves it out."""
    found = settings("optional", optional)
    required = [type for name, type in signature.tensors.items() if name not in found]
    for name, fill in found.items():
        if name not in signature.tensors:
            raise _refusal(
                f"there is no input {name!r} to make optional", suggestion(name, signature.tensors)
            )
        if not isinstance(fill, int | float):
            raise _refusal(f"the optional input {name!r} needs one number to stand for")
        for size in signature.tensors[name].shape or ():
            if not isinstance(size, int) and not any(size in (type.shape or ()) for type in required):
                raise _refusal(
                    f"input {name!r} cannot be optional, since no required input has its dim {size}"
                )
    return found


class _Parametrising(Replay):
    """Puts parameters in the place of float literals, and notes the ops that had those."""

    def __init__(self, g: Builder, parameters: Mapping[float, Value]) -> None:
        super().__init__(g, checked=True, compares=False)
        self.parameters = parameters
        self.users: dict[float, list[str]] = {number: [] for number in parameters}

    def emit(self, op: Operation) -> Results:
        if not isinstance(op, GraphOp):
            return super().emit(op)
        bound = op.bound(self.values.__getitem__, self._size)
        arguments = dict(bound.arguments)
        for name, given in bound.arguments.items():
            if isinstance(given, Value) and isinstance(given.literal, float) and given.literal in self.users:
                self.users[given.literal].append(bound.name)
                arguments[name] = self.parameters[given.literal]
                # Unlike a literal, a parameter would widen the other operands.
                dtype = type_of(op.results[0]).dtype if isinstance(bound, Elementwise | Full) else None
                if dtype and dtype.is_float:
                    arguments[name] = self.g.coerce(arguments[name], dtype)
        return self.g.emit(type(bound)(arguments))


def _renamed(kind: str, old: Sequence[str], new: Sequence[str]) -> dict[str, str]:
    if new and (len(set(new)) != len(new) or len(new) != len(old)):
        raise _refusal(
            f"{kind}_names needs a distinct name for each of the {len(old)} {kind}s: {', '.join(old)}"
        )
    return dict(zip(old, new or old))


def with_prototype(
    source: FuncOp, inputs: Sequence[str], outputs: Sequence[str], attributes: Sequence[str]
) -> FuncOp:
    """An attribute is the input of its name, or else the one float literal that equals its default."""
    signature, defaults = source.signature, settings("attributes", attributes)
    tensors = [name for name in signature.tensors if name not in defaults]
    names, results = _renamed("input", tensors, inputs), _renamed("output", [*signature.outputs], outputs)
    wanted = {name: tuple(value) if isinstance(value, list) else value for name, value in defaults.items()}
    is_named = all(old == new for old, new in (*names.items(), *results.items()))
    if is_named and wanted.items() <= signature.defaults.items():
        return source
    g = Builder()
    with g.at(source.location):
        arguments = []
        for name, type in signature.inputs.items():
            default = defaults.get(name, signature.defaults.get(name))
            is_one = name in defaults and not isinstance(default, list) and type.shape in ((1,), None)
            value = g.input(names.get(name, name), TensorType(type.dtype, ()) if is_one else type, default)
            arguments.append(g.reshape(value, type.shape) if is_one and type.shape else value)
        added = {name: number for name, number in defaults.items() if name not in signature.inputs}
        for name, number in added.items():
            if not isinstance(number, int | float):
                raise _refusal(f"there is no input {name!r} to make an attribute", suggestion(name, tensors))
        replay = _Parametrising(
            g, {float(n): g.input(name, TensorType(DType.f32, ()), float(n)) for name, n in added.items()}
        )
    values = replay.outputs(source, arguments)
    for name, number in added.items():
        if len(users := replay.users[number]) != 1:
            found = f"it occurs in {' and '.join(users)}" if users else "the model has none"
            message = f"the attribute {name!r} needs an input of that name, or one literal {number}; {found}"
            raise _refusal(message, "give the attribute a default that only it has")
    for name, value in values.items():
        if value.ssa and value not in g.inputs.values() and results[name] != name:
            value.ssa.name_hint = None
    function = g.finish(source.symbol, {results[name]: value for name, value in values.items()})
    function.location = source.location
    return function
