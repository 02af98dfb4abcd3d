"""LSTM, GRU and RNN."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, idioms
from opc.frontends.onnx.rules.table import exact_rank, one_of, rule, unless_empty
from opc.shapes import logic

_GATES = {"LSTM": ("iofc", 3), "GRU": ("zrn", 2), "RNN": ("h", 1)}
"""The order of the gates, and how many activations a direction has."""
_ACTIVATIONS: dict[str, tuple[Any, ...]] = {
    **{name: (name,) for name in ("relu", "sigmoid", "softplus", "softsign", "tanh")},
    "affine": ("affine", 1.0, 0.0),
    "elu": ("elu", 1.0),
    "hardsigmoid": ("hard_sigmoid", 0.2, 0.5),
    "leakyrelu": ("leaky_relu", 0.01),
    "scaledtanh": ("scaled_tanh", 1.0, 1.0),
    "thresholdedrelu": ("thresholded_relu", 1.0),
}
"""Each with its name in opc, and the defaults of the alpha and the beta that it takes."""


def _spelled(
    node: OpNode, names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]
) -> list[str]:
    parameters, spelled = (iter(alphas), iter(betas)), []
    for name in names:
        one_of(node, "an activation", name.lower(), *_ACTIVATIONS)
        own, *defaults = _ACTIVATIONS[name.lower()]
        spelled.append(" ".join([own, *(repr(next(*pair)) for pair in zip(parameters, defaults))]))
    return spelled


@rule("LSTM", "GRU", "RNN")
def _recurrent(
    node: OpNode,
    x: Value,
    weight: Value,
    hidden_weight: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    hidden: Value | None = None,
    cell: Value | None = None,
    peepholes: Value | None = None,
    *,
    direction: str,
    hidden_size: int | None = None,
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float | None = None,
    input_forget: int = 0,
    linear_before_reset: int = 0,
    layout: int = 0,
) -> list[Value]:
    g, (gates, each) = node.g, _GATES[node.call.op]
    one_of(node, "direction", direction, "forward", "reverse", "bidirectional")
    one_of(node, "layout", layout, 0, 1)
    for name, operand in {"X": x, "R": hidden_weight, "initial_h": hidden, "initial_c": cell}.items():
        if operand:
            exact_rank(node, operand, 3, name)
    count, width = 1 + (direction == "bidirectional"), hidden_weight.shape[2]
    fits = logic.equal(width, width if hidden_size is None else hidden_size)
    node.require(fits, "size", f"hidden_size is {hidden_size}, but R is {hidden_weight}")
    functions = _spelled(node, activations, activation_alpha, activation_beta)
    node.require(not 0 < len(functions) < count * each, "attribute", f"it needs {count * each} activations")

    def time_major(x: Value) -> Value:
        return idioms.swap_axes(g, x, 0, 1) if layout else x

    x, lengths = time_major(x), unless_empty(lengths)
    if lengths:
        g.check((lengths >= 0) & (lengths <= x.shape[0]), "sequence_lens must be from 0 to the length of X")
    operands = {"weight": weight, "hidden_weight": hidden_weight, "bias": bias, "peepholes": peepholes}
    operands |= {"hidden": hidden and time_major(hidden), "cell": cell and time_major(cell)}
    parts = {name: idioms.unstack(node, y, node.axis(0, y.rank), count) for name, y in operands.items() if y}
    results = []
    for k in range(count):
        own = {name: rows[k] for name, rows in parts.items()}
        if bias:
            own["bias"], own["hidden_bias"] = idioms.unstack(node, g.reshape(own["bias"], [2, -1]), 0, 2)
        if peepholes:
            i, o, f = idioms.unstack(node, g.reshape(own["peepholes"], [3, width]), 0, 3)
            own["peepholes"] = g.stack([i, f, o])
        y, *last = g.apply(
            "recurrent",
            x,
            gates=gates,
            lengths=lengths,
            reverse=k > 0 or direction == "reverse",
            activations=functions[k * each : (k + 1) * each],
            clip=clip,
            couples_gates=bool(input_forget),
            linear_before_reset=bool(linear_before_reset),
            **own,
        )
        # As in onnxruntime, a sequence of no steps ends in zeros.
        results.append([y, *(g.where(g.unsqueeze(lengths, 1) > 0, z, 0) if lengths else z for z in last)])
    ys, *states = zip(*results)
    y = g.stack(ys, 1)
    return [g.transpose(y, [2, 0, 1, 3]) if layout else y, *(g.stack(rows, layout) for rows in states)]
