"""How an op is defined: one class holds its arguments, its shape rule and its meaning."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self, TypeVar

import numpy as np

from opc.caching import cached_property, extensions
from opc.dialect.arguments import REGION, SIZES, TENSOR, TENSORS, Kind
from opc.dialect.value import Unknown, Value
from opc.errors import OpcError, UnsupportedError, VerifyError, suggestion
from opc.shapes import dims, logic
from opc.shapes.dims import Shape, Size
from opc.shapes.dtypes import Array, DType
from opc.shapes.logic import Condition, Guard
from opc.shapes.signature import Number
from opc.shapes.types import MAX_TRACKED, TensorType

T = TypeVar("T")
REQUIRED: Any = object()
RUN_TIME_MARK = -2
"""Paddle's entry for a size that an operand gives."""

_DATA = (np.ndarray, np.generic, list, tuple)
_definitions: dict[str, type[Op]] = {}


@dataclass(frozen=True)
class Field:
    name: str
    kind: Kind
    default: Any

    @property
    def is_operand(self) -> bool:
        return self.kind in (TENSOR, TENSORS) and self.default is REQUIRED


class Op:
    """An op applied to its arguments. A subclass declares them as annotated fields, and is thereby
    registered under its name in snake case.

    The shape rule is `result_dtype` and `result_shape`, or `infer` for several results. The builder, the
    verifier, the shape pass, `opc.infer` and the guards of a call all come from it. The `g` of a method is
    the `Builder`, which is built on this class.
    """

    name: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    is_primitive: ClassVar[bool] = False
    has_effect: ClassVar[bool] = False
    reads_elements: ClassVar[bool] = True
    returns_tuple: ClassVar[bool] = False
    has_regions: ClassVar[bool] = False
    is_repeatable: bool = True
    """If not, its shape rule found a region, a size that is data, or a random draw in its decomposition. It
    is then decomposed at once, since a second decomposition would not give the same."""
    _defaults: ClassVar[dict[str, Any]] = {}

    def __init_subclass__(cls, abstract: bool = False) -> None:
        # Defaults leave the class, so that an argument that did not resolve reaches `__getattr__`.
        own = [
            n
            for n, hint in inspect.get_annotations(cls).items()
            if n in vars(cls) and "ClassVar" not in str(hint)
        ]
        cls._defaults = cls._defaults | {name: vars(cls)[name] for name in own}
        for name in own:
            delattr(cls, name)
        if not abstract:
            cls.name = vars(cls).get("name") or re.sub(r"(?<=.)(?=[A-Z])", "_", cls.__name__).lower()
            for name in (cls.name, *vars(cls).get("aliases", ())):
                if _definitions.setdefault(name, cls) is not cls:
                    raise VerifyError(f"an op named {name!r} is already defined", code="duplicate-op")
            if not cls.__module__.startswith(("opc.dialect.ops.", "opc.frontends.")):
                extensions.append(cls.name)

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        self.arguments = arguments
        self.results: tuple[TensorType, ...] = ()
        self.guards: list[Guard] = []

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            raise Unknown if name in vars(self).get("arguments", ()) else AttributeError(name)

    def result_dtype(self) -> DType:
        return self.tensors[0].dtype

    def result_shape(self) -> Shape:
        return self.tensors[0].shape

    def infer(self) -> Sequence[TensorType]:
        return [TensorType(if_known(self.result_dtype), if_known(self.result_shape))]

    def result_count(self) -> int:
        return 1

    def traced(self, g: Any) -> Sequence[Value] | None:
        """For an op with regions that are still functions: its results, once `g` has built them."""
        return None

    def sized(self, g: Any) -> Sequence[Value] | None:
        """For an op whose type is unknown since a size is data: its results, with that size read."""
        return g.with_sizes_read(self)  # type: ignore[no-any-return]

    def strict(self, g: Any) -> Value | Sequence[Value] | None:
        """The same result without markers, conventions, run-time arguments or implicit conversions.

        `None` says that the op is in that form already.
        """
        return None

    def decompose(self, g: Any) -> Value | Sequence[Value]:
        """A composite's meaning, in terms of other ops."""
        raise NotImplementedError

    def simplify(self, g: Any) -> Value | None:
        """A cheaper equivalent of the strict op, or `None`."""
        return None

    def reference(self, *operands: Array) -> Array:
        """A strict primitive's meaning in NumPy: the oracle, and how constants fold."""
        raise NotImplementedError

    def track(self) -> Shape | None:
        """The elements of a strict primitive's small integer result, given those of its operands."""
        return None

    def splat(self) -> Number | None:
        """The number that every element of the result is, if there is one."""
        return None

    @classmethod
    @cache
    def fields(cls) -> tuple[Field, ...]:
        """The arguments in the order of their declaration, those of base classes first."""
        hints = (inspect.get_annotations(base, eval_str=True).items() for base in reversed(cls.__mro__))
        kinds = {name: h.__metadata__[0] for own in hints for name, h in own if hasattr(h, "__metadata__")}
        return tuple(Field(name, kind, cls._defaults.get(name, REQUIRED)) for name, kind in kinds.items())

    @classmethod
    @cache
    def _names(cls) -> tuple[str, ...]:
        return tuple(field.name for field in cls.fields())

    @classmethod
    def prepare(cls, arguments: dict[str, Any]) -> None:
        """Adjust arguments that depend on each other, before each is read by its kind."""

    @classmethod
    def bind(cls, args: Sequence[Any], kwargs: Mapping[str, Any], constant: Callable[[Any], Any]) -> Self:
        """The op for a Python-like call. `constant` turns an array into a value."""
        try:
            given = cls._match(list(args), dict(kwargs))
            cls.prepare(given)
            return cls({field.name: _accept(field, given, constant) for field in cls.fields()})
        except OpcError as error:
            raise error.at(None, cls.name) from None

    @classmethod
    def _match(cls, args: list[Any], given: dict[str, Any]) -> dict[str, Any]:
        names = cls._names()
        for name in given.keys() - names:
            raise VerifyError(f"there is no argument {name!r}", code="argument", hint=suggestion(name, names))
        for field in cls.fields():
            if not args:
                break
            if field.name not in given:
                spread = field.kind is TENSORS and not isinstance(args[0], (list, tuple))
                given[field.name], args = (args, []) if spread else (args[0], args[1:])
            elif field.kind is SIZES and isinstance(entries := given[field.name], list | tuple):
                marked = [isinstance(entry, int) and entry == RUN_TIME_MARK for entry in entries]
                given[field.name] = [args.pop(0) if m and args else e for m, e in zip(marked, entries)]
            elif not field.is_operand:
                break
        if args:
            raise VerifyError(f"too many arguments; it takes {', '.join(names)}", code="argument")
        return given

    @cached_property
    def operands(self) -> list[Value]:
        """Every tensor that the op reads, those that give sizes included."""
        return [value for value in values_in(tuple(self.arguments.values())) if value.literal is None]

    @cached_property
    def tensors(self) -> list[Value]:
        """The tensor arguments, literals included."""
        own = [self.arguments[f.name] for f in self.fields() if f.kind is TENSOR or f.kind is TENSORS]
        return [value for argument in own for value in values_in(argument)]

    @property
    def out_shape(self) -> Shape:
        assert self.results[0].shape is not None
        return self.results[0].shape

    @property
    def fixed_shape(self) -> tuple[int, ...]:
        """The result's shape, where all sizes are known."""
        return tuple(map(int, self.out_shape))

    @property
    def out_dtype(self) -> DType:
        assert self.results[0].dtype is not None
        return self.results[0].dtype

    def __str__(self) -> str:
        shown = (
            f"{'' if field.is_operand else field.name + '='}{_show(self.arguments[field.name])}"
            for field in self.fields()
            if field.kind is not REGION
            and (field.is_operand or not is_default(field, self.arguments[field.name]))
        )
        return f"{self.name}({', '.join(shown)})"

    def resolve(self) -> None:
        """Make the arguments available as attributes."""
        for field in self.fields():
            argument = self.arguments[field.name]
            try:
                setattr(self, field.name, argument if argument is None else field.kind.resolve(argument))
            except Unknown:
                continue

    def check(self) -> None:
        """Run the shape rule, filling in `results` and `guards`."""
        try:
            self.resolve()
            self.results = tuple(self.infer())
            for result in self.results:
                result.check_valid()
        except OpcError as error:
            found = (d if d.op else replace(d, message=f"{d.message}, in {self}") for d in error.diagnostics)
            raise type(error)(found).at(None, self.name) from None

    @property
    def is_known(self) -> bool:
        """Whether every type and argument is determined by the function's inputs."""
        resolved = vars(self)
        for name in self._names():
            if name not in resolved or not _has_known_sizes(resolved[name]):
                return False
        types = (*self.results, *[value.type for value in self.operands])
        return all([type.is_known for type in types])  # noqa: C419  (a list is quicker here)

    @property
    def is_fixed(self) -> bool:
        """Whether no argument holds a symbol."""
        return not any(True for _ in sizes_in(tuple(self.arguments.values())))

    @property
    def is_trackable(self) -> bool:
        """Whether the results are small integer tensors."""
        for type in self.results:
            if type.shape is None or type.dtype is None or type.dtype.is_float or type.dtype.is_encoded:
                return False
            if not all(isinstance(size, int) and size <= MAX_TRACKED for size in type.shape):
                return False
            if dims.product(type.shape) > MAX_TRACKED:
                return False
        return bool(self.results) and self.is_known

    def require(self, condition: Condition, code: str, message: str, hint: str | None = None) -> None:
        """Fail if `condition` is false; if only the call can tell, record a guard."""
        if condition == 0:
            self.fail(code, message, hint)
        if isinstance(condition, dims.Dim) and not dims.is_unknown(condition):
            self.guards.append(Guard(condition, message, code, self.name))

    def fail(self, code: str, message: str, hint: str | None = None) -> NoReturn:
        raise VerifyError(message, code=code, hint=hint)

    def same_size(self, sizes: Sequence[Size], what: str) -> Size:
        """The one size that all of `sizes` must be."""
        for size in sizes[1:]:
            if size != sizes[0]:
                self.require(
                    logic.equal(sizes[0], size), "size", f"{what} must agree, but is {sizes[0]} and {size}"
                )
        return next((size for size in sizes if isinstance(size, int)), sizes[0])

    def axis_in(self, axis: int, rank: int) -> int:
        """`axis`, counted from the front."""
        self.require(-rank <= axis < rank, "axis", f"axis {axis} is out of range for rank {rank}")
        return axis % rank

    def axes_in(self, axes: Sequence[int] | None, rank: int) -> tuple[int, ...]:
        """Distinct axes, counted from the front. `None` means all."""
        if axes is None:
            return tuple(range(rank))
        found = tuple(self.axis_in(axis, rank) for axis in axes)
        self.require(len(set(found)) == len(found), "axis", f"axes {list(axes)} name an axis twice")
        return found


