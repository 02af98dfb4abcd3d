"""A target that is written against the interface alone: it runs kernels in NumPy, and logs each launch."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import opc
import opc.array_api as xp
from opc.passes.base import KernelPass
from opc.targets import pipeline, table
from opc.targets.execute import HostInterpreter
from opc.targets.interp.blocks import run_kernel
from opc.targets.target import Build, Target, option


@dataclass(frozen=True)
class RefuseSines(KernelPass):
    name = "logged-refuse-sines"

    def rewrite(self, kernel):
        if any(getattr(op, "function", None) == "sin" for op in kernel.walk()):
            raise opc.UnsupportedError("the target logged has no sine")


class LoggedBuild(Build):
    def __init__(self, target, program):
        super().__init__(target)
        self.program, self.log = program, []
        self.interpreter = HostInterpreter(program, self.launch)

    def launch(self, op, inputs, outputs, sizes):
        self.log.append(f"{self.target.prefix}{'+'.join(op.sources)}")
        run_kernel(self.program.kernels[op.kernel], [x.reshape(-1) for x in (*inputs, *outputs)], sizes)
        return outputs

    def prepare(self, sizes):
        return self.interpreter.prepare(sizes)

    def notes(self):
        return self.log

    def files(self):
        return {"kernels.txt": " ".join(self.program.kernels).encode()}


@dataclass(frozen=True)
class Logged(Target):
    name = "logged"
    listings = ("launches",)
    prefix: str = option("What each line of the log starts with.", "")

    def schedule(self):
        return [RefuseSines()]

    def build(self, model, ir):
        return LoggedBuild(self, pipeline.lower(self, ir))

    def listing(self, stage, model):
        return f"{len(pipeline.lower(self, model.ir(), 'source').launches)} launches\n"


@pytest.fixture(autouse=True)
def registered(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    opc.register_target(Logged)
    opc.trace(lambda x: xp.tanh(x) + 1, "f32[n,3]").save("model.mlir")
    yield
    del table.TARGETS["logged"]


ROOT = Path(__file__).parents[2]
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def test_it_compiles_runs_and_saves():
    run = opc.compile("model.mlir", "logged", prefix="> ")
    np.testing.assert_allclose(run(X), np.tanh(X) + 1, rtol=1e-6)
    assert (run.target, run.notes) == ("logged", ["> tanh+add"])
    run.save("out")
    with open("out/manifest.json") as manifest:
        assert json.load(manifest)["prefix"] == "> "
    again = opc.load_compiled("out")
    np.testing.assert_array_equal(again(X), run(X))
    assert again.notes == ["> tanh+add"]


def test_it_refuses_in_a_pass_of_its_own():
    np.testing.assert_array_equal(opc.jit(lambda x: -x, target="logged")(X), -X)
    with pytest.raises(opc.UnsupportedError, match="has no sine"):
        opc.jit(xp.sin, target="logged")(X)


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("run model.mlir -t logged --check", "match the NumPy reference"),
        ("compile model.mlir -t logged --prefix x -o out", "out"),
        ("compile model.mlir -t logged --emit launches", "1 launches"),
        ("opt model.mlir -p decompose,fuse,lower,logged-refuse-sines", "opc.kernel"),
        ("explain model.mlir -t logged -o page.html", "page.html"),
    ],
)
def test_the_commands_take_it(command, shown):
    """In a process of its own, since a command reads the table of targets as it is imported."""
    script = "import opc, tests.targets.test_fifth_target as own; opc.register_target(own.Logged)\n"
    script += "from opc.cli.main import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", script, *command.split()],
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
    )
    assert done.returncode == 0 and shown in done.stdout + done.stderr, done.stderr
