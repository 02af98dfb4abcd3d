"""A host program, with the facts about it that a target needs."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from opc.caching import cached_property
from opc.dialect.function import entry, returned
from opc.dialect.host import HostAllocOp, LaunchOp, SetupOp, kernel_functions
from opc.dialect.loop import KernelOp
from opc.dialect.operation import GraphOp
from opc.dialect.ops.creation import Constant
from opc.lowering.memory import byte_count
from opc.passes.canonicalize import guards_of
from opc.shapes import dims
from opc.shapes.dims import Size
from opc.weights import Weight

ALIGNMENT = 64


class Program:
    """`setup` has the ops that run at load and `body` those of each call. Each buffer is an input, a weight,
    or comes from a `host.alloc`; `allocated` leads from a result of the setup to that."""

    def __init__(self, module: ModuleOp) -> None:
        function = entry(module)
        self.signature, self.guards = function.signature, guards_of(function)
        self.inputs: list[SSAValue] = list(function.block.args)
        self.outputs = list(returned(function.block))
        self.kernels: dict[str, KernelOp] = {name: f.kernel for name, f in kernel_functions(module).items()}
        self.weights: dict[SSAValue, Weight] = {}
        self.allocated: dict[SSAValue, SSAValue] = {}
        self.setup: list[Operation] = []
        self.body: list[Operation] = []
        for op in function.block.ops:
            if isinstance(op, GraphOp) and op.definition is Constant:
                self.weights[op.results[0]] = op.bound().arguments["value"]
            elif isinstance(op, SetupOp):
                self.setup += op.block.ops
                self.allocated.update(zip(op.results, returned(op.block)))
            else:
                self.body.append(op)
        self.launches = [op for op in (*self.setup, *self.body) if isinstance(op, LaunchOp)]

    @cached_property
    def slot_sizes(self) -> list[Size]:
        """The bytes of each slot of the workspace."""
        needs: dict[Size, dict[Size, None]] = {}
        for op in self.body:
            if isinstance(op, HostAllocOp) and op.slot != -1:
                needs.setdefault(op.slot, {})[byte_count(op.buffer)] = None
        return [dims.ceildiv(dims.maximum(*needs[slot]), ALIGNMENT) * ALIGNMENT for slot in range(len(needs))]
