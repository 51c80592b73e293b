"""Two reference networks for images."""

import math
from typing import Any, ClassVar

from torch import Tensor, nn

from autobayes import Choice, Hyperparameters

from .conv import ImageEncoder


class LeNet5(ImageEncoder):
    """LeCun et al. 1998, with rectifiers and max pooling. Other sizes than 32 x 32 are padded or pooled to fit."""

    def __init__(self, shape: tuple[int, ...], **options: Any) -> None:
        super().__init__(shape, **options)
        top, side = (max(0, math.ceil((32 - length) / 2)) for length in shape[1:])
        left = [(max(32, length) - 4) // 2 - 4 for length in shape[1:]]
        self.width, window = 84, (left[0] // 5, left[1] // 5)
        self.layers = nn.Sequential(
            nn.Conv2d(shape[0], 6, 5, padding=(top, side)),
            nn.MaxPool2d(2),
            nn.ReLU(),
            nn.Conv2d(6, 16, 5),
            nn.MaxPool2d(window),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(16 * (left[0] // window[0]) * (left[1] // window[1]), 120),
            nn.ReLU(),
            nn.Linear(120, self.width),
            nn.ReLU(),
        )


class ResNet18(ImageEncoder):
    """He et al. 2016. The stem is 3 x 3 up to 64 pixels, and else 7 x 7 and pooled. The original has 64 channels."""

    on_request = True
    hyperparameters: ClassVar[Hyperparameters] = {"channels": Choice(64, 16, 32)}

    def __init__(self, shape: tuple[int, ...], **options: Any) -> None:
        super().__init__(shape, **options)
        channels, large = self.options["channels"], max(shape[1:]) > 64
        stem = [*_normalised(shape[0], channels, *((7, 2) if large else (3, 1))), nn.ReLU()]
        stem += [nn.MaxPool2d(3, 2, 1)] * large
        widths = [channels * 2 ** (block // 2) for block in range(8)]
        blocks = [_BasicBlock(inputs, outputs) for inputs, outputs in zip([channels, *widths], widths, strict=False)]
        self.width = widths[-1]
        self.layers = nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten())


def _normalised(inputs: int, outputs: int, size: int, stride: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)]


class _BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.stride = outputs // inputs
        first = _normalised(inputs, outputs, 3, self.stride)
        self.branch = nn.Sequential(*first, nn.ReLU(inplace=True), *_normalised(outputs, outputs, 3, 1))
        self.shortcut = nn.Sequential(*(_normalised(inputs, outputs, 1, 1) if inputs != outputs else []))
        self.rectifier = nn.ReLU(inplace=True)

    def forward(self, x: Tensor) -> Tensor:
        # On AVX2, oneDNN crashes in the gradient of a strided 1 x 1 convolution, so the stride is taken first.
        output: Tensor = self.rectifier(self.branch(x) + self.shortcut(x[..., :: self.stride, :: self.stride]))
        return output
