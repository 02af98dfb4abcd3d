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
from opc.shapes.signature import Setting
from opc.shapes.types import show_shape
from opc.targets import cxx
from opc.targets.aicpu.loops import LoopFunction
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
from opc.targets.operators.cases import case_files
from opc.targets.operators.frameworks import framework_files
from opc.targets.operators.samples import Oracle, Sample, refused_attributes, refused_shape, samples

CPU = CPUS["aarch64"]
"""What the loops are scheduled for. They build for other machines too."""
CPU_API = Path(__file__).with_name("cpu_api")
SOURCE_FOLDERS = ("op_proto", "cpukernel/impl", "include")


@dataclass(frozen=True)
class CpuImplementation:
    """An operator. It is plain `loops`, or else has a program at the stage `scheduled` for each form."""

    operator: Operator
    programs: Sequence[Program]
    oracle: Oracle
    loops: Sequence[LoopFunction] = ()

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
    return files


def surroundings(
    implementations: Sequence[CpuImplementation], vendor: str, backward: Operator | None = None
) -> dict[str, bytes]:
    """The rest of the project: the operators' descriptions, the build, the frameworks and the tests."""
    shared = {
        "CMakeLists.txt": "CMakeLists.txt",
        "README.md": "README.md",
        "build.sh": "build.sh",
        "install.sh": "install.sh",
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
        vendor=vendor,
    )
    files |= framework_files(
        [each.operator for each in implementations], vendor, has_aclnn=False, backward=backward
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
    headers = support_headers(rule.support, *["opc/scalars.h"] * bool(implementation.loops))
    files = {f"include/{name}": data for name, data in {**headers, rule.file: rule.header.encode()}.items()}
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
        loops=implementation.loops,
        calls=sorted(
            (form, call) for function in implementation.loops for form, call in function.calls.items()
        ),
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
        shape = (
            "any rank up to 8"
            if port.is_open
            else "one element"
            if is_scalar
            else f"shape {show_shape(port.shape)}"
        )
        yield f"{port.name} has {shape}{origin}" + f", and is {port.fill} if it is left out" * (
            port.fill is not None
        )
    for attribute in operator.attributes:
        if attribute.choices:
            yield f"{attribute.name} is a DataType, one of {', '.join(map(str, attribute.choices))}"
        if bits := operator.bits.get(attribute.source):
            yield f"{bits.name} holds {attribute.name} as an f64, and counts if it rounds to that"


def _parameter(operator: Operator, attribute: Attribute, number: int) -> str:
    """The declaration of an attribute's value in the type that the loops read."""
    dtype, value = attribute.dtype, f"attributes.{attribute.name}"
    if attribute.length is not None:
        return f"const int64_t length{number} = int64_t({value}.size());"
    if dtype.wide is not dtype:
        value = f"opc::f32_to_{dtype}({value})"
    elif bits := operator.bits.get(attribute.source):
        value = f"opc::whole_attribute({value}, attributes.{bits.name})"
    return f"auto parameter{number} = static_cast<opc::{cxx.storage(dtype)}>({value});"


def _arguments(operator: Operator) -> Iterator[str]:
    """The loops take tensors and parameters in the model's order."""
    views = {port.source: f"View(inputs[{k}])" for k, port in enumerate(operator.inputs)}
    views |= {
        a.source: f"{{&parameter{k}, 0, nullptr}}"
        if a.length is None
        else f"{{attributes.{a.name}.data(), 1, &length{k}}}"
        for k, a in enumerate(operator.attributes)
    }
    return (views[name] for name in operator.signature.inputs)


def _operator_tests(implementation: CpuImplementation) -> dict[str, bytes]:
    op = implementation.operator
    calls, gaps = implementation.tests
    templates = {
        f"cpukernel/op_info_cfg/aicpu_kernel/{op.snake}.ini": "op.ini",
        f"testcases/ut/aicpu_test/{op.snake}/test_{op.snake}_impl.cc": "test_impl.cc",
        f"testcases/ut/aicpu_test/{op.snake}/test_{op.snake}_proto.cc": "test_proto.cc",
    }
    refused = refused_attributes(op, calls[0]) if calls else {}
    files = _render(templates, op=op, samples=calls, gaps=gaps, refused_attributes=refused)
    return files | case_files(op, calls, "aicpu_kernel")


def _render(templates: Mapping[str, str], **values: Any) -> dict[str, bytes]:
    return {path: _TEMPLATES.render(name, **values) for path, name in templates.items()}


def _literal(attribute: Attribute, value: Setting) -> str:
    text = default_literal(replace(attribute, default=value))
    return attribute.cxx_type + (f"({text})" if attribute.length is None else text)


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
