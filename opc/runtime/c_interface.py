"""The structures of a library's C interface, as Python sees them."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Mapping, Sequence
from ctypes import c_bool, c_int, c_int64, c_void_p
from dataclasses import dataclass
from typing import Any

import numpy as np

from opc.runtime.arrays import address
from opc.shapes.dtypes import Array
from opc.shapes.types import MAX_RANK


class _OutputEntry(ctypes.Structure):
    _fields_ = (("rank", c_int), ("itemsize", c_int), ("over", c_int), ("is_sized", c_bool))


class _StateEntry(ctypes.Structure):
    _fields_ = (*((name, c_int) for name in ("input", "output", "axis", "weight")), ("_", c_int64 * 2))


class _InterfaceEntry(ctypes.Structure):
    _fields_ = (
        *((name, c_int) for name in ("input_count", "output_count", "state_count")),
        ("outputs", ctypes.POINTER(_OutputEntry)),
        ("states", ctypes.POINTER(_StateEntry)),
    )


@dataclass(frozen=True)
class CallLayout:
    """All by position. `axes` has, for a state that is stored in another order, its output and the axis that
    comes first. `ties` has, for an output, the input other than a state whose memory it may take."""

    axes: dict[int, tuple[int, int]]
    ties: dict[int, int]
    is_sized: bool


def layout_of(library: ctypes.CDLL, name: str) -> CallLayout | None:
    """`None` for version 1 of the interface."""
    if not hasattr(library, f"{name}_interface"):
        return None
    entry = _InterfaceEntry.in_dll(library, f"{name}_interface")
    outputs, states = entry.outputs[: entry.output_count], entry.states[: entry.state_count]
    untied = {-1, *(state.input for state in states)}
    return CallLayout(
        {state.input: (state.output, state.axis) for state in states if state.axis},
        {number: output.over for number, output in enumerate(outputs) if output.over not in untied},
        any(output.is_sized for output in outputs),
    )


class _Allocated:
    """Owns memory that a library allocated, for as long as any array views it."""

    def __init__(self, data: int, size: int, release: Any) -> None:
        self._data, self._release = c_void_p(data), release
        self.__array_interface__ = {"shape": (size,), "typestr": "|u1", "data": (data, False), "version": 3}

    def __del__(self) -> None:
        self._release(self._data)


class Tensors:
    """An array of `opc_tensor`, with room for their sizes."""

    def __init__(self, count: int) -> None:
        self._fields, self._shapes = np.zeros((count, 3), np.int64), np.zeros((count, MAX_RANK + 1), np.int64)
        self._fields[:, 2] = address(self._shapes) + np.arange(count) * self._shapes.strides[0]
        self._given: Mapping[int, Array] = {}
        self._dtypes: Sequence[np.dtype[Any]] = ()
        self._release: Any = None

    @property
    def pointer(self) -> c_void_p:
        """It keeps the tensors alive."""
        pointer = c_void_p(address(self._fields))
        pointer.owner = self  # type: ignore[attr-defined]
        return pointer

    @classmethod
    def of(cls, arrays: Sequence[Array | None]) -> Tensors:
        tensors = cls(len(arrays))
        tensors._given = {k: array for k, array in enumerate(arrays) if array is not None}
        for k, array in tensors._given.items():
            tensors._fields[k, :2], tensors._shapes[k, : array.ndim] = (
                (address(array), array.ndim),
                array.shape,
            )
        return tensors

    @classmethod
    def empty(
        cls, types: Sequence[tuple[int, np.dtype[Any]]], given: Mapping[int, Array], release: Any
    ) -> Tensors:
        """Outputs of these ranks and element types. The library allocates those that are not `given`."""
        tensors = cls(len(types))
        tensors._given, tensors._dtypes, tensors._release = given, [dtype for _, dtype in types], release
        tensors._fields[:, 1] = [rank for rank, _ in types]
        for k, array in given.items():
            tensors._fields[k, 0] = address(array)
        return tensors

    def shape(self, k: int) -> tuple[int, ...]:
        return tuple(self._shapes[k, : self._fields[k, 1]].tolist())

    def arrays(self) -> list[Any]:
        """After a call, and only once. An output that the library left alone is `None`."""
        return [self._array(k, data) if data else None for k, data in enumerate(self._fields[:, 0].tolist())]

    def _array(self, k: int, data: int) -> Array:
        shape, dtype = self.shape(k), self._dtypes[k]
        if k in self._given:
            return self._given[k].reshape(-1).view(dtype).reshape(shape)
        memory = np.asarray(_Allocated(data, math.prod(shape) * dtype.itemsize, self._release))
        return memory.view(dtype).reshape(shape)
