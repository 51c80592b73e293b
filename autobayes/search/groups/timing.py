"""Choose the lags, for a finished recording and for a stream, on held-out groups' whole recordings."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from autobayes.data.splits import Indices
from autobayes.evaluation.results import Finding
from autobayes.graphs.plates import GroupDesign
from autobayes.groups.lags import Follower, chain_of, under_drift
from autobayes.groups.model import GroupModel
from autobayes.groups.rows import GivenLabels, padded
from autobayes.groups.saved import TimePlan
from autobayes.search.groups.comparing import sure_gain
from autobayes.search.groups.findings import matters
from autobayes.search.groups.pool import Pool
from autobayes.tasks.chain import Chain, Links
from autobayes.tasks.objective import Objective

_DRIFTING_MEMORY = 0.6
_CONFIDENCE, _WORTHWHILE = 0.9, 0.05
_REGRET = 1.0
"""A style that is followed from a cold start can lock on to its own mistakes, so a setback counts twice."""

Answers = dict[TimePlan, list[Tensor]]
"""Under each plan, the (time, columns) answers for each recording."""


class Recordings(NamedTuple):
    """Those of one block."""

    model: GroupModel
    z: Tensor
    """Of the whole pool."""
    runs: list[Indices]
    adapted: list[Tensor]
    """Each one's answers after adapting to all of its rows."""
    shares: list[float]
    """And the share of those that is not row-wise."""


class Lags(NamedTuple):
    """Those that the graphs hold."""

    styles: Sequence[TimePlan]
    """Of the styles that can drift: each as a steady one, and as one that does."""
    lasting: bool

    @classmethod
    def of(cls, designs: Sequence[GroupDesign]) -> "Lags":
        styles = dict.fromkeys(design.graph.style for design in designs if design.graph.drifting)
        plans = [TimePlan(style=style, memory=memory) for style in styles for memory in (1.0, _DRIFTING_MEMORY)]
        return cls(plans, any(design.graph.lasting for design in designs))


@torch.inference_mode()
def _answers_in_time(pool: Pool, own: Recordings, lags: Lags) -> tuple[Answers, Answers]:
    """Smoothed, and streamed."""
    model, candidates = own.model, own.model.task.chain_type.candidates
    z, p, links = ([values[None, run] for run in own.runs] for values in (own.z, pool.rowwise, pool.linked[:, None]))
    linked, chain = padded(links), chain_of(model, candidates)

    def with_chains(bases: dict[TimePlan, Tensor], infer: Callable[[Chain, Tensor, Links], Tensor]) -> Answers:
        found = dict(bases)
        if lags.lasting:
            together = torch.cat(list(bases.values()))[None].expand(len(candidates), -1, -1, -1)
            chained = infer(chain, together, Links.of(linked.repeat(len(bases), 1, 1))).chunk(len(bases), 1)
            for plan, each in zip(bases, chained, strict=True):
                settings = (plan.model_copy(update={"chain": tuple(setting)}) for setting in candidates.tolist())
                found |= zip(settings, each, strict=True)
        return {plan: [one[: len(run)] for one, run in zip(q, own.runs, strict=True)] for plan, q in found.items()}

    steady = [one[None] for one in own.adapted]
    unlabelled = [GivenLabels.none(model.task.head.expected(one)) for one in own.adapted]
    finished = {TimePlan(): padded(steady)} | {
        plan: padded([under_drift(model, plan, *each) for each in zip(z, steady, unlabelled, own.shares, strict=True)])
        for plan in lags.styles
    }
    causal = {TimePlan(): padded(p)} | {
        plan: Follower(model, plan)(padded(z), padded(p), linked) for plan in lags.styles
    }
    return with_chains(finished, type(chain).smoothed), with_chains(causal, type(chain).filtered)


@dataclass(frozen=True)
class TimeResults:
    """Of all the blocks' recordings."""

    pool: Pool
    objective: Objective
    runs: list[Indices]
    answers: Answers

    @cached_property
    def plans(self) -> list[TimePlan]:
        """The first has no lag."""
        return list(self.answers)

    @cached_property
    def losses(self) -> np.ndarray:
        """(recordings, plans)."""
        y, loss = self.pool.y, self.objective.error
        return np.array(
            [[loss(y[run], each[i].numpy()) for each in self.answers.values()] for i, run in enumerate(self.runs)]
        )

    @cached_property
    def _first_rows(self) -> Indices:
        return np.array([run[0] for run in self.runs])

    def best(self, without: int | None = None) -> TimePlan:
        """On the other blocks: first the style and then the chain, each of which must clearly beat having none."""
        seen = self.pool.block[self._first_rows] != without

        def winner(rivals: list[int]) -> TimePlan:
            losses = self.losses[seen][:, rivals]
            gains = losses[:, :1] - losses
            gains += _REGRET * gains.clip(max=0)
            helps = sure_gain(gains, self.pool.unit[self._first_rows[seen]], _CONFIDENCE) > 0
            helps &= gains.sum(0) > _WORTHWHILE * losses[:, 0].sum()
            return self.plans[rivals[int((gains.sum(0) * helps).argmax())]]

        base = winner([i for i, plan in enumerate(self.plans) if plan.chain is None])
        return winner(
            [i for i, plan in enumerate(self.plans) if (plan.style, plan.memory) == (base.style, base.memory)]
        )

    def held_out(self) -> Tensor:
        """The recordings' answers, each under the plan that was chosen without its block."""
        blocks = self.pool.block[self._first_rows].tolist()
        chosen = {block: self.best(block) for block in set(blocks)}
        return torch.cat([self.answers[chosen[block]][i] for i, block in enumerate(blocks)])

    def matters(self, has_link: Callable[[TimePlan], bool]) -> bool:
        has = list(map(has_link, self.plans))
        return matters(self.losses, self.pool.unit[self._first_rows], has, [not own for own in has])


def results_in_time(
    pool: Pool, objective: Objective, recordings: Sequence[Recordings], lags: Lags
) -> list[TimeResults]:
    """Smoothed, and streamed."""
    runs = [run for own in recordings for run in own.runs]
    return [
        TimeResults(pool, objective, runs, {plan: [p for block in blocks for p in block[plan]] for plan in blocks[0]})
        for blocks in zip(*(_answers_in_time(pool, own, lags) for own in recordings), strict=True)
    ]


def lag_findings(smoothed: TimeResults) -> Iterator[Finding]:
    if smoothed.matters(lambda plan: plan.chain is not None):
        yield Finding(link="Y>Y", meaning="have labels that last from one row to the next")
    if smoothed.matters(lambda plan: plan.memory < 1):
        yield Finding(link="style>style", meaning="drift in style over time")
