"""Encoders that are fitted at once, and not trained: they make kernel machines and forests members of the ensemble."""

import math
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from autobayes import Choice, FixedEncoder, Hyperparameters, Range

_LEAVES, _ROWS_OF_A_TREE = 512, 6000
_MOST_VOTES = 2**16
"""In a tree: its leaves times the classes."""


class Kernel(FixedEncoder):
    """Random Fourier features of a Gaussian kernel (Rahimi and Recht 2007). No training row is kept.

    A triangle wave stands in for the cosine: it has 98.6% of its power at that frequency, and is far cheaper.
    """

    modalities = ("table",)
    hyperparameters: ClassVar[Hyperparameters] = {
        "frequency": Range(0.25, 2.5, 0.6, log=True),
        "features": Choice(512),
    }
    directions: Tensor
    phases: Tensor

    def __init__(self, shape: tuple[int, ...], n_classes: int, **options: Any) -> None:
        super().__init__(shape, n_classes, **options)
        (inputs,), self.width = shape, self.options["features"]
        turns = self.options["frequency"] / inputs**0.5 / (2 * math.pi)
        self.register_buffer("directions", turns * torch.randn(inputs, self.width))
        self.register_buffer("phases", torch.rand(self.width))

    def forward(self, x: Tensor) -> Tensor:
        turns = torch.addmm(self.phases, x, self.directions)
        return turns.sub_(turns.round()).abs_()


class Forest(FixedEncoder):
    """The votes of extremely randomised trees (Geurts et al. 2006). A leaf is its own child, so rows may overshoot."""

    modalities = ("table",)
    gives_logits, continuous = True, False
    hyperparameters: ClassVar[Hyperparameters] = {"trees": Choice(24), "depth": Choice(14, 8)}
    columns: Tensor
    thresholds: Tensor
    branches: Tensor
    votes: Tensor

    def __init__(self, shape: tuple[int, ...], n_classes: int, **options: Any) -> None:
        super().__init__(shape, n_classes, **options)
        self.width, self.leaves = n_classes, min(_LEAVES, _MOST_VOTES // n_classes)
        nodes = (self.options["trees"], 2 * self.leaves)
        self.register_buffer("columns", torch.zeros(nodes, dtype=torch.int32))
        self.register_buffer("thresholds", torch.zeros(nodes))
        self.register_buffer("branches", torch.zeros(*nodes, 2, dtype=torch.int32))
        self.register_buffer("votes", torch.zeros(*nodes, n_classes, dtype=torch.uint8))

    def fit(self, x: Tensor, y: Tensor, seed: int) -> None:
        from sklearn.tree import ExtraTreeClassifier

        rng = np.random.default_rng(seed)
        for i in range(len(self.votes)):
            rows = rng.permutation(len(y))[:_ROWS_OF_A_TREE]
            limits = {"max_depth": self.options["depth"], "max_leaf_nodes": self.leaves}
            model = ExtraTreeClassifier(random_state=rng.integers(2**31), **limits).fit(
                x.numpy()[rows], y.numpy()[rows]
            )
            tree, nodes = model.tree_, torch.arange(model.tree_.node_count)
            children = torch.tensor(np.stack([tree.children_left, tree.children_right], 1))
            self.branches[i, nodes] = (torch.where(children < 0, nodes[:, None], children) + 2 * self.leaves * i).int()
            self.columns[i, nodes] = torch.tensor(tree.feature).clamp(min=0).int()
            self.thresholds[i, nodes] = torch.tensor(tree.threshold).float()
            self.votes[i, nodes[:, None], model.classes_] = torch.tensor(255 * tree.value[:, 0]).round().byte()

    def forward(self, x: Tensor) -> Tensor:
        trees = len(self.votes)
        nodes = (2 * self.leaves * torch.arange(trees, dtype=torch.int32, device=x.device)).repeat(x.shape[0])
        starts = (x.shape[1] * torch.arange(x.shape[0], dtype=torch.int32, device=x.device))[:, None].expand(-1, trees)
        values, starts = x.flatten(), starts.flatten()
        columns, thresholds, branches = self.columns.flatten(), self.thresholds.flatten(), self.branches.flatten()
        for _ in range(self.options["depth"]):
            is_above = values.index_select(0, columns.index_select(0, nodes) + starts) > thresholds.index_select(
                0, nodes
            )
            nodes = branches.index_select(0, is_above.int().add(nodes, alpha=2))
        votes = self.votes.flatten(0, 1).index_select(0, nodes).unflatten(0, (-1, trees)).float().mean(1)
        return torch.log(votes / 255 + 0.5 / (trees + self.width))
