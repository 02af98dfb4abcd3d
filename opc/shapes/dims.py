"""Symbolic sizes: integer polynomials in normal form over atoms.

An atom is a symbol, a loop index, or a function that is not polynomial, applied to further sizes.
Whatever works out to a constant is a plain `int`, so one rule serves symbolic and concrete shapes.
"""

from __future__ import annotations

import itertools
import json
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache, reduce
from numbers import Integral
from typing import Any, TypeAlias, cast

from opc.caching import cached_property
from opc.errors import UnsupportedError, VerifyError

MAX_SIZE = 2**56
"""The most elements in a dim or a tensor. Byte counts and their sums then fit in 64 bits."""
MAX_DIM_TEXT = 20_000
MAX_DIM_DEPTH = 80
"""Functions of dims recurse, with about ten of Python's thousand frames for each level."""
RESERVED_WORDS = frozenset({"and", "or", "true", "false", "none", "inf", "nan"})

_PRECEDENCE = {" or ": 0, " and ": 1, "==": 2, "!=": 2, ">=": 2, "+": 3, "//": 4, "%": 4}

Interval: TypeAlias = tuple[int, int]

tracing: ContextVar[Any] = ContextVar("tracing", default=None)
"""The graph that is being traced, if any. In it, a dim that meets a float becomes a traced scalar."""


class Atom:
    """`text` is how it is written; `key` also tells apart loop indices of different extents."""

    text: str
    key: str
    interval: Interval
    variables: frozenset[Variable]
    recipe: tuple[Any, ...]
    """A function that makes it, then the arguments."""
    depth = 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Atom) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        return self.text

    @cached_property
    def dim(self) -> Dim:
        return Dim((((self,), 1),))


class Variable(Atom):
    name: str

    @cached_property
    def variables(self) -> frozenset[Variable]:
        return frozenset((self,))


class Symbol(Variable):
    """A named size. Its `signed` twin, `int(name)`, is the same number before it is known to be a size.

    A signed one may hold a marker such as -1, unless it is a parameter that is meant as a size.
    """

    def __init__(self, name: str, signed: bool = False, is_size: bool = False) -> None:
        self.name, self.signed, self.may_be_marker = name, signed, signed and not is_size
        plain = (name.isidentifier() and name not in RESERVED_WORDS) or self.is_anonymous
        text = name if plain else json.dumps(name, ensure_ascii=False)
        self.text = self.key = f"int({text})" if signed else text
        self.interval = (-(2**63), 2**64 - 1) if signed else (0, MAX_SIZE)
        self.recipe = Symbol, name, signed, is_size

    @property
    def is_anonymous(self) -> bool:
        """Written `?`. As a dim of an input it is numbered: `?0`, `?1`."""
        return self.name[:1] == "?" and self.name[1:].lstrip("_").isdecimal()

    @property
    def is_fresh(self) -> bool:
        """A `?` that no input defines."""
        return self.is_anonymous and self.name[1] == "_"


class Axis(Symbol):
    """An unnamed dim as a report shows it: by the input and the axis that have it."""

    def __init__(self, input: str, axis: int) -> None:
        super().__init__(f"{input}.shape[{axis}]")
        self.text = self.name if input.isidentifier() else self.text
        self.recipe = Axis, input, axis


class Index(Variable):
    """A loop index, `$name`, in `[0, extent)`."""

    def __init__(self, name: str, extent: Size = MAX_SIZE) -> None:
        self.name = self.text = f"${name.lstrip('$')}"
        self.extent, self.recipe = extent, (Index, name, extent)
        self.key = f"{self.name}<{_key(extent)}>"
        self.interval = (0, max(interval(extent)[1] - 1, 0))


@dataclass(frozen=True, eq=False)
class Function:
    """`build` simplifies, and evaluates on integers. `operator` is the infix spelling, if there is one."""

    name: str
    build: Callable[..., Size]
    interval: Callable[..., Interval]
    operator: str | None = None


