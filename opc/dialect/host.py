"""The host dialect: what runs between kernels. The interpreter, the C library and the Ascend caller all
follow a function of these ops."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Dialect, Operation, SSAValue
from xdsl.irdl import operand_def, result_def, traits_def, var_operand_def, var_result_def
from xdsl.traits import (
    IsolatedFromAbove,
    MemoryAllocEffect,
    MemoryFreeEffect,
    MemoryReadEffect,
    MemoryWriteEffect,
)

from opc.dialect.attributes import (
    CountAttr,
    CountsAttr,
    SizeAttr,
    TextAttr,
    TextsAttr,
    TypeAttr,
    read_location,
    source_op,
)
from opc.dialect.function import FuncOp, ReturnOp, returned
from opc.dialect.loop import KernelOp, symbols_of
from opc.dialect.plain import BlockOp, PlainOp, Property
from opc.dialect.syntax import type_of
from opc.shapes import dims
from opc.shapes.logic import Guard

SPACES = ("host", "device")


class KernelFuncOp(BlockOp):
    """What a launch runs. It starts as fusions, and ends as one kernel. Its sizes are the launcher's.

    No input of the model affects the arguments at the positions `constants`. While it holds fusions,
    `sources` has for each of their ops the op of the model that it came from.
    """

    name = "host.kernel"
    symbol = Property(TextAttr)
    constants = Property(CountsAttr, ())
    sources = Property(TextsAttr, ())
    traits = traits_def(IsolatedFromAbove())

    @property
    def kernel(self) -> KernelOp:
        assert isinstance(self.block.first_op, KernelOp)
        return self.block.first_op

    def check(self) -> None:
        self.require(isinstance(self.block.last_op, ReturnOp), "it must end in opc.return")
        self.require(all(k < len(self.block.args) for k in self.constants), "a constant is not an argument")


def kernel_functions(module: Operation) -> dict[str, KernelFuncOp]:
    return {op.symbol: op for op in module.regions[0].block.ops if isinstance(op, KernelFuncOp)}


class _HostOp(PlainOp):
    def require_defined(self, names: Sequence[str]) -> None:
        function = self.parent_op()
        function = function.parent_op() if isinstance(function, SetupOp) and not names else function
        self.require(isinstance(function, FuncOp), "it must be in a function, and at load it can use no size")
        assert isinstance(function, FuncOp)
        for name in set(names).difference(function.signature.definitions) if names else ():
            self.require(False, f"no input defines the size {name}")


class LaunchOp(_HostOp):
    """Runs the function `kernel`, `when` it has elements to compute. It gives results until memory is
    planned, and from then on its last `writes` operands are their buffers."""

    name = "host.launch"
    buffers = var_operand_def(TypeAttr)
    values = var_result_def(TypeAttr)
    kernel = Property(TextAttr)
    writes = Property(CountAttr, 0)
    when = Property(SizeAttr, 1)
    sources = Property(TextsAttr, ())
    reason = Property(TextAttr, "")
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())

    @property
    def inputs(self) -> Sequence[SSAValue]:
        return self.operands[: len(self.operands) - self.writes]

    @property
    def outputs(self) -> Sequence[SSAValue]:
        return (*self.operands[len(self.operands) - self.writes :], *self.results)

    @property
    def is_setup(self) -> bool:
        return isinstance(self.parent_op(), SetupOp)

    def check(self) -> None:
        module: Operation = self
        while not isinstance(module, FuncOp) and (above := module.parent_op()):
            module = above
        function = kernel_functions(module.parent_op() or module).get(self.kernel)
        self.require(function and function.block.last_op, f"there is no kernel {self.kernel}")
        assert function is not None
        for given, wanted in ((self.inputs, function.block.args), (self.outputs, returned(function.block))):
            self.require(
                [*map(type_of, given)] == [*map(type_of, wanted)], f"the types are not {self.kernel}'s"
            )
        for buffer in self.outputs[: self.writes]:
            self.require(isinstance(buffer.owner, HostAllocOp), "it writes only to what host.alloc gives")
            self.require(buffer not in self.inputs, "it cannot write to a buffer that it reads")
        kernels = (op for op in function.block.ops if isinstance(op, KernelOp))
        self.require_defined([name for kernel in kernels for name in symbols_of(kernel)])


class HostAllocOp(_HostOp):
    """A buffer in the memory `space`. It is a result of the function, or is kept from load, or else lies in
    that `slot` of the workspace."""

    name = "host.alloc"
    buffer = result_def(TypeAttr)
    space = Property(TextAttr, "host")
    slot = Property(SizeAttr, -1)
    traits = traits_def(MemoryAllocEffect())

    def check(self) -> None:
        self.require(self.space in SPACES, f"the spaces are {SPACES}")
        self.require(type_of(self.buffer).is_known, "it needs a known type")
        self.require_defined(
            [v.name for size in type_of(self.buffer).shape or () for v in dims.variables(size)]
        )


class HostFreeOp(_HostOp):
    name = "host.free"
    buffer = operand_def(TypeAttr)
    traits = traits_def(MemoryFreeEffect())

    def check(self) -> None:
        self.require(isinstance(self.buffer.owner, HostAllocOp), "it frees only what host.alloc gives")
        users, op = {use.operation for use in self.buffer.uses}, self.prev_op
        while op is not None and op is not self.buffer.owner:
            if not isinstance(op, HostFreeOp):
                users.discard(op)
            op = op.prev_op
        self.require(users == {self}, "the buffer is used or freed again after it")


class HostGuardOp(_HostOp):
    """Refuses a call whose sizes do not meet `condition`."""

    name = "host.guard"
    condition = Property(SizeAttr)
    message = Property(TextAttr)
    code = Property(TextAttr, "guard")
    traits = traits_def(MemoryWriteEffect())

    @property
    def guard(self) -> Guard:
        return Guard(
            self.condition, self.message, self.code, source_op(self.location), read_location(self.location)
        )

    def check(self) -> None:
        self.require_defined([variable.name for variable in dims.variables(self.condition)])


class SetupOp(BlockOp):
    """Runs once, when the model is loaded. Every call reads the buffers that it returns."""

    name = "host.setup"
    buffers = var_result_def(TypeAttr)

    def check(self) -> None:
        self.require(isinstance(self.block.last_op, ReturnOp), "it must end in opc.return")
        types = [*map(type_of, returned(self.block))]
        self.require(types == [*map(type_of, self.results)], "it must return its results")


def is_lowered(function: FuncOp) -> bool:
    return any(isinstance(op, KernelOp | _HostOp | SetupOp) for op in function.block.ops)


HOST = Dialect("host", [KernelFuncOp, LaunchOp, HostAllocOp, HostFreeOp, HostGuardOp, SetupOp])
