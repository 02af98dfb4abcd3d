"""Hand-written text: literals, forms that JAX does not print, and errors with their places."""

import re

import jax
import numpy as np
import pytest
from jax import lax

from opc.errors import ParseError, UnsupportedError, VerifyError
from tests.frontends.stablehlo_oracle import assert_same, lowered, read, runner, sample


def constant_text(literal, type):
    return f"""func.func @main() -> tensor<{type}> {{
      %c = stablehlo.constant {literal} : tensor<{type}>
      return %c : tensor<{type}>
    }}"""


def constant(literal, type):
    return runner(constant_text(f"dense<{literal}>", type))()[0]


def one_op(op, result="tensor<2x3xf32>"):
    """The op stands at 2:8."""
    arguments = "%x: tensor<2x3xf32>, %v: tensor<3xf32>, %s: tensor<f32>, %i: tensor<2x1xi32>"
    return f"func.func @main({arguments}) -> {result} {{\n  %0 = {op}\n  return %0 : {result}\n}}"


@pytest.mark.parametrize(
    ("literal", "type", "bits"),
    [
        ("0xFF800000", "f32", [0xFF800000]),
        ("[0x7FC00001, 16777216.0, 0x4CEB79A3]", "3xf32", [0x7FC00001, 0x4B800000, 0x4CEB79A3]),
        ("[0xFC00, 6.550400e+04]", "2xf16", [0xFC00, 0x7BFF]),
        ("[0x7F80, -1.5]", "2xbf16", [0x7F80, 0xBFC0]),
        ("0x7FF0000000000000", "2xf64", [0x7FF0000000000000] * 2),
        ("[0.0, -0.0]", "2xf32", [0, 0x80000000]),
        ("-0.000000e+00", "2xf32", [0x80000000] * 2),
        ("1.401300e-45", "f32", [1]),
        ('"0x0000803F00000080"', "2xf32", [0x3F800000, 0x80000000]),
        ('"0x0000803F"', "2xf32", [0x3F800000] * 2),
        ("[[-128], [255], [0x7F]]", "3x1xi8", [0x80, 0xFF, 0x7F]),
        ("18446744073709551615", "ui64", [2**64 - 1]),
        ("[-9223372036854775808, 9007199254740993]", "2xi64", [2**63, 2**53 + 1]),
        ("", "0x3xf32", []),
    ],
)
def test_literals_are_exact(literal, type, bits):
    array = constant(literal, type)
    assert array.reshape(-1).view(f"u{array.itemsize}").tolist() == bits


@pytest.mark.parametrize(
    "literal",
    ["[true, false, false, true, false, false, false, false, true]", '"0xFF00000100000000FF"', '"0x0901"'],
)
def test_true_is_one_in_every_spelling(literal):
    assert constant(literal, "9xi1").view(np.uint8).tolist() == [1, 0, 0, 1, 0, 0, 0, 0, 1]


def test_a_splat_is_not_expanded():
    function = read(constant_text("dense<1.5>", "1000000x1000000xf32"), "m.mlir").function
    assert [op.name for op in function.block.ops] == ["opc.full", "opc.return"]


@pytest.mark.parametrize(
    ("literal", "type", "message"),
    [
        ("[70000.0]", "1xf16", "70000.0 is out of range for f16"),
        ("256", "i8", "256 is out of range for i8"),
        ("-1", "ui32", "-1 is out of range for u32"),
        ("0x1FFFF", "f16", "0x1FFFF is out of range"),
        ("1.5", "i32", "1.5 is not a value of i32"),
        ("[1, 2]", "3xi32", "it has 2 elements, and needs 3"),
        ("[1, 2, 3, 4]", "2x2xi32", "brackets do not follow the shape"),
        ('"0x0000"', "2xf32", "it has 2 bytes, and needs 8"),
        ("1.0", "?xf32", "needs a fixed shape"),
    ],
)
def test_bad_literals(literal, type, message):
    with pytest.raises(ParseError, match=f"m.mlir:2:31: .*{message}"):
        read(constant_text(f"dense<{literal}>", type), "m.mlir")


def test_resources_are_refused_every_time():
    blob = '\n{-#\n dialect_resources: { builtin: { w: "0x040000000000803F" } }\n#-}\n'
    for _ in range(2):
        with pytest.raises(UnsupportedError, match="m.mlir:2:31: .*in a resource blob"):
            read(constant_text("dense_resource<w>", "1xf32") + blob, "m.mlir")
    with pytest.raises(UnsupportedError, match="were left out of the text"):
        read(constant_text("dense_resource<__elided__>", "1xf32"), "m.mlir")


