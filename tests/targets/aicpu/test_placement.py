"""`ascendc` with `fallback="aicpu"`."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import opc
import opc.array_api as xp
from opc.cli.main import main
from tests.targets.aicpu.models import STABLEHLO, assert_gives_jax_results, needs_compiler

pytestmark = needs_compiler


@pytest.mark.parametrize("path", STABLEHLO, ids=lambda path: path.stem)
def test_stablehlo_gives_jax_results(path):
    assert_gives_jax_results(opc.compile(path, "ascendc", fallback="aicpu"), path)


def test_a_mixed_graph_says_what_went_where_and_runs_from_its_folder(tmp_path):
    module = opc.trace(lambda x: xp.exp(xp.cumulative_sum(x, axis=1)), "f32[n,m]")
    module.save(model := tmp_path / "running.mlir")
    with pytest.raises(opc.UnsupportedError):
        opc.compile(model, "ascendc", soc="ascend310p")

    def command(*words):
        result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output.splitlines()

    folder = tmp_path / "project"
    first, second, why, _ = command(
        "compile", model, "-t", "ascendc", "--soc", "ascend310p", "--fallback", "aicpu", "-o", folder
    )
    assert first.startswith("RunningK0 (cumsum): AI CPU, because ")
    assert second == "RunningK1 (exp): AI Core"
    assert why.startswith("OpcRunning is 2 operators, not one: cumsum: ")
    (placement,) = json.loads((folder / "manifest.json").read_text())["placement"]
    assert [(step["unit"], *step["inputs"].values()) for step in placement["operators"]] == [
        ("aicpu", {"input": "x"}),
        ("aicore", {"operator": "RunningK0", "output": "y0"}),
    ]

    run = opc.load_compiled(folder)
    for shape in ((3, 37), (0, 4)):
        x = np.random.default_rng(0).uniform(-1, 1, shape).astype("f4")
        np.testing.assert_allclose(run(x), np.exp(np.cumsum(x, 1)), rtol=1e-5, strict=True)
    (cases,) = folder.glob("aicpu/testcases/st/*/*/*.json")
    assert command("test", cases, "-o", tmp_path)[-2] == "3 cases: 3 passed, 0 failed, 0 errors"
