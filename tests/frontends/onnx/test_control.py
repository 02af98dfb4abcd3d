"""Branches, loops, sequences, recurrent layers and sizes that depend on data, against onnxruntime."""

import numpy as np
import pytest

import opc
from tests.frontends.onnx.models import assert_same, feeds, ints, model, oracle

CONSTANTS = """
    zero = Constant <value_int = 0> ()
        one = Constant <value_int = 1> ()  level = Constant <value_float = 0.0> ()
    yes = Constant <value = bool {1}> ()  first = Constant <value_ints = [0]> ()
    sizes = Shape(x)  rows = Gather(sizes, zero)
    total = ReduceSum <keepdims = 0> (x)  positive = Greater(total, level)
"""
ROW = "row = Gather(x, i)"
PREFIX = "end = Add(i, one)  ends = Unsqueeze(end, first)  part = Slice(x, first, ends)"


def loop(header, carries, body, results):
    return f"Loop({header}) <body = b (int64 i, bool go, {carries}) => (bool on, {results}) {{ {body} }}>"


def branch(then, otherwise):
    return (
        f"If(positive) <then_branch = t () => (a) {{ {then} }}, else_branch = e () => (b) {{ {otherwise} }}>"
    )


def grown(body, made):
    body = f"{body}  on = Identity(go)  more = SequenceInsert(list, {made})"
    return f"none = SequenceEmpty()  s = {loop('rows, yes, none', 'list', body, 'more')}\n"


PROGRAMS = {
    "sizes differ": f"y = {branch('a = Concat <axis = 0> (x, x)', 'b = Neg(x)')}",
    "ranks differ": f"y = {branch('a = Identity(x)', 'b = Identity(total)')}",
    "a length from data is scaled": """
        kept = Greater(x, level)  at = NonZero(kept)  places = Cast <to = 1> (at)
        scales = Constant <value_floats = [1.0, 1.7]> ()
        y = Resize <mode = "linear"> (places, "", scales)""",
    "counted": "h = Gather(x, zero)  last, y = "
    + loop("rows, yes, h", "c", f"{ROW}  on = Identity(go)  d = Add(c, row)  o = Tanh(d)", "d, o"),
    "counted if": "y = " + loop("rows, positive, x", "c", "on = Identity(go)  d = Add(c, c)", "d"),
    "until": "h = Abs(total)  last, y = "
    + loop(
        '"", yes, h',
        "c",
        "d = Add(c, c)  most = Constant <value_float = 50.0> ()  on = Less(d, most)  o = Mul(x, d)",
        "d, o",
    ),
    "open rank": f"h = {branch('a = Identity(x)', 'b = Identity(total)')}  last, y = "
    + loop("rows, yes, h", "c", "on = Identity(go)  d = Add(c, c)  o = Neg(d)", "d, o"),
    "growing carry": "y = "
    + loop("rows, yes, x", "c", f"{PREFIX}  on = Identity(go)  d = Concat <axis = 0> (c, part)", "d"),
    "sliced rows": "last, y = "
    + loop(
        "rows, yes, x",
        "c",
        f"{PREFIX}  at = Unsqueeze(i, first)  o = Slice(x, at, ends)  on = Identity(go)  d = Neg(c)",
        "d, o",
    ),
    "stacked list": grown(ROW, "row") + "y = ConcatFromSequence <axis = 1, new_axis = 1> (s)",
    "ragged list": grown(f"{PREFIX}  turned = Transpose(part)", "turned")
    + "y = ConcatFromSequence <axis = 1> (s)",
    "edited list": grown(PREFIX, "part")
    + "t = SequenceErase(s, zero)  u = SequenceInsert(t, x, one)  n = SequenceLength(u)  k = Sub(n, one)"
    + " v = SequenceAt(u, k)  w = ConcatFromSequence <axis = 0> (u)  y = Concat <axis = 0> (v, w)",
    "list from a branch": f"s = {branch('a = SequenceConstruct(x, x)', 'b = SplitToSequence(x)')}"
    + " y = ConcatFromSequence <axis = 0> (s)",
    "split and mapped": "t = Transpose(x)  two = Add(one, one)  s = SplitToSequence <axis = 1> (t, two)"
    + " m = SequenceMap(s) <body = f (float[3,?] a) => (float[3,?] b) { b = Softmax(a) }>"
    + " y = ConcatFromSequence <axis = 1> (m)",
    "unbound": "s = SplitToSequence <keepdims = 0> (x)  y = SequenceAt(s, one)",
    "optional": f"o = {branch('a = Optional(x)', 'b = Optional <type: type_proto = float[?,3]> ()')}"
    + " has = OptionalHasElement(o)  y = If(has) <then_branch = p () => (c) { c = OptionalGetElement(o) },"
    + " else_branch = q () => (d) { d = Exp(x) }>",
    "scan": "h = Gather(x, zero)"
    + " last, y = Scan(h, x, x) <num_scan_inputs = 2, scan_input_directions = [1, 0],"
    + " scan_output_axes = [1], scan_output_directions = [1],"
    + " body = b (c, p, q) => (d, o) { o = Mul(c, p)  d = Add(o, q) }>",
    "masks": "m = Greater(x, level)  at = NonZero(m)  t = Transpose(at)  y = GatherND(x, t)",
    "unique rows": "r = Sign(x)"
    + " u, i, j, c = Unique <axis = 0, sorted = 0> (r)  y = Concat <axis = 0> (i, j, c)",
    "computed k": "m = Greater(x, level)  c = Cast <to = 7> (m)  s = ReduceSum(c, first)  k = ReduceMax(s)"
    + f" {ints('flat', 1)} n = Reshape(k, flat)  y, at = TopK <axis = 0> (x, n)",
}


