"""The target `cpp`."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from opc import weights as weight_files
from opc.errors import BuildError, ParseError
from opc.runtime import toolchain
from opc.runtime.cache import Binary
from opc.runtime.native import NativeModel, NativeSession
from opc.shapes.signature import Signature
from opc.targets.cpu.target import CpuTarget
from opc.targets.interp.target import Interp
from opc.targets.target import Build, Call, Model, Target, option
from opc.weights import Weight

if TYPE_CHECKING:
    from collections.abc import Mapping

    from xdsl.dialects.builtin import ModuleOp

    from opc.runtime.folder import Folder


class _Loaded(Build):
    """A library that was built earlier."""

    def __init__(self, target: Target, model: NativeModel) -> None:
        self.target, self._model = target, model

    def prepare(self, sizes: Mapping[str, int]) -> Call:
        return self._model.prepare(sizes)

    def session(self) -> NativeSession:
        return NativeSession(self._model)


@cache
def _warn_of_fallback() -> None:
    warnings.warn(
        f"opc: {toolchain.why_unavailable()}, so models run on the slower target interp", stacklevel=6
    )


@dataclass(frozen=True)
class Cpp(CpuTarget):
    name = "cpp"
    listings = ("cpp",)
    local_options = ("cpu",)
    updates_inputs = True
    cpu: str | None = option("Default: this machine.", choices=sorted(toolchain.CPUS))

    @property
    def machine(self) -> toolchain.Cpu:
        return toolchain.CPUS[self.cpu] if self.cpu else toolchain.host_cpu() or toolchain.CPUS["x86-64"]

    def _compiler(self) -> list[str] | None:
        return toolchain.compiler_for(self.machine) if self.cpu or toolchain.host_cpu() else None

    def require_tools(self) -> None:
        if cause := toolchain.why_unavailable():
            raise BuildError(cause, hint="install g++ or clang++, set CXX, or use -t interp")

    def warm_up(self) -> None:
        from opc.targets.cpp.linking import Linker

        if compiler := self._compiler():
            Linker(compiler, self.machine).warm_up()

    def build(self, model: Model, ir: ModuleOp) -> Build:
        from opc.targets import pipeline
        from opc.targets.cpp.build import Compiled
        from opc.targets.cpu.library import Library

        if not (compiler := self._compiler()):
            _warn_of_fallback()
            return Interp().build(model, ir)
        return Compiled(self, Library(pipeline.lower(self, ir), model.name, self.machine), compiler)

    def listing(self, stage: str, model: Model) -> str:
        from opc.targets import pipeline
        from opc.targets.cpu.library import Library

        return Library(pipeline.lower(self, model.ir(), "source"), model.name, self.machine).source

    def reopen(self, model: Model, folder: Folder) -> Build | None:
        """The folder's library, if it is intact, matches the model and suits this machine."""
        c_name, cpu_name, platform = map(folder.text, ("c_name", "cpu", "platform"))
        name, host, cpu = f"lib{c_name}.so", toolchain.host_cpu(), toolchain.CPUS.get(cpu_name)
        suits = host and cpu and host.runs(cpu) and platform == sys.platform
        if not suits or not folder.is_intact(name, folder.model.name):
            return None
        try:
            # A weight's name is a digest of its content, so the library misses one that was changed.
            snapshot = c_name, (folder.path / name).read_bytes()
            return self.restore(snapshot, model.function.signature, weight_files.load(folder.weights))
        except (BuildError, ParseError):
            return None

    def fingerprint(self) -> object:
        host, compiler = toolchain.host_cpu(), self._compiler()
        runs_here = host and compiler and host.runs(self.machine)
        return (self.machine, toolchain.identity(compiler)) if compiler and runs_here else None

    def restore(self, snapshot: Any, signature: Signature, weights: Sequence[Weight]) -> Build:
        c_name, data = snapshot
        return _Loaded(self, NativeModel(Binary(data), c_name, signature, weights))
