"""Running a built program in a process of its own, so that a crash in it is only an error."""

from __future__ import annotations

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from opc.errors import BuildError

_MOST_PRINTED = 1 << 24


class Exit(NamedTuple):
    status: int
    stdout: str
    stderr: str


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix="opc-") as folder:
            yield Path(folder)
    except OSError as error:
        raise BuildError(f"cannot use a temporary folder: {error}", code="file") from None


def run_program(
    command: Sequence[str | Path], stdin: bytes = b"", cwd: Path | None = None, joins_streams: bool = False
) -> Exit:
    """What it prints goes through files, since a kernel can print more than memory holds."""
    try:
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            errors = stdout if joins_streams else stderr
            done = subprocess.run(command, input=stdin, cwd=cwd, stdout=stdout, stderr=errors)
            return Exit(done.returncode, _start_of(stdout), _start_of(stderr))
    except OSError as error:
        raise BuildError(f"cannot run the built program: {error}") from None


def _start_of(stream: IO[bytes]) -> str:
    more = stream.seek(0, os.SEEK_END) - _MOST_PRINTED
    stream.seek(0)
    return stream.read(_MOST_PRINTED).decode(errors="replace") + f"\n[and {more} more bytes]\n" * (more > 0)
