"""Running a kernel a block at a time. Each loop is an axis, and each scalar is an array over the block."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
from xdsl.ir import Block, Operation, SSAValue

from opc.dialect import loop as ir
from opc.dialect.definition import definition
from opc.dialect.ops.creation import number_as
from opc.dialect.ops.elementwise import ScalarFunction
from opc.dialect.primitives import COMBINERS
from opc.errors import VerifyError
from opc.shapes import dims, dtypes
from opc.shapes.dims import Size
from opc.shapes.dtypes import Array
from opc.targets.interp.routines import ROUTINES

BLOCK_ELEMENTS = 1 << 18
CONTIGUOUS_RUN = 1024
MATRIX_REUSE = 256
"""A matrix product never holds all its terms, so its block may have this many times more."""
LONG_SUM, LONG_PRODUCT = 128, 1 << 14

_SIZE_FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "floordiv": np.floor_divide,
    "mod": lambda a, b: a - a // np.int64(b) * b,
    "min": np.minimum,
    "max": np.maximum,
    "equal": np.equal,
    "unequal": np.not_equal,
    "at_least": np.greater_equal,
    "all": np.logical_and,
    "any": np.logical_or,
    "broadcast": lambda a, b: np.where(a == 1, b, a),
}


def run_kernel(kernel: ir.KernelOp, buffers: Sequence[Array], sizes: Mapping[str, int]) -> None:
    _Run(kernel, buffers, sizes).block(kernel.block)


def _depth(block: Block) -> int:
    return max((1 + _depth(loop.block) for loop in ir.loops_in(block)), default=0)


class _Run:
    def __init__(self, kernel: ir.KernelOp, buffers: Sequence[Array], sizes: Mapping[str, int]) -> None:
        self.rank = _depth(kernel.block)
        self.values: dict[SSAValue, Array] = dict(zip(kernel.block.args, buffers))
        self.variables: dict[str, Any] = dict(sizes)
        self.ranges: dict[str, range] = {}
        self.carried: dict[Operation, Array] = {}

    def size(self, size: Size) -> Any:
        total: Any = 0
        for monomial, coefficient in dims.terms(size):
            total = total + math.prod(map(self._atom, monomial), start=coefficient)
        return total

    def _atom(self, atom: dims.Atom) -> Any:
        if isinstance(atom, dims.Variable):
            return self.variables[atom.name]
        assert isinstance(atom, dims.Apply)
        args = [self.size(arg) for arg in atom.args]
        if not any(isinstance(arg, np.ndarray) for arg in args):
            return atom.function.build(*map(int, args))
        name = atom.function.name
        return np.asarray(
            np.where(*args) if name == "where" else reduce(_SIZE_FUNCTIONS[name], args), np.int64
        )

    def block(self, block: Block, until: Operation | None = None) -> None:
        for op in block.ops:
            if op is until:
                return
            if (result := self._op(op)) is not None:
                result = np.asarray(result)
                self.values[op.results[0]] = result.reshape((1,) * self.rank) if not result.ndim else result
            for operand in op.operands:
                if operand.owner.parent is block and operand.has_one_use() and not isinstance(op, ir.YieldOp):
                    del self.values[operand]

    def _op(self, op: Operation) -> Any:
        args = [self.values[operand] for operand in op.operands]
        match op:
            case ir.ComputeOp():
                return _compute(op.function, ir.dtype_of(op.results[0]), args)
            case ir.LoadOp():
                return self._load(op, args[0])
            case ir.ScalarOp() if isinstance(op.value, dims.Dim):
                return np.asarray(self.size(op.value)).astype(ir.dtype_of(op.results[0]).dtype)
            case ir.ScalarOp():
                return number_as(op.value, ir.dtype_of(op.results[0]))
            case ir.FoldOp():
                return self._fold(op)
            case ir.RunningOp():
                return self._running(op, args[0])
            case ir.ForOp():
                for _ in self._blocks(op):
                    self.block(op.block)
            case ir.StoreOp():
                for offset, value in enumerate(args[1:]):
                    self._store(args[0], op.at + offset, value)
            case ir.RoutineOp():
                ROUTINES[op.function](*args, *map(self.size, op.extents), op.combiner)
            case ir.BindOp():
                self.variables[op.variable.name] = np.clip(args[0], 0, max(self.size(op.extent) - 1, 0))
            case ir.CheckOp() if not args[0].all():
                raise VerifyError(op.message, code=op.code)
        return None

    def _volume(self, block: Block) -> float:
        """How many elements the loops in `block` span."""
        return max(
            (self.size(loop.extent) * self._step_volume(loop) for loop in ir.loops_in(block)), default=1
        )

    def _step_volume(self, loop: ir.LoopOp) -> float:
        is_product = isinstance(loop, ir.FoldOp) and len(loop.factors) > 1
        return self._volume(loop.block) / (MATRIX_REUSE if is_product else 1)

    def _walks_memory(self, loop: ir.LoopOp) -> bool:
        """Whether an inner loop reads along this one, which must then stay wide for NumPy to be fast."""
        loads = (op for inner in ir.loops_in(loop.block) for op in inner.walk() if isinstance(op, ir.LoadOp))
        return any((dims.linear(load.at, loop.variable) or (0,))[0] == 1 for load in loads)

    def _blocks(self, loop: ir.LoopOp) -> Iterator[None]:
        name, extent, axis = loop.variable.name, self.size(loop.extent), len(self.ranges)
        step_volume = self._step_volume(loop)
        if isinstance(loop, ir.ForOp) or not step_volume:
            step_volume = max(step_volume, 1)
        room = BLOCK_ELEMENTS // math.prod(map(len, self.ranges.values()))
        step = max(int(room / step_volume), 1)
        if self._walks_memory(loop):
            step = max(step, min(room, CONTIGUOUS_RUN))
        for start in range(0, extent, step):
            steps = self.ranges[name] = range(start, min(start + step, extent))
            self.variables[name] = np.arange(steps.start, steps.stop).reshape(
                [-1 if k == axis else 1 for k in range(self.rank)]
            )
            yield
        self.ranges.pop(name, None)

    def _view(self, buffer: Array, at: Size) -> Array | None:
        """The elements at an address that is affine in the loop indices, without a copy."""
        shape, strides = [1] * self.rank, [0] * self.rank
        first = 0
        for index in (v for v in dims.variables(at) if isinstance(v, dims.Index)):
            parts = dims.linear(at, index) if index.name in self.ranges else None
            if parts is None or any(isinstance(v, dims.Index) for v in dims.variables(parts[0])):
                return None
            axis, stride, at = list(self.ranges).index(index.name), self.size(parts[0]), parts[1]
            shape[axis], strides[axis] = len(self.ranges[index.name]), stride * buffer.itemsize
            first += stride * self.ranges[index.name].start
        offset = (first + self.size(at)) * buffer.itemsize
        return np.ndarray(shape, buffer.dtype, buffer.view(np.uint8), offset, strides)

    def _load(self, op: ir.LoadOp, buffer: Array) -> Array:
        if not buffer.size:
            return np.zeros((), buffer.dtype)
        if op.when != 1:
            found = buffer.take(self.size(op.at), mode="clip")
            return np.where(self.size(op.when), found, np.zeros((), buffer.dtype))
        view = self._view(buffer, op.at)
        return np.asarray(buffer.take(self.size(op.at))) if view is None else view

    def _store(self, buffer: Array, at: Size, value: Array) -> None:
        if (view := self._view(buffer, at)) is None:
            buffer[self.size(at)] = value
        else:
            view[...] = value

    def _spread(self, value: Array, axes: Sequence[int]) -> Array:
        """`value`, with the block's full length along `axes` even where it does not vary."""
        lengths = [len(steps) for steps in self.ranges.values()]
        return np.broadcast_to(value, [lengths[k] if k in axes else n for k, n in enumerate(value.shape)])

    def _terms(self, fold: ir.FoldOp) -> Iterator[list[Array]]:
        """The factors for each block of a fold, and of the folds that it directly consists of."""
        inner = fold.factors[0].owner
        is_chain = isinstance(inner, ir.FoldOp) and inner.next_op is fold.block.last_op
        chained = (
            inner
            if is_chain
            and isinstance(inner, ir.FoldOp)
            and len(fold.factors) == 1
            and inner.combiner == fold.combiner
            else None
        )
        for _ in self._blocks(fold):
            self.block(fold.block, until=chained)
            yield from self._terms(chained) if chained else [[self.values[x] for x in fold.factors]]

    def _fold(self, fold: ir.FoldOp) -> Array:
        combiner, dtype, outer = COMBINERS[fold.combiner], ir.dtype_of(fold.results[0]), len(self.ranges)
        total = number_as(combiner.identity(dtype), dtype)
        # NumPy sums pairwise only along contiguous memory, so a long sum needs a wider type.
        is_rounded = dtype.is_float and fold.combiner == "sum"
        steps = math.prod(self.size(op.extent) for op in fold.walk() if isinstance(op, ir.FoldOp))
        is_long = is_rounded and steps > (LONG_PRODUCT if fold.factors[1:] else LONG_SUM)
        accumulator = np.dtype(np.float64) if is_long else dtype.dtype
        for factors in self._terms(fold):
            axes = tuple(range(outer, len(self.ranges)))
            factors = [self._spread(factor, axes) for factor in factors]
            if len(factors) == 1:
                part = combiner.numpy.reduce(factors[0], axes, accumulator, keepdims=True)
            else:
                x, y = (factor.astype(accumulator, copy=False) for factor in factors)
                part = _contract(x, y, axes)
            total = combiner.numpy(total, part)
        return total.astype(dtype.dtype, copy=False)

    def _running(self, op: ir.RunningOp, value: Array) -> Array:
        combine, axis = COMBINERS[op.combiner].numpy, len(self.ranges) - 1
        value = self._spread(value, [axis])
        if resumed := list(self.ranges.values())[axis].start > 0:
            value = np.concatenate([self.carried[op], value], axis)
        result: Array = combine.accumulate(value, axis, value.dtype)
        self.carried[op] = result.take([-1], axis)
        return result[(slice(None),) * axis + (slice(int(resumed), None),)]


