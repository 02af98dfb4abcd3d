"""Conditions on sizes, and sizes that depend on them.

A condition is a size whose value is 0 or 1, so a decided one is a plain `int`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, wraps
from typing import TypeAlias

from opc.errors import Location
from opc.shapes import dims
from opc.shapes.dims import Apply, Function, Interval, Size, applied, nonnegative

Condition: TypeAlias = Size


@dataclass(frozen=True)
class Guard:
    """What a shape rule needs but could not prove. Each call checks it."""

    condition: Condition
    message: str
    code: str = "guard"
    op: str | None = None
    location: Location | None = None

    def __str__(self) -> str:
        return str(self.condition)

    @property
    def place(self) -> str:
        """The node and the op. A node that has a name needs no file."""
        location = self.location and (
            replace(self.location, file=None) if self.location.name else self.location
        )
        return ": ".join(str(part) for part in (location, self.op) if part)


def _sides(difference: Size) -> tuple[Size, Size]:
    """The two sides of a comparison with 0, each without negative terms."""
    terms = dims.terms(difference)
    left, right = [term for term in terms if term[1] > 0], [(m, -c) for m, c in terms if c < 0]
    return dims.from_ordered(left), dims.from_ordered(right)


def _factor(size: Size) -> tuple[int, int]:
    """The common factor of the terms that vary, and the constant term."""
    terms = dims.terms(size)
    return math.gcd(*[c for m, c in terms if m]), sum(c for m, c in terms[-1:] if not m)


def _remembered(compare: Callable[[Size, Size], Condition]) -> Callable[[Size, Size], Condition]:
    """Layers ask the same questions. A signed symbol's name does not say all about it, so it is not kept."""
    cached = lru_cache(maxsize=1 << 12)(compare)
    return wraps(compare)(lambda a, b: (compare if _is_signed(a) or _is_signed(b) else cached)(a, b))


def _is_signed(size: Size) -> bool:
    return isinstance(size, dims.Dim) and "int(" in size.key


