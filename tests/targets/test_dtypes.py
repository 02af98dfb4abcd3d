"""The variants of `dtypes` compute what the function would, had it been written for their type."""

import json

import ml_dtypes
import numpy as np
import pytest
from click.testing import CliRunner

import opc
import opc.array_api as xp
from opc.api.module import graph_of
from opc.cli.main import main
from opc.passes.reference import run_reference
from opc.targets.operators import variants

X = np.float32([300, 1.001, 1e-5, -2])


def variant(module, dtype, *arrays):
    (found,) = variants(graph_of(opc.load(module)), [dtype])
    return run_reference(found.function, dict(zip(found.function.signature.inputs, arrays)))[0]


def widened(m, x):
    wide = m.astype(x, m.float32)
    return m.astype(m.astype(wide * wide, x.dtype) + 1, m.float32)


FUNCTIONS = {
    "cast back": widened,
    "full": lambda m, x: x * m.full_like(x, 1 / 3),
    "epsilon": lambda m, x: x + m.asarray(1e-5, dtype=x.dtype),
    "several": lambda m, x: x * m.asarray([0.1, 0.5, 3, 0.02], dtype=x.dtype),
    "least": lambda m, x: m.where(x > 1, x, m.finfo(x.dtype).min),
    "scale": lambda m, x: x * (1 / 1024),
    "sum": lambda m, x: m.sum(m.astype(x, m.float32) ** 2, dtype=x.dtype),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_trace_in_f16(name):
    module = opc.trace(lambda x: FUNCTIONS[name](xp, x), "f16[4]")
    np.testing.assert_allclose(variant(module, "f32", X), FUNCTIONS[name](np, X), rtol=2e-7, strict=True)


def test_a_trace_in_f32():
    module = opc.trace(lambda x: FUNCTIONS["least"](xp, x), "f32[4]")
    assert variant(module, "f16", X.astype(np.float16)).min() == -65504
    module, x = opc.trace(lambda x: FUNCTIONS["full"](xp, x), "f32[4]"), X.astype(np.float64)
    np.testing.assert_array_equal(variant(module, "f64", x), x * (1 / 3))


def test_an_integer_trace():
    module = opc.trace(lambda x: xp.astype(xp.astype(x, xp.int32) * 3, x.dtype), "i8[n]")
    np.testing.assert_array_equal(variant(module, "i16", np.int16([1000])), np.int16([3000]), strict=True)


@pytest.mark.parametrize(
    ("function", "dtype", "message"),
    [
        (lambda x: x + xp.finfo(x.dtype).eps, "f32", "epsilon of f16"),
        (lambda x: xp.maximum(x, xp.finfo(x.dtype).tiny), "bf16", "smallest normal"),
        (lambda x: xp.clip(x, max=65504.0), "f32", "largest number"),
        (lambda x: x * xp.asarray(1 / 3, dtype=x.dtype), "f32", "has been rounded to f16"),
        (lambda x: xp.astype(xp.astype(x, xp.float32) * 2, x.dtype), "i32", "a cast to f16"),
    ],
)
def test_what_cannot_be_told_is_refused(function, dtype, message):
    with pytest.raises(opc.UnsupportedError, match=message):
        opc.compile(opc.trace(function, "f16[n]"), "aicpu", dtypes=["f16", dtype])


def test_text():
    text = """opc.func @main(%x: f16[n], %gain: TYPE = 0.1) {
      %epsilon = opc.constant(value=[1e-5], dtype=f16)
      %narrow = opc.cast(%gain, dtype=f16)
      %scaled = opc.multiply(%x, %narrow)
      %y = opc.add(%scaled, %epsilon)
      opc.return %y
    }"""
    result = variant(opc.parse(text.replace("TYPE", "f32")), "f32", X, np.array(0.1, np.float32))
    np.testing.assert_array_equal(result, X * np.float32(0.1) + np.float32(1e-5))
    with pytest.raises(opc.UnsupportedError, match="'gain' would be rounded"):
        variant(opc.parse(text.replace("TYPE", "f16")), "f32")


def test_onnx():
    parser = pytest.importorskip("onnx.parser")
    model = parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 19]> g (float16[4] x) => (float16[4] y)
        <float16 epsilon = {{{np.float16(1e-5).view(np.uint16)}}}> {{
          wide = Cast<to=1>(x)
          square = Mul(wide, wide)
          narrow = Cast<to=10>(square)
          y = Add(narrow, epsilon)
        }}""")
    np.testing.assert_array_equal(variant(model, "f32", X), X * X + np.float32(1e-5))


def test_pytorch():
    torch = pytest.importorskip("torch")

    class Gate(torch.nn.Module):
        def forward(self, x):
            gated = (torch.nn.functional.silu(x.float()) * x.float()).to(x.dtype) * 0.1
            return (gated + torch.tensor(1e-5, dtype=x.dtype)).masked_fill(x < 0, torch.finfo(x.dtype).min)

    program = torch.export.export(Gate(), (torch.ones(4, dtype=torch.float16),))
    np.testing.assert_allclose(variant(program, "f32", X), Gate()(torch.tensor(X)), rtol=1e-6)
    norm, small = torch.nn.RMSNorm(4, elementwise_affine=False), torch.tensor(X).double() * 1e-6
    result = variant(torch.export.export(norm, (torch.ones(4),)), "f64", small.numpy())
    np.testing.assert_allclose(result, norm(small), rtol=1e-12)
    result = variant(program, "bf16", X.astype(ml_dtypes.bfloat16)).astype(np.float32)
    np.testing.assert_allclose(result, Gate()(torch.tensor(X).bfloat16()).float(), rtol=1e-2)


def test_an_open_type_can_be_named():
    def square(x):
        return xp.astype(xp.astype(x, xp.float32) ** 2, x.dtype) + xp.full_like(x, 0.1)

    for x in (np.float16([3, 1.001]), X):
        expected = np.square(x.astype(np.float32)).astype(x.dtype) + x.dtype.type(0.1)
        np.testing.assert_array_equal(variant(opc.trace(square, "?[n]"), x.dtype, x), expected, strict=True)


def test_run_takes_every_registered_type(tmp_path, monkeypatch):
    def run(*arguments, status=0):
        result = CliRunner().invoke(main, ["run", *arguments], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    monkeypatch.chdir(tmp_path)
    opc.trace(lambda x, y: x + y, "f16[n]", "f16[n]").save("sum2.mlir")
    opc.compile("sum2.mlir", "ascendc", dtypes="i8,bf16").save("out")
    np.save("x.npy", X.astype(ml_dtypes.bfloat16))
    assert "i8[4]" in run("out", "--check")
    assert "bf16[5]" in run("out", "--input", "x=bf16[5]", "--check")
    assert "bf16[4]" in run("out", "x.npy", "x.npy", "--check")
    assert "not registered for (x: f32)" in run("out", "--input", "x=f32[5]", status=1)
    assert "its file holds bf16[4]" in run("out", "x.npy", "x.npy", "--input", "x=i8[4]", status=1)
    kernel = tmp_path / "out/op_kernel/sum2.cpp"
    kernel.write_text(kernel.read_text().replace("AscendC::Add(", "AscendC::Sub("))
    assert "differs from the reference" in run("out", "--input", "x=bf16[5]", "--check", status=1)


def test_stablehlo():
    text = """func.func @main(%x: tensor<4xf16>) -> tensor<4xf16> {
      %wide = stablehlo.convert %x : (tensor<4xf16>) -> tensor<4xf32>
      %square = stablehlo.multiply %wide, %wide : tensor<4xf32>
      %narrow = stablehlo.convert %square : (tensor<4xf32>) -> tensor<4xf16>
      %epsilon = stablehlo.constant dense<1.001360e-05> : tensor<4xf16>
      %y = stablehlo.add %narrow, %epsilon : tensor<4xf16>
      return %y : tensor<4xf16>
    }"""
    np.testing.assert_array_equal(variant(opc.parse(text), "f32", X), X * X + np.float32(1e-5))


def test_several_outputs_stay_one_operator_in_their_order(tmp_path):
    def add_norm(x, residual):
        total = xp.astype(x, xp.float32) + xp.astype(residual, xp.float32)
        scale = xp.sqrt(xp.mean(total * total, axis=-1, keepdims=True))
        return xp.astype(total / scale, x.dtype), xp.astype(total, x.dtype)

    run = opc.compile(opc.trace(add_norm, "f16[n,4]", "f16[n,4]"), "ascendc", dtypes="f16,f32")
    run.save(tmp_path)
    (prototype,) = json.loads((tmp_path / "add_norm.json").read_text())
    assert [output["name"] for output in prototype["output_desc"]] == ["out0", "out1"]
    for x in (X[None], X[None].astype(np.float16)):
        total = 2 * x.astype(np.float32)
        expected = np.stack([total / np.sqrt(np.mean(total**2)), total]).astype(x.dtype)
        np.testing.assert_allclose(run(x, x), expected, rtol=4 * np.finfo(x.dtype).eps)
