"""`grad`, `value_and_grad`, `vjp` and `backward`, against JAX and closed forms."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from click.testing import CliRunner
from scipy.special import softmax

import opc
import opc.array_api as xp
from opc.cli.main import main
from tests.batch import assert_same, normal
from tests.stages import emit_stage

JAX = SimpleNamespace(
    **{name: getattr(jnp, name) for name in dir(xp) if name[0] != "_" and hasattr(jnp, name)}
)
JAX.__dict__.update(
    {name: getattr(jax.nn, name) for name in ("relu", "sigmoid", "softmax", "log_softmax", "softplus")},
    stop_gradient=jax.lax.stop_gradient,
    layer_norm=lambda x: jax.nn.standardize(x, epsilon=1e-5),
)


@pytest.fixture(autouse=True)
def doubles():
    with jax.enable_x64():
        yield


def assert_close(actual, expected, tolerance=1e-9):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for found, wanted in zip(jax.tree.leaves(actual), jax.tree.leaves(expected)):
        assert isinstance(found, np.ndarray)
        assert_same(found, np.asarray(wanted), ulps=4, atol=tolerance)


AT_THE_EDGES = {
    "abs": lambda xp, x: xp.abs(x),
    "relu": lambda xp, x: xp.relu(x),
    "sigmoid": lambda xp, x: xp.sigmoid(x),
    "softplus": lambda xp, x: xp.softplus(x),
    "ties": lambda xp, x: xp.maximum(x, 0) + 3 * xp.minimum(x, 1) + xp.clip(x, -1, 1),
    "tied max": lambda xp, x: xp.max(xp.clip(x, None, 2) * xp.sign(x + 900)) + xp.min(xp.abs(x)),
    "logaddexp": lambda xp, x: xp.logaddexp(x, 1.0) + xp.logaddexp(x, -xp.inf),
    "remainder": lambda xp, x: x % 2 + 7 % (xp.abs(x) + 1.5),
    "powers": lambda xp, x: x**0 + x**2 + x**5 + 0.0 ** xp.abs(x),
    "prod": lambda xp, x: xp.prod(x),
    "untaken log": lambda xp, x: xp.where(x > 2, xp.log(x - 0.5), 0),
    "guarded sqrt": lambda xp, x: xp.where(x > 0, xp.sqrt(xp.where(x > 0, x, 1)), 0),
    "untaken division": lambda xp, x: xp.where(x > 0, 1e306 / (x + 1e-3), x),
    "masked softmax": lambda xp, x: xp.softmax(xp.where(x > 0, x / 400, -xp.inf)) * x,
    "large logits": lambda xp, x: xp.log_softmax(x) * x,
    "stopped": lambda xp, x: x * xp.stop_gradient(x),
}


def test_kinks_ties_and_untaken_branches_are_as_in_jax(target):
    x = np.array([-800, -2, -1, 0, 0, 1, 2, 3, 800.0])

    def gradients(library, grad):
        return lambda x: {
            k: grad(lambda x, f=f: library.sum(f(library, x)))(x) for k, f in AT_THE_EDGES.items()
        }

    found, expected = opc.jit(gradients(xp, opc.grad), target=target)(x), jax.jit(gradients(JAX, jax.grad))(x)
    for name, wanted in expected.items():
        is_defined = np.isfinite(wanted)
        assert is_defined.sum() >= 7, name
        np.testing.assert_allclose(found[name][is_defined], wanted[is_defined], 1e-12, 1e-12, err_msg=name)


def attention_loss(xp):
    def loss(weights, tokens):
        x = xp.layer_norm(xp.take(weights["table"], tokens, axis=0))
        query, key, value = (x @ w for w in weights["projections"])
        x = x + xp.softmax(query @ key.mT / 2) @ value
        return xp.mean(xp.log_softmax(xp.tanh(x))[:, 1:, 0]), {"x": x}

    return loss


def test_a_nested_model_matches_jax(target):
    projections = tuple(normal((4, 4), float, seed) for seed in range(3))
    weights, tokens = (
        {"projections": projections, "table": normal((5, 4), float)},
        np.array([[0, 4, 4], [1, 0, 2]]),
    )
    found = opc.jit(opc.value_and_grad(attention_loss(xp), has_aux=True), target=target)(weights, tokens)
    assert_close(found, jax.jit(jax.value_and_grad(attention_loss(JAX), has_aux=True))(weights, tokens))


def test_argnums_keywords_and_numbers():
    def f(x, y, unused, *, scale):
        return xp.sum(x * x * y) * scale

    x = np.float32([1, 2])
    assert_close(opc.grad(f)(x, x, x, scale=2), 4 * x * x)
    assert_close(opc.grad(f, (1, -1))(x, 3.0, [x, None], scale=2), (np.float64(10), [0 * x, None]))
    assert_close(opc.grad(lambda x: (x * x, x + 1), has_aux=True)(3.0), (6.0, 4.0))
    assert_close(opc.grad(lambda x: 1.0)(xp.asarray(2.0)), 0.0)
    assert_close(opc.jit(opc.grad(xp.sin), target="interp")(1.0), np.cos(1.0))


def test_a_gradient_outside_jit_sees_what_changed():
    scale = np.ones(2)
    slope = opc.grad(lambda x: xp.sum(x * scale))
    slope(np.zeros(2))
    scale += 1
    assert slope(np.zeros(2)).tolist() == [2, 2]


def test_nested_gradients_keep_their_variables_apart():
    assert_close(opc.grad(opc.grad(opc.grad(xp.sin)))(0.5), -np.cos(0.5))
    assert_close(opc.grad(lambda x: x * opc.grad(lambda y: x + y)(x))(3.0), 1.0)
    assert_close(opc.grad(lambda x: opc.grad(opc.jit(lambda y: x * y * y))(x))(3.0), 12.0)


def test_vjp():
    x, w = normal((2, 3), float), normal((3, 4), float, 1)
    seeds = {"y": normal((2, 4), float, 2), "z": np.float64(2)}

    def f(xp):
        return lambda x, w: {"y": xp.tanh(x @ w), "z": xp.sum(x)}

    expected, expected_pullback = jax.vjp(f(jnp), x, w)
    changing = x.copy()
    result, pullback = opc.vjp(f(xp), changing, w)
    changing[...] = 0
    assert_close((result, pullback(seeds)), (expected, expected_pullback(seeds)))
    traced = opc.jit(lambda x, w, seeds: opc.vjp(f(xp), x, w)[1](seeds), target="interp")
    assert_close(traced(x, w, seeds), expected_pullback(seeds))
    with pytest.raises(opc.VerifyError, match="must be nested as the result"):
        pullback(seeds["y"])
    with pytest.raises(opc.VerifyError, match=r"f64\[4,2\] does not fit the result f64\[2,4\]"):
        pullback(seeds | {"y": seeds["y"].T})


def test_assignments_are_differentiated():
    def f(x):
        x[1:] *= x[0]
        x[[0, 0]] = 2 * x[1:]
        return xp.sum(x)

    # The sum is 2*a*c + a*b + a*c.
    assert opc.grad(f)(np.array([2.0, 3, 5])).tolist() == [18, 2, 6]


def test_a_gradient_traces_with_symbolic_dims():
    run = opc.compile(opc.trace(opc.grad(lambda x: xp.mean(x * x)), "f32[n]"), "interp")
    for x in map(normal, (0, 1, 5)):
        assert_close(run(x), 2 * x / len(x), 1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: opc.grad(lambda x: x)(np.ones(2)), r"floating scalar, not f64\[2\]"),
        (lambda: opc.grad(lambda x: x > 0)(1.0), r"floating scalar, not bool\[\]"),
        (lambda: opc.grad(xp.sum)(np.arange(2)), r"by floats, not by i64\[2\]"),
        (lambda: opc.grad(xp.sin, 1)(1.0), "argnums=1"),
        (lambda: opc.grad(xp.sin, has_aux=True)(1.0), "must return a pair"),
        (lambda: opc.backward(opc.trace(xp.sin, "f32[2]"), "y"), "no floating input 'y'"),
        (lambda: opc.backward(opc.trace(xp.argmax, "f32[2]")), "no floating output"),
        (lambda: opc.backward(opc.trace(xp.sin, "f32[*]")), "not known until the call"),
    ],
)
def test_what_cannot_be_differentiated_says_why(call, message):
    with pytest.raises(opc.OpcError, match=message):
        call()


def test_one_backward_build_serves_every_broadcast(target):
    run = opc.compile(opc.backward(opc.trace(lambda x, y: x * y, "f32[a,3]", "f32[b,3]")), target)
    for a, b in [(4, 4), (1, 4), (4, 1), (1, 1), (0, 1), (1, 0), (0, 0)]:
        x, y = normal((a, 3)), normal((b, 3), seed=1)
        seed = normal((x * y).shape, seed=2)
        expected = tuple(v.sum(0, keepdims=True) if n == 1 else v for v, n in ((seed * y, a), (seed * x, b)))
        assert_close(run(x, y, seed), expected, 1e-5)


def test_expand_to_a_shape_from_the_call(target):
    model = opc.trace(lambda x, shape: xp.expand(x, shape, convention="paddle"), "f32[3,1]", "i64[3]")
    run = opc.compile(opc.backward(model), target)
    for shape in ([2, -1, 4], [2, 3, 0], [0, 3, 5], [1, -1, -1]):
        seed = normal((shape[0], 3, abs(shape[2])))
        assert_close(run(normal((3, 1)), np.array(shape), seed), seed.sum((0, 2))[:, None], 1e-5)


def backward_kernels(dtype):
    """For each operator: its backward model, arguments for it, and the gradients in closed form."""
    x, seed, gain = (normal(shape, dtype, k) for k, shape in enumerate([(37, 70), (37, 70), 70]))
    wide, dy, name = x.astype(float), seed.astype(float), np.dtype(dtype).name
    y, scale = softmax(wide, -1), 1 / np.sqrt(wide.var(-1, keepdims=True) + 1e-5)
    unit, scaled = (wide - wide.mean(-1, keepdims=True)) * scale, dy * gain
    dx = (scaled - scaled.mean(-1, keepdims=True) - unit * (scaled * unit).mean(-1, keepdims=True)) * scale
    rows, row = f"{name}[n,70]", f"{name}[70]"
    models = {
        "expand": opc.trace(lambda x: xp.expand(x, [-1, 70]), f"{name}[n,1]"),
        "softmax": opc.trace(lambda x: xp.softmax(x), rows),
        "layer_norm": opc.trace(lambda x, gain, bias: xp.layer_norm(x, gain, bias), rows, row, row),
    }
    arguments = {"expand": [x[:, :1]], "softmax": [x], "layer_norm": [x, gain, gain]}
    expected = {
        "expand": [dy.sum(1, keepdims=True)],
        "softmax": [y * (dy - (dy * y).sum(-1, keepdims=True))],
        "layer_norm": [dx, (dy * unit).sum(0), dy.sum(0)],
    }
    return {k: (opc.backward(models[k]), [*arguments[k], seed], expected[k]) for k in models}


@pytest.mark.parametrize("name", ["expand", "softmax", "layer_norm"])
@pytest.mark.parametrize(
    ("target", "dtype"), [("cpp", np.float32), ("ascendc", np.float32), ("interp", np.float16)]
)
def test_backward_kernels(name, target, dtype):
    model, arguments, expected = backward_kernels(dtype)[name]
    results = opc.compile(model, target)(*arguments)
    tolerance = 2e-5 if dtype == np.float32 else 2e-3
    assert_close(jax.tree.leaves(results), [array.astype(dtype) for array in expected], tolerance)


def test_backward_kernels_fuse():
    counts = {
        k: emit_stage(v[0], "fused", "interp").count("opc.fusion")
        for k, v in backward_kernels(np.float32).items()
    }
    assert counts["expand"] == counts["softmax"] == 1 <= counts["layer_norm"] <= 2


def test_the_command_compiles_the_backward_operator(tmp_path):
    opc.trace(lambda x, w: x * xp.exp(w), "f32[n,2]", "f32[2]").save(tmp_path / "gate.mlir")
    arguments = ["compile", str(tmp_path / "gate.mlir"), "-o", str(tmp_path / "out"), "--wrt", "w"]
    assert CliRunner().invoke(main, arguments).exit_code == 2
    assert CliRunner().invoke(main, [*arguments, "--grad"]).exit_code == 0
    run, x, w = opc.load_compiled(tmp_path / "out"), normal((3, 2)), normal(2)
    assert (list(run.inputs), list(run.outputs)) == (["x", "w", "grad_out0"], ["grad_w"])
    assert_close(run(x, w, grad_out0=x), (x * x).sum(0) * np.exp(w), 1e-5)


def test_the_example_learns():
    losses = runpy.run_path(str(Path(__file__).parents[2] / "examples/train.py"))["train"]()
    assert losses[0] > 1 and losses[-1] < 0.1
