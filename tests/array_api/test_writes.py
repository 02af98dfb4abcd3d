"""A write has the effect that it has in NumPy, or is refused."""

import functools
import types
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

import opc
import opc.array_api as xp

X = np.arange(24.0).reshape(2, 3, 4)
PROGRAMS = [
    "y[0][1] = 5.0",
    "for row in y: row += 1",
    "y[0] += 1; y[:, 1:] *= 2; y[1, 2, 3] -= 1",
    "y[0], y[1] = y[1], y[0]",
    "xp.reshape(y, (-1,))[5] = 7.0",
    "y[1].reshape(12)[::5] = 7.0",
    "y.T[0] = 1.0; y.mT[..., 1] += 2",
    "xp.moveaxis(y, 0, -1)[0, 1] = 3.0",
    "xp.flip(y, axis=1)[:, 0] = 3.0",
    "xp.squeeze(xp.expand_dims(y, axis=1), axis=1)[1, ::-2][0] = 3.0",
    "xp.unstack(y, axis=2)[1][...] = 0.0",
    "row = y[0]; y += 1; y = row",
    "wide = xp.broadcast_to(y[0], (5, 3, 4)); y[0, 0] = 9.0; y = wide",
    "a = y[0]; b = y[:, 1]; a[1] = -1.0; y = b",
    "z = y[0, 0, 0]; z += 1",
    "z = y[xp.asarray([0])]; z += 1",
    "z = xp.asarray(y[0], copy=True); z += 1",
    "z = xp.roll(y, 0, axis=0); z += 1",
    "z = xp.reshape(y, (-1,), copy=True); z += 1",
]


def run(program, xp, x):
    scope = {"xp": xp, "y": x + 1}
    exec(program, scope)
    return scope["y"]


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_write_reaches_what_it_does_in_numpy(program):
    expected = run(program, np, X)
    np.testing.assert_array_equal(run(program, xp, xp.asarray(X)), expected)
    np.testing.assert_array_equal(opc.jit(lambda x: run(program, xp, x), target="interp")(X), expected)


@pytest.mark.parametrize(
    "program",
    [
        "x += 1",
        "x[0][0] = 1.0",
        "z = xp.broadcast_to(x + 1, (2, *x.shape)); z[0] = 1.0",
        "xp.reshape((x + 1).T, (-1,))[0] = 1.0",
        "y = x + 1; z = xp.reshape(y[:, 1:], (-1,)); y += 1; z + 1",
        "outside += x",
        "outside[0][0] = 1.0",
    ],
)
def test_a_write_that_a_trace_cannot_keep_is_refused(program):
    def function(x):
        exec(program, {"xp": xp, "x": x, "outside": outside})
        return xp.sum(x)

    outside = xp.asarray(X, copy=True)
    with pytest.raises(opc.VerifyError, match=r"\[(mutation|traced)\]"):
        opc.jit(function, target="interp")(X)


@dataclass(eq=False, slots=True)
class Options:
    gain: float = 1.0


class Layer:
    bias = 0.0

    def __init__(self):
        self.w, self.parts, self.options = np.ones(2), [SimpleNamespace(shift={"by": 0})], Options()

    def __call__(self, x):
        return x * np.sqrt(self.w) * self.options.gain + self.bias + sum(p.shift["by"] for p in self.parts)

    forward = opc.jit(__call__, target="interp")


CHANGES = [
    "layer.w = np.full(2, 9.0)",
    "layer.w[0] = 4",
    "layer.bias = 2.0",
    "layer.options.gain = -1.0",
    "layer.parts[0].shift['by'] = 5",
    "layer.parts.append(layer.parts[0])",
]
WAYS = {
    "method": lambda layer: layer.forward,
    "object": lambda layer: opc.jit(layer, target="interp"),
    "bound": lambda layer: opc.jit(layer.__call__, target="interp"),
    "partial": lambda layer: opc.jit(functools.partial(Layer.__call__, layer), target="interp"),
    "closure": lambda layer: opc.jit(lambda x: layer(x), target="interp"),
    "nested": lambda layer: opc.jit(lambda x: layer.forward(x), target="interp"),
}


@pytest.mark.parametrize("way", WAYS)
def test_jit_sees_changes_in_what_it_captures(way):
    layer, x = Layer(), np.array([1.0, 2.0])
    jitted = WAYS[way](layer)
    for change in ["", *CHANGES]:
        exec(change, {"layer": layer, "np": np})
        np.testing.assert_array_equal(jitted(x), layer(x), change)


def test_jit_traces_again_only_after_a_change():
    traces, scale = [], 1.0
    jitted = opc.jit(lambda x: traces.append(1) or x * scale, target="interp")
    assert [jitted(np.ones(n)).sum() for n in (1, 2, 1, 2)] == [1, 2, 1, 2] and len(traces) == 2
    scale = 3.0
    assert jitted(np.ones(1)).sum() == 3 and len(traces) == 3


def test_jit_sees_a_changed_attribute_of_a_module():
    config = types.ModuleType("config")
    config.inner = types.ModuleType("config.inner")
    scaled = opc.jit(lambda x: x * config.scale + config.inner.shift, target="interp")
    for config.scale, config.inner.shift in ((1.0, 0.0), (2.0, 0.0), (2.0, 5.0)):
        assert scaled(np.ones(1)) == config.scale + config.inner.shift
