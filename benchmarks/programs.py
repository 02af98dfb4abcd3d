#!/usr/bin/env python3
"""Programs with state and loops, on opc and on a peer, side by side in one run.

    python programs.py [NAME ...]

Each contender runs in a process of its own. Times are medians, the best of 3 rounds. The results must agree.
"""

import io
import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import zoo
from models import onnxruntime_call
from race import as_tuple, median_seconds

CACHED = 2048


def decoder_step(peer):
    """opc's cache grows with each call, so it is on average a little longer than onnxruntime's."""
    path, cases, _ = zoo.smollm2()
    ids = cases["step"].pop("ids")
    past = {name: np.tile(part, (1, 1, CACHED // part.shape[2], 1)) for name, part in cases["step"].items()}
    if peer == "onnxruntime":
        run = onnxruntime_call(path)
        return lambda: run({"ids": ids, **past})
    import opc

    module = opc.load(path)
    session = opc.compile(module, state=dict(zip(past, list(module.outputs)[1:]))).session(**past)
    return lambda: session(ids=ids)


def from_onnx(peer, path, feeds):
    if peer == "onnxruntime":
        run = onnxruntime_call(path)
        return lambda: run(feeds)
    import opc

    executable = opc.compile(path)
    return lambda: executable(**feeds)


def lstm(peer):
    """Two layers of width 256, over 200 steps."""

    def write(path):
        import torch

        torch.manual_seed(0)
        file, example = io.BytesIO(), (torch.zeros(5, 1, 256),)
        names = {"input_names": ["x"], "dynamic_axes": {"x": {0: "steps"}}}
        torch.onnx.export(torch.nn.LSTM(256, 256, 2), example, file, dynamo=False, **names)
        path.write_bytes(file.getvalue())

    return from_onnx(peer, zoo.kept("lstm", write), {"x": zoo.noise(200, 1, 256)})


def speech(peer):
    """Piper's en_US-ljspeech-medium, with its noise scales at 0."""
    path = zoo.hub("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    phonemes = np.random.default_rng(0).integers(1, 120, (1, 100))
    feeds = {"input": phonemes, "input_lengths": np.array([100]), "scales": np.float32([0, 1, 0])}
    return from_onnx(peer, path, feeds)


def scan(peer):
    """10,000 steps on 16 numbers."""
    start, xs = zoo.noise(16), zoo.noise(10_000, 16)

    def program(xp, scan):
        def step(carry, x):
            carry = xp.tanh(0.9 * carry + x)
            return carry, carry

        return lambda start, xs: scan(step, start, xs)[1]

    if peer == "xla":
        import jax

        compiled, arrays = jax.jit(program(jax.numpy, jax.lax.scan)), jax.device_put((start, xs))
        return lambda: compiled(*arrays).block_until_ready()
    import opc
    import opc.array_api as xp

    run = opc.jit(program(xp, opc.scan))
    return lambda: run(start, xs)


PEERS = {decoder_step: "onnxruntime", lstm: "onnxruntime", speech: "onnxruntime", scan: "xla"}


def measure(name, peer, first):
    call = globals()[name](peer)
    result = np.asarray(as_tuple(call())[0])
    if not Path(first).exists():
        np.save(first, result)
    expected = np.load(first)
    assert np.linalg.norm(result - expected) <= 1e-3 * np.linalg.norm(expected)
    print(median_seconds(call, budget=1.0))


def main(names):
    for program, peer in PEERS.items():
        if names and program.__name__ not in names:
            continue
        times = {peer: [], "opc": []}
        with tempfile.TemporaryDirectory() as folder:
            for _, contender in itertools.product(range(3), times):
                child = [sys.executable, "-W", "ignore", __file__, "--child", program.__name__, contender]
                times[contender].append(float(subprocess.check_output([*child, f"{folder}/first.npy"])))
        theirs, ours = (min(rounds) * 1e3 for rounds in times.values())
        print(f"{program.__name__}: {peer} {theirs:.3f} ms, opc {ours:.3f} ms, ratio {theirs / ours:.2f}")


if __name__ == "__main__":
    measure(*sys.argv[2:]) if sys.argv[1:2] == ["--child"] else main(sys.argv[1:])
