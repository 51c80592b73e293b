"""Convolutional networks for (channels, time) signals. Time is the width of a one-row image, to run channels last."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from autobayes import Choice, Encoder, Hyperparameters, Value

_DECODER_CHANNELS = 16
_DECODER_POINTS = 32


def _over_time(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> nn.Module:
    return nn.Conv2d(inputs, outputs, (1, size), (1, stride), (0, size // 2), groups=groups, bias=False)


class _SignalEncoder(Encoder):
    modalities = ("signal",)
    convolutional = True
    prefers: ClassVar[Mapping[str, Value]] = {
        "depth": 0,
        "averaging": 0.1,
        "smoothing": 0.1,
        "augmentation.shift": True,
        "augmentation.gain": True,
    }
    layers: nn.Module

    def forward(self, x: Tensor) -> Tensor:
        features: Tensor = self.layers(x[:, :, None])
        return features

    def decoder(self, inputs: int, hidden: int) -> nn.Module:
        """A coarse course in time, mixed into channels and stretched to full length."""
        channels, length = self.shape
        points = min(length, _DECODER_POINTS)
        return nn.Sequential(
            nn.Linear(inputs, _DECODER_CHANNELS * points),
            nn.ReLU(),
            nn.Unflatten(1, (_DECODER_CHANNELS, points)),
            nn.Conv1d(_DECODER_CHANNELS, channels, 3, padding=1),
            nn.Upsample(length, mode="linear"),
        )


class Conv1D(_SignalEncoder):
    """Strided convolutions until a few steps of time are left, and their mean."""

    hyperparameters: ClassVar[Hyperparameters] = {"channels": Choice(32, 64)}

    def __init__(self, shape: tuple[int, ...], **options: Any) -> None:
        super().__init__(shape, **options)
        (inputs, length), channels = shape, self.options["channels"]
        layers: list[nn.Module] = []
        while length > 16 or len(layers) < 6:
            stride = 4 if length > 256 else 2
            outputs = 2 * channels if layers else channels
            layers += [_over_time(inputs, outputs, 5, stride), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
            inputs, length = outputs, -(-length // stride)
        self.layers = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.width = inputs


class EEGNet(_SignalEncoder):
    """EEGNet (Lawhern et al. 2018): spatial and temporal filters, then a separable convolution.

    Both of the first filters are linear, so the spatial one goes first here, which is many times cheaper.
    """

    hyperparameters: ClassVar[Hyperparameters] = {"filters": Choice(16, 32)}

    def __init__(self, shape: tuple[int, ...], **options: Any) -> None:
        super().__init__(shape, **options)
        (channels, length), filters = shape, self.options["filters"]
        points = min(16, max(1, length // 16))
        self.layers = nn.Sequential(
            _over_time(channels, filters, 1),
            _over_time(filters, filters, min(33, length // 4 | 1), groups=filters),
            nn.BatchNorm2d(filters),
            nn.ELU(),
            nn.AvgPool2d((1, min(4, length))),
            _over_time(filters, filters, 9, groups=filters),
            _over_time(filters, filters, 1),
            nn.BatchNorm2d(filters),
            nn.ELU(),
            nn.AdaptiveAvgPool2d((1, points)),
            nn.Flatten(),
        )
        self.width = filters * points

    def forward(self, x: Tensor) -> Tensor:
        # oneDNN never returns from compiling a long depthwise filter in bfloat16.
        with torch.autocast(x.device.type, enabled=False):
            return super().forward(x.float())
