"""Python numbers in a graph: sizes, elements read from tensors, arithmetic and assertions on them."""

from __future__ import annotations

from typing import Any

from opc.dialect.value import Value
from opc.frontends.mapping import Node
from opc.frontends.torch.elementwise import COMPARISONS
from opc.frontends.torch.table import TABLE, Operand, Scalar, as_value, aten, convert, is_number
from opc.shapes import logic
from opc.shapes.dtypes import DType


@TABLE.rule("aten.sym_size.int", is_direct=True)
def size(node: Node, x: Value, dim: int) -> Operand:
    if x.type.shape is None:
        return Scalar(node.g.gather(node.g.shape_of(x), node.g.full((), dim)))
    return x.shape[node.axis(dim, x.rank)]


@TABLE.rule("aten.sym_numel", is_direct=True)
def element_count(node: Node, x: Value) -> Operand:
    return Scalar(node.g.prod(node.g.shape_of(x))) if x.type.shape is None else x.size


@TABLE.rule("aten.item", "aten._local_scalar_dense", is_direct=True)
def item(node: Node, x: Value) -> Operand:
    if x.type.values and x.dtype.is_integer:
        return x.type.values[0]
    widest = DType.f64 if x.dtype.is_float else DType.i64 if x.dtype.is_integer else DType.bool
    return Scalar(node.g.coerce(node.g.reshape(x, ()), widest))


@aten("_assert_scalar")
def assert_scalar(node: Node, condition: Operand, message: str, *, on_data: bool = False) -> tuple[()]:
    """A guard sees only sizes, so an assertion on the elements of a tensor is not checked."""
    if isinstance(condition, Value):
        if not on_data:
            node.g.guard(condition, message, "assertion")
    elif not isinstance(condition, float):
        node.require(logic.truth(condition), "assertion", message)
    return ()


@aten("_assert_tensor_metadata sym_constrain_range_for_size _assert_async.|msg _functional_assert_async.msg")
def no_effect(node: Node, *args: Any, **kwargs: Any) -> tuple[()]:
    """The types are checked in any case, and PyTorch's own compiler may drop an asynchronous assertion."""
    return ()


def _python(names: str, target: str, dtype: DType | None = None) -> None:
    """Arithmetic on Python numbers that is not a dim: it runs in the graph, in 64 bits."""

    @TABLE.rule(*(f"python.{name}" for name in names.split()))
    def rule(node: Node, *operands: Operand) -> Value:
        g = node.g
        result = g.apply(target, *(g.coerce(value, value.dtype) for value in map(as_value, operands)))
        result = g.coerce(result, dtype or result.dtype)
        return Scalar(result) if all(map(is_number, operands)) else result


for _names, _target in {
    **{name: name for name in ("abs", "add", "mul", "neg", "pow", "sub")},
    **{f"sym_{name} _sym_{name}": name for name in ("sqrt", "log2", "sin", "cos", "tan", "tanh")},
    **COMPARISONS,
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "sym_ite": "where",
    "sym_max": "maximum",
    "sym_min": "minimum",
    "and_": "bitwise_and",
    "or_": "bitwise_or",
    "sym_not not_": "logical_not",
    "lshift": "bitwise_left_shift",
    "rshift": "bitwise_right_shift",
}.items():
    _python(_names, _target)
for _names, _target in {"floor": "floor", "ceil": "ceil", "trunc sym_int": "trunc"}.items():
    _python(_names, _target, DType.i64)
_python("sym_float", "positive", DType.f64)


@TABLE.rule("python.round")
def round_number(node: Node, x: Operand, digits: int | None = None) -> Value:
    if digits is not None:
        node.refuse("Python rounds a number to decimal places in exact arithmetic", "round a tensor instead")
    return Scalar(node.g.cast(node.g.round(convert(node.g, x, DType.f64)), DType.i64))
