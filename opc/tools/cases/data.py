"""A tensor as a case describes it, and its elements."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from opc.errors import Location, ParseError, UnsupportedError
from opc.shapes.dtypes import Array, DType, convert

MAX_ELEMENTS = 1 << 30
_Draw = Callable[[np.random.Generator, float, float, int], Array]


def _after_uniform(function: Callable[[Array], Array]) -> _Draw:
    return lambda g, low, high, count: function(g.uniform(low, high, count))


def _softmax(x: Array) -> Array:
    powers: Array = np.exp(x - x.max(initial=-np.inf))
    return powers / float(powers.sum() or 1)


DISTRIBUTIONS: dict[str, _Draw] = {
    "uniform": _after_uniform(lambda x: x),
    # For the next three, the vendor's two numbers are the distribution's parameters, and no range.
    "normal": lambda g, mean, spread, count: g.normal(mean, abs(spread), count),
    "laplace": lambda g, mean, spread, count: g.laplace(mean, abs(spread), count),
    "beta": lambda g, a, b, count: g.beta(abs(a) or 1e-4, abs(b) or 1e-4, count),
    "triangular": lambda g, low, high, count: low + (high - low) * g.triangular(0, g.uniform(), 1, count),
    "relu": _after_uniform(lambda x: np.maximum(x, 0)),
    "sigmoid": _after_uniform(lambda x: 0.5 + 0.5 * np.tanh(x / 2)),
    "softmax": _after_uniform(_softmax),
    "tanh": _after_uniform(np.tanh),
}


@dataclass(frozen=True)
class Description:
    """`word` is the type as the file spells it. Without a `dtype`, an optional tensor is left out. `value` is
    numbers, the path of a raw file, or `None` for random ones."""

    name: str
    format: str
    word: str
    dtype: DType | None
    shape: tuple[int, ...]
    distribution: str
    range: tuple[float, float]
    value: Any

    @staticmethod
    def fits(declared: Sequence[int], actual: Sequence[int]) -> bool:
        """-1 is any size, and [-2] any shape. `[]` and `[1]` are both a scalar."""
        declared, actual = list(declared) or [1], list(actual) or [1]
        agree = len(declared) == len(actual) and all(d in (-1, a) for d, a in zip(declared, actual))
        return agree or declared == [-2]

    def problem_with_value(self) -> str | None:
        if self.value is None or isinstance(self.value, Path) or self.dtype is None:
            return None
        try:
            self._literal(self.dtype)
        except (ValueError, OverflowError) as error:
            return f"'value' is not a {self.word} tensor of shape {list(self.shape)}: {error}"
        return None

    def _literal(self, dtype: DType) -> Array:
        items = np.array(self.value, object)
        if items.ndim > 1 and items.shape != self.shape:
            raise ValueError(f"its shape is {list(items.shape)}")
        numbers = items.reshape(-1).tolist()
        if not all(isinstance(number, int | float) for number in numbers):
            raise ValueError("it holds what is not a number, or rows of different lengths")
        if len(numbers) != math.prod(self.shape):
            raise ValueError(f"it has {len(numbers)} elements")
        if dtype.is_float:
            return convert(np.array(numbers, np.float64), dtype).reshape(self.shape)
        low, high = dtype.limits
        for number in numbers:
            if not low <= number <= high or number != int(number):
                raise ValueError(f"the type cannot hold {number}")
        return np.array([int(number) for number in numbers], dtype.dtype).reshape(self.shape)

    def elements(self, generator: np.random.Generator) -> Array | None:
        count = math.prod(self.shape)
        if self.dtype is None:
            return None
        if math.prod(size or 1 for size in self.shape) > MAX_ELEMENTS:
            raise UnsupportedError(
                f"the shape {list(self.shape)} is above the limit of 2^30 elements", code="limit"
            )
        if isinstance(self.value, Path):
            return _read(self.value, self.dtype, count).reshape(self.shape)
        if self.value is not None:
            return self._literal(self.dtype)
        if self.dtype.is_bool:
            return generator.integers(0, 2, count).astype(bool).reshape(self.shape)
        with np.errstate(all="ignore"):
            numbers = DISTRIBUTIONS[self.distribution](generator, *self.range, count)
        return convert(numbers, self.dtype).reshape(self.shape)


def _read(path: Path, dtype: DType, count: int) -> Array:
    try:
        if (size := path.stat().st_size) == count * dtype.itemsize:
            return np.frombuffer(path.read_bytes() if size else b"", dtype.dtype)
        problem = f"it has {size} bytes, and {count} elements of {dtype} need {count * dtype.itemsize}"
    except OSError as error:
        problem = f"cannot read the file: {error.strerror}"
    raise ParseError(problem, code="file", location=Location(str(path)))
