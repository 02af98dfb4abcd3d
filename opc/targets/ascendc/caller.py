"""The caller: a program that loads a model's weights, plans its memory and launches its operators."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from xdsl.ir import SSAValue

from opc.dialect.host import HostAllocOp, HostFreeOp, LaunchOp
from opc.dialect.loop import dtype_of
from opc.dialect.syntax import type_of
from opc.lowering.program import Program
from opc.targets import cxx
from opc.targets.ascendc.project import header, render
from opc.targets.ascendc.steps import Steps
from opc.targets.operators import ASCEND_TYPES, Attribute, Operator, Outlined, ShapeRule, support_headers
from opc.weights import Weight

FOLDER = "aclnn_invocation"
CONSTANTS = "constants"


class _FormBody:
    """The statements that run one form. `weights` numbers those of all forms."""

    def __init__(
        self, steps: Steps, program: Program, weights: dict[Weight, int], on_cpu: Collection[str]
    ) -> None:
        self.steps, self.model, self.program, self.on_cpu = steps, steps.operator, program, on_cpu
        self.inputs = {port.source: number for number, port in enumerate(self.model.inputs)}
        pairs = zip(program.inputs, program.signature.inputs)
        self.tensors = {x: f"inputs[{self.inputs[name]}]" for x, name in pairs if name in self.inputs}
        for x, weight in program.weights.items():
            self.tensors[x] = f"weights_[{weights.setdefault(weight, len(weights))}]"
        self.sizes = self._sizes()

    def _sizes(self) -> dict[str, str]:
        """The model's shape rule gives most sizes. The others are elements of its inputs."""
        signature = self.program.signature
        names = {name: f"call.sizes.{field}" for name, field in ShapeRule(self.model).fields.items()}
        for source, number in self.inputs.items():
            for position, name in enumerate(
                signature.element_symbols(source) if source in signature.inputs else ()
            ):
                dtype = signature.inputs[source].dtype
                assert dtype is not None
                names.setdefault(
                    name, f"opc::element_at<opc::{cxx.storage(dtype)}>(call.operands[{number}], {position})"
                )
        return names

    def _attribute(self, operator: Operator, attribute: Attribute) -> str:
        own = self.model.bits.values() if attribute in operator.bits.values() else self.model.attributes
        names = (f"call.attributes.{a.name}" for a in own if a.source == attribute.source)
        return next(names, None) or f"int64_t({self.sizes[attribute.source]})"

    def _launch(self, operator: Operator, outlined: Outlined, results: list[str]) -> str:
        inputs = [self.tensors[outlined.values[port.source]] for port in operator.inputs]
        attributes = {a: self._attribute(operator, a) for a in operator.declared_attributes}
        if operator.name in self.on_cpu:
            given = "".join(f'.set("{a.name}", {value})' for a, value in attributes.items())
            sides = (f"{{{', '.join(f'&{tensor}' for tensor in side)}}}" for side in (inputs, results))
            return f'launch_on_cpu(device_, "{operator.name}", {", ".join(sides)}, CpuAttributes(){given});'
        arguments = []
        for number, (port, tensor) in enumerate(zip(operator.inputs, inputs)):
            is_absent = f"call.operands[{number}].is_absent ? nullptr : " * (port.fill is not None)
            is_valued = port in operator.valued_inputs
            arguments.append(
                f"list(call.operands[{self.inputs[port.source]}]).get()"
                if is_valued
                else f"{is_absent}{tensor}.get()"
            )
        arguments += (
            value if a.length is None else f"list({value}).get()" for a, value in attributes.items()
        )
        arguments += (
            f"{tensor}.get()" for port, tensor in zip(operator.outputs, results) if not port.updates
        )
        functions = f"aclnn{operator.name}GetWorkspaceSize, aclnn{operator.name}"
        return f'device_.launch("{operator.name}", {functions}, {", ".join(arguments)});'

    def _returned(self, tensors: list[str]) -> str:
        return f"return {{{', '.join(f'device_.download({tensor})' for tensor in tensors)}}};"

    def whole(self, form: int) -> Iterator[str]:
        """For a model that is one operator."""
        (step,), results = self.steps.steps, []
        updated = {port.name: f"inputs[{number}]" for number, port in enumerate(step.operator.inputs)}
        for number, port in enumerate(step.operator.outputs):
            results.append(updated[port.updates] if port.updates else f"t{number}")
            if not port.updates:
                output = f"call.outputs[{number}]"
                yield f"Tensor& t{number} = plan.tensor({output}.type, {output}.dims, 0, 0);"
        yield "plan.place(device_);"
        yield self._launch(step.operator, step.outlined[form], results)
        yield self._returned(results)

    def statements(self) -> Iterator[str]:
        """Those of the host program, whose guards the model's shape rule has checked."""
        launches: list[LaunchOp] = []
        first: dict[SSAValue, int] = {}
        last: dict[SSAValue, int] = {}
        for op in self.program.body:
            if isinstance(op, HostAllocOp):
                first[op.buffer] = len(launches)
            elif isinstance(op, LaunchOp):
                launches.append(op)
            elif isinstance(op, HostFreeOp):
                last[op.buffer] = len(launches) - 1
        for number, x in enumerate(first):
            self.tensors[x], life = f"t{number}", f"{first[x]}, {last.get(x, len(launches))}"
            shape = ", ".join(cxx.size(size, self.sizes, checked=True) for size in type_of(x).shape or ())
            tensor = f"plan.tensor({ASCEND_TYPES[dtype_of(x)].code}, {{{shape}}}, {life})"
            yield f"Tensor& t{number} = {tensor};  // {cxx.comment(str(type_of(x)))}"
        yield "plan.place(device_);"
        for number, launch in enumerate(launches):
            operator, outlined = self.steps.of_launch[launch]
            call = self._launch(operator, outlined, [self.tensors[x] for x in outlined.results])
            yield f"{call}  // {number}: {cxx.comment(', '.join(launch.sources) or 'copy')}"
        yield self._returned([self.tensors[x] for x in self.program.outputs])


def files(steps: Steps, vendor: str, on_cpu: Collection[str] = ()) -> Mapping[str, bytes]:
    """`on_cpu` names the operators of the AI CPU."""
    model, weights, rule = steps.operator, dict[Weight, int](), ShapeRule(steps.operator)
    forms = [_FormBody(steps, program, weights, on_cpu) for program in steps.programs]
    values = {
        "model": model,
        "rule": rule,
        "vendor": vendor,
        "bodies": [list(body.statements() if steps.split else body.whole(k)) for k, body in enumerate(forms)],
        "weights": weights,
        "headers": [step.operator.entry for step in steps.steps if step.operator.name not in on_cpu],
        "uses_cpu": bool(on_cpu),
    }
    found = {name: render(f"{FOLDER}/{name}", **values) for name in ("CMakeLists.txt", "main.cpp", "model.h")}
    found |= {
        name: header(name) for name in ("opc_npy.h", "opc_caller.h", *["opc_cpu_caller.h"] * bool(on_cpu))
    }
    found |= {rule.file: rule.header.encode(), **support_headers(rule.support)}
    found |= {f"{CONSTANTS}/{number}.bin": weight.array.tobytes() for weight, number in weights.items()}
    return {f"{FOLDER}/{name}": data for name, data in found.items()}
