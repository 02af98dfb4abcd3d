"""Every op's gradient against finite differences in f64, once and twice, with fixed and symbolic dims."""

from functools import partial

import numpy as np
import pytest

import opc
from opc.dialect.definition import definitions
from tests.batch import thinned

STEP = 1e-6
ROWS, COLUMNS = np.array([[2], [-1], [0]]), np.array([1, 1, 3])
UNARY = """
    abs acos asin asinh atan atanh cbrt ceil cos cosh elu erf erfc erfinv exp expm1 floor gelu hard_sigmoid
    hard_swish log1p mish negative positive reciprocal relu round sigmoid sign silu sin sinh softplus softsign
    erfcx i0e i1e square tan tanh trunc
"""
OF_POSITIVES = "acosh digamma lgamma log log10 log2 rsqrt sqrt"
BINARY = """
    add atan2 copysign divide floor_divide floored_quotient fmod hypot logaddexp maximum minimum multiply
    nextafter remainder subtract
"""
WITHOUT_GRADIENT = """
    all any argmax argmax_pool argmin argsort bitwise_and bitwise_invert bitwise_left_shift bitwise_or
    bitwise_right_shift bitwise_xor check constant equal greater greater_equal guard iota isfinite isinf
    isnan less less_equal logical_and logical_not logical_or logical_xor not_equal order quotient
    searchsorted shape_of signbit adaptive_argmax_pool arg_accumulate argmedian
    non_max_suppression
    donate draw keep nonzero random_bits random_normal random_uniform read_size while_loop write_back
"""
# test_functions.py has these: one has no slope that differences could see, and one is refused.
TESTED_APART = "arange stop_gradient"


def case(name, /, *shapes, shift=0.0, **arguments):
    """An op on inputs of these shapes, with elements between -0.9 and 0.9, plus `shift`."""
    return name, shapes, shift, lambda g, *xs: g.apply(name, *xs, **arguments)


def custom(name, function, *shapes, shift=0.0):
    return name, shapes, shift, function


def elementwise():
    for turn, name in enumerate([*UNARY.split(), *OF_POSITIVES.split()]):
        for shape in [(2, 3), *thinned([(), (0, 3)], 2, turn)]:
            yield case(name, shape, shift=2.0 * (name in OF_POSITIVES.split()))
    for turn, name in enumerate([*BINARY.split(), "pow", "power"]):
        for shapes in [((2, 1, 3), (4, 1)), *thinned([((), ()), ((0, 3), (3,)), ((3,), ())], 3, turn)]:
            yield case(name, *shapes, shift=2.0 * name.startswith("pow"))
    yield case("zeta", (3,), (3,), shift=3.0)
    yield custom("polygamma", lambda g, x: g.polygamma(1, x), (3,), shift=2.0)
    for exponent in (0, 2, -1, 5):
        yield case("pow", (4,), y=exponent)
    yield case("gelu", (4,), approximate=True)
    yield case("clip", (3, 4), (4,), max=0.5)
    yield case("leaky_relu", (3, 4), (4,))
    yield case("cast", (3,), dtype="f64")
    yield case("cast_like", (3,), (2,))
    yield case("bitcast", (3,), dtype="f64")
    yield custom("where", lambda g, x, y: g.where(x > y, x * x, y), (3, 1), (4,))
    yield custom("multiply", lambda g, x: x * x / x.shape[0], (3,))


