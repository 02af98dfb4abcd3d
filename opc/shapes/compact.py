"""Shorter forms of a size, by identities that the normal form does not apply.

Padding to a multiple, halving and rolling each name their input's size twice. Layer after layer, that would
double the expression.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import permutations

from opc.shapes import dims
from opc.shapes.dims import Size, applied

_MAX_TERMS = 6


def compact(size: Size) -> Size:
    while isinstance(size, dims.Dim) and 1 < len(size.terms) <= _MAX_TERMS:
        best = min(_equal_forms(size), key=_length, default=size)
        if _length(best) >= _length(size):
            break
        size = best
    return size


def _length(size: Size) -> int:
    """How often it names a variable."""
    atoms = (atom for monomial, _ in dims.terms(size) for atom in monomial)
    return sum(sum(map(_length, atom.args)) if isinstance(atom, dims.Apply) else 1 for atom in atoms)


def _equal_forms(size: Size) -> Iterator[Size]:
    singles = [(monomial[0].dim, factor) for monomial, factor in dims.terms(size) if len(monomial) == 1]
    for term, factor in singles:
        rest = size - factor * term
        if (args := applied(term, dims.MOD)) and (b := _divisor(term)):
            yield from (rest + factor * form for form in _remainders(_without_remainders(args[0], b), b))
        if (args := applied(term, dims.FLOORDIV)) and (b := _divisor(term)) and abs(factor) == 1:
            yield (args[0] + b * rest) // b if factor == 1 else dims.ceildiv(b * rest - args[0], b)
    for (first, factor), (second, other_factor) in permutations(singles, 2):
        rest = size - factor * first - other_factor * second
        if factor == other_factor and (total := _sum_of_extremes(first, second)) is not None:
            yield rest + factor * total
        if factor == other_factor and (total := _sum_of_halves(first, second)) is not None:
            yield rest + factor * total
        # The two divisions of `m - m//k` have been folded into one where `m` is a quotient too.
        k = _divisor(second) // (_divisor(first) or 1)
        if factor == -other_factor and k > 1 and first // k == second:
            yield rest + factor * dims.ceildiv((k - 1) * first, k)


def _divisor(size: Size) -> int:
    """That of a quotient or a remainder, if it is a positive number, or else 0."""
    args = applied(size, dims.FLOORDIV, dims.MOD)
    return max(args[1], 0) if args and isinstance(args[1], int) else 0


def _sum_of_extremes(greater: Size, lesser: Size) -> Size | None:
    """`max(a, b) + min(c, d)` is `a + d` if `a - b == c - d`."""
    first, second = applied(greater, dims.MAX), applied(lesser, dims.MIN)
    if len(first) != 2 or len(second) != 2:
        return None
    return next((first[0] + d for c, d in permutations(second) if first[0] - first[1] == c - d), None)


def _sum_of_halves(first: Size, second: Size) -> Size | None:
    """`a//(2*k) + (a+k)//(2*k)` is `a//k`."""
    args, (k, is_odd) = applied(first, dims.FLOORDIV), divmod(_divisor(first), 2)
    return args[0] // k if args and k and not is_odd and (args[0] + k) // (2 * k) == second else None


def _remainders(a: Size, b: int) -> Iterator[Size]:
    down, up = a - b * (a // b), a + b * dims.ceildiv(-a, b)
    yield from (down, up) if dims.nonnegative(a) else (up, down)
    if b == 2:
        yield 2 * dims.ceildiv(a, 2) - a


def _without_remainders(size: Size, modulus: int) -> Size:
    """A size that is congruent to `size`."""

    def dividend(atom: dims.Atom) -> Size:
        args = applied(atom.dim, dims.MOD)
        return args[0] if args and args[1] == modulus else atom.dim

    return dims.rewrite(size, dividend)
