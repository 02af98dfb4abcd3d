"""Convolution and pooling."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from opc.dialect.value import Value
from opc.frontends.mapping import Node
from opc.frontends.onnx.rules.table import cast, exact_rank, min_rank, one_of, rule
from opc.shapes import dims, logic
from opc.shapes.dims import Shape, Size
from opc.shapes.types import show_shape


@dataclass(frozen=True)
class _Window:
    """The attributes that these ops share, with one entry for each spatial axis."""

    shape: Shape
    strides: list[int]
    dilations: list[int]
    low: Shape
    high: Shape
    ceil_mode: bool = False

    @property
    def spans(self) -> Shape:
        return tuple((size - 1) * dilation + 1 for size, dilation in zip(self.shape, self.dilations))

    @property
    def axes(self) -> range:
        return range(2, 2 + len(self.shape))

    def same_padding(self, x: Value) -> list[Size]:
        """What each axis lacks for a window at every stride."""
        steps = zip(x.shape[2:], self.strides, self.spans)
        return [(dims.ceildiv(size, stride) - 1) * stride + span - size for size, stride, span in steps]

    def applied(self, node: Node, x: Value, fill: float) -> tuple[Value, dict[str, Any]]:
        """The operand and the arguments of opc's op. That takes only fixed padding."""
        arguments = {"strides": self.strides, "dilations": self.dilations}
        if all(isinstance(amount, int) for amount in self.low + self.high):
            return x, arguments | {"padding": self.low + self.high}
        return node.g.pad(x, self.low, self.high, fill, axes=self.axes), arguments

    def over(self, node: Node, x: Value, result: Shape, fill: Size) -> Value:
        """The windows of `x` for a result of the given shape, on new last axes."""
        steps = zip(result[2:], self.strides, self.spans, x.shape[2:], self.low)
        high = [(count - 1) * stride + span - size - low for count, stride, span, size, low in steps]
        padded = node.g.pad(x, self.low, high, fill, axes=self.axes)
        return node.g.reshape(
            node.g.windows(padded, self.shape, self.strides, self.dilations), result + self.shape
        )


def _per_axis(node: Node, name: str, given: list[int] | None, count: int, least: int) -> list[int]:
    entries = given or [least] * count
    node.require(len(entries) == count, "attribute", f"{name} needs {count} entries, not {len(entries)}")
    node.require(min(entries) >= least, "attribute", f"{name} {entries} must all be at least {least}")
    return entries


