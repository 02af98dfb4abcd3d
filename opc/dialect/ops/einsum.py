"""Einstein summation, as a chain of contractions."""

from __future__ import annotations

import re
from dataclasses import dataclass

from opc.dialect.arguments import Tensors, Text
from opc.dialect.builder import Builder, Composite
from opc.dialect.value import Value, common_dtype
from opc.shapes import logic
from opc.shapes.dims import Size

_TERM = r"[A-Za-z]*(\.\.\.)?[A-Za-z]*"


@dataclass(frozen=True)
class _Term:
    """A tensor with a label for each axis. The axes of an ellipsis are numbered from the right."""

    value: Value
    labels: list[str]

    def arranged(self, g: Builder, labels: list[str]) -> Value:
        return g.transpose(self.value, [self.labels.index(label) for label in labels])

    def keeping(self, g: Builder, needed: set[str]) -> _Term:
        summed = [axis for axis, label in enumerate(self.labels) if label not in needed]
        value = g.reduce(self.value, "sum", summed) if summed else self.value
        return _Term(value, [label for label in self.labels if label in needed])


def _labels(term: str, count: int) -> list[str]:
    before, dots, after = term.partition("...")
    return [*before, *(str(k) for k in reversed(range(count if dots else 0))), *after]


class Einsum(Composite):
    """NumPy's `einsum`. Operands are contracted from left to right, and dims of size 1 broadcast."""

    xs: Tensors
    equation: Text

    def _parse(self) -> tuple[list[list[str]], list[str]]:
        left, arrow, right = self.equation.replace(" ", "").partition("->")
        terms = left.split(",")
        is_valid = all(re.fullmatch(_TERM, term) for term in (*terms, right))
        self.require(is_valid, "equation", "each term of the equation is letters and at most one ellipsis")
        self.require(len(terms) == len(self.xs), "equation", f"the equation is for {len(terms)} operands")
        spare = [x.rank - len(term.replace("...", "")) for term, x in zip(terms, self.xs)]
        inputs = [_labels(term, count) for term, count in zip(terms, spare)]
        for term, labels, x in zip(terms, inputs, self.xs):
            self.require(len(labels) == x.rank, "rank", f"{term!r} does not fit {x}")
        if not arrow:
            right = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
        output = _labels(right, max(spare))
        is_valid = len(set(output)) == len(output) and set(output) <= set().union(*inputs)
        self.require(is_valid, "equation", "each letter of the result must occur once, and in an operand")
        return inputs, output

    def _diagonal(self, g: Builder, x: Value, labels: list[str]) -> _Term:
        distinct = list(dict.fromkeys(labels))
        if distinct == labels:
            return _Term(x, labels)
        shape = [
            self.same_size([size for size, own in zip(x.shape, labels) if own == label], f"dim {label!r}")
            for label in distinct
        ]
        return _Term(
            g.lookup(x, [g.iota(shape, distinct.index(label)) for label in labels], "clamp"), distinct
        )

    def _common_sizes(self, terms: list[_Term]) -> dict[str, Size]:
        sizes: dict[str, Size] = {}
        for term in terms:
            for label, size in zip(term.labels, term.value.shape):
                known = sizes.get(label, size)
                message = f"dim {'...' if label.isdecimal() else label!r} is both {known} and {size}"
                self.require(logic.broadcastable(known, size), "size", message)
                sizes[label] = logic.broadcast(known, size)
        return sizes

    def decompose(self, g: Builder) -> Value:
        inputs, output = self._parse()
        dtype = common_dtype(*self.xs)
        terms = [self._diagonal(g, g.coerce(x, dtype), labels) for x, labels in zip(self.xs, inputs)]
        sizes = self._common_sizes(terms)
        done, *rest = (
            _Term(g.coerce(t.value, dtype, tuple(sizes[label] for label in t.labels)), t.labels)
            for t in terms
        )
        for position, term in enumerate(rest):
            later = set(output).union(*(other.labels for other in rest[position + 1 :]))
            x, y = done.keeping(g, later | set(term.labels)), term.keeping(g, later | set(done.labels))
            shared = [label for label in x.labels if label in y.labels]
            batch, inner = [s for s in shared if s in later], [s for s in shared if s not in later]
            rows, columns = ([label for label in t.labels if label not in shared] for t in (x, y))
            operands = x.arranged(g, batch + rows + inner), y.arranged(g, batch + inner + columns)
            done = _Term(g.contract(*operands, len(batch), len(inner)), batch + rows + columns)
        return done.keeping(g, set(output)).arranged(g, output)
