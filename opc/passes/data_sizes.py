"""The sizes that a function's own ops define, and their bounds."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.ir import Block, Operation

from opc.dialect.function import FuncOp, ops_in, returned
from opc.dialect.operation import GraphOp
from opc.dialect.ops.control import Cond, Control
from opc.dialect.ops.symbols import ReadSize
from opc.dialect.syntax import type_of
from opc.passes.canonicalize import guard_of
from opc.shapes import dims, logic
from opc.shapes.dims import Size


def symbols_defined_by(op: Operation) -> dict[str, tuple[int, int]]:
    """For a branch or a loop: each size that it names, with the result and the axis that have it."""
    if not isinstance(op, GraphOp) or not issubclass(op.definition, Control):
        return {}
    names = op.arguments().get("symbols", ())
    return {
        atom.name: (number, axis)
        for number, result in enumerate(op.results)
        for axis, atom in enumerate(map(dims.atom_of, type_of(result).shape or ()))
        if isinstance(atom, dims.Symbol) and atom.name in names
    }


def bounds_of(function: FuncOp) -> dict[str, Size]:
    """For each size that depends on data, the most that it can be, in terms of the inputs' sizes."""
    bounds: dict[str, Size] = {}

    def most(size: Size) -> Size:
        """It is exact where the size rises with each symbol."""
        for variable in (v for v in dims.variables(size) if v.name in bounds):
            slope, rest = dims.linear(size, variable) or (None, 0)
            if slope is None:
                return min(dims.interval(size)[1], dims.MAX_SIZE)
            size = rest + slope * bounds[variable.name] * (not dims.nonnegative(-slope))
        return size

    def visit(block: Block) -> None:
        for op in block.ops:
            if not isinstance(op, GraphOp):
                continue
            bounds.update(dict.fromkeys(symbols := symbols_defined_by(op), dims.MAX_SIZE))
            for region in op.regions:
                visit(region.block)
            for name, (number, axis) in symbols.items() if op.definition is Cond else ():
                shapes = (type_of(returned(region.block)[number]).shape or () for region in op.regions)
                bounds[name] = dims.maximum(*(most(shape[axis]) for shape in shapes))
            if op.definition is ReadSize:
                read = op.resolved()
                assert isinstance(read, ReadSize)
                bounds[read.symbol] = dims.MAX_SIZE if read.bound is None else most(read.bound)
            for guard in guard_of(op):
                _tighten(bounds, guard.condition, most)

    if any(op.regions or op.name == "opc.read_size" for op in ops_in(function.block)):
        visit(function.block)
    return bounds


def _tighten(bounds: dict[str, Size], condition: Size, most: Callable[[Size], Size]) -> None:
    """A guard such as `n >= k` bounds a size that had no bound of its own."""
    for part in dims.applied(condition, logic.ALL) or (condition,):
        greater, lesser = dims.applied(part, logic.AT_LEAST) or (0, 0)
        if isinstance(atom := dims.atom_of(lesser), dims.Symbol) and bounds.get(atom.name) == dims.MAX_SIZE:
            bounds[atom.name] = most(greater)
