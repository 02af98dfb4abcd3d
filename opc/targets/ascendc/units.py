"""Fusing a model that needs both units, so that an op for the AI CPU takes no neighbour with it."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

from xdsl.ir import Block, Operation, Region, SSAValue

from opc.dialect import loop as ir
from opc.dialect.builder import Builder
from opc.dialect.function import FuncOp, FusionOp, ReturnOp
from opc.dialect.operation import GraphOp
from opc.dialect.ops.creation import Constant
from opc.dialect.primitives import Generator, View
from opc.dialect.syntax import type_of
from opc.errors import UnsupportedError
from opc.lowering.lower import Lower, operands_of
from opc.lowering.merge import canonical_form
from opc.passes.fuse import Cuts, Fuse
from opc.shapes import dims
from opc.shapes.dtypes import DType
from opc.shapes.types import TensorType
from opc.targets.ascendc.socs import socs_in
from opc.targets.ascendc.tiling import Keys
from opc.targets.operators import Operator


def runs_on_core(function: FuncOp, kernel: ir.KernelOp, soc: str) -> bool:
    """Whether a kernel of the function can be an operator of its own on those SoCs."""
    signature, g = function.signature, Builder()
    parameters: dict[SSAValue, str] = {
        x: n for x, n in zip(function.block.args, signature.inputs) if n in signature.defaults
    }
    operands: dict[SSAValue, SSAValue] = {}
    for x in dict.fromkeys(kernel.operands):
        name = parameters.get(x, f"operand {len(operands)}")
        operands[x] = g.input(name, replace(type_of(x), values=None), signature.defaults.get(name)).ssa or x
    sizes = (size for x in kernel.operands for size in type_of(x).shape or ())
    for name in sorted(
        {*ir.symbols_of(kernel), *(v.name for size in sizes for v in dims.variables(size))} - {*g.inputs}
    ):
        g.input(name, TensorType(DType.i64, ()), 1)
    alone = g.finish("main", {f"result {k}": y for k, y in enumerate(g.append(kernel.clone(operands)))})
    try:
        Keys(Operator("kernel", [alone]), [alone], socs_in(soc))
    except UnsupportedError:
        return False
    return True


def _identity(op: Operation) -> Hashable:
    """An op's copies in the fusions have it too."""
    return op.name, op.location, *map(type_of, (*op.operands, *op.results))


def _computes(op: object) -> bool:
    """A view or a generator costs nothing, and goes with whatever reads it."""
    return (
        isinstance(op, GraphOp)
        and bool(op.results)
        and not issubclass(op.definition, View | Generator | Constant)
    )


def _alone(op: Operation) -> FusionOp:
    copy = op.clone()
    return FusionOp.make(
        (), map(type_of, op.results), Region(Block([copy, ReturnOp.create(operands=copy.results)]))
    )


def _for_cpu(fused: FuncOp, soc: str) -> Iterator[Hashable]:
    """The ops for which the AI Core refuses a fusion."""
    known: dict[Hashable, bool] = {}

    def is_refused(fusion: FusionOp) -> bool:
        parameters = (
            x in fused.block.args and x.name_hint in fused.signature.defaults for x in operands_of(fusion)
        )
        if (form := (canonical_form([fusion], ()), *parameters)) not in known:
            known[form] = not runs_on_core(fused, Lower(cuts=False).kernel(fusion), soc)
        return known[form]

    for fusion in [op for op in fused.block.ops if isinstance(op, FusionOp) and is_refused(op)]:
        members = list(filter(_computes, fusion.block.ops))
        # Failing that, it is integers that may grow beyond 32 bits from op to op.
        wide = [op for op in members if ir.dtype_of(op.results[0]).itemsize == 8]
        yield from map(_identity, [op for op in members if is_refused(_alone(op))] or wide)


def _readers(value: SSAValue) -> Iterator[Operation]:
    for op in (use.operation for use in value.uses):
        if _computes(op):
            yield op
        elif op.results:
            yield from _readers(op.results[0])


@dataclass(frozen=True)
class FuseByUnit(Fuse):
    """`fuse`, but it stores what passes between an op that the AI Core refuses and one that it runs."""

    name = "opc-fuse-by-unit"
    precomputes: bool = False
    soc: str = "ascend910b"

    def cuts(self, function: FuncOp) -> Cuts | None:
        if any(op.regions for op in function.block.ops):
            return None
        Fuse(self.precomputes, self.tiles, self.max_ops, self.max_depth).run(fused := function.clone())
        if not (for_cpu := set(_for_cpu(fused, self.soc))):
            return None
        return {
            op.results[0]: "it passes between the AI Core and the AI CPU"
            for op in filter(_computes, function.block.ops)
            if any((_identity(x) in for_cpu) != (_identity(op) in for_cpu) for x in _readers(op.results[0]))
        }
