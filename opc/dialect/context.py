"""The dialects, and the module that holds their functions."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin, IntegerAttr, ModuleOp
from xdsl.ir import Dialect, Operation

from opc.dialect.attributes import ATTRIBUTES
from opc.dialect.cpu import CPU
from opc.dialect.definition import definitions
from opc.dialect.function import CallOp, FuncOp, FusionOp, ReturnOp
from opc.dialect.host import HOST
from opc.dialect.loop import LOOP_OPS
from opc.dialect.operation import operation_class
from opc.errors import UnsupportedError

TEXT_VERSION = 1
_VERSION_KEY = "opc.version"


def own_dialects() -> list[Dialect]:
    graph_ops = map(operation_class, dict.fromkeys(definitions().values()))
    return [
        Dialect("opc", [FuncOp, ReturnOp, CallOp, FusionOp, *graph_ops, *LOOP_OPS], ATTRIBUTES),
        HOST,
        CPU,
    ]


def new_context(*, allow_unregistered: bool = False) -> Context:
    context = Context(allow_unregistered)
    for dialect in (Builtin, *own_dialects()):
        context.load_dialect(dialect)
    return context


def new_module(functions: Iterable[Operation]) -> ModuleOp:
    return ModuleOp(list(functions), {_VERSION_KEY: IntegerAttr(TEXT_VERSION, 64)})


def version_of(module: ModuleOp) -> object:
    """Text without a version is version 1."""
    version = module.attributes.get(_VERSION_KEY, 1)
    return version.value.data if isinstance(version, IntegerAttr) else version


def check_version(version: object) -> None:
    if version not in range(1, TEXT_VERSION + 1):
        message = f"the text has format version {version}, and this opc reads up to {TEXT_VERSION}"
        raise UnsupportedError(message, code="version", hint="upgrade opc")
