"""Scalar functions, casts and generators on the checker. Many are stacked in one kernel."""

import itertools

import ml_dtypes
import numpy as np
import pytest
import scipy.special

import opc
import opc.array_api as xp
from opc.targets.ascendc.checker import Project, Sources
from opc.targets.ascendc.target import SOCS

SPECIAL = np.float32([0, -0.0, 1, -1, 0.5, -0.5, 2.5, -3.5, 3, 1e-30, -1e-6, 1e30, np.inf, -np.inf, np.nan])
UNARY = """
    negative abs sqrt cbrt floor ceil trunc round exp expm1 log log1p log2 log10 erf erfc
    asin acos atan sinh cosh tanh asinh acosh atanh sin cos tan
"""
BINARY = "add subtract multiply divide maximum minimum copysign pow atan2"
COMPARISONS = "equal not_equal less less_equal"
INTEGER = """
    add subtract multiply maximum minimum floor_divide remainder bitwise_and bitwise_or bitwise_xor
    bitwise_left_shift bitwise_right_shift
"""


def stacked(functions, dtype, *arrays, soc=SOCS[0]):
    """A row of results for each function. A row number picks among them, so that they fuse."""

    def model(row, *values):
        result = xp.astype(functions[0](*values), dtype)
        for number, function in enumerate(functions[1:], 1):
            result = xp.where(row == number, xp.astype(function(*values), dtype), result)
        return result

    module = opc.trace(model, "i32[r,n]", *(f"{array.dtype}[r,n]" for array in arrays))
    rows = np.arange(len(functions), dtype=np.int32)[:, None]
    return opc.compile(module, "ascendc", soc=soc)(*np.broadcast_arrays(rows, *arrays))


def pairs(values):
    return map(np.ascontiguousarray, np.array(list(itertools.product(values, values)), values.dtype).T)


def assert_close(result, expected, name, rtol=2e-6, atol=1e-37):
    expected = expected.astype(np.float32)
    np.testing.assert_allclose(result, expected, rtol=rtol, atol=atol, err_msg=name)
    zeros = (expected == 0) & (result == 0)
    assert (np.signbit(result) == np.signbit(expected))[zeros].all(), name


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def test_unary_functions_over_the_whole_range():
    rng, names = np.random.default_rng(0), UNARY.split()
    wide = rng.choice([-1, 1], 3000) * 10 ** rng.uniform(-12, 38.5, 3000)
    x = np.float32([*SPECIAL, *wide, *rng.uniform(-1.2, 1.2, 1000), *rng.uniform(-100, 100, 1000)])
    results = stacked([getattr(xp, name) for name in names], xp.float32, x, soc=SOCS[1])
    for name, result in zip(names, results, strict=True):
        expected = (getattr(np, name, None) or getattr(scipy.special, name))(x.astype(np.float64))
        if name in ("sin", "cos", "tan"):
            # Of a large angle, the error is absolute.
            large = np.abs(x) > 6e4
            assert_close(result[~large], expected[~large], name)
            unwrapped = (np.arctan(y) if name == "tan" else y for y in (result[large], expected[large]))
            np.testing.assert_allclose(*unwrapped, rtol=0, atol=1e-5, err_msg=name)
        else:
            assert_close(result, expected, name)


def test_binary_functions_of_special_values():
    names, (x, y) = (BINARY + " " + COMPARISONS).split(), pairs(SPECIAL)
    results = stacked([getattr(xp, name) for name in names], xp.float32, x, y)
    for name, result in zip(names, results, strict=True):
        expected = getattr(np, name)(x.astype(np.float64), y.astype(np.float64))
        if name in ("maximum", "minimum"):
            np.testing.assert_array_equal(result, expected.astype(np.float32))
        else:
            assert_close(result, expected, name)


def test_remainder_of_floats_is_exact():
    rng = np.random.default_rng(0)
    drawn = rng.choice([-1, 1], 60) * 10 ** rng.uniform(-44, 38.5, 60)
    x, y = pairs(np.float32([*SPECIAL, *drawn, 0.1, 5, np.finfo(np.float32).max]))
    (result,) = stacked([xp.remainder], xp.float32, x, y)
    np.testing.assert_array_equal(result, np.remainder(x, y))


