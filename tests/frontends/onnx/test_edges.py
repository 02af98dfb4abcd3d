"""Edge arguments, against onnxruntime, or `onnx.reference` where that is nearer the specification."""

import hashlib
import itertools

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

import opc
import opc.onnx_backend
from opc.frontends.onnx import graph
from tests.frontends.onnx.models import assert_same, model, oracle

f16, f32, i64 = np.float16, np.float32, np.int64
EDGES = f32([0, -0.0, 0.5, -0.5, 1, -1, 2.5, -3, -100, 100, 1e30, -1e30, np.inf, -np.inf, np.nan])
TABLE = np.arange(12, dtype=f32).reshape(3, 4)


def one_node(op, x, *constants, opset=22, is_dynamic=False, **attributes):
    names = ["" if constant is None else f"c{k}" for k, constant in enumerate(constants)]
    node = helper.make_node(op, ["x", *names], ["y"])
    for name, value in attributes.items():
        node.attribute.append(helper.make_attribute(name, value, attr_type=7 if value == [] else None))
    shape = [f"d{axis}" for axis in range(x.ndim)] if is_dynamic else x.shape
    inputs = [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), shape)]
    stored = [onnx.numpy_helper.from_array(np.asarray(c), name) for name, c in zip(names, constants) if name]
    body = helper.make_graph([node], "g", inputs, [helper.make_empty_tensor_value_info("y")], stored)
    return helper.make_model(body, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def reference(proto, arrays):
    return ReferenceEvaluator(proto).run(None, arrays)


def check(op, x, *constants, expected=oracle, target="interp", **options):
    proto = one_node(op, x, *constants, **options)
    assert_same(opc.compile(proto, target)(x), expected(proto, {"x": x}), 1e-3 if x.dtype == f16 else 1e-5)


ACTIVATIONS = "Celu Clip Elu HardSigmoid LeakyRelu Relu Round Selu Shrink Sigmoid Softplus ThresholdedRelu"


@pytest.mark.parametrize("op", ACTIVATIONS.split())
def test_activations_of_special_values(op):
    check(op, EDGES)


CASES = {
    "clip_without_max": ("Clip", [EDGES, f32(0)], {}),
    "clip_without_min": ("Clip", [f16([-np.inf, np.inf]), None, f16(1)], {}),
    "clip_with_crossed_bounds": ("Clip", [EDGES, f32(2), f32(1)], {}),
    "odd_exponent_beyond_f32": ("Pow", [f32([-1, -3, -0.5]), np.int32(2**24 + 1)], {}),
    "exponent_in_f64": ("Pow", [f32([-1, 1.0000001]), np.float64([2**24 + 1, 1e8])], {}),
    "half_gemm_scaled": ("Gemm", [f16([[300]]), f16([[300]])], {"alpha": 0.01}),
    "half_gemm_with_bias": ("Gemm", [f16([[300]]), f16([[300]]), f16([-6e4])], {}),
    "half_conv": ("Conv", [f16([[[300]]]), f16([[[300]]]), f16([-6e4])], {}),
    "half_conv_transpose": ("ConvTranspose", [f16([[[300]]]), f16([[[300]]]), f16([-6e4])], {}),
    "half_einsum": ("Einsum", [f16([300]), f16([300]), f16([0.001])], {"equation": "i,i,i->i"}),
    "half_sum": ("Sum", [f16([6e4]), f16([6e4]), f16([-6e4])], {}),
    "half_mean": ("Mean", [f16([6e4]), f16([6e4])], {}),
    "half_quantized": ("QuantizeLinear", [f16([2047]), f16(0.7), np.int16(0)], {"opset": 21}),
    "half_threshold": ("ThresholdedRelu", [f16([0.1, 0.2])], {"alpha": 0.09997}),
    "squeeze_by_an_empty_list": ("Squeeze", [TABLE[None]], {"axes": [], "opset": 11}),
    "maximum_of_nothing": ("ReduceMax", [TABLE[:, :0], i64([1])], {}),
    "softmax_of_nothing": ("Softmax", [TABLE[:, :0]], {}),
    "slice_by_extremes": ("Slice", [TABLE, *i64([[2**63 - 1], [-(2**63)], [1], [-(2**63)]])], {}),
}


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    op, operands, attributes = CASES[name]
    check(op, *operands, **attributes)


@pytest.mark.parametrize("name", ["half_gemm_with_bias", "half_conv"])
def test_half_products_round_once_when_compiled(name):
    op, operands, attributes = CASES[name]
    check(op, *operands, **attributes, target="cpp")


def test_an_odd_exponent_stays_odd_beyond_f64():
    proto = one_node("Pow", f32([-1, -2, 2]), i64(2**53 + 1))
    assert opc.compile(proto, "interp")(f32([-1, -2, 2])).tolist() == [-1, -np.inf, np.inf]


@pytest.mark.parametrize("seed", range(60))
def test_pools(seed):
    random = np.random.default_rng(seed)
    width, stride = int(random.integers(1, 5)), int(random.integers(1, 6))
    auto_pad = ["NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"][seed % 5]
    attributes = {"kernel_shape": [width], "strides": [stride], "auto_pad": auto_pad}
    if auto_pad == "NOTSET":
        attributes |= {"pads": random.integers(0, width, 2).tolist(), "ceil_mode": int(random.integers(2))}
    # onnxruntime has no MaxPool with negative padding.
    op = random.choice(["AveragePool", "LpPool", *["MaxPool"] * (stride <= width or "SAME" not in auto_pad)])
    if op == "AveragePool":
        attributes["count_include_pad"] = int(random.integers(2))
    x = random.normal(size=(1, 2, random.integers(1 if "SAME" in auto_pad else width, 11))).astype(f32)
    check(str(op), x, is_dynamic=seed % 2, **attributes)


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
def test_valid_pools_make_whole_windows_in_ceil_mode_too(op):
    x, settings = TABLE.reshape(1, 1, 12), {"kernel_shape": [5], "strides": [5], "auto_pad": "VALID"}
    found = opc.compile(one_node(op, x, **settings, ceil_mode=1), "interp")(x)
    assert_same(found, oracle(one_node(op, x, **settings), {"x": x}))


@pytest.mark.parametrize(
    ("op", "dilation"), list(itertools.product(["MaxPool", "AveragePool", "LpPool"], [1, 2]))
)
def test_a_window_that_overhangs_by_less_than_a_stride(op, dilation):
    settings = {"kernel_shape": [5 - dilation, 2], "strides": [3, 2], "dilations": [dilation, 1]}
    check(op, TABLE[None, None], **settings)


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
@pytest.mark.parametrize(
    ("width", "stride", "ceil_mode"), [(2, 2, 0), (3, 1, 0), (6, 2, 0), (7, 3, 0), (7, 3, 1)]
)
def test_pools_of_short_axes(op, width, stride, ceil_mode):
    settings = {"kernel_shape": [width], "strides": [stride], "ceil_mode": ceil_mode}
    dynamic = opc.compile(one_node(op, EDGES[None, None], is_dynamic=True, **settings), "interp")
    for size in range(max(width - 2 * stride + 1, 1), width + stride + 1):
        x = TABLE.reshape(1, 1, 12)[..., :size] - 3
        proto = one_node(op, x, **settings)
        for run in (dynamic, opc.compile(proto, "interp")):
            assert_same(run(x), oracle(proto, {"x": x}))


def test_the_size_that_an_exporter_declares_for_a_pool_is_no_cause_for_a_warning():
    proto = one_node("MaxPool", EDGES[None, None], is_dynamic=True, kernel_shape=[2], strides=[2])
    proto.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", 1, ["d0", "d1", "d2//2"]))
    assert not opc.verify(proto).diagnostics


def test_a_norm_computes_in_f64_if_it_is_told_to():
    x = f32([[2**24, 2**24 + 2, 2**24 + 2]])
    found = opc.compile(one_node("LayerNormalization", x, f32([1, 1, 1]), stash_type=11), "interp")(x)
    assert_same(found, [f32([[-2, 1, 1]]) / f32(2**0.5)])


@pytest.mark.parametrize("target", ["interp", "cpp"])
def test_an_infinite_weight_of_a_transposed_conv_meets_only_elements(target):
    check("ConvTranspose", TABLE[None, 1:2], f32([[[np.inf, 1, 2]]]), strides=[2], pads=[1, 0], target=target)


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER"])
def test_a_transposed_conv_with_a_wide_stride(auto_pad):
    check("ConvTranspose", TABLE[None, 1:2], f32([[[2]]]), strides=[4], auto_pad=auto_pad, expected=reference)


@pytest.mark.parametrize("seed", range(40))
def test_resizes(seed):
    random = np.random.default_rng(seed)
    transform = random.choice(["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"])
    attributes = {
        "mode": str(random.choice(["nearest", "linear", "cubic"])),
        "coordinate_transformation_mode": str(transform),
        "nearest_mode": str(random.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])),
    }
    x = random.normal(size=(2, random.choice([1, 2, 5, 9]))).astype(f32)
    check("Resize", x, None, None, i64([2, random.choice([1, 2, 3, 14])]), is_dynamic=seed % 2, **attributes)


