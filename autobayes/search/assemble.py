"""From the stored trials to the predictor that ships."""

import time
from dataclasses import replace

import numpy as np
import torch

from autobayes.data.dataset import Dataset
from autobayes.data.source import Source
from autobayes.ensemble.crossfit import Ensemble
from autobayes.ensemble.manifest import Lineup, Manifest, Use
from autobayes.ensemble.predictor import Predictor
from autobayes.ensemble.probe import take_probe
from autobayes.ensemble.weights import EnsembleWeights, RunSample
from autobayes.groups.saved import GroupPrior, GroupSpec
from autobayes.ood.fitting import Scored, fit_ood
from autobayes.search.groups.choosing import GroupChoice, choose_group_model
from autobayes.search.groups.shared_label import pooling_prior
from autobayes.search.plan import SearchPlan
from autobayes.search.rounds import SearchContext
from autobayes.search.selection import cross_fitter, select_rowwise
from autobayes.search.summary import summarise
from autobayes.tensors.moments import channel_moments


def assemble(
    run: SearchContext, data: Dataset, plan: SearchPlan, stacking: float, adapting: float, source: Source
) -> Predictor:
    """`stacking` are the seconds for the meta-learners after the first, and `adapting` those for graphs over groups."""
    ledger, split, groups = run.ledger, run.split, next(iter(data.nuisances), None)
    levels = groups.levels if groups else ()
    rowwise = select_rowwise(ledger, cross_fitter(ledger, plan.meta_learners), time.monotonic() + stacking)
    choice = GroupChoice(GroupSpec(), GroupPrior())
    if run.settings.adapt:
        choice = choose_group_model(run, data, plan, rowwise, adapting)
    if split.repeats is not None:
        pooling = pooling_prior(data, split, rowwise.held_out)
        choice = replace(choice, prior=choice.prior.model_copy(update={"nodes": choice.prior.nodes | pooling.nodes}))
    ensembles: dict[Use, Ensemble] = {"rowwise": rowwise.fit.best()}
    if choice.moments:
        ensembles["adapted"] = choice.moments

    shipped = [t for e in ensembles.values() for t in e.shares] + [t for t in [choice.spec.trial] if t is not None]
    weights, shares = {trial: ledger.weights(trial) for trial in shipped}, ensembles["rowwise"].shares
    scored = {
        t: Scored(ledger.scored(t), rowwise.fit.predictions(t), weights[t].scored)
        for t in sorted(shares, key=lambda t: -shares[t])
    }
    ood, ood_state, ood_sample = fit_ood(run.rows, split, plan.detector, scored, rowwise.held_out)

    group_folds = np.full(len(levels) + 1, -1)
    if groups and run.settings.split == "group":
        group_folds[groups.codes] = split.fold
    manifest = Manifest(
        inputs=data.schema,
        label=data.label,
        task=data.task,
        nuisances=tuple(nuisance.name for nuisance in data.nuisances),
        training_groups=levels,
        group_aliases=dict(groups.aliases) if groups else {},
        ids_as_written=groups is not None and groups.as_written,
        source=source,
        groups=choice.spec,
        group_folds=tuple(group_folds[:-1].tolist()),
        n_folds=split.n_folds,
        members={trial: ledger.recipe(trial) for trial in weights},
        ensembles={use: Lineup(learner=e.learner, slots=e.slots) for use, e in ensembles.items()},
        ood=ood,
        has_refits=any(each.scored for each in weights.values()),
        summary=summarise(run, data, plan, rowwise, choice.report),
    )
    spaced_rows = run.rows.take(slice(None, None, 1 + len(data.y) * run.rows.cells // 2**20))
    saved = EnsembleWeights(
        moments=torch.stack(channel_moments(spaced_rows.x)),
        stacks={use: e.stack.state_dict() for use, e in ensembles.items()},
        members={trial: each.shipped for trial, each in weights.items()},
        ood=ood_state,
        group_prior=choice.prior,
    )
    predictions, labels, units = map(torch.tensor, (rowwise.held_out, ledger.y, split.unit))
    sample = RunSample(
        trial=torch.tensor(ood.trial), ood=ood_sample, predictions=predictions, labels=labels, units=units
    )
    predictor = Predictor(manifest, saved, sample)
    return (
        replace(predictor, weights=saved.model_copy(update={"probe": take_probe(predictor)})) if plan.own else predictor
    )