def reductions():
    for name in ("sum", "prod", "max", "min", "mean", "var", "std", "logsumexp"):
        yield case(name, (2, 3, 4), axes=(2, 0), keepdims=len(name) == 3)
        yield case(name, (0, 3), axes=1)
        if name != "std":
            yield case(name, ())
    for name in ("sum", "prod"):
        yield case(name, (3, 0), axes=1)
    for kind in ("sum", "prod", "max", "min"):
        yield case("reduce", (3, 4), kind=kind, axes=[0])
        yield case("accumulate", (2, 5), kind=kind, axis=-1)
    for name in ("cumsum", "cumprod", "softmax", "log_softmax", "sort"):
        yield case(name, (4, 3), axis=0)
        yield case(name, (2, 0), axis=1)
    yield case("cumsum", (4,), reverse=True)
    yield case("sort", (2, 5), descending=True)
    yield case("layer_norm", (2, 3, 4), (3, 4), (4,), axis=1)
    yield case("layer_norm", (0, 4), (4,))
    yield custom("layer_norm", lambda g, x, b, e: g.layer_norm(x, bias=b, epsilon=e), (3, 4), (), (), shift=1)
    yield case("rms_norm", (3, 4), (4,))
    yield case("batch_norm", (2, 3, 4), (3,), (3,), (3,), (3,), shift=2)
    yield case("group_norm", (2, 4, 3), groups=2)
    yield case("instance_norm", (2, 3, 4), (3,), (3,))


def movements():
    for shape, target in [((3, 1), (2, 3, 4)), ((), (2, 3)), ((3, 1), (3, 0)), ((1, 2), (0, 4, 2)), ((), ())]:
        yield case("expand", shape, shape=target)
    yield case("expand", (3, 1), shape=(2, -1, 4), convention="paddle")
    yield case("expand", (3, 1), shape=(2, 1, 4), convention="onnx")
    yield case("broadcast_to", (1, 4), shape=(3, 4))
    yield case("broadcast_arrays", (3, 1), (4,), ())
    yield case("tile", (2, 3), repeats=(2, 1, 2))
    yield case("reshape", (2, 3, 4), shape=(4, -1))
    yield case("squeeze", (3, 1), axes=1)
    yield case("unsqueeze", (), axes=0)
    yield case("transpose", (2, 3, 4), axes=(1, 2, 0))
    yield case("reverse", (2, 3), axes=1)
    for bounds in [(1, None, 2), (None, 1, -2), (4, 2, 1), (9, None, 3), (-9, None, -1), (-2, None, 1)]:
        arguments = dict(zip(("starts", "stops", "steps"), ([bound] for bound in bounds)), axes=[1])
        yield case("slice", (2, 6), **arguments)
    yield case("strided", (3, 5), starts=(2, 1), shape=(2, 2), steps=(-1, 3))
    yield custom("update_slice", lambda g, x, y: g.update_slice(x, [4], [0], [-2], updates=y), (6, 3), (3,))
    yield case("concat", (2, 3), (2, 0), (2, 4), axis=-1)
    yield custom("concat", lambda g, x: g.concat([x, x * x, x]), (2,))
    yield case("stack", (), ())
    for mode in ("constant", "edge", "reflect", "symmetric", "wrap"):
        yield case("pad", (3, 4), low=(2, -1), high=(0, 5), mode=mode)
    yield custom("pad", lambda g, x, value: g.pad(x, [1], [2], value, interior=[2]), (3,), ())
    yield custom("full", lambda g, value: g.full([2, 3], value), (1,))
    yield case("linspace", (), (), steps=5)
    yield custom("logspace", lambda g, a, b, c: g.logspace(a, b, 4, base=c), (1,), (), (), shift=2)


def lookups():
    yield case("gather", (3, 4), indices=ROWS, axis=1)
    yield case("gather", (3, 4), indices=ROWS * 5, mode="clamp")
    yield case("gather", (3, 4), indices=ROWS[:0])
    yield case("lookup", (3, 4, 2), indices=[ROWS, COLUMNS])
    yield case("take_along_axis", (3, 4), indices=ROWS)
    for combiner in ("set", "sum", "prod", "max", "min"):
        yield case("scatter", (3, 4), (3, 3), indices=[ROWS, COLUMNS], combiner=combiner)
        yield case("scatter", (3, 2), (), indices=[COLUMNS], combiner=combiner, mode="drop")
    yield custom("scatter_rows", lambda g, x, rows: g.scatter_rows(x, COLUMNS, rows), (4, 2), (3, 2))


