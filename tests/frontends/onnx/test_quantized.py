"""Quantized products and layers, against onnxruntime."""

import ml_dtypes
import numpy as np
import onnx
import pytest

import opc
from tests.batch import normal
from tests.frontends.onnx.models import model, oracle
from tests.stages import emit_stage


def quantized(body, arrays, **weights):
    def declared(name, array):
        type = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(array.dtype)).lower()
        return f"{type}[{','.join(map(str, array.shape))}] {name}"

    proto = model(
        ", ".join(declared(*item) for item in arrays.items()), body.replace("ms.", "com.microsoft."), opset=21
    )
    proto.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    used = {name for node in proto.graph.node for name in node.input}
    proto.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(w), name)
        for name, w in (SCALARS | weights).items()
        if name in used
    )
    return proto


def check(proto, arrays, target="interp", error=1e-5):
    result, (expected,) = opc.compile(proto, target)(**arrays), oracle(proto, arrays)
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    if expected.dtype.itemsize == 1:
        # A sum that lies near the middle of two codes may round to either.
        difference = abs(result.astype(int) - expected)
        assert difference.max() <= 1 and difference.mean() < 0.02 and len(np.unique(expected)) > 3
    else:
        np.testing.assert_allclose(result, expected, atol=error * abs(expected).max())


def codes(*shape, dtype=np.uint8, low=0, high=256):
    return np.random.default_rng(len(shape)).integers(low, high, shape).astype(dtype)


SCALARS = {"s": np.float32(0.031), "t": np.float32(0.057), "z": np.uint8(120), "o": np.int8(0)}
SEVEN_BITS = {"dtype": np.int8, "low": -64, "high": 64}
A, IMAGE = {"x": codes(5, 70)}, {"x": codes(1, 6, 9, 8)}
MATRIX = {"w": codes(70, 40, **SEVEN_BITS), "ws": abs(normal(40)) / 300, "wz": np.zeros(40, np.int8)}
FILTERS = MATRIX | {"w": codes(40, 6, 3, 3, **SEVEN_BITS), "b": codes(40, dtype=np.int32)}
PRODUCTS = [
    ("y = QLinearMatMul(x, s, z, w, ws, wz, t, z)", A, MATRIX),
    ("y = QLinearConv <pads = [1, 1, 0, 2]> (x, s, z, w, ws, wz, t, z, b)", IMAGE, FILTERS),
    (
        "r = DequantizeLinear(x, s, z) v = DequantizeLinear <axis = 0> (w, ws, wz)"
        " c = Conv <pads = [1, 1, 1, 1]> (r, v) y = QuantizeLinear(c, t, z)",
        IMAGE,
        FILTERS,
    ),
    ("y = ms.DynamicQuantizeMatMul(x, w, ws, wz, ws)", {"x": normal((5, 70))}, MATRIX),
]
LAYERS = [
    ("y = ms.MatMulIntegerToFloat(x, w, s, ws, z, wz, ws)", A, MATRIX),
    ("y = ms.QGemm <alpha = 0.5> (x, s, z, w, ws, wz, b, t, z)", A, FILTERS | MATRIX),
    ("y = ms.QGemm <transB = 1> (x, s, z, w, s, o)", A, {"w": MATRIX["w"].T}),
    ("y = ms.QLinearAdd(x, s, z, w, t, z, t, z)", A, {"w": codes(70)}),
    ("y = ms.QLinearMul(x, s, z, w, s, z, t, z)", A, {"w": codes(70)}),
    ("y = ms.QLinearSigmoid(x, s, z, t, z)", A, {}),
    ("y = ms.QLinearLeakyRelu <alpha = 0.2> (x, s, z, t, z)", A, {}),
    ("y = ms.QLinearConcat <axis = 1> (t, z, x, s, z, x, t, z)", A, {}),
    (
        "y = ms.QLinearSoftmax <axis = 1, opset = 13> (x, s, z, f, n)",
        IMAGE,
        {"f": np.float32(1 / 256), "n": np.uint8(0)},
    ),
    ("y = ms.QLinearGlobalAveragePool <channels_last = 1> (x, t, z, s, z)", IMAGE, {}),
    ("y = ms.QLinearAveragePool <kernel_shape = [2, 3]> (x, s, z, t, z)", IMAGE, {}),
    (
        "y = ms.GatherBlockQuantized <block_size = 16> (w, x, ws, wz)",
        {"x": np.array([[3, -1, 0]])},
        {"w": codes(5, 24), "ws": normal((5, 3)), "wz": codes(5, 2)},
    ),
    (
        "y = ms.GatherBlockQuantized <block_size = 16> (w, x, ws)",
        {"x": np.array([3, 0])},
        {"w": codes(5, 40, dtype=ml_dtypes.int4, low=-8, high=8), "ws": normal((5, 3))},
    ),
]


