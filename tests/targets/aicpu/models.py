"""The models that the tests of the AI CPU and of placement share."""

import shutil
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[3]
LOGSPACE = ROOT / "examples" / "logspace.mlir"
STABLEHLO = sorted((ROOT / "tests" / "data" / "stablehlo").glob("*.mlir"))
needs_compiler = pytest.mark.skipif(not shutil.which("c++"), reason="no C++ compiler")


def assert_gives_jax_results(run, *paths):
    stored = [item for path in paths for item in np.load(path.with_suffix(".npz")).items()]
    inputs, expected = ([array for name, array in stored if name.startswith(side)] for side in ("in", "out"))
    results = run(*inputs)
    for result, wanted in zip(results if len(expected) > 1 else [results], expected, strict=True):
        np.testing.assert_allclose(result, wanted, rtol=2e-5, atol=2e-6, strict=True)
