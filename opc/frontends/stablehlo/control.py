"""Calls, branches, assertions, and the ops that only annotate."""

from __future__ import annotations

import re
from collections.abc import Sequence

from opc.dialect.value import Value
from opc.frontends.stablehlo.node import Node
from opc.frontends.stablehlo.sizes import known_size
from opc.frontends.stablehlo.table import rule
from opc.shapes import logic
from opc.shapes.dtypes import DType

_BOILERPLATE = re.compile(
    r"Input shapes do not match the polymorphic shapes specification\.|"
    r"(Using the following polymorphic|Obtained dimension variables|Please see https).*",
    re.DOTALL,
)


@rule("func.call")
def call(node: Node, *arguments: Value) -> Sequence[Value]:
    return node.scope.call(node.attribute("callee", str), arguments)


@rule("stablehlo.composite")
def composite(node: Node, *arguments: Value) -> Sequence[Value]:
    return node.scope.call(node.attribute("decomposition", str), arguments)


@rule("stablehlo.optimization_barrier", "sdy.sharding_constraint", "sdy.reshard")
@rule("@Sharding", "@LayoutConstraint", "@annotate_device_placement", "@xla.sdy.FuncResultSharding")
def identity(node: Node, *values: Value) -> Sequence[Value]:
    return values


@rule("@shape_assertion")
def shape_assertion(node: Node, condition: Value, *shown: Value) -> Sequence[Value]:
    is_flag = condition.dtype.is_bool and condition.shape == ()
    node.require(is_flag, "dtype", f"the condition must be bool[], not {condition}")
    if condition.type.values is None:
        node.refuse("the condition depends on computed data")
    message = _BOILERPLATE.sub("", node.attribute("error_message", str, "")).strip(" .")
    for position, value in enumerate(shown):
        message = message.replace(f"{{{position}}}", str((value.type.values or "?")[0]))
    holds = logic.truth(condition.type.values[0])
    node.require(holds, "shape-assertion", message or f"{holds} must hold")
    node.scope.sizes.assume(holds)
    return ()


@rule("stablehlo.case", "stablehlo.if")
def branch(node: Node, choice: Value) -> Sequence[Value]:
    """No op has effects or traps, so all branches can run and a select can pick the results."""
    g, is_if, count = node.g, node.name == "stablehlo.if", len(node.regions)
    dtype = DType.bool if is_if else DType.i32
    fits = (choice.dtype, choice.shape) == (dtype, ())
    node.require(fits, "dtype", f"the operand must be {dtype}[], not {choice}")
    node.require(count == 2 if is_if else count > 0, "argument", f"it cannot have {count} branches")
    # The last branch is the one for every other value.
    keys: list[int] = [True] if is_if else list(range(count - 1))
    if isinstance(known := known_size(choice), int):
        return node.scope.run_region(node.regions[keys.index(known) if known in keys else -1], ())
    results = node.scope.run_region(node.regions[-1], ())
    for key, region in zip(keys, node.regions):
        taken, own = g.equal(choice, key), node.scope.run_region(region, ())
        node.require(len(own) == len(results), "declared-type", "the branches need equally many results")
        for pair in zip(own, results):
            node.same_dtype(*pair)
        results = [g.where(taken, *node.same_shape(*pair)) for pair in zip(own, results)]
    return results
