"""A strict implementation of the Ascend C kernel and host API on the CPU. See `docs/ascend-checker.md`."""

from opc.targets.ascendc.checker.definition import DeclaredAttribute, Definition, Parameter, Spec
from opc.targets.ascendc.checker.launch import BuiltOperator, CoreCounts, Launch
from opc.targets.ascendc.checker.project import SOCS, Project
from opc.targets.ascendc.checker.runner import SYNC_MODES
from opc.targets.ascendc.checker.sources import Sources

__all__ = [
    "SOCS",
    "SYNC_MODES",
    "BuiltOperator",
    "CoreCounts",
    "DeclaredAttribute",
    "Definition",
    "Launch",
    "Parameter",
    "Project",
    "Sources",
    "Spec",
]
