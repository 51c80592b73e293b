"""Choose how to adapt, and find what that would have given each held-out group."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from autobayes.data.splits import Indices, Split
from autobayes.ensemble.crossfit import CrossFit, Ensemble, clearly_better, shortlist
from autobayes.evaluation.estimate import estimate, gain
from autobayes.evaluation.results import Adaptation
from autobayes.features.cache import FeatureCache
from autobayes.groups.model import Answers, GroupModel, Refiner
from autobayes.parsing.labels import places_by
from autobayes.search.rounds import SearchContext
from autobayes.search.selection import Selected, members_of
from autobayes.tasks.metric import Predictions

_MUST_WIN_BY = 1.0
"""Standard errors, across blocks."""
_MOST_GROUPS = 120


@dataclass(frozen=True)
class AdaptingChoice:
    wins: bool
    refiner: Refiner | None
    rows: Indices
    """The places among the scored rows on which it was judged: all, or those of a sample of the groups."""
    held_out: Predictions
    """For those rows, with the way of adapting and the trust chosen without their block."""


@dataclass(frozen=True)
class Adapting:
    """What ships for adapting, which is nothing unless it helped, and what the summary says of it."""

    report: Adaptation
    ensemble: Ensemble | None = None
    model: GroupModel | None = None


def choose_adapting(run: SearchContext, adapted: CrossFit, rowwise: Selected, groups: Sequence[str]) -> Adapting:
    objective, split, fit = run.ledger.objective, run.split, rowwise.fit
    plan = plan_adaptation(run, adapted, fit)
    y, unit, block = fit.y[plan.rows], split.unit[plan.rows], split.block[plan.rows]
    over_rowwise = gain(objective, y, plan.held_out, rowwise.held_out[plan.rows], unit, block)
    if over_rowwise.verdict == "did not matter" and over_rowwise.gain > 0 and plan.wins:
        over_rowwise = over_rowwise.model_copy(update={"verdict": "probably helped"})
    expected = estimate(objective, y, plan.held_out, unit, groups, block)
    if not over_rowwise.verdict.endswith("helped"):
        return Adapting(Adaptation(estimate=expected, over_rowwise=over_rowwise, members=()))
    report = Adaptation(estimate=expected, over_rowwise=over_rowwise, members=members_of(adapted.best(), run.ledger))
    model = GroupModel.fit(objective.task, plan.refiner, fit.y).wary(fit.predict(fit.best()), fit.y, split.unit)
    return Adapting(report, adapted.best(), model)


def plan_adaptation(run: SearchContext, adapted: CrossFit, rowwise: CrossFit) -> AdaptingChoice:
    split, objective, task = run.split, run.ledger.objective, run.ledger.objective.task
    rows = np.flatnonzero(np.isin(split.unit, _sampled_groups(split)))
    y, block, unit = rowwise.y[rows], split.block[rows], split.unit[rows]
    plain, unrefined = (torch.from_numpy(fit.held_out()[rows]) for fit in (rowwise, adapted))
    # Under a random split, one group's rows would be encoded by several models.
    refiners, features = list[Refiner | None]([None]), torch.empty(len(rows))
    if task.refining and run.settings.split == "group" and (trial := _clustering_trial(run, rowwise)) is not None:
        refiners += [Refiner(trial=trial, balance=balance) for balance in task.refining.balances]
        features = _features(run, trial, split.rows[rows])

    def held_out(model_without: Callable[[int], GroupModel | None]) -> Predictions:
        """Each group is conditioned on all of its own rows, and then predicted, as a new one will be."""
        p = plain.clone()
        for b in rowwise.blocks:
            if model := model_without(b):
                in_block = np.flatnonzero(block == b)
                for own in (in_block[places] for places in places_by(unit[in_block])):
                    answers = Answers(plain[None, own].clone, unrefined[None, own].clone, features[own].clone)
                    p[own] = model.predict(answers, model.condition(answers))
        return p.numpy()

    def trusting(refiner: Refiner | None, without: int) -> GroupModel:
        return GroupModel.fit(task, refiner, rowwise.y[split.block != without])

    losses = {way: np.array(objective.block_losses(y, held_out(partial(trusting, way)), block)) for way in refiners}
    plain_losses = np.array(objective.block_losses(y, plain.numpy(), block))

    def choose(without: int | None) -> tuple[bool, Refiner | None]:
        """With too few blocks for a fair test, adapting does not win."""
        kept = np.arange(len(plain_losses)) != without
        way = min(losses, key=lambda way: losses[way][kept].sum())
        return kept.sum() > 1 and clearly_better(losses[way][kept], plain_losses[kept], _MUST_WIN_BY), way

    def chosen(without: int) -> GroupModel | None:
        (wins, way), others = choose(without), split.block != without
        if not wins:
            return None
        seen = rowwise.predict(rowwise.best(frozenset({without})))
        return trusting(way, without).wary(seen[others], rowwise.y[others], split.unit[others])

    return AdaptingChoice(*choose(None), rows, held_out(chosen))


def _sampled_groups(split: Split) -> Indices:
    rng, each = np.random.default_rng(0), _MOST_GROUPS // split.n_blocks
    pools = [np.unique(split.unit[split.block == b]) for b in range(split.n_blocks)]
    return np.concatenate([rng.permutation(pool)[:each] for pool in pools])


def _clustering_trial(run: SearchContext, rowwise: CrossFit) -> int | None:
    """The best trial that reads its input plainly. An encoder that was trained clusters rows by its own mistakes."""
    learners = {t: run.ledger.recipe(t).build(run.rows.task) for t in shortlist(rowwise.trials)}
    usable = [t for t, learner in learners.items() if learner.offers_features]
    is_image = len(run.rows.source.shape) == 4
    return min(usable, key=lambda t: learners[t].learns_features != is_image, default=None)


def _features(run: SearchContext, trial: int, rows: Indices) -> Tensor:
    """Each row as its own fold's model encodes it."""
    scored, fold = run.ledger.scored(trial), run.split.fold[rows]
    pieces = [scored.fold(f).features(FeatureCache(run.rows.take(rows[fold == f]).x)) for f in np.unique(fold).tolist()]
    return torch.cat(pieces)[np.argsort(np.argsort(fold, kind="stable"))]
