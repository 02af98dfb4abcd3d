"""A copy of an exported program that PyTorch may trace again.

Tracing notes what it assumes of sizes in their shape environment. In the caller's own, that could fix a
dynamic dim of the caller's program.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

import torch
from torch import fx
from torch._guards import detect_fake_mode
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.export import ExportedProgram
from torch.fx.experimental.sym_node import SymNode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils import _pytree as pytree

from opc.frontends.torch.nodes import hint

_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def all_nodes(root: fx.GraphModule) -> Iterator[fx.Node]:
    for module in root.modules():
        yield from module.graph.nodes if isinstance(module, fx.GraphModule) else ()


def shape_environment(program: ExportedProgram) -> Any:
    examples = pytree.tree_leaves([node.meta.get("val") for node in program.graph.nodes])
    numbers = (example.node.shape_env for example in examples if isinstance(example, _SYMBOLIC))
    mode = detect_fake_mode(examples)
    return (mode and mode.shape_env) or next(numbers, None)


def _forked(environment: Any) -> Any:
    """The same facts in containers of its own. A deep copy would follow them into stack frames."""

    def own(held: Any) -> Any:
        if not isinstance(held, dict | list | set):
            return held
        held = copy.copy(held)
        if isinstance(held, dict):
            for key, entry in held.items():
                held[key] = own(entry)
        return held

    fork = ShapeEnv()
    vars(fork).update({name: own(held) for name, held in vars(environment or fork).items()})
    fork.fake_tensor_cache = {}
    return fork


def isolated(program: ExportedProgram) -> ExportedProgram:
    environment = _forked(shape_environment(program))
    mode = FakeTensorMode(shape_env=environment, export=True, allow_non_fake_inputs=True)

    def moved(example: Any) -> Any:
        if isinstance(example, _SYMBOLIC):
            old = example.node
            return type(example)(SymNode(old.expr, environment, old.pytype, old.hint))
        if not isinstance(example, FakeTensor) or example.layout != torch.strided:
            return example
        shape, strides = ([moved(size) for size in sizes] for sizes in (example.shape, example.stride()))
        options: dict[str, Any] = {"dtype": example.dtype, "device": example.device}
        with mode:
            if hint(example.storage_offset()):
                offset = moved(example.storage_offset())
                length = offset + 1 + sum(size * stride for size, stride in zip(shape, strides))
                tensor = torch.empty(length, **options).as_strided(shape, strides, offset).detach()
            else:
                tensor = torch.empty_strided(shape, strides, **options)
            return tensor.requires_grad_(example.requires_grad)

    root = copy.deepcopy(program.graph_module)
    for node, original in zip(all_nodes(root), all_nodes(program.graph_module), strict=True):
        node.name = original.name  # Copying renames `input`, but the signature goes by name.
        if "val" in node.meta:
            node.meta["val"] = pytree.tree_map(moved, node.meta["val"])
    signature = copy.deepcopy(program.graph_signature)
    return program._update(
        root, signature, state_dict=dict(program.state_dict), constants=dict(program.constants)
    )
