"""What ONNX's own cases leave out: symbolic dims, older opsets, and types that only the call settles."""

# ruff: noqa: E501  (one model to a line)

import json
import pickle
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import opc
from tests.frontends.onnx.models import assert_same, feeds, floats, ints, model, oracle

REPORTS = [
    json.loads(line)
    for line in (Path(__file__).parents[2] / "data/onnx_reports.jsonl").read_text().splitlines()
]
X, IMAGE = "float[n,3,m] x", "float[n,2,m,7] x"
KERNEL = f"{IMAGE}, float[4,1,3,2] w, float[4] b"
SQUEEZED = "q = Squeeze(x)\n"
SQUEEZE_IF_ONE = """s = Shape <end = 1> (x)  c = Equal(s, one)
    q = If (c) <then_branch = a () => (t) { t = Squeeze(x, zero) }, else_branch = b () => (e) { e = Neg(x) }>
    y = Softmax <axis = 0> (q)"""

# Name: inputs, body, the shape of y, and then the outputs and the opset if they are not y and 18.
CASES = {
    "softmax_flattens": (X, "y = Softmax(x)", "n,3,m", "y", 11),
    "log_softmax_flattens": (X, "y = LogSoftmax <axis = 0> (x)", "n,3,m", "y", 12),
    "hardmax_flattens": (X, "y = Hardmax(x)", "n,3,m", "y", 11),
    "axes_as_attributes": (
        X,
        "r = ReduceSum <axes = [1]> (x)  s = Squeeze <axes = [1]> (r)  y = Unsqueeze <axes = [-1, 0]> (s)",
        "1,n,m,1",
        "y",
        11,
    ),
    "split_by_attribute": (X, "y, z = Split <axis = 1, split = [1, 2]> (x)", "n,1,m", "y, z", 11),
    "split_evenly": ("float[n,6] x", "y, z = Split <axis = -1> (x)", "n,3", "y, z", 13),
    "split_unevenly": (X, "y, z = Split <axis = 2, num_outputs = 2> (x)", "n,3,(m+1)//2", "y, z"),
    "opset_9": (
        X,
        """c = Clip <min = -0.5> (x)  s = Slice <starts = [1], ends = [9], axes = [1]> (c)
        p = Pad <pads = [0, 1, 0, 0, 1, 2], value = 3.0> (s)  y, i = TopK <k = 1, axis = 1> (p)""",
        "n,1,m+2",
        "y",
        9,
    ),
    "flatten": (X, "y = Flatten <axis = -1> (x)", "3*n,m"),
    "shape_chain": (
        X,
        ints("rest", -1) + "s = Shape <start = -1> (x)  t = Concat <axis = 0> (s, rest)  y = Reshape(x, t)",
        "m,3*n",
    ),
    "size": (X, "s = Size(x)  one = Div(s, s)  y = Range(one, s, one)", None),
    "backwards_from_before_the_start": (
        X,
        ints("a", -9, -1) + ints("b", -99, -(2**63)) + ints("c", 1, 2) + ints("d", -1, -2) + "y = Slice(x, a, b, c, d)",
        "n,1,(m+1)//2",
    ),
    "pad_cuts_then_reflects": (X, ints("p", 0, 0, 2, 0, -1, -1) + 'y = Pad <mode = "reflect"> (x, p)', "n,2,m+1"),
    "pad_wraps_what_is_left": (X, ints("p", 0, 0, 2, 0, 0, -1) + 'y = Pad <mode = "wrap"> (x, p)', "n,3,m+1", "y", 19),
    "integer_arithmetic": (
        "int32[n,m] x, int32[m] z",
        "s = Mul(x, x)  c = Mul(s, x)  d = Div(c, z)  r = Mod(c, s)  t = Add(d, r)  y = ReduceMean <axes = [0]> (t)",
        "1,m",
        "y",
        13,
    ),
    "gather_elements_of_a_part": (f"{X}, int64[1,2,m] i", "y = GatherElements <axis = 1> (x, i)", "1,2,m"),
    "gather_nd": (f"{X}, int64[n,5,1] i", "y = GatherND <batch_dims = 1> (x, i)", "n,5,m"),
    "scatter": (
        f"{X}, int64[n,2,m] i, float[n,2,m] u",
        'y = ScatterElements <axis = 1, reduction = "add"> (x, i, u)',
        "n,3,m",
    ),
    "top_k": (X, ints("k", 2) + "y, i = TopK <largest = 0> (x, k)", "n,3,2", "y, i"),
    "last_argmax": ("int32[n,m] x", "y = ArgMax <axis = 1, select_last_index = 1> (x)", "n,1"),
    "exclusive_cumsum": (X, "a = Constant <value_int = -1> ()  y = CumSum <exclusive = 1, reverse = 1> (x, a)", "n,3,m"),
    "trilu": (f"{X}, int64 k", "y = Trilu <upper = 0> (x, k)", "n,3,m"),
    "gemm": ("float[m,n] x, float[4,m] w, float[1] c", "y = Gemm <transA = 1, transB = 1, beta = 2.0> (x, w, c)", "n,4"),
    "einsum": (f"{X}, float[m,m] w, float[3,1] v", 'y = Einsum <equation = "...ij,jj,ik->k..."> (x, w, v)', "1,n"),
    "implicit_einsum": (f"{X}, float[m,4] w", 'y = Einsum <equation = "cba, ad"> (x, w)', "3,n,4"),
    "conv_same": (KERNEL, 'y = Conv <group = 2, auto_pad = "SAME_LOWER", strides = [2, 2]> (x, w, b)', None),
    "conv_dilated": (KERNEL, "y = Conv <group = 2, dilations = [1, 2], pads = [2, 0, 0, 1]> (x, w, b)", "n,4,m,6"),
    "conv_transpose": (
        f"{IMAGE}, float[2,3,3,2] w",
        "y = ConvTranspose <group = 2, strides = [2, 3], pads = [1, 0, 1, 1], output_padding = [1, 0]> (x, w)",
        None,
    ),
    "max_pool_indices": (
        IMAGE,
        "y, i = MaxPool <kernel_shape = [3, 2], strides = [2, 2], pads = [1, 0, 1, 1], ceil_mode = 1> (x)",
        None,
        "y, i",
    ),
    "max_pool_column_major": (IMAGE, "y, i = MaxPool <kernel_shape = [2, 2], storage_order = 1> (x)", None, "y, i"),
    "average_same": (IMAGE, 'y = AveragePool <kernel_shape = [3, 3], strides = [2, 2], auto_pad = "SAME_UPPER"> (x)', None),
    "average_overhangs": (
        IMAGE,
        "y = AveragePool <kernel_shape = [3, 2], strides = [2, 2], ceil_mode = 1, count_include_pad = 1> (x)",
        None,
    ),
    "global_pools": (IMAGE, "a = GlobalMaxPool(x)  b = GlobalAveragePool(x)  y = Add(a, b)", "n,2,1,1"),
    "norm_for_each_group": ("float[n,4,m] x, float[2] s, float[2] b", "y = GroupNormalization <num_groups = 2> (x, s, b)", "n,4,m"),
    "layer_norm": (f"{X}, float[m] s", "y, a, b = LayerNormalization <axis = 1> (x, s)", "n,3,m", "y, a, b"),
    "space_to_depth": ("float[n,2,m,6] x", "p = Concat <axis = 2> (x, x)  y = SpaceToDepth <blocksize = 2> (p)", "n,8,m,3"),
    "resize_by_scales": (IMAGE, floats("s", 1, 1, 2, 1.5) + 'y = Resize <mode = "linear"> (x, "", s)', "n,2,2*m,10"),
    "upsample": (IMAGE, floats("s", 1, 1, 3, 2) + "y = Upsample(x, s)", "n,2,3*m,14", "y", 9),
    "resize_shrinks_in_opset_10": ("float[n,2,10,7] x", floats("s", 1, 1, 0.6, 1.5) + "y = Resize(x, s)", "n,2,6,10", "y", 10),
    "nearest_on_a_boundary": (
        "float[n,20,30] x",
        floats("s", 1, 1.7, 1.1) + 'y = Resize <coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"> (x, "", s)',
        "n,34,33",
    ),
    "hardmax_of_nothing": (X, ints("a", 5) + ints("b", 9) + ints("c", 2) + "s = Slice(x, a, b, c)  y = Hardmax(s)", None),
    "scatter_to_the_whole": (f"{X}, int64[2,0] i, float[2,n,3,m] u", 'y = ScatterND <reduction = "add"> (x, i, u)', "n,3,m"),
    "one_scale_or_many": ("int8[m,2] x, float[n] s", "y = DequantizeLinear(x, s)", "m,2"),
    "local_function": (
        X,
        'h = local.Scaled <by = 3.0> (x)  y = local.Scaled(h, x)',
        "n,3,m",
        "y",
        18,
        """<domain: "local", opset_import: ["" : 18]>
        Scaled <by: float = 0.5> (a, low) => (b) { k = Constant <value_float: float = @by> ()
            p = Mul(a, k)  unused = Clip(p, "", k)  b = Tanh(unused) }""",
    ),
    "schema_function": (X, ints("s", 2, 8) + "y = CenterCropPad <axes = [1, 2]> (x, s)", "n,2,8"),
    "decided_branch": (
        X,
        """c = Constant <value = bool {0}> ()
        y = If (c) <then_branch = a () => (t) { t = Abs(x) }, else_branch = b () => (e) { e = Neg(x) }>""",
        "n,3,m",
    ),
    "sizes_in_exact_floats": (
        X,
        floats("k", 1.5, 1, 0.5) + floats("three", 3) + """s = Shape(x)  f = Cast <to = 1> (s)  p = Mul(f, k)
        c = Ceil(p)  q = Div(c, three)  j = Concat <axis = 0> (c, q)  t = Cast <to = 7> (j)  y = ConstantOfShape(t)""",
        "(3*n+1)//2,3,(m+1)//2,(3*n+1)//6,1,(m+1)//6",
    ),
    "fixed_sizes_in_any_floats": (
        "float[n,18] x",
        ints("zero", 0) + ints("rest", -1) + """s = Shape <start = 1> (x)  f = Cast <to = 1> (s)  l = Log(f)
        i = Cast <to = 7> (l)  t = Concat <axis = 0> (zero, i, rest)  y = Reshape(x, t)""",
        "n,2,9",
    ),
    # From here on, each call's shapes are compiled for themselves.
    "open_rank": (X, SQUEEZED + "f = Flatten(q)  s = Size(f)  r = Div(f, f)  y = CastLike(s, r)", None),
    "open_rank_and_axes": (X, SQUEEZED + ints("a", -1) + "r = ReduceL2(q, a)  y = Softmax <axis = 0> (r)", None),
    "open_branch": (X, ints("one", 1) + ints("zero", 0) + SQUEEZE_IF_ONE, None),
    "open_branch_in_a_function": (
        X,
        "y = local.Leaky <slope = 3.0> (x)",
        None,
        "y",
        18,
        f"""<domain: "local", opset_import: ["" : 18]>
        Leaky <slope, unset> (x) => (y) {{ {ints("one", 1)} s = Shape <end = 1> (x)  c = Equal(s, one)
            y = If (c) <then_branch = a () => (t) {{ t = LeakyRelu <alpha: float = @slope> (x) }},
                else_branch = b () => (e) {{ e = Selu <alpha: float = @unset, gamma: float = @slope> (x) }}> }}""",
    ),
    "sizes_in_inexact_floats": (
        X,
        floats("k", 1.7) + "s = Shape(x)  f = Cast <to = 1> (s)  p = Mul(f, k)  t = Cast <to = 7> (p)  e = ReduceMax <keepdims = 0> (x)  y = Expand(e, t)",
        None,
    ),
    "resize_by_an_inexact_scale": (IMAGE, floats("s", 1, 1, 1.7, 1) + 'y = Resize(x, "", s)', None),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_one_compile_matches_onnxruntime_at_each_size(name):
    inputs, body, shape, *rest = CASES[name]
    proto = model(inputs, body, *rest)
    module = opc.load(proto)
    if shape is not None:
        assert module.outputs["y"].shape == opc.TensorType.parse(f"f32[{shape}]").shape
    # A pickle holds the module's text, so this also shows that the text means the same.
    run = opc.compile(pickle.loads(pickle.dumps(module)), "interp")
    for sizes in ({"n": 2, "m": 5}, {"n": 1, "m": 6}):
        arrays = feeds(proto, **sizes)
        assert_same(run(**arrays), oracle(proto, arrays))


def test_an_input_that_gives_sizes_changes_between_calls():
    proto = model(
        "float[n,4] x, int64[2] s, int64[1] a", "p, q = Split <axis = 1> (x, s)  y = ReduceMax(q, a)"
    )
    run = opc.compile(proto, "interp")
    for sizes, axis in (([1, 3], 0), ([2, 2], -1), ([0, 4], 1)):
        arrays = feeds(proto, n=3) | {"s": np.array(sizes), "a": np.array([axis])}
        assert_same(run(**arrays), oracle(proto, arrays))
    with pytest.raises(opc.VerifyError, match="cannot be split"):
        run(**arrays | {"s": np.array([1, 1])})


def test_an_open_branch_takes_along_its_weights_and_nothing_else(tmp_path):
    proto = model(
        "float[n,3] x, bool c",
        """y = If (c) <then_branch = a () => (t) <float[3] w = {1, 2, 3}> { t = Mul(x, w) },
            else_branch = b () => (e) { e = local.Outer(x) }>""",
        functions="".join(
            f'<domain: "local", opset_import: ["" : 18, "local" : 1]> {name} (a) => (b) {{ b = {body}(a) }}\n'
            for name, body in (("Outer", "local.Inner"), ("Inner", "Neg"), ("Unused", "Abs"))
        ),
    )
    branch = proto.graph.node[0].attribute[0].g
    branch.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32([1, 2, 3]), "w"))
    branch.node[0].doc_string = proto.functions[2].doc_string = "a stack trace " * 5000
    onnx.save(proto, tmp_path / "if.onnx", save_as_external_data=True, size_threshold=0)
    run, x = opc.compile(tmp_path / "if.onnx", "interp"), np.ones((1, 3), "f")
    assert [run(x, np.array(taken)).tolist() for taken in (True, False)] == [[[1, 2, 3]], [[-1, -1, -1]]]


