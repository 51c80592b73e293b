"""What a finished search has to say."""

from collections.abc import Sequence

from autobayes.data.dataset import Dataset
from autobayes.data.splits import Indices
from autobayes.errors import listing
from autobayes.evaluation.estimate import estimate, gain
from autobayes.evaluation.results import Adaptation, Estimate, Gain, OwnModelResult, Summary
from autobayes.learners.own.members import OwnModel
from autobayes.search.groups.shared_label import pooled
from autobayes.search.plan import SearchPlan
from autobayes.search.rounds import SearchContext
from autobayes.search.selection import Selected, members_of
from autobayes.search.space import Space
from autobayes.store.records import Trial, ranked
from autobayes.tasks.metric import Predictions


def summarise(
    run: SearchContext, data: Dataset, plan: SearchPlan, rowwise: Selected, adapted: Adaptation | None
) -> Summary:
    ledger, split, groups = run.ledger, run.split, next(iter(data.nuisances), None)
    levels, ensemble = groups.levels if groups else (), rowwise.fit.best()
    finished = [trial for trial in ledger.trials if trial.status == "finished"]

    def gain_over(baseline: Predictions) -> Gain:
        return gain(ledger.objective, ledger.y, rowwise.held_out, baseline, split.unit, split.block)

    def judged(rows: Indices | slice, p: Predictions) -> tuple[Estimate, Gain]:
        y, unit, block = ledger.y[rows], split.unit[rows], split.block[rows]
        return estimate(ledger.objective, y, p, unit, levels, block), gain(
            ledger.objective, y, p, data.task.guess(y), unit, block
        )

    (expected, over_guessing), of_rows = judged(slice(None), rowwise.held_out), None
    if split.repeats is not None:
        of_rows, (expected, over_guessing) = expected, judged(*pooled(data, split, rowwise.held_out))
        expected = expected.model_copy(update={"worst_group": None, "group_range": None})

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
        estimate=expected,
        of_rows=of_rows,
        over_guessing=over_guessing,
        over_model_a=rowwise.over_model_a,
        flattery=ledger.random_split_gap(),
        adapted=adapted,
        own_models=tuple(map(result_of, plan.own)),
        nuisance=groups.name if groups else None,
        validation=split.description,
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


def _untried(space: Space, finished: Sequence[Trial]) -> tuple[str, ...]:
    tried = {trial.settings.get("graph") for trial in finished}
    missed = [] if space.graphs == "all" else [graph for graph in space.graphs if graph not in tried]
    return (f"The space lists {listing(missed)}, but no such trial finished. Search for longer.",) if missed else ()
