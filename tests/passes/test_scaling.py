"""What a compile does must grow in step with the model. It is counted, not timed."""

import cProfile
import pstats

import numpy as np
import pytest

import opc
import opc.array_api as xp
from tests.stages import emit_stage


def layers(count):
    def model(x):
        for number in range(count):
            w = np.full((64, 64), number + 1, np.float32)
            x = xp.tanh(x @ w) + x
            x = x / xp.sqrt(xp.mean(x * x, axis=-1, keepdims=True) + 1e-5)
        return x

    return opc.trace(model, "f32[n,64]")


@pytest.mark.parametrize("target", ["cpp", "interp"])
def test_equal_layers_share_their_kernels(target):
    few, many = (emit_stage(layers(count), "loops", target) for count in (3, 30))
    assert many.count("host.kernel(") == few.count("host.kernel(")
    assert many.count("host.launch(") == 10 * few.count("host.launch(")


def test_merged_kernels_keep_their_own_weights(target):
    x = expected = np.linspace(-0.01, 0.02, 128, dtype=np.float32).reshape(2, 64)
    for number in range(4):
        expected = np.tanh(expected @ np.full((64, 64), number + 1.0)) + expected
        expected = expected / np.sqrt(np.mean(expected**2, axis=-1, keepdims=True) + 1e-5)
    np.testing.assert_allclose(opc.compile(layers(4), target)(x), expected, rtol=1e-4, atol=1e-5)


def test_calls_grow_linearly():
    def calls(count):
        module, profile = layers(count), cProfile.Profile()
        profile.runcall(emit_stage, module, "cpp")
        return pstats.Stats(profile).total_calls

    calls(1)
    small, medium, large = calls(10), calls(40), calls(160)
    assert (large - medium) / 120 < 1.1 * (medium - small) / 30


def test_the_host_code_names_each_derived_size_once():
    module = opc.trace(lambda *xs: sum(xs[1:], xs[0]), *[f"f32[n{k},8]" for k in range(12)])
    host = emit_stage(module, "cpp").partition("struct Sizes")[2]
    assert host.count("size_broadcast(") == sum(range(12))
