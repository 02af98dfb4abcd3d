"""PyTorch's symbolic sizes and its guards on them, as dims and conditions.

Both arrive as Python expressions. They are parsed and never run.
"""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from opc.shapes import dims, logic
from opc.shapes.dims import Dim, Size


class Inexpressible(Exception):
    """No dim says the same."""


@dataclass(frozen=True)
class Ratio:
    """A float that comes from sizes, kept exact until it is rounded or compared. `below` is positive."""

    above: Size
    below: Size = 1


def is_exact(number: Any) -> bool:
    """Whether arithmetic on this number as a `Ratio` gives what floating point gives."""
    if isinstance(number, float):
        return abs(number) < 1 << 16 and (number * (1 << 16)).is_integer()
    return number is None or isinstance(number, int | Dim | Ratio | list)


def _ratio(number: Any) -> Ratio:
    if isinstance(number, float) and math.isfinite(number):
        fraction = Fraction(number).limit_denominator(1 << 16)
        if float(fraction) == number:
            return Ratio(*fraction.as_integer_ratio())
    return number if isinstance(number, Ratio) else Ratio(_whole(number))


def _whole(number: Any) -> Size:
    if not isinstance(number, int | Dim):
        raise Inexpressible
    return number


def _add(a: Any, b: Any) -> Size | Ratio:
    if isinstance(a, int | Dim) and isinstance(b, int | Dim):
        return a + b
    a, b = _ratio(a), _ratio(b)
    return Ratio(a.above * b.below + b.above * a.below, a.below * b.below)


def _multiply(a: Any, b: Any) -> Size | Ratio:
    if isinstance(a, int | Dim) and isinstance(b, int | Dim):
        return a * b
    a, b = _ratio(a), _ratio(b)
    return Ratio(a.above * b.above, a.below * b.below)


def _subtract(a: Any, b: Any) -> Size | Ratio:
    return _add(a, _multiply(b, -1))


def _divide(a: Any, b: Any) -> Ratio:
    a, b = _ratio(a), _ratio(b)
    if not dims.nonnegative(b.above):
        raise Inexpressible
    return Ratio(a.above * b.below, a.below * b.above)


def _floor(number: Any) -> Size:
    return dims.floordiv(_ratio(number).above, _ratio(number).below)


def _ceil(number: Any) -> Size:
    return -_floor(_multiply(number, -1))


def _trunc(number: Any) -> Size:
    return logic.where(logic.at_least(_ratio(number).above, 0), _floor(number), _ceil(number))


def _round(number: Any, digits: int | None = None) -> Size:
    """A half goes to the even neighbour."""
    if digits is not None:
        raise Inexpressible
    above, below = 2 * _ratio(number).above + _ratio(number).below, 2 * _ratio(number).below
    return dims.floordiv(above, below) - logic.equal(dims.mod(above, 2 * below), below)


def _power(base: Any, exponent: Any) -> Size:
    if not isinstance(exponent, int) or not 0 <= exponent <= 8:
        raise Inexpressible
    return dims.product([_whole(base)] * exponent)


def _on_integers(function: Callable[..., Size]) -> Callable[..., Size]:
    return lambda *numbers: function(*map(_whole, numbers))


def _on_conditions(function: Callable[..., Size]) -> Callable[..., Size]:
    """On other integers, `&` and `|` work bit by bit."""

    def checked(*conditions: Any) -> Size:
        if any(low < 0 or high > 1 for low, high in map(dims.interval, map(_whole, conditions))):
            raise Inexpressible
        return function(*conditions)

    return checked


def _comparison(test: Callable[[Size, Size], Size], sign: int = 1) -> Callable[[Any, Any], Size]:
    return lambda a, b: test(sign * _ratio(_subtract(a, b)).above, 0)


def _spelled(functions: Mapping[str, Callable[..., Any]]) -> dict[str, Callable[..., Any]]:
    return {name: function for names, function in functions.items() for name in names.split()}


