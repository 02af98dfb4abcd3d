"""The properties by which fusion and lowering know a primitive.

Each says which operand elements make up one element of its result. The subclass says how they combine.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from opc.dialect.builder import Builder
from opc.dialect.definition import Op
from opc.dialect.value import Literal, Value
from opc.errors import UnsupportedError
from opc.shapes import dims, logic
from opc.shapes.dims import Shape, Size
from opc.shapes.dtypes import DType
from opc.shapes.logic import Condition
from opc.shapes.types import flat_index

EXPENSIVE = 8
"""The cost from which a result is kept rather than computed again."""
MAX_TRACKED_TERMS = 8


@dataclass(frozen=True)
class Read:
    """One element of an operand. `index` is within its shape wherever `condition` holds."""

    value: Value
    index: Shape
    condition: Condition = 1

    def tracked(self) -> Size | None:
        offset, values = flat_index(self.index, self.value.shape), self.value.type.values
        return values[offset] if values is not None and isinstance(offset, int) else None


@dataclass(frozen=True)
class Combiner:
    """An associative operation. `op` names the elementwise op that it repeats."""

    op: str
    numpy: np.ufunc
    identity: Callable[[DType], Any]
    track: Callable[[Sequence[Size]], Size]


COMBINERS = {
    "sum": Combiner("add", np.add, lambda dtype: 0, dims.total),
    "prod": Combiner("multiply", np.multiply, lambda dtype: 1, dims.product),
    "max": Combiner("maximum", np.maximum, lambda dtype: dtype.limits[0], lambda xs: dims.maximum(*xs)),
    "min": Combiner("minimum", np.minimum, lambda dtype: dtype.limits[1], lambda xs: dims.minimum(*xs)),
    "all": Combiner("bitwise_and", np.logical_and, lambda dtype: True, lambda xs: logic.all_of(*xs)),
    "any": Combiner("bitwise_or", np.logical_or, lambda dtype: False, lambda xs: logic.any_of(*xs)),
}


def positions(shape: Shape) -> Iterator[Shape]:
    return itertools.product(*(range(int(size)) for size in shape))


class Differentiable(Op, abstract=True):
    """An op with a gradient rule. One without is differentiated through its decomposition."""

    def gradient(self, g: Builder, wrt: int, z: Value, dz: Value) -> Value | None:
        """The gradient of `self.tensors[wrt]`, given the strict op's result `z` and its gradient `dz`.

        It may be of a wider type, and of a shape to which the operand broadcasts. `None` means zero.
        """
        raise UnsupportedError(f"{self.name} has no gradient", code="gradient", op=self.name)


class Primitive(Differentiable, abstract=True):
    is_primitive = True
    cost: ClassVar[int] = 0
    """Roughly the instructions for one element."""

    def inner_extents(self) -> Shape:
        """The extents of the indices that the op itself runs over or looks up."""
        return ()

    def reads(self, index: Shape, inner: Shape) -> Sequence[Read]:
        raise NotImplementedError

    def track_element(self, index: Shape) -> Size | None:
        return None

    def track(self) -> Shape | None:
        try:
            elements = [self.track_element(index) for index in positions(self.out_shape)]
        except UnsupportedError:
            # The expressions grew too long: this is arithmetic on data, not on sizes.
            return None
        known = tuple(element for element in elements if element is not None)
        return known if len(known) == len(elements) else None


class Generator(Primitive, abstract=True):
    """Its elements follow from their index."""

    def element(self, index: Shape) -> Literal:
        raise NotImplementedError

    def reads(self, index: Shape, inner: Shape) -> Sequence[Read]:
        return ()

    def track_element(self, index: Shape) -> Size | None:
        element = self.element(index)
        return None if isinstance(element, float) else wrapped(element + 0, self.out_dtype)


class Map(Primitive, abstract=True):
    """The scalar function of its name, applied to the operands' elements at the same index."""

    cost = 1

    def reads(self, index: Shape, inner: Shape) -> Sequence[Read]:
        return [Read(value, index) for value in self.tensors]


class Selection(Primitive, abstract=True):
    """Each element is a copy: of the one read whose condition holds."""

    def track_element(self, index: Shape) -> Size | None:
        return next((read.tracked() for read in self.reads(index, ()) if read.condition == 1), None)


class View(Selection, abstract=True):
    """One operand under another index. It moves no data of its own."""

    keeps_order: ClassVar[bool] = False
    """Whether operand and result are the same bytes."""

    def source(self, index: Shape) -> Shape:
        raise NotImplementedError

    def reads(self, index: Shape, inner: Shape) -> Sequence[Read]:
        return [Read(self.tensors[0], self.source(index))]

    def merge(self, g: Builder, producer: Any) -> Value | None:
        """One op for this one after another of its kind."""
        return None

    @property
    def is_identity(self) -> bool:
        return self.tensors[0].shape == self.out_shape

    def simplify(self, g: Builder) -> Value | None:
        if self.is_identity:
            return self.tensors[0]
        producer = g.producer(self.tensors[0])
        return self.merge(g, producer) if type(producer) is type(self) else None


class Reduction(Primitive, abstract=True):
    """Combines the product of its reads over the inner indices."""

    @property
    def combiner(self) -> str:
        raise NotImplementedError

    def track_element(self, index: Shape) -> Size | None:
        if any(value.type.values is None for value in self.tensors):
            return None
        if self._is_on_data():
            return None
        factors = ([read.tracked() for read in self.reads(index, k)] for k in positions(self.inner_extents()))
        terms = [dims.product(factor for factor in term if factor is not None) for term in factors]
        return wrapped(COMBINERS[self.combiner].track(terms), self.out_dtype) if terms else None

    def _is_on_data(self) -> bool:
        """Sizes come in short lists. The extreme or the product of a long one costs much to spell out."""
        if self.combiner == "sum" and len(self.tensors) == 1:
            return False
        elements = (element for value in self.tensors for element in value.type.values or ())
        return sum(map(logic.is_signed, elements)) > MAX_TRACKED_TERMS


class Scan(Primitive, abstract=True):
    """Each element combines the operand's elements up to it along `scanned_axis`."""

    @property
    def combiner(self) -> str:
        raise NotImplementedError

    @property
    def scanned_axis(self) -> int:
        raise NotImplementedError

    @property
    def accumulator(self) -> DType:
        """A running total is taken in order, so its rounding errors add up unless it is wider."""
        is_rounded = self.out_dtype.is_float and self.combiner == "sum"
        return DType.f64 if is_rounded else self.out_dtype.wide

    def reads(self, index: Shape, inner: Shape) -> Sequence[Read]:
        return [Read(self.tensors[0], index)]


class Indirection(Primitive, abstract=True):
    """A copy of its first read. The other reads give the inner indices, at which that one is made."""

    cost = 2

    @property
    def clamps(self) -> bool:
        """Whether a bad index is clamped. Otherwise a negative one counts from the end, or is an error."""
        raise NotImplementedError


class Assertion(Primitive, abstract=True):
    """A copy of its one read, which fails the call if it is false. It is never dead."""

    has_effect = True

    @property
    def failure(self) -> str:
        raise NotImplementedError


def wrapped(value: Size, dtype: DType) -> Size | None:
    """A tracked element as `dtype` holds it. Symbolic ones are tracked only in types that hold sizes."""
    if dtype.is_bool:
        return logic.truth(value)
    low, high = dtype.limits
    if isinstance(value, int):
        return int((value - low) % (high - low + 1) + low)
    least, most = dims.interval(value)
    return value if dtype in (DType.i32, DType.i64) or low <= least <= most <= high else None
