import errno
import os
import subprocess
import sys
import time

import numpy as np
import pytest

import opc
from opc.runtime import cache


@pytest.fixture
def builds(tmp_path, monkeypatch):
    monkeypatch.setenv("OPC_CACHE_DIR", str(tmp_path / "cache"))
    links, run = [], subprocess.run

    def recording(command, **options):
        links.extend([command] * ("-shared" in command))
        return run(command, **options)

    monkeypatch.setattr(subprocess, "run", recording)
    return links


def times(factor):
    assert opc.jit(lambda x: x * factor)(np.ones(1)) == factor


def test_a_model_is_built_once(builds):
    for factor in (2, 3, 2, 3):
        times(factor)
    assert len(builds) == 2


def test_a_damaged_entry_is_built_again(builds, tmp_path):
    times(5)
    for entry in (tmp_path / "cache").iterdir():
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


def test_a_full_disk_is_no_obstacle(builds, tmp_path, monkeypatch):
    write = cache.Path.write_bytes

    def fail_in_cache(path, *args, **options):
        if path.is_relative_to(tmp_path):
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, *args, **options)

    monkeypatch.setattr(cache.Path, "write_bytes", fail_in_cache)
    times(9)
    assert not list((tmp_path / "cache").iterdir())


def test_nothing_is_loaded_from_a_folder_that_others_can_write(builds, tmp_path):
    times(10)
    assert (tmp_path / "cache").stat().st_mode & 0o777 == 0o700
    (tmp_path / "cache").chmod(0o777)
    times(10)
    times(10)
    assert len(builds) == 2 and cache.cache_folder().stat().st_mode & 0o777 == 0o700


SCRIPT = "import opc, numpy; assert opc.jit(lambda x: x * 11)(numpy.ones(1)) == 11"


def test_concurrent_builds_share_the_cache(builds, tmp_path):
    processes = [subprocess.Popen([sys.executable, "-c", SCRIPT]) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    times(11)
    assert not builds and len(list((tmp_path / "cache").iterdir())) == 2  # The library, and the support code.


def test_what_a_killed_build_leaves_is_ignored_and_removed_later(builds, tmp_path):
    killer = tmp_path / "compiler"
    killer.write_text("#!/bin/sh\nfor last; do :; done\necho half > $last\nkill -9 $BUILDER\n")
    killer.chmod(0o755)
    script = f"import os; os.environ['BUILDER'] = str(os.getpid()); {SCRIPT}"
    assert subprocess.call([sys.executable, "-c", script], env=os.environ | {"CXX": str(killer)}) == -9
    # The model and its support code are built in parallel. A compiler may outlive the process for a moment.
    time.sleep(1)
    left = list((tmp_path / "cache").iterdir())
    for folder in left:
        os.utime(folder, (0, time.time() - 2 * cache.ABANDONED_SECONDS))
    times(11)
    assert left and not any(folder.exists() for folder in left)
