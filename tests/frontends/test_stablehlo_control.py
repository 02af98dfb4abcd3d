"""JAX's branches, loops and generators, against JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, random

import opc

X = np.linspace(-1, 2, 12, dtype=np.float32).reshape(4, 3)
put = lax.dynamic_update_index_in_dim


def cell(carry, row):
    return jnp.tanh(carry + row), carry * row


def nested(x):
    return lax.scan(lambda c, row: (c + lax.scan(cell, c, x)[0] * row, lax.scan(cell, 0.5, row)[1]), x[0], x)[
        1
    ]


DIFFERENTIABLE = {
    "scan": lambda x: lax.scan(cell, x[0], x)[1],
    "reversed": lambda x: lax.scan(cell, x[0], x, reverse=True)[1],
    "nested": nested,
    "reads its stack": lambda x: lax.fori_loop(0, 4, lambda i, y: put(y, y[i] * y[0] + i, i, 0), x),
    "keeps its stack": lambda x: lax.fori_loop(0, 4, lambda i, c: (put(c[0], 2 * x[i], i, 0), c[0]), (x, x))[
        1
    ],
    "switch": lambda x: lax.map(lambda r: lax.switch(r[0].astype(int), [jnp.sin, jnp.sqrt, jnp.exp], r), x),
}
OTHERS = {
    "while": lambda x: lax.while_loop(lambda c: c.sum() < 100, lambda c: c * 2, x),
    "computed count": lambda x: lax.fori_loop(1, x.sum().astype(int), lambda i, c: c * 0.5 + i, x),
    "searchsorted": lambda x: jnp.searchsorted(x.ravel(), x[1] + 0.1),
}


@pytest.mark.parametrize("name", DIFFERENTIABLE | OTHERS)
def test_results(name):
    function = jax.jit((DIFFERENTIABLE | OTHERS)[name])
    np.testing.assert_allclose(opc.compile(function.lower(X), "interp")(X), function(X), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_gradients(name):
    function = jax.jit(DIFFERENTIABLE[name])
    found = opc.compile(opc.backward(function.lower(X)), "interp")(X, X)
    np.testing.assert_allclose(found, jax.vjp(function, X)[1](X)[0], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("shape", ["n, 3", "n, m"])
@pytest.mark.parametrize("name", ["scan", "reversed"])
def test_a_scan_keeps_its_rows_at_any_length(name, shape):
    function = jax.jit(DIFFERENTIABLE[name])
    module = opc.load(
        jax.export.export(function)(jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape), X.dtype))
    )
    assert "xs=[%arg0, " in str(module) and str(*module.outputs.values()) == f"f32[{shape.replace(' ', '')}]"
    np.testing.assert_allclose(opc.compile(module, "interp")(X[1:]), function(X[1:]), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("impl", ["threefry2x32", "unsafe_rbg"])
def test_generators_give_jax_bits(impl):
    @jax.jit
    def draw(data):
        a, b = random.split(random.fold_in(random.wrap_key_data(data, impl=impl), 7))
        exact = random.bits(a, (3, 3), np.uint8), random.permutation(b, 9), random.categorical(a, X)
        return exact, random.normal(b, (5,))

    data = np.asarray(random.key_data(random.key(3, impl=impl)))
    *exact, normal = opc.compile(draw.lower(data), "interp")(data)
    np.testing.assert_equal(exact, [*map(np.asarray, draw(data)[0])])
    np.testing.assert_allclose(normal, draw(data)[1], rtol=1e-5)


@pytest.mark.parametrize("algorithm", [lax.RandomAlgorithm.RNG_THREE_FRY, lax.RandomAlgorithm.RNG_PHILOX])
@pytest.mark.parametrize(("shape", "dtype"), [((3, 5), np.uint32), ((3, 2, 3), np.uint16), ((3,), np.uint64)])
def test_bit_generators(algorithm, shape, dtype):
    with jax.enable_x64():
        draw = jax.jit(lambda state: lax.rng_bit_generator(state, shape, dtype, algorithm))
        state = np.uint64([5, 2**64 - 2])
        np.testing.assert_equal(
            opc.compile(draw.lower(state), "interp")(state), (*map(np.asarray, draw(state)),)
        )
