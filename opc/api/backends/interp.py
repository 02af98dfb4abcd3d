"""Building for `interp`. A folder holds the model alone, which is lowered again when it is opened."""

from __future__ import annotations

from collections.abc import Mapping

from xdsl.dialects.builtin import ModuleOp

from opc.api import pipeline
from opc.api.backends import Build, Options
from opc.api.folder import Stored
from opc.api.module import Module
from opc.dialect.function import entry
from opc.lowering.program import Program
from opc.targets import Call
from opc.targets.interp import Interpreter


class _Interpreted(Build):
    def __init__(self, program: Program) -> None:
        self.options, self.interpreter = Options("interp"), Interpreter(program)

    def prepare(self, sizes: Mapping[str, int]) -> Call:
        return self.interpreter.prepare(sizes)


def build(module: Module, ir: ModuleOp, options: Options) -> Build:
    pipeline.advance(ir, "canonical", "loops")
    return _Interpreted(Program(entry(ir)))


def reopen(stored: Stored) -> Build | None:
    return None
