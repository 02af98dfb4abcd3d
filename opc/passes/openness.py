"""What a canonical function leaves open until the call."""

from __future__ import annotations

from xdsl.ir import SSAValue

from opc.dialect.attributes import read_location, source_op
from opc.dialect.definition import sizes_in
from opc.dialect.function import FuncOp
from opc.dialect.operation import GraphOp
from opc.dialect.ops.creation import Arange, Guard
from opc.errors import UnsupportedError
from opc.shapes import dims


class Openness:
    """`fixing_inputs` are those whose values set a rank, an axis or a size that no dim expression gives.
    `valued_inputs` also has those whose values are read as sizes."""

    def __init__(self, function: FuncOp) -> None:
        signature = function.signature
        unknown_input = not all(type.is_known for type in signature.inputs.values())
        self.first_open: GraphOp | FuncOp | None = function if unknown_input else None
        needed: set[SSAValue] = set()
        sizes: list[dims.Size] = [size for type in signature.inputs.values() for size in type.shape or ()]
        for operation in reversed(function.block.ops):
            if not isinstance(operation, GraphOp):
                continue
            op = operation.resolved()
            sizes += sizes_in((*op.arguments.values(), *(type.shape for type in op.results)))
            if not op.is_known:
                self.first_open = operation
                data = () if isinstance(op, Arange | Guard) else op.tensors
                needed.update(value.ssa for value in op.operands if value not in data and value.ssa)
            if needed.intersection(operation.results) and op.reads_elements:
                needed.update(operation.operands)
        self.fixing_inputs = frozenset(
            n for n, argument in zip(signature.inputs, function.block.args) if argument in needed
        )
        names = {variable.name for size in sizes for variable in dims.variables(size)}
        read = (
            source.input
            for name, (source, _) in signature.definitions.items()
            if source.is_element and name in names
        )
        self.valued_inputs = self.fixing_inputs.union(read)

    def error(self, problem: str, hint: str | None = None) -> UnsupportedError | None:
        if self.first_open is None:
            return None
        location = self.first_open.location
        op = source_op(location) if isinstance(self.first_open, GraphOp) else "an input"
        return UnsupportedError(
            problem, code="unknown-type", location=read_location(location), op=op, hint=hint
        )
