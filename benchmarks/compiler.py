#!/usr/bin/env python3
"""How long opc itself takes, and what symbolic sizes cost.

    python compiler.py [infer] [first_call] [symbolic] [scaling] [minilm]

Imports are never counted. Each case that fills a cache or measures memory runs in a fresh process.
"""

import json
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

from race import make_inputs, median_seconds

import opc
import opc.array_api as xp
import opc.targets.cpp.build
from opc.api.module import model_of
from opc.targets.cpp.target import Cpp

WORKLOADS = runpy.run_path(str(Path(__file__).with_name("workloads.py")))["WORKLOADS"]


def timed(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def peak_megabytes():
    """Linux's figure for this process alone: `getrusage` would start from the parent's peak."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def in_child(function, *args, cache):
    command = [sys.executable, __file__, "--child", function.__name__, *args]
    environment = os.environ | {"OPC_CACHE_DIR": cache}
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def infer():
    cases = [
        ("expand", ["f32[3,1]"], {"shape": [2, -1, 4], "convention": "torch"}),
        ("reshape", ["f32[2,3,4]"], {"shape": [0, -1], "convention": "onnx"}),
        ("concat", ["f32[2,3]", "f32[4,3]"], {"axis": 0}),
        ("add", ["f32[2,1,4]", "f32[3,1]"], {}),
        ("matmul", ["f32[8,2,3]", "f32[3,5]"], {}),
    ]
    for op, inputs, attributes in cases:
        call = partial(opc.infer, op, *inputs, **attributes)
        print(f"infer {op}: {min(timeit.repeat(call, number=2000, repeat=5)) / 2000 * 1e6:.1f} us")


def first_call_of(title):
    Cpp().listing("cpp", model_of(opc.trace(xp.negative, "i8[1]")))  # Imports the passes.
    function, types = WORKLOADS[title]
    jitted, arrays = opc.jit(partial(function, xp)), make_inputs(types)
    return timed(lambda: jitted(*arrays))


def first_call():
    with tempfile.TemporaryDirectory() as cache:
        for state in ("empty", "warm"):
            times = [in_child(first_call_of, title, cache=cache) for title in WORKLOADS]
            print(f"first call, {state} cache: median {statistics.median(times) * 1e3:.0f} ms")


def symbolic():
    """The first dim of the first input becomes a symbol, where the workload's text allows that."""
    for title, (function, types) in WORKLOADS.items():
        size = types[0].split("[")[1].split(",")[0].rstrip("]")
        opened = [t.replace(f"[{size},", "[n,").replace(f"[{size}]", "[n]") for t in types]
        modules = [opc.trace(partial(function, xp), *ts) for ts in (types, opened)]
        if "n" in str(list(modules[1].outputs.values())).replace("Tensor", "") or title == "expand_gradient":
            calls = [partial(opc.compile(module), *make_inputs(types)) for module in modules]
            rounds = [[median_seconds(call) for call in calls] for _ in range(3)]
            fixed, free = map(min, zip(*rounds))
            print(f"{title}: symbolic/static {free / fixed:.2f}")


def chain(x, count):
    for k in range(count // 2):
        x = xp.tanh(x * (1 + k / count))
    return x


def wide(x, count):
    branches = [x * (1 + k / count) for k in range(count // 2)]
    while len(branches) > 1:
        branches = [*map(xp.add, branches[::2], branches[1::2]), *branches[len(branches) // 2 * 2 :]]
    return branches[0]


def diamonds(x, count):
    for _ in range(count // 3):
        x = xp.tanh(x) + xp.abs(x)
    return x


def scaling_of(shape, count):
    before, graph = peak_megabytes(), partial(globals()[shape], count=int(count))
    return timed(
        lambda: Cpp().listing("cpp", model_of(opc.trace(graph, "f32[n,64]")))
    ), peak_megabytes() - before


def scaling():
    for shape in ("chain", "wide", "diamonds"):
        figures = [in_child(scaling_of, shape, count, cache="") for count in ("1000", "10000")]
        cells = ", ".join(f"{seconds:.1f} s and {megabytes:.0f} MB" for seconds, megabytes in figures)
        print(f"{shape}, trace to C++ source at 1,000 and 10,000 ops: {cells}")


def verify_of(path):
    import opc.frontends.onnx

    return timed(lambda: opc.verify(path))


def minilm():
    from zoo import minilm_path

    print(f"MiniLM: verify {in_child(verify_of, minilm_path(), cache=''):.2f} s")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        print(json.dumps(globals()[sys.argv[2]](*sys.argv[3:])))
    else:
        for name in sys.argv[1:] or ["infer", "first_call", "symbolic", "scaling", "minilm"]:
            globals()[name]()
