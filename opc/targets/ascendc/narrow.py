"""Passing indices from one kernel to the next as i32, which is half the bytes and needs no check."""

from __future__ import annotations

from dataclasses import dataclass, replace

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from opc.dialect import loop as ir
from opc.dialect.attributes import TypeAttr
from opc.dialect.function import FuncOp
from opc.dialect.syntax import type_of
from opc.passes.base import FunctionPass
from opc.shapes.dtypes import DType
from opc.shapes.types import TensorType
from opc.targets.ascendc.indices import LARGEST
from opc.targets.ascendc.units import runs_on_core

_WIDE, _NARROW = TensorType(DType.i64, ()), TensorType(DType.i32, ())


def _buffers(result: SSAValue) -> list[SSAValue] | None:
    """The buffers through which kernels read a result, if nothing but their loads uses it."""
    buffers: list[SSAValue] = []
    for use in result.uses:
        if not isinstance(use.operation, ir.KernelOp):
            return None
        buffers.append(use.operation.block.args[use.index])
    return buffers if all(isinstance(use.operation, ir.LoadOp) for x in buffers for use in x.uses) else None


def _retyped(value: SSAValue) -> SSAValue:
    return Rewriter.replace_value_with_new_type(value, TypeAttr(replace(type_of(value), dtype=DType.i32)))


def _narrow_store(store: Operation) -> None:
    # The minimum changes no value. It needs the whole one, so the tiling function still checks the bound.
    largest = ir.ScalarOp.make((), [_WIDE], value=LARGEST)
    whole = ir.ComputeOp.make([store.operands[1], largest.results[0]], [_WIDE], function="minimum")
    narrow = ir.ComputeOp.make(whole.results, [_NARROW], function="cast")
    Rewriter.insert_op([largest, whole, narrow], InsertPoint.before(store))
    store.operands[1] = narrow.results[0]


def _widen_load(load: Operation) -> None:
    assert isinstance(load, ir.LoadOp)
    narrow = ir.LoadOp.make(load.operands, [_NARROW], at=load.at, when=load.when)
    Rewriter.replace_op(load, [narrow, ir.ComputeOp.make(narrow.results, [_WIDE], function="cast")])


def _gives_narrow_results(function: FuncOp, kernel: ir.KernelOp) -> bool:
    """Whether the AI Core can run the kernel, and no i64 tensor gives it values that may be wider."""
    signature = function.signature
    parameters = [x for x, name in zip(function.block.args, signature.inputs) if name in signature.defaults]
    if any(ir.dtype_of(x).itemsize == 8 for x in kernel.operands if x not in parameters):
        return False
    # A stored folder may have such a kernel on the AI CPU, with results of i64.
    if any(isinstance(op, ir.BindOp | ir.CheckOp | ir.RunningOp | ir.RoutineOp) for op in kernel.walk()):
        return False
    return runs_on_core(function, kernel, "ascend910b")


@dataclass(frozen=True)
class NarrowIntermediates(FunctionPass):
    """Where the AI Core can write an i64 result, it fits in 32 bits. If only kernels read it, it is i32."""

    name = "opc-narrow-intermediates"

    def run(self, function: FuncOp) -> None:
        for kernel in [op for op in function.block.ops if isinstance(op, ir.KernelOp)]:
            for number, result in enumerate(list(kernel.results), len(kernel.operands)):
                buffers = _buffers(result) if ir.dtype_of(result) is DType.i64 else None
                if buffers is None or not _gives_narrow_results(function, kernel):
                    continue
                _retyped(result)
                for use in list(_retyped(kernel.block.args[number]).uses):
                    _narrow_store(use.operation)
                for use in [use for buffer in buffers for use in _retyped(buffer).uses]:
                    _widen_load(use.operation)
