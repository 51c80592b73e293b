"""Play episodes on the held-out groups of one block, under every graph."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from autobayes.data.splits import Indices
from autobayes.groups.episodes import ALL_ROWS, Episode, Recorded, Scenario
from autobayes.groups.gate import SupportFacts, missing_of, skew_of
from autobayes.groups.model import GroupModel, needs_labels
from autobayes.groups.rows import Evidence, GivenLabels, GroupRows
from autobayes.search.groups.pool import Pool

_FEWEST_ROUNDS = 2


class Played(NamedTuple):
    scenario: Scenario
    scored: Indices
    """Places in the pool."""
    facts: SupportFacts
    skew: tuple[float, float]
    """The true skew of the support's labels, and the share of the classes that they lack."""
    answers: Tensor
    """(graphs, scored rows, columns)."""


class _Prepared(NamedTuple):
    played: Played
    support: Evidence
    labels: GivenLabels
    rows: Evidence


def episodes(
    pool: Pool, block: int, scenarios: Sequence[Scenario], rounds: int, deadline: float
) -> Iterator[tuple[Scenario, Episode]]:
    """With places in the pool. Each round plays every scenario on the next group, and a few groups come round again."""
    data, runs, rng = pool.data, pool.runs_of(block), np.random.default_rng(block)
    overlap = (data.x.shape[-1] - 1) // stride if (stride := data.schema.stride) else 0
    others = [scenario for scenario in scenarios if scenario != ALL_ROWS]
    for turn in range(max(rounds, len(runs)) if runs else 0):
        if turn >= _FEWEST_ROUNDS and time.monotonic() > deadline:
            return
        run = runs[turn % len(runs)]
        group = Recorded(data.task, pool.y[run], data.strata[pool.rows[run]], rng, overlap)
        for scenario in [ALL_ROWS] * (turn < len(runs)) + others * (turn < min(rounds, 4 * len(runs))):
            episode = Episode(*(run[places] for places in scenario.draw(group)))
            if len(episode.scored) and len(episode.labelled) + len(episode.unlabelled):
                yield scenario, episode


def play(
    model: GroupModel, pool: Pool, rows: GroupRows, usual: Tensor, drawn: Iterator[tuple[Scenario, Episode]]
) -> list[Played]:
    """`rows` are the whole pool, as this block's models see it. Episodes of like size are inferred together."""
    batches = defaultdict[tuple[int, ...], list[_Prepared]](list)
    for scenario, episode in drawn:
        size = len(episode.labelled) + len(episode.unlabelled)
        kind = len(episode.labelled) > 0, len(episode.unlabelled) > 0, size.bit_length() // 2, scenario == ALL_ROWS
        batches[kind].append(_prepared(model, pool, rows, usual, scenario, episode))
    return [played for batch in batches.values() for played in _answered(model, batch)]


def _prepared(
    model: GroupModel, pool: Pool, rows: GroupRows, usual: Tensor, scenario: Scenario, episode: Episode
) -> _Prepared:
    given = np.r_[episode.labelled, episode.unlabelled]
    support, embedded = rows.take(torch.from_numpy(given)), pool.embedded[given]
    labels = GivenLabels.of(embedded, torch.arange(len(given)) < len(episode.labelled))
    summaries = model.summaries(support, labels, usual, ["moments", *(b.ensemble for b in model.blueprints)])
    both, places = map(torch.from_numpy, np.unique(np.r_[given, episode.scored], return_inverse=True))
    evidence = model.evidence(support if scenario == ALL_ROWS else rows.take(both), summaries)
    own, scored = (evidence,) * 2 if scenario == ALL_ROWS else map(evidence.take, places.tensor_split([len(given)]))
    facts, skew = model.facts(support, own, labels, usual), (skew_of(embedded, usual), missing_of(embedded, usual))
    played = Played(scenario, episode.scored, facts, skew, torch.empty(0))
    return _Prepared(played, own, labels, scored)


def _answered(model: GroupModel, batch: Sequence[_Prepared]) -> Iterator[Played]:
    support, rows = Evidence.of_all([each.support for each in batch]), Evidence.of_all([each.rows for each in batch])
    labels, found = GivenLabels.of_all([each.labels for each in batch]), []
    for blueprint in model.blueprints:
        usable = blueprint if labels.given.any() or not needs_labels(blueprint.links) else model.blueprints[0]
        found.append(model.answer(usable, model.infer(usable, support, labels), rows))
    for each, answers in zip(batch, torch.stack(found, 1), strict=True):
        yield each.played._replace(answers=answers[:, : len(each.played.scored)].clone())
