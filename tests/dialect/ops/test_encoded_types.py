"""The narrow types against ml_dtypes, and complex numbers against NumPy."""

import pickle

import ml_dtypes
import numpy as np
import pytest

import opc
from opc.shapes.dtypes import DType
from tests.batch import Batch, compiled_share, mismatch, normal

NARROW = [dtype.dtype for dtype in DType if dtype.is_narrow]
NARROW_FLOATS = [dtype for dtype in NARROW if "float" in dtype.name]
NARROW_INTEGERS = [dtype for dtype in NARROW if "int" in dtype.name]


def every(dtype):
    bits = (ml_dtypes.finfo if dtype in NARROW_FLOATS else ml_dtypes.iinfo)(dtype).bits
    return np.arange(2**bits, dtype=np.uint8).view(dtype)


def results(batch, values, target):
    for number, value in enumerate(values):
        batch.g.output(f"y{number}", value)
    return opc.compile(batch.g.build(), target)(*batch.arrays)


def test_casts_give_the_bits_of_ml_dtypes(target):
    # Every bf16 and its two neighbours in f32: each tie of each format, and both sides of it.
    ties = np.arange(2**16, dtype=np.uint32) << 16
    floats = np.concatenate([ties - 1, ties, ties + 1]).view(np.float32)
    batch, dtypes = Batch(), compiled_share(NARROW_FLOATS, target, 3)
    x = batch.input(floats)
    found = results(batch, [batch.g.cast(x, dtype) for dtype in dtypes], target)
    for result, dtype in zip(found, dtypes, strict=True):
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(result.view("u1"), floats.astype(dtype).view("u1"), dtype.name)
        assert result.dtype == dtype


def test_narrow_elements_are_read_moved_and_added(target):
    batch = Batch(symbolic=True)
    g = batch.g
    for dtype in NARROW:
        x = every(dtype)
        wide = x.astype(np.float32 if dtype in NARROW_FLOATS else np.int32)
        given = batch.input(x)
        batch.expect(f"read {dtype}", g.cast(given, wide.dtype), wide)
        moved = g.gather(g.concat([given, g.reverse(given)]), np.array([0, 2, -2]))
        batch.expect(f"move {dtype}", g.cast(moved, wide.dtype), wide[[0, 2, 1]])
        with np.errstate(all="ignore"):
            total = (wide + wide[1]).astype(dtype).astype(wide.dtype)
        batch.expect(f"add {dtype}", g.cast(g.add(given, x[1]), wide.dtype), total)
    for dtype in NARROW_INTEGERS:
        low, high = ml_dtypes.iinfo(dtype).min, ml_dtypes.iinfo(dtype).max
        x = np.float32([-99, -1.9, 0.9, 1.5, 99, np.nan])
        expected = np.int8([low, max(low, -1), 0, 1, high, 0])
        batch.expect(f"saturate {dtype}", g.cast(g.cast(batch.input(x), dtype), "i8"), expected)
    batch.check(target, one_in=5)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.float8_e4m3fn, np.complex64, np.complex128])
def test_constants_survive_text_files_and_folders(dtype, tmp_path):
    numbers = np.arange(1030) % 7 - 2.0
    large = (numbers * (0.1 - 1j) if np.dtype(dtype).kind == "c" else numbers).astype(dtype)
    g = opc.Graph()
    g.output("y", g.concat([g.input("x", f"{np.dtype(dtype).name}[n]"), large[:5], large]))
    g.build().save(tmp_path / "model.mlir")
    module = pickle.loads(pickle.dumps(opc.load(tmp_path / "model.mlir")))
    opc.compile(module, "cpp" if dtype is np.complex64 else "interp").save(tmp_path / "out")
    y = opc.load_compiled(tmp_path / "out")(large[:6:2])
    assert y.dtype == dtype and y.tobytes() == np.concatenate([large[:6:2], large[:5], large]).tobytes()


def complex_normal(shape, dtype=np.complex128, seed=0):
    return np.asarray(normal(shape, np.float64, seed) + 1j * normal(shape, np.float64, seed + 99), dtype)


