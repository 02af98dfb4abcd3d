"""From a source's op, version and argument forms to opc ops."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from opc.caching import cached_property
from opc.errors import UnsupportedError, VerifyError, suggestion
from opc.frontends.mapping.node import Call, OpNode

FRONT_ENDS = ("onnx", "paddle", "torch")
"""Those whose calls can be deferred, and to which users can add rules."""
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Rule:
    """`function` takes an `OpNode`, then the call's arguments, and gives one result, or a list or a tuple.

    Arguments bind as in Python, so one parameter serves an attribute of one version and an operand of the
    next. A rule that only gives types cannot be built. A direct one works on types that are not known.
    `reads` names the parameters whose elements the rule needs, and not just their types.
    """

    function: Callable[..., Any]
    since: int = 0
    only_types: bool = False
    is_direct: bool = False
    reads: tuple[str, ...] = ()

    @cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @property
    def parameters(self) -> list[str]:
        return list(self._signature.parameters)[1:]

    def takes(self, keyword: str) -> bool:
        parameters = self._signature.parameters
        return keyword in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())

    def bind(self, call: Call) -> Mapping[str, Any]:
        try:
            return self._signature.bind(None, *call.args, **call.kwargs).arguments
        except TypeError as error:
            names = self.parameters
            hints = (suggestion(name, names) for name in call.kwargs if name not in names)
            message = f"its arguments do not fit ({', '.join(names)}): {error}"
            raise VerifyError(message, code="argument", hint=next(hints, None)) from None

    def apply(self, node: OpNode) -> tuple[Any, ...]:
        self.bind(call := node.call)
        made = self.function(node, *call.args, **call.kwargs)
        results = tuple(made) if isinstance(made, list | tuple) else (made,)
        if len(results) < call.count:
            raise VerifyError(f"it has {len(results)} results, not {call.count}", code="argument")
        return results


class Table:
    """The rules of one source. Of those for an op, the newest that is not newer than the call applies.

    Without `may_misspell`, the source has checked its ops' names, so a similar name is no help.
    """

    _by_source: dict[str, Table] = {}  # noqa: RUF012

    def __init__(self, source: str, *, may_misspell: bool = True) -> None:
        self.source, self.may_misspell = source, may_misspell
        self.rules: dict[str, list[Rule]] = {}
        self._by_source[source] = self

    @classmethod
    def of(cls, source: str) -> Table:
        if source not in FRONT_ENDS:
            raise UnsupportedError(f"there is no front end {source!r}", hint=suggestion(source, FRONT_ENDS))
        if source not in cls._by_source:
            raise UnsupportedError(
                f"the front end {source} is not loaded", hint="read the model with opc.load"
            )
        return cls._by_source[source]

    def add(self, op: str, rule: Rule) -> None:
        """A rule replaces an earlier one for the same op and version."""
        others = [other for other in self.rules.get(op, ()) if other.since != rule.since]
        self.rules[op] = sorted([rule, *others], key=lambda each: -each.since)

    def rule(
        self, *ops: str, since: int = 0, is_direct: bool = False, reads: tuple[str, ...] = ()
    ) -> Callable[[Function], Function]:
        def register(function: Function) -> Function:
            for op in ops:
                self.add(op, Rule(function, since, is_direct=is_direct, reads=reads))
            return function

        return register

    def direct(self, op: str, target: str, /, *, since: int = 0, **fixed: Any) -> None:
        """`op` is the opc op `target` on the same arguments, plus the `fixed` ones such as a convention."""

        def forward(node: OpNode, /, *args: Any, **kwargs: Any) -> Any:
            return node.g.apply(target, *args, **(fixed | kwargs))

        self.add(op, Rule(forward, since, is_direct=True))

    def find(self, op: str, version: int = 0) -> Rule | None:
        return next((rule for rule in self.rules.get(op, ()) if rule.since <= version), None)
