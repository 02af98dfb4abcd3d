"""A dim stays short however many layers it passes, and has the value that NumPy gives."""

import numpy as np
import pytest

import opc
from opc.shapes import dims

END = 2**63 - 1


def cut(g, x, start, stop, step=1):
    return g.slice(x, [start], [stop], [step])


def size_of(x, start, stop, step=1):
    return len(range(x)[start:stop:step])


LAYERS = {
    "same pool": (lambda g, x: g.max_pool(x, [3], [2], [1]), lambda n: (n - 1) // 2 + 1),
    "every other": (lambda g, x: cut(g, x, 1, END, 2), lambda n: size_of(n, 1, END, 2)),
    "second half": (lambda g, x: cut(g, x, x.shape[0] // 2, END), lambda n: size_of(n, n // 2, END)),
    "roll": (lambda g, x: g.concat([cut(g, x, 3, END), cut(g, x, 0, 3)]), lambda n: n),
    "swap halves": (
        lambda g, x: g.concat([cut(g, x, x.shape[0] // 2, END), cut(g, x, 0, x.shape[0] // 2)]),
        lambda n: n,
    ),
    "shift": (lambda g, x: x + g.pad(cut(g, x, 1, END), [1], [0]), lambda n: n),
    "to the end": (lambda g, x: x + cut(g, x, 0, END), lambda n: n),
    "to the end in i32": (lambda g, x: x + cut(g, x, 0, 2**31 - 1), lambda n: n),
    "the last": (lambda g, x: x + cut(g, x, -9999, END), lambda n: n),
    "to a multiple": (lambda g, x: g.pad(x, [0], [(7 - x.shape[0] % 7) % 7]), lambda n: n + -n % 7),
    "merge": (
        lambda g, x: cut(g, g.pad(x, [0], [x.shape[0] % 2]), 0, END, 2),
        lambda n: size_of(n + n % 2, 0, END, 2),
    ),
}


@pytest.mark.parametrize("start", ["f32[n]", "f32[n,k]"])
@pytest.mark.parametrize("name", LAYERS)
def test_a_size_does_not_grow_with_depth(name, start):
    (layer, oracle), g = LAYERS[name], opc.Graph()
    x, expected = g.reshape(g.input("x", start), [-1]), np.arange(1, 200) * (3 if "k" in start else 1)
    for _ in range(6):
        x, expected = layer(g, x), [oracle(int(n)) for n in expected]
        assert [dims.substitute(x.shape[0], {"n": n, "k": 3}) for n in range(1, 200)] == expected
    assert len(str(x.shape[0])) < 30


@pytest.mark.parametrize("name", ["बैच", "แบตช์", "gro\u0308sse", "a\u00b7b"])
def test_a_dim_in_any_script_is_read_again(name):
    module = opc.trace(lambda x: -x, f'f32["{name}"]')
    assert opc.parse(str(module)).inputs == module.inputs
