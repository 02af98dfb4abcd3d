"""NumPy's value of a tensor, with how far a correct implementation may be from it.

Each op adds its own rounding, and passes on that of its operands: it is evaluated again at the ends of their
bounds. Where the answer then jumps, as `floor` does next to a whole number, no answer is the right one.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np

from tests.batch import BF16, FLOATS

MAX_ELEMENTS = 300_000
MAX_RANK = 6
MAX_RELATIVE_ERROR = 0.1
"""A wider bound would let a wrong answer pass."""
_DIRECTIONS = ((1, 1), (-1, -1), (1, -1), (-1, 1))


class NoAnswer(ValueError):
    """The step is invalid, too large, or has several right results that are far apart."""


def need(condition):
    if not condition:
        raise NoAnswer


@dataclass
class Bounded:
    array: np.ndarray
    error: np.ndarray | float = 0.0
    has_either_zero: bool = False

    def __post_init__(self):
        self.shape, self.dtype, self.ndim = self.array.shape, self.array.dtype, self.array.ndim
        self.is_float, self.is_exact = self.dtype in FLOATS, not np.any(self.error)

    @property
    def wide(self):
        return self.array.astype(np.float64) if self.is_float else self.array

    @property
    def is_certain(self):
        """Whether every bit is. The sign of a NaN never is."""
        return not self.is_float or (
            self.is_exact and not self.has_either_zero and not np.isnan(self.wide).any()
        )

    def moved(self, direction, extra=0.0):
        x, error = self.wide, self.error + extra
        if not self.is_float:
            return x
        is_signless = np.isnan(x) | ((x == 0) & self.has_either_zero)
        return np.where(error > 0, x + direction * error, np.where(is_signless, np.copysign(x, direction), x))

    def mismatch(self, actual):
        """How `actual` is wrong, or `None`."""
        if (actual.shape, actual.dtype) != (self.shape, self.dtype):
            return f"{actual.dtype}{actual.shape} is not {self.dtype}{self.shape}"
        if self.is_float:
            with np.errstate(all="ignore"):
                found, wanted = actual.astype(np.float64), self.wide
                good = _distance(found, wanted) <= self.error
                if not self.has_either_zero:
                    good &= (wanted != 0) | (self.error > 0) | (np.signbit(found) == np.signbit(wanted))
        else:
            good = actual == self.array
        if (bad := ~np.asarray(good)).any():
            bound = np.broadcast_to(self.error, self.shape)[bad][:3]
            places = f"{bad.sum()} of {bad.size}, at {np.argwhere(bad)[:3].tolist()}"
            return f"{places}: {actual[bad][:3]} is not {self.array[bad][:3]} within {bound}"
        return None


def _distance(a, b):
    gap = np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, abs(a - b))
    return np.where(np.isnan(gap), np.inf, gap)


def _finite(x):
    return np.where(np.isfinite(x), abs(x), 0)


def _is_whole(operands):
    return all(np.all(_finite(x) % 1 == 0) for x in operands)


@dataclass(frozen=True)
class Oracle:
    """`function` gets floats as f64. `rounding` is one of:

    - `once`: the result is correctly rounded;
    - `product`: so it is, unless an FMA skips the rounding;
    - `function`: within `ulps` of the result, or of `floor` if that is more;
    - `sum`: terms are combined in any order;
    - `statistic`: what the result is when the operands move by a rounding.
    """

    function: Callable
    rounding: str = "once"
    ulps: float = 4
    floor: float = 0
    typed: slice = field(default_factory=lambda: slice(None))
    """The operands that set the type of a float result."""
    jumps: bool = False
    """The ends of a bound say nothing of its inside, so the operands must be exact."""
    either_zero: bool = False
    finite_only: bool = False

    def __call__(self, operands, attributes, slack=1):
        """`slack` widens the bounds of elementary functions, for a target that has its own."""
        tensors = [x for x in operands if isinstance(x, Bounded)]
        floats = [x.wide for x in tensors if x.is_float]
        need(not self.jumps or all(x.is_exact for x in tensors))
        need(not self.finite_only or all(np.isfinite(x).all() for x in floats))
        if self.rounding in ("sum", "statistic"):
            need(all(_finite(x).max(initial=0) < 1e6 for x in floats))

        def evaluate(view):
            arrays = (view(k, x) if isinstance(x, Bounded) else x for k, x in enumerate(operands))
            return self.function(*arrays, **attributes)

        wide = np.asarray(evaluate(lambda _, x: x.wide))
        need(wide.size <= MAX_ELEMENTS and wide.ndim <= MAX_RANK)
        dtype = self._dtype(wide, operands, attributes)
        value = wide.astype(dtype)
        own = self._own_error(wide, value, floats, evaluate, slack) if dtype in FLOATS else 0.0
        moves = [] if all(x.is_certain for x in tensors) else _DIRECTIONS
        others = [evaluate(lambda k, x, d=d: x.moved(d[k % 2])) for d in moves]
        if dtype not in FLOATS:
            need(all(np.array_equal(other, value) for other in others))
            return Bounded(value)
        rounded, passed = value.astype(np.float64), np.zeros(value.shape)
        if self.rounding == "statistic" or (self.rounding == "sum" and not all(x.is_exact for x in tensors)):
            others += self._shaken(evaluate, dtype)
        others = [np.asarray(other).astype(dtype).astype(np.float64) for other in others]
        for other in others:
            passed = np.maximum(passed, _distance(other, rounded))
        if self.rounding in ("sum", "statistic"):
            passed = np.where(np.isfinite(rounded), 4 * passed.max(initial=0), passed)
        error = own + passed
        need(np.all(error <= MAX_RELATIVE_ERROR * (1 + _finite(rounded))))
        need(np.all((error == 0) | np.isfinite((abs(rounded) + error).astype(dtype))))
        flips = any(np.any((rounded == 0) & (np.signbit(o) != np.signbit(rounded))) for o in others)
        return Bounded(value, error, (self.either_zero or flips) and bool(np.any(rounded == 0)))

    def _dtype(self, wide, operands, attributes):
        if attributes.get("dtype"):
            return BF16 if attributes["dtype"] == "bfloat16" else np.dtype(attributes["dtype"])
        typed = [x for x in operands[self.typed] if isinstance(x, Bounded)]
        if wide.dtype not in FLOATS or not any(x.is_float for x in typed):
            return wide.dtype
        return np.result_type(*(x.dtype for x in typed))

    def _shaken(self, evaluate, dtype):
        rng = np.random.default_rng(0)
        step = 2 * np.finfo(np.float64 if dtype == np.float64 else np.float32).eps * (self.rounding != "sum")

        def shake(_, x):
            return x.moved(rng.choice([-1, 1], x.shape), step * _finite(x.wide)) if x.is_float else x.array

        return [evaluate(shake) for _ in range(3)]

    def _own_error(self, wide, value, floats, evaluate, slack):
        if self.rounding == "once":
            return 0.0
        info = ml_dtypes.finfo(value.dtype)
        eps, least, is_half = float(info.eps), float(info.smallest_subnormal), value.itemsize == 2
        wide, is_finite = wide.astype(np.float64), np.isfinite(value)
        size, ulps = _finite(wide), 2 if is_half else self.ulps * slack
        if self.rounding == "product":
            is_exact = (value == wide) if value.itemsize < 8 else _is_whole(floats) & (size < 2**53)
            need(np.all(is_finite | ~np.isfinite(wide)))
            return np.where(is_exact | ~is_finite, 0, eps * size + least)
        if self.rounding == "sum":
            size = np.asarray(evaluate(lambda _, x: _finite(x.wide) if x.is_float else x.array), np.float64)
            need(_finite(size).max(initial=0) < float(info.max) / 2)
            size, ulps = _finite(size), 2 if is_half else 64
            if self.ulps == 0 and _is_whole(floats) and size.max(initial=0) < 1 / eps:
                return 0.0
        if self.rounding == "statistic":
            size, ulps = np.maximum(size, size.max(initial=0)), 2 if is_half else 32 * slack
        floor = max(self.floor, slack > 1) * min(eps, 2**-23) / eps
        return np.where(is_finite, ulps * (eps * np.maximum(size, floor) + least), 0)
