"""What lets a framework call the operators: a torch_npu extension, and ONNX and TensorFlow plugins."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from opc.errors import UnsupportedError
from opc.passes.canonicalize import CanonicalizeDims
from opc.passes.gradient import Differentiate
from opc.passes.simplify import EliminateCommon, EliminateDead
from opc.shapes import dims
from opc.shapes.dims import Size
from opc.targets.operators.description import Attribute, Operator, Port
from opc.targets.operators.rule import ShapeRule, support_headers
from opc.targets.operators.templates import Templates
from opc.targets.target import Model

TORCH_FOLDER = "torch_extension"
_render = Templates(Path(__file__).with_name("templates")).render
_SCHEMA_TYPES = {"Bool": "bool", "Float": "float", "Int": "int"}
_CXX_TYPES = {"Bool": "bool", "Float": "double", "Int": "int64_t"}


def vendor_name(operator: Operator, given: str | None) -> str:
    """Installing a package removes the vendor's other operators, so each model has a vendor of its own."""
    if given is not None and not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", given):
        message = f"the vendor {given!r} must be ASCII letters, digits and underscores, a letter first"
        raise UnsupportedError(message, code="target")
    return given or f"opc_{operator.snake}"


def backward_model(model: Model, wrt: Sequence[str]) -> Model:
    """It takes the inputs and the gradient of each floating output, and gives those of the inputs `wrt`."""
    chosen = () if tuple(wrt) == ("all",) and "all" not in model.function.signature.inputs else tuple(wrt)
    function = Differentiate(chosen).run(CanonicalizeDims().run(model.function))
    EliminateCommon().run(function)
    EliminateDead().run(function)
    return Model(f"{model.name}_grad", function)


class _Inexpressible(Exception):
    pass


@dataclass(frozen=True)
class TorchFunction:
    """An operator as `torch.ops` has it. An input whose elements give sizes is a list there."""

    op: Operator

    def is_list(self, port: Port) -> bool:
        return port in self.op.valued_inputs

    @property
    def tensors(self) -> list[Port]:
        return [port for port in self.op.inputs if not self.is_list(port)]

    @property
    def returned(self) -> list[Port]:
        """An output that updates an input is written in that argument."""
        return [port for port in self.op.outputs if not port.updates]

    @property
    def rule(self) -> ShapeRule:
        return ShapeRule(self.op)

    @property
    def schema(self) -> str:
        written = {p.updates: f"({p.updates}!)" for p in self.op.outputs if p.updates}
        arguments: list[tuple[str, str | None]] = [
            (f"int[] {p.name}", None)
            if self.is_list(p)
            else (
                f"Tensor{written.get(p.name, '')}{'?' * (p.fill is not None)} {p.name}",
                None if p.fill is None else "None",
            )
            for p in self.op.inputs
        ]
        arguments += [
            (f"{_SCHEMA_TYPES[a.element_kind]}{'[]' * (a.length is not None)} {a.name}", _default(a))
            for a in self.op.attributes
        ]
        # Only the last arguments can have defaults.
        first = max((k + 1 for k, (_, default) in enumerate(arguments) if default is None), default=0)
        spelled = [f"{text}={default}" if k >= first else text for k, (text, default) in enumerate(arguments)]
        results = ", ".join(f"Tensor {port.name}" for port in self.returned)
        returned = "Tensor" if len(self.returned) == 1 else f"({results})"
        return f"{self.op.snake}({', '.join(spelled)}) -> {returned}"

    @property
    def parameters(self) -> str:
        """In C++. The names end in an underscore, so they hide nothing."""
        types = [
            "at::IntArrayRef"
            if self.is_list(p)
            else "const at::Tensor&"
            if p.fill is None
            else "const std::optional<at::Tensor>&"
            for p in self.op.inputs
        ]
        types += [
            _CXX_TYPES[a.element_kind] if a.length is None else f"at::ArrayRef<{_CXX_TYPES[a.element_kind]}>"
            for a in self.op.attributes
        ]
        return ", ".join(f"{type} {name}" for type, name in zip(types, self.arguments))

    @property
    def arguments(self) -> list[str]:
        return [f"{part.name}_" for part in (*self.op.inputs, *self.op.attributes)]  # type: ignore[attr-defined]

    @property
    def result(self) -> str:
        count = len(self.returned)
        return (
            f"std::tuple<{', '.join(['at::Tensor'] * count)}>"
            if count > 1
            else "at::Tensor"
            if count
            else "void"
        )

    @property
    def symbolic_shapes(self) -> list[str] | None:
        """The outputs' sizes in terms of `SymInt`s, if they can be so written."""
        try:
            return (
                None
                if self.op.ranks
                else [", ".join(map(self._symbolic, port.shape)) for port in self.op.outputs]
            )
        except _Inexpressible:
            return None

    def _symbolic(self, size: Size) -> str:
        signature, ports = self.op.signature, {port.source: port for port in self.tensors}

        def atom(atom: dims.Atom) -> str:
            for source, declared in signature.axes():
                port = ports.get(source.input)
                if port and port.fill is None and not port.is_scalar and atom.dim in (declared, source.size):
                    return f"{port.name}_.sym_size({source.position})"
            if isinstance(atom, dims.Symbol) and atom.name in signature.scalars:
                return f"c10::SymInt({next(a.name for a in self.op.attributes if a.source == atom.name)}_)"
            if isinstance(atom, dims.Symbol) and atom.name in signature.definitions:
                return f"({self._symbolic(signature.definitions[atom.name][1])})"
            if not isinstance(atom, dims.Apply) or atom.function not in (dims.FLOORDIV, dims.MIN, dims.MAX):
                raise _Inexpressible
            first, *others = (f"({self._symbolic(arg)})" for arg in atom.args)
            if atom.function is dims.FLOORDIV and not all(map(dims.nonnegative, atom.args)):
                raise _Inexpressible
            step = " / {}" if atom.function is dims.FLOORDIV else f".{atom.function.name}{{}}"
            return f"({first}{''.join(map(step.format, others))})"

        return f"c10::SymInt({size})" if isinstance(size, int) else dims.spell_terms(size.terms, atom, " ")


