"""Forests and boosted trees. scikit-learn and XGBoost grow them, and torch runs them."""

import json
from abc import abstractmethod
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from autobayes import (
    Batch,
    Choice,
    Fitting,
    Head,
    Learner,
    Member,
    ParametricMember,
    Range,
    Settings,
    State,
    Task,
    part,
    prefixed,
    searched,
)

_LEAVES, _ROWS_OF_A_TREE = 512, 6000
_CELLS_OF_A_DESCENT = 64
_MOST_VOTES = 2**16
"""In a tree: its leaves times the columns of a vote."""
_FEWEST_BOOSTED_ROWS, _MOST_GRADIENTS = 6000, 2**17
"""The second is rows times the columns of a vote."""
_BINS, _COLUMNS_OF_A_TREE = 64, 32
_BELOW_A_CUT = 1e-4
"""XGBoost cuts at values that occur, where rounding would decide a row's side. This is in standard deviations."""


class _Grove:
    """Trees as arrays. A leaf is its own child, so every row can take the same number of steps down every tree."""

    def __init__(self, state: State) -> None:
        self.state, self.votes = state, state["votes"]

    @classmethod
    def blank(cls, trees: int, leaves: int, width: int, dtype: torch.dtype) -> "_Grove":
        nodes = (trees, 2 * leaves)
        splits = {"columns": torch.zeros(nodes, dtype=torch.int32), "thresholds": torch.zeros(nodes)}
        branches, votes = torch.zeros(*nodes, 2, dtype=torch.int32), torch.zeros(*nodes, width, dtype=dtype)
        return cls(splits | {"branches": branches, "votes": votes})

    def keep_splits(self, i: int, left: ArrayLike, right: ArrayLike, columns: ArrayLike, thresholds: ArrayLike) -> None:
        """A leaf has no left child. A row goes right if it is above the threshold."""
        children = np.column_stack([left, right])
        branches = np.where(children[:, :1] < 0, np.arange(len(children))[:, None], children) + self.votes.shape[1] * i
        for name, values in (("branches", branches), ("columns", np.maximum(columns, 0)), ("thresholds", thresholds)):
            self.state[name].numpy()[i, : len(children)] = values

    def votes_for(self, x: Tensor, depth: int) -> Tensor:
        """(rows, trees, columns of a vote)."""
        (trees, size), count = self.votes.shape[:2], x.shape[0]
        # All the rows go down one tree before the next, whose arrays then stay in the processor's cache.
        nodes = (size * torch.arange(trees, dtype=torch.int32))[:, None].expand(-1, count).flatten()
        rows, flat = torch.arange(count, dtype=torch.int32).repeat(trees), x.T.flatten()
        columns, thresholds, branches = (self.state[name].flatten() for name in ("columns", "thresholds", "branches"))
        starts = columns * count
        for _ in range(depth):
            values = flat.index_select(0, starts.index_select(0, nodes).add_(rows))
            nodes = branches.index_select(0, values.gt_(thresholds.index_select(0, nodes)).int().add_(nodes, alpha=2))
        votes = self.votes.flatten(0, 1).index_select(0, nodes).float()
        return torch.unflatten(votes, 0, (trees, -1)).transpose(0, 1)


class _TreeMember(ParametricMember):
    def __init__(self, state: State, learner: "_Trees") -> None:
        super().__init__(state, learner.task.head)
        self.learner, self.groves = learner, [_Grove(part(state, i)) for i in range(len(learner.shapes.parts) or 1)]

    def parameters(self, x: Tensor) -> Tensor:
        each = [
            self.learner.combined(grove.votes_for(own, self.learner.settings.depth), self.head)
            for grove, own in zip(self.groves, self.learner.measurements(x), strict=True)
        ]
        return torch.stack(each).mean(0) if each[1:] else each[0]


class _Trees(Learner):
    """Each measurement node gets trees of its own, and their answers are averaged."""

    @classmethod
    def reads(cls, modality: str, *, has_front_ends: bool) -> bool:
        """Rounding in a front end could change which side of a threshold a row falls."""
        return modality == "table"

    @abstractmethod
    def grow(self, x: Tensor, labels: Tensor, rng: np.random.Generator) -> _Grove: ...

    @abstractmethod
    def combined(self, votes: Tensor, head: Head) -> Tensor:
        """The parameters of the label's node, from each row's votes."""

    @property
    def width(self) -> int:
        return max(super().width, self.task.size, _CELLS_OF_A_DESCENT)

    def measurements(self, x: Tensor) -> list[Tensor]:
        return [x[:, list(places)] for places in self.shapes.parts] or [x]

    def fit(self, rows: Batch, fitting: Fitting) -> Member:
        groves = (self.grow(x, rows.label, np.random.default_rng(fitting.seed)) for x in self.measurements(rows.x))
        return self.load({name: t for i, grove in enumerate(groves) for name, t in prefixed(i, grove.state).items()})

    def load(self, state: State) -> Member:
        return _TreeMember(state, self)


