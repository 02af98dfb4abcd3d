"""A model as a sequence of Ascend operators, one for each kernel, and running them in order."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest

from xdsl.dialects.builtin import ModuleOp

from opc.api.module import Module, graph_of
from opc.dialect.function import entry
from opc.dialect.loop import KernelOp
from opc.dialect.ops.creation import number_as
from opc.errors import VerifyError
from opc.lowering.program import Program
from opc.shapes import dims
from opc.shapes.dtypes import Array, DType
from opc.shapes.signature import Number, Signature
from opc.shapes.types import TensorType
from opc.targets import Call
from opc.targets.operators import (
    FOR_AI_CORE,
    Conventions,
    Operator,
    Outlined,
    can_merge,
    describe,
    outline,
    variants,
)

Launch = Callable[[Operator, Sequence[Array], Mapping[str, Number]], Sequence[Array]]
"""Runs an operator on arrays in the order of its inputs, and on attributes by their names."""


@dataclass(frozen=True, eq=False)
class Step:
    """Form `k` of the operator is `kernels[k]`, of the model's form `forms[k]`, and `outlined[k]` is that
    kernel as a function."""

    operator: Operator
    forms: list[int]
    kernels: list[KernelOp]
    outlined: list[Outlined]


class Steps:
    """`operator` is the whole model, and `programs` has each of its forms as `lower` leaves it."""

    def __init__(
        self,
        module: Module,
        dtypes: Sequence[str],
        lower: Callable[[ModuleOp], object],
        conventions: Conventions = FOR_AI_CORE,
    ) -> None:
        source, self.conventions = graph_of(module), conventions
        self.signature, self.variants = source.signature, variants(source, dtypes, conventions.edition)
        self.operator = describe(module.name, source, self.variants, conventions)
        self.programs = []
        for ir in (variant.ir() for variant in self.variants):
            lower(ir)
            self.programs.append(Program(entry(ir)))
        rows = list(zip_longest(*(program.kernels for program in self.programs)))
        self.steps = [
            step
            for number, row in enumerate(rows)
            for step in self._steps(
                self.operator.snake[:32] + f"_k{number}" if rows[1:] else self.operator.snake, row
            )
        ]

    def _steps(self, title: str, kernels: Sequence[KernelOp | None]) -> Iterator[Step]:
        """The forms' kernels at one place are one operator, if its types and attributes tell them apart."""
        present = {form: kernel for form, kernel in enumerate(kernels) if kernel is not None}
        outlined = {
            form: outline(self.programs[form], kernel, self.conventions.edition)
            for form, kernel in present.items()
        }
        choices = {form: self.variants[form].choices for form in present}
        is_one = can_merge([o.function for o in outlined.values()], list(choices.values()))
        for forms in [list(present)] if is_one else [[form] for form in present]:
            own, chosen = outlined[forms[0]].function.signature, choices[forms[0]]
            defaults = {**own.defaults, **{name: self.signature.defaults[name] for name in chosen}}
            parameters = Signature(
                {**own.inputs, **{n: self.signature.inputs[n] for n in chosen}}, {}, defaults
            )
            name = title if is_one else f"{title}_form{forms[0]}"
            # A numbered name is none of the toolkit's, and so needs no prefix.
            is_numbered = name != self.operator.snake
            operator = Operator(
                name,
                [outlined[form].function for form in forms],
                parameters,
                [choices[form] for form in forms],
                replace(self.conventions, op_type=name)
                if is_numbered or self.conventions.op_type
                else self.conventions,
            )
            yield Step(operator, forms, [present[form] for form in forms], [outlined[form] for form in forms])

    def select(self, inputs: Mapping[str, Array], launch: Launch) -> Call:
        """The call for inputs of these types and sizes, which are checked here."""
        form = self.operator.form_of(inputs)
        signature = self.programs[form].signature
        shapes = {name: inputs[name].shape for name in signature.inputs}
        for port in self.operator.inputs:
            if port.is_scalar and inputs[port.source].size == 1:
                shapes[port.source] = (1,) * len(port.shape)
            elif port.is_scalar or len(shapes[port.source]) != len(port.shape):
                wanted = "one element" if port.is_scalar else f"rank {len(port.shape)}"
                message = (
                    f"input {port.source!r} must have {wanted}, but is {TensorType.of(inputs[port.source])}"
                )
                raise VerifyError(message, code="input-shape")
        elements = {n: tuple(inputs[n].reshape(-1).tolist()) for n in shapes if signature.element_symbols(n)}
        sizes = signature.bind(shapes, elements)
        signature.check_shapes(shapes, sizes)
        for guard in self.programs[form].guards:
            if dims.substitute(guard.condition, sizes) == 0:
                message = guard.message + signature.explain(guard.condition, sizes)
                raise VerifyError(message, code=guard.code, location=guard.location, op=guard.op)
        return partial(self._run, form, shapes, sizes, launch)

    def _run(
        self,
        form: int,
        shapes: Mapping[str, tuple[int, ...]],
        sizes: Mapping[str, dims.Size],
        launch: Launch,
        arrays: Sequence[Array],
    ) -> list[Array]:
        program, named = self.programs[form], dict(zip(self.signature.inputs, arrays))
        values = {value: weight.array for value, weight in program.weights.items()}
        values |= {value: named[name].reshape(shapes[name]) for name, value in zip(shapes, program.inputs)}
        steps = [(step, step.forms.index(form)) for step in self.steps if form in step.forms]
        last_reader = {x: step for step, own in steps for x in step.kernels[own].operands}
        for step, own in steps:
            kernel, outlined = step.kernels[own], step.outlined[own]
            given = named | {name: number_as(int(sizes[name]), DType.i64) for name in outlined.sizes}
            tensors = [values[outlined.values[port.source]] for port in step.operator.inputs]
            results = launch(step.operator, tensors, step.operator.attribute_values(given))
            values.update(zip(outlined.results, results, strict=True))
            for x in set(kernel.operands).difference(program.outputs):
                if last_reader[x] is step:
                    del values[x]
        return [values[value] for value in program.outputs]
