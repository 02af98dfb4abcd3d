"""A model and its build as a compiled folder."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path

from opc import weights
from opc.api.module import Module, large_weights, load
from opc.runtime import folder
from opc.runtime.files import Content, reading_in
from opc.targets.table import target_class
from opc.targets.target import Build, Target


@dataclass(frozen=True)
class Stored:
    """What a compiled folder holds."""

    folder: folder.Folder
    module: Module
    target: Target


def read(path: Path) -> Stored:
    with reading_in(path):
        found = folder.Folder.at(path)
        module = load(found.model)
    module.name, kind = found.text("name"), target_class(found.text("target"))
    given = (
        field
        for field in fields(kind)
        if field.name in found.manifest and field.name not in kind.local_options
    )
    options = {
        field.name: (found.words if field.default == () else found.text)(field.name) for field in given
    }
    return Stored(found, module, kind(**options))


def write(path: Path, module: Module, build: Build, *, force: bool) -> None:
    signature: dict[str, Mapping[str, object]] = {
        "inputs": module.inputs,
        "parameters": module.parameters,
        "outputs": module.outputs,
    }
    manifest = {
        part: {name: str(value) for name, value in named.items()} for part, named in signature.items()
    }
    files: dict[str, Content] = {folder.MODEL: str(module).encode(), **build.files()}
    files[folder.WEIGHTS] = weights.serialize({*large_weights(module._ir), *build.weights()})
    fields = {"name": module.name, **manifest, **build.target.options, **build.manifest()}
    folder.write(path, fields, files, source=module._imported.path, force=force)
