"""Describing functions and kernels as Ascend operators."""

import re
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import opc
from opc.api.module import graph_of, model_of
from opc.targets.ascendc.steps import Steps
from opc.targets.ascendc.target import AscendC
from opc.targets.operators import ShapeRule, describe, operator_names, support_headers, variants
from opc.targets.operators.names import distinct_identifiers
from tests.targets.aicpu.models import LOGSPACE, ROOT, STABLEHLO, assert_gives_jax_results, needs_compiler


def operator_of(module, dtypes=()):
    source = graph_of(module)
    return describe(module.name, source, variants(source, dtypes))


@pytest.mark.parametrize(
    ("title", "symbol", "names"),
    [
        ("logspace", "LogSpace", ("LogSpace", "log_space")),
        ("other", "LogSpace", ("Other", "other")),
        ("HTTPServer-2", "main", ("HttpServer2", "http_server2")),
        ("operator", "main", ("CustomOperator", "custom_operator")),
        ("3d conv", "main", ("Op3dConv", "op3d_conv")),
        ("模型", "main", ("Model", "model")),
    ],
)
def test_operator_names(title, symbol, names):
    assert operator_names(title, symbol) == names


@given(st.lists(st.text("aAbint_1 é/", max_size=6), max_size=8))
def test_any_names_become_distinct_identifiers(names):
    identifiers = distinct_identifiers(names)
    assert len({name.replace("_", "") for name in identifiers}) == len(names)
    assert all(re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name) and name != "int" for name in identifiers)
    for title in names:
        camel, snake = operator_names(title)
        assert re.sub(r"(?<=.)(?=[A-Z])", "_", camel).lower() == snake
        assert operator_names(snake) == (camel, snake)


def test_variants_retype_the_inputs_that_share_the_leading_type():
    g = opc.Graph()
    mask, x = g.input("mask", "bool[n]"), g.input("x", "f32[n]")
    g.output("y", g.where(mask, x + np.float32([1]), x))
    forms = operator_of(g.build(), ["f16", "f32", "f16"]).forms
    assert list(map(str, forms)) == ["(bool, f16) -> (f16)", "(bool, f32) -> (f32)"]


@pytest.mark.parametrize(
    ("body", "dtypes", "message"),
    [
        ("(%x: f32[*]) { %y = opc.cumsum(%x)\n opc.return %y }", [], "not known until the call"),
        ("(%x: i32[4]) { %y = opc.bitwise_invert(%x)\n opc.return %y }", ["f32"], "with inputs of f32"),
        ("(%x: f32[4]) { opc.return }", [], "needs a result"),
        ("(%n: i64 = 1) { opc.return %n }", ["f32"], "no input that could take"),
        ("(%x: f32[4]) { opc.return %x }", ["f33"], "not an element type"),
    ],
)
def test_what_cannot_be_an_operator(body, dtypes, message):
    with pytest.raises(opc.OpcError, match=message):
        operator_of(opc.parse(f"opc.func @main{body}"), dtypes)


@needs_compiler
def test_the_shape_rule_passes_unknown_dims_on(tmp_path):
    g = opc.Graph("joined")
    a, b, c = g.input("a", "f32[n,k]"), g.input("b", "f32[n,2*m+1]"), g.input("c", "f32[j,4]")
    g.output("y", g.concat([a, b], axis=1))
    g.output("z", g.matmul(a, c))
    rule = ShapeRule(operator_of(g.build()))
    calls = {
        "{{3, 2}}, {{3, 5}}, {{2, 4}}": "3 7 3 4",
        "{{-1, 2}}, {{3, -1}}, {{-1, -1}}": "3 -1 3 4",
        "{{-2}}, {{-2}}, {{-2}}": "-1 -1 -1 4",
        "{{0, 0}}, {{0, 1}}, {{0, 4}}": "0 1 0 4",
        "{{3, -1}}, {{4, -1}}, {{-1, 4}}": "dim 0 of input 'b' must be n",
        "{{3, 2}}, {{3, 4}}, {{2, 4}}": r"dim 1 of input 'b' must be 2\*m\+1",
        "{{-1, 2}}, {{-1, -1}}, {{3, 4}}": "matmul: .*",
        "{{3, -3}}, {{3, 5}}, {{2, 4}}": "input 'a' must have rank 2",
    }
    source = """
        #include <stdio.h>
        void show(std::vector<opc::Operand> inputs) {
          joined_rule::Sizes sizes;
          opc::Operand out[2];
          if (const char* problem = joined_rule::infer_shapes(inputs.data(), {}, sizes, out)) puts(problem);
          else printf("%ld %ld %ld %ld\\n", out[0].dims[0], out[0].dims[1], out[1].dims[0], out[1].dims[1]);
        }
    """
    source += f"int main() {{ {''.join(f'show({{{call}}});' for call in calls)} }}"
    (tmp_path / "opc").mkdir()
    for name, data in (support_headers() | {"main.cc": (rule.header + source).encode()}).items():
        (tmp_path / name).write_bytes(data)
    subprocess.run(["c++", "-std=c++17", "-w", "main.cc"], cwd=tmp_path, check=True)
    lines = subprocess.check_output([tmp_path / "a.out"], text=True).splitlines()
    for line, expected in zip(lines, calls.values(), strict=True):
        assert re.fullmatch(expected, line)


def in_steps(module, dtypes=()):
    """Runs each kernel's operator on the interpreter, with only what a framework would hand it."""
    steps = Steps(AscendC(dtypes), model_of(module))

    def launch(operator, arrays, attributes):
        step = next(step for step in steps.steps if step.operator is operator)
        named = {port.source: array for port, array in zip(operator.inputs, arrays, strict=True)}
        named |= {a.source: np.array(attributes[a.name], a.dtype.dtype) for a in operator.attributes}
        return step.interpret(operator.form_of(named), named)

    def run(*arrays):
        results = steps.select(dict(zip(steps.signature.inputs, arrays)), launch)(arrays)
        return results[0] if len(results) == 1 else results

    return steps, run


@pytest.mark.parametrize("path", STABLEHLO, ids=lambda path: path.stem)
def test_kernels_work_as_operators_of_their_own(path):
    assert_gives_jax_results(in_steps(opc.load(path), ["f32", "f16"])[1], path)


def test_parameters_stay_attributes_of_the_kernels():
    steps, run = in_steps(opc.load(ROOT / "examples" / "model.mlir"))
    assert [a.name for a in steps.steps[0].operator.attributes] == ["steps", "base"]
    x = np.float32([[1], [2]])
    waves = np.exp(3 * np.sin(x * np.logspace(-1, 1, 5, base=2)))
    result = run(x, np.float32(3), np.array(5), np.array(2, "f4"))
    np.testing.assert_allclose(result, waves / waves.sum(1, keepdims=True), rtol=1e-5)
    with pytest.raises(opc.VerifyError, match="steps = -5"):
        run(x, np.float32(3), np.array(-5), np.array(2, "f4"))


def test_a_single_kernel_keeps_the_operators_name_and_attributes():
    (step,) = in_steps(opc.load(LOGSPACE))[0].steps
    assert (step.operator.name, len(step.operator.forms)) == ("OpcLogSpace", 4)
    assert [a.name for a in step.operator.attributes] == ["steps", "base", "dtype"]
