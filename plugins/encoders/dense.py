"""No encoder at all: the blocks' own dense layers read the measurement."""

import math
from typing import Any

from torch import Tensor

from autobayes import Encoder


class Dense(Encoder):
    priority = 1

    def __init__(self, shape: tuple[int, ...], **options: Any) -> None:
        super().__init__(shape, **options)
        self.width = math.prod(shape)

    def forward(self, x: Tensor) -> Tensor:
        return x.flatten(1)
