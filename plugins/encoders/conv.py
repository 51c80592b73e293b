"""A plain convolutional network for images of any size."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

from torch import Tensor, nn

from autobayes import Choice, Encoder, Hyperparameters, Value

_FEATURES = 128
_MOST_CHANNELS = 256


def _layer(inputs: int, outputs: int, *, pool: bool, stride: int = 1) -> list[nn.Module]:
    """Pooling comes before normalising, which leaves a quarter of the pixels to normalise."""
    convolution = nn.Conv2d(inputs, outputs, 2 * stride + 1, stride, stride, bias=False)
    pooling = [nn.MaxPool2d(2, ceil_mode=True)] if pool else []
    return [convolution, *pooling, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


class ImageEncoder(Encoder):
    modalities = ("image",)
    convolutional = True
    prefers: ClassVar[Mapping[str, Value]] = {
        "depth": 0,
        "dropout": 0.0,
        "averaging": 0.1,
        "smoothing": 0.1,
        "optimizer": "muon",
        "augmentation.mirror": True,
    }
    layers: nn.Module

    @classmethod
    def preferences(cls, shape: tuple[int, ...]) -> Mapping[str, Value]:
        """Colour usually means photographs, whose fine texture a warp would blur."""
        return {**cls.prefers, "augmentation.crop" if shape[0] >= 3 else "augmentation.affine": True}

    def forward(self, x: Tensor) -> Tensor:
        features: Tensor = self.layers(x)
        return features

    def decoder(self, inputs: int, hidden: int) -> nn.Module:
        return _Decoder(inputs, self.shape)


class Conv(ImageEncoder):
    """Convolutions and pooling halve the image until at most 4 x 4 is left, and a dense layer reads that.

    `residual` adds a residual convolution at each size, and takes the mean in place of the dense layer.
    """

    priority = 2
    hyperparameters: ClassVar[Hyperparameters] = {"channels": Choice(16, 24, 32), "residual": Choice(False, True)}
    larger = (
        (1.4, {"residual": True}),
        (2.3, {"residual": True, "channels": 24}),
        (3.2, {"residual": True, "channels": 32}),
        (6.5, {"residual": True, "channels": 48}),
        (11, {"residual": True, "channels": 64}),
    )

    def __init__(self, shape: tuple[int, ...], **options: Any) -> None:
        super().__init__(shape, **options)
        layers: list[nn.Module] = []
        inputs, sides, channels = shape[0], shape[1:], self.options["channels"]
        stride = max(1, max(sides) // 64)
        while max(sides) > 8:
            layers += _layer(inputs, channels, pool=True, stride=stride)
            layers += [_Residual(*_layer(channels, channels, pool=False))] if self.options["residual"] else []
            sides = tuple(-(-side // (2 * stride)) for side in sides)
            inputs, channels, stride = channels, min(2 * channels, _MOST_CHANNELS), 1
        layers += _layer(inputs, channels, pool=False) + _layer(channels, channels, pool=True)
        if self.options["residual"]:
            layers += [_Residual(*_layer(channels, channels, pool=False)), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
        else:
            dense = nn.Linear(channels * math.prod(-(-side // 2) for side in sides), _FEATURES, bias=False)
            layers += [nn.Flatten(), dense, nn.BatchNorm1d(_FEATURES), nn.ReLU(inplace=True)]
        self.layers, self.width = nn.Sequential(*layers), channels if self.options["residual"] else _FEATURES


class _Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = x + super().forward(x)  # type: ignore[no-untyped-call]
        return output


class _Decoder(nn.Module):
    """A coarse map of features, and a convolution that paints the 4 x 4 pixels under each of its cells."""

    def __init__(self, inputs: int, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.shape = shape
        self.grid = (-(-shape[1] // 4), -(-shape[2] // 4), 16)
        self.dense = nn.Linear(inputs, math.prod(self.grid))
        self.paint = nn.Conv2d(16, 16 * shape[0], 3, padding=1)

    def forward(self, z: Tensor) -> Tensor:
        coarse = self.dense(z).relu().unflatten(1, self.grid).permute(0, 3, 1, 2)
        return nn.functional.pixel_shuffle(self.paint(coarse), 4)[..., : self.shape[1], : self.shape[2]]
