"""What a new group can expect, from episodes that were answered without their block."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from autobayes.data.splits import Indices
from autobayes.evaluation.estimate import estimate, gain
from autobayes.evaluation.results import Estimate, Expectation, Gain
from autobayes.groups.episodes import ALL_ROWS, scenarios
from autobayes.search.groups.timing import TimeResults
from autobayes.search.groups.weighing import Results


def _expectation(
    results: Results,
    name: str,
    kind: Literal["unlabelled", "labelled", "awkward", "in time"],
    scored: Sequence[Indices],
    p: Tensor,
    support: int,
) -> Expectation:
    pool, rows = results.pool, np.concatenate(scored)
    scores = (results.objective.score(pool.y[rows], q.numpy()) for q in (p, pool.rowwise[rows]))
    ours, rowwise = (None if np.isnan(score) else score for score in scores)
    groups = len(np.unique(pool.unit[rows]))
    return Expectation(scenario=name, kind=kind, rows=support, groups=groups, score=ours, rowwise=rowwise)


def episode_curve(results: Results, mixed: Sequence[Tensor]) -> list[Expectation]:
    return [
        _expectation(
            results,
            scenario.name,
            scenario.kind,
            [results.played[e].scored for e in episodes],
            torch.cat([mixed[e] for e in episodes]),
            int(results.facts.rows[episodes].median()),
        )
        for scenario in scenarios(results.objective.task)
        if (episodes := results.scenarios.get(scenario.name)) is not None
    ]


def expectation_in_time(results: Results, name: str, timed: TimeResults) -> Expectation:
    usual_length = int(np.median(list(map(len, timed.runs))))
    return _expectation(results, name, "in time", timed.runs, timed.held_out(), usual_length)


def adapted_estimate(results: Results, mixed: Sequence[Tensor], *, is_used: bool) -> tuple[Estimate, Gain]:
    """After all of a group's rows, without their labels."""
    pool, whole = results.pool, results.scenarios[ALL_ROWS.name]
    rows, p = np.concatenate([results.played[e].scored for e in whole]), torch.cat([mixed[e] for e in whole]).numpy()
    y, unit, block = pool.y[rows], pool.unit[rows], pool.block[rows]
    over_rowwise = gain(results.objective, y, p, pool.rowwise[rows].numpy(), unit)
    if over_rowwise.verdict == "did not matter" and over_rowwise.gain > 0 and is_used:
        over_rowwise = over_rowwise.model_copy(update={"verdict": "probably helped"})
    return estimate(results.objective, y, p, unit, pool.data.nuisances[0].levels, block), over_rowwise
