"""Building a project's prototypes and kernels, unchanged, against the CPU API, and calling them."""

from __future__ import annotations

import io
import math
import re
import signal
import struct
import sys
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from opc.errors import BuildError, VerifyError
from opc.runtime import toolchain
from opc.runtime.process import run_program, scratch_folder
from opc.shapes.dtypes import Array, as_dtype
from opc.shapes.signature import ABSENT
from opc.targets.aicpu.project import CPU_API, SOURCE_FOLDERS
from opc.targets.operators import ASCEND_TYPES
from opc.targets.operators.element_types import BY_CODE

_VERSION = 1
_REFUSERS = {10: "verifier", 11: "infer function", 12: "kernel"}
_NO_MEMORY, _NO_TYPE = 13, 28
_BAD_ACCESSES = (-signal.SIGSEGV, -signal.SIGBUS)
_SUFFIXES = (".cc", ".cpp")
# A prototype's header is named after the model, and on the path it could hide a system header.
_INCLUDES = ("-Icpu_api/include", "-Icpukernel/impl", "-Iinclude")
_MAX_LOG = 3000
_NOT_SOURCE = re.compile(r"/(\.|CMakeFiles/)")
"""What editors, file managers and CMake leave among the sources."""


class RefusedCall(VerifyError):
    """A part of the operator returned a failure. `reason` is what it logged."""

    part: str
    reason: str


def read_sources(
    folder: Path, parts: Sequence[str] = SOURCE_FOLDERS, suffixes: tuple[str, ...] = ("",)
) -> dict[str, bytes]:
    """The files of a project that running it needs, as they are now."""
    paths = (path for name in parts for path in sorted((folder / name).rglob("*")) if path.is_file())
    named = {path.relative_to(folder).as_posix(): path for path in paths if path.name.endswith(suffixes)}
    try:
        return {name: path.read_bytes() for name, path in named.items() if not _NOT_SOURCE.search(name)}
    except OSError as error:
        raise BuildError(f"cannot read {error.filename}: {error.strerror}", code="file") from None


class AiCpuRunner:
    """It builds at the first call. Each call is a process, so a kernel that crashes takes nothing with it.

    `compiler` and `emulator` are for another machine's code, as with a cross compiler and qemu.
    """

    def __init__(
        self, files: Mapping[str, bytes], compiler: Sequence[str] = (), emulator: Sequence[str] = ()
    ) -> None:
        self.files, self.emulator = files, emulator
        self.program = toolchain.kept(partial(_build, files, compiler))

    def run(self, op_type: str, inputs: Sequence[Array], attributes: Mapping[str, Any]) -> list[Array]:
        with scratch_folder() as folder:
            request, reply = folder / "request", folder / "reply"
            request.write_bytes(_request(op_type, inputs, attributes))
            done = run_program([*self.emulator, self.program(), request, reply])
            # What a kernel prints is for whoever debugs it, and is not a result.
            sys.stderr.write(done.stdout + done.stderr * (done.status in (0, *_BAD_ACCESSES)))
            if done.status or not reply.exists():
                raise _failure(op_type, done.status, done.stderr)
            return _outputs(io.BytesIO(reply.read_bytes()))


def _failure(op_type: str, status: int, log: str) -> VerifyError | BuildError:
    lines = (line.removeprefix(f"{op_type}: ") for line in log[-_MAX_LOG:].splitlines())
    reason = "; ".join(filter(None, lines)) or "it logged no reason"
    if part := _REFUSERS.get(status):
        refusal = RefusedCall(f"its {part} refuses the call: {reason}", code="call", op=op_type)
        refusal.part, refusal.reason = part, reason
        return refusal
    if status == _NO_MEMORY:
        return VerifyError(reason, code="memory", op=op_type)
    if status in _BAD_ACCESSES:
        reason = "it accessed memory outside its tensors, or wrote to an input"
    elif status < 0:
        reason = f"{signal.strsignal(-status)}; {reason}"
    return BuildError(f"the operator stopped: {reason}", code="fault", op=op_type)


