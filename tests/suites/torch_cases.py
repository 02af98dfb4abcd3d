"""PyTorch's OpInfo samples, through `torch.export`, against eager PyTorch. A case is one sample of one op."""

import contextlib
import random
from functools import partial

import numpy as np
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

import opc
from tests.suites.verdicts import verdict


class _Sample(torch.nn.Module):
    """The sample's tensors are the inputs of the program, and its other arguments are fixed."""

    def __init__(self, op, sample):
        super().__init__()
        self.op = op
        self.leaves, self.tree = pytree.tree_flatten(
            (sample.input, sample.args, sample.kwargs), is_leaf=lambda each: isinstance(each, torch.Size)
        )

    def tensors(self):
        return tuple(each.detach().clone() for each in self.leaves if torch.is_tensor(each))

    def forward(self, *tensors):
        given = iter(tensors)
        leaves = [next(given) if torch.is_tensor(each) else each for each in self.leaves]
        first, args, kwargs = pytree.tree_unflatten(leaves, self.tree)
        return [each for each in pytree.tree_leaves(self.op(first, *args, **kwargs)) if each is not None]


def _as_tensor(array):
    if array.dtype.name == "bfloat16":
        return torch.tensor(array.astype(np.float32)).bfloat16()
    return torch.tensor(array)


def _tensors(results):
    return [_as_tensor(each) for each in (results if isinstance(results, tuple | list) else [results])]


def _draws(program):
    """Attention and dropout have the tag even at a probability of 0, where opc's model draws nothing."""
    tags = (getattr(node.target, "tags", ()) for node in program.graph.nodes)
    return any(torch.Tag.nondeterministic_seeded in own for own in tags) and "opc.draw" in str(
        opc.load(program)
    )


def _compare(expected, results):
    results = _tensors(results)
    tolerance = 2e-2 if any(each.dtype in (torch.float16, torch.bfloat16) for each in results) else 2e-4
    for got, want in zip(results, expected, strict=True):
        want = want if torch.is_tensor(want) else torch.tensor(want, dtype=got.dtype)
        slack = tolerance if want.is_floating_point() or want.is_complex() else 0
        torch.testing.assert_close(got, want, rtol=slack, atol=slack, equal_nan=True)


def _judge(op, sample, target):
    if op.has_nondeterministic_output or "empty" in op.name:
        return "apart", "the result is not defined"
    try:
        call = _Sample(getattr(op.op, "__wrapped__", op.op), sample)
        expected, program = call(*call.tensors()), torch.export.export(call, call.tensors())
    except Exception as error:
        return "apart", f"PyTorch: {type(error).__name__}"

    def run():
        return opc.compile(program, target)(*call.tensors())

    found = verdict(run, partial(_compare, expected))
    if found[0] == "wrong" and _draws(program):
        types = [(each.shape, each.dtype) for each in expected]
        return ("random", "") if [(each.shape, each.dtype) for each in _tensors(run())] == types else found
    if found[0] == "wrong":
        with contextlib.suppress(RuntimeError):
            wide = call(*(x.double() if x.is_floating_point() else x for x in call.tensors()))
            rounded = [y.to(like.dtype) if torch.is_tensor(y) else y for y, like in zip(wide, expected)]
            if verdict(run, partial(_compare, rounded))[0] == "right":
                return "closer", found[1]
    return found


def cases(is_wanted, dtype="float32", seed=0, samples=2):
    """`is_wanted` takes an op's name: making samples is slow."""
    for op in op_db:
        if is_wanted(op.full_name) and op.supports_dtype(getattr(torch, dtype), "cpu"):
            torch.manual_seed(seed)
            numbered = list(enumerate(op.sample_inputs("cpu", getattr(torch, dtype), set_seed=False)))
            random.Random(f"{seed}{op.full_name}").shuffle(numbered)
            for number, sample in numbered[:samples]:
                yield f"{op.full_name}/{dtype}/{number}", partial(_judge, op, sample)
