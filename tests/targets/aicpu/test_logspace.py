"""The LogSpace operator: its project, its results, its own tests, and edits to it."""

import configparser
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import opc
from opc.cli.main import main
from tests.targets.aicpu.models import LOGSPACE, needs_compiler

pytestmark = needs_compiler
KERNEL = "cpukernel/impl/log_space_kernels.cc"
TWO, TEN = np.float32([2]), np.float32([10])


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logspace") / "a project"
    result = CliRunner().invoke(main, ["compile", str(LOGSPACE), "-t", "aicpu", "-o", str(folder)])
    assert result.exit_code == 0, result.output
    return folder


@pytest.fixture(scope="module")
def run(project):
    return opc.load_compiled(project)


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


@pytest.fixture
def copy(project, tmp_path):
    return Path(shutil.copytree(project, tmp_path / "a copy"))


def test_it_is_one_operator_with_attributes(project):
    prototype = (project / "op_proto" / "log_space.h").read_text()
    assert re.findall(r"^ *\.?([A-Z_]+\(.*)", prototype, re.MULTILINE) == [
        "REG_OP(LogSpace)",
        "INPUT(start, TensorType({DT_FLOAT, DT_FLOAT16}))",
        "INPUT(end, TensorType({DT_FLOAT, DT_FLOAT16}))",
        "OUTPUT(y, TensorType({DT_FLOAT, DT_FLOAT16}))",
        "ATTR(steps, Int, 100)",
        "ATTR(base, Float, 10.0f)",
        "ATTR(dtype, Int, 0)",
        "OP_END_FACTORY_REG(LogSpace)",
    ]
    ini = configparser.ConfigParser()
    ini.read(project / "cpukernel/op_info_cfg/aicpu_kernel/log_space.ini")
    keys = ("opInfo.subTypeOfInferShape", "opInfo.userDefined", "input1.name", "output0.type")
    assert [ini["LogSpace"][key] for key in keys] == ["1", "True", "end", "DT_FLOAT,DT_FLOAT16"]


