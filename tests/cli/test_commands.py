import io
import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.special import softmax

from opc.cli.main import main
from opc.cli.values import read_value
from opc.targets.execute import HostInterpreter

ROOT = Path.cwd()
X, GAIN = np.float32([[1], [2], [3]]), np.float32([2])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copy(ROOT / "examples" / "model.mlir", tmp_path)
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    np.save("gain.npy", GAIN)


def opc(line, status=0, **options):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False, **options)
    assert result.exit_code == status, result.output
    return result


def test_compile_then_run_with_check():
    opc("compile model.mlir -o out")
    names = {
        "manifest.json",
        "model.cpp",
        "model.h",
        "CMakeLists.txt",
        "libmodel.so",
        "model.weights.safetensors",
    }
    assert names < {path.name for path in Path("out").iterdir()}
    assert "match the NumPy reference" in opc("run out --check").stdout
    assert "y: f32[0,3]" in opc("run out --check --dim batch=0 --attr steps=3 -t interp").stdout


def test_check_fails_on_a_wrong_result(monkeypatch):
    call = HostInterpreter._call
    monkeypatch.setattr(HostInterpreter, "_call", lambda *args: [result * 1.01 for result in call(*args)])
    assert "differs from the reference" in opc("run model.mlir -t interp --check", 1).stderr


@pytest.mark.parametrize(
    "files",
    [
        "x.npy gain.npy",
        "gain=gain.npy x.npy",
        "named.npz",
        "ordered.npz",
        "x.npy --bind gain=[2]",
        "x=one.npz gain.npy",
        "x=x.npy other.npz",
    ],
)
def test_inputs_from_files(files):
    np.savez("named.npz", gain=GAIN, x=X.astype(">f4"))
    np.savez("ordered.npz", in0=X, in1=GAIN, out0=X)
    np.savez("one.npz", y=X)
    np.savez("other.npz", x=-X, gain=GAIN, y=X)
    assert not opc(f"run model.mlir {files} -t interp --attr steps=5 --attr base=2 -o y.npz").stderr
    with np.load("y.npz") as results:
        assert list(results) == ["y"]
        np.testing.assert_allclose(
            results["y"], softmax(2 * np.sin(X * np.logspace(-1, 1, 5, base=2)), 1), 1e-5
        )


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("run missing.mlir", 1, "No such file"),
        ("run . ", 1, "not a compiled folder"),
        ("run model.mlir x.npy", 1, "input 'gain'.* is missing"),
        ("run model.mlir gain.npy gain.npy", 1, "input 'x' must be"),
        ("run model.mlir model.mlir", 1, "not a .npy or .npz"),
        ("run model.mlir --dim batc=2", 1, "did you mean 'batch'"),
        ("run model.mlir --dim batch=-2", 2, "whole number"),
        ("run model.mlir --attr steps", 2, "NAME=VALUE"),
        ("run model.mlir --attr steps=many", 2, "not a number"),
        ("run model.mlir --attr stps=2", 1, "did you mean 'steps'"),
        ("verify model.mlir --input x=f32[4,2]", 1, "dim 1 of input 'x' must be 1"),
        ("compile model.mlir -o x.npy", 1, "cannot write"),
        ("compile model.mlir -o .", 1, "did not write"),
        ("compile model.mlir -t gpu", 2, "'gpu'"),
        ("opt model.mlir -p fusee", 2, "did you mean 'opc-fuse'"),
        ("opt model.mlir -p fuse", 1, "decomposed"),
        ("opt model.mlir -p zzzz", 2, "choose from opc-inline"),
        ("run model.mlir --cpu x86", 2, "x86-64-v3"),
        ("run model.mlir --soc ascend310p", 2, "is for ascendc"),
        ("compile model.mlir --dtypes f16", 2, "-t chooses the target"),
        ("explain model.mlir -t aicpu --dtypes f17", 2, "did you mean 'f16'"),
        ("run model.mlir steps=3", 1, "--attr NAME=VALUE"),
        pytest.param(f"run {'m' * 300}", 1, "too long", id="a long name"),
        ("ops expnd", 1, "did you mean 'expand'"),
    ],
)
def test_errors_go_to_standard_error(line, status, message):
    result = opc(line, status)
    assert re.search(message, result.stderr) and not result.stdout


