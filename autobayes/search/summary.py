"""What a finished search has to say."""

import platform
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from autobayes.data.dataset import Dataset
from autobayes.ensemble.held_out import HeldOut
from autobayes.errors import listing
from autobayes.evaluation.estimate import gain
from autobayes.evaluation.results import Adaptation, Gain, OwnModelResult, Provenance, Summary
from autobayes.learners.own.members import OwnModel
from autobayes.search.plan import SearchPlan
from autobayes.search.rounds import SearchContext
from autobayes.search.selection import Selected, members_of
from autobayes.search.space import Space
from autobayes.search.study import Study
from autobayes.store.records import Trial, ranked
from autobayes.tasks.metric import Predictions


def summarise(
    run: SearchContext,
    data: Dataset,
    plan: SearchPlan,
    rowwise: Selected,
    held_out: HeldOut,
    adapted: Adaptation | None,
) -> Summary:
    ledger, split, groups = run.ledger, run.split, next(iter(data.nuisances), None)
    levels, ensemble = groups.levels if groups else (), rowwise.fit.best()
    finished = [trial for trial in ledger.trials if trial.status == "finished"]

    def gain_over(baseline: Predictions) -> Gain:
        return gain(ledger.objective, ledger.y, rowwise.held_out, baseline, split.unit)

    def result_of(model: OwnModel) -> OwnModelResult:
        tried = ranked([trial for trial in ledger.trials if model.point.items() <= trial.settings.items()])
        if not tried:
            return OwnModelResult(title=model.title, error="the search ended before its turn")
        if tried[0].status != "finished":
            return OwnModelResult(title=model.title, trial=tried[0].id, error=tried[0].error)
        own = data.task.decided(ledger.objective.metric, ledger.y, ledger.predictions(tried[0].id))
        return OwnModelResult(title=model.title, trial=tried[0].id, ensemble_gain=gain_over(own))

    return Summary(
        task=data.task.name(),
        **held_out.verdicts(),
        over_model_a=rowwise.over_model_a,
        flattery=ledger.random_split_gap(),
        adapted=adapted,
        own_models=tuple(map(result_of, plan.own)),
        nuisance=groups.name if groups else None,
        validation=plan.split.description,
        unseen_groups=groups is not None and run.settings.split == "group" and len(levels) <= len(data.y) / 2,
        best_graph=ranked(list(rowwise.pool))[0].graph,
        meta_learner=ensemble.learner,
        members=members_of(ensemble, ledger),
        trials=len(finished),
        failed=sum(trial.status == "failed" for trial in ledger.trials),
        graphs=len({trial.graph for trial in finished}),
        seconds=ledger.elapsed,
        notes=plan.notes + _untried(plan.space, finished),
    )


def provenance(run: SearchContext, plan: SearchPlan, study: Study) -> Provenance:
    versions = {name: metadata.version(name) for name in ("autobayes", "torch", "scikit-learn", "optuna", "numpy")}
    return Provenance(
        seed=run.settings.seed,
        budget=run.settings.budget,
        space=Path(run.settings.space).name,
        refitted_folds=study.refits,
        searched_rows=len(run.split.rows),
        meta_learners=tuple(plan.meta_learners),
        versions=versions | {"Python": platform.python_version()},
    )


def _untried(space: Space, finished: Sequence[Trial]) -> tuple[str, ...]:
    tried = {trial.settings.get("graph") for trial in finished}
    missed = [] if space.graphs == "all" else [graph for graph in space.graphs if graph not in tried]
    return (f"The space lists {listing(missed)}, but no such trial finished. Search for longer.",) if missed else ()
