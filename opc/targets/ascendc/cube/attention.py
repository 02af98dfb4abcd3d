"""Finding `softmax(scale * q @ k + mask) @ v` across kernels, as one kernel with an online softmax.

It is found among scalar nodes, so it need not come from the op `attention`.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

from opc.dialect import loop as ir
from opc.lowering.nodes import Nodes, ScalarNode
from opc.shapes import dims
from opc.shapes.dims import Index
from opc.shapes.dtypes import DType
from opc.targets.ascendc.cube.costs import favours_cube
from opc.targets.ascendc.cube.factors import (
    MAX_LOOPS,
    Contraction,
    Loops,
    Matrix,
    StridedView,
    computes,
    steps_of,
    strided_load,
    unrounded,
)
from opc.targets.ascendc.cube.staging import Stager, in_memory_order
from opc.targets.ascendc.phases import OnCube, Roots, reads, with_inlined
from opc.targets.operators.addresses import stride_of
from opc.targets.operators.computation import Stores, loops_in, of_kind, outer_folds

MAX_VALUE_WIDTH = 128
"""The columns of a result that the vector cores hold, as in `opc_attention.h`."""


@dataclass(frozen=True)
class Weighting:
    """The detail of an `OnCube` node that binds the keys' loop, and whose arguments are a score's sum, the
    values, and perhaps a mask. With `gives_zeros`, a query that sees no key has zeros and not NaN."""

    scale: float
    gives_zeros: bool


@dataclass(frozen=True)
class CubeAttention:
    """What a block does for the store of such a node."""

    result: StridedView
    queries: Matrix
    keys: Matrix
    values: Matrix
    mask: StridedView | None
    batch: Loops
    inner: Index
    weighting: Weighting

    @classmethod
    def of(cls, store: ScalarNode) -> CubeAttention | None:
        """If the result lies in rows."""
        (node,), result = store.args, StridedView.of(store.detail, store.sizes[0])
        (sums, value, *masks), (key,) = node.args, node.binds
        scores, mask = Contraction.of(sums), next(map(strided_load, masks), None)
        assert scores is not None
        queries, keys = map(scores.matrix, scores.factors)
        values = Contraction(sums, value, (key,)).matrix(value)
        if not (result and queries and keys and values and store.free == node.free):
            return None
        # The other loops of the queries count as the batch.
        runs = (queries.lines[k:] for k in range(len(queries.lines) + 1))
        fitting = (
            run
            for run in runs
            if result.has_rows(run, values.lines) and (not mask or mask.has_rows(run, (key,)))
        )
        if (rows := next(fitting, None)) is None or (queries.storage == "packed" and rows != queries.lines):
            return None
        batch = result.ordered(node.free - {*rows, *values.lines})
        keys = replace(keys, lines=(key,))
        return cls(result, replace(queries, lines=rows), keys, values, mask, batch, scores.inner, node.detail)


def _number(node: ScalarNode) -> float | None:
    node = unrounded(node)
    return float(node.detail) if node.kind is ir.ScalarOp and not node.sizes else None


def _folds(nodes: Nodes, fold: ScalarNode, combiner: str, term: ScalarNode, key: Index) -> bool:
    """Whether the fold combines the term over all keys."""
    if (fold.kind, fold.detail, len(fold.args)) != (ir.FoldOp, combiner, 1) or fold.binds[
        0
    ].extent != key.extent:
        return False
    fresh = nodes.pool.unique(key.extent).dim
    own = nodes.substitute([unrounded(fold.args[0])], {fold.binds[0]: fresh})
    return key not in fold.free and own == nodes.substitute([term], {key: fresh})


def _softmax_of(nodes: Nodes, weight: ScalarNode, key: Index) -> tuple[ScalarNode, bool] | None:
    """The score of which a weight is the softmax, and whether it is 0 where all scores are minus infinity."""
    weight, guarded = unrounded(weight), None
    if computes(weight, "where") and computes(test := weight.args[0], "equal"):
        if (_number(test.args[1]), _number(weight.args[1])) != (-math.inf, 0):
            return None
        weight, guarded = unrounded(weight.args[2]), unrounded(test.args[0])
    if not computes(weight, "divide"):
        return None
    term, total = map(unrounded, weight.args)
    if not (computes(term, "exp") and computes(shifted := unrounded(term.args[0]), "subtract")):
        return None
    score, top = map(unrounded, shifted.args)
    tops = (_folds(nodes, fold, "max", score, key) for fold in (top, guarded or top))
    return (score, bool(guarded)) if all(tops) and _folds(nodes, total, "sum", term, key) else None


@dataclass(frozen=True)
class _Score:
    """`scale * sums + mask`, where minus infinity in the mask hides any sum."""

    sums: ScalarNode
    scale: float = 1.0
    mask: ScalarNode | None = None


def _score_of(stager: Stager, node: ScalarNode) -> _Score | None:
    node, make = unrounded(node), stager.nodes.make
    if node.kind is ir.FoldOp:
        return _Score(node)
    places = [k for k, arg in enumerate(node.args) if of_kind(ir.FoldOp, [arg])]
    if (
        node.kind is not ir.ComputeOp
        or len(places) != 1
        or not (score := _score_of(stager, node.args[places[0]]))
    ):
        return None
    (place,), other = (
        places,
        node.args[-2 if places[0] == len(node.args) - 1 else -1] if node.args[1:] else node,
    )
    if node.detail == "add":
        addend = stager.cast(other, DType.f32)
        return replace(
            score,
            mask=make(ir.ComputeOp, DType.f32, [score.mask, addend], (), "add") if score.mask else addend,
        )
    if node.detail == "where" and place and _number(other) == -math.inf:
        shown, hidden = (
            score.mask or make(ir.ScalarOp, DType.f32, detail=0.0),
            make(ir.ScalarOp, DType.f32, detail=-math.inf),
        )
        sides = (shown, hidden) if place == 1 else (hidden, shown)
        return replace(score, mask=make(ir.ComputeOp, DType.f32, [node.args[0], *sides], (), "where"))
    factor = _number(other)
    if score.mask or not factor or not 2**-30 < factor < 2**30:
        return None
    if node.detail == "multiply" or (node.detail, place) == ("divide", 0):
        return replace(
            score, scale=score.scale * factor if node.detail == "multiply" else score.scale / factor
        )
    return None


def _mixing(roots: Roots) -> list[tuple[ScalarNode, Contraction]]:
    """The sum over keys that a kernel may have, with either factor as the left one."""
    for fold in outer_folds(roots):
        if (mix := Contraction.of(fold)) and len(mix.depth) == 1 and fold.dtype is DType.f32:
            return [(fold, mix), (fold, mix.swapped())]
    return []


def _attended(stager: Stager, roots: Roots, fold: ScalarNode, mix: Contraction) -> Roots | None:
    (key,), make = mix.depth, stager.nodes.make
    softmax = _softmax_of(stager.nodes, mix.left, key)
    score = softmax and _score_of(stager, softmax[0])
    scores = score and Contraction.of(score.sums)
    if not (softmax and score and scores and scores.is_plain and len(scores.depth) == 1):
        return None
    scores = scores.swapped() if key in scores.left.free else scores
    columns, mask = mix.lines(mix.right), score.mask
    is_regular = (
        key in mix.right.free and scores.lines(scores.right) == {key} and mix.left.free == score.sums.free
    )
    if not is_regular or of_kind(ir.FoldOp, [mix.right]) or len(fold.free) > MAX_LOOPS:
        return None
    dtype = stager.factor_type(score.sums.dtype, [*scores.factors, mix.right])
    if not dtype or len(columns) != 1 or dims.interval(steps_of(columns))[1] > MAX_VALUE_WIDTH:
        return None
    if not favours_cube(dtype, steps_of(scores.lines(scores.left)), key.extent, scores.inner.extent):
        return None
    narrow = scores.mapped(lambda x: stager.narrow(x, dtype))
    scores = narrow.mapped(lambda x: stager.readable(narrow, x))
    sums = make(ir.FoldOp, DType.f32, scores.factors, (), "sum", scores.depth, fold.origin)
    value = stager.narrow(mix.right, dtype)
    args = [sums, stager.readable(Contraction(sums, value, (key,)), value)]
    queries = scores.matrix(scores.left)
    assert queries is not None

    def in_rows(node: ScalarNode, loops: frozenset[Index]) -> list[Index]:
        return [*in_memory_order(node, loops - set(queries.lines)), *(k for k in queries.lines if k in loops)]

    if mask:
        args.append(stager.kept(mask, [*in_rows(mask, mask.free - {key}), key]))

    def stored(buffer: int, at: dims.Size, result_type: DType | None) -> ScalarNode:
        return stager.store(
            buffer, at, make(OnCube, result_type, args, (), Weighting(score.scale, softmax[1]), (key,))
        )

    user, *others = (root for root in roots if fold in of_kind(ir.FoldOp, [root]))
    whole = stored(user.detail, user.sizes[0], user.args[0].dtype)
    if not others and unrounded(user.args[0], user.args[0].dtype) is fold and CubeAttention.of(whole):
        stager.add(whole)
        return tuple(root for root in roots if root is not user)
    load = stager.room(DType.f32, [*in_rows(user, fold.free - columns), *columns])
    if not CubeAttention.of(part := stored(load.detail, load.sizes[0], DType.f32)):
        return None
    stager.add(part)
    return stager.nodes.replace(roots, {fold: load})


def _cut_like(nodes: Nodes, roots: Roots, source: ScalarNode) -> Roots:
    """With a loop over several of the source's rows, as over heads that share their keys, as two loops."""
    for load in (load for load in of_kind(ir.LoadOp, roots) if load.detail == source.detail):
        for loop, row in product(load.free & loops_in(roots), source.free):
            count = dims.exact_quotient(loop.extent, row.extent)
            if (
                count is not None
                and count != 1
                and stride_of(load.sizes[0], loop) == stride_of(source.sizes[0], row)
            ):
                outer, inner = (nodes.pool.unique(extent).dim for extent in (count, row.extent))
                return _cut_like(nodes, nodes.substitute(roots, {loop: outer * row.extent + inner}), source)
    return roots


