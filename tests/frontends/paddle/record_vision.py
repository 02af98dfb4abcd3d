"""Records the ops of detection, text recognition and signals, as `record.py` does the others.

With paddlepaddle 3.3.1 it writes `vision.zip`. With 2.6.2 it writes `pdmodel.zip`, which also has those
programs of `record.py` that this release can run.
"""

import tempfile
from pathlib import Path

import paddle
import record
from paddle.nn import functional as F
from paddle.vision import ops
from record import CUBE, IDS, IMAGE

GRID = "float32", ["n", 3, 5, 2]
OFFSETS = "float32", ["n", 16, 4, 7]
FILTERS = "float32", [6, 2, 2, 2]
BOXES = "float32", [5, 4]
HEAD = "float32", ["n", 16, 3, 4]
IN_PADDLE_2 = """
    creation functions indexing logic pooling products rearranging reductions resampling shapes sorting
    updates
"""


def sampling(x: IMAGE, grid: GRID, offsets: OFFSETS, filters: FILTERS, corners: BOXES):
    low = corners[:, :2].abs() * 4
    boxes, counts = paddle.concat([low, low + corners[:, 2:].abs() * 9], 1), paddle.to_tensor([2, 3], "int32")
    pooled, places = F.max_pool2d(x, 2, return_mask=True)
    moves = {"stride": [2, 1], "deformable_groups": 2, "groups": 2}
    return [
        *(F.grid_sample(x, grid), F.grid_sample(x, grid, "nearest", "border", False)),
        *(
            F.grid_sample(x, grid, padding_mode="reflection"),
            F.affine_grid(grid[:2, :2, :3, 0], [2, 1, 3, 4]),
        ),
        *(
            ops.roi_align(x[:2], boxes, counts, 2, 0.5),
            ops.roi_align(x[:2], boxes, counts, (3, 2), 1.0, 2, False),
        ),
        ops.deform_conv2d(x, offsets, filters, mask=F.sigmoid(offsets[:, :8]), **moves),
        *(pooled, places, F.adaptive_max_pool2d(x, 4, return_mask=True)[1]),
        F.fold(F.unfold(x, 3, 2, 1)[:1].reshape([1, 36, 20]), [9, 8], 3, 2, 1),
    ]


def detection(x: HEAD, image: IMAGE, corners: BOXES, ids: IDS):
    sizes, anchors = (ids[:, :2] * 30 + 90).astype("int32"), [10, 13, 33, 23]
    priors = paddle.concat([corners[:, :2], corners[:, :2] + corners[:, 2:].abs() + 1], 1)
    encoded = ops.box_coder(priors, [0.1, 0.1, 0.2, 0.2], priors[:3] * 2, box_normalized=False)
    return [
        *ops.yolo_box(x, sizes, anchors, 3, 0.3, 32),
        *ops.yolo_box(x, sizes, anchors, 2, 0.3, 16, False, None, 1.1, True, 0.4),
        *ops.prior_box(x, image, [2.0, 3.0], [4.0, 5.0], [2.0, 0.5], flip=True, clip=True),
        ops.prior_box(x, image, [2.0], [4.0], [3.0], steps=[2.0, 3.0], min_max_aspect_ratios_order=True)[0],
        *(encoded, ops.box_coder(priors, priors.abs() / 9, encoded / 9, "decode_center_size")),
        ops.box_coder(priors[:3], [0.1, 0.1, 0.2, 0.2], encoded, "decode_center_size", False, 1),
        *(F.sequence_mask(ids, 4), F.sequence_mask(ids[:, 0] + 1, dtype="float32")),
    ]


def signals(x: CUBE):
    z, square = paddle.fft.rfft(x), x[:, :, :4] + paddle.eye(4) * 5
    spectra = paddle.fft.fft2(z, norm="ortho"), paddle.fft.ihfft(x), paddle.fft.ifft(x, norm="forward")
    return [
        *map(paddle.as_real, (z, *spectra)),
        *(z.abs(), paddle.fft.irfft(z, 7), paddle.fft.hfft(z), paddle.signal.frame(x, 3, 2)),
        *(paddle.linalg.cholesky(square @ square.transpose([0, 2, 1])), paddle.linalg.inv(square)),
        *(paddle.linalg.triangular_solve(square, x), *paddle.cummax(x, 1), paddle.lgamma(x)),
    ]


def activations(x: CUBE):
    layers = (
        F.relu6,
        F.swish,
        F.hardsigmoid,
        F.hardtanh,
        F.leaky_relu,
        F.mish,
        F.sigmoid,
        F.softplus,
        F.elu,
        F.silu,
    )
    return [
        *(layer(x) for layer in layers),
        F.prelu(x, x[0, :, 0]),
        F.softshrink(x),
        x.clip(-1, 1),
        x.abs() ** 1.5,
    ]


def main():
    is_old, programs = paddle.__version__.startswith("2"), [sampling, detection, signals]
    programs += [activations, *(getattr(record, name) for name in IN_PADDLE_2.split())] * is_old
    with tempfile.TemporaryDirectory() as scratch:
        for function in programs:
            record.record(Path(scratch), function.__name__, function, list(function.__annotations__.values()))
        for name, inputs, layer in record.layers() if is_old else ():
            record.record(Path(scratch), name, layer, inputs)
        record.pack(Path(scratch), record.ARCHIVE.with_name("pdmodel.zip" if is_old else "vision.zip"))


if __name__ == "__main__":
    main()
