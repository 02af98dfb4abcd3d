"""Ops of a source format that wait for their operands' types."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Annotated, ClassVar

from opc.dialect.arguments import TENSORS, Integer, Kind, Sizes, Tensors, Text
from opc.dialect.builder import Builder
from opc.dialect.definition import Op
from opc.dialect.ops.creation import Constant
from opc.dialect.primitives import Generator
from opc.dialect.value import Unknown, Value
from opc.errors import UnsupportedError
from opc.shapes.dtypes import Array
from opc.shapes.types import UNKNOWN, TensorType
from opc.weights import MAX_INLINE

_MAX_RESULTS = 1 << 16
Fixing = Annotated[tuple[Value, ...], Kind("tensors", TENSORS.accept, lambda values: ())]
"""Tensors whose values the call must supply. Like sizes, they are no operands of the strict op."""


def constant_of(value: Value) -> Array | None:
    """The elements of `value`, if it is a small constant."""
    source = value.builder.producer(value) if value.builder else None
    if isinstance(source, Constant | Generator) and source.is_fixed and not source.operands:
        return source.reference() if value.size <= MAX_INLINE else None
    return None


class Deferred(Op):
    """A node of an imported model whose meaning depends on a rank or a type that only the call gives.
    Front ends write it; `call` holds the node."""

    returns_tuple = True
    expand: ClassVar[Callable[[Deferred, Builder], Sequence[Value]] | None] = None
    """Set by the front ends' mapping layer, which has the rules."""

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
        return [value.type for value in results]

    def decompose(self, g: Builder) -> Sequence[Value]:
        if Deferred.expand is None:
            raise UnsupportedError("the front ends are not loaded", hint="read the model with opc.load")
        return Deferred.expand(self, g)