@pytest.mark.parametrize(
    ("batch", "space", "corners"), list(itertools.product([1, 2], [[3, 4], [1, 2], [2, 1, 3]], [0, 1]))
)
def test_affine_grids(batch, space, corners):
    theta = np.random.default_rng(0).normal(size=(batch, len(space), len(space) + 1)).astype(f32)
    expected = reference if corners and 1 in space else oracle
    check("AffineGrid", theta, i64([batch, 1, *space]), align_corners=corners, expected=expected)


def test_repeated_outputs_and_unused_inputs_keep_their_places():
    proto = model("float[2] unused, float[2] x", "a = Relu(x)  a_1 = Neg(x)", "a, a, a_1, x")
    arrays = {"unused": f32([7, 7]), "x": f32([-1, 2])}
    run = opc.compile(proto, "interp")
    assert list(run.outputs) == ["a", "a_2", "a_1", "x"]
    assert_same(run(*arrays.values()), oracle(proto, arrays))
    assert_same(opc.onnx_backend.run_model(proto, arrays, target="interp"), oracle(proto, arrays))


def test_the_highest_import_of_a_domain_counts():
    proto = model("float[1,3,4] x", "y = Softmax <axis = 1> (x)", opset=13)
    expected = oracle(proto, {"x": TABLE[None]})
    proto.opset_import.add(domain="ai.onnx", version=11)
    assert_same(opc.compile(proto, "interp")(TABLE[None]), expected)


