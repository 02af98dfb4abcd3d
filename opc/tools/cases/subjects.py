"""What a case's `op` stands for: a model, an operator of an AI CPU project, or one of opc's own ops."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from opc.api import folders
from opc.api.executable import Executable, compile
from opc.api.inputs import gather_inputs
from opc.api.module import Module, graph_of
from opc.dialect.definition import Op, definitions
from opc.errors import UnsupportedError, suggestion
from opc.frontends import Imported
from opc.passes.reference import run_reference
from opc.runtime import folder
from opc.shapes import dims
from opc.shapes.dtypes import Array, DType, as_dtype, from_code
from opc.shapes.signature import ABSENT
from opc.shapes.types import TensorType
from opc.targets.aicpu.findings import findings
from opc.targets.aicpu.runner import AiCpuRunner, read_sources
from opc.targets.aicpu.target import AiCpu
from opc.targets.ascend import AscendTarget
from opc.targets.operators import ASCEND_TYPES, FOR_AI_CORE, FOR_AI_CPU, operator_names, with_types
from opc.targets.operators.editions import conventions, show
from opc.targets.table import target_class
from opc.tools.cases.parse import Case
from opc.tools.check import all_results, filled
from opc.tracing.graph import Graph

_MODEL_SUFFIXES = (".mlir", ".onnx", ".pt2")
_VENDOR_OPS = {
    "realdiv": "divide",
    "floordiv": "floor_divide",
    "floormod": "remainder",
    "batchmatmul": "matmul",
}
_VENDOR_ATTRIBUTES = {
    "dsttype": "dtype",
    "perm": "axes",
    "concatdim": "axis",
    "dimension": "axis",
    "dim": "axis",
    "axis": "axes",
    "axes": "axis",
}


@dataclass(frozen=True)
class Trial:
    """One case, ready to run. `reference` gives NumPy's results, if there is a graph to compute them from."""

    target: str
    run: Callable[[], Sequence[Array]]
    reference: Callable[[], Sequence[Array]] | None = None


Subject = Callable[[Case, Sequence[Array | None]], Trial]


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


class Subjects:
    """`open_model` compiles a model or opens a compiled folder, with `options`."""

    def __init__(
        self,
        cases: Path,
        model: Path | None,
        options: Mapping[str, Any],
        open_model: Callable[[Path], Executable],
    ) -> None:
        self.folder, self.options, self.open_model = cases.resolve().parent, options, open_model
        self.given = self._model(model) if model else None
        self.found: dict[str, Subject] = {}
        self.compiled: dict[str, Executable] = {}

    def named(self, op: str) -> Subject:
        if op not in self.found:
            self.found[op] = self.given or self._find(op)
        return self.found[op]

    def _find(self, op: str) -> Subject:
        for parent in (self.folder, *self.folder.parents):
            if (parent / folder.MANIFEST).is_file() and (parent / folder.MODEL).is_file():
                stored = folders.read(parent)
                name = stored.module.name
                target = stored.target if isinstance(stored.target, AscendTarget) else AiCpu()
                own = conventions(target.op_type, target.has_aclnn, stored.folder).operator_names(name)[0]
                if _key(op) in map(_key, (name, operator_names(name)[0], own)):
                    return self._model(parent)
            elif f"REG_OP({op})".encode() in b"".join(read_sources(parent, ["op_proto"]).values()):
                return self._project(parent)
        for path in sorted(self.folder.glob("*")):
            if path.suffix in _MODEL_SUFFIXES and _key(path.stem) == _key(op):
                return self._model(path)
        return partial(self._own_op, _definition(op))

    def _model(self, path: Path) -> Subject:
        if (path / "op_proto").is_dir() and not (path / folder.MANIFEST).exists():
            return self._project(path)
        executable = self.open_model(path)
        # Another target serves an Ascend folder's variants by compiling each.
        is_variant = path.is_dir() and not isinstance(executable._target, AscendTarget)
        dtypes = folders.read(path).target.options.get("dtypes", ()) if is_variant else ()
        return partial(self._on_model, executable, dtypes)

    def _project(self, path: Path) -> Subject:
        if not issubclass(target_class(self.options.get("target", AiCpu.name)), AiCpu):
            raise UnsupportedError(f"{path} has no model, so it runs on aicpu alone", code="target")
        show(findings(path))
        runner = AiCpuRunner(read_sources(path))

        def trial(case: Case, inputs: Sequence[Array | None]) -> Trial:
            attributes = {name: _as_number(value) for name, value in case.attributes.items()}
            numbers = (n for v in attributes.values() for n in (v if isinstance(v, list) else [v]))
            if not all(isinstance(number, int | float) for number in numbers):
                raise UnsupportedError("the CPU API has only numbers, and lists of them, as attributes")
            given = [ABSENT if x is None else x for x in inputs]
            return Trial(AiCpu.name, lambda: runner.run(case.op, given, attributes))

        return trial

    def _on_model(
        self, executable: Executable, variant_types: Sequence[str], case: Case, inputs: Sequence[Array | None]
    ) -> Trial:
        module = executable.module
        named = _by_name(module, case, inputs, executable._optional)
        types = {
            as_dtype(named[name].dtype)
            for name, t in module.inputs.items()
            if t.dtype not in (None, as_dtype(named[name].dtype))
        }
        if types and types <= set(map(as_dtype, variant_types)):
            executable = self._compile(Module(Imported(with_types(graph_of(module), named), {}), module.name))
        return _trial(executable, named)

    def _own_op(self, op: type[Op], case: Case, inputs: Sequence[Array | None]) -> Trial:
        g = Graph(case.op)
        named = {f"x{k}": x for k, x in enumerate(inputs) if x is not None}
        operands = [None if x is None else g.input(f"x{k}", TensorType.of(x)) for k, x in enumerate(inputs)]
        results = g.apply(op.name, *operands, name=case.name, **_arguments(op, case))
        for number, result in enumerate(results if isinstance(results, tuple | list) else [results]):
            g.output(f"y{number}", result)
        return _trial(self._compile(g.build()), named)

    def _compile(self, module: Module) -> Executable:
        if (text := str(module)) not in self.compiled:
            self.compiled[text] = compile(module, **self.options)
        return self.compiled[text]


