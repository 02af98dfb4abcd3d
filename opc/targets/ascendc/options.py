"""The options of the target `ascendc`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from opc.errors import UnsupportedError, suggestion
from opc.targets.ascend import AscendTarget
from opc.targets.target import option

SOCS = ("ascend910b", "ascend310p")


@dataclass(frozen=True)
class CoreOptions(AscendTarget):
    soc: str = option(
        f"Of {' and '.join(SOCS)}. Calls run on the first. Default: {SOCS[0]}.", SOCS[0], metavar="SOC,..."
    )
    fallback: str | None = option("Where to put what the AI Core cannot run.", choices=["aicpu"])
    tiles: tuple[str, ...] = option("Set tile sizes, or the cores, by hand.", (), metavar="AXIS=N,...")

    def __post_init__(self) -> None:
        super().__post_init__()
        given = self.soc.lower().replace(",", " ").split() if isinstance(self.soc, str) else list(self.soc)
        for name in (name for name in given or [""] if name not in SOCS):
            hint = suggestion(str(name), SOCS) or f"choose from {', '.join(SOCS)}"
            raise UnsupportedError(f"there is no soc {name!r}", code="target", hint=hint)
        object.__setattr__(self, "soc", ",".join(dict.fromkeys(given)))
        for word in (word for word in self.tiles if not re.fullmatch(r"\w+=[1-9]\d{0,8}", word, re.ASCII)):
            raise UnsupportedError(
                f"{word!r} in tiles is not of the form AXIS=N, with N from 1", code="target"
            )

    @property
    def uses_cube(self) -> bool:
        """An operator has the same phases on all its SoCs, and the 310p keeps products on the vector unit."""
        return self.soc == SOCS[0]

    def without_cube(self) -> Self:
        return replace(self, soc=",".join(SOCS))

    @property
    def tile_sizes(self) -> dict[str, int]:
        return {name: int(size) for name, size in (word.split("=") for word in self.tiles)}

    def within(self, options: Mapping[str, Any]) -> Self | None:
        """A project for several SoCs runs on any of them."""
        others = {name: value for name, value in options.items() if name != "soc"}
        if others.items() <= self.options.items() and options.get("soc") in self.soc.split(","):
            return replace(self, soc=f"{options['soc']},{self.soc}")
        return super().within(options)
