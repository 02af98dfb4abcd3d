"""Passing sequences and optional values through branches and loops, which take only tensors."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from opc.dialect.builder import Builder
from opc.dialect.value import Value
from opc.errors import VerifyError
from opc.frontends.mapping.sequences import Listed, Maybe, Packed, Pattern, TensorList, common, packed
from opc.shapes import dims
from opc.shapes.dims import Size
from opc.shapes.types import TensorType

Item: TypeAlias = Value | TensorList | Maybe
Items: TypeAlias = Sequence[Item]


@dataclass(frozen=True)
class ItemForm:
    """How an item becomes tensors. `is_list` and `pattern` are `None` while no region has shown them."""

    is_optional: bool = False
    is_list: bool | None = None
    pattern: Pattern | None = None

    def admitting(self, item: Item | None) -> ItemForm:
        if isinstance(item, Maybe):
            return replace(self, is_optional=True).admitting(item.content)
        if item is None:
            return self
        if self.is_list == isinstance(item, Value):
            raise VerifyError("a value is a sequence in one place and a tensor in another", code="dtype")
        if not isinstance(item, Value):
            return replace(self, is_list=True, pattern=common(self.pattern, item.pattern))
        own = Pattern(item.dtype, item.shape) if self.is_optional else None
        return replace(self, is_list=False, pattern=common(self.pattern, own))

    def without(self, symbols: Collection[str]) -> ItemForm:
        """As it is seen from where these sizes are not defined."""
        if self.pattern is None:
            return self
        shape = tuple(
            None if size is None or any(v.name in symbols for v in dims.variables(size)) else size
            for size in self.pattern.shape
        )
        return replace(self, pattern=Pattern(self.pattern.dtype, shape))

    def tensors(self, g: Builder, item: Item) -> list[Value]:
        content = item.content if isinstance(item, Maybe) else item
        flags = [item.is_present if isinstance(item, Maybe) else g.full((), True)] if self.is_optional else []
        if isinstance(content, Value) and (self.pattern or not self.is_optional):
            return [*flags, content]
        if self.pattern is None:
            return flags
        if isinstance(content, Listed | Packed) or self.is_list:
            own = packed(g, content if isinstance(content, Listed | Packed) else Listed(), self.pattern)
            return [*flags, own.data, own.table]
        return [
            *flags,
            g.full([0 if size is None else size for size in self.pattern.shape], 0, self.pattern.dtype),
        ]

    def item(self, take: Callable[[], Value]) -> Item:
        if not self.is_optional:
            return self._content(take)
        flag = take()
        return Maybe(flag, self._content(take) if self.pattern or self.is_list else None)

    def _content(self, take: Callable[[], Value]) -> Value | TensorList:
        if not self.is_list:
            return take()
        return Packed(take(), take(), self.pattern) if self.pattern else Listed()


def rehearse(g: Builder, build: Callable[..., object], types: Sequence[TensorType] = ()) -> None:
    """Run `build` on values of these types for what it finds out, and keep none of its ops."""

    def function(*arguments: Value) -> list[Value]:
        build(*arguments)
        return []

    region = g.body(function, types)
    region.discard()
    g.free_symbols(region.symbols)


class Passage:
    """The forms of the items that leave a region. They are learnt from rehearsals of it."""

    def __init__(self, g: Builder, items: Items = ()) -> None:
        self.g, self._outer = g, set(g.symbols)
        self.forms = [ItemForm().admitting(item) for item in items]

    def widened(self, forms: Sequence[ItemForm], items: Items) -> list[ItemForm]:
        if forms and len(forms) != len(items):
            message = f"it needs {len(forms)} values of each region, but one gives {len(items)}"
            raise VerifyError(message, code="argument")
        inner = self.g.symbols.keys() - self._outer
        return [
            form.admitting(item).without(inner)
            for form, item in zip(forms or [ItemForm()] * len(items), items)
        ]

    def tensors(self, items: Items) -> list[Value]:
        return [x for form, item in zip(self.forms, items) for x in form.tensors(self.g, item)]

    def items(self, tensors: Iterable[Value]) -> list[Item]:
        take = iter(tensors).__next__
        return [form.item(take) for form in self.forms]


def branch(
    g: Builder, predicate: Value, if_true: Callable[[], Items], if_false: Callable[[], Items]
) -> list[Item]:
    passage = Passage(g)

    def learn(function: Callable[[], Items]) -> None:
        passage.forms = passage.widened(passage.forms, function())

    # Only the second branch may show that a tensor of the first is optional.
    for function in (if_true, if_false, if_true):
        rehearse(g, lambda: learn(function))  # noqa: B023
    regions = (lambda function=function: passage.tensors(function()) for function in (if_true, if_false))
    return passage.items(g.cond(predicate, *regions, any_rank=True))


class ItemLoop:
    """A `while_loop` on items. `forms` are those of its results."""

    def __init__(
        self,
        g: Builder,
        initial: Items,
        condition: Callable[..., Sequence[Value]],
        body: Callable[..., Items],
        limit: Size | Value | None = None,
    ) -> None:
        self._g, self._initial, self._condition, self._body, self._limit = g, initial, condition, body, limit
        self._passage = Passage(g, initial)
        self.forms = self._passage.forms
        while not all(isinstance(item, Value) for item in initial):
            rehearse(g, self.build)
            if self.forms == self._passage.forms:
                break
            self._passage.forms = self.forms

    def build(self) -> list[Item]:
        passage = self._passage

        def body(step: Size, *tensors: Value) -> Sequence[Value]:
            results = self._body(step, *passage.items(tensors))
            self.forms = passage.widened(self.forms, results)
            layouts = [(f.is_optional, f.pattern is None) for f in (*self.forms, *passage.forms)]
            if layouts[: len(results)] == layouts[len(results) :]:
                return passage.tensors(results)
            if all(isinstance(item, Value) for item in self._initial):
                raise VerifyError("a carry starts as a tensor, but the body makes it optional", code="carry")
            return tensors  # This is a rehearsal, and the next one has the new forms.

        def condition(step: Size, *tensors: Value) -> Sequence[Value]:
            return self._condition(step, *passage.items(tensors))

        return passage.items(self._g.while_loop(passage.tensors(self._initial), condition, body, self._limit))
