"""The `cpp` target: explicit SIMD on all cores, as a library that needs no Python."""

from __future__ import annotations

from xdsl.passes import ModulePass

from opc.runtime.toolchain import Cpu
from opc.targets.cpp.rows import CacheRows
from opc.targets.cpp.schedule import Parallelize, Vectorize
from opc.targets.cpp.tiling import TileProducts


def tiling(cpu: Cpu) -> ModulePass:
    return TileProducts(cpu.vector_bytes, cpu.registers)


def schedule(cpu: Cpu) -> list[ModulePass]:
    return [Vectorize(cpu.vector_bytes, cpu.registers), CacheRows(), Parallelize()]
