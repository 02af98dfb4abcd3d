"""The CPU checker: a strict implementation of the Ascend C kernel and host API. See `docs/ascend-checker.md`."""

from opc.targets.ascendc.checker.definition import Attribute, Definition, Parameter, Spec
from opc.targets.ascendc.checker.project import SOCS, CoreCounts, Launch, Operator, Project
from opc.targets.ascendc.checker.runner import SYNC_MODES

__all__ = [
    "SOCS",
    "SYNC_MODES",
    "Attribute",
    "CoreCounts",
    "Definition",
    "Launch",
    "Operator",
    "Parameter",
    "Project",
    "Spec",
]
