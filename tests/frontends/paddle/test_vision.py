"""Detection, sampling and signal ops, and the files of Paddle 2, against what `record_vision.py` recorded."""

import zipfile
from pathlib import Path

import numpy as np
import pytest

import opc
from tests.batch import thinned

DATA = Path(__file__).parents[2] / "data" / "paddle"
PROGRAMS = [
    (archive, name.removesuffix(".npz"))
    for archive in ("vision", "pdmodel")
    for name in zipfile.ZipFile(DATA / f"{archive}.zip").namelist()
    if name.endswith(".npz")
]


@pytest.mark.parametrize(("archive", "name"), thinned(PROGRAMS, 3))
def test_results_are_paddles(tmp_path, archive, name):
    zipfile.ZipFile(DATA / f"{archive}.zip").extractall(tmp_path)
    run, recorded = opc.compile(tmp_path / name, "interp"), np.load(tmp_path / f"{name}.npz")
    for call in "01":
        results = run(*(recorded[f"{call}/x{k}"] for k in range(len(run.inputs))))
        for k, result in enumerate(results if isinstance(results, tuple) else [results]):
            np.testing.assert_allclose(result, recorded[f"{call}/y{k}"], 1e-4, 1e-5, err_msg=k, strict=True)
