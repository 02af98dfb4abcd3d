"""Calls, branches, assertions, and the ops that only annotate."""

from __future__ import annotations

import re
from collections.abc import Sequence

from opc.dialect.value import Value
from opc.frontends.stablehlo.sizes import known_size
from opc.frontends.stablehlo.table import rule
from opc.frontends.stablehlo.walker import HloNode
from opc.shapes import logic
from opc.shapes.dtypes import DType

_BOILERPLATE = re.compile(
    r"Input shapes do not match the polymorphic shapes specification\.|"
    r"(Using the following polymorphic|Obtained dimension variables|Please see https).*",
    re.DOTALL,
)


@rule("func.call")
def call(node: HloNode, *arguments: Value) -> Sequence[Value]:
    return node.frame.call(node.attribute("callee", str), arguments)


@rule("stablehlo.composite")
def composite(node: HloNode, *arguments: Value) -> Sequence[Value]:
    return node.frame.call(node.attribute("decomposition", str), arguments)


@rule("stablehlo.optimization_barrier", "sdy.sharding_constraint", "sdy.reshard")
@rule("@Sharding", "@LayoutConstraint", "@annotate_device_placement", "@xla.sdy.FuncResultSharding")
def identity(node: HloNode, *values: Value) -> Sequence[Value]:
    return values


@rule("@shape_assertion")
def shape_assertion(node: HloNode, condition: Value, *shown: Value) -> Sequence[Value]:
    is_flag = condition.dtype.is_bool and condition.shape == ()
    node.require(is_flag, "dtype", f"the condition must be bool[], not {condition}")
    if condition.type.values is None:
        node.refuse("the condition depends on computed data")
    message = _BOILERPLATE.sub("", node.attribute("error_message", str, "")).strip(" .")
    for position, value in enumerate(shown):
        message = message.replace(f"{{{position}}}", str((value.type.values or "?")[0]))
    holds = logic.truth(condition.type.values[0])
    node.require(holds, "shape-assertion", message or f"{holds} must hold")
    node.frame.sizes.assume(holds)
    return ()


def _guessed(node: HloNode, choice: Value, results: Sequence[Value]) -> Sequence[Value]:
    """The results of a branch on a platform that is not known.

    JAX maps the platform to the number of a lowering rule, and then branches between rules that compute the
    same. But `lax.platform_dependent` has rules that give a further number, for branches that may differ.
    """
    step = node.frame.guesses[choice]
    is_number = (
        len(results) == 1 and results[0].dtype is DType.i32 and isinstance(known_size(results[0]), int)
    )
    if is_number != (step == 0):
        hint = "give opc the jax.export.Exported itself, or export for one platform"
        node.refuse("the result depends on the platform, and the text does not name the platforms", hint)
    if not is_number:
        return results
    rule_number = node.g.full((), known_size(results[0]), DType.i32)
    node.frame.guesses[rule_number] = 1
    return [rule_number]


@rule("stablehlo.case", "stablehlo.if")
def branch(node: HloNode, choice: Value) -> Sequence[Value]:
    g, is_if, count = node.g, node.call.op == "stablehlo.if", len(node.regions)
    dtype = DType.bool if is_if else DType.i32
    fits = (choice.dtype, choice.shape) == (dtype, ())
    node.require(fits, "dtype", f"the operand must be {dtype}[], not {choice}")
    node.require(count == 2 if is_if else count > 0, "argument", f"it cannot have {count} branches")
    # The last branch is the one for every other value.
    keys: list[int] = [True] if is_if else list(range(count - 1))
    if isinstance(known := known_size(choice), int):
        results = node.frame.run_region(node.regions[keys.index(known) if known in keys else -1], ())
        return _guessed(node, choice, results) if choice in node.frame.guesses else results

    def among(first: int, end: int) -> Sequence[Value]:
        """A binary search. What is out of range goes right at each turn."""
        if end - first == 1:
            return node.frame.run_region(node.regions[first], ())
        middle = (first + end) // 2
        is_left = choice if is_if else g.logical_and(choice >= 0, choice < middle)
        return g.cond(is_left, lambda: among(first, middle), lambda: among(middle, end))

    return among(0, count)
