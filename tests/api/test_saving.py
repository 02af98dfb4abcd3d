"""A save loses nothing: not when it is killed, nor of the user's own files."""

import json
import os
import signal
import sys
import tracemalloc
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from safetensors.numpy import load_file, save_file

import opc
from opc.cli.main import main
from opc.shapes.dtypes import DType

ONES = np.ones(2048, np.float32)
NEGATE = "opc.func @main(%x: f32[n]) {\n  %y = opc.negative(%x)\n  opc.return %y\n}\n"

pytestmark = pytest.mark.filterwarnings("ignore:os.fork")


def scaling(factor):
    return opc.trace(lambda x: x * (ONES * factor), "f32[2048]")


def cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def is_killed(save, step):
    """Whether `save` has as many steps that change the file system."""
    if not (child := os.fork()):
        steps = count()

        def stop(event, arguments):
            if event in ("os.rename", "os.remove", "os.chmod") and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        try:
            sys.addaudithook(stop)
            save()
        finally:
            os._exit(0)
    return os.waitpid(child, 0)[1] != 0


@pytest.mark.parametrize("kind", ["folder", "text"])
def test_a_killed_save_leaves_the_old_model_or_the_new(kind, tmp_path):
    old, new = (opc.compile(scaling(k), "interp") if kind == "folder" else scaling(k) for k in (1, 2))
    path, found = tmp_path / "m.mlir", []
    for step in count():
        old.save(path)
        assert not list(tmp_path.rglob(".*"))
        if not is_killed(lambda: new.save(path), step):
            break
        if step % 2 or step > 3:
            run = opc.load_compiled(path) if kind == "folder" else opc.compile(path, "interp")
            found += set(run(ONES))
    assert found == sorted(found) and set(found) == {1, 2}


def test_a_journal_removes_nothing_outside_its_folder(tmp_path):
    opc.compile(scaling(1), "interp").save(tmp_path / "out")
    (tmp_path / "mine").write_text("mine")
    (tmp_path / "out/.opc-0.commit").write_text(json.dumps({"write": [], "remove": ["../mine"]}))
    opc.load_compiled(tmp_path / "out")
    assert (tmp_path / "mine").exists()


def test_a_save_does_not_copy_the_weights(tmp_path):
    weight = np.arange(1 << 22, dtype=np.float32)
    run = opc.compile(opc.trace(lambda x: x + weight, "f32[]"), "interp")
    tracemalloc.start()
    run.save(tmp_path / "out"), run.module.save(tmp_path / "m.mlir")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < weight.nbytes // 8


def test_the_library_of_the_format_reads_weights_of_every_type(tmp_path):
    g, arrays = (
        opc.Graph(),
        [(np.arange(1025) % 3).astype(dtype.dtype) for dtype in DType if not dtype.is_encoded],
    )
    for number, array in enumerate(arrays):
        g.output(f"y{number}", array)
    g.build().save(tmp_path / "m.mlir")
    stored = {array.dtype: array for array in load_file(tmp_path / "m.weights.safetensors").values()}
    for array, result in zip(arrays, opc.compile(tmp_path / "m.mlir", "interp")(), strict=True):
        assert stored[array.dtype].tobytes() == result.tobytes() == array.tobytes()


def test_weights_of_a_later_version_are_refused_by_name(tmp_path):
    scaling(2).save(tmp_path / "m.mlir")
    save_file(load_file(path := tmp_path / "m.weights.safetensors"), path, {"opc.version": "99"})
    with pytest.raises(opc.UnsupportedError, match="format version 99"):
        opc.load(tmp_path / "m.mlir")


def test_the_users_own_weights_file_stays(tmp_path):
    save_file({"mine": ONES}, tmp_path / "m.weights.safetensors")
    with pytest.raises(opc.BuildError, match="opc did not write"):
        scaling(2).save(tmp_path / "m.mlir")
    assert list(load_file(tmp_path / "m.weights.safetensors")) == ["mine"]


def test_a_loaded_model_outlives_its_files_and_a_second_load(target, tmp_path):
    scaling(3).save(tmp_path / "m.mlir")
    run = opc.compile(tmp_path / "m.mlir", target)
    run(ONES), opc.verify(tmp_path / "m.mlir")
    (tmp_path / "m.weights.safetensors").write_bytes(b"")
    assert set(run(ONES)) == {3}


@pytest.mark.parametrize("source", ["model.mlir", "other.mlir"])
def test_a_users_model_file_does_not_become_opcs(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    opc.parse(NEGATE).save("model.mlir")
    before = Path("model.mlir").read_text()
    Path("other.mlir").write_text(NEGATE)
    assert cli("compile", "model.mlir", "-t", "interp", "-o", ".").exit_code == 0
    again = ("compile", source, "-t", "interp", "-o", ".", "--input", "x=f32[8]")
    assert "model.mlir" in cli(*again).stderr and Path("model.mlir").read_text() == before
    assert cli(*again, "--force").exit_code == 0 and Path("model.mlir").read_text() != before


def test_a_folder_is_not_narrowed_over_itself(tmp_path):
    opc.compile(opc.parse(NEGATE), "interp").save(tmp_path)
    assert cli("compile", tmp_path, "-t", "interp", "-o", tmp_path).exit_code == 0
    assert cli("compile", tmp_path, "-t", "interp", "-o", tmp_path, "--input", "x=f32[8]").exit_code == 1
    opc.compile(scaling(2), "interp").save(tmp_path)


def test_two_models_never_share_a_default_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    statuses = []
    for stem in ("编码器", "解码器", "größe", "grüße", "a-b", "a-b", "a_b"):
        Path(f"{stem}.mlir").write_text(NEGATE)
        statuses.append(cli("compile", f"{stem}.mlir", "-t", "interp").exit_code)
    assert statuses == [0] * 6 + [1] and len(list(Path("build").iterdir())) == 5


def test_results_replace_only_earlier_results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.mlir").write_text(NEGATE)
    np.savez("inputs.npz", x=ONES)
    run = ("run", "m.mlir", "inputs.npz", "-t", "interp", "-o")
    assert [cli(*run, name).exit_code for name in ("out.npz", "out.npz", "inputs.npz")] == [0, 0, 1]
    assert list(np.load("inputs.npz")) == ["x"]
