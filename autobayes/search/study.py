"""Predict every row in every fold of the estimate.

Trials are fitted to a few folds, and predict a sample of a large set. Only the ensemble's members do the rest: they
predict the other rows, and are fitted again to any further folds. Each row keeps the stack that was chosen without it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch

from autobayes.data.folds import Fold
from autobayes.data.splits import MOST_SEARCHED_FOLDS, Indices, Split
from autobayes.ensemble.crossfit import SHORTLIST, Ensemble
from autobayes.groups.rows import stacked
from autobayes.learners.trial import predictions_of, run_refit
from autobayes.parsing.labels import places_by
from autobayes.search.candidates import Candidate
from autobayes.search.jobs import Job, Refit, Result
from autobayes.search.ledger import Ledger
from autobayes.search.rounds import SearchContext
from autobayes.search.selection import Selected, cross_fitter, ensemble_on, select_rowwise
from autobayes.store.records import Trial, ranked
from autobayes.tasks.metric import Predictions
from autobayes.tensors.hardware import cpu_workers, thread_pool
from autobayes.training.schedule import TimeBudget

_USUAL_MEMBERS = 6
_MOST_SHARE = 0.6
"""Of the time for training."""
_REFIT_MARGIN = 1.3
"""A fold that holds out less has more rows to train on."""
_SECONDS_A_ROW, _SECONDS_A_CELL = 3e-6, 6e-7
"""To flag, score and save a row, and each column of its prediction."""
_GRACE_SECONDS = 1.0

Work = dict[int, list[int]]
"""For each trial, the folds in which it has rows to predict."""
Stacks = list[tuple[Ensemble, Indices]]
"""The ensembles that answer a fold's open rows, each with its places among those."""


def _work(stacks: Sequence[Stacks]) -> Work:
    work: Work = defaultdict(list)
    for i, own in enumerate(stacks):
        for trial in {trial for ensemble, _ in own for trial in ensemble.shares}:
            work[trial].append(i)
    return work


class Unfinished(Exception):
    """The further folds could not be fitted. It says why."""


