"""Random graphs on the checker against NumPy. OPC_FUZZ_SEEDS=FIRST:LAST runs others."""

import os
from functools import partial

import numpy as np
import pytest

import opc
import opc.array_api as xp
from opc.targets.ascendc.target import SOCS
from tests.targets.ascendc.graphs import Graph


def check(seed, soc):
    graph = Graph(seed)
    run = opc.compile(opc.trace(partial(graph.function, xp), *graph.types), "ascendc", soc=soc)
    calls = list(graph.calls())
    assert calls
    for arrays, expected in calls:
        results, message = run(*arrays), f"{[array.shape for array in arrays]} in {graph}"
        for result, wanted in zip(results if len(expected) > 1 else [results], expected, strict=True):
            np.testing.assert_array_equal(result, wanted, err_msg=message, strict=True)


@pytest.mark.parametrize("seed", range(*map(int, os.environ.get("OPC_FUZZ_SEEDS", "0:4").split(":"))))
def test_random_graph_matches_numpy(seed):
    check(seed, SOCS[seed % 2])
