"""The C++ compiler, and the machine that it builds for."""

from __future__ import annotations

import errno
import os
import platform
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from opc.errors import BuildError
from opc.runtime import progress
from opc.runtime.cache import Binary, cached_file, digest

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
        return [f"-m{feature}" for feature in self.features]

    @property
    def architecture(self) -> str:
        return "x86_64" if self.name.startswith("x86") else self.name

    def runs(self, other: Cpu) -> bool:
        return self.architecture == other.architecture and set(other.features) <= set(self.features)


CPUS = {
    cpu.name: cpu
    for cpu in (
        Cpu("x86-64-v4", 64, 32, _X86_V4),
        Cpu("x86-64-v3", 32, 16, _X86_V3),
        Cpu("x86-64", 16, 16),
        Cpu("aarch64", 16, 32),
    )
}


@cache
def host_cpu() -> Cpu | None:
    machine = platform.machine().lower() if os.name == "posix" else ""
    if machine not in ("x86_64", "amd64"):
        return CPUS["aarch64"] if machine in ("aarch64", "arm64") else None
    from numpy._core._multiarray_umath import __cpu_features__ as has  # type: ignore[import-not-found]

    if all(has.get(feature) for feature in ("AVX2", "FMA3", "F16C")):
        has_512 = all(has.get(f"AVX512{part}") for part in ("F", "VL", "BW", "DQ"))
        return CPUS["x86-64-v4" if has_512 else "x86-64-v3"]
    return CPUS["x86-64"]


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


def identity(compiler: list[str]) -> object:
    """What changes with the compiler: its command, and each file that the command names."""
    files = (os.stat(path) for word in compiler if (path := shutil.which(word)))
    return compiler, sys.platform, [(file.st_size, file.st_mtime_ns) for file in files]


def _invoke(command: list[str], folder: Path, result: str) -> None:
    done = subprocess.run([*command, "-o", folder / result], capture_output=True, text=True, errors="replace")
    folder.stat()  # If the cache was cleared meanwhile, that is the cause to report.
    if os.strerror(errno.ENOSPC) in done.stderr:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    if done.returncode or not (folder / result).exists():
        message = f"{command[0]} failed with status {done.returncode}\n{done.stderr[:3000]}".strip()
        raise BuildError(
            message, hint="opc needs g++ 12 or clang++ 14 at least; the target interp needs none"
        )


def _compile_parts(command: list[str], folder: Path, count: int) -> list[str]:
    """The object files, built side by side."""
    from concurrent.futures import ThreadPoolExecutor, as_completed

    objects = [f"part{part}.o" for part in range(count)]
    with ThreadPoolExecutor(_cores()) as pool:
        jobs = [
            pool.submit(_invoke, [*command, "-c", f"-DOPC_PARTS={count}", f"-DOPC_PART={part}"], folder, name)
            for part, name in enumerate(objects)
        ]
        try:
            for done, job in enumerate(as_completed(jobs), 1):
                job.result()
                progress.show(f"compiling C++, {done} of {count} parts done")
        finally:
            pool.shutdown(cancel_futures=True)
    return [str(folder / name) for name in objects]


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def build_library(source: str, include: Path, cpu: Cpu, compiler: list[str], parts: int = 1) -> Binary:
    """The shared library for a source that splits into at most `parts`, from the cache if it is there."""
    command = [*compiler, *FLAGS, *cpu.flags, "-fPIC", "-pthread"]
    key = repr((command, identity(compiler), cpu.name, _headers(include), source))
    # Each part reads the headers again, so there are more than cores only where a part would be large.
    count = min(parts, max(_cores(), parts // 16))

    def build(folder: Path) -> Path:
        progress.show("compiling C++")
        (folder / "model.cpp").write_text(source, encoding="utf-8")
        inputs = ["-I", str(include), str(folder / "model.cpp")]
        inputs = _compile_parts([*command, *inputs], folder, count) if count > 1 else inputs
        _invoke([*command, "-shared", *inputs], folder, "model.so")
        return folder / "model.so"

    try:
        path = cached_file(key, build)
        return Binary(path.read_bytes(), path)
    except OSError as error:
        raise BuildError(f"cannot build the library: {error}") from None


@cache
def _headers(include: Path) -> str:
    return digest(b"".join(path.read_bytes() for path in sorted(include.rglob("*.h"))))
