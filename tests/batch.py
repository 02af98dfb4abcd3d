"""Many small cases in one graph, since each C++ build has a fixed cost."""

import os

import ml_dtypes
import numpy as np

import opc

BF16 = np.dtype(ml_dtypes.bfloat16)
SIGNED = [np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)]
UNSIGNED = [np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)]
INTEGERS = SIGNED + UNSIGNED
FLOATS = [np.dtype(np.float16), BF16, np.dtype(np.float32), np.dtype(np.float64)]
BOOL = np.dtype(bool)
NUMBERS = INTEGERS + FLOATS
DTYPES = [BOOL, *NUMBERS]


def thinned(cases, one_in, turn=0):
    """Every `one_in`-th case, a different share for each `turn`. With OPC_TEST_ALL=1, all of them."""
    cases = list(cases)
    return cases if os.environ.get("OPC_TEST_ALL") else cases[turn % one_in :: one_in]


def compiled_share(cases, target, one_in, turn=0):
    """All cases for the interpreter, and a share of them for a target that takes time to compile."""
    return list(cases) if target == "interp" else thinned(cases, one_in, turn)


def sample(shape, dtype=np.float32, seed=0):
    """Small whole numbers, so that sums and products are exact in any order."""
    numbers = np.random.default_rng(seed).integers(-4, 5, shape)
    return np.asarray(numbers > 0 if dtype == BOOL else abs(numbers) if dtype in UNSIGNED else numbers, dtype)


def normal(shape, dtype=np.float32, seed=0):
    return np.asarray(np.random.default_rng(seed).standard_normal(shape)).astype(dtype)


def counting(shape, dtype=np.float32, start=1):
    return np.arange(start, start + np.prod(shape, dtype=int)).reshape(shape).astype(dtype)


def extremes(dtype):
    """The values of a type at which implementations go wrong, and a few ordinary ones."""
    if dtype == BOOL:
        return np.array([False, True])
    if dtype in INTEGERS:
        low, high, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, 8 * dtype.itemsize
        values = {low, low + 1, -7, -2, -1, 0, 1, 2, 3, 7, bits - 1, bits, bits + 1, high - 1, high}
        return np.array(sorted(value for value in values if value >= low), dtype)
    info = ml_dtypes.finfo(dtype)
    magnitudes = [
        0,
        info.smallest_subnormal,
        info.tiny,
        0.1,
        0.5,
        1,
        1.5,
        2,
        2.5,
        3,
        20,
        300,
        info.max,
        np.inf,
    ]
    return np.array([*map(float, magnitudes), *(-float(m) for m in magnitudes), np.nan]).astype(dtype)


def mismatch(actual, expected, ulps=0, atol=0, zero_signs=True):
    """How two arrays differ, or `None`. Infinities, NaN and the signs of zeros must be the same."""
    expected = np.asarray(expected)
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return f"{actual.dtype}{actual.shape} is not {expected.dtype}{expected.shape}"
    if expected.dtype in FLOATS:
        info = ml_dtypes.finfo(expected.dtype)
        with np.errstate(all="ignore"):
            a, e = actual.astype(np.float64), expected.astype(np.float64)
            bound = ulps * np.maximum(abs(e) * float(info.eps), float(info.smallest_subnormal)) + atol
            good = (a == e) | (np.isnan(a) & np.isnan(e)) | (np.isfinite(e) & (abs(a - e) <= bound))
        if zero_signs and not atol:
            good &= (a != 0) | (e != 0) | (np.signbit(a) == np.signbit(e))
    else:
        good = np.asarray(actual == expected)
    if good.all():
        return None
    return f"at {np.argwhere(~good)[:4].tolist()}: {actual[~good][:4]} is not {expected[~good][:4]}"


def assert_same(actual, expected, **tolerance):
    assert (problem := mismatch(actual, expected, **tolerance)) is None, problem


class Batch:
    """With `symbolic`, each input's dims are symbols: one name for each size."""

    def __init__(self, symbolic=False):
        self.g, self.symbolic = opc.Graph(), symbolic
        self.arrays, self.expectations = [], []

    def input(self, array, symbolic=None):
        array = np.asarray(array)
        symbolic = self.symbolic if symbolic is None else symbolic
        sizes = ",".join(f"n{size}" if symbolic else str(size) for size in array.shape)
        self.arrays.append(array)
        return self.g.input(f"x{len(self.arrays)}", f"{array.dtype.name}[{sizes}]")

    def expect(self, label, result, expected, **tolerance):
        self.expectations.append((label, result, expected, tolerance))

    def op(self, name, arrays, expected, tolerance=None, **attributes):
        label = f"{name}({', '.join(f'{a.dtype}{a.shape}' for a in arrays)}, {attributes})"
        result = self.g.apply(name, *map(self.input, arrays), **attributes)
        self.expect(label, result, expected, **(tolerance or {}))

    def check(self, target, one_in=1, turn=0):
        """`one_in` and `turn` are those of `compiled_share`."""
        expectations = compiled_share(self.expectations, target, one_in, turn)
        for number, (_, result, _, _) in enumerate(expectations):
            self.g.output(f"y{number}", result)
        results = opc.compile(self.g.build(), target)(*self.arrays)
        results = results if isinstance(results, tuple) else (results,)
        problems = [
            f"{label}: {problem}"
            for result, (label, _, expected, tolerance) in zip(results, expectations, strict=True)
            if (problem := mismatch(result, expected, **tolerance))
        ]
        assert not problems, "\n".join(problems)
