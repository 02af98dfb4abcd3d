"""Running a project's caller, unchanged, with the checkers in the place of a device."""

from __future__ import annotations

import struct
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from opc.errors import BuildError, VerifyError
from opc.runtime import toolchain
from opc.runtime.process import scratch_folder
from opc.shapes.dtypes import Array
from opc.shapes.signature import ABSENT
from opc.shapes.types import TensorType
from opc.targets.aicpu.runner import read_sources
from opc.targets.ascendc.caller import CONSTANTS, FOLDER
from opc.targets.ascendc.steps import Launch, Steps
from opc.targets.operators import Operator
from opc.targets.operators.element_types import BY_CODE
from opc.targets.target import Call

_ACL_HEADERS = "acl/acl_rt.h", "acl/acl_op_compiler.h", "aclnn/acl_meta.h", "aclnn/aclnn_base.h"
_ABSENT = 0


@dataclass(frozen=True)
class _Argument:
    """Only a tensor has an `address`, and only an attribute for the AI CPU a `name`."""

    name: str
    array: Array
    address: int

    def overlaps(self, other: _Argument) -> bool:
        ends = (x.address + x.array.nbytes * bool(x.address) for x in (self, other))
        return max(self.address, other.address) < min(ends)


def _word(stream: IO[bytes]) -> int:
    return int(struct.unpack("q", stream.read(8))[0])


def _counted(stream: IO[bytes]) -> bytes:
    return stream.read(_word(stream))


def _arguments(stream: IO[bytes]) -> Iterator[_Argument]:
    for _ in range(_word(stream)):
        kind, name, dtype = _word(stream), _counted(stream).decode(), BY_CODE[_word(stream)].dtype
        shape, address, data = np.frombuffer(_counted(stream), np.int64), _word(stream), _counted(stream)
        yield _Argument(
            name, ABSENT if kind == _ABSENT else np.frombuffer(data, dtype).reshape(shape), address
        )


def _fault(operator: str, message: str) -> VerifyError:
    return VerifyError(f"the caller {message}", code="caller", op=operator)


def _answer(operator: Operator, arguments: Sequence[_Argument], launch: Launch) -> bytes:
    """What the launch writes to device memory."""
    count, declared = len(operator.inputs), operator.declared_attributes
    if len(arguments) != count + len(declared) + sum(not port.updates for port in operator.outputs):
        raise _fault(operator.name, f"passes {len(arguments)} arguments, which is not what the prototype has")
    inputs, others = dict(zip((port.name for port in operator.inputs), arguments)), iter(arguments[count:])
    attributes: dict[str, Any] = {x.name or a.name: x.array.tolist() for a, x in zip(declared, others)}
    outputs = [inputs[port.updates] if port.updates else next(others) for port in operator.outputs]
    results, parts = (
        launch(operator, [x.array for x in inputs.values()], attributes),
        [struct.pack("q", len(outputs))],
    )
    for port, output, result in zip(operator.outputs, outputs, results, strict=True):
        given, wanted = TensorType.of(output.array), TensorType.of(result)
        if given.dtype is not wanted.dtype or (given != wanted and not output.array.size == result.size == 1):
            raise _fault(operator.name, f"passes {given} for the output {port.name!r}, which is {wanted}")
        if any(x is not output and x.overlaps(output) for x in arguments):
            raise _fault(operator.name, f"gives the output {port.name!r} memory that another argument has")
        parts += [struct.pack("qq", output.address, result.nbytes), result.tobytes()]
    return b"".join(parts)


def _option(name: str, value: Array) -> str:
    numbers = value.astype(float if value.dtype.kind in "fV" else np.int64).ravel().tolist()
    return f"{name}={','.join(map(repr, numbers))}"


