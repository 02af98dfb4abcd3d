"""What the two Ascend targets share: a model becomes operators, each registered for several types."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Self

from opc.shapes.dtypes import as_dtype
from opc.targets.target import Model, Target, option

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp


@dataclass(frozen=True)
class AscendTarget(Target):
    has_aclnn: ClassVar[bool] = False
    is_simulated = True
    dtypes: tuple[str, ...] = option("Register the operator for these types.", (), metavar="TYPE,...")
    op_type: str | None = option("The operator's type. Default: from the model's name.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for dtype in self.dtypes:
            as_dtype(dtype)

    def named(self, name: str) -> Self:
        return replace(self, op_type=self.op_type or name)

    def covers(self, model: Model) -> bool:
        from opc.targets.operators.variants import can_be_operator

        return can_be_operator(model.function, self.dtypes)

    def canonical(self, model: Model) -> ModuleOp:
        from opc.targets.operators.variants import variants

        return variants(model.function, self.dtypes)[0].ir()
