"""The loop IR: kernels as nests of parallel and reducing loops over symbolic extents.

Addresses are dim expressions over the loop indices (`$0`, `$1`), so strides can be read off them.
Scalars are computed by the graph's own elementwise primitives, at rank 0. Half types are only loaded,
stored, selected and cast.
"""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.ir import Block, BlockArgument, Operation, SSAValue
from xdsl.irdl import operand_def, result_def, traits_def, var_operand_def, var_result_def
from xdsl.traits import (
    IsolatedFromAbove,
    IsTerminator,
    MemoryAllocEffect,
    MemoryReadEffect,
    MemoryWriteEffect,
    NoMemoryEffect,
)

from opc.dialect.attributes import (
    FlagAttr,
    IndexAttr,
    NumberAttr,
    SizeAttr,
    SizesAttr,
    TextAttr,
    TextsAttr,
    TypeAttr,
)
from opc.dialect.definition import definitions
from opc.dialect.operation import value_of
from opc.dialect.plain import BlockOp, PlainOp, Property
from opc.dialect.primitives import COMBINERS, Map
from opc.dialect.routine import Routine
from opc.dialect.syntax import type_of
from opc.errors import OpcError
from opc.shapes import dims
from opc.shapes.dims import Dim, Shape, Size
from opc.shapes.dtypes import DType


def dtype_of(value: SSAValue) -> DType:
    dtype = type_of(value).dtype
    assert dtype is not None
    return dtype


class KernelOp(BlockOp):
    """Its block's arguments are the buffers of its operands, then those of its results. `sources` are the
    ops of the model that it computes, and `reason` says why its results are stored. One that runs
    `in_place` may be given an operand's buffer for a result, so it must not repeat a step."""

    name = "opc.kernel"
    inputs = var_operand_def(TypeAttr)
    outputs = var_result_def(TypeAttr)
    sources = Property(TextsAttr, ())
    reason = Property(TextAttr, "")
    in_place = Property(FlagAttr, False)
    traits = traits_def(IsolatedFromAbove())

    def check(self) -> None:
        types = [*map(type_of, self.operands), *map(type_of, self.results)]
        self.require(
            types == list(map(type_of, self.block.args)), "it needs a buffer for each operand and result"
        )
        self.require(
            self.results and all(type.is_known for type in types), "it needs results, and known types"
        )


class KernelPart(PlainOp):
    """An op within a kernel."""

    @property
    def expressions(self) -> Shape:
        """The dim expressions that it evaluates."""
        return ()

    def check(self) -> None:
        free = {
            v.name for size in self.expressions for v in dims.variables(size) if isinstance(v, dims.Index)
        }
        op: Operation | None = self
        while op is not None and not isinstance(op, KernelOp):
            earlier = op.prev_op if free else None
            op = earlier or op.parent_op()
            if isinstance(op, BindOp) or (isinstance(op, LoopOp) and not earlier):
                free.discard(op.variable.name)
        self.require(op is not None, "it must be within a kernel")
        self.require(not free, f"no loop binds the index {min(free, default='')}")

    def require_scalars(self, *values: SSAValue, like: SSAValue | None = None) -> None:
        """With `like`, they have its element type."""
        for value in values:
            is_scalar = type_of(value).shape == () and type_of(value).dtype and not _is_buffer(value)
            self.require(is_scalar, f"it needs a scalar, not a buffer or a tensor {type_of(value)}")
            self.require(
                not like or dtype_of(value) is type_of(like).dtype, f"{type_of(value)} is of the wrong type"
            )

    def require_buffers(self, *values: SSAValue, written: bool = False) -> None:
        for value in values:
            self.require(_is_buffer(value), "it needs a buffer, not a scalar")
            kernel = value.owner.parent_op()
            is_input = isinstance(value, BlockArgument) and kernel and value.index < len(kernel.operands)
            self.require(not (written and is_input), "it cannot write to an operand of the kernel")

    def require_combiner(self, combiner: str) -> None:
        self.require(combiner in COMBINERS, f"there is no combiner {combiner}")


def _is_buffer(value: SSAValue) -> bool:
    return isinstance(value, BlockArgument) or isinstance(value.owner, ScratchOp)


class _Binding(KernelPart):
    """Defines `index`, which lies in `[0, extent)`."""

    index = Property(IndexAttr)
    extent = Property(SizeAttr)

    @property
    def variable(self) -> dims.Variable:
        (variable,) = self.index.variables
        return variable

    @property
    def expressions(self) -> Shape:
        return (self.extent,)


