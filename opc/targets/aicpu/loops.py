"""An operator as plain loops, in one function template over its element types."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from opc.dialect import loop as ir
from opc.dialect.function import FuncOp
from opc.dialect.primitives import COMBINERS
from opc.lowering.nodes import Nodes, ScalarNode
from opc.shapes import dims, logic
from opc.shapes.dims import Index, Size
from opc.shapes.dtypes import DType
from opc.targets import cxx
from opc.targets.operators import Operator, ShapeRule
from opc.targets.operators.addresses import by_stride
from opc.targets.operators.computation import (
    AttributeElement,
    Computation,
    Given,
    Refusal,
    of_kind,
    outer_folds,
    reachable,
    remark,
    shared_indices,
)
from opc.targets.operators.generic import Element, Generic, Narrow, grouped

_MAX_NODES = 400
_FOR_FLOATS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}
_COMPARISONS = {"equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<="}
_FLOAT_NAMES = {"power": "pow"}
_INTEGER_NAMES = {"abs": "integer_abs", "fmod": "integer_fmod", "power": "integer_power"}
_NOUNS = {
    "add": "sum",
    "subtract": "difference",
    "multiply": "product",
    "divide": "quotient",
    "where": "chosen",
}
_MAX_INLINED = 70


@dataclass(frozen=True)
class LoopFunction:
    """`calls` has the call of it for each of the forms that it serves."""

    source: str
    calls: dict[int, str]


def _type(element: Element | None, *, in_memory: bool = False) -> str:
    assert element is not None
    if element is DType.bool:
        return "opc::Flag" if in_memory else "bool"
    return element.name


def _is_half(dtype: DType | None) -> bool:
    """A type parameter counts as one, since it is cast from only if its types are floats up to f32."""
    return dtype is None or dtype.wide is not dtype


def _literal(number: float, dtype: DType) -> str:
    text = cxx.literal(number, dtype)
    return text if dtype.wide is dtype else f"{dtype}{{{text}}}"


@dataclass
class _Body:
    """That of a loop over `indices`."""

    parent: _Body | None = None
    indices: frozenset[Index] = frozenset()
    lines: list[str] = field(default_factory=list)
    values: dict[ScalarNode, str] = field(default_factory=dict)
    remark: str = ""

    def close(self, opening: str, closing: str = "}") -> None:
        assert self.parent is not None
        self.parent.lines += [f"{opening} {{", *(f"  {line}" for line in self.lines), closing]
        self.parent.remark = ""


class _Printer:
    def __init__(self, operator: Operator, generic: Generic, order: Sequence[Index]) -> None:
        self.operator, self.generic, self._order = operator, generic, order
        self._names: dict[object, str] = {n: f"sizes.{f}" for n, f in ShapeRule(operator).fields.items()}
        self._uses = Counter(
            arg for node in reachable(s for own in generic.roots for s in own) for arg in node.args
        )
        self._labels: Counter[str] = Counter()

    def print(self, name: str) -> str:
        generic, body = self.generic, _Body()
        used = {
            node.detail
            for own in generic.roots
            for node in reachable(own)
            if node.kind in (ir.LoadOp, ir.StoreOp)
        }
        places = Counter[str]()
        for number, (buffer, element) in enumerate(zip(generic.buffers, generic.elements)):
            type, own, places[buffer.role] = (
                _type(element, in_memory=True),
                places[buffer.role],
                places[buffer.role] + 1,
            )
            if number in used and buffer.role == "workspace":
                body.lines.append(
                    f"const auto {buffer.name}_data = Allocate<{type}>({self._size(buffer.count)});"
                )
                body.lines.append(
                    f'if (!{buffer.name}_data) return Refuse(ctx, "no memory", KERNEL_STATUS_INNER_ERROR);'
                )
            elif number in used:
                kind = f"const {type}" if buffer.role == "input" else type
                body.lines.append(
                    f"auto* const {buffer.name}_data = Data<{kind}>(call.{buffer.role}s[{own}]);"
                )
        for stores in generic.roots:
            self._kernel(stores, body)
            body.values.clear()
        parameters = [f"class {parameter.name}" for parameter in generic.parameters]
        constants = "".join(f", f32 {constant}" for constant in generic.constants)
        head = [f"template <{', '.join(parameters)}>"] * bool(parameters)
        head.append(f"uint32_t {name}(CpuKernelContext& ctx, const Call& call{constants}) {{")
        statements = [*body.lines, "return KERNEL_STATUS_OK;"]
        parts = (part for part in ("attributes", "sizes") if any(f"{part}." in line for line in statements))
        lines = [*(f"const auto& {part} = call.{part};" for part in parts), *statements]
        return "\n".join([*head, *(f"  {line}" for line in lines), "}"])

    def _size(self, size: Size) -> str:
        return cxx.size(size, self._names)

    def _index(self, index: Index) -> str:
        return self._names.setdefault(
            index.name, f"i{sum(str(name).startswith('$') for name in self._names)}"
        )

    def _kernel(self, stores: Sequence[ScalarNode], top: _Body) -> None:
        """The threads share the steps of the outer loops, and each runs along the last of those."""
        widest = sorted(stores, key=lambda store: -len(store.free))
        loops = list(dict.fromkeys(i for store in widest for i in by_stride(store.sizes[0])))
        loops = [index for index in self._order if index in loops] or loops
        folds, shared = outer_folds(stores), shared_indices(stores)
        outer = sorted(
            (i for i in loops if i in shared), key=lambda i: -sum(i in fold.free for fold in folds)
        )
        bodies = [top, _Body(top, frozenset(outer[:-1]))] if outer else [top]
        for index in (*outer[-1:], *(index for index in loops if index not in shared)):
            bodies.append(_Body(bodies[-1], frozenset([index])))
        names = list(map(self._index, outer))
        if outer[1:]:
            bodies[1].lines.append(
                f"const i64 {', '.join(f'{name} = at[{k}]' for k, name in enumerate(names[:-1]))};"
            )
        for index in loops:
            self._index(index)
        for store in stores:
            body = next((body for body in reversed(bodies) if body.indices & store.free), top)
            text = f"{self._element(store)} = {self._bare(store.args[0], body)};"
            # A result that is the same for several steps is written at one.
            others = [i for own in bodies[: bodies.index(body) + 1] for i in own.indices - store.free]
            is_first = logic.all_of(*(logic.equal(index.dim, 0) for index in others))
            body.lines.append(text if is_first == 1 else f"if ({self._size(is_first)}) {text}")
        for body in reversed(bodies[1 + bool(outer) :]):
            (index,) = body.indices
            name, (begin, end) = (
                self._index(index),
                ("begin", "end") if index in shared else (0, self._size(index.extent)),
            )
            body.close(f"for (i64 {name} = {begin}; {name} < {end}; ++{name})")
        if outer:
            extents = ", ".join(self._size(index.extent) for index in outer)
            inner = {i for node in reachable(stores) for i in (*node.free, *node.binds)} - shared
            work = self._size(dims.product(index.extent for index in inner))
            opening = f"const i64*{' at' * bool(outer[1:])}, i64 begin, i64 end"
            status = self._label("status")
            bodies[1].close(
                f"const uint32_t {status} = ShareSteps(ctx, {{{extents}}}, {work}, [&]({opening})", "});"
            )
            top.lines.append(f"if ({status} != KERNEL_STATUS_OK) return {status};")

    def _element(self, access: ScalarNode) -> str:
        return f"{self.generic.buffers[access.detail].name}_data[{self._size(access.sizes[0])}]"

    def _label(self, name: str) -> str:
        stem = re.sub(r"^(?![a-zA-Z])", "v", cxx.identifier(name))
        self._labels[stem] += 1
        return f"{stem}_{self._labels[stem]}_" if self._labels[stem] > 1 else f"{stem}_"

    def _bare(self, node: ScalarNode, body: _Body) -> str:
        text = self._value(node, body)
        return text[1:-1] if text.startswith("(") and node.kind is not ir.ScalarOp else text

    def _value(self, node: ScalarNode, used_in: _Body) -> str:
        """An expression for it. It gets a name if the model gives it one, or if that saves work."""
        body = used_in
        while body.parent is not None and body.indices.isdisjoint(node.free):
            body = body.parent
        if node not in body.values:
            text, name = (
                self._expression(node, body, is_early=body is not used_in),
                node.origin and node.origin.name,
            )
            is_simple = node.kind in (ir.ScalarOp, Given, ir.FoldOp)
            if not is_simple and (
                name or self._uses[node] > 1 or body is not used_in or len(text) > _MAX_INLINED
            ):
                self._remark(node, body)
                stem = name or self._stem(node)
                body.lines.append(
                    f"const auto {(label := self._label(stem))} = {text[1:-1] if text[0] == '(' else text};"
                )
                text = label
            body.values[node] = text
        return body.values[node]

    def _stem(self, node: ScalarNode) -> str:
        """A name for a value that the model has none for."""
        if node.kind is Narrow or node.detail == "cast":
            return self._stem(node.args[0])
        if node.kind is ir.LoadOp:
            return self.generic.buffers[int(node.detail)].name
        if isinstance(node.detail, AttributeElement):
            return node.detail.attribute.name
        if node.kind is ir.ScalarOp:
            return "position" if node.free else "size"
        return _NOUNS.get(node.detail, str(node.detail))

    def _remark(self, node: ScalarNode, body: _Body) -> None:
        if node.origin and remark(node.origin) != body.remark:
            body.remark = remark(node.origin)
            body.lines.append(f"// {cxx.comment(body.remark)}")

    def _expression(self, node: ScalarNode, body: _Body, *, is_early: bool) -> str:
        """One that starts with a parenthesis ends with its partner, unless it is a scalar's."""
        if node.kind is ir.LoadOp:
            buffer, type = self.generic.buffers[node.detail], _type(self.generic.elements[node.detail])
            # Ahead of a loop that has no steps, the tensor may have no elements.
            when = logic.all_of(node.sizes[1], logic.at_least(buffer.count, 1) if is_early else 1)
            text = f"bool({self._element(node)})" if node.dtype is DType.bool else self._element(node)
            return text if when == 1 else f"({self._size(when)} ? {text} : {type}())"
        if node.kind is Given:
            return self._given(node.detail) if isinstance(node.detail, AttributeElement) else node.detail
        if node.kind is ir.ScalarOp:
            assert node.dtype is not None
            if not node.sizes:
                return f"({text})" if (text := _literal(node.detail, node.dtype))[0] == "-" else text
            text = f"i64({self._size(node.sizes[0])})"
            return text if node.dtype is DType.i64 else f"opc::as<{_type(node.dtype)}>({text})"
        if node.kind is ir.FoldOp:
            return self._fold(node, body)
        if node.kind is Narrow or node.detail == "cast":
            (source,) = node.args
            # From a half type to f32 is exact, so the step can be left out.
            is_half = source.detail == "cast" and source.dtype is DType.f32 and _is_half(source.args[0].dtype)
            source = source.args[0] if is_half and self._uses[source] == 1 else source
            return f"opc::as<{_type(node.dtype or node.detail)}>({self._bare(source, body)})"
        return self._computed(node.detail, node.args[-1].dtype, node.dtype, node.args, body)

    def _given(self, element: AttributeElement) -> str:
        attribute = element.attribute
        text = f"attributes.{attribute.name}" + ("" if element.position is None else f"[{element.position}]")
        if bits := self.operator.bits.get(attribute.source):
            return f"opc::whole_attribute({text}, attributes.{bits.name})"
        if attribute.dtype in (DType.f32, DType.i64, DType.bool):
            return text
        return f"opc::as<{_type(attribute.dtype)}>({text})"

    def _computed(
        self,
        function: str,
        source: DType | None,
        result: DType | None,
        args: Sequence[ScalarNode],
        body: _Body,
    ) -> str:
        is_float = source is not None and source.is_float
        if function == "where":
            return "({} ? {} : {})".format(*(self._value(arg, body) for arg in args))
        if sign := _COMPARISONS.get(function) or (is_float and _FOR_FLOATS.get(function)):
            return f"({self._value(args[0], body)} {sign} {self._value(args[1], body)})"
        name = (_FLOAT_NAMES if is_float else _INTEGER_NAMES).get(function, function)
        name = f"bit_cast<{_type(result)}>" if function == "bitcast" else name
        return f"opc::{name}({', '.join(self._bare(arg, body) for arg in args)})"

    def _fold(self, fold: ScalarNode, body: _Body) -> str:
        """Floats add up in f64."""
        assert fold.dtype is not None
        (index,), combiner, inner = fold.binds, COMBINERS[fold.detail], _Body(body, frozenset(fold.binds))
        is_sum, total = fold.detail == "sum" and fold.dtype.is_float, self._label(fold.detail)
        outer_name = self._names.get(index.name)
        name = self._names[index.name] = self._label("step")
        term = self._bare(fold.args[0], inner)
        inner.lines.append(
            f"{total} += {term};" if is_sum else f"{total} = opc::{combiner.op}({total}, {term});"
        )
        self._remark(fold, body)
        dtype = DType.f64 if is_sum else fold.dtype
        body.lines.append(f"{_type(dtype)} {total} = {_literal(combiner.identity(dtype), dtype)};")
        inner.close(f"for (i64 {name} = 0; {name} < {self._size(index.extent)}; ++{name})")
        self._names[index.name] = outer_name or name
        return total if dtype is fold.dtype else f"{_type(fold.dtype)}({total})"