def _default(attribute: Attribute) -> str | None:
    if not all(math.isfinite(number) and abs(number) < 2**63 for number in attribute.numbers):
        return None
    numbers = ", ".join(map(repr, attribute.numbers))
    return numbers if attribute.length is None else f"[{numbers}]"


@dataclass(frozen=True)
class Autograd:
    """How the arguments and results of the `backward` operator relate to those of the `forward` one."""

    forward: Operator
    backward: Operator

    def __post_init__(self) -> None:
        if len(list(self._gradient_ports())) != len(self._floating_outputs()):
            message = "autograd needs a model without constants of several elements; make those inputs"
            raise UnsupportedError(message, code="gradient", op=self.backward.name)

    def _floating_outputs(self) -> list[int]:
        return [k for k, dtype in enumerate(self.forward.forms[0].outputs) if dtype.is_float]

    def _gradient_ports(self) -> Iterator[Port]:
        own = {port.source for port in self.forward.inputs}
        return (port for port in self.backward.inputs if port.source not in own)

    @property
    def arguments(self) -> list[str]:
        """In Python, where `inputs` are the forward operator's and `gradients` those of its outputs."""
        parts = [*self.forward.inputs, *self.forward.attributes]
        values = {part.source: f"inputs[{k}]" for k, part in enumerate(parts)}  # type: ignore[attr-defined]
        values |= {
            p.source: f"gradients[{k}]" for p, k in zip(self._gradient_ports(), self._floating_outputs())
        }
        return [values[part.source] for part in (*self.backward.inputs, *self.backward.attributes)]  # type: ignore[attr-defined]

    @property
    def results(self) -> list[str]:
        """The gradient of each of the forward operator's arguments."""
        places = {port.source.rstrip("_"): k for k, port in enumerate(self.backward.outputs)}
        found = [places.get(f"grad_{port.source}".rstrip("_")) for port in self.forward.inputs]
        return ["None" if k is None else f"results[{k}]" for k in found] + ["None"] * len(
            self.forward.attributes
        )


def framework_files(
    operators: Sequence[Operator], vendor: str, *, has_aclnn: bool, backward: Operator | None = None
) -> dict[str, bytes]:
    """`backward` is that of the first operator, and is among the others."""
    functions = list(map(TorchFunction, operators))
    values = {"operators": operators, "functions": functions, "vendor": vendor, "has_aclnn": has_aclnn}
    values["autograd"] = Autograd(operators[0], backward) if backward else None
    templates = {
        f"{TORCH_FOLDER}/setup.py": "setup.py",
        f"{TORCH_FOLDER}/{vendor}/__init__.py": "package.py",
        f"{TORCH_FOLDER}/csrc/schemas.cpp": "schemas.cpp",
        f"{TORCH_FOLDER}/csrc/device.cpp": "device.cpp",
        f"{TORCH_FOLDER}/csrc/outputs.h": "outputs.h",
    }
    files = {path: _render(f"{TORCH_FOLDER}/{name}", **values) for path, name in templates.items()}
    headers = support_headers("opc/torch_operands.h", *(function.rule.support for function in functions))
    headers |= {function.rule.file: function.rule.header.encode() for function in functions}
    files |= {f"{TORCH_FOLDER}/csrc/{name}": data for name, data in headers.items()}
    files["framework/CMakeLists.txt"] = _render("framework/CMakeLists.txt", **values)
    files["framework/onnx_plugin/onnx_attributes.h"] = support_headers("opc/onnx_attributes.h")[
        "opc/onnx_attributes.h"
    ]
    for operator in operators:
        for kind in ("onnx", "tf"):
            plugin = _render(f"framework/{kind}_plugin.cc", op=operator, **values)
            files[f"framework/{kind}_plugin/{operator.snake}_plugin.cc"] = plugin
    return files
