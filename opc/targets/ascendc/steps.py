"""A model as one Ascend operator, or where that cannot be as one for each distinct kernel."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import zip_longest
from typing import Any

from xdsl.ir import SSAValue

from opc.dialect.host import LaunchOp
from opc.dialect.ops.creation import number_as
from opc.dialect.syntax import type_of
from opc.errors import Diagnostic, UnsupportedError, VerifyError
from opc.lowering.program import Program
from opc.runtime.folder import Folder
from opc.shapes.dtypes import Array, DType
from opc.shapes.signature import ABSENT, Signature
from opc.shapes.types import TensorType
from opc.targets import pipeline
from opc.targets.ascendc.options import CoreOptions
from opc.targets.ascendc.project import CoreImplementation
from opc.targets.ascendc.socs import socs_in
from opc.targets.ascendc.updates import references_of
from opc.targets.execute import HostInterpreter
from opc.targets.interp.build import Interpreted
from opc.targets.interp.target import Interp
from opc.targets.operators import (
    Operator,
    Outlined,
    can_merge,
    describe,
    outline,
    outline_all,
    variants,
)
from opc.targets.operators.control import check_control_flow
from opc.targets.operators.editions import conventions
from opc.targets.operators.prototype import fills
from opc.targets.target import Call, Model

SPLIT_FIELD = "several_operators"
"""In a manifest: why the model is not one operator."""
Launch = Callable[[Operator, Sequence[Array], Mapping[str, Any]], Sequence[Array]]
"""Runs an operator on arrays in the order of its inputs, and on attributes by their names."""


@dataclass(frozen=True, eq=False)
class Step:
    """Form `k` of the operator is `outlined[k]`, from the model's form `forms[k]`. If the model is several
    operators, that is the kernel of `launches[k]`, and of any later launch that is like it."""

    operator: Operator
    forms: list[int]
    launches: list[LaunchOp]
    outlined: list[Outlined]
    tiles: Mapping[str, int]
    _implemented: dict[str, CoreImplementation | UnsupportedError] = field(default_factory=dict)

    def on_core(self, soc: str) -> CoreImplementation | UnsupportedError:
        """The operator on the AI Core of the SoCs, or why it cannot be."""
        if soc not in self._implemented:
            functions = [outlined.function for outlined in self.outlined]
            try:
                self._implemented[soc] = CoreImplementation(
                    self.operator, functions, socs_in(soc), self.tiles
                )
            except UnsupportedError as error:
                self._implemented[soc] = error
        return self._implemented[soc]

    def refusal(self, soc: str) -> Diagnostic | None:
        return error.diagnostics[0] if isinstance(error := self.on_core(soc), UnsupportedError) else None

    def interpret(self, form: int, inputs: Mapping[str, Array]) -> list[Array]:
        """What the kernel's loops give on NumPy."""
        program = pipeline.lower(Interp(), self.outlined[form].ir(), "fused")
        call = Interpreted(Interp(), program).prepare(program.signature.sizes_of(inputs))
        return call([inputs[name] for name in program.signature.inputs])


def _structure(program: Program, launch: LaunchOp) -> Hashable:
    """Equal for launches that one operator can serve, as those of a model's equal layers."""
    signature, kernel = program.signature, program.kernels[launch.kernel]
    parameters = {x: name for x, name in zip(program.inputs, signature.inputs) if name in signature.defaults}
    operands = list(launch.operands)
    form: list[Hashable] = [(type_of(x), parameters.get(x), operands.index(x)) for x in operands]
    numbers: dict[SSAValue, int] = {x: number for number, x in enumerate(kernel.block.args)}
    for op in kernel.block.walk():
        numbers.update({result: len(numbers) + k for k, result in enumerate(op.results)})
        properties = (f"{name}={value}" for name, value in op.properties.items())
        inner = sum(len(region.block.ops) for region in op.regions)
        form.append((op.name, inner, *properties, *map(numbers.get, op.operands), *map(type_of, op.results)))
    return tuple(form)