def test_an_output_without_a_name_is_still_a_part_of_a_split():
    proto = model("int64[6] x", 'y, "", "" = Split(x)', opset=13)
    assert opc.compile(proto, "interp")(np.arange(6)).tolist() == [0, 1]


def test_interpolated_integers_round_as_in_the_reference():
    proto = model("uint8[3,7] x", floats("s", 2.5, 1.7) + 'y = Resize <mode = "linear"> (x, "", s)')
    x = np.uint8([[36] * 7, [255] * 7, [0, 9, 27, 54, 36, 18, 45]])
    assert_same(opc.compile(proto, "interp")(x), ReferenceEvaluator(proto).run(None, {"x": x}))


def test_slopes_go_along_the_channels_before_opset_7():
    proto = model("float[1,2,2] x, float[2] s = {2, 3}", "y = PRelu(x, s)", opset=6)
    assert opc.compile(proto, "interp")(-np.ones((1, 2, 2), "f")).tolist() == [[[-2, -2], [-3, -3]]]


@pytest.mark.parametrize(
    ("old", "new", "is_one_op"),
    [
        ("", "", True),
        ("ReduceMax", "ReduceMin", False),
        ("Max(x, a)", "Max(z, a)", False),
        ("Max(x, a)", "Max(x, b)", False),
        ("Exp(d)", "Exp(x)", False),
        ("ReduceSum", "ReduceSum <keepdims = 0>", False),
        ("(e, a)", "(e)", False),
    ],
)
def test_only_a_true_log_softmax_becomes_one_op(old, new, is_one_op):
    steps = "g = ReduceMax(x, a)  d = Sub(x, g)  e = Exp(d)  s = ReduceSum(e, a)  l = Log(s)  y = Sub(d, l)"
    proto = model("float[n,n] x, float[n,n] z", ints("a", -1) + ints("b", 0) + steps.replace(old, new))
    module, arrays = opc.load(proto), feeds(proto, n=3)
    assert ("opc.log_softmax(" in str(module)) == is_one_op
    assert_same(opc.compile(module, "interp")(**arrays), oracle(proto, arrays))


