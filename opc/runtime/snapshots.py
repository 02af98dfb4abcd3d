"""The cache of compiled models, by their file. A hit runs no front end and no pass, and imports neither.

An entry's key is the file's name and all that a build depends on: the options, the tools, and opc's own code.
The entry lists the files that the import read, with their digests. The weights are an entry of their own.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import sys
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from opc import weights
from opc.caching import extensions
from opc.errors import OpcError
from opc.runtime.cache import MAX_CACHE_BYTES, add_entry, cache_folder, digest, file_digest, intact_entry
from opc.runtime.threads import Background
from opc.weights import Weight

_PACKAGES = ("lark", "ml_dtypes", "numpy", "onnx", "torch", "xdsl", "z3")


@cache
def _code() -> str:
    """A digest of opc's files, and of which releases of the packages that it uses are installed."""
    parts = [sys.version.encode()]
    for folder, inner, names in os.walk(Path(__file__).parents[1]):
        inner[:] = sorted(set(inner) - {"__pycache__"})
        for name in sorted(names):
            with open(os.path.join(folder, name), "rb", buffering=0) as file:
                parts += [os.fsencode(name), file.read()]
    origins = (spec.origin for name in _PACKAGES if (spec := find_spec(name)))
    parts += (repr((origin, os.stat(origin).st_mtime_ns)).encode() for origin in origins if origin)
    return digest(*parts)


class Snapshots:
    """The entry for one file and one `setting`: the target, its options and its tools."""

    def __init__(self, path: Path, setting: object) -> None:
        self._path, self._folder, self._start = path.absolute(), cache_folder(), time.time_ns()
        self._inodes = self._read_inodes()
        # The files beside a link may be those of its own folder, or of its target's.
        places = str(path), str(self._path), str(path.resolve())
        self._stem = digest(repr((places, setting, _code())).encode(errors="replace"))

    def _read_inodes(self) -> object:
        """They change when a folder is swapped for another, which leaves the times of its files alone."""
        return [(status.st_dev, status.st_ino) for status in map(os.stat, (self._path, self._path.parent))]

    @classmethod
    def of(cls, model: object, setting: object) -> Snapshots | None:
        """`None` where the file and the setting do not determine the build."""
        if (
            not isinstance(model, str | os.PathLike)
            or extensions
            or not os.path.isfile(model)
            or model == "-"
        ):
            return None
        with contextlib.suppress(OSError), open(model, "rb") as file:
            # How PyTorch reads its archives depends on what the program has told it.
            if "torch" not in sys.modules or file.read(2) != b"PK":
                return cls(Path(model), setting)
        return None

    def load(self) -> tuple[Any, list[Weight]] | None:
        """What was stored, with its weights, if no file has changed since."""
        with contextlib.suppress(OSError, OpcError):
            if entry := intact_entry(self._folder, self._stem, ".pickle"):
                digests, names, payload = pickle.loads(entry.read_bytes())
                with Background(partial(is_unchanged, digests)) as is_same:
                    os.utime(path := self._weights_path(names))
                    found = weights.load(path)
                if is_same.result() and sorted(weight.name for weight in found) == names:
                    weights.note_copies(path, found)
                    return (digests, payload), found
        return None

    @contextlib.contextmanager
    def storing(self, files: Iterable[Path], large: Collection[Weight]) -> Iterator[list[Any]]:
        """Put what is to be stored in the list. Meanwhile a thread reads the files and writes the weights."""
        payloads: list[Any] = []
        with Background(partial(self._prepare, [self._path, *files], large)) as digests:
            yield payloads
            with contextlib.suppress(OSError):
                self._store(digests, sorted(weight.name for weight in large), payloads)

    def _prepare(self, files: Sequence[Path], large: Collection[Weight]) -> dict[Path, str] | None:
        if sum(weight.nbytes for weight in large) > MAX_CACHE_BYTES // 2:
            return None
        name = self._weights_path(sorted(weight.name for weight in large)).name

        def write(scratch: Path) -> Path:
            weights.note_copies(path := _written(scratch, weights.serialize(large)), large)
            return path

        add_entry(self._folder, write, lambda built: name)
        digests = {file.absolute(): file_digest(file) for file in files}
        # A file that changed since the import began may not be what it read.
        inner = (folder for file in digests for folder in file.parents if self._path.parent in folder.parents)
        changes = (
            status.st_ctime_ns for path in (*digests, *inner) for status in (path.stat(), path.lstat())
        )
        return digests if max(changes) < self._start and self._read_inodes() == self._inodes else None

    def _store(
        self, digests: Background[dict[Path, str] | None], names: list[str], payloads: list[Any]
    ) -> None:
        if not payloads or not digests.result():
            return
        for outdated in self._folder.glob(f"{self._stem}-*"):
            outdated.unlink()
        data = pickle.dumps((digests.result(), names, payloads[0]))
        name = f"{self._stem}-{digest(data)}.pickle"
        add_entry(self._folder, lambda scratch: _written(scratch, [data]), lambda built: name)

    def _weights_path(self, names: list[str]) -> Path:
        return self._folder / f"{digest(''.join(names).encode())}-weights.safetensors"


def is_unchanged(digests: dict[Path, str]) -> bool:
    with contextlib.suppress(OSError):
        return all(file_digest(file) == expected for file, expected in digests.items())
    return False


def _written(folder: Path, pieces: Iterable[bytes | memoryview]) -> Path:
    with (folder / "entry").open("wb") as file:
        file.writelines(pieces)
    return folder / "entry"
