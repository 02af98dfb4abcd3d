"""A model's file in any of ONNX's four encodings, and the files of weights beside it."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

import onnx
from google.protobuf import json_format, message, text_format  # type: ignore[import-untyped, unused-ignore]

from opc.errors import LFS_POINTER, Location, ParseError, SourceFile, is_lfs_pointer
from opc.frontends.source import Source

_RAW_DATA = (7, 5, 9)
"""The numbers of the fields that lead from a model to its graph, an initializer, and the bytes of that."""
_LARGE = 1 << 16


def parse_model(source: Source, held: dict[bytes, bytes] | None = None) -> onnx.ModelProto:
    """With `held`, the bytes of large initializers go there, and the model has only their keys."""
    model = onnx.ModelProto()
    try:
        if source.read(1) not in (b"\x08", b"\x12"):
            model = _parse_text(source)
        elif held is None:
            model.MergeFromString(source.read())
        else:
            with source.open() as file:
                _merge(model, file, 0, file.seek(0, os.SEEK_END), _RAW_DATA, held)
    except message.DecodeError:
        hint = "the file may be cut short, or changed by a transfer as text"
        raise source.error("the file is not a valid ONNX model", hint) from None
    if not model.HasField("graph"):
        raise source.error("there is no ONNX graph in the file", "it may be cut short, or hold only a tensor")
    return model


def _varint(file: BinaryIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        byte = (file.read(1) or b"\0")[0]
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return number


def _merge(
    proto: Any, file: BinaryIO, start: int, end: int, path: Sequence[int], held: dict[bytes, bytes]
) -> None:
    """Protobuf parses all but the large fields on `path`. It would copy those twice: in, and out again."""

    def read(first: int, last: int) -> bytes:
        file.seek(first)
        return file.read(last - first)

    stop = start
    while (field := file.seek(stop)) < end:
        (number, kind), length = divmod(_varint(file), 8), _varint(file)
        content = file.tell()
        # Kind 0 is a number and kind 2 has a length. What is neither, or cut short, is left to protobuf.
        if kind not in (0, 2) or (stop := content + length * (kind == 2)) > end:
            break
        if number == path[0] and stop - content >= _LARGE:
            proto.MergeFromString(read(start, field))
            if rest := path[1:]:
                _merge(proto.graph if rest[1:] else proto.initializer.add(), file, content, stop, rest, held)
            else:
                proto.raw_data = os.urandom(16)
                held[proto.raw_data] = read(content, stop)
            start = stop
    proto.MergeFromString(read(start, end))


def _parse_text(source: Source) -> onnx.ModelProto:
    text, model = source.text(), onnx.ModelProto()
    try:
        if text.lstrip().startswith("{"):
            json_format.Parse(text, model)
        elif re.match(r"(\s|#.*+)*+\w+\s*[:{]", text):
            text_format.Parse(text, model)
        else:
            model = onnx.parser.parse_model(text)
    except (onnx.parser.ParseError, json_format.ParseError, text_format.ParseError) as error:
        raise _syntax_error(error, SourceFile.holding(source.name, text)) from None
    except (ValueError, IndexError, RuntimeError, TypeError) as error:
        raise source.error(f"the file is not valid ONNX text: {error}") from None
    return model


def _syntax_error(error: Exception, file: SourceFile) -> ParseError:
    detail = error.args[0]
    text = detail.decode(errors="replace") if isinstance(detail, bytes) else str(detail)
    position = re.search(r"line: (\d+) column: (\d+)|^(\d+):(\d+) : ", text)
    line, column = (int(n) for n in position.groups() if n) if position else (0, 0)
    return ParseError(text.strip().split("\n")[-1][:200], location=Location(file, line, column))


def _failure(problem: str, hint: str | None = None) -> ParseError:
    return ParseError(problem, code="external-data", hint=hint)


def _inside(model: Path, location: str) -> Path:
    """The file that `location` names. It must be in the model's folder.

    A download cache links the model and its data into one store. A link may therefore also lead to the
    folder in which the model really is.
    """
    # The location is a POSIX path. A model that was saved on Windows may have backslashes for slashes.
    slashed = PurePosixPath(location.replace("\\", "/"))
    path = model.parent / (location if os.path.lexists(model.parent / location) else slashed)
    folders = (os.path.realpath(model.parent), os.path.dirname(os.path.realpath(model)))
    is_local = not (slashed.root or ".." in slashed.parts or "\0" in location)
    if not is_local or not any(Path(os.path.realpath(path)).is_relative_to(folder) for folder in folders):
        raise _failure(f"the external data {location!r} is outside the model's folder", "move it there")
    return path


class ExternalData:
    """The files of weights beside the file `model`. `paths` holds those that were read, by their location.

    `held` is for `parse_model` to fill.
    """

    def __init__(self, model: Path | None = None) -> None:
        self.model = model
        self.held: dict[bytes, bytes] = {}
        self.paths: dict[str, Path] = {}
        self._digests: dict[str, str] = {}

    def _find(self, location: str) -> Path:
        if self.model is None:
            hint = "give the model's path, or let onnx.load read the data"
            raise _failure(f"the weights are in {location!r}, and this model has no folder", hint)
        if location not in self.paths:
            if not os.path.isfile(path := _inside(self.model, location)):
                raise _failure(f"the external data {location!r} is missing", "keep it in the model's folder")
            with path.open("rb") as file:
                if is_lfs_pointer(file.read(64)):
                    raise _failure(f"{location!r} is {LFS_POINTER}")
            self.paths[location] = path
        return self.paths[location]

    def _check(self, location: str, data: bytes, checksum: str) -> None:
        """ONNX's checksum is the SHA-1 of the file. That of the tensor's own bytes shows it intact too."""
        if location not in self._digests:
            with self.paths[location].open("rb") as file:
                self._digests[location] = hashlib.file_digest(file, "sha1").hexdigest()
        if checksum != self._digests[location] and checksum != hashlib.sha1(data).hexdigest():
            raise _failure(f"the external data {location!r} fails its checksum", "copy or download it again")

    def read(self, tensor: onnx.TensorProto, needed: int) -> bytes:
        entries = {entry.key: os.fsdecode(entry.value) for entry in tensor.external_data}
        location = entries.get("location", "")
        offset, length = entries.get("offset") or "0", entries.get("length") or str(needed)
        try:
            with self._find(location).open("rb") as file:
                if (
                    not all(re.fullmatch(r"[0-9]{1,19}", n) for n in (offset, length))
                    or int(length) != needed
                ):
                    message = f"{tensor.name!r} needs {needed} bytes of {location!r}"
                    raise _failure(f"{message}, not {length} at {offset}")
                if int(offset) + needed > os.fstat(file.fileno()).st_size:
                    raise _failure(f"the external data {location!r} is too short", "it may be cut short")
                file.seek(int(offset))
                data = file.read(needed)
            if checksum := entries.get("checksum", "").lower():
                self._check(location, data, checksum)
        except OSError as error:
            raise _failure(f"cannot read the external data {location!r}: {error.strerror}") from None
        return data