class Apply(Atom):
    def __init__(self, function: Function, *args: Size) -> None:
        self.function, self.args, self.recipe = function, args, (function.build, *args)
        self.key = f"{function.name}({','.join(map(_key, args))})"
        if len(self.key) > MAX_DIM_TEXT:
            raise UnsupportedError(f"a dim expression is longer than {MAX_DIM_TEXT} characters", code="limit")
        self.depth = 1 + max([atom.depth for arg in args for m, _ in terms(arg) for atom in m], default=0)
        if self.depth > MAX_DIM_DEPTH:
            message = f"a dim expression is nested too deeply: the limit is {MAX_DIM_DEPTH} levels"
            raise UnsupportedError(message, code="limit")
        if function.operator:
            parts = (_operand(arg, _PRECEDENCE[function.operator]) for arg in args)
            self.text = f"({function.operator.join(parts)})"
        else:
            self.text = f"{function.name}({','.join(map(str, args))})"
        self.interval = function.interval(*map(interval, args))
        self.variables = frozenset().union(*map(variables, args))


Monomial: TypeAlias = tuple[Atom, ...]
Terms: TypeAlias = tuple[tuple[Monomial, int], ...]


class Dim:
    """A size that is not known until the call.

    It supports `+ - * // %`. `==` compares normal forms; `<` and the like raise unless provable.
    """

    def __init__(self, terms: Terms) -> None:
        self.terms = terms

    @cached_property
    def key(self) -> str:
        return "+".join(
            [f"{c}*{m[0].key if len(m) == 1 else '*'.join([atom.key for atom in m])}" for m, c in self.terms]
        )

    @cached_property
    def atom(self) -> Atom | None:
        """The atom, if that is all this dim is."""
        (monomial, coefficient), *rest = self.terms
        return monomial[0] if not rest and coefficient == 1 and len(monomial) == 1 else None

    @cached_property
    def variables(self) -> frozenset[Variable]:
        return frozenset().union(*[atom.variables for monomial, _ in self.terms for atom in monomial])

    @cached_property
    def is_unknown(self) -> bool:
        return any(isinstance(v, Symbol) and v.is_fresh for v in self.variables)

    @cached_property
    def interval(self) -> Interval:
        low = high = 0
        for monomial, coefficient in self.terms:
            if len(monomial) == 1:
                first, last = monomial[0].interval[:: 1 if coefficient > 0 else -1]
                low, high = low + coefficient * first, high + coefficient * last
                continue
            term = (coefficient, coefficient)
            for atom in monomial:
                ends = [a * b for a in term for b in atom.interval]
                term = (min(ends), max(ends))
            low, high = low + term[0], high + term[1]
        return low, high

    @cached_property
    def text(self) -> str:
        if isinstance(self.atom, Apply) and self.atom.function.operator:
            return self.atom.text[1:-1]
        return spell_terms(self.terms, operator.attrgetter("text"))

    def __repr__(self) -> str:
        return self.text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dim) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles as the calls that make it. An unknown size comes back as a new one."""
        if self.is_unknown:
            return fresh, ()
        return _remade, ([([atom.recipe for atom in monomial], c) for monomial, c in self.terms],)

    def __add__(self, other: Size) -> Size:
        return _arithmetic(_add, self, other)

    def __mul__(self, other: Size) -> Size:
        return _arithmetic(_multiply, self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return _multiply(self, -1)

    def __abs__(self) -> Size:
        return maximum(self, -self)

    def __divmod__(self, other: Size) -> tuple[Size, Size]:
        return self // other, self % other

    def __sub__(self, other: Size) -> Size:
        return self + -other if isinstance(other, int | float | Dim | Integral) else NotImplemented

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        return _arithmetic(floordiv, self, other)

    def __rfloordiv__(self, other: Size) -> Size:
        return _arithmetic(floordiv, other, self)

    def __mod__(self, other: Size) -> Size:
        return _arithmetic(mod, self, other)

    def __rmod__(self, other: Size) -> Size:
        return _arithmetic(mod, other, self)

    def __truediv__(self, other: Any) -> Any:
        return _lifted(self) / other if isinstance(other, int | float | Dim) else NotImplemented

    def __rtruediv__(self, other: float) -> Any:
        return other / _lifted(self)

    def __pow__(self, exponent: float) -> Any:
        return (
            product([self] * exponent)
            if isinstance(exponent, int) and exponent >= 0
            else _lifted(self) ** exponent
        )

    def __ge__(self, other: Size) -> bool:
        return self._compare(">=", other)

    def __gt__(self, other: Size) -> bool:
        return self._compare(">", other)

    def __le__(self, other: Size) -> bool:
        return self._compare("<=", other)

    def __lt__(self, other: Size) -> bool:
        return self._compare("<", other)

    def _compare(self, sign: str, other: Any) -> bool:
        if isinstance(other, float):
            raise _undecidable(f"{self} {sign} {other}")
        if not isinstance(other, int | Dim | Integral):
            return cast(bool, NotImplemented)
        difference = self - (other if isinstance(other, Dim) else int(other))
        margin = (difference if ">" in sign else -difference) - ("=" not in sign)
        if nonnegative(margin) or nonnegative(-margin - 1):
            return nonnegative(margin)
        raise _undecidable(f"{self} {sign} {other}")

    def __bool__(self) -> bool:
        return nonnegative(-self - 1) or (self > 0) or (self < 0)

    def __int__(self) -> int:
        raise _undecidable(f"the value of {self}")

    def __float__(self) -> float:
        raise _undecidable(f"the value of {self}")


Size: TypeAlias = int | Dim
Shape: TypeAlias = tuple[Size, ...]
SIZE_TYPES = frozenset({int, Dim})

_fresh_numbers = itertools.count()


def symbol(name: str) -> Dim:
    return Symbol(name).dim


def fresh(signed: bool = False) -> Dim:
    """A size about which nothing is known, unequal to every other."""
    return Symbol(f"?_{next(_fresh_numbers)}", signed).dim


def is_unknown(size: Size) -> bool:
    return isinstance(size, Dim) and size.is_unknown


def variables(size: Size) -> frozenset[Variable]:
    return size.variables if isinstance(size, Dim) else frozenset()


def interval(size: Size) -> Interval:
    """The least and the greatest value that `size` can take, both inclusive."""
    return size.interval if isinstance(size, Dim) else (size, size)


def terms(size: Size) -> Terms:
    return size.terms if isinstance(size, Dim) else (((), size),) if size else ()


def atom_of(size: Size) -> Atom | None:
    return size.atom if isinstance(size, Dim) else None


def applied(size: Size, *functions: Function) -> Shape:
    """The arguments, if `size` is one of `functions` applied to them; otherwise empty."""
    atom = size.atom if isinstance(size, Dim) else None
    return atom.args if isinstance(atom, Apply) and atom.function in functions else ()


def applications(size: Size) -> Iterator[Apply]:
    """Every function application in `size`, outermost first."""
    for monomial, _ in terms(size):
        for atom in monomial:
            if isinstance(atom, Apply):
                yield atom
                for arg in atom.args:
                    yield from applications(arg)


def product(sizes: Iterable[Size]) -> Size:
    return reduce(operator.mul, sizes, 1)


def total(sizes: Iterable[Size]) -> Size:
    sizes = list(sizes)
    if Dim not in map(type, sizes):
        return sum(sizes)
    return from_terms(term for size in sizes for term in terms(size))


def from_terms(items: Iterable[tuple[Monomial, int]]) -> Size:
    # Text hashes quicker than atoms do.
    merged: dict[object, tuple[Monomial, int]] = {}
    for term in items:
        key = term[0][0].key if len(term[0]) == 1 else term[0]
        merged[key] = (term[0], merged[key][1] + term[1]) if key in merged else term
    return from_ordered(sorted([term for term in merged.values() if term[1]], key=_order))


def _order(term: tuple[Monomial, int]) -> tuple[Any, ...]:
    monomial = term[0]
    return (
        (-1, monomial[0].text) if len(monomial) == 1 else (-len(monomial), *[atom.text for atom in monomial])
    )


def rewrite(size: Size, replacement: Callable[[Atom], Size]) -> Size:
    """`size` with each of its outermost atoms replaced."""
    return total(c * product(map(replacement, monomial)) for monomial, c in terms(size))


def substitute(size: Size, values: Mapping[Any, Size]) -> Size:
    """Replace variables, given as themselves or by name. With all of them given, this evaluates."""
    if not (replaced := {v for v in variables(size) if v.name in values or v in values}):
        return size

    def replacement(atom: Atom) -> Size:
        if isinstance(atom, Apply):
            return atom.function.build(*(substitute(arg, values) for arg in atom.args))
        assert isinstance(atom, Variable)
        return values.get(atom, values.get(atom.name, atom.dim))

    kept, changed = partition(size, lambda atom: not replaced.isdisjoint(atom.variables))
    return kept + rewrite(changed, replacement)


def partition(size: Size, test: Callable[[Atom], bool]) -> tuple[Size, Size]:
    """The sum of the terms in which no atom passes the test, and that of the others."""
    parts: tuple[list[Any], list[Any]] = [], []
    for term in terms(size):
        parts[any(map(test, term[0]))].append(term)
    return from_ordered(parts[0]), from_ordered(parts[1])


def from_ordered(items: Sequence[tuple[Monomial, int]]) -> Size:
    """For some of the terms of one size, in their order."""
    return Dim(tuple(items)) if items and items[0][0] else sum(coefficient for _, coefficient in items)


def linear(size: Size, atom: Atom) -> tuple[Size, Size] | None:
    """`(a, b)` such that `size` is `a*atom + b` and neither holds the atom, if there are such."""
    rest, own = partition(
        size, lambda other: other.key == atom.key or (other.depth > 0 and atom in other.variables)
    )
    slope: list[tuple[Monomial, int]] = []
    for monomial, coefficient in terms(own):
        others = tuple(other for other in monomial if other != atom)
        if len(monomial) - len(others) > 1 or any(atom in other.variables for other in others):
            return None
        slope.append((others, coefficient))
    return from_terms(slope), rest


def spell_terms(items: Terms, spell_atom: Callable[[Atom], str], space: str = "") -> str:
    added: list[str] = []
    subtracted, times = [""], f"{space}*{space}"
    for monomial, coefficient in items:
        factors = times.join(map(spell_atom, monomial))
        if abs(coefficient) != 1 or not monomial:
            factors = f"{abs(coefficient)}{times}{factors}" if monomial else str(abs(coefficient))
        (added if coefficient > 0 else subtracted).append(factors)
    rest = f"{space}-{space}".join(subtracted)
    return f"{space}+{space}".join(added) + rest if added else rest.replace(f"{space}-{space}", "-", 1) or "0"


def _remade(items: Iterable[tuple[Iterable[tuple[Any, ...]], int]]) -> Size:
    def size(make: Callable[..., Any], *args: Any) -> Size:
        made = make(*args)
        return made.dim if isinstance(made, Atom) else cast(Size, made)

    return total(c * product(itertools.starmap(size, recipes)) for recipes, c in items)


def _key(size: Size) -> str:
    return size.key if isinstance(size, Dim) else str(size)


def _operand(size: Size, precedence: int) -> str:
    """`size` beside an operator, in parentheses unless it binds more tightly."""
    atom = atom_of(size)
    if isinstance(atom, Apply) and atom.function.operator:
        own = _PRECEDENCE[atom.function.operator]
    else:
        own = precedence + 1 if atom or (isinstance(size, int) and size >= 0) else _PRECEDENCE["+"]
    return str(size) if own > precedence else f"({size})"


def _lifted(dim: Dim) -> Any:
    if (graph := tracing.get()) is None:
        raise _undecidable(f"the value of {dim}")
    return graph.dim_as_float(dim)


def _arithmetic(operation: Callable[[Size, Size], Size], a: Any, b: Any) -> Size:
    if type(a) in SIZE_TYPES and type(b) in SIZE_TYPES:
        return operation(a, b)
    if isinstance(b, float) and operation in (_add, _multiply):
        return cast(Size, _lifted(a) + b if operation is _add else _lifted(a) * b)
    try:
        a, b = (x if isinstance(x, Dim) else operator.index(x) for x in (a, b))
    except TypeError:
        return cast(Size, NotImplemented)
    return operation(a, b)


def _add(a: Size, b: Size) -> Size:
    if isinstance(a, Dim) and isinstance(b, int):
        # The constant is the last term, so the order stands.
        *varying, (monomial, constant) = a.terms
        kept, b = (a.terms, b) if monomial else (tuple(varying), b + constant)
        return Dim((*kept, ((), b)) if b else kept)
    if isinstance(a, int) and isinstance(b, Dim):
        return _add(b, a)
    return from_terms(terms(a) + terms(b))


def _multiply(a: Size, b: Size) -> Size:
    if b == 1:
        return a
    if isinstance(a, Dim) and isinstance(b, int) and b in (0, -1):
        return Dim(tuple([(monomial, -c) for monomial, c in a.terms])) if b else 0
    if len(_key(a)) * len(terms(b)) + len(_key(b)) * len(terms(a)) > MAX_DIM_TEXT:
        raise UnsupportedError(f"a dim expression is longer than {MAX_DIM_TEXT} characters", code="limit")
    if isinstance(a, Dim) and isinstance(b, int):
        return Dim(tuple([(monomial, c * b) for monomial, c in a.terms]))
    return from_terms(
        (tuple(sorted(m + n, key=lambda atom: atom.text)), c * d) for m, c in terms(a) for n, d in terms(b)
    )


def _undecidable(question: str) -> VerifyError:
    hint = "compute with it as an array, or give the dim a fixed size"
    return VerifyError(f"{question} is not known until the call", code="symbolic-dim", hint=hint)


def nonnegative(size: Size) -> bool:
    """Whether `size >= 0` can be proved. False means "not proved", not "negative"."""
    return size >= 0 if isinstance(size, int) else _prove(size, 4)


@lru_cache(maxsize=1 << 14)
def _prove(size: Size, effort: int) -> bool:
    low, high = interval(size)
    if low >= 0 or high < 0 or effort == 0:
        return low >= 0
    atoms = {atom: None for monomial, _ in terms(size) for atom in monomial if not isinstance(atom, Symbol)}
    # A loop index has exact bounds, so replacing one loses nothing and costs no effort.
    for atom in sorted(atoms, key=lambda atom: not isinstance(atom, Index))[:6]:
        parts = linear(size, atom)
        if parts is None or (interval(parts[0])[0] < 0 < interval(parts[0])[1]):
            continue
        slope, rest = parts
        rising = interval(slope)[0] >= 0
        if isinstance(atom, Index):
            return _prove(rest if rising else rest + slope * (atom.extent - 1), effort)
        assert isinstance(atom, Apply)
        for cases in _relaxations(atom, slope, rest, rising):
            if all(_prove(case, effort - 1) for case in cases):
                return True
    return False


def _relaxations(atom: Apply, slope: Size, rest: Size, rising: bool) -> Iterator[Iterable[Size]]:
    """Sets of sizes such that `slope*atom + rest >= 0` follows when all of one set are nonnegative."""
    name, args = atom.function.name, atom.args
    if name == ("max" if rising else "min"):
        yield from ([slope * arg + rest] for arg in args)
    elif name in ("min", "max", "broadcast", "where"):
        yield (slope * arg + rest for arg in args[name == "where" :])
    elif name == "mod" and nonnegative(args[1]) and not rising:
        yield [slope * (args[1] - 1) + rest]
    elif name == "floordiv" and nonnegative(args[1]) and slope in (1, -1):
        a, b = args
        yield [a + b * rest if rising else b * (rest + 1) - 1 - a]
    elif name == "floordiv" and isinstance(args[1], int):
        yield [slope * (args[0] - (args[1] - 1) * rising) + args[1] * rest]
    yield [slope * atom.interval[not rising] + rest]


def _divide(a: Size, b: Size) -> tuple[Size, Size]:
    """Polynomial division: `(q, r)` with `a == q*b + r`, taking into `q` whatever divides."""
    if isinstance(b, int):
        parts = [(m, c // b if c % b == 0 or not m else 0, c) for m, c in terms(a)]
        return from_terms((m, q) for m, q, _ in parts), from_terms((m, c - q * b) for m, q, c in parts)
    leading, scale = b.terms[0]
    quotient: Size = 0
    for _ in range(2 * len(terms(a)) + 2):
        for monomial, coefficient in terms(a):
            if coefficient % scale == 0 and all(monomial.count(x) >= leading.count(x) for x in leading):
                left = list(monomial)
                for atom in leading:
                    left.remove(atom)
                part = from_terms([(tuple(left), coefficient // scale)])
                quotient, a = quotient + part, a - part * b
                break
        else:
            break
    return quotient, a


def exact_quotient(a: Size, b: Size) -> Size | None:
    """`a / b`, if `b` is provably a factor of `a`."""
    quotient, remainder = _divide(a, b) if b != 0 else (0, 1)
    return quotient if remainder == 0 else None


def _common_factor(remainder: Size, divisor: Size) -> tuple[Size, Size, Size] | None:
    """`(g, high, low)` with `remainder == g*high + low`, `0 <= low < g`, and `g` a factor of `divisor`."""
    for monomial, coefficient in terms(remainder):
        if not monomial:
            continue
        symbols = tuple(atom for atom in monomial if not any(isinstance(v, Index) for v in atom.variables))
        for factor in (from_terms([(symbols, abs(coefficient))]), abs(coefficient)):
            if (
                factor not in (1, divisor)
                and nonnegative(factor)
                and exact_quotient(divisor, factor) is not None
            ):
                high, low = _divide(remainder, factor)
                if nonnegative(low) and nonnegative(factor - 1 - low):
                    return factor, high, low
    return None


def _divmod(a: Size, b: Size) -> tuple[Size, Size]:
    if b == 0:
        return 0, a
    if isinstance(b, int) and b < 0:
        quotient, remainder = _divmod(-a, -b)
        return quotient, -remainder
    quotient, rest = _divide(a, b)
    if rest == 0 or (nonnegative(rest) and nonnegative(b - 1 - rest)):
        return quotient, rest
    if isinstance(b, Dim) and nonnegative(a) and not nonnegative(rest):
        quotient, rest = 0, a
    if common := _common_factor(rest, b):
        factor, high, low = common
        inner = _divmod(high, floordiv(b, factor))
        return quotient + inner[0], factor * inner[1] + low
    return quotient + _unnested_quotient(rest, b), Apply(MOD, rest, b).dim


def constant_term(size: Size) -> int:
    return dict(terms(size)).get((), 0)


def _unnested_quotient(a: Size, b: Size) -> Size:
    """Each strided layer of a network would otherwise nest once more: ((n+1)//2+1)//2 is (n+3)//4."""
    # An address keeps its form, from which strides and borders are read.
    offset = 0 if any(isinstance(v, Index) for v in variables(a)) else constant_term(a)
    inner = applied(a - offset, FLOORDIV)
    if inner and nonnegative(b) and nonnegative(inner[1] - bool(offset)):
        return floordiv(inner[0] + offset * inner[1], inner[1] * b)
    for function in (MIN, MAX) if isinstance(b, int) else ():
        parts = applied(a - offset, function)
        nests = any(inner.function is FLOORDIV for part in parts for inner in applications(part))
        if nests and not any(isinstance(v, Index) for v in variables(a)):
            return function.build(*(floordiv(part + offset, b) for part in parts))
    return Apply(FLOORDIV, a, b).dim


def floordiv(a: Size, b: Size) -> Size:
    """Rounds down. Dividing by 0 gives 0 rather than a trap; a rule that divides guards against it."""
    if isinstance(a, int) and isinstance(b, int):
        return a // b if b else 0
    return a if b == 1 else _divmod(a, b)[0]


def mod(a: Size, b: Size) -> Size:
    return (a % b if b else a) if isinstance(a, int) and isinstance(b, int) else _divmod(a, b)[1]


def ceildiv(a: Size, b: Size) -> Size:
    return floordiv(a + b - 1, b)


def _extreme(function: Function, sizes: Shape, beats: Callable[[Size, Size], bool]) -> Size:
    kept: list[Size] = []
    for size in (part for given in sizes for part in applied(given, function) or (given,)):
        if not any(beats(other, size) for other in kept):
            kept = [*(other for other in kept if not beats(size, other)), size]
    for size in kept if len(kept) > 1 else ():
        # Each layer of a deep network would otherwise nest once more: max(max(n-2,0)-2,0) is max(n-4,0).
        offset = constant_term(size)
        if parts := applied(size - offset, function):
            others = (other for other in kept if other is not size)
            return _extreme(function, (*others, *(part + offset for part in parts)), beats)
    kept.sort(key=lambda size: (isinstance(size, int), str(size)))
    return kept[0] if len(kept) == 1 else Apply(function, *kept).dim


def minimum(*sizes: Size) -> Size:
    return _extreme(MIN, sizes, lambda a, b: nonnegative(b - a))


def maximum(*sizes: Size) -> Size:
    return _extreme(MAX, sizes, lambda a, b: nonnegative(a - b))


def _quotient_interval(a: Interval, b: Interval) -> Interval:
    if b[0] < 0:
        most = max(map(abs, a))
        return -most, most
    ends = [x // max(y, 1) for x in a for y in b] + [0] * (b[0] == 0)
    return min(ends), max(ends)


def _remainder_interval(a: Interval, b: Interval) -> Interval:
    low, high = min(b[0] + 1, 0), max(b[1] - 1, 0)
    return (min(low, a[0]), max(high, a[1])) if b[0] <= 0 <= b[1] else (low, high)


FLOORDIV = Function("floordiv", floordiv, _quotient_interval, "//")
MOD = Function("mod", mod, _remainder_interval, "%")
MIN = Function("min", minimum, lambda *ranges: (min(r[0] for r in ranges), min(r[1] for r in ranges)))
MAX = Function("max", maximum, lambda *ranges: (max(r[0] for r in ranges), max(r[1] for r in ranges)))
