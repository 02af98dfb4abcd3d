"""Running the rules over the entry function, and over what it calls."""

from __future__ import annotations

import re
from collections.abc import Sequence

from xdsl.ir import BlockArgument, Operation

from opc.dialect.attributes import tensor_type
from opc.dialect.value import Value
from opc.errors import OpcError, UnsupportedError
from opc.frontends import Imported, Rejected
from opc.frontends.mapping import Importer
from opc.frontends.mapping.names import distinct
from opc.frontends.stablehlo.attributes import attributes_of
from opc.frontends.stablehlo.interface import Interface, dotted, result_name
from opc.frontends.stablehlo.node import Node
from opc.frontends.stablehlo.program import Program
from opc.frontends.stablehlo.scope import Scope
from opc.frontends.stablehlo.sizes import SizeArithmetic
from opc.frontends.stablehlo.symbols import input_types
from opc.frontends.stablehlo.table import TABLE, rule_name
from opc.shapes import dims
from opc.shapes.signature import Signature
from opc.shapes.types import TensorType


def _apply_rule(scope: Scope, op: Operation, operands: Sequence[Value]) -> Sequence[Value]:
    attributes, declared = attributes_of(op), [tensor_type(type) for type in op.result_types]
    shows = not scope.is_body and not scope.program.unseen_zeros.issuperset(op.results)
    return Node(scope, rule_name(op, attributes), attributes, declared, op.regions, shows).translate(operands)


def _input_name(program: Program, position: int) -> str:
    """JAX's name for an argument, unless the text has chosen one."""
    written, path = (
        program.names[program.entry.block.args[position]],
        program.entry.argument_paths.get(position),
    )
    return dotted(path) if path and re.fullmatch(r"arg\d+", written) else written


def _declare_inputs(scope: Scope, interface: Interface) -> list[Value]:
    g, entry = scope.g, scope.program.entry
    types, arguments = input_types(entry, scope.program), {}
    inputs: list[tuple[int | None, str, TensorType]] = []
    for position, type in enumerate(types):
        if entry.constants.get(position) != "_platform_index":
            inputs.append((position, _input_name(scope.program, position), type))
            continue
        arguments[position] = g.full((), interface.platform or 0, type.dtype)
        if interface.platform is None:
            scope.guesses[arguments[position]] = 0
    for place, unused in sorted(interface.unused.items()):
        inputs.insert(place, (None, *unused))
    # In opc a scalar input is also the dim of its name. In JAX the two have nothing in common.
    symbols = {v.name for type in types for size in type.shape or () for v in dims.variables(size)}
    names = distinct([f"{name}_" if type.rank == 0 and name in symbols else name for _, name, type in inputs])
    values = [g.input(name, type) for name, (*_, type) in zip(names, inputs)]
    arguments |= {k: value for (k, *_), value in zip(inputs, values) if k is not None}
    signature = Signature({name: value.type for name, value in g.inputs.items()}, {})
    signature.check_determined()
    scope.symbols.update(signature.definitions)
    return [arguments[position] for position in range(len(types))]


def translate(program: Program, interface: Interface) -> Imported | Rejected:
    importer, entry = Importer(TABLE, name=program.name), program.entry
    g = importer.g
    scope = Scope(program, g, SizeArithmetic(g), program.refused(), _apply_rule, callers=(entry.name,))
    results: Sequence[Value] = ()
    with scope.reporting(entry.op):
        if interface.result_count not in (None, len(entry.type.outputs)):
            message = "the function uses a mutable reference, and a compiled model changes no array"
            raise UnsupportedError(message, code="mutation", hint="take the array, and return its new value")
        results = scope.run_function(entry, _declare_inputs(scope, interface))
    for error in sorted(scope.errors.values(), key=_position):
        importer.fail(error)
    inputs = {value: name for name, value in g.inputs.items()}
    for ssa, value in scope.values.items():
        importer.define(
            inputs.get(value) if isinstance(ssa, BlockArgument) else program.names.get(ssa), value
        )
    names = distinct([result_name(entry.result_paths.get(k, ""), k) for k in range(len(results))])
    found = importer.finish(dict(zip(names, results)), entry.name)
    if isinstance(found, Imported):
        found.function.location = entry.op.location
    return found


def _position(error: OpcError) -> tuple[int, int]:
    location = error.diagnostics[0].location
    return (location.line, location.column) if location else (0, 0)