FUNCTIONS = _spelled(
    {
        "add Add": _add,
        "sub Sub": _subtract,
        "mul Mult": _multiply,
        "truediv Div IntTrueDiv FloatTrueDiv": _divide,
        "floordiv FloorDiv CleanDiv": _on_integers(dims.floordiv),
        "mod Mod PythonMod": _on_integers(dims.mod),
        "pow Pow PowByNatural": _power,
        "neg USub": lambda number: _multiply(number, -1),
        "abs Abs": _on_integers(lambda size: dims.maximum(size, -size)),
        "sym_max max Max": _on_integers(dims.maximum),
        "sym_min min Min": _on_integers(dims.minimum),
        "sym_float float ToFloat": _ratio,
        "floor FloorToInt": _floor,
        "ceil ceiling CeilToInt": _ceil,
        "trunc sym_int int TruncToInt": _trunc,
        "round RoundToInt": _round,
        "eq Eq": _comparison(logic.equal),
        "ne Ne NotEq": _comparison(logic.unequal),
        "ge GtE": _comparison(logic.at_least),
        "le LtE": _comparison(logic.at_least, -1),
        "lt Lt": _comparison(logic.less),
        "gt Gt": _comparison(logic.less, -1),
        "and_ And": _on_conditions(logic.all_of),
        "or_ Or": _on_conditions(logic.any_of),
        "sym_not not_ Not": _on_integers(lambda size: logic.negation(logic.truth(size))),
        "sym_ite": _on_integers(logic.where),
        "sym_sum": lambda sizes: dims.total(map(_whole, sizes)),
        "pos Identity": operator.pos,
    }
)
"""By their names in `operator`, `math` and `torch`, in Python's syntax tree, and in SymPy."""


def path_key(path: str) -> str:
    """One spelling of the way to an input: `batch['ids'][0]` and `batch_ids_0` are the same."""
    return "_".join(re.findall(r"\w+", path))


def evaluate(text: str, symbols: Mapping[str, Size], inputs: Mapping[str, Any] | None = None) -> Size:
    """Guards write a size as `L['x'].size()[0]`. `inputs` has their shapes and numbers, by `path_key`."""

    def given(path: ast.AST) -> Any:
        return (inputs or {})[path_key(ast.unparse(path).removeprefix("L"))]

    def visit(node: ast.AST) -> Any:
        match node:
            case ast.Constant(int() | float() as number):
                return number
            case ast.Name(name) if name in symbols:
                return symbols[name]
            case ast.Subscript(ast.Call(ast.Attribute(tensor, "size")), ast.Constant(int(axis))):
                return given(tensor)[axis]
            case ast.Subscript():
                return given(node)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return FUNCTIONS[type(op).__name__](visit(left), visit(right))
            case ast.UnaryOp(op, operand):
                return FUNCTIONS[type(op).__name__](visit(operand))
            case ast.BoolOp(op, parts):
                return FUNCTIONS[type(op).__name__](*map(visit, parts))
            case ast.Call(ast.Name(name) | ast.Attribute(_, name), arguments, []):
                return FUNCTIONS[name](*map(visit, arguments))
        raise Inexpressible

    try:
        return _whole(visit(ast.parse(text, mode="eval").body))
    except (SyntaxError, ValueError, LookupError, TypeError, RecursionError):
        raise Inexpressible from None


def equated_inputs(text: str) -> list[str]:
    """The sizes and the integer inputs in a guard of the form `formula == 0.25`."""

    def leaves(node: ast.AST) -> list[str]:
        if isinstance(node, ast.Subscript):
            return [ast.unparse(node)]
        return [leaf for child in ast.iter_child_nodes(node) for leaf in leaves(child)]

    with suppress(SyntaxError, ValueError, RecursionError):
        match ast.parse(text, mode="eval").body:
            case ast.Compare(
                formula, [ast.Eq()], [ast.Constant(float()) | ast.UnaryOp(_, ast.Constant(float()))]
            ):
                return leaves(formula)
    raise Inexpressible
