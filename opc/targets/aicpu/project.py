"""The files of an AI CPU operator project."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from opc.caching import cached_property
from opc.lowering.program import ALIGNMENT, Program
from opc.runtime.toolchain import CPUS, FLAGS
from opc.shapes.dtypes import DType
from opc.shapes.signature import Number
from opc.shapes.types import show_shape
from opc.targets import cxx
from opc.targets.aicpu.cases import case_file
from opc.targets.aicpu.samples import Oracle, Sample, refused_attributes, refused_shape, samples
from opc.targets.cpu.library import Library
from opc.targets.operators import (
    ASCEND_TYPES,
    Attribute,
    Operator,
    ShapeRule,
    Templates,
    default_literal,
    support_headers,
)

CPU = CPUS["aarch64"]
"""What the loops are scheduled for. They build for other machines too."""
CPU_API = Path(__file__).with_name("cpu_api")
SOURCE_FOLDERS = ("op_proto", "cpukernel/impl", "include")


@dataclass(frozen=True)
class CpuImplementation:
    """An operator, with a program at the stage `scheduled` for each form."""

    operator: Operator
    programs: Sequence[Program]
    oracle: Oracle

    @cached_property
    def tests(self) -> tuple[list[Sample], list[str]]:
        """The calls with known results, and a line for each form that has none."""
        return samples(self.operator, self.oracle)

    def library_names(self) -> list[str]:
        return [f"{self.operator.snake}_loops{form}" for form in range(len(self.programs))]


def sources(implementations: Sequence[CpuImplementation]) -> dict[str, bytes]:
    """What running the operators needs: the files in `SOURCE_FOLDERS`."""
    files: dict[str, bytes] = {}
    for implementation in implementations:
        files |= _operator_sources(implementation)
    return files | {f"include/{name}": data for name, data in support_headers().items()}


def surroundings(implementations: Sequence[CpuImplementation]) -> dict[str, bytes]:
    """The rest of the project: the operators' descriptions, the build and the tests."""
    shared = {
        "CMakeLists.txt": "CMakeLists.txt",
        "README.md": "README.md",
        "build.sh": "build.sh",
        "cmake/toolkit.cmake": "toolkit.cmake",
        "op_proto/CMakeLists.txt": "proto.CMakeLists.txt",
        "cpukernel/CMakeLists.txt": "kernel.CMakeLists.txt",
        "cpukernel/toolchain.cmake": "toolchain.cmake",
        "testcases/ut/aicpu_test/CMakeLists.txt": "tests.CMakeLists.txt",
        "testcases/ut/aicpu_test/kernel_test.h": "kernel_test.h",
    }
    files = _render(
        shared,
        operators=[implementation.operator for implementation in implementations],
        loops=[name for implementation in implementations for name in implementation.library_names()],
        flags=FLAGS,
    )
    for implementation in implementations:
        files |= _operator_tests(implementation)
    api = (path for path in sorted(CPU_API.rglob("*")) if path.is_file())
    return files | {
        f"testcases/libs/cpu_api/{p.relative_to(CPU_API).as_posix()}": p.read_bytes() for p in api
    }


def _operator_sources(implementation: CpuImplementation) -> dict[str, bytes]:
    op, rule = implementation.operator, ShapeRule(implementation.operator)
    libraries = [
        Library(p, name, CPU) for p, name in zip(implementation.programs, implementation.library_names())
    ]
    files = {f"include/{rule.file}": rule.header.encode()}
    for library in libraries:
        own = library.files()
        files[f"cpukernel/impl/{library.name}.cc"] = library.source.encode()
        files[f"cpukernel/impl/{library.name}.h"] = own[f"{library.name}.h"]
        files |= {name: data for name, data in own.items() if name.startswith("include/")}
    blob, offsets = bytearray(), {}
    for weight in dict.fromkeys(weight for library in libraries for weight in library.weights):
        offsets[weight.name] = len(blob)
        blob += weight.array.tobytes() + bytes(-weight.array.nbytes % ALIGNMENT)
    if offsets:
        files[f"cpukernel/impl/{op.snake}_weights.bin"] = bytes(blob)
    templates = {
        f"op_proto/{op.snake}.h": "proto.h",
        f"op_proto/{op.snake}.cc": "proto.cc",
        f"cpukernel/impl/{op.snake}_kernels.h": "kernel.h",
        f"cpukernel/impl/{op.snake}_kernels.cc": "kernel.cc",
    }
    return files | _render(
        templates,
        op=op,
        rule=rule,
        libraries=libraries,
        weights=offsets,
        summary=list(_summary(op)),
        has_halves=any(attribute.dtype.wide is not attribute.dtype for attribute in op.attributes),
        parameters=[_parameter(op, a, number) for number, a in enumerate(op.attributes) if not a.choices],
        arguments=list(_arguments(op)),
    )