class SimulatedCaller:
    """`files` are the project's. Those of a stored folder are read at the first call, as they are then."""

    def __init__(self, steps: Steps, files: Mapping[str, bytes]) -> None:
        self._steps, self._files = steps, files
        self._operators = {step.operator.name: step.operator for step in steps.steps}
        self._program = toolchain.kept(self._build)

    def _build(self) -> Path:
        if not (command := toolchain.find_compiler()):
            raise BuildError(f"cannot run the model's caller: {toolchain.why_unavailable()}")
        stored, compiler = self._steps.stored, toolchain.Compiler(command)
        every = read_sources(stored.path, [FOLDER], (".h", ".cpp")) if stored else self._files
        files = {
            n: data for n, data in every.items() if n.startswith(f"{FOLDER}/") and n.endswith((".h", ".cpp"))
        }
        files["toolkit/simulated_acl.h"] = Path(__file__).with_name("simulated_acl.h").read_bytes()
        include = b'#pragma once\n#include "simulated_acl.h"\n'
        files |= {f"toolkit/{name}": include for name in _ACL_HEADERS}
        for name, operator in self._operators.items():
            files[f"toolkit/aclnn_{operator.entry}.h"] = include + f"SIMULATED_OPERATOR({name})\n".encode()
        arguments = [
            "-std=c++17",
            "-w",
            "-Itoolkit",
            f"-I{FOLDER}",
            '-DCALLER_FOLDER="."',
            f"{FOLDER}/main.cpp",
        ]
        return compiler.build(
            arguments, files, lambda folder: compiler.run(arguments, folder / "run_model", folder)
        )

    def select(self, inputs: Mapping[str, Array], launch: Launch) -> Call:
        """Python checks the sizes first, since it can say more about those that do not fit."""
        self._steps.select(inputs, launch)
        return partial(self.run, launch)

    def run(self, launch: Launch, arrays: Sequence[Array]) -> list[Array]:
        model, named = self._steps.operator, dict(zip(self._steps.signature.inputs, arrays))
        paths = ["-" if named[port.source] is ABSENT else f"{k}.npy" for k, port in enumerate(model.inputs)]
        options = [_option(attribute.name, named[attribute.source]) for attribute in model.attributes]
        with scratch_folder() as folder:
            self._add_constants(folder / CONSTANTS)
            for path, port in zip(paths, model.inputs):
                if path != "-":
                    np.save(folder / path, np.asarray(named[port.source], order="C"))
            self._serve([self._program(), *paths, ".", *options], folder, launch)
            dtypes = model.forms[model.form_of(named)].outputs
            return [
                np.load(folder / f"{port.name}.npy").view(t.dtype) for port, t in zip(model.outputs, dtypes)
            ]

    def _add_constants(self, folder: Path) -> None:
        if stored := self._steps.stored:
            return folder.symlink_to((stored.path / FOLDER / CONSTANTS).absolute())
        folder.mkdir()
        for name in (name for name in self._files if name.startswith(f"{FOLDER}/{CONSTANTS}/")):
            (folder / Path(name).name).write_bytes(self._files[name])

    def _serve(self, command: Sequence[str | Path], folder: Path, launch: Launch) -> None:
        """If a launch fails, the pipes are closed, which ends the caller."""
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with (
            open(folder / "log", "wb") as log,
            subprocess.Popen(command, cwd=folder, stderr=log, **pipes) as caller,
        ):
            assert caller.stdin and caller.stdout
            while length := caller.stdout.read(8):
                try:
                    operator = self._operators[caller.stdout.read(*struct.unpack("q", length)).decode()]
                    arguments = list(_arguments(caller.stdout))
                except (KeyError, ValueError, OverflowError, MemoryError, struct.error):
                    caller.kill()
                    break
                caller.stdin.write(_answer(operator, arguments, launch))
                caller.stdin.flush()
        if caller.returncode:
            said = (folder / "log").read_text(errors="replace").strip().removeprefix("error: ")
            reason = said or "it crashed, launched an unknown operator, or wrote to standard output"
            raise _fault(self._steps.operator.name, f"stopped: {reason}")
