"""One build of a kernel at many sizes: tails, empty tensors, and rows longer than the Unified Buffer."""

import itertools
from functools import partial

import numpy as np
import pytest

import opc
import opc.array_api as xp
from opc.targets.ascendc.target import SOCS

SIZES = (0, 1, 7, 33, 4099)
GRID = [shape for shape in itertools.product(SIZES, SIZES) if shape != (4099, 4099)]


def build(function, *types, **options):
    return opc.compile(opc.trace(partial(function, xp), *types), "ascendc", **options)


def whole_numbers(shape, dtype="float32"):
    return np.random.default_rng(0).integers(-4, 100, shape).astype(dtype)


def check(run, function, *arrays):
    shapes = str([array.shape for array in arrays])
    np.testing.assert_array_equal(run(*arrays), function(np, *arrays), shapes, strict=True)


@pytest.mark.parametrize("soc", SOCS)
def test_broadcast_of_any_axes_for_several_types(soc):
    def expand(xp, x, like):
        return xp.maximum(x, like)

    run = build(expand, "f32[a,b,c]", "f32[d,e,f]", soc=soc, dtypes="f16,f32,i8,u8")
    dtypes = itertools.cycle(["float16", "float32", "int8", "uint8", "int8"])
    for shape in [(0, 7, 1), (1, 1, 1), (7, 33, 3), (2, 3, 4099), (4099, 2, 16)]:
        for kept in itertools.product([False, True], repeat=3):
            dtype, own = next(dtypes), [size if keep else 1 for size, keep in zip(shape, kept)]
            check(run, expand, whole_numbers(own, dtype), whole_numbers(shape, dtype))


def test_passes_over_rows_of_any_length():
    def centred(xp, x):
        return x - xp.sum(x - xp.max(x, axis=1, keepdims=True), axis=1, keepdims=True)

    run = build(centred, "f32[n,m]")
    for shape in [*(shape for shape in GRID if shape[1]), (3, 100_003), (300, 64), (600, 24), (5, 2100)]:
        check(run, centred, whole_numbers(shape))


def test_sum_over_outer_and_inner_axes():
    def total(xp, x):
        return xp.sum(x, axis=(0, 2), dtype=xp.int32)

    run = build(total, "i8[a,b,c]", soc=SOCS[1])
    for shape in [*itertools.product((0, 1, 7, 33), repeat=3), (4099, 7, 1), (1, 4099, 7), (7, 2, 70_001)]:
        check(run, total, whole_numbers(shape, "int8"))


@pytest.mark.parametrize("soc", SOCS)
def test_concat_of_transposed_flipped_and_strided_parts(soc):
    def joined(xp, x, y):
        return xp.concat([x[::-1, ::3], y.T, x[:, 1:]], axis=1)

    run = build(joined, "f16[n,m]", "f16[k,n]", soc=soc)
    for (n, m), k in zip(GRID, itertools.cycle((7, 0, 33, 1))):
        check(run, joined, whole_numbers((n, m), "float16"), whole_numbers((k, n), "float16"))


@pytest.mark.parametrize("soc", SOCS)
def test_many_parts_that_start_within_one_tile(soc):
    def joined(xp, x, y):
        return xp.concat([(x, y)[int(k)] for k in "1001011011111000110"])

    run = build(joined, "f32[n,1]", "f32[m,1]", soc=soc)
    for n, m in (4, 3), (4, 1), (1, 4), (0, 7), (4099, 33):
        check(run, joined, whole_numbers((n, 1)), 100 + whole_numbers((m, 1)))


def test_results_with_rows_too_short_for_the_310p():
    """A border has such rows, and so have the ends and the mask of the windows that the AI CPU pools."""
    g = opc.Graph()
    x, wide = g.input("x", "f32[3,8]"), g.input("wide", "f64[n,16]")
    g.output("bordered", g.border(x, g.full((), 7, "f32"), [1, 1], [1, 1]))
    g.output("pooled", g.adaptive_avg_pool(wide, [2, 2]))
    run = opc.compile(g.build(), "ascendc", soc="ascend310p", fallback="aicpu")
    x, wide = whole_numbers((3, 8)), whole_numbers((2, 16), "float64")
    np.testing.assert_equal(run(x, wide), (np.pad(x, 1, constant_values=7), wide.reshape(2, 2, 8).mean(2)))


def test_addresses_with_division():
    def reshuffled(xp, x):
        return xp.tile(xp.reshape(x.T, (-1,))[1:], (2,))

    run = build(reshuffled, "u8[n,m]", soc=SOCS[1])
    for shape in [(1, 1), (1, 7), (7, 33), (33, 130)]:
        check(run, reshuffled, whole_numbers(shape, "uint8"))


def test_indices_pass_between_kernels():
    def spread(xp, x):
        best = xp.astype(xp.argmax(x, axis=1), xp.int32)
        return xp.concat([best[1:], best[::-1]])

    run = build(spread, "f32[n,m]")
    for shape in [(1, 1), (33, 7), (7, 4099)]:
        check(run, spread, whole_numbers(shape))


def test_rank_8_transpose():
    def turned(xp, x):
        return xp.permute_dims(x, (7, 2, 5, 0, 3, 6, 1, 4))

    run = build(turned, "i32[a,b,c,d,e,f,g,h]", soc=SOCS[1])
    for shape in [(2, 3, 1, 7, 2, 1, 3, 5), (1,) * 8, (2, 0, 1, 2, 2, 2, 2, 2), (1, 1, 33, 1, 1, 2, 1, 130)]:
        check(run, turned, whole_numbers(shape, "int32"))


@pytest.mark.parametrize(("width", "stride", "dilation"), [(20, 3, 1), (17, 1, 1), (18, 2, 3)])
def test_a_wide_transposed_convolution_needs_no_scatter(width, stride, dilation):
    x, w = np.arange(1, 10, dtype=np.float32), np.arange(width, dtype=np.float32) - 3
    g = opc.Graph()
    image, weight = g.input("x", "f32[1,1,9]"), g.constant(w[None, None])
    g.output("y", g.conv_transpose(image, weight, strides=[stride], dilations=[dilation]))
    spread = [
        np.kron(v, np.eye(1, step)[0])[: (len(v) - 1) * step + 1] for v, step in ((x, stride), (w, dilation))
    ]
    np.testing.assert_array_equal(
        opc.compile(g.build(), "ascendc")(x[None, None])[0, 0], np.convolve(*spread)
    )