def test_a_scalar_input_is_not_the_dim_of_its_name():
    proto = model("int64[n] x, int64 n", "y = Add(x, n)")
    assert opc.compile(proto, "interp")(np.arange(3), np.array(7)).tolist() == [7, 8, 9]


def test_nameless_dims_are_not_one_size():
    proto = model("float[a,b] x", "y = Transpose(x)")
    for dim in proto.graph.input[0].type.tensor_type.shape.dim:
        dim.dim_param = "?"
    assert opc.compile(proto, "interp")(np.zeros((2, 3), "f")).shape == (3, 2)


def test_layers_stay_whole_for_the_optimiser():
    body = (
        "c = Conv <group = 2> (x, w, b)  g = Gelu(c)  s = Softmax(g)  p = MaxPool <kernel_shape = [1, 1]> (s)"
    )
    text = str(opc.load(model(f"{KERNEL}, float[6] k", f"{body}  y = LayerNormalization(p, k)", opset=20)))
    assert all(f"opc.{op}(" in text for op in ("conv", "gelu", "softmax", "max_pool", "layer_norm"))


@pytest.mark.parametrize("case", REPORTS, ids=lambda case: case["name"])
def test_models_from_bug_reports(case, target):
    def array(entry):
        return np.array(entry["data"], entry["dtype"]).reshape(entry["shape"])

    arrays = {name: array(entry) for name, entry in case["feeds"].items()}
    proto = onnx.parser.parse_model(case["onnx"])
    if case["expect"] == "error":
        with pytest.raises(opc.VerifyError):
            opc.compile(proto, target)(**arrays)
    else:
        assert_same(opc.compile(proto, target)(**arrays), [array(entry) for entry in case["expect"]], 1e-6)
