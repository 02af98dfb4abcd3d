"""Trains a small network to tell three interleaved spirals apart.

python examples/train.py
"""

import numpy as np

import opc
import opc.array_api as xp

CLASSES, HIDDEN = 3, 32


def spirals(count, rng):
    labels = np.arange(count) % CLASSES
    radius = rng.uniform(0.1, 1, count)
    angle = 2 * np.pi * labels / CLASSES + 4 * radius + rng.normal(0, 0.15, count)
    points = radius[:, None] * np.stack([np.cos(angle), np.sin(angle)], axis=1)
    return points.astype(np.float32), labels


def initial_weights(rng):
    def dense(inputs, outputs):
        matrix = rng.normal(0, inputs**-0.5, (inputs, outputs))
        return {"matrix": matrix.astype(np.float32), "bias": np.zeros(outputs, np.float32)}

    return [dense(2, HIDDEN), dense(HIDDEN, HIDDEN), dense(HIDDEN, CLASSES)]


def logits(weights, x):
    for layer in weights[:-1]:
        x = xp.tanh(x @ layer["matrix"] + layer["bias"])
    return x @ weights[-1]["matrix"] + weights[-1]["bias"]


def loss(weights, x, labels):
    is_label = labels[:, None] == xp.arange(CLASSES)
    return -xp.sum(xp.where(is_label, xp.log_softmax(logits(weights, x)), 0)) / x.shape[0]


def train(steps=500, rate=0.5):
    """Gradient descent. Gives the loss before each step."""
    rng = np.random.default_rng(0)
    (x, labels), weights = spirals(300, rng), initial_weights(rng)
    loss_and_gradients = opc.jit(opc.value_and_grad(loss))
    losses = []
    for _ in range(steps):
        value, gradients = loss_and_gradients(weights, x, labels)
        losses.append(float(value))
        for layer, gradient in zip(weights, gradients):
            for name in layer:
                layer[name] -= rate * gradient[name]
    return losses


if __name__ == "__main__":
    for step, value in list(enumerate(train()))[::50]:
        print(f"step {step:3}  loss {value:.4f}")
