"""Convolutional networks for (channels, time) signals. Time is the width of a one-row image, to run channels last."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from autobayes import Choice, Encoder, Hyperparameters, Value

from ..matrices import mean_of_stretches

_DECODER_CHANNELS = 16
_DECODER_POINTS = 32
_FINEST_STEPS, _BLOCKS = 80, 3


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


class MultiScale(_SignalEncoder):
    """Residual blocks that each look at three scales of time, after InceptionTime (Ismail Fawaz et al. 2020).

    The features are the last block's mean over time, and where in time that mean lies.
    """

    hyperparameters: ClassVar[Hyperparameters] = {"channels": Choice(48, 24, 96)}
    prefers: ClassVar[Mapping[str, Value]] = {**_SignalEncoder.prefers, "optimizer": "muon", "length": 0.5}

    def __init__(self, shape: tuple[int, ...], **options: Any) -> None:
        super().__init__(shape, **options)
        (inputs, length), channels = shape, self.options["channels"] // 3 * 3
        layers: list[nn.Module] = []
        while length > _FINEST_STEPS or not layers:
            stride = 4 if length > 4 * _FINEST_STEPS else 2
            layers += [
                _over_time(inputs, channels, 2 * stride + 3, stride),
                nn.BatchNorm2d(channels),
                nn.ReLU(inplace=True),
            ]
            inputs, length = channels, -(-length // stride)
        for _ in range(_BLOCKS):
            layers += [_Scales(channels), *[nn.MaxPool2d((1, 2), ceil_mode=True)] * (length > 8)]
            length = -(-length // 2) if length > 8 else length
        self.layers, self.width = nn.Sequential(*layers), 2 * channels

    def forward(self, x: Tensor) -> Tensor:
        courses = super().forward(x)[:, :, 0]
        times = torch.linspace(-1, 1, courses.shape[-1], device=x.device)
        return torch.cat([courses.mean(-1), (courses * times).mean(-1)], 1)


class _Scales(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.narrow = _over_time(channels, channels // 3, 1)
        self.scales = nn.ModuleList(_over_time(channels // 3, channels // 3, size) for size in (3, 7, 15))
        self.norm = nn.BatchNorm2d(channels)

    def forward(self, x: Tensor) -> Tensor:
        narrow = self.narrow(x)
        output: Tensor = x + self.norm(torch.cat([scale(narrow) for scale in self.scales], 1))
        return output.relu()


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
            _MeanOfStretches(points),
            nn.Flatten(),
        )
        self.width = filters * points

    def forward(self, x: Tensor) -> Tensor:
        # oneDNN never returns from compiling a long depthwise filter in bfloat16.
        with torch.autocast(x.device.type, enabled=False):
            return super().forward(x.float())


class _MeanOfStretches(nn.Module):
    def __init__(self, points: int) -> None:
        super().__init__()
        self.points = points

    def forward(self, x: Tensor) -> Tensor:
        return mean_of_stretches(x, self.points)
