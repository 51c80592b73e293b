"""Small parts that blocks and plugins share."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from autobayes.tensors.noise import uniform


def side_by_side(tensors: Sequence[Tensor]) -> Tensor:
    return tensors[0] if len(tensors) == 1 else torch.cat(list(tensors), -1)


class Block(nn.Module):
    """A multi-layer perceptron. It drops hidden units when it is given a generator."""

    def __init__(self, inputs: int, hidden: Sequence[int], outputs: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise((inputs, *hidden, outputs)))
        self.dropout = dropout

    def forward(self, x: Tensor, generator: torch.Generator | None = None) -> Tensor:
        *hidden, last = self.layers
        for layer in hidden:
            x = layer(x).relu_()
            if generator is not None and self.dropout:
                x = x * ((uniform(x.shape, generator) >= self.dropout) / (1 - self.dropout))
        out: Tensor = last(x)
        return out
