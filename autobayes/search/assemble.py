"""From the stored trials to the ensembles that ship, with their estimates."""

import functools
import time
from collections.abc import Sequence

import numpy as np
import torch

from autobayes.data.dataset import Dataset
from autobayes.data.source import Source
from autobayes.ensemble.crossfit import CrossFit, Ensemble
from autobayes.ensemble.estimate import gain, guessing, score, with_fallback
from autobayes.ensemble.manifest import Lineup, Manifest, Member, Use
from autobayes.ensemble.metrics import class_prior
from autobayes.ensemble.predictor import Predictor
from autobayes.ensemble.results import Adaptation, MemberSummary, Summary
from autobayes.ensemble.trust import fit_trust
from autobayes.errors import listing
from autobayes.nets.layers import channel_moments
from autobayes.ood.detectors import Chain
from autobayes.search.adaptation import plan_adaptation
from autobayes.search.guarding import fit_guard
from autobayes.search.rounds import Run
from autobayes.search.space import Space
from autobayes.store.records import Trial, ranked
from autobayes.training.population import prefixed
from autobayes.training.trial import Recipe


def assemble(
    run: Run, data: Dataset, space: Space, learners: Sequence[str], detector: Chain, seconds: float, source: Source
) -> Predictor:
    """Meta-learners after the first compete only if their nested fits take less than `seconds`."""
    ledger, split, metric, deadline = run.ledger, run.split, run.ledger.metric, time.monotonic() + seconds
    trials = {trial.id: trial for trial in ledger.finished()}
    predictions = functools.cache(ledger.predictions)
    groups = data.nuisances[0] if data.nuisances else None
    levels = groups.levels if groups else ()

    def cross_fit(pool: Sequence[Trial], until: float = deadline) -> CrossFit:
        return CrossFit({t.id: t for t in pool}, predictions, ledger.y, split.block, metric, learners, until)

    def members(ensemble: Ensemble) -> tuple[MemberSummary, ...]:
        return tuple(MemberSummary(trial=t, graph=trials[t].graph, weight=w) for t, w in ensemble.shares.items())

    pool = [trial for trial in trials.values() if not trial.adaptive]
    rowwise = cross_fit(pool, deadline - seconds / 2 * run.settings.adapt)
    held_out = rowwise.held_out()
    over_a = adaptation = None
    if 0 < len(plain := [trial for trial in pool if trial.baseline]) < len(pool):
        of_a = cross_fit(plain, 0).held_out(like=rowwise)
        over_a = gain(metric, ledger.y, held_out, of_a, split.unit, split.block)
        if over_a.gain < 0:
            held_out = with_fallback(metric, ledger.y, held_out, of_a, split.unit, split.block)
        if over_a.verdict == "hurt" and (shippable := [trial for trial in plain if ledger.has_weights(trial.id)]):
            pool, rowwise = shippable, cross_fit(shippable, 0)
    ensembles: dict[Use, Ensemble] = {"rowwise": rowwise.best()}

    tensors, refiner = {"moments": torch.stack(channel_moments(run.rows.x[:: 1 + run.rows.x.numel() // 2**20]))}, None
    if run.settings.adapt:
        adapted = cross_fit(list(trials.values()))
        plan = plan_adaptation(run, adapted, rowwise)
        y, unit, block = ledger.y[plan.rows], split.unit[plan.rows], split.block[plan.rows]
        over_rowwise = gain(metric, y, plan.held_out, held_out[plan.rows], unit, block)
        if over_rowwise.verdict == "did not matter" and over_rowwise.gain > 0 and plan.wins:
            over_rowwise = over_rowwise.model_copy(update={"verdict": "probably helped"})
        if over_rowwise.verdict in ("helped", "probably helped"):
            ensembles["adapted"], refiner = adapted.best(), plan.refiner
            tensors["trust"] = torch.from_numpy(fit_trust(rowwise.predict(rowwise.best()), ledger.y, split.unit))
            tensors["mix"] = torch.from_numpy(class_prior(ledger.y, len(data.classes)))
        adaptation = Adaptation(
            estimate=score(metric, y, plan.held_out, unit, levels, block),
            over_rowwise=over_rowwise,
            members=members(ensembles["adapted"]) if "adapted" in ensembles else (),
        )

    shipped = [t for e in ensembles.values() for t in e.shares] + ([refiner.trial] if refiner else [])
    recipes = {t: Recipe.model_validate(trials[t].recipe) for t in shipped}
    states = {use: e.stack.state_dict() for use, e in ensembles.items()} | {str(t): ledger.weights(t) for t in recipes}
    for owner, state in states.items():
        tensors |= prefixed(owner, state)
    by_weight = sorted(ensembles["rowwise"].shares.items(), key=lambda share: -share[1])
    guarded = {t: (recipes[t], ledger.scored_weights(t)) for t, _ in by_weight}
    guard, detectors, sample = fit_guard(run, detector, guarded, predictions, held_out)
    finished = [trial for trial in ledger.trials if trial.status == "finished"]
    summary = Summary(
        estimate=score(metric, ledger.y, held_out, split.unit, levels, split.block),
        over_guessing=gain(metric, ledger.y, held_out, guessing(ledger.y, len(data.classes)), split.unit, split.block),
        over_model_a=over_a,
        flattery=ledger.flattery(),
        adapted=adaptation,
        nuisance=groups.name if groups else None,
        validation=split.description,
        unseen_groups=groups is not None and run.settings.split == "group" and len(levels) <= len(data.y) / 2,
        best_graph=ranked(pool)[0].graph,
        meta_learner=ensembles["rowwise"].learner,
        members=members(ensembles["rowwise"]),
        trials=len(finished),
        failed=sum(trial.status == "failed" for trial in ledger.trials),
        graphs=len({trial.graph for trial in finished}),
        seconds=ledger.elapsed,
        notes=data.notes + split.notes + _untried(space, finished),
    )
    group_folds = np.full(len(levels) + 1, -1)
    if groups and run.settings.split == "group":
        group_folds[groups.codes] = split.fold
    manifest = Manifest(
        inputs=data.schema,
        label=data.label,
        classes=data.classes,
        nuisances=tuple(nuisance.name for nuisance in data.nuisances),
        training_groups=levels,
        group_aliases=dict(groups.aliases) if groups else {},
        ids_as_written=groups is not None and groups.as_written,
        source=source,
        refiner=refiner,
        group_folds=tuple(group_folds[:-1].tolist()),
        n_folds=split.n_folds,
        members={t: Member(network=recipe.network, view=recipe.view) for t, recipe in recipes.items()},
        ensembles={
            use: Lineup(learner=e.learner, slots=tuple(t if t in e.shares else None for t in e.trials))
            for use, e in ensembles.items()
        },
        guard=guard,
        summary=summary,
    )
    return Predictor(manifest, tensors | detectors, sample)


def _untried(space: Space, finished: Sequence[Trial]) -> tuple[str, ...]:
    tried = {trial.settings.get("graph") for trial in finished}
    missed = [] if space.graphs == "all" else [graph for graph in space.graphs if graph not in tried]
    return (f"The space lists {listing(missed)}, but no such trial finished. Search for longer.",) if missed else ()