@pytest.mark.parametrize(
    ("line", "warning"),
    [
        ("run model.mlir x.npy gain.npy --dim batch=9", "--dim has no effect"),
        ("run model.mlir misspelt.npz", "(?s)'step' is no input.*did you mean 'steps'"),
        ("run model.mlir foreign.npz", "none of X, G is an input"),
        ("run model.mlir -o y.npy", "y.npy is a .npz archive"),
        ("compile model.mlir --emit source -o source.mlir", "-o has no effect"),
        ("compile model.mlir --emit cpp", "that of the target cpp"),
    ],
)
def test_what_has_no_effect_is_named(line, warning):
    np.savez("misspelt.npz", x=X, gain=GAIN, step=3)
    np.savez("foreign.npz", X=X, G=GAIN)
    assert re.search(warning, opc(f"{line} -t interp").stderr)


@pytest.mark.parametrize(
    ("text", "value"),
    {
        "03": 3, "+3": 3, "1e3": 1000.0, "True": True, "-inf": -np.inf, "": [], "[]": [], "[2]": [2],
        "2,": [2], "2, -1": [2, -1], "(2,)": [2], "[.5, inf]": [0.5, np.inf], "[1,2],[3,4]": [[1, 2], [3, 4]],
    }.items(),
)  # fmt: skip
def test_values_as_people_write_them(text, value):
    assert repr(read_value("v", text)) == repr(value)


@pytest.mark.parametrize(
    ("line", "victim"),
    [
        ("run model.mlir", "model.mlir"),
        ("run model.mlir", "x.npy"),
        ("test examples/logspace.cases.json -c powers_of_two", "model.json"),
    ],
    ids=["model", "input", "report"],
)
def test_a_file_of_another_kind_is_replaced_only_by_force(line, victim):
    shutil.copytree(ROOT / "examples", "examples")
    Path("model.json").write_text("{}")
    before, line = Path(victim).read_bytes(), f"{line} -t interp -o {victim}"
    assert "--force" in opc(line, 1).stderr and Path(victim).read_bytes() == before
    opc(f"{line} --force")
    assert Path(victim).read_bytes() != before
    if victim != "model.mlir":
        opc(line)


def test_an_annotated_model_replaces_only_a_model():
    Path("m.onnxtxt").write_text(
        '<ir_version: 10, opset_import: ["": 20]> g (float[n] x) => (y) { y = Abs(x) }'
    )
    assert "--force" in opc("verify m.onnxtxt --annotate x.npy", 1).stderr and np.load("x.npy").shape == (
        3,
        1,
    )
    opc("verify m.onnxtxt --annotate x.npy --force")
    opc("verify x.npy --annotate x.npy")


def test_results_on_standard_output():
    data = opc("run model.mlir x.npy gain.npy --attr steps=1 -t interp --check -o -").stdout_bytes
    assert np.load(io.BytesIO(data))["y"].tolist() == [[1], [1], [1]]


def test_a_locale_that_lacks_the_letters_of_a_name():
    Path("model.mlir").write_text(Path("model.mlir").read_text().replace("(y:", '("结果":'), "utf-8")
    runner = CliRunner(charset="latin-1")
    assert r"\u7ed3\u679c: f32" in runner.invoke(main, "run model.mlir -t interp").stdout
    assert "结果".encode() in runner.invoke(main, "opt model.mlir -p dce").stdout_bytes


