"""Each file's first line names the passes to run; its CHECK lines describe the result."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import opc
from opc.api.passes import passes_by_name
from opc.cli.main import main
from opc.passes.reference import run_reference
from opc.tools.check import random_inputs

FILES = sorted(Path(__file__).with_name("filecheck").glob("*.mlir"))


def passes_of(path):
    return path.read_text().splitlines()[0].removeprefix("// PASSES: ")


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_filecheck(path):
    arguments = ["opt", str(path), "-p", passes_of(path), "--cpu", "x86-64-v3"]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    command = [sys.executable, "-m", "filecheck", str(path)]
    checked = subprocess.run(command, input=result.stdout, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr + result.stdout


@pytest.mark.parametrize(
    "path", [p for p in FILES if "opc.func" in p.read_text()], ids=lambda path: path.stem
)
def test_the_passes_keep_the_values(path):
    module = opc.load(path)
    inputs = random_inputs(module, {}, {})
    results = opc.compile(module, "interp")(**inputs)
    expected = run_reference(
        module._function, inputs | {n: np.array(v) for n, v in module.parameters.items()}
    )
    for result, wanted in zip(results if len(expected) > 1 else [results], expected, strict=True):
        np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=1e-4, strict=True)


def test_every_pass_has_a_file():
    tested = {name for path in FILES for name in passes_of(path).split(",")}
    assert tested == {name.removeprefix("opc-") for name in passes_by_name()}
