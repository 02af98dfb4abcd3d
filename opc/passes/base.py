"""What the passes share."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from opc.dialect.function import FuncOp, functions


@dataclass(frozen=True)
class FunctionPass(ModulePass):
    """A pass over each function. `run` changes it in place, or returns a new one."""

    def run(self, function: FuncOp) -> FuncOp | None:
        raise NotImplementedError

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op).values():
            if (rebuilt := self.run(function)) is not None:
                Rewriter.replace_op(function, rebuilt)
