"""From the finished trials to the group model that ships, and to what a new group can expect of it."""

import functools
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from autobayes.data.dataset import Dataset
from autobayes.ensemble.crossfit import CrossFit, Ensemble, shortlist
from autobayes.evaluation.results import Adaptation
from autobayes.features.cache import FeatureCache
from autobayes.graphs.group_nodes import GROUP_NODES
from autobayes.graphs.plates import GroupBlueprint, GroupDesign
from autobayes.groups.episodes import ALL_ROWS, scenarios
from autobayes.groups.gate import UNLABELLED, Gate
from autobayes.groups.model import GroupModel
from autobayes.groups.rows import GroupRows, Stacked
from autobayes.groups.saved import GroupPrior, GroupSpec, TimePlan
from autobayes.search.groups.expectations import adapted_estimate, episode_curve, expectation
from autobayes.search.groups.findings import findings
from autobayes.search.groups.playing import Played, episodes, play
from autobayes.search.groups.pool import Pool
from autobayes.search.groups.timing import Recordings, TimeResults, answers_in_time, lag_findings, styles_in_time
from autobayes.search.groups.weighing import Results, fit_gates
from autobayes.search.plan import SearchPlan
from autobayes.search.rounds import SearchContext
from autobayes.search.selection import Selected, cross_fitter, members_of
from autobayes.tasks.task import Task
from autobayes.tensors.hardware import cpu_workers, thread_pool

_MOMENT_MEMBERS = 6
"""Each is conditioned afresh in every episode."""
_FEWEST_ROUNDS, _MOST_ROUNDS, _SECONDS_A_ROUND = 5, 24, 10
_SHARE_FOR_EPISODES = 0.5


@dataclass(frozen=True)
class GroupChoice:
    spec: GroupSpec
    prior: GroupPrior
    moments: Ensemble | None = None
    report: Adaptation | None = None


class _Block(NamedTuple):
    model: GroupModel
    z: Tensor
    played: list[Played]


def choose_group_model(
    run: SearchContext, data: Dataset, plan: SearchPlan, rowwise: Selected, seconds: float
) -> GroupChoice:
    """Episodes stop early if they would take more than `seconds`, unless the search must be repeatable."""
    settings, task, objective = run.settings, data.task, run.ledger.objective
    deadline = math.inf if settings.trials else time.monotonic() + _SHARE_FOR_EPISODES * seconds
    rounds = int(np.clip(0 if settings.trials else settings.budget / _SECONDS_A_ROUND, _FEWEST_ROUNDS, _MOST_ROUNDS))
    pool, moments, trial = (
        Pool.of(data, run.split, rowwise.held_out),
        _moments(run, plan),
        _featuring_trial(run, rowwise),
    )
    designs = [
        d
        for d in plan.group_designs
        if (moments or d.order != "moments") and (trial is not None or not _reads_features(d, task))
    ]
    blueprints = _distinct([d.blueprint(task.usual_mix) for d in designs if not d.graph.lagged])
    styles = styles_in_time(designs)
    nodes = _nodes_of(blueprints, styles)
    trial = trial if any(_reads_features(d, task) for d in designs) else None
    cache, scored = FeatureCache(run.rows.take(pool.rows).x), functools.cache(run.ledger.scored)
    usual = pool.embedded.mean(0)

    def features(fold: int) -> Tensor | None:
        return None if trial is None else scored(trial).fold(fold).features(cache)

    @torch.no_grad()
    def validate(block: int) -> _Block:
        fold = int(run.split.fold[run.split.rows[run.split.block == block][0]])
        prior, stacked = pool.prior(nodes, own := features(fold), without=block), None
        if moments:
            ensemble = moments.best(frozenset({block}))
            stacked = Stacked({t: scored(t).fold(fold) for t in ensemble.shares}, ensemble.slots, ensemble.stack)
        model = GroupModel(task, blueprints, prior, stacked)
        rows = GroupRows(cache, pool.rowwise[None], prior.projected(own, len(pool.y)))
        drawn = episodes(pool, block, scenarios(task), rounds, time.monotonic() + patience)
        return _Block(model, rows.z, play(model, pool, rows, usual, drawn))

    n_blocks = run.split.n_blocks
    patience = (deadline - time.monotonic()) / math.ceil(n_blocks / cpu_workers())
    with thread_pool(cpu_workers()) as threads:
        validated, final = (
            threads.map(validate, range(n_blocks)),
            threads.submit(lambda: pool.prior(nodes, features(0))),
        )
        blocks = list(validated)
    results = Results([played for block in blocks for played in block.played], pool, objective)
    *gates, gate = fit_gates(results, usual, n_blocks)
    mixed = [_mixed(e, gates[block]) for e, block in zip(results.played, results.block, strict=True)]
    curve, found = episode_curve(results, mixed), findings(results, blueprints)

    used = [i for i, offsets in enumerate(gate.offsets.T) if offsets.isfinite().any()]
    spec = GroupSpec(blueprints=tuple(blueprints[i] for i in used), trial=trial)
    if data.timeline:
        smoothed, streamed = _in_time(results, blocks, mixed, styles)
        spec = spec.model_copy(update={"smoothing": smoothed.best(), "streaming": streamed.best()})
        for name, own in (("all rows, in time", smoothed), ("a stream", streamed)):
            curve.append(
                expectation(
                    results, name, "in time", own.runs, own.held_out(), int(np.median(list(map(len, own.runs))))
                )
            )
        found += lag_findings(smoothed)

    needed = _nodes_of(spec.blueprints, [spec.smoothing, spec.streaming])
    prior = final.result().model_copy(
        update={
            "gate": gate.model_copy(update={"slopes": gate.slopes[:, used], "offsets": gate.offsets[:, used]}),
            "nodes": {name: state for name, state in final.result().nodes.items() if name in needed},
        }
    )
    if not needed and len(used) == 1:
        spec, prior = spec.model_copy(update={"trial": None}), prior.model_copy(update={"projection": None})
    ensemble = moments.best() if moments and any(b.ensemble != "rowwise" for b in spec.blueprints) else None
    is_used = bool(gate.offsets[UNLABELLED, 1:].isfinite().any())
    estimate, gain = adapted_estimate(results, mixed, is_used=is_used)
    report = Adaptation(
        estimate=estimate,
        over_rowwise=gain,
        members=members_of(ensemble, run.ledger) if ensemble else (),
        graphs=tuple(blueprint.name for blueprint in spec.blueprints[1:]),
        is_used=is_used,
        curve=tuple(curve),
        findings=tuple(found),
    )
    return GroupChoice(spec, prior, ensemble, report)


