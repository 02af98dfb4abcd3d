"""The targets, by name."""

from __future__ import annotations

from dataclasses import fields
from typing import Any, TypeVar

from opc.errors import UnsupportedError, suggestion
from opc.targets.aicpu.target import AiCpu
from opc.targets.ascendc.target import AscendC
from opc.targets.cpp.target import Cpp
from opc.targets.interp.target import Interp
from opc.targets.target import Target

TARGETS: dict[str, type[Target]] = {kind.name: kind for kind in (Cpp, Interp, AiCpu, AscendC)}
DEFAULT = Cpp.name
Kind = TypeVar("Kind", bound=type[Target])


def register_target(kind: Kind) -> Kind:
    """A decorator that lets `opc.compile`, `jit`, `load_compiled` and the commands take a target's name."""
    if TARGETS.setdefault(kind.name, kind) is not kind:
        raise UnsupportedError(f"a target named {kind.name!r} is already defined", code="target")
    return kind


def option_names(kind: type[Target]) -> list[str]:
    return [field.name for field in fields(kind)]


def targets_taking(option: str) -> list[str]:
    return [name for name, kind in TARGETS.items() if option in option_names(kind)]


def target_class(name: str) -> type[Target]:
    if not isinstance(name, str) or name not in TARGETS:
        hint = suggestion(str(name), TARGETS) or f"choose from {', '.join(TARGETS)}"
        raise UnsupportedError(f"there is no target {name!r}", code="target", hint=hint)
    return TARGETS[name]


def target_for(target: str = DEFAULT, **options: Any) -> Target:
    """An option that is empty or `None` counts as not given."""
    kind = target_class(target)
    for name in options.keys() - option_names(kind):
        if not (others := targets_taking(name)):
            hint = suggestion(name, option_names(kind))
            raise UnsupportedError(f"there is no option {name!r}", code="target", hint=hint)
        if options[name]:
            raise UnsupportedError(
                f"the option {name} is for {' and '.join(others)}, not for {target}", code="target"
            )
    return kind(**{name: value for name, value in options.items() if value})
