"""Forests and boosted trees, as members of the ensemble. scikit-learn grows them, and torch runs them."""

from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from autobayes import Choice, FixedEncoder, Hyperparameters, Range

_LEAVES, _ROWS_OF_A_TREE = 512, 6000
_MOST_VOTES = 2**16
"""In a tree: its leaves times the classes."""
_BOOSTED_LEAVES, _BOOSTED_ROWS, _BOOSTED_COLUMNS, _COLUMNS_OF_A_SPLIT = 24, 1500, 64, 12
_MOST_GRADIENTS = 2**18
"""Rows times classes."""
_SKETCH = 8
_PRIOR_CURVATURE = 2.0


class _Trees(FixedEncoder):
    """A leaf is its own child, so every row can take `depth` steps down every tree."""

    modalities = ("table",)
    gives_logits, continuous = True, False
    columns: Tensor
    thresholds: Tensor
    branches: Tensor
    votes: Tensor

    def __init__(self, shape: tuple[int, ...], n_classes: int, leaves: int, votes: torch.dtype, **options: Any) -> None:
        super().__init__(shape, n_classes, **options)
        self.width, self.leaves = n_classes, leaves
        nodes = (self.options["trees"], 2 * leaves)
        self.register_buffer("columns", torch.zeros(nodes, dtype=torch.int32))
        self.register_buffer("thresholds", torch.zeros(nodes))
        self.register_buffer("branches", torch.zeros(*nodes, 2, dtype=torch.int32))
        self.register_buffer("votes", torch.zeros(*nodes, n_classes, dtype=votes))

    def _keep_splits(self, i: int, tree: Any, columns: NDArray[np.int64]) -> None:
        """`columns` are those that the tree was given."""
        n, children = tree.node_count, np.stack([tree.children_left, tree.children_right], 1)
        self.branches.numpy()[i, :n] = np.where(children < 0, np.arange(n)[:, None], children) + 2 * self.leaves * i
        self.columns.numpy()[i, :n] = columns[tree.feature.clip(0)]
        self.thresholds.numpy()[i, :n] = tree.threshold

    def _votes_for(self, x: Tensor) -> Tensor:
        """(rows, trees, classes)."""
        trees = len(self.votes)
        nodes = (2 * self.leaves * torch.arange(trees, dtype=torch.int32, device=x.device)).repeat(x.shape[0])
        starts = (x.shape[1] * torch.arange(x.shape[0], dtype=torch.int32, device=x.device))[:, None].expand(-1, trees)
        flat, starts = x.flatten(), starts.flatten()
        columns, thresholds, branches = self.columns.flatten(), self.thresholds.flatten(), self.branches.flatten()
        for _ in range(self.options["depth"]):
            values = flat.index_select(0, columns.index_select(0, nodes) + starts)
            nodes = branches.index_select(0, (values > thresholds.index_select(0, nodes)).int().add(nodes, alpha=2))
        return torch.unflatten(self.votes.flatten(0, 1).index_select(0, nodes), 0, (-1, trees))


class Forest(_Trees):
    """The votes of extremely randomised trees (Geurts et al. 2006)."""

    hyperparameters: ClassVar[Hyperparameters] = {"trees": Choice(24), "depth": Choice(14, 8)}

    def __init__(self, shape: tuple[int, ...], n_classes: int, **options: Any) -> None:
        super().__init__(shape, n_classes, min(_LEAVES, _MOST_VOTES // n_classes), torch.uint8, **options)

    def fit(self, x: Tensor, y: Tensor, seed: int) -> None:
        from sklearn.tree import ExtraTreeClassifier

        rng, limits = np.random.default_rng(seed), {"max_depth": self.options["depth"], "max_leaf_nodes": self.leaves}
        for i, votes in enumerate(self.votes.numpy()):
            rows = rng.permutation(len(y))[:_ROWS_OF_A_TREE]
            model = ExtraTreeClassifier(random_state=rng.integers(2**31), **limits)
            tree = model.fit(x.numpy()[rows], y.numpy()[rows]).tree_
            self._keep_splits(i, tree, np.arange(x.shape[1]))
            votes[: tree.node_count, model.classes_] = (255 * tree.value[:, 0]).round()

    def forward(self, x: Tensor) -> Tensor:
        return torch.log(self._votes_for(x).float().mean(1) / 255 + 0.5 / (len(self.votes) + self.width))


class Boosting(_Trees):
    """Gradient boosting (Friedman 2001), in which one tree serves all the classes.

    Among many classes, a tree's splits follow a random sketch of the gradient (Iosipoi and Vakhrushev 2022).
    """

    hyperparameters: ClassVar[Hyperparameters] = {
        "trees": Choice(40, 120),
        "depth": Choice(6, 3),
        "rate": Range(0.05, 0.6, 0.25, log=True),
    }

    def __init__(self, shape: tuple[int, ...], n_classes: int, **options: Any) -> None:
        super().__init__(shape, n_classes, _BOOSTED_LEAVES, torch.float32, **options)

    def fit(self, x: Tensor, y: Tensor, seed: int) -> None:
        from sklearn.tree import DecisionTreeRegressor

        rng, classes = np.random.default_rng(seed), self.n_classes
        most = max(4 * _BOOSTED_ROWS, _MOST_GRADIENTS // classes)
        table, truth = x[:most].numpy(), torch.nn.functional.one_hot(y[:most], classes).float()
        prior = (truth.sum(0) + 0.5).log()
        logits = prior.repeat(len(truth), 1)
        limits = {"max_depth": self.options["depth"], "max_leaf_nodes": self.leaves, "min_samples_leaf": 3}
        for i, votes in enumerate(self.votes):
            p = logits.softmax(1)
            gradient = truth - p
            rows = rng.permutation(len(table))[: min(_BOOSTED_ROWS, 1 + len(table) * 2 // 3)]
            columns = rng.permutation(x.shape[1])[:_BOOSTED_COLUMNS]
            seen, target = table.take(columns, 1), gradient[rows]
            if classes > _SKETCH:
                target = target @ target.new_tensor(rng.standard_normal((classes, _SKETCH)))
            per_split = min(_COLUMNS_OF_A_SPLIT, len(columns))
            model = DecisionTreeRegressor(max_features=per_split, random_state=rng.integers(2**31), **limits)
            self._keep_splits(i, model.fit(seen[rows], target.numpy()).tree_, columns)
            leaves = torch.from_numpy(model.tree_.apply(seen))
            curvature = torch.full_like(votes, _PRIOR_CURVATURE).index_add_(0, leaves, p * (1 - p))
            votes.index_add_(0, leaves, gradient).div_(curvature).clamp_(-3, 3).mul_(self.options["rate"])
            logits += votes.index_select(0, leaves)
        self.votes[0] += prior

    def forward(self, x: Tensor) -> Tensor:
        return self._votes_for(x).sum(1)
