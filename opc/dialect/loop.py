"""The loop IR: kernels as nests of parallel and reducing loops over symbolic extents.

Addresses are dim expressions over the loop indices (`$0`, `$1`), so strides can be read off them.
Scalars are computed by the graph's own elementwise primitives, at rank 0. Half types are only loaded,
stored, selected and cast.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from xdsl.ir import Block, Operation, OpTraits, SSAValue
from xdsl.traits import IsolatedFromAbove, NoTerminator

from opc.dialect.syntax import PlainOp, Property, type_of
from opc.shapes import dims
from opc.shapes.dims import Dim, Size
from opc.shapes.dtypes import DType


def dtype_of(value: SSAValue) -> DType:
    dtype = type_of(value).dtype
    assert dtype is not None
    return dtype


class _Nest(PlainOp):
    traits = OpTraits(lambda: (NoTerminator(),))
    has_body = True

    @property
    def block(self) -> Block:
        return self.regions[0].block


class KernelOp(_Nest):
    """Its block's arguments are the buffers of its operands, then those of its results.

    `slots` is the memory plan: for each result, its slot of the workspace, or none if it has its own
    buffer. A `setup` kernel depends on no input, and runs once when the model is loaded.
    """

    name = "opc.kernel"
    traits = OpTraits(lambda: (NoTerminator(), IsolatedFromAbove()))
    sources = Property[tuple[str, ...]](())
    reason = Property[str]("")
    setup = Property[bool](False)
    slots = Property[tuple[int | None, ...]](())


class _Binding(PlainOp):
    """Defines `index`, which lies in `[0, extent)`."""

    index = Property[Dim]()
    extent = Property[Size]()

    @property
    def variable(self) -> dims.Variable:
        (variable,) = self.index.variables
        return variable


class LoopOp(_Nest, _Binding):
    """A target's schedule adds the rest. `lanes` iterations of at most `lane_bytes` make a vector.
    `unroll` iterations or vectors are interleaved. A `threaded` loop is shared among threads if the
    `work` of its nest, in instructions, repays that."""

    operand_count = 0
    lanes = Property[int](1)
    lane_bytes = Property[int](0)
    unroll = Property[int](1)
    threaded = Property[bool](False)
    work = Property[Size](0)

    @property
    def is_innermost(self) -> bool:
        return not any(isinstance(op, LoopOp) for op in self.block.ops)


class ForOp(LoopOp):
    """Its iterations are independent, unless it holds an `opc.running`."""

    name = "opc.for"
    result_count = 0

    @property
    def is_sequential(self) -> bool:
        return any(isinstance(op, RunningOp) for op in self.block.ops)


class FoldOp(LoopOp):
    """Combines, in any order, what its iterations yield. With `chunk`, that many steps are summed
    apart, and added to the total with compensation, which bounds the rounding error of a long sum."""

    name = "opc.fold"
    result_count = 1
    combiner = Property[str]()
    chunk = Property[int](0)

    @property
    def factors(self) -> tuple[SSAValue, ...]:
        assert self.block.last_op is not None
        return tuple(self.block.last_op.operands)


class YieldOp(PlainOp):
    """A fold's term. Two operands are multiplied, and the product need not be rounded."""

    name = "opc.yield"
    result_count = 0


class RunningOp(PlainOp):
    """Its operand, combined over the iterations of the enclosing loop so far."""

    name = "opc.running"
    operand_count = result_count = 1
    combiner = Property[str]()


class LoadOp(PlainOp):
    """The buffer's element `at`. Where `when` is false nothing is read, and the result is 0."""

    name = "opc.load"
    operand_count = result_count = 1
    at = Property[Size]()
    when = Property[Size](1)


class StoreOp(PlainOp):
    """Writes its second operand to element `at` of its first. For the CPU, further operands may follow it."""

    name = "opc.store"
    result_count = 0
    at = Property[Size]()


class PrefetchOp(PlainOp):
    """Asks for the buffer's element `at` to be brought into the cache. It may lie outside the buffer."""

    name = "opc.prefetch"
    operand_count, result_count = 1, 0
    at = Property[Size]()


class ScalarOp(PlainOp):
    """A number, or the value of a dim expression."""

    name = "opc.scalar"
    operand_count, result_count = 0, 1
    value = Property[Any]()


class ComputeOp(PlainOp):
    """The elementwise primitive named `function`."""

    name = "opc.compute"
    result_count = 1
    function = Property[str]()


class BindOp(_Binding):
    """Makes its i64 operand an index, clamped into range."""

    name = "opc.bind"
    operand_count, result_count = 1, 0


class CheckOp(PlainOp):
    """If its operand is ever false, the call fails with `message` once the kernel has run."""

    name = "opc.fail_unless"
    operand_count, result_count = 1, 0
    message = Property[str]()


class ScratchOp(PlainOp):
    """A buffer that lives for one iteration of the enclosing loop. It is on the stack if it has at most
    `on_stack` elements, and otherwise on the heap."""

    name = "opc.scratch"
    operand_count, result_count = 0, 1
    on_stack = Property[int](0)


class ProductOp(PlainOp):
    """A block of a matrix product, for a target that has `vectors` of `lanes` to a panel.

    Its operands are `(result, left, right, row_offsets[, depth_offsets])`. `result[r*width + c]` becomes the
    sum over `k < depth` of `left[row_offsets[r] + k*left_stride]`, or `+ depth_offsets[k]`, times
    `right[at + panel*panel_stride + k*stride + column]`, where `c` is that column of that panel.
    """

    name = "opc.product"
    result_count = 0
    rows = Property[Size]()
    columns = Property[Size]()
    depth = Property[Size]()
    left_stride = Property[Size](0)
    at = Property[Size]()
    stride = Property[Size]()
    panel_stride = Property[Size]()
    width = Property[int]()
    lanes = Property[int]()
    vectors = Property[int]()


class RoutineOp(PlainOp):
    """The routine named `function`, on whole buffers: its operands', then its result's."""

    name = "opc.routine"
    result_count = 0
    function = Property[str]()
    extents = Property[tuple[Size, ...]]()
    combiner = Property[str]("set")


LOOP_OPS = (
    KernelOp,
    ForOp,
    FoldOp,
    YieldOp,
    RunningOp,
    LoadOp,
    StoreOp,
    PrefetchOp,
    ScalarOp,
    ComputeOp,
    BindOp,
    CheckOp,
    ScratchOp,
    ProductOp,
    RoutineOp,
)


def loops_in(block: Block) -> Iterator[LoopOp]:
    return (op for op in block.ops if isinstance(op, LoopOp))


def expressions(op: Operation) -> tuple[Size, ...]:
    """The dim expressions that an op evaluates."""
    if isinstance(op, LoadOp):
        return op.at, op.when
    if isinstance(op, StoreOp | PrefetchOp):
        return (op.at,)
    if isinstance(op, ProductOp):
        return op.rows, op.columns, op.depth, op.left_stride, op.at, op.stride, op.panel_stride
    if isinstance(op, RoutineOp):
        return op.extents
    if isinstance(op, ScalarOp) and isinstance(op.value, Dim):
        return (op.value,)
    return (op.extent,) if isinstance(op, _Binding) else ()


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