@dataclass(frozen=True)
class Study:
    ledger: Ledger
    folds: Sequence[Fold]
    block: Indices
    """For each row of the data, the block whose ensemble was chosen without it."""

    @classmethod
    def of(cls, ledger: Ledger, owner: Indices) -> "Study":
        """Rows that are held out together have one `owner`. One with no scored row had no say in any ensemble."""
        split = ledger.split
        key = split.fold if split.n_folds > 1 else owner
        blocks = np.zeros(key.max() + 3, np.int64)
        blocks[key[split.rows]] = split.block
        (block := blocks[key])[split.rows] = split.block
        return cls(ledger, split.study, block)

    @property
    def split(self) -> Split:
        return self.ledger.split

    @cached_property
    def rows(self) -> Indices:
        """Those that each fold holds out, fold after fold."""
        return np.concatenate([fold.held for fold in self.folds])

    @cached_property
    def numbers(self) -> Indices:
        """The fold of each of those."""
        return np.arange(len(self.folds)).repeat([len(fold.held) for fold in self.folds])

    @cached_property
    def _scored_place(self) -> Indices:
        place = np.full(len(self.block), -1)
        place[self.split.rows] = np.arange(len(self.split.rows))
        return place

    @cached_property
    def _open(self) -> list[Indices]:
        """For each fold, the places among its rows of those that the trials have not predicted."""
        return [np.flatnonzero((f.searched is None) | (self._scored_place[f.held] < 0)) for f in self.folds]

    @cached_property
    def refits(self) -> int:
        return sum(fold.searched is None for fold in self.folds)

    @cached_property
    def closing_seconds(self) -> float:
        """For what follows the predictions."""
        width = self.ledger.objective.task.head.width
        return sum(map(len, self._open)) * (_SECONDS_A_ROW + width * _SECONDS_A_CELL)

    def _stacks(self, chosen: Selected) -> list[Stacks]:
        """For each fold."""
        found: list[Stacks] = []
        for fold, places in zip(self.folds, self._open, strict=True):
            if fold.apart:
                allowed = np.isin(self.split.rows, self.split.training_rows_of(fold))
                found.append([(ensemble_on(chosen.fit, allowed), np.arange(len(places)))])
            else:
                block = self.block[fold.held[places]]
                found.append([(chosen.by_block[block[own[0]]], own) for own in places_by(block) if len(own)])
        return found

    def _needs_refit(self, trial: int, fold: int) -> bool:
        return self.folds[fold].searched is None or not self.ledger.has_weights(trial)

    def _cost(self, trial: Trial, folds: Sequence[int] | None = None) -> float:
        """In one worker's seconds, by default for all the folds."""
        folds = [i for i, places in enumerate(self._open) if len(places)] if folds is None else folds
        fitting = trial.measurements.get("seconds_a_fold", trial.seconds / self.split.n_folds) * _REFIT_MARGIN
        predicting = trial.measurements.get("seconds_a_row", 0.0)
        return float(sum(fitting * self._needs_refit(trial.id, i) + predicting * len(self._open[i]) for i in folds))

    def _seconds(self, run: SearchContext, cost: float) -> float:
        if not self.refits:
            return cost / cpu_workers()
        return cost / run.executor.workers + run.executor.starting_seconds

    def owed(self, run: SearchContext) -> float:
        """The seconds that an ensemble of the best affordable trials so far would need."""
        if not any(map(len, self._open)):
            return 0.0
        most, costs = _MOST_SHARE * run.end - self.closing_seconds, list[float]()
        for cost in map(self._cost, ranked(self.ledger.rowwise())[:SHORTLIST]):
            costs += [cost] * (len(costs) < _USUAL_MEMBERS and self._seconds(run, sum(costs) + cost) <= most)
        return min(self._seconds(run, sum(costs)), most) + self.closing_seconds

    def _needs(self, run: SearchContext, work: Work) -> float:
        return self._seconds(run, sum(self._cost(t, work[t.id]) for t in self.ledger.finished() if t.id in work))

    def affordable(self, run: SearchContext, best: Selected, learners: Sequence[str], until: float) -> Selected:
        """The best ensemble if its members can be done by then, and otherwise one without the slowest trials."""
        ledger, chosen, pool, slowest = self.ledger, best, self.ledger.rowwise(), np.inf
        cross_fit, costs = cross_fitter(ledger, learners[:1]), {trial.id: self._cost(trial) for trial in pool}
        work = _work(self._stacks(best))
        while self._needs(run, work) > max(until - self.closing_seconds - ledger.elapsed, _GRACE_SECONDS):
            pool = [trial for trial in pool if costs[trial.id] < slowest]
            if not any(ledger.has_weights(trial.id) for trial in pool):
                if self.refits:
                    raise Unfinished("the budget is too short for them")
                break
            chosen = replace(select_rowwise(ledger, pool, cross_fit, 0), over_model_a=best.over_model_a)
            slowest = max(map(costs.__getitem__, work := _work(self._stacks(chosen))), default=0)
        return chosen

    def predictions(self, run: SearchContext, chosen: Selected, until: float) -> Predictions:
        """For the study's `rows`."""
        work = _work(stacks := self._stacks(chosen))
        found = self._refitted(run, work, until - self.ledger.elapsed, self._needs(run, work))
        for trial in (trial for trial in self.ledger.finished() if trial.id in work):
            if left := [i for i in work[trial.id] if (trial.id, i) not in found]:
                found |= zip(((trial.id, i) for i in left), self._in_searched_folds(run, trial, left), strict=True)
        answers = [chosen.held_out[self._scored_place[fold.held]] for fold in self.folds]
        for i, own in enumerate(stacks):
            for ensemble, places in own:
                known = {t: torch.from_numpy(found[t, i][None, places]) for t in ensemble.shares}
                answers[i][self._open[i][places]] = stacked(known, ensemble.slots, ensemble.stack)[0].numpy()
        return np.concatenate(answers)

    def _in_searched_folds(self, run: SearchContext, trial: Trial, numbers: Sequence[int]) -> list[Predictions]:
        """By the trial's stored models. Only the best trials' are kept, so now and then one is fitted again."""
        folds, recipe = [self.folds[i] for i in numbers], self.ledger.recipe(trial.id)
        held = [fold.held[self._open[i]] for i, fold in zip(numbers, folds, strict=True)]
        if not self.ledger.has_weights(trial.id):
            how = {"steps": trial.measurements["steps"], "seed": trial.seed}
            whole = run_refit(
                run.rows, self.split, recipe, folds, budget=TimeBudget(), stop=None, cache=run.cache, **how
            )
            return [p[self._open[i]] for i, p in zip(numbers, whole, strict=True)]
        models, rows = self.ledger.scored(trial.id).models, run.rows.reading(recipe.preprocessing.of_search(run.cache))
        with thread_pool(cpu_workers()) as threads:
            return list(
                threads.map(lambda fold, own: predictions_of(models.fold(fold.searched), rows, own), folds, held)
            )

    def _refitted(
        self, run: SearchContext, work: Work, seconds: float, needed: float
    ) -> dict[tuple[int, int], Predictions]:
        jobs = sorted(self._jobs(work, max(1.0, seconds / (needed or 1))), key=lambda job: -job.budget.training)
        until = self.ledger.elapsed + seconds + _GRACE_SECONDS
        source = _Refits(run, jobs[::-1], until)
        if jobs:
            run.executor.run(run.rows, self.split, source)
        if len(source.found) < sum(len(job.folds) for job in jobs):
            raise Unfinished(source.error or ("the search was stopped" if run.stop.is_set() else "time ran out"))
        return {(trial, i): p[self._open[i]] for (trial, i), p in source.found.items()}

    def _jobs(self, work: Work, slack: float) -> Iterator[Refit]:
        """`slack` is how many times its expected cost a job may take before its training is cut short."""
        for trial in (trial for trial in self.ledger.finished() if trial.id in work):
            folds = [i for i in work[trial.id] if self.folds[i].searched is None]
            candidate = Candidate(trial.graph, trial.settings, self.ledger.recipe(trial.id))
            for start in range(0, len(folds), MOST_SEARCHED_FOLDS):
                some = tuple(folds[start : start + MOST_SEARCHED_FOLDS])
                seed = int(np.random.SeedSequence([trial.seed, some[0]]).generate_state(1)[0])
                budget = TimeBudget(slack * self._cost(trial, some), must_finish=True)
                yield Refit(trial.id, "full", candidate, seed, budget, some, trial.measurements["steps"])


@dataclass
class _Refits:
    run: SearchContext
    jobs: list[Refit]
    """The last goes first."""
    until: float
    found: dict[tuple[int, int], Predictions] = field(default_factory=dict)
    error: str | None = None

    def next(self) -> Job | None:
        is_over = self.error or self.run.stop.is_set() or self.run.ledger.elapsed > self.until
        return self.jobs.pop() if self.jobs and not is_over else None

    def finished(self, job: Job, result: Result) -> None:
        assert isinstance(job, Refit)
        if result.error:
            self.error = f"trial {job.id} failed on one of them, with {result.error}"
        self.found |= {(job.id, fold): p for fold, p in zip(job.folds, result.refitted, strict=False)}
