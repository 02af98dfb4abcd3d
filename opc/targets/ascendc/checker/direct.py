"""A program that launches its own kernels with `<<<...>>>`, on the checker."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from opc.errors import Diagnostic, Location, ParseError
from opc.runtime.process import scratch_folder
from opc.runtime.toolchain import kept
from opc.targets.ascendc.checker import build
from opc.targets.ascendc.checker.counts import CoreCounts, cycle_bounds
from opc.targets.ascendc.checker.kernel import device_macros
from opc.targets.ascendc.checker.project import SOCS, require_settings
from opc.targets.ascendc.checker.runner import CheckerRunner
from opc.targets.ascendc.checker.sources import Sources

_COMMENT_OR_TEXT = r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"'
_LAUNCH = re.compile(rf"{_COMMENT_OR_TEXT}|<<<(?P<grid>[^;]*?)>>>", re.S)
_KERNEL = re.compile(
    rf"{_COMMENT_OR_TEXT}|(?P<head>(?:__(?:cube|vector|mix)__[^;{{}}\n]*)?\b__global__\b[^;{{}}]*\{{)", re.S
)


@dataclass(frozen=True)
class DirectLaunch:
    """`bounds` is as that of a `Launch`. Tensors are numbered in the order of their `aclrtMalloc`."""

    cores: list[CoreCounts]
    bounds: dict[str, int]


@dataclass(frozen=True)
class ProgramRun:
    launches: list[DirectLaunch]
    warnings: tuple[Diagnostic, ...]
    printed: str


def _crew(head: str) -> str:
    """The Cube and vector cores of a block. With none, `KERNEL_TASK_TYPE_DEFAULT` decides."""
    if mixed := re.search(r"__mix__\s*\(([^)]*)\)", head):
        return mixed[1]
    return "1, 0" if "__cube__" in head else "0, 1" if "__vector__" in head else "0, 0"


def _as_cxx(text: str) -> str:
    """Every line keeps its number."""
    text = _LAUNCH.sub(lambda m: f" << ::checker::Grid({m['grid']})" if m["grid"] else m[0], text)
    return _KERNEL.sub(
        lambda m: f"{m[0]} if (::checker::tells_crew({{{_crew(m[0])}}})) return;" if m["head"] else m[0], text
    )


def _with_headers(path: Path) -> tuple[Sources, str]:
    """The file and those beside it that it includes, and its name among them."""
    files, pending = dict[Path, bytes](), [path]
    while pending:
        if (file := Path(os.path.normpath(pending.pop()))) in files:
            continue
        try:
            files[file] = file.read_bytes()
        except OSError as error:
            message = f"cannot read the file: {error.strerror}"
            raise ParseError(message, code="file", location=Location(str(file))) from None
        names = re.findall(r'#\s*include\s*"(.+?)"', Sources({"file.h": files[file]}).files["file.h"])
        pending += filter(Path.is_file, (file.parent / name for name in names))
    root = os.path.commonpath([os.path.abspath(file.parent) for file in files])
    named = {Path(os.path.relpath(file, root)).as_posix(): data for file, data in files.items()}
    return Sources(named, Path(root if path.is_absolute() else os.path.relpath(root))), next(iter(named))


def run_program_file(
    path: str | Path,
    soc: str = SOCS[0],
    *,
    macros: Mapping[str, object] | None = None,
    sync: str = "explicit",
    patience: int = 10,
    folder: str | Path = ".",
) -> ProgramRun:
    """Builds an `.asc` file with these `macros`, and runs its `main` in `folder`."""
    require_settings(soc, sync)
    sources, name = _with_headers(Path(path))
    files = {own: _as_cxx(text) for own, text in sources.files.items()}
    defined = {**device_macros(soc, files.values()), **(macros or {})}
    library = kept(partial(build.build_program, sources, files, name, defined))
    place = Location(str(path))
    runner = CheckerRunner(
        kept(build.build_runner), library, sources, soc, sync, patience, False, None, place
    )
    with scratch_folder() as scratch:
        answer = runner.ask("main", [Path(folder).resolve()], scratch)
    launches, cores = [], list[CoreCounts]()
    for record in answer.records:
        if record["kind"] == "core":
            cores.append(CoreCounts.parse(record, [str(k) for k in range(len(record["read"]))]))
        elif record["kind"] == "launch":
            launches.append(DirectLaunch(cores, cycle_bounds(cores, record["footprint"])))
            cores = []
    return ProgramRun(launches, answer.warnings, answer.printed)