class Steps:
    """`operator` is the whole model, and `programs` has the host program of each of its forms. `split` says
    why it is not the one step, if so. A `stored` folder says how its operators were written."""

    def __init__(self, target: CoreOptions, model: Model, stored: Folder | None = None) -> None:
        self.model = model
        self.target, self.stored, self.signature = target, stored, model.function.signature
        self.conventions = conventions(target.op_type, True, stored, fills(self.signature, target.optional))
        self.variants = variants(model.function, target.dtypes, self.conventions.edition)
        self.operator = describe(model.name, model.function, self.variants, self.conventions)
        # An earlier edition's kernels must be found again as they were.
        is_current = self.conventions.edition > 3
        lowering = target if is_current else replace(target.without_cube(), fallback=None)
        self.programs = [pipeline.lower(lowering, v.ir(keeps_updates=is_current)) for v in self.variants]
        check_control_flow(self.programs, on_core=True)
        self.split: str | None = None
        self.of_launch: dict[LaunchOp, tuple[Operator, Outlined]] = {}
        whole = self._whole(model)
        self.steps = [whole] if whole else self._by_kernel(shares=is_current)

    @property
    def needs_caller(self) -> bool:
        """Whether a call is several launches, which the project's own caller makes."""
        return bool(self.split) and self.conventions.edition > 3

    def _whole(self, model: Model) -> Step | None:
        if self.stored and (self.conventions.edition < 3 or SPLIT_FIELD in self.stored.manifest):
            self.split = str(self.stored.manifest.get(SPLIT_FIELD, "it was compiled so"))
            return None
        outlined, ranks = (
            [outline_all(program, model.function.symbol) for program in self.programs],
            self.operator.ranks,
        )
        functions, choices = [o.function for o in outlined], [variant.choices for variant in self.variants]
        if len(functions) > 1 and not can_merge(functions, choices):
            return self._cannot_be_one("its constants differ between the element types")
        if ranks and any(program.weights for program in self.programs):
            return self._cannot_be_one("it has a constant of several elements")
        kept = [references_of(variant.function).items() for variant in self.variants]
        may_refer = self.conventions.edition > 3 and not (ranks or self.target.backward)
        references = {
            new: old for new, old in kept[0] if may_refer and all((new, old) in own for own in kept)
        }
        operator = Operator(
            model.name, functions, self.signature, choices, self.conventions, ranks, references
        )
        for number, port in enumerate(operator.inputs):
            is_list = (
                operator.input_types(number) == [DType.i64] and len(port.shape) <= 1 and port.fill is None
            )
            if port in operator.valued_inputs and not is_list:
                return self._cannot_be_one(
                    f"input {port.source!r} gives sizes, and is not a required list of i64"
                )
        step = Step(operator, list(range(len(outlined))), [], outlined, self.target.tile_sizes)
        if not self.stored and (refusal := step.refusal(self.target.soc)):
            return self._cannot_be_one(refusal.message, refusal)
        return step

    def _cannot_be_one(self, reason: str, refusal: Diagnostic | None = None) -> Step | None:
        self.split = f"{refusal.op}: {reason}" if refusal and refusal.op else reason
        if self.operator.ranks or self.conventions.fills:
            what = "of any rank" if self.operator.ranks else "with optional inputs"
            message = f"a model {what} must be one operator, but {reason}"
            found = refusal or Diagnostic("ai-core", "", op=self.operator.name)
            raise UnsupportedError(
                [replace(found, message=message, hint="the target aicpu has fewer limits")]
            )
        return None

    def _by_kernel(self, *, shares: bool) -> list[Step]:
        rows = list(zip_longest(*(program.launches for program in self.programs)))
        stem, found = self.operator.snake, dict[Hashable, list[Step]]()
        for row in rows:
            key = tuple(op and _structure(p, op) for p, op in zip(self.programs, row)) if shares else row
            if key not in found:
                found[key] = list(self._steps(f"{stem[:32]}_k{len(found)}" if rows[1:] else stem, row))
            for step in found[key]:
                for form, first, outlined in zip(step.forms, step.launches, step.outlined):
                    own = dict(zip(first.operands, row[form].operands))
                    values = {name: own[x] for name, x in outlined.values.items()}
                    results = tuple(own[x] for x in outlined.results)
                    self.of_launch[row[form]] = (
                        step.operator,
                        replace(outlined, values=values, results=results),
                    )
        return [step for steps in found.values() for step in steps]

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
            launched, functions = [present[form] for form in forms], [outlined[form] for form in forms]
            yield Step(operator, forms, launched, functions, self.target.tile_sizes)

    def select(self, inputs: Mapping[str, Array], launch: Launch) -> Call:
        """The call for inputs of these types and sizes, which are checked here. Python follows the host
        program, which serves to count and to plan, and for folders whose caller cannot be simulated."""
        form = self.operator.form_of(inputs)
        if self.operator.ranks or any(array is ABSENT for array in inputs.values()):
            # Its own shape rule checks the call.
            return partial(self._launch_whole, launch, form)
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

        if not self.split:
            return partial(self._launch_whole, launch, form)

        def call(arrays: Sequence[Array]) -> list[Array]:
            named = dict(zip(self.signature.inputs, arrays))
            run = HostInterpreter(self.programs[form], partial(self._launch, launch, named)).prepare(sizes)
            return run([named[name].reshape(shape) for name, shape in shapes.items()])

        return call

    def _launch_whole(self, launch: Launch, form: int, arrays: Sequence[Array]) -> list[Array]:
        (step,), named = self.steps, dict(zip(self.signature.inputs, arrays))
        weights = self.programs[form].weights
        named |= {name: weights[x].array for name, x in step.outlined[form].values.items() if x in weights}
        tensors = [named[port.source] for port in step.operator.inputs]
        for number, port in enumerate(step.operator.inputs):
            if port.is_scalar and tensors[number].size == 1:
                tensors[number] = tensors[number].reshape((1,) * len(port.shape))
        return list(launch(step.operator, tensors, step.operator.attribute_values(named)))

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
