"""Fit the gate to the episodes: as much gain as there is, with no scenario left worse than row-wise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.special import stdtrit
from torch import Tensor

from autobayes.data.splits import Indices
from autobayes.groups.gate import FEW_LABELLED, REGIMES, TERMS, UNLABELLED, Gate, SupportFacts
from autobayes.search.groups.comparing import sure_gain
from autobayes.search.groups.playing import Played
from autobayes.search.groups.pool import Pool
from autobayes.tasks.objective import Objective
from autobayes.tensors.moments import means_by
from autobayes.training.adam import AdamSteps

_ADMISSION = 0.95
"""The confidence that a graph helps in some ordinary scenario without labels."""
_WORTH_THE_RISK = 0.1
"""The share of the row-wise error that some such graph must remove."""
_GROUPS_TO_VOUCH = 5
"""Fewer cannot show that a handful of labelled rows is safe."""
_SAFETY = 0.85
"""The confidence that the mixture does harm in no scenario that can mislead."""
_TOLERATED = 0.03
"""Harm, as a share of the row-wise error."""
_HARM, _DECAY = 3.0, 1.2e-3
_SKEW_RIDGE, _GROUP_RIDGE = 3.0, 10.0
_HEAD_START, _STEPS, _RATE = 2.0, 100, 0.3
_ERROR_FLOOR = 0.04
"""Of the error of guessing, so that a few rows do not loom large where hardly any are wrong."""


@dataclass(frozen=True)
class Results:
    """Of all the episodes. Errors and squared errors are in units of the row-wise ones."""

    played: Sequence[Played]
    pool: Pool
    objective: Objective

    @cached_property
    def errors(self) -> Tensor:
        """(episodes, graphs), by the search's metric."""
        y, error = self.pool.y, self.objective.error
        errors = torch.tensor(
            [[error(y[e.scored], p) for p in e.answers.numpy()] for e in self.played], dtype=torch.float32
        )
        return errors / (errors[:, 0].mean() + _ERROR_FLOOR * error(y, self.objective.task.guess(y)) + 1e-12)

    @cached_property
    def squares(self) -> Tensor:
        """(episodes, graphs, graphs): a mixture's squared error is this quadratic form of its weights."""
        expected, labels = self.objective.task.head.expected, self.pool.embedded
        gaps = ((expected(e.answers) - labels[e.scored]).flatten(1) / len(e.scored) ** 0.5 for e in self.played)
        squares = torch.stack([gap @ gap.T for gap in gaps])
        return squares / (squares[:, 0, 0].mean() + _ERROR_FLOOR * labels.var(0).sum() + 1e-12)

    @cached_property
    def facts(self) -> SupportFacts:
        return SupportFacts(*map(torch.cat, zip(*(e.facts for e in self.played), strict=True)))

    @cached_property
    def first_rows(self) -> Indices:
        return np.array([e.scored[0] for e in self.played])

    @cached_property
    def unit(self) -> Indices:
        return self.pool.unit[self.first_rows]

    @cached_property
    def block(self) -> Indices:
        return self.pool.block[self.first_rows]

    @cached_property
    def scenarios(self) -> dict[str, Indices]:
        """The episodes of each."""
        names = np.array([e.scenario.name for e in self.played])
        return {str(name): np.flatnonzero(names == name) for name in dict.fromkeys(names)}

    def losses(self, weights: Tensor) -> Tensor:
        """(mixtures, episodes), from (mixtures, episodes, graphs) weights."""
        squares = torch.einsum("meg,egh->meh", weights, self.squares)
        return ((self.errors + squares) * weights).sum(2) / 2

    @cached_property
    def halfway(self) -> Tensor:
        """(episodes, graphs): the loss of each graph in equal parts with the row-wise answer, which curbs its pride."""
        identity = torch.eye(self.errors.shape[1])
        return self.losses(((identity + identity[0]) / 2)[:, None].expand(-1, len(self.played), -1)).T


def fit_gates(results: Results, usual: Tensor, n_blocks: int) -> list[Gate]:
    """One without each block, and last one with them all."""
    seen = torch.from_numpy(np.arange(n_blocks + 1)[:, None] != results.block)
    skews, offsets = ([fit(results, own) for own in seen] for fit in (_skew_weights, _offsets))
    terms = torch.stack([results.facts.terms(skew) for skew in skews])
    barred = torch.stack([own[results.facts.regime] for own in offsets])
    slopes = torch.zeros(len(seen), TERMS, results.errors.shape[1])
    if barred[..., 1:].isfinite().any():
        _descend(results, seen, slopes, lambda: (terms @ slopes + barred).softmax(2))
    return [
        Gate(usual=usual, skew=k, slopes=s, offsets=o) for k, s, o in zip(skews, slopes.detach(), offsets, strict=True)
    ]


