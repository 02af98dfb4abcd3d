"""The passes of a target whose kernels run on a CPU."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from opc.errors import Diagnostic
from opc.runtime.toolchain import Cpu
from opc.shapes.dtypes import Array
from opc.targets.target import KernelReport, Model, Target

if TYPE_CHECKING:
    from xdsl.passes import ModulePass

    from opc.lowering.program import Program


@dataclass(frozen=True)
class CpuTarget(Target):
    @property
    def machine(self) -> Cpu:
        raise NotImplementedError

    def decomposition(self) -> ModulePass:
        from opc.targets.cpu.factors import DecomposeForCpu

        return DecomposeForCpu()

    def fusion(self) -> ModulePass:
        from opc.passes.fuse import Fuse

        return Fuse(tiles=True)

    def preparation(self) -> Sequence[ModulePass]:
        from opc.targets.cpu.columns import BlockColumns

        return [BlockColumns()]

    def lowering(self) -> Sequence[ModulePass]:
        from opc.lowering.memory import PlanMemory
        from opc.lowering.outline import OutlineKernels
        from opc.targets.cpu.layouts import ChooseLayouts
        from opc.targets.cpu.nests import LowerForCpu
        from opc.targets.cpu.tiling import MergeForCpu, TileProducts

        vectors = self.machine.vector_bytes, self.machine.registers
        tiling = MergeForCpu(*vectors), TileProducts(*vectors)
        return ChooseLayouts(), *tiling, LowerForCpu(), OutlineKernels(), PlanMemory()

    def schedule(self) -> Sequence[ModulePass]:
        from opc.targets.cpu.accesses import ChooseAccesses
        from opc.targets.cpu.prefetch import Prefetch
        from opc.targets.cpu.quantising import Quantise
        from opc.targets.cpu.reciprocals import HoistReciprocals
        from opc.targets.cpu.rows import CacheRows
        from opc.targets.cpu.schedule import Parallelize, Vectorize
        from opc.targets.cpu.stack import PlaceScratch
        from opc.targets.cpu.tails import ChooseTails

        return [
            HoistReciprocals(),
            Quantise(),
            Vectorize(self.machine.vector_bytes, self.machine.registers),
            CacheRows(),
            Prefetch(),
            Parallelize(),
            ChooseTails(),
            ChooseAccesses(),
            PlaceScratch(),
        ]

    def reports(
        self, model: Model, program: Program, inputs: Mapping[str, Array] | None, problems: list[Diagnostic]
    ) -> list[KernelReport]:
        from opc.targets.cpu.library import Library

        library = Library(program, "model", self.machine)
        return [KernelReport({"C++": library.definition(launch.kernel)}) for launch in program.launches]
