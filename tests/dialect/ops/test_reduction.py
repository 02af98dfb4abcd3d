"""Reductions, scans and normalisations against NumPy and SciPy."""

import itertools

import numpy as np
import pytest
import scipy.special

import opc
from tests.batch import BF16, BOOL, DTYPES, FLOATS, Batch, assert_same, extremes, normal, sample, thinned

STATISTICS = ["sum", "prod", "max", "min", "all", "any", "mean", "var", "std"]
POSITIONS = ["argmax", "argmin"]
SCANS = ["cumsum", "cumprod"]
OPS = [*STATISTICS, *POSITIONS, *SCANS, "reduce", "accumulate", "softmax", "log_softmax", "layer_norm"]
NEED_ELEMENTS = ("max", "min", *POSITIONS)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def numpy_result(name, x, **arguments):
    """Half types accumulate in f32."""
    is_half = x.dtype in (np.float16, BF16)
    result = np.asarray(getattr(np, name)(x.astype(np.float32) if is_half else x, **arguments))
    return result.astype(x.dtype) if is_half and result.dtype == np.float32 else result


def add(b, name, x, operand, axis, **options):
    axis_argument = {"axes" if name in STATISTICS else "axis": axis}
    b.expect(
        (name, x.dtype, x.shape, axis, options),
        b.g.apply(name, operand, **axis_argument, **options),
        numpy_result(name, x, axis=axis, **options),
        ulps=8 if name in ("mean", "var", "std") else 0,
        zero_signs=False,
    )


def test_every_type(target):
    """The rows are pairs of extreme values, so that the order of combining them does not matter."""
    b = Batch()
    for turn, dtype in enumerate(DTYPES):
        x, pairs = sample((3, 23), dtype), np.array(list(itertools.product(extremes(dtype), repeat=2)), dtype)
        operand, paired = b.input(x), b.input(pairs)
        for name in thinned([*STATISTICS, *POSITIONS, *SCANS], 2 if target == "interp" else 6, turn):
            add(b, name, x, operand, 0 if "prod" in name else 1)
            if name not in ("var", "std"):
                add(b, name, pairs, paired, 1)
    b.check(target)


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("shape", [(), (1,), (2, 3, 4), (2, 0, 3)], ids=str)
def test_every_choice_of_axes(shape, symbolic):
    b, x, rank = Batch(symbolic), sample(shape, np.float64), len(shape)
    operand = b.input(x)
    subsets = [
        axes for count in range(rank + 1) for axes in itertools.combinations(range(-1, rank - 1), count)
    ]
    for name in (*STATISTICS, *POSITIONS):
        choices = enumerate([None, *(subsets if name in STATISTICS else range(-rank, rank))])
        for k, axis in thinned(choices, 1 + 2 * (rank > 1), len(name) + symbolic):
            if name not in NEED_ELEMENTS or (np.sum(np.ones(shape), axis).all() and (x.size or axis != 1)):
                add(b, name, x, operand, axis, keepdims=k % 2 == 1)
    for name, axis in itertools.product(SCANS, range(-rank, rank)):
        add(b, name, x, operand, axis)
    b.check("interp")


def test_one_build_serves_all_sizes(target):
    g = opc.Graph()
    x = g.input("x", "f32[n,m]")
    cases = list(itertools.product(["sum", "mean", "any", "cumsum"], [0, 1]))
    for name, axis in cases:
        g.output(f"{name}{axis}", g.apply(name, x, axis))
    run = opc.compile(g.build(), target)
    for array in map(sample, itertools.product([0, 1, 35], repeat=2)):
        for result, (name, axis) in zip(run(array), cases):
            assert_same(result, numpy_result(name, array, axis=axis), ulps=2, zero_signs=False)


@pytest.mark.parametrize("name", NEED_ELEMENTS)
def test_a_call_with_no_elements_is_refused(name):
    g = opc.Graph()
    g.output("y", g.apply(name, g.input("x", "f32[n,m]"), 1))
    run = opc.compile(g.build(), "interp")
    assert run(sample((0, 2))).shape == (0,)
    with pytest.raises(opc.VerifyError, match=f"no {name} of no elements.*m = 0"):
        run(sample((2, 0)))


def test_options(target):
    b, x, byte = Batch(), normal((4, 5)), np.full(300, 100, np.int8)
    for name, correction in itertools.product(["var", "std"], [1, 0.5, 5, 9]):
        expected = getattr(np, name)(x, 1, ddof=correction)
        b.op(name, [x], expected, {"ulps": 8}, axes=1, correction=correction)
    for name, dtype in itertools.product(["sum", "cumsum"], [np.int8, np.float32, bool]):
        b.op(name, [byte], getattr(np, name)(byte, dtype=dtype), dtype=dtype)
    b.op("cumsum", [x], np.cumsum(x[:, ::-1], 1)[:, ::-1], {"ulps": 8}, axis=-1, reverse=True)
    b.op("sum", [np.ones(5000, np.float16)], np.float16(5000))
    b.op("mean", [np.full(5000, 60000, np.float16)], np.float16(60000))
    b.op("var", [np.array([1e4, 1e4 + 1], np.float32)], np.float32(0.25))
    b.check(target)


def test_the_primitives_keep_their_type(target):
    b = Batch()
    ufuncs = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}
    for (kind, ufunc), dtype in itertools.product(ufuncs.items(), [np.dtype(np.int8), BOOL]):
        x = np.stack([extremes(dtype), extremes(dtype)[::-1]])
        b.op("reduce", [x], ufunc.reduce(x, 1, dtype), kind=kind, axes=[1])
        b.op("accumulate", [x], ufunc.accumulate(x, 1, dtype), kind=kind, axis=1)
    x = np.array([1, 3, 2, np.nan, 5], np.float32)
    b.op("accumulate", [x], np.maximum.accumulate(x), kind="max")
    b.op("reduce", [x[:0]], np.float32(-np.inf), kind="max")
    b.check(target)


def test_normalisations(target):
    b = Batch(symbolic=True)
    for dtype in FLOATS:
        add_normalisations(b, dtype)
    b.check(target, one_in=4)


def add_normalisations(b, dtype):
    x = normal((3, 5, 21), dtype)
    special = np.array([[1e4, 1e4, -1e4], [-np.inf, 0, 0], [-np.inf] * 3, [np.nan, 0, 1]]).astype(dtype)
    for name, (array, axis) in itertools.product(["softmax", "log_softmax"], [(x, 1), (special, -1)]):
        expected = getattr(scipy.special, name)(array.astype(np.float64), axis).astype(dtype)
        b.op(name, [array], expected, {"ulps": 16 if dtype.itemsize > 2 else 1}, axis=axis)
    b.op("softmax", [x[:, :0, 0]], x[:, :0, 0])
    wide, weight, bias = x.astype(np.float64), normal((5, 21), dtype, 1), normal(21, dtype, 2)
    plain = (wide - wide.mean(-1, keepdims=True)) / np.sqrt(wide.var(-1, keepdims=True) + 1e-5)
    scaled = (wide - wide.mean((1, 2), keepdims=True)) / np.sqrt(wide.var((1, 2), keepdims=True) + 0.1)
    scaled = scaled * weight.astype(np.float64) + bias.astype(np.float64)
    tolerance = {"ulps": 2, "atol": 1e-14 if dtype == np.float64 else 2e-6}
    b.op("layer_norm", [x], plain.astype(dtype), tolerance)
    b.op("layer_norm", [x, weight, bias], scaled.astype(dtype), tolerance, axis=1, epsilon=0.1)
