"""Choose the row-wise ensemble, which falls back on model A where the other graphs hurt."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from autobayes.ensemble.crossfit import SHORTLIST, CrossFit, Ensemble
from autobayes.evaluation.estimate import gain, with_fallback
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


def select_rowwise(ledger: Ledger, cross_fit: CrossFitter, deadline: float) -> Selected:
    pool, split = [trial for trial in ledger.finished() if not trial.adaptive], ledger.split
    fit = cross_fit(pool, deadline)
    held_out = fit.held_out()
    if not 0 < len(plain := [trial for trial in pool if trial.baseline]) < len(pool):
        return Selected(pool, fit, held_out, None)
    of_a = cross_fit(plain, 0).held_out(like=fit)
    over_a = gain(ledger.objective, ledger.y, held_out, of_a, split.unit, split.block)
    if over_a.gain < 0:
        held_out = with_fallback(ledger.objective, ledger.y, held_out, of_a, split.unit, split.block)
    if over_a.verdict == "hurt" and (shippable := [trial for trial in plain if ledger.has_weights(trial.id)]):
        pool, fit = shippable, cross_fit(shippable, 0)
    return Selected(pool, fit, held_out, over_a)


def members_of(ensemble: Ensemble, ledger: Ledger) -> tuple[MemberSummary, ...]:
    graphs = {trial.id: trial.graph for trial in ledger.finished()}
    return tuple(MemberSummary(trial=t, graph=graphs[t], weight=weight) for t, weight in ensemble.shares.items())
