"""Building for `cpp`, and opening the library of a compiled folder."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from opc import weights
from opc.api import folder, pipeline
from opc.api.backends import Build, Options, interp
from opc.api.module import Module
from opc.caching import cached_property
from opc.dialect.function import entry
from opc.errors import BuildError, ParseError
from opc.lowering.program import Program
from opc.runtime import toolchain
from opc.runtime.cache import Binary
from opc.runtime.native import NativeModel
from opc.targets import Call
from opc.targets.cpp.library import INCLUDE, Library


class Compiled(Build):
    def __init__(self, library: Library, options: Options, compiler: list[str]) -> None:
        self.library, self.options = library, options
        self.binary = toolchain.build_library(library.source, INCLUDE, library.cpu, compiler, library.parts)

    @cached_property
    def model(self) -> NativeModel:
        library, host = self.library, toolchain.host_cpu()
        if not host or not host.runs(library.cpu):
            raise BuildError(f"the model was built for {library.cpu.name}, which this machine cannot run")
        return NativeModel(self.binary, library.name, library.signature, library.weights)

    def prepare(self, sizes: Mapping[str, int]) -> Call:
        return self.model.prepare(sizes)

    def files(self) -> Mapping[str, bytes]:
        return self.library.files() | {f"lib{self.library.name}.so": self.binary.data}

    def weights(self) -> Iterable[weights.Weight]:
        return self.library.weights

    def manifest(self) -> Mapping[str, Any]:
        return {"c_name": self.library.name, "cpu": self.library.cpu.name, "platform": sys.platform}


class _Reopened(Build):
    def __init__(self, model: NativeModel) -> None:
        self.model, self.options = model, Options("cpp")

    def prepare(self, sizes: Mapping[str, int]) -> Call:
        return self.model.prepare(sizes)


@cache
def _warn_of_fallback() -> None:
    warnings.warn(
        f"opc: {toolchain.why_unavailable()}, so models run on the slower target interp", stacklevel=6
    )


def build(module: Module, ir: ModuleOp, options: Options) -> Build:
    cpu = toolchain.cpu_named(options.cpu)
    compiler = cpu and toolchain.compiler_for(cpu)
    if not cpu or not compiler:
        _warn_of_fallback()
        return interp.build(module, ir, options)
    pipeline.advance(ir, "canonical", "scheduled", cpu)
    return Compiled(Library(Program(entry(ir)), module.name, cpu), options, compiler)


def reopen(stored: folder.Stored) -> Build | None:
    """The folder's library, if it is intact, matches the model and suits this machine."""
    c_name, cpu_name, platform = map(stored.text, ("c_name", "cpu", "platform"))
    name, host, cpu = f"lib{c_name}.so", toolchain.host_cpu(), toolchain.CPUS.get(cpu_name)
    suits = host and cpu and host.runs(cpu) and platform == sys.platform
    if not suits or not stored.is_intact(name, folder.MODEL):
        return None
    try:
        # A weight's name is a digest of its content, so the library misses one that was changed.
        constants = weights.load(stored.path / folder.WEIGHTS)
        library = Binary((stored.path / name).read_bytes())
        return _Reopened(NativeModel(library, c_name, stored.module._signature, constants))
    except (BuildError, ParseError):
        return None
