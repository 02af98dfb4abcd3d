"""Three more models for `models.py --zoo`, which were chosen before any tuning."""

import zoo
from zoo import FLOAT, calibrated, exported, noise, untrained


def convnext():
    feeds = {"image": noise(1, 3, 224, 224)}
    return exported("convnext", lambda: untrained("ConvNext", 224), feeds), {"224": feeds}, FLOAT


def mobilenet_v2_int8():
    path, cases, _ = zoo.mobilenet_v2()
    return calibrated("mobilenet_v2_int8", path, cases["224"]), cases, 0.6


def unet():
    def make():
        import torch
        from torch import nn

        def twice(inputs, width):
            return nn.Sequential(
                *(x for n in (inputs, width) for x in (nn.Conv2d(n, width, 3, padding=1), nn.ReLU()))
            )

        class Level(nn.Module):
            """It goes up by a transposed convolution, or at the lowest level by resizing."""

            def __init__(self, inputs, width):
                super().__init__()
                self.down, self.merge = twice(inputs, width), twice(2 * width, width)
                if width < 128:
                    inner = Level(width, 2 * width), nn.ConvTranspose2d(2 * width, width, 2, 2)
                else:
                    inner = twice(width, width), nn.Upsample(scale_factor=2, mode="bilinear")
                self.inner = nn.Sequential(nn.MaxPool2d(2), *inner)

            def forward(self, x):
                x = self.down(x)
                return self.merge(torch.cat([x, self.inner(x)], 1))

        return nn.Sequential(Level(3, 32), nn.Conv2d(32, 4, 1))

    feeds = {"image": noise(1, 3, 192, 192)}
    return exported("unet", make, feeds), {"192": feeds}, FLOAT


MODELS = {entry.__name__: entry for entry in (convnext, mobilenet_v2_int8, unet)}
