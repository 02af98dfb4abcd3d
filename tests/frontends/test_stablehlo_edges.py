"""Signed zeros, branches, platforms and signatures, against JAX itself."""

import dataclasses
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import opc
from tests.frontends.stablehlo_oracle import check, lowered

f32 = np.float32
EDGES = f32([0, -0.0, 1, -1, np.inf, -np.inf, np.nan])
ROWS = f32(list(itertools.product([0, -0.0, -1, 1], repeat=3)))
X = f32([1, 2])


def extremes(x, y):
    zero = jnp.zeros((), x.dtype)
    with_zeros = (f(x, bound) for f in (jnp.maximum, jnp.minimum) for bound in (zero, -zero, 0.0, -0.0))
    return [lax.max(x, y), lax.min(x, y), lax.clamp(-jnp.abs(y), x, jnp.abs(y)), jax.nn.relu(x), *with_zeros]


def reductions(x):
    rows = np.arange(len(x))
    return [
        *(x.max(1), x.min(1), lax.cummax(x, 1), lax.cummin(x, 1), x.cumsum(1), x.sort(1), *lax.top_k(x, 2)),
        lax.reduce_window(x, -np.inf, lax.max, (1, 2), (1, 1), "SAME"),
        *(lax.reduce(x, f32(0), lax.max, [1]), lax.reduce(x, f32(-0.0), lax.min, [1]), x[:, :0].sum(1)),
        *(x[:, 0].at[rows].max(x[:, 1]), x[:, 0].at[rows].min(x[:, 1])),
    ]


@pytest.mark.parametrize(
    ("dtype", "target"), [("float32", "cpp"), ("float32", "interp"), ("float16", "interp")]
)
def test_extremes_put_minus_zero_below_zero(dtype, target):
    check(extremes, *(a.ravel().astype(dtype) for a in np.meshgrid(EDGES, EDGES)), tolerance=0, target=target)


@pytest.mark.parametrize("target", ["interp", "cpp"])
def test_reductions_put_minus_zero_below_zero(target):
    check(reductions, ROWS, tolerance=0, target=target)


@pytest.mark.parametrize(
    "function", [jax.nn.relu, jax.nn.softmax, lambda x: x.max(1) @ x, lambda x: jnp.maximum(x, 1)]
)
def test_common_functions_pay_for_no_second_pass(function):
    assert "bitcast" not in str(opc.load(lowered(function, ROWS)))


def test_the_sign_of_a_zero_changes_no_gradient():
    def function(x):
        return (lax.max(x[:, 0], x[:, 1]) + lax.min(x[:, 0], x[:, 2]) + x.max(1) + x.min(1)).sum()

    backward = opc.compile(opc.backward(lowered(function, ROWS)), "interp")
    np.testing.assert_allclose(backward(ROWS, f32(1)), jax.grad(function)(ROWS), rtol=1e-6)


@pytest.mark.parametrize("target", ["interp", "cpp"])
def test_a_branch_that_is_not_taken_adds_nothing_to_a_gradient(target):
    def function(x):
        inner = [jnp.log, lambda x: lax.cond(x < -1, lambda x: jnp.sqrt(-x), jnp.sin, x), lambda x: 1 / x]
        return lax.cond(x > 0, jnp.sqrt, jnp.zeros_like, x) + lax.switch((x <= 0) + 2 * (x > 5), inner, x)

    backward = opc.compile(opc.backward(lowered(function, f32(1))), target)
    for x in f32([4, 0, -1, -4, 9]):
        np.testing.assert_allclose(backward(x, f32(1)), jax.grad(function)(x), rtol=1e-6, equal_nan=False)


