"""The disk cache of built libraries."""

from __future__ import annotations

import atexit
import contextlib
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

MAX_CACHE_BYTES = 1 << 30


@cache
def _temporary_folder() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="opc-"))
    owner = os.getpid()
    # A forked child must not remove it.
    atexit.register(lambda: shutil.rmtree(folder, ignore_errors=True) if os.getpid() == owner else None)
    return folder


def cache_folder() -> Path:
    """`OPC_CACHE_DIR` or the user's cache; if that cannot be written, a folder for this process alone."""
    if not (name := os.environ.get("OPC_CACHE_DIR")):
        import platformdirs

        name = platformdirs.user_cache_dir("opc")
    folder = Path(name).absolute()
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder if folder.is_dir() and os.access(folder, os.W_OK) else _temporary_folder()


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def cached_file(key: str, build: Callable[[Path], Path]) -> Path:
    """The file for `key`, built in a scratch folder if it is missing or damaged.

    An entry's name holds the digest of its content, and it appears by an atomic rename. So concurrent and
    killed builds need no lock, and a damaged library is never loaded.
    """
    folder, stem = cache_folder(), digest(key.encode())
    for path in folder.glob(f"{stem}-*.so"):
        with contextlib.suppress(OSError):
            if path.stem.endswith(digest(path.read_bytes())):
                path.touch()
                return path
    with tempfile.TemporaryDirectory(prefix="build-", dir=folder) as scratch:
        built = build(Path(scratch))
        path = built.replace(folder / f"{stem}-{digest(built.read_bytes())}.so")
    _evict(folder, keep=path)
    return path


def _evict(folder: Path, keep: Path) -> None:
    with contextlib.suppress(OSError):
        entries = [(path.stat(), path) for path in folder.glob(f"{'[0-9a-f]' * 32}-*.so") if path != keep]
        excess = sum(stat.st_size for stat, _ in entries) - MAX_CACHE_BYTES
        for stat, path in sorted(entries, key=lambda entry: entry[0].st_mtime):
            if excess <= 0:
                break
            path.unlink()
            excess -= stat.st_size
