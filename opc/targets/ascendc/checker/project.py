"""An operator project on the checker."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from opc.caching import cached_property
from opc.errors import Location, UnsupportedError, VerifyError, suggestion
from opc.runtime.process import scratch_folder
from opc.runtime.toolchain import kept
from opc.targets.ascendc.checker import build
from opc.targets.ascendc.checker.definition import Definition
from opc.targets.ascendc.checker.kernel import KernelBuilds
from opc.targets.ascendc.checker.launch import BuiltOperator
from opc.targets.ascendc.checker.runner import SYNC_MODES, CheckerRunner
from opc.targets.ascendc.checker.sources import HOST, KERNEL, Sources

SOCS = ("ascend910b", "ascend310p")


def require_settings(soc: str, sync: str) -> None:
    for name, value, choices in (("soc", soc, SOCS), ("sync mode", sync, SYNC_MODES)):
        if value not in choices:
            hint = suggestion(value, choices)
            raise UnsupportedError(f"there is no {name} {value!r}", code="target", hint=hint)


class Project:
    """The files of `op_host` and `op_kernel`, by their paths within the project.

    `sync` is what the project may leave to the device compiler: nothing (`explicit`), barriers between
    vector instructions (`pipes`), or those and the scalar pipe's flags (`auto`). Code that runs for
    `patience` seconds with no progress has hung. With `saturates_f32`, f32 has no infinite or NaN results, as
    may be so on ascend310p.
    """

    def __init__(
        self,
        files: Mapping[str, str | bytes] | Sources,
        soc: str = SOCS[0],
        *,
        sync: str = "explicit",
        patience: int = 10,
        saturates_f32: bool = False,
    ) -> None:
        require_settings(soc, sync)
        self.sources = files if isinstance(files, Sources) else Sources(files)
        self.soc, self.sync, self.patience, self.saturates_f32 = soc, sync, patience, saturates_f32
        self._place = Location(str(self.sources.root)) if self.sources.root else None
        for side in (HOST, KERNEL):
            if not self.sources.units(side):
                raise VerifyError(
                    f"the project has no .cpp file in {side}", code="project", location=self._place
                )

    @classmethod
    def open(
        cls, folder: str | Path, soc: str = SOCS[0], *, sync: str = "explicit", patience: int = 10
    ) -> Project:
        return cls(Sources.read(Path(folder)), soc, sync=sync, patience=patience)

    @cached_property
    def operators(self) -> dict[str, BuiltOperator]:
        """By type. The first use builds the host files."""
        program, host = kept(build.build_runner), kept(partial(build.build_host, self.sources))
        settings = self.soc, self.sync, self.patience, self.saturates_f32
        runner = CheckerRunner(program, host, self.sources, *settings, None, self._place)
        with scratch_folder() as folder:
            answer = runner.ask("describe", [], folder)
        operators = {}
        for record in answer.of_kind("operator"):
            definition = Definition.parse(record, self.sources.location(record["file"], record["line"]))
            kernel = KernelBuilds(
                self.sources, definition, self.soc, answer.of_kind("tiling"), answer.of_kind("key")
            )
            operators[definition.type] = BuiltOperator(definition, kernel, runner)
        if not operators:
            raise VerifyError(f"no file in {HOST} has an OP_ADD", code="project", location=self._place)
        return operators
