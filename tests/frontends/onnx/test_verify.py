"""What the verifier tells the author of a converter."""

import json

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

import opc
import opc.array_api as xp
from opc.cli.main import main
from opc.frontends.onnx.rules import TABLE
from tests.frontends.onnx.models import feeds, floats, ints, model, model_text, oracle

INPUTS = "float[n,64] h, float[32,10] w, int64[n] ids, float[n,2,8,8] image, float[n,1] column"
RECURSIVE = '<domain: "local", opset_import: ["" : 18, "local" : 1]> F (a) => (b) { b = local.F(a) }'

# The node, then the error's code and some words of it.
FAULTS = [
    (ints("s", -1, 5) + "y = Expand(column, s)", "negative-size", "way to keep a dim; ONNX writes 1"),
    ("y = MatMul(h, w)", "size", "f32[n,64], f32[32,10]"),
    ("y = Add(h, w)", "broadcast", "64 and 10"),
    ("y = Add(h, ids)", "dtype", "insert a Cast"),
    ("y = Sqrt(ids)", "dtype", "allows f16, bf16, f32, f64"),
    ("y = Unsqueeze <axes = [0]> (h)", "attribute", "axes is an input"),
    ("y = Softmax <axes = 1> (h)", "attribute", "did you mean 'axis'"),
    ("y = Softmax <axis = 1.0> (h)", "attribute", "must be INT, not FLOAT"),
    ("y = Softmax <axis = 2> (h)", "axis", "rank 2"),
    ("y = Concat(h, h)", "attribute", "axis is missing"),
    ("y = Relu(h, h)", "argument", "not 2"),
    ('y = Add("", h)', "argument", "A is required"),
    ("y = Gelu(h)", "opset", "from opset 20 on"),
    ("y = Rellu(h)", "unknown-op", "did you mean 'Relu'"),
    ("y = Relu(imag)  z = Neg(imag)", "undefined-value", "did you mean 'image'"),
    ("y = Relu(y)", "undefined-value", "earlier node"),
    ("y = Relu(h)  y = Relu(h)", "redefined", "already defined"),
    ("y = Cast <to = 8> (h)", "dtype", "string is not supported"),
    (ints("s", 7, -1) + "y = Reshape(w, s)", "element-count", "320 elements"),
    (ints("s", 3, 3) + "y, z = Split <axis = 1> (h, s)", "size", "cannot be split into [3,3]"),
    (ints("p", 1, 1) + "y = Pad(h, p)", "rank", "4 entries"),
    (ints("k", 65) + "y, i = TopK(h, k)", "size", "65 of the 64"),
    ("y = Transpose <perm = [-1, 0]> (h)", "axis", "add the rank"),
    ("y = Conv(image, w)", "rank", "the weight needs rank 4"),
    ("y = MaxPool <kernel_shape = [2, 2], pads = [1, 1]> (image)", "attribute", "pads needs 4 entries"),
    ("y = MaxPool <kernel_shape = [10, 2]> (image)", "window", "does not fit"),
    ("y = DepthToSpace <blocksize = 2> (image)", "size", "multiple of 4"),
    ('y = Einsum <equation = "ij,jk"> (h, w)', "size", "both 64 and 32"),
    (floats("v", 1, 2, 3) + "y = InstanceNormalization(image, v, v)", "size", "2 and 3"),
    ("y = Gemm <transB = 1> (w, w, h)", "broadcast", "64"),
    ("y = local.F(h)", "function", "recursive"),
]  # fmt: skip


@pytest.fixture
def own_table(monkeypatch):
    monkeypatch.setattr(TABLE, "rules", dict(TABLE.rules))


def findings(report):
    return [(d.severity, d.code, d.location.name) for d in report.diagnostics]


@pytest.mark.parametrize(("body", "code", "words"), FAULTS)
def test_a_fault_gives_one_error_at_its_node(body, code, words):
    after = "\n a = Flatten(y)  b = Shape(a)  c = Reshape(a, b)  d = Div(c, c)"
    proto = model(INPUTS, body + after, "d", functions=RECURSIVE)
    (error,) = opc.verify(proto).diagnostics
    assert (error.code, error.location.name.split("/")[0]) == (code, "y") and words in str(error)
    with pytest.raises(opc.OpcError, match=code):
        opc.load(proto)


