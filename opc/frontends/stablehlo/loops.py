"""`while`. A loop that counts, as those of `lax.scan` and `fori_loop` do, becomes a `scan`."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from opc.dialect.value import Value
from opc.frontends.mapping.regions import rehearse
from opc.frontends.stablehlo.attributes import attributes_of
from opc.frontends.stablehlo.rows import RowAccess
from opc.frontends.stablehlo.sizes import known_size
from opc.frontends.stablehlo.table import rule
from opc.frontends.stablehlo.walker import HloFrame, HloNode, only_block
from opc.shapes import dims
from opc.shapes.dims import Shape, Size
from opc.shapes.dtypes import DType

_MAX_UNROLLED = 8
"""JAX's generator is a loop of 5 steps on integers. Unrolled, it is one kernel."""
Carries = dict[int, Value]


@dataclass
class _Survey(RowAccess):
    """Notes where a rehearsal of the body reads and writes: the row of each tensor, or `None` for any other
    part of it."""

    outer: RowAccess
    reads: dict[Value, set[Size | None]] = field(default_factory=dict)
    writes: dict[Value, tuple[Value, Size | None]] = field(default_factory=dict)

    def read(self, x: Value, starts: Sequence[Value], sizes: Shape) -> Value | None:
        self.reads.setdefault(x, set()).add(_row(x, starts, sizes))
        return self.outer.read(x, starts, sizes)

    def wrote(self, x: Value, update: Value, starts: Sequence[Value], result: Value) -> None:
        self.writes[result] = x, _row(x, starts, update.shape)


def _row(x: Value, starts: Sequence[Value], sizes: Shape) -> Size | None:
    return known_size(starts[0]) if x.rank and sizes == (1, *x.shape[1:]) else None


@dataclass
class _ScanStep(RowAccess):
    """Hands the body the rows that `scan` reads, and takes from it those to stack."""

    outer: RowAccess
    rows: dict[Value, Value]
    updates: dict[Value, Value] = field(default_factory=dict)

    def read(self, x: Value, starts: Sequence[Value], sizes: Shape) -> Value | None:
        return self.rows.get(x) or self.outer.read(x, starts, sizes)

    def wrote(self, x: Value, update: Value, starts: Sequence[Value], result: Value) -> None:
        self.updates[result] = update


def _has_one_use(x: Value) -> bool:
    return x.ssa is not None and x.ssa.has_one_use()


