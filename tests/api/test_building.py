"""Graph, trace, jit, composite, load and verify."""

import ml_dtypes
import numpy as np
import pytest

import opc
import opc.array_api as xp


def test_graph_names_nodes_in_types_and_errors():
    g = opc.Graph("model")
    x = g.input("x", "f16[n,1]")
    g.output("y", g.expand(x, shape=[-1, 16], convention="paddle", name="expand_3"))
    with pytest.raises(
        opc.VerifyError, match=r'test_building.py:\d+:\d+, node "bad": error: expand'
    ) as caught:
        g.expand(x, shape=[-1, 16], convention="onnx", name="bad")
    assert "ONNX writes 1" in caught.value.diagnostics[0].hint
    module = g.build()
    assert {name: str(type) for name, type in module.outputs.items()} == {"y": "f16[n,16]"}
    assert str(opc.verify(module).types["expand_3"]) == "f16[n,16]"
    g.output("z", -x)
    assert (list(module.outputs), list(g.build().outputs)) == (["y"], ["y", "z"])


def test_any_name_survives_a_file(tmp_path, target):
    names = ['a "b"\n*/ $(c)', "输入/0:1", "int", "x_1", "x"]
    g = opc.Graph("../mo del")
    for number, name in enumerate(names):
        g.output(name, g.input(name, 'i32["批 量"]') + number)
    g.build().save(tmp_path / "模 型.mlir")
    module = opc.load(tmp_path / "模 型.mlir")
    assert list(module.inputs) == list(module.outputs) == names
    results = opc.compile(module, target)(**dict.fromkeys(names, np.int32([1, 2])))
    assert [result.tolist() for result in results] == [[1 + k, 2 + k] for k in range(5)]


def test_weights_are_saved_beside_the_text(tmp_path):
    weight = np.random.default_rng(1).standard_normal((50, 50)).astype(opc.DType.bf16)
    opc.trace(lambda x: x * weight, "bf16[]").save(tmp_path / "m.mlir")
    assert (tmp_path / "m.mlir").stat().st_size < 500
    np.testing.assert_array_equal(opc.compile(tmp_path / "m.mlir", "interp")(1), weight)
    text = (tmp_path / "m.mlir").read_text()
    (tmp_path / "other.mlir").write_text(text.replace('"w', '"w0'))
    with pytest.raises(opc.ParseError, match="is missing"):
        opc.load(tmp_path / "other.mlir")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_text_as_people_save_it(tmp_path, encoding):
    with open("examples/model.mlir") as file:
        text = file.read().replace("\n", "\r\n").replace("  ", "\t").replace("@main", "@forward")
    (tmp_path / "MODEL").write_bytes(text.encode(encoding))
    assert str(opc.load(tmp_path / "MODEL")) == str(opc.load("examples/model.mlir")).replace(
        "@main", "@forward"
    )


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"ML\xefR\x01", "bytecode"),
        (b"version https://git-lfs", "LFS"),
        (b"\x80\x81\x82", "not UTF-8"),
        (None, "No such file"),
    ],
)
def test_verify_reports_a_bad_file_without_raising(tmp_path, data, cause):
    if data:
        (tmp_path / "m.mlir").write_bytes(data)
    report = opc.verify(tmp_path / "m.mlir")
    assert not report.ok and cause in report.diagnostics[0].message


def test_verify_lists_guards_and_passes_unknown_types_on():
    report = opc.verify(opc.trace(lambda x, w: x @ w, "f32[n,k]", "f32[4,2]"))
    assert report.ok and list(map(str, report.guards)) == ["k==4"]
    module = opc.trace(lambda x: xp.softmax(xp.exp(x) + 1), "f32[*]")
    assert module.outputs["out0"].shape is None
    np.testing.assert_allclose(opc.compile(module, "interp")(np.zeros((2, 4), "f")), np.full((2, 4), 0.25))


