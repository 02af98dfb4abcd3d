"""The programs of `record_control.py`, against what eager Paddle gave."""

import zipfile
from pathlib import Path

import numpy as np
import pytest

import opc


def calls(name, folder, target="interp"):
    for archive in (Path(__file__).parents[2] / "data/paddle").glob("control*.zip"):
        zipfile.ZipFile(archive).extractall(folder)
    path = folder / f"{name}.{'pdmodel' if name == 'old' else 'json'}"
    if name == "random":  # Saving turns dropout off.
        path.write_text(path.read_text().replace('"D": true}, "N": "is_test"', '"D": false}, "N": "is_test"'))
    run, data = opc.compile(path, target), np.load(folder / f"{name}.npz")
    for call in sorted({key[2] for key in data if key.startswith("in")}):
        found = run(*(data[key] for key in data if key.startswith(f"in{call}_")))
        expected = [data[key] for key in data if key.startswith(f"out{call}_")]
        yield from zip(found if isinstance(found, tuple) else [found], expected, strict=True)


@pytest.mark.parametrize("name", ["lists", "exits", "recurrent", "selections", "detector", "old"])
def test_programs(name, tmp_path):
    for found, expected in calls(name, tmp_path):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5, strict=True)


def test_random_numbers_have_paddles_distributions(tmp_path):
    opc.seed(0)
    for a, b in calls("random", tmp_path):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        np.testing.assert_allclose([a.mean(), a.std()], [b.mean(), b.std()], atol=0.04)
