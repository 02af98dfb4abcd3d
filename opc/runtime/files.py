"""Writing files so that neither a failure nor a kill loses any.

Files are first written as hidden drafts beside their places, and a journal lists them. Renaming the journal
commits the save. From then on, whoever opens the folder next finishes what a killed process left undone.
"""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from opc.errors import BuildError
from opc.runtime.cache import digest

Content: TypeAlias = bytes | Sequence[memoryview]


def pieces(content: Content) -> Sequence[bytes | memoryview]:
    return [content] if isinstance(content, bytes) else content


def write_file(path: Path, content: Content) -> None:
    with writing_in(path.parent):
        replace_files(path.parent, {path.name: content})


@contextlib.contextmanager
def writing_in(folder: Path) -> Iterator[None]:
    """Makes the folder, and keeps other saves and loads out of it."""
    with _reporting(folder):
        folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder, exclusive=True):
        _recover(folder)
        yield


@contextlib.contextmanager
def reading_in(folder: Path) -> Iterator[None]:
    """Keeps saves out of a folder, after finishing one that was killed."""
    if _journals(folder, "commit"):
        with _locked(folder, exclusive=True):
            _recover(folder)
    with _locked(folder, exclusive=False):
        yield


def replace_files(folder: Path, files: Mapping[str, Content], stale: Iterable[str] = ()) -> None:
    """Within `writing_in`: writes `files` and removes the `stale` ones, all or none."""
    streams = {name for name in files if (folder / name).exists() and not (folder / name).is_file()}
    for name in streams:
        _write(folder / name, folder / name, files[name])
    if not (names := [name for name in files if name not in streams]):
        return
    journal = _hidden(folder / names[-1], "begin")
    try:
        _write(folder / names[-1], journal, json.dumps({"write": names, "remove": list(stale)}).encode())
        for name in names:
            _write_draft(folder / name, files[name])
        with _reporting(folder):
            os.replace(journal, journal.with_suffix(".commit"))
    finally:
        _recover(folder)


def _hidden(path: Path, kind: str) -> Path:
    return path.with_name(f".opc-{digest(os.fsencode(path.name))}.{kind}")


def _write(path: Path, destination: Path, content: Content) -> None:
    with _reporting(path), destination.open("wb") as file:
        file.writelines(pieces(content))


def _write_draft(path: Path, content: Content) -> None:
    with _reporting(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = _hidden(path.resolve(), "draft")
        draft.unlink(missing_ok=True)
        draft.touch(exist_ok=False)
        mode = (path if path.exists() else draft).stat().st_mode | 0o111 * (path.suffix == ".sh")
        draft.chmod(mode | 0o200)
        _write(path, draft, content)
        draft.chmod(mode)


def _journals(folder: Path, kind: str) -> list[Path]:
    """Only the user's own: in a shared folder, another's could name the user's files."""
    with contextlib.suppress(OSError):
        found = folder.glob(f".opc-*.{kind}")
        return [path for path in found if os.name != "posix" or path.lstat().st_uid == os.getuid()]
    return []


def _recover(folder: Path) -> None:
    """Finishes the saves that were committed, and takes back the others."""
    for journal in (*_journals(folder, "commit"), *_journals(folder, "begin")):
        is_committed = journal.suffix == ".commit"
        with _reporting(folder):
            try:
                plan = json.loads(journal.read_bytes())
                written, stale = ([folder / name for name in plan[key]] for key in ("write", "remove"))
            except (ValueError, KeyError, TypeError):
                written = stale = []  # The process died while it wrote the journal, before any draft.
            for path in map(Path.resolve, written):
                if (draft := _hidden(path, "draft")).exists():
                    os.replace(draft, path) if is_committed else draft.unlink()
            for path in stale if is_committed else ():
                if path.resolve().is_relative_to(folder.resolve()):
                    path.unlink(missing_ok=True)
            journal.unlink()


@contextlib.contextmanager
def _locked(folder: Path, exclusive: bool) -> Iterator[None]:
    """The lock is on the folder itself, so it leaves no file. Not every system has such locks."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(ImportError, OSError):
            import fcntl

            stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
            fcntl.flock(descriptor, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)
            # Closing would not release it while a forked child has the descriptor.
            stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
        yield


@contextlib.contextmanager
def _reporting(path: Path) -> Iterator[None]:
    try:
        yield
    except (FileExistsError, NotADirectoryError):
        blocking = next(part for part in (path, *path.parents) if os.path.lexists(part))
        raise BuildError(f"cannot write {path}: {blocking} is not a folder", code="file") from None
    except OSError as error:
        raise BuildError(f"cannot write {path}: {error.strerror}", code="file") from None
