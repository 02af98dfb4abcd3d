"""Reading types, dims and argument lists. The grammar is in `grammar.lark`."""

from __future__ import annotations

import json
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from opc.errors import OpcError, ParseError, spell_character, suggestion
from opc.shapes import dims, logic
from opc.shapes.dims import Dim, Shape, Size
from opc.shapes.dtypes import DType, as_dtype

TypeParts = tuple[DType | None, Shape | None]


@dataclass(frozen=True)
class OperandName:
    """`%name` in an argument list."""

    name: str


class Word(str):
    """A word or a string of the text. As a size it is one name, whatever it holds."""


_CONSTANTS = {"true": True, "false": False, "none": None}
_BINARY: dict[str, Callable[[Size, Size], Size]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": dims.floordiv,
    "%": dims.mod,
    "==": logic.equal,
    "!=": logic.unequal,
    ">=": logic.at_least,
    "<": logic.less,
    "<=": lambda a, b: logic.at_least(b, a),
    ">": lambda a, b: logic.less(b, a),
}
_CALLS = {function.name: function for function in (dims.MIN, dims.MAX, logic.BROADCAST, logic.WHERE)}


def _size(value: object) -> Size:
    """Words and strings stay text until they are used as sizes."""
    if isinstance(value, str):
        return dims.symbol(str(value))
    if isinstance(value, int | Dim):
        return value
    raise ParseError(f"{value} is not a size")


class _Reader:
    """A method for each rule of the grammar, which takes the rule's parts."""

    def dtype(self, name: str | None = None) -> DType | None:
        return None if name is None else as_dtype(str(name))

    def ranked(self, dtype: DType | None, *shape: object) -> TypeParts:
        sizes = tuple(map(_size, shape))
        if any(dims.interval(size)[1] < 0 for size in sizes):
            raise ParseError("a size cannot be negative", hint="write ? or a name for a size that varies")
        return dtype, sizes

    def unranked(self, dtype: DType | None) -> TypeParts:
        return dtype, None

    def mlir(self, text: str) -> TypeParts:
        *shape, dtype = (part.strip() for part in text.split("x"))
        if shape == ["*"]:
            return as_dtype(dtype), None
        return as_dtype(dtype), tuple(dims.fresh() if s == "?" else int(s) for s in shape)

    def either(self, a: object, b: object) -> Size:
        return logic.any_of(_size(a), _size(b))

    def both(self, a: object, b: object) -> Size:
        return logic.all_of(_size(a), _size(b))

    def binary(self, a: object, sign: str, b: object) -> Size:
        if sign in ("//", "%") and b == 0:
            raise ParseError("division by zero")
        return _BINARY[sign](_size(a), _size(b))

    def negative(self, sign: str, value: object) -> Size:
        return -_size(value)

    def call(self, name: str, *args: object) -> Size:
        if name == "int" and len(args) == 1 and isinstance(atom := dims.atom_of(_size(args[0])), dims.Symbol):
            return dims.Symbol(atom.name, signed=True).dim
        if name not in _CALLS or (name == "where" and len(args) != 3):
            raise ParseError(f"no function {name} of {len(args)} sizes", hint=suggestion(name, _CALLS))
        return _CALLS[name].build(*map(_size, args))

    def word(self, text: str) -> object:
        if odd := next((c for c in text if not (c.isalnum() or f"a{c}".isidentifier())), None):
            raise ParseError(f"a name cannot hold {spell_character(odd)}")
        return _CONSTANTS.get(text, Word(text))

    def axis(self, text: str) -> Dim:
        return dims.symbol(str(text))

    def quoted(self, text: str) -> str:
        try:
            return Word(json.loads(text))
        except ValueError as error:
            raise ParseError(f"bad string: {error}") from None

    def anonymous(self, text: str) -> Dim:
        return dims.fresh() if text == "?" else dims.symbol(str(text))

    def index(self, text: str) -> Dim:
        return dims.Index(str(text)).dim

    def integer(self, text: str) -> int:
        return int(text)

    def real(self, text: str) -> float:
        return float(text)

    def operand(self, text: str) -> OperandName:
        return OperandName(text[1:])

    def complex_number(self, text: str) -> complex:
        return complex(text)

    def sequence(self, *items: object) -> tuple[object, ...]:
        return items

    def argument(self, *parts: object) -> tuple[str | None, object]:
        return (str(parts[0]) if len(parts) == 2 else None), parts[-1]

    def arguments(self, *items: object) -> tuple[object, ...]:
        return items


_DTYPES = {dtype.name: dtype for dtype in DType}
_CONCRETE_TYPE = re.compile(rf"({'|'.join(_DTYPES)})\[([0-9]{{1,15}}(?:, ?[0-9]{{1,15}})*)\]")


@cache
def _parser() -> Any:
    """lark is imported late. It takes longer than a cached model's load, and many models never need it."""
    import lark

    def spreading(rule: Callable[..., object]) -> Callable[[list[object]], object]:
        return lambda parts: rule(*parts)

    rules = {name: spreading(getattr(_Reader(), name)) for name in vars(_Reader) if name[0] != "_"}
    grammar = Path(__file__).with_suffix(".lark").read_text(encoding="utf-8")
    starts, reader = ["type", "dim", "value", "arguments"], SimpleNamespace(**rules)
    return lark.Lark(grammar, parser="lalr", start=starts, transformer=reader, maybe_placeholders=False)


def _parse(text: str, start: str) -> Any:
    import lark

    try:
        return _parser().parse(text, start=start)
    except lark.UnexpectedInput as error:
        ended = isinstance(error, lark.UnexpectedToken) and error.token.type == "$END"
        cause = "it ends too soon" if ended else f"unexpected {text[error.pos_in_stream or 0 :][:12]!r}"
        hint = "a type looks like f32[batch,2*n,?]" if start == "type" else None
    except OpcError as error:
        cause, hint = error.diagnostics[0].message, error.diagnostics[0].hint
    raise ParseError(f"cannot read the {start} {text[:200]!r}: {cause}", hint=hint)


_parse_cached = lru_cache(maxsize=4096)(_parse)


def _read(text: str, start: str) -> Any:
    # Every `?` is a new symbol, so text with one cannot come from the cache.
    return (_parse if "?" in text else _parse_cached)(text, start)


def parse_type(text: str) -> TypeParts:
    # Converters ask about each concrete type once, so neither lark nor a cache would be quick enough.
    if plain := _CONCRETE_TYPE.fullmatch(text):
        return _DTYPES[plain[1]], tuple(map(int, plain[2].split(",")))
    result: TypeParts = _read(text, "type")
    return result


def parse_dim(text: str) -> Size:
    return _size(text if isinstance(text, Word) else _read(text, "dim"))


def parse_value(text: str) -> Any:
    return _read(text, "value")


def parse_arguments(text: str) -> Any:
    """Each argument as its name, or `None`, and its value."""
    return _read(text, "arguments")
