"""What fusion knows of the ops that a value is made of."""

from __future__ import annotations

from collections.abc import Container, Mapping
from dataclasses import dataclass

from xdsl.ir import SSAValue

from opc.dialect.operation import GraphOp, value_of
from opc.dialect.ops.contraction import Contract
from opc.dialect.ops.reshape import Transpose
from opc.dialect.primitives import Map, Primitive, Reduction, Scan
from opc.dialect.routine import Routine
from opc.passes.indices import is_relabelling
from opc.shapes import dims

LARGE = 1 << 14
MAX_SHARED = 8


@dataclass(frozen=True)
class Upstream:
    cost: int = 0
    """Of an element, from the last reduction or from where a product's epilogue will be stored."""
    reduces: bool = False
    is_constant: bool = False
    shared: tuple[SSAValue, ...] = ()
    """The nearest values that are large and have several readers."""
    weights: frozenset[SSAValue] = frozenset()
    """What a constant reads from memory."""
    epilogue_bytes: int = 0
    """If it is a product, or all that is made of one element by element: the narrowest element on the way."""


def upstream_of(
    operation: GraphOp,
    op: Primitive,
    known: Mapping[SSAValue, Upstream],
    constants: Container[SSAValue],
    tiles: bool,
) -> Upstream:
    """`known` has the values that the block computes. Products have epilogues only as `tiles`."""
    operands = [(x, known.get(x, Upstream(weights=frozenset([x])))) for x in operation.operands]
    shared = [x for x, _ in operands if not x.has_one_use() and dims.interval(value_of(x).size)[1] >= LARGE]
    shared += (x for _, facts in operands for x in facts.shared)
    reduces = isinstance(op, Reduction | Scan | Routine)
    is_constant = op.is_fixed and all(x in constants for x, _ in operands)
    epilogue = op.out_dtype.itemsize * (tiles and isinstance(op, Contract))
    if isinstance(op, Map | Transpose) or is_relabelling(op):
        earlier = max((facts.epilogue_bytes for x, facts in operands if x.has_one_use()), default=0)
        epilogue = min(earlier, op.out_dtype.itemsize)
    cost = op.cost + sum(facts.cost for _, facts in operands if facts.epilogue_bytes in (0, epilogue))
    return Upstream(
        0 if reduces else min(cost, 1000),
        reduces or any(facts.reduces for _, facts in operands),
        is_constant,
        tuple(dict.fromkeys(shared))[:MAX_SHARED],
        frozenset().union(*(facts.weights for _, facts in operands if is_constant)),
        epilogue,
    )
