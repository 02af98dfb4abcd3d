"""Integers that are wider than the vector unit's 32 bits, and dim expressions as tiles.

An i64 is held as its low 32 bits. Sums and products keep those right. Anything else needs the whole
value, and so a bound on its magnitude, which the tiling function checks if it depends on the sizes.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import reduce

from opc.passes.indices import indices_in
from opc.shapes import dims, logic
from opc.shapes.dims import Size
from opc.targets.ascendc import integers
from opc.targets.ascendc.lanes import I32, MASK, LaneGraph, LaneNode
from opc.targets.ascendc.nest import TileNest
from opc.targets.operators.computation import Refusal

LARGEST = 2**31 - 1

_COMPARISONS = {"equal": "EQ", "unequal": "NE", "at_least": "GE"}
_OF_MASKS: dict[str, Callable[[LaneNode, LaneNode], LaneNode]] = {"all": operator.and_, "any": operator.or_}
_OF_NUMBERS: dict[str, Callable[[LaneNode, LaneNode], LaneNode]] = {
    "floordiv": lambda a, b: integers.floor_divided(a, b)[0],
    "mod": lambda a, b: integers.floor_divided(a, b)[1],
    "min": LaneNode.min,
    "max": LaneNode.max,
    "broadcast": lambda a, b: a.equals(1).select(b, a),
}


def magnitude(size: Size) -> Size:
    """A bound on the absolute value that does not depend on any loop."""

    def of_atom(atom: dims.Atom) -> Size:
        if isinstance(atom, dims.Index):
            return atom.extent
        if isinstance(atom, dims.Apply) and any(isinstance(v, dims.Index) for v in atom.variables):
            limit = max(map(abs, atom.interval))
            return limit if limit <= LARGEST else dims.maximum(*map(magnitude, atom.args))
        return dims.maximum(atom.dim, -atom.dim)

    return dims.total(abs(c) * dims.product(map(of_atom, monomial)) for monomial, c in dims.terms(size))


def may_be_narrow(bound: Size) -> bool:
    """Whether 32 bits are enough for small sizes at least."""
    return dims.substitute(bound, dict.fromkeys(dims.variables(bound), 2)) <= LARGEST


def result_magnitude(function: str, bounds: Sequence[Size | None]) -> Size | None:
    known = [bound for bound in bounds if bound is not None]
    if len(known) < len(bounds):
        return None
    if function in ("add", "subtract", "bitwise_and", "bitwise_or", "bitwise_xor"):
        return dims.total(known)
    if function in ("negative", "abs", "quotient", "bitwise_right_shift"):
        # The least i32 counts as of magnitude LARGEST, but its opposite does not fit.
        return known[0] + 1
    if function in ("maximum", "minimum", "where"):
        return dims.maximum(*known)
    return dims.product(known) if function == "multiply" else known[1] if function == "fmod" else None


class Indices:
    """`limits` are the conditions on the sizes under which 32 bits are enough. `positions` has the tiles of
    the indices that are data, by name."""

    def __init__(self, nest: TileNest, graph: LaneGraph) -> None:
        self.nest, self.graph = nest, graph
        self.limits: dict[Size, None] = {}
        self.positions: dict[str, LaneNode] = {}

    def require_narrow(self, bound: Size | None) -> None:
        if bound is None or not may_be_narrow(bound):
            raise Refusal("its integers have 32 bits, and this 64-bit value may need more")
        if (condition := logic.at_least(LARGEST, bound)) != 1:
            self.limits[condition] = None

    def value(self, size: Size) -> LaneNode:
        """The low 32 bits of an expression."""
        fixed = dims.from_terms(
            (monomial, c) for monomial, c in dims.terms(size) if not self._varies(monomial)
        )
        total = self.graph.scalar(fixed, I32)
        for monomial, coefficient in dims.terms(size - fixed):
            factor = dims.from_terms([(tuple(a for a in monomial if not self._varies([a])), coefficient)])
            atoms = [self._atom(atom).to(I32) for atom in monomial if self._varies([atom])]
            total = reduce(operator.mul, atoms, self.graph.scalar(factor, I32)) + total
        return total

    def condition(self, size: Size) -> LaneNode:
        atom = dims.atom_of(size)
        return (self._atom(atom) if atom and self._varies([atom]) else self.value(size)).to(MASK)

    def _varies(self, atoms: Sequence[dims.Atom]) -> bool:
        return bool(indices_in(atom.dim for atom in atoms))

    def _exact(self, size: Size) -> LaneNode:
        self.require_narrow(magnitude(size))
        return self.value(size)

    def _atom(self, atom: dims.Atom) -> LaneNode:
        if isinstance(atom, dims.Index) and atom.name in self.positions:
            return self.positions[atom.name]
        if not isinstance(atom, dims.Apply):
            (axis,) = self.nest.axes_of(atom.dim)
            return self.graph.source("iota", I32, axis, [axis])
        name, args = atom.function.name, atom.args
        if name in _OF_MASKS:
            return reduce(_OF_MASKS[name], map(self.condition, args))
        if name in _COMPARISONS:
            # Sides as the shared lowering writes them, so that the same condition becomes the same node.
            left, right = map(self._exact, args)
            return right <= left if name == "at_least" else left.compare(_COMPARISONS[name], right)
        if name == "where":
            return self.condition(args[0]).select(self.value(args[1]), self.value(args[2]))
        return reduce(_OF_NUMBERS[name], map(self._exact, args))