class ForestSettings(Settings, frozen=True):
    trees: int = searched(Choice(24))
    depth: int = searched(Choice(14, 8))
    every_column: bool = searched(Choice(False, True))
    """Whether a split chooses among all the columns, or among the root of their number."""


class Forest(_Trees):
    """Extremely randomised trees (Geurts et al. 2006), each voting for its leaf's mean embedding of the label."""

    settings_type = ForestSettings
    settings: ForestSettings

    @classmethod
    def serves(cls, task: type[Task]) -> bool:
        return task.head_type.parameters_for is not Head.parameters_for

    def grow(self, x: Tensor, labels: Tensor, rng: np.random.Generator) -> _Grove:
        from sklearn.tree import ExtraTreeRegressor

        settings, head = self.settings, self.task.head
        leaves = min(_LEAVES, _MOST_VOTES // head.node.width)
        grove = _Grove.blank(settings.trees, leaves, head.node.width, torch.float16)
        limits = {
            "max_depth": settings.depth,
            "max_leaf_nodes": leaves,
            "max_features": None if settings.every_column else "sqrt",
        }
        for i, votes in enumerate(grove.votes.numpy()):
            rows = rng.permutation(len(x))[:_ROWS_OF_A_TREE]
            model = ExtraTreeRegressor(random_state=rng.integers(2**31), **limits)
            tree = model.fit(x.numpy()[rows], head.embed(labels[rows]).numpy()).tree_
            grove.keep_splits(i, tree.children_left, tree.children_right, tree.feature, tree.threshold)
            votes[: tree.node_count] = tree.value[..., 0]
        return grove

    def combined(self, votes: Tensor, head: Head) -> Tensor:
        return head.parameters_for(votes.mean(1), self.settings.trees)


class BoostingSettings(Settings, frozen=True):
    trees: int = searched(Choice(40, 120))
    depth: int = searched(Choice(6, 3))
    rate: float = searched(Range(0.05, 0.6, 0.25, log=True))
    leaves: int = searched(Choice(24))


class Boosting(_Trees):
    """XGBoost (Chen and Guestrin 2016), in which one tree serves all the parameters of the label's node."""

    settings_type = BoostingSettings
    settings: BoostingSettings

    def grow(self, x: Tensor, labels: Tensor, rng: np.random.Generator) -> _Grove:
        settings, head = self.settings, self.task.head
        width = head.node.n_parameters
        most = max(_FEWEST_BOOSTED_ROWS, _MOST_GRADIENTS // width)
        start, grove = head.constant(labels[:most]), _Grove.blank(settings.trees, settings.leaves, width, torch.float32)
        booster = self.booster(x[:most], labels[:most], start, int(rng.integers(2**31)))
        for i, tree in enumerate(json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]):
            left, right, cuts = (
                np.array(tree[name]) for name in ("left_children", "right_children", "split_conditions")
            )
            grove.keep_splits(i, left, right, tree["split_indices"], cuts - _BELOW_A_CUT)
            # A leaf's right child is its place among the leaves. A single vote is in the place of its threshold.
            votes = (
                np.reshape(tree["leaf_weights"], (-1, width))[right[left < 0]] if width > 1 else cuts[left < 0, None]
            )
            grove.votes.numpy()[i, np.flatnonzero(left < 0)] = votes
        grove.votes[0] += start
        return grove

    def booster(self, x: Tensor, labels: Tensor, start: Tensor, seed: int) -> Any:
        import xgboost

        def newton(margins: NDArray[np.float32], _: object) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
            descent, curvature = self.task.head.newton(torch.tensor(margins).view(len(x), -1) + start, labels)
            return -descent.numpy(), curvature.numpy()

        settings, threads = self.settings, torch.get_num_threads()
        options = {
            "multi_strategy": "multi_output_tree",
            "num_target": len(start),
            "base_score": 0.0,
            "grow_policy": "lossguide",
            "max_depth": settings.depth,
            "max_leaves": settings.leaves,
            "max_bin": _BINS,
            "learning_rate": settings.rate,
            "lambda": 2.0,
            "min_child_weight": 1 / len(start),
            "max_delta_step": 3.0,
            "subsample": 0.7,
            "colsample_bytree": min(1.0, _COLUMNS_OF_A_TREE / x.shape[1]),
            "colsample_bynode": 0.6,
            "seed": seed,
            "nthread": threads,
            "disable_default_eval_metric": True,
        }
        return xgboost.train(options, xgboost.DMatrix(x.numpy(), nthread=threads), settings.trees, obj=newton)

    def combined(self, votes: Tensor, head: Head) -> Tensor:
        return votes.sum(1)
