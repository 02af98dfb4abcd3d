"""Transforms, solves and special functions at the arguments that the fuzzer does not reach."""

import numpy as np
import pytest
import scipy.special

import opc
from tests.batch import Batch, normal

TARGETS = ["interp", "cpp"]


@pytest.mark.parametrize("target", TARGETS)
def test_fourier_transforms_of_smooth_and_prime_lengths(target):
    batch = Batch()
    for length in (1, 400, 1009):
        x = normal((2, length), np.float64)
        spectrum = np.fft.rfft(x)
        result = batch.g.as_real(batch.g.rfft(batch.input(x)))
        batch.expect(f"rfft {length}", result, np.stack([spectrum.real, spectrum.imag], -1), atol=1e-11)
        batch.op("irfft", [spectrum], x, {"atol": 1e-13}, length=length)
    batch.check(target, one_in=3, turn=2)


def test_a_transform_of_a_symbolic_length():
    g = opc.Graph()
    g.output("y", g.fft(g.input("x", "f32[n]")))
    run = opc.compile(g.build(), "interp")
    for x in normal(5), normal(134):
        np.testing.assert_allclose(run(x), np.fft.fft(x), atol=1e-4, strict=True)


@pytest.mark.parametrize("target", TARGETS)
def test_solves_with_pivoting_at_a_symbolic_size(target):
    batch, a, b = Batch(symbolic=True), normal((2, 6, 6), np.float64), normal((6, 3), np.float64, 1)
    a[:, 0, 0], close = 0, {"atol": 1e-10}
    batch.op("solve", [a, b], np.linalg.solve(a, b), close)
    batch.op("det", [a], np.linalg.det(a), close)
    batch.op("cholesky", [a @ a.mT], np.linalg.cholesky(a @ a.mT), close)
    batch.check(target, one_in=3)


WIDE = np.array([1e-8, 0.3, 1, 1.999, 2, 7.5, 30, 200, 1e4])
SPECIAL = {
    "erfcx": (scipy.special.erfcx, [np.concatenate([-WIDE[:6], WIDE])]),
    "i0e": (scipy.special.i0e, [np.concatenate([-WIDE, WIDE])]),
    "ndtri": (scipy.special.ndtri, [np.array([0, 1e-300, 1e-9, 0.2, 0.5, 0.9, 1 - 1e-12, 1, 2])]),
    "igamma": (scipy.special.gammainc, [WIDE[1:, None], WIDE]),
    "igammac": (scipy.special.gammaincc, [WIDE[1:, None], WIDE]),
    "zeta": (scipy.special.zeta, [np.array([[2.0], [3], [6]]), np.array([-40.25, -8.9, -0.3, 0.3, 50])]),
}


@pytest.mark.parametrize("name", SPECIAL)
def test_special_functions_far_out(name):
    oracle, arrays = SPECIAL[name]
    batch = Batch()
    batch.g.output("y", batch.g.apply(name, *map(batch.input, arrays)))
    np.testing.assert_allclose(opc.compile(batch.g.build(), "interp")(*arrays), oracle(*arrays), 1e-9, 1e-300)