def test_the_callers_model_is_left_as_it_was():
    branches = "then_branch = a () => (t) { t = Abs(x) }, else_branch = b () => (e) { e = Add(x, w) }"
    proto = model("float[2] x, bool c, float[2] w = {1, 2}", f"y = If (c) <{branches}>")
    proto.graph.node[0].doc_string = "kept"
    before = proto.SerializeToString()
    opc.verify(proto)
    opc.onnx_backend.run_model(proto, {"x": f32([1, 2]), "c": False, "w": f32([3, 4])}, target="interp")
    assert proto.SerializeToString() == before


@pytest.mark.parametrize("opset", [onnx.defs.onnx_opset_version() + 1, 2**40])
def test_a_later_opset_is_refused(opset):
    function = f'<domain: "local", opset_import: ["" : {opset}]> F (a) => (b) {{ b = Neg(a) }}'
    called = model("float[2] x", "y = local.F(x)", functions=function)
    for proto in (model("float[2] x", "y = Neg(x)", opset=opset), called):
        with pytest.raises(opc.UnsupportedError, match=f"opset {opset} of ai.onnx"):
            opc.load(proto)


def test_an_op_that_changed_after_the_rules_were_written_is_refused(monkeypatch):
    monkeypatch.setattr(graph, "NEWEST_OPSET", 13)
    opc.load(model("float[2] x", "y = Neg(x)"))
    with pytest.raises(opc.UnsupportedError, match="changed in opset 14"):
        opc.load(model("float[2] x", "y = Relu(x)"))


def test_a_later_ir_version_is_refused():
    proto = model("float[2] x", "y = Neg(x)")
    proto.ir_version = 15
    with pytest.raises(opc.UnsupportedError, match="IR version 15"):
        opc.load(proto)


def test_dropout_trains_by_default_before_opset_7():
    with pytest.raises(opc.UnsupportedError, match="opset 6"):
        opc.load(model("float[2] x", "y = Dropout(x)", opset=6))


def test_the_limit_on_calls_is_named():
    def nested(depth):
        header = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'
        callees = ["Neg", *(f"local.F{k}" for k in range(depth))]
        functions = "\n".join(f"{header} F{k} (a) => (b) {{ b = {callees[k]}(a) }}" for k in range(depth))
        return model("float[2] x", f"y = {callees[-1]}(x)", functions=functions)

    opc.load(nested(64))
    with pytest.raises(opc.UnsupportedError, match="more than 64 deep"):
        opc.load(nested(65))


def test_the_limit_on_nodes_comes_before_all_other_checks():
    proto = model("float[2] x", "y = Neg(x)")
    proto.graph.MergeFromString(onnx.GraphProto(node=[onnx.NodeProto()]).SerializeToString() * 1_000_000)
    with pytest.raises(opc.UnsupportedError, match="1,000,000"):
        opc.load(proto)


def with_external_weight(folder, file, **entries):
    proto = model("float[2] x", "y = Add(x, w)")
    weight = proto.graph.initializer.add(name="w", dims=[2], data_type=1, data_location=1)
    for key, value in entries.items():
        weight.external_data.add(key=key, value=value)
    (folder / file).parent.mkdir(exist_ok=True)
    (folder / file).write_bytes(f32([10, 20]).tobytes())
    (folder / "m.onnx").write_bytes(proto.SerializeToString())
    return folder / "m.onnx"


@pytest.mark.parametrize(("file", "location"), [("w:0", "w:0"), ("a\\w", "a\\w"), ("a/w", "a\\w")])
def test_locations_of_external_data(tmp_path, file, location):
    path = with_external_weight(tmp_path, file, location=location)
    assert opc.compile(path, "interp")(f32([1, 2])).tolist() == [11, 22]


def test_external_data_must_match_its_checksum(tmp_path):
    checksum = hashlib.sha1(f32([10, 20]).tobytes()).hexdigest()
    opc.load(path := with_external_weight(tmp_path, "w", location="w", checksum=checksum))
    (tmp_path / "w").write_bytes(f32([10, 21]).tobytes())
    with pytest.raises(opc.ParseError, match="checksum"):
        opc.load(path)
