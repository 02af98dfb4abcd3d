"""One package for each source format."""

from __future__ import annotations

from dataclasses import dataclass

from opc.dialect.function import FuncOp
from opc.shapes.types import TensorType


@dataclass(frozen=True)
class Imported:
    """A checked function without calls, and the type of each value by its name in the source."""

    function: FuncOp
    types: dict[str, TensorType]
    name: str | None = None