_NOT_PLAIN = ir.RunningOp, ir.RoutineOp, ir.BindOp, ir.CheckOp


def _kernels(computation: Computation) -> list[tuple[ScalarNode, ...]]:
    if any(isinstance(op, _NOT_PLAIN) for kernel in computation.kernels for op in kernel.walk()):
        raise Refusal("it has a scan, a sort, an assertion or an index that is data")
    kernels = [computation.stores(kernel).roots for kernel in computation.kernels]
    every = reachable(store for stores in kernels for store in stores)
    if ranks := computation.operator.ranks:
        return [ranks.spread(computation.nodes, stores, computation.strided) for stores in kernels]
    if len(every) > _MAX_NODES or any(fold.args[1:] for fold in of_kind(ir.FoldOp, every)):
        raise Refusal("it is long, or has matrix products")
    return kernels


def loop_functions(operator: Operator, functions: Iterable[FuncOp]) -> list[LoopFunction]:
    """`functions` hold the kernels of the forms. What needs more than such loops is a `Refusal`."""
    nodes = Nodes()
    computations = [Computation(operator, function, nodes) for function in functions]
    kernels = list(map(_kernels, computations))

    def unified(forms: list[int]) -> Generic | None:
        return Generic.of(nodes, [computations[k].buffers for k in forms], [kernels[k] for k in forms])

    groups, found = grouped(len(kernels), unified), []
    for number, (forms, generic) in enumerate(groups, 1):
        name, calls = f"Compute{operator.name}{number if groups[1:] else ''}", {}
        for place, form in enumerate(forms):
            types = ", ".join(
                _type(parameter.dtypes[place], in_memory=True) for parameter in generic.parameters
            )
            constants = "".join(
                f", {_literal(numbers[place], DType.f32)}" for numbers in generic.constants.values()
            )
            calls[form] = f"{name}{f'<{types}>' * bool(types)}(ctx, call{constants})"
        order = operator.ranks.order(nodes) if operator.ranks else ()
        found.append(LoopFunction(_Printer(operator, generic, order).print(name), calls))
    return found
