"""The pretty forms of `func`, StableHLO and CHLO ops.

Most pretty forms follow one pattern, and a table gives their keywords the names of the generic form.
Nothing here knows what an op means.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Region, TypeAttribute
from xdsl.parser import Parser, UnresolvedOperand

from opc.dialect.attributes import ArgumentAttr, TypeAttr, tensor_type
from opc.dialect.syntax import peek, take
from opc.frontends.stablehlo.literals import Dense
from opc.frontends.stablehlo.table import RULES
from opc.shapes.types import TensorType

RETURNS = ("func.return", "stablehlo.return")

_KEYWORDS = {
    "stablehlo.broadcast": {"sizes": "broadcast_sizes"},
    "stablehlo.broadcast_in_dim": {"dims": "broadcast_dimensions"},
    "stablehlo.concatenate": {"dim": "dimension"},
    "stablehlo.dynamic_broadcast_in_dim": {"dims": "broadcast_dimensions"},
    "stablehlo.dynamic_iota": {"dim": "iota_dimension"},
    "stablehlo.dynamic_slice": {"sizes": "slice_sizes"},
    "stablehlo.fft": {"type": "fft_type", "length": "fft_length"},
    "stablehlo.get_dimension_size": {"dim": "dimension"},
    "stablehlo.iota": {"dim": "iota_dimension"},
    "stablehlo.pad": {"low": "edge_padding_low", "high": "edge_padding_high", "interior": "interior_padding"},
    "stablehlo.reverse": {"dims": "dimensions"},
    "stablehlo.transpose": {"dims": "permutation"},
}
_WINDOW_KEYWORDS = {
    "stride": "window_strides",
    "pad": "padding",
    "lhs_dilate": "lhs_dilation",
    "rhs_dilate": "rhs_dilation",
    "reverse": "window_reversal",
}
_UNNAMED = {
    "func.call": ("callee",),
    "stablehlo.compare": ("comparison_direction", "compare_type"),
    "stablehlo.composite": ("name",),
    "stablehlo.custom_call": ("call_target_name",),
}
"""The names of the words, strings and symbols that stand without a keyword, in order."""

_ANGLED = re.compile(r"<(?:[^<>]|<[^<>]*>)*>")
_NAMED_LOCATION = re.compile(r'loc\("([^"\\]+)"\)')
_FLOAT_FORMAT = re.compile(r"e(\d{1,9})m(\d{1,9})\b")
_LAYOUTS = re.compile(r"\[[^\]]*\]\s*x\s*\[[^\]]*\]\s*->\s*\[[^\]]*\]")


@dataclass
class Parts:
    """What an op's text holds."""

    name: str
    operands: list[UnresolvedOperand] = field(default_factory=list)
    attributes: dict[str, Attribute] = field(default_factory=dict)
    operand_types: Sequence[Attribute] = ()
    result_types: Sequence[Attribute] = ()
    regions: list[Region] = field(default_factory=list)

    def set(self, name: str, value: object) -> None:
        self.attributes[name] = ArgumentAttr(value)


def _value(parser: Parser) -> Any:
    """What follows a keyword: a number, a word, a list, or the text of something in `<>`."""
    items = parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, lambda: _value(parser))
    if items is not None:
        return items
    if angled := take(parser, _ANGLED):
        return angled[0]
    number = parser.parse_optional_integer()
    return parser.expect(parser.parse_optional_identifier, "expected a value") if number is None else number


def _keyword_value(parser: Parser, parts: Parts, keyword: str) -> None:
    if keyword in ("batching_dims", "contracting_dims"):
        parts.set(f"lhs_{keyword.removesuffix('dims')}dimensions", _value(parser))
        parser.parse_keyword("x")
        parts.set(f"rhs_{keyword.removesuffix('dims')}dimensions", _value(parser))
    elif keyword == "format":
        match = take(parser, _FLOAT_FORMAT) or parser.raise_error("expected a format such as e5m10")
        parts.set("exponent_bits", int(match[1]))
        parts.set("mantissa_bits", int(match[2]))
    else:
        parts.set(_KEYWORDS.get(parts.name, {}).get(keyword, keyword), _value(parser))


def _unnamed(parser: Parser, parts: Parts, word: str) -> None:
    name = next((name for name in _UNNAMED.get(parts.name, ()) if name not in parts.attributes), None)
    parts.set(name or parser.raise_error(f"unexpected {word!r} before this"), word)


