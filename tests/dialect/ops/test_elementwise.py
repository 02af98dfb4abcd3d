"""Elementwise ops against NumPy and SciPy, on the extreme values of every type."""

import itertools
import math

import numpy as np
import pytest
import scipy.special

import opc
from tests.batch import (
    BF16,
    BOOL,
    DTYPES,
    FLOATS,
    INTEGERS,
    NUMBERS,
    Batch,
    extremes,
    mismatch,
    normal,
    sample,
    thinned,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def python_integers(function):
    """An oracle in unbounded integers, wrapped around afterwards."""

    def oracle(x, y):
        numbers = [function(int(a), int(b)) % 2**64 for a, b in zip(x.flat, y.flat)]
        return np.array(numbers, np.uint64).astype(x.dtype).reshape(x.shape)

    return oracle


@python_integers
def quotient(a, b):
    return b and abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


@python_integers
def integer_power(a, b):
    return pow(a, b, 2**64) if b >= 0 else a ** (b % 2) if abs(a) == 1 else 0


def power(x, y):
    return integer_power(x, y) if x.dtype in INTEGERS else np.power(x, y)


def gelu(x):
    return x * scipy.special.ndtr(x)


def from_numpy(names):
    return {name: getattr(np, name) for name in names.split()}


def nextafter(x, y):
    """Between two zeros C and the Array API give `y`, where NumPy's half types give `x`."""
    return np.where(x == y, y, np.nextafter(x, y))


EXACT_UNARY = from_numpy(
    "abs bitwise_invert ceil floor isfinite isinf isnan logical_not negative positive sign signbit "
    "square trunc"
) | {
    "round": lambda x: np.rint(x) if x.dtype in FLOATS else x,
    "relu": lambda x: np.where(x < 0, np.zeros_like(x), x),
}
EXACT_BINARY = from_numpy(
    "add bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor copysign divide equal "
    "floor_divide fmod greater greater_equal less less_equal logical_and logical_or logical_xor maximum "
    "minimum multiply not_equal remainder subtract"
) | {"quotient": quotient}
ROUNDED_UNARY = from_numpy(
    "acos acosh asin asinh atan atanh cbrt cos cosh exp expm1 log log10 log1p log2 sin sinh sqrt tan tanh"
) | {
    "erf": scipy.special.erf,
    # SciPy's is 10 ulp off at 3, and more further out.
    "erfc": np.vectorize(math.erfc, otypes=[np.float64]),
    "sigmoid": scipy.special.expit,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "reciprocal": lambda x: 1 / x,
    "gelu": gelu,
}
ROUNDED_BINARY = from_numpy("atan2 hypot logaddexp") | {"pow": power, "power": power}
UNARY, BINARY = EXACT_UNARY | ROUNDED_UNARY, EXACT_BINARY | ROUNDED_BINARY
OPS = [*UNARY, *BINARY, "where", "clip", "cast", "cast_like", "bitcast", "nextafter", "floored_quotient"]

BITWISE = [name for name in OPS if name.startswith("bitwise")]
REFUSED = {
    "b": {"subtract", "negative", "positive", "sign", "relu", "quotient"},
    "f": {*BITWISE, "quotient"},
}
# NumPy's own choice between two zeros depends on the processor.
EITHER_ZERO = ("maximum", "minimum", "relu")


def refused(dtype):
    return REFUSED["f"] if dtype in FLOATS else REFUSED.get(dtype.kind, set())


def expected_of(name, *arrays):
    """NumPy's result. What is rounded is computed in f64, and half types are computed in f32."""
    oracle, dtype = (UNARY | BINARY)[name], arrays[0].dtype
    if name in ("pow", "power") and dtype not in FLOATS:
        return power(
            *(array.astype(np.power(array.ravel()[:0], array.ravel()[:0]).dtype) for array in arrays)
        )
    if name in ROUNDED_UNARY | ROUNDED_BINARY:
        result_dtype = (np.divide(arrays[0], arrays[0]) if name == "reciprocal" else np.sqrt(arrays[0])).dtype
        return oracle(*(array.astype(np.float64) for array in arrays)).astype(result_dtype)
    if dtype in (np.float16, BF16):
        result = oracle(*(array.astype(np.float32) for array in arrays))
        return result if result.dtype == BOOL else result.astype(dtype)
    return oracle(*arrays)


def tolerance_of(name):
    # The tail of gelu magnifies the rounding of its argument, and logaddexp cancels near 0, as NumPy's does.
    ulps = (
        256
        if name in ("gelu", "logaddexp")
        else 4
        if name in (*ROUNDED_UNARY, *ROUNDED_BINARY, "divide")
        else 0
    )
    return {"ulps": ulps, "zero_signs": name not in EITHER_ZERO}


def all_pairs(dtype, other=None):
    return [grid.ravel() for grid in np.meshgrid(extremes(dtype), extremes(other or dtype))]


def add_every_op(b, x, y, operands, one_in=1):
    """The types take turns, so that every op meets some of them."""
    names = thinned(sorted(UNARY | BINARY), one_in, DTYPES.index(x.dtype))
    for name in (name for name in names if name not in refused(x.dtype)):
        count = 1 if name in UNARY else 2
        expected = expected_of(name, *(x, y)[:count])
        b.expect((name, x.dtype), b.g.apply(name, *operands[:count]), expected, **tolerance_of(name))


@pytest.mark.parametrize("types", [[BOOL, *INTEGERS], FLOATS], ids=["integers", "floats"])
def test_extreme_values(types, target):
    b = Batch(symbolic=True)
    for x, y in map(all_pairs, types):
        one_in = 1 if x.dtype == np.float32 else 2 if target == "interp" else len(types)
        add_every_op(b, x, y, [b.input(x), b.input(y)], one_in)
    b.check(target)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_constant_operands(dtype):
    b, (x, y) = Batch(), all_pairs(dtype)
    add_every_op(b, x, y, [b.g.constant(x), b.g.constant(y)], 4)
    b.check("interp")


@pytest.mark.parametrize("dtype", [np.dtype(np.int8), np.dtype(np.uint32), np.dtype(np.int64)], ids=str)
def test_small_integers_whose_values_are_tracked(dtype):
    b, x = Batch(), extremes(dtype)
    add_every_op(b, x, x[::-1], [b.g.constant(x), b.g.constant(x[::-1])], 3)
    add_every_op(b, x, np.roll(x, 3), [b.input(x), b.input(np.roll(x, 3))], 3)
    b.check("interp")


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2)], ids=str)
def test_rank_0_and_empty(shape):
    b = Batch()
    for dtype in (np.float32, np.int32):
        x, y = np.full(shape, 7, dtype), np.full(shape, 2, dtype)
        add_every_op(b, x, y, [b.input(x), b.input(y)])
    b.check("interp")


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_types_that_an_op_refuses(dtype):
    for name in refused(dtype):
        with pytest.raises(opc.VerifyError, match=f"{name}: it takes"):
            opc.infer(name, *[f"{dtype.name}[2]"] * (1 if name in UNARY else 2))


