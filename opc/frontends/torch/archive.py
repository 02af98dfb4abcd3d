"""Opening a `.pt2` file."""

from __future__ import annotations

import json
import logging
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch._export.serde.schema import SCHEMA_VERSION
from torch.export import ExportedProgram
from torch.export.pt2_archive._package import load_pt2
from torch.export.pt2_archive.constants import ARCHIVE_VERSION_VALUE

from opc.frontends import Imported, Rejected
from opc.frontends.source import Source
from opc.frontends.torch.program import convert

_EXPORT_HINT = "save it with torch.export.save(torch.export.export(model, inputs), path)"
_COPY_HINT = "copy or download it again"
_OTHER_ARCHIVES = {
    "constants.pkl": "a TorchScript archive",
    "data.pkl": "a checkpoint from torch.save, which holds no graph",
    "serialized_exported_program.json": "in the export format of PyTorch 2.7 or older",
}


def _hollow_weights(archive: zipfile.ZipFile) -> Iterator[str]:
    """Those whose data is missing. PyTorch would read an empty one as zeros."""
    lengths = {entry.filename: entry.file_size for entry in archive.infolist()}
    for listing in (
        name for name in lengths if name.endswith(("_weights_config.json", "_constants_config.json"))
    ):
        for name, entry in dict(json.loads(archive.read(listing))["config"]).items():
            is_stored = lengths.get(f"{listing.rpartition('/')[0]}/{entry['path_name']}")
            if not is_stored and entry["tensor_meta"] and {"as_int": 0} not in entry["tensor_meta"]["sizes"]:
                yield name


def _later_version(archive: zipfile.ZipFile) -> str | None:
    """What in the file is newer than this PyTorch. A later minor version of the schema stays readable."""
    for name in archive.namelist():
        if name.endswith("/archive_version"):
            versions = [("archive format", int(archive.read(name)), int(ARCHIVE_VERSION_VALUE))]
        elif re.fullmatch(r"[^/]*/models/[^/]*\.json", name):
            try:
                model = json.loads(archive.read(name))
                schema, opset = model["schema_version"]["major"], model["opset_version"].get("aten", 0)
            except (ValueError, LookupError):
                continue  # PyTorch's loader says what is wrong with it.
            versions = [
                ("export schema", schema, SCHEMA_VERSION[0]),
                ("ATen opset", opset, torch._C._get_max_operator_version()),
            ]
        else:
            continue
        for what, stored, known in versions:
            if stored > known:
                return f"version {stored} of the {what}, and PyTorch {torch.__version__} reads up to {known}"
    return None


def _check_contents(source: Source) -> None:
    """Damage and other kinds of archive are refused before PyTorch, which tests no checksum, unpickles
    anything."""
    try:
        with source.open() as file, zipfile.ZipFile(file) as archive:
            if damaged := archive.testzip():
                raise source.error(f"the file is damaged: {damaged!r} fails its checksum", _COPY_HINT)
            if later := _later_version(archive):
                raise source.error(f"the file has {later}", "upgrade PyTorch, or export it with this one")
            names, hollow = archive.namelist(), list(_hollow_weights(archive))
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        OSError,
        ValueError,
        RuntimeError,
        LookupError,
        TypeError,
    ):
        raise source.error("the zip archive is cut short or damaged", _COPY_HINT) from None
    files = {name.rpartition("/")[2] for name in names}
    if "archive_format" not in files:
        other = next((what for name, what in _OTHER_ARCHIVES.items() if name in files), None)
        raise source.error(
            f"the file is {other or 'a zip archive, but no .pt2 file'}", other and _EXPORT_HINT
        )
    if any("/data/aotinductor/" in name for name in names):
        raise source.error("the file is an AOTInductor package, which holds native code", _EXPORT_HINT)
    if hollow:
        raise source.error(f"the weight {hollow[0]!r} has no data", "export a model whose weights are loaded")


@contextmanager
def _quietly() -> Iterator[None]:
    logger = logging.getLogger("torch.export")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


def _load(source: Source) -> ExportedProgram:
    _check_contents(source)
    try:
        with source.open() as file, _quietly():
            programs = load_pt2(file).exported_programs
    except Exception as error:  # The loader raises whatever its parsers do.
        cause = error
        while isinstance(cause.__cause__, Exception):
            cause = cause.__cause__
        reason = str(cause).strip().partition("\n")[0][:300] or type(cause).__name__
        hint = "import the library that defines its custom ops, or export it again with this PyTorch"
        raise source.error(f"PyTorch cannot read the file: {reason}", hint) from None
    if "model" not in programs and len(programs) != 1:
        hint = "load the one you want with PyTorch, and give opc its ExportedProgram"
        raise source.error(f"the file holds {len(programs)} programs", hint)
    return programs.get("model") or next(iter(programs.values()))


def read(source: Source) -> Imported | Rejected:
    return convert(_load(source), source.name)
