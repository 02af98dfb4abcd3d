"""The emitted library on other compilers and instruction sets, with sanitizers where they run."""

import io
import os
import platform
import shutil
import subprocess
from functools import partial

import numpy as np
import pytest
from scipy.special import softmax

import opc
import opc.array_api as xp
from opc.runtime.files import replace_files
from opc.runtime.toolchain import CPUS, FLAGS, host_cpu
from opc.targets import pipeline
from opc.targets.cpp.target import Cpp
from opc.targets.cpu.library import Library
from opc.tracing.eager import call_op
from opc.weights import serialize
from tests.batch import normal, sample
from tests.fuzz.products import correlate
from tests.fuzz.programs import Program

SANITIZE = "-fsanitize=address,undefined -fno-sanitize-recover=all"
TOOLCHAINS = [
    ("x86-64", f"g++ {SANITIZE}", ""),
    ("x86-64-v3", "g++", ""),
    ("x86-64-v3", "clang++", ""),
    ("x86-64-v4-vnni", "g++ -DOPC_WITHOUT_AMX", ""),
    ("x86-64-v4-vnni", "clang++", ""),
    ("x86-64-v4", "g++", ""),
    ("aarch64-dotprod", "aarch64-linux-gnu-g++ -static", "qemu-aarch64"),
    ("aarch64", "clang++ --target=aarch64-linux-gnu -static", "qemu-aarch64"),
]


WEIGHTS = {
    "bytes": (normal((161, 40)) * np.linspace(5, 90, 161)[:, None]).clip(-128, 127).astype(np.int8),
    "codes": np.random.default_rng(0).integers(0, 256, (5, 32, 40), np.uint8),
    "scales": sample((5, 1, 40)) / 64,
    "halves": normal((160, 40), np.float16) / 16,
    "filters": normal((32, 32, 3, 3)) / 32,
}


def special_cases(np, softmax, x, half, index):
    wide = np.astype(half, np.float32)
    return (
        softmax(x, axis=-1),
        np.tanh(x.T) + 1,
        np.astype(wide * wide, np.float16),
        np.sum(x[:, ::3], axis=0),
        np.take(x, index, axis=1),
        np.astype(x * 20, np.int8) // 3,
        np.any(x > 2, axis=1),
        softmax(x[:, :16] @ x[:, 16:32].T / 8, axis=-1) @ x[:, 32:59],
        np.maximum(x[:, :40] @ x[:40, :90] / 8, 0),
        np.stack([x, np.where(x > 0, x, 1), -x], axis=-1),
        np.astype(np.reshape(np.astype(x[:, 1:] > 0, np.uint8), (-1, 3)).T, np.float32),
        np.argsort(x[:5], axis=1),
        np.astype(x * 20, np.int8).T,
    )


def weighted_cases(np, contract, conv, x, a):
    """One for each family of microkernels."""
    w = WEIGHTS
    codes = np.astype(np.asarray(w["codes"]) & 15, np.float32)
    weight = np.reshape((codes - 8) * w["scales"], (160, 40))
    return (
        np.astype(a, np.int32) @ np.astype(np.asarray(w["bytes"]), np.int32),
        contract(np.astype(a[:, :160], np.float32) - 128, weight, may_round=True),
        contract(x[:, :160], weight),
        x[:, :160] @ np.astype(np.asarray(w["halves"]), np.float32),
        conv(np.reshape(x[:32, :169], (1, 32, 13, 13)), w["filters"], padding=1),
    )


def model():
    """Many programs as one module, since each build takes a second or two."""
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal((67, 301)).astype("f"), rng.random(37).astype("e"), rng.integers(-9, 9, 21)]
    cases = [(partial(special_cases, xp, xp.softmax), arrays, special_cases(np, softmax, *arrays))]
    arrays = [arrays[0], rng.integers(1, 256, (9, 161), np.uint8)]
    arrays[1][:, ::32] = 255
    expected = weighted_cases(np, lambda x, y, **_: x @ y, correlate, *arrays)
    ops = partial(call_op, "contract"), lambda x, w, padding: call_op("conv", x, w, padding=[padding])
    cases.append((partial(weighted_cases, xp, *ops), arrays, expected))
    cases += [(partial(p.function, xp), *next(p.calls())) for p in map(Program, range(1000, 1004))]
    module = opc.trace(
        lambda groups: [case[0](*group) for case, group in zip(cases, groups)], [c[1] for c in cases]
    )
    return module, [a for c in cases for a in c[1]], [np.asarray(r) for c in cases for r in c[2]]


