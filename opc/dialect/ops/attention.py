"""Attention, and the rotation that gives its queries and keys their positions."""

from __future__ import annotations

import math

from opc.dialect.arguments import Flag, OptionalSize, OptionalTensor, Tensor
from opc.dialect.builder import Builder, Composite
from opc.dialect.ops.reduction import reduce_keeping
from opc.dialect.ops.slicing import narrow
from opc.dialect.value import Value
from opc.shapes import logic
from opc.shapes.dims import Size


def _group_size(query: Value, key: Value) -> int:
    """How many heads of the query share one of the key."""
    if min(query.rank, key.rank) < 3:
        return 1
    heads, shared = query.shape[-3], key.shape[-3]
    is_fixed = isinstance(heads, int) and isinstance(shared, int)
    return int(heads // shared) if is_fixed and 0 not in (heads, shared) and heads % shared == 0 else 1


def _folded(g: Builder, x: Value, group: int, heads: Size, rows: Size) -> Value:
    """Each group of heads as the rows of one head, so that one product reads its keys once."""
    *batch, own_heads, own_rows, columns = (1,) * (3 - x.rank) + x.shape
    if group == 1 or (own_heads, own_rows) == (1, 1):
        return x
    kept = group if own_heads == 1 else heads
    x = g.broadcast_to(x, (*batch, kept, rows, columns))
    return g.reshape(x, (*batch, kept // group, group * rows, columns))


def _unfolded(g: Builder, x: Value, group: int, rows: Size) -> Value:
    return x if group == 1 else g.reshape(x, (*x.shape[:-3], x.shape[-3] * group, rows, x.shape[-1]))


class AttentionScores(Composite):
    """What `attention` takes the softmax of. A key that a query may not see has minus infinity."""

    query: Tensor
    key: Tensor
    mask: OptionalTensor = None
    scale: OptionalTensor = None
    softcap: OptionalTensor = None
    left: OptionalSize = None
    right: OptionalSize = None
    offset: OptionalTensor = None

    def _fold(self, g: Builder, x: Value) -> Value:
        group = _group_size(self.query, self.key)
        return x if group == 1 else _folded(g, x, group, *self.query.shape[-3:-1])

    def _scores(self, g: Builder) -> Value:
        self.require(self.query.dtype.is_float, "dtype", f"it takes floats, not {self.query.dtype}")
        self.require(min(self.query.rank, self.key.rank) > 1, "rank", "the operands need at least rank 2")
        dtype, (rows, depth), rank = self.query.dtype.wide, self.query.shape[-2:], self.key.rank
        columns = g.transpose(g.coerce(self.key, dtype), [*range(rank - 2), rank - 1, rank - 2])
        scores: Value = g.matmul(self._fold(g, g.coerce(self.query, dtype)), columns)
        if self.scale is not None:
            scores *= g.coerce(self.scale, dtype)
        else:
            scores *= max(depth, 1) ** -0.5 if isinstance(depth, int) else g.rsqrt(g.full((), depth, dtype))
        if self.softcap is not None:
            scores = g.tanh(scores / (cap := g.coerce(self.softcap, dtype))) * cap
        if self.left is not None or self.right is not None:
            place, own = g.iota(scores.shape[-1:]), g.iota([rows, 1])
            own = self._fold(g, own if self.offset is None else own + self.offset)
            if self.right is not None:
                scores = g.where(place <= own + self.right, scores, -math.inf)
            if self.left is not None:
                scores = g.where(place >= own - self.left, scores, -math.inf)
        if self.mask is None:
            return scores
        mask = self._fold(g, self.mask)
        return (
            g.where(mask, scores, -math.inf) if mask.dtype.is_bool else g.add(scores, g.coerce(mask, dtype))
        )

    def decompose(self, g: Builder) -> Value:
        return _unfolded(g, self._scores(g), _group_size(self.query, self.key), self.query.shape[-2])


def weights_of(g: Builder, scores: Value) -> Value:
    """A query that may attend to nothing gets zeros, where softmax gives NaN."""
    return g.where(
        g.equal(reduce_keeping(g, scores, "max", [scores.rank - 1]), -math.inf), 0, g.softmax(scores)
    )


class _AttentionOperands(Composite, abstract=True):
    """A base of its own, so that `value` comes before the options of the scores."""

    query: Tensor
    key: Tensor
    value: Tensor


class Attention(AttentionScores, _AttentionOperands):
    """`softmax(scale * query @ key.T + mask) @ value`, on `[..., heads, length, depth]`. Groups of the
    query's heads may share a head of `key` and `value`. `scale` defaults to `depth ** -0.5`. A bool `mask` is
    true where a key counts. Query `i` sees the keys from `offset + i - left` to `offset + i + right`, so
    `right=0` is causal; if it sees none, it gives zeros. `softcap` bounds the products by a tanh. `sink` is
    the score of a further key whose value is 0."""

    sink: OptionalTensor = None

    def decompose(self, g: Builder) -> Value:
        scores, group = self._scores(g), _group_size(self.query, self.key)
        if self.sink is None:
            weights = weights_of(g, scores)
        else:
            sink, last = self._fold(g, g.coerce(self.sink, scores.dtype)), [scores.rank - 1]
            top = g.maximum(reduce_keeping(g, scores, "max", last), sink)
            terms = g.exp(scores - top)
            weights = terms / (reduce_keeping(g, terms, "sum", last) + g.exp(sink - top))
        mixed = g.matmul(weights, g.coerce(self.value, scores.dtype))
        return g.coerce(_unfolded(g, mixed, group, self.query.shape[-2]), self.query.dtype)


class RotaryEmbedding(Composite):
    """Rotates pairs of elements along the last axis, one for each entry of `cos` and `sin`, which broadcast.
    A pair is two neighbours if `interleaved`, and otherwise one from each half of the rotated part."""

    x: Tensor
    cos: Tensor
    sin: Tensor
    interleaved: Flag = False

    def decompose(self, g: Builder) -> Value:
        self.require(self.x.dtype.is_float, "dtype", f"it takes floats, not {self.x.dtype}")
        self.require(min(self.x.rank, self.cos.rank) > 0, "rank", "the operands need at least one axis")
        (*outer, depth), pairs, axis = self.x.shape, self.cos.shape[-1], self.x.rank - 1
        message = f"it cannot rotate {pairs} pairs of {depth} elements"
        self.require(logic.at_least(depth, 2 * pairs), "size", message)
        x = g.coerce(self.x, self.x.dtype.wide)
        cos, sin = (g.coerce(each, x.dtype, (*outer, pairs)) for each in (self.cos, self.sin))
        starts, step = ((0, 1), 2) if self.interleaved else ((0, pairs), 1)
        a, b = (g.strided(x, [*[0] * axis, start], cos.shape, [*[1] * axis, step]) for start in starts)
        parts = [a * cos - b * sin, a * sin + b * cos]
        if self.interleaved:
            parts = [g.reshape(g.stack(parts, -1), (*outer, 2 * pairs))]
        if depth != 2 * pairs:
            parts.append(narrow(g, x, axis, 2 * pairs, depth - 2 * pairs))
        return g.coerce(g.concat(parts, axis), self.x.dtype)
