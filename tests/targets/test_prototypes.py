"""The prototype that the user chose, and what lets a framework call it."""

import json
import runpy
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import opc
import opc.array_api as xp
from opc.cli.main import main
from opc.runtime.toolchain import find_compiler

EXAMPLES = Path(__file__).parents[2] / "examples"
BIASED = """
    opc.func @main(%a: f32[n,3], %b: f32[3], %lengths: i64[n,1], %scales: f32[3] = [1, 2, 0.5]) {
      %scaled = opc.multiply(%a, %scales)
      %biased = opc.add(%scaled, %b)
      %shifted = opc.add(%biased, 0.25)
      %columns = opc.arange(0, 3)
      %is_inside = opc.less(%columns, %lengths)
      %y = opc.where(%is_inside, %shifted, 0.0)
      %next = opc.add(%lengths, 1)
      opc.return %y, %next
    }"""
PROTOTYPE = {
    "op_type": "RMSBiasV2",
    "input_names": "x,bias,lengths",
    "output_names": ["y", "next_lengths"],
    "attributes": {"shift": 0.25},
    "optional": "bias=1",
}


def command(*words, status=0):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("prototype")
    opc.compile(opc.parse(BIASED), "ascendc", soc="ascend910b,ascend310p", **PROTOTYPE).save(root / "ascendc")
    opc.compile(opc.parse(BIASED), "aicpu", **PROTOTYPE).save(root / "aicpu")
    return root


def test_the_prototype_has_the_chosen_names(folders):
    (prototype,) = json.loads((folders / "ascendc/rms_bias_v2.json").read_text())
    assert prototype["op"] == "RMSBiasV2"
    inputs = [(x["name"], x["param_type"]) for x in prototype["input_desc"]]
    assert inputs == [("x", "required"), ("bias", "optional"), ("lengths", "required")]
    assert [y["name"] for y in prototype["output_desc"]] == ["y", "next_lengths"]
    attributes = [(a["name"], a["type"], a["default_value"]) for a in prototype["attr"]]
    assert attributes == [("scales", "list_float", [1, 2, 0.5]), ("shift", "float", 0.25)]
    assert "ascend910b;ascend310p" in (folders / "ascendc/CMakePresets.json").read_text()


@pytest.mark.parametrize(
    ("target", "options"), [("ascendc", {}), ("ascendc", {"soc": "ascend310p"}), ("aicpu", {})]
)
def test_lists_optional_inputs_and_i64(folders, target, options):
    run, rng = opc.load_compiled(folders / target, **options), np.random.default_rng(0)
    x, bias, lengths = rng.random((41, 3), "f4"), rng.random(3, "f4"), rng.integers(-2, 5, (41, 1))
    y, following = run(x, bias, lengths, scales=[3, 0, -1], shift=2)
    np.testing.assert_allclose(y, np.where(np.arange(3) < lengths, x * [3, 0, -1] + bias + 2, 0), rtol=1e-6)
    np.testing.assert_array_equal(following, lengths + 1, strict=True)
    y, _ = run(x, lengths=lengths)
    np.testing.assert_allclose(y, np.where(np.arange(3) < lengths, x * [1, 2, 0.5] + 1.25, 0), rtol=1e-6)
    for large in (2**31 - 1, 2**32 + 1, -(2**31) - 1):
        lengths[40] = large
        if target == "aicpu":
            assert run(x, None, lengths)[1][40] == large + 1
        else:
            with pytest.raises(opc.VerifyError, match="does not fit in the 32 bits"):
                run(x, None, lengths)


