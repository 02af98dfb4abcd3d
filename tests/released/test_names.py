"""The names that a released version's docs show."""

import inspect
from importlib import import_module
from importlib.metadata import entry_points
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import opc
from opc.cli.main import main

ROOT = Path(__file__).parents[2]
MODEL = str(ROOT / "examples/model.mlir")
LISTS = ROOT / "tests/data/released/0.1.0"
NAMES = {
    "opc": """load parse verify infer compile load_compiled trace jit grad value_and_grad vjp backward
        composite register_op Graph Module Executable Array TensorType OpcError ParseError VerifyError
        UnsupportedError BuildError Dim DType Diagnostic Location Report __version__ Graph.input
        Graph.parameter Graph.output Graph.build Module.inputs Module.outputs Module.parameters Module.save
        Module.specialize Executable.save Executable.notes Report.ok TensorType.rank""",
    "opc.array_api": (LISTS / "array_api.txt").read_text(),
    "opc.onnx_backend": "prepare run_model run_node is_compatible supports_device",
    "opc.dialect.arguments": "Integer Tensor",
    "opc.dialect.builder": "Builder Composite Composite.decompose Composite.require",
    "opc.dialect.primitives": "Differentiable Differentiable.gradient",
    "opc.dialect.value": "Value",
    "opc.shapes.logic": "equal",
    "opc.targets.ascendc.checker": "Project Project.open Spec",
}
PASSES = (
    "canonicalize-dims,decompose,block-columns,dce,fuse,tile-products,lower-for-cpu,hoist-reciprocals,"
    "vectorize,cache-rows,prefetch,parallelize"
)


@pytest.mark.parametrize("module", NAMES)
def test_python_names(module):
    assert attrgetter(*NAMES[module].split())(import_module(module))


def test_every_op_is_a_method_of_graph():
    graph = opc.Graph("model")
    assert [op for op in (LISTS / "ops.txt").read_text().split() if not hasattr(graph, op)] == []


def test_members_and_options():
    report = opc.verify(MODEL)
    assert report.ok and report.diagnostics == [] and isinstance(report.guards, list)
    assert (str(report.types["x"].dtype), len(report.types["x"].shape)) == ("f32", 2)
    for target, options in {
        "cpp": {"cpu": None},
        "interp": {},
        "aicpu": {"dtypes": ["f32"]},
        "ascendc": {"soc": "ascend310p", "fallback": "aicpu"},
    }.items():
        assert opc.compile(opc.trace(lambda x: -x, "f32[n]"), target=target, **options).target == target
    assert {"shape_only", "since"} <= inspect.signature(opc.register_op).parameters.keys()


def test_the_checker():
    from opc.targets.ascendc.checker import Project, Spec

    operator = Project.open(ROOT / "examples/ascendc_row_scale", "ascend310p", sync="pipes").operators[
        "RowScale"
    ]
    assert [type(spec) for spec in operator.infer([("f32", (-1, 64))])] == [Spec]
    launch = operator.run([np.ones((100, 64), np.float32)], {"epsilon": 0.5})
    assert launch.outputs[0].shape == (100, 64) and not launch.warnings and launch.cores[0].bytes_read["x"]


@pytest.mark.parametrize(
    "stage", ["source", "canonical", "primitive", "fused", "loops", "scheduled", "tiles", "cpp"]
)
def test_stages(stage):
    done = CliRunner().invoke(main, ["compile", MODEL, "--emit", stage])
    assert done.exit_code == 0 and done.stdout, done.output


def test_passes():
    done = CliRunner().invoke(main, ["opt", MODEL, "-p", PASSES])
    assert done.exit_code == 0 and "opc.func" in done.stdout, done.output


@pytest.mark.parametrize("group", ["console_scripts", "xdsl.universe", "torch_dynamo_backends"])
def test_entry_points(group):
    assert entry_points(group=group)["opc"].load()
