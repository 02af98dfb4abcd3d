"""Names for a model's inputs and outputs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import count


def distinct(names: Sequence[str], reserved: Iterable[str] = ()) -> list[str]:
    """`names`, with a number after each repeat, as in `a` and `a_1`. No repeat gets a `reserved` name."""
    taken, found = {*names, *reserved}, dict[str, None]()
    for name in names:
        if name in found:
            name = next(numbered for k in count(1) if (numbered := f"{name}_{k}") not in taken)
            taken.add(name)
        found[name] = None
    return list(found)
