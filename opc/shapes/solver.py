"""Which sizes meet a set of conditions. z3 decides; where it gives up, nothing is concluded."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

import z3

from opc.shapes import dims, logic
from opc.shapes.dims import Size
from opc.shapes.logic import Condition

EFFORT = 200_000
"""z3's own steps for one question. Unlike a time limit, it gives the same verdict on every machine."""
MAX_QUESTIONS = 1000


def _floordiv(a: Any, b: Any) -> Any:
    """z3 rounds down only for a positive divisor."""
    return z3.simplify(z3.If(b > 0, a / b, z3.If(b < 0, -a / -b, 0)))


_FUNCTIONS: dict[dims.Function, Callable[[Any, Any], Any]] = {
    dims.FLOORDIV: _floordiv,
    dims.MOD: lambda a, b: a - b * _floordiv(a, b),
    dims.MIN: lambda a, b: z3.If(a < b, a, b),
    dims.MAX: lambda a, b: z3.If(a > b, a, b),
    logic.BROADCAST: lambda a, b: z3.If(a == 1, b, a),
}
_COMPARISONS = {logic.EQUAL: operator.eq, logic.UNEQUAL: operator.ne, logic.AT_LEAST: operator.ge}


class Solver:
    """Answers a bounded number of questions about conditions on the symbols of `conditions`."""

    def __init__(self, conditions: Iterable[Condition]) -> None:
        self._context, self._questions = z3.Context(), 0
        self._atoms: dict[dims.Atom, Any] = {}
        self._truths: dict[Condition, Any] = {}
        symbols = {v for condition in conditions for v in dims.variables(condition)}
        self._signed = {symbol.name for symbol in symbols if symbol.interval[0] < 0}

    def example(self, conditions: Sequence[Condition]) -> dict[str, int] | None:
        """Values of the symbols that meet all the conditions, if some are found."""
        solver, answer = self._ask(conditions)
        if answer != z3.sat:
            return None
        model, variables = solver.model(), frozenset().union(*map(dims.variables, conditions))
        return {v.name: model.eval(self._atom(v), model_completion=True).as_long() for v in variables}

    def refutes(self, conditions: Sequence[Condition]) -> bool:
        """Whether it is proved that no sizes meet all the conditions."""
        return bool(self._ask(conditions)[1] == z3.unsat)

    def implies(self, conditions: Sequence[Condition], conclusion: Condition) -> bool:
        return self.refutes([*conditions, logic.negation(conclusion)])

    def _ask(self, conditions: Sequence[Condition]) -> tuple[Any, Any]:
        self._questions += 1
        if self._questions > MAX_QUESTIONS:
            return None, z3.unknown
        solver = z3.SimpleSolver(ctx=self._context)
        solver.set(rlimit=EFFORT, ctrl_c=False)
        solver.add(*map(self._truth, conditions))
        for name in sorted({v.name for c in conditions for v in dims.variables(c)} - self._signed):
            size = z3.Int(name, self._context)
            solver.add(size >= 0, size <= dims.MAX_SIZE)
        return solver, solver.check()

    def _truth(self, condition: Condition) -> Any:
        if condition not in self._truths:
            atom = dims.atom_of(condition)
            function, args = (atom.function, atom.args) if isinstance(atom, dims.Apply) else (None, ())
            if function in _COMPARISONS:
                truth = _COMPARISONS[function](*map(self._number, args))
            elif function in (logic.ALL, logic.ANY):
                truth = (z3.And if function is logic.ALL else z3.Or)(*map(self._truth, args))
            else:
                truth = self._number(condition) != 0
            self._truths[condition] = truth
        return self._truths[condition]

    def _number(self, size: Size) -> Any:
        terms = (
            reduce(operator.mul, map(self._atom, monomial), z3.IntVal(coefficient, self._context))
            for monomial, coefficient in dims.terms(size)
        )
        return z3.simplify(sum(terms, z3.IntVal(0, self._context)))

    def _atom(self, atom: dims.Atom) -> Any:
        if atom not in self._atoms:
            if isinstance(atom, dims.Variable):
                number = z3.Int(atom.name, self._context)
            else:
                assert isinstance(atom, dims.Apply)
                if atom.function in _FUNCTIONS:
                    number = reduce(_FUNCTIONS[atom.function], map(self._number, atom.args))
                elif atom.function is logic.WHERE:
                    number = z3.If(self._truth(atom.args[0]), *map(self._number, atom.args[1:]))
                else:
                    number = z3.If(self._truth(atom.dim), 1, 0)
            self._atoms[atom] = number
        return self._atoms[atom]
