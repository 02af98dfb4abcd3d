"""Python numbers in a graph: sizes, elements read from tensors, arithmetic and assertions on them."""

from __future__ import annotations

from typing import Any

from opc.dialect.builder import Builder
from opc.dialect.value import Value
from opc.frontends.mapping import OpNode
from opc.frontends.torch.elementwise import COMPARISONS
from opc.frontends.torch.sizes import ELEMENTARY
from opc.frontends.torch.table import TABLE, Operand, Scalar, as_value, aten, convert, is_number
from opc.shapes import logic
from opc.shapes.dtypes import DType


@TABLE.rule("aten.sym_size.int", is_direct=True)
def size(node: OpNode, x: Value, dim: int) -> Operand:
    if x.type.shape is None:
        return Scalar(node.g.gather(node.g.shape_of(x), node.g.full((), dim)))
    return x.shape[node.axis(dim, x.rank)]


@TABLE.rule("aten.sym_numel", is_direct=True)
def element_count(node: OpNode, x: Value) -> Operand:
    return Scalar(node.g.prod(node.g.shape_of(x))) if x.type.shape is None else x.size


@TABLE.rule("aten.item", "aten._local_scalar_dense", is_direct=True)
def item(node: OpNode, x: Value, *, bounds: list[int] | None = None) -> Operand:
    """An integer that is used as a size has `bounds`."""
    if x.type.values and x.dtype.is_integer:
        return x.type.values[0]
    if bounds and x.type.is_known:
        return node.g.read(x, "item0", bounds[1] if bounds[0] >= 0 else None)
    widest = (DType.bool, DType.i64, DType.f64, DType.c128)[x.dtype.kind]
    return Scalar(node.g.coerce(node.g.reshape(x, ()), widest))


@TABLE.rule("aten._assert_scalar", is_direct=True)
def assert_scalar(node: OpNode, condition: Operand, message: str, *, on_data: bool = False) -> tuple[()]:
    if not isinstance(condition, Value):
        holds = int(bool(condition)) if isinstance(condition, float) else logic.truth(condition)
        node.require(holds, "assertion", message)
    elif on_data:
        assert_element(node, condition, message)
    else:
        node.g.guard(condition, message, "assertion")
    return ()


@TABLE.rule("aten._assert_async", "aten._assert_async.msg", is_direct=True)
def assert_element(node: OpNode, condition: Value, message: str = "a tensor must be nonzero") -> tuple[()]:
    node.g.check(node.g.cast(condition, DType.bool), message)
    return ()


@TABLE.rule("aten._functional_assert_async.msg", is_direct=True)
def assert_in_order(node: OpNode, condition: Value, message: str, token: Any) -> Any:
    assert_element(node, condition, message)
    return token


@TABLE.rule("aten.sym_constrain_range", "aten.sym_constrain_range_for_size", is_direct=True)
def assert_range(node: OpNode, number: Operand, min: int | None, max: int | None) -> tuple[()]:
    least = 0 if min is None and node.call.op.endswith("size") else min
    for name, bound in ("at least", least), ("at most", max):
        if bound is not None:
            pair = (number, bound) if name == "at least" else (bound, number)
            holds = node.g.greater_equal(*pair) if isinstance(number, Value) else logic.at_least(*pair)
            assert_scalar(node, holds, f"a number must be {name} {bound}", on_data=True)
    return ()


@aten("_assert_tensor_metadata")
def no_effect(node: OpNode, *args: Any, **kwargs: Any) -> tuple[()]:
    """The types are checked in any case."""
    return ()


def _check_like_python(g: Builder, target: str, operands: list[Value]) -> None:
    """Python's integers do not wrap around, and it divides no number by zero."""
    if target in ("divide", "floor_divide", "remainder"):
        g.check(g.not_equal(operands[1], 0), "a number is divided by zero")
    elif target in ("pow", "bitwise_left_shift") and not any(x.dtype.is_float for x in operands):
        x, count = (g.cast(operand, DType.f64) for operand in operands)
        exact = g.power(x, count) if target == "pow" else x * g.power(2.0, count)
        g.check((count >= 0) & (abs(exact) < 2.0**63), "the result of `**` or `<<` is no 64-bit integer")


def _python(names: str, target: str, dtype: DType | None = None) -> None:
    """Arithmetic on Python numbers that is not a dim: it runs in the graph, in 64 bits."""

    @TABLE.rule(*(f"python.{name}" for name in names.split()))
    def rule(node: OpNode, *operands: Operand) -> Value:
        g = node.g
        values = [g.coerce(value, value.dtype) for value in map(as_value, operands)]
        if not isinstance(operands[-1], int | float) or operands[-1] == 0 or target == "pow":
            _check_like_python(g, target, values)
        result = g.apply(target, *values)
        result = g.coerce(result, dtype or result.dtype)
        return Scalar(result) if all(map(is_number, operands)) else result


for _names, _target in {
    **{name: name for name in ("abs", "add", "mul", "neg", "pow", "sub")},
    **{f"sym_{name} _sym_{name}": name for name in ELEMENTARY},
    **COMPARISONS,
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "sym_ite": "where",
    "sym_max": "maximum",
    "sym_min": "minimum",
    "and_": "bitwise_and",
    "or_": "bitwise_or",
    "xor": "bitwise_xor",
    "sym_not not_": "logical_not",
    "lshift": "bitwise_left_shift",
    "rshift": "bitwise_right_shift",
}.items():
    _python(_names, _target)
for _names, _target in {"floor": "floor", "ceil": "ceil", "trunc sym_int": "trunc"}.items():
    _python(_names, _target, DType.i64)
_python("sym_float", "positive", DType.f64)


@TABLE.rule("python.round")
def round_number(node: OpNode, x: Operand, digits: int | None = None) -> Value:
    if digits is not None:
        node.refuse("Python rounds a number to decimal places in exact arithmetic", "round a tensor instead")
    return Scalar(node.g.cast(node.g.round(convert(node.g, x, DType.f64)), DType.i64))
