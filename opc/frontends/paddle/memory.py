"""What each value of a program holds, as ops in place write to the memory that several of them share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from opc.dialect.builder import Builder
from opc.dialect.value import Value
from opc.errors import UnsupportedError, VerifyError
from opc.shapes.dims import Shape

VIEWS = ("flatten_", "reshape_", "share_data", "share_data_", "squeeze_", "unsqueeze_")
"""The ops whose result is the memory of their operand, which they leave as it is."""
_WRITTEN = {"assign_out_": 1, "where_": 1}
"""The operand that an op in place writes to, where it is not the first."""
_RELAID = ("cast_", "transpose_")
"""After these, the memory no longer has the layout that its other values know."""


@dataclass
class _Buffer:
    """`owner` describes the input or the parameter that it is. `ids` are the values that share it."""

    ids: list[int] = field(default_factory=list)
    owner: str | None = None


class SharedMemory:
    """The values by their ids. That of 0 is an operand that was left out."""

    def __init__(self, g: Builder) -> None:
        self._g = g
        self._values: dict[int, Any] = {}
        self._vectors: dict[int, Sequence[int]] = {}
        self._buffers: dict[int, _Buffer] = {}
        self._overwritten: dict[int, str] = {}

    def __setitem__(self, id: int, value: Any) -> None:
        self._values[id] = value

    def __getitem__(self, id: int) -> Any:
        if id == 0:
            return None
        if id not in self._values:
            raise VerifyError(f"it reads %{id}, which no op before it defines", code="undefined-value")
        if id in self._overwritten:
            message = f"it reads %{id}, which {self._overwritten[id]} has overwritten in another layout"
            raise UnsupportedError(message, code="mutation", hint="use the op that is not in place")
        return [self._values[part] for part in self._vectors[id]] if id in self._vectors else self._values[id]

    def combine(self, id: int, parts: Sequence[int]) -> None:
        """A vector refers to its tensors, so it shows later writes to them."""
        self._vectors[id] = parts

    def own(self, id: int, owner: str) -> None:
        self._buffer(id).owner = owner

    def _buffer(self, id: int) -> _Buffer:
        return self._buffers.setdefault(id, _Buffer([id]))

    def share(self, op: str, operands: Sequence[int], id: int, result: Any) -> None:
        """Note that `result` lies in the memory of an operand, which all but a view have overwritten."""
        target = shared_operand(op, operands)
        if self[target] is None or isinstance(self[target], list):
            return
        buffer = self._buffers[id] = self._buffer(target)
        if op not in VIEWS and buffer.owner:
            message = f"it writes to {buffer.owner}, and a compiled model changes none"
            raise UnsupportedError(message, code="mutation", hint="clone the tensor first, and return it")
        if op in _RELAID:
            self._overwritten.update(dict.fromkeys(buffer.ids, op))
        elif op not in VIEWS:
            self.write(target, result)
        buffer.ids.append(id)

    def write(self, id: int, value: Any) -> None:
        """Give a value, and those that share its memory, new contents."""
        before = _shape(self._values.get(id))
        for other in self._buffer(id).ids:
            shape = _shape(self._values.get(other))
            self._values[other] = value if shape in (None, before) else self._g.reshape(value, shape)

    @contextmanager
    def restored(self) -> Iterator[None]:
        """For a block, after which all is as it was."""
        saved = dict(self._values), dict(self._buffers), dict(self._overwritten)
        sharers = [(buffer, list(buffer.ids)) for buffer in self._buffers.values()]
        try:
            yield
        finally:
            self._values, self._buffers, self._overwritten = saved
            for buffer, ids in sharers:
                buffer.ids = ids


def _shape(value: Any) -> Shape | None:
    return value.type.shape if isinstance(value, Value) else None


def shared_operand(op: str, operands: Sequence[int]) -> int:
    """The operand in whose memory an op's first result lies, or 0."""
    position = _WRITTEN.get(op, 0)
    is_shared = op in (*VIEWS, "array_pop") or (op.endswith("_") and op != "batch_norm_")
    return operands[position] if is_shared and position < len(operands) else 0
