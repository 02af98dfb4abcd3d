"""A compiled model: checking the inputs of a call, and running it.

A model from the cache needs neither xDSL nor a front end, so what uses them is imported where it is used.
"""

from __future__ import annotations

import gc
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opc.api.inputs import check_types, gather_inputs, without
from opc.api.interface import Interface
from opc.api.session import Session
from opc.caching import cached_property, remember
from opc.errors import OpcWarning, UnsupportedError, VerifyError
from opc.runtime import progress
from opc.runtime.arrays import on_stored
from opc.runtime.files import reading_in
from opc.runtime.snapshots import Snapshots, is_unchanged
from opc.runtime.threads import Background
from opc.shapes.dtypes import Array
from opc.shapes.types import TensorType
from opc.targets.interp.target import Interp
from opc.targets.table import DEFAULT, target_for
from opc.targets.target import Build, Call, Target
from opc.weights import Weight

if TYPE_CHECKING:
    from opc.api.module import Module

_LARGE_FILE = 100_000


@contextmanager
def _without_collection() -> Iterator[None]:
    """IR is many small objects that stay alive. Scanning them again and again takes a sixth of a compile."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Executable:
    """Call it with arrays by position or by name, and with parameters by name.

    One build serves every size. Only where a rank or an axis depends on the call is the model compiled
    again for each case.
    """

    def __init__(self, module: Module, target: Target, reopened: Build | None = None) -> None:
        from opc.api.module import model_of, prepared_for
        from opc.dialect.function import entry
        from opc.targets import pipeline

        with progress.showing("compiling"), _without_collection():
            module = prepared_for(module, target)
            model = model_of(module)
            ir = pipeline.run(pipeline.passes(target, until="canonical"), model.ir())
            interface, build = Interface.of(model.function, entry(ir)), reopened
            if not reopened and (interface.unknown is None or target.covers(model)):
                build = target.build(model, ir)
        self._start(lambda: module, target, interface, build, has_sources=not reopened)

    def _start(
        self,
        read: Callable[[], Module],
        target: Target,
        interface: Interface,
        build: Build | None,
        has_sources: bool,
    ) -> None:
        self._read_module, self._target, self._interface = read, target, interface
        self._build, self._has_sources, self._signature = build, has_sources, interface.signature
        self._valued = [k for k, name in enumerate(self._signature.inputs) if name in interface.valued]
        self._calls: dict[Any, Call] = {}
        self._optional = target.optional_inputs
        updates = interface.updates
        own = {name: state.output for name, state in updates.state.items() if state.initial is not None}
        self._visible = without(interface.declared, own, (own | updates.written).values())
        self._own_sessions: dict[None, Session] = {}
        self._is_pure = not (own or updates.written)

    @cached_property
    def module(self) -> Module:
        return self._read_module()

    @property
    def target(self) -> str:
        return (self._build.target if self._build else self._target).name

    @property
    def inputs(self) -> dict[str, TensorType]:
        return dict(self._visible.tensors)

    @property
    def outputs(self) -> dict[str, TensorType]:
        return dict(self._visible.outputs)

    @property
    def notes(self) -> list[str]:
        """What the target says of how it compiled the model, such as which kernel went where."""
        return list(self._build.notes()) if self._build else []

    def __reduce__(self) -> tuple[Any, ...]:
        """The model travels, and is compiled for the machine where it arrives."""
        return Executable, (self.module, replace(self._target, **dict.fromkeys(self._target.local_options)))

    def __repr__(self) -> str:
        return f"<opc.Executable for {self.target} of {self.module!r}>"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._is_pure:
            arrays = gather_inputs(self._signature, args, kwargs, self._optional)
            results = self._call_for(arrays)(arrays)
        else:
            results = self._call_changing(args, kwargs)
        return results[0] if len(results) == 1 else tuple(results)

    def session(self, /, **state: Any) -> Session:
        """A session that starts from this state. The model's own buffers start as they were exported."""
        is_plain = self._interface.unknown is None and not self._signature.has_encoded_types
        native = self._build.session() if self._build and is_plain and self._interface.updates.state else None
        return Session(self._interface, self._pure_call, native, state)

    def _pure_call(self, arrays: Sequence[Array]) -> list[Array]:
        return self._call_for(arrays)(arrays)

    def _call_changing(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Array]:
        """A model that has buffers of its own, or that writes to its inputs, runs in a session."""
        visible, states = self._visible, self._interface.updates.state
        arrays = dict(zip(visible.inputs, gather_inputs(visible, args, kwargs)))
        passed = {name: arrays.pop(name) for name in states if name in arrays}
        given = dict(zip(visible.tensors, args)) | dict(kwargs)
        session = self._own_sessions.get(None) if states else self.session()
        session = session or self._own_sessions.setdefault(None, self.session(**passed))
        with session._lock:
            for name, array in passed.items():
                session.state[name] = array
            results = session._advance(arrays, given) | {
                states[name].output: session.state[name] for name in passed
            }
        return [results[name] for name in visible.outputs]

    def _call_for_shapes(self, arrays: Sequence[Array]) -> Call:
        """The quickest call that serves all inputs of the types of `arrays`."""
        return (lambda inputs: self._call_for(inputs)(inputs)) if self._valued else self._call_for(arrays)

    def _launcher(self, arrays: Sequence[Array]) -> Callable[[Sequence[int]], None] | None:
        """For inputs like these, which a call has taken: the same call on the addresses of its tensors."""
        signature, native = self._signature, self._build and self._build.native()
        if not native or self._valued or self._interface.unknown or signature.has_encoded_types:
            return None
        sizes = signature.sizes_of(dict(zip(signature.inputs, arrays)))
        try:
            signature.check_guards(self._interface.guards, sizes)
        except VerifyError:
            return None
        return native.launcher(sizes)

    def _call_for(self, arrays: Sequence[Array]) -> Call:
        key = (*[(a.shape, a.dtype) for a in arrays], *[arrays[k].tobytes() for k in self._valued])
        return self._calls.get(key) or remember(
            self._calls, key, self._prepare(dict(zip(self._signature.inputs, arrays)))
        )

    def _prepare(self, inputs: Mapping[str, Array]) -> Call:
        if self._build and (call := self._build.select(inputs)):
            return call
        check_types(self._signature, inputs)
        interface, sizes = self._interface, self._signature.sizes_of(inputs)
        try:
            self._signature.check_guards(interface.guards, sizes)
        except VerifyError as violation:
            # A guard can be stricter than its rule, as where a size of 0 would change what a marker means.
            try:
                return self._specialized(inputs, interface.valued, Interp())
            except VerifyError:
                raise violation from None
        if self._build and interface.unknown is None:
            return on_stored(self._build.prepare(sizes), self._signature)
        return self._specialized(inputs, interface.fixing, self._target)

    def _specialized(self, inputs: Mapping[str, Array], fixed: frozenset[str], target: Target) -> Call:
        """The model compiled for these shapes, and for the values of the `fixed` inputs."""
        from opc.api.module import without_updates

        types = {name: TensorType.of(array) for name, array in inputs.items() if name not in fixed}
        special = Executable(
            without_updates(self.module).specialize(types, {n: inputs[n] for n in fixed}), target
        )
        if unknown := special._interface.unknown:
            raise UnsupportedError(
                [replace(unknown, message="its rank depends on data, which opc does not support")]
            )
        kept = [number for number, name in enumerate(inputs) if name not in fixed]
        call = special._call_for([inputs[name] for name in types])
        return lambda arrays: call([arrays[number] for number in kept])

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write a folder that `load_compiled` and C programs can use. Without `force`, no file is replaced
        that opc did not write, or that was edited since."""
        from opc.api import folders
        from opc.api.module import model_of

        if not self._has_sources:
            return Executable(self.module, self._target).save(path, force=force)
        if not self._build and self._interface.unknown and not self._target.saves_open_models:
            # A target may know better why it cannot take the model as it is.
            self._target.canonical(model_of(self.module))
            hint = "fix the inputs with --input or --bind, or with Module.specialize"
            raise UnsupportedError([replace(self._interface.unknown, hint=hint)])
        return folders.write(Path(path), self.module, self._build or Build(self._target), force=force)


@dataclass(frozen=True)
class _Snapshot:
    """An executable in the cache. `small` has the build's weights beside the model's large ones."""

    interface: Interface
    build: object
    small: list[Array]
    warnings: list[str]
    name: str
    text: str


def compile(
    model: Any, target: str = DEFAULT, *, state: Mapping[str, str] | None = None, **options: Any
) -> Executable:
    """Compile a `Module`, or whatever `load` takes. The `options` are the target's: `cpu` for `cpp`, and
    for Ascend `soc`, `dtypes`, `op_type` and others. Without a C++ compiler, `cpp` falls back
    to `interp`. `state` leads from each input that a session keeps to the output that replaces it."""
    if not isinstance(state := state or {}, Mapping) or not all(
        isinstance(n, str) for n in (*state, *state.values())
    ):
        raise VerifyError("state must be a dict from input names to output names", code="state")
    chosen = target_for(target, **options)
    tools = chosen.fingerprint() if isinstance(model, str | os.PathLike) else None
    snapshots = Snapshots.of(model, (chosen, tools, dict(state))) if tools else None
    with progress.showing("reading the model"), _without_collection():
        if snapshots and (found := snapshots.load()):
            return _restored(model, chosen, state, *found)
        # The build reports whatever fails in the warm-up.
        is_large = snapshots and os.path.getsize(model) > _LARGE_FILE
        with Background(chosen.warm_up) if is_large else nullcontext():
            return _compiled(model, chosen, state, snapshots)


def _compiled(
    model: Any, target: Target, state: Mapping[str, str], snapshots: Snapshots | None
) -> Executable:
    from opc.api.module import large_weights, load, with_updates

    module = load(model)
    module._announce()
    module = with_updates(module, state)
    if not snapshots:
        return Executable(module, target)
    large = large_weights(module._ir)
    with snapshots.storing(module._imported.files, large) as entry:
        executable = Executable(module, target)
        if (build := executable._build) and (snapshot := build.snapshot()):
            small = [weight.array for weight in build.weights() if weight not in large]
            shown = list(map(str, module._findings.diagnostics))
            entry.append(_Snapshot(executable._interface, snapshot, small, shown, module.name, str(module)))
    return executable


def _restored(
    model: Any,
    target: Target,
    state: Mapping[str, str],
    entry: tuple[dict[Path, str], _Snapshot],
    large: list[Weight],
) -> Executable:
    (digests, snapshot), path = entry, Path(model).absolute()

    def read() -> Module:
        """From its file, which has its locations, or from its text if that has changed since."""
        from opc.api.module import _unpickled, load, with_updates

        module = (
            with_updates(load(path), state)
            if is_unchanged(digests)
            else _unpickled(snapshot.text, [w.array for w in large], snapshot.name, {})
        )
        module._is_announced = True
        return module

    for message in snapshot.warnings:
        warnings.warn(message, OpcWarning, stacklevel=3)
    build = target.restore(
        snapshot.build, snapshot.interface.signature, [*large, *map(Weight, snapshot.small)]
    )
    executable = object.__new__(Executable)
    executable._start(read, target, snapshot.interface, build, has_sources=False)
    return executable


def load_compiled(path: str | os.PathLike[str], **options: Any) -> Executable:
    """Open a compiled folder. Its library is native code, so load only folders that you trust.

    If this machine cannot run that library, the model is compiled again from the folder's own copy. The
    `options` choose among what the folder holds, as `soc` does.
    """
    from opc.api import folders
    from opc.api.module import model_of

    with reading_in(Path(path)):
        stored = folders.read(Path(path))
        if not (target := stored.target.within(options)):
            raise UnsupportedError(f"the folder was not compiled for {options}", code="target")
        reopened = target.reopen(model_of(stored.module), stored.folder)
    return Executable(stored.module, target, reopened)