@pytest.mark.parametrize("form", ["pretty", "generic"])
def test_a_dot_algorithm_rounds_its_operands(form):
    def text(algorithm):
        found = lowered(lambda x: lax.dot(x, x, precision=algorithm), x).compiler_ir()
        return found.operation.get_asm(print_generic_op_form=form == "generic")

    x = f32([1.003, 7.77])
    rounded = x.astype(jnp.bfloat16).astype(f32)
    assert (
        opc.compile(opc.parse(text(lax.DotAlgorithmPreset.BF16_BF16_F32)), "interp")(x) == rounded @ rounded
    )
    with pytest.raises(opc.UnsupportedError, match="algorithm"):
        opc.parse(text(lax.DotAlgorithmPreset.BF16_BF16_F32_X3))


@pytest.mark.parametrize("platforms", [("tpu", "cpu"), ("cpu", "cuda", "tpu")])
def test_an_export_takes_its_branch_for_the_cpu(platforms):
    function = jax.jit(lambda x: lax.platform_dependent(x, cpu=lambda x: x + 1, default=lambda x: x * 100))
    exported = jax.export.export(function, platforms=platforms)(X)
    np.testing.assert_array_equal(opc.compile(exported, "interp")(X), exported.call(X))
    with pytest.raises(opc.UnsupportedError, match="depends on the platform"):
        opc.parse(exported.mlir_module())


@jax.jit
def named(a, unused, params, *, scale):
    return {"sum": a + params["w"], "pair": (scale, a), "same": a}


def test_arguments_and_results_keep_their_places_and_names():
    args, scale = (X, X * 2, {"b": np.int32(1), "w": X * 3}), X * 4
    expected = jax.tree.leaves(named(*args, scale=scale))
    lowering, export = named.lower(*args, scale=scale), jax.export.export(named)(*args, scale=scale)
    for model, dropped in ((lowering, ["unused", "params.b"]), (export, ["arg1", "arg2"])):
        run = opc.compile(model, "interp")
        assert list(run.inputs) == ["a", *dropped, "params.w", "scale"]
        assert list(run.outputs) == ["pair.0", "pair.1", "same", "sum"]
        np.testing.assert_array_equal(run(*jax.tree.leaves(args), scale=scale), expected)


def test_a_scalar_argument_is_not_the_dim_of_its_name():
    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), f32)
    exported = jax.export.export(jax.jit(lambda x, n: x * n))(rows, np.int32(7))
    assert opc.compile(exported, "interp")(X, np.int32(7)).tolist() == [7, 14]


def test_an_unused_key_has_the_type_of_its_data():
    module = opc.load(jax.jit(lambda key, x: x).lower(jax.random.key(0), X))
    assert str(module.inputs["key"]) == "u32[2]"


def test_a_mutable_reference_is_refused():
    def write(reference, x):
        reference[...] = x

    reference = jax.new_ref(jnp.ones(2))
    for model in (jax.jit(write).lower(reference, X), jax.jit(lambda x: write(reference, x)).lower(X)):
        with pytest.raises(opc.UnsupportedError, match="mutable"):
            opc.load(model)


def test_a_later_calling_convention_is_refused():
    exported = jax.export.export(jax.jit(jnp.sin))(X)
    with pytest.raises(opc.UnsupportedError, match="convention 11"):
        opc.load(dataclasses.replace(exported, calling_convention_version=11))


def function_text(name, body):
    return f"func.func @{name}(%x: tensor<f32>) -> tensor<f32> {{\n{body}\nreturn %y : tensor<f32>\n}}\n"


def test_the_limit_on_calls_is_named():
    def nested(depth):
        calls = [f"%y = call @f{k + 1}(%x) : (tensor<f32>) -> tensor<f32>" for k in range(depth)]
        bodies = [*calls, "%y = stablehlo.sine %x : tensor<f32>"]
        return "".join(function_text(f"f{k}", body) for k, body in enumerate(bodies))

    opc.parse(nested(64))
    with pytest.raises(opc.UnsupportedError, match="the limit is 64 levels"):
        opc.parse(nested(65))


def test_the_limit_on_ops_comes_before_parsing():
    with pytest.raises(opc.UnsupportedError, match="1,000,000"):
        opc.parse(function_text("main", "%y = stablehlo.sine %x : tensor<f32>\n" * 1_000_001))
