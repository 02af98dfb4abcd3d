"""A compiled model: checking the inputs of a call, and running it."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from opc.api import folder, pipeline
from opc.api.inputs import check_types, gather_inputs
from opc.api.module import Module, graph_of, load
from opc.dialect.context import new_module
from opc.dialect.function import entry
from opc.errors import UnsupportedError, VerifyError, suggestion
from opc.lowering.program import Program
from opc.passes.canonicalize import guards_of
from opc.passes.openness import Openness
from opc.runtime import toolchain
from opc.runtime.native import NativeModel
from opc.shapes import dims
from opc.shapes.dtypes import Array
from opc.shapes.logic import Guard
from opc.shapes.types import TensorType
from opc.targets import Call, Runner
from opc.targets.cpp.library import INCLUDE, Library
from opc.targets.interp import Interpreter

TARGETS = ("cpp", "interp")
_MAX_REMEMBERED = 1024
T = TypeVar("T")


def remember(memory: dict[Any, T], key: Any, value: T) -> T:
    if len(memory) >= _MAX_REMEMBERED:
        memory.clear()
    memory[key] = value
    return value


@cache
def _warn_of_fallback() -> None:
    warnings.warn(
        f"opc: {toolchain.why_unavailable()}, so models run on the slower target interp", stacklevel=5
    )


class Executable:
    """Call it with arrays by position or by name, and with parameters by name.

    One build serves every size. Only where a rank or an axis depends on the call is the model compiled
    again for each case.
    """

    def __init__(self, module: Module, target: str, stored: folder.Stored | None = None) -> None:
        self.module, self.target = module, target
        self._ir = new_module([graph_of(module).clone()])
        pipeline.advance(self._ir, "source", "canonical")
        function = entry(self._ir)
        self._signature, self._guards = function.signature, guards_of(function)
        self._openness = Openness(function)
        self._valued = [
            k for k, name in enumerate(self._signature.inputs) if name in self._openness.valued_inputs
        ]
        self._calls: dict[Any, Call] = {}
        self._library: Library | None = None
        self._runner: Runner | None = None
        self._stored = stored
        if stored:
            self._runner = NativeModel(stored.library, stored.c_name, self._signature, stored.weights)
        elif self._openness.first_open is None:
            self._runner = self._build()

    def _build(self) -> Runner:
        cpu, compiler = toolchain.host_cpu(), toolchain.find_compiler()
        if self.target == "cpp" and cpu and compiler:
            pipeline.advance(self._ir, "canonical", "scheduled", cpu)
            self._library = library = Library(Program(entry(self._ir)), self.module.name, cpu)
            path = toolchain.build_library(library.source, INCLUDE, cpu, compiler)
            return NativeModel(path, library.name, self._signature, library.weights)
        if self.target == "cpp":
            _warn_of_fallback()
            self.target = "interp"
        pipeline.advance(self._ir, "canonical", "loops")
        return Interpreter(Program(entry(self._ir)))

    @property
    def inputs(self) -> dict[str, TensorType]:
        return self.module.inputs

    @property
    def outputs(self) -> dict[str, TensorType]:
        return self.module.outputs

    def __repr__(self) -> str:
        return f"<opc.Executable for {self.target} of {self.module!r}>"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        arrays = gather_inputs(self._signature, args, kwargs)
        results = self._call_for(arrays)(arrays)
        return results[0] if len(results) == 1 else tuple(results)

    def _call_for_shapes(self, arrays: Sequence[Array]) -> Call:
        """The quickest call that serves all inputs of the types of `arrays`."""
        return (lambda inputs: self._call_for(inputs)(inputs)) if self._valued else self._call_for(arrays)

    def _call_for(self, arrays: Sequence[Array]) -> Call:
        key = (*[(a.shape, a.dtype) for a in arrays], *[arrays[k].tobytes() for k in self._valued])
        return self._calls.get(key) or remember(
            self._calls, key, self._prepare(dict(zip(self._signature.inputs, arrays)))
        )

    def _prepare(self, inputs: Mapping[str, Array]) -> Call:
        signature = self._signature
        check_types(signature, inputs)
        shapes = {name: array.shape for name, array in inputs.items()}
        elements = {
            n: tuple(a.reshape(-1).tolist()) for n, a in inputs.items() if signature.element_symbols(n)
        }
        sizes = signature.bind(shapes, elements)
        signature.check_shapes(shapes, sizes)
        broken = next((guard for guard in self._guards if dims.substitute(guard.condition, sizes) == 0), None)
        if broken is None and self._runner:
            return self._runner.prepare({name: int(size) for name, size in sizes.items()})
        if broken is None:
            return self._specialized(inputs, self._openness.fixing_inputs, self.target)
        # A guard can be stricter than its rule, as where a size of 0 would change what a marker means.
        try:
            return self._specialized(inputs, self._openness.valued_inputs, "interp")
        except VerifyError:
            raise self._violation(broken, sizes) from None

    def _violation(self, guard: Guard, sizes: Mapping[str, dims.Size]) -> VerifyError:
        message = guard.message + self._signature.explain(guard.condition, sizes)
        return VerifyError(message, code=guard.code, location=guard.location, op=guard.op)

    def _specialized(self, inputs: Mapping[str, Array], fixed: frozenset[str], target: str) -> Call:
        """The model compiled for these shapes, and for the values of the `fixed` inputs."""
        types = {name: TensorType.of(array) for name, array in inputs.items() if name not in fixed}
        special = Executable(self.module.specialize(types, {name: inputs[name] for name in fixed}), target)
        special._require_closed("its type depends on data, which opc does not support")
        kept = [number for number, name in enumerate(inputs) if name not in fixed]
        call = special._call_for([inputs[name] for name in types])
        return lambda arrays: call([arrays[number] for number in kept])

    def _require_closed(self, problem: str, hint: str | None = None) -> None:
        if error := self._openness.error(problem, hint):
            raise error

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write a folder that `load_compiled` and C programs can use. Without `force`, no file is replaced
        that opc did not write, or that was edited since."""
        built = None
        if self._stored:
            return compile(self.module, self.target).save(path, force=force)
        if self.target == "cpp":
            self._require_closed(
                "its type is not known until the call",
                "fix the inputs with --input or --bind, or with Module.specialize",
            )
            assert self._library is not None and isinstance(self._runner, NativeModel)
            built = self._library, self._runner.path
        return folder.write(Path(path), self.module, built, force=force)


def compile(model: Any, target: str = "cpp") -> Executable:
    """Compile a `Module`, or whatever `load` takes. Without a C++ compiler, `cpp` falls back to `interp`."""
    check_target(target)
    return Executable(load(model), target)


def check_target(target: str) -> None:
    if target not in TARGETS:
        raise UnsupportedError(
            f"there is no target {target!r} in this release", code="target", hint=suggestion(target, TARGETS)
        )


def load_compiled(path: str | os.PathLike[str]) -> Executable:
    """Open a compiled folder. Its library is native code, so load only folders that you trust.

    If this machine cannot run that library, the model is compiled again from the folder's own copy.
    """
    module, target, stored = folder.read(Path(path))
    check_target(target)
    return Executable(module, target, stored)
