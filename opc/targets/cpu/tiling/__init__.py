"""Matrix products, convolutions and attention, as blocks of microkernels with their epilogues."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass

from xdsl.ir import SSAValue

from opc.dialect.function import FuncOp, FusionOp, ops_in
from opc.dialect.host import KernelFuncOp
from opc.lowering.merge import Group, MergeFusions, canonical_form, constants_in, in_order_of_use
from opc.passes.base import BodyPass
from opc.targets.cpu.tiling.attention import chain_to, plan_attention
from opc.targets.cpu.tiling.choice import tile_product
from opc.targets.cpu.tiling.products import has_contraction
from opc.targets.cpu.tiling.tiler import Machine


@dataclass(frozen=True)
class MergeForCpu(MergeFusions):
    """Merges as `opc-merge-fusions` does, but keeps the fusions of an attention together."""

    name = "opc-merge-for-cpu"
    vector_bytes: int = 32
    registers: int = 16

    def groups(self, fusions: Sequence[FusionOp], constants: Collection[SSAValue]) -> Iterator[Group]:
        machine = Machine(self.vector_bytes, self.registers)
        for fusion in fusions:
            in_order_of_use(fusion)
        is_attention: dict[Hashable, bool] = {}
        groups: dict[FusionOp, Group] = {}
        # Last to first, since attention takes the fusions before its second product with it.
        for fusion in (fusion for fusion in reversed(fusions) if fusion not in groups):
            groups[fusion] = [fusion]
            if has_contraction(fusion) and (chain := chain_to(fusion)):
                if (form := canonical_form(chain, constants)) not in is_attention:
                    is_attention[form] = plan_attention(chain, machine, constants) is not None
                groups |= dict.fromkeys(chain, chain) if is_attention[form] else {}
        return (groups[fusion] for fusion in fusions if groups[fusion][-1] is fusion)


@dataclass(frozen=True)
class TileProducts(BodyPass):
    """Lowers the fusions that hold a product large enough to repay tiles."""

    name = "opc-tile-products"
    vector_bytes: int = 32
    registers: int = 16

    def run(self, function: FuncOp | KernelFuncOp) -> None:
        machine, constants = Machine(self.vector_bytes, self.registers), constants_in(function)
        for fusion in [op for op in ops_in(function.block) if isinstance(op, FusionOp)][::-1]:
            if fusion.parent and has_contraction(fusion):
                chain = chain_to(fusion)
                if chain and (write := plan_attention(chain, machine, constants)):
                    write()
                else:
                    tile_product(fusion, machine, constants)
