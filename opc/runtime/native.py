"""Calling a built library through its C interface."""

from __future__ import annotations

import ctypes
import struct
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from opc.errors import BuildError, call_failure
from opc.runtime import signals
from opc.runtime.arrays import POOLED_BYTES, address, addresses, allocate, dense
from opc.runtime.cache import Binary
from opc.shapes.dtypes import Array
from opc.shapes.signature import Signature
from opc.weights import Weight

_WeightFinder = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int64)
_TENSOR = "Pqq"
_ALIGNMENT = 64
_Keeper = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int64, ctypes.POINTER(ctypes.c_bool))

# All models of a process share one workspace, and the results of setup that they have in common. So a jitted
# function keeps its packed weights once, however many shapes it is compiled for.
_workspace = ctypes.c_void_p()
_kept: weakref.WeakValueDictionary[bytes, Array] = weakref.WeakValueDictionary()


class NativeModel:
    _executor: ClassVar[Any] = None
    """All models in a process share the first one's threads."""

    def __init__(self, binary: Binary, name: str, signature: Signature, weights: Iterable[Weight]) -> None:
        self.signature = signature
        self.weights = {weight.name: weight for weight in weights}
        self._kept: dict[bytes, Array] = {}
        try:
            library = self.library = ctypes.CDLL(str(binary.path))
            destroy, self._run, executor = (library[f"{name}_{f}"] for f in ("destroy", "run", "executor"))
        except (OSError, AttributeError) as error:
            raise BuildError(f"cannot load the library: {error}") from None
        self._run.restype = ctypes.c_char_p
        NativeModel._executor = NativeModel._executor or executor
        self._handle = ctypes.c_void_p()
        if failure := self._create(name):
            raise signals.take_raised() or BuildError(failure.decode())
        _kept.update(self._kept)
        weakref.finalize(self, destroy, self._handle).atexit = False

    def _create(self, name: str) -> Any:
        find, keep, result = _WeightFinder(self._find), _Keeper(self._keep), ctypes.byref(self._handle)
        if not hasattr(self.library, f"{name}_create_in"):
            # The libraries that opc 0.1.0 stored have the C interface alone.
            (create := self.library[f"{name}_create_from"]).restype = ctypes.c_char_p
            return create(find, None, self._executor, result)
        (create := self.library[f"{name}_create_in"]).restype = ctypes.c_char_p
        host: tuple[Any, ...] = find, None, self._executor, signals.poll, ctypes.pointer(_workspace), keep
        return create((ctypes.c_void_p * len(host))(*(ctypes.cast(f, ctypes.c_void_p) for f in host)), result)

    def _keep(self, key: bytes, size: int, is_filled: Any) -> int | None:
        memory = self._kept.get(key, _kept.get(key))
        is_filled[0] = memory is not None
        try:
            memory = self._kept[key] = np.empty(size + _ALIGNMENT, np.uint8) if memory is None else memory
        except MemoryError:
            return None
        return address(memory) + -address(memory) % _ALIGNMENT

    def _find(self, context: int, name: bytes, size: int) -> int | None:
        weight = self.weights.get(name.decode())
        return address(weight.array) if weight and weight.array.nbytes == size else None

    def prepare(self, sizes: Mapping[str, int]) -> Callable[[Sequence[Array]], list[Array]]:
        """Everything but the data pointers is worked out here, once for each set of sizes."""
        inputs = [type.stored.substitute(sizes).fixed() for type in self.signature.inputs.values()]
        outputs = [type.stored.substitute(sizes).fixed() for type in self.signature.outputs.values()]
        shapes = [np.array(shape, np.int64) for shape, _ in inputs + outputs]
        fields = [field for shape in shapes for field in (0, shape.size, address(shape))]
        pack, split = struct.Struct(_TENSOR * len(shapes)).pack, struct.calcsize(_TENSOR * len(inputs))
        is_small = [
            np.prod(shape, dtype=float) * dtype.itemsize < POOLED_BYTES and 0 not in shape
            for shape, dtype in outputs
        ]
        makers = [
            partial(np.empty if small else allocate, *output) for small, output in zip(is_small, outputs)
        ]
        run, handle = self._run, self._handle

        def call(arrays: Sequence[Array], alive: object = (self, shapes)) -> list[Array]:
            inputs = [a if (flags := a.flags).c_contiguous and flags.aligned else dense(a) for a in arrays]
            results = [make() for make in makers]
            tensors = fields.copy()
            tensors[::3] = addresses(inputs + results)
            packed = pack(*tensors)
            if failure := run(handle, packed, packed[split:]):
                raise signals.take_raised() or call_failure(failure.decode())
            return results

        return call
