"""From a library's source to a shared library. Support code is compiled once for all models."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from opc.errors import BuildError
from opc.runtime import toolchain
from opc.runtime.cache import Binary
from opc.targets.cpu import INCLUDE
from opc.targets.cpu.microkernels import declarations, with_panels

_warming: dict[object, threading.Lock] = {}


class Linker:
    def __init__(self, command: list[str], cpu: toolchain.Cpu) -> None:
        hint = "opc needs g++ 12 or clang++ 14 at least; the target interp needs none"
        flags = [*toolchain.FLAGS, *cpu.flags, "-fPIC", "-pthread", "-pipe", "-DOPC_LINKS_SUPPORT"]
        self._compiler = toolchain.Compiler([*command, *flags], hint)
        self._runtime = Path(__file__).with_name("support.cpp").read_bytes()
        self._key = cpu.name, toolchain.sources_digest(INCLUDE)
        lanes, vectors = cpu.vector_bytes // 4, cpu.registers // 8
        products = (f"floats::{kind}product<f32, {lanes}, {vectors}>" for kind in ("", "tabled_", "direct_"))
        self._usual = with_panels([f"floats::pack<f32, {lanes}>", *products])

    def _object(self, instances: Sequence[str], has_runtime: bool = False) -> Path:
        def steps(folder: Path) -> Path:
            arguments = ["-I", str(INCLUDE), "-c", str(folder / "support.cpp")]
            return self._compiler.run(arguments, folder / "support.o")

        start = self._runtime if has_runtime else b'#include "opc/options.h"\n'
        source = start + declarations(with_panels(instances), defined=instances).encode()
        return self._compiler.build(self._key, {"support.cpp": source}, steps)

    def warm_up(self) -> Path:
        """The runtime and the usual microkernels. They are one object, since a thread that starts several
        compilers waits for the interpreter's lock at each step."""
        with _warming.setdefault(self._key, threading.Lock()):
            return self._object(self._usual, has_runtime=True)

    def _support(self, microkernels: Iterable[str]) -> list[Callable[[], Path]]:
        is_warm = self._key in _warming
        others = (
            partial(self._object, [name]) for name in microkernels if not (is_warm and name in self._usual)
        )
        return [*others, self.warm_up if is_warm else partial(self._object, [], has_runtime=True)]

    def library(self, source: str, parts: int, microkernels: Iterable[str]) -> Binary:
        """For a source that splits into at most `parts`, from the cache if it is there."""
        # Each part reads the headers again, so there are more than cores only where a part would be large.
        count, run = min(parts, max(toolchain.cores(), parts // 16)), self._compiler.run

        def steps(folder: Path) -> Path:
            split = ["-I", str(INCLUDE), str(folder / "model.cpp"), "-c", f"-DOPC_PARTS={count}"]
            jobs = [partial(run, [*split, f"-DOPC_PART={k}"], folder / f"part{k}.o") for k in range(count)]
            objects = toolchain.in_parallel([*jobs, *self._support(microkernels)])
            return run(["-shared", *objects], folder / "model.so")

        path = self._compiler.build((*self._key, self._runtime), {"model.cpp": source.encode()}, steps)
        try:
            return Binary(path.read_bytes(), path)
        except OSError as error:
            raise BuildError(f"cannot read the built library: {error}") from None
