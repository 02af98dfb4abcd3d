"""An `ExportedProgram`: its inputs and weights, the conditions under which it was traced, and its graph."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import fx
from torch._decomp import get_decompositions
from torch._ops import OperatorBase
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind
from torch.utils import _pytree as pytree

from opc.dialect.value import Value
from opc.errors import UnsupportedError
from opc.frontends import Imported, Rejected
from opc.frontends.torch import sizes
from opc.frontends.torch.effects import is_local_update, op_name, out_of_place
from opc.frontends.torch.graph import Walker
from opc.frontends.torch.table import TABLE
from opc.shapes import dims, logic


def without_rules(decompositions: Mapping[Any, Any]) -> dict[Any, Any]:
    """PyTorch's own definitions of the ops that have no rule here."""
    table = {**get_decompositions([torch.ops.aten.grid_sampler_2d]), **decompositions}
    return {op: function for op, function in table.items() if TABLE.find(op_name(op)) is None}


def has_rule(node: fx.Node) -> bool:
    if node.target is operator.getitem:
        return has_rule(node.all_input_nodes[0])
    return TABLE.find(op_name(node.target)) is not None


def _needs_rewriting(node: fx.Node) -> bool:
    op = op_name(node.target)
    if not isinstance(node.target, OperatorBase) or TABLE.find(op):
        return False
    return not (is_local_update(node) and TABLE.find(out_of_place(op)))


def _rewritten(program: ExportedProgram) -> tuple[ExportedProgram, str | None]:
    """The program without mutation and in known ops, as far as PyTorch gets it there, and why not."""
    modules = (module for module in program.graph_module.modules() if isinstance(module, fx.GraphModule))
    if not any(_needs_rewriting(node) for module in modules for node in module.graph.nodes):
        return program, None
    try:
        with warnings.catch_warnings(action="ignore"):
            table = without_rules(torch.export.default_decompositions().materialize())
            return program.run_decompositions(table), None
    except Exception as error:  # Retracing runs arbitrary op implementations.
        return program, f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"


def _dim_name(symbol: Any, environment: Any, taken: Container[str]) -> str:
    """The name of the user's `Dim`. A `.pt2` file does not keep it."""
    sources = (source.name for source in environment.var_to_sources.get(symbol, ()))
    names = (environment.source_name_to_debug_name.get(source, source) for source in sources)
    return next((name for name in names if name.isidentifier() and name not in taken), str(symbol))


def _name_symbols(walker: Walker, examples: Mapping[str, Any]) -> None:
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


def _guard_ranges(walker: Walker, ranges: Mapping[Any, Any]) -> None:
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


def _by_path(program: ExportedProgram, inputs: Sequence[Any]) -> dict[str, Any]:
    """The inputs under each name that a guard may use for them."""
    paths = {f"flat_args_{k}": k for k in range(len(inputs))}
    with suppress(AttributeError, IndexError, TypeError, ValueError):
        args, kwargs = pytree.tree_unflatten(range(len(inputs)), program.call_spec.in_spec)
        signature = program.module_call_graph[0].signature
        named = dict(zip(signature.forward_arg_names or () if signature else (), args)) | kwargs
        for tree in ({"args": args, "kwargs": kwargs}, named):
            paths |= {
                sizes.path_key(pytree.keystr(path)): k for path, k in pytree.tree_leaves_with_path(tree)
            }
    return {
        path: inputs[k].type.shape if isinstance(inputs[k], Value) else inputs[k] for path, k in paths.items()
    }


def _guard_branches(walker: Walker, program: ExportedProgram, inputs: Sequence[Any]) -> None:
    """The graph holds only the branches that tracing took."""
    guards = getattr(program, "_guards_code", None) or ()
    paths = _by_path(program, inputs) if guards else {}
    for text in guards:
        try:
            condition = logic.truth(sizes.evaluate(text, {}, paths))
        except sizes.Inexpressible:
            message = f"the program holds only if {text}, which calls do not check"
            walker.importer.warn("export-guard", message, walker.importer.place())
        else:
            walker.g.ensure(condition, f"the program was traced for {condition}", "export-guard")


def _declare(walker: Walker, program: ExportedProgram) -> tuple[list[Any], list[Any]]:
    """The value of each placeholder, and those of them that the user gives."""
    pairs = list(zip(program.graph_signature.input_specs, program.graph.find_nodes(op="placeholder")))
    _name_symbols(
        walker, {n.name: n.meta.get("val") for spec, n in pairs if spec.kind is InputKind.USER_INPUT}
    )
    given = {
        node: spec.arg.value
        if isinstance(spec.arg, ConstantArgument)
        else walker.input(node.name, node.meta.get("val"))
        for spec, node in pairs
        if spec.kind is InputKind.USER_INPUT
    }
    stored = {**program.constants, **program.state_dict}
    weights = {
        node: walker.constant(spec.target or node.name, stored.get(spec.target or ""))
        for spec, node in pairs
        if node not in given and node.users
    }
    return [given.get(node, weights.get(node)) for _, node in pairs], list(given.values())


def convert(exported: ExportedProgram, file: str | None = None) -> Imported | Rejected:
    program, failure = _rewritten(exported)
    walker = Walker(file)
    importer = walker.importer
    if failure:
        walker.importer.warn(
            "decomposition",
            f"PyTorch could not rewrite the program in simpler ops: {failure}",
            walker.importer.place(),
        )
    arguments, inputs = _declare(walker, program)
    with importer.reporting(importer.place()):
        _guard_ranges(walker, exported.range_constraints)
        _guard_branches(walker, exported, inputs)

    results = []
    for spec, result in zip(
        program.graph_signature.output_specs, walker.run(program.graph_module, arguments)
    ):
        if spec.kind is OutputKind.USER_OUTPUT:
            results.append(result)
        elif spec.kind is OutputKind.USER_INPUT_MUTATION:
            walker.importer.warn(
                "mutation",
                f"PyTorch overwrites the input {spec.target!r}, and opc leaves it as it is",
                walker.importer.place(),
            )
        else:
            hint = "call model.eval() before the export, or pass the state in and return it"
            message = f"the program changes {spec.target!r}, and a compiled model keeps no state"
            importer.fail(UnsupportedError(message, code="mutation", location=importer.place(), hint=hint))
    specs = [spec for spec in exported.graph_signature.output_specs if spec.kind is OutputKind.USER_OUTPUT]
    return importer.finish(
        walker.outputs([spec.arg.name or f"out{k}" for k, spec in enumerate(specs)], results)
    )


def convert_graph(module: fx.GraphModule) -> Imported | Rejected:
    """A graph from `torch.compile`: it has no mutation, its weights are inputs, and Dynamo guards it."""
    walker = Walker()
    examples = {node.name: node.meta["val"] for node in module.graph.find_nodes(op="placeholder")}
    _name_symbols(walker, examples)
    results = walker.run(module, [walker.input(name, example) for name, example in examples.items()])
    return walker.importer.finish(walker.outputs([f"out{k}" for k in range(len(results))], results))
