"""A plain convolutional network for images of any size."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from autobayes import Choice, Encoder, Hyperparameters, Value

_FEATURES = 128


def _layer(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> list[nn.Module]:
    return [
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(True),
    ]


class Conv(Encoder):
    """Strided convolutions halve the image until at most 4 x 4 is left, and a dense layer reads that."""

    priority = 2
    modalities = ("image",)
    convolutional = True
    hyperparameters: ClassVar[Hyperparameters] = {"channels": Choice(32, 16, 48)}
    prefers: ClassVar[Mapping[str, Value]] = {
        "depth": 0,
        "dropout": 0.0,
        "averaging": 0.1,
        "augmentation.affine": True,
    }

    def __init__(self, shape: tuple[int, ...], **options: Any) -> None:
        super().__init__(shape, **options)
        channels, sides = self.options["channels"], shape[1:]
        stride = 1 if max(sides) < 24 else max(2, max(sides) // 32)
        layers = _layer(shape[0], channels, 2 * stride + 1, stride)
        sides = tuple(-(-side // stride) for side in sides)
        while max(sides) > 4:
            wider = 2 * channels if max(sides) > 8 else channels
            layers += _layer(channels, channels) + _layer(channels, wider, stride=2)
            channels, sides = wider, tuple(-(-side // 2) for side in sides)
        dense = nn.Linear(channels * sides[0] * sides[1], _FEATURES, bias=False)
        self.layers = nn.Sequential(*layers, nn.Flatten(), dense, nn.BatchNorm1d(_FEATURES), nn.ReLU(True))
        self.width = _FEATURES

    def forward(self, x: Tensor) -> Tensor:
        features: Tensor = self.layers(x)
        return features

    def decoder(self, inputs: int, hidden: int) -> nn.Module:
        return _Decoder(inputs, self.shape)


class _Decoder(nn.Module):
    """A coarse map of features, and a convolution that paints the 4 x 4 pixels under each of its cells."""

    def __init__(self, inputs: int, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.shape = shape
        self.grid = (-(-shape[1] // 4), -(-shape[2] // 4), 16)
        self.dense = nn.Linear(inputs, torch.Size(self.grid).numel())
        self.paint = nn.Conv2d(16, 16 * shape[0], 3, padding=1)

    def forward(self, z: Tensor) -> Tensor:
        coarse = self.dense(z).relu().unflatten(1, self.grid).permute(0, 3, 1, 2)
        return nn.functional.pixel_shuffle(self.paint(coarse), 4)[..., : self.shape[1], : self.shape[2]]
