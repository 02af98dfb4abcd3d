"""Each call's result against NumPy or SciPy."""

import ml_dtypes
import numpy as np
import pytest
from scipy import special

from tests.targets.ascendc.checker.probe import Probe

F16, F32, I16, I32, U8, U16 = np.float16, np.float32, np.int16, np.int32, np.uint8, np.uint16
BF16 = ml_dtypes.bfloat16
SPELLINGS = {"float16": "half", "float32": "float"}
RANDOM = np.random.default_rng(0)
X, W = (RANDOM.standard_normal(256).astype(F32) * 3 for _ in range(2))
UNIT = np.abs(X) / 16 + F32(0.01)
INTS, OTHER_INTS = (RANDOM.integers(-(2**31), 2**31, 256).astype(I32) for _ in range(2))
SHORTS, OTHER_SHORTS = INTS.astype(U16), OTHER_INTS.astype(U16)
CASES = []


def spelled(array):
    return SPELLINGS.get(array.dtype.name, f"{array.dtype.name}_t")


def case(statements, expected, x=X, w=W, rtol=0.0, **options):
    """`a` and `b` hold `x` and `w`, and the statements must leave `expected` in `c`."""
    loads = [f"auto {t} = loaded<{spelled(v)}>({p}, {v.size});" for t, p, v in (("a", "x", x), ("b", "w", w))]
    size = expected.size
    body = f"{' '.join(loads)} auto c = fresh<{spelled(expected)}>({size}); {statements}; save(y, c, {size});"
    CASES.append(pytest.param(body, x, w, expected, rtol, options, id=f"{len(CASES)}-{statements[:24]}"))


def wide(function, *arrays):
    return function(*(array.astype(np.float64) for array in arrays)).astype(arrays[0].dtype)


SPECIALS = np.resize(F32([np.nan, np.inf, -np.inf, 0, -0.0, 1e-40, 6e-8, 65504, 65520]), 256)
BINARY = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Max": np.maximum, "Min": np.minimum}
for name, function in BINARY.items():
    case(f"{name}(c, a, b, 256)", function(X, W))
    case(f"{name}(c, a, b, 256)", function(X.astype(F16), W.astype(F16)), X.astype(F16), W.astype(F16))
    case(f"{name}(c, a, b, 256)", function(INTS, OTHER_INTS), INTS, OTHER_INTS)
    if name != "Sub":
        case(f"{name}s(c, a, 1.5f, 256)", function(SPECIALS, F32(1.5)), SPECIALS)
case("Div(c, a, b, 256)", X / W)
case("Axpy(c = b, a, 2.f, 256)", 2 * X + W)
case("MulAddDst(c = b, a, a, 256)", wide(lambda x, w: x * x + w, X, W))
case("FusedMulAdd(c = b, a, a, 256)", wide(lambda x, w: x * w + x, X, W))
case("LeakyRelu(c, a, .5f, 256)", np.where(X < 0, X / 2, X))
case("And(c, a, b, 256)", SHORTS & OTHER_SHORTS, SHORTS, OTHER_SHORTS)
case("Or(c, a, b, 256)", SHORTS | OTHER_SHORTS, SHORTS, OTHER_SHORTS)
case("Not(c, a, 256)", ~SHORTS, SHORTS)
case("ShiftLeft(c, a, 5, 256)", INTS << 5, INTS)
case("ShiftRight(c, a, 5, 256)", INTS >> 5, INTS)

UNARY = {"Ln": np.log, "Asin": np.arcsin, "Acos": np.arccos, "Atan": np.arctan, "Asinh": np.arcsinh}
UNARY |= {"Atanh": np.arctanh, "Erf": special.erf, "Erfc": special.erfc, "Sigmoid": special.expit}
UNARY |= {name: getattr(np, name.lower()) for name in ["Exp", "Sqrt", "Reciprocal", "Log", "Log2", "Log10"]}
UNARY |= {name: getattr(np, name.lower()) for name in ["Sin", "Cos", "Tan", "Sinh", "Cosh", "Tanh"]}
for name, function in UNARY.items():
    case(f"{name}(c, a, 256)", wide(function, UNIT), UNIT, rtol=1e-5 if name in ("Atan", "Tanh") else 2e-7)
for name in ["Abs", "Floor", "Ceil", "Round", "Trunc", "Sign"]:
    case(f"{name}(c, a, 256)", getattr(np, name.lower())(X))
case("Power(c, a, b, fresh<uint8_t>(2048), 256)", wide(np.power, UNIT, W), UNIT, rtol=1e-5)
case("Power(c, 2.f, a)", wide(np.exp2, X), rtol=1e-5)
case("Power(c, a, 3, 256)", INTS**3, INTS)
case("Fmod(c, a, b, 256)", np.fmod(X, W))