class LoopOp(_Binding, BlockOp):
    @property
    def is_innermost(self) -> bool:
        return not any(isinstance(op, LoopOp) for op in self.block.ops)

    def check(self) -> None:
        super().check()
        self.require(not self.block.args, "its block takes no arguments")


class ForOp(LoopOp):
    """Its iterations are independent, unless it holds an `opc.running`."""

    name = "opc.for"

    @property
    def is_sequential(self) -> bool:
        return any(isinstance(op, RunningOp) for op in self.block.ops)


class FoldOp(LoopOp):
    """Combines, in any order, what its iterations yield."""

    name = "opc.fold"
    total = result_def(TypeAttr)
    combiner = Property(TextAttr)

    @property
    def factors(self) -> tuple[SSAValue, ...]:
        assert self.block.last_op is not None
        return tuple(self.block.last_op.operands)

    def check(self) -> None:
        super().check()
        self.require_combiner(self.combiner)
        self.require(isinstance(self.block.last_op, YieldOp), "it must end in opc.yield")
        self.require_scalars(self.total, *self.factors, like=self.total)


class YieldOp(KernelPart):
    """A fold's term. Two operands are multiplied, and the product need not be rounded."""

    name = "opc.yield"
    factors = var_operand_def(TypeAttr)
    traits = traits_def(IsTerminator(), NoMemoryEffect())

    def check(self) -> None:
        self.require(isinstance(self.parent_op(), FoldOp), "it must end a fold")
        self.require(len(self.operands) in (1, 2), "it takes one or two operands")


class RunningOp(KernelPart):
    """Its operand, combined over the iterations of the enclosing loop so far."""

    name = "opc.running"
    term = operand_def(TypeAttr)
    total = result_def(TypeAttr)
    combiner = Property(TextAttr)
    # The total so far is state, which must not be hoisted or merged.
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())

    def check(self) -> None:
        self.require(isinstance(self.parent_op(), ForOp), "it must be in an opc.for")
        self.require_combiner(self.combiner)
        self.require_scalars(self.total, self.term, like=self.total)


class LoadOp(KernelPart):
    """The buffer's element `at`. Where `when` is false nothing is read, and the result is 0."""

    name = "opc.load"
    buffer = operand_def(TypeAttr)
    element = result_def(TypeAttr)
    at = Property(SizeAttr)
    when = Property(SizeAttr, 1)
    traits = traits_def(MemoryReadEffect())

    @property
    def expressions(self) -> Shape:
        return self.at, self.when

    def check(self) -> None:
        super().check()
        self.require_buffers(self.buffer)
        self.require_scalars(self.element, like=self.buffer)


class StoreOp(KernelPart):
    """Writes its values to the buffer's elements from `at` on."""

    name = "opc.store"
    buffer = operand_def(TypeAttr)
    values = var_operand_def(TypeAttr)
    at = Property(SizeAttr)
    traits = traits_def(MemoryWriteEffect())

    @property
    def expressions(self) -> Shape:
        return (self.at,)

    def check(self) -> None:
        super().check()
        self.require(self.values, "it needs a value")
        self.require_buffers(self.buffer, written=True)
        self.require_scalars(*self.values, like=self.buffer)


class ScalarOp(KernelPart):
    """A number, or the value of a dim expression."""

    name = "opc.scalar"
    result = result_def(TypeAttr)
    value = Property(NumberAttr)
    traits = traits_def(NoMemoryEffect())

    @property
    def expressions(self) -> Shape:
        return (self.value,) if isinstance(self.value, Dim) else ()

    def check(self) -> None:
        super().check()
        self.require_scalars(self.result)


class ComputeOp(KernelPart):
    """The elementwise primitive named `function`, whose own rule checks the types."""

    name = "opc.compute"
    arguments = var_operand_def(TypeAttr)
    result = result_def(TypeAttr)
    function = Property(TextAttr)
    traits = traits_def(NoMemoryEffect())

    def check(self) -> None:
        kind = definitions().get(self.function)
        self.require(kind and issubclass(kind, Map), f"there is no elementwise primitive {self.function}")
        self.require_scalars(self.result, *self.operands)
        assert kind is not None
        named = {field.name: dtype_of(self.result) for field in kind.fields() if field.name == "dtype"}
        try:
            op = kind.bind(list(map(value_of, self.operands)), named, value_of)
            op.check()
        except OpcError as error:
            return self.require(False, error.diagnostics[0].message)
        self.require(op.results == (type_of(self.result),), f"{op} gives {op.results[0]}")
        return self.require_scalars(*self.operands[self.function == "where" :], like=self.operands[-1])


