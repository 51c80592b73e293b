"""The graphs over groups that a search's trials can serve, and what those graphs read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autobayes.ensemble.crossfit import CrossFit, shortlist
from autobayes.graphs.group_nodes import GROUP_NODES, GroupNode
from autobayes.graphs.plates import GroupBlueprint, GroupDesign
from autobayes.groups.saved import TimePlan
from autobayes.search.groups.timing import Lags
from autobayes.search.plan import SearchPlan
from autobayes.search.rounds import SearchContext
from autobayes.search.selection import Selected, cross_fitter
from autobayes.store.records import ranked

_MOMENT_MEMBERS = 6
"""Each is conditioned afresh in every episode."""


@dataclass(frozen=True)
class Contenders:
    blueprints: tuple[GroupBlueprint, ...]
    lags: Lags
    moments: CrossFit | None
    """Of the trials that read a group's moments."""
    trial: int | None
    """The one whose features the group nodes read."""

    @classmethod
    def of(cls, run: SearchContext, plan: SearchPlan, rowwise: Selected) -> "Contenders":
        moments, trial, usual_mix = _moments(run, plan), _featuring_trial(run, rowwise), run.rows.task.usual_mix
        groups = len(np.unique(run.split.unit[run.split.unit >= 0]))

        def plugins(design: GroupDesign) -> list[type[GroupNode]]:
            return [GROUP_NODES.get(node) for node in design.blueprint(usual_mix).nodes]

        def reads_features(design: GroupDesign) -> bool:
            return any(node.child == "X" for node in plugins(design))

        designs = [
            design
            for design in plan.group_designs
            if (moments or design.order != "moments")
            and (trial is not None or not reads_features(design))
            and all(node.fewest_groups <= groups for node in plugins(design))
        ]
        distinct: dict[object, GroupBlueprint] = {}
        for blueprint in (design.without_lags.blueprint(usual_mix) for design in designs):
            distinct.setdefault((blueprint.ensemble, blueprint.nodes), blueprint)
        trial = trial if any(map(reads_features, designs)) else None
        return cls(tuple(distinct.values()), Lags.of(designs), moments, trial)


def nodes_of(blueprints: Sequence[GroupBlueprint], plans: Sequence[TimePlan]) -> list[str]:
    return sorted({node for blueprint in blueprints for node in blueprint.nodes} | {p.style for p in plans if p.style})


def _moments(run: SearchContext, plan: SearchPlan) -> CrossFit | None:
    ledger = run.ledger
    trials = ranked([trial for trial in ledger.finished() if trial.adaptive and ledger.has_weights(trial.id)])
    # One that aligns its raw input runs its front ends again in every episode, which only the best is worth.
    trials[1:] = [trial for trial in trials[1:] if not ledger.recipe(trial.id).preprocessing.alignment]
    return cross_fitter(ledger, plan.meta_learners[:1], _MOMENT_MEMBERS)(trials, 0) if trials else None


def _featuring_trial(run: SearchContext, rowwise: Selected) -> int | None:
    """The best trial that reads its input plainly. An encoder that was trained clusters rows by its own mistakes."""
    learners = {t: run.ledger.recipe(t).build(run.rows.task) for t in shortlist(rowwise.fit.trials)}
    usable = [t for t, learner in learners.items() if learner.offers_features and run.ledger.has_weights(t)]
    is_image = len(run.rows.source.shape) == 4 and not run.rows.known
    return min(usable, key=lambda t: learners[t].learns_features != is_image, default=None)
