"""The compiled folder. `docs/formats.md` describes it."""

from __future__ import annotations

import contextlib
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

from opc.api.build import Build, Options
from opc.api.files import read_text, write_files
from opc.api.formats import WEIGHTS_SUFFIX
from opc.api.module import Module, large_weights, load
from opc.dialect import weights
from opc.errors import BuildError, Location, OpcError, ParseError, UnsupportedError
from opc.runtime.cache import digest, file_digest
from opc.version import __version__

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
MODEL = "model.mlir"
WEIGHTS = f"model{WEIGHTS_SUFFIX}"
T = TypeVar("T")


@dataclass(frozen=True)
class Stored:
    """A compiled folder that has been read."""

    path: Path
    module: Module
    options: Options
    manifest: dict[str, Any]

    def text(self, field: str) -> str:
        return _field(self.manifest, field, str, self.path)

    def is_intact(self, *names: str) -> bool:
        """Whether these files are as opc wrote them."""
        return all(_holds(self.path / name, self.manifest["files"].get(name)) for name in names)


def write(folder: Path, module: Module, build: Build, *, force: bool) -> None:
    files, tensors = {MODEL: str(module).encode()}, large_weights(module._ir)
    manifest: dict[str, Any] = {
        "format": "opc-compiled",
        "format_version": FORMAT_VERSION,
        "opc_version": __version__,
        "name": module.name,
        "inputs": {name: str(type) for name, type in module.inputs.items()},
        "parameters": {name: str(default) for name, default in module.parameters.items()},
        "outputs": {name: str(type) for name, type in module.outputs.items()},
    }
    manifest |= {name: value for name, value in asdict(build.options).items() if value} | dict(
        build.manifest()
    )
    files |= build.files()
    tensors.update(build.weights())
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
    for name in files:
        if name.endswith(".sh"):
            (folder / name).chmod((folder / name).stat().st_mode | 0o111)
    for name in ours - files.keys():
        (folder / name).unlink()


def _holds(path: Path, expected: str) -> bool:
    return path.is_file() and file_digest(path) == expected


def _unedited_files(folder: Path) -> set[str]:
    """The files of an earlier compile that are as it left them."""
    with contextlib.suppress(OpcError, OSError):
        listed = _manifest(folder)["files"].items()
        inside = {n: d for n, d in listed if (folder / n).resolve().is_relative_to(folder.resolve())}
        return {MANIFEST, *(name for name, expected in inside.items() if _holds(folder / name, expected))}
    return set()


def _manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    if not os.path.exists(path):
        raise ParseError(
            f"{folder} is not a compiled folder: it has no {MANIFEST}",
            code="file",
            hint="opc compile writes one",
        )
    try:
        manifest = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise ParseError(error.msg, location=Location(str(path), error.lineno, error.colno)) from None
    except (RecursionError, ValueError):
        message = "it is nested too deeply, or holds too long a number"
        raise ParseError(message, code="file", location=Location(str(path))) from None
    if not isinstance(manifest, dict) or manifest.get("format") != "opc-compiled":
        raise ParseError("it is not the manifest of an opc model", code="file", location=Location(str(path)))
    if manifest.get("format_version") != FORMAT_VERSION:
        found = manifest.get("format_version")
        message = f"the folder has format version {found}, and this opc reads {FORMAT_VERSION}"
        raise UnsupportedError(message, code="version", location=Location(str(path)), hint="upgrade opc")
    _field(manifest, "files", dict, folder)
    return manifest


def _field(manifest: dict[str, Any], field: str, kind: type[T], folder: Path) -> T:
    if not isinstance(value := manifest.get(field), kind):
        location = Location(str(folder / MANIFEST))
        raise ParseError(f"{field!r} is missing or malformed", code="file", location=location)
    return value


def read(folder: Path) -> Stored:
    manifest = _manifest(folder)
    module = load(folder / MODEL)
    module.name = _field(manifest, "name", str, folder)
    texts = ("soc", "fallback", "op_type", "vendor")
    given = {name: _field(manifest, name, str, folder) for name in texts if name in manifest}
    dtypes = _field({"dtypes": []} | manifest, "dtypes", list, folder)
    return Stored(
        folder,
        module,
        Options(_field(manifest, "target", str, folder), dtypes=tuple(map(str, dtypes)), **given),
        manifest,
    )
