"""The dialects and the passes for `xdsl-opt`. Every xDSL tool loads this, so the imports wait."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from xdsl.universe import Universe

if TYPE_CHECKING:
    from xdsl.ir import Dialect
    from xdsl.passes import ModulePass

PASS_NAMES = """
    opc-inline opc-infer-shapes opc-canonicalize-dims opc-unify-dims opc-simplify opc-decompose opc-cse
    opc-dce opc-split-reductions opc-block-columns opc-fuse opc-lower opc-tile-products opc-lower-for-cpu
    opc-plan-memory opc-hoist-reciprocals opc-vectorize opc-cache-rows opc-prefetch opc-parallelize
    opc-differentiate
"""


def _dialect() -> Dialect:
    from opc.dialect.context import opc_dialect
    from opc.frontends.mapping import deferred  # noqa: F401  (defining the op registers it)

    return opc_dialect()


def _tile_dialect() -> Dialect:
    from opc.targets.ascendc.dialect import TILE

    return TILE


def _pass(name: str) -> type[ModulePass]:
    from opc.api.pipeline import passes_by_name

    return type(passes_by_name()[name])


UNIVERSE = Universe(
    all_dialects={"opc": _dialect, "tile": _tile_dialect},
    all_passes={name: partial(_pass, name) for name in PASS_NAMES.split()},
)
