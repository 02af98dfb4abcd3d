"""The activation functions of neural networks."""

from __future__ import annotations

from opc.dialect.arguments import Tensor
from opc.dialect.builder import Builder, Composite
from opc.dialect.value import Value, literal


class FloatFunction(Composite, abstract=True):
    """Takes floats and keeps their type. Half types compute in f32 and round once."""

    x: Tensor

    def compute(self, g: Builder, x: Value) -> Value:
        raise NotImplementedError

    def decompose(self, g: Builder) -> Value:
        self.require(self.x.dtype.is_float, "dtype", f"it takes floats, not {self.x.dtype}")
        return g.coerce(self.compute(g, g.coerce(self.x, self.x.dtype.wide)), self.x.dtype)


class LeakyRelu(Composite):
    """`x`, times `slope` where it is negative. `slope` broadcasts to `x`."""

    aliases = ("prelu",)
    x: Tensor
    slope: Tensor = literal(0.01)

    def decompose(self, g: Builder) -> Value:
        is_whole = not isinstance(self.slope.literal, float) or self.slope.literal.is_integer()
        self.require(self.x.dtype.is_float or is_whole, "dtype", f"{self.x.dtype} needs a whole slope")
        x = g.coerce(self.x, self.x.dtype.wide)
        return g.coerce(g.where(x < 0, x * g.coerce(self.slope, x.dtype, x.shape), x), self.x.dtype)


class Elu(FloatFunction):
    """`scale * x` where `x` is positive, otherwise `scale * alpha * expm1(input_scale * x)`. SELU and CELU
    are cases of it."""

    alpha: Tensor = literal(1.0)
    scale: Tensor = literal(1.0)
    input_scale: Tensor = literal(1.0)

    def compute(self, g: Builder, x: Value) -> Value:
        return g.multiply(g.where(x > 0, x, g.expm1(x * self.input_scale) * self.alpha), self.scale)


class HardSigmoid(FloatFunction):
    """`alpha * x + beta`, limited to `[0, 1]`."""

    alpha: Tensor = literal(1 / 6)
    beta: Tensor = literal(0.5)

    def compute(self, g: Builder, x: Value) -> Value:
        return g.clip(x * self.alpha + self.beta, 0, 1)


class HardSwish(FloatFunction):
    """`x * hard_sigmoid(x)`."""

    def compute(self, g: Builder, x: Value) -> Value:
        return g.multiply(x, g.hard_sigmoid(x))


class Silu(FloatFunction):
    """`x * sigmoid(beta * x)`."""

    aliases = ("swish",)
    beta: Tensor = literal(1.0)

    def compute(self, g: Builder, x: Value) -> Value:
        return g.multiply(x, g.sigmoid(x * self.beta))


class Softplus(FloatFunction):
    """`log(1 + exp(x))`, without overflow."""

    def compute(self, g: Builder, x: Value) -> Value:
        return g.logaddexp(x, 0)


class Mish(FloatFunction):
    """`x * tanh(softplus(x))`."""

    def compute(self, g: Builder, x: Value) -> Value:
        return g.multiply(x, g.tanh(g.softplus(x)))


class Softsign(FloatFunction):
    """`x / (1 + abs(x))`."""

    def compute(self, g: Builder, x: Value) -> Value:
        return g.divide(x, 1 + abs(x))
