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
    opc-dce opc-split-reductions opc-block-columns opc-share-reductions opc-fuse opc-merge-fusions
    opc-merge-for-cpu opc-lower opc-tile-products opc-lower-for-cpu opc-narrow-intermediates
    opc-outline-kernels opc-plan-memory opc-hoist-reciprocals opc-vectorize opc-cache-rows opc-prefetch
    opc-parallelize opc-choose-tails opc-choose-accesses opc-place-scratch opc-differentiate
    opc-encode-types opc-store-state opc-forget-updates opc-decompose-for-cpu opc-choose-layouts opc-quantise
    opc-decompose-for-core opc-select-branches opc-fuse-by-unit opc-pack-for-cube opc-multiply-bytes
    tile-assign-slots tile-insert-barriers
"""


def _dialect(name: str) -> Dialect:
    from opc.api.passes import dialects

    return next(dialect for dialect in dialects() if dialect.name == name)


def _pass(name: str) -> type[ModulePass]:
    from opc.api.passes import passes_by_name

    return type(passes_by_name()[name])


UNIVERSE = Universe(
    all_dialects={name: partial(_dialect, name) for name in ("opc", "host", "cpu", "tile", "cube")},
    all_passes={name: partial(_pass, name) for name in PASS_NAMES.split()},
)
