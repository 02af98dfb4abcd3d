"""The data of constants. Large ones stay out of the IR's text, which names them by their content."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from pathlib import Path
from weakref import WeakValueDictionary

import numpy as np

from opc.errors import ParseError
from opc.shapes.dtypes import Array, DType, as_dtype

MAX_INLINE = 1024
"""The most elements of a constant that are written in the text."""

_alive: WeakValueDictionary[str, Weight] = WeakValueDictionary()


class Weight:
    """An immutable array. Two are equal when their type and their bytes are."""

    def __init__(self, array: Array) -> None:
        self.dtype = as_dtype(array.dtype)
        self.array = np.array(array, self.dtype.dtype, order="C")
        if self.dtype is DType.bool:
            self.array = np.asarray(self.array.view(np.uint8) != 0)
        self.array.flags.writeable = False
        digest = hashlib.sha256(f"{self.dtype}{self.array.shape}".encode())
        digest.update(self.array.reshape(-1).view(np.uint8).data)
        self.name = f"w{digest.hexdigest()[:24]}"
        # Holding the first of its twins keeps the name resolvable for as long as any of them lives.
        self._twin = None if (first := _alive.setdefault(self.name, self)) is self else first
        self.array = first.array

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
    """The weights of a file. `Weight.named` finds them while the list is alive."""
    import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    try:
        return [Weight(array) for array in load_file(path).values()]
    except (SafetensorError, OSError, TypeError, AttributeError) as error:
        raise ParseError(f"cannot read the weights {path}: {error}", code="weights") from None