def if_known(question: Callable[[], T]) -> T | None:
    try:
        return question()
    except Unknown:
        return None


def values_in(argument: Any) -> Iterator[Value]:
    if isinstance(argument, Value):
        yield argument
    elif isinstance(argument, tuple):
        for entry in argument:
            yield from values_in(entry)


def sizes_in(argument: Any) -> Iterator[dims.Dim]:
    if isinstance(argument, tuple):
        for entry in argument:
            yield from sizes_in(entry)
    elif isinstance(size := argument.literal if isinstance(argument, Value) else argument, dims.Dim):
        yield size


def _has_known_sizes(argument: Any) -> bool:
    if isinstance(argument, tuple):
        return all(map(_has_known_sizes, argument))
    size = argument.literal if isinstance(argument, Value) else argument
    return not (isinstance(size, dims.Dim) and size.is_unknown)


def is_default(field: Field, argument: Any) -> bool:
    if isinstance(argument, Value) and isinstance(field.default, Value):
        return repr(argument.literal) == repr(field.default.literal)
    return type(argument) is type(field.default) and bool(argument == field.default)


def _show(argument: Any) -> str:
    text = f"[{','.join(map(_show, argument))}]" if isinstance(argument, tuple) else str(argument)
    return text if len(text) <= 200 else f"{text[:200]}..."


def _accept(field: Field, given: Mapping[str, Any], constant: Callable[[Any], Any]) -> Any:
    argument = given.get(field.name)
    if argument is None:
        if field.default is REQUIRED:
            raise VerifyError(f"the argument {field.name!r} is missing", code="argument")
        return field.default

    try:
        if field.kind is TENSORS:
            return field.kind.accept([constant(x) if isinstance(x, _DATA) else x for x in argument])
        is_data = field.kind is TENSOR and isinstance(argument, _DATA)
        return field.kind.accept(constant(argument) if is_data else argument)
    except (TypeError, ValueError):
        message = f"{field.name!r} must be {field.kind.description}, not {argument!r:.80}"
        raise VerifyError(message, code="argument") from None


def definitions() -> Mapping[str, type[Op]]:
    """Every op, by its name and by its aliases."""
    return _definitions


def definition(name: str) -> type[Op]:
    if (found := definitions().get(name.removeprefix("opc."))) is None:
        hint = suggestion(name, _definitions) or "`opc ops` lists them"
        raise UnsupportedError(f"there is no op named {name!r}", code="unknown-op", hint=hint)
    return found
