"""The templates of an operator project."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opc.caching import cached_property
from opc.targets import cxx
from opc.targets.operators.element_types import ASCEND_TYPES
from opc.targets.operators.rule import default_literal

if TYPE_CHECKING:
    import jinja2


class Templates:
    """The files `NAME.jinja` of a folder. A name from a model must pass the filter `comment` or `string`."""

    def __init__(self, folder: Path, **filters: Callable[..., Any]) -> None:
        self._folder, self._filters = folder, filters

    @cached_property
    def _environment(self) -> jinja2.Environment:
        import jinja2

        environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader(self._folder),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        environment.globals["zip"] = zip
        environment.filters.update(
            self._filters,
            ascend=ASCEND_TYPES.__getitem__,
            comment=cxx.comment,
            default_literal=default_literal,
            string=cxx.string,
        )
        return environment

    def render(self, name: str, /, **values: Any) -> bytes:
        return self._environment.get_template(f"{name}.jinja").render(values).encode(errors="replace")
