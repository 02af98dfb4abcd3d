"""Keeping a call in the IR while its operands' types are open, and running its rule once they are known."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opc.dialect.builder import Builder
from opc.dialect.ops.deferred import Deferred
from opc.dialect.value import Value
from opc.errors import OpcError, ParseError, UnsupportedError
from opc.frontends.mapping.node import Call
from opc.frontends.mapping.table import Rule, Table
from opc.shapes.dims import Dim
from opc.shapes.dtypes import DType, as_dtype

_FORMAT_VERSION = 1


def defer(g: Builder, table: Table, rule: Rule, call: Call) -> tuple[Value, ...]:
    operands: list[Value] = []
    sizes: list[Dim] = []

    def encode(leaf: Any) -> Any:
        if isinstance(leaf, Value):
            operands.append(leaf)
            return {"$operand": len(operands) - 1}
        if isinstance(leaf, Dim):
            sizes.append(leaf)
            return {"$size": len(sizes) - 1}
        if isinstance(leaf, np.ndarray):
            return {"$array": leaf.reshape(-1).tolist(), "shape": leaf.shape, "of": leaf.dtype.name}
        if isinstance(leaf, DType):
            return {"$dtype": leaf.name}
        raise UnsupportedError("it needs the types of its operands", code="unknown-type")

    stored = [
        _FORMAT_VERSION,
        table.source,
        call.op,
        call.version,
        list(call.args),
        list(call.kwargs.items()),
    ]
    text = json.dumps(stored, default=encode)
    read = [value for name in rule.reads if isinstance(value := rule.bind(call).get(name), Value)]
    results: tuple[Value, ...] = g.apply("deferred", operands, text, call.count, sizes, read)
    return results


def _expand(op: Deferred, g: Builder) -> Sequence[Value]:
    def decode(entry: dict[str, Any]) -> Any:
        match entry:
            case {"$operand": int(position)}:
                return op.xs[position]
            case {"$size": int(position)}:
                return op.sizes[position]
            case {"$array": numbers, "shape": shape, "of": dtype}:
                return np.array(numbers, as_dtype(dtype).dtype).reshape(shape)
            case {"$dtype": str(name)}:
                return as_dtype(name)
        return entry

    try:
        version, source, name, since, args, kwargs = json.loads(op.call, object_hook=decode)
        call = Call(str(name), list(args), dict(kwargs), int(since), op.count)
    except (ValueError, TypeError, IndexError, OpcError):
        version = None
    if version != _FORMAT_VERSION:
        raise ParseError("the deferred call is damaged, or was written by a newer opc")
    if (rule := Table.of(source).find(call.op, call.version)) is None:
        raise UnsupportedError(f"{call.op} is not supported", code="unknown-op")
    try:
        return rule.apply(g, call)[: op.count]
    except OpcError as error:
        raise type(error)(d if d.location else replace(d, op=call.op) for d in error.diagnostics) from None


Deferred.expand = _expand
