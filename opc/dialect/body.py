"""The regions of a control-flow op, as its rule sees them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from opc.dialect.value import Value

if TYPE_CHECKING:
    from xdsl.ir import Block

BodyFunction: TypeAlias = Callable[..., Sequence[Value]]
"""Builds a region's ops from its arguments, and gives its results. It may be called more than once."""


@dataclass(frozen=True, eq=False)
class BuiltRegion:
    """A region that has been built. It also reads the values `captured` from around it, and may use the
    sizes that are defined there. `symbols` are the sizes that it defines itself."""

    arguments: tuple[Value, ...]
    results: tuple[Value, ...]
    block: Block | None = None
    captured: tuple[Value, ...] = ()
    symbols: frozenset[str] = frozenset()
    function: BodyFunction | None = None

    def __repr__(self) -> str:
        return "{...}"

    def discard(self) -> None:
        """For a region that no op will hold, so that it no longer counts as a use of what it captures."""
        if self.block is not None:
            self.block.drop_all_references()
