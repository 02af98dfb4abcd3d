#!/usr/bin/env python3
"""A training step through `torch.compile`, beside eager PyTorch: `python training.py [BACK_END ...]`.

Each contender trains a copy of the same model for 50 steps, with the optimiser's step compiled too. It must
have eager's losses, and opc may leave nothing to PyTorch. They take turns, 10 steps at a time, so that
all meet the same machine. A time is the median of the steps after each turn's first three.
"""

import copy
import itertools
import statistics
import sys
import time
import warnings
from collections import defaultdict

import torch
from torch import nn


def transformer():
    layer = nn.TransformerEncoderLayer(128, 4, 512, 0.0, "gelu", batch_first=True, norm_first=True)
    body = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
    model = nn.Sequential(nn.Embedding(500, 128), body, nn.Linear(128, 500), nn.Flatten(0, 1))
    optimiser = torch.optim.AdamW(model.parameters(), 1e-3)
    return model, optimiser, torch.randint(500, (8, 64)), torch.randint(500, (8 * 64,))


def cnn():
    def block(inputs, outputs):
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        return convolution, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)

    model = nn.Sequential(*block(3, 16), *block(16, 32), nn.Flatten(), nn.Linear(32 * 8 * 8, 10))
    optimiser = torch.optim.SGD(model.parameters(), 1e-3, 0.9)
    return model, optimiser, torch.randn(32, 3, 32, 32), torch.randint(10, (32,))


def stepper(back_end, model, optimiser, x, labels):
    """A function that takes one step, and gives its loss and its seconds."""
    loss_of, update = lambda: nn.functional.cross_entropy(model(x), labels), optimiser.step
    if back_end != "eager":
        loss_of, update = (torch.compile(function, backend=back_end) for function in (loss_of, update))

    def step():
        start = time.perf_counter()
        optimiser.zero_grad()
        (loss := loss_of()).backward()
        update()
        return loss.item(), time.perf_counter() - start

    return step


def main(back_ends):
    warnings.filterwarnings("error", "opc leaves")
    for make in transformer, cnn:
        torch.manual_seed(0)
        torch.compiler.reset()
        setup = make()
        steppers = {name: stepper(name, *copy.deepcopy(setup)) for name in ("eager", *back_ends)}
        losses, times = defaultdict(list), defaultdict(list)
        for _, (name, step) in itertools.product(range(5), steppers.items()):
            turn = [step() for _ in range(10)]
            losses[name] += [loss for loss, _ in turn]
            times[name] += [seconds for _, seconds in turn[3:]]
        for name in back_ends:
            torch.testing.assert_close(losses[name], losses["eager"], atol=1e-3, rtol=1e-3)
            error = max(abs(a - b) for a, b in zip(losses[name], losses["eager"]))
            ratio = statistics.median(times[name]) / statistics.median(times["eager"])
            print(f"{make.__name__}, {name}: {ratio:.2f} of eager's time, loss error {error:.1e}")


if __name__ == "__main__":
    main(sys.argv[1:] or ["opc", "inductor"])
