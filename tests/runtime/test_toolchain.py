"""The compiler driver and the process runner that all targets share, on scripts that stand for programs."""

import pytest

import opc
from opc.runtime import process
from opc.runtime.toolchain import Compiler, CompilerFailure


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


def built(command, text=b"text"):
    compiler = Compiler(command)
    files = {"src/a.cpp": text}
    return compiler.build("key", files, lambda folder: compiler.run([*files], folder / "a.o", folder))


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("OPC_CACHE_DIR", str(tmp_path / "cache"))


def test_a_changed_file_or_a_changed_compiler_behind_a_wrapper_misses(tmp_path):
    command = ["env", script(tmp_path / "cxx", 'cp "$1" "$3"')]
    assert [built(command, text).read_bytes() for text in (b"one", b"two")] == [b"one", b"two"]
    script(tmp_path / "cxx", 'tr a-z A-Z < "$1" > "$3"')
    assert built(command, b"one").read_bytes() == b"ONE"


@pytest.mark.parametrize("status", [0, 3])
def test_a_compiler_that_writes_nothing_has_failed(tmp_path, status):
    with pytest.raises(CompilerFailure, match=f"failed with status {status}") as raised:
        built([script(tmp_path / "cxx", f"echo in $LC_ALL >&2; exit {status}")])
    assert raised.value.log == "in C\n"


def test_what_a_program_prints_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(process, "_MOST_PRINTED", 6)
    program = script(tmp_path / "program", "printf no >&2; cat; exit 4")
    assert process.run_program([program], b"12345678") == (4, "123456\n[and 2 more bytes]\n", "no")
    assert process.run_program([program], b"1\xff", joins_streams=True) == (4, "no1\ufffd", "")


def test_a_program_that_cannot_start_is_an_error(tmp_path):
    with pytest.raises(opc.BuildError, match="cannot run the built program"):
        process.run_program([tmp_path / "missing"])
