"""Printing an operator's shape rule and guards as C++ that needs no vendor header."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from opc.caching import cached_property
from opc.shapes import dims, logic
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType
from opc.shapes.logic import Guard
from opc.shapes.signature import Number
from opc.targets import cxx
from opc.targets.operators.computation import presence
from opc.targets.operators.description import Attribute, Form, Operator
from opc.targets.operators.element_types import ASCEND_TYPES, BY_CODE
from opc.targets.operators.names import distinct_identifiers
from opc.targets.operators.rank_rule import RankRule, refuse

_INCLUDES = (Path(__file__).with_name("include"), Path(__file__).parents[1] / "cpu" / "include")


def support_headers(*names: str) -> dict[str, bytes]:
    """`opc/shape_rule.h`, the named headers and all that they include, by the path that includes them."""
    found: dict[str, bytes] = {}
    pending = ["opc/shape_rule.h", *names]
    while pending:
        name = re.sub(r"[^/]+/\.\./", "", pending.pop())
        if name not in found:
            found[name] = next(root / name for root in _INCLUDES if (root / name).exists()).read_bytes()
            for included in re.findall(r'^#include "(.+)"', found[name].decode(), re.MULTILINE):
                pending.append(
                    included if included.startswith("opc/") else f"{name.rpartition('/')[0]}/{included}"
                )
    return dict(sorted(found.items()))


def guard_text(guard: Guard) -> str:
    """What the rule says when a guard is broken. It has no values, so it does not end by promising one."""
    message = re.sub(r", but is int\(\w+\)$", "", guard.message)
    return f"{guard.op}: {message}" if guard.op else message


def default_literal(attribute: Attribute) -> str:
    """The default as a literal that needs no header."""

    def literal(number: Number) -> str:
        if attribute.element_kind == "Int":
            value = min(int(number), 2**63 - 1)
            return str(value) if value > -(2**63) else f"({value + 1} - 1)"
        return cxx.literal(number, DType.f32 if attribute.element_kind == "Float" else DType.bool)

    numbers = ", ".join(map(literal, attribute.numbers))
    return numbers if attribute.length is None else f"{{{numbers}}}"


class ShapeRule:
    """`header` defines, in `namespace`: `Attributes`, `Sizes`, `infer_types` and `infer_shapes`.

    `members` has those of `Sizes`, with the length of each that is an array, and `fields` says where each
    symbol is among them. Dims that are -1 are passed on, and a guard that needs them waits for the run.
    """

    def __init__(self, operator: Operator) -> None:
        self.operator, self.signature = operator, operator.signature
        self.namespace, self.file = f"{operator.snake}_rule", f"{operator.snake}_rule.h"
        own = distinct_identifiers(f"dim_{name}" for name in operator.symbols)
        self.fields = dict(zip(operator.symbols, own))
        self.fields |= {presence(p).name: f"has_{p.name}" for p in operator.inputs if p.fill is not None}
        self.members = dict.fromkeys(self.fields.values(), 0)
        if ranks := operator.ranks:
            strided = [p for p in operator.inputs if p.source in ranks.data] + list(operator.outputs)
            arrays = ["extents", *(f"{port.name}_strides" for port in strided)]
            counts = [f"{port.name}_count" for port in strided]
            self.members |= dict.fromkeys(arrays, len(ranks.slots)) | dict.fromkeys(counts, 0)
            elements = [f"{name}[{slot}]" for name in arrays for slot in range(len(ranks.slots))]
            self.fields |= {name: name for name in (*elements, *counts)}
        self._attributes = {
            attribute.source: f"attributes.{attribute.name}" for attribute in operator.attributes
        }
        self._numbers = {port.source: number for number, port in enumerate(operator.inputs)}
        self._names = {name: f"sizes.{field}" for name, field in self.fields.items()}
        for source, _ in self.signature.axes():
            self._names[str(source)] = (
                f"opc::dim(inputs[{self._numbers[source.input]}], {source.position})"
                if source.input in self._numbers
                else f"i64({self._attributes[source.input]}.size())"
            )

    @property
    def support(self) -> str:
        """The header that it includes."""
        return "opc/ranks.h" if self.operator.ranks else "opc/shape_rule.h"

    @cached_property
    def header(self) -> str:
        operator, out = self.operator, cxx.Writer()
        out.line(f"// The shape rule of {operator.name}. Each function returns null, or says what is wrong.")
        out.line(f'#pragma once\n\n#include "{self.support}"\n')
        out.line(f"namespace {self.namespace} {{\n\nusing opc::i64;\nusing opc::u64;\n")
        with out.block("struct Attributes", "};\n"):
            for attribute in operator.declared_attributes:
                out.line(f"{attribute.cxx_type} {attribute.name} = {default_literal(attribute)};")
        with out.block("struct Sizes", "};\n"):
            for member, length in self.members.items():
                out.line(f"i64 {member}[{length}] = {{}};" if length else f"i64 {member} = opc::unknown;")
        for name, result, lines in (
            ("infer_types", "int& form", self._infer_types()),
            ("infer_shapes", "Sizes& sizes", self._infer_shapes()),
        ):
            arguments = (
                f"const opc::Operand* inputs, const Attributes& attributes, {result}, opc::Operand* outputs"
            )
            with out.block(f"inline const char* {name}({arguments})", "}\n"):
                out.line(f"(void)inputs, (void)attributes, (void){result.split()[-1]}, (void)outputs;")
                for line in lines:
                    out.line(line)
        out.line(f"}}  // namespace {self.namespace}\n")
        return str(out)

    def _infer_types(self) -> Iterator[str]:
        operator = self.operator
        for attribute in operator.attributes:
            if attribute.choices:
                wrong = " && ".join(f"attributes.{attribute.name} != {code}" for code in attribute.choices)
                codes = _either(f"{code} ({BY_CODE[code]})" for code in attribute.choices)
                yield refuse(wrong, f"attribute {attribute.name!r} must be {codes}")
        for number, form in enumerate(operator.forms):
            yield f"if ({self._selects(form)}) {{"
            yield f"  form = {number};"
            for k, dtype in enumerate(form.outputs):
                yield f"  outputs[{k}].type = {ASCEND_TYPES[dtype].code};  // {dtype}"
            yield "  return nullptr;"
            yield "}"
        names = ", ".join(port.name for port in operator.inputs)
        types = _either(dict.fromkeys(f"({', '.join(map(str, form.inputs))})" for form in operator.forms))
        yield f"return {cxx.string(f'the types of ({names}) must be {types}')};"

    def _selects(self, form: Form) -> str:
        tests = [f"inputs[{k}].type == {ASCEND_TYPES[dtype].code}" for k, dtype in enumerate(form.inputs)]
        for k, port in enumerate(self.operator.inputs):
            tests[k] = tests[k] if port.fill is None else f"(inputs[{k}].is_absent || {tests[k]})"
        tests += [
            f"attributes.{a.name} == {form.choices[a.source]}" for a in self.operator.attributes if a.choices
        ]
        return " && ".join(tests) or "true"

    def _infer_shapes(self) -> Iterator[str]:
        operator = self.operator
        for number, port in enumerate(operator.inputs):
            if port.fill is not None:
                yield f"sizes.has_{port.name} = !inputs[{number}].is_absent;"
            if port.is_open:
                message = f"input {port.name!r} must have a rank of at most 8"
                yield refuse(f"!opc::has_usable_rank(inputs[{number}])", message)
            elif port.is_scalar:
                yield refuse(
                    f"!opc::has_one_element(inputs[{number}])", f"input {port.name!r} must have one element"
                )
            else:
                rank = len(port.shape)
                yield refuse(
                    f"!opc::has_rank(inputs[{number}], {rank})", f"input {port.name!r} must have rank {rank}"
                )
        for attribute in operator.attributes:
            if attribute.kind == "Int" and attribute.dtype is not DType.i64:
                low, high = attribute.dtype.limits
                tests = [f"attributes.{attribute.name} < {low}"]
                tests += [f"attributes.{attribute.name} > {high}"] * (high < 2**63)
                yield refuse(
                    " || ".join(tests), f"attribute {attribute.name!r} must fit in {attribute.dtype}"
                )
        # Fixed sizes come first, since they say how many elements there are to read.
        guards = [*self._input_guards(), *operator.guards]
        fixed = [guard for guard in guards if _symbols(guard.condition).isdisjoint(self.fields)]
        yield from map(self._guard, fixed)
        yield from (line for name in operator.symbols for line in self._define(name))
        yield from dict.fromkeys(self._guard(guard) for guard in guards if guard not in fixed)
        if operator.ranks:
            yield from RankRule(
                operator, operator.ranks, lambda size: self._size(size, "opc::unknown")
            ).lines()
        for number, port in enumerate(() if operator.ranks else operator.outputs):
            yield f"outputs[{number}].dims = {{{', '.join(self._size(size, '-1') for size in port.shape)}}};"
            if any(isinstance(size, dims.Dim) for size in port.shape):
                too_large = f"opc::element_count(outputs[{number}].dims) > opc::max_size"
                yield refuse(too_large, f"output {port.name!r} would have more than 2^56 elements")
        yield "return nullptr;"

    def _input_guards(self) -> Iterator[Guard]:
        """That the inputs have their declared sizes, except where reading the symbols makes it so."""
        definitions = {name: size for name, (_, size) in self.signature.definitions.items()}
        for source, size in self.signature.axes():
            port = next((port for port in self.operator.inputs if port.source == source.input), None)
            what = (
                f"dim {source.position} of input {port.name!r}" if port else f"the length of {source.input!r}"
            )
            signs = (logic.at_least(dims.Symbol(name, signed=True).dim, 0) for name in sorted(_symbols(size)))
            for condition in (logic.equal(source.size, size), *signs):
                is_element = any(self.signature.definitions[name][0].is_element for name in _symbols(size))
                is_open = is_element or dims.substitute(condition, definitions) != 1
                if is_open and not (port and port.is_scalar):
                    yield Guard(condition, f"{what} must be {size}")

    def _define(self, symbol: str) -> Iterator[str]:
        field, (source, size) = self._names[symbol], self.signature.definitions[symbol]
        if source.is_element and source.input in self.signature.defaults:
            position = f"[{source.position}]" * (source.input not in self.signature.scalars)
            yield f"{field} = opc::size_max({self._attributes[source.input]}{position}, opc::unknown + 1);"
        elif source.is_element:
            number = self._numbers[source.input]
            for dtype in self.operator.input_types(number):
                read = f"opc::element_at<opc::{cxx.storage(dtype)}>(inputs[{number}], {source.position})"
                yield f"if (inputs[{number}].type == {ASCEND_TYPES[dtype].code}) {field} = {read};"
        else:
            yield f"{field} = {self._size(size, 'opc::unknown')};"
            for other, declared in self.signature.axes():
                if other != source and declared == dims.symbol(symbol):
                    yield f"if (!opc::known({field})) {field} = {self._names[str(other)]};"

    def _known(self, size: Size) -> str:
        return f"opc::known({', '.join(sorted(self._names[name] for name in _symbols(size)))})"

    def _size(self, size: Size, otherwise: str) -> str:
        text = cxx.size(size, self._names, checked=True)
        if isinstance(size, int) or (otherwise == "opc::unknown" and isinstance(size.atom, dims.Symbol)):
            return text
        return f"{self._known(size)} ? {text} : {otherwise}"

    def _guard(self, guard: Guard) -> str:
        broken = f"{self._known(guard.condition)} && !{cxx.size(guard.condition, self._names, checked=True)}"
        return refuse(broken, guard_text(guard))


def _symbols(size: Size) -> set[str]:
    return {variable.name for variable in dims.variables(size)}


def _either(options: Iterable[str]) -> str:
    return " or ".join(options)
