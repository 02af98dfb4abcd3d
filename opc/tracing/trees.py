"""Arrays nested in tuples, lists and dicts. `optree` would take 15 ms to import, and is no faster."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np


def map_tree(tree: Any, function: Callable[[str, Any], Any], path: str = "") -> Any:
    """Tuples, lists and dicts with `function` applied to each leaf and its dotted path."""
    if isinstance(tree, dict):
        return {
            key: map_tree(item, function, f"{path}.{key}" if path else str(key)) for key, item in tree.items()
        }
    if isinstance(tree, tuple | list):
        items = (
            map_tree(item, function, f"{path or 'out'}{'.' * bool(path)}{k}") for k, item in enumerate(tree)
        )
        return tree._make(items) if hasattr(tree, "_make") else type(tree)(items)
    return function(path or "out0", tree)


def leaves(tree: Any, path: str = "") -> dict[str, Any]:
    found: dict[str, Any] = {}
    map_tree(tree, found.__setitem__, path)
    return found


def is_array(leaf: Any) -> bool:
    """Whether it is an array with data, of any library."""
    return isinstance(leaf, np.ndarray | np.generic) or hasattr(leaf, "__dlpack__")
