"""Tiled products against NumPy. Whole numbers make every order of summation exact."""

import itertools
import re

import numpy as np
import onnx
import onnxruntime
import pytest
import scipy.special

import opc
import opc.array_api as xp
from tests.batch import Batch, normal, sample
from tests.fuzz.products import Maker, correlate
from tests.stages import emit_stage


def kernels(module):
    return emit_stage(module, "scheduled").split("opc.kernel(")[1:]


def tiled(module):
    return [kernel for kernel in kernels(module) if re.search(r"function=\S*product", kernel)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16])
def test_one_build_serves_every_size(dtype):
    name = np.dtype(dtype).name
    module = opc.trace(lambda x, y, b: xp.maximum(x @ y + b, 0), f"{name}[m,k]", f"{name}[k,n]", f"{name}[n]")
    assert len(tiled(module)) == 1
    run = opc.compile(module)
    sizes = [(m, 9, n) for m in range(15) for n in (0, 1, 8, 17, 70)] + [
        (145, 513, 129),
        (5, 0, 3),
        (270, 1, 64),
    ]
    for m, k, n in sizes:
        x, y, b = sample((m, k), dtype), sample((k, n), dtype, 1), sample(n, dtype)
        expected = np.maximum(x.astype(float) @ y.astype(float) + b, 0).astype(dtype)
        np.testing.assert_array_equal(run(x, y, b), expected, strict=True)


def test_layouts_around_a_product():
    b = Batch()
    x, y, w = sample((3, 45, 40)), sample((3, 40, 24), seed=1), sample((72, 40), seed=2)
    cases = {
        "batched": lambda xp, x, y, w: x @ y,
        "transposed": lambda xp, x, y, w: xp.matrix_transpose(x @ xp.matrix_transpose(w)),
        "heads": lambda xp, x, y, w: xp.permute_dims(xp.reshape(x @ w.T + 1, (3, 45, 6, 12)), (0, 2, 1, 3)),
        "sliced": lambda xp, x, y, w: x[:, ::-2, 1::2] @ y[:, :20],
        "twice": lambda xp, x, y, w: (x @ y) * (x @ w[:24].T),
        "joined": lambda xp, x, y, w: x @ w.T + xp.concat([x, x[..., :32]], axis=-1),
        "narrow": lambda xp, x, y, w: x @ w[:7].T,
        "vector": lambda xp, x, y, w: x @ w[0],
        "gram": lambda xp, x, y, w: xp.matrix_transpose(x) @ x,
    }
    inputs = b.input(x), b.input(y)
    for label, case in cases.items():
        b.expect(label, case(xp, *inputs, b.input(w)), case(np, x, y, w), zero_signs=False)
        b.expect(
            f"{label}, constant", case(xp, *inputs, b.g.constant(w)), case(np, x, y, w), zero_signs=False
        )
    b.check("cpp")


def test_weights_are_packed_once_and_the_epilogue_is_fused():
    w, bias = sample((96, 800)), sample(800)
    module = opc.trace(
        lambda x, r: xp.tanh(x @ xp.asarray(w) + xp.asarray(bias)) + r, "f32[b,s,96]", "f32[b,s,800]"
    )
    packing, product = kernels(module)
    assert "pack" in packing and "floats::product" in product and "tanh" in product
    assert re.search(r"host.setup.*\n.*\n.*host.launch.*sources=\[pack\]", emit_stage(module, "loops"))


def attention(xp, softmax, q, k, v, mask):
    q, k, v = (xp.permute_dims(xp.reshape(x, (*x.shape[:2], 3, 16)), (0, 2, 1, 3)) for x in (q, k, v))
    weights = softmax(xp.where(mask[:, None, None], q @ xp.matrix_transpose(k) / 4, -1e9), axis=-1)
    return xp.reshape(xp.permute_dims(weights @ v, (0, 2, 1, 3)), (q.shape[0], q.shape[2], 48))