def driver(inputs, outputs):
    def tensors(arrays):
        shapes = (",".join(map(str, array.shape)) for array in arrays)
        return ",".join(
            f"{{malloc({a.nbytes}), {a.ndim}, new int64_t[{a.ndim}]{{{s}}}}}" for a, s in zip(arrays, shapes)
        )

    reads = "".join(
        f"if (fread(in[{k}].data, 1, {a.nbytes}, stdin) != {a.nbytes}) return 2;\n"
        for k, a in enumerate(inputs)
    )
    writes = "".join(f"fwrite(out[{k}].data, 1, {a.nbytes}, stdout);" for k, a in enumerate(outputs))
    return f"""
    #include <stdio.h>
    #include <stdlib.h>
    #include "net.h"
    opc_tensor in[] = {{{tensors(inputs)}}}, out[] = {{{tensors(outputs)}}};
    int main() {{
      net_model* model;
      {reads}
      if (net_create("weights", &model) || net_run(model, in, out)) return 1;
      net_destroy(model);
      {writes}
    }}"""


@pytest.mark.parametrize(("cpu", "compiler", "emulator"), TOOLCHAINS)
def test_the_library_builds_cleanly_and_matches_numpy(cpu, compiler, emulator, tmp_path):
    tools = [compiler.split()[0], *(["aarch64-linux-gnu-g++", emulator] if emulator else [])]
    if not all(map(shutil.which, tools)) or not (emulator or host_cpu().architecture == "x86_64"):
        pytest.skip(f"needs {tools} and {cpu}, on {platform.machine()}")
    module, inputs, expected = model()
    library = Library(pipeline.lower(Cpp(cpu), module._ir, "source"), "net", CPUS[cpu])
    assert {name.partition("::")[0] for name in library.microkernels} == {
        "bytes",
        "floats",
        "narrow",
        "rounded",
        "winograd",
    }
    extra = {"main.cpp": driver(inputs, expected).encode(), "weights": serialize(library.weights)}
    replace_files(tmp_path, library.files() | extra)
    flags = [*FLAGS, *CPUS[cpu].flags, "-Wall", "-Wextra", "-Werror", "-pthread", "-Iinclude"]
    built = subprocess.run(
        [*compiler.split(), *flags, "net.cpp", "main.cpp"], cwd=tmp_path, capture_output=True, text=True
    )
    assert built.returncode == 0, built.stderr[:3000]
    if not (emulator or host_cpu().runs(CPUS[cpu])):
        pytest.skip(f"it builds, but this machine cannot run {cpu}")
    data = b"".join(array.tobytes() for array in inputs)
    done = subprocess.run(
        [*emulator.split(), "./a.out"],
        cwd=tmp_path,
        input=data,
        capture_output=True,
        env=os.environ | {"ASAN_OPTIONS": "detect_leaks=0"},
    )
    assert done.returncode == 0, done.stderr.decode()[:3000]
    printed = io.BytesIO(done.stdout)
    for wanted in expected:
        result = np.frombuffer(printed.read(wanted.nbytes), wanted.dtype).reshape(wanted.shape)
        np.testing.assert_allclose(result, wanted, rtol=1e-5, atol=1e-5)


@pytest.mark.skipif(not shutil.which("clang++"), reason="needs clang++")
def test_clang_links_the_support_code(monkeypatch):
    monkeypatch.setenv("CXX", "clang++")
    x = sample((40, 40))
    np.testing.assert_array_equal(opc.jit(lambda x: x @ x)(x), x @ x)
