"""The C++ compiler, and the machine that it builds for."""

from __future__ import annotations

import contextlib
import errno
import os
import platform
import shlex
import shutil
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from opc.errors import BuildError
from opc.runtime import progress
from opc.runtime.cache import cached_file, digest
from opc.runtime.threads import Background

FLAGS = (
    "-std=c++17",
    "-O2",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fno-exceptions",
    "-fno-rtti",
    "-Wno-psabi",
)

_X86_V3 = ("avx", "avx2", "fma", "f16c", "bmi", "bmi2")
_X86_V4 = (*_X86_V3, "avx512f", "avx512vl", "avx512bw", "avx512dq")


@dataclass(frozen=True)
class Cpu:
    """A level of an instruction set. A library runs on any machine that has its level."""

    name: str
    vector_bytes: int
    registers: int
    features: tuple[str, ...] = ()

    @property
    def flags(self) -> list[str]:
        spelling = "-m{}" if self.architecture == "x86_64" else "-march=armv8.2-a+{}"
        return [spelling.format(feature) for feature in self.features]

    @property
    def architecture(self) -> str:
        return "x86_64" if self.name.startswith("x86") else "aarch64"

    def runs(self, other: Cpu) -> bool:
        return self.architecture == other.architecture and set(other.features) <= set(self.features)


CPUS = {
    cpu.name: cpu
    for cpu in (
        Cpu("x86-64-v4-vnni", 64, 32, (*_X86_V4, "avx512vnni")),
        Cpu("x86-64-v4", 64, 32, _X86_V4),
        Cpu("x86-64-v3", 32, 16, _X86_V3),
        Cpu("x86-64", 16, 16),
        Cpu("aarch64-dotprod", 16, 32, ("dotprod",)),
        Cpu("aarch64", 16, 32),
    )
}


@cache
def host_cpu() -> Cpu | None:
    machine = platform.machine().lower() if os.name == "posix" else ""
    if machine not in ("x86_64", "amd64", "aarch64", "arm64"):
        return None
    # NumPy's table is private, but `archspec` would add 15 ms to every start.
    from numpy._core._multiarray_umath import __cpu_features__ as has  # type: ignore[import-not-found]

    if machine in ("aarch64", "arm64"):
        return CPUS["aarch64-dotprod" if has.get("ASIMDDP") else "aarch64"]
    if not all(has.get(feature) for feature in ("AVX2", "FMA3", "F16C")):
        return CPUS["x86-64"]
    if not all(has.get(f"AVX512{part}") for part in ("F", "VL", "BW", "DQ")):
        return CPUS["x86-64-v3"]
    return CPUS["x86-64-v4-vnni" if has.get("AVX512VNNI") else "x86-64-v4"]


def find_compiler() -> list[str] | None:
    """The command that `CXX` gives, or else the first usual compiler on the path."""
    given = os.environ.get("CXX", "").strip()
    try:
        commands = [[given], shlex.split(given)] if given else [["c++"], ["g++"], ["clang++"]]
    except ValueError:
        return None
    found = ([os.path.abspath(path), *words[1:]] for words in commands if (path := shutil.which(words[0])))
    return next(found, None)


def why_unavailable() -> str | None:
    """Why native code cannot be built here, if it cannot."""
    if host_cpu() is None:
        return f"native code needs POSIX on x86-64 or AArch64, not {sys.platform} on {platform.machine()}"
    given = os.environ.get("CXX", "").strip()
    return None if find_compiler() else f"no C++ compiler was found{f' (CXX is {given!r})' * bool(given)}"


def compiler_for(cpu: Cpu) -> list[str] | None:
    """For another architecture, `CXX` or else the cross compiler of that name."""
    host = host_cpu()
    if os.environ.get("CXX", "").strip() or (host and host.architecture == cpu.architecture):
        return find_compiler()
    if path := shutil.which(name := f"{cpu.architecture}-linux-gnu-g++"):
        return [path]
    raise BuildError(f"building for {cpu.name} needs a cross compiler", hint=f"install {name}, or set CXX")


def identity(compiler: Sequence[str]) -> object:
    """What changes with the compiler: its command, and each file that the command names."""
    files = (os.stat(path) for word in compiler if (path := shutil.which(word)))
    return list(compiler), sys.platform, [(file.st_size, file.st_mtime_ns) for file in files]


class CompilerFailure(BuildError):
    log: str


@dataclass(frozen=True)
class Compiler:
    command: Sequence[str]
    hint: str | None = None

    def build(self, key: object, files: Mapping[str, bytes], steps: Callable[[Path], Path]) -> Path:
        """What `steps` makes in a folder that holds `files`, from the cache if it is there.

        `key` is all that decides the result besides the compiler and the files.
        """

        def build(folder: Path) -> Path:
            progress.show("compiling C++")
            for name, data in files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(data)
            return steps(folder)

        contents = [(name, digest(data)) for name, data in files.items()]
        try:
            return cached_file(repr((identity(self.command), key, contents)), build)
        except OSError as error:
            raise BuildError(f"cannot compile C++: {error}") from None

    def run(self, arguments: Sequence[str | Path], output: Path, cwd: Path | None = None) -> Path:
        # Its messages are read, so they must be in English. Debug information names `PWD`.
        environment = os.environ | {"LC_ALL": "C"} | ({"PWD": str(cwd)} if cwd else {})
        command = [*self.command, *arguments, "-o", output]
        done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True)
        log = done.stderr.decode(errors="replace")
        output.parent.stat()  # If the cache was cleared meanwhile, that is the cause to report.
        if not done.returncode and output.exists():
            return output
        if os.strerror(errno.ENOSPC) in log:  # The exit status is the same for every failure.
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        message = f"{shlex.quote(self.command[0])} failed with status {done.returncode}\n{log[:3000]}"
        failure = CompilerFailure(message.strip(), hint=self.hint)
        failure.log = log
        raise failure


def in_parallel(jobs: Sequence[Callable[[], Path]]) -> list[Path]:
    """The files that the jobs compile."""
    pending, files = deque(enumerate(jobs)), {}

    def work() -> None:
        with contextlib.ExitStack() as at_end:
            at_end.callback(pending.clear)  # After a failure, no further job starts.
            while True:
                try:
                    number, job = pending.popleft()
                except IndexError:
                    return
                files[number] = job()
                progress.show(f"compiling C++, {len(files)} of {len(jobs)} parts done")

    with contextlib.ExitStack() as threads:
        others = [threads.enter_context(Background(work)) for _ in range(min(cores(), len(jobs)) - 1)]
        work()
        for other in others:
            other.result()
    return [files[number] for number in range(len(jobs))]


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def sources_digest(folder: Path) -> str:
    """Of opc's own C++ in a folder."""
    return digest(*(path.read_bytes() for path in sorted(folder.rglob("*")) if path.suffix in (".h", ".cpp")))


def kept(build: Callable[[], Path]) -> Callable[[], Path]:
    """Gives the file that `build` made, and builds it again only if the cache has lost it."""
    built = cache(build)

    def path() -> Path:
        if not built().exists():
            built.cache_clear()
        return built()

    return path