class BindOp(_Binding):
    """Makes its i64 operand an index for the ops after it, clamped into range."""

    name = "opc.bind"
    position = operand_def(TypeAttr)
    # No SSA value stands for the index, so only an effect keeps its definition in place.
    traits = traits_def(MemoryWriteEffect())

    def check(self) -> None:
        super().check()
        self.require_scalars(self.position)
        self.require(dtype_of(self.position) is DType.i64, "it takes an i64")


class CheckOp(KernelPart):
    """If its operand is ever false, the call fails with `message` once the kernel has run. The `code` is
    `index` or `assertion`."""

    name = "opc.fail_unless"
    condition = operand_def(TypeAttr)
    message = Property(TextAttr)
    code = Property(TextAttr, "index")
    traits = traits_def(MemoryWriteEffect())

    def check(self) -> None:
        self.require_scalars(self.condition)
        self.require(dtype_of(self.condition).is_bool, "it takes a bool")


class ScratchOp(KernelPart):
    """A buffer that lives for one iteration of the enclosing loop."""

    name = "opc.scratch"
    buffer = result_def(TypeAttr)
    traits = traits_def(MemoryAllocEffect())

    def check(self) -> None:
        self.require(type_of(self.buffer).is_known, "it needs a known type")


class RoutineOp(KernelPart):
    """The routine named `function`, on whole buffers: its operands', then its result's."""

    name = "opc.routine"
    buffers = var_operand_def(TypeAttr)
    function = Property(TextAttr)
    extents = Property(SizesAttr)
    combiner = Property(TextAttr, "set")
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())

    @property
    def expressions(self) -> Shape:
        return self.extents

    def check(self) -> None:
        super().check()
        self.require(
            issubclass(definitions().get(self.function, type), Routine),
            f"there is no routine {self.function}",
        )
        self.require(self.combiner in ("set", *COMBINERS), f"there is no combiner {self.combiner}")
        self.require_buffers(*self.operands[:-1])
        self.require_buffers(*self.operands[-1:], written=True)


LOOP_OPS = (
    *(KernelOp, ForOp, FoldOp, YieldOp, RunningOp, LoadOp, StoreOp),
    *(ScalarOp, ComputeOp, BindOp, CheckOp, ScratchOp, RoutineOp),
)


def loops_in(block: Block) -> Iterator[LoopOp]:
    return (op for op in block.ops if isinstance(op, LoopOp))


def expressions(op: Operation) -> Shape:
    return op.expressions if isinstance(op, KernelPart) else ()


def symbols_of(kernel: KernelOp) -> list[str]:
    """The names of the sizes that a kernel needs."""
    ops = list(kernel.block.walk())
    buffers = [*kernel.results, *(op.buffer for op in ops if isinstance(op, ScratchOp))]
    sizes = [
        *(size for op in ops for size in expressions(op)),
        *(value_of(buffer).size for buffer in buffers),
    ]
    return sorted({v.name for size in sizes for v in dims.variables(size) if isinstance(v, dims.Symbol)})


class Dependence:
    """For each value and each bound index of a kernel, the names of the loop indices that it varies with."""

    def __init__(self, kernel: KernelOp) -> None:
        self.values: dict[SSAValue, frozenset[str]] = {}
        self.bound: dict[str, frozenset[str]] = {}
        self._visit(kernel.block, None)

    def of_size(self, size: Size) -> frozenset[str]:
        indices = (v.name for v in dims.variables(size) if isinstance(v, dims.Index))
        return frozenset().union(*(self.bound.get(name, (name,)) for name in indices))

    def of(self, op: Operation) -> frozenset[str]:
        """What the op's own operands and expressions vary with."""
        parts = [*map(self.of_size, expressions(op)), *(self.values.get(x, ()) for x in op.operands)]
        return frozenset().union(*parts)

    def stride(self, size: Size, index: dims.Variable) -> Size | None:
        """By how much `size` grows with each step of a loop, if that is the same for all steps."""
        parts = dims.linear(size, index)
        return None if parts is None or any(index.name in self.of_size(part) for part in parts) else parts[0]

    def _visit(self, block: Block, loop: LoopOp | None) -> None:
        for op in block.ops:
            varies = self.of(op)
            if isinstance(op, LoopOp):
                self._visit(op.block, op)
                varies = varies.union(*map(self.of, op.block.walk())) - {
                    inner.variable.name for inner in op.walk() if isinstance(inner, LoopOp)
                }
            elif isinstance(op, BindOp):
                self.bound[op.variable.name] = varies
            elif isinstance(op, RunningOp) and loop:
                varies |= {loop.variable.name}
            elif isinstance(op, StoreOp) and isinstance(op.operands[0].owner, ScratchOp):
                self.values[op.operands[0]] = varies
            self.values.update(dict.fromkeys(op.results, varies))
