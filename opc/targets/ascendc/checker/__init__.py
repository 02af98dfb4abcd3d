"""A strict implementation of the Ascend C kernel and host API on the CPU. See `docs/ascend-checker.md`."""

from opc.targets.ascendc.checker.counts import CoreCounts, CubeCounts
from opc.targets.ascendc.checker.definition import DeclaredAttribute, Definition, Parameter, Spec
from opc.targets.ascendc.checker.direct import DirectLaunch, ProgramRun, run_program_file
from opc.targets.ascendc.checker.launch import BuiltOperator, Launch
from opc.targets.ascendc.checker.project import SOCS, Project
from opc.targets.ascendc.checker.runner import SYNC_MODES
from opc.targets.ascendc.checker.sources import Sources

__all__ = [
    "SOCS",
    "SYNC_MODES",
    "BuiltOperator",
    "CoreCounts",
    "CubeCounts",
    "DeclaredAttribute",
    "Definition",
    "DirectLaunch",
    "Launch",
    "Parameter",
    "ProgramRun",
    "Project",
    "Sources",
    "Spec",
    "run_program_file",
]
