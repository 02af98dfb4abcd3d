"""The data of constants. Large ones stay out of the IR's text, which names them by their content."""

from __future__ import annotations

import contextlib
import hashlib
import math
import mmap
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from opc.errors import LFS_POINTER, OpcError, ParseError, is_lfs_pointer
from opc.shapes.dtypes import Array, DType, as_dtype

MAX_INLINE = 1024
"""The most elements of a constant that are written in the text."""

_alive: WeakValueDictionary[str, Weight] = WeakValueDictionary()


def _owner(array: Any) -> Any:
    while isinstance(array, np.ndarray | memoryview):
        array = array.base if isinstance(array, np.ndarray) else array.obj
    return array


def _cannot_change(array: Array) -> bool:
    """Whether an array is a view of `bytes` or of a file that is mapped for reading."""
    owner = _owner(array)
    return isinstance(owner, bytes) or (isinstance(owner, mmap.mmap) and memoryview(owner).readonly)


class Weight:
    """An immutable array. Two are equal when their type and their bytes are."""

    def __init__(self, array: Array) -> None:
        self.dtype = as_dtype(array.dtype)
        is_ready = array.dtype == self.dtype.dtype and array.flags.c_contiguous and array.flags.aligned
        self.array = (
            array if is_ready and _cannot_change(array) else np.array(array, self.dtype.dtype, order="C")
        )
        if self.dtype is DType.bool:
            self.array = np.asarray(self.array.view(np.uint8) != 0)
        self.array.flags.writeable = False
        digest = hashlib.sha256(f"{self.dtype}{self.array.shape}".encode())
        digest.update(self.array.reshape(-1).view(np.uint8).data)
        self.name = f"w{digest.hexdigest()[:24]}"
        # Holding the first of its twins keeps the name resolvable for as long as any of them lives.
        self._twin = None if (first := _alive.setdefault(self.name, self)) is self else first
        # A mapped file may have been written over since it was read, so the newer data is the one to share.
        self.array = first.array = self.array if isinstance(_owner(first.array), mmap.mmap) else first.array

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Weight) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def is_inline(self) -> bool:
        return self.array.size <= MAX_INLINE

    def __str__(self) -> str:
        if not self.is_inline:
            return f'"{self.name}"'
        # NumPy prints the shortest digits that give the same bits back.
        numbers = self.array.astype(self.dtype.wide.dtype).reshape(-1)
        return f"[{', '.join(str(number).lower() for number in numbers)}]"

    @staticmethod
    def named(name: str) -> Weight:
        if (weight := _alive.get(name)) is None:
            hint = "keep the .safetensors file that was saved with the model beside it"
            raise ParseError(f"the weight {name!r} is missing or was changed", code="weights", hint=hint)
        return weight


def serialize(weights: Iterable[Weight]) -> bytes:
    from safetensors.numpy import save

    return save({weight.name: weight.array for weight in weights}, metadata={"opc.version": "1"})


def load(path: Path) -> list[Weight]:
    """The weights of a file, which is mapped. `Weight.named` finds them while the list is alive."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as file, path.open("rb") as stream:
            data = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
            # The library has checked that the tensors fill the file after its header, without gaps.
            offset, weights = 8 + int.from_bytes(data[:8], "little"), []
            for tensor in map(file.get_slice, file.offset_keys()):
                dtype, shape = as_dtype(tensor.get_dtype().lower()), tensor.get_shape()
                array = np.frombuffer(data, dtype.dtype, math.prod(shape), offset).reshape(shape)
                weights.append(Weight(array))
                offset += array.nbytes
            return weights
    except (SafetensorError, OSError, OpcError) as error:
        raise ParseError(f"cannot read the weights {path}: {_cause(path, error)}", code="weights") from None


def _cause(path: Path, error: Exception) -> str:
    with contextlib.suppress(OSError), path.open("rb") as file:
        if is_lfs_pointer(file.read(64)):
            return f"it is {LFS_POINTER}"
    return str(error)
