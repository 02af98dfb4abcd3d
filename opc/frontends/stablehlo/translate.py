"""Running the rules over the entry function, and over what it calls."""

from __future__ import annotations

import re
from collections.abc import Sequence

from xdsl.ir import BlockArgument

from opc.dialect.value import Value
from opc.errors import OpcError, UnsupportedError
from opc.frontends import Imported, Rejected
from opc.frontends.mapping import Importer
from opc.frontends.mapping.names import distinct
from opc.frontends.stablehlo.interface import JaxInterface, dotted, result_name
from opc.frontends.stablehlo.program import HloModule
from opc.frontends.stablehlo.sizes import SizeArithmetic
from opc.frontends.stablehlo.symbols import input_types
from opc.frontends.stablehlo.table import TABLE
from opc.frontends.stablehlo.walker import HloFrame
from opc.shapes import dims
from opc.shapes.signature import Signature
from opc.shapes.types import TensorType


def _input_name(program: HloModule, position: int) -> str:
    """JAX's name for an argument, unless the text has chosen one."""
    written, path = (
        program.names[program.entry.block.args[position]],
        program.entry.argument_paths.get(position),
    )
    return dotted(path) if path and re.fullmatch(r"arg\d+", written) else written


def _declare_inputs(frame: HloFrame, interface: JaxInterface) -> list[Value]:
    g, entry = frame.g, frame.program.entry
    types, arguments = input_types(entry, frame.program), {}
    inputs: list[tuple[int | None, str, TensorType]] = []
    for position, type in enumerate(types):
        if entry.constants.get(position) != "_platform_index":
            inputs.append((position, _input_name(frame.program, position), type))
            continue
        arguments[position] = g.full((), interface.platform or 0, type.dtype)
        if interface.platform is None:
            frame.guesses[arguments[position]] = 0
    for place, unused in sorted(interface.unused.items()):
        inputs.insert(place, (None, *unused))
    # In opc a scalar input is also the dim of its name. In JAX the two have nothing in common.
    symbols = {v.name for type in types for size in type.shape or () for v in dims.variables(size)}
    names = distinct([f"{name}_" if type.rank == 0 and name in symbols else name for _, name, type in inputs])
    values = [g.input(name, type) for name, (*_, type) in zip(names, inputs)]
    arguments |= {k: value for (k, *_), value in zip(inputs, values) if k is not None}
    Signature({name: value.type for name, value in g.inputs.items()}, {}).check_determined()
    return [arguments[position] for position in range(len(types))]


def translate(program: HloModule, interface: JaxInterface) -> Imported | Rejected:
    importer, entry = Importer(TABLE, name=program.name), program.entry
    g, refused = importer.g, program.refused()
    for error in refused.values():
        importer.fail(error)
    frame = HloFrame(program, importer, refused, g, SizeArithmetic(g), callers=(entry.name,))
    results: Sequence[Value] = ()
    with frame.reporting(entry.op):
        if interface.result_count not in (None, len(entry.type.outputs)):
            message = "the function uses a mutable reference, and a compiled model changes no array"
            raise UnsupportedError(message, code="mutation", hint="take the array, and return its new value")
        results = frame.run_function(entry, _declare_inputs(frame, interface))
    # One error for each place, in the order of the text, however often its function is called.
    first = {_position(error): error for error in reversed(importer.errors)}
    importer.errors = [first[position] for position in sorted(first)]
    inputs = {value: name for name, value in g.inputs.items()}
    for ssa, value in frame.values.items():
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
