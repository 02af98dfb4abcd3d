"""Merging the kernels of an operator into phases: passes over memory that the cores finish together.

A value is a pure function of its indices, so one kernel's load can always be replaced by what another stores
there. The rules here only decide where that saves traffic and costs neither work nor parallelism.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from opc.dialect import loop as ir
from opc.lowering.nodes import Nodes, ScalarNode
from opc.passes.indices import indices_in, loops_of
from opc.shapes import dims, logic
from opc.shapes.dims import Index, Size
from opc.shapes.dtypes import DType
from opc.shapes.types import flat_index
from opc.targets.operators.addresses import by_stride, start_of, stride_of
from opc.targets.operators.computation import (
    Computation,
    Stores,
    bound_in,
    loops_in,
    of_kind,
    outer_folds,
    reachable,
    shared_indices,
)

MAX_PHASES = 16
_MAX_NODES, _MAX_LOADS, _MAX_PARTS = 256, 16, 4
_SHORT_PART = 16
Roots = tuple[ScalarNode, ...]


class OnCube:
    """The kind of the one node that a phase on the Cube stores. `cube/` makes and reads its arguments."""


@dataclass(frozen=True)
class Phase:
    """The cores share the `walked` indices, and each loops over the others. If it `sums_cores`, some stores
    are of sums over the walked index. `order` is that of the indices in a tile, if addresses do not say.
    If it `stops_short`, the last tile along an axis does not move back."""

    stores: Roots
    walked: frozenset[Index]
    kernels: tuple[ir.KernelOp, ...]
    sums_cores: bool = False
    order: tuple[Index, ...] = ()
    stops_short: bool = False

    @property
    def written(self) -> set[int]:
        return {store.detail for store in self.stores}

    @property
    def routine(self) -> ScalarNode | None:
        """The call that is all that it does, if it is one."""
        return next((s.args[0] for s in self.stores if s.args[0].kind is ir.RoutineOp), None)

    @property
    def is_on_cube(self) -> bool:
        return any(store.args[0].kind is OnCube for store in self.stores)

    @property
    def has_few_shares(self) -> bool:
        """Whether merging has left the cores less to share than its kernels had."""
        return self.sums_cores or (
            len(self.kernels) > 1 and bool(loops_in(self.stores) - self.walked - bound_in(self.stores))
        )


def _single(stores: Roots, kernels: tuple[ir.KernelOp, ...]) -> Phase:
    return Phase(stores, shared_indices(stores), kernels)


def _unrolled(nodes: Nodes, stores: Roots) -> Roots:
    """A loop over equal parts of a concat, as one over a part that writes all and shares their loads."""
    every = reachable(stores)
    if any(node.kind is ir.FoldOp for node in every):
        return stores
    tests = {a for node in every for size in node.sizes for a in dims.applications(size)}
    for loop in sorted(loops_in(stores), key=lambda index: index.key):
        own = [a.dim for a in tests if a.function is logic.AT_LEAST and indices_in(a.args) == {loop}]
        for count in range(2, _MAX_PARTS + 1) if own else ():
            part = dims.exact_quotient(loop.extent, count)
            if part is None or dims.nonnegative(_SHORT_PART - 1 - part):
                continue
            (index,) = nodes.pool.over((part,), loops_in(stores))
            places = [{loop: index + part * k} for k in range(count)]
            if all(isinstance(dims.substitute(test, place), int) for test in own for place in places):
                return tuple(dict.fromkeys(s for place in places for s in nodes.substitute(stores, place)))
    return stores


def _accesses(stores: Roots) -> list[ScalarNode]:
    """Those whose addresses the loops alone decide."""
    every = reachable(stores)
    return [node for node in every if node.kind is ir.StoreOp or (node.kind is ir.LoadOp and not node.args)]


def _parts(at: Size, stride: Size | None, extent: Size) -> tuple[Size, ...]:
    """The extents of the indices with which `at` covers what one loop of this stride and extent does."""
    found: tuple[Size, ...] = ()
    for index in reversed(by_stride(at)):
        covered = dims.product(found)
        if stride is not None and covered != extent and stride_of(at, index) == stride * covered:
            found = (index.extent, *found)
    return found if dims.product(found) == extent else ()


def _split_like(nodes: Nodes, stores: Roots, others: Roots) -> Roots:
    """With each loop split into those by which `others` run through the same elements."""
    for own in _accesses(stores):
        for other in (other for other in _accesses(others) if other.detail == own.detail):
            for loop in (index for index in by_stride(own.sizes[0]) if index in loops_in(stores)):
                extents = _parts(other.sizes[0], stride_of(own.sizes[0], loop), loop.extent)
                if len(extents) > 1:
                    place = flat_index(nodes.pool.over(extents, loops_in(stores)), extents)
                    return _split_like(nodes, nodes.substitute(stores, {loop: place}), others)
    return stores


def _solved(store: ScalarNode, at: Size) -> dict[Index, Size] | None:
    """The values of its indices at which a store writes to `at`."""
    (address,), values = store.sizes, {}
    rest = at - start_of(address)
    for index in by_stride(address):
        if (stride := stride_of(address, index)) is None:
            return None
        values[index] = value = rest // stride
        rest -= value * stride
    is_plain = not any(indices_in(a.args) for value in values.values() for a in dims.applications(value))
    are_within = all(dims.nonnegative(v) and dims.nonnegative(i.extent - 1 - v) for i, v in values.items())
    return values if rest == 0 and is_plain and are_within and store.free <= values.keys() else None


def _inlined(nodes: Nodes, stores: Roots, sources: Roots) -> tuple[Roots, list[ScalarNode]] | None:
    """`stores` with no load of what the `sources` write, and the values that took the loads' places."""
    values: dict[ScalarNode, ScalarNode] = {}
    for load in of_kind(ir.LoadOp, stores):
        writers = [source for source in sources if source.detail == load.detail]
        for source in writers if load.sizes[1] == 1 and not load.args else ():
            if (place := _solved(source, load.sizes[0])) is not None:
                (values[load],) = nodes.substitute(source.args, place)
        if writers and load not in values:
            return None
    return nodes.replace(stores, values), list(values.values())


