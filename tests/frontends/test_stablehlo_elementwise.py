"""Elementwise StableHLO and CHLO ops, against JAX."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from jax import lax

from tests.frontends.stablehlo_oracle import check, lowered, runner, sample

FLOATS = ["float16", "bfloat16", "float32", "float64"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = ["bool", *INTEGERS, *FLOATS]
EDGES = [
    0.0,
    -0.0,
    0.5,
    -0.5,
    1.0,
    -1.0,
    1.5,
    2.5,
    -2.5,
    0.49999997,
    3.0,
    0.3,
    -7.25,
    np.inf,
    -np.inf,
    np.nan,
]


def edges(dtype):
    if dtype in FLOATS or dtype == "bool":
        return np.array(EDGES).astype(jnp.dtype(dtype))
    info = np.iinfo(dtype)
    numbers = [0, 1, 2, 3, 7, info.bits - 1, info.bits, 100, info.max, info.min, -1, -2, -7]
    return np.array([n for n in numbers if n >= info.min], dtype)


def pairs(dtype):
    return [np.ascontiguousarray(x) for x in np.broadcast_arrays(edges(dtype)[:, None], edges(dtype))]


def each(*functions):
    return lambda *operands: [function(*operands) for function in functions]


@pytest.mark.parametrize("dtype", FLOATS)
def test_elementary_functions(dtype):
    names = "exp expm1 log log1p sqrt rsqrt cbrt sin cos tan tanh logistic erf erfc erf_inv square"
    names += " sinh cosh asin acos atan asinh acosh atanh"
    check(each(*(getattr(lax, name) for name in names.split())), edges(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_exact_float_functions(dtype):
    to_even = lambda x: lax.round(x, lax.RoundingMethod.TO_NEAREST_EVEN)  # noqa: E731
    functions = each(lax.neg, lax.abs, lax.sign, lax.floor, lax.ceil, lax.round, to_even, lax.is_finite)
    check(functions, edges(dtype), tolerance=0)


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_arithmetic(dtype):
    check(
        each(lax.add, lax.sub, lax.mul, lax.div, lax.rem, lax.max, lax.min, lax.pow, lax.atan2), *pairs(dtype)
    )


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_next_after(dtype):
    x, y = pairs(dtype)
    (result,) = runner(lowered(lax.nextafter, x, y).as_text())(x, y)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(result, np.nextafter(x, y))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_arithmetic(dtype):
    shifts = (lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic)
    bitwise = (lax.bitwise_and, lax.bitwise_or, lax.bitwise_xor, lax.mulhi)
    arithmetic = (
        lax.add,
        lax.sub,
        lax.mul,
        lax.div,
        lax.rem,
        lax.max,
        lax.min,
        jnp.floor_divide,
        jnp.remainder,
    )
    check(each(*shifts, *bitwise, *arithmetic), *pairs(dtype))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_functions(dtype):
    functions = each(lax.population_count, lax.clz, lax.bitwise_not, lax.neg, jnp.sign, jnp.abs, jnp.square)
    check(functions, np.concatenate([edges(dtype), sample(20, dtype=dtype)]))


def test_integer_power():
    text = """func.func @main(%x: tensor<7xi32>, %y: tensor<7xi32>) -> tensor<7xi32> {
      %0 = stablehlo.power %x, %y : tensor<7xi32>
      return %0 : tensor<7xi32>
    }"""
    (result,) = runner(text)(np.int32([2, -3, 0, 2, 1, -1, -1]), np.int32([10, 3, 0, -1, -5, -5, -4]))
    assert result.tolist() == [1024, -27, 1, 0, 1, -1, 1]


@pytest.mark.parametrize("dtype", DTYPES)
def test_compare_and_select(dtype):
    def choose(x, y):
        return lax.select(x[1, 0] < y[0, 0], x, y), lax.select(x < y, x, y), lax.max(x, y)

    check(each(lax.eq, lax.ne, lax.lt, lax.le, lax.gt, lax.ge, choose), *pairs(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_total_order(dtype):
    from jax._src.lax.lax import le_to_p, lt_to_p

    check(each(lt_to_p.bind, le_to_p.bind), *pairs(dtype))


def test_logic_and_clamp():
    check(each(lax.bitwise_and, lax.bitwise_or, lax.bitwise_xor, lambda x, y: ~x), *pairs("bool"))
    check(lambda x, y: (lax.clamp(y, x, y * 2), lax.clamp(-1.0, x, 2.0)), *pairs("float32"))


@pytest.mark.parametrize("dtype", DTYPES)
def test_convert(dtype):
    large = np.array([300.0, -300.0, 6e4]).astype(jnp.dtype(dtype)) if dtype in FLOATS else edges(dtype)
    x = np.concatenate([edges(dtype), large])
    check(lambda x, wide: [lax.convert_element_type(x, d) for d in DTYPES], x, np.float64(0), tolerance=0)


def test_bitcast_within_and_between_widths():
    def bitcasts(x):
        results = []
        for source, target in itertools.product(["int8", "uint16", "int32", "uint64"], repeat=2):
            ratio = max(np.dtype(target).itemsize // np.dtype(source).itemsize, 1)
            operand = x.astype(source)[:, :ratio] if ratio > 1 else x.astype(source)
            results.append(lax.bitcast_convert_type(operand, target))
        return results, lax.bitcast_convert_type((x % 99).astype("float32"), "int32")

    check(bitcasts, sample(3, 8, dtype="int64"))


@pytest.mark.parametrize("dtype", FLOATS)
def test_reduce_precision(dtype):
    x = np.concatenate([EDGES, sample(60) * 10.0 ** np.linspace(-3, 4, 60)]).astype(jnp.dtype(dtype))
    formats = [(5, 10), (8, 7), (4, 3), (5, 2), (3, 1), (11, 52)]
    check(lambda x: [lax.reduce_precision(x, *format) for format in formats], x, tolerance=0)


POSITIVE = np.concatenate([np.geomspace(1e-6, 1e4, 60), [1, 2, 9.99, 10, 19.9, 20.1]])
REAL = np.concatenate([POSITIVE, -np.linspace(0.13, 30.4, 23)])
NEAR_ONE = np.concatenate([np.linspace(-0.99, 0.99, 41), 1 - np.geomspace(1e-7, 0.1, 20), [1e-30]])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("function", "oracle", "points"),
    [
        (lax.erf_inv, scipy.special.erfinv, NEAR_ONE),
        (lax.lgamma, scipy.special.gammaln, np.concatenate([REAL, [0, -3, np.inf]])),
        (lax.digamma, scipy.special.digamma, REAL),
        (lax.bessel_i1e, scipy.special.i1e, REAL),
        (lambda x: lax.zeta(x * 0 + 2.5, x), lambda x: scipy.special.zeta(2.5, x), POSITIVE),
        (lambda x: lax.polygamma(x * 0 + 2, x), lambda x: scipy.special.polygamma(2, x), POSITIVE),
    ],
    ids=["erf_inv", "lgamma", "digamma", "bessel_i1e", "zeta", "polygamma"],
)
def test_special_functions(function, oracle, points, dtype):
    x = points.astype(dtype)
    (result,) = runner(lowered(function, x).as_text())(x)
    np.testing.assert_allclose(
        result, oracle(x.astype(np.float64)), rtol=1e-6 if dtype == "float32" else 1e-12
    )
