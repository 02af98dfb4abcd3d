"""Exports with symbolic dims: one translation serves every size."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from opc.errors import VerifyError
from tests.frontends.stablehlo_oracle import assert_same, expected, exported_text, read, runner, sample


def types(text):
    signature = read(text, "m.mlir").function.signature
    return [str(type) for type in (*signature.inputs.values(), *signature.outputs.values())]


def pool(x, padding):
    return lax.reduce_window(x, -jnp.inf, lax.max, (3, 2), (2, 1), padding)


def convolve(x, padding):
    return lax.conv(x[None, None], sample(2, 1, 3, 2), (2, 1), padding)


PROGRAMS = {
    "softmax": lambda x: [jax.nn.softmax(x @ x.T), x.mean(0), x.std()],
    "reshape": lambda x: [x.reshape(-1), jnp.tile(x, (2, 1)).reshape(2, -1), x.T[None], jnp.repeat(x, 2, 0)],
    "slice": lambda x: [x[1:] - x[:-1], x[::2], x[::-1], x[-1], x[:4], x[: x.shape[0] // 2], x[:, -2:]],
    "scatter_and_sort": lambda x: [x.at[x.argmax(0)].add(1), jnp.sort(x, 0), lax.top_k(x, x.shape[1])],
    "strided_by_a_dim": lambda x: lax.slice(x.reshape(-1), (0,), (x.size,), (x.shape[1],)),
    "pad": lambda x: [
        jnp.pad(x, ((0, -x.shape[0] % 4), (1, 2))),
        lax.pad(x, 1.0, [(-1, x.shape[1], 1), (0, 0, 0)]),
    ],
    "iota": lambda x: [jnp.tril(x), jnp.eye(x.shape[0]), jnp.arange(1, x.shape[0], 2), jnp.roll(x, 2, 0)],
    "gather": lambda x: [
        x[x.argmax(0)],
        jnp.take_along_axis(x, x.argmin(1)[:, None], 1),
        x[:, jnp.array([1, 0])],
    ],
    "dynamic_slice": lambda x: [
        lax.dynamic_slice(x, (x[:, 0].argmax(), 0), (2, x.shape[1])),
        lax.dynamic_update_slice(x, -x[:2], (x[:, 0].argmax(), 0)),
        lax.dynamic_update_slice(x, -x[:2], (1, 0)),
    ],
    "cumulative": lambda x: [jnp.cumsum(x, 0), lax.cummax(x, 1, reverse=True)],
    "pool": lambda x: [pool(x, "VALID"), pool(x, "SAME"), pool(x, "SAME").reshape(-1) + 1],
    "conv": lambda x: [convolve(x, "VALID") + 1, jax.nn.relu(convolve(x, "SAME"))],
    "chlo": lambda x: [lax.erf(x), jax.nn.gelu(x, False), jnp.sinh(x), jnp.arctan(x), x**2, jnp.square(x)],
    "decomposed_chlo": lambda x: [lax.erf_inv(jnp.tanh(x)), lax.lgamma(abs(x) + 3), jnp.nextafter(x, 9.0)],
    "dims_as_data": lambda x: [
        x / x.shape[0],
        jnp.array(x.shape[0] % x.shape[1]),
        jnp.array((3 - x.size) // 2),
    ],
    "gradient": jax.grad(lambda x: jnp.tanh(x @ x.T).sum()),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(name):
    function = PROGRAMS[name]
    run = runner(exported_text(function, sample(3, 2), shapes=["n, m"], constraints=["n >= 3", "m >= 2"]))
    for x in (sample(3, 2), sample(8, 5)):
        assert_same(run(x), expected(function, x))


@pytest.mark.parametrize(
    ("function", "shapes", "wanted"),
    [
        (lambda x, y: x @ y, ["b, 4", "4, 4"], ["f32[b,4]", "f32[4,4]", "f32[b,4]"]),
        (lambda x, y: x[::2] + y, ["2*b, c", "b, c"], ["f32[2*b,c]", "f32[b,c]", "f32[b,c]"]),
        (lambda x, y: x.reshape(-1, 2), ["b + 1, 4", "b*b, 4"], ["f32[b+1,4]", "f32[b*b,4]", "f32[2*b+2,2]"]),
        (
            lambda x, y: y[: y.shape[0] // 2],
            ["4, 4", "lambda, 4"],
            ["f32[4,4]", "f32[lambda,4]", "f32[lambda//2,4]"],
        ),
        (lambda x, y: jnp.zeros(x.shape[0] % 3), ["n, 4", "4, 4"], ["f32[n,4]", "f32[4,4]", "f32[n%3]"]),
    ],
)
def test_dims_keep_their_names(function, shapes, wanted):
    assert types(exported_text(function, sample(4, 4), sample(4, 4), shapes=shapes)) == wanted


def test_division_of_dims_rounds_as_written():
    def divisions(x):
        a, b = x.shape[0] - 5, x.shape[1] - 3
        truncated = [op(jnp.int32(a), jnp.int32(b)) for op in (lax.div, lax.rem)]
        return truncated, [jnp.int32(size) for size in (a // 3, a % 3, a // -2, a % x.shape[1])]

    run = runner(exported_text(divisions, sample(1, 1), shapes=["n, m"]))
    for shape in [(1, 1), (2, 5), (5, 2), (8, 1), (9, 4), (12, 6)]:
        x = sample(*shape)
        assert_same(run(x), expected(divisions, x))


def test_names_in_a_pytree():
    tree = {"w": sample(3), "x": sample(2, 3)}
    text = exported_text(lambda p: p["x"] * p["w"], tree, shapes=[{"w": "d", "x": "b, d"}])
    assert types(text) == ["f32[d]", "f32[b,d]", "f32[b,d]"]


def test_names_without_assertions():
    text = exported_text(lambda x: x.sum(1) + 1, sample(2, 3), shapes=["rows, 3"])
    text = "\n".join(line for line in text.split("\n") if "@shape_assertion" not in line)
    assert types(text) == ["f32[rows,3]", "f32[rows]"]


def test_export_for_several_platforms():
    x = sample(4, 3)
    text = exported_text(lambda x: jnp.cumsum(x, 0), x, shapes=["n, 3"], platforms=["cpu", "tpu"])
    assert_same(runner(text)(x), [np.cumsum(x, 0)])


@pytest.mark.parametrize(
    ("sizes", "message"),
    [((0, 0), "Expected value >= 1 for dimension variable 'b'"), ((2, 1), "b >= 2"), ((5, 2), "must be 2.b")],
)
def test_assertions_become_guards(sizes, message):
    text = exported_text(
        lambda x, y: x[::2] + y, sample(4), sample(2), shapes=["2*b", "b"], constraints=["b >= 2"]
    )
    with pytest.raises(VerifyError, match=message):
        runner(text)(*map(sample, sizes))
