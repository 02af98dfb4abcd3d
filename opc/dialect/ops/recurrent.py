"""Recurrent layers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress

from opc.dialect.arguments import Flag, Names, OptionalTensor, Tensor, Text
from opc.dialect.builder import Builder, Composite
from opc.dialect.ops.slicing import narrow
from opc.dialect.value import Value
from opc.shapes import logic
from opc.shapes.dims import Shape
from opc.shapes.types import show_shape

_DEFAULT_ACTIVATIONS = {"cfio": ("sigmoid", "tanh", "tanh"), "nrz": ("sigmoid", "tanh"), "h": ("tanh",)}
_ACTIVATIONS: dict[str, Callable[..., Value]] = {
    "affine": lambda g, x, alpha, beta: x * alpha + beta,
    "elu": lambda g, x, alpha: g.elu(x, alpha),
    "hard_sigmoid": lambda g, x, alpha, beta: g.hard_sigmoid(x, alpha, beta),
    "leaky_relu": lambda g, x, alpha: g.leaky_relu(x, alpha),
    "relu": lambda g, x: g.relu(x),
    "scaled_tanh": lambda g, x, alpha, beta: g.tanh(x * beta) * alpha,
    "sigmoid": lambda g, x: g.sigmoid(x),
    "softplus": lambda g, x: g.softplus(x),
    "softsign": lambda g, x: g.softsign(x),
    "tanh": lambda g, x: g.tanh(x),
    "thresholded_relu": lambda g, x, alpha: g.where(x > alpha, x, 0),
}
Cell = Callable[..., list[Value]]
"""From the input's share of the gates and the states, the next states."""