def test_independent_faults_come_in_one_run():
    body = ints("s", -1, 5) + """["first"] a = Expand(column, s)  ["second"] b = Expand(a, s)
        ["third"] c = MatMul(h, w)  d = Add(b, c)  e = Relu(h)
        ["fourth"] y = Cast <to = 99> (d)"""  # fmt: skip
    report = opc.verify(model(INPUTS, body))
    assert [d.location.name for d in report.diagnostics] == ["first", "second", "third", "fourth"]
    assert [d.op for d in report.diagnostics] == ["Expand", "Expand", "MatMul", "Cast"]
    assert str(report.types["e"]) == "f32[n,64]" and report.types["d"].shape is None


def test_unsupported_ops_are_listed_once_each_and_passed():
    body = """a = com.acme.Pick(h)  b = com.acme.Pick(h)  i = TfIdfVectorizer(h)
        c = Constant <value = bool {1}> ()
        l = Loop ("", c) <body = g (k, go) => (on, out) { on = Identity(go)  out = com.acme.Det(w) }>
        y = Relu(a)"""
    proto = model(INPUTS, body)
    proto.graph.value_info.append(onnx.helper.make_tensor_value_info("a", 1, ["kept", 64]))
    report = opc.verify(proto)
    assert [d.op for d in report.diagnostics] == ["com.acme.Pick", "TfIdfVectorizer", "com.acme.Det"]
    assert '1 more node ("b")' in report.diagnostics[0].message
    assert str(report.types["y"]) == "f32[kept,64]"
    with pytest.raises(opc.UnsupportedError, match=r"(?s)Pick.*TfIdf.*Det"):
        opc.load(proto)
    proto.graph.node.append(onnx.helper.make_node("MatMul", ["y", "w"], ["z"]))
    with pytest.raises(opc.VerifyError, match="64 and 32"):
        opc.load(proto)


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ("float[n,64] a, float[rows,?] b, float[n,128] y", []),
        ("float[n,3] a, float[n,3] b", [("error", "declared-type", "a")]),
        ("float[n,3] a, float[n,5] b", [("error", "declared-type", "a"), ("error", "declared-type", "b")]),
        ("double[n,64] b", [("error", "declared-type", "b")]),
        ("float[n] y", [("error", "declared-type", "y")]),
        ("float[1,64] a, float[1,64] b, float[1,128] y", [("warning", "declared-type", "a")]),
    ],
)
def test_declared_types(declared, expected):
    report = opc.verify(model(INPUTS, "a = Relu(h)  b = Neg(a)  y = Concat <axis = 1> (a, b)", declared))
    assert findings(report) == expected


def test_a_table_of_positions_limits_the_length():
    body = ints("zero", 0) + "s = Shape <start = 1, end = 2> (x)  p = Slice(table, zero, s)"
    module = opc.load(model("float[batch,seq,4] x, float[16,4] table", f'{body} ["embed"] y = Add(x, p)'))
    (guard,) = opc.verify(module).guards
    assert (str(guard), guard.location.name) == ("16>=seq", "embed")
    assert str(module.outputs["y"]) == "f32[batch,seq,4]"
    with pytest.raises(opc.VerifyError, match=r'"embed".*seq = 17'):
        opc.compile(module, "interp")(np.zeros((1, 17, 4), "f"), np.zeros((16, 4), "f"))


def test_guards_that_follow_from_others_are_left_out():
    body = ints("first", 0) + ints("rest", 0, -1) + "a = Gather <axis = 1> (x, first)  b = Reshape(x, rest)"
    report = opc.verify(model("float[n,t] x", f"{body}  y = ArgMax <axis = 1> (x)"))
    assert list(map(str, report.guards)) == ["t>=1", "n!=0"]


def test_unsorted_nodes_run_with_a_warning():
    proto = model("float[n] x", "y = Neg(a)  a = Abs(x)")
    assert findings(opc.verify(proto)) == [("warning", "node-order", None)]
    assert opc.compile(proto, "interp")(np.float32([-2])).tolist() == [-2]


