"""A second load of a file runs no pass. Whatever could change the result makes it compile again."""

import gc
import os
import pickle
import pty
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import opc
from opc import caching
from opc.targets import pipeline

X = np.arange(2000, dtype=np.float32)


def save_onnx(path, factor, **options):
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [X.size]) for name in "xy")
    weight = numpy_helper.from_array(X * factor, "w")
    graph = helper.make_graph([helper.make_node("Add", ["x", "w"], ["y"])], "add", [x], [y], [weight])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), path, **options)
    return path


@pytest.fixture
def load(monkeypatch):
    """Gives the factor that the model holds, and whether it was compiled."""
    runs, run = [], pipeline.run
    monkeypatch.setattr(pipeline, "run", lambda *args: runs.append(args) or run(*args))
    # Other tests of this process register ops.
    registered = caching.extensions[:]
    caching.extensions.clear()

    def load(path, **options):
        runs.clear()
        result = opc.compile(path, **options)(X)
        np.testing.assert_array_equal(result, X * result[1])
        return result[1] - 1, bool(runs)

    yield load
    caching.extensions[:] = registered


def with_same_times(path, change):
    before = path.stat()
    change()
    assert path.stat().st_size == before.st_size
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_changed_weight_misses(load, tmp_path):
    path = save_onnx(tmp_path / "model.onnx", 2)
    assert [load(path), load(path)] == [(2, True), (2, False)]
    with_same_times(path, lambda: save_onnx(path, 3))
    assert [load(path), load(path)] == [(3, True), (3, False)]


def test_changed_external_data_misses(load, tmp_path):
    path, data = tmp_path / "model.onnx", tmp_path / "data"
    save_onnx(path, 2, save_as_external_data=True, location="data")
    assert [load(path), load(path)] == [(2, True), (2, False)]
    with_same_times(data, lambda: data.write_bytes((X * 5).tobytes()))
    assert load(path) == (5, True)
    data.unlink()
    with pytest.raises(opc.OpcError, match="data"):
        load(path)


def test_changed_weights_beside_a_text_miss(load, tmp_path):
    path = tmp_path / "model.mlir"
    opc.trace(lambda x: x + X * 2, X).save(path)
    assert [load(path), load(path)] == [(2, True), (2, False)]
    (weights,) = tmp_path.glob("*.safetensors")
    with_same_times(weights, lambda: weights.write_bytes(weights.read_bytes()[:-1] + b"\1"))
    assert "is missing or was changed" in python(LOAD, path).stderr


def test_a_link_to_another_file_misses(load, tmp_path):
    link = tmp_path / "current.onnx"
    for factor in (2, 3):
        link.unlink(missing_ok=True)
        link.symlink_to(save_onnx(tmp_path / f"{factor}.onnx", factor))
        assert load(link) == (factor, True)


def test_another_option_or_compiler_misses(load, tmp_path, monkeypatch):
    path, wrapper = save_onnx(tmp_path / "model.onnx", 2), tmp_path / "compiler"
    baseline = {"x86_64": "x86-64"}.get(os.uname().machine, "aarch64")
    assert [load(path), load(path, cpu=baseline), load(path)] == [(2, True), (2, True), (2, False)]
    monkeypatch.setenv("CXX", str(wrapper))
    for version in ("1", "1.1"):
        wrapper.write_text(f'#!/bin/sh\n# {version}\nexec c++ "$@"\n')
        wrapper.chmod(0o755)
        assert [load(path), load(path)] == [(2, True), (2, False)]


def test_a_damaged_entry_misses(load, tmp_path, monkeypatch):
    monkeypatch.setenv("OPC_CACHE_DIR", str(cache := tmp_path / "cache"))
    path = save_onnx(tmp_path / "model.onnx", 2)
    load(path)
    for pattern in ("*.pickle", "*.safetensors"):
        (entry,) = cache.glob(pattern)
        entry.write_bytes(entry.read_bytes()[:-1] + b"\1")
        assert [load(path), load(path)] == [(2, True), (2, False)]


def test_a_cached_model_is_whole_after_its_file_has_gone(load, tmp_path):
    path = save_onnx(tmp_path / "model.onnx", 2)
    load(path)
    run = opc.compile(path)
    path.unlink()
    run.save(tmp_path / "out")
    for copy in (opc.load_compiled(tmp_path / "out"), pickle.loads(pickle.dumps(run))):
        np.testing.assert_array_equal(copy(X), X * 3)


