"""Naming the microkernels in C++. With linked support code, each is compiled once for all models."""

from __future__ import annotations

from collections.abc import Collection, Iterable

_PANELS = {
    **dict.fromkeys(("floats::product", "floats::direct_product", "winograd::product"), "Adjacent"),
    "floats::strided_product": "Strided",
    **dict.fromkeys(("floats::tabled_product", "narrow::halves", "narrow::codes"), "Tabled"),
}
"""The microkernels that share the tiles of `floats::panel`, by the kind of its depth."""


def with_panels(instances: Iterable[str]) -> list[str]:
    """Each after the panel that it calls."""
    found = []
    for instance in instances:
        function, parameters = instance.removesuffix(">").split("<", 1)
        if depth := _PANELS.get(function):
            *others, lanes, vectors = parameters.split(", ")
            dtype = others[0] if function.startswith("floats") else "f32"
            found.append(f"floats::panel<vec<{dtype}, {lanes}>, {vectors}, floats::{depth}>")
        found.append(instance)
    return list(dict.fromkeys(found))


def declarations(instances: list[str], defined: Collection[str] = ()) -> str:
    """Their headers. Where they are linked, all but the `defined` ones are only declared."""
    headers = dict.fromkeys(f'#include "opc/microkernels/{name.partition("::")[0]}.h"' for name in instances)
    declared = (f"{'extern ' * (name not in defined)}template decltype({name}) {name};" for name in instances)
    lines = [*headers, "#ifdef OPC_LINKS_SUPPORT", "namespace opc {", *declared, "}", "#endif\n"]
    return "\n".join(lines) if instances else ""