@pytest.mark.parametrize(("body", "arrays", "weights"), PRODUCTS + LAYERS, ids=range(len(PRODUCTS + LAYERS)))
def test_layers_match(body, arrays, weights):
    check(quantized(body, arrays, **weights), arrays)


@pytest.mark.parametrize(("body", "arrays", "weights"), PRODUCTS, ids=range(len(PRODUCTS)))
def test_every_form_becomes_one_product_of_bytes(body, arrays, weights):
    proto = quantized(body, arrays, **weights)
    assert emit_stage(opc.load(proto), "loops").count("bytes::product") == 1
    check(proto, arrays, "cpp")


def in_bits(bits=4, level=0, depth=200, more="", dtype=np.float32, **changed):
    blocks, arrays = -(-depth // 32), {"x": normal((2, 3, depth), dtype)}
    weights = {"w": codes(72, blocks, 4 * bits), "ws": normal(72 * blocks, dtype), "b": normal(72, dtype)}
    weights |= {"packed": codes(72, -(-blocks * bits // 8)), "real": normal((72, blocks), dtype)}
    weights["order"] = codes(depth, dtype=np.int32, high=blocks)
    attributes = f"K = {depth}, N = 72, block_size = 32, bits = {bits}, accuracy_level = {level}"
    return quantized(
        f"y = ms.MatMulNBits <{attributes}> (x, w, ws{more})", arrays, **weights | changed
    ), arrays


@pytest.mark.parametrize(
    ("settings", "microkernel", "error"),
    [
        ({"more": ', packed, "", b'}, "narrow::codes", 1e-5),
        ({"bits": 8, "depth": 256, "more": ", packed"}, "narrow::codes", 1e-5),
        ({"level": 4, "dtype": np.float16}, "rounded::product", 2e-2),
    ],
)
def test_weights_of_few_bits_stay_narrow(settings, microkernel, error):
    proto, arrays = in_bits(**settings)
    assert microkernel in emit_stage(opc.load(proto), "loops")
    check(proto, arrays, "cpp", error)


@pytest.mark.parametrize(
    "settings", [{"bits": 2, "depth": 64}, {"more": ", real"}, {"more": ", real, order", "depth": 64}]
)
def test_the_rarer_forms_of_few_bits(settings):
    check(*in_bits(**settings))


def test_blocks_of_int4_stay_narrow():
    arrays = {"x": normal((3, 100))}
    weights = {"w": codes(100, 72, dtype=ml_dtypes.int4, low=-8, high=8), "ws": normal((4, 72))}
    proto = quantized(
        "v = DequantizeLinear <axis = 0, block_size = 32> (w, ws) y = MatMul(x, v)", arrays, **weights
    )
    assert "narrow::codes" in emit_stage(opc.load(proto), "loops")
    check(proto, arrays, "cpp")


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"ws": normal(5)}, "the scales need 72 x 7 elements"),
        ({"w": codes(72, 7, 15)}, "the weights need 72 x 112 elements"),
        ({"more": ", packed", "packed": codes(72, 7)}, "the zero points need 72 x 4 elements"),
        ({"bits": 3}, "bits must be one of"),
    ],
)
def test_malformed_blocks_are_named(changed, message):
    with pytest.raises(opc.OpcError, match=f"MatMulNBits.*{message}"):
        opc.load(in_bits(**changed)[0])
