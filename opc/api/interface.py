"""What calling a compiled model needs to know of it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from opc.errors import Diagnostic
from opc.shapes.logic import Guard
from opc.shapes.signature import Signature
from opc.shapes.updates import Updates

if TYPE_CHECKING:
    from opc.dialect.function import FuncOp


@dataclass(frozen=True)
class Interface:
    """`declared` is the model's signature, and `signature` that of its canonical form.

    The values of the `valued` inputs are read as sizes, and those of the `fixing` ones set a rank or an axis.
    `unknown` names the first op whose type is open until the call.
    """

    declared: Signature
    signature: Signature
    guards: list[Guard]
    valued: frozenset[str]
    fixing: frozenset[str]
    unknown: Diagnostic | None
    updates: Updates

    @classmethod
    def of(cls, source: FuncOp, canonical: FuncOp) -> Interface:
        from opc.passes.canonicalize import guards_of
        from opc.passes.lasting import updates_of
        from opc.passes.openness import Openness

        openness = Openness(canonical)
        error = openness.error("its type is not known until the call")
        inputs = openness.valued_inputs, openness.fixing_inputs
        return cls(
            source.signature,
            canonical.signature,
            guards_of(canonical),
            *inputs,
            error.diagnostics[0] if error else None,
            updates_of(source),
        )
