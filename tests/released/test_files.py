"""What a released version stored still opens, whole."""

import json
import pickle
import platform
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import opc
from opc.cli.main import main

FILES = Path(__file__).parents[1] / "data/released/0.1.0"
X = np.arange(80, dtype=np.float32).reshape(2, 40)
PRODUCT = X @ (np.arange(1600, dtype=np.float32).reshape(40, 40) % 7 - 3)

PROGRAM = r"""
#include <stdio.h>
#include "dense.h"
int main(int count, char** arguments) {
  dense_model* model;
  float x[80], y[80];
  int64_t x_shape[] = {2, 40}, y_shape[2];
  for (int k = 0; k < 80; ++k) x[k] = k;
  opc_tensor inputs[dense_input_count] = {{x, 2, x_shape}, {NULL, 0, NULL}}, output = {y, 2, y_shape};
  const char* error = dense_create(arguments[1], &model);
  if (error || (error = dense_infer(inputs, &output)) || (error = dense_run(model, inputs, &output))) {
    return fputs(error, stderr), 1;
  }
  for (int k = 0; k < y_shape[0] * y_shape[1]; ++k) printf("%f ", y[k]);
  dense_destroy(model);
}
"""


def unpacked(target, folder):
    with tarfile.open(FILES / f"{target}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def unpickled(name):
    return pickle.loads((FILES / f"{name}.pickle").read_bytes())


def assert_is_dense(run):
    assert {name: str(type) for name, type in run.outputs.items()} == {"y": "f32[n,40]"}
    np.testing.assert_array_equal(run(X), PRODUCT * 2)
    np.testing.assert_array_equal(run(x=X, scale=3), PRODUCT * 3)


def test_text_and_weights(target):
    assert_is_dense(opc.compile(FILES / "dense.mlir", target))


def test_text_with_deferred_nodes():
    run, x = opc.compile(FILES / "deferred.mlir", "interp"), np.float32([[[-1], [2]], [[3], [-4]]])
    assert run(x, np.True_).tolist() == [[0, 2], [3, 0]]
    assert run(x, np.False_).tolist() == [[1, -2], [-3, 4]]


def test_a_compiled_folder(target, tmp_path):
    assert_is_dense(opc.load_compiled(unpacked(target, tmp_path)))


def test_a_stored_library_runs_with_no_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    run = opc.load_compiled(unpacked("cpp", tmp_path))
    assert run.target == (
        "cpp" if (platform.system(), platform.machine()) == ("Linux", "x86_64") else "interp"
    )
    assert_is_dense(run)


@pytest.mark.parametrize("target", ["ascendc", "aicpu"])
def test_an_ascend_folder(target, tmp_path):
    run, x = opc.load_compiled(unpacked(target, tmp_path)), X.reshape(10, 8)
    assert run.target == target
    np.testing.assert_array_equal(run(x, scale=3), x * 3 + 1)


def test_a_folder_takes_a_new_save(target, tmp_path):
    opc.compile(opc.trace(lambda x: -x, "f32[n]"), target).save(unpacked(target, tmp_path))
    assert opc.load_compiled(tmp_path)(np.float32([1])).tolist() == [-1]


def test_pickles():
    assert_is_dense(opc.compile(unpickled("module"), "interp"))
    assert_is_dense(unpickled("executable"))
    np.testing.assert_allclose(unpickled("jit")(X / 80), np.tanh(X / 80), rtol=1e-6)
    assert unpickled("type") == opc.TensorType.parse("f32[2*n+1,(m+1)//2]")
    assert np.asarray(unpickled("array") * 2).tolist() == [3, 4]
    report = unpickled("report")
    assert report.ok and [str(guard) for guard in report.guards] == ["k==m"] and "ok" in str(report)


def test_a_c_program_builds_with_the_released_header_and_links_to_a_new_library(tmp_path):
    old = unpacked("cpp", tmp_path / "old")
    opc.compile(FILES / "dense.mlir").save(new := tmp_path / "new")
    (tmp_path / "main.c").write_text(PROGRAM)
    for header in (old, new):
        build = ["cc", "main.c", f"-I{header}", f"-L{new}", "-ldense", f"-Wl,-rpath,{new}"]
        subprocess.run(build, cwd=tmp_path, check=True)
        printed = subprocess.check_output([tmp_path / "a.out", new / "model.weights.safetensors"])
        np.testing.assert_array_equal(np.float32(printed.split()), 2 * PRODUCT.ravel())


def assert_holds(found, released):
    """Fields may be added, and messages reworded."""
    if isinstance(released, dict):
        assert released.keys() <= found.keys()
        for field in released.keys() - {"message", "hint"}:
            assert_holds(found[field], released[field])
    elif isinstance(released, list):
        for pair in zip(found, released, strict=True):
            assert_holds(*pair)
    else:
        assert found == released


@pytest.mark.parametrize("name", ["broken", "guarded"])
def test_the_verifiers_json(name, monkeypatch):
    monkeypatch.chdir(FILES)
    printed = CliRunner().invoke(main, ["verify", f"{name}.mlir", "--json"]).stdout
    assert_holds(json.loads(printed), json.loads((FILES / f"{name}.json").read_text()))
