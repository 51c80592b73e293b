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
from autobayes.ensemble.crossfit import Ensemble
from autobayes.evaluation.results import Adaptation
from autobayes.features.cache import FeatureCache
from autobayes.groups.episodes import ALL_ROWS, scenarios
from autobayes.groups.gate import UNLABELLED
from autobayes.groups.model import GroupModel
from autobayes.groups.rows import GroupRows, Stacked
from autobayes.groups.saved import GroupPrior, GroupSpec
from autobayes.search.groups.contenders import Contenders, nodes_of
from autobayes.search.groups.expectations import adapted_estimate, episode_curve, expectation_in_time
from autobayes.search.groups.findings import findings
from autobayes.search.groups.playing import Played, episodes, play
from autobayes.search.groups.pool import Pool
from autobayes.search.groups.timing import Lags, Recordings, TimeResults, lag_findings, results_in_time
from autobayes.search.groups.weighing import Results, fit_gates
from autobayes.search.plan import SearchPlan
from autobayes.search.rounds import SearchContext
from autobayes.search.selection import Selected, members_of
from autobayes.tensors.hardware import cpu_workers, thread_pool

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
    deadline = math.inf if run.settings.trials else time.monotonic() + _SHARE_FOR_EPISODES * seconds
    pool, contenders = Pool.of(data, run.split, rowwise.held_out), Contenders.of(run, plan, rowwise)
    blocks, prior = _validated(run, pool, contenders, deadline)
    results = Results([played for block in blocks for played in block.played], pool, run.ledger.objective)
    *gates, gate = fit_gates(results, pool.usual(), len(blocks))
    weights = [gates[block].weights(e.facts)[0] for e, block in zip(results.played, results.block, strict=True)]
    mixed = [torch.tensordot(own, e.answers, 1) for own, e in zip(weights, results.played, strict=True)]
    curve, found = episode_curve(results, mixed), findings(results, contenders.blueprints)
    spec = GroupSpec(blueprints=contenders.blueprints, trial=contenders.trial)
    if data.timeline:
        smoothed, streamed = _in_time(results, blocks, mixed, weights, contenders.lags)
        spec = spec.model_copy(update={"smoothing": smoothed.best(), "streaming": streamed.best()})
        curve.append(expectation_in_time(results, "all rows, in time", smoothed))
        curve.append(expectation_in_time(results, "a stream", streamed))
        found += lag_findings(smoothed)

    spec, prior = _without_the_unused(spec, prior.model_copy(update={"gate": gate}))
    moments = contenders.moments.best() if contenders.moments and len(spec.blueprints) > 1 else None
    is_used = bool(gate.offsets[UNLABELLED, 1:].isfinite().any())
    estimate, gain = adapted_estimate(results, mixed, is_used=is_used)
    report = Adaptation(
        estimate=estimate,
        over_rowwise=gain,
        members=members_of(moments, run.ledger) if moments else (),
        graphs=tuple(blueprint.name for blueprint in spec.blueprints[1:]),
        is_used=is_used,
        curve=tuple(curve),
        findings=tuple(found),
    )
    return GroupChoice(spec, prior, moments, report)


def _validated(
    run: SearchContext, pool: Pool, contenders: Contenders, deadline: float
) -> tuple[list[_Block], GroupPrior]:
    """Each block's episodes, under the prior of the other blocks. Also the prior of them all."""
    settings, split, task = run.settings, run.split, pool.data.task
    rounds = int(np.clip(0 if settings.trials else settings.budget / _SECONDS_A_ROUND, _FEWEST_ROUNDS, _MOST_ROUNDS))
    patience = (deadline - time.monotonic()) / math.ceil(split.n_blocks / cpu_workers())
    nodes = nodes_of(contenders.blueprints, contenders.lags.styles)
    # A label that belongs to the group is the answer itself, and the group has no mix to skew.
    played = [each for each in scenarios(task) if split.draws is None or each.kind == "unlabelled"]
    # The trials' features are worth looking up, unless a miss would compute those of many more rows.
    shares_features = pool.data.backbone or 3 * len(pool.rows) >= len(pool.data.y)
    cache = run.cache.part(torch.from_numpy(pool.rows)) if shares_features else FeatureCache(run.rows.take(pool.rows).x)
    scored = functools.cache(run.ledger.scored)

    def features(fold: int) -> Tensor | None:
        return None if contenders.trial is None else scored(contenders.trial).fold(fold).features(cache)

    @torch.no_grad()
    def validate(block: int) -> _Block:
        fold, until = int(split.fold[split.rows[split.block == block][0]]), time.monotonic() + patience
        prior, stacked = pool.prior(nodes, own := features(fold), without=block), None
        if contenders.moments:
            ensemble = contenders.moments.best(frozenset({block}))
            stacked = Stacked({t: scored(t).fold(fold) for t in ensemble.shares}, ensemble.slots, ensemble.stack)
        model = GroupModel(task, contenders.blueprints, prior, stacked)
        rows = GroupRows(cache, pool.rowwise[None], prior.projected(own, len(pool.y)))
        drawn = episodes(pool, block, played, rounds, until)
        return _Block(model, rows.z, play(model, pool, rows, pool.usual(without=block), drawn))

    with thread_pool(cpu_workers()) as threads:
        blocks = threads.map(validate, range(split.n_blocks))
        prior = threads.submit(lambda: pool.prior(nodes, features(0)))
        return list(blocks), prior.result()


def _in_time(
    results: Results, blocks: Sequence[_Block], mixed: Sequence[Tensor], weights: Sequence[Tensor], lags: Lags
) -> list[TimeResults]:
    whole = results.scenarios[ALL_ROWS.name]
    recordings = [
        Recordings(
            block.model,
            block.z,
            [results.played[e].scored for e in own],
            [mixed[e] for e in own],
            [1 - float(weights[e][0]) for e in own],
        )
        for number, block in enumerate(blocks)
        if len(own := whole[results.block[whole] == number])
    ]
    return results_in_time(results.pool, results.objective, recordings, lags)


def _without_the_unused(spec: GroupSpec, prior: GroupPrior) -> tuple[GroupSpec, GroupPrior]:
    """A run keeps only the graphs that the gate admits, and what those read."""
    gate = prior.gate
    assert gate
    used = [i for i, offsets in enumerate(gate.offsets.T) if offsets.isfinite().any()]
    blueprints = tuple(spec.blueprints[i] for i in used)
    needed = nodes_of(blueprints, [spec.smoothing, spec.streaming])
    is_idle = not needed and len(used) == 1
    return spec.model_copy(update={"blueprints": blueprints, "trial": None if is_idle else spec.trial}), GroupPrior(
        projection=None if is_idle else prior.projection,
        nodes={name: prior.nodes[name] for name in needed},
        gate=gate.model_copy(update={"slopes": gate.slopes[:, used], "offsets": gate.offsets[:, used]}),
        chain=prior.chain,
    )
