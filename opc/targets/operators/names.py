"""Names from a model, made safe as C++ identifiers, macro arguments and file names."""

from __future__ import annotations

import keyword
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from opc.shapes.signature import Number
from opc.targets.operators.toolkit import is_built_in, rejected_names

EDITION = 4
_MAX_LENGTH = 48
_CXX = """
    alignas alignof and_eq asm auto bitand bitor bool case catch char char8_t char16_t char32_t co_await
    co_return co_yield compl concept const const_cast consteval constexpr constinit decltype default delete do
    double dynamic_cast enum explicit export extern false float friend goto inline int long mutable namespace
    new noexcept not_eq nullptr operator or_eq private protected public register reinterpret_cast requires
    restrict short signed sizeof static static_assert static_cast struct switch template this thread_local
    throw true typedef typeid typename typeof union unsigned using virtual void volatile wchar_t xor xor_eq
"""
_MACROS = "errno i386 linux math_errhandling sched_priority stderr stdin stdout unix"
_FRAMEWORK = """
    aicpu context executor ge gert half main op opc ops optiling pipe std stream tiling tiling_data workspace
    workspace_size
"""
_TAKEN = frozenset((*_CXX.split(), *_MACROS.split(), *_FRAMEWORK.split(), *keyword.kwlist))
_TAKEN_BY_CLASSES = """
    attr format graph input op_def op_reg output shape status tensor tensor_desc tensor_type test
"""
_PATTERNS = re.compile(r"\w+_t|[iuf]\d+|(sa|si|st|sigev)_\w+")
"""Type names, and the fields of POSIX structs that are really macros."""


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])[0-9]*|[A-Z]?[a-z0-9]+", name)]


def operator_names(title: str, symbol: str = "") -> tuple[str, str]:
    """The operator's type in CamelCase, and the stem of its files in snake_case.

    The function's `symbol` says where the words of a title such as `logspace` begin. The vendor's tools
    derive the second name from the first, in ways that differ for digits and for capitals in a row.
    """
    words: list[str] = []
    for word in _words(symbol if "".join(_words(symbol)) == "".join(_words(title)) else title):
        if words and (word[0].isdigit() or len(words[-1]) == 1):
            words[-1] += word
        else:
            words.append(word)
    snake = "_".join(words)[:_MAX_LENGTH].rstrip("_")
    if not snake[:1].isalpha():
        snake = f"op{snake}" if snake else "model"
    if snake in _TAKEN or snake in _TAKEN_BY_CLASSES.split() or _PATTERNS.fullmatch(snake) or len(snake) == 1:
        snake = f"custom_{snake}"
        snake += "0" * snake.endswith("_t")
    return "".join(word.capitalize() for word in snake.split("_")), snake


def snake_case(op_type: str) -> str:
    """As the vendor's tools name an operator's kernel and files."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", op_type).lower()


def distinct_identifiers(names: Iterable[str]) -> list[str]:
    """One in snake_case for each name. They also differ without their underscores, which aclnn drops."""
    found: dict[str, str] = {}
    for name in names:
        stem = "_".join(_words(name))[:_MAX_LENGTH].rstrip("_")
        if not stem[:1].isalpha() or stem in _TAKEN or _PATTERNS.fullmatch(stem):
            stem = f"arg_{stem}".rstrip("_") + "0" * stem.endswith("_t")
        candidates = (f"{stem}_{number}" if number else stem for number in range(len(found) + 1))
        identifier = next(c for c in candidates if c.replace("_", "") not in found)
        found[identifier.replace("_", "")] = identifier
    return list(found.values())


@dataclass(frozen=True)
class Conventions:
    """How a function becomes an operator. `op_type` is the user's choice of name, and `fills` has the number
    that each optional input stands for.

    A stored folder's files follow the `edition` that wrote them. The first kept the names that the toolkit
    has, rounded f64 attributes, and left the types within a function alone. The second made an operator of
    each kernel on the AI Core, and respelled an `op_type`. The third had no outputs in place, and shared no
    operator between kernels.
    """

    op_type: str | None = None
    has_aclnn: bool = False
    edition: int = EDITION
    fills: Mapping[str, Number] = field(default_factory=dict)

    def operator_names(self, title: str, symbol: str = "") -> tuple[str, str, str]:
        """The operator's type, that type in snake case, and the stem of its files."""
        title = self.op_type or title
        if self.edition > 1 and any(letter.isalnum() and not letter.isascii() for letter in title):
            # Only ASCII is kept, so the rest must tell two models apart in another way.
            checksum = zlib.crc32(title.encode(errors="surrogatepass"))
            title = f"{operator_names(title)[1][:24]} {checksum:08x}"
        name, stem = operator_names(title, symbol)
        is_respelled = name != title and name.lower() == title.lower() and title[0].isupper()
        if self.edition > 2 and self.op_type and is_respelled:
            return title, snake_case(title), snake_case(title)
        # aclnn finds functions by name, custom ones first, and opc cannot know all that the toolkit has.
        may_collide = self.has_aclnn or is_built_in(name, has_aclnn=False)
        if self.edition == 1 or self.op_type or not may_collide:
            return name, stem, stem
        # The kernels' support code is in the namespace opc_tile.
        suffix = "0" * (stem == "tile")
        return f"Opc{name}{suffix}", f"opc_{stem}{suffix}", stem

    def identifiers(
        self, inputs: Sequence[str], outputs: Sequence[str], attributes: Sequence[str]
    ) -> list[str]:
        """One for each of the names, in their order."""
        names = distinct_identifiers([*inputs, *outputs, *attributes])
        first, last = len(inputs), len(inputs) + len(outputs)
        while self.has_aclnn and self.edition > 1:
            if not (rejected := rejected_names(names[:first], names[first:last], names[last:])):
                break
            names = distinct_identifiers(f"arg_{name}" if name in rejected else name for name in names)
        return names


FOR_AI_CPU, FOR_AI_CORE = Conventions(), Conventions(has_aclnn=True)
