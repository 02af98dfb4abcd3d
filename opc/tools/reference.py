"""The op reference, written from the definitions."""

from __future__ import annotations

from collections import defaultdict

from opc.dialect.arguments import TENSORS
from opc.dialect.attributes import spell
from opc.dialect.definition import REQUIRED, Field, Op, definitions
from opc.dialect.ops.elementwise import Elementwise
from opc.dialect.value import Value
from opc.frontends.mapping import deferred  # noqa: F401  (defining the op registers it)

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
    "special": "Special functions",
    "reduction": "Reductions",
    "contraction": "Contractions",
    "windowed": "Convolution and pooling",
    "updating": "Updates in place",
    "selecting": "Sizes that depend on data",
    "counting": "Sizes that depend on data",
    "suppression": "Sizes that depend on data",
    "symbols": "Sizes that depend on data",
    "recurrent": "Branches and loops",
    "control": "Branches and loops",
    "random": "Random numbers",
    "lasting": "State and donation",
    "assertions": "Assertions",
    "cast_like": "Casts and deferred calls",
    "deferred": "Casts and deferred calls",
}
_OUTSIDE = "Defined outside opc"
_TARGETS = (
    "The targets `cpp`, `interp` and `aicpu` run every op. `ascendc` refuses scans, sorts, indices that are "
    "data and some element types, unless `--fallback aicpu` is given."
)


def _parameter(field: Field) -> str:
    if field.default is REQUIRED:
        return "*" * (field.kind is TENSORS) + field.name
    default = field.default.literal if isinstance(field.default, Value) else field.default
    return f"{field.name}={spell(default)}"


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
        is_own = package in ("opc.dialect.ops", "opc.frontends.mapping")
        families[_FAMILIES.get(module, module.capitalize()) if is_own else _OUTSIDE].append(op)
    return families


def details(op: type[Op]) -> str:
    arguments = (f"  {field.name}: {field.kind.description}" for field in op.fields())
    return "\n".join([usage(op), "", summary(op), "", *arguments, "", f"A {kind(op)}.", _TARGETS])


def listing() -> str:
    lines = []
    for family, ops in _by_family().items():
        lines += [family, *(f"  {usage(op)}" for op in ops), ""]
    return "\n".join([*lines, _TARGETS, "`opc ops NAME` describes one op."])


def _row(op: type[Op]) -> str:
    meaning = summary(op).replace("|", r"\|")
    return f"| `{usage(op)}` | {kind(op)} | {meaning} |"


def markdown() -> str:
    lines = [
        "# Ops",
        "",
        "`opc ops --markdown` writes this page from the definitions.",
        "",
        f"{_TARGETS} [Ascend C](ascend.md#what-the-ai-core-runs) has the list.",
        "",
        "A number may stand for a tensor, and a tensor for a list of sizes or axes or for one entry of it.",
        "Elementwise ops broadcast and promote as NumPy does.",
        "[Converters](converters.md#conventions) compares the conventions.",
    ]
    for family, ops in _by_family().items():
        if family != _OUTSIDE:
            lines += ["", f"## {family}", "", "| Op | Kind | Meaning |", "|---|---|---|", *map(_row, ops)]
    return "\n".join(lines)
