import subprocess

import numpy as np
import pytest

import opc
from opc.runtime import cache


@pytest.fixture
def builds(tmp_path, monkeypatch):
    monkeypatch.setenv("OPC_CACHE_DIR", str(tmp_path / "cache"))
    commands, run = [], subprocess.run
    monkeypatch.setattr(
        subprocess, "run", lambda command, **options: commands.append(command) or run(command, **options)
    )
    return commands


def times(factor):
    assert opc.jit(lambda x: x * factor)(np.ones(1)) == factor


def test_a_model_is_built_once(builds):
    for factor in (2, 3, 2, 3):
        times(factor)
    assert len(builds) == 2


def test_a_damaged_entry_is_built_again(builds, tmp_path):
    times(5)
    (entry,) = (tmp_path / "cache").iterdir()
    entry.unlink()
    entry.write_bytes(b"damaged")
    times(5)
    assert len(builds) == 2


def test_the_cache_is_bounded(builds, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 0)
    times(6)
    times(7)
    assert len(list((tmp_path / "cache").iterdir())) == 1


def test_a_cache_that_cannot_be_written_is_no_obstacle(builds, tmp_path):
    (tmp_path / "cache").write_text("a file")
    times(8)
    assert (tmp_path / "cache").read_text() == "a file"
