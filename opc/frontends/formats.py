"""Telling a model's format from its content, and handing it to that front end."""

from __future__ import annotations

import os
import re
from contextlib import nullcontext
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from opc import weights
from opc.errors import LFS_POINTER, Location, ParseError, UnsupportedError, is_lfs_pointer
from opc.frontends import Imported, Rejected, text
from opc.frontends.mapping.table import FRONT_ENDS
from opc.frontends.source import Source
from opc.runtime.files import reading_in

WEIGHTS_SUFFIX = ".weights.safetensors"
_HEAD = 1 << 16

_REFUSED = {
    rb"ML\xefR": "MLIR bytecode; save the module as text",
    rb"\x1f\x8b": "compressed with gzip; unpack it first",
    rb"\x80[\x02-\x05]": "a Python pickle, which holds no graph; export the model first",
    rb"(?s).{4}\0{4}\{\"": "a safetensors file, which holds weights but no graph",
    rb"(?s).{4}(TFL3|ORTM)": "a TensorFlow Lite or ONNX Runtime flatbuffer; use the original ONNX model",
    rb"(?i)\s*<(!doctype|html)": "a web page; download the raw file",
}
_OBJECTS = {"ModelProto": "onnx", "ExportedProgram": "torch", "Exported": "stablehlo", "Lowered": "stablehlo"}
_DEFERRED_SOURCE = re.compile(rf"""\[\s*\d+\s*,\s*(?:\\22|\\")({"|".join(FRONT_ENDS)})\\""")
_ONNX_FIELD = r"(ir_?[vV]ersion|opset_?[iI]mport|producer_?[nN]ame|graph)"
_ONNX_TEXT = re.compile(rf"(\s|#.*+)*+(<|{_ONNX_FIELD}\s*[:{{]|([\w.]+|\"[^\"]*\")\s*\([^)]*\)[^={{]*=>)")


def front_end(name: str) -> ModuleType:
    try:
        return import_module(f"opc.frontends.{name}")
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        hint = f"pip install {name}"
        raise UnsupportedError(f"reading this model needs the package {name}", hint=hint) from None


def format_of(source: Source) -> str:
    """`onnx`, `torch`, `paddle` or `mlir`."""
    head = source.read(_HEAD)
    refusals = (what for pattern, what in _REFUSED.items() if re.match(pattern, head))
    if what := LFS_POINTER if is_lfs_pointer(head) else next(refusals, None):
        raise UnsupportedError(f"the file is {what}", code="file", location=Location(source.name))
    if head.startswith(b"PK\x03\x04"):
        return "torch"
    # A protobuf starts with its lowest field: in ONNX, the IR version or else the producer.
    if head.startswith((b"\x08", b"\x12")):
        return "onnx"
    if source.path and source.path.suffix.lower() in (".pdiparams", ".pdmodel"):
        return "paddle"
    start = source.text(_HEAD, errors="replace")
    if re.match(r"\s*\{\s*\"", start):
        return "onnx" if re.match(rf'\s*\{{\s*"{_ONNX_FIELD}"', start) else "paddle"
    return "onnx" if _ONNX_TEXT.match(start) else "mlir"


def is_upstream(source: str) -> bool:
    """Whether the text's functions are MLIR's `func.func`, as StableHLO's are."""
    kinds = (match[1] for match in re.finditer(r'//.*|"?\b(func|opc)\.func\b|"(?:\\.|[^"\\\n])*"', source))
    return next(filter(None, kinds), None) == "func"


def weights_path(model: Path) -> Path:
    """Only `.mlir` is dropped from the name, so that `net.v1` and `net.v2` each have their own file."""
    return model.with_name((model.stem if model.suffix.lower() == ".mlir" else model.name) + WEIGHTS_SUFFIX)


def _weights_files(path: Path | None, source: str) -> list[Path]:
    """Those saved with the model at `path`. If it was renamed, those of its neighbours."""
    if path is None or not re.search(r'"w[0-9a-f]{24}\b', source.replace("\\22", '"')):
        return []
    own = [file for file in (weights_path(path), path.with_suffix(WEIGHTS_SUFFIX)) if file.exists()]
    return list(dict.fromkeys(own or sorted(path.parent.glob(f"*{WEIGHTS_SUFFIX}"))))


def weights_beside(path: Path | None, source: str) -> list[weights.Weight]:
    return [weight for file in _weights_files(path, source) for weight in weights.load(file)]


def read_text(content: str, file_name: str) -> Imported:
    """opc's own text, once the front ends are loaded whose rules its `deferred` ops call."""
    for name in set(_DEFERRED_SOURCE.findall(content)) if "opc.deferred" in content else ():
        front_end(name)
    return text.read(content, file_name)


def _read_mlir(source: Source) -> Imported | Rejected:
    content = source.text()
    if re.fullmatch(r"(\s|//.*+)*+", content):
        raise ParseError("there is no model in it", location=Location(source.name))
    if is_upstream(content):
        from opc.frontends import stablehlo

        return stablehlo.read(content, source.name)
    # The parser finds a weight by its name for as long as something holds it.
    _held = weights_beside(source.path, content)
    return replace(read_text(content, source.name), files=_weights_files(source.path, content))


def read_source(source: Source) -> Imported | Rejected:
    found: Imported | Rejected
    if (format := format_of(source)) == "mlir":
        with reading_in(source.path.parent) if source.path else nullcontext():
            found = _read_mlir(source)
    else:
        found = front_end(format).read(source)
    if source.path and isinstance(found, Imported):
        # A file's name may hold bytes that are no text in this locale.
        name = os.fsencode(source.path.stem).decode(errors="replace")
        files = [file.absolute() for file in found.files if file != source.path]
        return replace(found, name=name, path=source.path.resolve(), files=files)
    return found


def text_source(text: str) -> Source:
    return Source("<text>", data=text.encode(errors="replace"))


def source_of(model: Any) -> Source:
    if isinstance(model, Source):
        return model
    if isinstance(model, bytes | bytearray | memoryview):
        return Source("<bytes>", data=bytes(model))
    if isinstance(model, str) and "\n" in model:
        raise ParseError("load takes a path, and this looks like a model's text", hint="use opc.parse")
    try:
        path = Path(model)
    except TypeError:
        hint = "give a path, an onnx.ModelProto, a torch ExportedProgram, or a JAX Lowered or Exported"
        hint += "; opc.trace and opc.jit take a function" * callable(model)
        raise UnsupportedError(f"cannot load a {type(model).__name__}", hint=hint) from None
    # Paddle names a model by the stem that its two files share.
    names = (f"{path}{suffix}" for suffix in ("", ".json", ".pdmodel"))
    return Source.at(Path(next(filter(os.path.exists, names), path)))


def read(model: Any) -> Imported | Rejected:
    """Import a file, its bytes, or an object of another library."""
    for base in type(model).__mro__:
        if base.__name__ in _OBJECTS:
            found: Imported | Rejected = front_end(_OBJECTS[base.__name__]).convert(model)
            return found
    for method in ("mlir_module", "as_text"):
        if hasattr(model, method):
            return read_source(text_source(str(getattr(model, method)())))
    return read_source(source_of(model))
