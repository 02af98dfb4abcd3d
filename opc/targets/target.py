"""The interface of a target.

A target is made before anything is compiled, and a cached model needs no more than that. So its module is
light, and its methods import what compiles.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar, Self

from opc.errors import Diagnostic, UnsupportedError, suggestion
from opc.shapes.dtypes import Array

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp
    from xdsl.ir import Dialect
    from xdsl.passes import ModulePass

    from opc.dialect.function import FuncOp
    from opc.lowering.program import Program
    from opc.runtime.folder import Folder
    from opc.runtime.native import NativeModel, NativeSession
    from opc.shapes.signature import Signature
    from opc.weights import Weight

STAGES = ("source", "canonical", "primitive", "fused", "loops", "scheduled")
Call = Callable[[Sequence[Array]], list[Array]]
"""Runs a program on inputs of one set of sizes."""


def option(help: str, default: Any = None, *, choices: Sequence[str] = (), metavar: str | None = None) -> Any:
    """A field of a target: a keyword of `opc.compile`, and a flag of the commands. It holds text, or with
    the default `()` a list of words."""
    return field(default=default, metadata={"help": help, "choices": choices, "metavar": metavar})


@dataclass(frozen=True)
class Model:
    """A function at the stage `source`, which a target must not change, and the model's name."""

    name: str
    function: FuncOp

    def ir(self) -> ModuleOp:
        """A copy, for passes to change."""
        from opc.dialect.context import new_module

        return new_module([self.function.clone()])


@dataclass
class KernelReport:
    """What `opc explain` shows of a launch: its code by title, why the target cannot run it, and details
    for the page's template."""

    listings: dict[str, object] = field(default_factory=dict)
    refusal: str | None = None
    on_core: Any = None


class Build:
    """A model compiled for `target`."""

    def __init__(self, target: Target) -> None:
        self.target = target

    def prepare(self, sizes: Mapping[str, int]) -> Call:
        """The call for these values of the symbols, which have passed the guards."""
        raise NotImplementedError

    def select(self, inputs: Mapping[str, Array]) -> Call | None:
        """The call for inputs like these, from a build that checks them itself, as an Ascend operator with
        its dtype variants does. With `None` they are checked against the model, and `prepare` is asked."""
        return None

    def native(self) -> NativeModel | None:
        """The library, for a caller that manages the memory and the threads itself."""
        return None

    def session(self) -> NativeSession | None:
        """What keeps the model's state. With `None`, Python does, and passes it to each call."""
        return None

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

    def code_paths(self, inputs: Mapping[str, Array]) -> Mapping[str, bool]:
        """The names of the ways to run among which sizes choose, and whether a call like this takes each."""
        return {}

    def snapshot(self) -> object:
        """What `Target.restore` needs, as an object that pickles, or `None` if it cannot be cached."""
        return None

    def timer(
        self, sizes: Mapping[str, int]
    ) -> tuple[Program, Callable[[Sequence[Array]], list[float]]] | None:
        """The program, and a call that gives the seconds of each of its launches."""
        return None


