"""Whole JAX programs, in each form that JAX prints, against JAX."""

import shutil
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.frontends.stablehlo_oracle import FORMS, assert_same, check, lowered, read, runner, sample

SAMPLES = sorted((Path(__file__).parents[1] / "data" / "stablehlo").glob("*.mlir"))
needs_compiler = pytest.mark.skipif(not shutil.which("c++"), reason="no C++ compiler")

X, CUBE, IMAGE = sample(5, 6), sample(3, 4, 5), sample(2, 4, 7, 6)
INTEGERS, MASK = sample(5, 6, dtype="int32"), sample(5, 6, dtype="bool")
INDICES = np.int32([[0, 4, -1], [9, 2, -8]])
WITH_TIES = np.float32([[1, 3, 3, 0], [np.nan, 9, np.nan, 1], [-np.inf] * 4, [2, np.nan, np.inf, 2]])


def conv(x, w, strides=(1, 1), padding="VALID", **options):
    return lax.conv_general_dilated(x, w, strides, padding, **options)


def gather(x, indices, sizes, **numbers):
    return lax.gather(x, indices, lax.GatherDimensionNumbers(**numbers), sizes, mode="promise_in_bounds")


def pool(x, window=(1, 1, 2, 3), strides=(1, 1, 2, 1), padding="SAME", **options):
    return lax.reduce_window(x, -jnp.inf, lax.max, window, strides, padding, **options)


def attention(q, k, v):
    return jax.nn.dot_product_attention(q, k, v, is_causal=True)


def sharded(x):
    mesh = jax.make_mesh((1,), ("a",), axis_types=(jax.sharding.AxisType.Auto,))
    return lax.with_sharding_constraint(x + 1, jax.NamedSharding(mesh, jax.P("a")))


def last_nonzero(a, b):
    return lax.select(b != 0, b, a)


