"""The names of an export's dims. Its types say only `?`, but JAX leaves the names in two other places."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable

from xdsl.ir import BlockArgument, Operation

from opc.dialect.syntax import type_of
from opc.errors import OpcError
from opc.frontends.stablehlo.attributes import attributes_of
from opc.frontends.stablehlo.program import HloFunction, HloModule
from opc.shapes import dims
from opc.shapes.dims import Shape, Size
from opc.shapes.signature import Signature
from opc.shapes.types import TensorType

_SPECIFICATION = re.compile(r"\.shape = (\(.*?\))(?=,\s*(?:kw)?args|\.(?:\s|$))")
_VARIABLE = re.compile(r"\b[^\W\d]\w*\b(?!\()")
_MAX_POWER = 16
_OPERATORS: dict[type[ast.operator], Callable[[Size, Size], Size]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
}
_FUNCTIONS: dict[str, Callable[[Size, Size], Size]] = {
    "floordiv": dims.floordiv,
    "mod": dims.mod,
    "max": dims.maximum,
    "min": dims.minimum,
}


def input_types(entry: HloFunction, program: HloModule) -> list[TensorType]:
    """The names are only a better spelling: the export's assertions become guards with or without them."""
    types = [type_of(argument) for argument in entry.block.args]
    return _from_assertions(entry, types) or _from_constants(entry, program, types)


def _size(node: ast.expr) -> Size:
    match node:
        case ast.Constant(int(number)):
            return number
        case ast.Name(name):
            return dims.symbol(name[1:])
        case ast.UnaryOp(ast.USub(), operand):
            return -_size(operand)
        case ast.BinOp(base, ast.Pow(), ast.Constant(int(power))) if power <= _MAX_POWER:
            return dims.product([_size(base)] * power)
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_size(left), _size(right))
        case ast.Call(ast.Name(name), [left, right]) if name in _FUNCTIONS:
            return _FUNCTIONS[name](_size(left), _size(right))
    raise SyntaxError


def _shape(text: str) -> Shape:
    # The underscore keeps a dim named `in` or `lambda` from being a keyword.
    tree = ast.parse(_VARIABLE.sub(r"_\g<0>", text).replace("^", "**"), mode="eval").body
    return tuple(map(_size, tree.elts if isinstance(tree, ast.Tuple) else [tree]))


def _fits(shape: Shape, type: TensorType) -> bool:
    def fixed(sizes: Shape) -> list[int | None]:
        return [size if isinstance(size, int) else None for size in sizes]

    return type.shape is not None and fixed(shape) == fixed(type.shape)


def _from_assertions(entry: HloFunction, types: list[TensorType]) -> list[TensorType] | None:
    """Each message lists the symbolic shapes in order: `args[0].shape = (b, 16),args[1].shape = (b,)`."""
    messages = (str(attributes_of(op).get("error_message", "")) for op in entry.block.ops)
    texts = next(filter(None, map(_SPECIFICATION.findall, messages)), [])
    try:
        shapes = [shape for shape in map(_shape, texts) if any(map(dims.variables, shape))]
        positions = [position for position, type in enumerate(types) if not type.is_known]
        if not shapes or len(shapes) != len(positions):
            return None
        named = list(types)
        for position, shape in zip(positions, shapes):
            if not _fits(shape, types[position]):
                return None
            named[position] = TensorType(types[position].dtype, shape)
        Signature({str(position): type for position, type in enumerate(named)}, {}).check_determined()
    except (SyntaxError, ValueError, RecursionError, OpcError):
        return None
    return named


def _from_constants(entry: HloFunction, program: HloModule, types: list[TensorType]) -> list[TensorType]:
    """A size of an input that goes straight to a `jax.global_constant` argument has that name."""
    names: dict[dims.Atom | None, Size] = {}
    for op in entry.block.ops:
        callee = program.functions.get(str(attributes_of(op).get("callee")))
        for position, operand in enumerate(op.operands if callee else ()):
            source = operand.owner
            if callee and position in callee.constants and isinstance(source, Operation):
                names[_measured(source, types)] = dims.symbol(callee.constants[position])
    return [type.substitute(names) for type in types]


def _measured(op: Operation, types: list[TensorType]) -> dims.Atom | None:
    """The `?` of an input that `op` reads."""
    if op.name != "stablehlo.get_dimension_size" or not op.operands:
        return None
    argument, axis = op.operands[0], attributes_of(op).get("dimension")
    if not isinstance(argument, BlockArgument) or not isinstance(axis, int):
        return None
    shape = types[argument.index].shape or ()
    return dims.atom_of(shape[axis]) if 0 <= axis < len(shape) else None
