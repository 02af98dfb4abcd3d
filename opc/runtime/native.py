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
from opc.runtime.arrays import POOLED_BYTES, address, allocate, dense
from opc.runtime.cache import Binary
from opc.shapes.dtypes import Array
from opc.shapes.signature import Signature
from opc.weights import Weight

_WeightFinder = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int64)
_DENSE = 0x101
"""NumPy's flags for row-major and aligned."""
_TENSOR = "Pqq"


class NativeModel:
    _executor: ClassVar[Any] = None
    """All models in a process share the first one's threads."""

    def __init__(self, binary: Binary, name: str, signature: Signature, weights: Iterable[Weight]) -> None:
        self.signature = signature
        self.weights = {weight.name: weight for weight in weights}
        try:
            library = self.library = ctypes.CDLL(str(binary.path))
            create, destroy, self._run, executor = (
                library[f"{name}_{f}"] for f in ("create_from", "destroy", "run", "executor")
            )
        except (OSError, AttributeError) as error:
            raise BuildError(f"cannot load the library: {error}") from None
        create.restype = self._run.restype = ctypes.c_char_p
        NativeModel._executor = NativeModel._executor or executor
        # The libraries of opc 0.1.0 cannot be interrupted.
        if set_poll := getattr(library, f"{name}_set_poll", None):
            set_poll(signals.poll)
        self._handle = ctypes.c_void_p()
        if failure := create(
            _WeightFinder(self._find), None, NativeModel._executor, ctypes.byref(self._handle)
        ):
            raise signals.take_raised() or BuildError(failure.decode())
        weakref.finalize(self, destroy, self._handle).atexit = False

    def _find(self, context: int, name: bytes, size: int) -> int | None:
        weight = self.weights.get(name.decode())
        return address(weight.array) if weight and weight.array.nbytes == size else None

    def prepare(self, sizes: Mapping[str, int]) -> Callable[[Sequence[Array]], list[Array]]:
        """Everything but the data pointers is worked out here, once for each set of sizes."""
        inputs = [type.substitute(sizes).fixed() for type in self.signature.inputs.values()]
        outputs = [type.substitute(sizes).fixed() for type in self.signature.outputs.values()]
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
            inputs = [a if a.flags.num & _DENSE == _DENSE else dense(a) for a in arrays]
            results = [make() for make in makers]
            tensors = fields.copy()
            tensors[::3] = map(address, inputs + results)
            packed = pack(*tensors)
            if failure := run(handle, packed, packed[split:]):
                raise signals.take_raised() or call_failure(failure.decode())
            return results

        return call