HALVES = np.arange(-128, 128, dtype=F32) / 2
EVERY_HALF = np.arange(0, 2**16, 3, dtype=U16)[:21840].view(F16)
with np.errstate(all="ignore"):
    SCALED = X * np.exp2(np.linspace(-28, 18, 256, dtype=F32))
    case("Cast(c, a, RoundMode::CAST_NONE, 21840)", EVERY_HALF.astype(F32), EVERY_HALF)
    for values in (SPECIALS, SCALED, 2048 + 2 * HALVES):
        case("Cast(c, a, RoundMode::CAST_NONE, 256)", values.astype(F16), values)
        case("Cast(c, a, RoundMode::CAST_RINT, 256)", values.astype(BF16), values)
for mode, function in {"RINT": np.rint, "FLOOR": np.floor, "CEIL": np.ceil, "TRUNC": np.trunc}.items():
    case(f"Cast(c, a, RoundMode::CAST_{mode}, 256)", function(HALVES).astype(I32), HALVES)
    # Halves are 1 apart from 1024 to 2048.
    case(f"Cast(c, a, RoundMode::CAST_{mode}, 256)", function(X - 1500).astype(F16), X - 1500)
case("Cast(c, a, RoundMode::CAST_ROUND, 256)", np.trunc(HALVES + np.sign(HALVES) / 2).astype(I32), HALVES)
case(
    "Cast(c, a, RoundMode::CAST_TRUNC, 256)", np.clip(HALVES * 8, 0, 255).astype(U8), (HALVES * 8).astype(F16)
)
case("Cast(c, a, RoundMode::CAST_NONE, 64, 4, {1, 1, 4, 8})", X.astype(F16))

ROWS, LANE = X.reshape(4, 64), np.arange(256) % 64
case("Add(c = b, a, b, 10, 4, {})", np.where(LANE < 10, X + W, W))
case("uint64_t odd[] = {~0ull / 3 * 2, 0}; Abs(c = b, a, odd, 4, {})", np.where(LANE % 2, abs(X), W))
case("Mul(c, a, b, 64, 4, {1, 1, 0, 8, 8, 1})", (X.reshape(4, 8, 8) * W[:32].reshape(4, 1, 8)).ravel())
case("Abs(c, a, 64, 2, {1, 2, 8, 16})", abs(X.reshape(16, 2, 8)[:, 0]).ravel())
case("Max(c = b, a, b, 64, 4, {1, 1, 1, 0, 8, 0})", np.maximum(ROWS.max(0), W[:64]))
case(
    "SetMaskCount(); SetVectorMask<float, MaskMode::COUNTER>(200); Abs<float, false>(c = b, a, 0, 1, {})",
    np.where(np.arange(256) < 200, abs(X), W),
)
case("Duplicate(c = b, 7.f, 8, 4, 1, 8)", np.where(LANE < 8, F32(7), W))
case("CreateVecIndex(c, -5, 256)", np.arange(-5, 251, dtype=I32))
case("ArithProgression(c, 1.f, .5f, 256)", 1 + np.arange(256, dtype=F32) / 2)

for mode, function in {"LT": np.less, "GE": np.greater_equal, "NE": np.not_equal, "EQ": np.equal}.items():
    bits = np.packbits(function(X.round(), W.round()), bitorder="little")
    case(f"Compare(c, a, b, CMPMODE::{mode}, 256)", bits, X.round(), W.round())
MASKED = "auto m = fresh<uint8_t>(); CompareScalar(m, a, 1.f, CMPMODE::GT, 256); settle();"
case(MASKED + "Select(c, m, a, b, SELMODE::VSEL_TENSOR_TENSOR_MODE, 256)", np.where(X > 1, X, W))
case(MASKED + "Select(c, m, a, 9.f, SELMODE::VSEL_TENSOR_SCALAR_MODE, 64, 4, {})", np.where(X > 1, X, 9))
case(MASKED + "Select(c, m, a, b, SELMODE::VSEL_CMPMASK_SPR, 256)", np.where(np.tile(X[:64] > 1, 4), X, W))


def leading(values):
    """A block of `b` whose first elements are replaced."""
    return np.concatenate([np.asarray(values, F32), W[len(values) : 8]])


def index(position):
    return I32(position).view(F32)


WHOLE = X.round()
for soc in ("ascend910b", "ascend310p"):
    case("ReduceSum(c = b, a, fresh(), 200)", leading([WHOLE[:200].sum()]), WHOLE, soc=soc)