def test_attention_keeps_its_scores_out_of_memory():
    types = "f32[b,s,48]", "f32[b,t,48]", "f32[b,t,48]", "bool[b,t]"
    module = opc.trace(lambda *xs: attention(xp, xp.softmax, *xs), *types)
    assert len(tiled(module)) == 1 and "[b,3,s,t]" not in emit_stage(module, "scheduled")
    run = opc.compile(module)
    for b, s, t in [(2, 50, 131), (1, 1, 1), (1, 7, 700), (0, 3, 3), (2, 0, 5)]:
        inputs = (
            normal((b, s, 48)),
            normal((b, t, 48), seed=1),
            normal((b, t, 48), seed=2),
            sample((b, t), bool),
        )
        expected = attention(np, scipy.special.softmax, *inputs)
        np.testing.assert_allclose(run(*inputs), expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("type", ["f32[2,12,15,13]", "f32[n,12,h,w]"])
def test_convolutions_are_tiled_without_a_buffer_of_patches(type):
    g, x = opc.Graph(), sample((2, 12, 15, 13))
    settings = [(3, 1, 1, 1), (1, 1, 0, 1), (1, 2, 0, 1), (5, 2, 2, 1), (3, 1, 0, 2)]
    weights = [sample((72, 12 // groups, size, size), seed=size) for size, _, _, groups in settings]
    image = g.input("x", type)
    for k, (w, (_, stride, padding, groups)) in enumerate(zip(weights, settings)):
        g.output(
            f"y{k}",
            g.relu(g.conv(image, w, w[:, 0, 0, 0], strides=[stride], padding=[padding], groups=groups)),
        )
    module = g.build()
    assert len(tiled(module)) == len(settings)
    for result, w, (_, *setting) in zip(opc.compile(module)(x), weights, settings):
        np.testing.assert_array_equal(result, np.maximum(correlate(x, w, *setting) + w[:, :1, 0, :1], 0))


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_panels_are_packed_from_rows_and_from_columns(dtype):
    module = opc.trace(lambda x, y, z: (x @ y, x @ z.T), f"{dtype}[m,k]", f"{dtype}[k,n]", f"{dtype}[n,k]")
    assert sum("floats::pack" in kernel for kernel in kernels(module)) == 2
    run, rng = opc.compile(module), np.random.default_rng(0)
    for k, n in itertools.product((0, 1, 3, 7, 8, 9, 16, 17, 41), (1, 7, 8, 13, 16, 33, 64, 65, 139)):
        x, y = (rng.integers(-9, 9, shape).astype(run.inputs["x"].dtype.dtype) for shape in ((5, k), (k, n)))
        np.testing.assert_array_equal(run(x, y, y.T.copy()), [x @ y] * 2)


def microkernels(module):
    return set(re.findall(r"\w+::\w+", emit_stage(module, "loops")))


def test_integer_sums_are_exact_at_every_level_of_saturation():
    """Three steps share a magnitude, near one from which 1, 2 or 4 steps overflow 16 bits."""
    magnitudes = np.random.default_rng(0).choice([1, 16, 17, 32, 33, 64, 65, 127], 22).repeat(12)[:-1]
    w = np.stack([magnitudes, -magnitudes, ~magnitudes, *[magnitudes * (-1) ** np.arange(263)] * 30], 1)
    g = opc.Graph()
    g.output("y", g.contract(g.input("a", "u8[m,263]"), w.astype(np.int8), dtype="i32"))
    module = g.build()
    assert "bytes::product" in microkernels(module)
    a = np.random.default_rng(1).choice(np.uint8([0, 254, 255]), (9, 263))
    a[0] = 255
    for target in ("cpp", "interp"):
        np.testing.assert_array_equal(opc.compile(module, target)(a), a.astype(np.int64) @ w)


def test_onnxruntime_can_use_the_matrix_unit_after_opc_has():
    """It keeps AMX's shapes if they look like its own."""
    source = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 19]>
        g (uint8[m,256] a) => (int32[m,64] y) { y = MatMulInteger(a, w) }""")
    w = sample((256, 64), np.int8)
    source.graph.initializer.append(onnx.numpy_helper.from_array(w, "w"))
    session, run = onnxruntime.InferenceSession(source.SerializeToString()), opc.compile(source)
    for rows in 32, 26, 32:
        a = sample((rows, 256), np.uint8)
        np.testing.assert_array_equal([session.run(None, {"a": a})[0], run(a)], [a.astype(int) @ w] * 2)


def test_quantising_by_a_fixed_scale_needs_no_division_and_rounds_as_one_does():
    g = opc.Graph()
    g.output("y", g.cast(g.round(g.input("x", "f32[n]") / 0.1) + 3, "i8"))
    assert "function=divide" not in emit_stage(g.build(), "scheduled")
    batch = Batch()
    for seed in range(24):
        Maker(batch, seed).quantised()
    batch.check("cpp")


def test_winograd_is_accurate_and_keeps_what_is_not_finite_in_its_place():
    w, g = normal((40, 33, 3, 3)), opc.Graph()
    g.output("y", g.conv(g.input("x", "f32[n,33,h,w]"), w, padding=[1]))
    module = g.build()
    assert "winograd::product" in microkernels(module)
    run = opc.compile(module)
    for shape in [(2, 33, 21, 18), (1, 33, 1, 1), (1, 33, 3, 9), (0, 33, 4, 4)]:
        expected = correlate((x := normal(shape)).astype(float), w, padding=1)
        np.testing.assert_allclose(run(x), expected, atol=1e-5 * 33**0.5 * 3)
    x = normal((2, 33, 21, 18))
    x[0, 5, 7, 7], x[0, 1, 20, 17], x[1, 0, 0, 0], x[1, 2, 13, 3] = np.inf, np.nan, -np.inf, 5e37
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(run(x), correlate(x.astype(float), w, padding=1), atol=2e-4, rtol=1e-5)


def test_heads_that_share_keys_read_them_once_and_in_place():
    def attend(xp, softmax, q, k, v):
        k, v = (
            xp.reshape(xp.broadcast_to(x[:, None], (2, 3, *x.shape[1:])), (6, *x.shape[1:])) for x in (k, v)
        )
        return softmax((q * 0.5) @ (xp.matrix_transpose(k) * 0.5), axis=-1) @ v

    module = opc.trace(lambda *xs: attend(xp, xp.softmax, *xs), "f32[6,s,20]", "f32[2,t,20]", "f32[2,t,24]")
    assert microkernels(module) == {"floats::direct_product"} and "[6,t," not in emit_stage(module, "loops")
    run = opc.compile(module)
    for s, t in [(1, 601), (19, 5)]:
        inputs = normal((6, s, 20)), normal((2, t, 20), seed=1), normal((2, t, 24), seed=2)
        np.testing.assert_allclose(run(*inputs), attend(np, scipy.special.softmax, *inputs), atol=1e-5)


def test_small_values_that_products_share_do_not_keep_them_from_being_tiled():
    def scaled(x, scale, v, w):
        scale = xp.exp(xp.max(scale, axis=1, keepdims=True))
        return (x @ v) * scale, (x @ w) + scale

    assert len(tiled(opc.trace(scaled, "f32[n,64]", "f32[n,3]", "f32[64,64]", "f32[64,80]"))) == 2


def test_a_product_that_is_broadcast_is_computed_once():
    module = opc.trace(lambda x, w, scales: x @ w * scales, "f32[64,64]", "f32[64,64]", "f32[100,1,1]")
    *_, product, scaling = kernels(module)
    assert tiled(module) == [product] and "multiply" in scaling


def test_threads_share_a_product_with_few_results():
    module = opc.trace(lambda x, dy: x.T @ dy, "f32[4096,48]", "f32[4096,32]")
    (kernel,) = tiled(module)
    assert "strided_product" in kernel and "threaded" in kernel
    x, dy = sample((4096, 48)), sample((4096, 32), seed=1)
    np.testing.assert_array_equal(opc.compile(module)(x, dy), x.T @ dy)


def test_a_normalisation_before_a_convolution_scatters_nothing():
    g, x, w = opc.Graph(), sample((2, 32, 16, 16)), sample((32, 32, 2, 2), seed=1)
    image = g.input("x", "f32[2,32,16,16]")
    g.output("y", g.conv(image - g.max(image, (2, 3), keepdims=True), w, padding=[1]))
    module = g.build()
    assert "store_strided" not in emit_stage(module, "cpp")
    expected = correlate(x - x.max((2, 3), keepdims=True), w, padding=1)
    np.testing.assert_array_equal(opc.compile(module)(x), expected)
