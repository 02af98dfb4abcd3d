"""Calling compiled models."""

import gc
import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.special import softmax

import opc
import opc.array_api as xp
from tests.stages import emit_stage

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done


def test_one_build_serves_every_size(target, monkeypatch):
    run = opc.compile("examples/model.mlir", target)
    monkeypatch.setattr(subprocess, "run", None)
    for batch in (0, 1, 2, 33, 1000):
        for steps in (0, 1, 7, 16, 100, 5000):
            x, gain = normal(batch, 1), np.float32([1.5])
            logits = np.sin(x * np.logspace(-1, 1, steps, base=2.5).astype(np.float32)) * gain
            expected = softmax(logits, axis=1) if logits.size else logits
            np.testing.assert_allclose(run(x, gain, steps=steps, base=2.5), expected, rtol=2e-5, strict=True)
    assert run(normal(3, 1), gain=gain).shape == (3, 16)


def test_either_symbol_of_a_broadcast_may_be_one(target):
    run = opc.compile(opc.trace(lambda a, b: a - xp.exp(b), "f32[n,m]", "f32[k]"), target)
    for m, k in ((40, 40), (1, 40), (40, 1), (0, 1), (1, 0), (1, 1)):
        a, b = normal(3, m), normal(k)
        np.testing.assert_allclose(run(a, b), a - np.exp(b), rtol=1e-5, atol=1e-6, strict=True)
    with pytest.raises(
        opc.VerifyError, match=r"k = 2 \(from dim 0 of input 'b'\), m = 3 \(from dim 1 of input 'a'\)"
    ):
        run(normal(1, 3), normal(2))


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ([normal(3, 7), normal(6)], {}, r"dim 1 of input 'x' must be 8, but f32\[3,7\] has 7"),
        (
            [normal(3, 8), normal(7)],
            {},
            r"dim 0 of input 'y' must be 2\*n.*n = 3 \(from dim 0 of input 'x'\)",
        ),
        ([normal(8), normal(6)], {}, r"input 'x' must be f32\[n,8\], of rank 2"),
        ([np.ones((3, 8)), normal(6)], {}, "input 'x' must be .* float64"),
        ([normal(3, 8)], {}, "input 'y'.* is missing"),
        ([normal(3, 8)] * 3, {}, "takes 2 inputs"),
        ([normal(3, 8)], {"x": 1}, "given twice"),
        ([normal(3, 8)], {"z": 1}, "no input 'z'"),
        ([normal(3, 8), "text"], {}, "input 'y'"),
    ],
)
def test_a_wrong_input_is_named(args, kwargs, message, target):
    run = opc.compile(opc.trace(lambda x, y: (-x, -y), "f32[n,8]", "f32[2*n]"), target)
    with pytest.raises(opc.VerifyError, match=message):
        run(*args, **kwargs)


@pytest.mark.parametrize(
    ("steps", "message"), [(-1, "negative"), (2.5, "cannot hold"), (2**55, "memory|elements")]
)
def test_a_wrong_parameter_is_named(steps, message, target):
    with pytest.raises(opc.VerifyError, match=message):
        opc.compile("examples/model.mlir", target)(normal(64, 1), normal(1), steps=steps)


def test_inputs_of_any_layout(target):
    import jax.numpy as jnp

    x = normal(6, 20)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    run = opc.compile(opc.trace(lambda x: x * 2, "f32[n,m]"), target)
    for given in (
        x.T,
        x[::-2, 1::3],
        np.broadcast_to(x[0], x.shape),
        unaligned,
        x.astype(">f4"),
        jnp.asarray(x),
        x.tolist(),
    ):
        result = run(given)
        np.testing.assert_array_equal(result, np.asarray(given, np.float32) * 2, strict=True)
        assert result.flags.c_contiguous and result.flags.writeable


def test_live_results_never_alias(target):
    f, x = opc.jit(lambda x: (x, x, x + 1), target=target), normal(300, 300)
    kept = f(x)[2][5:]
    gc.collect()
    results = [x, kept, *f(x * 2), *f(x * 3)]
    assert not any(np.shares_memory(a, b) for k, a in enumerate(results) for b in results[:k])
    np.testing.assert_array_equal(kept, x[5:] + 1)


def test_what_sets_a_rank_or_an_axis_is_specialised(target):
    g = opc.Graph()
    x = g.input("x", "f32[n,m]")
    g.output("squeezed", g.squeeze(x))
    g.output("summed", g.sum(x, axes=g.input("axis", "i64[1]")))
    module = g.build()
    assert str(module.outputs["squeezed"]) == "f32[*]"
    run = opc.compile(module, target)
    for shape, axis in (((1, 3), 0), ((1, 3), -1), ((2, 3), 1)):
        squeezed, summed = run(x := normal(*shape), [axis])
        np.testing.assert_array_equal(squeezed, x.squeeze(), strict=True)
        np.testing.assert_allclose(summed, x.sum(axis), rtol=1e-5, strict=True)


