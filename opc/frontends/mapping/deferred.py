"""Keeping a call in the IR while its operands' types are open, and running its rule once they are known."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from opc.dialect.arguments import TENSORS, Integer, Kind, Sizes, Tensors, Text
from opc.dialect.builder import Builder
from opc.dialect.definition import Op
from opc.dialect.ops.creation import constant_of
from opc.dialect.value import Unknown, Value
from opc.errors import OpcError, ParseError, UnsupportedError
from opc.frontends.mapping.node import Call, OpNode
from opc.frontends.mapping.table import Rule, Table
from opc.shapes.dims import Dim
from opc.shapes.dtypes import DType, as_dtype
from opc.shapes.types import UNKNOWN, TensorType

_FORMAT_VERSION = 1
_MAX_RESULTS = 1 << 16
Fixing = Annotated[tuple[Value, ...], Kind("tensors", TENSORS.accept, lambda values: ())]
"""Tensors whose values the call must supply. Like sizes, they are no operands of the strict op."""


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


class Deferred(Op):
    """A node of an imported model whose meaning depends on a rank or a type that only the call gives.
    Front ends write it; `call` holds the node."""

    returns_tuple = True

    xs: Tensors
    call: Text
    count: Integer = 1
    sizes: Sizes = ()
    fixing: Fixing = ()

    def result_count(self) -> int:
        count = self.arguments["count"]
        self.require(isinstance(count, int) and 0 <= count <= _MAX_RESULTS, "argument", "bad result count")
        return int(count)

    def infer(self) -> Sequence[TensorType]:
        g = Builder(types_only=True)

        def detached(x: Value) -> Value:
            return Value(x.type, builder=g) if (array := constant_of(x)) is None else g.constant(array)

        op = Deferred({**self.arguments, "xs": tuple(map(detached, self.xs))})
        op.resolve()
        try:
            results = op.decompose(g)
        except Unknown:
            return [UNKNOWN] * self.result_count()
        self.guards += g.guards.values()
        self.is_repeatable = g.is_repeatable
        return [value.type for value in results]

    def _decode(self, entry: dict[str, Any]) -> Any:
        match entry:
            case {"$operand": int(position)}:
                return self.xs[position]
            case {"$size": int(position)}:
                return self.sizes[position]
            case {"$array": numbers, "shape": shape, "of": dtype}:
                return np.array(numbers, as_dtype(dtype).dtype).reshape(shape)
            case {"$dtype": str(name)}:
                return as_dtype(name)
        return entry

    def decompose(self, g: Builder) -> Sequence[Value]:
        try:
            version, source, name, since, args, kwargs = json.loads(self.call, object_hook=self._decode)
            call = Call(str(name), list(args), dict(kwargs), int(since), self.count)
        except (ValueError, TypeError, IndexError, OpcError):
            version = None
        if version != _FORMAT_VERSION:
            raise ParseError("the deferred call is damaged, or was written by a newer opc")
        if (rule := Table.of(source).find(call.op, call.version)) is None:
            raise UnsupportedError(f"{call.op} is not supported", code="unknown-op")
        try:
            return rule.apply(OpNode(g, call))[: self.count]
        except OpcError as error:
            raise type(error)(
                d if d.location else replace(d, op=call.op) for d in error.diagnostics
            ) from None
