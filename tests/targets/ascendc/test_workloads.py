"""The benchmark's workloads: right results, with little traffic that is spread over all cores."""

import runpy
from pathlib import Path

import pytest

counting = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "ascend_counts.py"))


@pytest.mark.parametrize("name", counting["WORKLOADS"])
def test_workload_on_910b(name):
    counts = counting["run_workload"](name, "ascend910b")
    assert counts.scalar_accesses == 0
    if name != "tiny_call":
        assert 1 <= counts.traffic <= 1.25
        assert counts.balance <= 1.25


@pytest.mark.parametrize("name", ["expand_rank8", "pairwise_distance", "tiny_call"])
def test_short_rows_need_no_scalar_access_on_310p(name):
    """But for the 12 bytes of one input. `benchmarks/ascend_counts.py` checks the other workloads."""
    assert (counting["run_workload"](name, "ascend310p").scalar_accesses > 0) == (name == "tiny_call")