def test_verify():
    assert "phase: f32[8,5]" in opc("verify model.mlir --shapes --input x=f32[8,1] --bind steps=5").stdout
    good = json.loads(opc("verify - --json", input=Path("model.mlir").read_text()).stdout)
    assert good["ok"] and good["types"]["y"] == "f32[batch,steps]"
    Path("bad.mlir").write_text(Path("model.mlir").read_text().replace("[-1, %steps]", "[-3, 2]"))
    (finding,) = json.loads(opc("verify bad.mlir --json", 1).stdout)["diagnostics"]
    assert (finding["op"], finding["code"], finding["location"]["line"]) == ("expand", "negative-size", 5)


def test_stages_can_be_printed():
    assert "opc.fusion" in opc("opt model.mlir").stdout
    assert opc("opt model.mlir -p infer-shapes,cse --print-after-all").stdout.count("// after opc-") == 2
    assert "opc.fold" in opc("compile model.mlir --emit loops").stdout
    assert opc("compile model.mlir --emit cpp --name net").stdout.count("net_run") == 1
    assert "tile.schedule" in opc("compile model.mlir --emit tiles --soc ascend310p").stdout


def test_tiles_leave_out_what_falls_back():
    Path("mixed.mlir").write_text(
        "opc.func @main(%x: f64[n]) {\n %y = opc.cumsum(%x)\n %f = opc.cast(%y, dtype=f32)\n"
        " %z = opc.exp(%f)\n %s = opc.sum(%z)\n opc.return %s\n}"
    )
    assert "tensor of f64" in opc("compile mixed.mlir --emit tiles", status=1).stderr
    assert "instruction=Exp" in opc("compile mixed.mlir --emit tiles --fallback aicpu").stdout


def test_ops():
    assert "logspace(start, end, steps=100, base=10.0" in opc("ops").stdout
    assert "numpy | torch | paddle | onnx" in opc("ops expand").stdout


def test_the_op_reference_is_current():
    assert opc("ops --markdown").stdout == (ROOT / "docs" / "ops.md").read_text(), "run `make docs`"


def test_bench_lists_each_kernel_with_its_source_ops():
    lines = opc("bench model.mlir --dim batch=100 --seconds 0").stdout.splitlines()
    assert "f32[100,1]" in lines[0] and "GB/s" in lines[1] and "whole call on cpp" in lines[-1]
    assert "roof, us" in lines[1] and "logspace" in lines[2] and "softmax" in lines[3]


@pytest.mark.skipif(not shutil.which("aarch64-linux-gnu-g++"), reason="needs a cross compiler")
def test_a_folder_for_another_cpu_is_rebuilt_to_run_here():
    opc("compile model.mlir --cpu aarch64 -o out")
    assert Path("out/libmodel.so").read_bytes()[18] == 183
    assert "match" in opc("run out --check").stdout


@pytest.mark.parametrize(
    ("cpu", "lanes"), [("x86-64", 4), ("x86-64-v3", 8), ("x86-64-v4", 16), ("aarch64", 4)]
)
def test_vectors_follow_the_cpu(cpu, lanes):
    assert (
        f"vec<f32, {lanes}>" in opc(f"compile model.mlir --cpu {cpu} --emit cpp").stdout.split("// expand")[1]
    )


def test_the_last_of_two_values_counts():
    np.save("short.npy", X[:1])
    assert "f32[2,16]" in opc("run model.mlir -t interp --dim batch=9 --dim batch=2").stdout
    result = opc("run model.mlir -t interp x=x.npy x=short.npy gain.npy")
    assert "f32[1,16]" in result.stdout and "'x' is given twice" in result.stderr


def test_a_file_name_that_is_no_text_in_the_locale():
    name = os.fsdecode("模型.mlir".encode("gbk"))
    shutil.copy("model.mlir", name)
    opc(f"compile {name} -t interp -o out")
    opc("run out --check")


def test_a_file_in_the_place_of_the_folder():
    assert "x.npy is not a folder" in opc("compile model.mlir -t interp -o x.npy/deep", 1).stderr
