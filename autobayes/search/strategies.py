"""How a search validates, and in which rounds it spends its time."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from autobayes.data.dataset import Dataset
from autobayes.data.splits import FOLDS, Split, make_split, owners
from autobayes.parsing.labels import UNKNOWN
from autobayes.search.candidates import Candidate, draw
from autobayes.search.rounds import Round, SearchContext
from autobayes.search.sampler import Alternating
from autobayes.search.screening import screen_then_train
from autobayes.search.settings import SearchSettings

_TRAINING_SHARE = 0.8
"""Of the budget, roughly: the rest goes to starting, scoring and stacking."""
_LARGE_IMAGE_SET = 2_000_000
"""Pixels in all, beyond which training a network for every fold is too slow."""


class Strategy(ABC):
    name: ClassVar[str]

    @classmethod
    @abstractmethod
    def suits(cls, data: Dataset, settings: SearchSettings) -> bool: ...

    @abstractmethod
    def split(self, data: Dataset, settings: SearchSettings) -> Split: ...

    @abstractmethod
    def train(self, run: SearchContext, sampler: Alternating) -> None: ...


class CrossValidation(Strategy):
    """Every trial is fitted to every fold, in the order in which the sampler proposes them."""

    name = "cross-validation"

    @classmethod
    def suits(cls, data: Dataset, settings: SearchSettings) -> bool:
        return True

    def split(self, data: Dataset, settings: SearchSettings) -> Split:
        return make_split(data, settings.split, settings.seed, settings.folds, settings.repeats)

    def train(self, run: SearchContext, sampler: Alternating) -> None:
        left = run.end - run.ledger.elapsed
        budget = run.settings.budget - run.ledger.elapsed * bool(run.rows.known)
        promised = sum(each.resolved.promised for each in sampler.samplers.values())

        def longest(candidate: Candidate) -> float:
            fair = _TRAINING_SHARE * budget * run.executor.workers / promised
            return min(fair, budget / (4 if candidate.is_slow else 7), left / 3)

        Round(run, sampler.propose, run.end, longest, observe=sampler.observe).play()


class Screening(CrossValidation):
    """For large image sets: one holdout, on which graphs are screened as heads before the best are trained whole."""

    name = "screening"

    @classmethod
    def suits(cls, data: Dataset, settings: SearchSettings) -> bool:
        asks_for_folds = data.folds or settings.folds or settings.repeats > 1
        if asks_for_folds or data.backbone or data.schema.modality != "image" or data.x.size <= _LARGE_IMAGE_SET:
            return False
        owner = owners(data, settings.split)[data.labelled]
        return len(np.unique(owner[owner != UNKNOWN])) >= 2 * FOLDS

    def split(self, data: Dataset, settings: SearchSettings) -> Split:
        return make_split(data, settings.split, settings.seed, holdout=True)

    def train(self, run: SearchContext, sampler: Alternating) -> None:
        rowwise = sampler.samplers[False]
        first = draw(rowwise.resolved, {"graph": "A"}).recipe.build(run.rows.task)
        if first.compiles_graphs and first.learns_features:  # Otherwise there is no trunk to share.
            screen_then_train(run, rowwise)
        super().train(run, sampler)


def choose_strategy(data: Dataset, settings: SearchSettings) -> Strategy:
    return next(strategy for strategy in (Screening, CrossValidation) if strategy.suits(data, settings))()
