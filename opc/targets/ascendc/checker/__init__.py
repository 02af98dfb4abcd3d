"""A strict implementation of the Ascend C kernel and host API on the CPU. See `docs/ascend-checker.md`."""

from opc.targets.ascendc.checker.definition import Attribute, Definition, Parameter, Spec
from opc.targets.ascendc.checker.launch import CoreCounts, Launch, Operator
from opc.targets.ascendc.checker.project import SOCS, Project
from opc.targets.ascendc.checker.runner import SYNC_MODES
from opc.targets.ascendc.checker.sources import Sources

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
    "Sources",
    "Spec",
]