def _trial(executable: Executable, named: Mapping[str, Array]) -> Trial:
    source = graph_of(executable.module)
    whole = filled(executable, named)
    return Trial(
        executable.target,
        partial(all_results, executable, named),
        lambda: run_reference(with_types(source, whole), whole),
    )


def _as_number(value: Any) -> Any:
    return ASCEND_TYPES[value].code if isinstance(value, DType) else value


def _by_name(
    module: Module, case: Case, inputs: Sequence[Array | None], optional: Collection[str]
) -> dict[str, Array]:
    """The model's inputs and parameters. A case may use its names or its operator's, or go by position."""
    signature = graph_of(module).signature
    sides = [*signature.tensors], [*signature.outputs], [*signature.defaults]
    sources = [name for side in sides for name in side]
    spellings = (unit.identifiers(*sides) for unit in (FOR_AI_CPU, FOR_AI_CORE))
    names = {name: source for own in (*spellings, sources) for name, source in zip(own, sources)}
    given = [(names.get(described.name), x) for described, x in zip(case.inputs, inputs) if x is not None]
    attributes = {names.get(name, name): _as_number(value) for name, value in case.attributes.items()}
    tensors = {name: x for name, x in given if name}
    if len(given) == len(tensors) and {*tensors, *optional} == signature.tensors.keys():
        arrays = gather_inputs(
            signature, [tensors.get(name) for name in signature.tensors], attributes, optional
        )
    else:
        arrays = gather_inputs(signature, [x for _, x in given], attributes, optional)
    named = dict(zip(signature.inputs, arrays))
    for name, type in signature.tensors.items():
        if type.shape is not None and dims.product(type.shape) == named[name].size == 1:
            named[name] = named[name].reshape((1,) * len(type.shape))
    return named


def _definition(op: str) -> type[Op]:
    """opc's op for a vendor's name, such as `Mul`, `ReduceSumD`, `SoftmaxV2` or `AddCustom`."""
    known = {_key(name): definition for name, definition in definitions().items()}
    stem = _key(re.sub(r"^Reduce(?=[A-Z])|(V\d)?D?(Custom|Cust)?$", "", op))
    for name in (_key(op), _key(_VENDOR_OPS.get(stem, stem))):
        if name in known:
            return known[name]
    hint = "; ".join(filter(None, (suggestion(stem, definitions()), "name its model with --model")))
    raise UnsupportedError(f"no model or op is named {op!r}", code="unknown-op", hint=hint)


def _arguments(op: type[Op], case: Case) -> dict[str, Any]:
    fields = {_key(field.name): field.name for field in op.fields()}
    # Where no attribute gives the result's type, the case's own description of the result does.
    arguments: dict[str, Any] = {"dtype": case.outputs[0].dtype} if "dtype" in fields else {}
    for name, value in case.attributes.items():
        if not (field := fields.get(_key(name)) or fields.get(_VENDOR_ATTRIBUTES.get(_key(name), ""))):
            hint = f"it has {', '.join(fields.values())}; name a model with --model"
            raise UnsupportedError(f"opc's {op.name} has no attribute {name!r}", code="argument", hint=hint)
        if field == "dtype" and isinstance(value, int):
            value = from_code(value)
        arguments[field] = (
            value[0] if field == "axis" and isinstance(value, list) and len(value) == 1 else value
        )
    return arguments
