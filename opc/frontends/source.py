"""A model file, or standard input, as a front end gets it."""

from __future__ import annotations

import io
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from opc.errors import Location, ParseError


@dataclass(frozen=True)
class Source:
    """`name` is for messages. A regular file is read on demand, so that no copy of it stays in memory."""

    name: str
    path: Path | None = None
    data: bytes | None = None

    @classmethod
    def at(cls, path: Path) -> Source:
        """`-` is standard input. That and pipes can be read only once, and have no folder."""
        if str(path) == "-":
            return cls("<stdin>", data=sys.stdin.buffer.read() if sys.stdin else b"")
        source = cls(str(path), path)
        with source.open() as file:
            return source if file.seekable() else cls(str(path), data=file.read())

    def open(self) -> BinaryIO:
        if self.path is None:
            return io.BytesIO(self.data or b"")
        try:
            return self.path.open("rb")
        except (OSError, ValueError) as error:
            raise self.error(f"cannot read the file: {getattr(error, 'strerror', error)}") from None

    def read(self, count: int = -1) -> bytes:
        with self.open() as file:
            return file.read(count)

    def text(self, count: int = -1, errors: str = "strict") -> str:
        """The content as UTF-8 or UTF-16, with any line ends."""
        try:
            with io.TextIOWrapper(self.open(), json.detect_encoding(self.read(4)), errors) as file:
                return file.read(count)
        except ValueError as error:
            raise self.error(f"the file is not UTF-8 or UTF-16 text: {error}") from None

    def error(self, message: str, hint: str | None = None) -> ParseError:
        return ParseError(message, code="file", location=Location(self.name), hint=hint)