def with_inlined(nodes: Nodes, stores: Roots, sources: Roots) -> Roots | None:
    """`stores` with what the `sources` write in the place of its loads, if the addresses allow that."""
    own = _split_like(nodes, stores, sources)
    result = _inlined(nodes, own, _split_like(nodes, sources, own))
    return result[0] if result else None


def _is_rowwise(store: ScalarNode, walked: frozenset[Index]) -> bool:
    return walked <= store.free and all(fold.free == walked for fold in outer_folds([store]))


def _sums_cores(store: ScalarNode, walked: frozenset[Index], reduced: Collection[Index]) -> bool:
    """Whether it has sums over the one walked index, of what the other stores go through anyway."""
    folds = outer_folds([store])
    return (
        len(walked) == 1
        and len(store.free) <= 1
        and store.free.isdisjoint(walked)
        and all(index in reduced for index in store.free)
        and bool(folds)
        and all(
            (frozenset(fold.binds), fold.free, fold.detail, fold.dtype)
            == (walked, store.free, "sum", DType.f32)
            and all(inner.free == walked for inner in of_kind(ir.FoldOp, fold.args))
            for fold in folds
        )
    )


def _arranged(phase: Phase, inlined: Sequence[ScalarNode], is_bold: bool) -> Phase | None:
    stores, folds = phase.stores, outer_folds(phase.stores)
    if not folds:
        walked = frozenset.intersection(*(store.free for store in stores))
        loads = [set(of_kind(ir.LoadOp, [store])) for store in stores]
        share_loads = all(any(own & other for other in loads if other is not own) for own in loads)
        is_good = walked == loops_in(stores) or (is_bold and walked and share_loads)
        return replace(phase, walked=walked) if is_good else None
    for walked in dict.fromkeys(fold.free for fold in folds):
        rows = [store for store in stores if _is_rowwise(store, walked)]
        reduced, others = bound_in(rows) - walked, [store for store in stores if store not in rows]
        if (
            loops_in(rows) - walked <= reduced
            and all(fold.free == walked for fold in outer_folds(inlined))
            and all(is_bold and _sums_cores(store, walked, reduced) for store in others)
        ):
            return replace(phase, walked=walked, sums_cores=bool(others))
    return None


def _merged(nodes: Nodes, phase: Phase, later: Stores, live: Collection[int], is_bold: bool) -> Phase | None:
    """`live` are the buffers that must still be written."""
    if phase.routine or of_kind(ir.RoutineOp, later.roots):
        return None
    if phase.is_on_cube or of_kind(OnCube, later.roots):
        return None
    own = _split_like(nodes, later.roots, phase.stores)
    earlier = _split_like(nodes, phase.stores, own)
    if (result := _inlined(nodes, own, earlier)) is None:
        return None
    (own, inlined), kept = result, tuple(store for store in earlier if store.detail in live)
    stores, kernels = (*kept, *own), (*phase.kernels, later.kernel)
    every, before = reachable(stores), len(reachable(phase.stores)) + len(reachable(later.roots))
    if len(every) > min(_MAX_NODES, before * 5 // 4) or len(of_kind(ir.LoadOp, stores)) > _MAX_LOADS:
        return None
    if not kept and not outer_folds(inlined):
        return _single(stores, kernels)
    return _arranged(Phase(stores, frozenset(), kernels), inlined, is_bold)


def reads(stores: Roots) -> set[int]:
    return {load.detail for load in of_kind(ir.LoadOp, stores)}


def _places(phases: Sequence[Phase], stores: Roots) -> Iterator[int]:
    """The phases that a kernel could join: from the last back to one that it reads from or overwrites."""
    for place in reversed(range(len(phases))):
        if any(store.detail in phases[place].written for store in stores):
            return
        yield place
        if phases[place].written & reads(stores):
            return


def phases_of(computation: Computation, kernels: Sequence[Stores], *, is_bold: bool) -> list[Phase]:
    """Bold merges save traffic, but may leave cores idle, or write rows that are too short for a SoC. It
    gives up beyond `MAX_PHASES`."""
    nodes, phases = computation.nodes, list[Phase]()
    kernels = [replace(k, roots=_unrolled(nodes, k.roots)) if is_bold else k for k in kernels if k.roots]
    outputs = {
        number for number, buffer in enumerate(computation.buffers) if buffer.role in ("output", "unused")
    }
    for number, kernel in enumerate(kernels):
        if len(phases) > MAX_PHASES:
            break
        live = outputs.union(*(reads(later.roots) for later in kernels[number + 1 :]))
        for place in _places(phases, kernel.roots):
            needed = live.union(*(reads(later.stores) for later in phases[place + 1 :]))
            if merged := _merged(nodes, phases[place], kernel, needed, is_bold):
                phases[place] = merged
                break
        else:
            phases.append(_single(kernel.roots, (kernel.kernel,)))
    return phases or [Phase((), frozenset(), tuple(computation.kernels))]


def spread(computation: Computation, phase: Phase) -> Phase:
    """The phase of a core as one of any rank."""
    nodes, ranks = computation.nodes, computation.operator.ranks
    assert ranks is not None
    stores = ranks.spread(nodes, phase.stores, computation.strided)
    return replace(_single(stores, phase.kernels), order=loops_of(nodes.pool.over(ranks.extents())))
