"""Reading text as people save it, and writing files so that a failure loses nothing."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path

from opc.errors import BuildError
from opc.frontends.source import Source


def read_text(path: Path) -> str:
    """A file's text, in UTF-8 or UTF-16, with any line ends. `-` is standard input."""
    return Source.at(path).text()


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
            if target.exists():
                shutil.copymode(target, drafts[target])
        for target, draft in drafts.items():
            os.replace(draft, target)
    except (FileExistsError, NotADirectoryError):
        blocking = next(parent for parent in path.parents if os.path.lexists(parent))
        raise BuildError(f"cannot write {path}: {blocking} is not a folder", code="file") from None
    except OSError as error:
        raise BuildError(f"cannot write {path}: {error.strerror}", code="file") from None
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
