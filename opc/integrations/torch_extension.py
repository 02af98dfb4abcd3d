"""A project's PyTorch extension without an NPU: its device functions take CPU tensors to the checker."""

from __future__ import annotations

import os
import runpy
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import torch

from opc.api import folders
from opc.errors import BuildError, UnsupportedError
from opc.runtime import toolchain
from opc.runtime.arrays import as_array
from opc.shapes.dtypes import Array
from opc.shapes.signature import ABSENT
from opc.targets.aicpu.runner import AiCpuRunner, read_sources
from opc.targets.ascend import AscendTarget
from opc.targets.ascendc import checker
from opc.targets.operators.frameworks import TORCH_FOLDER

_STAND_IN = Path(__file__).with_name("torch_npu_stand_in.h")
_Run = Callable[[str, Sequence[Array | None], Sequence[str]], Mapping[int, Array]]
"""Runs an operator on its inputs and then its attributes, of which the AI CPU gets the names. It gives
the results by the places of their arguments."""
_projects: dict[str, _Run] = {}


def _launch(project: str, op: str, arguments: list[Any], attributes: list[str]) -> None:
    arrays = [None if x is None else as_array(x.detach(), op) for x in arguments]
    for place, result in _projects[project](op, arrays, attributes).items():
        output, bits = arguments[place], torch.from_numpy(result.reshape(-1).view("u1"))
        output.copy_(bits.view(output.dtype).reshape(output.shape) if result.size else output)


@cache
def _bridge() -> torch.library.Library:
    library = torch.library.Library("opc_checker", "DEF")  # type: ignore[no-untyped-call]
    library.define("launch(str project, str op, Tensor?[] arguments, str[] attributes) -> ()")  # type: ignore[no-untyped-call]
    library.impl("launch", _launch, "CompositeExplicitAutograd")  # type: ignore[no-untyped-call]
    return library


def _on_core(project: checker.Project) -> _Run:
    def run(op: str, arrays: Sequence[Array | None], _: Sequence[str]) -> Mapping[int, Array]:
        built = project.operators[op]
        values = zip(built.attributes, arrays[len(built.inputs) :])
        done = built.run(
            arrays[: len(built.inputs)], {a.name: x.tolist() for a, x in values if x is not None}
        )
        # An output that has an input's name has no argument of its own.
        parts = (*built.inputs, *built.attributes, *built.outputs)
        names = list(dict.fromkeys(part.name for part in parts))  # type: ignore[attr-defined]
        return {names.index(output.name): result for output, result in zip(built.outputs, done.outputs)}

    return run


def _on_cpu(runner: AiCpuRunner) -> _Run:
    def run(op: str, arrays: Sequence[Array | None], names: Sequence[str]) -> Mapping[int, Array]:
        given = [(name, ABSENT if x is None else x) for name, x in zip(names, arrays)]
        results = runner.run(
            op, [x for name, x in given if not name], {name: x.tolist() for name, x in given if name}
        )
        return dict(enumerate(results, len(arrays) - len(results)))

    return run


def load_on_checker(path: str | os.PathLike[str], soc: str | None = None) -> Any:
    """Build the extension of an Ascend folder against this PyTorch, and give its namespace in `torch.ops`."""
    folder = Path(path).resolve()
    target, packages = folders.read(folder).target, sorted(folder.glob(f"{TORCH_FOLDER}/*/__init__.py"))
    if not isinstance(target, AscendTarget) or not packages:
        raise UnsupportedError(
            f"{path} has no {TORCH_FOLDER}; compile it for ascendc or aicpu", code="target"
        )
    namespace = packages[0].parent.name
    sources = {
        name.split("/", 2)[2]: data for name, data in read_sources(folder, [f"{TORCH_FOLDER}/csrc"]).items()
    }
    if target.has_aclnn:
        run = _on_core(checker.Project.open(folder, soc or target.options["soc"].split(",")[0]))
    else:
        run = _on_cpu(AiCpuRunner(read_sources(folder)))
    library = _build(sources, namespace)
    if _libraries.setdefault(namespace, library) != library:
        message = f"this process has loaded another extension as torch.ops.{namespace}"
        raise UnsupportedError(message, code="target", hint="compile it with another vendor, or start anew")
    if namespace not in _projects:
        _bridge()
        torch.ops.load_library(str(library))  # type: ignore[no-untyped-call]
        runpy.run_path(str(packages[0]))
    _projects[namespace] = run
    return getattr(torch.ops, namespace)


_libraries: dict[str, Path] = {}


def _build(sources: dict[str, bytes], namespace: str) -> Path:
    if not (command := toolchain.find_compiler()):
        raise BuildError(f"cannot build the extension: {toolchain.why_unavailable()}")
    compiler, home = toolchain.Compiler(command), Path(torch.__file__).parent
    files = dict.fromkeys(
        ("npu_cpp_extension.h", "torch_npu/csrc/framework/OpCommand.h"), _STAND_IN.read_bytes()
    )
    files |= {**sources, "whole.cpp": b'#include "schemas.cpp"\n#include "device.cpp"\n'}
    arguments = [
        *("-std=c++20", "-w", "-shared", "-fPIC", "-fvisibility=hidden", "-I.", f"-I{home / 'include'}"),
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        *(f'-DOPC_PROJECT="{namespace}"', "whole.cpp", f"-L{home / 'lib'}", "-lc10", "-ltorch_cpu"),
    ]
    key = arguments, str(torch.__version__)
    return compiler.build(key, files, lambda place: compiler.run(arguments, place / "extension.so", place))
