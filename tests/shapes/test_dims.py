"""Dim arithmetic against Python's integers."""

import operator
import pickle

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import opc
from opc.shapes import dims, logic
from opc.shapes.grammar import parse_dim

n, m = dims.symbol("n"), dims.symbol("m")
i, j = dims.Index("i", 6).dim, dims.Index("j", n).dim

# The same operation on dims and on plain integers.
OPERATIONS = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (dims.floordiv, operator.floordiv),
    (dims.mod, operator.mod),
    (dims.minimum, min),
    (dims.maximum, max),
    (logic.equal, operator.eq),
    (logic.less, operator.lt),
    (logic.any_of, lambda a, b: bool(a or b)),
    (lambda a, b: logic.where(logic.equal(a, 2), b, a), lambda a, b: b if a == 2 else a),
]
LEAVES = {"n": n, "m": m, "$i": i, "$j": j}
trees = st.recursive(
    st.sampled_from(sorted(LEAVES)) | st.integers(-4, 12),
    lambda inner: st.tuples(st.sampled_from(OPERATIONS), inner, inner),
    max_leaves=9,
)


def evaluate(tree, leaves, side):
    if isinstance(tree, tuple):
        return tree[0][side](evaluate(tree[1], leaves, side), evaluate(tree[2], leaves, side)) + 0
    return leaves.get(tree, tree)


@settings(max_examples=1500)
@given(trees, st.integers(1, 9), st.integers(0, 9), st.integers(0, 5), st.integers(0, 8))
def test_simplifying_keeps_the_value_and_bounds_hold(tree, n, m, i, j):
    values = {"n": n, "m": m, "$i": i, "$j": j % n}
    try:
        expected = evaluate(tree, values, 1)
    except ZeroDivisionError:
        assume(False)
    dim = evaluate(tree, LEAVES, 0)
    low, high = dims.interval(dim)
    assert dims.substitute(dim, values) == expected
    assert dims.substitute(parse_dim(str(dim)), values) == expected
    assert dims.substitute(pickle.loads(pickle.dumps(dim)), values) == expected
    assert low <= expected <= high
    assert not dims.nonnegative(dim - expected - 1)
    assert not dims.nonnegative(expected - 1 - dim)


@pytest.mark.parametrize(
    ("dim", "normal"),
    [
        ((n + 1) * (n - 1), "n*n-1"),
        (n + m - n, "m"),
        ((4 * n + 2) // 2, "2*n+1"),
        (n * m // m, "n"),
        (n // 2 // 3, "n//6"),
        ((6 * n + 7) % 3, "1"),
        (dims.minimum(n, n + 1), "n"),
        (dims.maximum(n - 1, 0, -n), "max(n-1,0)"),
        ((i * n + j) // n, "$i"),
        ((i * n + j) % n, "$j"),
        (logic.equal(2 * n, 1), "0"),
        (logic.broadcast(n, 1, n), "n"),
        (logic.broadcast(n, 8), "8"),
    ],
)
def test_normal_form(dim, normal):
    assert str(dim) == normal


@pytest.mark.parametrize(("a", "b", "common"), [(0, 1, 0), (1, 0, 0), (1, 5, 5), (5, 5, 5)])
def test_broadcast_is_not_max(a, b, common):
    assert dims.substitute(logic.broadcast(n, m), {"n": a, "m": b}) == common


def test_comparisons_never_guess():
    assert n + 1 > n
    assert not n < 0
    for question in (lambda: n > m, lambda: bool(n), lambda: int(n)):
        with pytest.raises(opc.VerifyError, match="not known until the call"):
            question()


def test_a_dim_pickles():
    assert pickle.loads(pickle.dumps(dims.maximum(n // 2, m))) == dims.maximum(n // 2, m)


def test_the_deepest_dim_pickles():
    dim, value = n, 7
    for _ in range(dims.MAX_DIM_DEPTH):
        dim, value = (dim * 3 + m) // 2, (value * 3 + 5) // 2
    assert dims.substitute(pickle.loads(pickle.dumps(dim)), {"n": 7, "m": 5}) == value


def test_a_runaway_expression_is_refused():
    with pytest.raises(opc.UnsupportedError, match="longer than"):
        dim = n
        for _ in range(40):
            dim = dim // m + dim % 7


def test_an_equality_is_simplified_as_its_text_would_be():
    assert str(parse_dim("5*max(n-1,0)!=0")) == str(parse_dim("max(n-1,0)!=0")) == "n>=2"
