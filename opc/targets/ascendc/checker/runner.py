"""What is asked of the runner, and its answers.

A request is a list of numbers and counted strings: the task, the seconds of patience, the SoC, the sync mode,
whether f32 saturates, and the host library; then, to infer, tile or run, the operator, each tensor's type,
rank and sizes, and each attribute; then, to run, the kernel library. Tensors travel in the files `input0`,
`output0` and so on. For the task `main`, the library is a whole program, and its working folder follows.
"""

from __future__ import annotations

import json
import shutil
import signal
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from opc.errors import BuildError, Diagnostic, Location, VerifyError
from opc.runtime.process import run_program
from opc.targets.ascendc.checker.sources import Sources

SYNC_MODES = ("explicit", "pipes", "auto")
_CUBE = 1
_CRASHES = {
    signal.SIGFPE: "an integer is divided by zero",
    signal.SIGSEGV: "a bad pointer is followed, or the stack overflows",
    signal.SIGABRT: "the code aborts, or throws an exception",
}

Record = dict[str, Any]


@dataclass(frozen=True)
class Answer:
    records: list[Record]
    warnings: tuple[Diagnostic, ...]
    printed: str

    def of_kind(self, kind: str) -> list[Record]:
        return [record for record in self.records if record["kind"] == kind]


@dataclass(frozen=True)
class CheckerRunner:
    program: Callable[[], Path]
    host_library: Callable[[], Path]
    sources: Sources
    soc: str
    sync: str
    patience: int
    saturates_f32: bool
    op: str | None = None
    host_place: Location | None = None
    kernel_place: Location | None = None
    """The last two are shown for a finding that has no line of its own."""

    def ask(self, task: str, fields: Sequence[int | str | bytes | Path], folder: Path) -> Answer:
        modes = SYNC_MODES.index(self.sync), int(self.saturates_f32)
        head = (task, self.patience, self.soc, *modes, self.host_library())
        request = b"".join(map(_encoded, (*head, *fields)))
        report = folder / "report.jsonl"
        report.write_bytes(b"")
        done = run_program([self.program()], request, folder, joins_streams=True)
        lines = report.read_text(encoding="utf-8", errors="replace").split("\n")
        records = [json.loads(line) for line in lines if line.endswith("}")]
        return self._answer(records, done.stdout, done.status)

    def _answer(self, records: list[Record], printed: str, status: int) -> Answer:
        libraries: list[str] = []
        findings = []
        for record in records:
            if record["kind"] == "library":
                libraries.append(record["path"])
            elif record["kind"] in ("finding", "signal"):
                findings.append(self._diagnostic(record, libraries))
        warnings = tuple(finding for finding in findings if finding.severity == "warning")
        if records and records[-1]["kind"] == "done":
            return Answer(records, warnings, printed)
        if len(findings) > len(warnings):
            error = findings[-1]
        else:
            how = f"is killed by signal {-status}" if status < 0 else f"exits with status {status}"
            error = Diagnostic("crash", f"the project's code {how}", self._default_place(libraries), self.op)
        if last_words := printed.strip()[-2000:]:
            if error.code in ("tiling", "infer-shape", "infer-type"):
                error = replace(error, message=f"{error.message}: {last_words}")
            else:
                notes = [error.hint, f"the code printed: {last_words}"]
                error = replace(error, hint="\n  ".join(filter(None, notes)))
        raise (BuildError if error.code in ("load", "file", "memory") else VerifyError)([error, *warnings])

    def _default_place(self, libraries: Sequence[str]) -> Location | None:
        return self.kernel_place if len(libraries) > 1 else self.host_place

    def _diagnostic(self, record: Record, libraries: Sequence[str]) -> Diagnostic:
        if record["kind"] == "signal":
            record = record | self._explain_signal(signal.Signals(record["number"]))
        stack = self._trace(libraries[-1], record["stack"]) if libraries else []
        own = self.sources.location(record["file"], record["line"], word=record["call"])
        location = own or next(iter(stack), None) or self._default_place(libraries)
        callers = [f"{Path(str(place.file)).name}:{place.line}" for place in stack[1:9]]
        call = f"{record['call']}: " if record["call"] else ""
        block = (
            f" ({'Cube ' * (record['unit'] == _CUBE)}block {record['block']})" if record["block"] >= 0 else ""
        )
        trail = f"called from {', '.join(callers)}" if callers and record["severity"] == "error" else ""
        hint = "\n  ".join(filter(None, [record["hint"], trail])) or None
        message = f"{call}{record['message']}{block}"
        return Diagnostic(record["code"], message, location, self.op, hint, record["severity"])

    def _explain_signal(self, number: signal.Signals) -> Record:
        finding = {"severity": "error", "call": "", "file": "", "line": 0, "hint": ""}
        if number == signal.SIGPROF:
            message = f"the code has run for {self.patience} s with no progress through its tensors"
            return finding | {"code": "hang", "message": message}
        return finding | {
            "code": "crash",
            "message": f"{_CRASHES.get(number, 'the code crashes')} ({number.name})",
        }

    def _trace(self, library: str, offsets: Sequence[int]) -> list[Location]:
        """The project's lines among the return addresses, innermost first."""
        if not offsets or not (tool := shutil.which("addr2line") or shutil.which("llvm-addr2line")):
            return []
        command = [tool, "-e", library, *(hex(offset - 1) for offset in offsets)]
        lines = run_program(command).stdout.splitlines()
        parts = [line.partition(" (discriminator")[0].rpartition(":") for line in lines]
        places = [self.sources.location(file, int(line)) for file, _, line in parts if line.isdecimal()]
        return list(dict.fromkeys(place for place in places if place and place.line))


def _encoded(field: int | str | bytes | Path) -> bytes:
    if isinstance(field, int):
        return b"%d\n" % field
    data = field if isinstance(field, bytes) else str(field).encode(errors="surrogateescape")
    return b"%d %s\n" % (len(data), data)