def _items(parser: Parser, parts: Parts) -> None:
    """Operands, `keyword = value` and bare words, with commas between them."""

    def item() -> None:
        if operand := parser.parse_optional_unresolved_operand():
            parts.operands.append(operand)
            return
        word = parser.expect(parser.parse_optional_identifier, "expected an operand or a keyword")
        if parser.parse_optional_punctuation("="):
            _keyword_value(parser, parts, word)
        else:
            _unnamed(parser, parts, word)

    if parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, item) is None and not (
        peek(parser, ":") or peek(parser, "{")
    ):
        parser.parse_comma_separated_list(parser.Delimiter.NONE, item)


def _type_list(parser: Parser) -> list[TypeAttribute]:
    listed = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parser.parse_type)
    return (
        parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        if listed is None
        else listed
    )


def _ending(parser: Parser, parts: Parts) -> None:
    """The attributes and the types. Without an arrow, the last type stands for all that are left out."""
    parts.attributes |= parser.parse_optional_attr_dict()
    parser.parse_punctuation(":", " and the types of the op")
    types = _type_list(parser)
    if parser.parse_optional_punctuation("->"):
        parts.operand_types, parts.result_types = types, _type_list(parser)
    else:
        parts.operand_types = (types + types[-1:] * len(parts.operands))[: len(parts.operands)]
        parts.result_types = types if parts.name == "stablehlo.optimization_barrier" else types[-1:]
        if parts.name == "stablehlo.complex":
            result = tensor_type(types[-1])
            parts.operand_types = [TypeAttr(TensorType(result.dtype and result.dtype.real, result.shape))] * 2


def _common_form(parser: Parser, parts: Parts) -> None:
    if symbol := parser.parse_optional_symbol_name():
        _unnamed(parser, parts, symbol.data)
    elif (text := parser.parse_optional_str_literal()) is not None:
        _unnamed(parser, parts, text)
    if parts.name == "stablehlo.optimization_barrier":
        parts.attributes |= parser.parse_optional_attr_dict()
    _items(parser, parts)
    if parts.name.startswith("sdy."):
        take(parser, _ANGLED)
    if parts.operands or parts.name != "stablehlo.optimization_barrier":
        _ending(parser, parts)


def _constant(parser: Parser, parts: Parts) -> None:
    parts.attributes |= parser.parse_optional_attr_dict()
    position, value = parser.pos, parser.parse_optional_attribute()
    if not isinstance(value, ArgumentAttr) or not isinstance(value.data, Dense):
        parser.raise_error("expected a literal such as dense<1.0> : tensor<f32>", position)
    parts.attributes["value"], parts.result_types = value, [value.data.type]


def _return(parser: Parser, parts: Parts) -> None:
    parts.attributes |= parser.parse_optional_attr_dict()
    if peek(parser, "%"):
        _items(parser, parts)
        _ending(parser, parts)
        parts.result_types = ()


def _slice(parser: Parser, parts: Parts) -> None:
    def bounds() -> tuple[int, int, int]:
        start = parser.parse_integer()
        parser.parse_punctuation(":")
        limit = parser.parse_integer()
        return start, limit, parser.parse_integer() if parser.parse_optional_punctuation(":") else 1

    parts.operands.append(parser.parse_unresolved_operand())
    ranges = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, bounds)
    for position, name in enumerate(("start_indices", "limit_indices", "strides")):
        parts.set(name, [entry[position] for entry in ranges])
    _ending(parser, parts)


def _convolution(parser: Parser, parts: Parts) -> None:
    def expect_keyword(keyword: str) -> None:
        parser.parse_keyword(keyword)
        parser.parse_punctuation("=")

    def window_entry() -> None:
        position, keyword = parser.pos, parser.parse_identifier()
        if keyword not in _WINDOW_KEYWORDS:
            parser.raise_error(f"expected one of {', '.join(_WINDOW_KEYWORDS)}", position)
        parser.parse_punctuation("=")
        parts.set(_WINDOW_KEYWORDS[keyword], _value(parser))

    _items(parser, parts)
    expect_keyword("dim_numbers")
    layouts = take(parser, _LAYOUTS) or parser.raise_error(
        "expected [b, f, 0]x[o, i, 0]->[b, f, 0] or the like"
    )
    parts.set("dimension_numbers", layouts[0])
    parser.parse_punctuation(",")
    expect_keyword("window")
    parser.parse_comma_separated_list(parser.Delimiter.BRACES, window_entry)
    _ending(parser, parts)


