"""The symbols of a traced program, and the conditions on them under which it holds."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from opc.dialect.value import Value
from opc.errors import UnsupportedError
from opc.frontends.torch import sizes
from opc.frontends.torch.graph import Walker
from opc.frontends.torch.nodes import hint
from opc.shapes import dims, logic
from opc.shapes.dtypes import DType


def _dim_name(symbol: Any, environment: Any, taken: Container[str]) -> str:
    """The name of the user's `Dim`. A `.pt2` file does not keep it."""
    sources = (source.name for source in environment.var_to_sources.get(symbol, ()))
    names = (environment.source_name_to_debug_name.get(source, source) for source in sources)
    return next((name for name in names if name.isidentifier() and name not in taken), str(symbol))


def name_symbols(walker: Walker, examples: Mapping[str, Any]) -> None:
    """A symbol that an integer input gives has that input's name."""
    integers = {name: each.node.expr for name, each in examples.items() if isinstance(each, torch.SymInt)}
    given = {symbol: name for name, symbol in reversed(integers.items()) if symbol.is_Symbol}
    shapes: list[Any] = [each.shape for each in examples.values() if isinstance(each, torch.Tensor)]
    for size in (size for shape in shapes for size in shape if isinstance(size, torch.SymInt)):
        for symbol in size.node.expr.free_symbols:
            name = given.get(symbol) or _dim_name(symbol, size.node.shape_env, examples)
            walker.symbols[str(symbol)] = dims.symbol(name)
    for symbol, name in given.items():
        walker.symbols.setdefault(str(symbol), dims.Symbol(name, signed=not symbol.is_nonnegative).dim)
    walker.least = {v.name: 1 for size in walker.symbols.values() for v in dims.variables(size)}


def guard_ranges(walker: Walker, ranges: Mapping[Any, Any]) -> None:
    for symbol, bounds in ranges.items():
        if (size := walker.size(symbol)) is None:
            continue
        # Tracing assumes 2 or more of every size, and PyTorch does not hold a call to that.
        if bounds.lower.is_Integer and bounds.lower > 2:
            message = f"the program was exported for {size} of at least {bounds.lower}"
            walker.g.ensure(logic.at_least(size, int(bounds.lower)), message, "export-range")
            walker.least[str(size)] = int(bounds.lower)
        if bounds.upper.is_Integer and bounds.upper < dims.MAX_SIZE:
            message = f"the program was exported for {size} of at most {bounds.upper}"
            walker.g.ensure(logic.at_least(int(bounds.upper), size), message, "export-range")


def _positions(program: ExportedProgram, count: int) -> dict[str, int]:
    """The position of each input, under each name that a guard may use for it."""
    paths = {f"flat_args_{k}": k for k in range(count)}
    with suppress(AttributeError, IndexError, TypeError, ValueError):
        args, kwargs = pytree.tree_unflatten(range(count), program.call_spec.in_spec)
        signature = program.module_call_graph[0].signature
        named = dict(zip(signature.forward_arg_names or () if signature else (), args)) | kwargs
        for tree in ({"args": args, "kwargs": kwargs}, named):
            paths |= {
                sizes.path_key(pytree.keystr(path)): k for path, k in pytree.tree_leaves_with_path(tree)
            }
    return paths


def _as_traced(example: Any) -> Any:
    return tuple(map(hint, example.shape)) if isinstance(example, torch.Tensor) else hint(example)


def _guard(walker: Walker, text: str, given: Mapping[str, Any], traced: Mapping[str, Any]) -> None:
    """A condition that no dim can say is computed by each call."""
    try:
        condition = sizes.evaluate(text, walker.symbols, given)
    except sizes.Inexpressible:
        if parts := sizes.equated_inputs(text):
            # Tracing fixed a float such as `n ** -0.5`, which is right for the sizes that it had.
            pairs = ((sizes.evaluate(part, {}, given), sizes.evaluate(part, {}, traced)) for part in parts)
            condition = logic.all_of(*(logic.equal(*pair) for pair in pairs))
        else:
            condition = sizes.evaluate(text, walker.symbols, given, walker.calculate)
    if isinstance(condition, Value):
        walker.g.check(walker.g.cast(condition, DType.bool), f"the program was traced for {text}")
    else:
        condition = logic.truth(condition)
        walker.g.ensure(condition, f"the program was traced for {condition}", "export-guard")


def guard_branches(
    walker: Walker, program: ExportedProgram, inputs: Mapping[fx.Node, Any], assumptions: Sequence[str]
) -> None:
    """The graph holds only the branches that tracing took. `inputs` are those that the user gives."""
    guards = getattr(program, "_guards_code", None) or ()
    positions = _positions(program, len(inputs)) if guards else {}
    items = list(inputs.items())
    given, traced = {}, {}
    for path, position in positions.items():
        node, value = items[position]
        given[path] = value.type.shape if isinstance(value, Value) else value
        traced[path] = _as_traced(node.meta.get("val"))
    for text in (*guards, *assumptions):
        # To opc an input has no layout: it stands for a tensor that lies in memory as the example did.
        if ".stride()" in text or ".storage_offset()" in text:
            continue
        try:
            _guard(walker, text, given, traced)
        except sizes.Inexpressible:
            message = f"the program holds only if {text}, which opc cannot check"
            raise UnsupportedError(message, code="export-guard", hint="export it with fixed sizes") from None