def products():
    for shapes in [((3,), (3,)), ((2, 3, 4), (4, 5)), ((2, 1, 3, 4), (5, 4, 2)), ((4,), (2, 4, 3))]:
        yield case("matmul", *shapes)
    yield case("matmul", (3, 0), (0, 2))
    yield case("matmul", (0, 3), (3, 2))
    yield case("contract", (2, 3, 4, 5), (2, 4, 5, 3, 2), batch=1, inner=2)
    yield case("contract", (), (3,), inner=0)
    yield case("einsum", (2, 3, 3), (3, 4), equation="bii,ij->jb")
    yield case("windows", (2, 9), window=[3], strides=[2], dilations=[2])
    yield case("windows", (40, 2), window=[18, 1], strides=[5, 1])
    yield case("windows", (2,), window=[3])
    yield case("conv", (2, 4, 5, 6), (6, 2, 2, 3), (6,), strides=(2, 1), padding=1, groups=2)
    yield case("conv", (0, 2, 5), (3, 2, 2), dilations=2)
    yield case("interpolate", (2, 4), (3,), shift=1.0, mode="cubic", inside_only=True)
    yield case("conv_transpose", (1, 2, 4), (2, 3, 3), strides=2)
    yield case("max_pool", (2, 1, 7), window=[3], strides=[2], padding=1, ceil_mode=True)
    yield case("sum_pool", (1, 2, 2), window=[3], strides=[2], overhang=True)
    yield case("avg_pool", (1, 2, 4, 5), window=[2, 2], padding=1)
    yield case("adaptive_avg_pool", (1, 2, 7), shape=[3])
    yield case("adaptive_max_pool", (1, 2, 7), shape=[3])
    yield case("resize", (2, 3), size=5, mode="cubic")


def complex_numbers():
    for name in ("real", "imag", "angle", "abs"):
        yield custom(name, lambda g, a, b, name=name: g.apply(name, g.complex(a, b) * (1 - 2j)), (3,), (2, 1))
    for name in ("conj", "sqrt", "exp", "log", "tanh", "asin", "atanh", "reciprocal", "cumprod", "sum"):
        yield custom(name, lambda g, x, name=name: g.as_real(g.apply(name, g.as_complex(x))), (3, 2))
    yield custom("complex", lambda g, a, b: g.imag(g.complex(a, b) @ g.complex(b, a * a)), (2, 2), (2, 2))
    yield custom("as_real", lambda g, x: g.as_real(x * 1j), (3,))
    yield custom("as_complex", lambda g, x: g.real(g.as_complex(x) * 2j), (3, 2))


def long_tail():
    def heavy(g, name, a, *rest):
        rows, columns = (g.iota(a.shape, axis) for axis in (0, 1))
        is_heavy = g.equal(rows, 2 - columns if name in ("solve", "lu") else columns)
        result = g.apply(name, g.where(is_heavy, a + 4, a), *rest)
        return result[0] if name == "lu" else result

    yield custom("fft", lambda g, x: g.as_real(g.fft(g.as_complex(x), 0, 70)), (5, 2))
    yield custom("rfft", lambda g, x: g.as_real(g.rfft(x, length=67, norm="ortho")), (2, 4))
    yield custom("irfft", lambda g, x: g.irfft(g.as_complex(x), length=5), (3, 2))
    for name in ("cholesky", "det", "lu", "solve", "triangular_solve"):
        shapes = [(3, 3), (2, 3, 2)][: 1 + name.endswith("solve")]
        yield custom(name, lambda g, *xs, name=name: heavy(g, name, *xs), *shapes)
    yield custom("ndtri", lambda g, x: g.ndtri(x / 2), (3,), shift=1)
    yield case("igamma", (4,), (4,), shift=2)
    yield case("igammac", (4,), (4,), shift=3)
    yield case("logcumsumexp", (2, 4), axis=1)
    yield custom("histogram", lambda g, w: g.histogram(COLUMNS, np.arange(4), w), (3,))
    for mode in ("mean", "max"):
        yield case("embedding_bag", (4, 2), indices=COLUMNS, starts=np.array([0, 0, 2]), mode=mode)
    yield case("grouped_matmul", (4, 2), (3, 2, 3), ends=COLUMNS)
    yield case("grid_sample", (1, 2, 3, 4), (1, 2, 3, 2), padding="reflection")
    yield case("roi_align", (2, 2, 4, 4), (2, 4), items=COLUMNS[:2], shape=[2, 2], samples=2, shift=1)
    yield case("deform_conv", (1, 2, 3, 3), (3, 2, 2, 2), (1, 8, 2, 2), (1, 4, 2, 2))
    yield case("antialias", (2, 6), (3,), stretch=1.5, reach=2, shift=2)
    yield case("col2im", (1, 4, 3), shape=[4], window=[2])


