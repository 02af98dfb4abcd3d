"""Calling a built library through its C interface."""

from __future__ import annotations

import ctypes
import struct
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from opc import random
from opc.caching import cached_property
from opc.errors import BuildError, VerifyError, call_failure
from opc.runtime import signals
from opc.runtime.arrays import POOLED_BYTES, address, addresses, allocate, dense
from opc.runtime.c_interface import Tensors, layout_of
from opc.runtime.cache import Binary
from opc.shapes import dims
from opc.shapes.dtypes import Array
from opc.shapes.signature import Signature
from opc.weights import Weight

_WeightFinder = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int64)
_TENSOR = "Pqq"
_ALIGNMENT = 64
_CODES = {3: "index", 4: "size", 5: "assertion", 6: "memory"}
_Dropper = ctypes.CFUNCTYPE(None, ctypes.c_char_p)
_Keeper = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int64, ctypes.POINTER(ctypes.c_bool))

# All models of a process share one workspace, and the results of setup that they have in common. So a jitted
# function keeps its packed weights once, however many shapes it is compiled for.
_workspace = ctypes.c_void_p()
_kept: weakref.WeakValueDictionary[bytes, Array] = weakref.WeakValueDictionary()


class NativeModel:
    _executor: ClassVar[Any] = None
    """All models in a process share the first one's threads."""

    def __init__(self, binary: Binary, name: str, signature: Signature, weights: Iterable[Weight]) -> None:
        self.signature, self.name = signature, name
        self.weights = {weight.name: weight for weight in weights}
        self._in_use = {name: weight.array for name, weight in self.weights.items()}
        self._kept: dict[bytes, Array] = {}
        try:
            library = self.library = ctypes.CDLL(str(binary.path))
            destroy, self._run, executor = (library[f"{name}_{f}"] for f in ("destroy", "run", "executor"))
        except (OSError, AttributeError) as error:
            raise BuildError(f"cannot load the library: {error}") from None
        self._run.restype = ctypes.c_void_p
        NativeModel._executor = NativeModel._executor or executor
        self.handle = ctypes.c_void_p()
        if failure := self._create(name):
            raise signals.take_raised() or BuildError(failure.decode())
        _kept.update(self._kept)
        self.layout = layout_of(library, name)
        weakref.finalize(self, destroy, self.handle).atexit = False

    def _create(self, name: str) -> Any:
        find, keep, result = _WeightFinder(self._find), _Keeper(self._keep), ctypes.byref(self.handle)
        if not hasattr(self.library, f"{name}_create_in"):
            # The libraries that opc 0.1.0 stored have the C interface alone.
            (create := self.library[f"{name}_create_from"]).restype = ctypes.c_char_p
            return create(find, None, self._executor, result)
        (create := self.library[f"{name}_create_in"]).restype = ctypes.c_char_p
        drop = _Dropper(self._drop)
        host = find, None, self._executor, signals.poll, ctypes.pointer(_workspace), keep, random.stream
        return create(_pointers([*host, drop]), result)

    def _keep(self, key: bytes, size: int, is_filled: Any) -> int | None:
        memory = self._kept.get(key, _kept.get(key))
        is_filled[0] = memory is not None
        try:
            memory = self._kept[key] = np.empty(size + _ALIGNMENT, np.uint8) if memory is None else memory
        except MemoryError:
            return None
        return address(memory) + -address(memory) % _ALIGNMENT

    def _find(self, context: int, name: bytes, size: int) -> int | None:
        array = self._in_use.get(name.decode())
        return address(array) if array is not None and array.nbytes == size else None

    def _drop(self, name: bytes) -> None:
        """A product's weight is needed only until it is packed."""
        del self._in_use[name.decode()]
        self.weights[name.decode()].evict()

    def function(self, name: str) -> Any:
        """One that returns a message."""
        function = self.library[f"{self.name}_{name}"]
        function.restype = ctypes.c_void_p
        return function

    def failure(self, message: int) -> BaseException:
        text = ctypes.string_at(message).decode()
        if not self.layout:
            return call_failure(text)
        status = self.library[f"{self.name}_status"](ctypes.c_void_p(message))
        return signals.take_raised() or VerifyError(text, code=_CODES.get(status, "call"))

    def use_openmp(self) -> None:
        """Run on the threads of the process's OpenMP runtime, if it has one. They spin long after their own
        work, and would take the cores from the model's."""
        process, names = ctypes.CDLL(None), ("GOMP_parallel", "omp_get_max_threads", "omp_get_thread_num")
        if all(hasattr(process, name) for name in names):
            self.library[f"{self.name}_use_openmp"](self.handle, _pointers([process[name] for name in names]))

    def prepare(self, sizes: Mapping[str, int]) -> Callable[[Sequence[Array]], list[Array]]:
        if not (launch := self.launcher(sizes)) or (self.layout and self.layout.ties):
            return partial(self._call, self.function("call"))
        outputs = [type.stored.substitute(sizes).fixed() for type in self.signature.outputs.values()]
        is_small = [
            np.prod(shape, dtype=float) * dtype.itemsize < POOLED_BYTES and 0 not in shape
            for shape, dtype in outputs
        ]
        makers = [
            partial(np.empty if small else allocate, *output) for small, output in zip(is_small, outputs)
        ]

        def call(arrays: Sequence[Array]) -> list[Array]:
            inputs = [a if (flags := a.flags).c_contiguous and flags.aligned else dense(a) for a in arrays]
            results = [make() for make in makers]
            launch(addresses(inputs + results))
            return results

        return call

    def launcher(self, sizes: Mapping[str, int]) -> Callable[[Sequence[int]], None] | None:
        """The call on the addresses of dense inputs and outputs, with all else worked out beforehand. `None`
        if the library chooses the sizes of outputs, or the order of their axes."""
        types = [*self.signature.inputs.values(), *self.signature.outputs.values()]
        used = {v.name for type in types for size in type.shape or () for v in dims.variables(size)}
        if used - sizes.keys() or (self.layout and (self.layout.axes or self.layout.is_sized)):
            return None
        shapes = [np.array(type.stored.substitute(sizes).fixed()[0], np.int64) for type in types]
        fields = [field for shape in shapes for field in (0, shape.size, address(shape))]
        pack = struct.Struct(_TENSOR * len(shapes)).pack
        run, handle, split = self._run, self.handle, struct.calcsize(_TENSOR * len(self.signature.inputs))

        def launch(places: Sequence[int], alive: object = (self, shapes)) -> None:
            tensors = fields.copy()
            tensors[::3] = places
            packed = pack(*tensors)
            if failure := run(handle, packed, packed[split:]):
                raise self.failure(failure)

        return launch

    def outputs(self, given: Mapping[int, Array]) -> Tensors:
        return Tensors.empty(self._output_types, given, self._release)

    @cached_property
    def _output_types(self) -> list[tuple[int, np.dtype[Any]]]:
        types = (type.stored for type in self.signature.outputs.values())
        return [(type.rank or 0, type.dtype.dtype) for type in types if type.dtype]

    @cached_property
    def _release(self) -> Any:
        return self.library[f"{self.name}_release"]

    def _call(self, function: Any, arrays: Sequence[Array]) -> list[Array]:
        """The library works out the sizes, and allocates the results that take no input's memory."""
        assert self.layout is not None
        axes, ties = self.layout.axes, self.layout.ties
        inputs = [dense(np.moveaxis(a, axes[k][1], 0) if k in axes else a) for k, a in enumerate(arrays)]
        given = {output: inputs[k] for output, k in ties.items() if _is_free(inputs, k)}
        outputs = self.outputs(given)
        if message := function(self.handle, Tensors.of(inputs).pointer, outputs.pointer):
            raise self.failure(message)
        results = outputs.arrays()
        for output, axis in axes.values():
            results[output] = dense(np.moveaxis(results[output], 0, axis))
        return results