@dataclass(frozen=True)
class Target:
    """Its fields are its options. It needs a `name` and `build`; the rest have defaults."""

    name: ClassVar[str]
    listings: ClassVar[tuple[str, ...]] = ()
    """Its own stages for `--emit`, after those of the IR."""
    local_options: ClassVar[tuple[str, ...]] = ()
    """Those that hold for one machine, and so do not travel with a folder or a pickle."""
    is_simulated: ClassVar[bool] = False
    """Whether calls run on a checker, whose time says nothing of the hardware."""
    reports_counts: ClassVar[bool] = False
    """Whether its reports run the kernels, and so need inputs."""
    updates_inputs: ClassVar[bool] = False
    """Whether its builds can write results over donated inputs and over state."""
    saves_open_models: ClassVar[bool] = False
    """Whether a folder is of use for a model that each call compiles anew."""

    def __post_init__(self) -> None:
        for own in fields(self):
            value, choices = getattr(self, own.name), own.metadata["choices"]
            if own.default == ():
                object.__setattr__(
                    self, own.name, tuple(value.split(",") if isinstance(value, str) else value)
                )
            elif choices and value is not None and value not in choices:
                hint = suggestion(str(value), choices) or f"choose from {', '.join(choices)}"
                raise UnsupportedError(f"there is no {own.name} {value!r}", code="target", hint=hint)

    @property
    def options(self) -> dict[str, Any]:
        """The arguments of `opc.compile` that give this target."""
        return {"target": self.name} | {name: value for name, value in asdict(self).items() if value}

    def named(self, name: str) -> Self:
        """The target for a model whose name the user has chosen."""
        return self

    def within(self, options: Mapping[str, Any]) -> Self | None:
        """The target with which a folder that was compiled for this one meets the options, if it does."""
        return self if options.items() <= self.options.items() else None

    def prepared(self, function: FuncOp) -> FuncOp:
        """The model's function with the interface that the options ask for. It does not change again."""
        return function

    @property
    def optional_inputs(self) -> Mapping[str, float]:
        """Those that a call may leave out, each with the number that it then stands for."""
        return {}

    def require_tools(self) -> None:
        """Raise if this machine lacks what `build` needs to do its real work."""

    def warm_up(self) -> None:
        """Does what any build would need. It runs in a thread of its own while a large model is read."""

    def decomposition(self) -> ModulePass:
        """The pass that leaves only primitives."""
        from opc.passes.simplify import Decompose

        return Decompose()

    def preparation(self) -> Sequence[ModulePass]:
        """Its rewrites of the graph of primitives."""
        return ()

    def fusion(self) -> ModulePass:
        """The pass that fuses, with this target's limits."""
        from opc.passes.fuse import Fuse

        return Fuse()

    def lowering(self) -> Sequence[ModulePass]:
        """From fusions to a host program."""
        from opc.lowering.lower import Lower
        from opc.lowering.memory import PlanMemory
        from opc.lowering.merge import MergeFusions
        from opc.lowering.outline import OutlineKernels

        return MergeFusions(), Lower(), OutlineKernels(), PlanMemory()

    def schedule(self) -> Sequence[ModulePass]:
        """Its passes over the kernels."""
        return ()

    def own_dialects(self) -> Sequence[tuple[Dialect, Sequence[ModulePass]]]:
        """Dialects below the loop IR, each with its passes, for `opc opt`."""
        return ()

    def covers(self, model: Model) -> bool:
        """Whether it builds a model whose types are open until the call. If not, each call specialises it."""
        return False

    def canonical(self, model: Model) -> ModuleOp | None:
        """The stage `canonical` that it compiles first, if that is not the model's own."""
        return None

    def build(self, model: Model, ir: ModuleOp) -> Build:
        """`ir` is the model at the stage `canonical`, and may be changed. It raises `UnsupportedError` for
        what it refuses."""
        raise NotImplementedError

    def reopen(self, model: Model, folder: Folder) -> Build | None:
        """The build that a compiled folder holds, or `None` to compile its model again."""
        return None

    def fingerprint(self) -> object:
        """All that a build depends on beside the model, the options and opc. With `None`, none is cached."""
        return None

    def restore(self, snapshot: Any, signature: Signature, weights: Sequence[Weight]) -> Build:
        raise NotImplementedError

    def listing(self, stage: str, model: Model) -> str:
        """The text of one of its `listings`."""
        raise NotImplementedError

    def reports(
        self, model: Model, program: Program, inputs: Mapping[str, Array] | None, problems: list[Diagnostic]
    ) -> list[KernelReport]:
        """One for each launch. It may run the kernels on `inputs`, and add to `problems`."""
        return [KernelReport({"Loop IR": program.kernels[launch.kernel]}) for launch in program.launches]
