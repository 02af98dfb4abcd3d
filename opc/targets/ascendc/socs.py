"""The chips that an operator is built for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from opc.shapes.dtypes import DType
from opc.targets.operators import Operator


@dataclass(frozen=True)
class Soc:
    """`version` is its name among the vendor's `SocVersion`s."""

    name: str
    version: str
    has_bf16: bool
    copies_whole_blocks: bool
    has_cube: bool = False
    """Whether opc uses its Cube unit."""


SOCS = {
    "ascend910b": Soc("ascend910b", "ASCEND910B", has_bf16=True, copies_whole_blocks=False, has_cube=True),
    "ascend310p": Soc("ascend310p", "ASCEND310P", has_bf16=False, copies_whole_blocks=True),
}


def socs_in(names: str) -> list[Soc]:
    return [SOCS[name] for name in names.split(",")]


def registered_forms(operator: Operator, soc: Soc, socs: Sequence[Soc]) -> list[int]:
    """A SoC goes without the forms in bf16 that another one can run, unless there are no others."""
    every = list(range(len(operator.forms)))
    plain = [k for k, form in enumerate(operator.forms) if DType.bf16 not in (*form.inputs, *form.outputs)]
    return plain if plain and not soc.has_bf16 and any(other.has_bf16 for other in socs) else every
