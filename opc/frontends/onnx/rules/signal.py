"""Fourier transforms and mel filters. A last axis of 2 holds complex numbers, and one of 1 real ones."""

from __future__ import annotations

from opc.dialect.ops.slicing import narrow
from opc.dialect.value import Value
from opc.frontends.mapping import OpNode
from opc.frontends.onnx.protos import dtype_of
from opc.frontends.onnx.rules.table import cast, exact_rank, min_rank, rule, scalar
from opc.shapes import logic
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType


def _size(node: OpNode, given: Value) -> Size:
    sizes = node.sizes(given)
    node.require(len(sizes) == 1, "scalar", f"a length needs one element, not {given}")
    return sizes[0]


def _signal(node: OpNode, x: Value) -> Value:
    """In f64: ONNX's own cases ask that a frequency which is absent gives less than 1e-7."""
    min_rank(node, x, 2)
    (parts,) = node.fixed(x.shape[-1:])
    node.require(parts in (1, 2), "size", f"the last dim of {x} must be 1 or 2")
    x = cast(node, x, DType.f64)
    return node.g.as_complex(x) if parts == 2 else node.g.squeeze(x, [-1])


def _spectrum(node: OpNode, signal: Value, axis: int, length: Size | None, onesided: int) -> Value:
    node.require(not (onesided and signal.dtype.is_complex), "attribute", "onesided needs a real signal")
    return node.g.as_real(node.g.apply("rfft" if onesided else "fft", signal, axis, length))


@rule("DFT", reads=("dft_length", "axis"))
def _dft(
    node: OpNode,
    x: Value,
    dft_length: Value | None = None,
    axis: Value | int = -2,
    *,
    inverse: int,
    onesided: int,
) -> Value:
    g, signal = node.g, _signal(node, x)
    along = node.axis(axis if isinstance(axis, int) else node.fixed([_size(node, axis)])[0], x.rank)
    node.require(along < signal.rank, "axis", "the last axis holds the parts, and cannot be transformed")
    length = None if dft_length is None else _size(node, dft_length)
    if not inverse:
        y = _spectrum(node, signal, along, length, onesided)
    elif onesided:
        y = g.unsqueeze(g.irfft(signal, along, length), -1)
    else:
        y = g.as_real(g.fft(signal, along, length, inverse=True))
    return cast(node, y, x.dtype)


@rule("STFT", reads=("frame_step", "frame_length"))
def _stft(
    node: OpNode,
    x: Value,
    frame_step: Value,
    window: Value | None = None,
    frame_length: Value | None = None,
    *,
    onesided: int,
) -> Value:
    # Exporters leave out the last axis of a real signal, and onnxruntime takes that.
    g, signal = node.g, _signal(node, node.g.unsqueeze(x, -1) if x.rank == 2 else x)
    exact_rank(node, signal, 2, "the signal without its parts")
    length = _size(node, frame_length) if frame_length else window.size if window else signal.shape[1]
    node.require(
        logic.at_least(signal.shape[1], length), "window", f"a frame of {length} does not fit in {x}"
    )
    frames = g.windows(signal, [length], node.fixed([_size(node, frame_step)]))
    if window is not None:
        exact_rank(node, window, 1, "the window")
        node.require(logic.equal(window.size, length), "size", f"the window {window} must be {length} long")
        frames = frames * cast(node, window, DType.f64)
    return cast(node, _spectrum(node, frames, -1, length, onesided), x.dtype)


@rule("MelWeightMatrix", reads=("num_mel_bins", "dft_length"))
def _mel_weights(
    node: OpNode,
    num_mel_bins: Value,
    dft_length: Value,
    sample_rate: Value,
    lower: Value,
    upper: Value,
    *,
    output_datatype: int,
) -> Value:
    """Triangles whose corners are evenly spaced on the mel scale, each moved down to a whole bin."""
    g, bands, length = node.g, _size(node, num_mel_bins), _size(node, dft_length)
    rate, lower, upper = (cast(node, scalar(node, each), DType.f64) for each in (sample_rate, lower, upper))
    low, high = g.log1p(lower / 700), g.log1p(upper / 700)
    hertz = 700 * g.expm1(g.iota([bands + 2], dtype=DType.f64) * ((high - low) / (bands + 2)) + low)
    corners = g.floor(hertz * (length + 1) / rate)
    left, centre, right = (narrow(g, corners, 0, k, bands) for k in range(3))
    bin = g.iota([length // 2 + 1, 1], dtype=DType.f64)
    slopes = g.where(bin < centre, (bin - left) / (centre - left), (right - bin) / (right - centre))
    return cast(
        node, g.where(g.equal(bin, centre), 1, g.where(slopes > 0, slopes, 0)), dtype_of(output_datatype)
    )
