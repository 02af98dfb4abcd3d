"""Normalising by statistics of the tensor itself, or by given ones."""

from __future__ import annotations

from opc.dialect.arguments import Integer, OneSize, OptionalTensor, Tensor
from opc.dialect.builder import Builder
from opc.dialect.ops.activations import FloatFunction
from opc.dialect.ops.reduction import reduce_keeping, widened
from opc.dialect.primitives import Differentiable
from opc.dialect.value import Value, literal
from opc.shapes import dims, logic


class _Normalisation(FloatFunction, Differentiable, abstract=True):
    """The gradients are closed forms, which need fewer passes over a row than the decompositions'."""


class Softmax(_Normalisation):
    """`exp(x) / sum(exp(x))` along `axis`, without overflow."""

    axis: Integer = -1

    def compute(self, g: Builder, x: Value) -> Value:
        axes = self.axes_in([self.axis], x.rank)
        weights = g.exp(x - reduce_keeping(g, x, "max", axes))
        return g.divide(weights, reduce_keeping(g, weights, "sum", axes))

    def gradient(self, g: Builder, wrt: int, z: Value, dz: Value) -> Value:
        z, dz = widened(g, z), widened(g, dz)
        return g.multiply(z, dz - reduce_keeping(g, dz * z, "sum", self.axes_in([self.axis], z.rank)))


class LogSoftmax(Softmax):
    """The logarithm of `softmax`, without underflow."""

    def compute(self, g: Builder, x: Value) -> Value:
        axes = self.axes_in([self.axis], x.rank)
        shifted = x - reduce_keeping(g, x, "max", axes)
        # The greatest element's term is 1. Keeping it out of the sum keeps a probability near 1 accurate.
        is_greatest = g.equal(shifted, 0)
        ties = reduce_keeping(g, g.cast(is_greatest, x.dtype), "sum", axes) - 1
        rest = reduce_keeping(g, g.where(is_greatest, 0, g.exp(shifted)), "sum", axes)
        return g.subtract(shifted, g.log1p(rest + ties))

    def gradient(self, g: Builder, wrt: int, z: Value, dz: Value) -> Value:
        z, dz = widened(g, z), widened(g, dz)
        return g.subtract(dz, g.exp(z) * reduce_keeping(g, dz, "sum", self.axes_in([self.axis], z.rank)))


class LayerNorm(_Normalisation):
    """Brings the axes from `axis` on to mean 0 and variance 1, then scales and shifts."""

    weight: OptionalTensor = None
    bias: OptionalTensor = None
    axis: Integer = -1
    epsilon: Tensor = literal(1e-5)

    def _mean(self, g: Builder, x: Value) -> Value:
        return g.mean(x, range(self.axis_in(self.axis, x.rank), x.rank), keepdims=True)

    def _standardised(self, g: Builder, x: Value) -> tuple[Value, Value]:
        """`x` at mean 0 and variance 1, and the factor that brought it there."""
        deviation = x - self._mean(g, x)
        factor = g.rsqrt(self._mean(g, deviation * deviation) + g.coerce(self.epsilon, x.dtype))
        return deviation * factor, factor

    def compute(self, g: Builder, x: Value) -> Value:
        y, _ = self._standardised(g, x)
        y = y if self.weight is None else y * g.coerce(self.weight, x.dtype, x.shape)
        return y if self.bias is None else y + g.coerce(self.bias, x.dtype, x.shape)

    def gradient(self, g: Builder, wrt: int, z: Value, dz: Value) -> Value:
        name = [n for n in ("x", "weight", "bias", "epsilon") if getattr(self, n) is not None][wrt]
        dz, (y, factor) = widened(g, dz), self._standardised(g, widened(g, self.x))
        if name in ("weight", "bias"):
            return dz * y if name == "weight" else dz
        dy = dz if self.weight is None else dz * g.coerce(self.weight, y.dtype, y.shape)
        if name == "epsilon":
            return g.multiply(dy * y, factor * factor * -0.5)
        return g.multiply(dy - self._mean(g, dy) - y * self._mean(g, dy * y), factor)


