"""What the two Ascend targets share: a model becomes operators, each registered for several types."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, ClassVar, Self

from opc.shapes.dtypes import as_dtype
from opc.targets.target import Model, Target, option

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from opc.dialect.function import FuncOp


@dataclass(frozen=True)
class AscendTarget(Target):
    has_aclnn: ClassVar[bool] = False
    is_simulated = True
    dtypes: tuple[str, ...] = option("Register the operator for these types.", (), metavar="TYPE,...")
    op_type: str | None = option("The operator's type. Default: from the model's name.")
    vendor: str | None = option("The folder that its package installs into. Default: opc_NAME.")
    input_names: tuple[str, ...] = option("Rename the inputs.", (), metavar="NAME,...")
    output_names: tuple[str, ...] = option("Rename the outputs.", (), metavar="NAME,...")
    attributes: tuple[str, ...] = option(
        "Make an input, or the float literal of this value, an attribute.", (), metavar="NAME=DEFAULT,..."
    )
    optional: tuple[str, ...] = option(
        "Inputs that stand for a number when they are left out.", (), metavar="NAME=NUMBER,..."
    )
    backward: tuple[str, ...] = option(
        "Add the backward operator for these inputs, or for all, and autograd with it.",
        (),
        metavar="INPUT,...",
    )

    def __post_init__(self) -> None:
        for own in fields(self):
            if isinstance(given := getattr(self, own.name), Mapping):
                words = (
                    f"{name}={json.dumps(value, separators=(';', ':'))}" for name, value in given.items()
                )
                object.__setattr__(self, own.name, tuple(words))
        super().__post_init__()
        for dtype in self.dtypes:
            as_dtype(dtype)

    def named(self, name: str) -> Self:
        return replace(self, op_type=self.op_type or name)

    def prepared(self, function: FuncOp) -> FuncOp:
        from opc.targets.operators.prototype import with_prototype

        return with_prototype(function, self.input_names, self.output_names, self.attributes)

    @property
    def optional_inputs(self) -> Mapping[str, float]:
        from opc.targets.operators.prototype import settings

        return settings("optional", self.optional)

    def for_backward(self, op_type: str) -> Self:
        """The target for the backward operator of the one with this type."""
        return replace(self, op_type=f"{op_type}Grad", backward=())

    def covers(self, model: Model) -> bool:
        from opc.targets.operators.variants import can_be_operator

        return can_be_operator(model.function, self.dtypes)

    def canonical(self, model: Model) -> ModuleOp:
        from opc.targets.operators.variants import variants

        return variants(model.function, self.dtypes)[0].ir()
