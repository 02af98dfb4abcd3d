"""The disk cache of built libraries, and of whole models."""

from __future__ import annotations

import atexit
import contextlib
import errno
import hashlib
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

MAX_CACHE_BYTES = 4 << 30
ABANDONED_SECONDS = 24 * 3600


@cache
def _temporary_folder() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="opc-"))
    owner = os.getpid()
    # A forked child must not remove it.
    atexit.register(lambda: shutil.rmtree(folder, ignore_errors=True) if os.getpid() == owner else None)
    return folder


def _is_private(folder: Path) -> bool:
    """Its files are run as code, so nobody else may be able to put one there."""
    status = folder.stat()
    return status.st_uid == os.getuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def cache_folder() -> Path:
    """`OPC_CACHE_DIR` or the user's cache. If others can write to it, a folder of the user's inside it; and
    if the user cannot, a folder for this process alone."""
    if not (name := os.environ.get("OPC_CACHE_DIR")):
        import platformdirs

        name = platformdirs.user_cache_dir("opc")
    for folder in (Path(name).absolute(), Path(name, f"user-{os.getuid()}").absolute()):
        with contextlib.suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if _is_private(folder) and os.access(folder, os.W_OK):
                return folder
    return _temporary_folder()


def digest(*pieces: bytes | memoryview) -> str:
    hash = hashlib.sha256()
    for piece in pieces:
        hash.update(piece)
    return hash.hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def cached_file(key: str, build: Callable[[Path], Path]) -> Path:
    """The file for `key`, built in a scratch folder if it is missing or damaged.

    An entry's name holds the digest of its content, and it appears by an atomic rename. So concurrent and
    killed builds need no lock, and a damaged library is never loaded.
    """
    try:
        return _cached_in(cache_folder(), digest(key.encode()), build)
    except OSError as error:
        # The disk is full or read-only, or the cache was cleared during the build.
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.ENOENT):
            raise
    return _cached_in(_temporary_folder(), digest(key.encode()), build)


class Binary:
    """A built library. It is held in memory, since its cache entry can go at any time."""

    def __init__(self, data: bytes, path: Path | None = None) -> None:
        self.data, self._path = data, path

    @property
    def path(self) -> Path:
        """A file that holds it. The loader knows a library by its path, so the name is its digest."""

        def restore(scratch: Path) -> Path:
            (scratch / "library").write_bytes(self.data)
            return scratch / "library"

        if self._path is None or not self._path.exists():
            self._path = cached_file(digest(self.data), restore)
        return self._path


def _cached_in(folder: Path, stem: str, build: Callable[[Path], Path]) -> Path:
    return intact_entry(folder, stem, ".so") or add_entry(
        folder, build, lambda built: f"{stem}-{file_digest(built)}.so"
    )


def intact_entry(folder: Path, stem: str, suffix: str) -> Path | None:
    for path in folder.glob(f"{stem}-*{suffix}"):
        with contextlib.suppress(OSError):
            if path.stem.endswith(file_digest(path)):
                os.utime(path)
                return path
    return None


def add_entry(folder: Path, build: Callable[[Path], Path], name: Callable[[Path], str]) -> Path:
    with tempfile.TemporaryDirectory(prefix="opc-build-", dir=folder) as scratch:
        built = build(Path(scratch))
        path = built.replace(folder / name(built))
    _evict(folder, keep=path)
    return path


def _evict(folder: Path, keep: Path) -> None:
    with contextlib.suppress(OSError):
        for scratch in folder.glob("opc-build-*"):
            if scratch.stat().st_mtime < time.time() - ABANDONED_SECONDS:
                shutil.rmtree(scratch)
        entries = [(path.stat(), path) for path in folder.glob(f"{'[0-9a-f]' * 32}-*.*") if path != keep]
        excess = sum(status.st_size for status, _ in entries) - MAX_CACHE_BYTES
        for status, path in sorted(entries, key=lambda entry: entry[0].st_mtime):
            if excess <= 0:
                break
            path.unlink()
            excess -= status.st_size
