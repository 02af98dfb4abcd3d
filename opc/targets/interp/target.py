"""The target `interp`. A folder holds the model alone, which is lowered again when it is opened."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from opc.targets.target import Build, Model, Target

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp


@dataclass(frozen=True)
class Interp(Target):
    name = "interp"
    saves_open_models = True

    def build(self, model: Model, ir: ModuleOp) -> Build:
        from opc.targets import pipeline
        from opc.targets.interp.build import Interpreted

        return Interpreted(self, pipeline.lower(self, ir))
