"""What a canonical function leaves open until the call."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.ir import SSAValue

from opc.dialect.attributes import read_location, source_op
from opc.dialect.definition import sizes_in
from opc.dialect.function import FuncOp, ops_in
from opc.dialect.operation import GraphOp
from opc.dialect.ops.control import Cond
from opc.dialect.ops.creation import Arange, SizeGuard
from opc.errors import UnsupportedError
from opc.shapes import dims
from opc.shapes.signature import Signature


def _read_for(sizes: Iterable[dims.Size], signature: Signature) -> frozenset[str]:
    """The inputs whose elements are symbols of these sizes."""
    names = {variable.name for size in sizes for variable in dims.variables(size)}
    sources = (source for name, (source, _) in signature.definitions.items() if name in names)
    return frozenset(source.input for source in sources if source.is_element)


class Openness:
    """`fixing_inputs` are those whose values set a rank, an axis or a size that no dim expression gives.
    `valued_inputs` also has those whose values are read as sizes."""

    def __init__(self, function: FuncOp) -> None:
        signature = function.signature
        unknown_input = not all(type.is_known for type in signature.inputs.values())
        self.first_open: GraphOp | FuncOp | None = function if unknown_input else None
        needed: set[SSAValue] = set()
        sizes: list[dims.Size] = [size for type in signature.inputs.values() for size in type.shape or ()]
        needed_sizes: list[dims.Size] = []
        for operation in reversed(list(ops_in(function.block))):
            if not isinstance(operation, GraphOp):
                continue
            op = operation.resolved()
            own = list(sizes_in((*op.arguments.values(), *(type.shape for type in op.results))))
            sizes += own
            if not op.is_known:
                self.first_open = operation
                data = () if isinstance(op, Arange | SizeGuard | Cond) else op.tensors
                needed.update(value.ssa for value in op.operands if value not in data and value.ssa)
            if not op.is_known or needed.intersection(operation.results):
                needed_sizes += own
            if needed.intersection(operation.results) and op.reads_elements:
                needed.update(operation.operands)
        operands = (
            name for name, argument in zip(signature.inputs, function.block.args) if argument in needed
        )
        self.fixing_inputs = _read_for(needed_sizes, signature).union(operands)
        self.valued_inputs = _read_for(sizes, signature) | self.fixing_inputs

    def error(self, problem: str, hint: str | None = None) -> UnsupportedError | None:
        if self.first_open is None:
            return None
        location = self.first_open.location
        op = source_op(location) if isinstance(self.first_open, GraphOp) else "an input"
        return UnsupportedError(
            problem, code="unknown-type", location=read_location(location), op=op, hint=hint
        )
