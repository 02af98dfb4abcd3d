"""An operator's kernel, with what the toolkit generates around it for each variant."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from opc.caching import cached_property
from opc.errors import Location, OpcError, VerifyError
from opc.shapes.dtypes import TYPE_CODES, DType
from opc.targets.ascendc.checker.build import build_kernel
from opc.targets.ascendc.checker.definition import DTYPES, UNDEFINED_TYPE, Definition
from opc.targets.ascendc.checker.runner import Record
from opc.targets.ascendc.checker.sources import KERNEL, Entry, Sources

_ARCHITECTURES = {"ascend910b": (220, 2201), "ascend310p": (200, 2002)}
_FLOAT_TYPES = {DType.f16: "half", DType.bf16: "bfloat16_t", DType.f32: "float", DType.f64: "double"}
_API_STRUCTS = ("PadTiling", "UnPadTiling")


def device_macros(soc: str, texts: Iterable[str]) -> dict[str, object]:
    macros: dict[str, object] = dict(zip(("__CCE_AICORE__", "__NPU_ARCH__"), _ARCHITECTURES[soc]))
    # Where only vector cores run, `g_coreType` can stay the constant that it is on a device.
    if any(re.search(r"KERNEL_TYPE_(MIX_)?AIC_|__cube__|__mix__", text) for text in texts):
        macros["CHECKER_HAS_CUBE"] = 1
    return macros


class KernelBuilds:
    """`structs` and `keys` are all the tiling classes and template keys that the host files register."""

    def __init__(
        self, sources: Sources, definition: Definition, soc: str, structs: list[Record], keys: list[Record]
    ) -> None:
        self.sources, self.definition, self.soc = sources, definition, soc
        self._structs = _declare_tiling(definition.type, structs)
        self._keys = [key for key in keys if key["op"] == definition.type] or keys
        self._libraries: dict[object, Path] = {}

    @cached_property
    def entry(self) -> Entry:
        definition = self.definition
        usual = f"{KERNEL}/{definition.kernel_file}.cpp"
        units = sorted(self.sources.units(KERNEL), key=lambda name: name != usual)
        if found := self.sources.find_kernel(definition.entry, units):
            return found
        if units[0] == usual:
            return Entry(usual, 1, is_template=False)
        raise VerifyError(
            f"no file in {KERNEL} defines the kernel {definition.entry}",
            code="project",
            location=definition.location,
            hint="the kernel's name is the operator's type in snake case",
        )

    @cached_property
    def location(self) -> Location | None:
        return self.sources.location(self.entry.file, self.entry.line, word=self.definition.entry)

    def library(self, dtypes: Sequence[DType | None], key: int | None) -> Path:
        """For these types of the inputs and outputs. A kernel that is a template needs the tiling key."""
        variant = (*dtypes, key)
        if variant not in self._libraries or not self._libraries[variant].exists():
            try:
                self._libraries[variant] = build_kernel(
                    self.sources, self._launcher(key), self._macros(dtypes)
                )
            except OpcError as error:
                raise error.at(self.location, self.definition.type) from None
        return self._libraries[variant]

    def _launcher(self, key: int | None) -> str:
        call = self.definition.entry
        if key is not None:
            if not self._keys:
                message = "the kernel is a template, and no host file includes its ASCENDC_TPL_ARGS_DECL"
                raise VerifyError(message, code="tiling-key")
            call = f"checker::accept_tiling_key(), {call}<{_template_arguments(self._keys[0], key)}>"
        # The workspace and the tiling data follow the tensors.
        count = len(self.definition.inputs) + len(self.definition.outputs) + 2
        arguments = ", ".join(f"arguments[{index}]" for index in range(count))
        return (
            f'#include "checker/pad_tiling.h"\n{self._structs}#include "{self.entry.file}"\n'
            f'extern "C" void checker_launch(uint8_t** arguments) {{ {call}({arguments}); }}\n'
        )

    def _macros(self, dtypes: Sequence[DType | None]) -> dict[str, object]:
        text = "".join(self.sources.seen_by(KERNEL).values())
        macros = device_macros(self.soc, [text])
        if "<<<" in text:
            # Such a file keeps its launch syntax, which is not C++, from the toolkit's own CPU mode.
            macros |= {"ASCENDC_CPU_DEBUG": 1, "__CCE_KT_TEST__": 1}
        for parameter, dtype in zip((*self.definition.inputs, *self.definition.outputs), dtypes):
            name = parameter.name.upper()
            # A kernel that names none of these is built once for all its variants.
            if dtype and re.search(rf"(DTYPE|FORMAT)_({re.escape(name)}\b|\s*##)", text):
                macros[f"DTYPE_{name}"] = _device_type(dtype)
                macros[f"ORIG_DTYPE_{name}"] = TYPE_CODES[dtype]
                macros[f"FORMAT_{name}"] = "FORMAT_ND"
        return macros


def _device_type(dtype: DType) -> str:
    return "bool" if dtype.is_bool else _FLOAT_TYPES.get(dtype, f"{dtype.value}_t")


def _declare_tiling(op: str, registered: Sequence[Record]) -> str:
    """The kernel's structs for the host's classes of the older tiling macros."""
    structs: dict[str, str] = {}

    def declare(struct: Record) -> str:
        name = str(struct["name"])
        if name in _API_STRUCTS:
            return f"AscendC::tiling::{name}"
        fields = ""
        for field in struct["fields"]:
            type = field["type"] if isinstance(field["type"], str) else declare(field["type"])
            fields += f" {type} {field['name']}" + (f"[{field['count']}];" if field["count"] else ";")
        structs[name] = f"struct alignas(8) {name} {{{fields} }};\n"
        return name

    # `Op_1` is the class for the tiling key 1.
    names = {r["op"]: declare(r["struct"]) for r in registered if re.fullmatch(rf"{op}(_\d+)?", r["op"])}
    return "".join(structs.values()) + (f"using CheckerTilingData = {names[op]};\n" if op in names else "")


def _template_arguments(declaration: Record, key: int) -> str:
    """What `key` puts between the angle brackets, if a selection allows it."""
    values: dict[str, int] = {}
    spelled, rest = [], key
    for field in declaration["fields"]:
        rest, value = divmod(rest, 1 << field["bits"])
        if field["kind"] == "uint":
            value = field["values"][value] if value < len(field["values"]) else -1
        values[field["name"]] = value
        is_type = field["kind"] == "type" and value in DTYPES
        spelled.append(_device_type(DTYPES[value]) if is_type else str(value))

    def allows(field: Record) -> bool:
        follows_a_tensor = field["kind"] == "type" and UNDEFINED_TYPE in field["values"]
        return follows_a_tensor or field["name"] not in values or values[field["name"]] in field["values"]

    selections = declaration["selections"] or [declaration["fields"]]
    if rest or not any(all(map(allows, selection)) for selection in selections):
        message = f"the tiling function chose the key {key}, which no ASCENDC_TPL_ARGS_SEL lists"
        raise VerifyError(message, code="tiling-key")
    return ", ".join(spelled)
