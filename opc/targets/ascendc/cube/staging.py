"""Bringing factors into a type and a layout that the Cube reads, by kernels for the vector cores."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from opc.dialect import loop as ir
from opc.lowering.nodes import ScalarNode
from opc.shapes import dims
from opc.shapes.dims import Index, Size
from opc.shapes.dtypes import DType
from opc.shapes.types import flat_index
from opc.targets.ascendc.cube.costs import SUM_TYPES, expected
from opc.targets.ascendc.cube.factors import Contraction, StridedView, computes, steps_of, strided_load
from opc.targets.operators.addresses import by_stride
from opc.targets.operators.computation import Computation, GlobalBuffer, Stores, of_kind


def in_memory_order(node: ScalarNode, loops: Iterable[Index]) -> list[Index]:
    """As the address of a store, or of a value's first load, has them."""
    accesses = [node] if node.kind is ir.StoreOp else of_kind(ir.LoadOp, [node])
    known = [loop for access in accesses[:1] for loop in by_stride(access.sizes[0])]
    return sorted(loops, key=lambda loop: (known.index(loop) if loop in known else -1, loop.key))


def _windows(load: StridedView, product: Contraction) -> list[Index]:
    """The loops within one step of the depth, if they slide windows that read elements more than once."""
    strides = load.strides
    within = [loop for loop in strides if expected(strides[loop]) < expected(strides[product.inner])]
    span = sum(expected((loop.extent - 1) * strides[loop]) for loop in within)
    slide = set(within) & set(product.depth) and all(dims.nonnegative(strides[loop]) for loop in within)
    return within if slide and span < expected(steps_of(within)) else []


class Stager:
    """`kernels` are those of the operator so far. New ones are parts of the model's `current` kernel."""

    def __init__(self, computation: Computation) -> None:
        self.nodes, self.buffers = computation.nodes, computation.buffers
        self.kernels: list[Stores] = []
        self.current: ir.KernelOp
        self._narrowed: dict[tuple[int, DType], int] = {}

    def add(self, store: ScalarNode) -> None:
        self.kernels.append(Stores((store,), self.current))

    def store(self, buffer: int, at: Size, value: ScalarNode) -> ScalarNode:
        return self.nodes.make(ir.StoreOp, None, [value], (at,), buffer)

    def cast(self, value: ScalarNode, dtype: DType | None) -> ScalarNode:
        return value if value.dtype is dtype else self.nodes.make(ir.ComputeOp, dtype, [value], (), "cast")

    def room(self, dtype: DType | None, loops: Sequence[Index]) -> ScalarNode:
        """The load from a new buffer, in which the loops lie in this order."""
        at = flat_index(tuple(loop.dim for loop in loops), tuple(loop.extent for loop in loops))
        return self.nodes.make(ir.LoadOp, dtype, (), (at, 1), self._new_buffer(dtype, steps_of(loops)))

    def kept(self, value: ScalarNode, loops: Sequence[Index]) -> ScalarNode:
        """The value, as a load from where a new kernel stores it."""
        load = self.room(value.dtype, loops)
        self.add(self.store(load.detail, load.sizes[0], value))
        return load

    def _new_buffer(self, dtype: DType | None, count: Size) -> int:
        assert dtype is not None
        self.buffers.append(GlobalBuffer(f"work{len(self.buffers)}", "workspace", dtype, count))
        return len(self.buffers) - 1

    def factor_type(self, sum_type: DType | None, factors: Sequence[ScalarNode]) -> DType | None:
        """The narrowest of the Cube's types that holds the factors exactly."""
        own = (dtype for dtype, wide in SUM_TYPES.items() if wide is sum_type)
        return next((dtype for dtype in own if all(self._fits(factor, dtype) for factor in factors)), None)

    def _writers(self, load: ScalarNode) -> list[tuple[Stores, ScalarNode]]:
        if load.kind is not ir.LoadOp or self.buffers[load.detail].role != "workspace":
            return []
        return [(k, store) for k in self.kernels for store in k.roots if store.detail == load.detail]

    def _fits(self, node: ScalarNode, dtype: DType) -> bool:
        """Whether the node only widens values of this type."""
        if node.dtype is dtype:
            return True
        if node.kind is ir.ScalarOp and not node.sizes:
            with np.errstate(all="ignore"):
                return bool(np.asarray(node.detail).astype(dtype.dtype).item() == node.detail)
        if computes(node, "cast"):
            return node.args[0].dtype is dtype
        if computes(node, "where"):
            return all(self._fits(side, dtype) for side in node.args[1:])
        writers = self._writers(node)
        return bool(writers) and all(self._fits(store.args[0], dtype) for _, store in writers)

    def narrow(self, node: ScalarNode, dtype: DType) -> ScalarNode:
        """The same value in its `factor_type`."""
        if node.dtype is dtype:
            return node
        if computes(node, "cast"):
            return node.args[0]
        args, detail = node.args, node.detail
        if computes(node, "where"):
            args = (args[0], *(self.narrow(side, dtype) for side in args[1:]))
        elif node.kind is ir.LoadOp:
            if (detail, dtype) not in self._narrowed:
                self._narrowed[detail, dtype] = self._narrow_buffer(node, dtype)
            detail = self._narrowed[detail, dtype]
        return self.nodes.make(node.kind, dtype, args, node.sizes, detail, origin=node.origin)

    def _narrow_buffer(self, load: ScalarNode, dtype: DType) -> int:
        """A buffer with the same elements in the narrow type."""
        writers = [(k, store.sizes[0], self.narrow(store.args[0], dtype)) for k, store in self._writers(load)]
        _, at, value = writers[0]
        if len(writers) == 1 and value.kind is ir.LoadOp and value.sizes == (at, 1):
            return int(value.detail)
        number = self._new_buffer(dtype, self.buffers[load.detail].count)
        self.kernels += [replace(k, roots=(self.store(number, at, value),)) for k, at, value in writers]
        return number

    def readable(self, product: Contraction, factor: ScalarNode) -> ScalarNode:
        """The factor itself if the Cube can read it, and otherwise a copy whose depth is consecutive."""
        if product.matrix(factor):
            return factor
        inner, load = product.inner, strided_load(factor)
        loops = in_memory_order(factor, factor.free - {inner})
        if not (load and (windows := _windows(load, product))):
            return self.kept(factor, [*loops, inner])
        # Windows overlap in the copy too, so an image only has its channels moved last.
        outer, plane = factor.free - set(windows), load.strides[inner]
        are_planes = load.start == 0 and load.stride_over(load.ordered(outer)) == plane
        if not (are_planes and self.buffers[load.buffer].count == plane * steps_of(outer)):
            span = 1 + dims.total((loop.extent - 1) * load.strides[loop] for loop in windows)
            plane = span * dims.minimum(1, *(loop.extent for loop in windows))
        place, within = self.nodes.pool.unique(plane), dims.total(k.dim * load.strides[k] for k in windows)
        image = self.nodes.make(
            ir.LoadOp, factor.dtype, (), (factor.sizes[0] - within + place.dim, 1), load.buffer
        )
        copy = self.kept(image, [*(loop for loop in loops if loop in outer), place, inner])
        return self.nodes.substitute([copy], {place: within})[0]
