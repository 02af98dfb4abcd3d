"""LSTM, GRU and RNN layers."""

from __future__ import annotations

from typing import Any

from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, recurrence
from opc.frontends.paddle.table import UNSET, op, require_choice


@op("rnn")
def layers(
    node: OpNode,
    x: Value,
    pre_state: list[Value],
    weight_list: list[Value],
    sequence_length: Value | None = None,
    dropout_state: Value | None = None,
    dropout_prob: float = 0.0,
    is_bidirec: bool = False,
    input_size: int = 10,
    hidden_size: int = 100,
    num_layers: int = 1,
    mode: str = "RNN_TANH",
    seed: int = 0,
    is_test: bool = False,
) -> list[Any]:
    """The two weights of each layer and direction come first, and then all the biases."""
    require_choice(node, "mode", mode.lower(), *recurrence.KINDS)
    count = num_layers * (1 + is_bidirec)
    node.require(0 < 4 * count == len(weight_list), "argument", f"it needs {4 * count} weights and biases")
    pairs = list(zip(weight_list[::2], weight_list[1::2]))
    names = "weight", "hidden_weight", "bias", "hidden_bias"
    weights = [dict(zip(names, (*pairs[k], *pairs[count + k]))) for k in range(count)]
    dropout = 0 if is_test else dropout_prob
    y, *last = recurrence.layers(
        node, mode.lower(), x, pre_state, weights, 1 + is_bidirec, dropout, sequence_length
    )
    return [y, UNSET, last, UNSET]
