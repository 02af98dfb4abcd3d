"""A project's C++ and CMake files, and places in them."""

from __future__ import annotations

import io
import json
import os
import posixpath
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from opc.errors import Location, ParseError, SourceFile

HOST, KERNEL = "op_host", "op_kernel"
_UNITS = (".cpp", ".cc", ".cxx")
_SUFFIXES = (*_UNITS, ".h", ".hpp", ".hh", ".inc", ".inl", ".asc")
_BUILD_FILES = ("CMakeLists.txt", "CMakePresets.json")


def _is_source(name: str) -> bool:
    # Archives from macOS carry a `._` file beside each real one.
    return name.endswith((*_SUFFIXES, *_BUILD_FILES)) and not posixpath.basename(name).startswith(".")


def _text(content: str | bytes) -> str:
    """UTF-8 or UTF-16, with any line ends. Comments in another encoding, such as GBK, only look wrong."""
    data = content.encode() if isinstance(content, str) else content
    return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), "replace").read()


class Entry(NamedTuple):
    file: str
    line: int
    is_template: bool


class Sources:
    """The files by their paths within the project. `root` is only for showing those paths."""

    def __init__(self, files: Mapping[str, str | bytes], root: Path | None = None) -> None:
        named = {posixpath.normpath(name): content for name, content in files.items() if _is_source(name)}
        if outside := [name for name in named if name.startswith(("/", "../"))]:
            raise ParseError(f"{outside[0]} is outside the project", code="file")
        self.files = {name: _text(named[name]) for name in sorted(named)}
        self.root = root

    @classmethod
    def read(cls, root: Path) -> Sources:
        files = {}
        try:
            for parent, folders, names in os.walk(root, followlinks=True):
                inner = Path(parent).relative_to(root)
                # Build folders and links that lead back up are not part of the project.
                folders[:] = [
                    name
                    for name in folders
                    if not name.startswith((".", "build"))
                    and not Path(parent).resolve().is_relative_to(Path(parent, name).resolve())
                ]
                for name in filter(_is_source, names):
                    files[(inner / name).as_posix()] = Path(parent, name).read_bytes()
        except OSError as error:
            place = Location(str(error.filename))
            raise ParseError(f"cannot read the file: {error.strerror}", code="file", location=place) from None
        return cls(files, root)

    def units(self, side: str) -> list[str]:
        """The translation units in `op_host` or `op_kernel`; if there is none, those in its folders."""
        below = [name for name in self.files if name.endswith(_UNITS) and name.startswith(f"{side}/")]
        return [name for name in below if posixpath.dirname(name) == side] or below

    def seen_by(self, side: str) -> dict[str, str]:
        """Every C++ file but the other side's units, so that an edit there does not rebuild this side."""
        others = self.units(KERNEL if side == HOST else HOST)
        return {n: text for n, text in self.files.items() if n.endswith(_SUFFIXES) and n not in others}

    def location(self, name: str, line: int, column: int = 0, word: str = "") -> Location | None:
        """The place, if it is in the project. Without a column, it is at `word` or at the line's start."""
        name = posixpath.normpath(name)
        if name not in self.files:
            return None
        file = SourceFile.holding(str(self.root / name) if self.root else name, self.files[name])
        text = "".join(file.lines[line - 1 : line])
        found = (word and re.search(rf"\b{re.escape(word)}\b", text)) or re.search(r"\S", text)
        return Location(file, line, column or (found.start() + 1 if found else 0))

    def find_kernel(self, function: str, names: list[str]) -> Entry | None:
        """The definition in the first of the files that has one."""
        for name in names:
            text = self.files[name]
            if found := re.search(rf"\bvoid\s+({re.escape(function)})\s*\(", text):
                is_template = re.search(r"\btemplate\s*<[^;{}]*$", text[: found.start()][-2000:])
                return Entry(name, text.count("\n", 0, found.start(1)) + 1, bool(is_template))
        return None
