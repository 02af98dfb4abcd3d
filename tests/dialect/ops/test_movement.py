"""Slicing, padding, joining and gathering against NumPy."""

import itertools

import jax
import numpy as np
import pytest

import opc
from tests.batch import DTYPES, INTEGERS, Batch, assert_same, counting, extremes

OPS = ["transpose", "reverse", "slice", "strided", "pad", "stack", "gather", "lookup", "take_along_axis"]


@pytest.fixture(params=[False, True], ids=["fixed", "symbolic"])
def b(request):
    return Batch(symbolic=request.param)


def test_every_type_is_moved_unchanged(target):
    b, picks = Batch(), np.array([1, -1, 0])
    for dtype in DTYPES:
        x = np.stack([extremes(dtype), extremes(dtype)[::-1]])
        operand = b.input(x)
        joined = b.g.concat([b.g.reverse(b.g.transpose(operand)), b.g.full([1, 2], 1, dtype)])
        b.expect(dtype, joined, np.concatenate([np.flip(x.T), np.ones((1, 2), dtype)]))
        b.expect(dtype, b.g.gather(operand, b.input(picks), 1), x[:, picks])
    b.check(target, one_in=3)


def test_transpose_reverse_and_stack(b, target):
    x = counting((2, 3, 4))
    for axes in [None, (0, 1, 2), (1, -1, 0), (0, 2, 1)]:
        b.op("transpose", [x], x.transpose(axes), axes=axes)
    for axes in [None, (), (-1,), (2, 0)]:
        b.op("reverse", [x], np.flip(x, axes), axes=axes)
    for axis in (0, 2, -1):
        b.op("stack", [x, -x.astype(np.int32)], np.stack([x, -x.astype(np.int32)], axis), axis=axis)
    for array in (counting(()), counting((2, 0))):
        b.op("transpose", [array], array.T)
        b.op("reverse", [array], np.flip(array))
        b.op("stack", [array, array], np.stack([array, array]))
    b.op("strided", [x], x[1:, 2::-2, 1:4:2], starts=[1, 2, 1], shape=[1, 2, 2], steps=[1, -2, 2])
    b.op("slice", [x], x[:1, :, -2::-1], starts=[-2, 0], stops=[None, 1], steps=[-1, 1], axes=[-1, 0])
    many = [counting(k % 3, start=k) for k in range(27)]
    b.op("concat", many, np.concatenate(many))
    b.check(target, one_in=1 + 2 * b.symbolic, turn=1)


BOUNDS = [None, -(2**63), -4, -1, 0, 1, 3, 2**63 - 1]


@pytest.mark.parametrize("step", [1, 2, -1, -3, 2**63 - 1, -(2**63)])
def test_slices_of_a_symbolic_dim(step):
    g, pairs = opc.Graph(), list(itertools.product(BOUNDS, repeat=2))
    x = g.input("x", "f32[n]")
    for k, (start, stop) in enumerate(pairs):
        g.output(f"y{k}", g.slice(x, [start], [stop], [step]))
    run = opc.compile(g.build(), "interp")
    for array in map(counting, (0, 1, 2, 4, 7)):
        for result, (start, stop) in zip(run(array), pairs):
            assert result.tolist() == array.tolist()[start:stop:step], (len(array), start, stop)


@pytest.mark.parametrize("step", [2, -1])
def test_slice_bounds_from_the_call(step, target):
    g = opc.Graph()
    g.output(
        "y", g.slice(g.input("x", "f32[n]"), g.input("start", "i64[1]"), g.input("stop", "i64[1]"), [step])
    )
    run = opc.compile(g.build(), target)
    for size, start, stop in itertools.product((0, 1, 5), BOUNDS[1:], BOUNDS[1:]):
        x = counting(size)
        assert run(x, np.array([start]), np.array([stop])).tolist() == x.tolist()[start:stop:step], (
            size,
            start,
            stop,
        )


