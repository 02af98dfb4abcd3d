"""A compiled model: checking the inputs of a call, and running it."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from opc.api import folder, pipeline
from opc.api.backends import Build, Options, backend
from opc.api.inputs import check_types, gather_inputs
from opc.api.module import Module, graph_of, load
from opc.dialect.context import new_module
from opc.dialect.function import entry
from opc.errors import VerifyError
from opc.passes.canonicalize import guards_of
from opc.passes.openness import Openness
from opc.runtime.files import reading_in
from opc.shapes import dims
from opc.shapes.dtypes import Array
from opc.shapes.guards import axis_names, with_axis_names
from opc.shapes.logic import Guard
from opc.shapes.types import TensorType
from opc.targets import Call

_MAX_REMEMBERED = 1024
T = TypeVar("T")


def remember(memory: dict[Any, T], key: Any, value: T) -> T:
    if len(memory) >= _MAX_REMEMBERED:
        memory.clear()
    memory[key] = value
    return value


def _is_operator(module: Module, options: Options) -> bool:
    """Whether an Ascend operator's variants cover all that the model leaves open."""
    if options.target not in ("aicpu", "ascendc"):
        return False
    from opc.targets.operators import can_be_operator

    return can_be_operator(graph_of(module), options.dtypes)


class Executable:
    """Call it with arrays by position or by name, and with parameters by name.

    One build serves every size. Only where a rank or an axis depends on the call is the model compiled
    again for each case.
    """

    def __init__(self, module: Module, options: Options, reopened: Build | None = None) -> None:
        self.module, self._options = module, options
        self._ir = new_module([graph_of(module).clone()])
        pipeline.advance(self._ir, "source", "canonical")
        function = entry(self._ir)
        self._signature, self._guards = function.signature, guards_of(function)
        self._openness = Openness(function)
        self._valued = [
            k for k, name in enumerate(self._signature.inputs) if name in self._openness.valued_inputs
        ]
        self._calls: dict[Any, Call] = {}
        self._build, self._is_reopened = reopened, reopened is not None
        if not reopened and (self._openness.first_open is None or _is_operator(module, options)):
            self._build = backend(options.target).build(module, self._ir, options)

    @property
    def target(self) -> str:
        return (self._build.options if self._build else self._options).target

    @property
    def inputs(self) -> dict[str, TensorType]:
        return self.module.inputs

    @property
    def outputs(self) -> dict[str, TensorType]:
        return self.module.outputs

    @property
    def notes(self) -> list[str]:
        """What the target says of how it compiled the model, such as which kernel went where."""
        return list(self._build.notes()) if self._build else []

    def __reduce__(self) -> tuple[Any, ...]:
        """The model travels, and is compiled for the machine where it arrives."""
        return Executable, (self.module, replace(self._options, cpu=None))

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

    def _sizes(self, inputs: Mapping[str, Array]) -> dict[str, int]:
        """The values of the symbols, for inputs that fit their declarations."""
        signature = self._signature
        check_types(signature, inputs)
        shapes = {name: array.shape for name, array in inputs.items()}
        elements = {
            n: tuple(a.reshape(-1).tolist()) for n, a in inputs.items() if signature.element_symbols(n)
        }
        sizes = signature.bind(shapes, elements)
        signature.check_shapes(shapes, sizes)
        return {name: size for name, size in sizes.items() if isinstance(size, int)}

    def _prepare(self, inputs: Mapping[str, Array]) -> Call:
        if self._build and (call := self._build.select(inputs)):
            return call
        sizes = self._sizes(inputs)
        broken = next((guard for guard in self._guards if dims.substitute(guard.condition, sizes) == 0), None)
        if broken is None and self._build and self._openness.first_open is None:
            return self._build.prepare(sizes)
        if broken is None:
            return self._specialized(inputs, self._openness.fixing_inputs, self._options)
        # A guard can be stricter than its rule, as where a size of 0 would change what a marker means.
        try:
            return self._specialized(inputs, self._openness.valued_inputs, Options("interp"))
        except VerifyError:
            raise self._violation(broken, sizes) from None

    def _violation(self, guard: Guard, sizes: Mapping[str, dims.Size]) -> VerifyError:
        message = guard.message + self._signature.explain(guard.condition, sizes)
        message = with_axis_names(message, axis_names(self._signature.inputs))
        return VerifyError(message, code=guard.code, location=guard.location, op=guard.op)

    def _specialized(self, inputs: Mapping[str, Array], fixed: frozenset[str], options: Options) -> Call:
        """The model compiled for these shapes, and for the values of the `fixed` inputs."""
        types = {name: TensorType.of(array) for name, array in inputs.items() if name not in fixed}
        special = Executable(self.module.specialize(types, {name: inputs[name] for name in fixed}), options)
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
        if self._is_reopened:
            return Executable(self.module, self._options).save(path, force=force)
        if self.target != "interp" and not self._build:
            self._require_closed(
                "its type is not known until the call",
                "fix the inputs with --input or --bind, or with Module.specialize",
            )
        return folder.write(Path(path), self.module, self._build or _Unbuilt(), force=force)


class _Unbuilt(Build):
    """For `interp`, a model that each call compiles for itself."""

    options = Options("interp")


def compile(
    model: Any,
    target: str = "cpp",
    *,
    cpu: str | None = None,
    soc: str | None = None,
    fallback: str | None = None,
    dtypes: Sequence[str] = (),
    op_type: str | None = None,
    vendor: str | None = None,
) -> Executable:
    """Compile a `Module`, or whatever `load` takes. Without a C++ compiler, `cpp` falls back to `interp`."""
    dtypes = tuple(dtypes.split(",") if isinstance(dtypes, str) else dtypes)
    options = Options(target, cpu, soc, fallback, dtypes, op_type, vendor)
    module = load(model)
    module._announce()
    return Executable(module, options)


def load_compiled(path: str | os.PathLike[str]) -> Executable:
    """Open a compiled folder. Its library is native code, so load only folders that you trust.

    If this machine cannot run that library, the model is compiled again from the folder's own copy.
    """
    with reading_in(Path(path)):
        stored = folder.read(Path(path))
        reopened = backend(stored.options.target).reopen(stored)
    return Executable(stored.module, stored.options, reopened)
