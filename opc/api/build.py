"""What to compile for, and what a target makes of a model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from opc.errors import UnsupportedError, suggestion

if TYPE_CHECKING:
    from opc.shapes.dtypes import Array
    from opc.targets import Call
    from opc.weights import Weight

TARGETS = ("cpp", "interp", "aicpu", "ascendc")
SOCS = ("ascend910b", "ascend310p")
ASCEND_TARGETS = ("ascendc", "aicpu")
_TAKEN_BY = {
    "cpu": ("cpp",),
    "soc": ("ascendc",),
    "fallback": ("ascendc",),
    "vendor": ("ascendc",),
    "dtypes": ASCEND_TARGETS,
    "op_type": ASCEND_TARGETS,
}


@dataclass(frozen=True)
class Options:
    """What to compile for. An option that is not given is left to the target."""

    target: str = "cpp"
    cpu: str | None = None
    soc: str | None = None
    fallback: str | None = None
    dtypes: tuple[str, ...] = ()
    op_type: str | None = None
    vendor: str | None = None

    def __post_init__(self) -> None:
        for name, choices in (("target", TARGETS), ("soc", SOCS), ("fallback", ("aicpu",))):
            if (value := getattr(self, name)) not in choices and (value or name == "target"):
                hint = suggestion(str(value), choices) or f"choose from {', '.join(choices)}"
                raise UnsupportedError(f"there is no {name} {value!r}", code="target", hint=hint)
        for name, targets in _TAKEN_BY.items():
            if getattr(self, name) and self.target not in targets:
                message = f"the option {name} is for {' and '.join(targets)}, not for {self.target}"
                raise UnsupportedError(message, code="target")


class Build:
    """A model compiled for one target."""

    options: Options

    def select(self, inputs: Mapping[str, Array]) -> Call | None:
        """The call for inputs like these, from a build that checks them itself, as an Ascend operator with
        its dtype variants does. With `None` they are checked against the model, and `prepare` is asked."""
        return None

    def prepare(self, sizes: Mapping[str, int]) -> Call:
        """The call for these values of the symbols, which have passed the guards."""
        raise NotImplementedError

    def files(self) -> Mapping[str, bytes]:
        """What a compiled folder holds beside the model, the weights and the manifest."""
        return {}

    def weights(self) -> Iterable[Weight]:
        """The constants that those files need, beyond the model's own."""
        return ()

    def manifest(self) -> Mapping[str, Any]:
        return {}

    def notes(self) -> Iterable[str]:
        """Lines for the user about how the model was compiled."""
        return ()