def test_jit_takes_nested_arguments_and_constants(target):
    traces = []

    @opc.jit(target=target)
    def layer(weights, x, *, scale=1):
        traces.append(scale)
        return {"y": (x @ weights["w"] + weights["b"][0]) * scale, "both": [x, None]}

    weights, x = {"w": np.eye(2), "b": [np.ones(2)]}, np.arange(4.0).reshape(2, 2)
    for scale in (2, 2, 3):
        result = layer(weights, x, scale=scale)
        np.testing.assert_array_equal(result["y"], (x + 1) * scale)
    assert traces == [2, 3] and result["both"][1] is None
    assert opc.jit(lambda x: layer(weights, x)["y"], target=target)(x).tolist() == (x + 1).tolist()


def test_jit_tells_equal_constants_of_different_types_apart():
    f, x = opc.jit(lambda x, c: x + c, target="interp"), np.int32([1])
    assert [f(x, c).dtype for c in (1, 1.0)] == [np.int32, np.float64]


@pytest.mark.parametrize("function", [np.exp, np.sum, lambda x: x.sum(), lambda x: np.maximum(x, 0)])
def test_numpy_habits_are_pointed_to_the_array_api(function):
    with pytest.raises((TypeError, AttributeError), match="opc.array_api"):
        opc.trace(function, "f32[3]")


@pytest.mark.parametrize("left", [np.float32([1, 2, 3]), np.float32(2), ml_dtypes.bfloat16(2)], ids=repr)
def test_numpy_on_the_left_leaves_the_operator_to_the_trace(left):
    def function(x):
        return left - x, left < x, left == x, left**x

    x = np.float32([3, 2, 1])
    for found, expected in zip(opc.jit(function, target="interp")(x), function(x), strict=True):
        np.testing.assert_array_equal(found, expected)


def test_a_traced_value_cannot_steer_python():
    with pytest.raises(opc.VerifyError, match="not known until the call"):
        opc.trace(lambda x: x if x[0] > 0 else -x, "f32[2]")


@opc.composite
def root_mean_norm(x, gain, *, epsilon=1e-6):
    """Scales each row to a root mean square of 1."""
    return x * xp.rsqrt(xp.mean(x * x, axis=-1, keepdims=True) + epsilon) * gain


def test_an_op_defined_outside_the_package_goes_through_every_stage(target):
    assert str(opc.infer("root_mean_norm", "f32[n,8]", "f32[8]")[0]) == "f32[n,8]"
    with pytest.raises(opc.VerifyError, match="root_mean_norm: .*do not broadcast"):
        opc.infer("root_mean_norm", "f32[n,8]", "f32[7]")
    text = str(opc.trace(lambda x, gain: root_mean_norm(x, gain, epsilon=0.5), "f32[n,8]", "f32[8]"))
    assert "opc.root_mean_norm(%x, %gain, epsilon=0.5)" in text
    x, gain = np.arange(24, dtype="f").reshape(3, 8), np.full(8, 2, "f")
    expected = x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.5) * gain
    np.testing.assert_allclose(opc.compile(opc.parse(text), target)(x, gain), expected, rtol=1e-5)


def test_a_long_chain_and_a_wide_concat(target):
    def program(x, np=xp):
        for k in range(300):
            x = np.maximum(x[::-1] + k, x) if k % 10 == 0 else x - 1
        return np.concat([x[k % 5 :] + k for k in range(40)])

    x = np.arange(9)
    np.testing.assert_array_equal(opc.jit(program, target=target)(x), program(x, np))


def test_a_dim_works_as_a_python_integer_does():
    def uses(x):
        n = x.shape[0]
        return x[: divmod(n, 2)[0]] * abs(n - 5), n < x, n >= x

    run = opc.compile(opc.trace(uses, "i64[n]"), "interp")
    for x in (np.arange(n) * 2 for n in (0, 3, 8)):
        for result, expected in zip(run(x), uses(x), strict=True):
            np.testing.assert_array_equal(result, expected, strict=True)


def test_mistakes_are_named():
    with pytest.raises(AttributeError, match="did you mean 'expand'"):
        opc.Graph().expnd()
    with pytest.raises(opc.UnsupportedError, match="there is no target None"):
        opc.compile(opc.trace(abs, "f32[]"), None)
    with pytest.raises(opc.VerifyError, match="i32 needs a whole slope"):
        opc.infer("leaky_relu", "i32[2]")
