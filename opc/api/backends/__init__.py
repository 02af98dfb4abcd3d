"""Between a target and the API: one module for each target, named as it is.

Each has `build(module, ir, options)`, which takes the IR at the stage `canonical` and may change it, and
`reopen(stored)`, which gives the build that a compiled folder holds, or `None` to compile its model again.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Protocol, cast

from opc.api.build import SOCS, TARGETS, Build, Options

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from opc.api.folder import Stored
    from opc.api.module import Module

__all__ = ["SOCS", "TARGETS", "Backend", "Build", "Options", "backend"]


class Backend(Protocol):
    def build(self, module: Module, ir: ModuleOp, options: Options) -> Build: ...

    def reopen(self, stored: Stored) -> Build | None: ...


def backend(target: str) -> Backend:
    return cast(Backend, import_module(f"{__name__}.{target}"))