def _reads_features(design: GroupDesign, task: Task) -> bool:
    return any(GROUP_NODES.get(node).child == "X" for node in design.blueprint(task.usual_mix).nodes)


def _distinct(blueprints: Sequence[GroupBlueprint]) -> tuple[GroupBlueprint, ...]:
    return tuple({(b.ensemble, b.nodes): b for b in reversed(blueprints)}.values())[::-1]


def _nodes_of(blueprints: Sequence[GroupBlueprint], plans: Sequence[TimePlan]) -> list[str]:
    return sorted({node for blueprint in blueprints for node in blueprint.nodes} | {p.style for p in plans if p.style})


def _mixed(played: Played, gate: Gate) -> Tensor:
    return torch.einsum("g,grc->rc", gate.weights(played.facts)[0], played.answers)


def _moments(run: SearchContext, plan: SearchPlan) -> CrossFit | None:
    ledger = run.ledger
    trials = [trial for trial in ledger.finished() if trial.adaptive and ledger.has_weights(trial.id)]
    return cross_fitter(ledger, plan.meta_learners[:1], _MOMENT_MEMBERS)(trials, 0) if trials else None


def _featuring_trial(run: SearchContext, rowwise: Selected) -> int | None:
    """The best trial that reads its input plainly. An encoder that was trained clusters rows by its own mistakes."""
    learners = {t: run.ledger.recipe(t).build(run.rows.task) for t in shortlist(rowwise.fit.trials)}
    usable = [t for t, learner in learners.items() if learner.offers_features and run.ledger.has_weights(t)]
    is_image = len(run.rows.source.shape) == 4
    return min(usable, key=lambda t: learners[t].learns_features != is_image, default=None)


def _in_time(
    results: Results, blocks: Sequence[_Block], mixed: Sequence[Tensor], styles: Sequence[TimePlan]
) -> list[TimeResults]:
    """Smoothed, and streamed."""
    whole = results.scenarios[ALL_ROWS.name]
    recordings = [
        Recordings(block.model, block.z, [results.played[e].scored for e in own], [mixed[e] for e in own])
        for number, block in enumerate(blocks)
        if len(own := whole[results.block[whole] == number])
    ]
    runs, each = (
        [run for own in recordings for run in own.runs],
        [answers_in_time(results.pool, own, styles) for own in recordings],
    )
    return [
        TimeResults(
            results.pool, results.objective, runs, {plan: [p for a in ways for p in a[plan]] for plan in ways[0]}
        )
        for ways in zip(*each, strict=True)
    ]
