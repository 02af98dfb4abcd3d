"""Layers of a transformer as one operator each. `benchmarks/ascend_layers.py` has all types and sizes."""

import runpy
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import opc
import opc.array_api as xp
from tests.targets.ascendc.test_workloads import counting


@cache
def layers():
    pytest.importorskip("torch")
    return runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "ascend_layers.py"))


@pytest.mark.parametrize(
    ("name", "soc", "type"),
    [
        ("add_rms_norm", "ascend910b", "bf16"),
        ("swiglu_quant", "ascend310p", "f16"),
        ("rotary", "ascend910b", "f16"),
        ("rms_norm_backward", "ascend310p", "f32"),
        ("swiglu_backward", "ascend910b", "f32"),
    ],
)
def test_a_layer_is_one_template_that_moves_little_more_than_its_tensors(name, soc, type):
    layer = layers()["Layer"](name, soc)
    (step,) = layer.steps.steps
    assert len(step.on_core(soc).groups) == 1
    for rows, width in [(1, 8192), (7, 5120), (100, 8190)]:
        assert 1 <= layer.traffic(type, rows, width) <= 1.1
    for rows, width in [(5, 38), (0, 64), (2, 70002)]:
        layer.traffic(type, rows, width)


def test_phases_pass_a_tensor_through_the_workspace():
    def scaled(xp, x):
        centred = x - xp.mean(x, axis=0)
        return centred / xp.sum(centred * centred + 1, axis=1, keepdims=True)

    module = opc.trace(lambda x: scaled(xp, x), "f32[n,m]")
    x = np.random.default_rng(0).standard_normal((301, 77), np.float32)
    (result,), counts = counting["measure"](module, [x], "ascend310p")
    np.testing.assert_allclose(result, scaled(np, x), atol=1e-7)
    assert counts.operators == 1


def test_two_phases_that_sum_across_the_cores_take_turns_in_the_workspace():
    def both(xp, *arrays):
        scaled = [x - xp.max(x, axis=1, keepdims=True) for x in arrays]
        return *scaled, *(xp.sum(x, axis=0) for x in scaled)

    run = opc.compile(opc.trace(lambda x, y: both(xp, x, y), "f32[n,a]", "f32[m,b]"), "ascendc")
    rng = np.random.default_rng(0)
    arrays = [rng.integers(0, 9, shape).astype(np.float32) for shape in ((1001, 40), (900, 33))]
    for result, expected in zip(run(*arrays), both(np, *arrays), strict=True):
        np.testing.assert_array_equal(result, expected)


def test_the_slices_of_a_stencil_are_read_once():
    def smoothed(xp, x):
        padded = xp.concat([xp.zeros_like(x[:, :1]), x, xp.zeros_like(x[:, :1])], axis=1)
        inner = x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:] - 4 * x[1:-1, 1:-1]
        return inner, padded[:, :-2] - padded[:, 2:], x[:, ::2] * x[:, 1::2]

    x = np.random.default_rng(0).integers(-9, 9, (200, 1000)).astype(np.float32)
    for number, expected in enumerate(smoothed(np, x)):
        module = opc.trace(
            lambda x, number=number: smoothed(xp, x)[number], "f32[n,2*m]" if number else "f32[n,m]"
        )
        (result,), counts = counting["measure"](module, [x], "ascend910b")
        np.testing.assert_array_equal(result, expected)
        assert counts.raw_traffic <= 1.1
