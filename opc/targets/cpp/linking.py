"""From a library's source to a shared library. Support code is compiled once for all models."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum
from functools import partial
from pathlib import Path

from opc.errors import BuildError
from opc.runtime import toolchain
from opc.runtime.cache import Binary
from opc.targets.cpu import INCLUDE


class SupportUnit(IntEnum):
    """The objects of `support.cpp`."""

    RUNTIME = 0
    STRIDED_PRODUCT = 1
    PACK = 2
    TABLED_PRODUCT = 3


class Linker:
    def __init__(self, command: list[str], cpu: toolchain.Cpu) -> None:
        hint = "opc needs g++ 12 or clang++ 14 at least; the target interp needs none"
        flags = [*toolchain.FLAGS, *cpu.flags, "-fPIC", "-pthread", "-pipe", "-DOPC_LINKS_SUPPORT"]
        self._compiler = toolchain.Compiler([*command, *flags], hint)
        self._support = Path(__file__).with_name("support.cpp").read_bytes()
        self._key = cpu.name, toolchain.sources_digest(INCLUDE), self._support

    def support(self, unit: SupportUnit) -> Path:
        def steps(folder: Path) -> Path:
            arguments = ["-I", str(INCLUDE), "-c", f"-DOPC_UNIT={unit:d}", str(folder / "support.cpp")]
            return self._compiler.run(arguments, folder / "support.o")

        return self._compiler.build((*self._key, unit), {"support.cpp": self._support}, steps)

    def library(self, source: str, parts: int, units: Iterable[SupportUnit]) -> Binary:
        """For a source that splits into at most `parts`, from the cache if it is there."""
        # Each part reads the headers again, so there are more than cores only where a part would be large.
        count, run = min(parts, max(toolchain.cores(), parts // 16)), self._compiler.run

        def steps(folder: Path) -> Path:
            split = ["-I", str(INCLUDE), str(folder / "model.cpp"), "-c", f"-DOPC_PARTS={count}"]
            jobs = [partial(run, [*split, f"-DOPC_PART={k}"], folder / f"part{k}.o") for k in range(count)]
            objects = toolchain.in_parallel([*jobs, *(partial(self.support, unit) for unit in units)])
            return run(["-shared", *objects], folder / "model.so")

        path = self._compiler.build(self._key, {"model.cpp": source.encode()}, steps)
        try:
            return Binary(path.read_bytes(), path)
        except OSError as error:
            raise BuildError(f"cannot read the built library: {error}") from None
