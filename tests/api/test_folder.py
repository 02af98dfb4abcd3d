"""Compiled folders, from Python and from C."""

import gc
import hashlib
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax

import opc

EXAMPLES = Path("examples").absolute()
WEIGHT = np.random.default_rng(0).standard_normal((40, 40)).astype(np.float32)
X = np.ones((3, 40), np.float32)


def shell(command, folder):
    done = subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def dense(scale=1, target="cpp"):
    module = opc.trace(lambda x: x @ WEIGHT * scale, "f32[n,40]")
    module.name = "dense"
    return opc.compile(module, target)


def check_dense(run, scale=1):
    np.testing.assert_allclose(run(X), X @ WEIGHT * scale, rtol=1e-4, atol=1e-4)


def test_a_folder_loads_without_a_compiler_and_can_move(tmp_path, target, monkeypatch):
    dense(target=target).save(tmp_path / "a")
    (tmp_path / "a").rename(tmp_path / "b")
    monkeypatch.setattr(subprocess, "run", None)
    run = opc.load_compiled(tmp_path / "b")
    assert run.target == target
    check_dense(run)


def test_a_folder_compiled_again_is_loaded_again(tmp_path):
    for scale in (2, 3):
        dense(scale).save(tmp_path)
        check_dense(opc.load_compiled(tmp_path), scale)


def test_a_library_that_cannot_run_here_is_rebuilt(tmp_path):
    dense().save(tmp_path)
    (tmp_path / "libdense.so").write_bytes(b"truncated")
    check_dense(opc.load_compiled(tmp_path))


def test_a_library_that_the_loader_refuses_is_rebuilt(tmp_path):
    """As one is that needs a newer C library than this machine has."""
    dense().save(tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    (tmp_path / "libdense.so").write_bytes(b"foreign")
    manifest["files"]["libdense.so"] = hashlib.sha256(b"foreign").hexdigest()[:32]
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    check_dense(opc.load_compiled(tmp_path))


def test_models_whose_names_differ_in_the_ending_keep_their_weights(tmp_path):
    def times(scale):
        return opc.trace(lambda x: x @ (WEIGHT * scale), "f32[n,40]")

    times(5).save(tmp_path / "net.v5")
    times(6).save(tmp_path / "net.v6")
    # A weight is found by its digest for as long as the process holds it.
    gc.collect()
    check_dense(opc.compile(tmp_path / "net.v5", "interp"), 5)
    (tmp_path / "net.v6.weights.safetensors").rename(tmp_path / "net.weights.safetensors")
    (tmp_path / "net.v5.weights.safetensors").write_bytes(b"a neighbour that is damaged")
    check_dense(opc.compile(tmp_path / "net.v6", "interp"), 6)


def test_a_replaced_file_keeps_its_permissions(tmp_path):
    (path := tmp_path / "private.mlir").touch(0o600)
    dense(target="interp").module.save(path)
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "format version 2"),
        ({"files": None}, "'files' is missing"),
        ({"format": 0}, "not the manifest"),
    ],
)
def test_a_bad_manifest(tmp_path, change, message):
    dense(target="interp").save(tmp_path)
    manifest = tmp_path / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(opc.OpcError, match=message):
        opc.load_compiled(tmp_path)


def test_saving_keeps_other_files_and_edits(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    dense().save(tmp_path)
    (tmp_path / "dense.cpp").write_text("edited")
    with pytest.raises(opc.BuildError, match="edited: dense.cpp"):
        dense(2).save(tmp_path)
    assert (tmp_path / "dense.cpp").read_text() == "edited"
    check_dense(opc.load_compiled(tmp_path))
    dense(2).save(tmp_path, force=True)
    check_dense(opc.load_compiled(tmp_path), 2)
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_the_c_example(tmp_path):
    opc.compile(EXAMPLES / "model.mlir").save(tmp_path / "out")
    shutil.copy(EXAMPLES / "call_from_c.c", tmp_path)
    printed = shell(
        "cc -std=c99 -Wall -Werror call_from_c.c -I out -L out -lmodel -Wl,-rpath,out && ./a.out", tmp_path
    )
    expected = softmax(3 * np.sin(np.outer([0.5, -2], np.logspace(-1, 1, 4))), axis=1)
    np.testing.assert_allclose(np.loadtxt(printed.splitlines()), expected, atol=1e-5)


TWO_MODELS = r"""
#include <stdio.h>
#include "dense.h"
#include "model.h"

int main(void) {
  dense_model* dense;
  model_model* model;
  float x[40], y[40], gain = 1, z[16];
  int64_t shape[] = {1, 40}, wrong[] = {1, 39}, one[] = {1, 1}, z_shape[] = {1, 16};
  opc_tensor in = {x, 2, shape}, bad = {x, 2, wrong}, out = {y, 2, shape}, picked = {z, 2, z_shape};
  opc_tensor inputs[] = {{y, 2, one}, {&gain, 1, one}, {0, 0, 0}, {0, 0, 0}};
  for (int k = 0; k < 40; ++k) x[k] = 1;
  puts(dense_create("model/model.weights.safetensors", &dense));
  if (dense_create("dense/model.weights.safetensors", &dense) || model_create(0, &model)) return 1;
  puts(dense_run(dense, &bad, &out));
  puts(dense_run(dense, &in, &picked));
  if (dense_run(dense, &in, &out) || model_run(model, inputs, &picked)) return 1;
  printf("%f\n", z[15]);
  dense_destroy(dense);
  model_destroy(model);
  return 0;
}
"""


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
def test_two_models_link_into_one_c_program(tmp_path):
    dense().save(tmp_path / "dense")
    opc.compile(EXAMPLES / "model.mlir").save(tmp_path / "model")
    (tmp_path / "main.c").write_text(TWO_MODELS)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(both C CXX)\nadd_subdirectory(dense)\n"
        "add_subdirectory(model)\nadd_executable(both main.c)\ntarget_link_libraries(both dense model)\n"
    )
    shell("cmake -B build . && cmake --build build", tmp_path)
    weights, dim, output, value = shell("build/both", tmp_path).splitlines()
    assert "another model" in weights and "dim 1 of input 'x'" in dim and "inferred shape" in output
    expected = softmax(np.sin(WEIGHT[:, 0].sum() * np.logspace(-1, 1, 16)))[15]
    assert float(value) == pytest.approx(expected, abs=1e-4)