class Recurrent(Composite):
    """One direction of one layer over `x` of shape `[steps, batch, features]`. `gates` has a letter for each
    block of rows in the weights: `ifco` in any order for an LSTM, `rzn` for a GRU, or `h`. It gives each
    step's output, the last `hidden` state, and an LSTM's last `cell`. Past its entry in `lengths`, a sequence
    keeps its states and gives zeros. `activations` are those of the gates, the candidate and an LSTM's
    output, each with its parameters, as in `"leaky_relu 0.1"`. `peepholes` has a row for `i`, `f` and `o`."""

    returns_tuple = True
    x: Tensor
    weight: Tensor
    hidden_weight: Tensor
    gates: Text = "ifco"
    bias: OptionalTensor = None
    hidden_bias: OptionalTensor = None
    hidden: OptionalTensor = None
    cell: OptionalTensor = None
    lengths: OptionalTensor = None
    reverse: Flag = False
    activations: Names = ()
    clip: OptionalTensor = None
    peepholes: OptionalTensor = None
    projection: OptionalTensor = None
    couples_gates: Flag = False
    linear_before_reset: Flag = True

    def result_count(self) -> int:
        return 2 + ("c" in self.arguments["gates"])

    def _shaped(self, g: Builder, name: str, shape: Shape) -> Value | None:
        """An operand in the type of the computation, and with its sizes in this very form."""
        if (x := getattr(self, name)) is None:
            return None
        fits = logic.all_of(int(x.rank == len(shape)), *map(logic.equal, x.shape, shape))
        self.require(fits, "size", f"{name} needs the shape {show_shape(shape)}, but is {x}")
        x = x if x.shape == shape else g.strided(x, [0] * x.rank, shape, [1] * x.rank)
        return x if name == "lengths" else g.coerce(x, self.x.dtype.wide)

    def _activate(self, g: Builder, number: int, x: Value) -> Value:
        if self.clip is not None and number < 2:
            limit = g.coerce(self.clip, x.dtype)
            x = g.clip(x, -limit, limit)
        defaults = _DEFAULT_ACTIVATIONS["".join(sorted(self.gates))]
        functions = self.activations or defaults
        self.require(len(functions) == len(defaults), "argument", f"it needs {len(defaults)} activations")
        with suppress(ValueError, KeyError, TypeError):
            name, *parameters = functions[number].split()
            return _ACTIVATIONS[name](g, x, *map(float, parameters))
        self.fail("argument", f"{functions[number]!r} is not an activation with its parameters")

    def _gate(self, g: Builder, x: Value, letter: str) -> Value:
        width = x.shape[-1] // len(self.gates)
        return narrow(g, x, x.rank - 1, self.gates.index(letter) * width, width)

    def _lstm(self, g: Builder, columns: Value) -> Cell:
        size, width = columns.shape[0], columns.shape[1] // 4
        peepholes = self._shaped(g, "peepholes", (3, width))
        projection = self._shaped(g, "projection", (size, width))
        projection = projection and g.transpose(projection)

        def advance(row: Value, hidden: Value, cell: Value) -> list[Value]:
            sums = row + hidden @ columns

            def gate(letter: str, cell: Value) -> Value:
                x = self._gate(g, sums, letter)
                x = x + cell * narrow(g, peepholes, 0, "ifo".index(letter), 1) if peepholes else x
                return self._activate(g, 0, x)

            admitted = gate("i", cell)
            kept = 1 - admitted if self.couples_gates else gate("f", cell)
            cell = kept * cell + admitted * self._activate(g, 1, self._gate(g, sums, "c"))
            hidden = gate("o", cell) * self._activate(g, 2, cell)
            return [hidden @ projection if projection else hidden, cell]

        return advance

    def _gru(self, g: Builder, columns: Value, inner_bias: Value | None) -> Cell:
        own = {} if self.linear_before_reset else {k: self._gate(g, columns, k) for k in "rzn"}

        def advance(row: Value, hidden: Value) -> list[Value]:
            products = None if own else hidden @ columns

            def product(letter: str, x: Value = hidden) -> Value:
                return self._gate(g, products, letter) if products else g.matmul(x, own[letter])

            reset, update = (self._activate(g, 0, self._gate(g, row, k) + product(k)) for k in "rz")
            if own:
                recalled = product("n", reset * hidden)
            else:
                recalled = reset * (product("n") + inner_bias if inner_bias else product("n"))
            candidate = self._activate(g, 1, self._gate(g, row, "n") + recalled)
            return [(1 - update) * candidate + update * hidden]

        return advance

    def decompose(self, g: Builder) -> Sequence[Value]:
        kind, dtype = "".join(sorted(self.gates)), self.x.dtype
        self.require(kind in _DEFAULT_ACTIVATIONS, "argument", f"the gates cannot be {self.gates!r}")
        self.require(dtype.is_float, "dtype", f"it takes floats, not {dtype}")
        ranks = self.x.rank, self.hidden_weight.rank
        self.require(ranks == (3, 2), "rank", "x needs rank 3, and the weights rank 2")
        for name in () if "c" in kind else ("cell", "peepholes", "projection"):
            self.require(getattr(self, name) is None, "argument", f"only an LSTM has a {name}")
        (count, batch, features), size = self.x.shape, self.hidden_weight.shape[1]
        width = self.hidden_weight.shape[0] // 4 if self.projection else size
        rows = width * len(kind)
        weight = self._shaped(g, "weight", (rows, features))
        columns = g.transpose(self._shaped(g, "hidden_weight", (rows, size)))
        bias, hidden_bias = (self._shaped(g, name, (rows,)) for name in ("bias", "hidden_bias"))
        inner_bias = None
        if hidden_bias and kind == "nrz" and self.linear_before_reset:
            # The reset gate scales this part, so it cannot join the input's bias.
            inner_bias, start = self._gate(g, hidden_bias, "n"), self.gates.index("n") * width
            hidden_bias = g.update_slice(hidden_bias, [start], [start + width], updates=0)
        shares = g.coerce(self.x, dtype.wide) @ g.transpose(weight)
        if total := (bias + hidden_bias if bias and hidden_bias else bias or hidden_bias):
            shares += total

        def plain(row: Value, hidden: Value) -> list[Value]:
            return [self._activate(g, 0, row + hidden @ columns)]

        advance = self._lstm(g, columns) if "c" in kind else plain
        advance = self._gru(g, columns, inner_bias) if "z" in kind else advance
        shapes = [("hidden", (batch, size)), ("cell", (batch, width))][: self.result_count() - 1]
        states = [self._shaped(g, name, shape) or g.full(shape, 0, dtype.wide) for name, shape in shapes]
        lengths = self._shaped(g, "lengths", (batch,))
        xs = [shares, g.iota([count, 1, 1]) < g.unsqueeze(lengths, 1)] if lengths else [shares]

        def step(*arguments: Value) -> list[Value]:
            old, (row, *is_live) = arguments[: len(states)], arguments[len(states) :]
            new = advance(row, *old)
            if not is_live:
                return [*new, new[0]]
            return [*(g.where(*is_live, a, b) for a, b in zip(new, old)), g.where(*is_live, new[0], 0)]

        *last, outputs = g.scan(states, step, xs, reverse=self.reverse)
        return [g.coerce(x, dtype) for x in (outputs, *last)]
