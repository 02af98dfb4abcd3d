"""LSTM, GRU and RNN layers."""

from __future__ import annotations

from typing import Any

from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, idioms, recurrence
from opc.frontends.torch.table import aten


@aten("lstm.input gru.input rnn_tanh.input rnn_relu.input")
def layers(
    node: OpNode,
    x: Value,
    states: Any,
    parameters: list[Value],
    has_biases: bool,
    count: int,
    dropout: float,
    is_training: bool,
    is_bidirectional: bool,
    batch_first: bool,
) -> list[Value]:
    def arranged(x: Value) -> Value:
        return idioms.swap_axes(node.g, x, 0, 1) if batch_first else x

    directions = 1 + is_bidirectional
    each = len(parameters) // (count * directions)
    names = ["weight", "hidden_weight", *["bias", "hidden_bias"] * has_biases, "projection"]
    weights = [dict(zip(names, parameters[k : k + each])) for k in range(0, len(parameters), each)]
    kind, states = node.call.op.split(".")[1], states if isinstance(states, list) else [states]
    y, *last = recurrence.layers(node, kind, arranged(x), states, weights, directions, dropout * is_training)
    return [arranged(y), *last]
