"""The primitives that are no nest of independent loops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from opc.dialect.primitives import Primitive, Read
from opc.shapes.dims import Shape


class Routine(Primitive, abstract=True):
    """Works on its operands whole, in memory. It fuses with nothing, and each target has a function of
    its name that takes the buffers, then `extents`."""

    starts_as_operand: ClassVar[bool] = False
    """Whether its result starts with the bytes of its first operand, so that they may be one buffer."""

    def extents(self) -> Shape:
        raise NotImplementedError

    @property
    def combiner_name(self) -> str:
        return "set"

    def reads(self, index: Shape, inner: Shape) -> Sequence[Read]:
        return ()