def test_pad(b, target):
    x = counting((3, 4))
    for mode in ("constant", "edge", "reflect", "symmetric", "wrap"):
        b.op("pad", [x], np.pad(x, [(1, 0), (9, 2)], mode), low=[1, 9], high=[0, 2], mode=mode)
        b.op("pad", [x[:1]], np.pad(x[:1], [(2, 3), (0, 0)], mode), low=[2], high=[3], mode=mode, axes=[-2])
    for amounts in [[(1, 2, 1), (0, 0, 2)], [(-1, 1, 0), (2, -3, 1)], [(-4, 2, 0), (6, -5, 0)]]:
        low, high, interior = zip(*amounts)
        b.op(
            "pad", [x], jax.lax.pad(x, np.float32(7), amounts), low=low, high=high, interior=interior, value=7
        )
    b.op("pad", [x[:0]], np.full((3, 4), -np.inf, np.float32), low=[1, 0], high=[2, 0], value=-np.inf)
    b.op("pad", [x[0, 0]], x[0, 0], low=[], high=[])
    b.op("pad", [x > 4], np.pad(x > 4, 1), low=[1, 1], high=[1, 1])
    b.check(target, one_in=2 + 2 * b.symbolic)


def test_pad_amounts_from_the_call(target):
    g = opc.Graph()
    x, low, high = g.input("x", "f32[n]"), g.input("low", "i64[1]"), g.input("high", "i64[1]")
    g.output("y", g.pad(x, low, high, g.input("value", "f32[]")))
    run, value = opc.compile(g.build(), target), np.float32(-1)
    for size, low, high in itertools.product((0, 3), (-4, -1, 0, 2), (-2, 0, 5)):
        arguments = counting(size), np.array([low]), np.array([high]), value
        if size + low + high < 0:
            with pytest.raises(opc.VerifyError, match="cannot be negative"):
                run(*arguments)
        else:
            expected = [k + 1 if 0 <= k < size else -1 for k in range(-low, size + high)]
            assert run(*arguments).tolist() == expected


def test_gather(b, target):
    x, rows, columns = counting((3, 4, 5)), np.array([[2], [-3]]), np.array([0, -1, 3], np.int8)
    for axis, indices in itertools.product((0, -1), (rows, np.int32(-1), np.zeros((2, 0), int))):
        b.op("gather", [x, indices], np.take(x, indices, axis), axis=axis)
    b.op("gather", [x[:0], columns[:0]], x[:0])
    b.op("lookup", [x, rows, columns], x[rows, columns])
    order = np.argsort(-x % 7, 1)
    b.op("take_along_axis", [x, order], np.take_along_axis(x, order, 1), axis=1)
    b.op("take_along_axis", [x, -order[:1]], np.take_along_axis(x, -order[:1], -1))
    b.op("take_along_axis", [x[:1], order], np.take_along_axis(x[:1], order, 1), axis=1)
    b.check(target, one_in=2 + b.symbolic)


def test_clamped_indices_of_every_type(target):
    b, x = Batch(), counting(300)
    for indices in map(extremes, INTEGERS):
        expected = x[[min(max(index, 0), 299) for index in indices.tolist()]]
        b.op("gather", [x, indices], expected, mode="clamp")
        b.expect("constant", b.g.gather(b.input(x), indices, mode="clamp"), expected)
    b.op("gather", [x, np.array([-128, -1, 127], np.int8)], x[[-128, -1, 127]])
    b.check(target)


@pytest.mark.parametrize(
    ("dtype", "bad"), [("int64", [4, -5, 2**32, -(2**63), 2**63 - 1]), ("uint64", [4, 2**64 - 1])]
)
def test_a_bad_index_fails_the_call(dtype, bad, target):
    g = opc.Graph()
    g.output("y", g.gather(g.input("x", "f32[n,2]"), g.input("indices", f"{dtype}[k]"), name="embed"))
    run, x = opc.compile(g.build(), target), counting((4, 2))
    for index in bad:
        with pytest.raises(opc.VerifyError, match="index.*out of"):
            run(x, np.array([0] * 20 + [index], dtype))
    with pytest.raises(opc.VerifyError, match="empty dim"):
        run(x[:0], np.array([0], dtype))
    assert_same(run(x, np.array([3, 0], dtype)), x[[3, 0]])
