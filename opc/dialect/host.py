"""The host dialect: what runs between kernels. The interpreter, the C library and the Ascend caller all
follow a function of these ops."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl.ir import Block, Dialect, Operation, SSAValue
from xdsl.irdl import operand_def, region_def, result_def, traits_def, var_operand_def, var_result_def
from xdsl.traits import (
    IsolatedFromAbove,
    MemoryAllocEffect,
    MemoryFreeEffect,
    MemoryReadEffect,
    MemoryWriteEffect,
    NoTerminator,
)

from opc.dialect.attributes import (
    CountAttr,
    CountsAttr,
    FlagAttr,
    SizeAttr,
    SizesAttr,
    TextAttr,
    TextsAttr,
    TypeAttr,
    read_location,
    source_op,
)
from opc.dialect.function import FuncOp, ReturnOp, ops_in, returned
from opc.dialect.loop import KernelOp, symbols_of
from opc.dialect.plain import BlockOp, PlainOp, Property
from opc.dialect.syntax import type_of
from opc.shapes import dims
from opc.shapes.dims import Size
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
    @property
    def defines(self) -> tuple[str, ...]:
        """The sizes that it gives a value."""
        return ()

    def require_defined(self, *sizes: Size | str) -> None:
        names = {
            n for s in sizes for n in ([s] if isinstance(s, str) else (v.name for v in dims.variables(s)))
        }
        function = self.parent_op()
        while function is not None and not isinstance(function, FuncOp | SetupOp | KernelFuncOp):
            function = function.parent_op()
        function = function.parent_op() if isinstance(function, SetupOp) and not names else function
        self.require(isinstance(function, FuncOp), "it must be in a function, and at load it can use no size")
        assert isinstance(function, FuncOp)
        missing = names.difference(function.signature.definitions) if names else names
        # Until memory is planned, the graph's own ops define sizes.
        if missing and not any(isinstance(op, LaunchOp) and op.results for op in ops_in(function.block)):
            missing.difference_update(*(op.defines for op in function.walk() if isinstance(op, _HostOp)))
            self.require(not missing, f"nothing defines the size {min(missing, default='')}")

    def require_own(self, *buffers: SSAValue) -> None:
        is_own = all(isinstance(x.owner, HostAllocOp | ReuseOp) for x in buffers)
        self.require(is_own, "it changes only what host.alloc or host.reuse gives")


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
            self.require_own(buffer)
            self.require(buffer not in self.inputs, "it cannot write to a buffer that it reads")
        kernels = (op for op in function.block.ops if isinstance(op, KernelOp))
        self.require_defined(*(name for kernel in kernels for name in symbols_of(kernel)))


class HostAllocOp(_HostOp):
    """A buffer in the memory `space`. It is a result of the function, or is kept from load, or else lies in
    that `slot`: of the workspace, or `on_heap` if it moves or its size is not known when the call starts.

    A result may be given the memory of the input at the position `over`.
    """

    name = "host.alloc"
    buffer = result_def(TypeAttr)
    space = Property(TextAttr, "host")
    slot = Property(SizeAttr, -1)
    on_heap = Property(FlagAttr, False)
    over = Property(SizeAttr, -1)
    traits = traits_def(MemoryAllocEffect())

    def check(self) -> None:
        self.require(self.space in SPACES, f"the spaces are {SPACES}")
        self.require(type_of(self.buffer).is_known, "it needs a known type")
        self.require_defined(*type_of(self.buffer).shape or ())


class VariableOp(HostAllocOp):
    """A loop's carry, or a branch's result. It has no memory until a buffer is moved or copied to it."""

    name = "host.variable"


class ReuseOp(_HostOp):
    """The memory and the bytes of `source` under another type. A variable's memory may grow by it."""

    name = "host.reuse"
    source = operand_def(TypeAttr)
    buffer = result_def(TypeAttr)
    traits = traits_def(MemoryWriteEffect())

    def check(self) -> None:
        self.require_own(self.source)


def allocation_of(buffer: SSAValue) -> HostAllocOp | None:
    """Where a buffer's memory comes from, unless it is an input, a weight or a result of the setup."""
    while isinstance(buffer.owner, ReuseOp):
        buffer = buffer.owner.source
    return buffer.owner if isinstance(buffer.owner, HostAllocOp) else None


class CopyOp(_HostOp):
    """Gives `target` the bytes of `source`."""

    name = "host.copy"
    source = operand_def(TypeAttr)
    target = operand_def(TypeAttr)
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())

    def check(self) -> None:
        self.require_own(self.target)
        self.require(type_of(self.source).dtype is type_of(self.target).dtype, "it needs one element type")


