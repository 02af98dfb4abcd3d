"""A checked model, and the ways to read one."""

from __future__ import annotations

import os
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.rewriter import InsertPoint, Rewriter

from opc import weights
from opc.caching import cached_property
from opc.dialect.attributes import ArgumentAttr
from opc.dialect.builder import Builder
from opc.dialect.context import new_module
from opc.dialect.definition import Op
from opc.dialect.function import FuncOp
from opc.dialect.host import is_lowered, kernel_functions
from opc.dialect.operation import value_of
from opc.dialect.replay import Replay
from opc.dialect.syntax import type_of
from opc.dialect.value import Value
from opc.errors import BuildError, OpcWarning, ParseError, UnsupportedError, VerifyError, suggestion
from opc.frontends import Imported, Rejected, formats
from opc.passes.canonicalize import guards_of, on_inputs
from opc.passes.lasting import ForgetUpdates, updates_of
from opc.passes.simplify import SizeFolder
from opc.runtime import progress
from opc.runtime.arrays import as_array
from opc.runtime.files import Content, replace_files, writing_in
from opc.shapes.dtypes import Array
from opc.shapes.findings import Findings
from opc.shapes.signature import Setting
from opc.shapes.types import TensorType
from opc.shapes.updates import Updates
from opc.targets.target import Model, Target


class _ShapeFolder(SizeFolder):
    """Also takes a fixed shape for a constant."""

    def rewrite(self, op: Op) -> Value | Sequence[Value] | None:
        return super().rewrite(op) if op.reads_elements else op.strict(self)


