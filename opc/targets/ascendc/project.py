"""The operator project, in the layout that `msopgen` writes."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import SSAValue

from opc.caching import cached_property
from opc.dialect.function import FuncOp, returned
from opc.dialect.loop import KernelOp
from opc.errors import UnsupportedError, combined
from opc.shapes.dtypes import DType
from opc.targets.ascendc.device import Printed, print_schedule
from opc.targets.ascendc.dialect import ScheduleOp
from opc.targets.ascendc.instructions import tail_field
from opc.targets.ascendc.tiling import Soc, parameter_sources, schedules
from opc.targets.operators import (
    ASCEND_TYPES,
    Attribute,
    Operator,
    ShapeRule,
    Templates,
    support_headers,
)

_HERE = Path(__file__).parent
_HEADERS = {
    "op_kernel": ("opc_layout.h", "opc_vector.h", "opc_copy.h"),
    "op_host": ("opc_search.h", "opc_context.h"),
}
_BUILD_FILES = (
    "CMakeLists.txt",
    "CMakePresets.json",
    "build.sh",
    "op_host/CMakeLists.txt",
    "op_kernel/CMakeLists.txt",
)
render = Templates(_HERE / "templates").render


def header(name: str) -> bytes:
    return (_HERE / "include" / name).read_bytes()


class CoreImplementation:
    """An operator on the AI Core. `functions[k]`, which holds one kernel, computes its form `k`."""

    def __init__(self, operator: Operator, functions: Sequence[FuncOp], soc: Soc) -> None:
        self.operator, self.soc, self.rule = operator, soc, ShapeRule(operator)
        self.tiling_type = f"{operator.name}TilingData"
        self.kernels = [next(op for op in f.block.ops if isinstance(op, KernelOp)) for f in functions]
        read = {source for kernel in self.kernels for source in parameter_sources(kernel).values()}
        self.attribute_fields: dict[str, Attribute] = {
            f"a_{attribute.name}": attribute for attribute in operator.attributes if attribute.source in read
        }
        self.tail_fields = {
            tail_field(field): attribute
            for field, attribute in self.attribute_fields.items()
            if attribute.dtype is DType.f64
        }
        self.schedules = [
            (form, schedule)
            for form, kernel in enumerate(self.kernels)
            for schedule in schedules(kernel, soc, self.rule.fields, self._parameters(kernel))
        ]

    def _parameters(self, kernel: KernelOp) -> dict[SSAValue, str]:
        fields = {attribute.source: field for field, attribute in self.attribute_fields.items()}
        return {buffer: fields[source] for buffer, source in parameter_sources(kernel).items()}

    def _ports(self, kernel: KernelOp) -> list[str | None]:
        function = kernel.parent_op()
        assert isinstance(function, FuncOp)
        by_source = {port.source: port.name for port in self.operator.inputs}
        names: dict[SSAValue, str | None] = {
            x: by_source.get(name) for x, name in zip(function.block.args, function.signature.inputs)
        }
        names |= {x: port.name for x, port in zip(returned(function.block), self.operator.outputs)}
        return [names[x] for x in (*kernel.operands, *kernel.results)]

    @property
    def sources(self) -> str:
        return ", ".join(self.kernels[0].sources) or "a copy"

    @cached_property
    def printed(self) -> list[Printed]:
        fields = [*self.rule.fields.values(), *self.attribute_fields, *self.tail_fields]
        return [
            print_schedule(schedule, key, form, self.tiling_type, fields, self._ports(self.kernels[form]))
            for key, (form, schedule) in enumerate(self.schedules)
        ]

    def ir(self) -> ModuleOp:
        """The schedules, in the order of their tiling keys."""
        copies: list[ScheduleOp] = [schedule.clone() for _, schedule in self.schedules]
        return ModuleOp(copies, sym_name=StringAttr(self.operator.name))

    def files(self) -> dict[str, bytes]:
        snake = self.operator.snake
        axis_count = max(len(schedule.kinds) for _, schedule in self.schedules)
        values = {"it": self, "op": self.operator, "rule": self.rule, "axis_count": max(axis_count, 1)}
        return {
            f"op_host/{snake}.cpp": render("op_host/operator.cpp", **values),
            f"op_host/{self.rule.file}": self.rule.header.encode(),
            f"op_kernel/{snake}.cpp": render("op_kernel/operator.cpp", **values),
            f"op_kernel/{snake}_plan.h": render("op_kernel/plan.h", **values),
            f"op_kernel/{snake}_tiling.h": render("op_kernel/tiling.h", **values),
            f"{snake}{'_op' * (snake == 'manifest')}.json": (
                json.dumps([self._prototype()], indent=4) + "\n"
            ).encode(),
        }

    def _prototype(self) -> dict[str, Any]:
        operator = self.operator

        def tensors(names: Sequence[str], forms: Sequence[Sequence[DType]]) -> list[dict[str, Any]]:
            return [
                {
                    "name": name,
                    "param_type": "required",
                    "format": ["ND"] * len(forms),
                    "type": [ASCEND_TYPES[form[number]].word for form in forms],
                }
                for number, name in enumerate(names)
            ]

        forms = self.type_combinations
        return {
            "op": operator.name,
            "language": "cpp",
            "input_desc": tensors([port.name for port in operator.inputs], [form[0] for form in forms]),
            "output_desc": tensors([port.name for port in operator.outputs], [form[1] for form in forms]),
            "attr": list(map(_described, operator.declared_attributes)),
        }

    @property
    def type_combinations(self) -> list[tuple[tuple[DType, ...], tuple[DType, ...]]]:
        return list(dict.fromkeys((form.inputs, form.outputs) for form in self.operator.forms))


def _described(attribute: Attribute) -> dict[str, Any]:
    required = {"name": attribute.name, "param_type": "required", "type": attribute.kind.lower()}
    optional = required | {"param_type": "optional", "default_value": attribute.default}
    return required if attribute.is_required else optional


def implement(operators: Sequence[tuple[Operator, Sequence[FuncOp]]], soc: Soc) -> list[CoreImplementation]:
    """One error lists every kernel that the AI Core cannot run."""
    implementations, errors = [], []
    for operator, functions in operators:
        try:
            implementations.append(CoreImplementation(operator, functions, soc))
        except UnsupportedError as error:
            errors.append(error)
    if errors:
        raise combined(errors)
    return implementations


def files(
    implementations: Sequence[CoreImplementation], soc: Soc, vendor: str, *, has_caller: bool
) -> dict[str, bytes]:
    values = {"soc": soc, "vendor": vendor, "implementations": implementations, "has_caller": has_caller}
    found = {name: render(name, **values) for name in (*_BUILD_FILES, "README.md")}
    found |= {f"{folder}/{name}": header(name) for folder, names in _HEADERS.items() for name in names}
    found |= {f"op_host/{name}": data for name, data in support_headers().items()}
    for implementation in implementations:
        found |= implementation.files()
    return found