def _pointers(values: Sequence[Any]) -> Any:
    """A C structure of pointers."""
    return (ctypes.c_void_p * len(values))(*(ctypes.cast(value, ctypes.c_void_p) for value in values))


def _is_free(arrays: Sequence[Array], position: int) -> bool:
    """Whether a donated array can be written: it allows that, and no other input shares its memory."""
    array = arrays[position]
    others = (other for k, other in enumerate(arrays) if k != position)
    return array.flags.writeable and not any(np.may_share_memory(array, other) for other in others)


class NativeSession:
    """The library keeps the state. Inputs and outputs are by their position in the model."""

    def __init__(self, model: NativeModel) -> None:
        self._model, self._handle = model, ctypes.c_void_p()
        self._set, self._get, self._call = (
            model.function(f"session_{name}") for name in ("set", "get", "call")
        )
        self._check(model.function("session_create")(model.handle, ctypes.byref(self._handle)))
        weakref.finalize(self, _destroy_session, model, self._handle).atexit = False

    def _check(self, message: int | None) -> None:
        if message:
            raise self._model.failure(message)

    def set(self, position: int, array: Array) -> None:
        self._check(self._set(self._handle, ctypes.c_int64(position), Tensors.of([dense(array)]).pointer))

    def get(self, position: int) -> Array:
        type = list(self._model.signature.inputs.values())[position]
        sizes = Tensors.empty([(type.rank or 0, np.dtype(bool))], {}, None)
        self._check(self._get(self._handle, ctypes.c_int64(position), sizes.pointer))
        assert type.dtype is not None
        array = allocate(sizes.shape(0), type.dtype.dtype)
        self._check(self._get(self._handle, ctypes.c_int64(position), Tensors.of([array]).pointer))
        return array

    def call(self, inputs: Sequence[Array | None]) -> list[Array | None]:
        """The entries of the state are `None`, both ways."""
        outputs = self._model.outputs({})
        given = Tensors.of([None if array is None else dense(array) for array in inputs])
        self._check(self._call(self._handle, given.pointer, outputs.pointer))
        return outputs.arrays()


def _destroy_session(model: NativeModel, handle: ctypes.c_void_p) -> None:
    model.library[f"{model.name}_session_destroy"](handle)
