"""A model of several operators: how many they are, where they run, and the caller that launches them."""

import re

import numpy as np
import pytest

import opc
import opc.array_api as xp
from opc.api.module import model_of
from opc.targets.ascendc.steps import Steps
from opc.targets.ascendc.target import AscendC


def layer(xp, x, gains):
    centred = x - xp.mean(x, axis=0)
    return xp.tanh(centred * gains / xp.sum(centred * centred + 1, axis=1, keepdims=True))


def deep(xp, x, layers):
    for k in range(layers):
        x = layer(xp, x, xp.asarray(np.float32([1, 2, 3]) + k))
    return x


def test_equal_layers_share_their_operators():
    def operators(layers):
        steps = Steps(AscendC(), model_of(opc.trace(lambda x: deep(xp, x, layers), "f32[n,3]")))
        return len(steps.steps), len(steps.of_launch)

    (few, launches), (many, more) = operators(12), operators(24)
    assert few == many < 5 and 24 <= launches < more


def test_an_op_for_the_ai_cpu_takes_no_neighbour_along():
    def model(x):
        return xp.tanh(xp.astype(xp.astype(xp.exp(x), xp.float64) / 3, xp.float32))

    notes = opc.compile(opc.trace(model, "f32[n]"), "ascendc", fallback="aicpu").notes
    assert [re.search(r"\(.*\): AI \w+", note)[0] for note in notes[:3]] == [
        "(exp): AI Core",
        "(cast, divide): AI CPU",
        "(tanh): AI Core",
    ]


def test_a_folder_runs_through_its_own_caller(tmp_path):
    g = opc.Graph("chain")
    x, gain = g.input("x", "f32[n,3]"), g.parameter("gain", 2.0, "f32")
    shape = g.input("shape", "i32[2]")
    for k in range(3):
        x = g.tanh(g.sum(x * g.constant(np.float32([1, 2, 3]) + k), axes=[0], keepdims=True) * gain + x)
    g.output("y", g.broadcast_to(x[:1], shape))
    opc.compile(g.build(), "ascendc").save(tmp_path)
    run = opc.load_compiled(tmp_path)
    assert "not one: input 'shape' gives sizes" in run.notes[0]
    x = y = np.random.default_rng(0).standard_normal((201, 3), np.float32)
    for k in range(3):
        y = np.tanh((y * (np.float32([1, 2, 3]) + k)).sum(0) * np.float32(0.01) + y)
    np.testing.assert_allclose(
        run(x, np.int32([5, 3]), gain=0.01), np.tile(y[:1], (5, 1)), atol=1e-5, strict=True
    )

    # Without their lifetimes, the plan gives all tensors one place.
    source = tmp_path / "aclnn_invocation" / "model.h"
    source.write_text(re.sub(r"\d+, \d+\);  // f32", "1, 0);  //", source.read_text()))
    with pytest.raises(opc.VerifyError, match="memory that another argument has"):
        opc.load_compiled(tmp_path)(x, np.int32([5, 3]))
