"""A model as a sequence of Ascend operators, one for each kernel, and running them in order."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest

from opc.dialect.host import LaunchOp
from opc.dialect.ops.creation import number_as
from opc.errors import VerifyError
from opc.runtime.folder import Folder
from opc.shapes.dtypes import Array, DType
from opc.shapes.signature import Number, Signature
from opc.shapes.types import TensorType
from opc.targets import pipeline
from opc.targets.ascend import AscendTarget
from opc.targets.execute import HostInterpreter
from opc.targets.interp.build import Interpreted
from opc.targets.interp.target import Interp
from opc.targets.operators import (
    Operator,
    Outlined,
    can_merge,
    describe,
    outline,
    variants,
)
from opc.targets.operators.editions import conventions
from opc.targets.target import Call, Model

Launch = Callable[[Operator, Sequence[Array], Mapping[str, Number]], Sequence[Array]]
"""Runs an operator on arrays in the order of its inputs, and on attributes by their names."""


@dataclass(frozen=True, eq=False)
class Step:
    """Form `k` of the operator is `launches[k]`, of the model's form `forms[k]`, and `outlined[k]` is that
    launch's kernel as a function."""

    operator: Operator
    forms: list[int]
    launches: list[LaunchOp]
    outlined: list[Outlined]

    def interpret(self, form: int, inputs: Mapping[str, Array]) -> list[Array]:
        """What the kernel's loops give on NumPy."""
        program = pipeline.lower(Interp(), self.outlined[form].ir(), "fused")
        call = Interpreted(Interp(), program).prepare(program.signature.sizes_of(inputs))
        return call([inputs[name] for name in program.signature.inputs])


class Steps:
    """`operator` is the whole model, and `programs` has the host program of each of its forms. A `stored`
    folder says by which conventions its operators were written."""

    def __init__(self, target: AscendTarget, model: Model, stored: Folder | None = None) -> None:
        self.target, self.stored, self.signature = target, stored, model.function.signature
        self.conventions = conventions(target.op_type, True, stored)
        self.variants = variants(model.function, target.dtypes, self.conventions.edition)
        self.operator = describe(model.name, model.function, self.variants, self.conventions)
        self.programs = [pipeline.lower(target, variant.ir()) for variant in self.variants]
        rows = list(zip_longest(*(program.launches for program in self.programs)))
        self.steps = [
            step
            for number, row in enumerate(rows)
            for step in self._steps(
                self.operator.snake[:32] + f"_k{number}" if rows[1:] else self.operator.snake, row
            )
        ]
        self.of_launch = {
            launch: (step.operator, outlined)
            for step in self.steps
            for launch, outlined in zip(step.launches, step.outlined)
        }

    def _steps(self, title: str, launches: Sequence[LaunchOp | None]) -> Iterator[Step]:
        """The forms' kernels at one place are one operator, if its types and attributes tell them apart."""
        present = {form: launch for form, launch in enumerate(launches) if launch is not None}
        outlined = {
            form: outline(self.programs[form], launch, self.conventions.edition)
            for form, launch in present.items()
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
        sizes = signature.sizes_of({name: inputs[name].reshape(shape) for name, shape in shapes.items()})
        signature.check_guards(self.programs[form].guards, sizes)

        def call(arrays: Sequence[Array]) -> list[Array]:
            named = dict(zip(self.signature.inputs, arrays))
            run = HostInterpreter(self.programs[form], partial(self._launch, launch, named)).prepare(sizes)
            return run([named[name].reshape(shape) for name, shape in shapes.items()])

        return call

    def _launch(
        self,
        launch: Launch,
        named: Mapping[str, Array],
        op: LaunchOp,
        inputs: Sequence[Array],
        outputs: Sequence[Array],
        sizes: Mapping[str, int],
    ) -> list[Array]:
        (operator, outlined), values = self.of_launch[op], dict(zip(op.inputs, inputs))
        given = {**named, **{name: number_as(sizes[name], DType.i64) for name in outlined.sizes}}
        tensors = [values[outlined.values[port.source]] for port in operator.inputs]
        results = launch(operator, tensors, operator.attribute_values(given))
        values.update(zip(outlined.results, results, strict=True))
        return [values[buffer] for buffer in op.outputs]
