"""opc, a tensor-operator compiler. Names load on first use, so that importing it costs nothing."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from opc import moved
from opc.version import __version__

if TYPE_CHECKING:
    from opc.api.executable import Executable, compile, load_compiled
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
    from opc.tracing.array import Array
    from opc.tracing.composite import composite
    from opc.tracing.extensions import register_op
    from opc.tracing.gradients import backward, grad, value_and_grad, vjp
    from opc.tracing.graph import Graph
    from opc.tracing.jit import jit, trace

__all__ = [
    "Array", "BuildError", "DType", "Diagnostic", "Dim", "Executable", "Graph", "Location", "Module",
    "OpcError", "OpcWarning", "ParseError", "Report", "TensorType", "UnsupportedError", "VerifyError",
    "__version__", "backward", "compile", "composite", "grad", "infer", "jit", "load", "load_compiled",
    "parse", "register_op", "trace", "value_and_grad", "verify", "vjp",
]  # fmt: skip

_HOMES = {
    "tracing.array": "Array",
    "tracing.composite": "composite",
    "api.executable": "Executable compile load_compiled",
    "tracing.extensions": "register_op",
    "tracing.gradients": "backward grad value_and_grad vjp",
    "tracing.graph": "Graph",
    "tracing.jit": "jit trace",
    "api.module": "Module load parse",
    "api.verify": "Report infer verify",
    "errors": "BuildError Diagnostic Location OpcError OpcWarning ParseError UnsupportedError VerifyError",
    "shapes.dims": "Dim",
    "shapes.dtypes": "DType",
    "shapes.types": "TensorType",
}

moved.install()


def __getattr__(name: str) -> object:
    for home, names in _HOMES.items():
        if name in names.split():
            return globals().setdefault(name, getattr(import_module(f"opc.{home}"), name))
    raise AttributeError(f"module 'opc' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
