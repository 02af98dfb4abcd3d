"""Stacks of recurrent layers, as PyTorch and Paddle have them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from opc.dialect.value import Value
from opc.frontends.mapping import idioms, sampling
from opc.frontends.mapping.node import OpNode

KINDS: dict[str, dict[str, Any]] = {
    "lstm": {"gates": "ifco"},
    "gru": {"gates": "rzn"},
    "rnn_tanh": {"gates": "h"},
    "rnn_relu": {"gates": "h", "activations": ["relu"]},
}


def layers(
    node: OpNode,
    kind: str,
    x: Value,
    states: Sequence[Value],
    weights: Sequence[Mapping[str, Value]],
    directions: int,
    dropout: float = 0.0,
    lengths: Value | None = None,
) -> list[Value]:
    """The outputs and the last states. `weights` and the rows of `states` go by layer, then by direction."""
    g, lasts = node.g, []
    node.require(len(states) == 1 + (kind == "lstm"), "argument", f"it cannot have {len(states)} states")
    firsts = [idioms.unstack(node, state, node.axis(0, state.rank), len(weights)) for state in states]
    for start in range(0, len(weights), directions):
        if start and dropout:
            x = sampling.dropped(g, x, ~sampling.bernoulli(g, x.shape, dropout), dropout)
        outputs = []
        for k in range(start, start + directions):
            own = dict(zip(("hidden", "cell"), (rows[k] for rows in firsts)), **weights[k], **KINDS[kind])
            y, *last = g.apply("recurrent", x, lengths=lengths, reverse=k > start, **own)
            outputs.append(y)
            lasts.append(last)
        x = g.concat(outputs, 2) if outputs[1:] else outputs[0]
    return [x, *(g.stack(rows) for rows in zip(*lasts))]
