"""Tensors made from numbers. PyTorch's and Paddle's values were measured; the rest are NumPy's."""

import itertools

import numpy as np
import pytest

import opc
from tests.batch import BF16, DTYPES, FLOATS, NUMBERS, Batch, assert_same, extremes

OPS = ["linspace", "logspace", "arange", "full", "iota", "constant", "shape_of", "guard"]
CONVENTIONS = ("numpy", "torch", "paddle")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

INTEGER_ROWS = [
    # op, (start, end, steps[, base]), then the values in NumPy, PyTorch and Paddle
    ("linspace", (-5, 5, 5), [-5, -3, 0, 2, 5], [-5, -2, 0, 2, 5], [-5, -2, 0, 2, 5]),
    ("linspace", (0.9, 4.9, 4), [0, 2, 3, 4], [0, 1, 2, 4], [0, 1, 2, 4]),
    ("logspace", (0.5, 2.5, 3), [3, 31, 316], [1, 10, 100], [1, 10, 100]),
    ("logspace", (2.5, 3, 1), [316], [316], [100]),
    ("logspace", (0, 2, 3, 2.5), [1, 2, 6], [1, 2, 6], [1, 2, 4]),
]


@pytest.fixture(params=["numbers", "tensors"])
def spaced(request):
    """Adds `linspace` or `logspace` to a batch, with its ends and base in one of their two forms."""

    def add(b, op, start, end, steps, base=None, **attributes):
        if request.param == "tensors":
            start, end = b.input(np.array([start], np.float64)), b.input(np.float64(end))
            base = base and b.input(np.array([[base]], np.float64))
        return b.g.apply(op, start, end, steps, **attributes, **({} if base is None else {"base": base}))

    return add


def test_integer_results_in_each_convention(spaced, target):
    b = Batch()
    for op, arguments, *rows in INTEGER_ROWS:
        for convention, row in zip(CONVENTIONS, rows):
            result = spaced(b, op, *arguments, dtype="i32", convention=convention)
            b.expect((op, arguments, convention), result, np.array(row, np.int32))
    for base, top in ((10, 18), (2, 62), (3, 33), (7, 18), (-5, 22)):
        result = spaced(b, "logspace", 0, top, top + 1, base, dtype="i64")
        b.expect(base, result, np.array([base**k for k in range(top + 1)]))
    b.check(target, one_in=7)


def test_float_results(spaced, target):
    b = Batch()
    for dtype, steps in [*itertools.product(FLOATS, [37]), *itertools.product([np.float32], [0, 1, 2])]:
        for op, ulps in (("linspace", 0), ("logspace", 1)):
            expected = getattr(np, op)(-3.3, 4.1, steps).astype(dtype)
            b.expect((op, dtype, steps), spaced(b, op, -3.3, 4.1, steps, dtype=dtype), expected, ulps=ulps)
    for base in (1, 0, -2, 0.5, 1e30):
        expected = np.power(float(base), np.linspace(-2, 2, 9)).astype(np.float32)
        b.expect(base, spaced(b, "logspace", -2, 2, 9, base, dtype="f32"), expected, ulps=1)
    for end, dtype in ((3e38, np.float32), (1.7e308, np.float64)):
        b.expect(end, spaced(b, "linspace", -end, end, 3, dtype=dtype), np.array([-end, 0, end], dtype))
    b.check(target, one_in=3)


def test_default_types_and_steps():
    for op, (convention, dtype) in itertools.product(OPS[:2], zip(CONVENTIONS, ("f64", "f32", "f32"))):
        assert str(opc.infer(op, 0, 1, convention=convention)[0]) == f"{dtype}[100]"
        assert str(opc.infer(op, "f64[1]", "f32[]", steps="n", convention=convention)[0]) == "f64[n]"


def parametric(op, target, **attributes):
    g = opc.Graph()
    if op == "logspace":
        attributes["base"] = g.parameter("base", 10.0)
    ends = g.input("start", "f64[1]"), g.input("end", "f64[1]")
    g.output("y", g.apply(op, *ends, g.parameter("steps", 100), **attributes))
    run = opc.compile(g.build(), target)
    return lambda start, end, **parameters: run(
        np.array([start], float), np.array([end], float), **parameters
    )


def test_steps_and_base_as_parameters(target):
    run = parametric("logspace", target, dtype="f32")
    assert_same(run(-1, 2), np.logspace(-1, 2, 100).astype(np.float32), ulps=1)
    for steps, base in itertools.product([0, 1, 2, 33], [2, 2.5, 0.1]):
        expected = np.logspace(-1, 2, steps, base=base).astype(np.float32)
        assert_same(run(-1, 2, steps=steps, base=base), expected, ulps=1)
    with pytest.raises(opc.VerifyError, match="steps cannot be negative"):
        run(-1, 2, steps=-1)
    with pytest.raises(opc.VerifyError, match="at least one step"):
        parametric("logspace", "interp", convention="paddle")(0, 1, steps=0)
    assert parametric("linspace", "interp", convention="paddle")(0, 1, steps=0).shape == (0,)


