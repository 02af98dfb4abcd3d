"""Diagnostics, and the errors that carry them."""

from __future__ import annotations

import codecs
import difflib
import linecache
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

_EXCERPT_WIDTH = 160
LFS_POINTER = "a Git LFS pointer; run `git lfs pull` to get the file"
ASSERTION_FAILED = "an assertion failed"
_FAILURE_CODES = {ASSERTION_FAILED: "assertion", "out of range": "index", "not enough memory": "memory"}


class SourceFile(str):
    """A file name that remembers the text, so that a diagnostic can quote what was really parsed."""

    lines: list[str]

    @classmethod
    def holding(cls, name: str, text: str) -> Self:
        file = cls(name)
        file.lines = text.split("\n")
        return file


@dataclass(frozen=True)
class Location:
    """A place in the user's source: a position in a file, the name of a node, or both."""

    file: str | None = None
    line: int = 0
    column: int = 0
    name: str | None = None

    def __str__(self) -> str:
        position = ":".join(str(part) for part in (self.file, self.line, self.column) if part)
        node = f'node "{self.name}"' if self.name else ""
        return ", ".join(part for part in (position, node) if part)

    def excerpt(self) -> str:
        """The source line with a caret under the column, or nothing if the line is not at hand."""
        if not self.file or not self.line:
            return ""
        if isinstance(self.file, SourceFile):
            text = "".join(self.file.lines[self.line - 1 : self.line])
        else:
            text = linecache.getline(self.file, self.line)
        column = max(self.column - 1, 0)
        start = max(column - _EXCERPT_WIDTH // 2, 0) if len(text) > _EXCERPT_WIDTH else 0
        shown = text[start : start + _EXCERPT_WIDTH].rstrip().replace("\t", " ")
        return f"  {shown}\n  {' ' * (column - start)}^" if shown else ""


@dataclass(frozen=True)
class Diagnostic:
    """One finding. `code` names the rule and is stable; `message` gives the actual values. An error that
    is `unsupported` tells of something that opc lacks, and not of a fault in the model."""

    code: str
    message: str
    location: Location | None = None
    op: str | None = None
    hint: str | None = None
    severity: str = "error"
    unsupported: bool = False

    def __str__(self) -> str:
        parts = (str(self.location or ""), self.severity, self.op, f"{self.message} [{self.code}]")
        lines = (
            ": ".join(part for part in parts if part),
            self.location.excerpt() if self.location else "",
            f"  hint: {self.hint}" if self.hint else "",
        )
        return "\n".join(line for line in lines if line)


class OpcError(Exception):
    """The base of every error that opc raises. `diagnostics` holds one entry for each finding."""

    default_code = "error"

    def __init__(
        self,
        problem: str | Iterable[Diagnostic],
        *,
        code: str | None = None,
        location: Location | None = None,
        op: str | None = None,
        hint: str | None = None,
    ) -> None:
        if isinstance(problem, str):
            problem = [Diagnostic(code or self.default_code, problem, location, op, hint)]
        if isinstance(self, UnsupportedError):
            problem = (replace(diagnostic, unsupported=True) for diagnostic in problem)
        super().__init__(tuple(problem))

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        return tuple(self.args[0])

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))

    def at(self, location: Location | None, op: str | None = None) -> Self:
        """This error, with the place and the op filled in where they are missing."""
        return type(self)(
            replace(d, location=d.location or location, op=d.op or op) for d in self.diagnostics
        )


class ParseError(OpcError):
    """A file or a piece of text cannot be read."""

    default_code = "syntax"


class VerifyError(OpcError):
    """A model, or the inputs given to it, break a rule."""

    default_code = "invalid"


class UnsupportedError(OpcError):
    """The model is valid, but opc does not handle it."""

    default_code = "unsupported"


class BuildError(OpcError):
    """Native code could not be built, stored or loaded."""

    default_code = "build"


class OpcWarning(UserWarning):
    """A model compiles, but is probably not what its author meant."""


class VerifyValueError(VerifyError, ValueError):
    """How array functions raise a `VerifyError`, so that code written for any array library catches it."""


class VerifyIndexError(VerifyValueError, IndexError):
    """An index or an axis is out of range."""


class VerifyTypeError(VerifyValueError, TypeError):
    """An argument is of the wrong kind or element type."""


class VerifyOverflowError(VerifyTypeError, OverflowError):
    """A number does not fit in a type."""


class VerifyBufferError(VerifyValueError, BufferError):
    """Memory cannot be shared through DLPack."""


_BY_CODE: dict[str, type[VerifyValueError]] = {
    "argument": VerifyTypeError,
    "axis": VerifyIndexError,
    "dtype": VerifyTypeError,
    "index": VerifyIndexError,
}


def with_builtin_type(error: OpcError) -> OpcError:
    """`error`, also of the built-in exception type that the Array API names for its kind."""
    if type(error) is not VerifyError:
        return error
    return _BY_CODE.get(error.diagnostics[0].code, VerifyValueError)(error.diagnostics)


def call_failure(message: str) -> VerifyError:
    """The error for what a kernel reports, where the text alone comes back."""
    code = next((code for words, code in _FAILURE_CODES.items() if words in message), "call")
    return VerifyError(message, code=code)


def combined(errors: Iterable[OpcError]) -> OpcError:
    """One error with all findings. A model that is invalid anywhere is not merely unsupported."""
    errors = list(errors)
    kind = next((type(e) for e in errors if not isinstance(e, UnsupportedError)), UnsupportedError)
    return kind(dict.fromkeys(d for error in errors for d in error.diagnostics))


def is_lfs_pointer(head: bytes) -> bool:
    """Whether a file that starts with `head` is what a clone without Git LFS holds in its place."""
    return head.removeprefix(codecs.BOM_UTF8).startswith(b"version https://git-lfs")


def spell_character(character: str) -> str:
    """For one that cannot be seen, or that looks like another."""
    return f"the character U+{ord(character):04X} {unicodedata.name(character, '')}".strip()


def suggestion(word: str, choices: Iterable[str]) -> str | None:
    """A hint for a name that is not among `choices`."""
    choices = list(choices)
    if close := difflib.get_close_matches(word, choices, n=1):
        return f"did you mean {close[0]!r}?"
    return f"choose from {', '.join(choices)}" if 0 < len(choices) <= 16 else None
