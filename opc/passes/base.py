"""What the passes share."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from opc.dialect.function import FuncOp, functions, ops_in
from opc.dialect.host import KernelFuncOp
from opc.dialect.loop import KernelOp


@dataclass(frozen=True)
class FunctionPass(ModulePass):
    """A pass over each function. `run` changes it in place, or returns a new one."""

    def run(self, function: FuncOp) -> FuncOp | None:
        raise NotImplementedError

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op).values():
            if (rebuilt := self.run(function)) is not None:
                Rewriter.replace_op(function, rebuilt)


@dataclass(frozen=True)
class BodyPass(ModulePass):
    """A pass over the ops of each function, the kernels' functions too."""

    def run(self, function: FuncOp | KernelFuncOp) -> None:
        raise NotImplementedError

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in op.ops:
            if isinstance(function, FuncOp | KernelFuncOp):
                self.run(function)


@dataclass(frozen=True)
class KernelPass(BodyPass):
    """A pass over each kernel."""

    def rewrite(self, kernel: KernelOp) -> None:
        raise NotImplementedError

    def run(self, function: FuncOp | KernelFuncOp) -> None:
        for op in ops_in(function.block):
            if isinstance(op, KernelOp):
                self.rewrite(op)