def check(proto, sizes, target="interp", change=lambda arrays: arrays):
    run = opc.compile(proto, target)
    for size in sizes:
        arrays = change(feeds(proto, **size))
        assert_same(run(**arrays), oracle(proto, arrays), 1e-4)


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(name):
    proto = model("float[n,3] x", CONSTANTS + PROGRAMS[name])
    run = opc.compile(proto, "cpp" if name == "edited list" else "interp")
    for x in (feeds(proto, n=2)["x"], -feeds(proto, n=2)["x"], feeds(proto, n=5)["x"]):
        assert_same(run(x), oracle(proto, {"x": x}))


def test_a_counted_loop_is_a_scan():
    text = str(opc.load(model("float[n,3] x", CONSTANTS + PROGRAMS["counted"])))
    assert "opc.scan" in text and "while_loop" not in text


def test_an_error_in_a_region_names_its_node_once():
    body = "on = Identity(go)  [bad] d = MatMul(c, c)"
    report = opc.verify(model("float[2,3] x", f"{CONSTANTS} y = {loop('rows, yes, x', 'c', body, 'd')}"))
    assert [found.location.name for found in report.diagnostics] == ["y/bad"]


@pytest.mark.parametrize(
    ("op", "gates", "attributes"),
    [
        ("LSTM", 4, ""),
        ("LSTM", 4, ", clip = 0.7, input_forget = 1"),
        ("GRU", 3, ", linear_before_reset = 1"),
        ("GRU", 3, ', activations = ["HardSigmoid", "LeakyRelu", "Sigmoid", "Softsign"], clip = 2.0'),
        (
            "RNN",
            1,
            ', activations = ["Affine", "Elu"], activation_alpha = [0.3, 0.9], activation_beta = [0.1, 0.0]',
        ),
    ],
)
def test_recurrent_layers(op, gates, attributes):
    inputs = f"float[t,3,4] x, float[2,{2 * gates},4] w, float[2,{2 * gates},2] r, float[2,{4 * gates}] b"
    inputs += ", int32[3] n, float[2,3,2] h" + ", float[2,3,2] c, float[2,6] p" * (op == "LSTM")
    names, results = (
        ("x, w, r, b, n, h, c, p", "y, yh, yc") if op == "LSTM" else ("x, w, r, b, n, h", "y, yh")
    )
    body = f'{results} = {op} <hidden_size = 2, direction = "bidirectional"{attributes}> ({names})'
    lengths = {"n": np.int32([2, 3, 0])}
    check(model(inputs, body, results), [{"t": 3}, {"t": 5}], change=lambda arrays: arrays | lengths)


@pytest.mark.parametrize(("target", "centred"), [("interp", 1), ("cpp", 0)])
def test_suppression(target, centred):
    body = f"""{ints("most", 6)} overlap = Constant <value_float = 0.2> ()
        least = Constant <value_float = 0.3> ()
        b = Abs(boxes)
        y = NonMaxSuppression <center_point_box = {centred}> (b, scores, most, overlap, least)"""
    proto = model("float[k,n,4] boxes, float[k,3,n] scores", body)
    check(proto, [{"k": 2, "n": 30}, {"k": 1, "n": 1}, {"k": 1, "n": 0}], target)


def test_random_numbers():
    body = """u = RandomUniformLike <low = 2.0, high = 4.0> (x)
        n = RandomNormal <shape = [4000], mean = 1.0, scale = 3.0> ()
        b = Bernoulli(x)
        logits = Constant <value = float[1,2] {0, 1.0986}> ()  m = Multinomial <sample_size = 4000> (logits)
        ratio = Constant <value_float = 0.75> ()  d = Dropout(x, ratio, trains)"""
    run = opc.compile(model("float[k] x, bool trains", body, "u, n, b, m, d"), "interp")
    opc.seed(0)
    x = np.full(4000, 0.25, np.float32)
    u, n, b, m, d = run(x, np.True_)
    assert u.min() >= 2 and u.max() < 4 and set(d) == {0, 1}
    found = [u.mean(), n.mean() / 5, n.std() / 5, b.mean(), m.mean(), d.mean()]
    np.testing.assert_allclose(found, [3, 0.2, 0.6, 0.25, 0.75, 0.25], atol=0.04)
    again = run(x, np.False_)
    assert (again[0] != u).any() and (again[4] == x).all()