def _words(*words: int) -> bytes:
    return struct.pack(f"={len(words)}Q", *(word % 2**64 for word in words))


def _text(text: str) -> bytes:
    return _words(len(text.encode())) + text.encode()


def _request(op_type: str, inputs: Sequence[Array], attributes: Mapping[str, Any]) -> bytes:
    parts = [_words(_VERSION), _text(op_type), _words(len(attributes))]
    for name, value in attributes.items():
        if isinstance(value, list | tuple):
            is_float = any(isinstance(number, float) for number in value)
            parts += [
                _text(name),
                _words(3 + is_float, len(value)),
                np.array(value, "f4" if is_float else "i8").tobytes(),
            ]
            continue
        kind = 2 * isinstance(value, bool)
        parts += [
            _text(name),
            struct.pack("=qd", 1, value) if isinstance(value, float) else _words(kind, value),
        ]
    parts.append(_words(len(inputs)))
    for array in inputs:
        code = _NO_TYPE if array is ABSENT else ASCEND_TYPES[as_dtype(array.dtype)].code
        parts += [_words(code, array.ndim, *array.shape), array.tobytes()]
    return b"".join(parts)


def _outputs(reply: io.BytesIO) -> list[Array]:
    def words(count: int) -> tuple[int, ...]:
        return struct.unpack(f"={count}q", reply.read(8 * count))

    outputs = []
    for _ in range(*words(1)):
        code, rank = words(2)
        shape, dtype = words(rank), BY_CODE[code].dtype
        outputs.append(
            np.frombuffer(reply.read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape).copy()
        )
    return outputs


@cache
def _api_files() -> dict[str, bytes]:
    paths = (path for path in sorted(CPU_API.rglob("*")) if path.is_file())
    files = {f"cpu_api/{path.relative_to(CPU_API).as_posix()}": path.read_bytes() for path in paths}
    return files | {"cpu_api/src/runner.cc": Path(__file__).with_name("runner.cc").read_bytes()}


def _build(files: Mapping[str, bytes], cross_compiler: Sequence[str]) -> Path:
    """Objects are cached one by one, so the API is compiled once, and an edit costs one file."""
    command, host = cross_compiler or toolchain.find_compiler(), toolchain.host_cpu()
    if not command or not host:
        hint = "install g++ or clang++, or set CXX; opc compile needs neither"
        raise BuildError(f"cannot run an AI CPU operator: {toolchain.why_unavailable()}", hint=hint)
    compiler = toolchain.Compiler(command, "docs/aicpu.md lists the part of the API that opc implements")
    api = _api_files()
    sources = {**api, **files}
    text = b"".join(files.values())
    headers = [n for n in sources if not n.endswith(_SUFFIXES) or f'{Path(n).name}"'.encode() in text]
    # Only the loops repay optimising, and they must round as they do on the device.
    optimised = [*toolchain.FLAGS, *([] if cross_compiler else host.flags)]

    def compiled(unit: str) -> Path:
        is_loops = re.fullmatch(r"cpukernel/impl/\w+_loops\d+\.cc", unit) or b"opc/scalars.h" in sources[unit]
        flags = optimised if is_loops else ["-std=c++17", "-ffp-contract=off"]
        arguments = [*flags, *_INCLUDES, "-pthread", "-c", unit]
        seen = {name: sources[name] for name in (*headers, unit) if name in api or unit not in api}
        return compiler.build(arguments, seen, lambda folder: compiler.run(arguments, folder / "o", folder))

    def link(folder: Path) -> Path:
        jobs = [partial(compiled, name) for name in sources if name.endswith(_SUFFIXES)]
        return compiler.run(["-pthread", *toolchain.in_parallel(jobs)], folder / "runner")

    return compiler.build((optimised, _INCLUDES), sources, link)
