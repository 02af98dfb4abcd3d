"""Sorting and scattering, against NumPy and plain Python."""

import numpy as np
import pytest

import opc
from tests.batch import BF16, BOOL, DTYPES, FLOATS, Batch, extremes, sample


@pytest.mark.parametrize("symbolic", [False, True])
def test_sorting_is_stable_and_puts_nan_last(target, symbolic):
    b = Batch(symbolic)
    special = np.random.default_rng(0).permutation(np.tile(extremes(np.dtype(np.float32)), 3))
    for x in (
        sample((3, 70, 2), np.int8),
        sample((2, 0, 3)),
        sample((5, 9), BOOL),
        special,
        special.astype(BF16),
    ):
        keys, axis = x.astype(float), x.ndim // 2
        b.op("argsort", [x], np.argsort(keys, axis, kind="stable"), axis=axis)
        falling = np.lexsort((np.where(np.isnan(keys), 0, -keys), ~np.isnan(keys)), axis)
        b.op("argsort", [x], falling, axis=axis, descending=True)
        b.op("sort", [x], np.take_along_axis(x, falling, axis), axis=axis, descending=True)
    b.check(target, one_in=15 if symbolic else 4, turn=3)


def test_short_and_long_rows_of_every_type_sort_alike(target):
    b, rng = Batch(), np.random.default_rng(0)
    for dtype in DTYPES:
        values = np.concatenate([extremes(dtype), (rng.random(100) * 100).astype(dtype)])
        values = np.concatenate([values, -values]) if dtype in FLOATS else values
        for x in (rng.choice(values, (20, 30)), rng.choice(values, (2, 700)), np.ones((1, 200), dtype)):
            keys = x.astype(float) if dtype in FLOATS else x
            b.op("argsort", [x], np.argsort(keys, kind="stable"))
    b.check(target)


@pytest.mark.parametrize("symbolic", [False, True])
def test_scatter_applies_its_updates_in_order(target, symbolic):
    b = Batch(symbolic)
    i, j = np.array([[0], [2], [0], [-1]]), np.array([1, 1, 3], np.uint8)
    combine = {"set": lambda a, b: b, "sum": np.add, "prod": np.multiply, "max": np.maximum}
    for dtype, name, mode in [
        (np.float32, "set", "error"),
        (np.float16, "sum", "error"),
        (BOOL, "sum", "drop"),
        (np.int16, "prod", "clamp"),
        (np.float64, "max", "drop"),
    ]:
        x, updates = sample((3, 4, 300), dtype), sample((4, 3, 300), dtype, seed=1)
        expected = x.copy()
        for p, q in np.ndindex(4, 3):
            row = max(i[p, 0], 0) if mode == "clamp" else i[p, 0]
            if row >= 0 or mode != "drop":
                expected[row, j[q]] = combine[name](expected[row, j[q]], updates[p, q])
        result = b.g.scatter(b.input(x), b.input(updates), [b.input(i), b.input(j)], name, mode)
        b.expect(f"{name} {mode}", result, expected)
    b.check(target, one_in=5 if symbolic else 1, turn=1)


def test_a_scatter_of_no_rows_whose_width_is_symbolic(target):
    g, x = opc.Graph(), sample((2, 3), BOOL)
    inputs = g.input("x", "bool[2,n]"), g.input("rows", "bool[0,n]"), g.input("places", "i64[0]")
    g.output("y", g.scatter(*inputs, combiner="max"))
    np.testing.assert_array_equal(opc.compile(g.build(), target)(x, x[:0], np.zeros(0, int)), x, strict=True)


def test_scatter_drops_all_updates_of_an_empty_tensor():
    g = opc.Graph()
    g.output("y", g.scatter(g.input("x", "f32[n]"), 1.0, [np.array([1, -1, 3])], mode="drop"))
    run = opc.compile(g.build(), "interp")
    assert [run(np.zeros(n, np.float32)).tolist() for n in (0, 3)] == [[], [0, 1, 0]]


def test_scatter_refuses_a_bad_index(target):
    g = opc.Graph()
    g.output("y", g.scatter(g.input("x", "f32[3]"), 1.0, [g.input("i", "i64[n]")]))
    run = opc.compile(g.build(), target)
    assert run(np.zeros(3, np.float32), np.zeros(0, np.int64)).tolist() == [0, 0, 0]
    with pytest.raises(opc.VerifyError, match="out of range"):
        run(np.zeros(3, np.float32), np.array([3]))


@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted(side):
    b, special = Batch(), extremes(np.dtype(np.float32))
    for x, values in [
        (np.sort(np.tile(special, 2)), special),
        (np.sort(sample(16, np.int8)), sample((3, 9))),
    ]:
        for part in (x, x[:0]):
            b.op("searchsorted", [part, values], np.searchsorted(part, values, side), side=side)
    if side == "right":
        b.expect(
            "symbolic", b.g.searchsorted(b.input(x, symbolic=True), 2, side), np.searchsorted(x, 2, side)
        )
    b.check("interp")