class MoveOp(CopyOp):
    """Gives the variable `target` the memory of `source`, which is not read again."""

    name = "host.move"

    def check(self) -> None:
        super().check()
        self.require_own(self.source)
        self.require(isinstance(self.target.owner, VariableOp), "it moves to a variable")


class HostFreeOp(_HostOp):
    name = "host.free"
    buffer = operand_def(TypeAttr)
    traits = traits_def(MemoryFreeEffect())

    def check(self) -> None:
        self.require(isinstance(self.buffer.owner, HostAllocOp), "it frees only what host.alloc gives")
        assert self.parent is not None
        users = {self.parent.find_ancestor_op_in_block(use.operation) for use in self.buffer.uses}
        op = self.prev_op
        while op is not None and op is not self.buffer.owner:
            if not isinstance(op, HostFreeOp):
                users.discard(op)
            op = op.prev_op
        self.require(users == {self}, "the buffer is used or freed again after it")


class SetSizesOp(_HostOp):
    """Gives the sizes `symbols` these `values`, all at once."""

    name = "host.set"
    symbols = Property(TextsAttr)
    values = Property(SizesAttr)
    traits = traits_def(MemoryWriteEffect())

    @property
    def defines(self) -> tuple[str, ...]:
        return self.symbols

    def check(self) -> None:
        self.require(len(self.symbols) == len(self.values), "it needs a value for each symbol")
        self.require_defined(*self.values)


class _Defining(_HostOp):
    symbol = Property(TextAttr)
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())

    @property
    def defines(self) -> tuple[str, ...]:
        return (self.symbol,)


class HostSizeOp(_Defining):
    """Reads the size `symbol` from an i64 scalar that a kernel wrote."""

    name = "host.size"
    buffer = operand_def(TypeAttr)

    def check(self) -> None:
        self.require(str(type_of(self.buffer)) == "i64[]", "it reads an i64 scalar")


class HostDrawOp(_Defining):
    """Gives `symbol` the next random key: of the process, or of this op's own `seed` if it has one."""

    name = "host.draw"
    seed = Property(SizesAttr, ())


class _HostControl(_HostOp):
    first = region_def("single_block")
    second = region_def("single_block")
    traits = traits_def(NoTerminator(), MemoryReadEffect(), MemoryWriteEffect())

    def require_truth(self, *buffers: SSAValue) -> None:
        self.require([type_of(x).dtype for x in buffers] == ["bool"], "it is decided by one bool")


class HostIfOp(_HostControl):
    """Runs its first block if `predicate` is true, and else its second."""

    name = "host.if"
    predicate = operand_def(TypeAttr)

    def check(self) -> None:
        self.require_truth(self.predicate)


class HostWhileOp(_HostControl):
    """Runs its second block for as long as its first returns true, and `counter` is below each `limit`."""

    name = "host.while"
    counter = Property(TextAttr)
    limit = Property(SizesAttr, ())

    @property
    def defines(self) -> tuple[str, ...]:
        return (self.counter,)

    def check(self) -> None:
        self.require(isinstance(self.first.block.last_op, ReturnOp), "its first block must end in opc.return")
        self.require_truth(*returned(self.first.block))
        self.require_defined(*self.limit)


def host_ops(block: Block) -> Iterator[Operation]:
    """Those of the block in order, each followed by those within it."""
    for op in block.ops:
        yield op
        for region in op.regions:
            yield from host_ops(region.block)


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
        self.require_defined(self.condition)


class SetupOp(BlockOp):
    """Runs once, when the model is loaded. Every call reads the buffers that it returns."""

    name = "host.setup"
    buffers = var_result_def(TypeAttr)

    def check(self) -> None:
        self.require(isinstance(self.block.last_op, ReturnOp), "it must end in opc.return")
        types = [*map(type_of, returned(self.block))]
        self.require(types == [*map(type_of, self.results)], "it must return its results")


def is_lowered(function: FuncOp) -> bool:
    return any(isinstance(op, KernelOp | _HostOp | SetupOp) for op in ops_in(function.block))


HOST = Dialect(
    "host",
    [
        *(KernelFuncOp, LaunchOp, HostAllocOp, VariableOp, ReuseOp, CopyOp, MoveOp, HostFreeOp),
        *(HostGuardOp, SetSizesOp, HostSizeOp, HostDrawOp, HostIfOp, HostWhileOp, SetupOp),
    ],
)
