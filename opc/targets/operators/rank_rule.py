"""The part of a shape rule that works at any rank. What an op does to one axis comes from its own rule."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from opc.dialect.builder import Builder
from opc.dialect.ops.elementwise import Elementwise
from opc.errors import OpcError
from opc.shapes import dims
from opc.shapes.dims import Shape, Size
from opc.shapes.dtypes import DType
from opc.shapes.logic import Guard
from opc.shapes.types import TensorType
from opc.targets import cxx
from opc.targets.operators.description import Operator
from opc.targets.operators.element_types import ASCEND_TYPES
from opc.targets.operators.names import distinct_identifiers
from opc.targets.operators.ranks import MAX_RANK, AnyRank, RankStep

_SIZE = dims.symbol("size")


def refuse(condition: str, message: str) -> str:
    return f"if ({condition}) return {cxx.string(message)};"


@dataclass(frozen=True)
class _Outcome:
    shape: Shape
    guards: Sequence[Guard]


def _probe(step: RankStep, shape: Shape, length: int) -> _Outcome | None:
    """What the op's rule says of an operand of that shape and a list of that length."""
    g = Builder(types_only=True)
    x, entries = g.input("x", TensorType(DType.f32, shape)), g.input("list", TensorType(DType.i64, (length,)))
    field = "repeats" if step.kind == "tile" else "shape"
    try:
        (result,) = g.emit(type(step.op)({**step.op.arguments, "x": x, field: entries}))
    except OpcError:
        return None
    return _Outcome(result.shape, list(g.guards.values()))


