"""From the stored trials to the ensembles that ship, with their estimates."""

import functools
import time
from collections.abc import Sequence

import numpy as np
import torch

from autobayes.data.dataset import Dataset
from autobayes.data.splits import Split
from autobayes.ensemble.crossfit import CrossFit, Ensemble, clearly_better
from autobayes.ensemble.estimate import gain, score
from autobayes.ensemble.metrics import Probabilities
from autobayes.ensemble.predictor import Lineup, Manifest, Member, Predictor, Use
from autobayes.ensemble.results import Adaptation, MemberSummary, Summary
from autobayes.ensemble.trust import fit_trust, trust
from autobayes.search.rounds import Run
from autobayes.store.records import Trial, ranked
from autobayes.training.trial import Recipe

_ADAPTING_MUST_WIN_BY = 1.0
"""Standard errors, across blocks."""


def assemble(run: Run, data: Dataset, learners: Sequence[str], seconds: float, dataset: str | None) -> Predictor:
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
    ensembles: dict[Use, Ensemble] = {"rowwise": rowwise.best()}
    over_a = adaptation = None
    if 0 < len(plain := [trial for trial in pool if trial.baseline]) < len(pool):
        over_a = gain(metric, ledger.y, held_out, cross_fit(plain, 0).held_out(like=rowwise), split.unit)

    tensors = {}
    if run.settings.adapt:
        adapted = cross_fit(list(trials.values()))
        p = _held_out_adapted(adapted, rowwise, split)
        over_rowwise = gain(metric, ledger.y, p, held_out, split.unit)
        if over_rowwise.gain > 0 and _adapting_wins(adapted, rowwise, frozenset()):
            ensembles["adapted"] = adapted.best()
            tensors["trust"] = torch.from_numpy(fit_trust(rowwise.predict(rowwise.best()), ledger.y, split.unit))
        adaptation = Adaptation(
            estimate=score(metric, ledger.y, p, split.unit, levels),
            over_rowwise=over_rowwise,
            members=members(ensembles["adapted"]) if "adapted" in ensembles else (),
        )

    recipes = {t: Recipe.model_validate(trials[t].recipe) for e in ensembles.values() for t in e.shares}
    states = {use: e.stack.state_dict() for use, e in ensembles.items()} | {str(t): ledger.weights(t) for t in recipes}
    tensors |= {f"{owner}.{name}": t.contiguous() for owner, state in states.items() for name, t in state.items()}
    finished = [trial for trial in ledger.trials if trial.status == "finished"]
    summary = Summary(
        estimate=score(metric, ledger.y, held_out, split.unit, levels),
        over_model_a=over_a,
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
        notes=data.notes + split.notes,
    )
    manifest = Manifest(
        inputs=data.schema,
        label=data.label,
        classes=data.classes,
        nuisances=tuple(nuisance.name for nuisance in data.nuisances),
        training_groups=levels,
        dataset=dataset,
        n_folds=split.n_folds,
        members={t: Member(network=recipe.network, view=recipe.view) for t, recipe in recipes.items()},
        ensembles={
            use: Lineup(learner=e.learner, slots=tuple(t if t in e.shares else None for t in e.trials))
            for use, e in ensembles.items()
        },
        summary=summary,
    )
    return Predictor(manifest, tensors)


def _adapting_wins(adapted: CrossFit, rowwise: CrossFit, without: frozenset[int]) -> bool:
    """Judged by the simplest meta-learner. With too few blocks for a fair test, the answer is no."""
    if len(rowwise.blocks) - len(without) < 2:
        return False
    ours, theirs = (fit.losses(fit.learners[0], without) for fit in (adapted, rowwise))
    return clearly_better(ours, theirs, _ADAPTING_MUST_WIN_BY)


def _held_out_adapted(adapted: CrossFit, rowwise: CrossFit, split: Split) -> Probabilities:
    """What `adapt` would give each held-out group, with the choice to adapt and the trust made without its block."""
    p, fully_adapted = rowwise.held_out(), adapted.held_out()
    for block in rowwise.blocks:
        without, others = frozenset({block}), split.block != block
        if _adapting_wins(adapted, rowwise, without):
            plain = rowwise.predict(rowwise.best(without))
            coefficients = fit_trust(plain[others], rowwise.y[others], split.unit[others])
            for group in np.unique(split.unit[~others]):
                rows = np.flatnonzero(~others & (split.unit == group))
                p[rows] += trust(coefficients, plain[None, rows]) * (fully_adapted[rows] - p[rows])
    return p
