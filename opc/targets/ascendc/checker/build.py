"""Compiling the runner once, and a project's files as they are."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path

from opc.errors import BuildError, Diagnostic
from opc.runtime.cache import cached_file, digest
from opc.runtime.toolchain import find_compiler, why_unavailable
from opc.targets.ascendc.checker.sources import HOST, KERNEL, Sources

_HERE = Path(__file__).parent
_INCLUDE = _HERE / "include"
_COMMON = ("-std=c++17", "-fsigned-char", "-ffp-contract=off", "-pipe", "-I", str(_INCLUDE))
# A project's own code only steers the runtime, so it is built for a short wait and exact lines.
_PROJECT = ("-O0", "-g1", "-w", "-fPIC", "-shared", "-fvisibility-inlines-hidden")
# A kernel named `select` or `exp` must not turn into the C library's function.
_OWN_SYMBOLS = ("-fno-builtin", "-Wl,-Bsymbolic")


# The toolkit has hundreds of headers. Each one that a project includes stands for one of ours.
_STANDS_FOR = {
    r"ascendc/host_api/tiling/template_argument\.h": "checker/template_keys.h",
    r"kernel_tiling/kernel_tiling\.h|graph/c_types\.h": "checker/pad_tiling.h",
    r"(register|tiling|platform|graph|exe_graph)/[\w/]+\.h": "checker/host.h",
    r"(adv_api|basic_api|lib)/[\w/]+\.h": "kernel_operator.h",
    r"kernel_(operator_\w+|tpipe|tensor|type|utils)\.h": "kernel_operator.h",
}
# The toolkit's headers bring these in, and people's files rely on that. They triple the time of a build, so
# they are for a second try.
_STANDARD_HEADERS = {
    HOST: (
        "algorithm",
        "cassert",
        "cmath",
        "cstring",
        "iostream",
        "limits",
        "map",
        "memory",
        "string",
        "vector",
    ),
    KERNEL: ("cstddef", "cstdint", "cstdio", "limits", "type_traits", "utility"),
}
_COMPILER_ERROR = re.compile(
    r"^(.+?):(\d+):(\d+): +(?:(?:fatal )?error: (.*)|.*(?:from here|requested here))$", re.M
)


def _compiler() -> tuple[str, ...]:
    reason = why_unavailable() if sys.platform == "linux" else f"it needs Linux, not {sys.platform}"
    if reason:
        raise BuildError(f"the Ascend C checker cannot run: {reason}", hint="it needs g++ 12 or clang++ 14")
    return tuple(find_compiler() or ())


@cache
def _identity(compiler: tuple[str, ...]) -> str:
    binary = os.stat(compiler[0])
    own = b"".join(
        path.read_bytes() for path in sorted(_HERE.glob("*/**/*")) if path.suffix in (".h", ".cpp")
    )
    return repr((compiler, binary.st_size, binary.st_mtime_ns, digest(own)))


@cache
def _is_clang(compiler: tuple[str, ...]) -> bool:
    return b"clang" in subprocess.run([*compiler, "--version"], capture_output=True).stdout


def _build(files: Mapping[str, bytes], attempts: Sequence[Sequence[str]], sources: Sources | None) -> Path:
    """The result of the first list of arguments that compiles."""
    compiler = _compiler()

    def build(folder: Path) -> Path:
        for name, data in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        for arguments in attempts:
            command = [*compiler, *_COMMON, f"-fdebug-prefix-map={folder}=.", *arguments, "-o", "built"]
            environment = os.environ | {"LC_ALL": "C", "PWD": str(folder)}
            done = subprocess.run(command, cwd=folder, env=environment, capture_output=True)
            if not done.returncode and (folder / "built").exists():
                return folder / "built"
        log = done.stderr.decode(errors="replace")
        summary = f"{shlex.join(compiler)} failed with status {done.returncode}\n{log[:3000]}".strip()
        raise BuildError((sources and _compile_errors(log, sources)) or summary)

    key = repr((_identity(compiler), attempts, [(name, digest(data)) for name, data in files.items()]))
    try:
        return cached_file(key, build)
    except OSError as error:
        raise BuildError(f"cannot build for the checker: {error}") from None


def _compile_errors(log: str, sources: Sources) -> list[Diagnostic]:
    """The first errors. One inside the API's templates is shown at the project's line that asked for them."""
    found = [(sources.location(m[1], int(m[2]), int(m[3])), m[4]) for m in _COMPILER_ERROR.finditer(log)]
    errors = []
    for index, (location, message) in enumerate(found):
        if message:
            nearest = sorted(range(len(found)), key=lambda other: abs(other - index))
            location = location or next((found[i][0] for i in nearest if found[i][0]), None)
            is_unknown = re.search(
                "not a member|not declared|no member|undeclared|No such file|not found", message
            )
            hint = (
                "docs/ascend-checker.md lists the part of the API that the checker has"
                if is_unknown
                else None
            )
            errors.append(Diagnostic("build", message, location, hint=hint))
    return list(dict.fromkeys(errors))[:5]


def _build_side(side: str, sources: Sources, extra: Mapping[str, bytes], arguments: Sequence[str]) -> Path:
    flags = [*_PROJECT, *_OWN_SYMBOLS, f"-I{side}", f"-I{KERNEL}", "-I.", "-Itoolkit"]
    if _is_clang(_compiler()):
        flags.append("-Wno-c++11-narrowing")
    standard = [word for header in _STANDARD_HEADERS[side] for word in ("-include", header)]
    attempts = [[*flags, *arguments], [*flags, "-DCHECKER_STANDARD_HEADERS", *standard, *arguments]]
    files = sources.seen_by(side)
    for included in re.findall(r'#\s*include\s*["<](.+?)[">]', "".join(map(sources.text, files))):
        if own := next(
            (own for pattern, own in _STANDS_FOR.items() if re.fullmatch(pattern, included)), None
        ):
            files[f"toolkit/{included}"] = f'#include "{own}"\n'.encode()
    return _build({**files, **extra}, attempts, sources)


def kept(build: Callable[[], Path]) -> Callable[[], Path]:
    """Gives the file that `build` made, and builds it again only if the cache has lost it."""
    built = cache(build)

    def path() -> Path:
        if not built().exists():
            built.cache_clear()
        return built()

    return path


def build_runner() -> Path:
    """The program that holds the runtime, and loads a project's libraries."""
    units = sorted((_HERE / "runtime").glob("*.cpp"))
    whole = "".join(f'#include "{unit.name}"\n' for unit in units).encode()
    arguments = ["-O2", "-w", "-iquote", str(_HERE / "runtime"), "runner.cpp", "-rdynamic", "-ldl"]
    return _build({"runner.cpp": whole}, [arguments], None)


def build_host(sources: Sources) -> Path:
    return _build_side(HOST, sources, {}, sources.units(HOST))


def build_kernel(sources: Sources, launcher: str, macros: Mapping[str, object]) -> Path:
    """`launcher` includes the kernel's file, and defines `checker_launch`."""
    # This calls the runtime before each load and store, and links nothing.
    hooks = ["-fsanitize=kernel-address"]
    for option in ("instrumentation-with-call-threshold=0", "stack=0", "globals=0"):
        hooks += ["-mllvm", f"-asan-{option}"] if _is_clang(_compiler()) else [f"--param=asan-{option}"]
    arguments = [*hooks, *(f"-D{name}={value}" for name, value in macros.items()), "launcher.cpp"]
    return _build_side(KERNEL, sources, {"launcher.cpp": launcher.encode()}, arguments)