@pytest.mark.parametrize("name", sorted(EXACT_BINARY.keys() - {"quotient"} | {"atan2", "hypot", "pow"}))
def test_result_types_of_mixed_operands(name):
    arrays = [np.ones(2, dtype) for dtype in DTYPES if dtype != BF16]
    for x, y in thinned(itertools.product(arrays, [*arrays, True, 2, 2.5]), 2, len(name)):
        try:
            expected = getattr(np, name)(x, y).dtype.name
        except TypeError:
            expected = None
        operands = [f"{a.dtype.name}[2]" if isinstance(a, np.ndarray) else a for a in (x, y)]
        try:
            found = opc.infer(name, *operands)[0].dtype.value
        except opc.VerifyError:
            found = None
        assert found == expected, operands


COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]


def test_integers_compare_exactly_whatever_their_types(target):
    b, (signed, unsigned) = Batch(), all_pairs(np.dtype(np.int64), np.dtype(np.uint64))
    signed, unsigned = np.append(signed, 2**62 + 1), np.append(unsigned, np.uint64(2**62))
    byte = extremes(np.dtype(np.uint8))
    operands = {id(array): b.input(array) for array in (signed, unsigned, byte)}
    pairs = [(signed, unsigned), (unsigned, signed), (byte, -1), (byte, 256), (300, byte), (signed, 2**63)]
    for name, pair in itertools.product(COMPARISONS, pairs):
        result = b.g.apply(name, *(operands.get(id(a), a) for a in pair))
        b.expect(name, result, getattr(np, name)(*pair))
    b.check(target, one_in=7)


