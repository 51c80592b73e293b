"""Give a search's ensemble its detector. No unusual rows are needed, or seen."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch

from autobayes.data.rows import Rows
from autobayes.data.splits import UNKNOWN_GROUP, Indices, Split
from autobayes.features.cache import FeatureCache
from autobayes.learners.learner import FittedTrial
from autobayes.ood.activations import ActivationReader
from autobayes.ood.detectors import Chain
from autobayes.ood.fitted import FittedDetector, FoldActivations, other_opinions
from autobayes.ood.scorer import OODSample, OODSpec, OODState
from autobayes.tasks.metric import Predictions
from autobayes.tensors.noise import sample_of
from autobayes.tensors.state import State

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 3000, 200, 2**23
_FEWEST_HELD_OUT = 20


@dataclass(frozen=True)
class Scored:
    """A member of the ensemble as it was validated."""

    trial: FittedTrial
    predictions: Predictions
    """For the split's scored rows."""
    state: State | None
    """Of those models, if others ship in their place."""


def fit_ood(
    rows: Rows, split: Split, chain: Chain, members: Mapping[int, Scored], held_out: Predictions
) -> tuple[OODSpec, OODState, OODSample]:
    """`members` come in order of their weight, and `held_out` are the ensemble's predictions."""
    layered = (t for t, member in members.items() if member.trial.models.tap(0, rows.task).has_hidden_layer)
    tapped = members[number := next(layered, next(iter(members)))]
    scored, chosen = _sampled(rows, split)
    sample, folds = rows.take(chosen), []
    x = tapped.trial.preprocessing.apply(FeatureCache(sample.x))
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
    return spec, state, kept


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