def _inlined(nodes: Nodes, roots: Roots, within: ScalarNode, kernel: Stores) -> Roots:
    """The roots, with what the kernel stores in the place of those loads of it that `within` has, or none."""
    sources = tuple(store for store in kernel.roots if store.detail in reads((within,)))
    return (with_inlined(nodes, _cut_like(nodes, roots, sources[0]), sources) if sources else None) or ()


def without_attention(stager: Stager, roots: Roots, earlier: Sequence[Stores]) -> Roots | None:
    """What is left of a kernel's stores, if it ends an attention of the `earlier` kernels."""
    if not (mixing := _mixing(roots)):
        return None
    nodes, written = stager.nodes, Counter(store.detail for kernel in earlier for store in kernel.roots)
    whole = [kernel for kernel in earlier if all(written[store.detail] == 1 for store in kernel.roots)]
    products = [kernel for kernel in whole if any(map(Contraction.of, outer_folds(kernel.roots)))]
    for softmax in (k for k in whole if any(fold.detail == "max" for fold in outer_folds(k.roots))):
        weighted = _inlined(nodes, roots, mixing[0][0], softmax)
        matches = (_softmax_of(nodes, mix.left, mix.depth[0]) for _, mix in _mixing(weighted))
        for (score, _), kernel in product(filter(None, matches), products):
            scored = _inlined(nodes, weighted, score, kernel)
            for fold, mix in _mixing(scored):
                if (left := _attended(stager, scored, fold, mix)) is not None:
                    return left
    return None
