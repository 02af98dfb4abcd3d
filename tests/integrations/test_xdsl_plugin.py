import subprocess
import sys
from pathlib import Path

import opc
from opc.api.passes import passes_by_name
from opc.integrations.xdsl_plugin import UNIVERSE
from tests.stages import emit_stage


def xdsl_opt(passes):
    command = [Path(sys.executable).with_name("xdsl-opt"), "examples/model.mlir", "-p", passes]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_every_pass_is_offered():
    assert set(UNIVERSE.all_passes) == set(passes_by_name())


def test_the_pipeline_runs_in_xdsl_opt():
    passes = "opc-infer-shapes,opc-canonicalize-dims,opc-decompose,opc-fuse,opc-lower,"
    passes += "opc-vectorize{vector_bytes=16}"
    assert "lanes=4" in xdsl_opt(passes)


def test_xdsl_opt_reads_the_tile_dialect():
    text = emit_stage(opc.load("examples/model.mlir"), "tiles", "ascendc").strip()
    command = [Path(sys.executable).with_name("xdsl-opt")]
    assert subprocess.run(command, input=text, capture_output=True, text=True).stdout.strip() == text


def test_xdsls_own_shape_inference_uses_the_rules():
    text = "opc.func @main(%x: f32[n,1]) {\n %y = opc.expand(%x, shape=[-1, 4]) : f32[?,?]\n opc.return %y\n}"
    command = [Path(sys.executable).with_name("xdsl-opt"), "-p", "shape-inference"]
    assert ": f32[n,4]" in subprocess.run(command, input=text, capture_output=True, text=True).stdout
