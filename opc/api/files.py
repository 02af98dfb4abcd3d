"""Reading text as people save it, and writing files so that a failure loses nothing."""

from __future__ import annotations

import json
import os
import re
import secrets
import sys
from collections.abc import Mapping
from pathlib import Path

from opc.errors import BuildError, Location, ParseError, UnsupportedError

_OTHER_FORMATS = {
    b"ML\xefR": "MLIR bytecode; save the module as text",
    b"version https://git-lfs": "a Git LFS pointer; run `git lfs pull` to get the file",
    b"PK\x03\x04": "a zip archive, not MLIR text",
    b"\x08": "a protobuf such as an ONNX model, not MLIR text",
}


def read_text(path: Path) -> str:
    """A file's text, in UTF-8 or UTF-16, with any line ends. `-` is standard input."""
    place = Location(str(path))
    try:
        data = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
        for magic, what in _OTHER_FORMATS.items():
            if data.startswith(magic):
                raise UnsupportedError(f"the file is {what}", code="file", location=place)
        return clean_text(data.decode(json.detect_encoding(data)))
    except OSError as error:
        raise ParseError(f"cannot read the file: {error.strerror}", code="file", location=place) from None
    except ValueError as error:
        raise ParseError(
            f"the file is not UTF-8 or UTF-16 text: {error}", code="file", location=place
        ) from None


def clean_text(text: str) -> str:
    return re.sub("\r\n?", "\n", text.removeprefix("\ufeff"))


def write_files(files: Mapping[Path, bytes]) -> None:
    """Every file is written in full beside its place before any takes that place."""
    drafts: dict[Path, Path] = {}
    try:
        for path, data in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.exists() and not path.is_file():
                path.write_bytes(data)
                continue
            target = path.resolve()
            drafts[target] = target.with_name(f".opc-{secrets.token_hex(8)}")
            drafts[target].write_bytes(data)
        for target, draft in drafts.items():
            os.replace(draft, target)
    except OSError as error:
        raise BuildError(f"cannot write {path}: {error.strerror}", code="file") from None
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
