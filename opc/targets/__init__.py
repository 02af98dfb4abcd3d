"""One package for each target."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from opc.shapes.dtypes import Array

Call = Callable[[Sequence[Array]], list[Array]]
"""Runs a program on inputs of one set of sizes."""
