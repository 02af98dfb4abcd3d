"""The target `aicpu`: the whole model as one operator for the AI CPU."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from opc.runtime.toolchain import CPUS, Cpu
from opc.targets.ascend import AscendTarget
from opc.targets.cpu.target import CpuTarget
from opc.targets.target import Build, Model

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from opc.runtime.folder import Folder


@dataclass(frozen=True)
class AiCpu(AscendTarget, CpuTarget):
    name = "aicpu"

    @property
    def machine(self) -> Cpu:
        return CPUS["aarch64"]

    def build(self, model: Model, ir: ModuleOp) -> Build:
        from opc.targets.aicpu.build import CpuOperator

        return CpuOperator(self, model)

    def reopen(self, model: Model, folder: Folder) -> Build:
        """The folder's own files, edited or not."""
        from opc.targets.aicpu.build import CpuOperator

        return CpuOperator(self, model, folder)
