"""The rules of the toolkit's build, installer and callers. A kernel that breaks one still runs here."""

from __future__ import annotations

import re
from collections.abc import Iterator

from opc.errors import Diagnostic, Location
from opc.targets.ascendc.checker.definition import Definition
from opc.targets.ascendc.checker.sources import HOST, Sources
from opc.targets.operators.toolkit import built_in_warning, is_built_in, rejected_names, survives_printing

_AFTER_CXX11 = re.compile(
    r"\bif\s+constexpr\b|\binline\s+constexpr\b|\bnamespace\s+\w+::|\bauto\s*&*\s*\[|\btemplate\s*<\s*auto\b"
    r"|\bauto\s+\w+\s*\([^(){};]*\)\s*\{|[(,]\s*(const\s+)?auto\b[\s&]*\w+\s*[,)]"
    r"|\bstd::(optional|variant|string_view|make_unique|clamp|\w+_v\s*<|\w+_t\s*<)"
)
_CXX_COMMENT = re.compile(r"//.*|/\*[\s\S]*?\*/")
_CMAKE_COMMENT = re.compile(r"#.*")


def _warning(
    code: str, message: str, location: Location | None, hint: str, op: str | None = None
) -> Diagnostic:
    return Diagnostic(code, message, location, op, hint, "warning")


def _matches(sources: Sources, suffix: str, pattern: str) -> Iterator[tuple[re.Match[str], Location | None]]:
    for name in (name for name in sources.files if name.endswith(suffix)):
        text = _CMAKE_COMMENT.sub("", sources.files[name])
        for match in re.finditer(pattern, text):
            yield match, sources.location(name, text.count("\n", 0, match.start()) + 1)


def _needs_later_standard(sources: Sources) -> str | None:
    """The first host file with a construct that C++11 lacks."""
    names = (name for name in sources.seen_by(HOST) if name.startswith(f"{HOST}/"))
    return next((n for n in names if _AFTER_CXX11.search(_CXX_COMMENT.sub("", sources.files[n]))), None)


def project_findings(sources: Sources) -> Iterator[Diagnostic]:
    for call, place in _matches(sources, "CMakeLists.txt", r"\bnpu_op_code_gen\s*\([^)]*"):
        sets_standard = re.search(r"COMPILE_OPTIONS[\s\S]*(-std=\w+\+\+(1[47]|2\w)|\$\{)", call[0])
        if not sets_standard and (name := _needs_later_standard(sources)):
            message = f"npu_op_code_gen compiles the host files as C++11, and {name} needs a later standard"
            yield _warning("standard", message, place, "add COMPILE_OPTIONS -std=c++17 to the call")
    presets = _matches(sources, "CMakePresets.json", r'"vendor_name"\s*:\s*(\{[^}]*)?"customize"')
    calls = _matches(
        sources,
        "CMakeLists.txt",
        r'\b(set\s*\(\s*(vendor|package)_name\s|npu_op_package\s*\()\s*"?customize\b',
    )
    for _, place in (*presets, *calls):
        message = "installing this package removes all other operators of the default vendor, customize"
        yield _warning("vendor", message, place, "give it a vendor_name of its own")


def definition_findings(definition: Definition) -> Iterator[Diagnostic]:
    def warning(code: str, message: str, hint: str) -> Diagnostic:
        return _warning(code, message, definition.location, hint, definition.type)

    if is_built_in(definition.type, has_aclnn=True):
        yield built_in_warning(definition.type, definition.location)
    parts = definition.inputs, definition.outputs, definition.attributes
    for name in rejected_names(*([part.name for part in side] for side in parts)):
        yield warning("name", f"the toolkit's generated code has its own use for {name!r}", "rename it")
    for attribute in definition.attributes:
        if attribute.kind.endswith("float") and attribute.default is not None and not attribute.is_required:
            values = attribute.default if isinstance(attribute.default, list) else [attribute.default]
            if not all(map(survives_printing, values)):
                message = (
                    f"the toolkit prints the default of {attribute.name!r} into its code with 6 digits, "
                    f"which cannot spell {attribute.default}"
                )
                yield warning("default", message, "make the attribute REQUIRED")
    if dense := [parameter.name for parameter in definition.inputs if not parameter.takes_strides]:
        message = f"aclnn refuses a transposed or sliced tensor for {', '.join(map(repr, dense))}"
        yield warning("strides", message, "add .AutoContiguous() to each input")
