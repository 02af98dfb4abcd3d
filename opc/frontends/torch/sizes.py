"""PyTorch's symbolic sizes and its guards on them, as dims and conditions.

Both arrive as Python expressions. They are parsed and never run.
"""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import partial, reduce
from typing import Any

from opc.shapes import dims, logic
from opc.shapes.dims import Dim, Size

ELEMENTARY = ("sqrt", "log2", "sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan")


class Inexpressible(Exception):
    """No dim says the same."""


@dataclass(frozen=True)
class Ratio:
    """The float nearest to a quotient of sizes. It compares, and rounds to an integer, as the quotient does.
    `below` is positive."""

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


def _unrounded(number: Any) -> Ratio:
    """Arithmetic on a float that was rounded carries its error on: `49 * (32 / 49)` is below 32."""
    ratio = _ratio(number)
    if not isinstance(ratio.below, int) or ratio.below.bit_count() != 1:
        raise Inexpressible
    return ratio


def _whole(number: Any) -> Size:
    if not isinstance(number, int | Dim):
        raise Inexpressible
    return number


def _add(a: Any, b: Any) -> Size | Ratio:
    if isinstance(a, int | Dim) and isinstance(b, int | Dim):
        return a + b
    a, b = _unrounded(a), _unrounded(b)
    return Ratio(a.above * b.below + b.above * a.below, a.below * b.below)


def _multiply(a: Any, b: Any) -> Size | Ratio:
    if isinstance(a, int | Dim) and isinstance(b, int | Dim):
        return a * b
    a, b = _unrounded(a), _unrounded(b)
    return Ratio(a.above * b.above, a.below * b.below)


def _negate(number: Any) -> Size | Ratio:
    return -number if isinstance(number, int | Dim) else Ratio(-_ratio(number).above, _ratio(number).below)


def _subtract(a: Any, b: Any) -> Size | Ratio:
    return _add(a, _negate(b))


def _divide(a: Any, b: Any) -> Ratio:
    a, b = _unrounded(a), _unrounded(b)
    if not dims.nonnegative(b.above):
        raise Inexpressible
    return Ratio(a.above * b.below, a.below * b.above)


def _floor(number: Any) -> Size:
    return dims.floordiv(_ratio(number).above, _ratio(number).below)


def _ceil(number: Any) -> Size:
    return -_floor(_negate(number))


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
    def compare(a: Any, b: Any) -> Size:
        a, b = _ratio(a), _ratio(b)
        return test(sign * (a.above * b.below - b.above * a.below), 0)

    return compare


def _inexpressible(*numbers: Any) -> Size:
    raise Inexpressible


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add Add": _add,
    "sub Sub": _subtract,
    "mul Mult": _multiply,
    "truediv Div IntTrueDiv FloatTrueDiv": _divide,
    "floordiv FloorDiv CleanDiv": _on_integers(dims.floordiv),
    "mod Mod PythonMod": _on_integers(dims.mod),
    "pow Pow PowByNatural FloatPow": _power,
    "neg USub": _negate,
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
    "and_ And BitAnd BitwiseFn_bitwise_and": _on_conditions(logic.all_of),
    "or_ Or BitOr BitwiseFn_bitwise_or": _on_conditions(logic.any_of),
    "sym_not not_ Not Invert": _on_integers(lambda size: logic.negation(logic.truth(size))),
    "sym_ite": _on_integers(logic.where),
    "sym_sum": lambda sizes: dims.total(map(_whole, sizes)),
    "pos Identity UAdd": lambda number: number,
    "xor BitXor BitwiseFn_bitwise_xor": _inexpressible,
    "lshift LShift": _inexpressible,
    "rshift RShift": _inexpressible,
    **{f"sym_{name} _sym_{name} {name} OpaqueUnaryFn_{name}": _inexpressible for name in ELEMENTARY},
}
"""By their names in `operator`, `math` and `torch`, in Python's syntax tree, and in SymPy."""
_SPELLINGS = {name: names for names in _FUNCTIONS for name in names.split()}


def python_name(name: str) -> str:
    """The name that a function has in a graph."""
    return _SPELLINGS.get(name, name).split()[0]


def apply(name: str, *numbers: Any) -> Any:
    if name not in _SPELLINGS:
        raise Inexpressible
    return _FUNCTIONS[_SPELLINGS[name]](*numbers)


def path_key(path: str) -> str:
    """One spelling of the way to an input: `batch['ids'][0]` and `batch_ids_0` are the same."""
    return "_".join(re.findall(r"\w+", path))


def evaluate(
    text: str,
    symbols: Mapping[str, Size],
    inputs: Mapping[str, Any] | None = None,
    apply: Callable[..., Any] = apply,
) -> Any:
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
                return apply(type(op).__name__, visit(left), visit(right))
            case ast.UnaryOp(op, operand):
                return apply(type(op).__name__, visit(operand))
            case ast.BoolOp(op, parts):
                return reduce(partial(apply, type(op).__name__), map(visit, parts))
            case ast.Call(ast.Name(name) | ast.Attribute(_, name), arguments, []):
                if python_name(name) in ("sym_max", "sym_min"):
                    return reduce(partial(apply, name), map(visit, arguments))
                return apply(name, *map(visit, arguments))
            case ast.IfExp(test, body, other):
                return apply("sym_ite", visit(test), visit(body), visit(other))
        raise Inexpressible

    try:
        return visit(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, LookupError, TypeError, RecursionError):
        raise Inexpressible from None


def equated_inputs(text: str) -> list[str]:
    """The sizes and the integer inputs in a guard of the form `formula == 0.25`, or else none."""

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
    return []