def distance(actual, expected):
    """In units of the last place of the magnitude."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    return (
        np.max(abs(actual - expected) / np.maximum(abs(expected), 1e-30), initial=0)
        / np.finfo(actual.dtype).eps
    )


FUNCTIONS = ["sqrt", "exp", "expm1", "log", "log2", "log10"]
FUNCTIONS += [f"{a}{name}{h}" for a in ("", "a") for name in ("sin", "cos", "tan") for h in ("", "h")]


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_functions(dtype, target):
    z = np.concatenate([complex_normal(50, dtype) * scale for scale in (1e-3, 1, 5)])
    w, batch = complex_normal(150, dtype, 1), Batch(symbolic=True)
    x, y = batch.input(z), batch.input(w)
    unary = [*FUNCTIONS, "abs", "sign", "square", "reciprocal", "negative", "conj", "angle", "real", "imag"]
    cases = [(name, (x,), (z,)) for name in unary]
    cases += [(name, (x, y), (z, w)) for name in ("add", "subtract", "multiply", "divide", "pow")]
    cases = compiled_share(cases, target, 8, np.dtype(dtype).itemsize // 8)
    found = results(batch, [batch.g.apply(name, *operands) for name, operands, _ in cases], target)
    for result, (name, _, arrays) in zip(found, cases, strict=True):
        expected = getattr(np, name)(*(array.astype(np.clongdouble) for array in arrays))
        assert distance(result, expected.astype(result.dtype)) < 16, name


def test_complex_functions_at_zeros_cuts_and_infinities():
    sizes = [0.0, -0.0, 0.5, -0.5, 2.0, -2.0, np.inf, -np.inf]
    z = np.array([complex(a, b) for a in sizes for b in sizes])
    names, batch = [name for name in FUNCTIONS if name != "expm1"], Batch()
    x = batch.input(z)
    for name, result in zip(names, results(batch, [batch.g.apply(name, x) for name in names], "interp")):
        with np.errstate(all="ignore"):
            expected = getattr(np, name)(z)
        for part in (np.real, np.imag):
            # Where an argument is infinite, C99 leaves the sign of many results open.
            for where, shown in (
                (np.isfinite(z), part),
                (~np.isfinite(z), lambda x, part=part: abs(part(x))),
            ):
                problem = mismatch(shown(result[where]), shown(expected[where]), ulps=8)
                assert problem is None, f"{name} of {z[where]}: {problem}"


def test_complex_zeros_that_the_array_api_makes_positive(target):
    z, batch = np.array([complex(a, b) for b in (0.0, -0.0) for a in (0.0, -0.0)]), Batch()
    outputs = [batch.g.sign(batch.input(z)), batch.g.expm1(batch.input(z[:2]))]
    for result in results(batch, outputs, target):
        assert result.tobytes() == np.zeros_like(result).tobytes()


def test_complex_tensors(target):
    z, w, x = complex_normal((4, 3), np.complex64), complex_normal((3, 5), np.complex64, 1), normal((5, 4))
    batch, rows = Batch(symbolic=True), np.array([3, 0, 3, 1])
    g, (a, b, c) = batch.g, map(batch.input, (z, w, x))
    scattered = z.copy()
    np.multiply.at(scattered, rows, z)
    cases = [
        (a @ b, z @ w),
        (c @ a, x @ z),
        (c * 2j + 1, x * 2j + 1),
        (g.sum(a, [0]), z.sum(0)),
        (g.prod(a, [1]), z.prod(1)),
        (g.mean(a), z.mean()),
        (g.var(a), z.var()),
        (g.cumprod(a), z.cumprod(0)),
        (g.scatter(a, a, [batch.input(rows)], "prod"), scattered),
        (
            g.pad(g.transpose(a), [1, 0], [0, 2], 1 - 1j),
            np.pad(z.T, [(1, 0), (0, 2)], constant_values=1 - 1j),
        ),
        (g.where(g.real(a) > 0, a, g.gather(a, batch.input(rows))), np.where(z.real > 0, z, z[rows])),
    ]
    for result, (_, expected) in zip(results(batch, [case[0] for case in cases], target), cases, strict=True):
        np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize("op", ["max", "sort", "argmax", "floor", "erf", "softmax", "relu", "clip"])
def test_what_needs_an_order_refuses_complex_numbers(op):
    with pytest.raises(opc.VerifyError, match="no order|takes"):
        opc.infer(op, "c64[3]")


@pytest.mark.parametrize("number", [1j, -1.5 + 2e-30j, complex(np.inf, -np.inf), complex(-0.0, -0.0)])
def test_a_complex_number_in_text(number):
    g = opc.Graph()
    g.output("y", g.full([1], number, "c128"))
    assert opc.compile(opc.parse(str(g.build())), "interp")().tobytes() == np.array([number]).tobytes()
