"""A host program, with the facts about it that a target needs."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from opc.caching import cached_property
from opc.dialect.function import entry, returned
from opc.dialect.host import HostAllocOp, LaunchOp, SetupOp, allocation_of, host_ops, kernel_functions
from opc.dialect.loop import KernelOp
from opc.dialect.operation import GraphOp
from opc.dialect.ops.creation import Constant
from opc.lowering.hoist import byte_count
from opc.passes.canonicalize import guards_of
from opc.passes.lasting import updates_of
from opc.shapes import dims
from opc.shapes.dims import Size
from opc.weights import Weight

ALIGNMENT = 64


class Program:
    """`setup` has the ops that run at load and `body` those of each call; `steps` also has those within
    its branches and loops. Each buffer is an input, a weight,
    or comes from a `host.alloc`; `allocated` leads from a result of the setup to that."""

    def __init__(self, module: ModuleOp) -> None:
        function = entry(module)
        self.signature, self.guards = function.signature, guards_of(function)
        self.updates = updates_of(function)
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
        self.steps = [
            step
            for op in self.body
            for step in (op, *(inner for region in op.regions for inner in host_ops(region.block)))
        ]
        self.launches = [op for op in (*self.setup, *self.steps) if isinstance(op, LaunchOp)]

    @property
    def ties(self) -> list[int]:
        """For each output, the position of the input whose memory it may have, or -1."""
        return [int(alloc.over) if (alloc := allocation_of(x)) else -1 for x in self.outputs]

    @cached_property
    def slot_sizes(self) -> list[Size]:
        """The bytes of each slot of the workspace."""
        needs: dict[Size, dict[Size, None]] = {}
        for op in self.steps:
            if isinstance(op, HostAllocOp) and op.slot != -1 and not op.on_heap:
                needs.setdefault(op.slot, {})[byte_count(op.buffer)] = None
        return [dims.ceildiv(dims.maximum(*needs[slot]), ALIGNMENT) * ALIGNMENT for slot in range(len(needs))]
