import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.special import softmax

from opc.cli.main import main
from opc.targets.interp import Interpreter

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
    call = Interpreter._call
    monkeypatch.setattr(Interpreter, "_call", lambda *args: [result * 1.01 for result in call(*args)])
    assert "differs from the reference" in opc("run model.mlir -t interp --check", 1).stderr


@pytest.mark.parametrize(
    "files", ["x.npy gain.npy", "gain=gain.npy x.npy", "named.npz", "ordered.npz", "x.npy --bind gain=[2]"]
)
def test_inputs_from_files(files):
    np.savez("named.npz", gain=GAIN, x=X.astype(">f4"))
    np.savez("ordered.npz", in0=X, in1=GAIN, out0=X)
    opc(f"run model.mlir {files} -t interp --attr steps=5 --attr base=2 -o y.npz")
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
        ("ops expnd", 1, "did you mean 'expand'"),
    ],
)
def test_errors_go_to_standard_error(line, status, message):
    result = opc(line, status)
    assert re.search(message, result.stderr) and not result.stdout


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


def test_ops():
    assert "logspace(start, end, steps=100, base=10.0" in opc("ops").stdout
    assert "numpy | torch | paddle | onnx" in opc("ops expand").stdout


def test_the_op_reference_is_current():
    assert opc("ops --markdown").stdout == (ROOT / "docs" / "ops.md").read_text(), "run `make docs`"


def test_bench_lists_each_kernel_with_its_source_ops():
    lines = opc("bench model.mlir --dim batch=100 --seconds 0").stdout.splitlines()
    assert "f32[100,1]" in lines[0] and "GB/s" in lines[1] and "whole call on cpp" in lines[-1]
    assert "logspace" in lines[2] and "softmax" in lines[3]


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
