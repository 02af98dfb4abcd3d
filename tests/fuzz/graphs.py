"""Seeded random graphs over all ops. A graph is lines of Python, which run on NumPy or on an `opc.Graph`.

A dim is a number, or a tuple of its sizes in the successive calls, which makes it a symbol.
"""

import contextlib
import math
import random
import re
import warnings
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np

import opc
from opc.caching import cached_property
from opc.shapes import logic
from tests.batch import BF16, DTYPES, FLOATS, INTEGERS, extremes, normal, sample
from tests.fuzz.bounds import MAX_ELEMENTS, Bounded, need
from tests.fuzz.oracles import ORACLES, dtype_named
from tests.fuzz.steps import MAKERS, OPENINGS

CALLS = 3
SIZES = (1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 12, 16, 17, 33)
LARGE_SIZES = (1, 2, 3, 4, 7, 8, 12, 16, 17, 24, 32, 45, 64, 100, 129, 256, 300, 1024, 2051, 9000, 70_001)
NO_ANSWER = (ValueError, TypeError, IndexError, OverflowError, ZeroDivisionError)


def data(dtype, dims, kind, seed, call):
    dtype, shape = dtype_named(dtype), [dim if isinstance(dim, int) else dim[call] for dim in dims]
    need(np.prod(shape) <= MAX_ELEMENTS)
    array = (normal if kind == "normal" and dtype in FLOATS else sample)(shape, dtype, seed)
    if kind != "special":
        return array
    rng = np.random.default_rng(seed)
    values = extremes(dtype)
    if dtype in FLOATS and seed % 2:
        values = np.array([0.0, -0.0, np.inf, -np.inf, np.nan], dtype)
    is_special = rng.random(shape) < rng.choice([1, 0.3, 3 / (array.size + 1)])
    return np.where(is_special, values[rng.integers(len(values), size=shape)], array).astype(dtype)


class _NumPy:
    """Stands for the graph in one call."""

    def __init__(self, call, slack):
        self.call, self.slack = call, slack

    def given(self, *spec):
        return Bounded(data(*spec, self.call))

    constant = given

    def guard(self, x, size, least):
        need(size >= least)
        return x

    def check(self, condition):
        need(condition.array.all())
        return Bounded(np.array(True))

    def __getattr__(self, name):
        def apply(*operands, **attributes):
            if name in ("bitcast", "nextafter"):
                attributes["source"] = operands[0].dtype.name
            operands += (attributes.pop("updates"),) if "updates" in attributes else ()
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                result = ORACLES[name](operands, attributes, self.slack)
            return [result] if name in ("broadcast_arrays", "lu") else result

        return apply


class _Opc:
    """Adds one case to a graph that may hold others."""

    def __init__(self, graph, prefix):
        self.graph, self.prefix, self.specs = graph, prefix, []

    def given(self, *spec):
        dtype, dims = spec[:2]
        sizes = (str(d) if isinstance(d, int) else "_".join([self.prefix, *map(str, d)]) for d in dims)
        self.specs.append(spec)
        return self.graph.input(f"{self.prefix}x{len(self.specs)}", f"{dtype}[{','.join(sizes)}]")

    def constant(self, *spec):
        return self.graph.constant(data(*spec, 0))

    def guard(self, x, size, least):
        self.graph.require(logic.at_least(size, least), "it is too short")
        return x

    def __getattr__(self, name):
        return getattr(self.graph, name)


def _scope(g):
    return {"g": g, "inf": np.inf}


@dataclass(frozen=True)
class Case:
    seed: int
    lines: tuple[tuple[str, str], ...]
    """Each value's name and expression."""
    results: tuple[str, ...]
    calls: int = 1
    slack: int = 1

    def __str__(self):
        lines = (f"{name} = {expression}" for name, expression in self.lines)
        return "\n".join([f"# seed {self.seed}", *lines, f"return {', '.join(self.results)}"])

    @property
    def ops(self):
        return {op for _, expression in self.lines for op in re.findall(r"g\.(\w+)\(", expression)} - {
            "given"
        }

    def run(self, g):
        scope = _scope(g)
        for name, expression in self.lines:
            scope[name] = eval(expression, scope)
        return scope

    @cached_property
    def values(self):
        """For each call, NumPy's value of each name."""
        return [self.run(_NumPy(call, self.slack)) for call in range(self.calls)]

    def pruned(self):
        """Without the lines that no result needs."""
        needed, kept = set(self.results), []
        for name, expression in reversed(self.lines):
            if name in needed:
                needed.update(re.findall(r"\bv\d+", expression))
                kept.append((name, expression))
        return replace(self, lines=tuple(reversed(kept)))


class Model:
    """Several cases as one module, since each native build has a fixed cost."""

    def __init__(self, cases):
        self.cases, self.calls, self._specs = cases, max(case.calls for case in cases), []
        graph = opc.Graph()
        for number, case in enumerate(cases):
            scope = case.run(g := _Opc(graph, f"c{number}"))
            self._specs += g.specs
            for position, name in enumerate(case.results):
                graph.output(f"c{number}y{position}", scope[name])
        self.module = graph.build()

    def inputs(self, call):
        return [data(*spec, call) for spec in self._specs]

    def mismatches(self, call, results):
        """Each case that has a wrong result, with how."""
        results = results if isinstance(results, tuple | list) else [results]
        expected = [(case, name) for case in self.cases for name in case.results]
        for (case, name), result in zip(expected, results, strict=True):
            if problem := case.values[call % case.calls][name].mismatch(np.asarray(result)):
                yield case, f"{name} in call {call}: {problem}"


