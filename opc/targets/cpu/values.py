"""How the values of a scheduled kernel are spelled where vectors and interleaved copies are in force."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from xdsl.ir import SSAValue

from opc.dialect import cpu
from opc.dialect import loop as ir
from opc.shapes import dims
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType
from opc.targets import cxx

LONG_SUM = 8
"""A threaded loop captures each symbol that it uses, which is slow to compile where there are many."""
Copy = Mapping[str, int]
"""One of the interleaved steps of each unrolled loop, by the name of its index."""


@dataclass(frozen=True)
class Frame:
    """A place in a kernel: the enclosing loops, how many copies of each run, and the vector loop among them.

    `count` names the number of active lanes where a vector may be partial. `base` is an address that has a
    name in the first copy, with the distance from one copy to the next of each loop. `sums` names the long
    sums of symbols, which the kernel computes first.
    """

    dependence: ir.Dependence
    symbols: Mapping[str, str]
    names: dict[SSAValue | str, str]
    loops: Mapping[str, cpu.CpuLoop] = field(default_factory=dict)
    unrolled: Mapping[str, int] = field(default_factory=dict)
    vector: cpu.CpuLoop | None = None
    count: str | None = None
    sums: dict[Size, str] = field(default_factory=dict)
    base: tuple[Size, str, Mapping[str, int]] | None = None

    def enter(self, loop: cpu.CpuLoop, copies: int, count: str | None = None) -> Frame:
        name = loop.variable.name
        frame = replace(self, loops={**self.loops, name: loop}, unrolled={**self.unrolled, name: copies})
        return replace(frame, vector=loop, count=count) if loop.lanes > 1 else frame

    @property
    def lanes(self) -> int:
        return self.vector.lanes if self.vector else 1

    @property
    def active(self) -> str:
        return self.count or str(self.lanes)

    def is_vector(self, varies: Iterable[str]) -> bool:
        return self.vector is not None and self.vector.variable.name in varies

    def copies(self, varies: frozenset[str]) -> list[Copy]:
        counts = {name: count for name, count in self.unrolled.items() if name in varies and count > 1}
        return [dict(zip(counts, steps)) for steps in itertools.product(*map(range, counts.values()))]

    def suffix(self, varies: frozenset[str], copy: Copy) -> str:
        return "".join(
            f"_{copy[name]}" for name, count in self.unrolled.items() if name in varies and count > 1
        )

    def type(self, dtype: DType, is_vector: bool) -> str:
        if not is_vector:
            return "bool" if dtype.is_bool else cxx.storage(dtype)
        assert self.vector is not None
        # Masks are as wide as the widest lanes, so that they seldom need converting.
        element = f"i{8 * self.vector.lane_bytes}" if dtype.is_bool else cxx.storage(dtype)
        return f"vec<{element}, {self.lanes}>"

    def widened(self, text: str, dtype: DType) -> str:
        return f"opc::{'splat_mask' if dtype.is_bool else 'splat'}<{self.type(dtype, True)}>({text})"

    def value(self, value: SSAValue, copy: Copy, as_vector: bool = False) -> str:
        varies = self.dependence.values[value]
        name = self.names[value] + self.suffix(varies, copy)
        return self.widened(name, ir.dtype_of(value)) if as_vector and not self.is_vector(varies) else name

    def size(self, size: Size, copy: Copy, lane: str | None = None) -> str:
        """A dim expression at the first lane, or at `lane`."""
        if self.base and not lane and size is self.base[0]:
            offset = sum(copy[name] * distance for name, distance in self.base[2].items())
            return f"{self.base[1]} + {offset}" if offset else self.base[1]
        rest, own = dims.partition(size, lambda atom: not isinstance(atom, dims.Symbol))
        if len(dims.terms(rest)) > LONG_SUM and all(len(monomial) < 2 for monomial, _ in dims.terms(rest)):
            name = self.sums.setdefault(rest, f"sum{len(self.sums)}")
            return f"{self.size(own, copy, lane)} + {name}"
        names = dict(self.symbols)
        for name in (v.name for v in dims.variables(size) if isinstance(v, dims.Index)):
            varies = self.dependence.of_size(dims.Index(name).dim)
            if name in self.loops:
                step = copy.get(name, 0) * self.loops[name].lanes
                parts = [
                    index_name(name),
                    *[str(step)] * (step > 0),
                    *[lane or ""] * bool(lane and self.is_vector(varies)),
                ]
                names[name] = parts[0] if len(parts) == 1 else f"({' + '.join(parts)})"
            else:
                element = f"[{lane or 0}]" if self.is_vector(varies) else ""
                names[name] = self.names[name] + self.suffix(varies, copy) + element
        return cxx.size(size, names)

    def address(self, buffer: SSAValue, at: Size, copy: Copy) -> str:
        is_plain = self.base and at is self.base[0]
        return f"{self.names[buffer]} + {self.size(at, copy) if is_plain else f'({self.size(at, copy)})'}"

    def stride(self, size: Size) -> Size | None:
        assert self.vector is not None
        return self.dependence.stride(size, self.vector.variable)

    def by_lane(self, type: str, element: str) -> str:
        return f"opc::tabulate<{type}>({self.active}, [&]([[maybe_unused]] int lane) {{ return {element}; }})"


def index_name(name: str) -> str:
    return f"i{name.removeprefix('$')}"
