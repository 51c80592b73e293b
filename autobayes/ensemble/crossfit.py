"""Select, stack and calibrate, so that no block of rows has a say in the ensemble that scores it."""

import functools
import math
import time
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, takewhile
from typing import Protocol

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from autobayes.data.splits import Indices
from autobayes.ensemble.stack import META_LEARNERS, Stack
from autobayes.tasks.metric import Labels, Predictions
from autobayes.tasks.objective import Objective
from autobayes.tensors.noise import initialising

SHORTLIST = 20
"""Only this many of the best trials can enter an ensemble."""

_MOST_FITTED_ROWS = 6000
_CLEAR_WIN = 0.933
"""The one-sided confidence with which a meta-learner must beat a simpler one: 1.5 standard errors, were blocks many."""

_CROWDING = 0.04
"""The share by which a trial's loss is raised for each better one of its family."""


class Contender(Protocol):
    @property
    def block_losses(self) -> Sequence[float]: ...

    @property
    def family(self) -> Hashable:
        """Trials of one family make much the same mistakes."""


def shortlist(trials: Mapping[int, Contender], without: frozenset[int] = frozenset()) -> list[int]:
    """The best trials' ids, best first, judged without some blocks. No one family crowds out the others."""
    losses = {i: sum(v for block, v in enumerate(t.block_losses) if block not in without) for i, t in trials.items()}
    better: Counter[Hashable] = Counter()
    for i in sorted(losses, key=lambda i: (losses[i], i)):
        losses[i] *= 1 + _CROWDING * better[trials[i].family]
        better[trials[i].family] += 1
    return sorted(losses, key=lambda i: (losses[i], i))[:SHORTLIST]


def clearly_better(losses: ArrayLike, others: ArrayLike, standard_errors: float) -> bool:
    wins = np.subtract(others, losses)
    return bool(wins.mean() > standard_errors * wins.std(ddof=1) / len(wins) ** 0.5)


@dataclass(frozen=True)
class Ensemble:
    learner: str
    trials: list[int]
    stack: Stack

    @property
    def slots(self) -> tuple[int | None, ...]:
        return tuple(trial if trial in self.shares else None for trial in self.trials)

    @functools.cached_property
    def shares(self) -> dict[int, float]:
        """The trials that the stack reads, and how much each counts."""
        importances = self.stack.learner.importances()
        return {t: w for t, w in zip(self.trials, (importances / importances.sum()).tolist(), strict=True) if w}


class CrossFit:
    """Ensembles over one pool of trials, each fitted without some of the blocks."""

    def __init__(
        self,
        trials: Mapping[int, Contender],
        predictions: Callable[[int], Predictions],
        y: Labels,
        block: Indices,
        unit: Indices,
        objective: Objective,
        learners: Sequence[str],
        deadline: float = math.inf,
        counted: Indices | None = None,
        size: int = SHORTLIST,
    ) -> None:
        """Of the `learners`, those that are less simple than the first compete for as long as they are fitted in time.

        `counted` are the rows that stacks are fitted to, and `size` is the most trials that one reads.
        """
        self.counted, self.size = np.arange(len(y)) if counted is None else counted, size
        self.trials, self.predictions = trials, predictions
        self.y, self.block, self.unit, self.objective = y, block, unit, objective
        self.blocks = range(block.max() + 1)
        self._shuffled = np.random.default_rng(0).permutation(self.counted)
        self.fit = functools.cache(self._fit)
        self._loss = functools.cache(self._block_loss)
        rivals = learners[1:] if len(self.blocks) > 2 and len(trials) > 1 else ()
        simpler = [r for r in rivals if META_LEARNERS.get(r).priority > META_LEARNERS.get(learners[0]).priority]
        self.learners = [learners[0], *takewhile(lambda r: r in simpler or self._fits_in_time(r, deadline), rivals)]

    def best(self, without: frozenset[int] = frozenset()) -> Ensemble:
        """With the first learner that no later one clearly beats, in cross-validation over the other blocks."""
        chosen, *rivals = self.learners
        for rival in rivals if rivals and self._has_skill(without) else ():
            margin = float(stdtrit(len(self.blocks) - len(without) - 1, _CLEAR_WIN))
            if clearly_better(self.losses(rival, without), self.losses(chosen, without), margin):
                chosen = rival
        return self.fit(chosen, without)

    def by_block(self, like: "CrossFit | None" = None) -> list[Ensemble]:
        """The best ensemble without each block, or one with `like`'s learner."""
        withouts = (frozenset({block}) for block in self.blocks)
        return [self.fit((like or self).best(without).learner, without) for without in withouts]

    def held_out(self, by_block: Sequence[Ensemble] = ()) -> Predictions:
        """Each row's prediction from its block's ensemble."""
        p = np.empty_like(self.predictions(shortlist(self.trials)[0]))
        for block, ensemble in enumerate(by_block or self.by_block()):
            rows = np.flatnonzero(self.block == block)
            p[rows] = self.predict(ensemble, rows)
        return p

    def losses(self, learner: str, without: frozenset[int]) -> list[float]:
        """The loss in each other block of an ensemble that was fitted without that block either."""
        return [self._loss(learner, without | {block}, block) for block in self.blocks if block not in without]

    def predict(self, ensemble: Ensemble, rows: Indices | slice = slice(None)) -> Predictions:
        combined: Predictions = ensemble.stack(self._posteriors(ensemble.trials, rows)).numpy()
        return combined

    def _posteriors(self, trials: list[int], rows: Indices | slice) -> torch.Tensor:
        return torch.from_numpy(np.stack([self.predictions(t)[rows] for t in trials], 1))

    def _rows(self, without: frozenset[int]) -> Indices:
        return self._shuffled[~np.isin(self.block[self._shuffled], list(without))][:_MOST_FITTED_ROWS]

    def _fit(self, learner: str, without: frozenset[int]) -> Ensemble:
        trials, rows = shortlist(self.trials, without)[: self.size], self._rows(without)
        with initialising(0):
            stack = Stack(self.objective.task, learner, len(trials))
            stack.fit(self._posteriors(trials, rows), self.y[rows], self.unit[rows], self.objective)
        return Ensemble(learner, trials, stack)

    def _block_loss(self, learner: str, without: frozenset[int], block: int) -> float:
        rows = self.counted[self.block[self.counted] == block]
        return self.objective.loss(self.y[rows], self.predict(self.fit(learner, without), rows))

    def _fits_in_time(self, learner: str, deadline: float) -> bool:
        """Make the learner's nested fits, giving up once their pace shows that they will not end in time."""
        needed = [frozenset(blocks) for size in (1, 2) for blocks in combinations(self.blocks, size)]
        start = time.monotonic()
        for done, without in enumerate(needed):
            now = time.monotonic()
            if now + (now - start) / max(done, 1) * (len(needed) + 1 - done) > deadline:
                return False
            for block in without:
                self._loss(learner, without, block)
        return True

    def _has_skill(self, without: frozenset[int]) -> bool:
        """Whether the members' predictions go with the labels at all.

        If they do not, all that a flexible learner can find is how the folds' mixes of labels differ.
        """
        rows, head = self._rows(without), self.objective.task.head
        p = head.expected(self._posteriors(shortlist(self.trials, without), rows).mean(1))
        return bool(((p - p.mean(0)) * head.embed(torch.from_numpy(self.y[rows]))).sum() > 0)
