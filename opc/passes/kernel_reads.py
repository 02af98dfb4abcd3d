"""A kernel while fusion decides on it, and the places where it reads a value."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from xdsl.ir import Operation, SSAValue

from opc.dialect.primitives import Reduction
from opc.passes.indices import indices_in
from opc.shapes import dims, logic
from opc.shapes.dims import Index, Shape


@dataclass(eq=False)
class KernelPlan:
    loops: tuple[Index, ...]
    is_constant: bool
    is_scan: bool
    reason: str
    members: list[Operation] = field(default_factory=list)
    stored: list[SSAValue] = field(default_factory=list)
    reductions: list[Reduction] = field(default_factory=list)
    outer: set[frozenset[Index]] = field(default_factory=set)
    """Sets of loops that must be outermost, since something is computed once for each of their steps."""

    def can_hoist_to(self, loops: frozenset[Index]) -> bool:
        return all(loops <= other or other <= loops for other in self.outer)


@dataclass(frozen=True)
class KernelRead:
    """A read within `parallel` loops, and then within the `reducing` loops of the op `site`."""

    kernel: KernelPlan
    index: Shape
    parallel: frozenset[Index]
    condition: logic.Condition = 1
    reducing: tuple[Index, ...] = ()
    site: Operation | None = None
    is_scattered: bool = False
    is_factor: bool = False
    unpacks: bool = False
    """Whether it is on the way from a narrow weight to the product or the lookup that reads it."""

    @property
    def free(self) -> frozenset[Index]:
        return indices_in((*self.index, self.condition))

    def hoisted(self) -> KernelRead:
        """The same read, moved out of the loops that it does not depend on."""
        free, reducing = self.free, self.reducing
        while reducing and reducing[-1] not in free:
            reducing = reducing[:-1]
        if reducing or self.is_scattered:
            return replace(self, reducing=reducing)
        return replace(self, parallel=free, reducing=(), site=None, is_factor=False)

    def is_once(self, shape: Shape) -> bool:
        """Whether no element is read twice."""
        loops = self.parallel | set(self.reducing)
        if self.is_scattered or not loops <= self.free:
            return False
        steps = dims.product(loop.extent for loop in loops)
        return all(map(_is_one_to_one, self.index)) or dims.nonnegative(dims.product(shape) - steps)


def _is_one_to_one(entry: dims.Size) -> bool:
    parts = [dims.linear(entry, loop) for loop in indices_in([entry])]
    return not parts or (len(parts) == 1 and parts[0] is not None and isinstance(parts[0][0], int))


def are_disjoint(accesses: Sequence[KernelRead], shape: Shape) -> bool:
    """Whether the places that read a value take no more elements than it has, as its slices may."""
    copies = {(access.kernel, access.index, access.condition): access for access in accesses}
    steps = dims.total(dims.product(loop.extent for loop in access.free) for access in copies.values())
    return len(copies) == 1 or dims.nonnegative(dims.product(shape) - steps)