def test_a_comparison_keeps_the_shape():
    compare = "stablehlo.compare LT, %x, %x : (tensor<2x3xf32>, tensor<2x3xf32>) -> {}"
    mask = "tensor<2x3xi1>"
    assert str(read(one_op(compare.format(mask), mask), "m.mlir").types["0"]) == "bool[2,3]"
    with pytest.raises(VerifyError, match=re.escape("declared as bool[], but it is bool[2,3]")):
        read(one_op(compare.format("i1"), "i1"), "m.mlir")
    with pytest.raises(UnsupportedError, match="m.mlir:2:8: .*arith.cmpf"):
        read(one_op("arith.cmpf olt, %x, %x : tensor<2x3xf32>", mask), "m.mlir")


def test_unnamed_dims_are_symbols_with_guards():
    text = """func.func @add(%a: tensor<?x4xf32>, %b: tensor<?x4xf32>) -> tensor<?x4xf32> {
      %0 = stablehlo.add %a, %b : tensor<?x4xf32>
      return %0 : tensor<?x4xf32>
    }"""
    assert str(read(text, "m.mlir").types["a"]) == "f32[?,4]"
    run, x = runner(text), sample(3, 4)
    assert_same(run(x, x), [x + x])
    with pytest.raises(VerifyError, match="must agree"):
        run(x, x[:1])
    with pytest.raises(ParseError, match="m.mlir:1:"):
        read(text.replace("?", "-1"), "m.mlir")


def test_opc_ops_in_a_builtin_function():
    text = """\ufeff// A model by hand.
    func.func private @twice(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
      %y = stablehlo.add %x, %x : tensor<2x3xf32>
      func.return %y : tensor<2x3xf32>
    }
    func.func @model(%x: tensor<2x1xf32>) -> tensor<2x3xf32> {
      %wide = opc.expand(%x, shape=[-1, 3]) : tensor<2x3xf32>
      %sum = func.call @twice(%wide) : (tensor<2x3xf32>) -> tensor<2x3xf32>
      %y = opc.tanh(%sum)
      %z = "opc.negative"(%y) : (tensor<2x3xf32>) -> tensor<2x3xf32>
      return %z : tensor<2x3xf32>
    }""".replace("\n", "\r\n")
    x = sample(2, 1)
    assert_same(runner(text)(x), [-np.tanh(2 * x).repeat(3, 1)])


def test_forms_that_jax_does_not_print():
    text = """func.func @main(%x: tensor<1x1x5xf32>, %w: tensor<1x1x2xf32>, %m: tensor<3x2xf32>)
        -> (tensor<1x1x4xf32>, tensor<3xf32>, tensor<2xf64>) {
      %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0],
          window = {reverse = [true]}
          : (tensor<1x1x5xf32>, tensor<1x1x2xf32>) -> tensor<1x1x4xf32>
      %v = stablehlo.reshape %w : (tensor<1x1x2xf32>) -> tensor<2xf32>
      %1 = stablehlo.dot %m, %v : (tensor<3x2xf32>, tensor<2xf32>) -> tensor<3xf32>
      %t = "stablehlo.broadcast_in_dim"(%m) {broadcast_dimensions = dense<[1, 0]> : tensor<2xi64>}
          : (tensor<3x2xf32>) -> tensor<2x3xf32>
      %zero = stablehlo.constant dense<0.0> : tensor<f32>
      %2 = stablehlo.reduce(%t init: %zero) across dimensions = [1]
          : (tensor<2x3xf32>, tensor<f32>) -> tensor<2xf64>
        reducer(%a: tensor<f64>, %b: tensor<f64>) {
          %sum = stablehlo.add %b, %a : tensor<f64>
          stablehlo.return %sum : tensor<f64>
        }
      return %0, %1, %2 : tensor<1x1x4xf32>, tensor<3xf32>, tensor<2xf64>
    }"""
    x, w, m = sample(1, 1, 5), sample(1, 1, 2), sample(3, 2)
    wanted = [np.convolve(x[0, 0], w[0, 0], "valid")[None, None], m @ w[0, 0], m.sum(0, np.float64)]
    assert_same(runner(text)(x, w, m), wanted)


