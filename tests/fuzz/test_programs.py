"""Random Array API programs against NumPy. OPC_FUZZ_SEEDS=FIRST:LAST runs others."""

import os
from functools import partial

import numpy as np
import pytest

import opc
import opc.array_api as xp
from tests.fuzz.programs import Program


def seeds(count):
    return range(*map(int, os.environ.get("OPC_FUZZ_SEEDS", f"0:{count}").split(":")))


def traced(seed):
    program = Program(seed, symbolic=seed % 2)
    return program, opc.trace(partial(program.function, xp), *program.types)


def check(seed, target):
    program, module = traced(seed)
    run, calls = opc.compile(module, target), list(program.calls())
    assert calls
    for arrays, expected in calls:
        results = run(*arrays)
        for result, wanted in zip(results if len(expected) > 1 else [results], expected, strict=True):
            np.testing.assert_array_equal(result, wanted, err_msg=str(program), strict=True)


@pytest.mark.parametrize("seed", seeds(50))
def test_interp_matches_numpy(seed):
    check(seed, "interp")


@pytest.mark.parametrize("seed", seeds(4))
def test_cpp_matches_numpy(seed):
    check(seed, "cpp")