@pytest.mark.parametrize("dtype", [np.dtype(np.float32), np.dtype(np.int32)], ids=str)
def test_numbers_as_operands(dtype, target):
    """Rewrites for special numbers, such as `x * 1` and `x ** 2`, must keep every special value."""
    b, x = Batch(), extremes(dtype)
    operand = b.input(x)
    numbers = [0, 1, -1, 2, 3] + ([-0.0, 0.5, np.inf, np.nan] if dtype in FLOATS else [])
    for name in ("add", "subtract", "multiply", "divide", "floor_divide", "remainder", "pow", "maximum"):
        for number in numbers:
            full = np.full_like(x, number)
            for operands, arrays in (((operand, number), (x, full)), ((number, operand), (full, x))):
                result = b.g.apply(name, *operands)
                b.expect((name, operands), result, expected_of(name, *arrays), **tolerance_of(name))
    b.check(target, one_in=5)


def converted(x, dtype):
    """NumPy's cast, and saturation where NumPy leaves the result undefined."""
    if x.dtype not in FLOATS or dtype not in INTEGERS:
        return (x.astype(np.float32) if BF16 in (x.dtype, dtype) else x).astype(dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.array([0 if v != v else int(min(max(v, low), high)) for v in x.astype(float).tolist()], dtype)


def test_cast_between_all_types(target):
    b = Batch()
    for x in map(extremes, DTYPES):
        operand = b.input(x)
        for dtype in DTYPES:
            b.expect((x.dtype, dtype), b.g.cast(operand, dtype), converted(x, dtype))
            like = b.g.full((), 0, dtype)
            b.expect((x.dtype, "like", dtype), b.g.cast_like(operand, like), converted(x, dtype))
            if x.dtype != BOOL != dtype and dtype.itemsize == x.dtype.itemsize:
                b.expect((x.dtype, "bits as", dtype), b.g.bitcast(operand, dtype), x.view(dtype))
    b.check(target, one_in=5)


def test_cast_there_and_back():
    b = Batch()
    for x in map(extremes, DTYPES):
        operand = b.input(x)
        for dtype in DTYPES:
            result = b.g.cast(b.g.cast(operand, dtype), x.dtype)
            b.expect((x.dtype, dtype), result, converted(converted(x, dtype), x.dtype))
    b.check("interp")


def test_where_and_clip(target):
    b, mask = Batch(), sample((3, 1), BOOL)
    for dtype in DTYPES:
        x = extremes(dtype)
        b.op("where", [mask, x, x[::-1]], np.where(mask, x, x[::-1]))
    for dtype in NUMBERS:
        x, low = extremes(dtype), np.array([[1], [5]], dtype)
        b.op("clip", [x, low], np.minimum(np.maximum(x, low), dtype.type(3)), max=3)
    x, byte = extremes(np.dtype(np.float32)), extremes(np.dtype(np.uint8))
    b.op("where", [x, x], np.where(x, x, -1), y=-1)
    b.op("where", [mask], np.where(mask, 1, 0.5), x=1, y=0.5)
    b.op("clip", [x], x)
    b.op("clip", [x], np.clip(x, None, np.nan), max=np.nan)
    b.op("clip", [byte], np.clip(byte, 0.5, 2.5), min=0.5, max=2.5)
    b.op("clip", [byte], np.clip(byte, -1, 300), min=-1, max=300)
    b.check(target, one_in=2)


def test_gelu_in_its_tanh_form(target):
    b, x = Batch(), 3 * normal(50, np.float64)
    expected = 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
    b.op("gelu", [x.astype(np.float32)], expected.astype(np.float32), {"atol": 2e-6}, approximate=True)
    b.check(target)


def test_symbols_broadcast_either_way(target):
    run = opc.compile(opc.trace(lambda x, y: x - y, "f32[a,b]", "f32[c]"), target)
    for a, b, c in itertools.product([0, 1, 2], [0, 1, 19], [0, 1, 19]):
        x, y = normal((a, b)), normal(c, seed=1)
        if b == c or 1 in (b, c):
            assert mismatch(run(x, y), x - y) is None
        else:
            with pytest.raises(opc.VerifyError, match="do not broadcast"):
                run(x, y)


def test_nextafter_and_the_floor_division_of_the_standard(target):
    b = Batch()
    for x, y in map(all_pairs, FLOATS):
        b.op("nextafter", [x, y], nextafter(x, y))
    x, y = all_pairs(np.dtype(np.float32))
    b.op("floored_quotient", [x, y], np.where(np.isinf(x) | np.isinf(y), x / y, x // y))
    b.check(target)
