"""The values and the files of arrays that a command line names."""

from __future__ import annotations

import contextlib
import io
import json
import re
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import opc
from opc.errors import LFS_POINTER, Location, ParseError, VerifyError, is_lfs_pointer, suggestion

if TYPE_CHECKING:
    from opc.shapes.dtypes import Array
    from opc.shapes.types import TensorType


def read_value(name: str, text: str) -> Any:
    if text.lower().endswith(".npy"):
        return read_arrays(Path(text))
    spellings = {"inf": "Infinity", "-inf": "-Infinity", "nan": "NaN"}
    for candidate in (text.lower(), f"[{text}]"):
        with contextlib.suppress(ValueError):
            return json.loads(spellings.get(candidate, candidate))
    with contextlib.suppress(ValueError):
        return float(text)
    if name.endswith("dtype"):
        return text
    raise click.BadParameter(f"{text!r}, given for {name}, is not a number, a list or a .npy file")


def read_arrays(path: Path) -> Array | dict[str, Array]:
    """A `.npy` file's array, or a `.npz` file's arrays by name. Pickles are never loaded."""
    import numpy as np

    try:
        with path.open("rb") as file:
            if is_lfs_pointer(file.peek()):
                raise ValueError(f"it is {LFS_POINTER}")
            loaded = np.load(file if file.seekable() else io.BytesIO(file.read()), allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return loaded
            # NumPy gives an archive's other files as bytes.
            return {name: member for name, member in loaded.items() if isinstance(member, np.ndarray)}
    except OSError as error:
        cause = error.strerror or str(error)
    except (ValueError, MemoryError) as error:
        cause = "it is not a .npy or .npz file of numbers" if "pickle" in str(error) else str(error)
    except Exception as error:
        # Each layer has errors of its own: zipfile, zlib, and the tokenizer that reads the header.
        cause = f"it is truncated or damaged ({error})"
    raise ParseError(f"cannot read the file: {cause}", code="file", location=Location(str(path)))


def read_inputs(
    files: Sequence[str], inputs: Mapping[str, TensorType], parameters: Sequence[str]
) -> dict[str, Array]:
    """Arrays by input name. Those without a matching name fill the remaining inputs in order."""
    named: dict[str, Array] = {}
    unnamed: list[Array] = []
    known = [*inputs, *parameters]
    for file in files:
        name, equals, rest = file.partition("=")
        is_named = bool(equals) and (name in known or not Path(file).exists())
        loaded = read_arrays(Path(rest if is_named else file))
        if is_named and isinstance(loaded, dict):
            raise VerifyError(
                f"{rest} holds several arrays, so it cannot be the input {name!r}", code="input"
            )
        found = loaded if isinstance(loaded, dict) else {name if is_named else "": loaded}
        if is_named and name not in known:
            raise VerifyError(f"there is no input {name!r}", code="input", hint=suggestion(name, known))
        if found.keys() & known:
            named |= {key: array for key, array in found.items() if key in known}
        else:
            # An archive may hold the expected results too.
            unnamed += [array for key, array in found.items() if not re.fullmatch(r"out\d+", key)]
    free = [name for name in inputs if name not in named]
    if len(unnamed) > len(free):
        raise VerifyError(
            f"the model takes {len(inputs)} inputs ({', '.join(inputs)}), and the files hold more",
            code="input",
        )
    named |= dict(zip(free, unnamed))
    # NumPy's files store bfloat16 as two opaque bytes.
    is_bf16 = {
        n: a.dtype.kind == "V" and a.itemsize == 2 and n in inputs and inputs[n].dtype == "bf16"
        for n, a in named.items()
    }
    return {
        name: array.view(opc.DType.bf16.dtype) if is_bf16[name] else array for name, array in named.items()
    }


def archive(arrays: Mapping[str, Array]) -> bytes:
    """A `.npz` file. `np.savez` would take a result named `file` for its own argument."""
    import numpy as np

    data, taken = io.BytesIO(), set(arrays)
    with zipfile.ZipFile(data, "w") as archive:
        for name, array in arrays.items():
            safe = re.sub(r"[/\\\0]", "_", name)
            while safe != name and safe in taken:
                safe += "_"
            taken.add(safe)
            with archive.open(f"{safe}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
    return data.getvalue()
