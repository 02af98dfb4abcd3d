"""The text form, and the places where xDSL alone would give a wrong answer silently."""

import re

import numpy as np
import pytest
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

import opc
from opc.dialect.context import new_context
from opc.dialect.parser import SourceParser


def function(body, inputs="%x: f32[n,3]"):
    return f"opc.func @main({inputs}) {{\n{body}\n}}\n"


def constant_module(array):
    g = opc.Graph()
    g.output("y", g.constant(array))
    return g.build()


@pytest.mark.parametrize(
    "array",
    [
        np.array([16777216.0, 123456789.0, -np.inf, np.nan, 1e-45], np.float32),
        np.array([0.0, -0.0], np.float32),
        np.array([[0.1, 65504, 6e-8]], np.float16),
        np.array([0.1, 1e300, 5e-324]),
        np.array([0.1, -3e38]).astype(opc.DType.bf16),
        np.array([2**64 - 1, 0, 2**63 + 1], np.uint64),
        np.array(-(2**63)),
        np.zeros((2, 0), np.int8),
        np.array([True, False]),
    ],
    ids=str,
)
def test_constants_survive_print_and_parse_bit_for_bit(array, target):
    result = opc.compile(opc.parse(str(constant_module(array))), target)()
    assert (result.dtype, result.shape, result.tobytes()) == (array.dtype, array.shape, array.tobytes())


def test_true_is_one_value_whatever_its_byte(target):
    odd = np.array([255, 0, 1], np.uint8).view(bool)
    assert str(constant_module(odd)) == str(constant_module(np.array([True, False, True])))
    same = opc.jit(lambda a, b: a == b, target=target)(odd, np.array([True, False, True]))
    assert same.tolist() == [True] * 3


def test_zeros_of_different_sign_are_not_merged(target):
    results = opc.jit(lambda x: (x * 0.0, x * -0.0, -x * 0.0 + 0.0), target=target)(np.ones(2, np.float32))
    assert [np.signbit(r).tolist() for r in results] == [[False] * 2, [True] * 2, [False] * 2]


def test_a_comparison_has_its_operands_shape():
    assert str(opc.parse(function("%y = opc.less(%x, 0)\nopc.return %y")).outputs["out0"]) == "bool[n,3]"


def test_weights_of_two_modules_do_not_mix():
    arrays = [np.arange(2000.0) * k for k in (1, 2)]
    modules = [constant_module(array) for array in arrays]
    assert all(len(str(module)) < 400 for module in modules)
    for module, array in zip([opc.parse(str(module)) for module in modules], arrays):
        np.testing.assert_array_equal(opc.compile(module, "interp")(), array)


def test_a_dynamic_builtin_size_is_a_symbol_and_not_a_number():
    module = opc.parse(function("opc.return %x", "%x: tensor<?x4xf32>"))
    assert isinstance(module.inputs["x"].shape[0], opc.Dim)


@pytest.mark.parametrize(
    "body",
    [
        "%a = opc.exp(%b)\n%b = opc.exp(%a)\nopc.return %b",
        '%a = "opc.exp"(%b) : (!opc.tensor<"f32[n,3]">) -> !opc.tensor<"f32[n,3]">\n'
        "%b = opc.exp(%a) : f32[n,3]\nopc.return %b",
    ],
)
def test_a_use_before_the_definition_is_refused(body):
    with pytest.raises(opc.OpcError, match=r"<text>:2:\d+: error: %b is not defined before this use"):
        opc.parse(function(body))


def test_generic_form_reads_back(capsys):
    module = opc.load("examples/model.mlir")
    Printer(print_generic_format=True).print_op(module._ir)
    assert str(opc.parse(capsys.readouterr().out)) == str(module)


def test_the_verifier_is_the_shape_rule():
    def parse(type):
        text = function(f"%y = opc.expand(%x, shape=[2, -1, 3]) : {type}\nopc.return %y")
        return SourceParser(new_context(), text, "a.mlir").read()

    parse("f32[2,?,3]").verify()
    expand = next(op for op in parse("f32[*]").walk() if op.name == "opc.expand")
    assert list(map(str, expand.inferred_types())) == ["f32[2,n,3]"]
    with pytest.raises(VerifyException, match=r"declared as f32\[3,n,3\], but it is f32\[2,n,3\]"):
        parse("f32[3,n,3]").verify()


def test_an_error_gives_place_caret_op_rule_and_shapes():
    with pytest.raises(opc.VerifyError) as caught:
        opc.parse(function("  %y = opc.expand(%x, shape=[-1, 4])\nopc.return %y"))
    first, source, caret = str(caught.value).splitlines()
    assert first.startswith("<text>:2:8: error: expand: dim 1 of the input is 3")
    assert "f32[n,3]" in first and first.endswith("[broadcast]")
    assert source.index("opc.expand") == caret.index("^")


