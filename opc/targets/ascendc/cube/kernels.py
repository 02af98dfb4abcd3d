"""Dividing an operator's kernels between the Cube and the vector cores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from opc.targets.ascendc.cube.attention import without_attention
from opc.targets.ascendc.cube.products import without_product
from opc.targets.ascendc.cube.staging import Stager
from opc.targets.ascendc.phases import OnCube, reads
from opc.targets.operators.computation import Computation, Stores, of_kind, outer_folds


def with_cube_kernels(computation: Computation, kernels: Sequence[Stores]) -> list[Stores]:
    """Each product that favours the Cube is a kernel of its own. New buffers join the computation."""
    stager = Stager(computation)
    for number, kernel in enumerate(kernels):
        stager.current = kernel.kernel
        if (roots := without_attention(stager, kernel.roots, kernels[:number])) is None:
            roots = kernel.roots
        for fold in outer_folds(roots):
            roots = without_product(stager, roots, fold)
        stager.kernels.append(replace(kernel, roots=roots))
    if not any(of_kind(OnCube, kernel.roots) for kernel in stager.kernels):
        return list(kernels)
    # Nothing may be left to read a factor in its wide type, or the scores of an attention.
    live = {number for number, buffer in enumerate(computation.buffers) if buffer.role != "workspace"}
    found: list[Stores] = []
    for kernel in reversed(stager.kernels):
        if any(store.detail in live for store in kernel.roots):
            values = {store.args for store in kernel.roots if store.detail in live}
            found.insert(0, replace(kernel, roots=tuple(s for s in kernel.roots if s.args in values)))
            live |= reads(found[0].roots)
    return found
