"""The dialects and passes of all targets, and IR as it is written, for running passes one by one."""

from __future__ import annotations

import re
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect
from xdsl.passes import ModulePass

from opc.api.module import module_of
from opc.dialect.context import new_context, own_dialects
from opc.dialect.parser import SourceParser
from opc.frontends import formats, text
from opc.targets import pipeline
from opc.targets.table import TARGETS
from opc.targets.target import Target


def _target_dialects() -> list[Dialect]:
    return [dialect for kind in TARGETS.values() for dialect, _ in kind().own_dialects()]


def dialects() -> list[Dialect]:
    return [*own_dialects(), *_target_dialects()]


def passes_by_name(*preferred: Target) -> dict[str, ModulePass]:
    """With the settings of a `preferred` target, where it has the pass."""
    return pipeline.passes_by_name([*preferred, *(kind() for kind in TARGETS.values())])


def as_written(path: Path) -> ModuleOp:
    """A valid file's IR before inlining and inference."""
    source = formats.source_of(path)
    content = source.text() if formats.format_of(source) == "mlir" else ""
    if used := [d for d in _target_dialects() if re.search(rf'(?m)^\s*"?{d.name}\.', content)]:
        context = new_context()
        for dialect in used:
            context.load_dialect(dialect)
        text.verify_structure(ir := SourceParser(context, content, source.name).read())
        return ir
    module = module_of(formats.read_source(source))
    module._announce()
    if not content or formats.is_upstream(content):
        return module._ir
    _held = formats.weights_beside(source.path, content)
    return text.parse_ir(content, source.name)[0]
