"""Choose the row-wise ensemble, which falls back on model A where the other graphs hurt."""

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from autobayes.ensemble.crossfit import SHORTLIST, CrossFit, Ensemble, shortlist
from autobayes.evaluation.estimate import fallback_blocks, gain
from autobayes.evaluation.results import Gain, MemberSummary
from autobayes.search.ledger import Ledger
from autobayes.store.records import Trial
from autobayes.tasks.metric import Predictions

CrossFitter = Callable[[Sequence[Trial], float], CrossFit]
"""Of a pool of trials, with the deadline for its further meta-learners."""


@dataclass(frozen=True)
class Selected:
    pool: Sequence[Trial]
    fit: CrossFit
    held_out: Predictions
    """For the scored rows, with every choice made without their block."""
    by_block: Sequence[Ensemble]
    """The ensembles that gave those predictions."""
    over_model_a: Gain | None


def cross_fitter(ledger: Ledger, meta_learners: Sequence[str], size: int = SHORTLIST) -> CrossFitter:
    predictions, split = functools.cache(ledger.predictions), ledger.split

    def cross_fit(pool: Sequence[Trial], deadline: float) -> CrossFit:
        trials = {trial.id: trial for trial in pool}
        return CrossFit(
            trials,
            predictions,
            ledger.y,
            split.block,
            split.unit,
            ledger.objective,
            meta_learners,
            deadline,
            split.counted,
            size,
        )

    return cross_fit


def select_rowwise(ledger: Ledger, pool: Sequence[Trial], cross_fit: CrossFitter, deadline: float) -> Selected:
    split, fit, over_a = ledger.split, cross_fit(pool, deadline), None
    by_block = fit.by_block()
    if 0 < len(plain := [trial for trial in pool if trial.baseline]) < len(pool):
        of_a = cross_fit(plain, 0).by_block(like=fit)
        compared = ledger.objective, ledger.y, fit.held_out(by_block), fit.held_out(of_a), split.unit
        over_a = gain(*compared)
        for block in fallback_blocks(*compared, split.block) if over_a.gain < 0 else ():
            by_block[block] = of_a[block]
        if over_a.verdict == "hurt" and any(ledger.has_weights(trial.id) for trial in plain):
            pool, fit = plain, cross_fit(plain, 0)
    held_out = fit.held_out(by_block)
    if not all(map(ledger.has_weights, shortlist(fit.trials))):
        fit = cross_fit(pool := [trial for trial in pool if ledger.has_weights(trial.id)], 0)
    return Selected(pool, fit, held_out, by_block, over_a)


class _Judged(NamedTuple):
    block_losses: Sequence[float]
    family: Hashable


def ensemble_on(fit: CrossFit, allowed: NDArray[np.bool_]) -> Ensemble:
    """Chosen, weighted and calibrated on these of the scored rows alone."""
    rows = fit.counted[allowed[fit.counted]]
    trials = {
        t: _Judged(fit.objective.block_losses(fit.y[rows], fit.predictions(t)[rows], 0 * rows), trial.family)
        for t, trial in fit.trials.items()
    }
    own = CrossFit(trials, fit.predictions, fit.y, fit.block, fit.unit, fit.objective, fit.learners[:1], counted=rows)
    return own.best()


def members_of(ensemble: Ensemble, ledger: Ledger) -> tuple[MemberSummary, ...]:
    graphs = {trial.id: trial.graph for trial in ledger.finished()}
    return tuple(MemberSummary(trial=t, graph=graphs[t], weight=weight) for t, weight in ensemble.shares.items())