class Variable:
    """What a maker knows of a value, over all calls."""

    def __init__(self, name, values):
        self.name, self.dtype, self.ndim = name, values[0].dtype, values[0].ndim
        need(all(value.ndim == self.ndim for value in values))
        self.is_float, self.is_exact = values[0].is_float, all(value.is_exact for value in values)
        self.dims = [s[0] if len(set(s)) == 1 else s for s in zip(*(value.shape for value in values))]
        self.is_ever_empty = any(not value.array.size for value in values)

    def __str__(self):
        return self.name


def _broadcast_count(x, y):
    pairs = zip_longest(reversed(x.dims), reversed(y.dims), fillvalue=1)
    return math.prod(int(max(np.max(a), np.max(b))) for a, b in pairs)


class Draft:
    """A case that grows by lines which have an answer in every call."""

    def __init__(self, seed, slack, usual):
        self.dtypes = [*DTYPES, *[*[FLOATS[2]] * 6, FLOATS[0], INTEGERS[2]] * usual]
        self.rng, self.is_symbolic = random.Random(seed), seed % 2 == 1
        self.scopes = [_scope(_NumPy(call, slack)) for call in range(CALLS if self.is_symbolic else 1)]
        self.lines, self.variables, self.results = [], [], []
        self.has_specials, self.has_empties = self.flip(0.35), self.flip(0.3)

    def pick(self, *choices):
        return self.rng.choice(choices)

    def flip(self, chance=0.5):
        return self.rng.random() < chance

    def dtype(self):
        return self.pick(*self.dtypes)

    def dim(self, sizes=SIZES, later=(0, 1, 1, 2, 4, 6, 19)):
        first = 0 if self.has_empties and self.flip(0.08) else self.pick(*sizes)
        if not self.is_symbolic or self.flip(0.35):
            return first
        later = [size for size in later if size or self.has_empties]
        return (first, *(self.pick(*later) for _ in range(CALLS - 1)))

    def add(self, expression):
        name, values = f"v{len(self.lines)}", [eval(expression, scope) for scope in self.scopes]
        self.variables.append(Variable(name, values))
        self.lines.append((name, expression))
        for scope, value in zip(self.scopes, values):
            scope[name] = value
        return self.variables[-1]

    def given(self, dtype, dims, kind=None):
        kind = kind or self.pick("whole", "whole", "normal", *["special"] * 3 * self.has_specials)
        is_constant = all(isinstance(dim, int) for dim in dims) and self.flip(0.2)
        spec = f"{dtype.name!r}, {list(dims)}, {kind!r}, {self.rng.randrange(1000)}"
        return self.add(f"g.{'constant' if is_constant else 'given'}({spec})")

    def floating(self, x):
        return x if x.is_float else self.add(f"g.cast({x}, dtype={self.pick(*FLOATS, FLOATS[2]).name!r})")

    def integer(self, x):
        return self.add(f"g.cast({x}, dtype={self.pick(*INTEGERS).name!r})") if x.is_float else x

    def partner(self, x, mixed=False, widens=True):
        """A value that broadcasts with `x`: by choice an earlier one, so that it is shared."""

        def fits(y):
            pairs = zip(reversed(x.dims), reversed(y.dims))
            agree = all(a == b or b == 1 or (widens and a == 1) for a, b in pairs)
            return agree and (widens or y.ndim <= x.ndim) and _broadcast_count(x, y) <= MAX_ELEMENTS

        earlier = [y for y in self.variables if y.dtype == x.dtype and y is not x and fits(y)]
        if earlier and not mixed and self.flip(0.7):
            return self.pick(*earlier)
        # NumPy has no promotion rules of its own for bfloat16.
        dtype = self.pick(*(t for t in DTYPES if t != BF16)) if mixed and x.dtype != BF16 else x.dtype

        def narrowed(dim):
            is_mixed = isinstance(dim, tuple) and self.flip(0.15)
            return tuple(self.pick(size, 1) for size in dim) if is_mixed else self.pick(dim, dim, dim, 1)

        return self.given(
            dtype, [narrowed(dim) for dim in x.dims[self.pick(0, 0, self.rng.randint(0, x.ndim)) :]]
        )

    def attempt(self, maker, *operands):
        counts = len(self.lines), len(self.results)
        with contextlib.suppress(*NO_ANSWER):
            return self.add(maker(self, *operands))
        del self.lines[counts[0] :], self.variables[counts[0] :], self.results[counts[1] :]
        return None


def generate(seed, steps=8, slack=1, usual=1, is_large=False):
    """A case of up to `steps` steps. An odd seed has symbolic dims. `usual` favours f32, f16 and i32.

    A large case starts from enough elements for threads, blocks and split reductions.
    """
    d, made = Draft(seed, slack, usual), []
    first = d.attempt(d.pick(*OPENINGS)) if not is_large and d.flip(0.15) else None
    sizes, least, most = (LARGE_SIZES, 8000, 140_000) if is_large else (SIZES, 0, 3000)
    while not first:
        dims = [d.dim(sizes) for _ in range(d.pick(0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 4))]
        counts = [np.prod([np.broadcast_to(dim, CALLS)[call] for dim in dims]) for call in range(CALLS)]
        if least <= counts[0] and max(counts) < most:
            first = d.given(d.dtype(), dims)
    made, wanted = [first], d.rng.randint(1, steps)
    for _ in range(4 * wanted):
        if len(made) <= wanted and (value := d.attempt(d.pick(*MAKERS), d.pick(made[-1], *made[-3:]))):
            made.append(value)
    read = set(re.findall(r"\bv\d+", " ".join(expression for _, expression in d.lines)))
    results = [*d.results, *(x.name for x in made if x.name not in read or d.flip(0.1))]
    case = Case(seed, tuple(d.lines), tuple(results), len(d.scopes), slack).pruned()
    vars(case)["values"] = d.scopes
    return case