def test_i64_that_is_only_chosen_keeps_all_its_bits():
    run = opc.compile(opc.trace(lambda x, keep: xp.where(keep, x, -100), "i64[n]", "bool[n]"), "ascendc")
    x, keep = np.int64([2**62 + 1, -(2**40), 5, 7]), np.bool_([1, 1, 0, 1])
    np.testing.assert_array_equal(run(x, keep), np.where(keep, x, -100), strict=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output_names": "y"}, "a distinct name for each of the 2 outputs"),
        ({"attributes": "gain=0.5"}, "one literal 0.5; the model has none"),
        ({"attributes": "gain"}, "not of the form NAME=NUMBER"),
        ({"optional": "bais=0"}, "no input 'bais'"),
        ({"optional": "a=0,lengths=0"}, "no required input has its dim n"),
        ({"tiles": "m=4"}, "no axis 'm'"),
        ({"tiles": "n=0"}, "AXIS=N"),
        ({"soc": "ascend910b,ascend920"}, "no soc 'ascend920'"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(opc.UnsupportedError, match=message):
        opc.compile(opc.parse(BIASED), "ascendc", **options)


@pytest.mark.parametrize("target", ["ascendc", "aicpu"])
def test_a_project_passes_its_own_cases(folders, target, tmp_path):
    (cases,) = (folders / target).glob("testcases/st/*/*/*.json")
    assert "3 cases: 3 passed" in command("test", cases, "-o", tmp_path)


def test_the_unit_tests_notice_a_wrong_result(folders, tmp_path):
    def passes(folder):
        tests = runpy.run_path(str(folder / "testcases/ut/test_rms_bias_v2.py"))
        result = tests["unittest"].TestResult()
        tests["unittest"].defaultTestLoader.loadTestsFromTestCase(tests["RMSBiasV2Test"]).run(result)
        return result.testsRun == 3 and result.wasSuccessful()

    assert passes(folders / "ascendc")
    data = (
        shutil.copytree(folders / "ascendc", tmp_path / "copy") / "testcases/data/rms_bias_v2/sample0_x.bin"
    )
    data.write_bytes(bytes(len(data.read_bytes())))
    assert not passes(tmp_path / "copy")


def test_the_onnx_plugin_reads_the_attributes(folders, tmp_path):
    (tmp_path / "graph").mkdir(), (tmp_path / "register").mkdir()
    (tmp_path / "graph/operator.h").touch()
    shutil.copy(Path(__file__).with_name("fake_register.h"), tmp_path / "register/register.h")
    plugins = sorted((folders / "ascendc/framework").glob("*_plugin/*.cc"))
    (tmp_path / "main.cc").write_text("".join(f'#include "{plugin}"\n' for plugin in plugins))
    subprocess.run([*find_compiler(), "-std=c++17", "-I.", "main.cc"], cwd=tmp_path, check=True)

    def parsed(*attributes):
        text = json.dumps({"attribute": attributes}) if attributes else ""
        return subprocess.check_output([tmp_path / "a.out", text], text=True).split()

    assert parsed() == ["scales", "1", "2", "0.5", "shift", "0.25"]
    other = {"name": "note", "type": 3, "s": 'a "}", {name: [shift'}
    given = [other, {"f": "1e-05", "name": "shift", "type": 1}, {"name": "scales", "floats": [-1.5, 0, 3]}]
    assert parsed(*given) == ["scales", "-1.5", "0", "3", "shift", "1e-05"]


def test_the_installer_keeps_other_vendors(folders, tmp_path):
    project = shutil.copytree(folders / "aicpu", tmp_path / "project")
    (project / "build_out/vendor/op_proto").mkdir(parents=True)
    (vendors := tmp_path / "opp dir/vendors").mkdir(parents=True)
    (vendors / "config.ini").write_text("load_priority=other,opc_rms_bias_v2,last\n")
    (vendors / "other").mkdir()
    subprocess.run([project / "install.sh", vendors.parent], check=True, capture_output=True)
    assert (vendors / "config.ini").read_text() == "load_priority=opc_rms_bias_v2,other,last\n"
    assert (vendors / "opc_rms_bias_v2/op_proto").is_dir() and (vendors / "other").is_dir()


def test_add_rms_norm_goes_from_pytorch_to_torch_ops(tmp_path, capsys):
    torch = pytest.importorskip("torch")
    example = runpy.run_path(str(EXAMPLES / "add_rms_norm.py"))
    example["main"](tmp_path / "project")
    assert "match PyTorch's" in capsys.readouterr().out
    operator = torch.ops.my_ops.add_rms_norm_custom
    assert str(operator.default._schema).startswith(
        "my_ops::add_rms_norm_custom(Tensor x1, Tensor x2, Tensor gamma, float epsilon="
    )
    x, gamma = (
        torch.ones(3, 8, dtype=torch.bfloat16, device="meta"),
        torch.ones(8, dtype=torch.bfloat16, device="meta"),
    )
    found = [(y.dtype, *y.shape) for y in operator(x, x, gamma)]
    assert found == [(torch.bfloat16, 3, 8), (torch.float32, 3, 1), (torch.bfloat16, 3, 8)]
    with pytest.raises(RuntimeError, match="dim 0 of input 'gamma' must be width"):
        operator(x, x, gamma[:7])

    layer = type(
        "Layer", (torch.nn.Module,), {"forward": lambda self, x, gamma: operator(x, x, gamma, 0.5)[1]}
    )()
    dims = [{0: torch.export.Dim("rows")}, None]
    exported = torch.export.export(layer, (torch.ones(3, 8), torch.ones(8)), dynamic_shapes=dims).module()
    torch.testing.assert_close(exported(torch.ones(5, 8), torch.ones(8)), torch.full((5, 1), 4.5**-0.5))
