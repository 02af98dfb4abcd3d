"""Naming loop indices so that equal accesses look equal."""

from __future__ import annotations

from collections.abc import Iterable

from opc.dialect.primitives import Primitive, View
from opc.shapes import dims
from opc.shapes.dims import Index, Shape, Size


def indices_in(sizes: Iterable[Size]) -> frozenset[Index]:
    return frozenset(v for size in sizes for v in dims.variables(size) if isinstance(v, Index))


class IndexPool:
    """Gives each loop the first index of its extent that is not in use around it.

    So the loops that sum a row and that write it get the same index, and what both compute is seen to be
    the same.
    """

    def __init__(self) -> None:
        self._by_extent: dict[Size, list[Index]] = {}
        self._count = 0

    def unique(self, extent: Size) -> Index:
        self._count += 1
        return Index(str(self._count), extent)

    def over(self, shape: Shape, taken: Iterable[Index] = ()) -> Shape:
        """An index into `shape`. An axis of size 1 needs no loop."""
        used, index = set(taken), []
        for extent in shape:
            known = self._by_extent.setdefault(extent, [])
            if used.issuperset(known):
                known.append(self.unique(extent))
            variable = next(variable for variable in known if variable not in used)
            used.add(variable)
            index.append(0 if extent == 1 else variable.dim)
        return tuple(index)


def loops_of(index: Shape) -> tuple[Index, ...]:
    """The loop indices that `IndexPool.over` gave, in order."""
    return tuple(atom for entry in index if isinstance(atom := dims.atom_of(entry), Index))


def is_relabelling(op: Primitive) -> bool:
    """A kernel that ends in such an op loops over its operand's shape, which is the simpler one."""
    return isinstance(op, View) and op.keeps_order