def test_linspace_has_exact_ends(target):
    run, rng = parametric("linspace", target), np.random.default_rng(0)
    for start, end in rng.standard_normal((200, 2)) * 10.0 ** rng.integers(-9, 9, (200, 2)):
        points = run(start, end, steps=7)
        assert (points[0], points[-1]) == (start, end)
        assert_same(points, np.linspace(start, end, 7), atol=1e-15 * max(abs(start), abs(end)))


def test_integer_linspace_rounds_as_numpy_does(target):
    """A point that is whole in exact arithmetic shows the last bit of each rounding on the way."""
    run = parametric("linspace", target, dtype="i64", convention="numpy")
    for start, end, steps in itertools.product([-17, -5, -1, 0, 3], [-20, 1, 4, 10, 49], [4, 7, 10, 22, 50]):
        assert_same(run(start, end, steps=steps), np.linspace(start, end, steps, dtype=np.int64))


def test_arange(target):
    b = Batch()
    for bounds in [
        (5,),
        (0,),
        (-3,),
        (2, 11, 3),
        (11, 2, -3),
        (2, 11, -1),
        (2**62, 2**62 + 3),
        (0, 9, 2**40),
    ]:
        b.expect(bounds, b.g.arange(*bounds), np.arange(*bounds))
    for bounds in [(2.5,), (0, 1, 0.1), (1, -1, -0.25), (1.0, 1.0), (1, 1.3, 0.1)]:
        b.expect(bounds, b.g.arange(*bounds), np.arange(*bounds).astype(np.float32), ulps=1)
    for dtype in NUMBERS:
        b.expect(dtype, b.g.arange(1, 40, 2, dtype), np.arange(1, 40, 2).astype(dtype))
    b.expect(
        "u64", b.g.arange(2**64 - 3, 2**64, dtype="u64"), np.array([2**64 - k for k in (3, 2, 1)], np.uint64)
    )
    b.check(target)


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_arange_with_bounds_from_the_call(dtype, target):
    g = opc.Graph()
    g.output("y", g.arange(*(g.input(name, f"{dtype}[]") for name in ("start", "stop", "step"))))
    run = opc.compile(g.build(), target)
    for bounds in [(2, 11, 3), (11, 2, -4), (3, 3, 1), (5, 1, 2)][: 4 if dtype == "int32" else 2]:
        assert_same(run(*(np.array(bound, dtype) for bound in bounds)), np.arange(*bounds, dtype=dtype))
    with pytest.raises(opc.VerifyError, match="step cannot be 0"):
        run(*(np.array(bound, dtype) for bound in (0, 4, 0)))


def test_full_iota_and_constant(target):
    b = Batch()
    for dtype in DTYPES:
        values = extremes(dtype)
        b.expect(dtype, b.g.constant(values), values)
        b.expect(dtype, b.g.iota([2, 3], 1, dtype), np.indices((2, 3))[1].astype(dtype))
        b.expect(dtype, b.g.full([2], b.input(values[:1])), np.full(2, values[0]))
        for value in values[[0, -2, -1]]:
            number = float(value) if dtype == BF16 else value.item()
            b.expect((dtype, value), b.g.full([3], number, dtype), np.full(3, value))
    b.expect("zero", b.g.full([], -0.0), np.float32(-0.0))
    b.expect("truncated", b.g.full([2], -2.7, "i32"), np.full(2, -2.7, np.int32))
    b.expect("empty", b.g.full([2, 0], 1), np.full((2, 0), 1))
    b.expect("zeros", b.g.constant([0.0, -0.0], "f16"), np.array([0.0, -0.0], np.float16))
    b.expect("flat", b.g.constant([1, 2, 3, 4], "u8", [2, 2]), np.array([[1, 2], [3, 4]], np.uint8))
    b.expect("large", b.g.constant([2**64 - 1, 1], "u64"), np.array([2**64 - 1, 1], np.uint64))
    b.expect("none", b.g.constant([], "i32", [0, 2]), np.zeros((0, 2), np.int32))
    b.check(target, one_in=5)


def test_sizes_as_values(target):
    g = opc.Graph()
    x = g.input("x", "f32[n,2,m]")
    n, _, m = x.shape
    g.guard(g.less(n, 5), "too many rows")
    g.output("shape", g.shape_of(x))
    g.output("none", g.shape_of(g.sum(x)))
    g.output("full", g.full([m], n * m, "f32"))
    g.output("range", g.arange(n, 3 * m, 2))
    run = opc.compile(g.build(), target)
    for n, m in itertools.product([0, 1, 4], repeat=2):
        expected = [n, 2, m], np.zeros(0, int), np.full(m, n * m, np.float32), np.arange(n, 3 * m, 2)
        for result, wanted in zip(run(np.zeros((n, 2, m), np.float32)), expected, strict=True):
            assert_same(result, wanted)
    with pytest.raises(opc.VerifyError, match="too many rows"):
        run(np.zeros((5, 2, 1), np.float32))
