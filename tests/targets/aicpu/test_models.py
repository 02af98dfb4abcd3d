"""Whole models as AI CPU operators."""

import json

import ml_dtypes
import numpy as np
import pytest
from click.testing import CliRunner

import opc
from opc.api.module import graph_of
from opc.cli.main import main
from opc.dialect.builder import Builder
from opc.dialect.replay import Replay
from opc.frontends import Imported
from tests.targets.aicpu.models import STABLEHLO, assert_gives_jax_results, needs_compiler

pytestmark = needs_compiler
NAMES = ['a"*/\n#error\\', "../$(x)", "int", "errno", "größe", "A", "a"]


def test_stablehlo_gives_jax_results():
    """The samples stand side by side in one model, since each operator's build has a fixed cost."""
    g, outputs = Builder(), {}
    for module in map(opc.load, STABLEHLO):
        inputs = [g.input(f"{module.name}_{name}", type) for name, type in module.inputs.items()]
        results = Replay(g).outputs(graph_of(module), inputs)
        outputs |= {f"{module.name}_{name}": value for name, value in results.items()}
    together = opc.Module(Imported(g.finish("main", outputs), {}), "samples")
    assert len(STABLEHLO) == 8
    assert_gives_jax_results(opc.compile(together, "aicpu"), *STABLEHLO)


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """Awkward names, a weight, an input that gives sizes, an index, and a parameter of each kind."""
    g = opc.Graph("../2 $(x) `y` */\nclass")
    x, shape, index = g.input(NAMES[0], "f32[n,300]"), g.input(NAMES[1], "i32[1]"), g.input("i", "i64[k]")
    scale, offset = g.parameter(NAMES[2], 0.1), g.parameter(NAMES[3], 3, "i8")
    flag, half = g.parameter(NAMES[4], True), g.parameter("h", 0.5, "bf16")
    g.output(NAMES[5], g.where(flag, x + np.arange(300, dtype="f4"), x))
    g.output(NAMES[6], g.broadcast_to(scale + offset, shape))
    g.output("rows", g.gather(x, index, mode="error"))
    g.output("h", half)
    folder = tmp_path_factory.mktemp("awkward")
    opc.compile(g.build(), "aicpu").save(folder / "project")
    assert [path.name for path in folder.iterdir()] == ["project"]
    return folder / "project"


@pytest.mark.parametrize("rows", [0, 1, 7])
def test_names_weights_and_parameters(awkward, rows):
    run, x = opc.load_compiled(awkward), np.random.default_rng(0).random((300, rows), "f4").T
    index = np.arange(rows)[::-1]
    summed, filled, picked, half = run(x, np.int32([5]), index)
    np.testing.assert_array_equal(summed, x + np.arange(300, dtype="f4"), strict=True)
    np.testing.assert_array_equal(filled, np.full(5, 3.1), strict=True)
    np.testing.assert_array_equal(picked, x[index], strict=True)
    assert (half.dtype, half) == (ml_dtypes.bfloat16, 0.5)
    others = {NAMES[2]: 0.25, NAMES[3]: -128, NAMES[4]: False, "h": 3}
    summed, filled, _, half = run(x, np.int32([rows]), index, **others)
    assert (summed.tolist(), filled.tolist(), half) == (x.tolist(), [-127.75] * rows, 3)
    assert run(x, np.int32([1]), index, **{NAMES[2]: 0.7})[1].tolist() == [0.7 + 3]


def test_bad_calls_are_refused_by_the_part_that_can_tell(awkward):
    run, x, size, index = opc.load_compiled(awkward), np.ones((2, 300), "f4"), np.int32([1]), np.int64([0])
    for inputs, message in (
        ((x[:, :5], size, index), "verifier .* dim 1 of input .* must be 300"),
        ((x[0], size, index), "verifier .* must have rank 2"),
        ((x, -5 * size, index), "verifier .* negative"),
        ((x, size, index + 2), "kernel .* out of range"),
    ):
        with pytest.raises(opc.VerifyError, match=message):
            run(*inputs)


def test_the_generated_cases_pass_on_two_targets(awkward, tmp_path):
    (cases,) = awkward.glob("testcases/st/*/*/*.json")
    for target in ("aicpu", "interp"):
        result = CliRunner().invoke(main, ["test", str(cases), "-t", target, "-o", str(tmp_path)])
        assert result.exit_code == 0, result.output
        report = json.loads((tmp_path / "st_report.json").read_text())["report_list"]
        assert [(case["target"], case["status"]) for case in report[:2]] == [(target, "success")] * 2


def test_one_operator_serves_several_types():
    module = opc.trace(lambda x, y: x * y + 1, "f32[n]", "f32[n]")
    module.name = "stdio"  # Its header must not hide the system's.
    run = opc.compile(module, "aicpu", dtypes="f64,i64")
    for x in (np.float64([0.1, 1e200]), np.int64([3, 2**31 + 1])):
        np.testing.assert_array_equal(run(x, x[::-1]), x * x[::-1] + 1, strict=True)
    with pytest.raises(opc.VerifyError, match=r"must be \(f64, f64\) or \(i64, i64\)"):
        run(np.float32([1]), np.float32([1]))
