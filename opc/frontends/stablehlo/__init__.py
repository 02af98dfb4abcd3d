"""StableHLO text, as JAX prints it.

`parser` and `syntax` read the text into plain operations. `translate` feeds them to a builder by the rules
that the other modules register, one family of ops each.
"""

from __future__ import annotations

from typing import Any

from opc.frontends import Imported, Rejected
from opc.frontends.stablehlo import (  # noqa: F401  (defining a rule registers it)
    bits,
    control,
    elementwise,
    generators,
    indexing,
    loops,
    movement,
    products,
    reductions,
    scattering,
    sorting,
    transforms,
)
from opc.frontends.stablehlo.interface import JaxInterface, of_exported, of_lowered
from opc.frontends.stablehlo.program import HloModule
from opc.frontends.stablehlo.translate import translate

__all__ = ["convert", "read"]


def read(text: str, file_name: str) -> Imported | Rejected:
    """The entry function of an MLIR module of `func.func`s, with its calls inlined."""
    return translate(HloModule(text, file_name), JaxInterface())


def convert(model: Any) -> Imported | Rejected:
    """What JAX has lowered or exported. The debug information holds the arguments' names."""
    if hasattr(model, "mlir_module"):
        interface, text = of_exported(model), model.mlir_module()
    else:
        interface, text = of_lowered(model), model.as_text(debug_info=True)
    return translate(HloModule(text, "<text>"), interface)
