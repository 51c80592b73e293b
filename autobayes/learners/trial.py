"""One trial: a pure function of the data, the split and a recipe. Every executor calls `run_trial`."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from autobayes.data.folds import Fold
from autobayes.data.rows import Rows
from autobayes.data.splits import UNKNOWN_GROUP, Indices, Split
from autobayes.features.cache import FeatureCache
from autobayes.learners.fitting import Diverged, FitLog, Fitting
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
    seconds_a_fold: float = 0
    seconds_a_row: float = 0
    """To fit one fold's models, and for them to predict one row."""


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
    rows, fitting = _begun(rows, recipe, seed, budget, stop, cache)
    learner, folds, few = recipe.build(rows.task), range(split.n_folds), min(_MONITORED_ROWS, rows.sample_size)
    watch = _learning_curve(rows, sample_of(split.rows[split.held_out(0)], few, seed), fitting.record, budget.floors)
    fitting, start = replace(fitting, predicted_rows=(len(split.rows) + 2 * few) / len(folds)), time.monotonic()

    # Rows of unknown group could inflate the score, so they train only refits, which ship but are not scored.
    refits = bool((split.fold == UNKNOWN_GROUP).any()) and not recipe.preprocessing.is_adaptive
    pools = [split.training_rows(fold) for fold in folds]
    state = learner.fit_folds(rows, pools, replace(fitting.share(1 / (1 + refits)), watch=watch))
    models = learner.load_folds(state, len(folds))
    watch(models.fold(0))
    fitted = time.monotonic()
    predictions, curve = held_out_predictions(models, rows, split), tuple(fitting.record.curve)
    predicted = time.monotonic()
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
        seconds_a_fold=(fitted - start) / len(folds),
        seconds_a_row=(predicted - fitted) / len(split.rows),
    )
    return Outcome(weights, predictions, measurements)


def run_refit(
    rows: Rows,
    split: Split,
    recipe: Recipe,
    folds: Sequence[Fold],
    *,
    steps: int,
    seed: int,
    budget: TimeBudget,
    stop: threading.Event | None = None,
    cache: FeatureCache | None = None,
) -> list[NDArray[np.float32]]:
    """Fit a finished trial to other folds, for the `steps` that it took, and predict the rows that each holds out."""
    (rows, fitting), learner = _begun(rows, recipe, seed, budget, stop, cache), recipe.build(rows.task)
    state = learner.fit_folds(rows, list(map(split.training_rows_of, folds)), replace(fitting, most_steps=steps))
    models = learner.load_folds(state, len(folds))
    return [predictions_of(models.fold(i), rows, fold.held) for i, fold in enumerate(folds)]


def _begun(
    rows: Rows, recipe: Recipe, seed: int, budget: TimeBudget, stop: threading.Event | None, cache: FeatureCache | None
) -> tuple[Rows, Fitting]:
    """The rows after their preprocessing, from whose end the time for training counts."""
    features, steps = cache or cache_of(rows), recipe.preprocessing.model_dump_json()
    fitting = Fitting(
        seed,
        limit=time.monotonic() + budget.total,
        must_finish=budget.must_finish,
        stop=stop or threading.Event(),
        device=str(rows.device),
        once=lambda key, compute: features.once((steps, key), compute),
    )
    rows = rows.reading(recipe.preprocessing.of_search(features, fitting.pace()))
    return rows, replace(fitting, deadline=min(time.monotonic() + budget.training, fitting.limit))


def cache_of(rows: Rows) -> FeatureCache:
    return FeatureCache(rows.source, rows.group, rows.known)


def held_out_predictions(models: FoldModels, rows: Rows, split: Split) -> NDArray[np.float32]:
    predictions = np.empty((len(split.rows), rows.task.head.width), np.float32)
    for fold in range(split.n_folds):
        places = split.held_out(fold)
        predictions[places] = predictions_of(models.fold(fold), rows, split.rows[places])
    return predictions


@torch.no_grad()
def predictions_of(models: FoldModels, rows: Rows, places: Indices) -> NDArray[np.float32]:
    """By one fold's models."""
    predictions = np.empty((len(places), rows.task.head.width), np.float32)
    for chunk in filter(len, np.array_split(np.arange(len(places)), 1 + len(places) * rows.cells // _CELLS_AT_ONCE)):
        predictions[chunk] = models.predict(rows.take(places[chunk]).x)[0].cpu().numpy()
    if not np.isfinite(predictions).all():
        raise Diverged("the predictions are not finite")
    return predictions


def _learning_curve(
    rows: Rows, places: Indices, record: FitLog, floors: Sequence[float]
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