@_remembered
def at_least(a: Size, b: Size) -> Condition:
    difference = a - b
    if isinstance(difference, int):
        return int(difference >= 0)
    if nonnegative(difference) or nonnegative(-difference - 1):
        return int(nonnegative(difference))
    return Apply(AT_LEAST, *_sides(difference // _factor(difference)[0])).dim


def less(a: Size, b: Size) -> Condition:
    return at_least(b, a + 1)


@_remembered
def equal(a: Size, b: Size) -> Condition:
    difference = a - b
    if isinstance(difference, int):
        return int(difference == 0)
    factor, constant = _factor(difference)
    if constant % factor or nonnegative(difference - 1) or nonnegative(-difference - 1):
        return 0
    if nonnegative(difference) and nonnegative(-difference):
        return 1
    sign = 1 if difference.terms[0][1] > 0 else -1
    left, right = _sides(difference * sign // factor)
    for extreme, other in dict.fromkeys([(a, b), (b, a), (left, right), (right, left)]):
        if (simpler := _extreme_equals(extreme, other)) is not None:
            return simpler
    return Apply(EQUAL, left, right).dim


def _extreme_equals(extreme: Size, other: Size) -> Condition | None:
    """`min(a, b) == a` is `b >= a`; and if `b` is above `other`, `min(a, b) == other` is `a == other`."""
    for function, sign in ((dims.MIN, 1), (dims.MAX, -1)):
        if parts := applied(extreme, function):
            if other in parts:
                return all_of(*(at_least(sign * part, sign * other) for part in parts))
            candidates = [part for part in parts if not nonnegative(sign * (part - other) - 1)]
            if len(candidates) == 1:
                return equal(candidates[0], other)
    return None


def _given(size: Size, equality: Condition) -> Size:
    """`size` where `equality` holds, if that gives a symbol a number."""
    sides = applied(equality, EQUAL)
    if sides and isinstance(symbol := dims.atom_of(sides[0]), dims.Symbol) and isinstance(sides[1], int):
        return dims.substitute(size, {symbol: sides[1]})
    return size


def unequal(a: Size, b: Size) -> Condition:
    return negation(equal(a, b))


def truth(size: Size) -> Condition:
    """Whether `size` is not 0."""
    if isinstance(size, int):
        return int(size != 0)
    return size if applied(size, EQUAL, UNEQUAL, AT_LEAST, ALL, ANY) else unequal(size, 0)


def negation(condition: Condition) -> Condition:
    if isinstance(condition, int):
        return int(not condition)
    if args := applied(condition, EQUAL):
        return Apply(UNEQUAL, *args).dim
    if args := applied(condition, UNEQUAL):
        return Apply(EQUAL, *args).dim
    if args := applied(condition, AT_LEAST):
        return less(*args)
    if args := applied(condition, ALL):
        return any_of(*map(negation, args))
    if args := applied(condition, ANY):
        return all_of(*map(negation, args))
    return equal(condition, 0)


def _connect(function: Function, conditions: tuple[Condition, ...], decisive: int) -> Condition:
    if dims.Dim not in map(type, conditions):
        return int(any(conditions) if decisive else all(conditions))
    parts = {part for c in conditions for part in applied(c, function) or (truth(c),)} - {1 - decisive}
    if decisive in parts or any(negation(part) in parts for part in parts):
        return decisive
    for part in sorted(parts, key=str) if function is ANY else ():
        # `n == 1 or 512 >= n` is just the second.
        if any(_given(other, part) == 1 for other in parts - {part} if applied(other, AT_LEAST)):
            parts.remove(part)
    if len(parts) < 2:
        return parts.pop() if parts else 1 - decisive
    return Apply(function, *sorted(parts, key=str)).dim


def all_of(*conditions: Condition) -> Condition:
    return _connect(ALL, conditions, decisive=0)


def any_of(*conditions: Condition) -> Condition:
    return _connect(ANY, conditions, decisive=1)


def where(condition: Condition, a: Size, b: Size) -> Size:
    condition = condition if isinstance(condition, int) else truth(condition)
    if isinstance(condition, int) or a == b:
        return b if condition == 0 else a
    if args := applied(condition, UNEQUAL):
        return where(equal(*args), b, a)
    if (args := applied(condition, EQUAL)) and (variable := dims.atom_of(args[0])):
        # If both arms agree wherever the condition holds, the second arm serves throughout.
        assumed = {variable: args[1]}
        if dims.substitute(a, assumed) == dims.substitute(b, assumed):
            return b
    return Apply(WHERE, condition, a, b).dim


def broadcast(*sizes: Size) -> Size:
    """The common size of dims that `broadcastable` accepts. It is not `max`: 0 against 1 gives 0."""
    if dims.Dim not in map(type, sizes) and len(others := set(sizes) - {1}) < 2:
        return others.pop() if others else 1
    parts = {part for size in sizes for part in applied(size, BROADCAST) or (size,)} - {1}
    ordered = sorted(parts, key=lambda size: (not isinstance(size, int), str(size)))
    for size in ordered:
        if len(ordered) == 1 or (not isinstance(dims.atom_of(size), dims.Symbol) and equal(size, 1) == 0):
            return size
    # A size that is 1 only when all are 1 is the result, as `n` is against `min(n, 512)`.
    for group in (set(sizes) - {1}, parts):
        shares_symbol = bool(group and frozenset.intersection(*map(dims.variables, group)))
        for size in sorted(group, key=lambda size: (len(str(size)), str(size))) if shares_symbol else ():
            if all(1 in (_given(other, equal(size, 1)), _replaced(other, size, 1)) for other in group):
                return size
    return Apply(BROADCAST, *ordered).dim if ordered else 1


def _replaced(size: Size, part: Size, value: int) -> Size:
    """`size` where `part` has that value, as far as it can be seen to hold `part`."""
    monomial, coefficient = dims.terms(part)[0]
    size -= dict(dims.terms(size)).get(monomial, 0) // coefficient * (part - value)

    def within(atom: dims.Atom) -> Size:
        if not isinstance(atom, Apply):
            return atom.dim
        return atom.function.build(*(_replaced(arg, part, value) for arg in atom.args))

    return dims.rewrite(size, within)


def broadcastable(a: Size, b: Size) -> Condition:
    return any_of(stretches(a, b), stretches(b, a))


def stretches(size: Size, target: Size) -> Condition:
    """Whether `size` broadcasts to `target`."""
    if isinstance(size, int) and isinstance(target, int):
        return int(size in (1, target))
    parts = applied(target, BROADCAST)
    if parts and set(applied(size, BROADCAST) or (size,)) <= set(parts):
        return 1
    return any_of(equal(size, target), equal(size, 1))


def stretched(index: Size, size: Size) -> Size:
    """The index into an axis of that `size` which may have been stretched: `index`, or 0 if the size is 1."""
    own = set(applied(size, BROADCAST) or (size,))

    def unless_implied(atom: dims.Atom) -> Size:
        # Where `size` is not 1, neither is a size that it was broadcast to.
        sides = applied(atom.dim, UNEQUAL)
        return 1 if sides and sides[1] == 1 and own <= set(applied(sides[0], BROADCAST)) else atom.dim

    return dims.rewrite(index, unless_implied) * unequal(size, 1)


def as_size(value: Size) -> Size:
    """`value`, which a guard keeps from being negative, in a form that shows it."""
    if isinstance(value, int):
        return value
    atom = dims.atom_of(value)
    if isinstance(atom, dims.Symbol):
        return dims.symbol(atom.name)
    is_read = any(isinstance(v, dims.Symbol) and v.signed for v in dims.variables(value))
    return dims.maximum(value, 0) if is_read else value


def is_signed(value: Size) -> bool:
    """Whether `value` comes from the data of an input, and so may be a marker rather than a size."""
    variables = () if isinstance(value, int) else value.variables
    return bool(variables) and any(isinstance(v, dims.Symbol) and v.may_be_marker for v in variables)


def _hull(*ranges: Interval) -> Interval:
    return min(r[0] for r in ranges), max(r[1] for r in ranges)


def _bit(*ranges: Interval) -> Interval:
    return 0, 1


EQUAL = Function("equal", equal, _bit, "==")
UNEQUAL = Function("unequal", unequal, _bit, "!=")
AT_LEAST = Function("at_least", at_least, _bit, ">=")
ALL = Function("all", all_of, _bit, " and ")
ANY = Function("any", any_of, _bit, " or ")
WHERE = Function("where", where, lambda condition, a, b: _hull(a, b))
BROADCAST = Function("broadcast", broadcast, _hull)
