"""opc, a tensor-operator compiler. Names load on first use, so that importing it costs nothing."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from opc.version import __version__

if TYPE_CHECKING:
    from opc.api.array import Array
    from opc.api.composite import composite
    from opc.api.executable import Executable, compile, load_compiled
    from opc.api.extensions import register_op
    from opc.api.gradients import backward, grad, value_and_grad, vjp
    from opc.api.graph import Graph
    from opc.api.jit import jit, trace
    from opc.api.module import Module, load, parse
    from opc.api.verify import Report, infer, verify
    from opc.errors import (
        BuildError,
        Diagnostic,
        Location,
        OpcError,
        OpcWarning,
        ParseError,
        UnsupportedError,
        VerifyError,
    )
    from opc.shapes.dims import Dim
    from opc.shapes.dtypes import DType
    from opc.shapes.types import TensorType

__all__ = [
    "Array", "BuildError", "DType", "Diagnostic", "Dim", "Executable", "Graph", "Location", "Module",
    "OpcError", "OpcWarning", "ParseError", "Report", "TensorType", "UnsupportedError", "VerifyError",
    "__version__", "backward", "compile", "composite", "grad", "infer", "jit", "load", "load_compiled",
    "parse", "register_op", "trace", "value_and_grad", "verify", "vjp",
]  # fmt: skip

_HOMES = {
    "api.array": "Array",
    "api.composite": "composite",
    "api.executable": "Executable compile load_compiled",
    "api.extensions": "register_op",
    "api.gradients": "backward grad value_and_grad vjp",
    "api.graph": "Graph",
    "api.jit": "jit trace",
    "api.module": "Module load parse",
    "api.verify": "Report infer verify",
    "errors": "BuildError Diagnostic Location OpcError OpcWarning ParseError UnsupportedError VerifyError",
    "shapes.dims": "Dim",
    "shapes.dtypes": "DType",
    "shapes.types": "TensorType",
}


def __getattr__(name: str) -> object:
    for home, names in _HOMES.items():
        if name in names.split():
            return globals().setdefault(name, getattr(import_module(f"opc.{home}"), name))
    raise AttributeError(f"module 'opc' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
