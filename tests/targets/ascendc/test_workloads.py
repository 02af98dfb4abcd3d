"""The benchmark's workloads: right results, with little traffic that is spread over all cores."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import opc
import opc.array_api as xp

counting = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "ascend_counts.py"))


@pytest.mark.parametrize("name", counting["WORKLOADS"])
def test_workload_on_910b(name):
    counts = counting["run_workload"](name, "ascend910b")
    assert counts.scalar_accesses == 0
    if name != "tiny_call":
        assert 1 <= counts.traffic <= 1.25
        assert counts.balance <= 1.25


def test_short_rows_need_no_scalar_access_on_310p():
    """`benchmarks/ascend_counts.py` checks the other workloads on this SoC."""
    assert counting["run_workload"]("pairwise_distance", "ascend310p").scalar_accesses == 0


def test_a_reduction_with_few_results_uses_all_cores():
    x = np.random.default_rng(0).integers(-4, 5, (2, 100_003, 3)).astype(np.float32)
    module = opc.trace(lambda x: xp.sum(x, axis=(0, 1)), "f32[2,100003,3]")
    (result,), counts = counting["measure"](module, [x], "ascend910b")
    np.testing.assert_array_equal(result, x.sum((0, 1)))
    assert max(counts.traffic, counts.balance) <= 1.25
