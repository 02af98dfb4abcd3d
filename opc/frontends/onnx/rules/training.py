"""The optimisers of `ai.onnx.preview.training`. Each takes the rate, the step, and equally long lists."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from opc.dialect.value import Value
from opc.frontends.mapping import OpNode
from opc.frontends.onnx.rules.table import cast, one_of, rule, scalar

_DOMAIN = "ai.onnx.preview.training"


def _stepped(
    node: OpNode, operands: Sequence[Value], lists: int, decay: float, update: Callable[..., Sequence[Value]]
) -> list[Value]:
    """`update` takes the rate, the step, and a tensor of each list: a weight, its gradient, and its state."""
    rate, step, *tensors = operands
    count = len(tensors) // lists
    node.require(count * lists == len(tensors) > 0, "argument", f"it needs {lists} tensors for each weight")
    updated = []
    for x, gradient, *state in (tensors[k::count] for k in range(count)):
        numbers = (cast(node, scalar(node, each), x.dtype) for each in (rate, step))
        updated.append(update(*numbers, x, gradient + x * decay, *state))
    return [result for results in zip(*updated) for result in results]


@rule(f"{_DOMAIN}.Adagrad")
def _adagrad(
    node: OpNode, *operands: Value, decay_factor: float, epsilon: float, norm_coefficient: float
) -> list[Value]:
    def update(rate: Value, step: Value, x: Value, gradient: Value, squares: Value) -> Sequence[Value]:
        squares = squares + gradient * gradient
        return x - rate / (1 + step * decay_factor) * gradient / (node.g.sqrt(squares) + epsilon), squares

    return _stepped(node, operands, 3, norm_coefficient, update)


@rule(f"{_DOMAIN}.Momentum")
def _momentum(
    node: OpNode, *operands: Value, alpha: float, beta: float, mode: str, norm_coefficient: float
) -> list[Value]:
    def update(rate: Value, step: Value, x: Value, gradient: Value, velocity: Value) -> Sequence[Value]:
        velocity = velocity * alpha + node.g.where(step > 0, gradient * beta, gradient)
        return x - rate * (gradient + velocity * alpha if mode == "nesterov" else velocity), velocity

    one_of(node, "mode", mode, "standard", "nesterov")
    return _stepped(node, operands, 3, norm_coefficient, update)


@rule(f"{_DOMAIN}.Adam")
def _adam(
    node: OpNode,
    *operands: Value,
    alpha: float,
    beta: float,
    epsilon: float,
    norm_coefficient: float,
    norm_coefficient_post: float,
) -> list[Value]:
    def update(
        rate: Value, step: Value, x: Value, gradient: Value, mean: Value, squares: Value
    ) -> Sequence[Value]:
        mean, squares = (
            mean * alpha + gradient * (1 - alpha),
            squares * beta + gradient * gradient * (1 - beta),
        )
        rate = g.where(step > 0, rate * g.sqrt(1 - beta**step) / (1 - alpha**step), rate)
        return (x - rate * (mean / (g.sqrt(squares) + epsilon))) * (1 - norm_coefficient_post), mean, squares

    g = node.g
    return _stepped(node, operands, 4, norm_coefficient, update)
