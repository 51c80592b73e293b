"""Score each trial as it ends, and save it."""

import time
from collections.abc import Callable
from typing import Any

import torch

from autobayes.data.dataset import Dataset
from autobayes.data.splits import Split
from autobayes.ensemble.crossfit import shortlist
from autobayes.errors import InputError
from autobayes.evaluation.results import RandomSplitGap
from autobayes.learners.learner import FittedTrial, Recipe
from autobayes.learners.trial import TrialWeights
from autobayes.search.jobs import Job, Result
from autobayes.search.settings import SearchSettings
from autobayes.store.database import Kind, TrialStore
from autobayes.store.migrations.tensors import migrated_weights
from autobayes.store.records import Stage, Trial
from autobayes.store.tensors import Damaged, packed, unpacked
from autobayes.tasks.metric import Labels, Predictions
from autobayes.tasks.objective import Objective
from autobayes.tensors.state import State


class Ledger:
    def __init__(
        self,
        store: TrialStore,
        data: Dataset,
        split: Split,
        settings: SearchSettings,
        started: float,
        announce: Callable[[Trial, str], None],
    ) -> None:
        """`announce` is given each trial that ends, and its traceback if it raised."""
        store.create()
        self.store, self.split, self.announce = store, split, announce
        self.objective, self.budget = Objective.of(data.task, settings.metric), settings.budget
        self.y = data.y[split.rows]
        self.trials = store.trials()
        self._data, self._repeats = data, store.trials(on_random_split=True)
        self.wants_repeat = bool(data.nuisances) and settings.split == "group" and not self._repeats
        """Whether model A has yet to be repeated on a random split."""
        self.origin = started - max((trial.elapsed for trial in self.trials), default=0)
        """When the run would have begun, had it never been interrupted."""
        self.next_id = 1 + max((trial.id for trial in self.trials), default=-1)
        self._with_weights = _shortlisted(self.finished())

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.origin

    @property
    def counted(self) -> int:
        """Towards a limit on trials. One that a smaller budget starved is owed another go."""
        return sum(not (t.status == "stopped" and t.deserves_retry(self.budget)) for t in self.trials)

    def at(self, stage: Stage) -> list[Trial]:
        return [trial for trial in self.trials if trial.stage == stage]

    def finished(self, stage: Stage = "full") -> list[Trial]:
        return [trial for trial in self.at(stage) if trial.status == "finished"]

    def rowwise(self) -> list[Trial]:
        """The finished trials that need no other rows of a group."""
        return [trial for trial in self.finished() if not trial.adaptive]

    def record(self, job: Job, result: Result) -> Trial:
        candidate, outcome = job.candidate, result.outcome
        trial = Trial(
            id=job.id,
            graph=candidate.graph,
            stage=job.stage,
            status="finished" if outcome else "stopped" if result.stopped else "failed",
            view=str(candidate.recipe.preprocessing),
            model=candidate.model,
            adaptive=candidate.recipe.preprocessing.is_adaptive,
            baseline=candidate.is_baseline,
            settings=candidate.point,
            recipe=candidate.recipe.model_dump(mode="json"),
            seed=job.seed,
            worker=result.worker,
            seconds=result.seconds,
            elapsed=self.elapsed,
            budget=self.budget,
            error=result.error,
            scores={each.metric.name: None for each in self.objective.of_trials},
            measurements={"starved": True} if result.starved else {},
        )
        if job.stage == "random":
            return self._record_repeat(trial, result)
        tensors: dict[Kind, bytes] = {}
        contenders = list(self._with_weights.values())
        if outcome:
            p = outcome.predictions
            counted = self.y[rows := self.split.counted], p[rows], self.split.block[rows]
            found = {
                "block_losses": self.objective.block_losses(*counted),
                "measurements": outcome.measurements.model_dump(mode="json"),
            }
            trial = trial.model_copy(update=found | self._scores(*counted[:2]))
            tensors["predictions"] = packed({"predictions": torch.tensor(p, dtype=self.objective.task.storage)})
            if job.stage == "full":
                contenders.append(trial)
        # A trial that has left the shortlist can never return to it, so its weights are of no use.
        kept = _shortlisted(contenders)
        if outcome and trial.id in kept:
            tensors["weights"] = packed(outcome.weights.flat())
        self.store.add(trial, tensors, drop_weights=self._with_weights.keys() - kept.keys())
        self._with_weights = kept
        self.trials.append(trial)
        self.announce(trial, result.traceback)
        return trial

    def _record_repeat(self, trial: Trial, result: Result) -> Trial:
        if result.outcome:
            y = self._data.y[self.split.shuffled(self._data.labelled).rows]
            trial = trial.model_copy(update=self._scores(y, result.outcome.predictions))
            self.store.add(trial, {})
            self._repeats.append(trial)
        return trial

    def _scores(self, y: Labels, p: Predictions) -> dict[str, Any]:
        scores, metrics = self.objective.trial_scores(y, p), [each.metric for each in self.objective.of_trials]
        shown = {metric.title: metric.text(scores[metric.name], like=1) for metric in metrics}
        return {"scores": scores, "shown": shown, "score": scores[self.objective.metric.name]}

    def random_split_gap(self) -> RandomSplitGap | None:
        pairs = ((t.headline, r.headline) for r in self._repeats for t in self.finished() if t.recipe == r.recipe)
        return next((RandomSplitGap(grouped=a, random=b) for a, b in pairs if a is not None and b is not None), None)

    def recipe(self, trial: int) -> Recipe:
        return Recipe.model_validate(next(t.recipe for t in self.trials if t.id == trial))

    def predictions(self, trial: int) -> Predictions:
        (stored,) = self._tensors(trial, "predictions").values()
        return stored.float().numpy()

    def weights(self, trial: int) -> TrialWeights:
        return TrialWeights.from_flat(migrated_weights(self._tensors(trial, "weights"), self.recipe(trial).learner))

    def scored(self, trial: int) -> FittedTrial:
        """With the models that may judge held-out rows."""
        return self.recipe(trial).load(self.objective.task, self.weights(trial).held_out, self.split.n_folds)

    def has_weights(self, trial: int) -> bool:
        return trial in self._with_weights

    def _tensors(self, trial: int, kind: Kind) -> State:
        try:
            return unpacked(self.store.tensors(trial, kind))[0]
        except Damaged:
            raise InputError(
                f"Trial {trial} in {self.store.path} is damaged. Search again, into a new folder."
            ) from None


def _shortlisted(trials: list[Trial]) -> dict[int, Trial]:
    """The trials that can enter the row-wise ensemble or the adapted one."""
    pools = ([trial for trial in trials if not trial.adaptive], trials)
    kept = {number for pool in pools for number in shortlist({trial.id: trial for trial in pool})}
    return {trial.id: trial for trial in trials if trial.id in kept}
