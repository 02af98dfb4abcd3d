"""The C++ floating-point functions against NumPy and SciPy, on each compiler and instruction set."""

import functools
import math
import shutil
import subprocess
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from scipy import special

HERE = Path(__file__).resolve().parent
INCLUDE = HERE.parents[2] / "opc" / "targets" / "cpu" / "include"
FLAGS = (
    "-O2 -std=c++17 -ffp-contract=off -fno-math-errno -fno-trapping-math -fno-exceptions -fno-rtti"
    " -Wno-psabi -Wall -Wextra -Werror"
)
TYPE_NAMES = {"float32": "f32", "float64": "f64", "uint16": "u16"}
SWEEP = 1 << 13


@dataclass(frozen=True)
class Toolchain:
    compiler: str
    flags: str
    cpu_features: tuple[str, ...] = ()
    emulator: tuple[str, ...] = ()


TOOLCHAINS = {
    "gcc-native": Toolchain("g++", "-march=native"),
    "gcc-sse2": Toolchain("g++", "-march=x86-64", ("sse2",)),
    "gcc-v3": Toolchain("g++", "-march=x86-64-v3", ("avx2", "fma", "f16c", "bmi2", "movbe")),
    "clang-ubsan": Toolchain("clang++", "-march=native -fsanitize=undefined -fsanitize-trap=undefined"),
    "gcc-aarch64": Toolchain("aarch64-linux-gnu-g++", "-static", emulator=("qemu-aarch64",)),
}


def cpu_features():
    cpuinfo = Path("/proc/cpuinfo")
    return set(cpuinfo.read_text().split()) if cpuinfo.exists() else set()


@dataclass(frozen=True)
class Driver:
    command: tuple[str, ...]
    has_fma: bool

    def __call__(self, name, *operands, result_type=None):
        """The function's results, after checking that scalars and every vector width agree."""
        size, dtype = operands[0].size, operands[0].dtype
        count = -(-size // 16) * 16
        output = subprocess.run(
            [*self.command, name, TYPE_NAMES[dtype.name], str(count)],
            input=b"".join(np.resize(operand, count).tobytes() for operand in operands),
            stdout=subprocess.PIPE,
            check=True,
        ).stdout
        scalars, *vectors = np.frombuffer(output, result_type or dtype).reshape(-1, count)[:, :size]
        assert vectors
        for results in vectors:
            assert_identical(results, scalars, operands)
        return scalars


@pytest.fixture(scope="module", params=TOOLCHAINS)
def driver(request, tmp_path_factory):
    toolchain = TOOLCHAINS[request.param]
    missing = [tool for tool in (toolchain.compiler, *toolchain.emulator) if not shutil.which(tool)]
    missing += sorted(set(toolchain.cpu_features) - cpu_features())
    if missing:
        pytest.skip(f"needs {', '.join(missing)}")
    program = tmp_path_factory.mktemp("math") / "driver"
    compiler = [toolchain.compiler, *FLAGS.split(), *toolchain.flags.split()]
    subprocess.run([*compiler, f"-I{INCLUDE}", HERE / "math_driver.cpp", "-o", program], check=True)
    macros = subprocess.check_output([*compiler, "-dM", "-E", "-xc++", "-"], input="", text=True).split()
    return Driver((*toolchain.emulator, str(program)), "__FMA__" in macros or "__aarch64__" in macros)


@pytest.fixture(autouse=True)
def quiet_floating_point():
    with np.errstate(all="ignore"):
        yield


def as_bits(values):
    return values.view(f"u{values.itemsize}")


def assert_none(wrong, actual, expected, operands):
    examples = [
        f"{[operand[i] for operand in operands]} gave {actual[i]!r}, not {expected[i]!r}"
        for i in np.flatnonzero(wrong)[:5]
    ]
    assert not examples, f"{wrong.sum()} wrong results: {examples}"


def assert_identical(actual, expected, operands):
    same = (as_bits(actual) == as_bits(expected)) | (np.isnan(actual) & np.isnan(expected))
    assert_none(~same, actual, expected, operands)


def ulp_errors(actual, exact):
    """Distances from higher-precision values; infinite where a NaN, an infinity or a sign differs."""
    info, rounded = np.finfo(actual.dtype), exact.astype(actual.dtype)
    exponent = np.frexp(np.maximum(np.abs(exact), info.smallest_normal))[1]
    errors = np.abs(actual - exact) / np.ldexp(np.ones_like(exact), exponent - 1 - info.nmant)
    errors = np.where(np.isfinite(rounded) & (exact != 0), errors, np.where(actual == rounded, 0, np.inf))
    errors[(np.signbit(actual) != np.signbit(exact)) | np.isnan(actual)] = np.inf
    errors[np.isnan(actual) & np.isnan(exact)] = 0
    return errors


def with_neighbours(values):
    values = np.concatenate([values, np.nextafter(values, np.inf), np.nextafter(values, -np.inf)])
    return np.concatenate([values, -values])


def special_values(dtype):
    info = np.finfo(dtype)
    values = [0, 0.5, 0.75, 1, 1.5, 2, 2.5, 3, 10, 2.0**16, 2.0**30, np.inf, np.nan]
    values += [info.smallest_normal, info.max, 1 / info.eps, 2 / info.eps, 0.5 / info.eps + 0.5]
    values += [np.log(info.max), np.arccosh(info.max), np.log(info.smallest_subnormal)]
    return with_neighbours(np.array(values, dtype))


def random_bits(rng, dtype, count):
    return np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype)