def test_compiling_needs_no_compiler_and_repeats_itself(project, tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    run = opc.compile(LOGSPACE, "aicpu")
    run.save(tmp_path)
    assert (tmp_path / "manifest.json").read_text() == (project / "manifest.json").read_text()
    with pytest.raises(opc.BuildError, match="no C\\+\\+ compiler"):
        run(TWO, TEN)


def test_powers_of_two(run):
    expected = [4, 7.4069977, 13.715903, 25.398417, 47.031506, 87.09056, 161.2699, 298.63144, 552.9906, 1024]
    np.testing.assert_allclose(run(TWO, TEN, steps=10, base=2), np.float32(expected), rtol=1e-6, strict=True)


@pytest.mark.parametrize("given", [np.float32, np.float16])
@pytest.mark.parametrize(("code", "wanted"), [(0, np.float32), (1, np.float16), ("f16", np.float16)])
def test_every_value_is_within_one_ulp(run, given, code, wanted):
    start, end = given(0.1), given(4.3)
    result, exact = run(start, end, dtype=code), np.logspace(float(start), float(end), 100)
    assert (result.dtype, result.shape) == (wanted, (100,))
    assert np.all(np.abs(result - exact) <= np.spacing(exact.astype(wanted)))


@pytest.mark.parametrize("steps", [0, 1, 2, 100_003])
def test_the_shape_follows_steps(run, steps, monkeypatch):
    monkeypatch.setenv("OPC_NUM_THREADS", "3")
    result = run(TWO, TEN, steps=steps, base=1.5)
    np.testing.assert_allclose(
        result, np.logspace(2, 10, steps, base=1.5, dtype="f4"), rtol=2e-7, strict=True
    )


@pytest.mark.parametrize(
    ("end", "attributes", "reason"),
    [
        (np.ones((2, 3), "f4"), {}, r"'end' must have one element .*end: f32\[2,3\]"),
        (np.ones(0, "f4"), {}, "'end' must have one element"),
        (np.float16([1]), {}, r"must be \(f32, f32\) or \(f16, f16\)"),
        (TEN, {"steps": -1}, "steps cannot be negative .*steps = -1"),
        (TEN, {"steps": -(2**63)}, "steps cannot be negative"),
        (TEN, {"steps": 2**62}, r"more than 2\^56 elements"),
        (TEN, {"dtype": 3}, r"'dtype' must be 0 \(f32\) or 1 \(f16\)"),
    ],
)
def test_the_generated_verifier_refuses(run, end, attributes, reason):
    with pytest.raises(opc.VerifyError, match=f"its verifier refuses the call: .*{reason}"):
        run(TWO, end, **attributes)


def test_its_case_file_passes_and_so_does_the_example(project, tmp_path):
    generated = project / "testcases/st/log_space/aicpu_kernel/LogSpace_case.json"
    for arguments, count in (([generated], 11), ([LOGSPACE.with_suffix(".cases.json"), "-m", project], 7)):
        result = CliRunner().invoke(main, ["test", *map(str, arguments), "-o", str(tmp_path)])
        assert result.exit_code == 0, result.output
        assert f"{count} cases: {count} passed" in result.output


def test_a_folder_runs_its_own_edited_files(copy):
    edit(copy / KERNEL, "attributes.base = value->GetFloat()", "attributes.base = value->GetFloat() + 1")
    (copy / "op_proto" / "._log_space.cc").write_bytes(b"\0\5\26\7")
    assert opc.load_compiled(copy)(TWO, TWO, steps=1, base=2).tolist() == [9]


def test_a_kernel_that_leaves_its_buffers_is_stopped(copy):
    faults = """
      float* y = static_cast<float*>(ctx.Output(0)->GetData());
      if (attributes.steps == 1) y[1] = 0;
      if (attributes.steps == 2) y[-1] = 0;
      if (attributes.steps == 3) *static_cast<float*>(ctx.Input(0)->GetData()) = 0;
      if (attributes.steps == 4) return KERNEL_STATUS_TIMEOUT;
    """
    edit(copy / KERNEL, "  switch (form) {", faults + "  switch (form) {")
    run = opc.load_compiled(copy)
    for steps, message in enumerate(
        ["outside its tensors", "before the start", "wrote to an input", "status 3"], 1
    ):
        with pytest.raises(opc.OpcError, match=message):
            run(TWO, TEN, steps=steps)


def test_a_file_that_does_not_compile_is_named(copy):
    edit(copy / KERNEL, '#include "cpu_kernel_utils.h"', '#include "missing.h"')
    with pytest.raises(opc.BuildError, match=rf"{KERNEL}:\d+"):
        opc.load_compiled(copy)(TWO, TEN)


@pytest.mark.skipif(
    not shutil.which("cmake") or not Path("/usr/include/gtest").exists(), reason="no CMake or googletest"
)
def test_its_unit_tests_pass_and_catch_a_broken_operator(copy):
    def failures():
        subprocess.run(["cmake", "--build", "build"], cwd=copy, check=True, capture_output=True)
        done = subprocess.run(
            ["ctest", "--test-dir", "build", "-V"], cwd=copy, capture_output=True, text=True
        )
        assert "30 tests from 2 test suites ran" in done.stdout
        failed = set(re.findall(r"FAILED  \] LogSpace(\S+)", done.stdout))
        assert bool(done.returncode) == bool(failed)
        return failed

    subprocess.run(["cmake", "-S", ".", "-B", "build"], cwd=copy, check=True, capture_output=True)
    assert failures() == set()
    edit(copy / KERNEL, "(call.inputs[1])", "(call.inputs[0])")
    edit(copy / "op_proto/log_space.cc", "\nVERIFY_FUNC_REG", "\n// VERIFY_FUNC_REG")
    assert failures() == {
        *(f"Kernel.MatchesNumPyOnSample{k}" for k in range(8)),
        *(f"Proto.RefusesABad{what}{k}" for what in ("Input", "Attribute") for k in range(2)),
    }
