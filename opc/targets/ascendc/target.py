"""The target `ascendc`: an operator for the AI Core, and with a fallback others for the AI CPU."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from opc.errors import Diagnostic
from opc.shapes.dtypes import Array
from opc.targets.ascendc.options import SOCS, CoreOptions
from opc.targets.target import Build, KernelReport, Model

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp
    from xdsl.ir import Dialect
    from xdsl.passes import ModulePass

    from opc.lowering.program import Program
    from opc.runtime.folder import Folder

__all__ = ["SOCS", "AscendC"]


@dataclass(frozen=True)
class AscendC(CoreOptions):
    name = "ascendc"
    listings = ("tiles",)
    has_aclnn = True
    reports_counts = True

    def decomposition(self) -> ModulePass:
        from opc.targets.ascendc.updates import DecomposeForCore

        return DecomposeForCore(writes_parts=self.soc == "ascend910b")

    def preparation(self) -> Sequence[ModulePass]:
        from opc.passes.simplify import EliminateDead
        from opc.targets.ascendc.branches import SelectBranches
        from opc.targets.ascendc.cube.bytes import MultiplyBytes
        from opc.targets.ascendc.cube.weights import PackWeights
        from opc.targets.ascendc.share import ShareReductions

        for_cube = (MultiplyBytes(), PackWeights()) if self.uses_cube else ()
        return SelectBranches(), EliminateDead(), ShareReductions(), *for_cube

    def fusion(self) -> ModulePass:
        """An operator has no load time to precompute at."""
        from opc.passes.fuse import Fuse
        from opc.targets.ascendc.units import FuseByUnit

        return FuseByUnit(soc=self.soc) if self.fallback else Fuse(precomputes=False)

    def lowering(self) -> Sequence[ModulePass]:
        """To kernels that are one nest each: the 310p cannot write the short rows of a cut loop."""
        from opc.lowering.lower import Lower
        from opc.lowering.memory import PlanMemory
        from opc.lowering.outline import OutlineKernels
        from opc.targets.ascendc.narrow import NarrowIntermediates

        return (
            Lower(cuts=False, labels=True),
            NarrowIntermediates(),
            OutlineKernels(),
            PlanMemory(space="device"),
        )

    def own_dialects(self) -> Sequence[tuple[Dialect, Sequence[ModulePass]]]:
        from opc.targets.ascendc.cube.dialect import CUBE
        from opc.targets.ascendc.dialect import TILE
        from opc.targets.ascendc.passes import PASSES
        from opc.targets.ascendc.units import FuseByUnit

        return [(TILE, (*PASSES, FuseByUnit(soc=self.soc))), (CUBE, ())]

    def canonical(self, model: Model) -> ModuleOp:
        from opc.targets.operators.variants import variants

        return variants(model.function, self.dtypes)[0].ir(keeps_updates=True)

    def _operators(self, model: Model, folder: Folder | None = None) -> Build:
        from opc.targets.ascendc.build import CoreProject
        from opc.targets.ascendc.placement import MixedProject
        from opc.targets.ascendc.steps import Steps

        kind = MixedProject if self.fallback else CoreProject
        return kind(Steps(self, model, folder), self.soc, self.vendor)

    def build(self, model: Model, ir: ModuleOp) -> Build:
        return self._operators(model)

    def reopen(self, model: Model, folder: Folder) -> Build:
        """The folder's own files, edited or not."""
        return self._operators(model, folder)

    def listing(self, stage: str, model: Model) -> str:
        from opc.targets.ascendc.build import tile_ir
        from opc.targets.ascendc.steps import Steps

        return f"{tile_ir(Steps(self, model), self.soc, bool(self.fallback))!s}\n"

    def reports(
        self, model: Model, program: Program, inputs: Mapping[str, Array] | None, problems: list[Diagnostic]
    ) -> list[KernelReport]:
        from opc.targets.ascendc.reports import kernel_reports
        from opc.targets.ascendc.steps import Steps

        return kernel_reports(Steps(self, model), self.soc, bool(self.fallback), inputs, problems)
