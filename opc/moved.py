"""Pickles name a class by its module. These are the classes in released pickles that have moved since."""

from __future__ import annotations

import sys
from importlib import import_module
from types import ModuleType

_MOVES = {
    "opc.api.build": ("Options", "opc.moved"),
    "opc.api.eager": ("EagerArray", "opc.tracing.eager"),
    "opc.api.jit": ("_Jitted", "opc.tracing.jit"),
}


class Options:
    """Before a target was an object, an executable pickled the options of all targets."""

    def __setstate__(self, state: dict[str, object]) -> None:
        target = import_module("opc.targets.table").target_for(**state)
        self.__dict__, self.__class__ = vars(target), type(target)


class _FormerModule(ModuleType):
    def __getattr__(self, name: str) -> object:
        moved, home = _MOVES[self.__name__]
        if name != moved:
            raise AttributeError(name)
        return getattr(import_module(home), name)


def install() -> None:
    sys.modules.update({name: _FormerModule(name) for name in _MOVES})
