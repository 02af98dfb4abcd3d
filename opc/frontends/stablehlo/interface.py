"""The inputs and outputs of a JAX function. Its text lacks the unused arguments and the platforms' names."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from opc.errors import OpcError, UnsupportedError
from opc.shapes.dtypes import DType, as_dtype
from opc.shapes.types import UNKNOWN, TensorType

NEWEST_CALLING_CONVENTION = 10
_KEY = re.compile(r"\['([^']*)'\]|\[(\d+)\]")


@dataclass(frozen=True)
class JaxInterface:
    """`unused` has the name and the type of each argument that JAX dropped, by its position.

    `platform` is the index to run an export for several platforms with. `None` is what is not known.
    """

    unused: Mapping[int, tuple[str, TensorType]] = field(default_factory=dict)
    platform: int | None = None
    result_count: int | None = None


def dotted(path: str) -> str:
    """JAX's path to a leaf as `opc.trace` names it: `p['w'][0]` is `p.w.0`."""
    return _KEY.sub(lambda key: f".{key[1] or key[2] or ''}", path)


def result_name(path: str, position: int) -> str:
    """A result has a name of its own if its path has a key or a field."""
    first, dot, rest = dotted(path.removeprefix("result")).removeprefix(".").partition(".")
    if all(part.isdigit() or not part for part in (first, *rest.split("."))):
        return f"out{position}"
    return f"{'out' * first.isdigit()}{first}{dot}{rest}"


def _type(aval: Any) -> TensorType:
    if aval.dtype.name.startswith("key<"):
        # A random key goes in as its `jax.random.key_data`, as one that is used does.
        return TensorType(DType.u32, (*aval.shape, aval.dtype.itemsize // 4))
    try:
        return TensorType(as_dtype(aval.dtype.name), tuple(aval.shape))
    except OpcError:
        return UNKNOWN


def of_exported(exported: Any) -> JaxInterface:
    if (version := exported.calling_convention_version) > NEWEST_CALLING_CONVENTION:
        message = (
            f"the export has calling convention {version}, and opc reads up to {NEWEST_CALLING_CONVENTION}"
        )
        raise UnsupportedError(message, code="version", hint="update opc")
    kept, platforms = exported.module_kept_var_idx, exported.platforms
    unused = {k: (f"arg{k}", _type(aval)) for k, aval in enumerate(exported.in_avals) if k not in kept}
    return JaxInterface(
        unused, platforms.index("cpu") if "cpu" in platforms else 0, exported.out_tree.num_leaves
    )


def of_lowered(lowered: Any) -> JaxInterface:
    # JAX has no public way to ask which arguments it has kept.
    facts = lowered._lowering.compile_args
    kept, arguments = facts["kept_var_idx"], facts["all_args_info"]
    names = dict(enumerate(arguments.debug_info.arg_names or ()))
    unused = {
        k: (dotted(names.get(k) or f"arg{k}"), _type(aval))
        for k, aval in enumerate(arguments.in_avals)
        if k not in kept
    }
    return JaxInterface(unused, 0, lowered.out_tree.num_leaves)