class _While:
    def __init__(self, node: HloNode, initial: Sequence[Value]) -> None:
        node.require(len(node.regions) == 2, "argument", "it needs a condition and a body")
        self.node, self.g, self.initial = node, node.g, dict(enumerate(initial))
        self.test, self.body = map(only_block, node.regions)
        self.returned = _returned(self.body)
        counts = {len(initial), len(self.returned), len(self.test.args), len(self.body.args)}
        node.require(len(counts) == 1, "carry", f"its regions must take and give {len(initial)} values")
        self.changing = [k for k in self.initial if self.returned[k] is not self.body.args[k]]

    def _run(self, region: int, carries: Carries, frame: HloFrame | None = None) -> Sequence[Value]:
        arguments = list((self.initial | carries).values())
        return (frame or self.node.frame).run_region(self.node.regions[region], arguments)

    def _advance(self, carries: Carries, frame: HloFrame | None = None) -> Carries:
        results = self._run(1, carries, frame)
        return {k: self.node.conform(results[k], self.initial[k].shape, "a carry's shapes") for k in carries}

    def _invariant(self, ssa: SSAValue) -> Value | None:
        """What a region's value is, if it is the same in each step."""
        if isinstance(ssa, BlockArgument) and ssa.owner in (self.test, self.body):
            return None if ssa.index in self.changing else self.initial[ssa.index]
        op, frame = ssa.owner, self.node.frame
        if ssa in frame.values or not isinstance(op, Operation) or op.name != "stablehlo.constant":
            return frame.values.get(ssa)
        return replace(frame, values=ChainMap({}, frame.values)).translate(op)[0]

    def counter(self) -> tuple[int, Size] | None:
        """The carry that goes up by 1 while it is below a bound, and the number of steps."""
        compare = next((ssa.owner for ssa in _returned(self.test)), None)
        if not isinstance(compare, Operation) or compare.name != "stablehlo.compare":
            return None
        if attributes_of(compare).get("comparison_direction") != "LT" or len(compare.operands) != 2:
            return None
        counter, bound = compare.operands
        if not isinstance(counter, BlockArgument) or counter.owner is not self.test:
            return None
        k, add = counter.index, self.returned[counter.index].owner
        if (
            not isinstance(add, Operation)
            or add.name != "stablehlo.add"
            or self.body.args[k] not in add.operands
        ):
            return None
        steps = [self._invariant(ssa) for ssa in add.operands if ssa is not self.body.args[k]]
        start, end = self.initial[k], self._invariant(bound)
        if [step and known_size(step) for step in steps] != [1] or end is None or end.type != start.type:
            return None
        if start.dtype not in (DType.i32, DType.i64) or start.rank:
            return None
        first, last = (known_size(x) for x in (start, end))
        if first is None or last is None:
            return k, self.g.read(
                self.g.maximum(self.g.coerce(end, DType.i64) - start, 0), "steps0", dims.MAX_SIZE
            )
        return k, dims.maximum(last - first, 0)

    def general(self) -> Carries:
        def condition(step: Size, *carries: Value) -> Sequence[Value]:
            return self._run(0, dict(zip(self.changing, carries)))

        def body(step: Size, *carries: Value) -> list[Value]:
            return list(self._advance(dict(zip(self.changing, carries))).values())

        return dict(
            zip(self.changing, self.g.while_loop([self.initial[k] for k in self.changing], condition, body))
        )

    def unrolled(self, count: int) -> Carries:
        carries, frame = (
            {k: self.initial[k] for k in self.changing},
            replace(self.node.frame, is_unrolled=True),
        )
        for _ in range(count):
            carries = self._advance(carries, frame)
        return carries

    def _rows(self, counter: int, count: Size) -> tuple[list[Value], list[int], bool]:
        """The tensors of which each step reads just its own row, the carries of which it writes just that,
        and whether the steps go through the rows backwards."""
        g, frame = self.g, self.node.frame
        if g.block is None or known_size(self.initial[counter]) != 0 or count == 0:
            return [], [], False
        survey = _Survey(frame.rows)
        written: dict[int, Size | None] = {}
        step = dims.symbol("step of the loop")

        def rehearsal(*arguments: Value) -> None:
            carries = dict(zip(own, arguments)) | {counter: g.full((), step, self.initial[counter].dtype)}
            results = self._run(1, carries, replace(frame, rows=survey))
            for k in own:
                x, row = survey.writes.get(results[k], (None, None))
                is_unread = (ssa := results[k].ssa) is not None and ssa.first_use is None
                is_shared = x in results or results.count(results[k]) > 1
                if x is carries[k] and _has_one_use(x) and is_unread and not is_shared:
                    written[k] = row

        own = {k: self.initial[k] for k in self.changing if k != counter}
        rehearse(g, rehearsal, [x.type for x in own.values()])
        read = {x: rows for x, rows in survey.reads.items() if g.is_visible(x) and x.shape[:1] == (count,)}
        written = {
            k: row for k, row in written.items() if own[k].shape[:1] == (count,) and own[k] not in read
        }
        # JAX may have clamped the row to the tensor.
        forwards, backwards = (
            {at, dims.minimum(dims.maximum(at, 0), count - 1)} for at in (step, count - 1 - step)
        )
        is_reversed = bool((backwards - forwards) & set(written.values()).union(*read.values()))
        own_row = backwards if is_reversed else forwards
        xs = [x for x, rows in read.items() if rows <= own_row] if g.block else []
        return xs, [k for k, row in written.items() if row in own_row], is_reversed

    def counted(self, counter: int, count: Size) -> Carries:
        g, start = self.g, self.initial[counter]
        xs, stacked, is_reversed = self._rows(counter, count)
        # Beside other rows, the counter is a row too, and costs nothing if only they use it.
        has_rows = bool(xs or stacked)
        carried = [k for k in self.changing if k not in stacked and not (has_rows and k == counter)]
        steps = g.iota([count], dtype=start.dtype)
        counts = [g.reverse(steps) if is_reversed else steps] if has_rows else []

        def step(*arguments: Value) -> list[Value]:
            rows = arguments[len(carried) :]
            access = _ScanStep(self.node.frame.rows, {x: g.unsqueeze(row, 0) for x, row in zip(xs, rows)})
            carries = dict(zip(carried, arguments)) | ({counter: rows[-1]} if has_rows else {})
            results = self._run(1, carries, replace(self.node.frame, rows=access))
            kept = (self.node.conform(results[k], self.initial[k].shape, "a carry's shapes") for k in carried)
            return [*kept, *(g.squeeze(access.updates[results[k]], 0) for k in stacked)]

        results = g.scan(
            [self.initial[k] for k in carried], step, [*xs, *counts], count, is_reversed and has_rows
        )
        return dict(zip([*carried, *stacked], results)) | {counter: start + g.full((), count, start.dtype)}


def _returned(block: Block) -> Sequence[SSAValue]:
    return block.last_op.operands if block.last_op else ()


@rule("stablehlo.while")
def repeat_while(node: HloNode, *initial: Value) -> list[Value]:
    loop = _While(node, initial)
    if (counter := loop.counter()) is None:
        results = loop.general()
    elif (
        isinstance(count := counter[1], int)
        and count <= _MAX_UNROLLED
        and not node.frame.is_unrolled
        and all(x.dtype.is_integer for x in initial)
    ):
        results = loop.unrolled(count)
    else:
        results = loop.counted(*counter)
    return list((loop.initial | results).values())
