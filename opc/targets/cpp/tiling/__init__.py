"""Matrix products, convolutions and attention, as blocks of `opc.product` with their epilogues."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import SSAValue

from opc.dialect.function import FuncOp, FusionOp
from opc.dialect.operation import GraphOp
from opc.lowering.lower import operands_of
from opc.passes.base import FunctionPass
from opc.targets.cpp.tiling.attention import tile_attention
from opc.targets.cpp.tiling.blocks import Machine, tile_product
from opc.targets.cpp.tiling.products import has_contraction


@dataclass(frozen=True)
class TileProducts(FunctionPass):
    """Lowers the fusions that hold a product of floats large enough to repay tiles."""

    name = "opc-tile-products"
    vector_bytes: int = 32
    registers: int = 16

    def run(self, function: FuncOp) -> None:
        constants: set[SSAValue] = set()
        fusions = [op for op in function.block.ops if isinstance(op, FusionOp)]
        constants.update(
            result for op in function.block.ops if isinstance(op, GraphOp) for result in op.results
        )
        for fusion in fusions:
            if constants.issuperset(operands_of(fusion)) and _is_fixed(fusion):
                constants.update(fusion.results)
        machine = Machine(self.vector_bytes, self.registers)
        # Last to first, since attention takes the fusions before its second product with it.
        for fusion in reversed(fusions):
            if fusion.parent and has_contraction(fusion) and not tile_attention(fusion, machine, constants):
                tile_product(fusion, machine, constants)


def _is_fixed(fusion: FusionOp) -> bool:
    return all(op.resolved().is_fixed for op in fusion.block.ops if isinstance(op, GraphOp))
