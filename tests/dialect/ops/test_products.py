"""Matrix products against NumPy; convolution and pooling against plain loops."""

import itertools

import numpy as np
import pytest

from tests.batch import BF16, DTYPES, Batch, compiled_share, counting, extremes, normal, sample

OPS = ["matmul", "contract", "conv", "max_pool", "avg_pool", "windows"]
EXACT = {"zero_signs": False}


@pytest.fixture(params=[False, True], ids=["fixed", "symbolic"])
def b(request):
    return Batch(symbolic=request.param)


def test_matmul_shapes(b, target):
    pairs = [
        ((5,), (5,)), ((3, 5), (5,)), ((5,), (5, 19)), ((2, 3, 5), (5, 4)), ((5,), (2, 5, 4)),
        ((3, 5), (2, 5, 4)), ((2, 1, 3, 5), (4, 5, 2)), ((3, 0), (0, 4)), ((0, 5), (5, 4)), ((0,), (0,)),
    ]  # fmt: skip
    for left, right in pairs:
        x, y = sample(left), sample(right, seed=1)
        b.op("matmul", [x, y], x @ y, EXACT)
    x, y = sample((2, 3, 4, 5)), sample((2, 4, 5, 6), seed=1)
    b.op("contract", [x, y], np.einsum("bmij,bijn->bmn", x, y), EXACT, batch=1, inner=2)
    b.op("contract", [x[0, 0], y[0, 0, 0]], np.multiply.outer(x[0, 0], y[0, 0, 0]), EXACT, inner=0)
    b.check(target, one_in=1 + 2 * b.symbolic)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_matmul_types(target):
    b = Batch()
    for dtype in DTYPES:
        x, y = sample((3, 40), dtype), sample((40, 5), dtype, seed=1)
        b.op("matmul", [x, y], (x @ y).astype(dtype), EXACT)
    x, y = sample((3, 4), np.int32), sample((4, 2), np.float32)
    b.op("matmul", [x, y], x @ y, EXACT)
    b.op("matmul", [np.ones(1024, BF16)] * 2, np.array(1024, BF16))
    for x in map(extremes, map(np.dtype, ("int64", "float32"))):
        b.op("matmul", [x[:, None], x[None]], x[:, None] * x, EXACT)
    b.check(target)


def taps(place, window, strides, lows, dilations):
    """For each element of one window: its offset, and its position in the input without padding."""
    for offset in np.ndindex(*window):
        yield offset, tuple(np.multiply(place, strides) + np.multiply(offset, dilations) - lows)


def within(position, lows, highs):
    return all(low <= p < high for p, low, high in zip(position, lows, highs))


def convolve(x, weight, strides, padding, dilations, groups):
    (outputs, depth, *window), space = weight.shape, x.shape[2:]
    lows, highs = np.split(np.array(padding), 2)
    counts = (space + lows + highs - (np.array(window) - 1) * dilations - 1) // strides + 1
    y = np.zeros((len(x), outputs, *counts), x.dtype)
    for output, place in itertools.product(range(outputs), np.ndindex(*counts)):
        first = output // (outputs // groups) * depth
        for offset, position in taps(place, window, strides, lows, dilations):
            if within(position, 0 * lows, space):
                y[:, output, *place] += x[:, first : first + depth, *position] @ weight[output, :, *offset]
    return y


CONVOLUTIONS = [
    # input, weight, strides, padding, dilations, groups
    ((2, 3, 20), (4, 3, 3), [1], [0, 0], [1], 1),
    ((2, 3, 7, 8), (5, 3, 3, 2), [2, 1], [1, 0, 2, 3], [1, 2], 1),
    ((1, 4, 6, 6), (6, 2, 3, 3), [1, 3], [1, 1, 1, 1], [2, 1], 2),
    ((2, 3, 5, 5), (3, 1, 3, 3), [1, 1], [4, -1, 0, 1], [1, 1], 3),
    ((1, 2, 3, 4, 5), (2, 2, 1, 2, 3), [1, 2, 2], [0, 1, 1, 0, 1, 1], [1, 1, 1], 1),
    ((0, 2, 4), (3, 2, 4), [1], [0, 0], [1], 1),
    ((2, 0, 4), (3, 0, 2), [1], [0, 0], [1], 1),
]