def control_flow():
    def branches(g, x, w):
        return opc.cond(g.sum(x) > 0, lambda x: (g.tanh(x) * w, w), lambda x: (x * x, g.sum(x) * w), x)

    def recurrence(g, h, xs, w, reverse):
        def step(carry, x):
            h, count = carry
            h = opc.cond(count % 2 == 0, lambda: g.tanh(w @ h + x), lambda: h * x)
            return (h, count + 1), h * h

        (h, _), ys = opc.scan(step, (h, 0), xs, reverse=reverse)
        return h, ys

    def nested(g, x, w):
        return opc.scan(lambda c, _: opc.scan(lambda c, r: (g.sin(c * r), c), c, w), x, length=2)

    for shift in (-1, 1):
        yield custom("cond", branches, (3,), (3,), shift=shift)
    for steps, reverse in ((4, False), (4, True), (0, False)):
        yield custom("scan", partial(recurrence, reverse=reverse), (2,), (steps, 2), (2, 2))
    yield custom("scan", nested, (2,), (3,))
    yield case("border", (3, 2), (), low=[1, 0], high=[2, 1])
    yield case("overwrite", (3, 4), (3, 2), axis=1, start=1)
    yield case("append", (3, 2), (1, 2))
    yield case("dynamic_update_slice", (3, 4), (2, 2), starts=[np.array(5), np.array(1)])
    yield custom("compress", lambda g, x: g.sum(g.compress(x * x, np.array([1, 0, 1]), 1), 1), (2, 3))


def layers():
    for gates in ("ifco", "rzn"):
        yield case(
            "recurrent", (3, 2, 5), (2 * len(gates), 5), (2 * len(gates), 2), gates=gates, reverse=True
        )
    yield custom("attention", lambda g, q, k, v: g.attention(q, k, v, right=1), *[(2, 3, 4)] * 3)
    yield case("attention_scores", (3, 4), (2, 4), softcap=2.0)
    yield case("rotary_embedding", (3, 5), (3, 2), (2,))
    yield custom("unique", lambda g, x: g.sum(g.unique(x)[0] ** 3), (2, 3))
    yield custom("repeat", lambda g, x: g.repeat(x, np.array([2, 0, 1]), 0, 3), (3, 2))
    yield custom("bincount", lambda g, x: g.sum(g.bincount(COLUMNS, x) ** 2), (3,))


CASES = [
    *control_flow(),
    *complex_numbers(),
    *elementwise(),
    *reductions(),
    *movements(),
    *lookups(),
    *products(),
    *long_tail(),
    *layers(),
]


def model_of(function, shapes, symbolic):
    """With `symbolic`, each size has a symbol. Sizes of 1 that broadcast are then known only at the call."""
    g = opc.Graph()
    types = (",".join(f"n{size}" if symbolic else str(size) for size in shape) for shape in shapes)
    results = function(g, *(g.input(f"x{k}", f"f64[{sizes}]") for k, sizes in enumerate(types)))
    for k, result in enumerate(results if isinstance(results, tuple) else [results]):
        g.output(f"y{k}", result)
    return g.build()


