"""Score how unusual rows are to a saved ensemble."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from pydantic import BaseModel
from torch import Tensor

from autobayes.errors import InputError
from autobayes.features.cache import FeatureCache
from autobayes.learners.learner import FittedTrial
from autobayes.ood.activations import ActivationReader, Activations
from autobayes.ood.detectors import Chain
from autobayes.ood.fitted import FittedDetector, FoldActivations, FoldSample, other_opinions
from autobayes.ood.metrics import OODScores
from autobayes.tasks.task import Task
from autobayes.tensors.state import Saved, State

_CELLS_AT_ONCE, _ROWS_AT_ONCE = 2**22, 2**13


class OODSpec(BaseModel, frozen=True):
    """The run's own detector, and the member whose activations every detector reads."""

    detector: str
    trial: int
    threshold: float
    folds: tuple[int, ...]


class OODState(Saved, frozen=True):
    held_out: Tensor
    """The own detector's scores of held-out rows."""
    detectors: dict[int, State] = {}
    """By fold."""
    tapped: State | None = None
    """The models that detectors read, where those that predict are refits."""


class OODSample(Saved, frozen=True):
    """Activations of some rows, for other detectors and for the report."""

    folds: dict[int, FoldSample]
    predictions: Tensor
    labels: Tensor
    """Both of the folds' held-out rows, in their order."""
    strata: Tensor
    groups: Tensor
    """Both of the first fold's training rows, and then of its held-out ones."""


class OODScorer:
    def __init__(
        self,
        task: Task,
        spec: OODSpec,
        state: OODState,
        tapped: FittedTrial,
        others: Sequence[FittedTrial],
        sample: OODSample | None,
    ) -> None:
        """`others` are the rest of the row-wise ensemble."""
        self.task, self.tapped, self.others, self.sample = task, tapped, others, sample
        folds = range(tapped.models.n_folds)
        self.readers = [ActivationReader(tapped.models, fold, task) for fold in folds]
        states, chain = [state.detectors.get(fold, {}) for fold in folds], Chain.parse(spec.detector)
        self.own = FittedDetector(chain, states, spec.threshold, state.held_out.numpy(), spec.folds)
        self._fitted = {spec.detector: self.own}

    def fitted(self, name: str | None = None) -> FittedDetector:
        """The run's own detector, or another that is fitted now to the run's sample."""
        name = name or self.own.chain.name
        if name not in self._fitted:
            self._fitted[name] = self._fit(name)
        return self._fitted[name]

    def _fit(self, name: str) -> FittedDetector:
        chain = Chain.for_task(name, self.task)
        if chain.detector.reads_earlier_layers:
            raise InputError(f"{name} reads layers that a run does not keep. Search with it as the space's `detector`.")
        if not self.sample:
            raise InputError(
                f"This run has no readable sample.safetensors, so its only detector is {self.own.chain.name}."
            )
        folds = [FoldActivations.of(self.sample.folds[i], tap.last_layer) for i, tap in enumerate(self.readers)]
        return FittedDetector.on(folds, chain)

    def activations(self, rows: Tensor) -> Iterator[list[Activations]]:
        """For one stretch of encoded rows after another, each fold's."""
        for stretch in rows.split(max(1, min(_ROWS_AT_ONCE, _CELLS_AT_ONCE // rows[0].numel()))):
            yield self._activations(FeatureCache(stretch))

    def _activations(self, rows: FeatureCache) -> list[Activations]:
        x = self.tapped.preprocessing.apply(rows)

        @functools.cache
        def answers() -> tuple[Tensor, list[Tensor]]:
            return self.tapped.models.opinions(x), [other.predict(rows) for other in self.others]

        def others(fold: int) -> Tensor:
            own, rest = answers()
            return other_opinions(own[fold], [each[fold] for each in rest])

        return [replace(tap(x), others=partial(others, fold)) for fold, tap in enumerate(self.readers)]

    def scores(self, rows: Tensor, detector: FittedDetector | None = None) -> OODScores:
        return np.concatenate([(detector or self.own).score(by_fold).numpy() for by_fold in self.activations(rows)])