def _argument(parser: Parser) -> Parser.Argument:
    argument = parser.parse_argument()
    parser.parse_optional_location()
    return argument


def _reduce(parser: Parser, parts: Parts) -> None:
    def operand_and_init() -> tuple[UnresolvedOperand, UnresolvedOperand]:
        with parser.in_parens():
            operand = parser.parse_unresolved_operand()
            parser.parse_keyword("init")
            parser.parse_punctuation(":")
            return operand, parser.parse_unresolved_operand()

    pairs = parser.parse_comma_separated_list(parser.Delimiter.NONE, operand_and_init)
    parts.operands = [pair[side] for side in (0, 1) for pair in pairs]
    if parser.parse_optional_keyword("applies"):
        parts.set("applies", parser.parse_identifier())
    parser.parse_keyword("across")
    _items(parser, parts)
    _ending(parser, parts)
    if "applies" not in parts.attributes:
        parser.parse_keyword("reducer")
        left, right = [], []
        for _ in pairs:
            with parser.in_parens():
                left.append(_argument(parser))
                parser.parse_punctuation(",")
                right.append(_argument(parser))
        parts.regions.append(parser.parse_region(left + right))


def _while(parser: Parser, parts: Parts) -> None:
    def carried() -> Parser.UnresolvedArgument:
        argument = parser.parse_argument(expect_type=False)
        parser.parse_punctuation("=")
        parts.operands.append(parser.parse_unresolved_operand())
        return argument

    names = parser.parse_comma_separated_list(parser.Delimiter.PAREN, carried)
    if parser.parse_optional_punctuation(":"):
        parts.operand_types = parts.result_types = _type_list(parser)
    parser.parse_optional_attr_dict_with_keyword()
    for keyword in ("cond", "do"):
        parser.parse_keyword(keyword)
        parts.regions.append(parser.parse_region([n.resolve(t) for n, t in zip(names, parts.operand_types)]))


def _function(parser: Parser, parts: Parts) -> None:
    arguments: list[Parser.Argument] = []
    argument_attributes: list[builtin.DictionaryAttr] = []
    result_attributes: list[builtin.DictionaryAttr] = []

    def input_type() -> Attribute:
        argument = parser.parse_optional_argument()
        arguments.extend([argument] if argument else [])
        type = argument.type if argument else parser.parse_type()
        attributes = parser.parse_optional_attr_dict()
        if named := _NAMED_LOCATION.match(parser.lexer.input.content, parser.pos):
            attributes["jax.arg_info"] = builtin.StringAttr(named[1])
        argument_attributes.append(builtin.DictionaryAttr(attributes))
        parser.parse_optional_location()
        return type

    def result_type() -> Attribute:
        type = parser.parse_type()
        result_attributes.append(builtin.DictionaryAttr(parser.parse_optional_attr_dict()))
        return type

    parts.set("sym_visibility", parser.parse_optional_keyword_in(("public", "private", "nested")) or "public")
    parts.set("sym_name", parser.parse_symbol_name().data)
    inputs = parser.parse_comma_separated_list(parser.Delimiter.PAREN, input_type)
    results: Sequence[Attribute] = ()
    if parser.parse_optional_punctuation("->"):
        listed = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, result_type)
        results = [parser.parse_type()] if listed is None else listed
    parser.parse_optional_attr_dict_with_keyword()
    parts.attributes["function_type"] = builtin.FunctionType.from_lists(inputs, results)
    parts.attributes["arg_attrs"] = builtin.ArrayAttr(argument_attributes)
    parts.attributes["res_attrs"] = builtin.ArrayAttr(result_attributes)
    parts.regions.append(parser.parse_optional_region(arguments) or Region())


_READERS: dict[str, Callable[[Parser, Parts], None]] = {
    "func.func": _function,
    "stablehlo.constant": _constant,
    "stablehlo.convolution": _convolution,
    "stablehlo.custom_call": _common_form,
    "stablehlo.reduce": _reduce,
    "stablehlo.slice": _slice,
    "stablehlo.while": _while,
    **dict.fromkeys(RETURNS, _return),
}


def read_parts(parser: Parser, name: str) -> Parts | None:
    """What follows the name of an op in its pretty form, if that form is known."""
    if name not in _READERS and name not in RULES:
        return None
    parts = Parts(name)
    _READERS.get(name, _common_form)(parser, parts)
    return parts