def _summary(operator: Operator) -> Iterator[str]:
    for port in (*operator.inputs, *operator.outputs):
        origin = f", the model's {port.source!r}" * (port.name != port.source)
        is_scalar = port.is_scalar and port in operator.inputs
        yield f"{port.name} has {'one element' if is_scalar else f'shape {show_shape(port.shape)}'}{origin}"
    for attribute in operator.attributes:
        if attribute.choices:
            yield f"{attribute.name} is a DataType, one of {', '.join(map(str, attribute.choices))}"
        if bits := operator.bits.get(attribute.source):
            yield f"{bits.name} holds {attribute.name} as an f64, and counts if it rounds to that"


def _parameter(operator: Operator, attribute: Attribute, number: int) -> str:
    """The declaration of an attribute's value in the type that the loops read."""
    dtype, value = attribute.dtype, f"attributes.{attribute.name}"
    if dtype.wide is not dtype:
        value = f"opc::f32_to_{dtype}({value})"
    elif bits := operator.bits.get(attribute.source):
        value = f"opc::whole_attribute({value}, attributes.{bits.name})"
    return f"auto parameter{number} = static_cast<opc::{cxx.storage(dtype)}>({value});"


def _arguments(operator: Operator) -> Iterator[str]:
    """The loops take tensors and parameters in the model's order."""
    views = {port.source: f"View(inputs[{k}])" for k, port in enumerate(operator.inputs)}
    views |= {a.source: f"{{&parameter{k}, 0, nullptr}}" for k, a in enumerate(operator.attributes)}
    return (views[name] for name in operator.signature.inputs)


def _operator_tests(implementation: CpuImplementation) -> dict[str, bytes]:
    op = implementation.operator
    (calls, gaps), system = implementation.tests, f"testcases/st/{op.snake}/aicpu_kernel"
    templates = {
        f"cpukernel/op_info_cfg/aicpu_kernel/{op.snake}.ini": "op.ini",
        f"testcases/ut/aicpu_test/{op.snake}/test_{op.snake}_impl.cc": "test_impl.cc",
        f"testcases/ut/aicpu_test/{op.snake}/test_{op.snake}_proto.cc": "test_proto.cc",
        f"{system}/{op.snake}_expect.py": "expect.py",
    }
    refused = refused_attributes(op, calls[0]) if calls else {}
    files = _render(templates, op=op, samples=calls, gaps=gaps, refused_attributes=refused)
    files[f"{system}/{op.name}_case.json"] = case_file(op, calls).encode()
    tensors = (tensor for sample in calls for tensor in (*sample.inputs, *sample.outputs))
    return files | {f"testcases/data/{tensor.path}": tensor.array.tobytes() for tensor in tensors}


def _render(templates: Mapping[str, str], **values: Any) -> dict[str, bytes]:
    return {path: _TEMPLATES.render(name, **values) for path, name in templates.items()}


def _literal(attribute: Attribute, value: Number) -> str:
    return f"{attribute.cxx_type}({default_literal(replace(attribute, default=value))})"


def _dims(shape: Iterable[int]) -> str:
    return f"{{{', '.join(map(str, shape))}}}"


_TEMPLATES = Templates(
    Path(__file__).with_name("templates"),
    aicpu_type=lambda dtype: "DT_BFLOAT16" if dtype is DType.bf16 else ASCEND_TYPES[dtype].enumerator,
    dims=_dims,
    ge_type=lambda dtype: ASCEND_TYPES[dtype].enumerator,
    literal=_literal,
    refused_shape=refused_shape,
)
