"""Running the rules over the entry function, and over what it calls."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation

from opc.dialect.attributes import tensor_type
from opc.dialect.value import Value
from opc.errors import OpcError
from opc.frontends import Imported, Rejected
from opc.frontends.mapping import Importer
from opc.frontends.stablehlo.attributes import attributes_of
from opc.frontends.stablehlo.node import Node
from opc.frontends.stablehlo.program import Program
from opc.frontends.stablehlo.scope import Scope
from opc.frontends.stablehlo.sizes import SizeArithmetic
from opc.frontends.stablehlo.symbols import input_types
from opc.frontends.stablehlo.table import TABLE, rule_name
from opc.shapes.signature import Signature


def _apply_rule(scope: Scope, op: Operation, operands: Sequence[Value]) -> Sequence[Value]:
    attributes, declared = attributes_of(op), [tensor_type(type) for type in op.result_types]
    return Node(scope, rule_name(op, attributes), attributes, declared, op.regions).translate(operands)


def _declare_inputs(scope: Scope) -> list[Value]:
    g, entry, arguments = scope.g, scope.program.entry, []
    for position, (argument, type) in enumerate(zip(entry.block.args, input_types(entry, scope.program))):
        if entry.constants.get(position) == "_platform_index":
            # An export for several platforms computes the same on each, so take the first.
            arguments.append(g.full((), 0, type.dtype))
        else:
            arguments.append(g.input(scope.program.names[argument], type))
    signature = Signature({name: value.type for name, value in g.inputs.items()}, {})
    signature.check_determined()
    scope.symbols.update(signature.definitions)
    return arguments


def translate(program: Program) -> Imported | Rejected:
    importer, entry = Importer(TABLE, name=program.name), program.entry
    g = importer.g
    scope = Scope(program, g, SizeArithmetic(g), program.refused(), _apply_rule, callers=(entry.name,))
    results: Sequence[Value] = ()
    with scope.reporting(entry.op):
        results = scope.run_function(entry, _declare_inputs(scope))
    for error in sorted(scope.errors.values(), key=_position):
        importer.fail(error)
    for ssa, value in scope.values.items():
        importer.define(program.names.get(ssa), value)
    found = importer.finish({f"out{position}": value for position, value in enumerate(results)}, entry.name)
    if isinstance(found, Imported):
        found.function.location = entry.op.location
    return found


def _position(error: OpcError) -> tuple[int, int]:
    location = error.diagnostics[0].location
    return (location.line, location.column) if location else (0, 0)
