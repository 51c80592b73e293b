"""From the stored trials to the predictor that ships."""

import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from autobayes.data.dataset import Dataset
from autobayes.data.source import Source
from autobayes.data.splits import owners
from autobayes.ensemble.crossfit import Ensemble
from autobayes.ensemble.held_out import HeldOut
from autobayes.ensemble.importance import quick_importance
from autobayes.ensemble.manifest import Lineup, Manifest, Use
from autobayes.ensemble.predictor import Predictor
from autobayes.ensemble.probe import take_probe
from autobayes.ensemble.weights import EnsembleWeights, RunSample
from autobayes.features.backbone import checkpoints_of
from autobayes.groups.saved import GroupPrior, GroupSpec
from autobayes.ood.fitting import Scored, fit_ood
from autobayes.search.groups.choosing import GroupChoice, choose_group_model
from autobayes.search.groups.shared_label import pooling_prior
from autobayes.search.plan import SearchPlan
from autobayes.search.recording import record_of
from autobayes.search.rounds import SearchContext
from autobayes.search.selection import Selected, cross_fitter, select_rowwise
from autobayes.search.study import Study, Unfinished
from autobayes.search.summary import provenance, summarise
from autobayes.tasks.metric import Predictions
from autobayes.tensors.moments import channel_moments


class Seconds(NamedTuple):
    """What is set aside for the steps after training."""

    stacking: float
    """For the meta-learners after the first."""
    until: float
    """The elapsed time by which every fold must be predicted."""
    adapting: float
    importance: float


def assemble(
    run: SearchContext, data: Dataset, plan: SearchPlan, study: Study, seconds: Seconds, source: Source
) -> Predictor:
    ledger, split, groups = run.ledger, run.split, next(iter(data.nuisances), None)
    levels = groups.levels if groups else ()
    rowwise, study, predictions, plan = _studied(run, plan, study, seconds)
    choice = GroupChoice(GroupSpec(), GroupPrior())
    if run.settings.adapt:
        choice = choose_group_model(run, data, plan, rowwise, seconds.adapting)
    if split.draws is not None:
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
    ood, ood_state, ood_sample, flags = fit_ood(run.rows, run.cache, split, plan.detector, scored, rowwise.held_out)
    sample = RunSample(
        trial=torch.tensor(ood.trial),
        ood=ood_sample,
        predictions=torch.from_numpy(predictions),
        labels=torch.tensor(data.y),
        units=torch.tensor(groups.codes if groups else owners(data, run.settings.split)),
        record=record_of(run, data, study, rowwise.held_out, predictions, flags),
    )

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
        summary=summarise(run, data, plan, rowwise, HeldOut(ledger.objective, levels, sample), choice.report),
        provenance=provenance(run, plan, study),
    )
    spaced_rows = run.rows.take(slice(None, None, 1 + len(data.y) * run.rows.cells // 2**20))
    saved = EnsembleWeights(
        moments=torch.stack(channel_moments(spaced_rows.x)),
        stacks={use: e.stack.state_dict() for use, e in ensembles.items()},
        members={trial: each.shipped for trial, each in weights.items()},
        backbones=checkpoints_of(f for recipe in manifest.members.values() for f in recipe.preprocessing.front_ends),
        ood=ood_state,
        group_prior=choice.prior,
    )
    predictor = Predictor(manifest, saved, sample)
    if plan.own:
        predictor = replace(predictor, weights=saved.model_copy(update={"probe": take_probe(predictor)}))
    assert sample.record
    found = quick_importance(predictor, run.rows.take(sample.record.probed.rows).x, seconds.importance)
    return predictor.noting(importance=found)


def _studied(
    run: SearchContext, plan: SearchPlan, study: Study, seconds: Seconds
) -> tuple[Selected, Study, Predictions, SearchPlan]:
    """The ensemble, and its predictions. Where the folds that were asked for cannot be done, the plan says so."""
    ledger, cross_fit = run.ledger, cross_fitter(run.ledger, plan.meta_learners)
    best = select_rowwise(ledger, ledger.rowwise(), cross_fit, time.monotonic() + seconds.stacking)
    try:
        chosen = study.affordable(run, best, plan.meta_learners, seconds.until)
        predictions = study.predictions(run, chosen, seconds.until)
    except Unfinished as cause:
        note = (
            f"Warning: the estimate is not from {plan.split.description}, because {cause}. It is from the folds that "
            "the trials were fitted to. To get it, repeat the command with a larger --budget."
        )
        split = replace(plan.split, description=f"the search's own {plan.split.n_folds} folds")
        return _studied(
            run, replace(plan, split=split, notes=(*plan.notes, note)), replace(study, folds=split.searched), seconds
        )
    if best.fit.best().shares.keys() - {trial.id for trial in chosen.pool}:
        metric = ledger.objective.metric
        ours, theirs = (metric.text(ledger.objective.score(ledger.y, each.held_out)) for each in (chosen, best))
        note = (
            "There was no time to run the slowest members on every fold and row, so the ensemble lacks them. On the "
            f"search's folds its {metric.title} is {ours}, against {theirs} with them. A larger --budget may admit "
            "them."
        )
        plan = replace(plan, notes=(*plan.notes, note))
    return chosen, study, predictions, plan
