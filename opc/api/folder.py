"""The compiled folder. `docs/formats.md` describes it."""

from __future__ import annotations

import contextlib
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opc.api.files import read_text, write_files
from opc.api.module import WEIGHTS_SUFFIX, Module, large_weights, load
from opc.dialect import weights
from opc.errors import BuildError, Location, OpcError, ParseError, UnsupportedError
from opc.runtime.cache import cached_file, digest
from opc.runtime.toolchain import CPUS, host_cpu
from opc.targets.cpp.library import Library
from opc.version import __version__

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
MODEL = "model.mlir"
WEIGHTS = f"model{WEIGHTS_SUFFIX}"


@dataclass(frozen=True)
class Stored:
    """A library that this machine can run as it is."""

    library: Path
    c_name: str
    weights: list[weights.Weight]


def write(folder: Path, module: Module, built: tuple[Library, Path] | None, *, force: bool) -> None:
    files, tensors = {MODEL: str(module).encode()}, large_weights(module._ir)
    manifest: dict[str, Any] = {
        "format": "opc-compiled",
        "format_version": FORMAT_VERSION,
        "opc_version": __version__,
        "name": module.name,
        "target": "cpp" if built else "interp",
        "inputs": {name: str(type) for name, type in module.inputs.items()},
        "parameters": {name: str(default) for name, default in module.parameters.items()},
        "outputs": {name: str(type) for name, type in module.outputs.items()},
    }
    if built:
        library, binary = built
        files |= library.files() | {f"lib{library.name}.so": binary.read_bytes()}
        tensors.update(library.weights)
        manifest |= {"c_name": library.name, "cpu": library.cpu.name, "platform": sys.platform}
    files[WEIGHTS] = weights.serialize(tensors)
    manifest["files"] = {name: digest(data) for name, data in files.items()}
    files[MANIFEST] = (json.dumps(manifest, indent=2, ensure_ascii=False) + "\n").encode()
    ours = _unedited_files(folder)
    taken = [
        n
        for n, data in files.items()
        if n not in ours and (folder / n).exists() and not _holds(folder / n, digest(data))
    ]
    if taken and not force:
        message = f"{folder} has files that opc did not write, or that were edited: {', '.join(taken)}"
        raise BuildError(message, code="file", hint="choose another folder, or replace them with --force")
    write_files({folder / name: data for name, data in files.items()})
    for name in ours - files.keys():
        (folder / name).unlink()


def _holds(path: Path, expected: str) -> bool:
    return path.is_file() and digest(path.read_bytes()) == expected


def _unedited_files(folder: Path) -> set[str]:
    """The files of an earlier compile that are as it left them."""
    with contextlib.suppress(OpcError, OSError):
        listed = _manifest(folder)["files"].items()
        inside = {n: d for n, d in listed if (folder / n).resolve().is_relative_to(folder.resolve())}
        return {MANIFEST, *(name for name, expected in inside.items() if _holds(folder / name, expected))}
    return set()


def _manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    if not path.exists():
        raise ParseError(
            f"{folder} is not a compiled folder: it has no {MANIFEST}",
            code="file",
            hint="opc compile writes one",
        )
    try:
        manifest = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise ParseError(error.msg, location=Location(str(path), error.lineno, error.colno)) from None
    if not isinstance(manifest, dict) or manifest.get("format") != "opc-compiled":
        raise ParseError("it is not the manifest of an opc model", code="file", location=Location(str(path)))
    if manifest.get("format_version") != FORMAT_VERSION:
        message = f"the folder has format version {manifest.get('format_version')}, and this opc reads {FORMAT_VERSION}"
        raise UnsupportedError(message, code="version", location=Location(str(path)), hint="upgrade opc")
    fields = {"name": str, "target": str, "files": dict}
    fields |= dict.fromkeys(("c_name", "cpu", "platform"), str) if manifest.get("target") == "cpp" else {}
    for field, kind in fields.items():
        if not isinstance(manifest.get(field), kind):
            raise ParseError(f"{field!r} is missing or malformed", code="file", location=Location(str(path)))
    return manifest


def read(folder: Path) -> tuple[Module, str, Stored | None]:
    """The model, its target, and its library if that is intact, matches the model and suits this machine."""
    manifest = _manifest(folder)
    module = load(folder / MODEL)
    module.name = manifest["name"]
    name, digests = f"lib{manifest.get('c_name')}.so", manifest["files"]
    host, cpu = host_cpu(), CPUS.get(manifest.get("cpu", ""))
    suits = host and cpu and host.runs(cpu) and manifest["platform"] == sys.platform
    if not suits or not all(_holds(folder / file, digests.get(file)) for file in (name, MODEL, WEIGHTS)):
        return module, manifest["target"], None

    def copy(scratch: Path) -> Path:
        (scratch / "model.so").write_bytes((folder / name).read_bytes())
        return scratch / "model.so"

    # The loader knows a library by its path, so one that was rebuilt in place must be opened by another.
    try:
        library = cached_file(digests[name], copy)
    except OSError as error:
        raise BuildError(f"cannot copy the library to the cache: {error}") from None
    return module, "cpp", Stored(library, manifest["c_name"], weights.load(folder / WEIGHTS))
