"""Compiling the runner once, and a project's files as they are."""

from __future__ import annotations

import contextlib
import re
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from opc.errors import BuildError, Diagnostic
from opc.runtime.process import run_program
from opc.runtime.toolchain import Compiler, CompilerFailure, find_compiler, sources_digest, why_unavailable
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
    r"acl/acl(_rt|_base)?\.h": "checker/direct.h",
    r"utils/log/asc_cpu_log\.h": "checker/log.h",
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
def _is_clang(compiler: tuple[str, ...]) -> bool:
    return "clang" in run_program([*compiler, "--version"]).stdout


def _build(files: Mapping[str, str], attempts: Sequence[Sequence[str]], sources: Sources | None) -> Path:
    """The result of the first list of arguments that compiles."""
    compiler = Compiler([*_compiler(), *_COMMON])

    def steps(folder: Path) -> Path:
        def attempt(arguments: Sequence[str]) -> Path:
            return compiler.run([f"-fdebug-prefix-map={folder}=.", *arguments], folder / "built", folder)

        for arguments in attempts[:-1]:
            with contextlib.suppress(CompilerFailure):
                return attempt(arguments)
        return attempt(attempts[-1])

    encoded = {name: text.encode() for name, text in files.items()}
    try:
        return compiler.build((sources_digest(_HERE), attempts), encoded, steps)
    except CompilerFailure as failure:
        raise BuildError((sources and _compile_errors(failure.log, sources)) or failure.diagnostics) from None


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


def _build_side(side: str, sources: Sources, files: Mapping[str, str], arguments: Sequence[str]) -> Path:
    flags = [*_PROJECT, *_OWN_SYMBOLS, f"-I{side}", f"-I{KERNEL}", "-I.", "-Itoolkit"]
    if _is_clang(_compiler()):
        flags.append("-Wno-c++11-narrowing")
    standard = [word for header in _STANDARD_HEADERS[side] for word in ("-include", header)]
    attempts = [[*flags, *arguments], [*flags, "-DCHECKER_STANDARD_HEADERS", *standard, *arguments]]
    files = dict(files)
    for included in re.findall(r'#\s*include\s*["<](.+?)[">]', "".join(files.values())):
        if own := next(
            (own for pattern, own in _STANDS_FOR.items() if re.fullmatch(pattern, included)), None
        ):
            files[f"toolkit/{included}"] = f'#include "{own}"\n'
    return _build(files, attempts, sources)


def build_runner() -> Path:
    """The program that holds the runtime, and loads a project's libraries."""
    units = sorted((_HERE / "runtime").glob("*.cpp"))
    whole = "".join(f'#include "{unit.name}"\n' for unit in units)
    arguments = ["-O2", "-w", "-iquote", str(_HERE / "runtime"), "runner.cpp", "-rdynamic", "-ldl"]
    return _build({"runner.cpp": whole}, [arguments], None)


def build_host(sources: Sources) -> Path:
    return _build_side(HOST, sources, sources.seen_by(HOST), sources.units(HOST))


def _kernel_flags(macros: Mapping[str, object]) -> list[str]:
    # This calls the runtime before each load and store, and links nothing.
    hooks = ["-fsanitize=kernel-address"]
    for option in ("instrumentation-with-call-threshold=0", "stack=0", "globals=0"):
        hooks += ["-mllvm", f"-asan-{option}"] if _is_clang(_compiler()) else [f"--param=asan-{option}"]
    return [*hooks, *(f"-D{name}={value}" for name, value in macros.items())]


def build_kernel(sources: Sources, launcher: str, macros: Mapping[str, object]) -> Path:
    """`launcher` includes the kernel's file, and defines `checker_launch`."""
    files = {**sources.seen_by(KERNEL), "launcher.cpp": launcher}
    return _build_side(KERNEL, sources, files, [*_kernel_flags(macros), "launcher.cpp"])


def build_program(
    sources: Sources, files: Mapping[str, str], name: str, macros: Mapping[str, object]
) -> Path:
    """`files` are the sources as plain C++, and the one of this `name` has `main`."""
    arguments = [*_kernel_flags(macros), "-include", "checker/direct.h", "-x", "c++", f"./{name}"]
    return _build_side(KERNEL, sources, files, arguments)