@functools.cache
def unary_inputs(dtype, count=SWEEP):
    """Shuffled, so that ordinary values share their vectors with special ones."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    signs = rng.choice([-1, 1], count)
    parts = [
        special_values(dtype),
        random_bits(rng, dtype, count),
        np.ldexp(1.0, np.arange(info.minexp - info.nmant, info.maxexp)),
        rng.uniform(0, info.smallest_normal, count // 8),
        signs * 2 ** rng.uniform(-30, 20, count),
        signs * (1 + rng.uniform(-1, 1, count) ** 9),
        rng.uniform(-11, 11, count),
        rng.uniform(-1.2, 1.2, count) * np.log(info.max),
        rng.integers(-45000, 45000, count // 4) * (np.pi / 2),
        np.arange(-64, 64) / 2,
    ]
    return rng.permutation(np.concatenate([part.astype(dtype) for part in parts]))


@functools.cache
def binary_inputs(dtype, count=SWEEP):
    rng, info = np.random.default_rng(1), np.finfo(dtype)
    bases = np.concatenate([np.abs(random_bits(rng, dtype, count)), 1 + rng.uniform(-1, 1, count) ** 3])
    bases = bases.astype(dtype)
    pairs = [
        [grid.ravel() for grid in np.meshgrid(special_values(dtype), special_values(dtype))],
        [random_bits(rng, dtype, count), random_bits(rng, dtype, count)],
        [rng.uniform(-4, 4, count), rng.uniform(-4, 4, count)],
        [rng.uniform(-20, 20, count), rng.integers(-40, 40, count)],
        # Powers that span the whole range of results, where an error in the logarithm is magnified most.
        [bases, rng.uniform(-1.2, 1.05, bases.size) * info.maxexp / np.log2(bases)],
    ]
    return tuple(np.concatenate([part.astype(dtype) for part in column]) for column in zip(*pairs))


def inputs_for(name, dtype):
    is_binary = name in ("copysign", "fmod", "nextafter", "pow", "atan2")
    return binary_inputs(dtype) if is_binary else (unary_inputs(dtype),)


@functools.cache
def exact_results(name, dtype):
    return higher_precision(name, *inputs_for(name, dtype))


def higher_precision(name, *operands):
    if operands[0].dtype == np.float32:
        function = getattr(special if name.startswith("erf") else np, name)
        return function(*(operand.astype(np.float64) for operand in operands))
    if name.startswith("erf"):
        # SciPy has no long double version, and its double one strays by hundreds of ulp in erfc's tail.
        return np.vectorize(getattr(math, name))(*operands).astype(np.longdouble)
    if np.finfo(np.longdouble).nmant <= 52:
        pytest.skip("needs a long double wider than double")
    return getattr(np, name)(*(operand.astype(np.longdouble) for operand in operands))


EXACT = ["sqrt", "floor", "ceil", "trunc", "round", "abs", "copysign", "fmod", "nextafter"]
APPROXIMATE = [
    *("exp", "expm1", "log", "log1p", "log2", "log10", "pow", "cbrt", "erf", "erfc"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
]
each_float = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@each_float
@pytest.mark.parametrize("name", EXACT)
def test_exact_functions_match_numpy(driver, name, dtype):
    operands = inputs_for(name, dtype)
    assert_identical(driver(name, *operands), getattr(np, name)(*operands), operands)


@each_float
@pytest.mark.parametrize("name", APPROXIMATE)
def test_approximations_are_within_their_bound(driver, name, dtype):
    operands, exact = inputs_for(name, dtype), exact_results(name, dtype)
    actual = driver(name, *operands)
    assert_none(ulp_errors(actual, exact) >= (1 if name == "pow" else 4), actual, exact, operands)


@pytest.mark.parametrize("name", ["sin", "cos", "tanh", "erf"])
def test_bounded_functions_reach_one_and_never_pass_it(driver, name):
    peaks = np.arange(8)[:, None] * (np.pi / 2) + np.linspace(-1e-3, 1e-3, 4001)
    x = np.concatenate([peaks.ravel(), np.linspace(3, 12, 4 * SWEEP)]).astype(np.float32)
    assert np.abs(driver(name, x)).max() == 1


@pytest.mark.parametrize(
    ("name", "x", "expected"),
    [
        ("exp", [0], [1]),
        ("sin", [np.pi / 2, 1e-10], [1, 1e-10]),
        ("cos", [0, 1e-10], [1, 1]),
        ("cosh", [0], [1]),
        ("tanh", [10, np.inf, -np.inf], [1, 1, -1]),
        ("erf", [4, np.inf, -np.inf], [1, 1, -1]),
        ("erfc", [0, -np.inf], [1, 2]),
        ("expm1", [-np.inf], [-1]),
        ("log2", 2.0 ** np.arange(-149, 128), np.arange(-149, 128)),
        ("log10", 10 ** np.arange(11), np.arange(11)),
        ("cbrt", np.arange(-256, 257) ** 3, np.arange(-256, 257)),
    ],
)
def test_familiar_values_are_exact(driver, name, x, expected):
    x = np.array(x, np.float32)
    assert_identical(driver(name, x), np.array(expected, np.float32), [x])


@each_float
def test_pow_is_exact_when_the_result_is_representable(driver, dtype):
    info = np.finfo(dtype)
    cases = [(2, k, math.ldexp(1, k)) for k in range(info.minexp - info.nmant, info.maxexp)]
    cases += [(x, 1, x) for x in unary_inputs(dtype)]
    cases += [(root * root, 0.5, root) for root in range(4096)]
    cases += [(root * root, 1.5, root**3) for root in range(256)]
    for base in range(-300, 301):
        powers = [(k, base**k) for k in range(54) if abs(base**k) <= int(info.max) and abs(base**k) < 2**99]
        cases += [(base, k, float(power)) for k, power in powers if int(dtype(float(power))) == power]
    x, y, expected = (np.array(column, dtype) for column in zip(*cases))
    assert_identical(driver("pow", x, y), expected, [x, y])


@each_float
def test_fma_rounds_once_where_the_machine_can(driver, dtype):
    a, b = np.random.default_rng(2).uniform(-2, 2, (2, 256)).astype(dtype)
    c = -(a * b)
    lost = [Fraction(x) * Fraction(y) + Fraction(z) for x, y, z in zip(a.tolist(), b.tolist(), c.tolist())]
    expected = np.array(lost, dtype) if driver.has_fma else np.zeros_like(a)
    assert_identical(driver("fma", a, b, c), expected, [a, b, c])


HALF_TYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16}
EVERY_HALF = np.arange(1 << 16, dtype=np.uint16)


@pytest.mark.parametrize("half", HALF_TYPES)
def test_every_half_widens_exactly(driver, half):
    actual = driver(f"{half}_to_f32", EVERY_HALF, result_type=np.float32)
    assert_identical(actual, EVERY_HALF.view(HALF_TYPES[half]).astype(np.float32), [EVERY_HALF])


@pytest.mark.parametrize(("dtype", "half"), [(np.float32, "f16"), (np.float64, "f16"), (np.float32, "bf16")])
def test_narrowing_rounds_once_to_nearest_even(driver, dtype, half):
    values = EVERY_HALF[: 1 << 15].view(HALF_TYPES[half]).astype(dtype)
    finite = values[np.isfinite(values)]
    steps = np.diff(finite)
    ties = finite + np.append(steps, steps[-1]) / 2
    # NaNs whose payload lies wholly in the dropped bits, or would carry into the sign.
    infinity = as_bits(np.array([np.inf], dtype))
    awkward_nans = np.concatenate([infinity + 1, infinity | (infinity - 1)]).view(dtype)
    x = np.concatenate([values, with_neighbours(ties), awkward_nans, unary_inputs(dtype)])
    actual = driver(f"{TYPE_NAMES[x.dtype.name]}_to_{half}", x, result_type=HALF_TYPES[half])
    assert_identical(actual, x.astype(HALF_TYPES[half]), [x])
