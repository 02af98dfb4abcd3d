"""Ops of a source format that wait for their operands' types."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Annotated, ClassVar

from opc.dialect.arguments import TENSORS, Integer, Kind, Sizes, Tensors, Text
from opc.dialect.builder import Builder, Composite
from opc.dialect.value import Unknown, Value
from opc.errors import UnsupportedError

_MAX_RESULTS = 1 << 16
Fixing = Annotated[tuple[Value, ...], Kind("tensors", TENSORS.accept, lambda values: ())]
"""Tensors whose values the call must supply. Like sizes, they are no operands of the strict op."""


class Deferred(Composite):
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

    def decompose(self, g: Builder) -> Sequence[Value]:
        if Deferred.expand is None:
            raise UnsupportedError("the front ends are not loaded", hint="read the model with opc.load")
        if any(x.type.dtype is None and x.type.shape is None for x in self.xs):
            raise Unknown
        return Deferred.expand(self, g)