class RmsNorm(FloatFunction):
    """Divides the axes from `axis` on by their root mean square, then scales."""

    weight: OptionalTensor = None
    axis: Integer = -1
    epsilon: Tensor = literal(1e-5)

    def compute(self, g: Builder, x: Value) -> Value:
        power = g.mean(x * x, range(self.axis_in(self.axis, x.rank), x.rank), keepdims=True)
        y = g.multiply(x, g.rsqrt(power + g.coerce(self.epsilon, x.dtype)))
        return y if self.weight is None else y * g.coerce(self.weight, x.dtype, x.shape)


class _PerChannel(FloatFunction, abstract=True):
    """`x` is `[batch, channels, ...]`."""

    weight: Value | None
    bias: Value | None

    def _channels(self, g: Builder, vector: Value, what: str) -> Value:
        """One number for each channel, in a shape that broadcasts to `x`."""
        self.require(vector.rank == 1, "rank", f"{what} needs rank 1")
        channels = self.same_size([self.x.shape[1], vector.shape[0]], f"the number of channels and of {what}")
        return g.reshape(g.coerce(vector, self.x.dtype.wide), (channels, *[1] * (self.x.rank - 2)))

    def _affine(self, g: Builder, y: Value) -> Value:
        y = y if self.weight is None else y * self._channels(g, self.weight, "the weight")
        return y if self.bias is None else y + self._channels(g, self.bias, "the bias")

    def decompose(self, g: Builder) -> Value:
        self.require(self.x.rank >= 2, "rank", "the input needs a batch and a channel axis")
        return super().decompose(g)


class BatchNorm(_PerChannel):
    """Normalises each channel of `[N, C, ...]` by the given `mean` and `variance`, then scales and shifts."""

    mean: Tensor
    variance: Tensor
    weight: OptionalTensor = None
    bias: OptionalTensor = None
    epsilon: Tensor = literal(1e-5)

    def compute(self, g: Builder, x: Value) -> Value:
        factor = g.rsqrt(self._channels(g, self.variance, "the variance") + g.coerce(self.epsilon, x.dtype))
        if self.weight is not None:
            factor = factor * self._channels(g, self.weight, "the weight")
        y = g.multiply(x - self._channels(g, self.mean, "the mean"), factor)
        return y if self.bias is None else y + self._channels(g, self.bias, "the bias")


class GroupNorm(_PerChannel):
    """Brings each of `groups` runs of channels of `[N, C, ...]` to mean 0 and variance 1, then scales and
    shifts each channel."""

    groups: OneSize
    weight: OptionalTensor = None
    bias: OptionalTensor = None
    epsilon: Tensor = literal(1e-5)

    def compute(self, g: Builder, x: Value) -> Value:
        batch, channels, *space = x.shape
        divides = logic.all_of(
            logic.at_least(self.groups, 1), logic.equal(dims.mod(channels, self.groups), 0)
        )
        self.require(divides, "groups", f"{channels} channels cannot form {self.groups} groups")
        grouped = g.reshape(x, (batch, self.groups, channels // self.groups, *space))
        return self._affine(g, g.reshape(g.layer_norm(grouped, axis=2, epsilon=self.epsilon), x.shape))


class InstanceNorm(_PerChannel):
    """Brings each channel of each item of `[N, C, ...]` to mean 0 and variance 1, then scales and shifts."""

    weight: OptionalTensor = None
    bias: OptionalTensor = None
    epsilon: Tensor = literal(1e-5)

    def compute(self, g: Builder, x: Value) -> Value:
        spatial = x if x.rank > 2 else g.unsqueeze(x, 2)
        return self._affine(g, g.reshape(g.layer_norm(spatial, axis=2, epsilon=self.epsilon), x.shape))
