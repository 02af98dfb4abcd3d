"""Views in a trace. The graph has no memory to share, so a write to a view is replayed on what it views,
and a view is read again after a write."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from opc.errors import VerifyValueError


@dataclass
class Memory:
    """What an array and its views share. `owner` names it if it may not be written. It was made within
    `depth` branches and loops."""

    owner: str | None = None
    writes: int = 0
    depth: int = 0

    def note_write(self, depth: int) -> None:
        if depth > self.depth:
            message = "a branch or a loop cannot write to an array from outside it"
            raise VerifyValueError(
                message, code="mutation", hint="pass it as an operand or a carry, and return it"
            )
        if self.owner:
            message = f"a traced function cannot write to {self.owner}, since the caller's would not change"
            hint = "write x = x + 1 for x += 1, or copy it first with asarray(x, copy=True)"
            raise VerifyValueError(message, code="mutation", hint=hint)
        self.writes += 1


@dataclass(frozen=True)
class Link:
    """`read` gives the view of the `base`. `write` gives the new base, from the old and the new view.

    A view `is_dense` if NumPy would hold it in row-major order, so that a reshape of it is a view too.
    """

    base: Any
    read: Callable[[Any], Any]
    write: Callable[[Any, Any], Any]
    is_dense: bool = False
    key: Any = None


def link_by_op(base: Any, op: str, arguments: tuple[Any, ...]) -> Link:
    def read(x: Any) -> Any:
        return x._apply(op, x, *arguments)

    if op == "transpose":
        order = [axis % base.ndim for axis in (arguments[0] if arguments else range(base.ndim)[::-1])]
        inverse = sorted(range(len(order)), key=order.__getitem__)
        return Link(base, read, lambda x, view: view._apply(op, view, inverse))
    if op == "reverse":
        return Link(base, read, lambda x, view: read(view))
    if op in ("broadcast_to", "expand"):
        return Link(base, read, _refusal("a broadcast array cannot be written, as its elements repeat"))
    is_dense = base._link is None or base._link.is_dense
    if op == "reshape" and not is_dense:
        refuse = _refusal("NumPy may copy or share this reshape of a view, so a write to either is refused")
        return Link(base, refuse, refuse)
    return Link(base, read, lambda x, view: view._apply("reshape", view, x.shape), is_dense)


def _refusal(message: str) -> Callable[..., Any]:
    def refuse(*arrays: Any) -> Any:
        raise VerifyValueError(message, code="mutation", hint="copy it first with asarray(x, copy=True)")

    return refuse