def _halves(totals: list[Size], auto_pad: str) -> tuple[Shape, Shape]:
    less = tuple(total // 2 for total in totals)
    more = tuple(total - half for total, half in zip(totals, less))
    return (less, more) if auto_pad == "SAME_UPPER" else (more, less)


def _window(
    node: Node,
    x: Value,
    shape: Shape,
    auto_pad: str = "NOTSET",
    pads: list[int] | None = None,
    strides: list[int] | None = None,
    dilations: list[int] | None = None,
    ceil_mode: int = 0,
) -> _Window:
    min_rank(node, x, 3)
    count = x.rank - 2
    node.require(len(shape) == count, "rank", f"the kernel {show_shape(shape)} needs {count} dims for {x}")
    one_of(node, "auto_pad", auto_pad or "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    strides, dilations = (
        _per_axis(node, *pair, count, 1) for pair in (("strides", strides), ("dilations", dilations))
    )
    # With `auto_pad`, the size of the result is the same in both modes.
    is_explicit = auto_pad in ("", "NOTSET")
    amounts = tuple(_per_axis(node, "pads", pads if is_explicit else None, 2 * count, 0))
    window = _Window(
        shape, strides, dilations, amounts[:count], amounts[count:], is_explicit and ceil_mode != 0
    )
    if not auto_pad.startswith("SAME"):
        return window
    totals = [dims.maximum(total, 0) for total in window.same_padding(x)]
    return _Window(shape, strides, dilations, *_halves(totals, auto_pad))


def _clipped(window: _Window, x: Value) -> _Window:
    """ONNX's shape inference counts one window if it overhangs by less than a stride. This cuts it to fit."""
    shape, strides = list(window.shape), list(window.strides)
    for axis, (size, span, dilation) in enumerate(zip(x.shape[2:], window.spans, window.dilations)):
        padded = size + window.low[axis] + window.high[axis]
        if isinstance(padded, int) and isinstance(span, int) and 0 < padded < span < padded + strides[axis]:
            shape[axis], strides[axis] = (padded - 1) // dilation + 1, padded
    return replace(window, shape=tuple(shape), strides=strides)


def _pool_window(node: Node, x: Value, shape: list[int], auto_pad: str = "NOTSET", **sliding: Any) -> _Window:
    """Where strides skip elements, a pool's `SAME_*` padding is negative. Its half rounds toward 0."""
    window = _window(node, x, tuple(shape), auto_pad, **sliding)
    if not auto_pad.startswith("SAME"):
        return _clipped(window, x)
    low = list(window.low)
    for axis, total in enumerate(window.same_padding(x)):
        if window.strides[axis] > shape[axis] + 1:
            low[axis] -= dims.maximum(-total - int(auto_pad == "SAME_LOWER"), 0) // 2
    return replace(window, low=tuple(low))


def _kernel(node: Node, x: Value, weight: Value, kernel_shape: list[int] | None) -> Shape:
    exact_rank(node, weight, x.rank, "the weight")
    shape = weight.shape[2:]
    if kernel_shape:
        fits = logic.all_of(int(len(kernel_shape) == len(shape)), *map(logic.equal, kernel_shape, shape))
        node.require(fits, "attribute", f"kernel_shape {kernel_shape} is not that of the weight {weight}")
    return shape


@rule("Conv")
def conv(
    node: Node,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    group: int,
    kernel_shape: list[int] | None = None,
    **sliding: Any,
) -> Value:
    x, arguments = _window(node, x, _kernel(node, x, weight, kernel_shape), **sliding).applied(node, x, 0)
    return node.g.conv(x, weight, bias, groups=group, **arguments)


@rule("ConvTranspose")
def _conv_transpose(
    node: Node,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    group: int,
    auto_pad: str,
    kernel_shape: list[int] | None = None,
    output_padding: list[int] | None = None,
    output_shape: list[int] | None = None,
    **sliding: Any,
) -> Value:
    window = _window(node, x, _kernel(node, x, weight, kernel_shape), auto_pad, **sliding)
    count, space = len(window.shape), x.shape[2:]
    extra = _per_axis(node, "output_padding", output_padding, count, 0)
    low, high = window.low, window.high
    if output_shape or auto_pad.startswith("SAME"):
        wanted: list[Size] = [size * stride for size, stride in zip(space, window.strides)]
        wanted = (
            list(_per_axis(node, "output_shape", output_shape[-count:], count, 0)) if output_shape else wanted
        )
        steps = zip(space, window.strides, extra, window.spans, wanted)
        totals = [stride * (size - 1) + more + span - target for size, stride, more, span, target in steps]
        # A result that `output_shape` makes larger grows at its end.
        low, _ = _halves([dims.maximum(total, 0) for total in totals] if output_shape else totals, auto_pad)
        high = tuple(total - before for total, before in zip(totals, low))
    cut = [*low, *(amount - more for amount, more in zip(high, extra))]
    return node.g.conv_transpose(x, weight, bias, window.strides, cut, window.dilations, group)


@rule("MaxPool")
def _max_pool(
    node: Node,
    x: Value,
    *,
    kernel_shape: list[int],
    storage_order: int = 0,
    **sliding: Any,
) -> list[Value]:
    window = _pool_window(node, x, kernel_shape, **sliding)
    padded, arguments = window.applied(node, x, x.dtype.limits[0])
    y = node.g.max_pool(padded, window.shape, ceil_mode=window.ceil_mode, **arguments)
    return [y] if node.call.count == 1 else [y, _places(node, x, y, window, bool(storage_order))]


def _places(node: Node, x: Value, y: Value, window: _Window, is_column_major: bool) -> Value:
    """For each maximum in `y`, the flat index of its first occurrence in its window of `x`."""
    g, inner = node.g, range(x.rank, x.rank + len(window.shape))
    numbers = window.over(node, g.reshape(g.iota([x.size]), x.shape), y.shape, x.size)
    values = window.over(node, x, y.shape, 0)
    is_greatest = g.equal(values, g.unsqueeze(y, inner)) | g.isnan(values)
    place = g.reduce(g.where(is_greatest, numbers, x.size), "min", inner)
    if not is_column_major:
        return place
    mirrored = [0, 1, *reversed(window.axes)]
    renumbered = g.transpose(g.reshape(g.iota([x.size]), [x.shape[axis] for axis in mirrored]), mirrored)
    return g.gather(g.reshape(renumbered, [x.size]), place, mode="clamp")


@rule("AveragePool")
def _average_pool(
    node: Node,
    x: Value,
    *,
    kernel_shape: list[int],
    count_include_pad: int,
    **sliding: Any,
) -> Value:
    g, window = node.g, _pool_window(node, x, kernel_shape, **sliding)

    def pooled(source: Value) -> Value:
        padded, arguments = window.applied(node, source, 0)
        flags = {"ceil_mode": window.ceil_mode, "count_include_pad": bool(count_include_pad)}
        return g.avg_pool(padded, window.shape, **arguments, **flags)

    if count_include_pad or all(isinstance(amount, int) for amount in window.low + window.high):
        return pooled(x)
    return g.divide(pooled(x), pooled(g.full((1, 1, *x.shape[2:]), 1, x.dtype)))


def _powers(node: Node, x: Value, p: int) -> Value:
    node.require(p > 0, "attribute", f"p must be positive, not {p}")
    return node.g.pow(abs(cast(node, x, x.dtype.wide)), p)


@rule("LpPool")
def _lp_pool(node: Node, x: Value, *, kernel_shape: list[int], p: int, **sliding: Any) -> Value:
    g, window = node.g, _pool_window(node, x, kernel_shape, **sliding)
    padded, arguments = window.applied(node, x, 0)
    shape = g.max_pool(padded, window.shape, ceil_mode=window.ceil_mode, **arguments).shape
    total = g.sum(window.over(node, _powers(node, x, p), shape, 0), range(-len(window.shape), 0))
    return cast(node, g.pow(total, 1 / p), x.dtype)


@rule("GlobalAveragePool", "GlobalMaxPool")
def _global_pool(node: Node, x: Value) -> Value:
    min_rank(node, x, 2)
    pool = node.g.max if node.call.op == "GlobalMaxPool" else node.g.mean
    return pool(x, range(2, x.rank), keepdims=True)


@rule("GlobalLpPool")
def _global_lp_pool(node: Node, x: Value, *, p: int) -> Value:
    min_rank(node, x, 2)
    total = node.g.sum(_powers(node, x, p), range(2, x.rank), keepdims=True)
    return cast(node, node.g.pow(total, 1 / p), x.dtype)
