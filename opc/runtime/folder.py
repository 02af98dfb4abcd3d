"""The compiled folder. `docs/formats.md` describes it."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from opc.errors import BuildError, Location, OpcError, ParseError, UnsupportedError
from opc.runtime.cache import digest, file_digest
from opc.runtime.files import Content, pieces, replace_files, writing_in
from opc.version import __version__

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
MODEL = "model.mlir"
WEIGHTS = "model.weights.safetensors"
T = TypeVar("T")


@dataclass(frozen=True)
class Folder:
    """A compiled folder whose manifest has been read."""

    path: Path
    manifest: dict[str, Any]

    @classmethod
    def at(cls, path: Path) -> Folder:
        return cls(path, _manifest(path))

    @property
    def model(self) -> Path:
        return self.path / MODEL

    @property
    def weights(self) -> Path:
        return self.path / WEIGHTS

    def text(self, field: str) -> str:
        return _field(self.manifest, field, str, self.path)

    def words(self, field: str) -> tuple[str, ...]:
        return tuple(map(str, _field(self.manifest, field, list, self.path)))

    def is_intact(self, *names: str) -> bool:
        """Whether these files are as opc wrote them."""
        return all(_holds(self.path / name, self.manifest["files"].get(name)) for name in names)


def write(
    folder: Path, fields: Mapping[str, Any], files: Mapping[str, Content], *, source: Path | None, force: bool
) -> None:
    """`fields` go into the manifest. `source` is the file that the model was read from."""
    digests = {name: digest(*pieces(content)) for name, content in files.items()}
    manifest = {"format": "opc-compiled", "format_version": FORMAT_VERSION, "opc_version": __version__}
    manifest |= {**fields, "files": digests}
    with writing_in(folder):
        ours = _unedited_files(folder)
        if (folder / MODEL).resolve() == source and not _holds(folder / MODEL, digests[MODEL]):
            ours.discard(MODEL)
        others = [name for name in (*files, MANIFEST) if name not in ours and (folder / name).exists()]
        # A user's file that is the same as opc's can stay, but it stays the user's.
        if borrowed := [name for name in others if _holds(folder / name, digests.get(name))]:
            manifest["borrowed"] = borrowed
        if (taken := [name for name in others if name not in borrowed]) and not force:
            message = f"{folder} has files that are the source, that opc did not write, or that were edited"
            hint = "choose another folder, or replace them with --force"
            raise BuildError(f"{message}: {', '.join(taken)}", code="file", hint=hint)
        changed = {name: content for name, content in files.items() if name not in borrowed}
        changed[MANIFEST] = (json.dumps(manifest, indent=2, ensure_ascii=False) + "\n").encode()
        replace_files(folder, changed, stale=ours - {*files, MANIFEST})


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
