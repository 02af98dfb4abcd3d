"""All that there is to say about a model: its importer's diagnostics, and what its guards show."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from opc.caching import cached_property
from opc.errors import Diagnostic
from opc.shapes import dims
from opc.shapes.guards import Guards, axis_names, with_axis_names
from opc.shapes.logic import Guard
from opc.shapes.types import TensorType


class Findings:
    """`types` starts with those of the inputs. An unnamed dim is shown by its input and axis."""

    def __init__(
        self, diagnostics: Sequence[Diagnostic], guards: Sequence[Guard], types: Mapping[str, TensorType]
    ) -> None:
        self._imported, self._names = diagnostics, axis_names(types)
        sizes = (dims.substitute(size, self._names) for type in types.values() for size in type.shape or ())
        symbols = {variable for size in sizes for variable in dims.variables(size)}
        read = {element for type in types.values() for element in type.values or ()}
        values = {v.name for element in read for v in dims.variables(element) if v.interval[0] < 0}
        renamed = [
            replace(g, condition=dims.substitute(g.condition, self._names), message=self._shown(g.message))
            for g in guards
        ]
        self._guards = Guards(
            renamed, {symbol.name: symbol.dim for symbol in symbols if symbol.name not in values}
        )

    def _shown(self, message: str) -> str:
        return with_axis_names(message, self._names)

    @cached_property
    def diagnostics(self) -> list[Diagnostic]:
        own = (replace(diagnostic, message=self._shown(diagnostic.message)) for diagnostic in self._imported)
        return [*own, *self._guards.findings()]

    def essential_guards(self) -> list[Guard]:
        return self._guards.essential()

    def with_axis_names(self, type: TensorType) -> TensorType:
        """An unnamed dim that stands alone stays `?`, as the model declares it."""
        if not self._names or type.shape is None:
            return type
        is_alone = (isinstance(dims.atom_of(size), dims.Symbol) for size in type.shape)
        shape = (
            size if alone else dims.substitute(size, self._names) for size, alone in zip(type.shape, is_alone)
        )
        return replace(type, shape=tuple(shape))
