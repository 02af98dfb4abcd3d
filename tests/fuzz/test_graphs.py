"""A quick run of `python -m tests.fuzz`, and tests that it can fail."""

import os
import re

import numpy as np
import pytest

from opc.dialect.definition import definition, definitions
from tests.batch import DTYPES
from tests.fuzz import checks, control, layers
from tests.fuzz.__main__ import PLANS, failures, run_seeds
from tests.fuzz.graphs import Case, generate

QUICK = {
    "interp": 80,
    "passes": 20,
    "verified": 8,
    "text": 10,
    "mlir": 10,
    "cpp": 10,
    "large": 5,
    "products": 16,
    "control": 6,
    "layers": 16,
    "aicpu": 4,
    "ascend910b": 3,
    "cube": 3,
    "ascend310p": 2,
}

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.mark.parametrize("check", PLANS)
def test_graphs_match_numpy(check):
    if check == "mlir" and not checks.find_iree_opt():
        pytest.skip("needs iree-opt, from iree-base-compiler")
    reports = run_seeds(check, range(QUICK[check]), attempts=10)
    assert not reports, "\n".join(reports)


def test_the_generator_reaches_every_op_type_and_convention():
    own = {kind.name for kind in definitions().values() if kind.__module__.startswith("opc.dialect.ops")}
    missing = own | {"numpy", "torch", "paddle", "onnx"} | {dtype.name for dtype in DTYPES}
    missing -= control.OPS | layers.OPS
    for case in map(generate, range(PLANS["interp"].graphs)):
        missing -= case.ops | set(re.findall(r"'(\w+)'", str(case)))
        if not missing:
            return
    pytest.fail(f"tests/fuzz/steps.py never makes {sorted(missing)}")


CASE = Case(
    0,
    (
        ("v0", "g.given('float32', [5, 7], 'normal', 1)"),
        ("v1", "g.tanh(v0)"),
        ("v2", "g.exp(v1)"),
        ("v3", "g.sum(v2, axes=[1], keepdims=False)"),
        ("v4", "g.negative(v0)"),
    ),
    ("v3", "v4"),
)


def test_a_small_error_in_one_op_is_found_and_shrunk(monkeypatch):
    assert not failures("passes", [CASE], attempts=30)
    monkeypatch.setattr(definition("exp"), "reference", lambda self, x: np.exp(x) * np.float32(1.0001))
    (report,) = failures("passes", [generate(0), CASE], attempts=30)
    assert re.findall(r"g\.(\w+)", report) == ["given", "exp"]


def test_a_crash_is_traced_to_its_graph(monkeypatch):
    monkeypatch.setitem(
        checks.CHECKS, "cpp", lambda model: os._exit(1) if "opc.tanh" in str(model.module) else ()
    )
    (report,) = failures("cpp", [generate(0), CASE], attempts=30)
    assert "it crashed" in report and re.findall(r"g\.(\w+)", report) == ["given", "tanh"]
