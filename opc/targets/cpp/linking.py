"""From a library's source to a shared library. Support code is compiled once for all models."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from opc.errors import BuildError
from opc.runtime import toolchain
from opc.runtime.cache import Binary
from opc.targets.cpu import INCLUDE, microkernel_declarations


class Linker:
    def __init__(self, command: list[str], cpu: toolchain.Cpu) -> None:
        hint = "opc needs g++ 12 or clang++ 14 at least; the target interp needs none"
        flags = [*toolchain.FLAGS, *cpu.flags, "-fPIC", "-pthread", "-pipe", "-DOPC_LINKS_SUPPORT"]
        self._compiler = toolchain.Compiler([*command, *flags], hint)
        self._runtime = Path(__file__).with_name("support.cpp").read_bytes()
        self._key = cpu.name, toolchain.sources_digest(INCLUDE)

    def _object(self, source: bytes) -> Path:
        def steps(folder: Path) -> Path:
            return self._compiler.run(
                ["-I", str(INCLUDE), "-c", folder / "support.cpp"], folder / "support.o"
            )

        return self._compiler.build(self._key, {"support.cpp": source}, steps)

    def runtime(self) -> Path:
        return self._object(self._runtime)

    def microkernel(self, instance: str) -> Path:
        declaration = microkernel_declarations([instance], "template")
        return self._object(f'#include "opc/options.h"\n{declaration}'.encode())

    def library(self, source: str, parts: int, microkernels: Iterable[str]) -> Binary:
        """For a source that splits into at most `parts`, from the cache if it is there."""
        # Each part reads the headers again, so there are more than cores only where a part would be large.
        count, run = min(parts, max(toolchain.cores(), parts // 16)), self._compiler.run

        def steps(folder: Path) -> Path:
            split = ["-I", str(INCLUDE), str(folder / "model.cpp"), "-c", f"-DOPC_PARTS={count}"]
            jobs = [partial(run, [*split, f"-DOPC_PART={k}"], folder / f"part{k}.o") for k in range(count)]
            support = (partial(self.microkernel, instance) for instance in microkernels)
            objects = toolchain.in_parallel([*jobs, *support, self.runtime])
            return run(["-shared", *objects], folder / "model.so")

        path = self._compiler.build((*self._key, self._runtime), {"model.cpp": source.encode()}, steps)
        try:
            return Binary(path.read_bytes(), path)
        except OSError as error:
            raise BuildError(f"cannot read the built library: {error}") from None
