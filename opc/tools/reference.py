"""The op reference, written from the definitions."""

from __future__ import annotations

from collections import defaultdict

from opc.api.backends import TARGETS
from opc.dialect.arguments import TENSORS
from opc.dialect.attributes import spell
from opc.dialect.definition import REQUIRED, Field, Op, definitions
from opc.dialect.ops.elementwise import Elementwise
from opc.dialect.value import Value

_FAMILIES = {
    "broadcast": "Broadcasting",
    "reshape": "Reshaping",
    "slicing": "Slicing",
    "joining": "Joining and padding",
    "indexing": "Indexing",
    "creation": "Creation",
    "elementwise": "Elementwise primitives",
    "comparison": "Comparison and logic",
    "arithmetic": "Elementwise composites",
    "reduction": "Reductions",
    "contraction": "Contractions",
    "windowed": "Convolution and pooling",
}


def _parameter(field: Field) -> str:
    if field.default is REQUIRED:
        return "*" * (field.kind is TENSORS) + field.name
    return (
        f"{field.name}={spell(field.default.literal if isinstance(field.default, Value) else field.default)}"
    )


def usage(op: type[Op]) -> str:
    return f"{op.name}({', '.join(map(_parameter, op.fields()))})"


def summary(op: type[Op]) -> str:
    text = " ".join((op.__doc__ or "").split())
    if issubclass(op, Elementwise) and op.domain.description != "any type":
        text += f" Takes {op.domain.description}."
    aliases = vars(op).get("aliases")
    return f"{text} Also called {', '.join(f'`{name}`' for name in aliases)}." if aliases else text


def kind(op: type[Op]) -> str:
    return "primitive" if op.is_primitive else "guard" if op.has_effect else "composite"


def _by_family() -> dict[str, list[type[Op]]]:
    families: dict[str, list[type[Op]]] = defaultdict(list, {title: [] for title in _FAMILIES.values()})
    for op in sorted(set(definitions().values()), key=lambda op: op.name):
        package, _, module = op.__module__.rpartition(".")
        families[
            _FAMILIES.get(module, module.capitalize())
            if package == "opc.dialect.ops"
            else "Defined outside opc"
        ].append(op)
    return families


def details(op: type[Op]) -> str:
    arguments = (f"  {field.name}: {field.kind.description}" for field in op.fields())
    return "\n".join(
        [usage(op), "", summary(op), "", *arguments, "", f"A {kind(op)}. Targets: {', '.join(TARGETS)}."]
    )


def listing() -> str:
    lines = []
    for family, ops in _by_family().items():
        lines += [family, *(f"  {usage(op)}" for op in ops), ""]
    return "\n".join(
        [*lines, f"Every op runs on the targets {' and '.join(TARGETS)}. `opc ops NAME` describes one."]
    )


def markdown() -> str:
    lines = [
        "# Ops",
        "",
        "`opc ops --markdown` writes this page from the definitions. Every op runs on "
        + " and ".join(f"`{target}`" for target in TARGETS)
        + ".",
        "",
        "A number may stand for a tensor, and a tensor for a list of sizes or axes or for one entry of it.",
        "Elementwise ops broadcast and promote as NumPy does. [Shapes](shapes.md) compares the conventions.",
    ]
    for family, ops in _by_family().items():
        if family != "Defined outside opc":
            rows = (
                f"| `{usage(op)}` | {kind(op)} | {summary(op).replace('|', chr(92) + '|')} |" for op in ops
            )
            lines += ["", f"## {family}", "", "| Op | Kind | Meaning |", "|---|---|---|", *rows]
    return "\n".join(lines)
