"""Give a search's ensemble its detector. No unusual rows are needed, or seen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from autobayes.data.rows import Rows
from autobayes.data.splits import UNKNOWN_GROUP, Indices, Split
from autobayes.features.cache import FeatureCache
from autobayes.learners.learner import FittedTrial
from autobayes.ood.activations import ActivationReader
from autobayes.ood.detectors import Chain
from autobayes.ood.fitted import FittedDetector, FoldActivations, other_opinions
from autobayes.ood.scorer import OODSample, OODSpec, OODState
from autobayes.tasks.metric import Predictions
from autobayes.tensors.hardware import cpu_workers, thread_pool
from autobayes.tensors.noise import sample_of
from autobayes.tensors.state import State

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 3000, 200, 2**23
_FEWEST_HELD_OUT, _ROWS_AT_ONCE = 20, 2**13


@dataclass(frozen=True)
class Scored:
    """A member of the ensemble as it was validated."""

    trial: FittedTrial
    predictions: Predictions
    """For the split's scored rows."""
    state: State | None
    """Of those models, if others ship in their place."""


def fit_ood(
    rows: Rows, cache: FeatureCache, split: Split, chain: Chain, members: Mapping[int, Scored], held_out: Predictions
) -> tuple[OODSpec, OODState, OODSample, Tensor]:
    """`members` come in order of their weight, and `held_out` are the ensemble's predictions.

    Last comes the score of every row that a fold holds out, by that fold's detector.
    """
    layered = (t for t, member in members.items() if member.trial.models.tap(0, rows.task).has_hidden_layer)
    tapped = members[number := next(layered, next(iter(members)))]
    read = rows.reading(tapped.trial.preprocessing.of_search(cache))
    scored, chosen = _sampled(read, split)
    sample, folds = read.take(chosen), []
    x = sample.x
    for fold in range(split.n_folds):
        tap, trained = ActivationReader(tapped.trial.models, fold, rows.task), split.fold[chosen] != fold
        held = ~trained & (np.arange(len(chosen)) < len(scored))
        places = scored[held[: len(scored)]]
        others = other_opinions(
            tapped.trial.models.fold(fold).opinions(x[held])[0],
            [torch.from_numpy(other.predictions[places]) for other in members.values() if other is not tapped],
        )
        folds.append(
            FoldActivations(tap(x[trained]), sample.stratum[trained], replace(tap(x[held]), others=others.float))
        )

    fitted = FittedDetector.on(folds, chain)
    spec = OODSpec(detector=chain.name, trial=number, threshold=fitted.threshold, folds=tuple(fitted.folds))
    state = OODState(
        held_out=torch.from_numpy(fitted.held_out), detectors=dict(enumerate(fitted.states)), tapped=tapped.state
    )
    by_fold = scored[np.argsort(split.fold[split.rows[scored]], kind="stable")]
    of_first = np.concatenate([chosen[split.fold[chosen] != 0], split.rows[by_fold[: len(folds[0].held_out.features)]]])
    kept = OODSample(
        folds={i: fold.sample() for i, fold in enumerate(folds)},
        predictions=torch.from_numpy(held_out[by_fold]),
        labels=rows.label[split.rows[by_fold]],
        strata=rows.stratum[of_first],
        groups=rows.group[of_first],
    )
    rest = [other.trial for other in members.values() if other is not tapped]
    return spec, state, kept, _held_out_scores(read, cache, split, fitted, tapped.trial, rest)


def _held_out_scores(
    read: Rows,
    cache: FeatureCache,
    split: Split,
    fitted: FittedDetector,
    tapped: FittedTrial,
    rest: Sequence[FittedTrial],
) -> Tensor:
    scores, at_once = torch.full((len(split.fold),), torch.nan), max(1, min(_ROWS_AT_ONCE, _MOST_CELLS // read.cells))

    def opinions(fold: int, x: Tensor, places: Tensor) -> Tensor:
        theirs = [other.fold(fold).predict(cache.part(places))[0] for other in rest]
        return other_opinions(tapped.models.fold(fold).opinions(x)[0], theirs)

    @torch.no_grad()
    def score(fold: int) -> None:
        tap = ActivationReader(tapped.models, fold, read.task)
        for places in torch.from_numpy(split.searched[fold].held).split(at_once):
            activations = replace(tap(x := read.take(places).x), others=partial(opinions, fold, x, places))
            scores[places] = fitted.chain.score(activations, fitted.states[fold])

    with thread_pool(min(split.n_folds, cpu_workers())) as threads:
        list(threads.map(score, range(split.n_folds)))
    return scores


def _sampled(rows: Rows, split: Split) -> tuple[Indices, Indices]:
    """Places among the scored rows, which set the threshold; and those rows followed by any more to fit to."""
    most = max(_FEWEST_ROWS, min(_MOST_ROWS, _MOST_CELLS // rows.cells))
    of_each_fold = [sample_of(split.held_out(fold), _FEWEST_HELD_OUT, 0) for fold in range(split.n_folds)]
    scored = np.union1d(sample_of(np.arange(len(split.rows)), most, 0), np.concatenate(of_each_fold))
    trainable, chosen = rows.labelled & (split.fold != UNKNOWN_GROUP), split.rows[scored]
    for fold in range(split.n_folds):  # As a rule, each fold has enough to train on in the others' scored rows.
        if (split.fold[chosen] != fold).sum() < _FEWEST_ROWS:
            pool = np.setdiff1d(np.flatnonzero(trainable & (split.fold != fold)), chosen)
            chosen = np.concatenate([chosen, sample_of(pool, 2 * most, 0)])
    return scored, chosen
