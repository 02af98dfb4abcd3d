"""Saved programs against the results of Paddle itself."""

import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import opc

ARCHIVE = Path(__file__).parents[2] / "data" / "paddle" / "programs.zip"
NAMES = [name.removesuffix(".json") for name in zipfile.ZipFile(ARCHIVE).namelist() if name.endswith(".json")]
NATIVE = ["expand_reshape", "transformer"]


@pytest.mark.parametrize(("name", "target"), [*((n, "interp") for n in NAMES), *((n, "cpp") for n in NATIVE)])
def test_results_are_paddles_at_two_sizes(saved, name, target):
    assert opc.verify(saved / f"{name}.json").diagnostics == []
    run, recorded = opc.compile(saved / f"{name}.json", target), np.load(saved / f"{name}.npz")
    for size in "01":
        results = run(*(recorded[f"{size}/x{k}"] for k in range(len(run.inputs))))
        results = results if isinstance(results, tuple) else (results,)
        assert len(results) == sum(key.startswith(f"{size}/y") for key in recorded)
        for k, result in enumerate(results):
            expected = recorded[f"{size}/y{k}"]
            tolerance = 1e-6 if expected.dtype == np.float64 else 1e-4
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(
                    result, expected, tolerance, tolerance / 10, err_msg=f"result {k}", strict=True
                )
            else:
                np.testing.assert_array_equal(result, expected, f"result {k}", strict=True)


def test_shapes_that_paddle_leaves_open_are_inferred(saved):
    (result,) = opc.load(saved / "expand_reshape.json").outputs.values()
    assert str(result) == "f32[?,2,3]"


def test_neither_paddle_nor_torch_is_imported(saved):
    script = "import sys, opc; opc.load(sys.argv[1]); sys.exit(bool({'paddle', 'torch'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", script, saved / "cnn.json"], check=True)
