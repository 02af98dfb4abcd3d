"""How a loop learns of the slices that its body takes and updates."""

from __future__ import annotations

from collections.abc import Sequence

from opc.dialect.value import Value
from opc.shapes.dims import Shape


class RowAccess:
    """This one stands outside all loops."""

    def read(self, x: Value, starts: Sequence[Value], sizes: Shape) -> Value | None:
        """The slice, if the loop has it already."""
        return None

    def wrote(self, x: Value, update: Value, starts: Sequence[Value], result: Value) -> None:
        pass
