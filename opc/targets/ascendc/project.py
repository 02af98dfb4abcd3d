"""The operator project, in the layout that `msopgen` writes."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp, StringAttr

from opc.caching import cached_property
from opc.dialect.function import FuncOp
from opc.shapes.dtypes import DType
from opc.targets import cxx
from opc.targets.ascendc.cube.dialect import cube_step
from opc.targets.ascendc.cube.printer import CubePrinter
from opc.targets.ascendc.device import KernelClass, uses_workspace
from opc.targets.ascendc.dialect import ScheduleOp
from opc.targets.ascendc.emitter import bytes_of
from opc.targets.ascendc.instructions import tail_field
from opc.targets.ascendc.plans import EstimateFunction, PlanStruct, SchedulePrinter, axis_names
from opc.targets.ascendc.socs import Soc, registered_forms
from opc.targets.ascendc.tiling import Keys, TilingKey
from opc.targets.operators import (
    ASCEND_TYPES,
    Attribute,
    Operator,
    Port,
    ShapeRule,
    Templates,
    support_headers,
)
from opc.targets.operators.names import operator_names

_HERE = Path(__file__).parent
_HEADERS = {
    "op_kernel": (
        "opc_layout.h",
        "opc_vector.h",
        "opc_arrange.h",
        "opc_reduce.h",
        "opc_copy.h",
        "opc_cores.h",
        "opc_routines.h",
    ),
    "op_host": ("opc_search.h", "opc_context.h"),
}
_CUBE_HEADERS = {
    "op_kernel": ("opc_product.h", "opc_cube.h", "opc_attention.h"),
    "op_host": ("opc_product_search.h",),
}
_STYLES = {
    "resident": "Whole rows fit a tile, so each is read and computed once.",
    "kept": "A row's inputs are read once and stay, while it is computed in chunks.",
    "merged": "The results are computed together, from inputs that are read once.",
    "streamed": "For any sizes. Each pass reads the tiles that it needs.",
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


@dataclass(frozen=True)
class PrintedPhase:
    """`name` is that of its class, and the stem of those of its plan and its estimate. `search` is how
    the tiling function offers it, and `unit` is `AIV` or `AIC` if only those cores run it."""

    name: str
    ports: list[str]
    search: str
    kernel: str
    plan: str
    estimate: str = ""
    unit: str = "AIV"


@dataclass(frozen=True)
class KeyEntry:
    """`between` has the bytes of each tensor that passes between its phases."""

    number: int
    description: str
    phases: list[PrintedPhase]
    between: list[str]
    synchronizes: bool


@dataclass(frozen=True)
class TypeGroup:
    """Forms that one template serves. The kernel is built for each form, and `condition` tells those."""

    forms: list[int]
    condition: str
    arguments: str
    limit: str
    entries: list[KeyEntry]


class CoreImplementation:
    """An operator on the AI Core. `functions[k]`, which holds kernels, computes its form `k`. `tiles` has the
    sizes that are set by hand, by the axes' names, and the number of `cores`."""

    def __init__(
        self, operator: Operator, functions: Sequence[FuncOp], socs: Sequence[Soc], tiles: Mapping[str, int]
    ) -> None:
        self.operator, self.socs, self.rule, self.tiles = operator, socs, ShapeRule(operator), tiles
        self.tiling_type = f"{operator.name}TilingData"
        found = Keys(operator, functions, socs)
        self.keys, self.attributes = found.keys, found.attributes
        self.tail_fields = {
            tail_field(field): element.attribute
            for field, element in self.attributes.items()
            if element.attribute.dtype is DType.f64
        }
        sources = (source for op in functions[0].block.ops for source in getattr(op, "sources", ()))
        named = [step.op.name for step in operator.ranks.steps] if operator.ranks else sources
        self.sources = ", ".join(dict.fromkeys(named)) or "a copy"
        self.schedules = [schedule for key in self.keys for schedule in key.schedules]
        self.axis_count = max(1, *(len(schedule.kinds) for schedule in self.schedules))
        self.phase_count = max(len(key.schedules) for key in self.keys)
        self.workspace_count = max(1, *(len(key.workspace) for key in self.keys))
        self._printed: dict[object, PrintedPhase] = {}

    @property
    def axes(self) -> list[str]:
        return list(dict.fromkeys(name for schedule in self.schedules for name in axis_names(schedule)))

    @property
    def uses_cube(self) -> bool:
        return any(map(cube_step, self.schedules))

    @property
    def is_mixed(self) -> bool:
        """Whether it needs both kinds of core, or Cube cores that wait for each other."""
        return self.uses_cube and any([p.unit for p in key.phases] != ["AIC"] for key in self.entries)

    @property
    def has_unusual_name(self) -> bool:
        """The vendor's tools differ on the snake case of a name with capitals in a row."""
        return operator_names(self.operator.name)[0] != self.operator.name

    @cached_property
    def by_form(self) -> dict[str, tuple[str, list[str]]]:
        """The fields of the tiling data that depend on the form alone: each one's type, and its values."""
        fields: dict[str, tuple[str, list[str]]] = {}
        for key in self.keys:
            own = {
                str(bytes_of(p)): ("int32_t", [str(t.itemsize) for t in p.dtypes])
                for p in key.generic.parameters
            }
            for name, numbers in key.generic.constants.items():
                own[name] = "float", [cxx.literal(number, DType.f32) for number in numbers]
            for name, (type, values) in own.items():
                column = fields.setdefault(name, (type, ["0"] * len(self.operator.forms)))[1]
                for form, value in zip(key.forms, values):
                    column[form] = value
        return fields

    @property
    def _fields(self) -> list[str]:
        return [
            *self.rule.fields.values(),
            *self.attributes,
            *self.tail_fields,
            *self.by_form,
            "whole_blocks",
        ]

    @cached_property
    def groups(self) -> list[TypeGroup]:
        keys: dict[tuple[int, ...], list[tuple[int, TilingKey]]] = {}
        for number, key in enumerate(self.keys):
            keys.setdefault(tuple(key.forms), []).append((number, key))
        return [self._group(own, is_only=len(keys) == 1) for own in keys.values()]

    @property
    def entries(self) -> list[KeyEntry]:
        return [entry for group in self.groups for entry in group.entries]

    @property
    def phases(self) -> list[PrintedPhase]:
        return list({phase.name: phase for entry in self.entries for phase in entry.phases}.values())

    def _group(self, keys: Sequence[tuple[int, TilingKey]], *, is_only: bool) -> TypeGroup:
        operator, first = self.operator, keys[0][1]
        ports, forms = (
            (*operator.inputs, *operator.outputs),
            [(*f.inputs, *f.outputs) for f in operator.forms],
        )
        # One port of each set that has the same type in all forms.
        telling = {column: k for k, column in reversed(list(enumerate(zip(*forms)))) if len(set(column)) > 1}
        tests = (
            " && ".join(
                f"ORIG_DTYPE_{ports[k].name.upper()} == {ASCEND_TYPES[forms[form][k]].enumerator}"
                for k in telling.values()
            )
            for form in first.forms
        )
        condition = " || ".join(dict.fromkeys(f"({test})" if "&&" in test else test or "1" for test in tests))
        types = ", ".join(f"DTYPE_{parameter.port.upper()}" for parameter in first.generic.parameters)
        printer = SchedulePrinter(first.schedules[0], self._fields, "")
        limits = dict.fromkeys(
            printer.size(limit) for _, key in keys for s in key.schedules for limit in s.limits
        )
        entries = [self._entry(number, key, "" if is_only else str(number)) for number, key in keys]
        return TypeGroup(
            first.forms,
            condition * (not is_only and any(key.generic.parameters for key in self.keys)),
            f"<{types}>" * bool(types),
            " && ".join(limits),
            entries,
        )

    def _entry(self, number: int, key: TilingKey, suffix: str) -> KeyEntry:
        names = {name: f"tiling.{field}" for name, field in self.rule.fields.items()}
        elements = dict(zip(key.generic.buffers, key.generic.elements))
        names |= {name: f"tiling.{name}" for name in self.by_form}
        between = [cxx.size(buffer.count * bytes_of(elements[buffer]), names) for buffer in key.workspace]
        description = _STYLES[key.title] + f" It has {len(key.schedules)} phases." * (len(key.schedules) > 1)
        types = "; ".join(str(self.operator.forms[form]) for form in key.forms)
        phases = [self._phase(key, place, suffix) for place in range(len(key.schedules))]
        synchronizes = any(map(uses_workspace, key.schedules))
        return KeyEntry(number, description + f" For {types}." * bool(suffix), phases, between, synchronizes)

    def _phase(self, key: TilingKey, place: int, suffix: str) -> PrintedPhase:
        """Keys share the phases in which they agree."""
        schedule, fields = key.schedules[place], self._fields
        addresses = {b.name: f"workspace_address + tiling.offsets[{k}]" for k, b in enumerate(key.workspace)}
        identity = tuple(key.forms), place, str(schedule), tuple(addresses)
        if identity in self._printed:
            return self._printed[identity]
        title = "Cube" if cube_step(schedule) else key.title.capitalize()
        name = f"Kernel{title}{suffix}" + f"Phase{place + 1}" * (len(key.schedules) > 1)
        name += f"Key{len(self._printed)}" * any(name == other.name for other in self._printed.values())
        plan, tiling, first_size = f"{name}Plan", self.tiling_type, place * self.axis_count
        sizes = [self.tiles.get(axis, 0) for axis in axis_names(schedule)]
        fixed = f"{{{', '.join(map(str, sizes))}}}" * any(sizes)
        if cube_step(schedule):
            cube = CubePrinter(schedule, fields, addresses)
            texts = cube.kernel(name, plan, tiling), cube.plan(plan, tiling, place, first_size)
            unit = "" if cube.attends else "AIC"
            self._printed[identity] = PrintedPhase(
                name, cube.ports, cube.search(plan, tiling, fixed), *texts, unit=unit
            )
        else:
            kernel = KernelClass(schedule, fields, addresses)
            self._printed[identity] = PrintedPhase(
                name,
                kernel.ports,
                f"chooser.phase<{plan}, Estimate{name}>({fixed})",
                kernel.print(name, plan, tiling, [parameter.name for parameter in key.generic.parameters]),
                PlanStruct(schedule, fields, "").print(plan, tiling, place, first_size),
                EstimateFunction(schedule, fields, "plan.").print(f"Estimate{name}", plan),
            )
        return self._printed[identity]

    def ir(self) -> ModuleOp:
        """The schedules of all phases, in the order of their tiling keys."""
        copies: list[ScheduleOp] = [schedule.clone() for schedule in self.schedules]
        return ModuleOp(copies, sym_name=StringAttr(self.operator.name))

    def files(self) -> dict[str, bytes]:
        snake, values = self.operator.snake, {"it": self, "op": self.operator, "rule": self.rule}
        return {
            f"op_host/{snake}.cpp": render("op_host/operator.cpp", **values),
            f"op_host/{self.rule.file}": self.rule.header.encode(),
            f"op_kernel/{snake}.cpp": render("op_kernel/operator.cpp", **values),
            f"op_kernel/{snake}_plan.h": render("op_kernel/plan.h", **values),
            f"op_kernel/{snake}_tiling.h": render("op_kernel/tiling.h", **values),
            f"{snake}{'_op' * (snake == 'manifest')}.json": (
                json.dumps([self._prototype()], indent=4) + "\n"
            ).encode(),
            **{f"op_host/{name}": data for name, data in support_headers(self.rule.support).items()},
        }

    def _prototype(self) -> dict[str, Any]:
        operator = self.operator

        def tensors(ports: Sequence[Port], forms: Sequence[Sequence[DType]]) -> list[dict[str, Any]]:
            return [
                {
                    "name": port.declared,
                    "param_type": "required" if port.fill is None else "optional",
                    "format": ["ND"] * len(forms),
                    "type": [ASCEND_TYPES[form[number]].word for form in forms],
                }
                for number, port in enumerate(ports)
            ]

        forms = self.type_combinations()
        return {
            "op": operator.name,
            "language": "cpp",
            "input_desc": tensors(operator.inputs, [form[0] for form in forms]),
            "output_desc": tensors(operator.outputs, [form[1] for form in forms]),
            "attr": list(map(_described, operator.declared_attributes)),
        }

    def type_combinations(self, soc: Soc | None = None) -> list[tuple[tuple[DType, ...], tuple[DType, ...]]]:
        """Those of one SoC, or of any."""
        forms = self.operator.forms
        own = [forms[k] for k in registered_forms(self.operator, soc, self.socs)] if soc else forms
        return list(dict.fromkeys((form.inputs, form.outputs) for form in own))


def _described(attribute: Attribute) -> dict[str, Any]:
    required = {"name": attribute.name, "param_type": "required", "type": attribute.word}
    optional = required | {"param_type": "optional", "default_value": attribute.default}
    return required if attribute.is_required else optional


def files(implementations: Sequence[CoreImplementation], vendor: str, *, has_cpu: bool) -> dict[str, bytes]:
    values: dict[str, Any] = {"socs": implementations[0].socs if implementations else (), "vendor": vendor}
    values |= {"implementations": implementations, "has_cpu": has_cpu}
    found = {name: render(name, **values) for name in (*_BUILD_FILES, "README.md")}
    for headers in (_HEADERS, _CUBE_HEADERS if any(each.uses_cube for each in implementations) else {}):
        found |= {f"{folder}/{name}": header(name) for folder, names in headers.items() for name in names}
    for implementation in implementations:
        found |= implementation.files()
    return found
