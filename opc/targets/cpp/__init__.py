"""The `cpp` target: explicit SIMD on all cores, as a library that needs no Python."""

from __future__ import annotations

from xdsl.passes import ModulePass

from opc.runtime.toolchain import Cpu
from opc.targets.cpp.nests import LowerForCpu
from opc.targets.cpp.prefetch import Prefetch
from opc.targets.cpp.reciprocals import HoistReciprocals
from opc.targets.cpp.rows import CacheRows
from opc.targets.cpp.schedule import Parallelize, Vectorize
from opc.targets.cpp.stack import PlaceScratch
from opc.targets.cpp.tiling import TileProducts


def lowering(cpu: Cpu) -> list[ModulePass]:
    return [TileProducts(cpu.vector_bytes, cpu.registers), LowerForCpu()]


def schedule(cpu: Cpu) -> list[ModulePass]:
    return [
        HoistReciprocals(),
        Vectorize(cpu.vector_bytes, cpu.registers),
        CacheRows(),
        Prefetch(),
        Parallelize(),
        PlaceScratch(),
    ]