class RankRule:
    """`size` prints a size of the operator, which may be unknown."""

    def __init__(self, operator: Operator, ranks: AnyRank, size: Callable[[Size], str]) -> None:
        self.operator, self.ranks, self._size = operator, ranks, size
        self._numbers = {port.source: number for number, port in enumerate(operator.inputs)}
        self._names = [f"{name}_dims" for name in distinct_identifiers(ranks.names)]
        self._unknown = f"return opc::leave_unranked(outputs, {len(operator.outputs)});"

    def lines(self) -> Iterator[str]:
        ranks, used = self.ranks, {x for step in self.ranks.steps for x in step.operands}
        strided = [k for k, name in enumerate(ranks.signature.inputs) if name in ranks.data]
        for number, (name, type) in enumerate(ranks.signature.inputs.items()):
            if name in ranks.data:
                given = f"inputs[{self._numbers[name]}]"
                yield f"if (opc::is_unranked({given}) && !{given}.is_absent) {self._unknown}"
                yield f"const opc::Dims {self._names[number]} = opc::given_dims({given});"
            elif number in used:
                yield f"const opc::Dims {self._names[number]}({type.rank}, 1);"
        yield "opc::Space space;"
        for step in ranks.steps:
            yield f"opc::Dims {self._names[step.result]};  // {step.op.name}"
            yield from self._map(step) if step.kind == "map" else self._shaping(step)
        for number, (port, value) in enumerate(zip(self.operator.outputs, ranks.results)):
            yield f"outputs[{number}].dims = {self._names[value]};"
            too_large = f"opc::element_count(outputs[{number}].dims) > opc::max_size"
            yield refuse(too_large, f"output {port.name!r} would have more than 2^56 elements")
        yield from self._merge(strided)

    def _merge(self, strided: Sequence[int]) -> Iterator[str]:
        ranks, names = self.ranks, list(self.ranks.signature.inputs)
        for number in strided:
            port = self.operator.inputs[self._numbers[names[number]]].name
            yield f"space.add_input({self._names[number]}, sizes.{port}_strides, sizes.{port}_count);"
        for own, is_whole in zip(self.operator.outputs, ranks.are_whole):
            fields = f"sizes.{own.name}_strides, sizes.{own.name}_count"
            yield f"space.add_output({str(is_whole).lower()}, {fields});"
        slots = "".join("r" if is_reduced else "k" for is_reduced in ranks.slots)
        yield f'if (const char* problem = space.merge("{slots}", sizes.extents)) return problem;'

    def _map(self, step: RankStep) -> Iterator[str]:
        result, name = self._names[step.result], step.op.name
        for operand in dict.fromkeys(step.operands):
            yield refuse(
                f"!opc::broadcast({result}, {self._names[operand]})", f"{name}: the shapes do not broadcast"
            )
        if len(set(step.operands)) > 1 and not isinstance(step.op, Elementwise):
            grows = f"!opc::may_be({self._names[step.operands[0]]}, {result})"
            yield refuse(grows, f"{name}: the other operands must broadcast to the first")

    def _shaping(self, step: RankStep) -> Iterator[str]:
        yield "{"
        body = self._reduction(step) if step.kind == "reduce" else self._resolution(step)
        yield from (f"  {line}" for line in (*self._list(step), *body))
        yield "}"

    def _list(self, step: RankStep) -> Iterator[str]:
        if step.entries is None:
            yield f"const opc::Dims list = opc::axes_from(0, {self._names[step.operands[0]]}.size());"
        elif isinstance(step.entries, tuple):
            yield f"const opc::Dims list = {{{', '.join(map(self._size, step.entries))}}};"
        elif step.entries not in self._numbers:
            name = next(a.name for a in self.operator.attributes if a.source == step.entries)
            yield f"const opc::Dims list = attributes.{name};"
        else:
            given = f"inputs[{(number := self._numbers[step.entries])}]"
            yield f"if (!opc::known(opc::dim({given}, 0))) {self._unknown}"
            yield refuse(
                f"{given}.dims[0] > {MAX_RANK}", f"{step.op.name}: the rank must be at most {MAX_RANK}"
            )
            yield "opc::Dims list;"
            for dtype in self.operator.input_types(number):
                read = f"list = opc::elements<opc::{cxx.storage(dtype)}>({given});"
                yield f"if (!{given}.data || {given}.type == {ASCEND_TYPES[dtype].code}) {read}"

    def _reduction(self, step: RankStep) -> Iterator[str]:
        x, result, name = self._names[step.operands[0]], self._names[step.result], step.op.name
        yield f"if (!opc::are_known(list)) {self._unknown}"
        yield "u64 axes = 0;"
        yield refuse(
            f"!opc::mark_axes(list, {x}.size(), axes)", f"{name}: an axis is out of range, or named twice"
        )
        if step.takes_later_axes:
            yield "axes = 2 * axes - 1;"
        if getattr(step.op, "needs_elements", False):
            yield refuse(f"opc::reduces_nothing({x}, axes)", f"{name}: there is no {name} of no elements")
        yield f"space.reduce({x}, axes);"
        if step.outcome == "same":
            yield from self._map(step)
        else:
            yield f"{result} = opc::without_axes({x}, axes, {str(step.outcome == 'kept').lower()});"

    def _resolution(self, step: RankStep) -> Iterator[str]:
        x, result, name = self._names[step.operands[0]], self._names[step.result], step.op.name
        limit = next(rank for rank in range(MAX_RANK, 0, -1) if _probe(step, (1,) * rank, rank))
        yield refuse(
            f"list.size() > {limit} || {x}.size() > {limit}", f"{name}: the rank must be at most {limit}"
        )
        both, new, empty = _probe(step, (_SIZE,), 1), _probe(step, (), 1), _probe(step, (_SIZE,), 0)
        if not _probe(step, (_SIZE, _SIZE), 1):
            is_short = f"{'!list.empty() && ' * bool(empty)}list.size() < {x}.size()"
            yield refuse(is_short, f"{name}: the list has fewer entries than the input has dims")
        if not new:
            yield refuse(
                f"list.size() > {x}.size()", f"{name}: the list has more entries than the input has dims"
            )
        parameters = "[[maybe_unused]] bool is_new, i64 size, i64 entry, i64& result"
        yield f"const auto resolve_axis = []({parameters}) -> const char* {{"
        cases = {"is_new": new, "size == 0": _probe(step, (0,), 1) if step.kind == "tile" else None, "": both}
        for condition, outcome in ((c, outcome) for c, outcome in cases.items() if outcome):
            lines = list(_axis_lines(name, outcome))
            lines = [f"if ({condition}) {{", *(f"  {line}" for line in lines), "}"] if condition else lines
            yield from (f"  {line}" for line in lines)
        yield "};"
        yield f"if (const char* problem = opc::resolve({x}, list, resolve_axis, {result})) return problem;"
        yield f"space.tile({x}, {result});" if step.kind == "tile" else f"space.widen({result});"


def _axis_lines(op: str, outcome: _Outcome) -> Iterator[str]:
    names = {"size": "size", "list[0]": "entry"}
    for guard in outcome.guards:
        message = guard.message.partition(", but")[0]
        message = (
            "a dim of the input does not broadcast to the target" if guard.code == "broadcast" else message
        )
        yield refuse(f"!{cxx.size(guard.condition, names, checked=True)}", f"{op}: {message}")
    yield f"result = {cxx.size(outcome.shape[0], names, checked=True)};"
    yield "return nullptr;"