@pytest.mark.parametrize(("dtype", "soc"), [("int32", SOCS[1]), ("int8", SOCS[0]), ("uint8", SOCS[1])])
def test_integers_are_exact_and_wrap(dtype, soc):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    edges = [0, 1, -1, 2, 3, -7, 7, 8, 30, 31, 32, 2**24 + 1, 2**24, limits.min, limits.min + 1, limits.max]
    drawn = rng.integers(limits.min, limits.max, 40) >> rng.integers(0, limits.bits, 40)
    x, y = pairs(np.array([*edges, *drawn]).astype(dtype))
    functions = [
        lambda m, x, y, name=name: getattr(m, name)(x, y) for name in (INTEGER + COMPARISONS).split()
    ]
    functions += [
        lambda m, x, y: m.abs(x),
        lambda m, x, y: -x,
        lambda m, x, y: ~x,
        lambda m, x, y: x**5,
        lambda m, x, y: x ** (y & 63),
        lambda m, x, y: m.where(x > 3, x, y),
    ]
    traced = [lambda x, y, f=f: f(xp, x, y) for f in functions]
    for number, result in enumerate(stacked(traced, getattr(xp, dtype), x, y, soc=soc)):
        np.testing.assert_array_equal(result, functions[number](np, x, y).astype(dtype), f"function {number}")


def cast(x, dtype):
    """NumPy's, except that a float saturates in an integer type and NaN gives 0."""
    if np.dtype(dtype).kind in "iu" and x.dtype.kind in "fV":
        limits = np.iinfo(dtype)
        return np.clip(np.nan_to_num(x.astype(np.float64)), limits.min, limits.max).astype(dtype)
    return x.astype(dtype)


@pytest.mark.filterwarnings("ignore:.*saturation")
@pytest.mark.parametrize("soc", SOCS)
def test_casts_between_all_types(soc):
    names = ["f32", "f16", "i32", "i16", "i8", "u8", "bool", *["bf16"] * (soc == "ascend910b")]
    dtypes = [opc.TensorType.parse(f"{name}[]").dtype for name in names]
    values = np.array([*SPECIAL, 127.9, -128.9, 255.5, 300, -300, 2049, 40000, -32768, 2**24 + 2, 3e9, -3e9])

    def model(x):
        return xp.stack([xp.astype(xp.astype(x, dtype), xp.float32) for dtype in dtypes])

    run = opc.compile(opc.trace(model, "f32[n]"), "ascendc", soc=soc, dtypes=names)
    for source in dtypes:
        x = cast(values, source.dtype)
        for dtype, result in zip(dtypes, run(x), strict=True):
            # The result of a variant follows its input's float type.
            expected = cast(x, dtype.dtype).astype(np.float32).astype(result.dtype)
            if soc == "ascend310p" and (source, dtype) == ("f32", "f16"):
                expected = np.nan_to_num(expected.astype(np.float16)).astype(result.dtype)
            if soc == "ascend310p" and source != "f32":
                result, expected = (y[np.isfinite(expected) & np.isfinite(x)] for y in (result, expected))
            np.testing.assert_array_equal(result.astype(float), expected.astype(float), f"{source} {dtype}")


def test_half_types_compute_wide_and_round_once():
    module = opc.trace(lambda x, y: xp.where(x > 0, xp.exp(x), xp.sum(y, axis=1)), "f16[n]", "f16[n,m]")
    run, rng = opc.compile(module, "ascendc", dtypes="f16,bf16"), np.random.default_rng(0)
    for dtype in (np.float16, ml_dtypes.bfloat16):
        x, y = rng.standard_normal(33).astype(dtype), rng.integers(0, 3, (33, 4099)).astype(dtype)
        expected = np.where(x > 0, np.exp(x.astype(np.float32)), y.astype(np.float32).sum(1)).astype(dtype)
        np.testing.assert_array_equal(run(x, y), expected, strict=True)


def test_spaced_points_from_inputs_and_attributes():
    module = opc.parse("""
        opc.func @main(%start: f32[], %end: f32[], %steps: i64 = 100, %base: f32 = 10.0) {
          %log = opc.logspace(%start, %end, steps=%steps, base=%base, dtype=f32)
          %lin = opc.linspace(%start, %end, steps=%steps, dtype=f32)
          opc.return %log, %lin
        }""")
    run = opc.compile(module, "ascendc", soc=SOCS[1])
    cases = [
        (0.1, 4.3, 100, 10),
        (-37, 38, 4099, 10),
        (3, -3, 7, 2.5),
        (2, 5, 1, 2),
        (0, 1, 0, 3),
        (0, 50, 6, 10),
    ]
    for start, end, steps, base in [*cases, (-9e3, 9e3, 33, 1.0078125), (1, 5, 5, -2), (0, 2, 3, 0)]:
        ends = np.float32(start), np.float32(end)
        powers, points = run(*ends, steps=steps, base=base)
        expected = np.linspace(*map(float, ends), steps)
        np.testing.assert_allclose(points, expected, rtol=6e-8, atol=1e-13 * abs(end - start))
        np.testing.assert_allclose(powers, (float(base) ** expected).astype(np.float32), rtol=2e-6)


