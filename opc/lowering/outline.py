"""Giving each kernel a function of its own."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from opc.dialect.function import FusionOp, ReturnOp, blocks_in, entry, ops_in, returned
from opc.dialect.host import KernelFuncOp, LaunchOp, kernel_functions
from opc.dialect.loop import KernelOp
from opc.dialect.syntax import type_of
from opc.errors import UnsupportedError


class _Outliner:
    def __init__(self) -> None:
        self.functions: dict[KernelOp, KernelFuncOp] = {}

    def launch(self, kernel: KernelOp, operands: list[SSAValue], sources: tuple[str, ...]) -> LaunchOp:
        if kernel not in self.functions:
            block = Block(arg_types=kernel.operand_types)
            body = kernel.detach_region(kernel.regions[0])
            block.add_op(moved := KernelOp.make(block.args, map(type_of, kernel.results), body))
            block.add_op(ReturnOp.create(operands=moved.results))
            moved.sources, moved.location = kernel.sources, kernel.location
            self.functions[kernel] = KernelFuncOp.make(
                body=Region(block), symbol=f"kernel{len(self.functions)}"
            )
        symbol, types = self.functions[kernel].symbol, map(type_of, kernel.results)
        return LaunchOp.make(operands, types, kernel=symbol, sources=sources, reason=kernel.reason)

    def expand(self, launch: LaunchOp, function: KernelFuncOp) -> None:
        """A launch for each kernel of the function: a product, say, has one that packs its operand."""
        values: dict[SSAValue, SSAValue] = dict(zip(function.block.args, launch.operands))
        parts: list[Operation] = []
        for kernel in function.block.ops:
            if isinstance(kernel, KernelOp):
                own = (
                    new for old, new in zip(function.sources, launch.sources) if new and old in kernel.sources
                )
                # An op stands where its result is made, not where it first broadcasts an operand.
                sources = tuple(dict.fromkeys(reversed([*own])))[::-1] or kernel.sources
                parts.append(part := self.launch(kernel, [values[x] for x in kernel.operands], sources))
                part.location = launch.location
                if returned(function.block)[0].owner is kernel:
                    part.reason = launch.reason
                values.update(zip(kernel.results, part.results))
        Rewriter.replace_op(launch, parts, [values[result] for result in returned(function.block)])


@dataclass(frozen=True)
class OutlineKernels(ModulePass):
    """Leaves one kernel in each function, and launches in the place of all kernels."""

    name = "opc-outline-kernels"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        main, merged, outliner = entry(op), kernel_functions(op), _Outliner()
        blocks = [*blocks_in(main.block), *(function.block for function in merged.values())]
        if any(isinstance(inner, FusionOp) for block in blocks for inner in block.ops):
            raise UnsupportedError("the fusions must be lowered to kernels first")
        if any(isinstance(inner, LaunchOp) and inner.writes for inner in main.walk()):
            return
        for step in list(ops_in(main.block)):
            if isinstance(step, LaunchOp):
                outliner.expand(step, merged[step.kernel])
            elif isinstance(step, KernelOp):
                launch = outliner.launch(step, list(step.operands), step.sources)
                launch.location = step.location
                Rewriter.replace_op(step, launch)
        for function in merged.values():
            Rewriter.erase_op(function)
        op.body.block.add_ops(outliner.functions.values())
