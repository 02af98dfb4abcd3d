"""One package for each target."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from opc.shapes.dtypes import Array

Call = Callable[[Sequence[Array]], list[Array]]
"""Runs a program on inputs of one set of sizes."""


class Runner(Protocol):
    def prepare(self, sizes: Mapping[str, int]) -> Call:
        """The call for these values of the symbols, which have passed the guards."""
