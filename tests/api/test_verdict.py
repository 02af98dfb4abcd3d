"""What `verify` concludes from a model's guards, and how it shows them."""

import json
import warnings

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

import opc
from opc.cli.main import main
from opc.shapes.grammar import parse_dim


def requiring(*conditions, type="f32[n,m]"):
    g = opc.Graph()
    g.output("y", -g.input("x", type))
    for condition in conditions:
        g.require(parse_dim(condition), "it must hold")
    return g.build()


def graph(text):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> g {text}')


PINNED = graph("(float[batch,4,8] x) => (float[?,32] y) <int64[2] s = {1,32}> { y = Reshape(x, s) }")


@pytest.mark.parametrize(
    "conditions",
    [
        ("n==3", "n==5"),
        ("n>=8", "4>=n"),
        ("n%2==0", "n%4==1"),
        ("n==m", "n==m+1"),
        ("n>m", "m>n"),
        ("n*m==7", "n%2==0"),
        ("n==1 or n==4", "n==m", "m%3==0"),
        ("(n+1)//2==3", "n>=7"),
    ],
)
def test_guards_that_no_input_meets_are_an_error(conditions):
    module = requiring("m!=77", *conditions)
    report = opc.verify(module)
    assert (report.verdict, [d.code for d in report.diagnostics]) == ("invalid", ["unsatisfiable"])
    assert "77" not in report.diagnostics[0].message
    with pytest.raises(opc.VerifyError, match="no input can run"):
        opc.compile(module, "interp")


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        (["n==1"], ["dim n is dynamic, but it can only be 1:"]),
        (["n==1 or n==12"], ["can only be 1 or 12:"]),
        (["n*m==12*m"], ["dim n is dynamic, but it can only be 12:"]),
        (["(n+1)//2==4", "m==n"], ["dim m is dynamic, but it can only be 7 or 8:", "dim n"]),
        (["3*n==5*n"], ["only inputs with no elements"]),
        (["512>=n"], []),
        (["3>=n"], []),
        (["n*m==12"], []),
        (["n%1000==17", "m==2*n"], []),
    ],
)
def test_a_dim_with_one_or_two_sizes_is_a_warning(conditions, expected):
    report, strict = (opc.verify(requiring(*conditions), strict=strict) for strict in (False, True))
    assert report.ok and strict.ok == (not expected) and strict.verdict == "valid"
    for diagnostic, words in zip(report.diagnostics, expected, strict=True):
        assert diagnostic.severity == "warning" and words in diagnostic.message and words in str(report)


def test_implied_guards_are_left_out():
    module = requiring("n>=3", "(n+1)//2>=2", "n%2==0", "m*m!=0 or m==0", "n%4==0", "n+m>=1")
    assert [str(guard) for guard in opc.verify(module).guards] == ["n>=3", "n%4==0"]


def test_an_unnamed_dim_is_shown_by_its_input_and_axis():
    g = opc.Graph()
    x, y = g.input("x", "f32[?,2]"), g.input("y", "f32[3,?]")
    g.output("z", g.concat([g.concat([x, x], 0), g.transpose(y)], 1))
    report = opc.verify(module := g.build())
    assert [str(guard) for guard in report.guards] == ["2*x.shape[0]==y.shape[1]"]
    assert "?" not in report.guards[0].message and str(report.types["x"]) == "f32[?,2]"
    assert opc.TensorType.parse(str(report.types["z"])) == report.types["z"]
    with pytest.raises(opc.VerifyError, match=r"x.shape\[0\] = 1"):
        opc.compile(module, "interp")(np.ones((1, 2), np.float32), np.ones((3, 3), np.float32))


@pytest.mark.parametrize(
    ("nodes", "verdict"),
    [
        ("y = Relu(x)", "valid"),
        ("y = TfIdfVectorizer(x)", "unsupported"),
        ("y = Relu(x) a = TfIdfVectorizer(x) b = MatMul(x, w)", "invalid"),
    ],
)
def test_what_opc_lacks_is_told_from_what_is_wrong(nodes, verdict, tmp_path):
    onnx.save(graph(f"(float[3,3] x, float[4,4] w) => (float[] y) {{ {nodes} }}"), tmp_path / "m.onnx")
    text, data = (
        CliRunner().invoke(main, ["verify", str(tmp_path / "m.onnx"), *more]) for more in ([], ["--json"])
    )
    assert json.loads(data.stdout)["verdict"] == verdict and text.exit_code == (verdict != "valid")
    assert f"m.onnx: {verdict.replace('valid', 'ok', verdict == 'valid')}" in text.output


@pytest.mark.parametrize(
    "command",
    ["verify", "compile -t interp", "run -t interp", "opt", "explain", "bench -t interp --seconds 0"],
)
def test_every_command_shows_a_warning_once(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(PINNED, "m.onnx")
    with warnings.catch_warnings(action="always"):
        done = CliRunner().invoke(main, [*command.split(), "m.onnx"])
    assert done.exit_code == 0 and done.stderr.count("[pinned-dim]") == 1


def test_strict_fails_on_a_warning_and_compile_shows_it(tmp_path):
    onnx.save(PINNED, tmp_path / "m.onnx")
    done = CliRunner().invoke(main, ["verify", str(tmp_path / "m.onnx"), "--strict", "--json"])
    assert done.exit_code == 1 and not json.loads(done.stdout)["ok"]
    with pytest.warns(opc.OpcWarning, match="dim batch is dynamic"):
        opc.compile(PINNED, "interp")
