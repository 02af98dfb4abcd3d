"""Jitted functions travel to other processes, as Dask and multiprocessing send them."""

import pickle
import subprocess
import sys

import cloudpickle
import numpy as np

import opc
import opc.array_api as xp


@opc.jit(target="interp")
def doubled(x):
    return x * 2


def test_a_decorated_function_pickles_after_a_call():
    for _ in range(2):
        assert doubled(np.ones(1)) == pickle.loads(pickle.dumps(doubled))(np.ones(1)) == 2


def test_another_process_compiles_for_itself():
    slope = opc.jit(opc.grad(lambda x: xp.sum(x * x)), target="interp")
    slope(np.ones(1))
    functions = cloudpickle.dumps([slope, opc.jit(xp.sqrt, target="interp")])
    code = "import numpy, pickle, sys; print(*(f(numpy.full(1, 9.0)) for f in pickle.load(sys.stdin.buffer)))"
    done = subprocess.run([sys.executable, "-c", code], input=functions, capture_output=True, check=True)
    assert done.stdout.split() == [b"[18.]", b"[3.]"]
