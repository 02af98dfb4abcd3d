"""Reading and writing `.npy` and `.npz` files."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from opc.errors import LFS_POINTER, Location, ParseError, VerifyError, is_lfs_pointer

if TYPE_CHECKING:
    from opc.shapes.dtypes import Array

_RESULTS_MARK = b"results of opc run"


def read_arrays(path: Path) -> Array | dict[str, Array]:
    """A `.npy` file's array, or a `.npz` file's arrays by name. Pickles are never loaded."""
    import numpy as np

    try:
        with path.open("rb") as file:
            if is_lfs_pointer(file.peek()):
                raise OSError(f"it is {LFS_POINTER}")
            loaded = np.load(file if file.seekable() else io.BytesIO(file.read()), allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return loaded
            # NumPy gives an archive's other files as bytes.
            return {name: member for name, member in loaded.items() if isinstance(member, np.ndarray)}
    except OSError as error:
        cause = error.strerror or str(error)
    except MemoryError as error:
        cause = str(error)
    except ValueError:
        # NumPy's own message would advise loading pickles.
        cause = "it is truncated, or not a .npy or .npz file of numbers"
    except Exception as error:
        # Each layer has errors of its own: zipfile, zlib, and the tokenizer that reads the header.
        cause = f"it is truncated or damaged ({error})"
    raise ParseError(f"cannot read the file: {cause}", code="file", location=Location(str(path)))


def read_array(path: Path) -> Array:
    """A `.npy` file's array, or the only one of a `.npz` file."""
    loaded = read_arrays(path)
    if not isinstance(loaded, dict):
        return loaded
    if len(loaded) != 1:
        message = f"one array is needed, and the file holds {len(loaded)}"
        raise VerifyError(message, code="input", location=Location(str(path)))
    return next(iter(loaded.values()))


def is_results_file(path: Path) -> bool:
    """Whether `archive` wrote it. Any other .npz file may be a user's inputs."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as members:
        return members.comment == _RESULTS_MARK


def archive(arrays: Mapping[str, Array]) -> bytes:
    """A `.npz` file. `np.savez` would take a result named `file` for its own argument."""
    import numpy as np

    data, taken = io.BytesIO(), set(arrays)
    with zipfile.ZipFile(data, "w") as members:
        members.comment = _RESULTS_MARK
        for name, array in arrays.items():
            safe = re.sub(r"[/\\\0]", "_", name)
            while safe != name and safe in taken:
                safe += "_"
            taken.add(safe)
            with members.open(f"{safe}.npy", "w", force_zip64=True) as member:
                # NumPy would write this type under a name that it cannot read.
                np.save(member, array.view("V1") if array.dtype.name == "float8_e5m2" else array)
    return data.getvalue()