class Module:
    """One function in the opc dialect, with every type inferred. It never changes."""

    def __init__(self, imported: Imported, name: str) -> None:
        self.name, self._imported = name, imported
        self._function, self._types = imported.function, imported.types
        parent = self._function.parent_op()
        functions = [self._function, *(kernel_functions(parent).values() if parent else ())]
        for function in functions if parent else ():
            function.detach()
        self._ir = new_module(functions)
        self._signature = self._function.signature
        self._is_announced = False

    @cached_property
    def _findings(self) -> Findings:
        guards = self._imported.guards
        if guards is None and is_lowered(self._function):
            guards = guards_of(self._function)
        elif guards is None:
            Replay(g := Builder()).function(self._function)
            guards = list(g.guards.values())
        elements = {
            name: type_of(argument)
            for name, argument in zip(self._signature.inputs, self._function.block.args)
        }
        return Findings(self._imported.warnings, on_inputs(guards, self._signature), elements)

    def _announce(self) -> None:
        """Raise if no input can run the model, and show its warnings, once."""
        if errors := [d for d in self._findings.diagnostics if d.severity == "error"]:
            raise VerifyError(errors)
        for diagnostic in () if self._is_announced else self._findings.diagnostics:
            warnings.warn(str(diagnostic), OpcWarning, stacklevel=3)
        self._is_announced = True

    @property
    def inputs(self) -> dict[str, TensorType]:
        return dict(self._signature.tensors)

    @property
    def outputs(self) -> dict[str, TensorType]:
        return dict(self._signature.outputs)

    @property
    def parameters(self) -> dict[str, Setting]:
        """The scalars and lists that a call may set by name, with their defaults."""
        return dict(self._signature.defaults)

    def __str__(self) -> str:
        return f"{self._ir!s}\n"

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{n}: {t}" for n, t in side.items()) for side in (self.inputs, self.outputs)
        )
        return f"<opc.Module {self.name}({inputs}) -> ({outputs})>"

    def __reduce__(self) -> tuple[Any, ...]:
        arrays = [weight.array for weight in large_weights(self._ir)]
        return _unpickled, (str(self), arrays, self.name, self._types)

    def _repr_html_(self) -> str:
        from opc.drawing import notebook_view

        return notebook_view(self.name, self._function)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the text. Large constants go beside it, in `NAME.weights.safetensors`."""
        path, large = Path(path), large_weights(self._ir)
        beside = formats.weights_path(path)
        files: dict[str, Content] = {beside.name: weights.serialize(large)} if large else {}
        with writing_in(path.parent):
            if large and beside.is_file() and beside.stat().st_size and not weights.is_weights_file(beside):
                message = f"the weights would replace {beside}, which opc did not write"
                raise BuildError(message, code="file", hint="choose another name, or remove that file")
            replace_files(path.parent, files | {path.name: str(self).encode()})

    def specialize(
        self, types: Mapping[str, str | TensorType] | None = None, values: Mapping[str, Any] | None = None
    ) -> Module:
        """The model with narrower `types` for some inputs, and with the inputs in `values` made constants."""
        declared = self._signature.inputs
        narrowed = {name: as_type(type) for name, type in (types or {}).items()}
        constants = {
            n: as_array(v, n, declared[n].dtype if n in declared else None) for n, v in (values or {}).items()
        }
        replay = Replay(Builder(), checked=True, compares=False)
        function = replay.function(graph_of(self), narrowed, constants)
        by_hint = {ssa.name_hint: ssa for ssa in replay.values}
        origins = {name: self._imported.values.get(name) or by_hint.get(name) for name in self._types}
        named = {name: replay.values[ssa] for name, ssa in origins.items() if ssa in replay.values}
        if not all(value.type.is_known for value in replay.values.values()):
            # A size that is computed in floating point is known only once the constants are folded.
            replay = Replay(_ShapeFolder())
            function = replay.function(function)
            named = {name: replay.values[value.ssa] for name, value in named.items() if value.ssa}
        found = self._types | {name: value.type for name, value in named.items()}
        ssas = {name: value.ssa for name, value in named.items() if value.ssa}
        return Module(
            replace(self._imported, function=function, types=found, values=ssas, guards=None), self.name
        )


def _unpickled(source: str, arrays: Sequence[Array], name: str, types: dict[str, TensorType]) -> Module:
    _held = [weights.Weight(array) for array in arrays]
    return Module(Imported(formats.read_text(source, "<pickle>").function, types), name)


def graph_of(module: Module) -> FuncOp:
    if is_lowered(module._function):
        raise UnsupportedError(
            "the model is loop IR, which is for reading", hint="use the graph that it was made from"
        )
    return module._function


def with_updates(
    module: Module,
    state: Mapping[str, str],
    donated: Collection[str] = (),
    written: Mapping[str, str] | None = None,
) -> Module:
    """The model, marked with the inputs that are state, that the caller gives up, or that it writes."""
    if not (state or donated or written):
        return module
    function = graph_of(module).clone()
    arguments, g = dict(zip(module._signature.inputs, map(value_of, function.block.args))), Builder()
    for name in (name for name in state if name not in module.inputs):
        raise VerifyError(f"there is no input {name!r}", code="state", hint=suggestion(name, module.inputs))
    kept = {name: own.output for name, own in updates_of(function).state.items()}
    for name, output in state.items() - kept.items():
        g.keep(arguments[name], output)
    for name in donated:
        g.donate(arguments[name])
    for name, output in (written or {}).items():
        g.write_back(arguments[name], output)
    assert g.block is not None
    markers = sorted(g.block.ops, key=lambda op: function.block.args.index(op.operands[0]))
    Rewriter.insert_op([g.block.detach_op(op) for op in markers], InsertPoint.at_start(function.block))
    return _with_function(module, function)


def without_updates(module: Module) -> Module:
    if updates_of(module._function) == Updates():
        return module
    ForgetUpdates().run(function := module._function.clone())
    return _with_function(module, function)


def _with_function(module: Module, function: FuncOp) -> Module:
    changed = Module(replace(module._imported, function=function, values={}), module.name)
    changed._is_announced = module._is_announced
    return changed


def prepared_for(module: Module, target: Target) -> Module:
    """With the interface that the target's options ask for."""
    if (function := target.prepared(graph_of(module))) is module._function:
        return module
    prepared = Module(
        replace(module._imported, function=function, types={}, values={}, guards=None), module.name
    )
    prepared._is_announced = module._is_announced
    return prepared


def model_of(module: Module) -> Model:
    return Model(module.name, graph_of(module))


def large_weights(ir: ModuleOp) -> set[weights.Weight]:
    arguments = (a.data for op in ir.walk() for a in op.properties.values() if isinstance(a, ArgumentAttr))
    return {data for data in arguments if isinstance(data, weights.Weight) and not data.is_inline}


def as_type(spec: Any) -> TensorType:
    """The type that text, a type, or an example array stands for."""
    if isinstance(spec, str):
        return TensorType.parse(spec)
    return spec if isinstance(spec, TensorType) else TensorType.of(as_array(spec, "example"))


def module_of(found: Imported | Rejected) -> Module:
    if isinstance(found, Rejected):
        raise found.error
    return Module(found, found.name or "model")


def parse(text: str) -> Module:
    """Read opc, StableHLO or ONNX text."""
    if not isinstance(text, str):
        raise ParseError(f"parse takes text, not {type(text).__name__}", hint="opc.load takes a path")
    return module_of(formats.read_source(formats.text_source(text)))


def load(model: Any) -> Module:
    """Read a model: a file of any format that opc knows, an `onnx.ModelProto`, a PyTorch
    `ExportedProgram`, or a JAX `Lowered` or `Exported`."""
    if isinstance(model, Module):
        return model
    with progress.showing("reading the model"):
        return module_of(formats.read(model))