def test_independent_errors_are_all_reported_without_a_cascade():
    body = "%a = opc.reshape(%x, shape=[-1, -1])\n%b = opc.matmul(%a, %a)\n"
    body += "%c = opc.sum(%x, axes=[5])\nopc.return %b, %c"
    with pytest.raises(opc.VerifyError) as caught:
        opc.parse(function(body))
    assert [(d.op, d.location.line) for d in caught.value.diagnostics] == [("reshape", 2), ("sum", 4)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no model"),
        ("opc.func @main(%x: f32[2]) {", "ends too soon"),
        (function("%y = opc.expnd(%x)\nopc.return %y"), "did you mean 'opc.expand'"),
        (function("%y = opc.exp(%x, axis=1)\nopc.return %y"), "no argument 'axis'"),
        (function("%y = opc.expand(%x)\nopc.return %y"), "'shape' is missing"),
        (function("%y = opc.expand(%x, shape=[k, 3])\nopc.return %y"), "no input or parameter defines k"),
        (function("%y = opc.exp(%x) : f16[n,3]\nopc.return %y"), r"declared as f16\[n,3\]"),
        (function("%y = opc.exp(%x"), "never closed"),
        (function("%y = opc.exp(%x)"), "must end in opc.return"),
        (function("%y = opc.call @main(%x)\nopc.return %y"), "recursive"),
        (function("%y = opc.call @f(%x)\nopc.return %y"), "no function @f"),
        (function("%y = opc.constant([1, [2]])\nopc.return %y"), "do not make a tensor"),
        (function("%y = opc.constant([300], dtype=u8)\nopc.return %y"), "300"),
        (function("opc.return %x", "%x: f32[a*b]"), "no input determines a"),
        (function("opc.return %x", "%x: i32 = 1.5"), "cannot hold 1.5"),
        (f"module attributes {{opc.version = 2}} {{ {function('opc.return %x')} }}", "format version 2"),
        ("module {" * 2000, "nested too deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_text(text, message):
    with pytest.raises(opc.OpcError, match=message):
        opc.parse(text)


def test_damaged_text_never_gives_another_kind_of_error():
    text = str(opc.load("examples/model.mlir"))
    rng, refused = np.random.default_rng(0), 0
    for _ in range(400):
        start = int(rng.integers(len(text)))
        noise = rng.choice(["", "?", "-1", '"', "%x", "[", ")", ",", "none", "1e999", "opc.return", "{", "*"])
        try:
            opc.compile(opc.parse(text[:start] + noise + text[start + int(rng.integers(6)) :]), "interp")
        except opc.OpcError:
            refused += 1
    assert 200 < refused < 400


def test_a_declared_size_becomes_a_guard(target):
    run = opc.compile(opc.parse(function("%y = opc.exp(%x) : f32[2,3]\nopc.return %y")), target)
    assert run(np.zeros((2, 3), np.float32)).shape == (2, 3)
    with pytest.raises(opc.VerifyError, match=r"declared as f32\[2,3\].*n = 5"):
        run(np.zeros((5, 3), np.float32))


def test_a_callee_takes_its_sizes_from_each_call(target):
    text = """
    opc.func @twice(%v: f32[k]) -> f32[2*k] {
      %w = opc.tile(%v, repeats=[2])
      %r = opc.reshape(%w, shape=[2*k])
      opc.return %r
    }
    opc.func @forward(%x: f32[n]) {
      %a = opc.call @twice(%x)
      %b = opc.call @twice(%a) : f32[4*n]
      opc.return %b
    }"""
    x = np.arange(3, dtype=np.float32)
    np.testing.assert_array_equal(opc.compile(opc.parse(text), target)(x), np.tile(x, 4))


def test_an_operand_after_a_named_argument_reads_back():
    g = opc.Graph()
    shape, value = g.input("shape", "i64[2]"), g.input("value", "f32[]")
    g.output("a", g.full(shape, value))
    g.output("b", g.full(shape, 2.0, dtype="f32"))
    a, b = opc.compile(opc.parse(str(g.build())), "interp")(np.array([1, 2]), np.float32(7))
    assert (a.tolist(), b.tolist()) == ([[7, 7]], [[2, 2]])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("  %y", "\u00a0\u00a0%y", "U.00A0 NO-BREAK SPACE"),
        ("[n]", "[n\u200b]", "U.200B ZERO WIDTH SPACE"),
        ("%x)", "%x\u200b)", "u200b"),
        ("opc.func", "# a comment\nopc.func", "^[^{]*$"),
        ("opc.func", "builtin.module attributes {opc.version = 7 : i64} { ~ opc.func", "format version 7"),
    ],
)
def test_a_syntax_error_names_its_cause(old, new, message):
    text = "opc.func @main(%x: f32[n]) {\n  %y = opc.negative(%x)\n  opc.return %y\n}\n"
    with pytest.raises(opc.OpcError) as error:
        opc.parse(text.replace(old, new))
    assert re.search(message, error.value.diagnostics[0].message)


def test_too_many_ops_are_refused_before_parsing():
    with pytest.raises(opc.UnsupportedError, match="more than 1,000,000 ops"):
        opc.parse("opc.func @main(~" + "%v = opc.sin(%v)\n" * 1_000_001)


def test_a_nan_keeps_its_sign():
    def signs(x):
        nans = np.nan, -np.nan, np.float32([np.nan, np.nan]), -np.float32([np.nan, np.nan])
        return [x.__array_namespace__().copysign(x, nan) for nan in nans]

    run = opc.compile(opc.parse(str(opc.trace(signs, "f32[2]"))), "interp")
    np.testing.assert_array_equal(run(np.ones(2, np.float32)), [[1, 1], [-1, -1]] * 2)
