"""The schedule of a phase on the Cube."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.ir import Block, Region

from opc.dialect import loop as ir
from opc.dialect.attributes import TypeAttr
from opc.lowering.nodes import ScalarNode
from opc.shapes import dims, logic
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType
from opc.shapes.types import TensorType
from opc.targets.ascendc.cube.attention import CubeAttention
from opc.targets.ascendc.cube.costs import MAX_BYTE_DEPTH
from opc.targets.ascendc.cube.dialect import AttendOp, CubeStep, MultiplyOp
from opc.targets.ascendc.cube.factors import Loops, StridedView, steps_of
from opc.targets.ascendc.cube.products import CubeProduct
from opc.targets.ascendc.dialect import ScheduleOp
from opc.targets.operators.computation import GlobalBuffer, of_kind, remark


def _merged(loops: Loops, tensors: Sequence[StridedView]) -> list[Loops]:
    """In groups that each tensor runs through evenly."""
    groups: list[Loops] = []
    for loop in loops:
        joins = groups and all(x.stride_over([groups[-1][-1], loop]) is not None for x in tensors)
        groups.append((*groups.pop(), loop) if joins else (loop,))
    return groups


def cube_schedule(
    store: ScalarNode, buffers: Sequence[GlobalBuffer], symbols: Mapping[str, str]
) -> ScheduleOp:
    """`symbols` gives the name that each of the model's sizes has in the tiling data."""

    def named(size: Size) -> Size:
        variables = (v for v in dims.variables(size) if isinstance(v, dims.Symbol))
        return dims.substitute(size, {v: dims.Symbol(symbols[v.name], v.signed).dim for v in variables})

    def extents(groups: Sequence[Loops]) -> tuple[Size, ...]:
        return tuple(named(steps_of(group)) for group in groups)

    def place(x: StridedView, step: Size | None, *kinds: Sequence[Loops]) -> tuple[object, ...]:
        strides = (tuple(map(named, x.along(group[-1] for group in groups))) for groups in kinds)
        return named(x.start), *strides, named(0 if step is None else step)

    work: CubeProduct | CubeAttention | None
    kind: type[CubeStep]
    if store.args[0].detail:
        work = CubeAttention.of(store)
        assert work is not None
        kind, factors, bias, loops = AttendOp, [work.queries, work.keys, work.values], work.mask, Loops()
        own: dict[str, Any] = vars(work.weighting)
    else:
        work = CubeProduct.of(store)
        assert work is not None
        kind, factors, bias, loops, own = MultiplyOp, [work.left, work.right], work.bias, work.taps, {}
    rows, depths = factors[0].lines, [work.inner, work.inner, *store.args[0].binds]
    tensors = [work.result, *(x.elements for x in factors), *filter(None, [bias])]
    batch, taps = _merged(work.batch, tensors), _merged(loops, tensors[1:3])
    lines = [_merged(x.lines, [x.elements]) for x in factors]
    places = (
        place(work.result, work.result.stride_over(rows), batch),
        *(
            place(x.elements, x.elements.strides[k], batch, taps, n)
            for x, k, n in zip(factors, depths, lines)
        ),
        *([place(bias, bias.stride_over(rows), batch)] if bias else []),
    )
    block = Block(arg_types=[TypeAttr(TensorType(b.dtype, (named(b.count),))) for b in buffers])
    origin = of_kind(ir.FoldOp, [store])[0].origin
    block.add_op(
        kind.make(
            [block.args[x.buffer] for x in tensors],
            batch=extents(batch),
            taps=extents(taps),
            lines=tuple(map(extents, lines)),
            storages=tuple(x.storage for x in factors),
            places=places,
            remark=remark(origin) if origin else "",
            **own,
        )
    )
    is_exact = logic.at_least(MAX_BYTE_DEPTH, named(steps_of([*loops, work.inner])))
    return ScheduleOp.make(
        body=Region(block),
        title="cube",
        extents=extents([rows, factors[1].lines, (work.inner,)]),
        kinds=("walked", "streamed" if kind is AttendOp else "walked", "streamed"),
        axes=("cube_rows", "cube_columns", "cube_depth"),
        limits=(is_exact,) if buffers[tensors[1].buffer].dtype is DType.i8 and is_exact != 1 else (),
        tensors=tuple(buffer.name for buffer in buffers),
        elements=("",) * len(buffers),
    )