@pytest.mark.parametrize("is_cached", [False, True])
def test_a_packed_weight_is_held_once_and_read_again_when_wanted(is_cached, load, tmp_path, monkeypatch):
    monkeypatch.setenv("OPC_CACHE_DIR", str(cache := tmp_path / "cache"))
    weight = np.random.default_rng(int(is_cached)).integers(-9, 9, (1024, 1024)).astype(np.float32)
    x, path, g = np.eye(8, 1024, dtype=np.float32), tmp_path / "model.mlir", opc.Graph()
    g.output("y", g.matmul(g.input("x", "f32[8,1024]"), weight))
    g.build().save(path)
    del g
    for _ in range(is_cached):
        opc.compile(path)
    gc.collect()
    tracemalloc.start()
    try:
        np.testing.assert_array_equal((run := opc.compile(path))(x), weight[:8])
        held = [trace.size for trace in tracemalloc.take_snapshot().traces if trace.size >= weight.nbytes]
    finally:
        tracemalloc.stop()
    assert len(held) == 1
    path.unlink(), shutil.rmtree(cache)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(run))(x), weight[:8])


def python(script, *arguments, **options):
    start = "import sys, opc, numpy as np; x = np.arange(2000, dtype='f4')\n"
    command = [sys.executable, "-c", start + script, *arguments]
    return subprocess.run(command, capture_output=True, text=True, **options)


LOAD = "print(opc.compile(sys.argv[1])(x)[1], 'xdsl' in sys.modules or 'onnx' in sys.modules)"


def test_a_registered_op_misses(tmp_path):
    path = save_onnx(tmp_path / "model.onnx", 2)
    assert [python(LOAD, path).stdout for _ in range(2)] == ["3.0 True\n", "3.0 False\n"]
    registered = "opc.register_op('onnx', 'Add')(lambda a, b: a - b)\n"
    assert python(registered + LOAD, path).stdout == "-1.0 True\n"
    assert python(LOAD, path).stdout == "3.0 False\n"


def test_a_change_to_opc_misses(tmp_path):
    path = save_onnx(tmp_path / "model.onnx", 2)
    copy = shutil.copytree(Path(opc.__file__).parent, tmp_path / "opc")
    assert [python(LOAD, path, cwd=tmp_path).stdout for _ in range(2)] == ["3.0 True\n", "3.0 False\n"]
    with (copy / "passes" / "fuse.py").open("a") as source:
        source.write("# Changed.\n")
    assert python(LOAD, path, cwd=tmp_path).stdout == "3.0 True\n"


def test_a_long_compile_shows_progress_on_a_terminal_only():
    script = (
        "import time, opc; from opc.runtime import progress; progress.DELAY = 0\n"
        "from opc.passes.fuse import Fuse; Fuse.run = lambda *_, run=Fuse.run: time.sleep(1) or run(*_)\n"
        "opc.compile('examples/model.mlir', 'interp')"
    )
    screen, terminal = pty.openpty()
    subprocess.run([sys.executable, "-c", script], stderr=terminal, check=True)
    os.close(terminal)
    assert b"opc: fuse" in os.read(screen, 1 << 16)
    os.close(screen)
    assert python(script).stderr == ""


def test_one_file_in_two_folders_has_the_weights_of_each(load, tmp_path, monkeypatch):
    shared = save_onnx(tmp_path / "graph", 0, save_as_external_data=True, location="data")
    for factor in (2, 3):
        (folder := tmp_path / str(factor)).mkdir()
        (folder / "model.onnx").symlink_to(shared)
        (folder / "data").write_bytes((X * factor).tobytes())
        monkeypatch.chdir(folder)
        assert load("model.onnx") == (factor, True)


def test_a_folder_that_is_swapped_during_a_compile_misses(load, tmp_path, monkeypatch):
    live, later = tmp_path / "live", tmp_path / "later"
    for folder, factor in ((live, 2), (later, 3)):
        folder.mkdir()
        save_onnx(folder / "model.onnx", factor)
    with monkeypatch.context() as patch:
        patch.setattr(opc.Module, "_announce", lambda _: (live.rename(tmp_path / "old"), later.rename(live)))
        assert load(live / "model.onnx") == (2, True)
    assert load(live / "model.onnx") == (3, True)


def test_a_thread_compiles_after_the_main_one_has_ended(tmp_path):
    script = f"import threading\ndef serve():\n threading.main_thread().join()\n {LOAD}\n"
    path = save_onnx(tmp_path / "model.onnx", 7)
    for _ in range(2):
        assert python(script + "threading.Thread(target=serve).start()", path).stdout.startswith("8.0")
