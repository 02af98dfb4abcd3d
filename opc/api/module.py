"""A checked model, and the ways to read one."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from xdsl.dialects.builtin import ModuleOp

from opc.api.files import clean_text, read_text, write_files
from opc.dialect import weights
from opc.dialect.attributes import ArgumentAttr
from opc.dialect.builder import Builder
from opc.dialect.context import new_module
from opc.dialect.function import FuncOp
from opc.dialect.loop import KernelOp
from opc.dialect.replay import Replay
from opc.errors import Location, ParseError, UnsupportedError
from opc.frontends import Imported, text
from opc.passes.simplify import SizeFolder
from opc.runtime.arrays import as_array
from opc.shapes.signature import Number
from opc.shapes.types import TensorType

WEIGHTS_SUFFIX = ".weights.safetensors"
T = TypeVar("T")


class Module:
    """One function in the opc dialect, with every type inferred. It never changes."""

    def __init__(self, imported: Imported, name: str) -> None:
        self.name = name
        self._function, self._types = imported.function, imported.types
        if self._function.parent:
            self._function.parent.detach_op(self._function)
        self._ir = new_module([self._function])
        self._signature = self._function.signature

    @property
    def inputs(self) -> dict[str, TensorType]:
        return dict(self._signature.tensors)

    @property
    def outputs(self) -> dict[str, TensorType]:
        return dict(self._signature.outputs)

    @property
    def parameters(self) -> dict[str, Number]:
        """The scalars that a call may set by name, with their defaults."""
        return dict(self._signature.defaults)

    def __str__(self) -> str:
        return f"{self._ir!s}\n"

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{n}: {t}" for n, t in side.items()) for side in (self.inputs, self.outputs)
        )
        return f"<opc.Module {self.name}({inputs}) -> ({outputs})>"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the text. Large constants go beside it, in `NAME.weights.safetensors`."""
        path, large = Path(path), large_weights(self._ir)
        files = {path.with_suffix(WEIGHTS_SUFFIX): weights.serialize(large)} if large else {}
        write_files(files | {path: str(self).encode()})

    def specialize(
        self, types: Mapping[str, str | TensorType] | None = None, values: Mapping[str, Any] | None = None
    ) -> Module:
        """The model with narrower `types` for some inputs, and with the inputs in `values` made constants."""
        declared = self._signature.inputs
        narrowed = {name: as_type(type) for name, type in (types or {}).items()}
        constants = {
            n: as_array(v, n, declared[n].dtype if n in declared else None) for n, v in (values or {}).items()
        }
        replay = Replay(Builder(), checked=True, compares=False)
        function = replay.function(graph_of(self), narrowed, constants)
        if constants and not all(type.is_known for type in function.signature.outputs.values()):
            # A size that is computed in floating point is known only once the constants are folded.
            function = Replay(SizeFolder()).function(function)
        by_hint = {ssa.name_hint: value.type for ssa, value in replay.values.items()}
        return Module(Imported(function, {n: by_hint.get(n, t) for n, t in self._types.items()}), self.name)


def graph_of(module: Module) -> FuncOp:
    if any(isinstance(op, KernelOp) for op in module._function.block.ops):
        raise UnsupportedError(
            "the model is loop IR, which is for reading", hint="use the graph that it was made from"
        )
    return module._function


def large_weights(ir: ModuleOp) -> set[weights.Weight]:
    arguments = (a.data for op in ir.walk() for a in op.properties.values() if isinstance(a, ArgumentAttr))
    return {data for data in arguments if isinstance(data, weights.Weight) and not data.is_inline}


def as_type(spec: Any) -> TensorType:
    """The type that text, a type, or an example array stands for."""
    if isinstance(spec, str):
        return TensorType.parse(spec)
    return spec if isinstance(spec, TensorType) else TensorType.of(as_array(spec, "example"))


def is_upstream(source: str) -> bool:
    """Whether the text's functions are MLIR's `func.func`, as StableHLO's are."""
    kinds = (match[1] for match in re.finditer(r'//.*|"?\b(func|opc)\.func\b|"(?:\\.|[^"\\\n])*"', source))
    return next(filter(None, kinds), None) == "func"


def _read(source: str, file_name: str) -> Imported:
    if re.fullmatch(r"(\s|//.*+)*+", source):
        raise ParseError("there is no model in it", location=Location(file_name))
    if is_upstream(source):
        from opc.frontends import stablehlo

        return stablehlo.read(source, file_name)
    return text.read(source, file_name)


def parse(text: str) -> Module:
    """Read opc or StableHLO text."""
    if not isinstance(text, str):
        raise ParseError(f"parse takes text, not {type(text).__name__}", hint="opc.load takes a path")
    imported = _read(clean_text(text), "<text>")
    return Module(imported, imported.name or "model")


def weights_beside(path: Path, source: str) -> list[weights.Weight]:
    """The weights saved with the model at `path`. If it was renamed, those of its neighbours."""
    if not re.search(r'"w[0-9a-f]{24}\b', source.replace("\\22", '"')):
        return []
    own = path.with_suffix(WEIGHTS_SUFFIX)
    files = [own] if own.exists() else sorted(path.parent.glob(f"*{WEIGHTS_SUFFIX}"))
    return [weight for file in files for weight in weights.load(file)]


def load(model: Any) -> Module:
    """Read a model from a path, or from a JAX `Lowered` or `Exported`."""
    if isinstance(model, Module):
        return model
    for method in ("mlir_module", "as_text"):
        if hasattr(model, method):
            return parse(str(getattr(model, method)()))
    if not isinstance(model, str | os.PathLike):
        raise UnsupportedError(
            f"cannot load a {type(model).__name__}", hint="give a path, or a JAX Lowered or Exported"
        )
    if isinstance(model, str) and "\n" in model:
        raise ParseError("load takes a path, and this looks like a model's text", hint="use opc.parse")
    path = Path(model)
    imported = _with_file(path, _read)
    return Module(imported, (imported.name or "model") if str(path) == "-" else path.stem)


def as_written(path: Path) -> ModuleOp:
    """A valid file's IR before inlining and inference, for running passes one by one."""

    def read(source: str, file_name: str) -> ModuleOp:
        imported = _read(source, file_name)
        return new_module([imported.function]) if is_upstream(source) else text.parse_ir(source, file_name)[0]

    return _with_file(path, read)


def _with_file(path: Path, read: Callable[[str, str], T]) -> T:
    source = read_text(path)
    # The parser finds a weight by its name for as long as something holds it.
    _held = weights_beside(path, source)
    return read(source, "<stdin>" if str(path) == "-" else str(path))