def test_arange_and_argmax_give_64_bit_results():
    def model(xp, x):
        count = x.shape[1]
        ramp = (
            xp.arange(3, 3 + 2 * count, 2, dtype=xp.float32)
            + xp.arange(0.5, 40000, 0.25, dtype=xp.float32)[7]
        )
        return xp.argmax(x * ramp, axis=1) - xp.arange(x.shape[0])

    run = opc.compile(opc.trace(lambda x: model(xp, x), "f32[n,m]"), "ascendc", soc=SOCS[1])
    for shape in [(1, 1), (33, 7), (7, 40000)]:
        x = np.random.default_rng(0).standard_normal(shape, np.float32)
        np.testing.assert_array_equal(run(x), model(np, x), strict=True)


def test_nan_is_unequal_to_everything():
    x = np.tile(np.float32([1, np.nan, 3, 0]), 8)
    functions = [xp.isnan, lambda x: x != 1, lambda x: xp.astype(x, xp.bool)]
    np.testing.assert_array_equal(stacked(functions, xp.bool, x), [np.isnan(x), x != 1, x.astype(bool)])
    assert opc.compile(opc.trace(xp.argmax, "f32[n]"), "ascendc")(x) == np.argmax(x)


def test_powers():
    rng = np.random.default_rng(0)
    drawn = np.float32([*10 ** rng.uniform(-44, 38, 2000), *rng.uniform(0.7, 1.4, 2000)])
    exponents = rng.uniform(-85, 85, drawn.size) / np.log(drawn.astype(np.float64))
    whole = np.array(list(itertools.product(range(-100, 101), range(4)))).T
    x, y = (
        np.float32([*a, *b, *c]) for a, b, c in zip((drawn, exponents), whole, ([2, 2, 3], [100, -20, 15]))
    )
    results = stacked([xp.pow, lambda x, y: x**2, lambda x, y: x**-3, lambda x, y: x**0.3], xp.float32, x, y)
    wide = x.astype(np.float64)
    for result, expected in zip(results, (wide**y, wide**2, wide**-3, wide ** np.float32(0.3)), strict=True):
        assert_close(result, expected, "pow")
    np.testing.assert_array_equal(results[0, drawn.size :], (wide**y)[drawn.size :])


def test_indices_beyond_24_bits():
    count = 2**24 + 20_000
    module = opc.trace(lambda: xp.astype(xp.arange(count, dtype=xp.int32), xp.uint8))
    np.testing.assert_array_equal(opc.compile(module, "ascendc")(), np.arange(count).astype(np.uint8))


def test_finite_results_stay_right_when_f32_saturates(tmp_path):
    names = UNARY.split()

    def model(x):
        return (*(getattr(xp, name)(x) for name in names), x**x, xp.atan2(x, abs(x)))

    opc.compile(opc.trace(model, "f32[n]"), "ascendc", soc=SOCS[1]).save(tmp_path)
    sources = Sources.read(tmp_path)
    x = SPECIAL[np.isfinite(SPECIAL)]
    for name, operator in Project(sources, SOCS[1], saturates_f32=True).operators.items():
        usual = Project(sources, SOCS[1]).operators[name].run([x]).outputs
        for result, expected in zip(operator.run([x]).outputs, usual, strict=True):
            is_finite = np.isfinite(expected)
            np.testing.assert_allclose(result[is_finite], expected[is_finite], rtol=1e-6)


def test_long_sums_do_not_drift():
    x = np.full((300_000, 16), 0.1, np.float32)
    x[1000, 0], x[5, 1] = np.inf, np.nan
    run = opc.compile(opc.trace(lambda x: xp.sum(x, axis=0), "f32[n,m]"), "ascendc", soc=SOCS[1])
    np.testing.assert_allclose(run(x), x.sum(0, np.float64), rtol=1e-6)


def test_an_f64_attribute_is_not_rounded():
    g = opc.Graph()
    g.output(
        "y",
        g.logspace(0.0, 5000.0, steps=g.parameter("steps", 3), base=g.parameter("base", 1.01), dtype="f32"),
    )
    run = opc.compile(g.build(), "ascendc")
    np.testing.assert_allclose(run(), np.logspace(0, 5000, 3, base=1.01), rtol=2e-6)
    np.testing.assert_allclose(run(base=1.003), np.logspace(0, 5000, 3, base=1.003), rtol=2e-6)
    with pytest.raises(opc.VerifyError, match="beyond the range of f32"):
        run(base=1e-50)
