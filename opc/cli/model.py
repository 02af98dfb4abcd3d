"""The model that a command line names."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

import opc
from opc.cli.options import Pairs, assignments, checked, grouped
from opc.cli.values import read_value


@dataclass(frozen=True)
class ModelArgument:
    """A file or a compiled folder, with the `types` of `--input` and the values `bound` by `--bind`."""

    path: Path
    types: Pairs
    bound: Pairs

    @property
    def is_narrowed(self) -> bool:
        return bool(self.types or self.bound)

    def narrow(self, module: opc.Module) -> opc.Module:
        values = {name: read_value(name, text) for name, text in self.bound.items()}
        return module.specialize(self.types, values) if self.is_narrowed else module

    def as_stored(self) -> opc.Module:
        from opc.api import folders

        return folders.read(self.path).module if self.path.is_dir() else opc.load(self.path)

    def load(self) -> opc.Module:
        module = self.narrow(self.as_stored())
        module._announce()
        return module

    def executable(self, options: Mapping[str, Any]) -> opc.Executable:
        """A compiled folder as it is, unless the options ask for something else; a file, compiled."""
        if not self.path.is_dir():
            checked(options)
            return opc.compile(self.load() if self.is_narrowed else self.path, **options)
        from opc.api import folders

        stored = folders.read(self.path)
        own = stored.target.options
        if not self.is_narrowed and stored.target.within(options):
            stored.module._announce()
            return opc.load_compiled(self.path, **options)
        if options.get("target", own["target"]) == own["target"]:
            options = {**own, **options}
        checked(options)
        return opc.compile(self.narrow(stored.module), **options)


input_option = assignments("--input", "types", "NAME=TYPE", "Narrow an input's type, as in x=f32[8,n].")
bind_option = assignments("--bind", "bound", "NAME=VALUE", "Make an input a constant: 3, [2,3] or FILE.npy.")
model_options = grouped(
    "model",
    ModelArgument,
    path=click.argument(
        "path", metavar="MODEL", type=click.Path(allow_dash=True, readable=False, path_type=Path)
    ),
    types=input_option,
    bound=bind_option,
)