X, V, S, INDEX = "tensor<2x3xf32>", "tensor<3xf32>", "tensor<f32>", "tensor<2x1xi32>"
GATHER = "dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], "
GATHER += "start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 4>"


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (f"stablehlo.add %x, %v : ({X}, {V}) -> {X}", "must agree, but are [2,3] and [3]"),
        (f"stablehlo.add %x, %i : ({X}, {INDEX}) -> {X}", "one element type, but have f32 and i32"),
        (f"stablehlo.add %x : {X}", "it takes 2 operands, not 1"),
        (f"stablehlo.and %x, %x : {X}", "it takes integers or bool, not f32"),
        (f"stablehlo.tanh %v : ({V}) -> {X}", "declared as f32[2,3], but it is f32[3]"),
        (f"stablehlo.reshape %v : ({V}) -> {X}", "[3] has 3 elements, which do not fill [2,3]"),
        (f"stablehlo.transpose %x, dims = [0, 0] : ({X}) -> {X}", "distinct axes below rank 2, not [0, 0]"),
        (
            f"stablehlo.broadcast_in_dim %v, dims = [0] : ({V}) -> {X}",
            "is 3, so it must be 1 or the result's 2",
        ),
        (f"stablehlo.slice %x [0:2, 1:4] : ({X}) -> {X}", "1:4 is not a range within dim 1 of size 3"),
        (
            f"stablehlo.concatenate %x, %x, dim = 2 : ({X}, {X}) -> {X}",
            "dimension 2 is out of range for rank 2",
        ),
        (f'"stablehlo.iota"() : () -> {X}', "the attribute iota_dimension is missing"),
        (f"stablehlo.select %x, %x, %x : {X}, {X}", "the predicate must be bool"),
        (f"stablehlo.compare LT, %x, %x, SIGNED : ({X}, {X}) -> {X}", "f32 compares as FLOAT or TOTALORDER"),
        (
            f"stablehlo.dot_general %x, %x, contracting_dims = [1] x [0] : ({X}, {X}) -> {X}",
            "contracting dim 1 of lhs f32[2,3] is 3, but dim 0 of rhs f32[2,3] is 2",
        ),
        (
            "stablehlo.reduce(%x init: %v) applies stablehlo.add across dimensions = [0]"
            f" : ({X}, {V}) -> {X}",
            "an init value must have rank 0",
        ),
        (
            f'"stablehlo.gather"(%x, %i) <{{{GATHER}}}> : ({X}, {INDEX}) -> {X}',
            "a slice of size 4 does not fit in dim 1 of size 3",
        ),
        (f"call @absent(%x) : ({X}) -> {X}", "there is no function @absent"),
        (f"opc.reshape(%x, shape=[n, 3]) : {X}", "no input defines n"),
    ],
)
def test_invalid_ops(op, message):
    with pytest.raises(VerifyError, match=f"^m.mlir:2:8: error: .*{re.escape(message)}"):
        read(one_op(op), "m.mlir")


@pytest.mark.parametrize(
    ("op", "error", "message"),
    [
        (f"stablehlo.abs %0 : {X}", VerifyError, "2:22: error: %0 is not defined before this use"),
        (
            f'"stablehlo.abs"(%1) : ({X}) -> {X}\n  %1 = stablehlo.abs %0 : {X}',
            VerifyError,
            "2:24: .*%1 is not",
        ),
        (f"stablehlo.abs %v : {X}", VerifyError, "2:22: error: %v is used as tensor<2x3xf32>, but it is"),
        (f"stablehlo.abs %x {X}", ParseError, "2:25: error: Expected ':'"),
        (f"stablehlo.slice %x [0, 2] : {X}", ParseError, "2:29: error: Expected ':'"),
        (f'"stablehlo.abs(%x) : ({X}) -> {X}', ParseError, "2:8: error: .*closing string"),
        (f"add %x, %x : {X}", ParseError, "2:3: error: expected an op, but found 'add'"),
        (f"opc.softmx(%x) : {X}", UnsupportedError, "(?s)2:8: .*did you mean 'softmax'"),
    ],
)
def test_errors_point_at_the_cause(op, error, message):
    with pytest.raises(error, match=message):
        read(one_op(op), "m.mlir")


def test_a_wrong_return_and_recursion():
    with pytest.raises(VerifyError, match=r"m.mlir:3:3: .*result 0 of @main is declared as f32\[3\]"):
        read(one_op(f"stablehlo.abs %x : {X}").replace(f"-> {X}", f"-> {V}"), "m.mlir")
    with pytest.raises(UnsupportedError, match="m.mlir:2:8: .*@main is recursive"):
        read(one_op(f"call @main(%x, %v, %s, %i) : ({X}, {V}, {S}, {INDEX}) -> {X}"), "m.mlir")


def test_independent_errors_are_reported_together():
    text = one_op(f"stablehlo.not %x : {X}\n  %1 = stablehlo.abs %0 : {X}\n  %2 = stablehlo.xor %1, %1 : {X}")
    with pytest.raises(VerifyError) as caught:
        read(text, "m.mlir")
    assert [(d.location.line, d.op) for d in caught.value.diagnostics] == [
        (2, "stablehlo.not"),
        (4, "stablehlo.xor"),
    ]


@pytest.mark.parametrize("debug_info", [False, True])
def test_all_unsupported_ops_are_listed(debug_info):
    def program(x):
        looped = lax.while_loop(lambda x: x[0] < 9, lambda x: jax.ffi.ffi_call("inner", x)(x), x)
        return looped, jax.ffi.ffi_call("outer", x)(x), jax.nn.relu(x)

    text = lowered(program, sample(4)).as_text(debug_info=debug_info)
    with pytest.raises(UnsupportedError) as caught:
        read(text, "m.mlir")
    found = caught.value.diagnostics
    assert [d.message for d in found] == [
        f"the custom call @{name} is not supported" for name in ("inner", "outer")
    ]
    for d in found:
        rest = text.split("\n")[d.location.line - 1][d.location.column - 1 :]
        assert rest.lstrip('"').startswith(d.op.removeprefix("func."))
