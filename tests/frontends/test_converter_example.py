import json
import runpy
from pathlib import Path

import numpy as np
from scipy.special import softmax

import opc

EXAMPLE = Path(__file__).parents[2] / "examples/converter.py"
CONVERTER = runpy.run_path(str(EXAMPLE))


def test_the_converted_model_runs(tmp_path, capsys):
    CONVERTER["main"](EXAMPLE.with_suffix(".json"), tmp_path / "m.mlir")
    assert "flat: f32[batch,48]" in capsys.readouterr().out
    random = np.random.default_rng(0)
    image, gain, weight = (random.normal(size=s).astype("f") for s in ((2, 3, 4, 4), (2, 1), (48, 10)))
    scores = opc.compile(tmp_path / "m.mlir", "interp")(image, gain, weight)
    np.testing.assert_allclose(scores, softmax(image.reshape(2, 48) * gain @ weight, 1), atol=1e-5)


def test_it_finds_each_fault_once():
    model = json.loads(EXAMPLE.with_suffix(".json").read_text())
    model["layers"][0]["shape"], model["layers"][1]["shape"] = [-1, -1], [-3, 48]
    _, errors = CONVERTER["check"](model)
    assert [error.diagnostics[0].location.name for error in errors] == ["flat", "wide"]