PROGRAMS = {
    "broadcast": (
        lambda x: [lax.broadcast_in_dim(x[:, :1], (2, 5, 3, 4), (1, 3)), jnp.tile(x, (2, 1, 2))],
        X,
    ),
    "reshape": (lambda x: [lax.reshape(x, (5, 12), (2, 0, 1)), x.T, x[:1, :1, :1].reshape(())], CUBE),
    "slice": (
        lambda x: [x[1:, ::2], x[::-1, 4:0:-3], x[2], x[3:3], jnp.roll(x, 2, 1), jnp.split(x, 2, 1)],
        X,
    ),
    "concatenate": (lambda x: [jnp.concatenate([x, x[:0], x[:2]]), jnp.stack([x, -x], 2)], X),
    "iota": (
        lambda x: [jnp.tril(x), jnp.eye(3), jnp.linspace(0, x[0, 0], 7), jnp.diagonal(x), jnp.trace(x)],
        X,
    ),
    "pad": (
        lambda x: [lax.pad(x, x[0, 0], [(1, -2, 2), (-3, 2, 1)]), lax.pad(x, 1.0, [(-6, 3, 0), (0, 0, 0)])],
        X,
    ),
    "pad_modes": (lambda x: [jnp.pad(x, 2, mode) for mode in ("edge", "reflect", "wrap", "mean")], X),
    "pad_empty": (lambda x: lax.pad(x[:0], 2.0, [(1, 1, 3), (0, 1, 0)]), X),
    "dynamic_slice": (
        lambda x, i: [lax.dynamic_slice(x, s, (2, 3)) for s in (i[0, :2], i[1, :2], i[1, 1:], (9, 1))],
        X,
        INDICES,
    ),
    "dynamic_update_slice": (
        lambda x, i: [
            lax.dynamic_update_slice(x, -update, start)
            for start in (i[0, :2], i[1, :2], (1, 9))
            for update in (x[:2, :3], x[:1], x)
        ],
        X,
        INDICES,
    ),
    "scalar_index": (lambda x, i: [x[i], x[:, i * i - 7], lax.dynamic_slice_in_dim(x, i, 3)], X, np.int32(3)),
    "take": (
        lambda x, i: [x[i], x[:, i], x[i, i], jnp.take(x, i, 1), jnp.take(x, i, mode="wrap")],
        X,
        INDICES,
    ),
    "take_mixed": (lambda x, i: [x[i, :, i], x[1:, i, ::2], x[i[0], None, 1], x[i[:0]]], CUBE, INDICES),
    "take_along_axis": (lambda x, i: jnp.take_along_axis(x[:2], i, 1), X, INDICES),
    "take_unsigned": (
        lambda x, i: jax.vmap(lambda s: lax.dynamic_slice(x[0], (s,), (2,)))(i),
        X,
        np.uint8([1, 200]),
    ),
    "gather_slices": (
        partial(
            gather, sizes=(2, 1, 3), offset_dims=(0, 2), collapsed_slice_dims=(1,), start_index_map=(2, 0, 1)
        ),
        CUBE,
        INDICES,
    ),
    "gather_batched": (
        lambda x, i: gather(
            x,
            i.reshape(2, 3, 1),
            (1, 2, 4),
            offset_dims=(1, 3),
            collapsed_slice_dims=(),
            start_index_map=(1,),
            operand_batching_dims=(0,),
            start_indices_batching_dims=(1,),
        ),
        CUBE,
        INDICES,
    ),
    "reduce": (
        lambda x: [x.sum((0, 2)), x.prod(1), x.max(), x.min(-1), x.var(0), x[:0].sum(0), x.sum(())],
        CUBE,
    ),
    "reduce_bool": (lambda m: [m.any(0), m.all(1), m.sum(), m.max(0), jnp.logical_xor.reduce(m, 1)], MASK),
    "reduce_bitwise": (
        lambda x: (
            [lax.reduce(x[:n], 5, op, (0,)) for op in (lax.bitwise_and, lax.bitwise_or) for n in (0, 2)]
            + [jnp.bitwise_xor.reduce(x, 1)]
        ),
        INTEGERS,
    ),
    "reduce_init": (lambda x: [lax.reduce(x, x[0, 0], lax.max, (1,)), lax.reduce(x, 3.0, lax.add, (0,))], X),
    "reduce_variadic": (
        lambda x, n: lax.reduce((x, n), (0.0, 7), lambda a, b: (a[0] + b[0], lax.min(a[1], b[1])), (1,)),
        X,
        INTEGERS,
    ),
    "reduce_custom": (
        lambda x: [lax.reduce(x, -jnp.inf, jnp.logaddexp, (0, 2)), lax.reduce(x, 0.0, last_nonzero, (2,))],
        np.maximum(CUBE, 0),
    ),
    "argmax": (lambda x: [x.argmax(1), x.argmin(1), x.argmax(), jnp.nanargmax(x, 0)], WITH_TIES),
    "argmax_integers": (
        lambda n, m: [(n % 3).argmax(0), n.argmin(1), m.argmax(1), m.argmin(0)],
        INTEGERS,
        MASK,
    ),
    "cumulative": (
        lambda x: [
            scan(x, axis, reverse=reverse)
            for scan in (lax.cumsum, lax.cumprod, lax.cummax, lax.cummin, lax.cumlogsumexp)
            for axis, reverse in ((0, False), (1, True))
        ],
        X,
    ),
    "max_pool": (
        lambda x: [
            pool(x),
            pool(x, (1, 2, 2, 1), (1, 2, 2, 1), "VALID"),
            pool(
                x,
                padding=[(0, 0), (1, 0), (2, 1), (0, 3)],
                base_dilation=(1, 1, 2, 1),
                window_dilation=(1, 1, 3, 2),
            ),
            pool(x, (1, 1, 9, 1), padding="VALID"),
        ],
        IMAGE,
    ),
    "sum_pool": (lambda x: lax.reduce_window(x, 0.0, lax.add, (3, 2), (2, 2), "SAME") / 6, X),
    "pool_tangent": (lambda x: jax.jvp(pool, (x,), (x * x,)), IMAGE),
    "dot": (lambda x: [x @ x.T, x[0] @ x[1], x @ x[0], jnp.outer(x[0], x[1]), x[:, :0] @ x[:0]], X),
    "einsum": (
        lambda x: [jnp.einsum(s, x, x) for s in ("abc,dbc->bda", "abc,abc->b", "abc,ade->ecbd")],
        CUBE,
    ),
    "dot_types": (
        lambda n, h, m: [
            jnp.dot(n, n.T, preferred_element_type="int32"),
            jnp.dot(h, h.T, preferred_element_type="float32"),
            jnp.dot(h, h.T, precision="highest"),
            jnp.dot(n, n.T),
            jnp.dot(m, m.T),
        ],
        sample(3, 9, dtype="int8"),
        sample(3, 9, dtype="bfloat16"),
        MASK,
    ),
    "dot_algorithm": (lambda x: lax.dot(x, x.T, precision=lax.DotAlgorithmPreset.F32_F32_F32), X),
    "conv": (
        lambda x, w: [
            conv(x, w, (2, 1), "SAME"),
            conv(x, w, padding=[(-1, 2), (3, -2)], lhs_dilation=(2, 3), rhs_dilation=(1, 2)),
            conv(x, w[:, :2], feature_group_count=2),
            conv(x, w, batch_group_count=2),
            conv(x[:, :, :2], w),
        ],
        IMAGE,
        sample(6, 4, 3, 2),
    ),
    "conv_layouts": (
        lambda x, w: [
            conv(x, w, dimension_numbers=("NHWC", "HWIO", "NHWC")),
            conv(x, w, dimension_numbers=("WNHC", "WHIO", "HCWN"), padding="SAME"),
            lax.conv_transpose(x, w, (2, 2), "SAME"),
        ],
        IMAGE,
        sample(2, 3, 6, 5),
    ),
    "conv_ranks": (
        lambda x: [
            jnp.convolve(x[0], x[1, :3]),
            conv(x, x, ()),
            conv(x[None, None, None], x[None, None, None, :2, :2], (1, 1, 2)),
        ],
        X,
    ),
    "conv_gradient": (
        jax.grad(lambda x, w: (conv(x, w, (2, 1), "SAME", feature_group_count=4) ** 2).sum(), (0, 1)),
        IMAGE,
        sample(8, 1, 3, 2),
    ),
    "branches": (
        lambda x, i: [
            lax.cond(x[0, 0] > 0, jnp.sin, jnp.cos, x),
            lax.switch(i[1, 1], [jnp.abs, jnp.exp, jnp.tanh], x),
        ],
        X,
        INDICES,
    ),
    "annotations": (
        lambda x: [lax.optimization_barrier((x, x + 1)), sharded(x), jax.checkpoint(jnp.sin)(x)],
        X,
    ),
    "composite": (lambda x: lax.composite(lambda x, scale: x * scale, "my.scale")(x, scale=3), X),
    "attention": (attention, *(sample(2, 5, 2, 4, seed=seed) for seed in range(3))),
    "activations": (
        lambda x: [
            getattr(jax.nn, name)(x)
            for name in (
                "gelu",
                "silu",
                "elu",
                "softplus",
                "mish",
                "log_softmax",
                "standardize",
                "logsumexp",
                "glu",
            )
        ],
        X,
    ),
    "training_step": (
        jax.value_and_grad(lambda w, x: jax.nn.log_softmax(jnp.tanh(x @ w.T))[:, 0].mean()),
        X,
        X[:3],
    ),
    "scatter": (
        lambda x, i: [
            *(x.at[1:3, ::2].set(1), x.at[i].add(x[0]), x.at[:, i[0]].max(0.5), x.at[i, i].subtract(2)),
            *((x > 0).at[i].min(False), jax.vmap(lambda row, k: row.at[k].mul(3))(x[:2], i)),
            x.at[i[0, :2]].apply(jnp.sin, unique_indices=True),
            lax.scatter_add(x, i.T, jnp.ones((3, 2, 3)), lax.ScatterDimensionNumbers((1, 2), (), (0, 1))),
        ],
        X,
        INDICES,
    ),
    "sort": (
        lambda x: [
            jnp.sort(x),
            jnp.argsort(x, 0, descending=True),
            jnp.lexsort((-x, x > 1)),
            lax.top_k(x, 3),
        ],
        WITH_TIES,
    ),
    "constants": (
        lambda x: [
            x + sample(5, 6, seed=1),
            sample(200),
            sample(150, dtype="bool"),
            sample(120, dtype="bfloat16"),
        ],
        X,
    ),
    "resize": (lambda x: [jax.image.resize(x, (8, 4), method) for method in ("nearest", "linear")], X),
    "integer_polynomial": (
        lambda n: (((n * n + n[::-1]) ** 3 - n.sum()) ** 4 // 7).clip(-9, 10**6),
        INTEGERS[0],
    ),
    "integer_overflow": (
        lambda n: [n + n > n, (n * n).max(), abs(n) // 3, (n * 5).astype("int8")],
        INTEGERS[0],
    ),
}


@pytest.mark.parametrize("target", ["interp", pytest.param("cpp", marks=needs_compiler)])
@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_sample_files(path, target):
    data = np.load(path.with_suffix(".npz"))
    inputs, outputs = (
        [data[f"{prefix}{k}"] for k in range(sum(name.startswith(prefix) for name in data))]
        for prefix in ("in", "out")
    )
    assert_same(runner(path.read_text(), target)(*inputs), outputs)


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(name):
    check(*PROGRAMS[name])


@pytest.mark.parametrize("form", [form for form in FORMS if form != "pretty"])
@pytest.mark.parametrize(
    "name",
    ["pad", "gather_batched", "argmax", "conv_layouts", "einsum", "annotations", "activations", "sort"],
)
def test_forms(name, form):
    check(*PROGRAMS[name], form=form)


@needs_compiler
@pytest.mark.parametrize(
    "name", ["gather_slices", "argmax", "max_pool", "conv_gradient", "attention", "dot_types"]
)
def test_programs_natively(name):
    check(*PROGRAMS[name], target="cpp")


@pytest.mark.parametrize(
    ("function", "present", "absent"),
    [
        (lambda x: lax.cummax(x, 1, reverse=True), "opc.accumulate", "opc.windows"),
        (lambda x: x.argmax(1), "opc.reduce", "opc.strided"),
        (lambda x: x @ x.T, "opc.contract", "opc.reduce"),
        (lambda x: lax.dynamic_slice(x, (1, 2), (2, 2)), "opc.strided", "opc.lookup"),
    ],
)
def test_patterns_become_the_cheap_primitive(function, present, absent):
    names = {op.name for op in read(lowered(function, X).as_text(), "m.mlir").function.block.ops}
    assert present in names
    assert absent not in names


def test_names_and_types():
    imported = read((SAMPLES[0].parent / "conv_pool_argmax.mlir").read_text(), "m.mlir")
    signature = imported.function.signature
    assert (imported.name, [*signature.inputs], [*signature.outputs]) == (
        "jit_convpool",
        ["arg0", "arg1"],
        ["out0", "out1"],
    )
    assert [str(imported.types[name]) for name in ("arg1", "3", "cst_0")] == [
        "f32[5,3,3,3]",
        "f32[2,5,4,4]",
        "f32[]",
    ]