def runner(model):
    run = opc.compile(model, "interp")
    return lambda *arrays: results if isinstance(results := run(*arrays), tuple) else (results,)


def check_backward(model, arrays, rng):
    """Along a random direction in each input. Gives the backward model and the arrays that it took."""
    forward, backward = runner(model), opc.backward(model)
    seeds = [rng.standard_normal(result.shape) for result in forward(*arrays)]

    def moved(k, change):
        results = forward(*(array + change if j == k else array for j, array in enumerate(arrays)))
        return sum(np.vdot(result, seed) for result, seed in zip(results, seeds))

    for k, (array, gradient) in enumerate(zip(arrays, runner(backward)(*arrays, *seeds), strict=True)):
        direction = rng.standard_normal(array.shape)
        expected = (moved(k, STEP * direction) - moved(k, -STEP * direction)) / (2 * STEP)
        assert (gradient.shape, gradient.dtype) == (array.shape, array.dtype)
        assert np.vdot(gradient, direction) == pytest.approx(expected, rel=1e-5, abs=1e-7), k
    return backward, [*arrays, *seeds]


def check(case, symbolic, order):
    _, shapes, shift, function = case
    rng = np.random.default_rng(0)
    model = model_of(function, shapes, symbolic)
    arrays = [np.asarray(rng.uniform(-0.9, 0.9, shape) + shift) for shape in shapes]
    for _ in range(order):
        model, arrays = check_backward(model, arrays, rng)


def name_of(case):
    return f"{case[0]}{list(case[1])}".replace(" ", "")


def test_every_op_has_a_case():
    own = {op.name for op in definitions().values() if op.__module__.startswith("opc.dialect")}
    assert own - {*WITHOUT_GRADIENT.split(), *TESTED_APART.split()} == {case[0] for case in CASES}


@pytest.mark.parametrize("case", CASES, ids=name_of)
def test_the_text_of_every_op_reads_back(case):
    text = str(model_of(case[3], case[1], symbolic=False))
    assert str(opc.parse(text)) == text


@pytest.mark.parametrize("case", CASES, ids=name_of)
def test_first_derivative(case):
    check(case, symbolic=False, order=1)


@pytest.mark.parametrize("case", thinned(CASES, 7), ids=name_of)
def test_second_derivative(case):
    check(case, symbolic=False, order=2)


@pytest.mark.parametrize("case", thinned(CASES, 7, turn=1), ids=name_of)
def test_symbolic_dims(case):
    check(case, symbolic=True, order=1)


@pytest.mark.parametrize("combiner", ["set", "sum", "prod", "max"])
@pytest.mark.parametrize("rows", ["0", "n"])
def test_updates_dropped_by_an_empty_tensor_have_no_gradient(combiner, rows):
    g = opc.Graph()
    x, updates = g.input("x", f"f64[{rows},2]"), g.input("updates", "f64[3,2]")
    g.output("y", g.scatter(x, updates, [COLUMNS], combiner, "drop"))
    empty = np.zeros((0, 2))
    dx, du = opc.compile(opc.backward(g.build()), "interp")(empty, np.ones((3, 2)), empty)
    assert dx.shape == (0, 2) and du.tolist() == [[0, 0]] * 3


@pytest.mark.parametrize("name", ["prod", "cumprod"])
@pytest.mark.parametrize("x", [[2, 0, 3, 4], [0, 2, 0, 3]], ids=str)
def test_products_with_zeros(name, x):
    rng, model = np.random.default_rng(0), model_of(lambda g, x: g.apply(name, x), [(4,)], symbolic=False)
    check_backward(*check_backward(model, [np.array(x, float)], rng), rng)
