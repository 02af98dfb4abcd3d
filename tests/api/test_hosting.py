"""Compiled models inside other programs: threads, fork, PyTorch, pickles and Dask."""

import pickle
import runpy
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import numpy as np

import opc
import opc.array_api as xp
from opc.runtime import toolchain
from tests.batch import normal

EXAMPLES = Path(__file__).parents[2] / "examples"
PRELUDE = """
import os, resource, numpy as np, opc, opc.array_api as xp
run = opc.compile(opc.trace(lambda x: xp.sum(x * x, axis=1) + xp.cumulative_sum(x[:, 0]), "f32[n,m]"))
def works(n, m):
    return (run(np.ones((n, m), "f")) == m + 1 + np.arange(n)).all()
"""


def in_a_process(script):
    subprocess.run([sys.executable, "-c", PRELUDE + textwrap.dedent(script)], check=True, timeout=300)


def test_a_call_releases_the_interpreter():
    run = opc.compile(opc.trace(lambda x: xp.sum(xp.sin(x[:, None] * x)), "f32[n]"))
    x, started, finished = normal(20_000), threading.Event(), threading.Event()
    run(x[:1])
    run._call_for([x])
    thread = threading.Thread(target=lambda: (started.set(), run(x), finished.set()))
    interval = sys.getswitchinterval()
    # Python never takes the lock from the thread, so this one runs only when the call gives it up.
    sys.setswitchinterval(1000)
    try:
        thread.start()
        started.wait()
        assert not finished.is_set()
    finally:
        sys.setswitchinterval(interval)
        thread.join()


def test_a_forked_child_starts_its_own_threads():
    in_a_process("""
        assert works(2000, 500)
        if os.fork() == 0:
            os._exit(not works(2000, 500))
        assert os.wait()[1] == 0 and works(2000, 500)
    """)


def test_beside_pytorch():
    in_a_process("""
        import torch
        for _ in range(20):
            ones = torch.ones(300, 300) @ torch.ones(300, 300) / 300
            assert (run(ones) == 301 + np.arange(300)).all()
    """)


def test_memory_is_flat_over_many_calls():
    in_a_process("""
        def peak_after(calls):
            for k in range(calls):
                run(inputs[k % 7] if k % 500 else large)
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        inputs, large = [np.ones((n, 3), "f") for n in range(7)], np.ones((100_000, 3), "f")
        before = peak_after(2000)
        assert peak_after(100_000) - before < 1000
    """)


def test_a_pickle_is_built_for_the_cpu_where_it_arrives(monkeypatch):
    weights, x = normal((40, 50)), normal((9, 40))
    data = pickle.dumps(opc.compile(opc.trace(lambda x: x @ xp.asarray(weights), "f32[n,40]")))
    other = toolchain.CPUS["x86-64" if toolchain.host_cpu().architecture == "x86_64" else "aarch64"]
    monkeypatch.setattr(toolchain, "host_cpu", lambda: other)
    run = pickle.loads(data)
    assert run._build.library.cpu is other
    np.testing.assert_allclose(run(x), x @ weights, atol=1e-4)


def test_the_dask_example():
    rows = normal((7000, 64))
    result = runpy.run_path(EXAMPLES / "dask_blocks.py")["normalise_in_blocks"](rows)
    np.testing.assert_allclose(result, rows / np.linalg.norm(rows, axis=-1, keepdims=True), atol=1e-6)
