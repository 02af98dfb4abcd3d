"""Seeded random cases of the recurrent, attention, counting and suppression ops, against plain NumPy loops.

Each maker gives the arrays, the other arguments, and the expected results.
"""

import itertools

import numpy as np

import opc


def _sigmoid(x):
    return 1 / (1 + np.exp(-x))


def recurrent(rng):
    gates = "".join(rng.permutation(list(rng.choice(["ifco", "rzn", "h"]))))
    (steps, batch, features, width), is_reversed = rng.integers([0, 1, 1, 1], 5), bool(rng.integers(2))
    x, lengths = rng.normal(size=(steps, batch, features)), rng.integers(0, steps + 1, batch)
    w, r, b = (rng.normal(size=(len(gates) * width, *rest)) for rest in ([features], [width], []))
    ys, hidden, cell = np.zeros((steps, batch, width)), *np.zeros((2, batch, width))
    for n in range(batch):
        for t in range(lengths[n])[:: -1 if is_reversed else 1]:
            own, old = (dict(zip(gates, v.reshape(-1, width))) for v in (w @ x[t, n], r @ hidden[n] + b))
            gate = {k: _sigmoid(own[k] + old[k]) for k in gates}
            if "c" in gates:
                cell[n] = gate["f"] * cell[n] + gate["i"] * np.tanh(own["c"] + old["c"])
                hidden[n] = gate["o"] * np.tanh(cell[n])
            elif "z" in gates:
                hidden[n] += (1 - gate["z"]) * (np.tanh(own["n"] + gate["r"] * old["n"]) - hidden[n])
            else:
                hidden[n] = np.tanh(own["h"] + old["h"])
            ys[t, n] = hidden[n]
    arrays = {"x": x, "weight": w, "hidden_weight": r, "hidden_bias": b, "lengths": lengths}
    return arrays, {"gates": gates, "reverse": is_reversed}, [ys, hidden, cell][: 2 + ("c" in gates)]


def attention_scores(rng):
    batch, shared, group, rows, count, depth = rng.integers(1, 4, 6)
    q, k = (
        rng.normal(size=(batch, shared * group, rows, depth)),
        rng.normal(size=(batch, shared, count, depth)),
    )
    scores = np.tanh(q @ k.repeat(group, 1).mT / depth**0.5 / 2) * 2
    mask = rng.random([size if rng.integers(2) else 1 for size in scores.shape[rng.integers(4) :]]) < 0.8
    left, right, offset = rng.integers(0, 3, 3).tolist()
    ahead = np.arange(count) - np.arange(rows)[:, None] - offset
    scores = np.where(mask & (-left <= ahead) & (ahead <= right), scores, -np.inf)
    options = {"softcap": 2.0, "left": left, "right": right, "offset": offset}
    return {"query": q, "key": k, "mask": mask}, options, [scores]


def attention(rng):
    arrays, options, (scores,) = attention_scores(rng)
    v, terms, sink = rng.normal(size=arrays["key"].shape), np.exp(scores), [None, 0.5][rng.integers(2)]
    weights = terms / (terms.sum(-1, keepdims=True) + (np.exp(sink) if sink else 1e-300))
    return (
        arrays | {"value": v},
        options | {"sink": sink},
        [weights @ v.repeat(len(terms[0]) // len(v[0]), 1)],
    )


def rotary_embedding(rng):
    rows, pairs, rest, is_interleaved = rng.integers([1, 1, 0, 0], [4, 4, 3, 2]).tolist()
    x, angles = rng.normal(size=(rows, 2 * pairs + rest)), rng.normal(size=(rows, pairs))
    a, b = np.arange(2 * pairs).reshape(-1, 2).T if is_interleaved else np.arange(2 * pairs).reshape(2, -1)
    y, turned = x.copy(), (x[:, a] + 1j * x[:, b]) * np.exp(1j * angles)
    y[:, a], y[:, b] = turned.real, turned.imag
    return {"x": x, "cos": np.cos(angles), "sin": np.sin(angles)}, {"interleaved": is_interleaved}, [y]


def unique(rng):
    x, axis = rng.integers(0, 2, rng.integers([0, 1], [7, 4])), [None, 0][rng.integers(2)]
    values, first, inverse, counts = np.unique(x, True, True, True, axis)
    return {"x": x}, {"axis": axis}, [values, first, inverse.ravel(), counts]


def repeat(rng):
    x, axis = rng.normal(size=rng.integers(0, 4, 2)), int(rng.integers(2))
    counts = rng.integers(0, 3, x.shape[axis])
    return {"x": x, "counts": counts}, {"axis": axis}, [np.repeat(x, counts, axis)]


def bincount(rng):
    x, length = rng.integers(0, 6, rng.integers(6)), int(rng.integers(5))
    weights = rng.normal(size=x.shape)
    return {"x": x, "weights": weights}, {"length": length}, [np.bincount(x, weights, length)]


def non_max_suppression(rng):
    (batch, classes, count, limit), rows = rng.integers([1, 1, 0, 1], [3, 3, 12, 6]).tolist(), []
    boxes, scores = (
        rng.random((batch, count, 2, 2)).cumsum(2),
        rng.integers(0, 9, (batch, classes, count)) / 8,
    )

    def overlap(a, b):
        shared = np.clip(np.minimum(a[1], b[1]) - np.maximum(a[0], b[0]), 0, None).prod()
        return shared / ((a[1] - a[0]).prod() + (b[1] - b[0]).prod() - shared)

    for n, c in itertools.product(range(batch), range(classes)):
        kept = []
        for i in np.argsort(-scores[n, c], kind="stable"):
            if scores[n, c, i] > 0.25 and all(overlap(boxes[n, i], boxes[n, j]) <= 0.1 for j in kept):
                kept.append(i)
        rows += [(n, c, i) for i in kept[:limit]]
    options = {"iou_threshold": 0.1, "score_threshold": 0.25, "limit": limit}
    return {"boxes": boxes.reshape(batch, count, 4), "scores": scores}, options, [np.reshape(rows, (-1, 3))]


MAKERS = [
    recurrent,
    attention_scores,
    attention,
    rotary_embedding,
    unique,
    repeat,
    bincount,
    non_max_suppression,
]
OPS = {maker.__name__ for maker in MAKERS}


def failures(seeds, target):
    """The cases run as one model. With an odd seed, the first dim of the first operand is symbolic."""
    g, inputs, expected = opc.Graph(), [], {}
    for seed in seeds:
        maker = MAKERS[seed // 2 % len(MAKERS)]
        arrays, options, wanted = maker(np.random.default_rng(seed))
        operands = {}
        for k, (name, array) in enumerate(arrays.items()):
            sizes = [
                f"n{seed}" if seed % 2 and k == axis == 0 else str(n) for axis, n in enumerate(array.shape)
            ]
            operands[name] = g.input(f"{name}{seed}", f"{array.dtype}[{','.join(sizes)}]")
            inputs.append(array)
        results = g.apply(maker.__name__, **operands, **options)
        for k, result in enumerate(results if isinstance(results, tuple) else [results]):
            g.output(name := f"{maker.__name__}_{k}_of_seed_{seed}", result)
            expected[name] = wanted[k]
    for found, (name, wanted) in zip(opc.compile(g.build(), target)(*inputs), expected.items(), strict=True):
        if found.shape != wanted.shape or not np.allclose(found, wanted):
            yield f"# {name} on {target} is {found}, not {wanted}"