def _skew_weights(results: Results, seen: Tensor) -> Tensor:
    """Ridge regression of the true skew on its signs. One in which groups differ anyway is trusted less."""
    signs = results.facts.signs[seen].double()
    skew = torch.tensor([e.skew for e in results.played], dtype=torch.float64)[seen]
    means = means_by(signs, torch.from_numpy(results.unit)[seen])[0]
    within, between = ((values - values.mean(0)).square().mean(0).nan_to_num() for values in (signs, means))
    penalty = _SKEW_RIDGE * within + _GROUP_RIDGE * between * len(signs) / max(len(means), 1) + 1e-3
    return ((signs.T @ signs + penalty.diag()).inverse() @ signs.T @ skew).float()


def _offsets(results: Results, seen: Tensor) -> Tensor:
    """A graph is barred unless it clearly helps in an ordinary scenario. One that helps without labels may use them."""
    gains, fewer_errors = ((losses[:, :1] - losses).numpy() for losses in (results.halfway, results.errors))
    offsets, best_gain = np.full((len(REGIMES), gains.shape[1]), -np.inf, np.float32), 0.0
    for episodes in results.scenarios.values():
        kind, episodes = results.played[episodes[0]].scenario.kind, episodes[seen.numpy()[episodes]]
        unit = results.unit[episodes]
        if kind == "labelled":
            offsets[FEW_LABELLED:, sure_gain(gains[episodes], unit, 0.5) > 0] = 0
        elif kind == "unlabelled":
            helps = sure_gain(gains[episodes], unit, _ADMISSION) > 0
            helps &= sure_gain(fewer_errors[episodes], unit, _SAFETY) > 0
            offsets[UNLABELLED:, helps] = 0
            best_gain = sure_gain(fewer_errors[episodes][:, helps], unit, 0.5).max(initial=best_gain)
    if best_gain < _WORTH_THE_RISK:
        offsets[UNLABELLED] = -np.inf
    if len(np.unique(results.unit)) < _GROUPS_TO_VOUCH:
        offsets[FEW_LABELLED] = -np.inf
    offsets[:, 0] = _HEAD_START
    return torch.from_numpy(offsets)


@torch.enable_grad()
def _descend(results: Results, seen: Tensor, slopes: Tensor, weights_now: Callable[[], Tensor]) -> None:
    cells = torch.zeros(len(results.played), len(results.scenarios), len(units := np.unique(results.unit)))
    for i, episodes in enumerate(results.scenarios.values()):
        cells[episodes, i, units.searchsorted(results.unit[episodes])] = 1
    importance = torch.tensor([results.played[e[0]].scenario.importance for e in results.scenarios.values()])
    regret = torch.tensor([e.scenario.regret for e in results.played])
    cell, counts = cells.flatten(1).argmax(1), torch.einsum("me,esg->msg", seen.float(), cells)
    present = counts > 0
    groups = present.sum(2).clamp(min=2)
    margin = torch.from_numpy(stdtrit(groups.numpy() - 1, _SAFETY)).float() / (groups * (groups - 1)).sqrt()
    margin *= torch.tensor([results.played[e[0]].scenario.can_mislead for e in results.scenarios.values()])

    def by_group(values: Tensor) -> Tensor:
        """(gates, scenarios, groups) means."""
        sums = torch.zeros_like(counts).flatten(1).index_add(1, cell, values * seen)
        return sums.view_as(counts) / counts.clamp(min=1)

    def closure() -> None:
        weights, plain = weights_now(), results.halfway[:, 0]
        change, harm = (
            results.losses(weights) - plain,
            by_group((weights * results.errors).sum(2) - results.errors[:, 0]),
        )
        mean_harm = harm.sum(2) / groups
        feared = mean_harm + margin * (((harm - mean_harm[..., None]) * present).square().sum(2) + 1e-8).sqrt()
        cost = (
            importance * by_group(change + regret * change.relu()).sum(2) / groups
            + _HARM * (feared - _TOLERATED).relu()
        )
        (cost.mean(1).sum() + _DECAY * slopes.square().sum()).backward()

    optimizer = AdamSteps([slopes.requires_grad_()], _RATE, memory=0.999)
    for _ in range(_STEPS):
        optimizer.step(closure)