case("ReduceMax(c = b, a, fresh(), 256, true)", leading([X.max(), index(X.argmax())]))
case("ReduceMin(c = b, a, fresh(), 10, 4, 8)", leading([ROWS[:, :10].min()]))
case("WholeReduceSum(c = b, a, 50, 4, 1, 1, 8)", leading(WHOLE.reshape(4, 64)[:, :50].sum(1)), WHOLE)
case(
    "WholeReduceMax(c, a, 64, 4, 1, 1, 8)",
    np.stack([ROWS.max(1), ROWS.argmax(1).astype(I32).view(F32)], 1).ravel(),
)
case("BlockReduceMin(c, a, 4, 64, 1, 1, 8)", X.reshape(32, 8).min(1))
case("PairReduceSum(c, a, 4, 64, 1, 1, 8)", X[::2] + X[1::2])
for pattern, axis in (("AR", 1), ("RA", 0)):
    statement = f"uint32_t s[] = {{8, 32}}; ReduceSum<float, Pattern::Reduce::{pattern}>(c, a, s, true)"
    case(statement, WHOLE.reshape(8, 32).sum(axis), WHOLE)

ORDER = RANDOM.permutation(256)[:248] % 255
case("Brcb(c, a, 2, {1, 8})", X[:16].repeat(8))
case("Gather(c, a, b, 4, 248)", X[1 + ORDER], w=(4 * ORDER).astype(np.uint32))
case("uint64_t n; GatherMask(c, a, 2, false, 0, {1, 4, 8, 0}, n)", X[1::2])
case(
    "uint64_t n; GatherMask(c, a, b, true, 256, {1, 1, 8, 8}, n)",
    X[3::4],
    w=np.full(8, 0x88888888, np.uint32),
)
case("Transpose(c, a)", SHORTS.reshape(16, 16).T.ravel(), SHORTS)
case(
    "Transpose(c, a, fresh<uint8_t>(4096), {2, 4, 4, 8, TransposeType::TRANSPOSE_NCHW2NHWC})",
    X.reshape(2, 4, 32).transpose(0, 2, 1).ravel(),
)
case(
    """LocalTensor<float> d[16], s[16]; for (int i = 0; i < 16; ++i) d[i] = c[8 * i], s[i] = a[16 * i];
    TransDataTo5HD(d, s, {false, false, 2, 16, 1})""",
    X.reshape(16, 16).T.ravel(),
)
case("uint32_t d[] = {8, 3}, s[] = {8, 1}; BroadCast<float, 2, 1>(c, a, d, s)", X[:8].repeat(3))
case("uint32_t d[] = {3, 8}, s[] = {1, 8}; BroadCast<float, 2, 0>(c, a, d, s)", np.tile(X[:8], 3))

case("DataCopy(c, gm(x)[1], {4, 2, 6, 0})", np.roll(X, -1).reshape(4, 64)[:, :16].ravel())
case("DataCopy(c, a, {4, 1, 7, 0})", ROWS[:, :8].ravel())
case(
    "DataCopyPad(c, gm(x), {4, 20, 236, 0, 0}, {true, 1, 2, 9.f})",
    np.pad(ROWS[:, :5], [(0, 0), (1, 2)], constant_values=9).ravel(),
)
case(
    "DataCopyPad(c, gm(x), {4, 20, 236, 0, 0}, {true, 0, 0, 9.f})", ROWS[:, [0, 1, 2, 3, 4, 0, 0, 0]].ravel()
)
case(
    "DataCopyPad(gm(workspace), a, {4, 24, 7, 0, 0}); settle(); DataCopy(c, gm(workspace), 24)",
    ROWS[:, :6].ravel(),
)
case(
    "save(workspace, a, 256); SetAtomicAdd<float>(); save(workspace, b, 256); SetAtomicNone(); settle();"
    "DataCopy(c, gm(workspace), 256)",
    X + W,
)

case(
    "SetMaskCount(); SetVectorMask<float, MaskMode::COUNTER>(8);Copy<float, false>(c, a, 0, 4, {1, 1, 1, 8})",
    ROWS[:, :8].ravel(),
)
case(
    "Pad(c, a, {1, 2, 9}, {8, 5, 5})",
    np.pad(X[:40].reshape(8, 5), [(0, 0), (1, 2)], constant_values=9).ravel(),
)
case("fresh(47500); Erf(c, a, 256)", wide(special.erf, X), rtol=2e-7)
case("Duplicate(c, min(sqrt(4.f), max(3, 1)), 8)", np.full(8, 2, F32))
case("UnPad(c, a, {0, 2}, {4, 64})", ROWS[:, :62].ravel())
case("constexpr half tiny = -1e-7f; Duplicate(c, tiny, 16)", np.full(16, -1e-7, F16))

PROBE = Probe(entry.values[0] for entry in CASES)


@pytest.mark.parametrize(("body", "x", "w", "expected", "rtol", "options"), CASES)
def test_result(body, x, w, expected, rtol, options):
    (result,) = PROBE.run(body, x, w, expected, **options).outputs
    assert result.dtype == expected.dtype
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(result.astype(np.float64), expected.astype(np.float64), rtol=rtol, atol=0)