def test_a_marker_on_an_empty_input_follows_the_exact_rule(target):
    g = opc.Graph()
    g.output("y", g.reshape(g.input("x", "f32[b,s,8]"), shape=[0, 0, 2, 4], convention="paddle"))
    run = opc.compile(g.build(), target)
    assert str(run.outputs["y"]) == "f32[b,s,2,4]"
    assert run(normal(3, 5, 8)).shape == (3, 5, 2, 4)
    assert run(normal(0, 5, 8)).shape == (0, 0, 2, 4)


def test_threads_share_a_model():
    run = opc.compile(opc.trace(lambda x: xp.softmax(x.T @ x), "f32[n,300]"))
    inputs = [normal(20 + k, 300) / 8 for k in range(32)]
    with ThreadPoolExecutor(8) as pool:
        for x, result in zip(inputs, pool.map(run, inputs)):
            np.testing.assert_allclose(result, softmax(x.T @ x, axis=1), rtol=1e-4)


def test_results_do_not_depend_on_the_thread_count():
    code = """
import hashlib, os, numpy as np, opc, opc.array_api as xp
x = np.random.default_rng(0).standard_normal((701, 1003)).astype("f")
f = opc.jit(lambda x: (xp.sum(x), xp.sum(x, axis=0), xp.softmax(x), x.T + 1))
before = len(os.listdir("/proc/self/task")) if os.path.exists("/proc") else None
print(hashlib.sha256(b"".join(r.tobytes() for r in f(x))).hexdigest())
assert before is None or len(os.listdir("/proc/self/task")) - before == int(os.environ["OPC_NUM_THREADS"]) - 1
if os.fork() == 0:
    os._exit(int(f(x)[3][0, 0] != x[0, 0] + 1))
assert os.wait()[1] == 0
"""
    assert len({python(code, OPC_NUM_THREADS=count).stdout for count in "137"}) == 1


def test_long_sums_stay_accurate(target):
    x = np.full((2, 3_000_001), 0.1, np.float32)
    total, rows = opc.jit(lambda x: (xp.sum(x), xp.sum(x, axis=1)), target=target)(x)
    np.testing.assert_allclose(total, x.sum(dtype=np.float64), rtol=1e-5)
    np.testing.assert_allclose(rows, x.sum(1, dtype=np.float64), rtol=1e-5)


def test_without_a_compiler_it_falls_back_and_says_so_once():
    code = "import numpy as np, opc\nfor k in (2, 3): print(opc.jit(lambda x: x * k)(np.ones(1)))"
    done = python(code, CXX="no-such-compiler")
    assert done.stdout.split() == ["[2.]", "[3.]"]
    assert done.stderr.count("no C++ compiler was found") == 1


def test_a_failing_compiler_is_a_build_error(monkeypatch):
    monkeypatch.setenv("CXX", "false")
    with warnings.catch_warnings(action="error"), pytest.raises(opc.BuildError, match="failed with status 1"):
        opc.compile("examples/model.mlir")


def test_importing_opc_is_light():
    assert (
        python("import sys, opc; print({'numpy', 'xdsl', 'lark'} & sys.modules.keys())").stdout == "set()\n"
    )


def test_a_stage_that_needs_the_axes_says_so():
    g = opc.Graph()
    g.output("y", g.reduce(g.input("x", "f32[2,3]"), "min", g.input("axes", "i64[1]")))
    with pytest.raises(opc.UnsupportedError, match="known types"):
        emit_stage(g.build(), "scheduled")


def test_a_parameter_that_reaches_a_size_through_floats():
    text = """opc.func @main(%x: i64[n], %k: i64 = 1) {
      %wide = opc.full([], k, f64)
      %scaled = opc.multiply(%wide, 1.3)
      %whole = opc.ceil(%scaled)
      %stop = opc.cast(%whole, i64)
      %y = opc.slice(%x, [0], [%stop])
      opc.return %y
    }"""
    run = opc.compile(opc.parse(text), "interp")
    assert [run(np.arange(9), k=k).tolist() for k in (1, 4)] == [[0, 1], [0, 1, 2, 3, 4, 5]]


def test_a_torch_tensor_whose_negation_is_a_flag():
    torch = pytest.importorskip("torch")
    x = torch.tensor([2 + 1j]).conj().imag
    assert opc.jit(lambda x: x + 0, target="interp")(x).tolist() == [-1]


@pytest.mark.parametrize("target", ["interp", "cpp"])
def test_a_parameter_may_be_a_list(target):
    text = """opc.func @main(%x: f32[2], %scales: f32[2] = [0.5, -2], %shape: i64[2] = [1, 2]) {
      %scaled = opc.multiply(%x, %scales)
      %y = opc.broadcast_to(%scaled, shape=%shape)
      opc.return %y
    }"""
    module = opc.parse(str(opc.parse(text)))
    assert module.parameters == {"scales": (0.5, -2.0), "shape": (1, 2)}
    run, x = opc.compile(module, target), np.float32([4, 3])
    assert run(x).tolist() == [[2, -6]]
    assert run(x, scales=[1, 2], shape=(2, 2)).tolist() == [[4, 6]] * 2
    with pytest.raises(opc.VerifyError, match=r"'shape' is i64\[2\], which cannot hold"):
        run(x, shape=[2])
