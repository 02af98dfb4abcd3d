"""What the cores of a launch did, and the least cycles that the vendor's published rates leave for it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

# In bytes for each cycle. The last two are for all cores, at the 1850 MHz of an Ascend910B1.
_L0A_RATE, _L0B_RATE, _L2_RATE, _HBM_RATE = 256, 128, 5e12 / 1.85e9, 1.6e12 / 1.85e9


@dataclass(frozen=True)
class CubeCounts:
    """`multiply_adds` are those that the sizes of `Mmad` ask for. It issues whole fractals."""

    multiply_adds: int
    issued_multiply_adds: int
    cycles_at_peak: int
    l0a_bytes: int
    l0b_bytes: int


@dataclass(frozen=True)
class CoreCounts:
    """What one core did. Bytes are those of global memory, by tensor name and `workspace`."""

    bytes_read: dict[str, int]
    bytes_written: dict[str, int]
    vector_instructions: int
    copies: int
    scalar_accesses: int
    ub_bytes: int
    buffers: tuple[tuple[int, int, int], ...]
    """Each buffer's first byte and end in the Unified Buffer, and the number of its queue or else -1."""
    cube: CubeCounts | None = None
    """Only a Cube core has these."""

    @classmethod
    def parse(cls, record: Mapping[str, Any], names: Sequence[str]) -> CoreCounts:
        read, written = dict.fromkeys(names, 0), dict.fromkeys(names, 0)
        # An input and an output may share a name.
        for name, bytes_read, bytes_written in zip(names, record["read"], record["written"]):
            read[name] += bytes_read
            written[name] += bytes_written
        vector, copies, scalar, ub_bytes = record["counts"]
        buffers = tuple(zip(*(record["buffers"][field::3] for field in range(3))))
        cube = CubeCounts(*record["cube"]) if record["cube"] else None
        return cls(read, written, vector, copies, scalar, ub_bytes, buffers, cube)

    @property
    def bytes_moved(self) -> int:
        return sum(self.bytes_read.values()) + sum(self.bytes_written.values())


def cycle_bounds(cores: Sequence[CoreCounts], footprint: int) -> dict[str, int]:
    """For each resource, cycles that a launch with Cube cores cannot beat. These are not times of a device.

    All traffic passes L2, and the `footprint`, which counts no tensor for more than its size, comes from HBM.
    """
    if not (cubes := [core.cube for core in cores if core.cube]):
        return {}
    return {
        "Cube": max(cube.cycles_at_peak for cube in cubes),
        "L1": max(cube.l0a_bytes // _L0A_RATE + cube.l0b_bytes // _L0B_RATE for cube in cubes),
        "L2": round(sum(core.bytes_moved for core in cores) / _L2_RATE),
        "HBM": round(footprint / _HBM_RATE),
    }
