"""Select, stack and calibrate, so that no block of rows has a say in the ensemble that scores it."""

import functools
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import torch
from scipy.optimize import minimize_scalar

from autobayes.data.splits import Indices
from autobayes.ensemble.metrics import Labels, Metric, Probabilities, class_prior, shifted
from autobayes.ensemble.stack import FLOOR, Stack
from autobayes.nets.inference import initialising

SHORTLIST = 20
"""Only this many of the best trials can enter an ensemble."""

_MOST_FITTED_ROWS = 6000
_CLEAR_WIN = 1.5
"""Standard errors by which a meta-learner must beat a simpler one."""

BlockLosses = Mapping[int, Sequence[float]]
"""For each trial's id, its selection loss in each block."""


def block_losses(metric: Metric, y: Labels, p: Probabilities, block: Indices) -> tuple[float, ...]:
    p = shifted(p, class_prior(y, p.shape[1]), metric.prior_powers[0])
    return tuple(metric.selection_loss(y[block == b], p[block == b]) for b in range(block.max() + 1))


def shortlist(trials: BlockLosses, without: frozenset[int] = frozenset()) -> list[int]:
    """The best trials' ids, best first, judged without some blocks."""

    def loss(trial: int) -> tuple[float, int]:
        return sum(value for block, value in enumerate(trials[trial]) if block not in without), trial

    return sorted(trials, key=loss)[:SHORTLIST]


@dataclass(frozen=True)
class Ensemble:
    learner: str
    trials: list[int]
    stack: Stack


class CrossFit:
    """Ensembles over one pool of trials, each fitted without some of the blocks."""

    def __init__(
        self,
        trials: BlockLosses,
        predictions: Callable[[int], Probabilities],
        y: Labels,
        block: Indices,
        metric: Metric,
    ) -> None:
        self.trials, self.predictions = trials, predictions
        self.y, self.block, self.metric = y, block, metric
        self.blocks = range(block.max() + 1)
        self.shuffled = np.random.default_rng(0).permutation(len(y))
        self.fit = functools.cache(self._fit)
        self.loss = functools.cache(self._loss)

    def _posteriors(self, trials: list[int], rows: Indices) -> torch.Tensor:
        return torch.from_numpy(np.stack([self.predictions(t)[rows] for t in trials], 1)).clamp_(min=FLOOR)

    def _fit(self, learner: str, without: frozenset[int]) -> Ensemble:
        trials = shortlist(self.trials, without)
        rows = self.shuffled[~np.isin(self.block[self.shuffled], list(without))][:_MOST_FITTED_ROWS]
        posteriors, y = self._posteriors(trials, rows), self.y[rows]
        with initialising(0):
            stack = Stack(learner, *posteriors.shape[1:])
            stack.learner.fit(posteriors, torch.from_numpy(y))
        _calibrate(stack.eval(), posteriors, y, self.metric)
        return Ensemble(learner, trials, stack)

    def _predict(self, ensemble: Ensemble, block: int) -> Probabilities:
        posteriors = self._posteriors(ensemble.trials, np.flatnonzero(self.block == block))
        probabilities: Probabilities = ensemble.stack(posteriors).numpy()
        return probabilities

    def _loss(self, learner: str, without: frozenset[int], block: int) -> float:
        ensemble = self.fit(learner, without | {block})
        return self.metric.selection_loss(self.y[self.block == block], self._predict(ensemble, block))

    def affordable(self, learners: Sequence[str], deadline: float = math.inf) -> list[str]:
        """The first learner, and the others whose nested fits, made here, end by the deadline."""
        if len(self.blocks) < 3 or len(self.trials) < 2:
            return [learners[0]]
        needed = [frozenset(blocks) for size in (1, 2) for blocks in combinations(self.blocks, size)]
        kept: list[str] = []
        for learner in learners:
            start = time.monotonic()
            for done, without in enumerate(needed):
                now = time.monotonic()
                if kept and now + (now - start) / max(done, 1) * (len(needed) + 1 - done) > deadline:
                    break
                for block in without:
                    self.loss(learner, without - {block}, block)
            else:
                kept.append(learner)
        return kept

    def choose(self, learners: Sequence[str], without: frozenset[int] = frozenset()) -> str:
        """The simplest learner that no later one clearly beats, by cross-validation over the other blocks."""
        inner = [block for block in self.blocks if block not in without]
        chosen = learners[0]
        for rival in learners[1:] if learners[1:] and self._has_skill(without) else ():
            wins = np.array([self.loss(chosen, without, b) - self.loss(rival, without, b) for b in inner])
            if wins.mean() > _CLEAR_WIN * wins.std(ddof=1) / len(wins) ** 0.5:
                chosen = rival
        return chosen

    def _has_skill(self, without: frozenset[int]) -> bool:
        """Whether the members rank the classes better than at random.

        If they do not, all that a flexible learner can find is how the folds' class mixes differ.
        """
        rows = np.flatnonzero(~np.isin(self.block, list(without)))
        p = np.mean([self.predictions(trial)[rows] for trial in shortlist(self.trials, without)], 0)
        return bool(p[np.arange(len(rows)), self.y[rows]].mean() > p.mean(0)[self.y[rows]].mean())

    def held_out(self, learners: Sequence[str]) -> Probabilities:
        """Every row's probabilities, from the ensemble of its block's learner, fitted without that block."""
        p = np.empty_like(self.predictions(next(iter(shortlist(self.trials)))))
        for block, learner in zip(self.blocks, learners, strict=True):
            p[self.block == block] = self._predict(self.fit(learner, frozenset({block})), block)
        return p


@torch.no_grad()
def _calibrate(stack: Stack, posteriors: torch.Tensor, y: Labels, metric: Metric) -> None:
    logits, labels = stack.learner(posteriors), torch.from_numpy(y)

    def log_loss(log_temperature: float) -> float:
        loss = torch.nn.functional.cross_entropy(logits / math.exp(log_temperature), labels).item()
        # One imagined row pulls towards 1, so that a few perfect rows do not make the stack certain.
        return loss + log_temperature**2 / len(y)

    found = minimize_scalar(log_loss, bounds=(-1.5, 3.0), method="bounded", options={"xatol": 0.01})
    stack.temperature.fill_(math.exp(found.x))
    prior, power = class_prior(y, logits.shape[1]), metric.prior_powers[0]
    if len(metric.prior_powers) > 1:
        p = stack(posteriors).numpy()
        power = max(metric.prior_powers, key=lambda power: metric.score(y, shifted(p, prior, power)))
    stack.shift.copy_(torch.from_numpy(-power * np.log(prior)))
