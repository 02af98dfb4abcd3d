"""Calls that change something: a session's state, or an array of the caller's."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from opc.api.inputs import check_types, gather_inputs, without
from opc.api.interface import Interface
from opc.errors import VerifyError, suggestion
from opc.runtime.arrays import as_array
from opc.runtime.native import NativeSession
from opc.shapes.dtypes import Array
from opc.shapes.signature import Signature

PureCall = Callable[[Sequence[Array]], list[Array]]
"""All inputs in, and all outputs out."""


class _KeptInPython:
    """For a target that keeps no state itself."""

    def __init__(self) -> None:
        self._arrays: dict[int, Array] = {}

    def set(self, position: int, array: Array) -> None:
        self._arrays[position] = array.copy()

    def get(self, position: int) -> Array:
        return self._arrays[position].copy()


class _StateView(Mapping[str, Array]):
    def __init__(self, session: Session) -> None:
        self._session = session

    def __getitem__(self, name: str) -> Array:
        session = self._session
        with session._lock:
            return session._store.get(session._states[name])

    def __setitem__(self, name: str, value: Any) -> None:
        with self._session._lock:
            self._session._set(name, value)

    def __iter__(self) -> Iterator[str]:
        return iter(self._session._states)

    def __len__(self) -> int:
        return len(self._session._states)


class Session:
    """A model with its state. Call it with the other inputs, and it gives the other outputs.

    A call that fails leaves the state as it was. Sessions of one executable are independent.
    """

    def __init__(
        self, interface: Interface, pure: PureCall, native: NativeSession | None, given: Mapping[str, Any]
    ) -> None:
        self._interface, self._pure, self._native = interface, pure, native
        self._store, self._lock = native or _KeptInPython(), threading.RLock()
        signature, states = interface.signature, interface.updates.state
        self._states = {name: k for k, name in enumerate(signature.inputs) if name in states}
        self._signature = without(signature, states, interface.updates.outputs.values())
        for name, value in given.items():
            self._set(name, value)
        for name, state in states.items():
            if name not in given and state.initial is None:
                raise VerifyError(f"the state {name!r} ({signature.inputs[name]}) is missing", code="input")
            if name not in given and not native:
                shape, type = signature.inputs[name].fixed()[0], signature.inputs[name]
                self._set(name, np.broadcast_to(state.initial.array, shape).astype(type.fixed()[1]))

    @property
    def state(self) -> _StateView:
        """Reading an entry gives a copy of its value now. Assigning to one replaces it."""
        return _StateView(self)

    def _set(self, name: str, value: Any) -> None:
        if name not in self._states:
            raise VerifyError(
                f"there is no state {name!r}", code="input", hint=suggestion(name, self._states)
            )
        alone = Signature({name: self._interface.signature.inputs[name]}, {})
        array = as_array(value, name, alone.inputs[name].dtype)
        check_types(alone, {name: array})
        alone.check_shapes(shapes := {name: array.shape}, alone.bind(shapes, {}))
        self._store.set(self._states[name], array)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        for name in kwargs.keys() & self._states.keys():
            raise VerifyError(f"input {name!r} is state", code="input", hint="assign to session.state")
        arrays = dict(zip(self._signature.inputs, gather_inputs(self._signature, args, kwargs)))
        named = self._advance(arrays, dict(zip(self._signature.tensors, args)) | kwargs)
        results = [named[name] for name in self._signature.outputs]
        return results[0] if len(results) == 1 else tuple(results)

    def _advance(self, arrays: Mapping[str, Array], given: Mapping[str, Any]) -> dict[str, Any]:
        """The outputs by name. `given` has the caller's own objects."""
        signature, written = self._interface.signature, self._interface.updates.written
        check_types(signature, arrays)
        for name in written:
            _require_writable(name, given[name], arrays)
        with self._lock:
            results = dict(
                zip(signature.outputs, self._step([arrays.get(name) for name in signature.inputs]))
            )
        for name, output in written.items():
            if not np.may_share_memory(arrays[name], results[output]):
                arrays[name][...] = results[output]
        return results

    def _step(self, inputs: Sequence[Array | None]) -> Sequence[Array | None]:
        if self._native and self._states:
            try:
                return self._native.call(inputs)
            except VerifyError as error:
                # Python says more about sizes that do not fit, and takes some that a guard is too strict for.
                if error.diagnostics[0].code != "call":
                    raise
        results = self._pure(
            [self._store.get(k) if array is None else array for k, array in enumerate(inputs)]
        )
        named = dict(zip(self._interface.signature.outputs, results))
        for name, position in self._states.items():
            self._store.set(position, named[self._interface.updates.state[name].output])
        return results


def _require_writable(name: str, given: Any, arrays: Mapping[str, Array]) -> None:
    array = arrays[name]
    is_shared = any(other != name and np.shares_memory(array, arrays[other]) for other in arrays)
    if (
        is_shared
        or not array.flags.writeable
        or (not np.may_share_memory(array, as_array(given, name)) and array.size)
    ):
        problem = "shares memory with another input" if is_shared else "is not an array that can be written"
        raise VerifyError(f"the model writes to input {name!r}, which {problem}", code="mutation")
