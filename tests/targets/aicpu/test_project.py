"""What an AI CPU project says of itself, and what the toolkit's build needs of it."""

import shutil
import subprocess

import numpy as np
import pytest

import opc
import opc.array_api as xp
from opc.targets.aicpu.findings import findings
from tests.targets.aicpu.models import needs_compiler


def saved(function, type, name, folder):
    module = opc.trace(function, type)
    module.name = name
    (run := opc.compile(module, "aicpu")).save(folder)
    return run


@pytest.mark.parametrize(
    ("function", "type", "reason"),
    [
        (xp.negative, "f32[4096,4096]", "64 MiB"),
        (lambda x: x[1000:], "f32[n]", "give results"),
        (lambda x: xp.take(x, x + 100), "i32[4]", "out of range"),
    ],
)
def test_a_suite_that_computes_nothing_says_so(function, type, reason, tmp_path):
    (note,) = saved(function, type, "bare", tmp_path).notes
    assert "no generated test computes Bare" in note and reason in note
    assert "GTEST_SKIP" in (tmp_path / "testcases/ut/aicpu_test/bare/test_bare_impl.cc").read_text()


def test_a_built_in_name_and_an_old_link_line_are_found(tmp_path):
    assert saved(xp.negative, "f32[n]", "add", tmp_path).notes == []
    assert list(findings(tmp_path)) == []
    for file, word in (("op_proto/add.h", "Opc"), ("cpukernel/CMakeLists.txt", "-Wl,-Bsymbolic")):
        (tmp_path / file).write_text((tmp_path / file).read_text().replace(word, ""))
    assert [finding.code for finding in findings(tmp_path)] == ["built-in", "link"]
    with pytest.warns(UserWarning, match=r"\[(built-in|link)\]"):
        opc.load_compiled(tmp_path)


@needs_compiler
@pytest.mark.skipif(not shutil.which("cmake"), reason="no CMake")
@pytest.mark.parametrize("context", ["aicpu", "cpu_kernels"])
def test_the_link_line_suits_the_toolkits_archive(context, tmp_path):
    saved(xp.negative, "f32[n]", "flip", tmp_path)
    (toolkit := tmp_path / "toolkit").mkdir()
    for name in ("cpu_kernel.h", f"lib{context}_context.a", "libbase_ascend_protobuf.a"):
        (toolkit / name).touch()
    command = [
        "cmake",
        "-G",
        "Unix Makefiles",
        "-S",
        "cpukernel",
        "-B",
        "build",
        f"-DASCEND_HOME_PATH={toolkit}",
    ]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    line = (tmp_path / "build/CMakeFiles/cust_aicpu_kernels.dir/link.txt").read_text()
    whole = line.partition("--whole-archive")[2].partition("--no-whole-archive")[0]
    assert f"lib{context}_context.a" in whole
    assert ("libbase_ascend_protobuf.a" in whole) == ("-Bsymbolic" in line) == (context == "aicpu")


@needs_compiler
def test_f64_parameters_assertions_and_an_odd_signature(tmp_path):
    g = opc.Graph("stdio")
    x, _ = g.input("输入", "f64[n]"), g.input("errno", "i8[m]")
    g.check(g.input("positive", "bool[]"), "x must be positive")
    y = x * g.parameter("gain", 0.3)
    for name, value in {"y": y, "same": y, "target": x}.items():
        g.output(name, value)
    x, unused = np.float64([1, 3]), np.int8([1])
    with pytest.raises(opc.UnsupportedError, match="f64"):
        opc.compile(g.build(), "ascendc")
    for run in (opc.compile(g.build(), "aicpu"), opc.compile(g.build(), "ascendc", fallback="aicpu")):
        np.testing.assert_array_equal(run(x, unused, np.True_), [x * 0.3, x * 0.3, x])
        np.testing.assert_array_equal(run(x, unused, np.True_, gain=0.1)[0], x * 0.1)
        with pytest.raises(opc.VerifyError, match=r"x must be positive.*\[assertion\]"):
            run(x, unused, np.False_)
