"""One package for each source format, and what they hand back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from xdsl.ir import SSAValue

from opc.dialect.function import FuncOp
from opc.errors import Diagnostic, OpcError
from opc.shapes.logic import Guard
from opc.shapes.types import TensorType


@dataclass(frozen=True)
class Imported:
    """A checked function without calls, and the type of each value by its name in the source.

    `values` and `guards` are given by the front ends that have them at hand. `path` is the file that
    it was read from, and `files` are the others that were read with it, such as its weights.
    """

    function: FuncOp
    types: dict[str, TensorType]
    name: str | None = None
    values: Mapping[str, SSAValue] = field(default_factory=dict)
    warnings: Sequence[Diagnostic] = ()
    guards: Sequence[Guard] | None = None
    path: Path | None = None
    files: Sequence[Path] = ()


@dataclass(frozen=True)
class Rejected:
    """A model that cannot be built. `load` raises `error`; `verify` reports the rest."""

    error: OpcError
    diagnostics: Sequence[Diagnostic]
    types: dict[str, TensorType]
    guards: Sequence[Guard]