def _compute(function: str, dtype: dtypes.DType, args: Sequence[Array]) -> Array:
    op = definition(function)
    if issubclass(op, ScalarFunction):
        return op.compute(*args)
    return dtypes.convert(args[0], dtype) if function == "cast" else args[0].view(dtype.dtype)


def _contract(x: Array, y: Array, axes: Sequence[int]) -> Array:
    """The sum of `x * y` over `axes`, as a batch of matrix products."""
    kept = [k for k in range(x.ndim) if k not in axes]
    rows = [k for k in kept if x.shape[k] > y.shape[k]]
    columns = [k for k in kept if x.shape[k] < y.shape[k]]
    batch = [k for k in kept if x.shape[k] == y.shape[k]]

    def matrices(array: Array, first: Sequence[int], second: Sequence[int], unused: Sequence[int]) -> Array:
        shape = [math.prod(array.shape[k] for k in group) for group in (batch, first, second)]
        return array.transpose(*batch, *first, *second, *unused).reshape(shape)

    product = matrices(x, rows, axes, columns) @ matrices(y, axes, columns, rows)
    order = [*batch, *rows, *columns, *axes]
    shape = [1 if k in axes else max(x.shape[k], y.shape[k]) for k in order]
    return np.asarray(product.reshape(shape).transpose(np.argsort(order)))
