"""What a node of an FX graph says: its op, its arguments, and what tracing found for its results."""

from __future__ import annotations

import math
import operator
from typing import Any

import torch
from torch import fx
from torch._ops import OperatorBase, OpOverload
from torch.utils import _pytree as pytree

from opc.frontends.torch.table import DTYPES
from opc.shapes.dims import MAX_SIZE

STORAGE_ARGUMENTS = frozenset(
    {"copy", "cudnn_enable", "cudnn_enabled", "device", "implicit", "layout", "memory_format"}
    | {"non_blocking", "pin_memory", "scale_grad_by_freq", "sparse", "sparse_grad"}
)
"""Arguments that say where a tensor lies or how its gradient is kept, and change no value."""


def op_name(target: Any) -> str:
    """`aten.relu`, `aten.add.Tensor`, `higher_order.cond`, or `python.mul` for a function on numbers."""
    if isinstance(target, OpOverload):
        return str(target).removesuffix(".default")
    name = getattr(target, "__name__", str(target))
    return f"higher_order.{name}" if isinstance(target, OperatorBase) else f"python.{name}"


def _default(declared: Any) -> Any:
    """A schema gives an element type by its code. The only one that is a default is `long`."""
    return torch.int64 if declared.name == "dtype" and declared.default_value == 4 else declared.default_value


def schema_call(node: fx.Node) -> tuple[list[Any], dict[str, Any]]:
    """The arguments as a rule takes them."""
    if not isinstance(node.target, OpOverload):
        return list(node.args), dict(node.kwargs)
    args, kwargs = [], {}
    for position, declared in enumerate(node.target._schema.arguments):
        if declared.name in STORAGE_ARGUMENTS and node.target.namespace == "aten":
            continue
        if position < len(node.args):
            args.append(node.args[position])
        elif declared.kwarg_only:
            kwargs[declared.name] = node.kwargs.get(declared.name, _default(declared))
        else:
            args.append(node.kwargs.get(declared.name, _default(declared)))
    return args, kwargs


def hint(number: Any) -> Any:
    """The value that a number had while tracing. One that depends on data has none."""
    return number.node.hint if isinstance(number, torch.SymInt | torch.SymBool) else number


def traced_facts(node: fx.Node) -> dict[str, Any]:
    """What some rules need and no argument says, as keyword arguments."""
    op = op_name(node.target)
    if op.startswith("aten.as_strided"):
        x = node.all_input_nodes[0].meta["val"]
        order, start = memory_order(x, offset_matters=False), x.storage_offset()
        return {"layout": (order, start) if order is not None and isinstance(start, int) else None}
    if op in ("aten.item", "aten._local_scalar_dense") and _sets_a_size(node):
        return {"bounds": _bounds(node.meta["val"])}
    if op == "aten._assert_scalar":
        return {"on_data": any(hint(source.meta.get("val")) is None for source in node.all_input_nodes)}
    if "upsample_nearest" in op:
        x = node.all_input_nodes[0].meta["val"]
        wide = [axis for axis in memory_order(x, offset_matters=False) or () if hint(x.shape[axis]) != 1]
        return {"channels_last": wide[-1:] == [1] and wide[:-1] == sorted(wide[:-1])}
    if op in ("aten.native_layer_norm", "aten.native_group_norm"):
        # Where the weights are wider than the input, tracing and the kernel differ on the statistics' type.
        return {"dtype": DTYPES.get(node.meta["val"][1].dtype)}
    if "batch_norm" in op and op.endswith("_functional"):
        return {"dtypes": [DTYPES.get(result.dtype) for result in node.meta["val"]]}
    return {"dtype": DTYPES.get(node.meta["val"].dtype)} if op == "aten.einsum" else {}


def _sets_a_size(node: fx.Node) -> bool:
    """Whether a number, or one that Python computes from it, is a size or an index of some op."""
    if not isinstance(node.meta.get("val"), torch.SymInt):
        return False
    pending, seen = [node], {node}
    for number in pending:
        for user in number.users:
            if isinstance(user.target, OpOverload):
                declared = user.target._schema.arguments
                given = dict(zip((each.name for each in declared), user.args)) | dict(user.kwargs)
                sizes = [given.get(each.name) for each in declared if "int" in str(each.real_type).lower()]
                if any(size is number for size in pytree.tree_leaves(sizes)):
                    return True
            elif isinstance(user.target, OperatorBase):
                return True
            elif user not in seen and isinstance(user.meta.get("val"), torch.SymInt):
                seen.add(user)
                pending.append(user)
    return False


def _bounds(number: Any) -> list[int]:
    """The range that tracing found for an integer, as far as sizes reach."""
    found = number.node.shape_env.bound_sympy(number.node.expr)
    return [int(min(max(end, -MAX_SIZE), MAX_SIZE)) for end in (found.lower, found.upper)]


def memory_order(example: Any, offset_matters: bool = True) -> list[int] | None:
    """The axes from the outermost to the innermost, for a tensor without gaps or an offset."""
    numbers = [*example.shape, *example.stride(), example.storage_offset()]
    *hints, offset = map(hint, numbers)
    if (offset_matters and offset != 0) or None in hints:
        return None
    shape, strides = hints[: example.ndim], hints[example.ndim :]
    order = sorted(range(example.ndim), key=lambda axis: (-strides[axis], shape[axis] == 1))
    inner = (math.prod(shape[axis] for axis in order[k + 1 :]) for k in range(example.ndim))
    return (
        order if all(shape[axis] == 1 or strides[axis] == size for axis, size in zip(order, inner)) else None
    )


def examples_of(node: fx.Node) -> list[Any]:
    """What tracing found for each result. The unused ones at the end of a tuple need not be built."""
    traced = node.meta.get("val")
    if not isinstance(traced, list | tuple):
        return [] if traced is None and not node.users else [traced]
    used = [user.args[1] for user in node.users if user.target is operator.getitem and user.users]
    examples = [example if k in used else None for k, example in enumerate(traced)]
    if isinstance(node.target, OpOverload) and len(node.target._schema.returns) > 1:
        while examples and len(examples) - 1 not in used:
            examples.pop()
    return examples
