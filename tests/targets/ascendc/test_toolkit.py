"""The toolkit's rules: an emitted project keeps them, and the checker tells of an edit that does not."""

import json
import math
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import opc
import opc.array_api as xp
from opc.cli.main import main
from opc.targets.ascendc.checker import Project

X = np.float32([1, -2, 3])


@pytest.fixture(scope="module")
def add(tmp_path_factory):
    """It has a built-in's name, names that the generators use, and defaults that they cannot print."""
    g = opc.Graph("add")
    x = g.input("out", "f32[n]") + g.input("y_out", "f32[n]")
    for name, default in {"src": 2.5, "lim": math.inf, "tmp0": 0.123456789}.items():
        x = g.minimum(x, g.parameter(name, default, "f32"))
    g.output("y", x)
    g.output("z", -x)
    opc.compile(g.build(), "ascendc").save(folder := tmp_path_factory.mktemp("add"))
    return folder


def edited(folder, copy, *edits):
    shutil.copytree(folder, copy)
    for file, old, new in edits:
        text, count = re.subn(old, new, (copy / file).read_text())
        assert count
        (copy / file).write_text(text)
    return copy


def invoke(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def test_an_emitted_project_keeps_the_rules(add):
    (prototype,) = json.loads((add / "add.json").read_text())
    assert prototype["op"] == "OpcAdd"
    assert [tensor["name"] for tensor in prototype["input_desc"]] == ["arg_out", "arg_y_out"]
    attributes = {attribute["name"]: attribute["param_type"] for attribute in prototype["attr"]}
    assert attributes == {"arg_src": "optional", "lim": "required", "arg_tmp0": "required"}
    assert "COMPILE_OPTIONS -std=c++17" in (add / "op_host/CMakeLists.txt").read_text()
    assert (
        "OP_TYPE OpcAdd KERNEL_DIR ./ KERNEL_FILE add.cpp" in (add / "op_kernel/CMakeLists.txt").read_text()
    )
    assert "vendors/opc_add/" in (add / "aclnn_invocation/CMakeLists.txt").read_text()
    assert Project.open(add).operators["OpcAdd"].findings == []
    np.testing.assert_array_equal(opc.load_compiled(add)(X, X)[0], np.minimum(2 * X, np.float32(0.123456789)))


def test_edits_that_break_the_rules_are_found(add, tmp_path):
    host = "op_host/add.cpp"
    folder = edited(
        add,
        tmp_path / "edited",
        ("op_host/CMakeLists.txt", r" COMPILE_OPTIONS [^)]*", ""),
        ("CMakePresets.json", "opc_add", "customize"),
        (host, r"\bOpcAdd\b", "Add"),
        (host, '"arg_', '"'),
        (host, r"REQUIRED\).Float\(", "OPTIONAL).Float(0.123456789f"),
        (host, r"\.AutoContiguous\(\)", ""),
    )
    found = Project.open(folder).operators["Add"].findings
    assert [f.code for f in found] == [
        "standard",
        "vendor",
        "built-in",
        *["name"] * 4,
        *["default"] * 2,
        "strides",
    ]
    assert Path(found[0].location.file) == folder / "op_host/CMakeLists.txt"


def test_warnings_and_printing_reach_the_caller(add, tmp_path, capsys):
    folder = edited(
        add,
        tmp_path / "edited",
        ("CMakePresets.json", "opc_add", "customize"),
        (
            "op_kernel/add.cpp",
            r"copy_out\(y_gm(,.*;)",
            r'\g<0> copy_out(arg_out_gm\1 printf("tile");',
        ),
    )
    with pytest.warns(UserWarning) as caught:
        opc.load_compiled(folder)(X, X)
    assert [re.search(r"\[(.+?)\]", str(w.message))[1] for w in caught] == ["vendor", "input-written"]
    assert "tile" in capsys.readouterr().err
    assert "[vendor]" in invoke("run", folder, "--op", "Add", *ALL_GIVEN)


ALL_GIVEN = [
    "--input",
    "arg_out=f32[3]",
    "--input",
    "arg_y_out=f32[3]",
    "--attr",
    "lim=1",
    "--attr",
    "arg_tmp0=1",
]


def test_the_user_may_choose_the_names(add, tmp_path):
    invoke("compile", add, "-t", "ascendc", "--name", "MySum", "--vendor", "acme", "-o", tmp_path)
    assert json.loads((tmp_path / "my_sum.json").read_text())[0]["op"] == "MySum"
    assert '"acme"' in (tmp_path / "CMakePresets.json").read_text()
    opc.load_compiled(tmp_path).save(tmp_path / "again")
    assert (tmp_path / "again/manifest.json").read_text() == (tmp_path / "manifest.json").read_text()
    with pytest.warns(UserWarning, match="the toolkit has its own SwiGlu"):
        opc.compile(opc.trace(xp.negative, "f32[n]"), "ascendc", op_type="SwiGlu")
    assert "must be ASCII" in invoke("compile", add, "-t", "ascendc", "--vendor", "a/b", status=1)


def test_models_with_names_in_other_scripts_stay_apart(tmp_path):
    found = set()
    for name in ("加法", "乘法"):
        module = opc.trace(lambda x: -x, "f32[n]")
        module.name = name
        opc.compile(module, "ascendc").save(tmp_path / name)
        found |= set(re.findall(r'"(opc_\w+)"', (tmp_path / name / "CMakePresets.json").read_text()))
        found |= set(re.findall(r"OP_TYPE (\w+)", (tmp_path / name / "op_kernel/CMakeLists.txt").read_text()))
    assert len(found) == 4


def test_a_long_kernel_names_few_tensors(tmp_path):
    module = opc.trace(lambda x, y: xp.sin(x) * xp.asinh(y) + xp.pow(x, y), "f32[n]", "f32[n]")
    opc.compile(module, "ascendc").save(tmp_path)
    (source,) = (path.read_text() for path in tmp_path.glob("op_kernel/*.cpp"))
    assert source.index("#define K_MAX_SHAPE_DIM 0") < source.index("#include")
    assert source.count("auto ") < 60


def test_an_emptied_cache_is_filled_again(add, tmp_path, monkeypatch):
    from opc.targets.ascendc.checker import build

    # Only this test's copy of the host library is lost, since the others need the cache.
    real = build.build_host
    monkeypatch.setattr(
        build, "build_host", lambda sources: Path(shutil.copy(real(sources), tmp_path / "host"))
    )
    run = opc.load_compiled(add)
    before = run(X, X)
    (tmp_path / "host").unlink()
    np.testing.assert_array_equal(run(X, X), before)