def test_conv(b, target):
    for shape, filters, *options in compiled_share(CONVOLUTIONS, target, 7 if b.symbolic else 2):
        x, weight = sample(shape), sample(filters, seed=1)
        attributes = dict(zip(("strides", "padding", "dilations", "groups"), options))
        b.op("conv", [x, weight], convolve(x, weight, *options), EXACT, **attributes)
    for dtype in compiled_share([np.float16, np.int32], target, 3, 2 * b.symbolic):
        x, weight, bias = sample((1, 2, 5, 5), dtype), sample((3, 2, 3, 3), dtype, 1), counting(3, dtype)
        expected = convolve(x, weight, [2, 2], [1] * 4, [1, 1], 1) + bias[:, None, None]
        b.op("conv", [x, weight, bias], expected, EXACT, strides=2, padding=1)
    b.check(target)


def pool(x, combine, window, strides, padding, dilations, ceil_mode):
    """`combine` gets the elements of a window, and their count with the padding."""
    space, (lows, highs) = np.array(x.shape[2:]), np.split(np.array(padding), 2)
    slack = space + lows + highs - (np.array(window) - 1) * dilations - 1
    counts = (-(-slack // strides) if ceil_mode else slack // strides) + 1
    counts -= ceil_mode & ((counts - 1) * strides >= space + lows)
    y = np.zeros((*x.shape[:2], *counts), x.dtype)
    for place in np.ndindex(*counts):
        positions = [position for _, position in taps(place, window, strides, lows, dilations)]
        elements = np.array([x[..., *p] for p in positions if within(p, 0 * lows, space)])
        y[..., *place] = combine(elements, sum(within(p, -lows, space + highs) for p in positions))
    return y


POOLS = [
    # input, window, strides, padding, dilations, ceil_mode
    ((2, 3, 9), [3], [2], [1, 1], [1], False),
    ((1, 2, 7, 8), [3, 2], [2, 3], [1, 0, 1, 1], [1, 2], False),
    ((1, 2, 6, 5), [3, 2], [2, 2], [1, 1, 1, 1], [1, 1], True),
    ((1, 2, 2), [3], [2], [0, 0], [1], True),
    ((0, 2, 4), [2], [1], [0, 0], [1], False),
]


def test_pools(b, target):
    for shape, *options in compiled_share(POOLS, target, 5 if b.symbolic else 1):
        x, close = normal(shape), {"atol": 1e-6}
        attributes = dict(zip(("window", "strides", "padding", "dilations", "ceil_mode"), options))
        b.op("max_pool", [x], pool(x, lambda xs, _: xs.max(0), *options), **attributes)
        b.op("avg_pool", [x], pool(x, lambda xs, _: xs.mean(0), *options), close, **attributes)
        expected = pool(x, lambda xs, count: xs.sum(0) / count, *options)
        b.op("avg_pool", [x], expected, close, count_include_pad=True, **attributes)
    for dtype in map(np.dtype, ("float16", "int8", "uint64", "bool")):
        x = extremes(dtype)[None, None]
        expected = pool(x, lambda xs, _: xs.max(0), [2], [2], [1, 1], [1], False)
        b.op("max_pool", [x], expected, EXACT, window=2, padding=1)
    b.check(target, one_in=2)


def test_windows(b, target):
    x = counting((2, 6, 9))
    view = np.lib.stride_tricks.sliding_window_view(x, (2, 5), (1, 2))
    b.op("windows", [x], view[:, ::3, :, :, ::2], window=[2, 3], strides=[3, 1], dilations=[1, 2])
    b.op("windows", [x], np.zeros((2, 6, 0, 11), np.float32), window=[11])
    b.check(target)
