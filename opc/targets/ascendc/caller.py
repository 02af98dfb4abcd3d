"""The aclnn caller: a program that runs a model's operator, or its operators in order, on a device."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl.ir import SSAValue

from opc.dialect.host import HostAllocOp, HostFreeOp, LaunchOp
from opc.dialect.loop import dtype_of
from opc.dialect.syntax import type_of
from opc.lowering.program import Program
from opc.targets import cxx
from opc.targets.ascendc.project import header, render
from opc.targets.ascendc.steps import Steps
from opc.targets.operators import ASCEND_TYPES, Operator, ShapeRule
from opc.weights import Weight

FOLDER = "aclnn_invocation"


def _launch(operator: Operator, arguments: Sequence[str]) -> str:
    functions = f"aclnn{operator.name}GetWorkspaceSize, aclnn{operator.name}"
    return f'device.launch("{operator.name}", {functions}, {", ".join(arguments)});'


class _Caller:
    def __init__(self, steps: Steps) -> None:
        self.steps, self.model, self.rule = steps, steps.operator, ShapeRule(steps.operator)
        self.constants: dict[Weight, str] = {}

    def _sizes(self, program: Program) -> dict[str, str]:
        """The model's shape rule gives most sizes. The others are elements of its inputs."""
        names = {name: f"sizes.{field}" for name, field in self.rule.fields.items()}
        for number, port in enumerate(self.model.inputs):
            dtype = program.signature.inputs[port.source].dtype
            for position, name in enumerate(program.signature.element_symbols(port.source)):
                assert dtype is not None
                read = f"opc::element_at<opc::{cxx.storage(dtype)}>(operands[{number}], {position})"
                names.setdefault(name, read)
        return names

    def whole(self, form: int) -> Iterator[str]:
        """The call of a model that is one operator."""
        (step,), weights = self.steps.steps, self.steps.programs[form].weights
        operator, arguments = step.operator, []
        for number, port in enumerate(operator.inputs):
            if weight := weights.get(step.outlined[form].values[port.source]):
                file = self.constants.setdefault(weight, f"constants/{len(self.constants)}.bin")
                type, shape = ASCEND_TYPES[weight.dtype].code, ", ".join(map(str, port.shape))
                data = f'read_file(CALLER_FOLDER "/{file}")'
                yield f"inputs.emplace_back({type}, opc::Dims{{{shape}}}, {data});"
            is_absent = f"operands[{number}].is_absent ? nullptr : " * (port.fill is not None)
            is_valued = port in operator.valued_inputs
            arguments.append(
                f"list(operands[{number}]).get()" if is_valued else f"{is_absent}inputs[{number}].get()"
            )
        for attribute in operator.declared_attributes:
            value = f"attributes.{attribute.name}"
            arguments.append(value if attribute.length is None else f"list({value}).get()")
        for number in range(len(operator.outputs)):
            yield f"Tensor t{number}(outputs[{number}].type, outputs[{number}].dims);"
            arguments.append(f"t{number}.get()")
        yield _launch(operator, arguments)
        for number, port in enumerate(operator.outputs):
            yield f'write_npy(folder + "/{port.name}.npy", t{number}.download());'

    def statements(self, program: Program) -> Iterator[str]:
        sizes, numbers = self._sizes(program), {port.source: k for k, port in enumerate(self.model.inputs)}
        pairs = zip(program.inputs, program.signature.inputs)
        tensors = {value: f"inputs[{numbers[name]}]" for value, name in pairs if name in numbers}
        attributes = sizes | {
            a.source: f"attributes.{a.name}" if a.length is None else f"list(attributes.{a.name}).get()"
            for a in self.model.attributes
        }

        def declared(value: SSAValue, *more: str) -> str:
            tensors[value] = f"t{len(tensors)}"
            shape = ", ".join(cxx.size(size, sizes, checked=True) for size in type_of(value).shape or ())
            arguments = [str(ASCEND_TYPES[dtype_of(value)].code), f"{{{shape}}}", *more]
            remark = cxx.comment(str(type_of(value)))
            return f"Tensor {tensors[value]}({', '.join(arguments)});  // {remark}"

        for value, weight in program.weights.items():
            file = self.constants.setdefault(weight, f"constants/{len(self.constants)}.bin")
            yield declared(value, f'read_file(CALLER_FOLDER "/{file}")')

        def launch(op: LaunchOp) -> str:
            operator, outlined = self.steps.of_launch[op]
            arguments = [f"{tensors[outlined.values[port.source]]}.get()" for port in operator.inputs]
            arguments += [attributes[attribute.source] for attribute in operator.attributes]
            arguments += [f"attributes.{self.model.bits[source].name}" for source in operator.bits]
            arguments += [f"{tensors[result]}.get()" for result in outlined.results]
            return _launch(operator, arguments)

        # The model's shape rule has checked the guards.
        for op in program.body:
            if isinstance(op, HostAllocOp):
                yield declared(op.buffer)
            elif isinstance(op, LaunchOp):
                yield launch(op)
            elif isinstance(op, HostFreeOp):
                yield f"{tensors[op.buffer]}.release();"
        for port, value in zip(self.model.outputs, program.outputs):
            yield f'write_npy(folder + "/{port.name}.npy", {tensors[value]}.download());'


def files(steps: Steps, vendor: str) -> dict[str, bytes]:
    caller, model = _Caller(steps), steps.operator
    bodies = [
        list(caller.statements(p) if steps.split else caller.whole(k)) for k, p in enumerate(steps.programs)
    ]
    headers = dict.fromkeys(step.operator.entry for step in steps.steps)
    found = {
        "CMakeLists.txt": render(f"{FOLDER}/CMakeLists.txt", vendor=vendor),
        "main.cpp": render(
            f"{FOLDER}/main.cpp", model=model, rule=caller.rule, bodies=bodies, headers=headers
        ),
        caller.rule.file: caller.rule.header.encode(),
        "opc_caller.h": header("opc_caller.h"),
        **{name: weight.array.tobytes() for weight, name in caller.constants.items()},
    }
    return {f"{FOLDER}/{name}": data for name, data in found.items()}
