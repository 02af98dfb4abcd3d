"""The compiled folder. `docs/formats.md` describes it."""

from __future__ import annotations

import contextlib
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

from opc import weights
from opc.api.build import Build, Options
from opc.api.module import Module, large_weights, load
from opc.errors import BuildError, Location, OpcError, ParseError, UnsupportedError
from opc.frontends.formats import WEIGHTS_SUFFIX
from opc.runtime.cache import digest, file_digest
from opc.runtime.files import Content, pieces, reading_in, replace_files, writing_in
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
    files: dict[str, Content] = {MODEL: str(module).encode()}
    tensors = large_weights(module._ir)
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
    digests = manifest["files"] = {name: digest(*pieces(content)) for name, content in files.items()}
    with writing_in(folder):
        ours = _unedited_files(folder)
        if (folder / MODEL).resolve() == module._imported.path and not _holds(folder / MODEL, digests[MODEL]):
            ours.discard(MODEL)
        others = [name for name in (*files, MANIFEST) if name not in ours and (folder / name).exists()]
        # A user's file that is the same as opc's can stay, but it stays the user's.
        if borrowed := [name for name in others if _holds(folder / name, digests.get(name))]:
            manifest["borrowed"] = borrowed
        if (taken := [name for name in others if name not in borrowed]) and not force:
            message = f"{folder} has files that are the source, that opc did not write, or that were edited"
            hint = "choose another folder, or replace them with --force"
            raise BuildError(f"{message}: {', '.join(taken)}", code="file", hint=hint)
        files[MANIFEST] = (json.dumps(manifest, indent=2, ensure_ascii=False) + "\n").encode()
        changed = {name: content for name, content in files.items() if name not in borrowed}
        replace_files(folder, changed, stale=ours - files.keys())


def name_of_model_in(folder: Path) -> str | None:
    with contextlib.suppress(OpcError, OSError):
        return _field(_manifest(folder), "name", str, folder)
    return None


def _holds(path: Path, expected: str | None) -> bool:
    return path.is_file() and file_digest(path) == expected


def _unedited_files(folder: Path) -> set[str]:
    """The files of an earlier compile that are as it left them."""
    with contextlib.suppress(OpcError, OSError):
        manifest = _manifest(folder)
        borrowed = _field({"borrowed": []} | manifest, "borrowed", list, folder)
        listed = [(name, digest) for name, digest in manifest["files"].items() if name not in borrowed]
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
        manifest = json.loads(path.read_bytes())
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
    with reading_in(folder):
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
