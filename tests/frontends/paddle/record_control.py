"""Saves programs with control flow and sizes from data, and what eager Paddle gives for them.

With paddlepaddle 3.3.1 it writes `control.zip` in `tests/data/paddle`, and with 2.6.2 `control_old.zip`.
"""

import json
import re
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import paddle
from paddle import nn
from paddle.static import InputSpec

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def boxes(*shape):
    corners = RANDOM.uniform(0, 10, (*shape, 2))
    return np.concatenate([corners, corners + RANDOM.uniform(2, 8, (*shape, 2))], -1).astype(np.float32)


class Lists(nn.Layer):
    def forward(self, x):
        rows = []
        for i in range(paddle.shape(x)[0]):
            if x[i].sum() > 0 or i == 0:
                rows.append(x[i] * 2)
        return paddle.stack(rows), paddle.concat(rows), rows[0], rows[-1]


class Exits(nn.Layer):
    def forward(self, x):
        if x.sum() > 0:
            return x + 1
        y = x * 2
        while y.sum() < 10:
            if y.max() > 5:
                break
            y = y + 1
        return y


class Recurrent(nn.Layer):
    def __init__(self):
        super().__init__()
        self.gru, self.plain = nn.GRU(3, 2, 2, "bidirect"), nn.SimpleRNN(3, 2, activation="relu")
        self.cell = nn.RNN(nn.LSTMCell(3, 2))

    def forward(self, x, lengths):
        return *self.gru(x, sequence_length=lengths), *self.plain(x), self.cell(x)[0]


class Selections(nn.Layer):
    def forward(self, x, counts):
        whole = (x * 2).astype("int64")
        return (
            *(paddle.nonzero(whole), x[x > 0], paddle.masked_select(x, x < 0), x[x[:, 0] > 0]),
            *paddle.unique(whole, True, True, True),
            *paddle.unique_consecutive(counts, True, True),
            *(
                paddle.repeat_interleave(x, counts, 0),
                paddle.bincount(counts),
                nn.functional.sequence_mask(counts),
            ),
            paddle.topk(x, counts.max(), 0)[0],
        )


class Detector(nn.Layer):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(4, 3)

    def forward(self, boxes):
        scores = nn.functional.softmax(self.head(boxes * 0.2)).transpose([0, 2, 1])
        regions = paddle.stack([boxes[0], boxes[0] + 1, boxes[0] * 2], 1), scores[0].transpose([1, 0])
        split = paddle.stack([paddle.shape(boxes)[1] - 3, paddle.full([], 3, "int64")]).astype("int32")
        return (
            paddle.vision.ops.nms(boxes[0], 0.3, scores[0, 1]),
            *paddle._C_ops.multiclass_nms3(boxes, scores, None, 0.2, 12, 7, 0.7, False, 0.8, 0),
            *paddle._C_ops.multiclass_nms3(*regions, split, 0.1, -1, 6, 0.3, True, 1.0, -1),
            *paddle._C_ops.matrix_nms(boxes, scores, 0.1, 10, 8, 0.05, False, 2.0, -1, True),
            *paddle._C_ops.matrix_nms(boxes, scores, 0.1, -1, -1, 0.2, True, 2.0, 1, False),
        )


class Old(nn.Layer):
    """For the format of Paddle 2."""

    def __init__(self):
        super().__init__()
        self.lstm, self.gru = nn.LSTM(4, 2, 2, "bidirect"), nn.GRU(4, 3)

    def forward(self, boxes):
        (y, (_, cell)), (z, hidden) = self.lstm(boxes * 0.1), self.gru(boxes * 0.2)
        scores = nn.functional.sigmoid(z).transpose([0, 2, 1])
        found = paddle.vision.ops.matrix_nms(boxes, scores, 0.1, 0.05, 10, 8, return_index=True)
        return y, cell, hidden, *found, paddle.vision.ops.nms(boxes[0], 0.3), paddle.nonzero(boxes > 9)


class Random(nn.Layer):
    def forward(self, x):
        weights = paddle.to_tensor([1.0, 0.0, 3.0])
        return (
            *(
                paddle.uniform([8000], min=1, max=2),
                paddle.randn([8000]).abs(),
                paddle.randint(-1, 2, [8000]),
            ),
            *(paddle.randperm(50), paddle.bernoulli(x), paddle.multinomial(weights, 8000, True)),
            *(nn.functional.dropout(x, 0.5), (x + 1).exponential_(4)),
        )


ROWS = InputSpec([None, 3])
CASES = {
    "lists": (Lists, [ROWS], [[floats(n, 3)] for n in (1, 6)]),
    "exits": (Exits, [ROWS], [[abs(floats(2, 3))], [-abs(floats(4, 3))], [np.float32([[2.2, -9, -9]])]]),
    "recurrent": (
        Recurrent,
        [InputSpec([None, None, 3]), InputSpec([None], "int64")],
        [[floats(2, 4, 3), np.int64([4, 2])], [floats(1, 7, 3), np.int64([5])]],
    ),
    "selections": (
        Selections,
        [ROWS, InputSpec([None], "int64")],
        [[floats(4, 3), np.int64([2, 2, 0, 1])], [floats(6, 3), np.int64([1, 0, 0, 3, 3, 1])]],
    ),
    "detector": (Detector, [InputSpec([None, None, 4])], [[boxes(2, 20)], [boxes(1, 9)]]),
    "random": (Random, [InputSpec([None])], [[np.full(8000, 0.25, np.float32)]]),
}


OLD_CASES = {"old": (Old, *CASES["detector"][1:])}


def without_stacks(entry):
    if isinstance(entry, list):
        return [
            without_stacks(x) for x in entry if not (isinstance(x, dict) and x.get("N") == "op_callstack")
        ]
    return {key: without_stacks(x) for key, x in entry.items()} if isinstance(entry, dict) else entry


def record(folder, cases):
    paddle.seed(0)
    for name, (make, specs, calls) in cases.items():
        layer, arrays = make(), {}
        layer.eval()
        for k, inputs in enumerate(calls):
            results = paddle.utils.flatten(layer(*map(paddle.to_tensor, inputs)))
            arrays |= {f"in{k}_{n}": x for n, x in enumerate(inputs)}
            arrays |= {f"out{k}_{n}": y.numpy() for n, y in enumerate(results)}
        np.savez(folder / name, **arrays)
        paddle.jit.save(paddle.jit.to_static(layer, input_spec=specs, full_graph=True), str(folder / name))
        if (path := folder / f"{name}.json").exists():
            path.write_text(json.dumps(without_stacks(json.loads(path.read_text()))))
        else:  # Its stack traces name files. Text of the same length keeps the protobuf valid.
            data = (path := path.with_suffix(".pdmodel")).read_bytes()
            path.write_bytes(re.sub(rb'File "[^"]*"', lambda found: b" " * len(found[0]), data))


if __name__ == "__main__":
    is_old = paddle.__version__.startswith("2")
    target = Path(__file__).parents[2] / f"data/paddle/{'control_old' if is_old else 'control'}.zip"
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(target, "w", zipfile.ZIP_LZMA) as archive:
        record(Path(scratch), OLD_CASES if is_old else CASES)
        for path in sorted(Path(scratch).iterdir()):
            if path.suffix != ".info":
                archive.write(path, path.name)
