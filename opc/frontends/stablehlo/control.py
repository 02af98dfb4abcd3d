"""Calls, branches, assertions, and the ops that only annotate."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from xdsl.ir import Region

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


def _run_branch(node: HloNode, region: Region, taken: Value) -> Sequence[Value]:
    """Unless it is `taken`, no gradient leaves the branch: not even the NaN of 0 times an infinite slope."""
    g, outer = node.g, node.frame.values
    captured = {x: outer[x] for op in region.walk() for x in op.operands if x in outer}
    guarded = {
        ssa: g.where(taken, value, g.stop_gradient(value))
        for ssa, value in captured.items()
        if value.dtype.is_float and g.splat_of(value) is None
    }
    return replace(node.frame, values=captured | guarded).run_region(region, ())


@rule("stablehlo.case", "stablehlo.if")
def branch(node: HloNode, choice: Value) -> Sequence[Value]:
    """No op has effects or traps, so all branches can run and a select can pick the results."""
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
    matches = [g.equal(choice, key) for key in keys]
    results = _run_branch(node, node.regions[-1], ~reduce(g.logical_or, matches, g.full((), False)))
    for taken, region in zip(matches, node.regions):
        own = _run_branch(node, region, taken)
        node.require(len(own) == len(results), "declared-type", "the branches need equally many results")
        for pair in zip(own, results):
            node.same_dtype(*pair)
        results = [g.where(taken, *node.same_shape(*pair)) for pair in zip(own, results)]
    return results