def test_an_own_op_compiles_by_its_version(own_table):
    opc.register_op("onnx", "com.acme.Scale")(lambda x: x)
    opc.register_op("onnx", "com.acme.Scale", since=3)(lambda x: x)

    @opc.register_op("onnx", "com.acme.Scale", since=2)
    def scale(x, shift=None, *, by=1.0):
        return xp.tanh(x) * by, xp.sum(x, axis=-1)

    proto = model("float[n,3] x", "y, z = com.acme.Scale <by = 2.0> (x)", "y, z")
    x = feeds(proto, n=2)["x"]
    y, z = opc.compile(proto, "interp")(x)
    np.testing.assert_allclose(y, 2 * np.tanh(x), rtol=1e-6)
    np.testing.assert_allclose(z, x.sum(-1), rtol=1e-6)
    assert "did you mean 'by'" in str(opc.verify(model("float[n] x", "y = com.acme.Scale <bye = 2.0> (x)")))


def test_an_own_op_verifies_by_its_shape_alone(own_table):
    @opc.register_op("onnx", "com.acme.Pairs", shape_only=True)
    def pairs(x, *, width):
        if x.rank != 2:
            raise ValueError(f"it takes a matrix, not {x}")
        return opc.TensorType(x.dtype, (2 * x.shape[0], width))

    proto = model(INPUTS, "p = com.acme.Pairs <width = 32> (h)  y = MatMul(p, w)")
    report = opc.verify(proto)
    assert report.ok and str(report.types["y"]) == "f32[2*n,10]"
    with pytest.raises(opc.UnsupportedError, match="shape rule alone"):
        opc.compile(proto, "interp")
    report = opc.verify(model(INPUTS, "y = com.acme.Pairs <width = 32> (ids)"))
    assert not report.ok and "it takes a matrix, not i64[n]" in str(report)


def verify(*arguments, **options):
    return CliRunner().invoke(main, ["verify", *map(str, arguments)], **options)


def test_json_holds_errors_guards_and_types():
    text = model_text(f"{INPUTS}, float[m,1] z", '["join"] j = Concat <axis = 1> (h, z)  y = MatMul(j, w)')
    result = verify("-", "--json", input=text)
    found = json.loads(result.stdout)
    assert result.exit_code == 1 and list(found) == [
        "format_version",
        "ok",
        "verdict",
        "strict",
        "diagnostics",
        "guards",
        "bounds",
        "types",
    ]
    (error,), (guard,) = found["diagnostics"], found["guards"]
    assert (error["op"], error["code"], error["location"]["name"]) == ("MatMul", "size", "y")
    assert (guard["condition"], guard["location"]["name"], found["types"]["j"]) == (
        "m==n",
        "join",
        "f32[n,65]",
    )


def test_narrowed_inputs_reach_every_value():
    text = model_text("float[n,4] x", '"/层/out:0" = Concat <axis = 0> (x, x)  y = Identity("/层/out:0")')
    assert (
        "/层/out:0: f32[6,4]\ny: f32[6,4]"
        in verify("-", "--shapes", "--input", "x=f32[3,4]", input=text).stdout
    )


def test_annotated_shapes_are_those_of_a_run(tmp_path):
    body = "a = Concat <axis = 0> (x, x)  b = Flatten <axis = 2> (a)  s = Size(b)  y = Transpose(b)"
    proto = model("float[n,m,3] x", body, "float[p,q] y")
    onnx.save(proto, tmp_path / "m.onnx")
    assert verify(tmp_path / "m.onnx", "--annotate", tmp_path / "m.onnx").exit_code == 0
    written = onnx.load(tmp_path / "m.onnx")
    onnx.checker.check_model(written)
    assert written.graph.node == proto.graph.node and not opc.verify(written).diagnostics
    written.graph.output.extend(written.graph.value_info)
    sizes = {"n": 2, "m": 5}
    arrays = oracle(written, feeds(proto, **sizes))
    assert len(arrays) == 4
    for info, array in zip(written.graph.output, arrays):
        dims = info.type.tensor_type.shape.dim
        assert tuple(eval(d.dim_param, sizes) if d.dim_param else d.dim_value for d in dims) == array.shape
