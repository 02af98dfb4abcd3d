"""Running an Ascend operator, which takes other types than its model declares."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import opc
from opc.cli.inputs import Inputs
from opc.cli.model import ModelArgument
from opc.cli.options import checked
from opc.errors import VerifyError
from opc.targets.ascend import AscendTarget
from opc.targets.table import DEFAULT, target_class

if TYPE_CHECKING:
    from opc.shapes.dtypes import DType
    from opc.shapes.types import TensorType


@dataclass(frozen=True)
class Registered:
    """`--input` picks one of the operator's forms, and the sizes. `module` is narrowed to those sizes."""

    executable: opc.Executable
    module: opc.Module
    asked: Mapping[str, TensorType]
    form: Mapping[str, DType]

    def arrays(self, inputs: Inputs) -> dict[str, Any]:
        from opc.shapes.dtypes import convert

        arrays = inputs.arrays(self.module, self.executable._optional)
        if not inputs.files:
            return arrays | {name: convert(arrays[name], dtype) for name, dtype in self.form.items()}
        for name, type in self.asked.items():
            found = opc.TensorType.of(arrays[name])
            sizes = zip(type.shape or (), arrays[name].shape)
            fits = type.rank in (None, found.rank) and all(a == b for a, b in sizes if isinstance(a, int))
            if type.dtype not in (None, found.dtype) or not fits:
                raise VerifyError(
                    f"input {name!r} must be {type}, but its file holds {found}", code="input-type"
                )
        return arrays


def open_registered(model: ModelArgument, options: Mapping[str, Any]) -> Registered | None:
    """For an Ascend folder, which keeps its own files, or a model that is compiled with `--dtypes`."""
    if not model.path.is_dir() and "dtypes" not in options:
        return None
    from opc.api import folders
    from opc.api.module import graph_of
    from opc.targets.operators import registered_inputs

    stored = folders.read(model.path).target.options if model.path.is_dir() else {}
    keeps_target = bool(stored) and options.get("target", stored["target"]) == stored["target"]
    wanted = {**(stored if keeps_target else {}), **options}
    is_own, dtypes = keeps_target and not model.bound, wanted.get("dtypes", ())
    is_operator = issubclass(target_class(wanted.get("target", DEFAULT)), AscendTarget)
    if not is_operator or not (dtypes or (is_own and model.types)):
        return None
    asked = {name: opc.TensorType.parse(text) for name, text in model.types.items()}
    whole = model.as_stored()
    declared = {name: type.dtype for name, type in whole.inputs.items()}
    sizes = {name: str(replace(type, dtype=declared.get(name, type.dtype))) for name, type in asked.items()}
    module = replace(model, types=sizes).narrow(whole)
    if is_own:
        executable = replace(model, types={}).executable(options)
    else:
        checked(wanted)
        executable = opc.compile(module, **wanted)
        module = executable.module
    form = registered_inputs(graph_of(module), dtypes, {n: t.dtype for n, t in asked.items() if t.dtype})
    return Registered(executable, module, asked, form)
