"""A library that was just built, with its sources."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from opc.caching import cached_property
from opc.errors import BuildError
from opc.lowering.program import Program
from opc.runtime import toolchain
from opc.runtime.native import NativeModel, NativeSession
from opc.shapes.dtypes import Array
from opc.targets.cpp.linking import Linker
from opc.targets.cpu.library import Library
from opc.targets.target import Build, Call, Target
from opc.weights import Weight


class Compiled(Build):
    def __init__(self, target: Target, library: Library, compiler: list[str]) -> None:
        self.target, self.library, self._compiler = target, library, compiler
        self.binary = Linker(compiler, library.cpu).library(
            library.source, library.parts, library.microkernels
        )

    @cached_property
    def model(self) -> NativeModel:
        library, host = self.library, toolchain.host_cpu()
        if not host or not host.runs(library.cpu):
            raise BuildError(f"the model was built for {library.cpu.name}, which this machine cannot run")
        return NativeModel(self.binary, library.name, library.signature, library.weights)

    def prepare(self, sizes: Mapping[str, int]) -> Call:
        return self.model.prepare(sizes)

    def native(self) -> NativeModel:
        return self.model

    def session(self) -> NativeSession:
        return NativeSession(self.model)

    def files(self) -> Mapping[str, bytes]:
        return self.library.files() | {f"lib{self.library.name}.so": self.binary.data}

    def weights(self) -> Iterable[Weight]:
        return self.library.weights

    def manifest(self) -> Mapping[str, Any]:
        return {"c_name": self.library.name, "cpu": self.library.cpu.name, "platform": sys.platform}

    def snapshot(self) -> object:
        return self.library.name, self.binary.data

    def timer(self, sizes: Mapping[str, int]) -> tuple[Program, Callable[[Sequence[Array]], list[float]]]:
        """From a second build, which reads the clock around each launch."""
        program, name = self.library.program, self.library.name
        timed = Compiled(self.target, Library(program, name, self.library.cpu, timed=True), self._compiler)
        call = timed.prepare(sizes)
        times = (ctypes.c_int64 * len(program.launches)).in_dll(timed.model.library, f"{name}_times")

        def sample(inputs: Sequence[Array]) -> list[float]:
            ctypes.memset(times, 0, ctypes.sizeof(times))
            call(inputs)
            return [nanoseconds / 1e9 for nanoseconds in times]

        return program, sample
