"""What a call does to its inputs."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class State:
    """An input that a session keeps. `initial` is a `Weight` that broadcasts to it, or `None` if the user
    gives it. A native library takes and gives it with `axis` moved to the front."""

    output: str
    initial: Any = None
    axis: int = 0


@dataclass
class Updates:
    """Each is by the input's name. The caller's array for a `written` one receives that output."""

    state: dict[str, State] = field(default_factory=dict)
    written: dict[str, str] = field(default_factory=dict)
    donated: set[str] = field(default_factory=set)

    @property
    def outputs(self) -> dict[str, str]:
        return {name: state.output for name, state in self.state.items()} | self.written
