"""What a model's guards say together: whether any input meets them, and which of them matter."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from opc.caching import cached_property
from opc.errors import Diagnostic
from opc.shapes import dims, logic
from opc.shapes.dims import Size
from opc.shapes.logic import Condition, Guard
from opc.shapes.types import TensorType

if TYPE_CHECKING:
    from opc.shapes.solver import Solver

FEW_SIZES = 2
"""A dynamic dim that works at no more sizes than this is taken for a mistake."""
_TRIALS = (64, 96, 224, 2, 3, 4, 840, 1680, 2520)


def axis_names(types: Mapping[str, TensorType]) -> dict[str, Size]:
    """For each unnamed dim, the first tensor and axis that have it."""
    names: dict[str, Size] = {}
    for name, type in types.items():
        for axis, atom in enumerate(map(dims.atom_of, type.shape or ())):
            if isinstance(atom, dims.Symbol) and atom.is_anonymous and not atom.is_fresh:
                names.setdefault(atom.name, dims.Axis(name, axis).dim)
    return names


def with_axis_names(message: str, names: Mapping[str, Size]) -> str:
    return re.sub(r"\?\d+", lambda match: str(names.get(match[0], match[0])), message)


def _names(condition: Condition) -> set[str]:
    return {variable.name for variable in dims.variables(condition)}


def _conditions(guards: Sequence[Guard]) -> list[Condition]:
    return [guard.condition for guard in guards]


class Guards:
    """`dynamic` has the dims of the inputs, by name. The other symbols are values that a call reads."""

    def __init__(self, guards: Sequence[Guard], dynamic: Mapping[str, Size]) -> None:
        self.guards, self.dynamic = list({g.condition: g for g in reversed(guards)}.values())[::-1], dynamic

    @cached_property
    def _solver(self) -> Solver:
        from opc.shapes.solver import Solver

        return Solver(_conditions(self.guards))

    def _groups(self) -> list[list[Guard]]:
        """The guards in groups that share no symbol."""
        leaders: dict[str, str] = {}

        def leader(name: str) -> str:
            while (above := leaders.setdefault(name, name)) != name:
                leaders[name], name = leaders[above], above
            return name

        for guard in self.guards:
            first, *others = _names(guard.condition)
            leaders.update({leader(other): leader(first) for other in others})
        groups: dict[str, list[Guard]] = {}
        for guard in self.guards:
            groups.setdefault(leader(min(_names(guard.condition))), []).append(guard)
        return list(groups.values())

    def essential(self) -> list[Guard]:
        """Without those that always hold or that others imply. Of equivalent ones, the shortest stays."""
        kept: set[Guard] = set()
        for group in self._groups():
            kept.update(self._needed(group))
        return [guard for guard in self.guards if guard in kept]

    def _needed(self, group: Sequence[Guard]) -> list[Guard]:
        needed: list[Guard] = []
        for guard in sorted(group, key=lambda guard: len(str(guard))):
            if not self._solver.implies(_conditions(needed), guard.condition):
                needed.append(guard)
        for guard in needed[-2::-1]:
            others = [other for other in needed if other is not guard]
            needed = others if self._solver.implies(_conditions(others), guard.condition) else needed
        return [guard for guard in group if guard in needed]

    def findings(self) -> Iterator[Diagnostic]:
        """An error where no input meets the guards, and a warning for a dim that is hardly dynamic."""
        for group in self._groups():
            names = sorted(set().union(*map(_names, _conditions(group))))
            if _has_many_examples(_conditions(group), names):
                continue
            if self._solver.refutes(_conditions(group)):
                yield self._contradiction(self._needed(group))
                continue
            dynamic = [name for name in names if name in self.dynamic]
            # An empty tensor fits almost any rule, so it does not show that a dim is free.
            filled = [logic.at_least(self.dynamic[name], 1) for name in dynamic]
            if self._solver.refutes([*_conditions(group), *filled]):
                causes = self._causes(group, filled)
                yield _warning(f"only inputs with no elements meet {_listed(causes)}", causes[-1])
                continue
            yield from filter(None, (self._pinned(name, group, filled) for name in dynamic))

    def _causes(self, group: Sequence[Guard], assumed: Sequence[Condition]) -> list[Guard]:
        """Guards that contradict what is assumed, of which none can be left out."""
        causes = list(group)
        for guard in reversed(group):
            others = [other for other in causes if other is not guard]
            causes = others if self._solver.refutes([*_conditions(others), *assumed]) else causes
        return causes

    def _contradiction(self, causes: Sequence[Guard]) -> Diagnostic:
        message = f"no input can run the model, since it requires {_listed(causes)}"
        return Diagnostic("unsatisfiable", message, causes[-1].location, causes[-1].op)

    def _pinned(self, name: str, group: Sequence[Guard], filled: Sequence[Condition]) -> Diagnostic | None:
        symbol, assumed = self.dynamic[name], list(filled)
        sizes: list[int] = []
        while example := self._solver.example([*_conditions(group), *assumed]):
            if len(sizes) == FEW_SIZES:
                return None
            sizes.append(example[name])
            assumed.append(logic.unequal(symbol, example[name]))
        if not sizes or not self._solver.refutes([*_conditions(group), *assumed]):
            return None
        causes, only = self._causes(group, assumed), " or ".join(map(str, sorted(sizes)))
        message = (
            f"the dim {symbol} is dynamic, but it can only be {only}: the model requires {_listed(causes)}"
        )
        return _warning(message, causes[-1])


def _has_many_examples(conditions: Sequence[Condition], names: Sequence[str]) -> bool:
    """Most models plainly work at many sizes, and so need no solver."""
    trials = (dict.fromkeys(names, size) for size in _TRIALS)
    passed = (trial for trial in trials if all(dims.substitute(c, trial) == 1 for c in conditions))
    return all(next(passed, None) for _ in range(FEW_SIZES + 1))


def _listed(guards: Sequence[Guard]) -> str:
    *others, last = guards
    placed = (f"{guard} ({guard.place})" if guard.place else str(guard) for guard in others)
    return ", and ".join([*placed, str(last)])


def _warning(message: str, cause: Guard) -> Diagnostic:
    hint = "look for a size that an export fixed, or declare the dim with its size"
    return Diagnostic("pinned-dim", message, cause.location, cause.op, hint, "warning")
