"""One trial: a pure function of the data, the split and a recipe. Every executor calls `run_trial`."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from autobayes.data.rows import Rows
from autobayes.data.splits import UNKNOWN_GROUP, Indices, Split
from autobayes.features.cache import FeatureCache
from autobayes.learners.fitting import Diverged, Fitting, Record
from autobayes.learners.learner import Recipe
from autobayes.learners.models import FoldModels
from autobayes.settings import Settings
from autobayes.tasks.objective import Objective
from autobayes.tensors.noise import sample_of
from autobayes.tensors.state import Saved, State
from autobayes.training.probe import Leakage
from autobayes.training.schedule import GivenUp, TimeBudget

_MONITORED_ROWS, _CELLS_AT_ONCE = 2000, 2**22
_UNLIMITED = TimeBudget()


class TrialStatistics(Settings, frozen=True):
    steps: int
    """Steps taken, which are fewer than planned when time ran short."""
    curve: tuple[float, ...]
    """The first fold's held-out skill after each fifth of training: 1 less the headline metric's error."""
    leakage: tuple[Leakage, ...]
    parameters: int
    """Weights in one model."""
    diverged: int
    starved: bool = False
    """Whether it was kept only as the search's one hope, with too few steps to say anything of its settings."""


class TrialWeights(Saved, frozen=True):
    shipped: State
    scored: State | None = None
    """The models behind the held-out predictions, if those that ship are refits."""

    @property
    def held_out(self) -> State:
        """Of the models that may judge held-out rows, since they never trained on a row of unknown group."""
        return self.scored or self.shipped


@dataclass(frozen=True)
class Outcome:
    weights: TrialWeights
    predictions: NDArray[np.float32]
    """For the split's scored rows, each from models that never saw its group."""
    measurements: TrialStatistics


def run_trial(
    rows: Rows,
    split: Split,
    recipe: Recipe,
    *,
    seed: int,
    budget: TimeBudget = _UNLIMITED,
    stop: threading.Event | None = None,
    cache: FeatureCache | None = None,
) -> Outcome:
    """Fit every fold on the device that holds `rows`, and predict the rows that it holds out. `cache` is of `rows`."""
    fitting = Fitting(
        seed,
        limit=time.monotonic() + budget.total,
        must_finish=budget.must_finish,
        stop=stop or threading.Event(),
        device=str(rows.device),
    )
    rows = rows.reading(recipe.preprocessing.of_search(cache or cache_of(rows), fitting.pace()))
    learner, folds, few = recipe.build(rows.task), range(split.n_folds), min(_MONITORED_ROWS, rows.sample_size)
    watch = _learning_curve(rows, sample_of(split.rows[split.held_out(0)], few, seed), fitting.record, budget.floors)
    fitting = replace(
        fitting,
        deadline=min(time.monotonic() + budget.training, fitting.limit),
        predicted_rows=(len(split.rows) + 2 * few) / len(folds),
    )

    # Rows of unknown group could inflate the score, so they train only refits, which ship but are not scored.
    refits = bool((split.fold == UNKNOWN_GROUP).any()) and not recipe.preprocessing.is_adaptive
    pools = [split.training_rows(fold) for fold in folds]
    state = learner.fit_folds(rows, pools, replace(fitting.share(1 / (1 + refits)), watch=watch))
    models = learner.load_folds(state, len(folds))
    watch(models.fold(0))
    predictions, curve = held_out_predictions(models, rows, split), tuple(fitting.record.curve)
    weights = TrialWeights(shipped=_on_cpu(state))
    if refits:
        refitted = learner.fit_folds(rows, [split.training_rows(fold, refit=True) for fold in folds], fitting)
        weights = TrialWeights(shipped=_on_cpu(refitted), scored=weights.shipped)

    measurements = TrialStatistics(
        steps=min(fitting.record.steps, default=0),
        curve=curve,
        leakage=models.leakage(rows.take(sample_of(pools[0], few, seed))),
        parameters=models.size,
        diverged=fitting.record.diverged,
        starved=fitting.record.starved,
    )
    return Outcome(weights, predictions, measurements)


def cache_of(rows: Rows) -> FeatureCache:
    return FeatureCache(rows.source, rows.group)


@torch.no_grad()
def held_out_predictions(models: FoldModels, rows: Rows, split: Split) -> NDArray[np.float32]:
    predictions = np.empty((len(split.rows), rows.task.head.width), np.float32)
    for fold in range(split.n_folds):
        own, places = models.fold(fold), split.held_out(fold)
        for chunk in filter(len, np.array_split(places, 1 + len(places) * rows.cells // _CELLS_AT_ONCE)):
            predictions[chunk] = own.predict(rows.take(split.rows[chunk]).x)[0].cpu().numpy()
    if not np.isfinite(predictions).all():
        raise Diverged("the predictions are not finite")
    return predictions


def _learning_curve(
    rows: Rows, places: Indices, record: Record, floors: Sequence[float]
) -> Callable[[FoldModels], None]:
    """No weights are chosen by it."""
    monitored, headline = rows.take(places), Objective.of(rows.task)

    @torch.no_grad()
    def watch(models: FoldModels) -> None:
        p = models.predict(monitored.x)[0].cpu().numpy()
        if p.shape != (wanted := (len(places), rows.task.head.width)):
            raise ValueError(f"its predictions have the shape {p.shape}, where the task needs {wanted}")
        record.curve.append(1 - headline.error(monitored.label.cpu().numpy(), p))
        if len(record.curve) <= len(floors) and record.curve[-1] < floors[len(record.curve) - 1]:
            raise GivenUp("it was among the weakest at this point of training")

    return watch


def _on_cpu(state: State) -> State:
    return {name: tensor.cpu().contiguous() for name, tensor in state.items()}
